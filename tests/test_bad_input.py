"""Bad input gets the same error through every door, and changes nothing."""

import pytest
import ws_ckpt

from doors import node
from trees import describe, differences, write

# The arguments for the command, then the method and its arguments, the code, and what the message must name.
CASES = [
    ("rollback -s nope", ["rollback", "nope"], "not_found", "nope"),
    ("rollback -s turn", ["rollback", "turn"], "ambiguous", "turn-2"),
    ("checkpoint -s turn-1", ["checkpoint", "turn-1"], "exists", "turn-1"),
    ("checkpoint -s a/b", ["checkpoint", "a/b"], "invalid", "a/b"),
    ("checkpoint -s last_turn", ["checkpoint", "last_turn"], "invalid", "last_turn"),
    ("diff -f turn-1 -t nope", ["diff", "turn-1", "nope"], "not_found", "nope"),
    ("show -s turn-1 ../outside", ["read", "turn-1", "../outside"], "invalid", ".."),
    ("show -s turn-1 absent", ["read", "turn-1", "absent"], "not_found", "absent"),
    ("delete -s turn-1 turn", ["delete", "turn-1", "turn"], "not_found", "turn"),
    ("cleanup --keep 30x", ["cleanup", "30x"], "invalid", "30x"),
    ("cleanup --keep -1", ["cleanup", -1], "invalid", "-1"),
    ("rollback -s turn-1 sub/../../x", None, "invalid", ".."),
    ("rollback --dry-run", None, "invalid", "--dry-run"),
    ("rollback -n 9", None, "not_found", "9"),
    ("rollback -n 0", None, "invalid", "1"),
    ("checkpoint --metadata {oops", None, "invalid", "--metadata"),
    ("checkpoint --metadata [1]", None, "invalid", "JSON object"),
    ("config --max-store-size 1GiB --auto-cleanup-keep 1M", None, "invalid", "1M"),
    ("config -g --max-store-size 1GiB", None, "invalid", "-w"),
    ("config --max-store-size lots", None, "invalid", "lots"),
]


@pytest.fixture
def errors(cli, workspace):
    """Makes one mistake through the command, Python and Node, and checks that they agree."""

    def through_each_door(command, call, folder=workspace):
        error = cli.error(*command.split(), "-w", folder)
        if call is None:
            return error
        with pytest.raises(ws_ckpt.Error) as caught, ws_ckpt.Workspace(folder) as ws:
            getattr(ws, call[0])(*call[1:])
        expected = {"code": caught.value.code, "message": str(caught.value), "paths": caught.value.paths}
        # The command words the way out in its own terms.
        assert (error["code"], error["paths"]) == (expected["code"], expected["paths"])
        assert error["message"].partition(";")[0] == expected["message"].partition(";")[0]
        script = """
            try { await new wsCkpt.Workspace(args[0])[args[1]](...args.slice(2)) }
            catch (error) {
                return error instanceof Error && { code: error.code, message: error.message, paths: error.paths };
            }
        """
        assert node(script, folder, *call) == expected
        return error

    return through_each_door


@pytest.fixture
def unchanged(cli, workspace):
    write(workspace, {"a": "1"})
    cli("checkpoint", "-s", "turn-1")
    cli("checkpoint", "-s", "turn-2")
    write(workspace, {"a": "unsaved"})
    files, snapshots, settings = describe(workspace), cli.json("list"), cli.json("config")
    yield
    assert differences(workspace, files) == []
    assert (cli.json("list"), cli.json("config")) == (snapshots, settings)


@pytest.mark.parametrize(("command", "call", "code", "cause"), CASES, ids=[case[0] for case in CASES])
def test_a_bad_argument(errors, unchanged, command, call, code, cause):
    error = errors(command, call)
    assert error["code"] == code
    assert cause in error["message"]


@pytest.mark.parametrize(("name", "code"), [("missing", "not_found"), ("file", "invalid"), ("home", "refused")])
def test_a_bad_workspace(errors, workspace, store_home, monkeypatch, name, code):
    write(workspace, {"file": "", "home/file": ""})
    monkeypatch.setenv("HOME", str(workspace / "home"))
    error = errors("checkpoint", ["checkpoint"], workspace / name)
    assert error["code"] == code
    assert str(workspace / name) in error["message"]
    assert list(store_home.iterdir()) == []


def test_broken_toml(errors, unchanged, store_home):
    config = store_home / "config.toml"
    config.write_text("max_snapshots = [\n")
    error = errors("checkpoint", ["checkpoint"])
    config.unlink()
    assert error["code"] == "invalid"
    assert str(config) in error["message"]


def test_an_empty_variable_in_a_script_never_means_everything(cli, unchanged):
    for command in [
        ["rollback", "-s", "turn-1", ""],
        ["rollback", "-s", ""],
        ["forget", "-w", ""],
        ["delete", "-s", ""],
    ]:
        assert cli.run(*command).returncode != 0


def test_an_error_in_text_has_its_code(cli):
    done = cli.run("rollback", "-s", "nope")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error (not_found): ")
