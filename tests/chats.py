"""Writes OpenClaw state folders, in each storage form, as the host would. Real hosts are in test_history_hosts.py."""

import itertools
import json
import sqlite3
import uuid
from datetime import datetime, timezone

import zstandard

KEY = "agent:main:main"
KEY_INDEX = ".arkclaw-session-key-index.json"
SCHEMA = """
    CREATE TABLE session_nodes (session_key TEXT PRIMARY KEY, current_session_id TEXT, updated_at INTEGER);
    CREATE TABLE session_windows (
        session_id TEXT PRIMARY KEY, session_key TEXT, previous_session_id TEXT, created_at INTEGER);
    CREATE INDEX windows_by_key ON session_windows (session_key);
    CREATE TABLE transcript_events (session_id TEXT, seq INTEGER, event_json TEXT, PRIMARY KEY (session_id, seq));
    CREATE TABLE transcript_rewrite_watermarks (session_id TEXT PRIMARY KEY, generation TEXT);
    CREATE TABLE session_transcript_archives (session_id TEXT, session_key TEXT, archive_blob BLOB, archive_name TEXT);
"""
SCHEMA_23 = """
    ALTER TABLE transcript_events ADD event_zstd BLOB;
    CREATE TABLE session_transcript_cold_archives (session_id TEXT PRIMARY KEY, archive_name TEXT, archive_blob BLOB);
"""
_seconds = itertools.count(1_780_000_000)


def now():
    """A time later than any before."""
    return datetime.fromtimestamp(next(_seconds), timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def line(event):
    return json.dumps(event, ensure_ascii=False, separators=(",", ":"))


def header(session):
    return {"type": "session", "version": 3, "id": session, "timestamp": now()}


def text(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def texts(page):
    return [text(message) for message in page["messages"]]


def walk(page, limit=3):
    """Every message, oldest first, got by calling `page(limit=, before=)` back to the start."""
    messages, before, epochs = [], None, set()
    while True:
        answer = page(limit=limit, before=before)
        messages[:0] = answer["messages"]
        epochs.add(answer["epoch"])
        if not answer["hasMore"]:
            assert [message["__openclaw"]["seq"] for message in messages] == list(range(1, len(messages) + 1))
            assert len(epochs) == 1
            return messages
        before = answer["oldestSeq"]
        assert before == answer["messages"][0]["__openclaw"]["seq"]


class State:
    def __init__(self, root, agent="main"):
        self.root, self.folder = root, root / "agents" / agent / "sessions"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.sessions, self.tips = {}, {}

    def event(self, kind, key=KEY, **fields):
        """The next event of a chat, not yet written."""
        event = {"type": kind, "id": uuid.uuid4().hex[:12], "parentId": self.tips.get(key), "timestamp": now()}
        self.tips[key] = event["id"]
        return event | fields

    def message(self, words, key=KEY, role="user"):
        return self.event("message", key, message={"role": role, "content": [{"type": "text", "text": words}]})

    def say(self, *words, key=KEY, role="user"):
        return self.append([self.message(each, key, role) for each in words], key)

    def compact(self, key=KEY):
        self.append([self.event("compaction", key, summary="so far")], key)

    def append(self, events, key=KEY):
        """Writes events, or lines as they are, and begins a session if the chat has none."""
        if key not in self.sessions:
            self.begin(key)
        self.write(key, [event if isinstance(event, str) else line(event) for event in events])
        return events


class Jsonl(State):
    def __init__(self, root, agent="main"):
        super().__init__(root, agent)
        self.archived = {}

    def transcript(self, key=KEY):
        return self.folder / f"{self.sessions[key]}.jsonl"

    def save(self):
        store = {key: {"sessionId": id, "sessionFile": str(self.transcript(key))} for key, id in self.sessions.items()}
        (self.folder / "sessions.json").write_text(json.dumps(store, indent=2))
        (self.folder / KEY_INDEX).write_text(json.dumps(self.archived))

    def begin(self, key, session=None):
        self.sessions[key] = session or str(uuid.uuid4())
        self.save()

    def write(self, key, lines):
        first = [] if self.transcript(key).exists() else [line(header(self.sessions[key]))]
        with self.transcript(key).open("a", encoding="utf-8") as file:
            file.writelines(f"{each}\n" for each in first + lines)

    def archive(self, key, reason):
        self.transcript(key).rename(f"{self.transcript(key)}.{reason}.{now().replace(':', '-')}")
        self.archived.setdefault(key.lower(), []).append({"sessionId": self.sessions.pop(key), "archivedAt": 1})
        self.tips.pop(key, None)

    def reset(self, key=KEY):
        self.archive(key, "reset")
        self.begin(key)

    def delete(self, key=KEY):
        self.archive(key, "deleted")
        self.save()

    def rewind(self, target, key=KEY):
        self.append([self.event("leaf", key, targetId=target["id"])], key)
        self.tips[key] = target["id"]


class Sqlite(State):
    """Keeps its connection open, as a running host does."""

    def __init__(self, root, agent="main", schema=23):
        super().__init__(root, agent)
        self.schema, self.path = schema, self.folder.parent / "agent/openclaw-agent.sqlite"
        self.path.parent.mkdir(exist_ok=True)
        self.db = sqlite3.connect(self.path, check_same_thread=False)
        settings = f"PRAGMA journal_mode = wal; PRAGMA synchronous = off; PRAGMA user_version = {schema};"
        self.db.executescript(settings + SCHEMA + (SCHEMA_23 if schema >= 23 else ""))

    def run(self, sql, *values):
        with self.db:
            return self.db.execute(sql, values).fetchall()

    def begin(self, key, session=None):
        previous, session = self.sessions.get(key), session or str(uuid.uuid4())
        self.sessions[key] = session
        self.run("REPLACE INTO session_nodes VALUES (?, ?, ?)", key, session, next(_seconds))
        self.run("INSERT INTO session_windows VALUES (?, ?, ?, ?)", session, key, previous, next(_seconds) * 1000)
        self.write(key, [line(header(session) | {"version": 4})])

    def write(self, key, lines):
        session = self.sessions[key]
        [(start,)] = self.run("SELECT coalesce(max(seq) + 1, 0) FROM transcript_events WHERE session_id = ?", session)
        compress = zstandard.ZstdCompressor(level=1).compress
        with self.db:
            for seq, each in enumerate(lines, start):
                packed = self.schema >= 23 and 1024 <= len(each.encode()) <= 4 << 20
                column, value = ("event_zstd", compress(each.encode())) if packed else ("event_json", each)
                insert = f"INSERT INTO transcript_events (session_id, seq, {column}) VALUES (?, ?, ?)"
                self.db.execute(insert, (session, seq, value))

    def lines(self, session):
        rows = self.run("SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq", session)
        return [row[2] or zstandard.decompress(row[3]).decode() for row in rows]

    def reset(self, key=KEY):
        self.append([self.event("reset", key, reason="new")], key)

    def rewind(self, target, key=KEY):
        copies = self.lines(self.sessions[key])[1:]
        self.begin(key)
        self.append([*copies, self.event("leaf", key, targetId=target["id"])], key)
        self.tips[key] = target["id"]

    def delete(self, key=KEY):
        for (session,) in self.run("SELECT session_id FROM session_windows WHERE session_key = ?", key):
            blob = zstandard.compress("\n".join(self.lines(session)).encode())
            name = f"{session}.jsonl.deleted.{now().replace(':', '-')}.{uuid.uuid4().hex}.zst"
            (self.folder / name).write_bytes(blob)
            self.run("INSERT INTO session_transcript_archives VALUES (?, ?, ?, ?)", session, key, blob, name)
            self.run("DELETE FROM transcript_events WHERE session_id = ?", session)
        self.run("DELETE FROM session_windows WHERE session_key = ?", key)
        self.run("DELETE FROM session_nodes WHERE session_key = ?", key)
        del self.sessions[key], self.tips[key]

    def freeze(self, in_file, key=KEY, keeps_rows=False):
        """Moves the current session to cold storage, and gives the archive's path."""
        session, path = self.sessions[key], self.folder / "cold" / f"{'a' * 64}.jsonl.zst"
        events = [{"kind": "event", "row": {"event_json": each}} for each in self.lines(session)]
        records = [{"kind": "header", "version": 1}, *events, {"kind": "identity", "row": {"event_id": "x"}}]
        blob = zstandard.compress("".join(f"{line(record)}\n" for record in records).encode())
        if in_file:
            path.parent.mkdir()
            path.write_bytes(blob)
        row = (session, path.name, None if in_file else blob)
        self.run("INSERT INTO session_transcript_cold_archives VALUES (?, ?, ?)", *row)
        emptying = "UPDATE transcript_events SET event_json = NULL, event_zstd = NULL"
        self.run(f"{emptying if keeps_rows else 'DELETE FROM transcript_events'} WHERE session_id = ?", session)
        return path
