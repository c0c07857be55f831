"""Other programs, which keep files and databases open while a test restores them."""

import ast
import contextlib
import sqlite3
import subprocess
import sys

from reliability.children import wait_until

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
INTERPRETER = """
import mmap, os, sqlite3, sys
for line in sys.stdin:
    answer = None
    exec(line)
    print(repr(answer), flush=True)
"""
ACCOUNTS, OPENING_BALANCE = 1000, 100
# Each commit changes pages that lie far apart, so a copy that mixes two commits does not balance.
TELLER = """
import os, random, select, sqlite3, sys
path, timeout, accounts, tally = sys.argv[1:]
database = sqlite3.connect(path, isolation_level=None, timeout=float(timeout))
database.execute("pragma synchronous = off")
tally, chance, commits = os.open(tally, os.O_WRONLY), random.Random(0), 0
while not select.select([sys.stdin], [], [], 0.001)[0]:
    amount = chance.randrange(1, 50)
    database.execute("begin immediate")
    for change in (amount, -amount):
        account = chance.randrange(int(accounts))
        database.execute("update accounts set balance = balance + ? where id = ?", (change, account))
    database.execute("insert into transfers (amount, note) values (?, randomblob(40))", (amount,))
    database.execute("commit")
    commits += 1
    os.ftruncate(tally, commits)
database.close()
"""


@contextlib.contextmanager
def program(folder):
    """Gives a function that has another process run a line of Python, and returns what that assigns to `answer`."""
    with subprocess.Popen([sys.executable, "-c", INTERPRETER], cwd=folder, **PIPES) as process:

        def run(line):
            print(line, file=process.stdin)
            answer = process.stdout.readline()
            assert answer, f"the program failed at: {line}"
            return ast.literal_eval(answer)

        yield run


@contextlib.contextmanager
def app(database):
    """Gives a function that has another process run SQL on one connection, and returns the last statement's rows."""
    with program(database.parent) as run:
        run(f"database = sqlite3.connect({database.name!r}, isolation_level=None)")

        def execute(*statements):
            return [run(f"answer = database.execute({statement!r}).fetchall()") for statement in statements][-1]

        yield execute


def query(database, statement):
    """The rows that a new connection finds in a database, which must be intact."""
    with contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True, timeout=30)) as connection:
        assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
        return connection.execute(statement).fetchall()


def make_bank(database, journal_mode, size):
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.executescript(f"""
            pragma journal_mode = {journal_mode};
            create table accounts (id integer primary key, balance, papers);
            create table transfers (id integer primary key, amount, note);
            create index by_note on transfers (note);
            with recursive ids (id) as (select 0 union all select id + 1 from ids limit {ACCOUNTS})
            insert into accounts select id, {OPENING_BALANCE}, randomblob({size // ACCOUNTS}) from ids;
        """)


def audit(database):
    """Checks that the bank is intact and balances, and returns how many transfers it holds."""
    [(total, transfers)] = query(database, "select sum(balance), (select count(*) from transfers) from accounts")
    assert total == ACCOUNTS * OPENING_BALANCE
    return transfers


class Teller:
    """A process that commits a transfer every millisecond. Leaving its `with` block checks that none failed."""

    def __init__(self, database, scratch, timeout):
        # The count of commits is this file's length, which can be read at any moment without a lock.
        self.tally = scratch / "tally"
        self.tally.write_bytes(b"")
        command = [sys.executable, "-c", TELLER, database, str(timeout), str(ACCOUNTS), self.tally]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, **PIPES)

    def commits(self):
        return self.tally.stat().st_size

    def wait_for_commits(self, count):
        goal = self.commits() + count
        wait_until(lambda: self.commits() >= goal or self.process.poll() is not None)
        assert self.process.poll() is None, "the writer failed"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _, complaint = self.process.communicate(timeout=60)
        assert self.process.returncode == 0, complaint
