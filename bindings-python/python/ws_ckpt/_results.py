"""What `Workspace` returns. Generated from `core/src/api/results.rs`; do not edit."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Skipped:
    """A path that a snapshot left out, or that a restore left alone."""

    path: str
    reason: Literal["ignored", "cache", "special", "unreadable", "too_large", "too_deep", "open_in_host", "database_in_use", "changed", "occupied", "mounted", "in_use", "derived", "moved", "remote", "ref_format", "new_work", "internal", "git"]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """How many paths a snapshot changed."""

    id: str
    parent: str | None
    """The head that this snapshot was made on. It may have been deleted since."""
    created_at: datetime
    message: str | None
    metadata: dict[str, Any] | None
    pinned: bool
    added: int
    modified: int
    removed: int
    renamed: int
    skipped: list[Skipped]
    warning: str | None
    """What to tell the user when the snapshot is incomplete: what is missing, and what to do about it."""


@dataclass(frozen=True, slots=True)
class Change:
    """One path that differs. A folder is listed only when it is empty, or its own mode or owner changed."""

    path: str
    kind: Literal["added", "modified", "removed", "renamed"]
    old_path: str | None
    patch: str | None
    """The change in the format of `git diff`, when that was asked for."""


@dataclass(frozen=True, slots=True)
class Restore:
    """What a rollback, an undo or a redo did, or in a preview what it would do."""

    target: str
    """The snapshot that was restored or undone. For a redo, the target of the restore that was taken back."""
    changes: list[Change]
    kept: list[Skipped]
    """The paths that exist and were left alone."""
    merged: list[str]
    """The changed files in which later edits were kept."""
    lost: list[Skipped]
    """What is gone and is in no snapshot, with the reason why it was not saved."""
    conflicts: list[str]
    """The paths that could not be merged, and were kept or overwritten as the caller asked."""
    plan: str
    """A token for exactly these changes. Give a preview's as `expect`."""
    safety: str | None
    """The snapshot of the state before the restore. A preview has none."""


@dataclass(frozen=True, slots=True)
class Version:
    """One change in a path's history."""

    snapshot: Snapshot
    """The snapshot that has this version. For a removal, the first one without it."""
    change: Change


@dataclass(frozen=True, slots=True)
class PathInfo:
    """A file, link or folder of a snapshot."""

    path: str
    kind: Literal["file", "link", "folder", "left_out"]
    size: int | None
    """In bytes, for a file or a link."""
    mode: int | None
    """The permission bits."""
    reason: Literal["ignored", "cache", "special", "unreadable", "too_large", "too_deep", "open_in_host", "database_in_use", "changed", "occupied", "mounted", "in_use", "derived", "moved", "remote", "ref_format", "new_work", "internal", "git"] | None
    """Why it was left out, if it was."""


@dataclass(frozen=True, slots=True)
class Removal:
    """What `delete` or `cleanup` removed."""

    deleted: list[str]
    freed_bytes: int


@dataclass(frozen=True, slots=True)
class InterruptedRestore:
    target: str
    safety: str


@dataclass(frozen=True, slots=True)
class Settings:
    """The settings in force."""

    auto_cleanup: bool
    """Whether checkpoints apply the two rules below. False when neither is set."""
    max_snapshots: int | None
    max_age: str | None
    max_store_size: int


@dataclass(frozen=True, slots=True)
class Status:
    workspace: str
    workspace_exists: bool
    """False when the folder has moved or gone."""
    store: str
    snapshots: int
    head: str | None
    store_bytes: int
    disk_free_bytes: int
    skipped: list[Skipped]
    """What head left out."""
    scan: Literal["watcher", "walk"]
    scan_reason: str
    interrupted_restore: InterruptedRestore | None
    settings: Settings
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Verified:
    """A store found whole. Damage is a `corrupt` error that names the snapshots and paths hit."""

    snapshots: int
    objects: int
    bytes: int


@dataclass(frozen=True, slots=True)
class TurnInfo:
    """An agent's turn that ran something which may write. Its paths are absolute."""

    id: str
    """Names the turn in all its folders."""
    chat: str
    """The host's key for its chat."""
    turn: int
    """Its number in that chat, as in `turn:N`."""
    began_at: datetime
    by_host: bool
    """The host started it, as for a heartbeat or a schedule."""
    message: str | None
    message_id: str | None
    ran: list[str]
    """Short labels of its first steps that may write."""
    workspace: str
    """The chat's own workspace."""
    folders: list[str]
    """The workspaces in which it has snapshots. `/` stands for the loose paths."""
    snapshot: str | None
    """Its latest snapshot in the workspace that was asked about, or else in the chat's own."""
    changed: list[str]
    """Without caches and logs."""
    uncertain: list[str]
    """The ids of the snapshots that may be its work too."""
    unsaved: list[str]
    """What its steps named that could not be saved."""
    undone: bool


# The fields whose JSON has to be turned into another type.
NESTED: list[tuple[type, str, type]] = [
    (Snapshot, "created_at", datetime),
    (Snapshot, "skipped", Skipped),
    (Restore, "changes", Change),
    (Restore, "kept", Skipped),
    (Restore, "lost", Skipped),
    (Version, "snapshot", Snapshot),
    (Version, "change", Change),
    (Status, "skipped", Skipped),
    (Status, "interrupted_restore", InterruptedRestore),
    (Status, "settings", Settings),
    (TurnInfo, "began_at", datetime),
]
