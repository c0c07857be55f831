"""What `Workspace` returns. A name that is not UTF-8 is spelled as `os.fsdecode` spells it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import starmap
from operator import itemgetter
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Skipped:
    """A path that a snapshot left out, or that a restore left alone."""

    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class Snapshot:
    id: str
    parent: str | None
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
    """What is missing and what to do about it, when the snapshot is incomplete."""


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    kind: Literal["added", "modified", "removed", "renamed"]
    old_path: str | None
    patch: str | None
    """The change in the format of `git diff`, when that was asked for."""


@dataclass(frozen=True, slots=True)
class Restore:
    target: str
    changes: list[Change]
    kept: list[Skipped]
    safety: str | None
    """The snapshot of the state before the restore. A preview has none."""
    merged: list[str]
    """The changed files in which later edits were kept."""
    lost: list[Skipped]
    """What is gone and is in no snapshot."""
    conflicts: list[str]
    """The paths that could not be merged, and were kept or overwritten as asked."""
    plan: str
    """A token for exactly these changes. Give a preview's as `expect`."""


@dataclass(frozen=True, slots=True)
class Removal:
    deleted: list[str]
    freed_bytes: int


@dataclass(frozen=True, slots=True)
class Settings:
    auto_cleanup: bool
    max_snapshots: int | None
    max_age: str | None
    max_store_size: int


@dataclass(frozen=True, slots=True)
class InterruptedRestore:
    target: str
    safety: str


@dataclass(frozen=True, slots=True)
class Status:
    workspace: str
    workspace_exists: bool
    store: str
    snapshots: int
    head: str | None
    store_bytes: int
    disk_free_bytes: int
    skipped: list[Skipped]
    scan: Literal["watcher", "walk"]
    scan_reason: str
    interrupted_restore: InterruptedRestore | None
    settings: Settings
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Verified:
    snapshots: int
    objects: int
    bytes: int


def _timestamp(text: str) -> datetime:
    # Before Python 3.11, fromisoformat takes neither "Z" nor nanoseconds.
    seconds, _, fraction = text.removesuffix("Z").partition(".")
    return datetime.fromisoformat(f"{seconds}.{fraction:0<6.6}").replace(tzinfo=timezone.utc)


_FIELD_BUILDERS: dict[str, Callable[[Any], object]] = {
    "changes": lambda data: build("Change", data),
    "created_at": _timestamp,
    "interrupted_restore": lambda data: build("InterruptedRestore", data),
    "kept": lambda data: build("Skipped", data),
    "lost": lambda data: build("Skipped", data),
    "settings": lambda data: build("Settings", data),
    "skipped": lambda data: build("Skipped", data),
}


def build(class_name: str, data: dict[str, Any] | list[dict[str, Any]] | None) -> object:
    """Turns the core's JSON form of a result, or of a list of them, into instances."""
    if data is None:
        return None
    # A list can have an item for each file, so the fields are worked out once for all.
    cls, items = globals()[class_name], data if isinstance(data, list) else [data]
    for field in _FIELD_BUILDERS.keys() & cls.__match_args__:
        for item in items:
            item[field] = _FIELD_BUILDERS[field](item[field])
    built = list(starmap(cls, map(itemgetter(*cls.__match_args__), items)))
    return built if isinstance(data, list) else built[0]
