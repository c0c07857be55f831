"""No restore takes a file from under a program that has it open for writing."""

import sys

import pytest

from reliability.checks import let_stamps_age, reasons
from trees import texts, write

from .processes import program
from .steps import changing_nothing, numbered, shell, turn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file is open for writing")

RESTORES = {
    "undo": lambda ws, **options: ws.undo("turn", **options),
    "undo that overwrites": lambda ws, **options: ws.undo("turn", conflicts="overwrite", **options),
    "rollback": lambda ws, **options: ws.rollback("before-turn", **options),
}
MAP = "file = open('data', 'r+b'); mapping = mmap.mmap(file.fileno(), 0)"


@pytest.fixture(params=RESTORES)
def restore(request):
    return RESTORES[request.param]


@pytest.mark.parametrize("written_since", [False, True], ids=["idle", "written since"])
@pytest.mark.parametrize("existed", [False, True], ids=["would be removed", "would be replaced"])
def test_no_later_write_to_an_open_file_is_lost(ws, workspace, restore, existed, written_since):
    write(workspace, {"app.py": "old", **({"out/rows.csv": ""} if existed else {})})
    with program(workspace) as run:
        with turn(ws):
            write(workspace, {"app.py": "turn"})
            run("os.makedirs('out', exist_ok=True); file = open('out/rows.csv', 'ab', 0); file.write(b'1')")
        if written_since:
            run("file.write(b'2')")
        with changing_nothing(ws):
            assert reasons(restore(ws, preview=True).kept) == {"out/rows.csv": "in_use"}
        result = restore(ws)
        assert reasons(result.kept) == {"out/rows.csv": "in_use"}
        assert [change.path for change in result.changes] == ["app.py"]
        run("file.write(b'3')")
    assert texts(workspace) == {"app.py": "old", "out/rows.csv": "123" if written_since else "13"}


def test_a_file_is_restored_once_its_program_has_closed_it(ws, workspace, restore):
    write(workspace, {"data": "old"})
    with turn(ws):
        write(workspace, {"data": "turn"})
    with program(workspace) as run:
        run("file = open('data', 'r+b')")
        assert reasons(restore(ws).kept) == {"data": "in_use"}
    assert restore(ws).kept == []
    assert texts(workspace) == {"data": "old"}


def test_a_merge_is_not_renamed_over_an_open_file(ws, workspace):
    write(workspace, {"data": numbered()})
    with turn(ws):
        write(workspace, {"data": numbered({4: "turn"})})
    with program(workspace) as run:
        run("file = open('data', 'ab', 0); file.write(b'1')")
        restore = ws.undo()
        run("file.write(b'2')")
    assert (reasons(restore.kept), restore.merged) == ({"data": "in_use"}, [])
    assert texts(workspace) == {"data": numbered({4: "turn"}) + "12"}


def test_a_file_that_the_caller_has_open_stays(ws, workspace, restore):
    with turn(ws):
        write(workspace, {"data": "1"})
    with (workspace / "data").open("a") as file:
        assert reasons(restore(ws).kept) == {"data": "in_use"}
        file.write("2")
    assert texts(workspace) == {"data": "12"}


def test_a_reader_does_not_hold_a_file_back(ws, workspace, restore):
    write(workspace, {"data": "old"})
    with turn(ws):
        write(workspace, {"data": "turn"})
    with program(workspace) as run:
        run("file = open('data', 'rb'); mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)")
        assert restore(ws).kept == []
        assert run("answer = mapping[:]") == b"turn"
    assert texts(workspace) == {"data": "old"}


def test_a_mapping_holds_a_file_after_its_descriptor_is_closed(ws, workspace, restore):
    """LMDB and its like write this way."""
    write(workspace, {"data": "old!"})
    with turn(ws):
        write(workspace, {"data": "turn"})
    with program(workspace) as run:
        run(f"{MAP}; file.close(); os.closerange(3, 100)")
        assert reasons(restore(ws).kept) == {"data": "in_use"}
        run("mapping[:] = b'last'")
    assert texts(workspace) == {"data": "last"}


@pytest.fixture
def written_unseen(cli, workspace):
    """A store to a page that is dirty already changes none of the file's times."""
    write(workspace, {"data": "old!"})
    cli("checkpoint", "-s", "old")
    with program(workspace) as run:
        run(f"{MAP}; mapping[:] = b'seen'")
        let_stamps_age()
        cli("checkpoint", "-s", "mapped")
        run("mapping[:] = b'last'")


@pytest.mark.parametrize(
    ("command", "restored"),
    [("rollback -s old", "old!"), ("rollback -s mapped", "seen"), ("undo -s mapped --conflicts overwrite", "old!")],
)
def test_the_last_bytes_written_through_a_mapping_come_back(cli, workspace, written_unseen, command, restored):
    cli(*command.split())
    assert texts(workspace) == {"data": restored}
    cli("redo")
    assert texts(workspace) == {"data": "last"}


def test_the_last_bytes_written_through_a_mapping_conflict(cli, workspace, written_unseen):
    assert cli.error("undo", "-s", "mapped")["code"] == "conflict"
    assert texts(workspace) == {"data": "last"}


def test_the_next_checkpoint_has_the_last_bytes_written_through_a_mapping(cli, written_unseen):
    cli("checkpoint", "-s", "next")
    assert cli("show", "-s", "next", "data") == "last"


def test_a_writer_that_keeps_opening_a_file_neither_fails_nor_kills_the_caller(cli, workspace):
    """A lease, which tells whether a file is open, sends its holder a signal when somebody opens the file."""
    write(workspace, {"data": "old"})
    cli("checkpoint", "-s", "old")
    with program(workspace) as run:
        run("import threading, concurrent.futures; stop = threading.Event()")
        run("opens = (os.close(os.open('data', os.O_WRONLY)) for _ in iter(stop.is_set, True))")
        run("writer = concurrent.futures.ThreadPoolExecutor().submit(lambda: sum(1 for _ in opens))")
        try:
            for _ in range(40):
                shell(workspace, "echo more >> data")
                assert reasons_of(cli.json("rollback", "-s", "old")) <= {"in_use", "changed"}
        finally:
            opened = run("stop.set(); answer = writer.result()")
    assert opened > 40


def reasons_of(result):
    return {skip["reason"] for skip in result["kept"]}
