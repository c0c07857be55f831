"""What the plugin asks of Hermes beyond its hooks' arguments. Each answer holds from Hermes 0.13 on."""

import importlib
import inspect
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

FILE_TOOLS = frozenset({"terminal", "execute_code", "read_file", "write_file", "patch"})
SMALLEST_CAP, LARGEST_CAP = 8_000, 100_000
CAP_PER_TOKEN = 0.6
# What Hermes puts before the user's words for a model that cannot see, and after them for one that can.
IMAGE_NOTES = re.compile(
    r"\A(\[The user (attached|sent) an image.*?image_url: [^\n]*\]\s*)+|\[Image attached[^\n]*\]", re.DOTALL
)


def ask(module: str, function: str, *args: object) -> Any:
    """The answer of one of Hermes' functions, or None from a release that lacks it."""
    if module not in sys.modules:
        try:
            importlib.import_module(module)
        except ImportError:
            return None
    found = getattr(sys.modules[module], function, None)
    return found(*args) if found else None


def home() -> Path:
    """Asked each time, since one gateway may serve several profiles."""
    return Path(ask("hermes_constants", "get_hermes_home") or os.environ.get("HERMES_HOME") or Path.home() / ".hermes")


def directory() -> Path:
    """The agent's own directory, which its `cd` does not move."""
    configured = ask("agent.runtime_cwd", "_session_cwd_override") or os.environ.get("TERMINAL_CWD", "").strip()
    # Hermes falls back on another directory when a turn has removed its own, but that turn is recorded there.
    if configured and not Path(configured).expanduser().exists():
        return Path(configured).expanduser().absolute()
    return Path(ask("agent.runtime_cwd", "resolve_agent_cwd") or configured or Path.cwd()).expanduser().absolute()


def shell_directory(task_id: str) -> str | None:
    """Where the next command will start, once an earlier one has run."""
    if "tools.terminal_tool" not in sys.modules:
        return None
    if hasattr(sys.modules["tools.terminal_tool"], "get_session_cwd"):
        key = ask("tools.approval", "get_current_session_key", "") or task_id
        return str(ask("tools.terminal_tool", "get_session_cwd", key) or directory())
    return getattr(ask("tools.terminal_tool", "get_active_env", task_id), "cwd", None) or str(directory())


def backend() -> tuple[bool, str | None]:
    """Whether commands run in a sandbox, and the name of the backend if the files are there too."""
    name = os.environ.get("TERMINAL_ENV", "").strip().lower() or "local"
    mounted = os.environ.get("TERMINAL_DOCKER_MOUNT_CWD_TO_WORKSPACE", "").lower() in ("true", "1", "yes")
    return name != "local", None if name == "local" or (name == "docker" and mounted) else name


def is_managed() -> bool:
    return bool(ask("hermes_cli.config", "is_managed"))


def is_background_review() -> bool:
    """A hidden turn, under the chat's own session id, that can write only to Hermes' memory and skills."""
    return bool(ask("tools.skill_provenance", "is_background_review"))


def calling_agent() -> Any:
    """The `AIAgent` whose turn fired this hook. No hook names a chat's tools, its parent or its model's size."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_name == "run_conversation" and "self" in frame.f_code.co_varnames[:1]:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def parent_session(agent: Any) -> str | None:
    """For a subagent, the session that it works for."""
    return agent._parent_session_id if getattr(agent, "_delegate_depth", 0) else None


def first_session(agent: Any, session: str) -> str:
    """The id that the chat began with. Compression may have given it new ones since."""
    database = getattr(agent, "_session_db", None)
    seen = {session}
    while database and (parent := (database.get_session(session) or {}).get("parent_session_id")):
        if parent in seen or (database.get_session(parent) or {}).get("end_reason") != "compression":
            break
        session = parent
        seen.add(session)
    return session


def runs_unseen_tools(agent: Any) -> bool:
    """Codex fires no tool hook, so the whole turn has to wait for its snapshot."""
    return getattr(agent, "api_mode", None) == "codex_app_server"


def has_file_tools(agent: Any) -> bool:
    return agent is None or not FILE_TOOLS.isdisjoint(agent.valid_tool_names)


def result_cap(agent: Any) -> int:
    """Hermes replaces a longer result with a short preview."""
    tokens = getattr(getattr(agent, "context_compressor", None), "context_length", None) or 0
    return min(max(int(tokens * CAP_PER_TOKEN), SMALLEST_CAP), LARGEST_CAP)


def is_owner(agent: Any, gateway: Any) -> bool:
    """Hermes has no owners, but a gateway may list admins. Where it lists none, every allowed sender is one."""
    # A turn that Hermes starts by itself may come before any hook has shown us the gateway.
    gateway = gateway or ("gateway.run" in sys.modules and ask("gateway.run", "_gateway_runner_ref"))
    platforms = gateway.config.platforms if gateway else {}
    name = ask("gateway.session_context", "get_session_env", "HERMES_SESSION_PLATFORM") if gateway else None
    platform = next((each for each in platforms if each.value == name), None)
    if platform is None:
        return True
    source = SimpleNamespace(platform=platform, chat_type=getattr(agent, "_chat_type", None))
    policy = ask("gateway.slash_access", "policy_for_source", gateway.config, source)
    return bool(policy.is_admin(ask("gateway.session_context", "get_session_env", "HERMES_SESSION_USER_ID")))


def message_id() -> str | None:
    """The chat service's id of the message that is being handled, in a gateway."""
    if "gateway.session_context" not in sys.modules:
        return None
    return str(ask("gateway.session_context", "get_session_env", "HERMES_SESSION_MESSAGE_ID") or "") or None


def message_text(message: object) -> str:
    """The user's words. A message with an image may be a list of parts, one of which holds its data."""
    parts = message if isinstance(message, list) else [message]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    words = IMAGE_NOTES.sub("", " ".join(text for text in texts if isinstance(text, str)))
    return words.strip() or "(no text)"
