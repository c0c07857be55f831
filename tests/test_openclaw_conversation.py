"""A whole conversation with each tool in it, on real gateways whose configuration starts with autoCheckpoint off."""

import json
import re

import pytest

from hosts.chat import Chat, agents
from hosts.gateway import Gateway
from hosts.model import Model, call
from hosts.releases import NEWEST, OLDEST


@pytest.fixture(scope="module", params=[NEWEST, pytest.param(OLDEST, marks=pytest.mark.slow)])
def gateway(request, tmp_path_factory):
    with Model() as model:
        config = agents(request.param, lasting={}, impatient={})
        gateway = Gateway(request.param, tmp_path_factory.mktemp("openclaw"), model, config)
        gateway.install_plugin()
        entry = {"config": {"autoCheckpoint": False}}
        if gateway.version == NEWEST:
            entry["hooks"] = {"allowConversationAccess": True, "timeouts": {"before_tool_call": 5000}}
        gateway.configure({"plugins": {"entries": {"ws-ckpt": entry}}})
        with gateway:
            yield gateway


@pytest.fixture(autouse=True)
def switches_as_configured(gateway):
    """The switch is for all agents, so a test would inherit it."""
    (gateway.state / "ws-ckpt/plugin-state.json").unlink(missing_ok=True)


def listed(chat):
    return re.findall(r"^(\S+) \| \d{4}-", chat.tool("list"), re.MULTILINE)


def test_the_conversation(gateway):
    chat = Chat(gateway)
    chat.write("before.txt", "unprotected")
    assert listed(chat) == []
    host_config = gateway.config_file.read_bytes()

    assert "autoCheckpoint" in chat.tool("config", action="update", key="autoCheckpoint", value="true")
    assert re.search(r"autoCheckpoint\W+true", chat.tool("config", action="view"))
    assert json.loads((gateway.state / "ws-ckpt/plugin-state.json").read_text())["autoCheckpoint"] is True
    [baseline] = chat.snapshots()
    assert (baseline["message"], baseline["metadata"]["event"]) == ("initial", "session_start")

    edits = [("auto_ckpt.txt", "v1"), ("auto_ckpt.txt", "v2"), ("auto_ckpt_2.txt", "other")]
    a, b, c = [chat.turn_end(chat.write(*edit).message)["id"] for edit in edits]
    assert all(re.fullmatch("[0-9a-f]{8}", each) for each in (a, b, c))
    assert sorted(listed(chat)) == sorted([baseline["id"], a, b, c])
    assert '"Write v2 to auto_ckpt.txt"' in chat.tool("list")

    diff = chat.tool("diff", **{"from": a, "to": c}).splitlines()
    assert [line for line in diff if re.match("[-+MR] ", line)] == ["M auto_ckpt.txt", "+ auto_ckpt_2.txt"]

    assert "manual" in chat.tool("checkpoint", id="manual", message="by request")
    status = chat.tool("status")
    assert str(chat.workspace) in status
    assert "manual" in status
    assert f"http://127.0.0.1:{gateway.port}/plugins/ws-ckpt/" in status

    assert "- auto_ckpt_2.txt" in chat.tool("rollback", target="last_turn")
    assert (chat.read("auto_ckpt.txt"), chat.read("auto_ckpt_2.txt")) == ("v2", None)
    assert "M auto_ckpt.txt" in chat.tool("rollback", target="last_turn")
    assert chat.read("auto_ckpt.txt") == "v1"

    assert "autoCheckpoint" in chat.tool("config", action="update", key="autoCheckpoint", value="false")
    assert re.search(r"autoCheckpoint\W+false", chat.tool("config"))
    before = listed(chat)
    chat.write("auto_ckpt.txt", "v3")
    assert listed(chat) == before

    assert "M auto_ckpt.txt" in chat.tool("rollback", target=a)
    assert chat.turn("Read it", call("read", path="auto_ckpt.txt")).results == ["v1"]
    assert "- auto_ckpt.txt" in chat.tool("rollback", target="session_start")
    assert (chat.read("auto_ckpt.txt"), chat.read("before.txt")) == (None, "unprotected")

    count = len(chat.snapshots())
    assert f"{count} snapshots" in chat.tool("delete", snapshot="all")
    assert listed(chat) == chat.snapshots() == []
    assert gateway.config_file.read_bytes() == host_config
    assert "reload" not in gateway.log


@pytest.mark.slow
def test_the_switch_and_the_turns_outlast_a_restart(gateway):
    chat = Chat(gateway, "lasting", "web")
    chat.tool("config", action="update", key="autoCheckpoint", value="true")
    chat.write("lasting.txt", "one")
    chat.write("lasting.txt", "two")
    chat.settle()
    gateway.stop()

    gateway.model.script("Without a gateway", call("write", path="local.txt", content="x"))
    gateway.cli("agent", "--local", "--agent", "lasting", "--message", "Without a gateway")
    assert chat.turn_end("Without a gateway")

    gateway.start()
    chat.tool("rollback", target="last_turn")
    assert (chat.read("lasting.txt"), chat.read("local.txt")) == ("one", "x")
    chat.tool("rollback", target="session_start")
    assert chat.read("lasting.txt") is None


@pytest.mark.parametrize("gateway", [NEWEST], indirect=True)
def test_a_call_that_outwaits_the_hooks_limit_is_not_run_and_is_told_to_retry(gateway):
    chat = Chat(gateway, "impatient")
    chat.tool("config", action="update", key="autoCheckpoint", value="true")
    with chat.store_held():
        [result] = chat.turn("In a hurry", call("write", path="hurry.txt", content="x")).results
    assert "Retry" in result
    assert chat.read("hurry.txt") is None
    chat.write("hurry.txt", "x")
    assert "- hurry.txt" in chat.tool("rollback", target="last_turn")
