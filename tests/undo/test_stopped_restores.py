"""A restore that stopped is finished only while nothing else has happened. Otherwise it is planned afresh."""

import pytest

from reliability.checks import error_of
from trees import describe, differences, texts, write

from .kills import killed_at, needs_linux
from .repositories import assert_sound, assert_state, git, make_repository, state_of, try_git
from .steps import numbered, shell, turn

pytestmark = needs_linux

FILES = [f"{folder}/{number}.txt" for folder in "abc" for number in range(20)]
OLD, NEW = numbered(), numbered({4: "turn"})
RESTORES = {"undo": lambda ws: ws.undo("turn"), "rollback": lambda ws: ws.rollback("before-turn")}


@pytest.fixture(params=RESTORES)
def restore(request, ws, workspace):
    """A call that was killed after it had put some files back."""
    write(workspace, {"untouched": "old", **dict.fromkeys(FILES, OLD)})
    with turn(ws):
        write(workspace, dict.fromkeys(FILES, NEW))
    assert killed_at(workspace / "b", "disappears", workspace, RESTORES[request.param])
    assert {(workspace / path).read_text() for path in FILES} == {OLD, NEW}
    assert ws.status().interrupted_restore is not None
    return RESTORES[request.param]


def one_that_holds(workspace, text):
    return next(path for path in FILES if (workspace / path).read_text() == text)


def test_asking_again_finishes_it_and_redo_returns_to_the_start(ws, workspace, restore):
    safety = ws.status().interrupted_restore.safety
    assert restore(ws).safety == safety
    assert texts(workspace) == {"untouched": "old", **dict.fromkeys(FILES, OLD)}
    ws.redo()
    assert texts(workspace) == {"untouched": "old", **dict.fromkeys(FILES, NEW)}


def test_redo_takes_back_the_part_that_was_done(ws, workspace, restore):
    write(workspace, {"NOTES.md": "mine"})
    ws.redo()
    assert texts(workspace) == {"untouched": "old", "NOTES.md": "mine", **dict.fromkeys(FILES, NEW)}
    assert ws.status().interrupted_restore is None


@pytest.mark.parametrize("restore", ["rollback"], indirect=True)
@pytest.mark.parametrize("saved", [False, True], ids=["unsaved", "saved"])
@pytest.mark.parametrize("victim", ["untouched", "added", "put back", "not yet put back"])
def test_a_rollback_asked_again_covers_what_was_wrecked_meanwhile(ws, workspace, restore, victim, saved):
    halves = {"put back": one_that_holds(workspace, OLD), "not yet put back": one_that_holds(workspace, NEW)}
    path = halves.get(victim, victim)
    write(workspace, {path: "wrecked"})
    if saved:
        ws.checkpoint("meanwhile")
    assert restore(ws).kept == []
    assert texts(workspace) == {"untouched": "old", **dict.fromkeys(FILES, OLD)}
    assert ws.status().interrupted_restore is None
    ws.redo()
    assert (workspace / path).read_text() == "wrecked"


@pytest.mark.parametrize("restore", ["undo"], indirect=True)
def test_an_undo_asked_again_merges_what_was_edited_meanwhile(ws, workspace, restore):
    done, waiting = one_that_holds(workspace, OLD), one_that_holds(workspace, NEW)
    write(workspace, {done: numbered({20: "user"}), waiting: numbered({4: "turn", 20: "user"}), "untouched": "user"})
    assert waiting in restore(ws).merged
    edited = dict.fromkeys([done, waiting], numbered({20: "user"}))
    assert texts(workspace) == {"untouched": "user", **dict.fromkeys(FILES, OLD), **edited}


@pytest.mark.parametrize("restore", ["undo"], indirect=True)
def test_an_undo_asked_again_meets_a_new_conflict(ws, workspace, restore):
    waiting = one_that_holds(workspace, NEW)
    write(workspace, {waiting: numbered({4: "user"})})
    before = {path: (workspace / path).read_text() for path in FILES}
    error = error_of(restore, ws)
    assert (error.code, error.paths) == ("conflict", [waiting])
    assert {path: (workspace / path).read_text() for path in FILES} == before


def test_a_stale_plan_does_not_finish_a_stopped_rollback(ws, workspace):
    write(workspace, dict.fromkeys(FILES, OLD))
    ws.checkpoint("old")
    write(workspace, dict.fromkeys(FILES, NEW))
    plan = ws.rollback("old", preview=True).plan
    assert killed_at(workspace / "b", "disappears", workspace, lambda ws: ws.rollback("old", expect=plan))
    write(workspace, {"NOTES.md": "mine"})
    assert error_of(ws.rollback, "old", expect=plan).code == "conflict"
    assert (workspace / "NOTES.md").read_text() == "mine"


@pytest.mark.parametrize("name", RESTORES)
def test_a_commit_in_a_repository_that_was_about_to_go_is_not_lost(ws, workspace, name):
    write(workspace, {"app.py": "old"})
    with turn(ws):
        write(workspace, {"app.py": "turn"})
        nested = make_repository(workspace / "nested")
    assert killed_at(workspace, "appears", workspace, RESTORES[name])
    assert_sound(nested)
    shell(nested, "echo mine > mine.py; git add mine.py; git commit -qm mine")
    RESTORES[name](ws)
    if not (nested / ".git").exists():
        ws.redo()
    assert_sound(nested)
    assert git(nested, "log", "--format=%s").split() == ["mine", "third", "second", "first"]


@pytest.mark.parametrize("name", RESTORES)
@pytest.mark.parametrize("folder", [".", ".git", ".git/objects", ".git/refs/heads"])
def test_a_repository_is_never_left_half_removed(ws, workspace, name, folder):
    with turn(ws):
        nested = make_repository(workspace / "nested")
    before = state_of(nested)
    killed_at(nested / folder, "disappears", workspace, RESTORES[name])
    # What is left may be no repository at all, but git must not take it for one and find it broken.
    if nested.exists() and try_git(nested, "rev-parse", "--git-dir").returncode == 0:
        assert_sound(nested)
    RESTORES[name](ws)
    assert list(workspace.iterdir()) == []
    ws.redo()
    assert_state(nested, before)


def test_another_restore_replaces_a_stopped_one(ws, workspace, restore, tmp_path):
    ws.export("turn", tmp_path / "turn")
    ws.rollback("turn")
    assert differences(workspace, describe(tmp_path / "turn")) == []
    assert ws.status().interrupted_restore is None
