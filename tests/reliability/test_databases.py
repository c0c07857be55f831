"""SQLite databases in the workspace, which another program or the host itself has open."""

import contextlib
import os
import sqlite3
import subprocess
import sys

import pytest

from doors import node
from hosts.releases import node_path
from trees import write

from .checks import let_stamps_age, reasons, remove, with_descriptors

FILES = ["data/app.db", "data/app.db-shm", "data/app.db-wal"]
PROGRAM = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
for statement in sys.stdin:
    print(database.execute(statement).fetchall(), flush=True)
"""
# The last connection to close deletes the log, so this loses rows if the host's locks are gone.
VISITOR = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1])
print(*database.execute("select count(*), (select * from pragma_integrity_check) from rows").fetchone())
database.close()
"""


@pytest.fixture
def database(workspace):
    (workspace / "data").mkdir()
    return workspace / FILES[0]


def visit(database):
    return subprocess.check_output([sys.executable, "-c", VISITOR, database], text=True).strip()


@contextlib.contextmanager
def program(database):
    """Gives a function that has another process run statements."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", PROGRAM, database], **pipes) as process:

        def run(*statements):
            for statement in statements:
                print(statement, file=process.stdin)
                assert process.stdout.readline()

        yield run


def assert_kept_whole(restore):
    """The database is named. Its side files may be too, and nothing else."""
    kept = reasons(restore.kept)
    assert kept[FILES[0]] == "database_in_use"
    assert all(path.startswith(FILES[0]) for path in kept), kept


@pytest.mark.parametrize(
    ("target", "rows"), [("before it existed", 2), ("while it was closed", 0), ("while it was open", 1)]
)
def test_a_running_programs_database_is_put_back_and_never_removed(ws, workspace, database, target, rows):
    write(workspace, {"plain": "old"})
    remove(database.parent)
    ws.checkpoint("before it existed")
    database.parent.mkdir()
    with program(database) as run:
        run("pragma journal_mode = wal", "create table rows (n)")
    ws.checkpoint("while it was closed")
    with program(database) as run:
        run("insert into rows values (1)")
        ws.checkpoint("while it was open")
        run("insert into rows values (2)")
        write(workspace, {"plain": "new"})
        restore = ws.rollback(target)
        if target == "before it existed":
            assert_kept_whole(restore)
        else:
            assert restore.kept == []
        assert (workspace / "plain").read_text() == "old"
        assert visit(database) == f"{rows} ok"
        run("insert into rows values (3)")
        assert visit(database) == f"{rows + 1} ok"
    assert ws.rollback("while it was open").kept == []
    assert visit(database) == "1 ok"


def test_a_lack_of_descriptors_never_makes_a_database_look_idle(cli, workspace):
    cli("checkpoint", "-s", "empty")
    with program(database := workspace / "app.db") as run:
        run("pragma journal_mode = wal", "create table rows (n)", "insert into rows values (1)")
        let_stamps_age()
        cli("checkpoint")
        for count in range(6, 20):
            with_descriptors(cli, count, "rollback", "-s", "empty")
            assert len(list(workspace.iterdir())) == 3, count
        assert visit(database) == "1 ok"


def test_a_database_is_kept_until_a_long_transaction_ends(ws, database):
    with program(database) as run:
        run("create table rows (n)")
        ws.checkpoint("empty")
        run("insert into rows values (1)", "begin", "insert into rows values (2)")
        assert_kept_whole(ws.rollback("empty"))
        run("commit")
        assert visit(database) == "2 ok"
        assert ws.rollback("empty").kept == []
        assert visit(database) == "0 ok"


def test_a_python_host_keeps_its_locks_and_rows(ws, workspace, database, portable, tmp_path):
    ws.checkpoint("before")
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as host:
        host.executescript("pragma journal_mode = wal; create table rows (n)")
        # Another name for the same file, which must not be opened either.
        (workspace / "linked.db").hardlink_to(database)
        calls = {
            "checkpoint": lambda: ws.checkpoint("open"),
            "diff": lambda: ws.diff("before", patch=True),
            "preview": lambda: ws.rollback("before", preview=True),
            "rollback to no rows": lambda: ws.rollback("open"),
            "export": lambda: ws.export("open", tmp_path / "copy"),
            "rollback to no database": lambda: ws.rollback("before"),
            "verify": ws.verify,
            "close": ws.close,
        }
        rows = 0
        for name, call in calls.items():
            outcome = call()
            if name == "checkpoint":
                left_out = dict.fromkeys([*FILES, "linked.db"], "open_in_host") if portable else {}
                assert reasons(outcome.skipped) == left_out
            if name == "rollback to no rows" and not portable:
                rows = 0
            assert visit(database) == f"{rows} ok", name
            host.execute("insert into rows values (1)")
            rows += 1
            assert visit(database) == f"{rows} ok", name


def test_a_node_host_keeps_its_locks_and_rows(workspace, database):
    script = """
        const { DatabaseSync } = await import("node:sqlite");
        const { execFileSync } = await import("node:child_process");
        const visit = () => execFileSync(args[2], ["-c", args[3], args[1]], { encoding: "utf8" }).trim();
        const ws = new wsCkpt.Workspace(args[0]);
        await ws.checkpoint("before");
        const host = new DatabaseSync(args[1]);
        host.exec("pragma journal_mode = wal; create table rows (n)");
        const seen = [];
        for (const call of [() => ws.checkpoint(), () => ws.diff("before"), () => ws.rollback("before")]) {
            await call();
            visit();
            host.exec("insert into rows values (1)");
            seen.push(visit());
        }
        return seen;
    """
    env = {**os.environ, "PATH": node_path()}
    assert node(script, workspace, database, sys.executable, VISITOR, env=env) == ["1 ok", "2 ok", "3 ok"]
