"""Hermes' hooks and tool calls, each told to the core as the chat and the turn that it belongs to."""

import json
import logging
import threading
import uuid
from collections import OrderedDict
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ws_ckpt._native import Agent, Call, Chat

from . import host

logger = logging.getLogger("ws_ckpt_hermes")

# Seconds that a hook waits for its snapshot. A longer one overlaps the wait for the model.
PATIENCE = 0.1
REMEMBERED_SESSIONS = 2_000


@dataclass(frozen=True)
class Turn:
    core: Agent
    session: str
    chat: Chat
    access: dict[str, Any]
    # False when the turn did not come from Hermes' own loop, so that its tools may fire no hooks.
    hooked: bool
    helper: bool

    def take_notice(self) -> str | None:
        """A subagent leaves it for the chat that the user reads."""
        return None if self.helper else self.core.take_notice(self.session)


class Plugin:
    """Hooks arrive on many threads, since a gateway's chats overlap."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cores: dict[Path, Agent] = {}
        self._turns: OrderedDict[str, Turn] = OrderedDict()
        # Hermes 0.13 gives tools no session id, and compression may change it in the middle of a turn.
        self._current: ContextVar[Turn | None] = ContextVar("ws_ckpt_turn", default=None)
        self._gateway: Any = None

    def pre_gateway_dispatch(self, gateway: Any = None, **_: Any) -> None:
        self._gateway = gateway

    def on_session_start(self, session_id: str = "", **_: Any) -> None:
        if not host.is_background_review():
            turn = self._new_turn(session_id, None)
            turn.core.start_chat(turn.chat)
            _log(turn.core)

    def pre_llm_call(
        self, session_id: str = "", user_message: object = "", platform: str = "", **_: Any
    ) -> dict[str, str] | None:
        if host.is_background_review():
            return None
        turn = self._new_turn(session_id, uuid.uuid4().hex)
        self._current.set(turn)
        # A turn that goes on after a background job or a restart has no message.
        by_host = platform == "cron" or not user_message
        turn.core.begin_turn(turn.chat, host.message_text(user_message), host.message_id(), by_host)
        if host.runs_unseen_tools(host.calling_agent()):
            turn.core.before_tool(turn.chat, Call("codex"))
        _log(turn.core)
        notice = turn.take_notice()
        return {"context": notice} if notice else None

    def pre_tool_call(self, session_id: str = "", **hook: Any) -> dict[str, str] | None:
        if not (turn := self._turn(session_id)):
            return None
        reason = turn.core.before_tool(turn.chat, _call(hook, host.shell_directory(hook.get("task_id") or "")))
        _log(turn.core)
        return {"action": "block", "message": reason} if reason else None

    def post_tool_call(self, session_id: str = "", **hook: Any) -> None:
        if turn := self._turn(session_id):
            turn.core.after_tool(turn.chat, _call(hook))
            _log(turn.core)

    def transform_tool_result(self, result: object = None, session_id: str = "", **_: Any) -> str | None:
        """Tells the model of trouble that arose after its turn began."""
        # A call with no session id comes from a script of `execute_code`, which parses the result.
        turn = self._turn(session_id) if session_id and isinstance(result, str) else None
        notice = turn.take_notice() if turn else None
        return f"{result}\n\n{notice}" if notice else None

    def on_session_end(self, session_id: str = "", **_: Any) -> None:
        """Hermes fires this at the end of each turn, unless the model's API failed."""
        if turn := self._turn(session_id):
            if not turn.hooked:
                # A failed call counts only in a turn in which no call fired a hook.
                turn.core.tool_reported(turn.chat, Call("tools", id="unseen", has_failed=True))
            turn.core.end_turn(turn.chat)
            _log(turn.core)

    def call_tool(self, name: str, arguments: object = None, session_id: str = "", **_: Any) -> str:
        turn = self._turn(session_id) or self._new_turn(session_id, None)
        access = {**turn.access, "managed": name == "ws-ckpt-config" and host.is_managed()}
        code, text = turn.core.call_tool(turn.chat, name, arguments, access)
        _log(turn.core)
        result = {"success": False, "error": text} if code else {"success": True, "output": text}
        return json.dumps(result, ensure_ascii=False)

    def close(self) -> None:
        for core in list(self._cores.values()):
            core.close()
            _log(core)

    def _turn(self, session_id: str) -> Turn | None:
        if host.is_background_review():
            return None
        with self._lock:
            return self._turns.get(session_id) or self._current.get()

    def _new_turn(self, session_id: str, run: str | None) -> Turn:
        agent, home = host.calling_agent(), host.home()
        parent = host.parent_session(agent)
        with self._lock:
            known = self._turns.get(parent or session_id)
            if home not in self._cores:
                self._cores[home] = Agent(home, PATIENCE)
        session = known.session if known else host.first_session(agent, parent or session_id or "")
        sandboxed, remote = host.backend()
        chat = Chat(
            session_id if parent else session,
            host.directory(),
            run=run,
            parent=session if parent else None,
            sandboxed=sandboxed,
            remote=remote,
        )
        access = {
            "owner": known.access["owner"] if parent and known else host.is_owner(agent, self._gateway),
            "fileTools": host.has_file_tools(agent),
            "maxChars": host.result_cap(agent),
        }
        turn = Turn(self._cores[home], session, chat, access, hooked=agent is not None, helper=bool(parent))
        if session_id:
            with self._lock:
                self._turns[session_id] = turn
                self._turns.move_to_end(session_id)
                if len(self._turns) > REMEMBERED_SESSIONS:
                    self._turns.popitem(last=False)
        return turn


def _call(hook: dict[str, Any], directory: str | None = None) -> Call:
    # Releases that name no turn give a call's id only to its second hook.
    call_id = hook.get("tool_call_id") if "turn_id" in hook else None
    return Call(hook.get("tool_name", ""), hook.get("args"), id=call_id, result=hook.get("result"), directory=directory)


def _log(core: Agent) -> None:
    for is_warning, line in core.take_log():
        logger.log(logging.WARNING if is_warning else logging.INFO, "%s", line)
