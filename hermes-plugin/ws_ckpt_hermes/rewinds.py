"""Finds what `/undo` and `/retry` have dropped from a chat. Hermes fires no hook for either.

The result is *marks*, by which the core finds turns: the ids of tool calls, and of user messages. It has two sources.

- The database keeps the rows that `/undo` drops, from one process to the next. Hermes 0.13 deletes them.
- `/retry` leaves no such rows, but it starts a turn at once, in the same process. So each turn's history is compared
  with that of the turn before. A rewound history is a prefix of the earlier one. A compressed one never is, since it
  has a summary, and `/new` and `/branch` begin another chat.
"""

from dataclasses import dataclass
from typing import Any

from . import host
from .messages import call_ids, text_of

# These have no such commands. Their clients clear or supply the history, which could pass for a rewind.
PLATFORMS_WITHOUT_REWIND = frozenset({"", "acp", "api_server", "cron"})


@dataclass(frozen=True)
class Entry:
    """One message of the user or of the assistant."""

    fingerprint: int
    marks: list[str]


class RewindWatch:
    """What one chat's latest turn began with."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._rewind_count = 0

    def add_mark(self, mark: str) -> None:
        """Ties a mark to the turn in progress, whose own messages no hook may ever show."""
        if self._entries:
            self._entries[-1].marks.append(mark)

    def dropped(self, agent: Any, lineage: dict[str, int | None], history: list[Any], prompt: object) -> list[str]:
        """Call it as each turn begins. `history` ends with the turn's own message, which the user typed as `prompt`."""
        before, now = self._entries, _entries([*history[:-1], {"role": "user", "content": prompt}])
        earlier_messages, shared = len(now) - 1, _shared_length(before, now)
        for index in range(min(shared, earlier_messages)):
            now[index] = before[index]
        counts = [count for count in lineage.values() if count is not None]
        has_new_undo = sum(counts) != self._rewind_count
        self._entries, self._rewind_count = now, sum(counts)

        marks = _undone_calls(host.stored_messages(agent, list(lineage))) if has_new_undo else []
        # Hermes also loses a history when a turn crashes, so a shorter one needs a second sign: the same prompt is
        # sent again, or the database has counted an undo. Where it counts none, some history has to be left.
        is_retry = shared == len(now)
        is_undo = shared == earlier_messages and (has_new_undo if counts else shared > 0)
        if is_retry or is_undo:
            marks += [mark for entry in before[earlier_messages:] for mark in entry.marks]
        # Some providers use a call's id again, and the core would take every turn that has it for dropped.
        kept = {mark for entry in now for mark in entry.marks}
        return [mark for mark in dict.fromkeys(marks) if mark not in kept]


def _entries(history: list[Any]) -> list[Entry]:
    entries = []
    for message in history:
        if isinstance(message, dict) and (role := message.get("role")) in ("user", "assistant"):
            content, calls = message.get("content"), call_ids(message)
            # Only a user's message has notes on images, and looking for them in every reply would slow a long chat.
            text = text_of(content) if role == "user" else str(content or "").strip()
            entries.append(Entry(hash((role, text, *calls)), calls))
    return entries


def _shared_length(before: list[Entry], now: list[Entry]) -> int:
    for index, (old, new) in enumerate(zip(before, now, strict=False)):
        if old.fingerprint != new.fingerprint:
            return index
    return min(len(before), len(now))


def _undone_calls(rows: list[dict[str, Any]]) -> list[str]:
    """A call's last row decides: compression copies recent rows, and newer releases flag the originals as undone."""
    is_undone = {call: row.get("active") == 0 and not row.get("compacted") for row in rows for call in call_ids(row)}
    return [call for call in is_undone if is_undone[call]]
