"""An ordinary user gets back what `chmod` wrecked, and can go on after a folder of root's stopped a restore."""

import json
import os
import shutil
from pathlib import Path

import pytest
import ws_ckpt

from doors import COMMANDS, Cli
from reliability import test_users
from reliability.checks import error_of, reasons
from reliability.test_users import USER, as_user, mode, needs_root
from trees import describe, differences, texts, write

from .steps import shell, turn

workspace = test_users.workspace

FILES = {"README.md": "read me", "src/app.py": "app", "src/deep/er/util.py": "util"}
RESTORES = {"undo": lambda ws: ws.undo(), "rollback": lambda ws: ws.rollback("before-turn")}
WRECKS = [
    "chmod -R 644 src || true",
    "find src -depth -exec chmod 644 {} +",
    "find src -depth -exec chmod 0 {} +",
    "chmod -R a-w src",
    "chmod -R 777 src",
    "chmod 0 src/app.py",
    "chmod 300 src/deep",
]


@pytest.mark.parametrize("restore", RESTORES)
@pytest.mark.parametrize("wreck", WRECKS)
def test_what_chmod_wrecked_is_restored(ws, workspace, wreck, restore):
    def work():
        write(workspace, FILES)
        before = describe(workspace)
        with turn(ws):
            shell(workspace, wreck)
        result = RESTORES[restore](ws)
        assert differences(workspace, before) == []
        assert (result.kept, result.lost) == ([], [])
        assert result.changes

    as_user(work)


@pytest.mark.parametrize("restore", RESTORES)
def test_a_file_that_was_deleted_behind_a_closed_folder_comes_back(ws, workspace, restore):
    def work():
        write(workspace, FILES)
        before = describe(workspace)
        with turn(ws):
            shell(workspace, "rm src/app.py; chmod 644 src")
        RESTORES[restore](ws)
        assert differences(workspace, before) == []

    as_user(work)


def test_what_a_rollback_finds_behind_a_closed_folder_can_be_had_back(ws, workspace):
    def work():
        write(workspace, FILES)
        ws.checkpoint("good")
        shell(workspace, "echo edit > src/app.py; echo new > src/new.py; chmod 0 src")
        ws.rollback("good")
        assert texts(workspace) == FILES
        ws.redo()
        (workspace / "src").chmod(0o755)
        assert texts(workspace) == FILES | {"src/app.py": "edit\n", "src/new.py": "new\n"}

    as_user(work)


def test_a_preview_and_a_checkpoint_leave_a_closed_folder_closed(ws, workspace):
    def work():
        write(workspace, FILES)
        with turn(ws):
            shell(workspace, "chmod 644 src")
        preview = ws.undo(preview=True)
        assert "src" in [change.path for change in preview.changes]
        assert mode(workspace / "src") == 0o644
        ws.undo(expect=preview.plan)
        assert texts(workspace) == FILES

    as_user(work)


def test_a_folder_that_the_user_closed_is_not_opened_by_an_undo_elsewhere(ws, workspace):
    def work():
        write(workspace, FILES)
        with turn(ws):
            write(workspace, {"README.md": "turn"})
        (workspace / "src").chmod(0)
        ws.undo()
        assert ((workspace / "README.md").read_text(), mode(workspace / "src")) == ("read me", 0)

    as_user(work)


@needs_root
def test_a_folder_that_root_closed_is_named(ws, workspace):
    as_user(write, workspace, FILES)
    as_user(ws.checkpoint, "good")
    os.chown(workspace / "src", 0, 0)
    (workspace / "src").chmod(0o700)
    assert reasons(as_user(ws.rollback, "good").kept) == {"src": "unreadable"}
    assert texts(workspace) == FILES


@needs_root
@pytest.mark.parametrize("wreck", ["echo wrecked > README.md", "echo wrecked > src/app.py", "rm -r src/deep"])
def test_a_rollback_that_failed_on_roots_folder_covers_what_was_wrecked_since(ws, workspace, wreck):
    as_user(write, workspace, FILES)
    as_user(ws.checkpoint, "good")
    before = describe(workspace)
    as_user(write, workspace, {"README.md": "edit"})
    write(workspace, {"theirs/file": "root's"})
    assert as_user(error_of, ws.rollback, "good").code == "io"
    shell(workspace, f"chown -R {USER}:{USER} theirs")
    as_user(shell, workspace, wreck)
    assert as_user(ws.rollback, "good").kept == []
    assert differences(workspace, before) == []
    assert as_user(ws.status).interrupted_restore is None


@pytest.mark.parametrize("closed", [".", "format"], ids=["the store", "its label"])
@pytest.mark.parametrize("command", ["list", "status"])
def test_a_store_that_may_not_be_read_does_not_hide_the_others(workspace, command, closed):
    # The checkout may lie in a folder that this user cannot enter.
    cli = Cli(Path(shutil.copy(COMMANDS["native"], workspace.parent)), workspace)

    def work():
        for name in ("a", "b", "c"):
            write(workspace, {f"{name}/file": name})
            cli("checkpoint", "-w", name)
        with ws_ckpt.Workspace(workspace / "b") as ws:
            store = Path(ws.status().store)
        (store / closed).chmod(0)
        done = cli.run("--format", "json", command, "--all")
        assert done.returncode == 0, done.stderr
        assert {str(workspace / "a"), str(workspace / "c")} <= {entry["workspace"] for entry in json.loads(done.stdout)}
        assert store.name in done.stdout + done.stderr

    as_user(work)
