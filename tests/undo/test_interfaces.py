"""The options, results and errors of undo and redo in Node and the command, and the advice that the command gives."""

import dataclasses
import re
import shlex

import pytest
import ws_ckpt

from doors import node
from trees import texts, write

from .steps import changing_nothing, numbered, shell, turn

START = {".ws-ckptignore": "*.key\n", "clashes": "old", "merges": numbered(), "plain": "old", "server.log": "1\n"}
NOW = START | {
    "clashes": "later",
    "merges": numbered({4: "turn", 20: "later"}),
    "plain": "turn",
    "server.log": "1\n2\n3\n",
}
KEPT = NOW | {"merges": numbered({20: "later"}), "plain": "old"}
CALL = """
    const [folder, method, ...rest] = args;
    try { return await new wsCkpt.Workspace(folder)[method](...rest) }
    catch (error) { return { code: error.code, paths: error.paths, snapshots: error.snapshots } }
"""


@pytest.fixture
def tangled(ws, workspace):
    """An undo of `turn` has something for every field of its result."""
    write(workspace, {**START, "secret.key": "unsaved"})
    with turn(ws):
        write(workspace, {"clashes": "turn", "merges": numbered({4: "turn"}), "plain": "turn", "server.log": "1\n2\n"})
        (workspace / "secret.key").unlink()
    with turn(ws, "later"):
        write(workspace, NOW)


def commands_in(message):
    """The arguments of each `ws-ckpt` command that a message spells out, between backticks or on a line of its own."""
    quoted = re.findall(r"`ws-ckpt ([^`]+)`", message)
    alone = re.findall(r"^\s+ws-ckpt (.+?)(?: {2,}.*)?$", message, re.MULTILINE)
    return [shlex.split(command) for command in quoted + alone]


def test_every_interface_gives_the_same_preview(ws, any_cli, workspace, tangled):
    expected = {
        "merged": ["merges"],
        "conflicts": ["clashes"],
        "lost": [{"path": "secret.key", "reason": "ignored"}],
        "plan": ws.undo("turn", preview=True, conflicts="keep").plan,
    }
    with changing_nothing(ws):
        results = [
            dataclasses.asdict(ws.undo("turn", preview=True, conflicts="keep")),
            node(CALL, workspace, "undo", "turn", {"preview": True, "conflicts": "keep"}),
            any_cli.json("undo", "-s", "turn", "--preview", "--conflicts", "keep"),
        ]
    for result in results:
        assert {field: result[field] for field in expected} == expected
        assert {"path": "server.log", "reason": "derived"} in result["kept"]


def test_a_conflict_is_data_in_node_and_the_command(ws, cli, workspace, tangled):
    expected = {"code": "conflict", "paths": ["clashes"], "snapshots": ["later"]}
    with changing_nothing(ws):
        assert node(CALL, workspace, "undo", "turn") == expected
        error = cli.error("undo", "-s", "turn")
    assert {field: error[field] for field in expected} == expected


def test_other_errors_have_empty_lists(ws, workspace, tangled):
    assert node(CALL, workspace, "undo", "absent") == {"code": "not_found", "paths": [], "snapshots": []}
    with pytest.raises(ws_ckpt.Error) as caught:
        ws.undo("absent")
    assert (caught.value.paths, caught.value.snapshots) == ([], [])


def test_node_undoes_redoes_and_rolls_back_by_plan(workspace, tangled):
    def previewed_and_done(*call, **options):
        plan = node(CALL, workspace, *call, {**options, "preview": True})["plan"]
        assert node(CALL, workspace, *call, {**options, "expect": plan})["plan"] == plan
        return texts(workspace)

    assert previewed_and_done("undo", "turn", conflicts="keep") == KEPT
    assert previewed_and_done("redo") == NOW
    assert previewed_and_done("undo", "turn", paths=["clashes"], conflicts="overwrite") == NOW | {"clashes": "old"}
    assert previewed_and_done("rollback", "before-turn") == START


def test_the_command_undoes_redoes_and_rolls_back_by_plan(cli, workspace, tangled):
    def previewed_and_done(command):
        plan = cli.json(*command.split(), "--preview")["plan"]
        assert plan in cli(*command.split(), "--preview")
        cli(*command.split(), "--expect", plan)
        return texts(workspace)

    assert previewed_and_done("undo -s turn --conflicts keep") == KEPT
    assert previewed_and_done("redo") == NOW
    assert previewed_and_done("undo -s turn --conflicts overwrite clashes") == NOW | {"clashes": "old"}
    assert previewed_and_done("rollback -s before-turn") == START


@pytest.mark.parametrize(
    ("command", "call", "code"),
    [
        ("undo --expect stale", ["undo", {"expect": "stale"}], "conflict"),
        ("rollback -s turn --expect stale", ["rollback", "turn", {"expect": "stale"}], "conflict"),
        ("undo --conflicts theirs", ["undo", {"conflicts": "theirs"}], "invalid"),
        ("undo --conflict-mode keep", ["undo", {"conflictMode": "keep"}], "invalid"),
        ("redo --dry-run", ["redo", {"dryRun": True}], "invalid"),
        ("undo misspelt", ["undo", {"paths": ["misspelt"]}], "not_found"),
        ("redo", ["redo"], "not_found"),
    ],
)
def test_a_mistake_changes_nothing(ws, cli, workspace, tangled, command, call, code):
    with changing_nothing(ws):
        assert cli.error(*command.split())["code"] == code
        assert node(CALL, workspace, *call)["code"] == code


def test_the_command_says_what_was_merged_left_and_lost(cli, tangled):
    lines = cli("undo", "-s", "turn", "--conflicts", "keep").lower().splitlines()
    for path, word in {"merges": "merged", "clashes": "conflict", "server.log": "kept", "secret.key": "lost"}.items():
        assert any(path in line and word in line for line in lines), (path, lines)


def test_the_commands_paths_start_from_the_current_directory(ws, cli, workspace):
    with turn(ws):
        write(workspace, {"file": "top", "sub/file": "below"})
    cli("undo", "file", cwd=workspace / "sub")
    assert texts(workspace) == {"file": "top"}


@pytest.mark.parametrize("command", ["undo -s later", "rollback -s before-turn"])
def test_the_advice_after_a_restore_takes_it_back_and_keeps_later_work(cli, workspace, tangled, command):
    [advice] = commands_in(cli(*command.split()))
    write(workspace, {"NOTES.md": "mine"})
    assert advice[0] == "redo"
    cli(*advice)
    assert texts(workspace) == NOW | {"NOTES.md": "mine"}


def test_advice_works_from_where_the_command_was_run(cli, workspace, tmp_path, tangled):
    [advice] = commands_in(cli("undo", "-w", workspace, cwd=tmp_path))
    cli(*advice, cwd=tmp_path)
    assert texts(workspace) == NOW


@pytest.mark.parametrize(("choice", "expected"), [("keep", KEPT), ("overwrite", KEPT | {"clashes": "old"})])
def test_the_advice_in_a_conflict_works(cli, workspace, tangled, choice, expected):
    message = cli.run("undo", "-s", "turn").stderr
    assert "clashes" in message and "later" in message
    [advice] = [flags for flags in re.findall(r"`(--[^`]+)`", message) if choice in flags]
    cli("undo", "-s", "turn", *advice.split())
    assert texts(workspace) == expected


@pytest.fixture(params=["good", "it's good"])
def good(request, cli, workspace):
    """The id of a checkpoint made by hand, which added `good.py`."""
    write(workspace, {"app.py": "app", "server.log": "1\n", "__pycache__/app.pyc": "\0old"})
    cli("checkpoint", "-s", "first")
    write(workspace, {"good.py": "good"})
    cli("checkpoint", "-s", request.param)
    return request.param


def sources(workspace):
    return sorted(path.name for path in workspace.glob("*.py"))


@pytest.mark.parametrize("change", ["rm app.py", "echo wrecked > app.py", "echo new > new.py", "chmod +x app.py"])
def test_a_bare_undo_with_unsaved_changes_is_ambiguous(ws, any_cli, workspace, good, change):
    shell(workspace, change)
    with changing_nothing(ws):
        assert any_cli.error("undo")["code"] == "ambiguous"


@pytest.mark.parametrize(("verb", "expected"), [("rollback", ["app.py", "good.py"]), ("undo", [])])
def test_an_ambiguous_undo_prints_a_command_for_each_meaning(cli, workspace, good, verb, expected):
    shell(workspace, "rm app.py")
    [advice] = [command for command in commands_in(cli.run("undo").stderr) if command[0] == verb]
    cli(*advice)
    assert sources(workspace) == expected


@pytest.mark.parametrize("change", ["true", "touch app.py", "echo 2 >> server.log", "echo new > __pycache__/app.pyc"])
def test_logs_caches_and_times_do_not_make_a_bare_undo_ambiguous(cli, workspace, good, change):
    shell(workspace, change)
    assert cli.json("undo")["target"] == good
    assert sources(workspace) == ["app.py"]


def test_a_bare_undo_after_an_agents_turn_means_that_turn(ws, cli, workspace):
    with turn(ws):
        write(workspace, {"turn.py": "turn"})
    write(workspace, {"user.py": "unsaved"})
    assert cli.json("undo")["target"] == "turn"
    assert sources(workspace) == ["user.py"]


@pytest.mark.parametrize("library", ["python", "node"])
def test_a_librarys_undo_is_never_ambiguous(ws, workspace, good, library):
    write(workspace, {"user.py": "unsaved"})
    assert (ws.undo().target if library == "python" else node(CALL, workspace, "undo")["target"]) == good
    assert sources(workspace) == ["app.py", "user.py"]
