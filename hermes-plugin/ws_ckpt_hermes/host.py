"""All that the plugin asks of Hermes beyond its hooks' arguments, from Hermes 0.13 on.

No other file imports Hermes or reads its objects. Much of this is not in Hermes' plugin API, so each use is probed.
What a release has dropped is logged once. A question of access then raises `NoAnswer`, and any other question has a
safe default.
"""

import importlib
import inspect
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

logger = logging.getLogger("ws_ckpt_hermes")

SMALLEST_CAP, LARGEST_CAP = 8_000, 100_000
CAP_PER_TOKEN = 0.6
# Hermes' default for `plugins.hook_callback_timeout`, and the most that it accepts, in seconds.
DEFAULT_HOOK_TIMEOUT, LONGEST_HOOK_TIMEOUT = 30.0, 600.0

_absent_modules: set[str] = set()
_logged: set[str] = set()


class NoAnswer(Exception):
    """Hermes did not answer a question. The message is a sentence for the log and for the model."""


@contextmanager
def _asking(question: str, otherwise: str) -> Iterator[None]:
    """The probe: turns any failure inside it into `NoAnswer`, and logs each different one once."""
    try:
        yield
    except NoAnswer:
        raise
    except Exception as error:
        sentence = f"Hermes did not tell ws-ckpt {question} ({type(error).__name__}: {error}), so {otherwise}."
        if sentence not in _logged:
            _logged.add(sentence)
            logger.warning("[ws-ckpt] %s", sentence)
        raise NoAnswer(sentence) from error


def _module(name: str) -> Any:
    return sys.modules.get(name) or importlib.import_module(name)


def _newer_module(name: str) -> ModuleType | None:
    """A module that older releases lack. One that is there but does not load raises."""
    if name in _absent_modules:
        return None
    try:
        return sys.modules.get(name) or importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        _absent_modules.add(name)
        return None


def _session_value(name: str) -> str:
    """One of the values that a gateway binds for the message that it is handling."""
    if "gateway.session_context" not in sys.modules:
        return ""
    return str(_module("gateway.session_context").get_session_env(f"HERMES_SESSION_{name}") or "")


def _terminal_setting(name: str) -> str:
    """Where one process serves several profiles, the environment has only the first one's settings."""
    scope = _newer_module("tools.terminal_scope")
    return str(scope.terminal_env(name, "") if scope else os.environ.get(name, "")).strip()


# The process


def home() -> Path:
    """Asked each time, since one gateway may serve several profiles."""
    with suppress(NoAnswer), _asking("its home", "HERMES_HOME is used"):
        return Path(_module("hermes_constants").get_hermes_home())
    return Path(os.environ.get("HERMES_HOME") or Path.home() / ".hermes")


def offer_in_editors(toolset: str) -> None:
    """`hermes acp` offers one fixed toolset, which has no plugin's tools unless it includes them."""
    with suppress(NoAnswer), _asking("which tools editors get", "`hermes acp` may not offer its tools"):
        editors = _module("toolsets").TOOLSETS["hermes-acp"]
        if toolset not in editors["includes"]:
            editors["includes"] = [*editors["includes"], toolset]


def hook_timeout() -> float | None:
    """The seconds after which Hermes abandons this hook. It can do that only to a hook on a thread of its own."""
    if _agent_on_stack() is not None:
        return None
    with suppress(NoAnswer), _asking("its time limit for hooks", f"{DEFAULT_HOOK_TIMEOUT:g} s is assumed"):
        configured = (_module("hermes_cli.config").load_config().get("plugins") or {}).get("hook_callback_timeout")
        if configured is not None and float(configured) >= 0:
            return min(float(configured), LONGEST_HOOK_TIMEOUT) or None
    return DEFAULT_HOOK_TIMEOUT


def is_background_review() -> bool:
    """A hidden turn, under the chat's own session id, that can write only to Hermes' memory and skills."""
    with suppress(NoAnswer), _asking("which turns are background reviews", "they count as turns"):
        return bool(_module("tools.skill_provenance").is_background_review())
    return False


def message_id() -> str | None:
    """The chat service's id of the message that is being handled, in a gateway."""
    with suppress(NoAnswer), _asking("the message's id", "the turn is saved without it"):
        return _session_value("MESSAGE_ID") or None
    return None


# Directories


def directory() -> Path:
    """The agent's own directory, which its `cd` does not move."""
    with suppress(NoAnswer), _asking("the agent's directory", "TERMINAL_CWD or the current directory is used"):
        resolver = _newer_module("agent.runtime_cwd")
        pinned = resolver._SESSION_CWD.get() if resolver else None
        configured = (pinned.strip() if isinstance(pinned, str) else "") or _terminal_setting("TERMINAL_CWD")
        # Hermes falls back on another directory when a turn has removed its own, but that turn is recorded there.
        if resolver and (not configured or Path(configured).expanduser().exists()):
            configured = resolver.resolve_agent_cwd()
        return Path(configured).expanduser().absolute()
    return Path(os.environ.get("TERMINAL_CWD", "").strip()).expanduser().absolute()


def editor_directory(task_id: str) -> Path:
    """The folder that an editor opened this ACP session in. Hermes gives it to its tools, but not to `directory`."""
    with suppress(NoAnswer), _asking("the editor's folder", "the agent's directory is used"):
        terminal = _module("tools.terminal_tool")
        overrides = getattr(terminal, "resolve_task_overrides", None) or terminal._task_env_overrides.get
        return Path(overrides(task_id)["cwd"]).expanduser().absolute()
    return directory()


def shell_directory(task_id: str) -> str | None:
    """Where the next command will start, once an earlier one has run."""
    if not (terminal := sys.modules.get("tools.terminal_tool")):
        return None
    with suppress(NoAnswer), _asking("the shell's directory", "the agent's directory is used"):
        if not hasattr(terminal, "get_session_cwd"):
            return getattr(terminal.get_active_env(task_id), "cwd", None)
        approval = _newer_module("tools.approval_context") or _module("tools.approval")
        return str(terminal.get_session_cwd(approval.get_current_session_key("") or task_id) or "") or None
    return None


# The agent. No hook names a chat's tools, its parent or its model's size.


def calling_agent() -> Any:
    """The `AIAgent` whose turn fired this hook, or None."""
    agent = _agent_on_stack()
    if agent is None:
        # Releases after 0.19 run a hook on a new thread, in a copy of the turn's context, where the agent is bound.
        with suppress(NoAnswer), _asking("which agent is running", "the chat is given a guest's tools"):
            agent = _module("agent.subagent_lifecycle").get_active_subagent_parent()
    return agent


def _agent_on_stack() -> Any:
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_name == "run_conversation" and "self" in frame.f_code.co_varnames[:1]:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def parent_session(agent: Any) -> str | None:
    """For a subagent, the session that it works for."""
    with suppress(NoAnswer), _asking("whom a subagent works for", "a subagent counts as a chat of its own"):
        return agent._parent_session_id if agent is not None and agent._delegate_depth else None
    return None


def runs_unseen_tools(agent: Any) -> bool:
    """Codex fires no tool hook, so the whole turn has to wait for its snapshot."""
    with suppress(NoAnswer), _asking("which runtime runs the tools", "a Codex turn may not be saved"):
        return agent is not None and agent.api_mode == "codex_app_server"
    return False


def result_cap(agent: Any) -> int:
    """Hermes replaces a longer result with a short preview."""
    with suppress(NoAnswer), _asking("the size of the model's context", "results are kept short"):
        tokens = 0 if agent is None else agent.context_compressor.context_length or 0
        return min(max(int(tokens * CAP_PER_TOKEN), SMALLEST_CAP), LARGEST_CAP)
    return SMALLEST_CAP


# The database. It is read through Hermes' own connection, since closing a second one would drop Hermes' locks.


def lineage(agent: Any, session: str) -> dict[str, int | None]:
    """The ids that compression has given the chat, oldest first, each with the number of times it was rewound.

    The number is None where the database does not count rewinds, as in Hermes 0.13.
    """
    counts: dict[str, int | None] = {session: None}
    with suppress(NoAnswer), _asking("the chat's earlier sessions", "a compressed chat may count as a new one"):
        database = None if agent is None else agent._session_db
        row = database.get_session(session) if database else None
        while row:
            counts[session] = row.get("rewind_count")
            session = row.get("parent_session_id")
            parent = database.get_session(session) if database and session and session not in counts else None
            row = parent if parent and parent.get("end_reason") == "compression" else None
    return dict(reversed(counts.items()))


def stored_messages(agent: Any, sessions: list[str]) -> list[dict[str, Any]]:
    """All rows of these sessions in order, with those that were undone or compressed away."""
    with suppress(NoAnswer), _asking("which messages were undone", "an /undo may go unnoticed"):
        return [row for session in sessions for row in agent._session_db.get_messages(session, include_inactive=True)]
    return []


# Questions of access, which raise `NoAnswer`.


def backend() -> tuple[str, bool]:
    """The name of the terminal backend, and whether Docker is set to share the agent's directory."""
    with _asking("where its commands run", "no file is saved or restored"):
        mounted = _terminal_setting("TERMINAL_DOCKER_MOUNT_CWD_TO_WORKSPACE").lower() in ("true", "1", "yes")
        return _terminal_setting("TERMINAL_ENV").lower() or "local", mounted


def is_managed() -> bool:
    with _asking("whether a package manager owns its config", "the config is left alone"):
        return bool(_module("hermes_cli.config").is_managed())


def tool_names(agent: Any) -> frozenset[str]:
    with _asking("which tools this chat has", "it counts as having no file tool"):
        if agent is None:
            raise LookupError("no agent was found")
        return frozenset(agent.valid_tool_names)


def is_admin(agent: Any, gateway: Any, platform: str, sender: str) -> bool:
    """Whether the gateway lets this turn's sender run every command. Where it lists no admins, every sender may."""
    with _asking("whether the sender is an admin", "the sender counts as a guest"):
        # A turn that Hermes starts by itself may come before any hook has shown us the gateway.
        if gateway is None and "gateway.run" in sys.modules:
            gateway = _module("gateway.run")._gateway_runner_ref()
        # One agent may serve a whole group, so `sender`, which is the agent's, may be an earlier turn's.
        if bound_platform := _session_value("PLATFORM"):
            platform, sender = bound_platform, _session_value("USER_ID")
        if gateway is None:
            if bound_platform or sender:
                raise LookupError("the message came from a chat service, but no gateway was found")
            # A program that embeds Hermes has no senders but itself.
            return True
        if agent is None:
            raise LookupError("no agent was found")
        config, known_platform = _config_with_platform(gateway, platform)
        source = SimpleNamespace(platform=known_platform, chat_type=agent._chat_type)
        return bool(_module("gateway.slash_access").policy_for_source(config, source).is_admin(sender))


def _config_with_platform(gateway: Any, platform: str) -> tuple[Any, Any]:
    """A gateway that serves several profiles holds only the config of the one that launched it."""
    configs = [gateway.config]
    if getattr(gateway.config, "multiplex_profiles", False):
        configs.insert(0, _module("gateway.config").load_gateway_config())
    for config in configs:
        for each, settings in config.platforms.items():
            if each.value == platform and (settings.enabled or config is gateway.config):
                return config, each
    raise LookupError(f"the gateway has no settings for the platform {platform!r}")
