"""Undo for AI agents' workspaces, and their whole chat history."""

from ._error import Error
from ._native import History, Workspace, __version__, redo_turn, turns, undo_turn

# `typing` and `dataclasses` take longer to import than a checkpoint takes, and the command needs neither.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._results import (
        Change,
        InterruptedRestore,
        PathInfo,
        Removal,
        Restore,
        Settings,
        Skipped,
        Snapshot,
        Status,
        TurnInfo,
        Verified,
        Version,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _results

        return getattr(_results, name)


__all__ = [
    "Change",
    "Error",
    "History",
    "InterruptedRestore",
    "PathInfo",
    "Removal",
    "Restore",
    "Settings",
    "Skipped",
    "Snapshot",
    "Status",
    "TurnInfo",
    "Verified",
    "Version",
    "Workspace",
    "__version__",
    "redo_turn",
    "turns",
    "undo_turn",
]
