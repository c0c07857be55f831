"""The plugin on real Hermes, oldest and newest, with only the model and the chat service scripted."""

import base64
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import ws_ckpt

from hosts.hermes import NEWEST, OLDEST, Hermes, error, output
from hosts.model import Fail, call

TOOLS = [f"ws-ckpt-{name}" for name in ["checkpoint", "config", "delete", "diff", "list", "rollback", "status"]]
ENABLED = "plugins:\n  enabled: [ws-ckpt]\n"
UNDO = call("ws-ckpt-rollback", target="last_turn")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture(params=[NEWEST, pytest.param(OLDEST, marks=pytest.mark.slow)])
def version(request):
    return request.param


@pytest.fixture
def hermes(version, tmp_path, model):
    return Hermes(version, tmp_path, model)


def write(path, content):
    return call("write_file", path=str(path), content=content)


def shell(command):
    return call("terminal", command=command)


def update(key, value):
    return call("ws-ckpt-config", action="update", key=key, value=value)


def files(folder):
    return {path.name: path.read_text().strip() for path in folder.iterdir()}


def snapshots(folder):
    with ws_ckpt.Workspace(folder) as workspace:
        return workspace.list()


def story(folder):
    return [(each.metadata["event"], each.metadata["turn"], each.message) for each in snapshots(folder)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def turn_end(folder, message):
    """The snapshot that ends a turn, which the hooks wait for only briefly."""
    wait_until(lambda: story(folder)[-1][::2] == ("turn_end", message))
    return snapshots(folder)[-1]


def test_the_whole_conversation(hermes):
    hermes.configure(ENABLED + "  ws-ckpt:\n    autoCheckpoint: false  # off for now\n")
    folder = hermes.home / "new/place"
    kept = {"a.txt": "a", "b.txt": "b", "c.txt": "c"}
    with hermes.gateway() as chat:

        def ask(message, step):
            [result] = chat.turn(message, step).results
            return output(result)

        def edit(message, name, content):
            chat.turn(message, write(folder / name, content))
            assert files(folder)[name] == content
            return message

        assert ask("Set the workspace", update("workspace", "~/new/place")) == f"Updated. workspace: {folder}"
        turn = chat.turn("Write three files", [write(folder / name, text) for name, text in kept.items()])
        assert sorted(name for name in turn.tools if name.startswith("ws-ckpt")) == TOOLS
        assert snapshots(folder) == []

        assert "autoCheckpoint: true" in ask("Switch automatic checkpoints on", update("autoCheckpoint", True))
        view = ask("View the config", call("ws-ckpt-config", action="view"))
        assert "autoCheckpoint: true" in view and f"workspace: {folder}" in view
        a = turn_end(folder, edit("Create auto_ckpt.txt", "auto_ckpt.txt", "v1"))
        b = turn_end(folder, edit("Change it to v2", "auto_ckpt.txt", "v2"))
        c = turn_end(folder, edit("Create auto_ckpt_2.txt", "auto_ckpt_2.txt", "x"))
        assert story(folder) == [
            ("session_start", 0, "initial"),
            ("turn_end", 3, "Create auto_ckpt.txt"),
            ("turn_end", 4, "Change it to v2"),
            ("turn_end", 5, "Create auto_ckpt_2.txt"),
        ]

        listed = ask("List them", call("ws-ckpt-list"))
        assert re.findall(r"^([0-9a-f]{12}) ", listed, re.MULTILINE)[1:] == [a.id, b.id, c.id]
        assert "4 snapshots" in listed and "in full" in listed
        diff = ask("Diff a to c", call("ws-ckpt-diff", **{"from": a.id, "to": c.id}))
        assert diff.splitlines()[1:] == ["M auto_ckpt.txt", "+ auto_ckpt_2.txt"]
        assert "Created snapshot named" in ask("Make a checkpoint", call("ws-ckpt-checkpoint", id="named"))
        assert "Snapshots: 5 (current: named)" in ask("Status", call("ws-ckpt-status"))

        assert "\n- auto_ckpt_2.txt\n" in ask("Undo that", UNDO)
        assert files(folder) == kept | {"auto_ckpt.txt": "v2"}
        assert "\nM auto_ckpt.txt\n" in ask("Undo one more", UNDO)
        assert files(folder) == kept | {"auto_ckpt.txt": "v1"}

        assert "autoCheckpoint: false" in ask("Switch them off", update("autoCheckpoint", False))
        assert "autoCheckpoint: false" in ask("View the config again", call("ws-ckpt-config"))
        before = ask("List before", call("ws-ckpt-list"))
        edit("Change it to v3", "auto_ckpt.txt", "v3")
        assert ask("List after", call("ws-ckpt-list")) == before

        assert f"to {a.id}: 1 change" in ask("Go back to a", call("ws-ckpt-rollback", target=a.id))
        assert "v1" in chat.turn("Read it", call("read_file", path=str(folder / "auto_ckpt.txt"))).results[0]
        assert "\n- auto_ckpt.txt\n" in ask("Go back to the start", call("ws-ckpt-rollback", target="session_start"))
        assert "0 snapshots left" in ask("Delete all", call("ws-ckpt-delete", snapshot="all"))
    assert files(folder) == kept
    assert snapshots(folder) == []
    config = hermes.config_file.read_text()
    assert "# A comment that has to stay." in config and "autoCheckpoint: false  # off for now" in config


def test_gateway_chats_with_default_settings(hermes, model):
    folder = hermes.workspace
    admins = "platforms: {irc: {enabled: true, extra: {allow_admin_from: [alice]}}}\n"
    hermes.configure(f"{ENABLED}terminal: {{cwd: {folder}}}\n{admins}compression: {{in_place: false}}\n")
    with hermes.gateway() as chat:
        chat.turn("First edit", write("first", "1"))
        chat.say("/new", until="(?i)reset|new session")
        chat.turn("Second edit", write("second", "2"))
        [result] = chat.turn("Back to the start", call("ws-ckpt-rollback", target="session_start")).results
        assert "\n- second\n" in output(result)
        assert files(folder) == {"first": "1"}

        # Bob's whole turn falls between two calls of Alice's.
        paused, resume = threading.Event(), threading.Event()

        def pause():
            paused.set()
            assert resume.wait(60)
            return write("alice2", "a")

        with ThreadPoolExecutor() as pool:
            slow = pool.submit(chat.turn, "Slow work", write("alice1", "a"), pause)
            assert paused.wait(60)
            chat.turn("Quick work", write("bob", "b"), sender="bob")
            resume.set()
            slow.result()
        turn_end(folder, "Slow work")
        assert [each[1:] for each in story(folder)[-2:]] == [(1, "Quick work"), (3, "Slow work")]
        [result] = chat.turn("Undo my work", UNDO).results
        assert "Undid turn 3" in output(result)
        assert sorted(files(folder)) == ["bob", "first"]

        listing, status = chat.turn("As a guest", call("ws-ckpt-list"), call("ws-ckpt-status"), sender="bob").results
        assert "not the owner" in error(listing) and str(folder) in output(status)

        # Compression gives the session a new id, and the chat goes on.
        chat.turn("Third edit", write("third", "3"))
        chat.say("/compress", until="(?i)compress")
        chat.turn("Undo the third", UNDO)
        assert "third" not in files(folder)

        # Hermes runs the tool whose name is nearest to one that does not exist.
        count = len(snapshots(folder))
        [result] = chat.turn("Misspell", call("ws-ckpt-create", id="x")).results
        assert "call ws-ckpt-checkpoint" in error(result) and len(snapshots(folder)) == count

        # A restore runs alone, even in a batch.
        batch = [shell("sleep 0.3; echo 1 > early"), UNDO, write("late", "1")]
        chat.turn("All at once", batch)
        assert "early" not in files(folder) and "late" in files(folder)

        model.script("Its own goal", write(folder / "delegated", "d"), "The errand is run.")
        model.script("The errand is run.", "Report read.")
        chat.turn("Delegate", call("delegate_task", goal="Its own goal"))
        if hermes.version == NEWEST:
            # The subagent runs in the background, and its report begins another turn.
            chat.wait_for("Report read")
        turn_end(folder, "Delegate")
        chat.turn("Undo the subagent", UNDO)
        assert "delegated" not in files(folder) and "late" in files(folder)


def test_quiet_runs_inside_the_workspace(hermes):
    hermes.configure(ENABLED)
    folder, config = hermes.workspace, hermes.config_file.read_text()
    for name in ["edited", "removed", "moved"]:
        (folder / name).write_text("old")
    start = files(folder)

    long = "Use the shell. " + "x" * 80
    hermes.turn(long, shell("sed -i s/old/new/ edited; rm removed; mv moved renamed; echo 'echo 1 > made' | sh"))
    assert "ws-ckpt" not in hermes.last.stdout
    assert story(folder) == [("session_start", 0, "initial"), ("turn_end", 1, long[:80] + "...")]
    assert f"[ws-ckpt] Turn 1 snapshot created: {snapshots(folder)[1].id}" in hermes.log

    # The model's API fails, so no end hook fires. Then the user edits.
    hermes.turn("Fail halfway", write("half", "1"), Fail(400, "bad request"))
    assert hermes.last.returncode != 0 or "bad request" in hermes.last.stdout
    (folder / "mine").write_text("mine")

    turn = hermes.turn("Undo both", UNDO, call("ws-ckpt-rollback", target="last_turn", preview=False))
    assert [output(result)[:12] for result in turn.results] == ["Undid turn 2", "Undid turn 1"]
    assert files(folder) == start | {"mine": "mine"}
    assert story(folder)[2:4] == [("turn_end", 2, "Fail halfway"), ("turn_start", 3, "the user's edits")]
    assert {each.metadata["session"] for each in snapshots(folder)} == {hermes.session}
    assert hermes.config_file.read_text() == config


def test_a_gateway_at_home_needs_no_warning_and_reviews_are_no_turns(version, tmp_path, model):
    hermes = Hermes(version, tmp_path, model, reviews=True)
    hermes.configure(ENABLED)
    review = model.script("Review the conversation above", "Nothing to save.")
    with hermes.gateway() as chat:
        turn = chat.turn("Hello", shell("touch note"), shell("echo"))
        assert "[ws-ckpt]" not in turn.prompt
        assert "snapshot failed" not in hermes.log
        chat.turn("Move", update("workspace", str(hermes.workspace)), write(hermes.workspace / "a", "1"))
        wait_until(lambda: review.requests)
        chat.turn("Go on", write(hermes.workspace / "b", "1"))
        turn_end(hermes.workspace, "Go on")
    assert story(hermes.workspace)[1:] == [("turn_end", 1, "Move"), ("turn_end", 2, "Go on")]


def test_the_environment_wins_and_an_image_stays_out_of_the_message(hermes):
    folder = hermes.home / "from-env"
    hermes.configure(
        f"agent: {{image_input_mode: native}}\n{ENABLED}  ws-ckpt: {{autoCheckpoint: no, workspace: /x}}\n"
    )
    hermes.env |= {"WS_CKPT_WORKSPACE": "~/from-env", "WS_CKPT_AUTO_CHECKPOINT": "1"}
    image = hermes.home / "pixel.png"
    image.write_bytes(base64.b64decode(PIXEL))
    turn = hermes.turn("See this", update("autoCheckpoint", False), write(folder / "a", "1"), flags=("--image", image))
    assert "WS_CKPT_AUTO_CHECKPOINT overrides it" in output(turn.results[0])
    assert snapshots(folder)[-1].message == "See this"


def test_refusals(tmp_path, model):
    hermes = Hermes(NEWEST, tmp_path, model)
    hermes.configure(ENABLED)
    config = hermes.config_file.read_text()

    steps = call("ws-ckpt-diff", **{"from": "session_start"}), call("ws-ckpt-checkpoint", id="mine")
    diff, checkpoint = hermes.turn("No file tools", *steps, flags=("-t", "ws-ckpt,todo")).results
    assert "no file or shell tool" in error(diff) and "Created" in output(checkpoint)

    def go_managed():
        (hermes.state / ".managed").touch()
        return update("autoCheckpoint", False)

    [result] = hermes.turn("Managed", go_managed).results
    assert "managed" in error(result) and hermes.config_file.read_text() == config
    (hermes.state / ".managed").unlink()

    # Only our tool is called, so Hermes never starts the backend.
    hermes.configure("terminal: {backend: docker}\n")
    [result] = hermes.turn("Elsewhere", call("ws-ckpt-checkpoint", id="x")).results
    assert "docker backend" in error(result)
