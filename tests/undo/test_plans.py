"""A preview binds: with its `plan`, a restore does exactly what was shown, or nothing."""

import pytest
import ws_ckpt

from trees import texts, write

from .steps import numbered, refusal, shell, turn

RESTORES = {
    "rollback": lambda ws, **options: ws.rollback("before-turn", **options),
    "undo": lambda ws, **options: ws.undo("turn", **options),
    "redo": lambda ws, **options: ws.redo(**options),
}


@pytest.fixture(params=RESTORES)
def restore(request, ws, workspace):
    """A call that would change line 4 of `app.py`, and add or remove `added`."""
    write(workspace, {"app.py": numbered(), "other": "same"})
    with turn(ws):
        write(workspace, {"app.py": numbered({4: "turn"}), "added": "turn"})
    if request.param == "redo":
        ws.undo()
    return RESTORES[request.param]


def test_a_plan_holds_in_another_handle_while_nothing_changes(ws, workspace, restore):
    preview = restore(ws, preview=True)
    assert restore(ws, preview=True, expect=preview.plan).plan == preview.plan
    with ws_ckpt.Workspace(workspace) as other:
        done = restore(other, expect=preview.plan)
    assert (done.changes, done.plan) == (preview.changes, preview.plan)
    assert len(done.changes) == 2


@pytest.mark.parametrize("preview", [False, True], ids=["real", "preview"])
def test_an_edit_to_a_listed_file_makes_a_plan_stale(ws, workspace, restore, preview):
    plan = restore(ws, preview=True).plan
    shell(workspace, "echo more >> app.py")
    refusal(ws, "conflict", restore, ws, expect=plan, preview=preview)
    assert restore(ws, expect=restore(ws, preview=True).plan).safety


def test_new_times_and_new_snapshots_do_not_make_a_plan_stale(ws, workspace, restore):
    preview = restore(ws, preview=True)
    shell(workspace, "touch app.py other")
    ws.checkpoint("meanwhile")
    assert restore(ws, expect=preview.plan).changes == preview.changes


def test_a_plan_is_used_up_by_its_restore(ws, restore):
    plan = restore(ws, preview=True).plan
    restore(ws, expect=plan)
    refusal(ws, "conflict", ws.rollback, "before-turn", expect=plan)


@pytest.mark.parametrize("plan", ["", "0", "not a plan"])
def test_a_made_up_plan_never_restores(ws, restore, plan):
    refusal(ws, "conflict", restore, ws, expect=plan)


@pytest.mark.parametrize("restore", ["rollback"], indirect=True)
@pytest.mark.parametrize("change", ["echo edit > other; echo new > new", "rm other", "chmod 600 other", "mkdir empty"])
def test_a_rollback_does_not_revert_what_its_preview_did_not_list(ws, workspace, restore, change):
    plan = restore(ws, preview=True).plan
    shell(workspace, change)
    refusal(ws, "conflict", restore, ws, expect=plan)


@pytest.mark.parametrize("restore", ["undo", "redo"], indirect=True)
def test_work_that_a_restore_would_not_touch_leaves_its_plan_good(ws, workspace, restore):
    preview = restore(ws, preview=True)
    write(workspace, {"other": "edit", "new": "new"})
    assert restore(ws, expect=preview.plan).changes == preview.changes
    assert shell(workspace, "cat other new") == "editnew"


def test_a_plan_for_some_paths_does_not_allow_the_rest(ws, workspace):
    with turn(ws):
        write(workspace, {"a": "a", "b": "b"})
    plan = ws.undo(paths=["a"], preview=True).plan
    refusal(ws, "conflict", ws.undo, expect=plan)
    refusal(ws, "conflict", ws.undo, paths=["b"], expect=plan)
    ws.undo(paths=["a"], expect=plan)
    assert texts(workspace) == {"b": "b"}


def test_a_plan_for_the_latest_turn_does_not_undo_a_newer_one(ws, workspace):
    with turn(ws):
        write(workspace, {"a": "a"})
    plan = ws.undo(preview=True).plan
    with turn(ws, "newer"):
        write(workspace, {"b": "b"})
    refusal(ws, "conflict", ws.undo, expect=plan)


def test_a_plan_that_keeps_a_conflict_does_not_allow_overwriting_it(ws, workspace):
    with turn(ws):
        write(workspace, {"a": "a", "b": "b"})
    write(workspace, {"a": "user"})
    plan = ws.undo(conflicts="keep", preview=True).plan
    refusal(ws, "conflict", ws.undo, conflicts="overwrite", expect=plan)


def test_a_log_that_goes_on_growing_leaves_a_plan_good(ws, workspace):
    with turn(ws):
        write(workspace, {"app.py": "turn", "server.log": "one\n"})
    shell(workspace, "echo two >> server.log")
    plan = ws.undo(preview=True).plan
    shell(workspace, "echo three >> server.log")
    ws.undo(expect=plan)
    assert texts(workspace) == {"server.log": "one\ntwo\nthree\n"}


def test_a_plan_covers_the_refs_that_it_moves(ws, repository):
    with turn(ws):
        shell(repository, "git branch one; git branch two")
    plan = ws.undo(preview=True).plan
    shell(repository, "git branch -f two feature")
    refusal(ws, "conflict", ws.undo, expect=plan)
