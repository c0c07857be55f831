"""What an undo does with paths that it cannot merge, and with a choice of paths."""

import pytest

from reliability.checks import remove
from trees import describe, differences, texts, write

from .steps import changing_nothing, numbered, refusal, shell, turn

# What the turn does to `path`, which starts as a file, and what the user does afterwards.
CLASHES = {
    "edited twice": ("echo turn > path", "echo user > path"),
    "appended to twice": ("echo turn >> path", "echo user >> path"),
    "edited, then removed": ("echo turn > path", "rm path"),
    "removed, then made again": ("rm path", "echo user > path"),
    "edited, then made a link": ("echo turn > path", "ln -sf nowhere path"),
    "edited, then made a folder": ("echo turn > path", "rm path; mkdir path; echo user > path/inner"),
    "linked twice": ("ln -sf one path", "ln -sf two path"),
    "given two modes": ("chmod 700 path", "chmod 600 path"),
}


@pytest.fixture(params=CLASHES)
def original(request, ws, workspace):
    """Makes `path` conflict, beside a change that does not. Gives the workspace as it was before the turn."""
    by_turn, by_user = CLASHES[request.param]
    write(workspace, {"path": "old\n", "plain": "old\n"})
    before = describe(workspace)
    with turn(ws):
        shell(workspace, f"{by_turn}; echo turn > plain")
    shell(workspace, by_user)
    return before


@pytest.mark.parametrize("preview", [False, True], ids=["real", "preview"])
def test_by_default_a_conflict_changes_nothing(ws, original, preview):
    error = refusal(ws, "conflict", ws.undo, preview=preview)
    assert (error.paths, error.snapshots) == (["path"], [])


def test_keep_undoes_the_rest(ws, workspace, original):
    expected = describe(workspace) | {"plain": original["plain"]}
    with changing_nothing(ws):
        assert ws.undo(preview=True, conflicts="keep").conflicts == ["path"]
    restore = ws.undo(conflicts="keep")
    assert (restore.conflicts, [change.path for change in restore.changes]) == (["path"], ["plain"])
    assert differences(workspace, expected) == []


def test_overwrite_takes_the_old_version_and_redo_returns_the_users(ws, workspace, original):
    users = describe(workspace)
    assert ws.undo(conflicts="overwrite").conflicts == ["path"]
    assert differences(workspace, original) == []
    ws.redo()
    assert differences(workspace, users) == []


def test_overwrite_still_merges_what_can_be_merged(ws, workspace):
    write(workspace, {"clashes": "old", "merges": numbered()})
    with turn(ws):
        write(workspace, {"clashes": "turn", "merges": numbered({4: "turn"})})
    write(workspace, {"clashes": "user", "merges": numbered({4: "turn", 20: "user"})})
    restore = ws.undo(conflicts="overwrite")
    assert (restore.conflicts, restore.merged) == (["clashes"], ["merges"])
    assert texts(workspace) == {"clashes": "old", "merges": numbered({20: "user"})}


def test_the_error_names_every_path_and_the_snapshots_that_touched_them(ws, workspace):
    paths = [f"src/{number:02}.py" for number in range(60)]
    write(workspace, dict.fromkeys(paths, "old"))
    with turn(ws):
        write(workspace, dict.fromkeys(paths, "turn"))
    for name, touched in {"most": paths[1:], "unrelated": ["notes"], "first": paths[:1]}.items():
        with turn(ws, name):
            write(workspace, dict.fromkeys(touched, name))
    error = refusal(ws, "conflict", ws.undo, "turn")
    assert (error.paths, sorted(error.snapshots)) == (paths, ["first", "most"])


def test_undoing_the_named_snapshots_first_clears_the_conflict(ws, workspace):
    write(workspace, {"file": "old"})
    for name in ("turn", "later"):
        with turn(ws, name):
            write(workspace, {"file": name})
    [later] = refusal(ws, "conflict", ws.undo, "turn").snapshots
    ws.undo(later)
    ws.undo("turn")
    assert texts(workspace) == {"file": "old"}


def test_one_file_made_again_does_not_hold_back_the_other_2999(ws, workspace):
    files = {f"data/{number % 30}/{number}": f"row {number}" for number in range(3000)}
    write(workspace, files)
    with turn(ws):
        remove(workspace / "data")
    with turn(ws, "later"):
        write(workspace, {"data/7/7": "made again"})
    assert refusal(ws, "conflict", ws.undo, "turn").paths == ["data/7/7"]
    assert ws.undo("turn", conflicts="keep").conflicts == ["data/7/7"]
    assert texts(workspace) == files | {"data/7/7": "made again"}


def test_a_file_that_the_turn_added_and_the_user_edited_is_not_removed(ws, workspace):
    with turn(ws):
        write(workspace, {"new/edited.py": numbered(), "new/untouched.py": "turn"})
    write(workspace, {"new/edited.py": numbered({20: "user"})})
    assert refusal(ws, "conflict", ws.undo).paths == ["new/edited.py"]
    ws.undo(conflicts="keep")
    assert texts(workspace) == {"new/edited.py": numbered({20: "user"})}


def test_a_folder_that_the_turn_added_stays_for_the_users_file(ws, workspace):
    with turn(ws):
        write(workspace, {"new/turns": "turn"})
    write(workspace, {"new/users": "user"})
    ws.undo()
    assert texts(workspace) == {"new/users": "user"}


def test_nothing_comes_back_through_a_link_that_replaced_its_folder(ws, workspace, tmp_path):
    write(workspace, {"folder/file": "old", "folder/other": "old"})
    with turn(ws):
        remove(workspace / "folder/file")
    (workspace / "folder").rename(tmp_path / "outside")
    (workspace / "folder").symlink_to(tmp_path / "outside")
    refusal(ws, "conflict", ws.undo)
    for choice in ("keep", "overwrite"):
        ws.undo("turn", conflicts=choice)
        assert texts(tmp_path / "outside") == {"other": "old"}


@pytest.fixture
def three_files(ws, workspace):
    write(workspace, {"a": "old", "src/b": "old", "src/gone": "removed by the turn", "same": "same"})
    with turn(ws):
        write(workspace, {"a": "turn", "src/b": "turn"})
        remove(workspace / "src/gone")


@pytest.mark.parametrize(
    ("paths", "undone"),
    [(["a"], ["a"]), ("src", ["src/b", "src/gone"]), (["src/gone", "a"], ["a", "src/gone"]), (["same"], [])],
    ids=str,
)
def test_only_the_chosen_paths_are_undone(ws, workspace, three_files, paths, undone):
    expected = texts(workspace) | {path: ws.read("before-turn", path).decode() for path in undone}
    assert [change.path for change in ws.undo(paths=paths).changes] == undone
    assert texts(workspace) == expected


def test_a_conflict_outside_the_chosen_paths_does_not_count(ws, workspace, three_files):
    write(workspace, {"a": "user"})
    assert ws.undo(paths=[workspace / "src/b"]).conflicts == []
    assert texts(workspace) == {"a": "user", "src/b": "old", "same": "same"}


def test_the_rest_of_a_turn_can_be_undone_after_a_part(ws, workspace, three_files):
    ws.undo(paths=["a"])
    assert ws.undo().target == "turn"
    assert ws.diff("before-turn") == []


@pytest.mark.parametrize("paths", [["misspelt"], ["a", "src/misspelt"], ["a/below"]], ids=str)
def test_a_path_in_neither_state_is_not_found(ws, three_files, paths):
    assert paths[-1] in str(refusal(ws, "not_found", ws.undo, paths=paths))
    assert paths[-1] in str(refusal(ws, "not_found", ws.rollback, "before-turn", paths=paths))


def test_a_path_outside_the_workspace_is_invalid(ws, three_files):
    refusal(ws, "invalid", ws.undo, paths=["../a"])


@pytest.mark.parametrize("value", ["merge", "", "theirs"])
def test_an_unknown_conflicts_value_is_invalid(ws, three_files, value):
    assert "overwrite" in str(refusal(ws, "invalid", ws.undo, conflicts=value))
    ws.undo()
    refusal(ws, "invalid", ws.redo, conflicts=value)
