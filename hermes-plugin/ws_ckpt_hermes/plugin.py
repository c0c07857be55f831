"""Hermes' hooks and tool calls, each told to the core as the chat and the turn that it belongs to."""

import json
import logging
import threading
import time
import uuid
from collections import OrderedDict
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ws_ckpt import Error
from ws_ckpt._native import Agent, Call, Chat

from . import access, host
from .messages import text_of
from .rewinds import PLATFORMS_WITHOUT_REWIND, RewindWatch

logger = logging.getLogger("ws_ckpt_hermes")

# Seconds that a hook waits for its snapshot. A longer one overlaps the wait for the model.
PATIENCE = 0.1
# The part of Hermes' time limit that a hook may wait. Past the limit, Hermes blocks every chat's tools for a minute.
SHARE_OF_HOOK_TIMEOUT = 0.8
REMEMBERED_IDS = 4_000
STILL_REWINDING = (
    "ws-ckpt is still handling the user's rewind of this chat, so this call was not run. Retry the same call."
)

# The keyword arguments of a hook or of a tool's handler.
Hook = dict[str, Any]


@dataclass
class Turn:
    core: Agent
    chat: Chat
    # The id that the chat began with. A subagent has its parent's.
    session: str
    # Hermes' id of the turn. Release 0.13 has none.
    id: str | None
    directory: Path
    access: access.Access
    result_cap: int
    # The seconds that one hook may wait, if Hermes limits them.
    wait_limit: float | None
    # False when the turn did not come from Hermes' own loop, so that its tools may fire no hooks.
    fires_tool_hooks: bool
    is_subagent: bool
    watch: RewindWatch
    # The marks of a rewind that the core has not finished with. No tool runs while there are any.
    dropped: list[str]

    def take_notice(self) -> str | None:
        """A subagent leaves it for the chat that the user reads."""
        return None if self.is_subagent else self.core.take_notice(self.session)

    def time_left(self, since: float) -> float | None:
        return None if self.wait_limit is None else max(self.wait_limit - (time.monotonic() - since), 0)

    def finish_rewind(self, since: float) -> bool:
        """Tells the core of a rewind, which may be done twice. Returns whether tools may run."""
        try:
            if self.dropped and not self.core.host_rewound(self.chat, self.dropped, limit=self.time_left(since)):
                return False
        except Error as error:
            if error.code == "busy":
                return False
            # Waiting mends no other fault, and the chat must not lose its tools for good.
            logger.warning("[ws-ckpt] The chat's rewind was not followed: %s", error)
        self.dropped = []
        return True


class Plugin:
    """Hooks arrive on many threads: a gateway's chats overlap, and newer releases give each hook its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cores: dict[Path, Agent] = {}
        # The latest turn under each session id and task id. The task id is all that a call from a script of
        # `execute_code` has, and it lasts when compression changes the session id in the middle of a turn.
        self._turns: OrderedDict[tuple[str, str], Turn] = OrderedDict()
        # Hermes 0.13 gives tools neither id that the turn had, but it runs all hooks in the turn's own context.
        self._current: ContextVar[Turn | None] = ContextVar("ws_ckpt_turn", default=None)
        self._gateway: Any = None

    def pre_gateway_dispatch(self, gateway: Any = None, **_: Any) -> None:
        self._gateway = gateway

    def on_session_start(self, **hook: Any) -> None:
        if not host.is_background_review():
            turn = self._new_turn(hook, host.calling_agent(), run=None)
            turn.core.start_chat(turn.chat)
            _log(turn.core)

    def pre_llm_call(self, **hook: Any) -> dict[str, str] | None:
        if host.is_background_review():
            return None
        started, agent, run = time.monotonic(), host.calling_agent(), uuid.uuid4().hex
        turn = self._new_turn(hook, agent, run)
        self._current.set(turn)
        prompt, platform, message_id = hook.get("user_message"), hook.get("platform") or "", host.message_id()
        if not turn.is_subagent and platform not in PLATFORMS_WITHOUT_REWIND:
            lineage = host.lineage(agent, hook.get("session_id") or "")
            turn.dropped += turn.watch.dropped(agent, lineage, hook.get("conversation_history") or [], prompt)
            if not message_id and (turn.id is None or host.runs_unseen_tools(agent)):
                # The core will learn no call's id in this turn, so the message gets an id to find the turn by.
                message_id = run
                turn.watch.add_mark(run)
        turn.finish_rewind(started)
        # A turn that goes on after a background job or a restart has no message.
        turn.core.begin_turn(turn.chat, text_of(prompt), message_id, by_host=platform == "cron" or not prompt)
        if host.runs_unseen_tools(agent) and turn.core.before_tool(turn.chat, Call("codex"), turn.time_left(started)):
            logger.warning("[ws-ckpt] The workspace was not saved in time, so this Codex turn cannot be undone.")
        _log(turn.core)
        notice = turn.take_notice()
        return {"context": notice} if notice else None

    def pre_tool_call(self, **hook: Any) -> dict[str, str] | None:
        if host.is_background_review():
            return None
        started, turn = time.monotonic(), self._known_turn(hook)
        if hook.get("turn_id") and (turn is None or turn.id != hook["turn_id"]):
            # Hermes skipped `pre_llm_call`. The turn before may have had another sender, whose access must not last.
            turn = self._new_turn(hook, host.calling_agent(), uuid.uuid4().hex)
        if turn is None:
            return None
        if not turn.finish_rewind(started):
            return {"action": "block", "message": STILL_REWINDING}
        if hook.get("tool_call_id") and not turn.is_subagent:
            turn.watch.add_mark(hook["tool_call_id"])
        call = _call(hook, host.shell_directory(hook.get("task_id") or "") or turn.directory)
        reason = turn.core.before_tool(turn.chat, call, turn.time_left(started))
        _log(turn.core)
        return {"action": "block", "message": reason} if reason else None

    def post_tool_call(self, **hook: Any) -> None:
        if turn := self._turn(hook):
            turn.core.after_tool(turn.chat, _call(hook))
            _log(turn.core)

    def transform_tool_result(self, result: object = None, **hook: Any) -> str | None:
        """Tells the model of trouble that arose after its turn began."""
        # A call with no session id comes from a script of `execute_code`, which parses the result.
        turn = self._turn(hook) if hook.get("session_id") and isinstance(result, str) else None
        notice = turn.take_notice() if turn else None
        return f"{result}\n\n{notice}" if notice else None

    def on_session_end(self, **hook: Any) -> None:
        """Hermes fires this at the end of each turn, unless the model's API failed."""
        if turn := self._turn(hook):
            if not turn.fires_tool_hooks:
                # A failed call counts only in a turn in which no call fired a hook.
                turn.core.tool_reported(turn.chat, Call("tools", id="unseen", has_failed=True))
            turn.core.end_turn(turn.chat)
            _log(turn.core)

    def call_tool(self, name: str, arguments: object = None, **hook: Any) -> str:
        turn = self._turn(hook) or self._new_turn(hook, host.calling_agent(), run=None)
        unanswered = list(turn.access.unanswered)
        try:
            is_managed = name == "ws-ckpt-config" and host.is_managed()
        except host.NoAnswer as reason:
            is_managed = True
            unanswered.append(str(reason))
        allowed = {"owner": turn.access.owner, "fileTools": turn.access.file_tools, "managed": is_managed}
        code, text = turn.core.call_tool(turn.chat, name, arguments, {**allowed, "maxChars": turn.result_cap})
        _log(turn.core)
        if code == "refused":
            text = " ".join([text, *unanswered])
        result = {"success": False, "error": text} if code else {"success": True, "output": text}
        return json.dumps(result, ensure_ascii=False)

    def close(self) -> None:
        for core in list(self._cores.values()):
            core.close()
            _log(core)

    def _turn(self, hook: Hook) -> Turn | None:
        return None if host.is_background_review() else self._known_turn(hook)

    def _known_turn(self, hook: Hook) -> Turn | None:
        with self._lock:
            return next((self._turns[key] for key in _keys(hook) if key in self._turns), self._current.get())

    def _new_turn(self, hook: Hook, agent: Any, run: str | None) -> Turn:
        own_session, parent, home = hook.get("session_id") or "", host.parent_session(agent), host.home()
        platform = hook.get("platform") or getattr(agent, "platform", None) or ""
        with self._lock:
            # The parent's turn for a subagent, and otherwise the chat's turn before this one.
            known = self._turns.get(("session_id", parent or own_session))
            if home not in self._cores:
                self._cores[home] = Agent(home, PATIENCE)
        session = known.session if known else next(iter(host.lineage(agent, parent or own_session)))
        parent_turn, previous = (known, None) if parent else (None, known)
        if parent_turn:
            directory = parent_turn.directory
        else:
            directory = host.editor_directory(hook.get("task_id") or session) if platform == "acp" else host.directory()
        sender = hook.get("sender_id") or ""
        allowed = access.check(agent, self._gateway, platform, sender, parent_turn.access if parent_turn else None)
        timeout = host.hook_timeout()
        turn = Turn(
            core=self._cores[home],
            chat=Chat(
                own_session if parent else session,
                directory,
                run=run,
                parent=session if parent else None,
                sandboxed=allowed.sandboxed,
                remote=allowed.remote,
            ),
            session=session,
            id=hook.get("turn_id"),
            directory=directory,
            access=allowed,
            result_cap=host.result_cap(agent),
            wait_limit=timeout and timeout * SHARE_OF_HOOK_TIMEOUT,
            # Only Hermes' own loop names its turns.
            fires_tool_hooks=agent is not None or "turn_id" in hook,
            is_subagent=bool(parent),
            watch=previous.watch if previous else RewindWatch(),
            dropped=list(previous.dropped) if previous else [],
        )
        with self._lock:
            for key in _keys(hook):
                self._turns[key] = turn
                self._turns.move_to_end(key)
            while len(self._turns) > REMEMBERED_IDS:
                self._turns.popitem(last=False)
        return turn


def _keys(hook: Hook) -> list[tuple[str, str]]:
    return [(name, hook[name]) for name in ("session_id", "task_id") if hook.get(name)]


def _call(hook: Hook, directory: str | Path | None = None) -> Call:
    # Releases that name no turn give a call's id only to its second hook.
    call_id = hook.get("tool_call_id") if "turn_id" in hook else None
    return Call(hook.get("tool_name", ""), hook.get("args"), id=call_id, result=hook.get("result"), directory=directory)


def _log(core: Agent) -> None:
    for is_warning, line in core.take_log():
        logger.log(logging.WARNING if is_warning else logging.INFO, "%s", line)
