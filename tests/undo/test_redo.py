"""`redo` takes a restore back, and keeps what was done since."""

import random

import pytest
import ws_ckpt

from reliability.checks import churn
from trees import describe, differences, texts, write

from .steps import changing_nothing, kinds, numbered, refusal, seeds, turn

RESTORES = {
    "undo": lambda ws: ws.undo(),
    "undo of a path": lambda ws: ws.undo(paths=["app.py"]),
    "rollback": lambda ws: ws.rollback("before-turn"),
    "rollback of a path": lambda ws: ws.rollback("before-turn", paths=["app.py"]),
}


@pytest.fixture(params=RESTORES)
def restored(request, ws, workspace):
    write(workspace, {"app.py": numbered()})
    with turn(ws):
        write(workspace, {"app.py": numbered({4: "turn"})})
    RESTORES[request.param](ws)


@pytest.mark.parametrize("saved", [False, True], ids=["unsaved", "saved"])
def test_a_file_written_since_stays(ws, workspace, restored, saved):
    write(workspace, {"NOTES.md": "mine"})
    if saved:
        ws.checkpoint("notes")
    with ws_ckpt.Workspace(workspace) as other:
        with changing_nothing(other):
            assert kinds(other.redo(preview=True).changes) == {"app.py": "modified"}
        assert kinds(other.redo().changes) == {"app.py": "modified"}
    assert texts(workspace) == {"app.py": numbered({4: "turn"}), "NOTES.md": "mine"}


def test_an_edit_made_since_is_merged(ws, workspace, restored):
    write(workspace, {"app.py": numbered({20: "user"})})
    assert ws.redo().merged == ["app.py"]
    assert texts(workspace) == {"app.py": numbered({4: "turn", 20: "user"})}


@pytest.mark.parametrize(("choice", "winner"), [("keep", "user"), ("overwrite", "turn")])
def test_a_redo_has_conflicts_as_an_undo_does(ws, workspace, restored, choice, winner):
    write(workspace, {"app.py": numbered({4: "user"})})
    assert refusal(ws, "conflict", ws.redo).paths == ["app.py"]
    assert ws.redo(conflicts=choice).conflicts == ["app.py"]
    assert texts(workspace) == {"app.py": numbered({4: winner})}


def test_a_restore_is_redone_only_once(ws, restored):
    ws.redo()
    refusal(ws, "not_found", ws.redo)


def test_a_turn_that_was_redone_is_the_next_to_be_undone(ws, workspace, restored):
    for _ in range(3):
        ws.redo()
        assert texts(workspace) == {"app.py": numbered({4: "turn"})}
        assert ws.undo().target == "turn"
        assert texts(workspace) == {"app.py": numbered()}


def test_previews_and_failures_leave_nothing_to_redo(ws, workspace):
    with turn(ws):
        write(workspace, {"file": "turn"})
    ws.undo(preview=True)
    ws.rollback("before-turn", preview=True)
    write(workspace, {"file": "user"})
    refusal(ws, "conflict", ws.undo)
    refusal(ws, "not_found", ws.redo)


def test_unsaved_work_that_a_rollback_removed_comes_back(ws, workspace):
    ws.checkpoint("empty")
    write(workspace, {"unsaved": "work"})
    ws.rollback("empty")
    write(workspace, {"later": "work"})
    ws.redo()
    assert texts(workspace) == {"unsaved": "work", "later": "work"}


def test_each_redo_takes_back_one_restore_more(ws, workspace):
    for name in "abc":
        with turn(ws, name):
            write(workspace, {name: name})
    ws.undo()
    ws.rollback("a")
    ws.undo()
    assert texts(workspace) == {}
    for expected in ("a", "ab", "abc"):
        ws.redo()
        assert "".join(texts(workspace)) == expected


def test_an_earlier_undo_can_be_taken_back_alone(ws, workspace):
    for name in "ab":
        with turn(ws, name):
            write(workspace, {name: name})
    ws.undo("b")
    undo_of_b = ws.status().head
    ws.undo("a")
    with turn(ws, "c"):
        write(workspace, {"c": "c"})
    ws.undo(undo_of_b)
    assert list(texts(workspace)) == ["b", "c"]


def test_a_redo_outlives_the_snapshot_that_was_undone(ws, workspace, restored):
    ws.delete("turn")
    ws.redo()
    assert texts(workspace) == {"app.py": numbered({4: "turn"})}


@pytest.mark.parametrize("seed", seeds(10))
def test_any_restore_and_a_redo_return_to_the_start(ws, workspace, seed):
    chance = random.Random(seed)
    churn(workspace, chance, 20)
    ws.checkpoint("first")
    for number in range(8):
        churn(workspace, chance, 8)
        ws.checkpoint(f"turn-{number}")
        churn(workspace, chance, chance.choice([0, 5]))
        start, target = describe(workspace), f"turn-{chance.randint(0, number)}"
        how = chance.choice(["rollback", "keep", "overwrite"])
        restore = ws.rollback(target) if how == "rollback" else ws.undo(target, conflicts=how)
        if restore.changes:
            ws.redo()
        assert differences(workspace, start) == [], (number, how, target)
