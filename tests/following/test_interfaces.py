"""A turn across folders, from the command and the libraries."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import ws_ckpt

from doors import COMMANDS, Cli, node
from hosts.chat import eventually
from trees import describe, differences, write

from .conftest import Player

WRECK = "echo 2 > today.md; rm ~/code/site/index.js; echo 2 >> ~/.bashrc; echo '[' > ~/.hermes/config.yaml"
WRECKED = [".bashrc", ".hermes/config.yaml", "code/site/index.js", "notes/today.md"]


def command_in(folder):
    return Cli(COMMANDS["native"], folder)


def test_the_command_lists_undoes_and_redoes_a_turn_from_anywhere(player, home, cli):
    before = describe(home)
    player.turn(WRECK)
    [turn] = cli.json("turns")
    assert sorted(turn["changed"]) == [str(home / path) for path in WRECKED]
    assert turn["id"] in cli("turns")
    plan = cli.json("undo", "--turn", turn["id"], "--preview")["plan"]
    assert differences(home, before) == WRECKED
    assert f"ws-ckpt redo --turn {turn['id']}" in cli("undo", "--turn", turn["id"], "--expect", plan)
    assert differences(home, before) == []
    assert "already undone" in cli.error("undo", "--turn", turn["id"])["message"]
    cli("redo", "--turn", turn["id"])
    assert differences(home, before) == WRECKED
    assert cli.error("undo", "--turn", "nope")["code"] == "not_found"


@pytest.mark.parametrize("folder", ["notes", "code/site", "."])
def test_bare_undo_and_redo_take_the_whole_turn_in_any_of_its_folders(player, home, folder):
    before, cli = describe(home), command_in(home / folder)
    player.turn(WRECK)
    cli("undo")
    assert differences(home, before) == []
    cli("redo")
    assert differences(home, before) == WRECKED


def test_the_libraries(player, home):
    before = describe(home)
    player.turn(WRECK)
    [turn] = ws_ckpt.turns(workspace=home / "code/site")
    write(home, {"code/site/index.js": "mine"})
    with pytest.raises(ws_ckpt.Error) as caught:
        ws_ckpt.undo_turn(turn.id)
    assert (caught.value.paths, differences(home, before)) == ([str(home / "code/site/index.js")], WRECKED)
    assert len(ws_ckpt.undo_turn(turn.id, conflicts="overwrite").changes) == 4
    assert differences(home, before) == []
    script = """
        const [turn] = await wsCkpt.turns({ limit: 1 });
        await wsCkpt.redoTurn(turn.id);
        return [turn.undone, (await wsCkpt.undoTurn(turn.id, { paths: args })).changes.map((each) => each.path)];
    """
    assert node(script, home / ".bashrc") == [True, [str(home / ".bashrc")]]
    assert differences(home, before) == WRECKED[1:]


def test_a_loose_file_has_a_log_and_old_versions(player, home):
    player.turn("echo new > ~/.profile")
    cli = command_in(home / "notes")
    newest, oldest = cli.json("log", home / ".profile")
    assert (newest["snapshot"]["message"], newest["change"]["path"]) == ("Do it", str(home / ".profile"))
    assert cli("show", "-s", oldest["snapshot"]["id"], home / ".profile") == "profile\n"
    cli("rollback", "-s", oldest["snapshot"]["id"], home / ".profile")
    assert (home / ".profile").read_text() == "profile\n"
    assert cli.error("rollback", "-w", "/", "-s", oldest["snapshot"]["id"])["code"] == "invalid"
    assert command_in(home).error("checkpoint")["code"] == "refused"
    assert str(home / "docs") in command_in(home / "docs")("checkpoint")


def test_status_shows_where_a_chat_went_and_forget_clears_up(player, home):
    player.turn(f"{WRECK}; echo 2 >> ~/.hermes/state.db")
    cli = command_in(home / "notes")
    status = cli.json("status")
    assert (status["followed"], status["unsaved"]) == (
        [str(home / "code/site")],
        [{"path": str(home / ".hermes/state.db"), "reason": "host_state"}],
    )
    assert all(str(home / path) in cli("status") for path in ("code/site", ".bashrc", ".hermes/state.db"))
    shutil.rmtree(home / "code/site")
    assert [each["workspace"] for each in cli.json("forget", "--missing")] == [str(home / "code/site")]
    assert f"{home}/code/site (its snapshot failed, or its store was removed)" in player.roll_back()[1]
    assert len(cli.json("forget", "--all")) == 2
    assert cli.json("status", "--all") == []


@pytest.mark.parametrize("way_out", ["finish", "take back"])
def test_a_crash_between_two_folders_is_finished_or_taken_back(player, home, cli, way_out):
    write(home, {f"code/site/many/{number}": str(number) for number in range(3000)})
    before = describe(home)
    player.begin("Wreck")
    player.run("rm -r ~/todo.txt ~/code/site/many")
    player.agent.end_turn(player.chat)
    wrecked, [turn] = describe(home), cli.json("turns")
    with subprocess.Popen([COMMANDS["native"], "undo", "--turn", turn["id"]], stdout=subprocess.DEVNULL) as undo:
        while not (home / "todo.txt").exists():
            assert undo.poll() is None
        undo.send_signal(signal.SIGKILL)
    if undo.returncode == 0:
        pytest.skip("the undo was done before the signal came")
    assert "stopped between two folders" in command_in(home / "notes")("status")
    player.begin("Hello")
    assert "stopped between two folders" in eventually(lambda: player.agent.take_notice("chat"))
    assert player.roll_back("last_turn" if way_out == "finish" else "redo")[0] is None
    assert differences(home, before if way_out == "finish" else wrecked) == []
    assert "stopped" not in command_in(home / "notes")("status")


def as_ordinary_user(folder):
    """Runs in a child process. Its home is in a folder that it may enter but not list, as on a shared machine."""
    nobody, home = pwd.getpwnam("nobody"), folder / "users/me"
    write(
        home,
        {
            "notes/a": "1",
            ".bashrc": "1",
            "docs/b": "1",
        },
    )
    for path in [folder, home, *home.rglob("*")]:
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    home.parent.chmod(0o711)
    os.environ.update(HOME=str(home), WS_CKPT_HOME=str(folder / "stores"), PATH="/usr/bin:/bin")
    os.setresgid(nobody.pw_gid, nobody.pw_gid, nobody.pw_gid)
    os.setresuid(nobody.pw_uid, nobody.pw_uid, nobody.pw_uid)
    player, before = Player(home, home / "notes"), describe(home)
    player.turn("echo 2 > a; echo 2 > ~/.bashrc; chmod -R 644 ~/docs")
    code, reply = player.roll_back()
    assert (code, differences(home, before)) == (None, []), reply


@pytest.mark.skipif(os.geteuid() != 0, reason="it has to change its user")
def test_an_ordinary_user_whose_home_is_in_a_folder_that_cannot_be_listed():
    with tempfile.TemporaryDirectory() as folder:
        script = f"from following.test_interfaces import *; as_ordinary_user(Path({folder!r}).resolve())"
        subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent.parent, check=True)
