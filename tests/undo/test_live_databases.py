"""SQLite databases are saved as of one commit, and put back under the programs that have them open."""

import shutil
import stat

import pytest

from reliability.checks import MB, reasons
from trees import texts, write

from .processes import Teller, app, audit, make_bank, program, query
from .steps import kinds, refusal, turn

SIZES = {"wal": 50 * MB, "delete": 5 * MB}
ROWS = "select * from users"
MIGRATION = ["alter table users add column email", "update users set name = upper(name)", "create table extra (n)"]
RESTORES = {"undo": lambda ws: ws.undo("turn"), "rollback": lambda ws: ws.rollback("before-turn")}


@pytest.fixture
def database(workspace):
    return workspace / "app.db"


@pytest.fixture(params=["wal", "delete"])
def journal_mode(request):
    return request.param


@pytest.fixture
def sql(database, journal_mode):
    """A running app with one user."""
    with app(database) as execute:
        execute(f"pragma journal_mode = {journal_mode}", "create table users (name)", "insert into users values ('a')")
        yield execute


def saved_copy(ws, snapshot, scratch, name="app.db"):
    shutil.rmtree(scratch / "copy", ignore_errors=True)
    ws.export(snapshot, scratch / "copy")
    assert [path.name for path in (scratch / "copy").iterdir()] == [name]
    return scratch / "copy" / name


@pytest.mark.parametrize("count", [5, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("timeout", [5, 0], ids=["patient writer", "no busy timeout"])
def test_every_snapshot_of_a_busy_database_is_sound(ws, database, tmp_path, journal_mode, timeout, count):
    make_bank(database, journal_mode, SIZES[journal_mode])
    commits_around = {}
    with Teller(database, tmp_path, timeout) as teller:
        for number in range(count):
            teller.wait_for_commits(5)
            least = teller.commits()
            snapshot = ws.checkpoint(f"busy-{number}")
            assert (snapshot.skipped, snapshot.warning) == ([], None)
            # The writer counts a commit just after it has made it.
            commits_around[snapshot.id] = (least, teller.commits() + 1)
    assert audit(database) == teller.commits()
    for snapshot, (least, most) in commits_around.items():
        assert ws.rollback(snapshot).kept == []
        assert least <= audit(database) <= most, snapshot


def test_a_rollback_under_a_busy_writer_is_sound(ws, database, tmp_path, journal_mode):
    make_bank(database, journal_mode, 2 * MB)
    ws.checkpoint("opening")
    with Teller(database, tmp_path, timeout=30) as teller:
        for _ in range(5):
            teller.wait_for_commits(50)
            earlier = teller.commits()
            restore = ws.rollback("opening")
            assert restore.kept == []
            teller.wait_for_commits(5)
            assert 0 < audit(database) <= teller.commits() + 1 - earlier
            assert audit(saved_copy(ws, restore.safety, tmp_path)) >= 50


@pytest.mark.parametrize("restore", RESTORES)
def test_a_migration_goes_back_with_its_code_and_the_app_goes_on(ws, workspace, database, sql, journal_mode, restore):
    write(workspace, {"app.py": "old"})
    with turn(ws):
        write(workspace, {"app.py": "new"})
        sql(*MIGRATION)
    result = RESTORES[restore](ws)
    assert (result.kept, kinds(result.changes)) == ([], {"app.db": "modified", "app.py": "modified"})
    assert ((workspace / "app.py").read_text(), sql(ROWS)) == ("old", [("a",)])
    assert sql("select name from sqlite_master") == [("users",)]
    assert ws.redo().kept == []
    assert ((workspace / "app.py").read_text(), sql(ROWS)) == ("new", [("A", None)])
    assert RESTORES[restore](ws).kept == []
    sql("insert into users (name) values ('b')")
    assert query(database, ROWS) == [("a",), ("b",)]
    assert sql("pragma journal_mode") == [(journal_mode,)]


def test_two_migrations_are_undone_one_after_the_other(ws, sql):
    for name in "bc":
        with turn(ws, name):
            sql(f"insert into users values ('{name}')")
    for rows in ([("a",), ("b",)], [("a",)]):
        assert ws.undo().kept == []
        assert sql(ROWS) == rows


@pytest.mark.parametrize("growth", ["grew", "shrank"])
def test_a_database_that_changed_size_goes_back(ws, database, sql, growth):
    fill, empty = ["insert into users values (randomblob(3000000))"], ["delete from users where rowid > 1", "vacuum"]
    sql(*(empty if growth == "grew" else fill))
    lengths = sql("select length(name) from users")
    with turn(ws):
        sql(*(fill if growth == "grew" else empty))
    assert ws.undo().kept == []
    assert sql("select length(name) from users") == query(database, "select length(name) from users") == lengths


def test_rows_written_since_the_turn_keep_an_open_database_as_it_is(ws, workspace, database, sql):
    with turn(ws):
        write(workspace, {"app.py": "new"})
        sql("insert into users values ('turn')")
    sql("insert into users values ('since')")
    assert reasons(ws.undo().kept) == {"app.db": "in_use"}
    assert not (workspace / "app.py").exists()
    assert query(database, ROWS) == [("a",), ("turn",), ("since",)]


def test_rows_written_since_the_turn_conflict_in_a_closed_database(ws, database, journal_mode):
    with app(database) as sql:
        sql(f"pragma journal_mode = {journal_mode}", "create table users (name)")
        with turn(ws):
            sql("insert into users values ('turn')")
        sql("insert into users values ('since')")
    assert refusal(ws, "conflict", ws.undo).paths == ["app.db"]


def test_stopping_the_app_is_no_change(ws, database, journal_mode):
    with app(database) as sql:
        sql(f"pragma journal_mode = {journal_mode}", "create table users (name)")
        with turn(ws):
            sql("insert into users values ('turn')")
    assert ws.diff("turn") == []
    assert ws.undo().kept == []
    assert query(database, ROWS) == []


def test_an_idle_connection_loses_no_write_when_its_database_should_go(ws, database, journal_mode):
    ws.checkpoint("empty")
    with app(database) as sql:
        sql(f"pragma journal_mode = {journal_mode}", "create table users (name)")
        assert reasons(ws.rollback("empty").kept)["app.db"] == "database_in_use"
        sql("insert into users values ('later')")
    assert query(database, ROWS) == [("later",)]


def test_a_commit_that_is_only_in_the_log_is_a_change(ws, database, tmp_path):
    with app(database) as sql:
        sql("pragma journal_mode = wal", "create table users (name)")
        ws.checkpoint()
        for count in range(1, 4):
            sql("insert into users values ('a')")
            snapshot = ws.checkpoint(if_changed=True)
            assert len(query(saved_copy(ws, snapshot.id, tmp_path), ROWS)) == count
            sql(ROWS)
            assert ws.checkpoint(if_changed=True) is None


def spill(sql):
    """Opens a transaction too large for the cache, so that its pages reach the disk before any commit."""
    sql("pragma cache_size = 5", "begin", "update users set name = 'uncommitted'")
    sql(*["insert into users values (randomblob(100000))"] * 5)


def test_an_open_transaction_is_not_saved_and_can_still_commit(ws, database, sql, tmp_path):
    spill(sql)
    assert ws.checkpoint("during").skipped == []
    sql("commit")
    assert query(saved_copy(ws, "during", tmp_path), ROWS) == [("a",)]
    assert len(query(database, ROWS)) == 6


@pytest.fixture
def crashed(ws, database, journal_mode):
    """A database whose program died in a transaction, after the snapshot `one row` and one more commit."""
    with program(database.parent) as run:

        def sql(*statements):
            for statement in statements:
                run(f"database.execute({statement!r})")

        run("database = sqlite3.connect('app.db', isolation_level=None)")
        sql(f"pragma journal_mode = {journal_mode}", "create table users (name)", "insert into users values ('a')")
        ws.checkpoint("one row")
        sql("insert into users values ('b')")
        spill(sql)
        run("print(None, flush=True); os._exit(0)")
    assert len(list(database.parent.iterdir())) > 1


def test_what_a_crash_left_is_saved_as_of_its_last_commit_and_not_touched(ws, workspace, crashed, tmp_path):
    files = {path: path.read_bytes() for path in workspace.iterdir()}
    ws.checkpoint("crashed")
    assert query(saved_copy(ws, "crashed", tmp_path), ROWS) == [("a",), ("b",)]
    assert {path: path.read_bytes() for path in workspace.iterdir()} == files


def test_what_a_crash_left_is_not_replayed_into_the_restored_database(ws, database, crashed):
    assert ws.rollback("one row").kept == []
    assert query(database, ROWS) == [("a",)]
    ws.redo()
    assert query(database, ROWS) == [("a",), ("b",)]


def test_a_database_is_known_by_its_content(ws, workspace, tmp_path):
    with app(workspace / "History") as sql:
        sql("pragma journal_mode = wal", "create table users (name)", "insert into users values ('a')")
        ws.checkpoint("open")
    assert query(saved_copy(ws, "open", tmp_path, "History"), ROWS) == [("a",)]


def test_files_that_are_only_named_like_a_database_are_saved_as_they_are(ws, workspace, tmp_path):
    files = {"app.db": "text", "app.db-wal": "more", "trip-journal": "diary", "cut.db": "SQLite format 3\0cut short"}
    write(workspace, files)
    ws.checkpoint("files")
    ws.export("files", tmp_path / "copy")
    assert texts(tmp_path / "copy") == files


def test_an_open_database_gets_its_mode_back_with_its_rows(ws, database, sql):
    database.chmod(0o600)
    with turn(ws):
        sql("delete from users")
        database.chmod(0o666)
    ws.undo()
    assert (sql(ROWS), stat.S_IMODE(database.stat().st_mode)) == ([("a",)], 0o600)
