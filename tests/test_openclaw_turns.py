"""Automatic snapshots and the tools' limits, after nothing but `openclaw plugins install`.

Each test has an agent of its own, and so a workspace of its own.
"""

import re
import shutil
import threading
import time

import pytest

from hosts.chat import Chat, agents, eventually
from hosts.gateway import Gateway
from hosts.model import Fail, Model, call
from hosts.releases import NEWEST, OLDEST
from hosts.telegram import GUEST, Telegram
from trees import write

TOOLS = {f"ws-ckpt-{name}" for name in ["checkpoint", "rollback", "list", "diff", "delete", "status", "config"]}
HARMLESS = {"ws-ckpt-checkpoint", "ws-ckpt-status"}
PLAIN = ["web", "reset", "cli", "shared", "broken", "batch", "wiped", "slow", "parent", "long", "moved", "homebody"]
AGENTS = {name: {} for name in PLAIN} | {
    "talker": {"tools": {"deny": ["group:fs", "group:runtime"]}},
    "reader": {"tools": {"allow": ["read", "ws-ckpt"]}},
    "cautious": {"tools": {"byProvider": {"mock": {"deny": ["E*", "write", "apply_patch"]}}}},
    "confined": {"tools": {"exec": {"security": "allowlist"}, "fs": {"workspaceOnly": True}}},
}


@pytest.fixture(scope="module")
def telegram():
    with Telegram() as telegram:
        yield telegram


@pytest.fixture(scope="module", params=[NEWEST, OLDEST])
def gateway(request, tmp_path_factory, telegram):
    version = request.param
    home = tmp_path_factory.mktemp("openclaw")
    config = agents(version, **AGENTS)
    if version == NEWEST:
        # There is no other machine: the command in the place of `ssh` does nothing, and succeeds.
        ssh = {"target": "none", "command": shutil.which("true")}
        far = {
            "sandbox": {"mode": "all", "backend": "ssh", "workspaceAccess": "rw", "ssh": ssh},
            "tools": {"sandbox": {"tools": {"allow": ["read", "write", "exec", "ws-ckpt"]}}},
        }
        binding = {"agentId": "main", "match": {"channel": "telegram"}}
        config = agents(version, **AGENTS, far=far)
        config |= telegram.config | {"bindings": [binding], "tools": {"profile": "coding"}}
    with Model() as model:
        gateway = Gateway(version, home, model, config)
        gateway.install_plugin()
        with gateway:
            yield gateway


newest_only = pytest.mark.parametrize("gateway", [NEWEST], indirect=True)


def ours(turn):
    return set(turn.tools) & TOOLS


def test_a_webchat_turn_has_the_tools_and_is_saved(gateway):
    chat = Chat(gateway, "web")
    message = "请写一个文件 " + "x" * 100
    assert ours(chat.write("a.txt", "one", message)) == TOOLS
    assert chat.turn_end(message[:80])["metadata"] == {"event": "turn_end", "session": chat.key, "turn": 1}

    chat.turn("Only talk")
    chat.settle()
    (chat.workspace / "mine.txt").write_text("the user's own")
    chat.write("a.txt", "two", "Change it")
    assert chat.turn_end("Change it")["metadata"]["turn"] == 3
    events = [each["metadata"]["event"] for each in chat.snapshots()]
    assert events == ["session_start", "turn_end", "turn_start", "turn_end"]

    chat.tool("rollback", target="last_turn")
    chat.tool("rollback", target="last_turn")
    assert (chat.read("a.txt"), chat.read("mine.txt")) == (None, "the user's own")
    assert chat.read("AGENTS.md")


def test_session_start_goes_back_to_the_latest_reset(gateway):
    chat = Chat(gateway, "reset")
    chat.write("first.txt", "1")
    chat.new()
    chat.write("second.txt", "2")
    assert "- second.txt" in chat.tool("rollback", target="session_start")
    assert (chat.read("first.txt"), chat.read("second.txt")) == ("1", None)

    chat.write("third.txt", "3")
    with gateway.connect(mode="cli") as client:
        client.call("sessions.reset", key=chat.key)
    chat.write("fourth.txt", "4")
    gateway.client.say("/compact", chat.key)
    chat.tool("rollback", target="session_start")
    assert (chat.read("third.txt"), chat.read("fourth.txt")) == ("3", None)


def test_a_turn_from_the_command_line_is_saved_with_its_message(gateway):
    chat = Chat(gateway, "cli")
    gateway.model.script("From a terminal", call("write", path="cli.txt", content="x"))
    gateway.cli("agent", "--agent", "cli", "--message", "From a terminal")
    assert chat.turn_end("From a terminal")["metadata"]["session"] == chat.key
    gateway.model.script("Take it back", call("ws-ckpt-rollback", target="last_turn"))
    gateway.cli("agent", "--agent", "cli", "--message", "Take it back")
    assert chat.read("cli.txt") is None


@newest_only
def test_a_channel_turn_is_saved_and_only_the_owner_can_look_back(gateway, telegram):
    chat = Chat(gateway)
    by_owner = gateway.model.script("From my phone", call("write", path="phone.txt", content="x"), "Written")
    assert telegram.say("From my phone") == "Written"
    assert ours(by_owner) == TOOLS
    assert "telegram" in chat.turn_end("From my phone")["metadata"]["session"]

    steps = [call("ws-ckpt-status"), call("ws-ckpt-status", workspace=str(gateway.home)), call("ws-ckpt-list")]
    by_guest = gateway.model.script("From a guest", *steps, "Seen")
    assert telegram.say("From a guest", GUEST) == "Seen"
    own, other, listing = by_guest.results
    assert ours(by_guest) == HARMLESS
    assert str(chat.workspace) in own
    assert "refused" in other
    assert "From my phone" not in own + listing

    gateway.model.script("Undo that", call("ws-ckpt-rollback", target="last_turn"), "Undone")
    assert telegram.say("Undo that") == "Undone"
    assert chat.read("phone.txt") is None


@pytest.mark.parametrize("agent", ["talker", "reader", "cautious"])
def test_a_chat_that_cannot_change_files_gets_only_checkpoint_and_status(gateway, agent):
    chat = Chat(gateway, agent)
    turn = chat.turn(f"Hello, {agent}")
    assert not {"write", "edit", "exec"} & set(turn.tools)
    assert ours(turn) == HARMLESS
    assert "kept" in chat.tool("checkpoint", id="kept")
    assert "refused" in chat.tool("checkpoint", id="elsewhere", workspace=str(gateway.workspace))


def test_a_chat_that_is_held_to_its_workspace_reaches_no_other(gateway):
    chat = Chat(gateway, "confined")
    assert str(chat.workspace) in chat.tool("status")
    assert '"initial"' in chat.tool("list")
    assert "refused" in chat.tool("list", workspace=str(gateway.workspace))
    assert "refused" in chat.tool("config", action="update", key="workspace", value=str(gateway.workspace))


@newest_only
def test_a_chat_whose_files_are_on_another_machine_is_refused(gateway):
    assert re.match("refused: .* ssh backend", Chat(gateway, "far").tool("checkpoint", id="far"))


def test_a_workspace_set_by_tool_is_that_agents_alone(gateway):
    chat, project = Chat(gateway, "moved"), gateway.home / "project"
    assert str(project) in chat.tool("config", action="update", key="workspace", value="~/project")
    chat.write(str(project / "code.py"), "pass")
    chat.tool("rollback", target="last_turn")
    assert list(project.iterdir()) == []
    assert str(project) not in Chat(gateway).tool("status")


def test_each_chat_undoes_its_own_turn_even_if_they_overlapped(gateway):
    one, other = Chat(gateway, "shared", "one"), Chat(gateway, "shared", "other")
    one.write("one.txt", "1")
    other.write("other.txt", "2")
    one.tool("rollback", target="last_turn")
    assert (one.read("one.txt"), one.read("other.txt")) == (None, "2")

    waiting = "touch begun; until [ -e meanwhile.txt ]; do sleep 0.1; done"
    gateway.model.script("Work slowly", call("exec", command=waiting, yieldMs=60_000))
    run = gateway.client.send("Work slowly", one.key)
    eventually((one.workspace / "begun").exists)
    other.write("meanwhile.txt", "3")
    gateway.client.finish(run)
    assert "- begun" in one.tool("rollback", target="last_turn")
    assert one.read("meanwhile.txt") == "3"


def test_a_turn_that_fails_or_is_stopped_can_be_undone(gateway):
    chat, never = Chat(gateway, "broken"), threading.Event()
    gateway.model.script("Fail midway", call("write", path="failed.txt", content="x"), Fail(400, "Bad request"))
    assert gateway.client.say("Fail midway", chat.key)["state"] == "error"
    chat.settle()
    (chat.workspace / "mine.txt").write_text("the user's own")

    hanging = gateway.model.script("Hang", call("exec", command="echo x > stopped.txt"), lambda: never.wait(60) and "")
    run = gateway.client.send("Hang", chat.key)
    eventually(lambda: hanging.results)
    gateway.client.call("chat.abort", sessionKey=chat.key)
    assert gateway.client.finish(run)["state"] == "aborted"
    never.set()

    assert "- stopped.txt" in chat.tool("rollback", target="last_turn")
    assert "- failed.txt" in chat.tool("rollback", target="last_turn")
    assert chat.read("mine.txt") == "the user's own"


def test_a_restore_waits_for_the_other_calls_of_its_batch(gateway):
    chat = Chat(gateway, "batch")
    chat.tool("checkpoint", id="clean")
    batch = [call("exec", command="sleep 1; echo x > late.txt"), call("ws-ckpt-rollback", target="clean")]
    assert "- late.txt" in chat.turn("Both at once", batch).results[1]
    assert chat.read("late.txt") is None


def test_a_subagents_work_belongs_to_the_turn_that_asked_for_it(gateway):
    chat, undone = Chat(gateway, "parent"), threading.Event()
    spawn, task = call("sessions_spawn", task="The errand"), "[Subagent Task]: The errand"
    if gateway.version == NEWEST:
        spawn, task = call("tool_call", id=spawn.tool, args=spawn.arguments), "[Subagent Task]\n\nThe errand"
    # Its report would begin another turn of the parent's, so it is held back.
    gateway.model.script(task, call("write", path="errand.txt", content="x"), lambda: undone.wait(60) and "Done")
    chat.turn("Delegate", spawn, lambda: eventually(lambda: chat.read("errand.txt")) and "Delegated")
    assert chat.turn_end("Delegate")["metadata"]["session"] == chat.key
    assert "- errand.txt" in chat.tool("rollback", target="last_turn")
    undone.set()


def test_the_host_still_runs_after_a_rollback_to_before_it_set_the_workspace_up(gateway):
    chat = Chat(gateway, "wiped")
    shutil.rmtree(chat.workspace, ignore_errors=True)
    chat.workspace.mkdir()
    chat.ws_ckpt("checkpoint", "-s", "empty")
    chat.write("a.txt", "x")
    assert "- AGENTS.md" in chat.tool("rollback", target="empty")
    chat.write("b.txt", "y")

    chat.settle()
    chat.ws_ckpt("rollback", "-s", "empty")
    chat.write("c.txt", "z")

    chat.turn("Delete everything", call("exec", command="rm -rf ./* .git"))
    chat.tool("rollback", target="last_turn")
    assert chat.read("c.txt") == "z"

    chat.settle()
    chat.ws_ckpt("rollback", "-s", "empty")
    gateway.model.script("And from a terminal", call("write", path="d.txt", content="x"))
    gateway.cli("agent", "--agent", "wiped", "--message", "And from a terminal")
    assert chat.read("d.txt") == "x"

    by_another_agent = Chat(gateway).tool("rollback", target="empty", workspace=str(chat.workspace))
    assert ("memory/ folder was added" in by_another_agent) == (gateway.version == NEWEST)


@newest_only
@pytest.mark.slow
def test_a_tool_call_waits_out_a_long_snapshot_while_other_agents_go_on(gateway):
    chat = Chat(gateway, "slow")
    write(chat.workspace, {"AGENTS.md": "Be patient."})
    chat.ws_ckpt("init")
    turn = gateway.model.script("Be patient", call("write", path="late.txt", content="x"))
    with chat.store_held():
        run = gateway.client.send("Be patient", chat.key)
        eventually(lambda: turn.requests)
        past_the_hosts_limit = time.monotonic() + 16
        Chat(gateway).write("meanwhile.txt", "x")
        time.sleep(max(past_the_hosts_limit - time.monotonic(), 0))
        assert chat.read("late.txt") is None
    gateway.client.finish(run)
    assert "Successfully wrote" in turn.results[0]
    assert "- late.txt" in chat.tool("rollback", target="last_turn")


def test_an_agent_in_the_home_directory_is_protected_path_by_path(gateway):
    chat = Chat(gateway, "homebody")
    write(gateway.state, {"ws-ckpt/plugin-state.json": '{"workspaces": {"homebody": "~"}}'})
    chat.write("~/home.txt", "1")
    assert "[ws-ckpt]" not in chat.write("~/home.txt", "2").prompt
    assert "each path is saved just before" in chat.tool("status")
    chat.tool("rollback", target="last_turn")
    assert (gateway.home / "home.txt").read_text() == "1"


def test_a_long_list_says_how_to_get_the_rest_before_the_host_cuts_it(gateway):
    chat = Chat(gateway, "long")
    chat.turn("Start a long history")
    chat.settle()
    for number in range(60):
        chat.ws_ckpt("checkpoint", "-s", f"n{number}", "-m", "很长的说明" * 40)
    seen, arguments = [], {}
    while True:
        page = chat.tool("list", **arguments)
        assert "truncated" not in page
        seen += re.findall(r"^(n\d+) \|", page, re.MULTILINE)
        if not (rest := re.search(r"before\W+(\w+)", page)):
            break
        arguments = {"before": rest[1]}
    assert arguments
    assert sorted(seen) == sorted(f"n{number}" for number in range(60))


def test_bad_arguments_change_nothing(gateway):
    chat = Chat(gateway)
    chat.tool("checkpoint", id="precious", pin=True)
    assert "pinned" in chat.tool("delete", snapshot="precious")
    chat.write("safe.txt", "x")
    assert "dryRun" in chat.tool("rollback", target="precious", dryRun=True)
    assert chat.read("safe.txt") == "x"
    assert "precious" in [each["id"] for each in chat.snapshots()]
