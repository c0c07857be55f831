"""What a chat may do with our tools. A check that gets no answer from Hermes denies, and keeps the reason."""

from dataclasses import dataclass, field
from typing import Any

from . import host

FILE_TOOLS = frozenset({"terminal", "execute_code", "read_file", "write_file", "patch"})
# These have no senders: only someone who can run Hermes, or its own schedule, starts a turn there.
LOCAL_PLATFORMS = frozenset({"cli", "tui", "desktop", "acp", "cron"})


@dataclass
class Access:
    """The defaults deny everything."""

    owner: bool = False
    file_tools: bool = False
    sandboxed: bool = True
    # The backend that holds the files, when they are not on this machine.
    remote: str | None = "unknown"
    # One sentence for each check that got no answer.
    unanswered: list[str] = field(default_factory=list)


def check(agent: Any, gateway: Any, platform: str, sender: str, parent: Access | None) -> Access:
    """Hermes has no owners, so a gateway's admins stand for them. A subagent has the sender of its `parent`."""
    access = Access()
    try:
        if parent:
            access.owner = parent.owner
            access.unanswered += parent.unanswered
        else:
            access.owner = platform in LOCAL_PLATFORMS or host.is_admin(agent, gateway, platform, sender)
    except host.NoAnswer as reason:
        access.unanswered.append(str(reason))
    try:
        access.file_tools = not FILE_TOOLS.isdisjoint(host.tool_names(agent))
    except host.NoAnswer as reason:
        access.unanswered.append(str(reason))
    try:
        backend, is_mounted = host.backend()
        access.sandboxed = backend != "local"
        access.remote = None if backend == "local" or (backend == "docker" and is_mounted) else backend
    except host.NoAnswer as reason:
        access.unanswered.append(str(reason))
    return access
