"""The plugin on real Hermes in the ways that it is run today: hooks on threads, `tool_search`, and an editor."""

import fcntl
import json
from pathlib import Path

import pytest
import ws_ckpt

from hosts.hermes import NEWEST, OLDEST, Hermes, error, output
from hosts.model import call
from test_hermes import ENABLED, TOOLS, UNDO, files, shell, snapshots, turn_end, write


def test_hooks_on_threads_with_a_time_limit(tmp_path, model):
    """The host is a patched 0.19, which dispatches hooks as later releases do."""
    hermes = Hermes(NEWEST, tmp_path, model)
    hermes.patch_in_newer_dispatch()
    folder = hermes.workspace
    hermes.configure(f"{ENABLED}  hook_callback_timeout: 3\nterminal: {{cwd: {folder}}}\n")
    hermes.configure("platforms: {irc: {enabled: true, extra: {allow_admin_from: [alice]}}}\n")
    with hermes.gateway() as chat:
        chat.turn("Write one", write("one", "1"))
        turn_end(folder, "Write one")
        chat.turn("Just talk", lambda: (folder / "mine").write_text("mine") and call("ws-ckpt-status"))
        chat.turn("Undo that", UNDO)
        assert files(folder) == {"mine": "mine"}

        # The script's own call fires hooks that have no session id.
        script = "from hermes_tools import write_file\nwrite_file('scripted', 's')"
        chat.turn("Run a script", call("execute_code", code=script))
        model.script("Its own goal", write(folder / "delegated", "d"), "The errand is run.")
        model.script("The errand is run.", "Report read.")
        chat.turn("Delegate", call("delegate_task", goal="Its own goal"))
        chat.wait_for("Report read")
        assert sorted(files(folder)) == ["delegated", "mine", "scripted"]
        chat.turn("Undo the subagent", UNDO)
        assert sorted(files(folder)) == ["mine", "scripted"]

        [listing] = chat.turn("As a guest", call("ws-ckpt-list"), sender="bob").results
        assert "not the owner" in error(listing)

        with ws_ckpt.Workspace(folder) as workspace, Path(workspace.status().store, "lock").open() as lock:
            late = write("late", "1")
            hold = lambda: fcntl.flock(lock, fcntl.LOCK_EX) or late  # noqa: E731
            release = lambda: fcntl.flock(lock, fcntl.LOCK_UN) or late  # noqa: E731
            blocked, _ = chat.turn("Write while the store is held", hold, release).results
        assert "ws-ckpt is still saving" in blocked and "late" in files(folder)
    assert "Patched dispatch runs pre_tool_call" in hermes.log
    assert "gave up" not in hermes.log and "did not tell ws-ckpt" not in hermes.log


def test_a_search_for_undo_finds_the_tool(tmp_path, model):
    hermes = Hermes(NEWEST, tmp_path, model)
    hermes.configure(f'{ENABLED}tools: {{tool_search: {{enabled: "on"}}}}\n')
    undo = call("tool_call", name=UNDO.tool, arguments=UNDO.arguments)
    turn = hermes.turn("Write and undo", write("made", "1"), call("tool_search", query="undo"), undo)
    assert UNDO.tool not in turn.tools
    assert json.loads(turn.results[1])["matches"][0]["name"] == UNDO.tool
    assert "\n- made" in output(turn.results[2]) and files(hermes.workspace) == {}
    assert "did not tell ws-ckpt" not in hermes.log


@pytest.mark.parametrize("version", [NEWEST, pytest.param(OLDEST, marks=pytest.mark.slow)])
def test_an_editors_sessions_get_the_tools_and_their_own_folders(version, tmp_path, model):
    hermes = Hermes(version, tmp_path, model)
    hermes.configure(ENABLED)
    launch, first, second = hermes.workspace, hermes.home / "first", hermes.home / "second"
    first.mkdir()
    second.mkdir()
    with hermes.editor(launched_in=launch) as editor:
        one = editor.open(first)
        turn = editor.turn(one, "Write here", write("made", "1"))
        assert sorted(name for name in turn.tools if name.startswith("ws-ckpt")) == TOOLS
        two = editor.open(second)
        turn = editor.turn(two, "Write there", shell(f"echo 2 > {second}/made"), call("ws-ckpt-status"))
        assert str(second) in output(turn.results[1])
        assert (files(first), files(second)) == ({"made": "1"}, {"made": "2"})
        editor.turn(one, "Undo that", UNDO)
    assert (files(first), files(second)) == ({}, {"made": "2"})
    assert snapshots(second)[-1].message == "Write there" and snapshots(launch) == []
    assert "did not tell ws-ckpt" not in hermes.log
