"""History and error rewriting on real OpenClaw gateways. Only the model and Telegram are stand-ins."""

import json
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest
import ws_ckpt

from chats import KEY, KEY_INDEX, text, walk
from hosts.client import READ, GatewayError
from hosts.gateway import Gateway
from hosts.model import Fail, call
from hosts.releases import LAST_JSONL, NEWEST, OLDEST
from hosts.telegram import GUEST, OWNER, Telegram

REWRITING = {"plugins": {"entries": {"ws-ckpt": {"config": {"messageRewrite": {"errorMessage": True}}}}}}
OVERDUE = Fail(403, "The request failed because your account has an overdue balance.", "AccountOverdueError")
SENSITIVE = Fail(400, "The request failed because the input text may contain sensitive information.", "BadRequest")


@pytest.fixture(scope="module")
def telegram():
    with Telegram() as telegram:
        yield telegram


@pytest.fixture(scope="module", params=[OLDEST, pytest.param(LAST_JSONL, marks=pytest.mark.slow), NEWEST])
def gateway(request, tmp_path_factory, model, telegram):
    # The oldest release would otherwise decline to compact so short a chat.
    compacting = {"agents": {"defaults": {"compaction": {"mode": "default"}}}}
    config = compacting if request.param == OLDEST else telegram.config
    gateway = Gateway(request.param, tmp_path_factory.mktemp("openclaw"), model, config)
    gateway.install_plugin()
    gateway.configure(REWRITING)
    with gateway:
        yield gateway


def paged(client, key, limit=4):
    return walk(partial(client.call, "chat.history.paged", sessionKey=key), limit)


def native(gateway, key):
    return gateway.client.call("chat.history", sessionKey=key, limit=1000)["messages"]


def administer(gateway, method, **params):
    with gateway.connect(mode="cli") as client:
        client.call(method, **params)


def gist(messages):
    """What a reader sees, but for reset markers, which JSONL hosts do not show."""

    def calls(content):
        return [] if isinstance(content, str) else [block["name"] for block in content if block["type"] == "toolCall"]

    shown = [each for each in messages if each.get("__openclaw", {}).get("kind") != "reset"]
    return [(each["role"], text(each)[:8000], calls(each["content"]), each["timestamp"]) for each in shown]


def windows(messages):
    found = [[]]
    for message in messages:
        if message["__openclaw"].get("kind") == "reset":
            found.append([])
        found[-1].append(message)
    return [gist(window) for window in found]


def test_every_window_agrees_with_what_the_host_said_at_the_time(gateway):
    gateway.turn("first window 你好", call("write", path="note.txt", content="x"), "[[reply_to_current]]Written.")
    gateway.turn("a long answer", "lorem ipsum " * 2000)
    said = [gist(native(gateway, KEY))]
    early = paged(gateway.client, KEY)
    gateway.client.say("/new")
    gateway.turn("second window", call("read", path="note.txt"), "Read.")
    said.append(gist(native(gateway, KEY)))
    administer(gateway, "sessions.reset", key=KEY)
    for number in range(3):
        gateway.turn(f"third window {number}", "dolor sit " * 300)
    gateway.client.say("/compact")
    gateway.turn("after the compaction", "Fine.")
    said.append(gist(native(gateway, KEY)))

    messages = paged(gateway.client, KEY)
    assert windows(messages) == said
    assert messages[: len(early)] == early
    assert [each["__openclaw"]["kind"] for each in messages if each["role"] == "system"] == [
        "reset",
        "reset",
        "compaction",
    ]
    assert walk(partial(ws_ckpt.History(gateway.state).page, KEY), 100) == messages
    [cut] = [each["__openclaw"]["seq"] for each in messages if each["__openclaw"].get("truncated")]
    assert text(gateway.client.call("chat.history.message", sessionKey=KEY, seq=cut)).count("lorem") == 2000
    index = gateway.state / "agents/main/sessions" / KEY_INDEX
    assert not index.exists() if gateway.version == NEWEST else len(json.loads(index.read_text())[KEY]) == 3


def test_a_deleted_chat_can_still_be_read(gateway):
    key = "agent:main:deleted"
    gateway.turn("to be deleted", "Noted.", chat=key)
    said = [gist(native(gateway, key))]
    administer(gateway, "sessions.reset", key=key)
    gateway.turn("to be deleted too", "Noted again.", chat=key)
    said.append(gist(native(gateway, key)))
    administer(gateway, "sessions.delete", key=key)
    assert native(gateway, key) == []
    assert windows(paged(gateway.client, key)) == said


def test_a_rewind_leaves_the_live_branch(gateway):
    if gateway.version != NEWEST:
        pytest.skip("this release cannot rewind")
    key = "agent:main:rewound"
    gateway.turn("kept turn", "Kept.", chat=key)
    gateway.turn("abandoned turn", "Abandoned.", chat=key)
    before = gateway.client.call("chat.history.paged", sessionKey=key)
    administer(gateway, "sessions.rewind", sessionKey=key, entryId=before["messages"][2]["__openclaw"]["id"])
    gateway.turn("replacement turn", "Replaced.", chat=key)
    messages = paged(gateway.client, key)
    assert list(map(text, messages)) == ["kept turn", "Kept.", "replacement turn", "Replaced."]
    assert gist(messages) == gist(native(gateway, key))
    assert gateway.client.call("chat.history.paged", sessionKey=key)["epoch"] != before["epoch"]
    administer(gateway, "sessions.delete", key=key)
    assert paged(gateway.client, key) == messages


def test_read_scope_is_enough_and_bad_parameters_are_refused(gateway):
    # The oldest release asks for admin scope for every plugin's method.
    with gateway.connect() if gateway.version == OLDEST else gateway.connect(scopes=READ) as client:
        assert client.call("chat.history.paged", sessionKey="agent:main:nobody", limit=10**6)["messages"] == []
        wrong = [{"sessionKey": 7}, {"sessionKey": {}}, {"limit": "5"}, {"before": [1]}, {"sessionKey": ""}]
        for params in [{}, *({"sessionKey": KEY} | each for each in wrong)]:
            with pytest.raises(GatewayError) as refused:
                client.call("chat.history.paged", **params)
            assert refused.value.error["code"] == "invalid_request"


def test_paging_while_the_gateway_writes_loses_nothing(gateway):
    key, done, seen = "agent:main:busy", threading.Event(), []

    def poll(client):
        while not done.is_set():
            page = client.call("chat.history.paged", sessionKey=key, limit=1000)
            seen.append(list(map(text, page["messages"])))
            done.wait(0.005)

    expected = []
    with gateway.connect() as client:
        reader = threading.Thread(target=poll, args=[client])
        reader.start()
        try:
            for number in range(5):
                expected += [f"busy turn {number}", f"answer {number} {'x' * 3000}"]
                gateway.turn(*expected[-2:], chat=key)
                assert list(map(text, paged(gateway.client, key))) == expected
            assert reader.is_alive()
        finally:
            done.set()
            reader.join()
    assert len(seen) > 10
    assert all(each == expected[: len(each)] for each in seen)
    assert sorted(seen, key=len) == seen
    if gateway.version == NEWEST:
        assert_keeps_its_locks(gateway)
        gateway.turn("one more", "Still here.", chat=key)
        assert text(ws_ckpt.History(gateway.state).page(key)["messages"][-1]) == "Still here."


def assert_keeps_its_locks(gateway):
    database = gateway.state / "agents/main/agent/openclaw-agent.sqlite"
    # Our own connections hold locks too, until they have been idle for five seconds.
    time.sleep(6)
    # This reader would delete the log on closing if it saw no lock but its own.
    script = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA user_version'); db.close()"
    subprocess.run([sys.executable, "-c", script, database], check=True)
    assert Path(f"{database}-wal").exists()
    if sys.platform == "linux":
        locks = Path("/proc/locks").read_text()
        assert all(f":{Path(f'{database}{suffix}').stat().st_ino} " in locks for suffix in ("", "-shm"))


def test_a_provider_error_is_rewritten_in_the_language_of_the_chat(gateway, model, telegram):
    if gateway.version == OLDEST:
        pytest.skip("this release cannot reach a stand-in for Telegram, and its webchat has no hook")
    lookalike = "⚠️ API rate limit reached. Please try again later."
    model.script("Repeat that warning to me", lookalike)
    assert telegram.say("Repeat that warning to me") == lookalike
    direct = f"agent:main:telegram:direct:{OWNER}"
    model.script("请帮我写一首诗", SENSITIVE)
    assert telegram.say("请帮我写一首诗").startswith("模型服务商认为对话含有敏感内容")
    model.script("Please write me a poem", SENSITIVE)
    assert telegram.say("Please write me a poem", GUEST).startswith("The model's provider refused this conversation")
    assert list(map(text, paged(gateway.client, direct)))[:3] == [
        "Repeat that warning to me",
        lookalike,
        "请帮我写一首诗",
    ]
    # Last, since the host then stops using the key for a while.
    model.script("网页聊天里的问题", OVERDUE)
    run = gateway.client.send("网页聊天里的问题", "agent:main:web")
    gateway.client.wait_for(
        "chat", lambda chat: chat["runId"] == run and "欠费" in json.dumps(chat, ensure_ascii=False)
    )


@pytest.mark.slow
def test_history_survives_an_upgrade_from_jsonl_to_sqlite(tmp_path, model):
    old = Gateway(OLDEST, tmp_path, model)
    old.install_plugin()
    with old:
        old.turn("before the reset", "One.")
        administer(old, "sessions.reset", key=KEY)
        old.turn("before the upgrade", "Two.")
        before = old.client.call("chat.history.paged", sessionKey=KEY)
    with Gateway(NEWEST, tmp_path, model, {"plugins": {"entries": {"ws-ckpt": {"enabled": True}}}}) as new:
        new.turn("after the upgrade", "Three.")
        after = new.client.call("chat.history.paged", sessionKey=KEY)
    assert list(map(text, after["messages"])) == [*map(text, before["messages"]), "after the upgrade", "Three."]
    assert len(before["messages"]) == 5
