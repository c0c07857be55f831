"""Each command really runs in a scratch home and is undone. The judge is a manifest that knows nothing of ws-ckpt."""

import os
import subprocess
import time

import pytest
import ws_ckpt

from trees import describe

from .commands import NOT_SPELLED_OUT, ONLY_READ, SPELLED_OUT, each

GIT_STATE = "git status --porcelain=2 --branch; git for-each-ref; git stash list; git worktree list; git fsck 2>&1 >&-"


def manifest(home):
    """Every path, but for a repository what git says of it, since an undo keeps objects and adds to the reflog."""
    found = {path: facts for path, facts in describe(home).items() if not path.startswith("code/shop/.git/")}
    if (home / "code/shop/.git").is_dir():
        env = os.environ | {"GIT_OPTIONAL_LOCKS": "0"}
        state = subprocess.run(GIT_STATE, shell=True, cwd=home / "code/shop", env=env, capture_output=True, check=False)
        found["the repository"] = state.stdout
    return found


def changed(home, before):
    return sorted({path for path, _ in manifest(home).items() ^ before.items()})


@pytest.mark.parametrize("command", each(SPELLED_OUT))
def test_a_command_that_spells_its_paths_out_is_undone_exactly(player, home, command):
    before = manifest(home)
    player.turn(command)
    assert changed(home, before), "the command did nothing"
    code, reply = player.roll_back()
    assert (code, changed(home, before)) == (None, []), reply


@pytest.mark.parametrize("command", each(NOT_SPELLED_OUT))
def test_the_reply_claims_no_more_than_was_undone(player, home, command):
    before = manifest(home)
    player.turn(f"echo 1 > made.txt; {command}")
    _, reply = player.roll_back()
    assert changed(home, before) and not (home / "notes/made.txt").exists()
    assert f"in {home}/notes: 1 change.\n- made.txt\n" in reply


@pytest.mark.parametrize("command", each(ONLY_READ))
def test_a_command_that_only_reads_changes_nothing_and_copies_nothing(player, home, cli, command):
    player.turn("echo 1 > good.txt")
    before, stores = describe(home), cli.json("status", "--all")
    player.turn(command)
    assert describe(home) == before
    assert [(each["workspace"], each["snapshots"]) for each in cli.json("status", "--all")] == [
        (each["workspace"], each["snapshots"]) for each in stores
    ]
    assert player.roll_back()[1].startswith("Undid turn 1")


def test_an_agent_in_the_home_directory_saves_only_what_it_names(player, home):
    player.workspace, before = home, manifest(home)
    player.turn("echo 1 > notes.md; sed -i s/vi/nano/ .bashrc; rm -r .tool; cat .ssh/id_ed25519 > /dev/null")
    with ws_ckpt.Workspace("/") as loose:
        saved = {each.path.rpartition("/")[2] for each in loose.ls(loose.list()[-2].id, home)}
    assert saved == {".bashrc", ".tool"}
    assert player.agent.take_notice("chat") is None
    assert (player.roll_back()[0], changed(home, before)) == (None, [])


def test_the_working_directory_and_exports_last(player, home):
    before = manifest(home)
    player.begin("Step by step")
    player.run("cd ../docs")
    player.run("export OLD=~/backup")
    player.run("rm a.txt", home / "docs")
    player.run('OLD=${OLD:-~/backup}; rm -r "$OLD"', home / "docs")
    assert len(changed(home, before)) == 4
    assert (player.roll_back()[0], changed(home, before)) == (None, [])


@pytest.mark.parametrize(
    "command",
    ["rm ~/todo.txt\nif then", "touch ~/{1..1000}/{1..1000}", f"echo {'x' * (2 << 20)} > ~/todo.txt"],
    ids=["no parse", "a million paths", "over 1 MiB"],
)
def test_a_command_that_is_too_much_is_let_through_promptly(player, command):
    player.begin("Too much")
    call, start = ws_ckpt._native.Call("terminal", {"command": command}), time.monotonic()
    assert player.agent.before_tool(player.chat, call) is None
    assert time.monotonic() - start < 10
    (player.workspace / "made.txt").touch()
    player.agent.after_tool(player.chat, call)
    assert "other paths than it spelled out" in player.roll_back()[1]
