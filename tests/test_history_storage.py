"""What is particular to JSONL files, to the database, and to a state that went from one to the other."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import ws_ckpt

from chats import KEY, KEY_INDEX, Jsonl, Sqlite, header, line, text, texts, walk
from doors import node


@pytest.fixture
def files(tmp_path):
    return Jsonl(tmp_path / "state")


@pytest.fixture
def database(tmp_path):
    return Sqlite(tmp_path / "state")


def page(state, key=KEY, **options):
    return ws_ckpt.History(state.root).page(key, **options)


def everything(state, key=KEY):
    return [text(message) for message in walk(partial(page, state, key))]


def refusal(state):
    with pytest.raises(ws_ckpt.Error) as raised:
        page(state)
    return raised.value


def record(state, *args):
    script = "return new wsCkpt.History(args[0]).record(...args.slice(1)).catch((error) => error.code);"
    return node(script, state.root, *args)


def test_torn_lines_are_counted_and_the_last_appears_once_complete(files):
    files.begin(KEY)
    one, lost, two, last = (line(files.message(words)).encode() for words in ["one", "lost", "two", "最后"])
    torn = b"\n".join([b'{"type":"sess', one, lost[:40], two, last[:-8]])
    files.transcript().write_bytes(torn)
    assert (texts(page(files)), page(files)["damagedLines"]) == (["one", "two"], 2)
    assert files.transcript().read_bytes() == torn
    for rest in (last[-8:], b"\n"):
        with files.transcript().open("ab") as file:
            file.write(rest)
        assert (texts(page(files)), page(files)["damagedLines"]) == (["one", "two", "最后"], 2)


@pytest.mark.parametrize("newline", [b"\r\n\r\n", b"\r"])
def test_files_as_editors_save_them(files, newline):
    files.say("one")
    files.reset()
    files.say("two")
    for path in files.folder.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", newline))
    assert (everything(files), page(files)["damagedLines"]) == (["one", "Reset", "two"], 0)


def test_the_command_finds_the_state_folder_as_openclaw_does(tmp_path, cli):
    Jsonl(tmp_path / ".openclaw-work").say("hello")
    env = os.environ | {"OPENCLAW_STATE_DIR": "", "OPENCLAW_HOME": str(tmp_path), "OPENCLAW_PROFILE": "work"}
    assert "hello" in cli("history", KEY, env=env)


def test_an_archive_counts_only_once_something_names_its_chat(files):
    files.say("old")
    old = files.sessions[KEY]
    files.reset()
    files.say("new")
    (files.folder / KEY_INDEX).unlink()
    alone = page(files)
    assert texts(alone) == ["new"]
    (files.folder / f"{old}.trajectory.jsonl").write_text(line({"sessionId": old, "sessionKey": KEY}) + "\n")
    assert everything(files) == ["old", "Reset", "new"]
    assert page(files)["epoch"] != alone["epoch"]


def test_ids_that_recur_in_other_sessions_are_other_messages(files):
    for words in ("one", "two"):
        files.append([files.message(words) | {"id": "same"}])
        files.reset()
    assert everything(files) == ["one", "Reset", "two", "Reset"]


def test_a_transcript_that_continues_after_a_compaction_repeats_nothing(files):
    [_, kept] = files.say("summarised", "kept")
    [compaction] = files.append([files.event("compaction")])
    assert record(files, KEY) is None
    files.archived, earlier = json.loads((files.folder / KEY_INDEX).read_text()), files.transcript()
    files.begin(KEY)
    start = [header(files.sessions[KEY]) | {"parentSession": str(earlier)}, kept | {"parentId": None}, compaction]
    files.transcript().write_text("".join(f"{line(event)}\n" for event in start))
    assert everything(files) == ["summarised", "kept", "Compaction"]
    files.say("later")
    assert everything(files) == ["summarised", "kept", "Compaction", "later"]


def test_messages_that_the_host_copies_into_a_new_session_show_once(files):
    [_, *copied] = files.say("first", "question", "answer")
    files.reset()
    assert everything(files) == ["first", "question", "answer", "Reset"]
    files.append(copied)
    files.say("next")
    assert everything(files) == ["first", "question", "answer", "Reset", "next"]


def test_a_reset_that_keeps_the_session_id_loses_nothing(files):
    for words in ("old", "new"):
        files.begin(KEY, "s1")
        files.transcript().write_text(line(files.message(words) | {"id": "m1"}) + "\n")
        files.reset()
    assert everything(files) == ["old", "Reset", "new", "Reset"]


def test_topics_and_subfolders_keep_to_their_own_chats(files):
    for topic in "12":
        files.begin(f"agent:main:{topic}", f"forum-topic-{topic}")
        files.say(topic, key=f"agent:main:{topic}")
    (files.folder / "below").mkdir()
    files.begin(KEY, "below/s1")
    files.say("3")
    assert [everything(files, key) for key in ("agent:main:1", "agent:main:2", KEY)] == [["1"], ["2"], ["3"]]


def test_windows_without_times_follow_their_chain(database):
    for session in ("zz", "aa", "current"):
        database.begin(KEY, session)
        database.append([{"type": "message", "id": session, "message": {"role": "user", "content": session}}])
    database.db.executescript(
        "DELETE FROM transcript_events WHERE seq = 0; ALTER TABLE session_windows DROP created_at"
    )
    assert everything(database) == ["zz", "Reset", "aa", "Reset", "current"]


@pytest.mark.parametrize("written", [0, 300])
def test_a_transcript_caught_while_the_host_rewrites_it_loses_nothing(files, written):
    files.say("one", "two", "three")
    before, whole = page(files), files.transcript().read_bytes()
    with files.transcript().open("wb", buffering=0) as file:
        file.write(whole[:written])
        finish = threading.Timer(0.05, file.write, [whole[written:]])
        finish.start()
        assert page(files) == before
        finish.join()
    files.transcript().write_bytes(whole[: whole.rindex(b'{"type":"message"')])
    assert texts(page(files)) == ["one", "two"]


def test_a_transcript_that_is_rewritten_in_place_gets_a_new_epoch(files):
    files.say("one", "two")
    before = page(files)
    files.transcript().write_text(files.transcript().read_text().replace("two", "TWO"))
    assert texts(page(files)) == ["one", "TWO"]
    assert page(files)["epoch"] != before["epoch"]


@pytest.mark.parametrize("form", [Jsonl, Sqlite])
def test_several_agents_in_a_state_folder_that_has_moved(form, tmp_path):
    for agent in ("main", "work"):
        state, key = form(tmp_path / "before", agent), f"agent:{agent}:main"
        state.say(f"{agent} 1", key=key)
        state.reset(key)
        state.say(f"{agent} 2", key=key)
        if form is Sqlite:
            state.db.close()
    state.root = moved = state.root.rename(tmp_path / "after ?#% 搬")
    contents = sorted(moved.rglob("*"))
    for agent in ("main", "work"):
        assert everything(state, f"agent:{agent}:main") == [f"{agent} 1", "Reset", f"{agent} 2"]
    assert sorted(moved.rglob("*")) == contents


@pytest.mark.parametrize("form", [Jsonl, Sqlite])
def test_a_session_store_that_the_config_moves(form, tmp_path):
    state, elsewhere = form(tmp_path / "state"), tmp_path / "stores/main"
    state.say("hello")
    if form is Sqlite:
        state.db.close()
    shutil.move(state.path.parent if form is Sqlite else state.folder, elsewhere)
    config = f"// JSON5\n{{session: {{store: '{elsewhere.parent}/{{agentId}}/sessions.json',}}}}"
    (state.root / "openclaw.json").write_text(config)
    assert everything(state) == ["hello"]


def test_recording_extends_an_arkclaw_index_from_many_processes_at_once(files):
    files.say("hello", key="agent:main:Mixed")
    theirs = {"sessionId": "old", "archivedAt": 5, "note": "kept"}
    (files.folder / KEY_INDEX).write_text(json.dumps({"agent:main:mixed": [theirs]}))
    (files.folder / KEY_INDEX).chmod(0o640)
    with ThreadPoolExecutor(6) as pool:
        assert not any(pool.map(lambda n: record(files, "agent:main:MIXED", {"sessionId": f"s{n}"}), range(6)))
    [(key, entries)] = json.loads((files.folder / KEY_INDEX).read_text()).items()
    assert (key, entries[0]) == ("agent:main:mixed", theirs)
    expected = ["old", *files.sessions.values(), *(f"s{n}" for n in range(6))]
    assert sorted(entry["sessionId"] for entry in entries) == sorted(expected)
    assert all(isinstance(entry["archivedAt"], int) for entry in entries)
    assert (files.folder / KEY_INDEX).stat().st_mode & 0o777 == 0o640


def test_a_key_index_that_does_not_parse_is_reported_and_never_overwritten(files):
    files.say("hello")
    (files.folder / KEY_INDEX).write_text('{"agent:main:main": [')
    assert record(files, KEY) == record(files) == "corrupt"
    assert (files.folder / KEY_INDEX).read_text() == '{"agent:main:main": ['
    assert texts(page(files)) == ["hello"]
    assert KEY_INDEX in page(files)["warnings"][0]


def test_a_store_that_does_not_parse_is_an_error(files):
    files.say("hello")
    (files.folder / "sessions.json").write_text('{"agent:main:main": {')
    assert (refusal(files).code, "sessions.json" in str(refusal(files))) == ("corrupt", True)


@pytest.mark.parametrize("name", ["sessions.json", "../agent/openclaw-agent.sqlite", "../../../openclaw.json"])
def test_a_pipe_in_place_of_a_file_is_refused_at_once(files, name):
    path = files.folder / name
    path.parent.mkdir(exist_ok=True)
    os.mkfifo(path)
    assert f"{path.name} is not a plain file" in str(refusal(files))


@pytest.mark.parametrize(("in_file", "in_rows"), [((0, 4), (2, 6)), ((0, 6), (0, 4)), ((2, 4), (0, 6))])
def test_a_session_in_both_forms_has_no_duplicates_and_no_gaps(files, database, in_file, in_rows):
    files.say("archived")
    files.reset()
    events = [files.message(str(number)) for number in range(6)]
    files.append(events[slice(*in_file)])
    database.begin(KEY, files.sessions[KEY])
    database.append(events[slice(*in_rows)])
    assert everything(files) == ["archived", "Reset", *"012345"]
    database.append([*events[in_rows[1] :], files.message("6")])
    assert everything(files) == ["archived", "Reset", *"0123456"]
    database.rewind(events[3])
    assert everything(files) == ["archived", "Reset", *"0123"]


@pytest.mark.parametrize("in_file", [True, False])
def test_cold_storage_changes_nothing(database, in_file):
    database.say("one", "two" * 1000)
    database.reset()
    warm = page(database)
    database.freeze(in_file)
    assert page(database) == warm


def test_cold_rows_without_a_payload_are_read_from_their_archive(database):
    database.say("one", "two" * 1000)
    warm = page(database)
    database.freeze(in_file=False, keeps_rows=True)
    assert page(database) == warm
    database.say("three")
    assert texts(page(database)) == ["one", "two" * 1000, "three"]
    database.run("DELETE FROM session_transcript_cold_archives")
    assert "neither event_json nor event_zstd" in str(refusal(database))


def test_a_missing_cold_archive_is_an_error(database):
    database.say("one")
    path = database.freeze(in_file=True)
    path.unlink()
    assert path.name in str(refusal(database))


def test_evicted_rows_change_the_epoch(database):
    database.say("1", "2", "3")
    before = page(database)
    database.run("DELETE FROM transcript_events WHERE seq <= 1")
    assert everything(database) == ["2", "3"]
    assert page(database)["epoch"] != before["epoch"]


def test_a_damaged_row_is_skipped_and_counted(database):
    database.say("1", "2" * 2000, "3")
    database.run("UPDATE transcript_events SET event_zstd = substr(event_zstd, 1, 20) WHERE event_zstd IS NOT NULL")
    assert (texts(page(database)), page(database)["damagedLines"]) == (["1", "3"], 1)


def test_a_newer_schema_is_read_only_while_it_has_what_is_needed(database):
    database.say("hello")
    database.db.executescript("PRAGMA user_version = 40; ALTER TABLE transcript_events ADD novelty")
    assert everything(database) == ["hello"]
    database.run("ALTER TABLE transcript_events RENAME event_json TO body")
    assert "schema 40, which has no transcript_events.event_json" in str(refusal(database))
    database.run("DROP TABLE transcript_events")
    assert refusal(database).code == "refused"


def test_a_jsonl_hosts_own_database_is_passed_over(files, database):
    files.say("hello")
    for (table,) in database.run("SELECT name FROM sqlite_schema WHERE type = 'table'"):
        database.run(f"DROP TABLE {table}")
    database.db.executescript("PRAGMA user_version = 1; CREATE TABLE auth_profile_store (secret)")
    assert everything(files) == ["hello"]


@pytest.mark.parametrize("portable", ["0", "1"])
def test_a_host_in_this_process_keeps_its_locks_and_every_row(database, portable, monkeypatch):
    monkeypatch.setenv("WS_CKPT_PORTABLE", portable)
    history, expected = ws_ckpt.History(database.root), [f"{number} {'x' * 3000}" for number in range(300)]
    writer = threading.Thread(target=lambda: [database.say(words) for words in expected])
    writer.start()
    while writer.is_alive():
        seen = texts(history.page(KEY, limit=1000))
        assert seen == expected[: len(seen)]
    # The last connection to close deletes the log, unless it sees that another process has a lock.
    script = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA schema_version'); db.close()"
    subprocess.run([sys.executable, "-c", script, database.path], check=True)
    assert database.path.with_name(f"{database.path.name}-wal").exists()
    database.say("last")
    assert texts(history.page(KEY, limit=1000)) == [*expected, "last"]
    if sys.platform == "linux":
        opened = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]  # noqa: PTH208
        assert opened.count(os.path.realpath(database.path)) == 1


@pytest.mark.parametrize("megabytes", [40, pytest.param(500, marks=pytest.mark.slow)])
def test_a_huge_store_and_transcript_take_flat_memory_and_leave_the_event_loop_free(files, megabytes):
    for _ in range(megabytes):
        files.say(*["x" * 10_000] * 100)
    others = {f"agent:main:{n}": {"sessionId": str(n), "skillsSnapshot": {"prompt": "y" * 31_000}} for n in range(1000)}
    store = files.folder / "sessions.json"
    store.write_text(json.dumps(json.loads(store.read_text()) | others))
    script = """const history = new wsCkpt.History(args[0]), megabytes = () => process.memoryUsage.rss() / 2 ** 20;
        const start = megabytes();
        let ticks = 0;
        const timer = setInterval(() => ticks++, 1), { newestSeq } = await history.page(args[1], { limit: 1 });
        clearInterval(timer);
        const indexed = megabytes();
        for (let poll = 0; poll < 1000; poll++) await history.page(args[1], { limit: 1 });
        return [newestSeq, ticks, indexed - start, megabytes() - indexed];"""
    count, ticks, to_index, to_poll = node(script, files.root, KEY)
    assert (count, ticks > 5, to_index < 50, to_poll < 25) == (megabytes * 100, True, True, True)
