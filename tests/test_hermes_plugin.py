"""The Hermes plugin on the real core, with stubs for Hermes' modules: access, dispatch on threads, and rewinds."""

import fcntl
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import ws_ckpt
from ws_ckpt_hermes import host, plugin

from hosts.hermes import error, output
from hosts.hermes_stub import StubHermes, gateway_config


@pytest.fixture
def hermes(tmp_path, workspace, monkeypatch):
    hermes = StubHermes(tmp_path / "hermes", workspace, monkeypatch)
    yield hermes
    hermes.stop()


@pytest.fixture
def following(hermes):
    (hermes.home / "config.yaml").write_text("plugins:\n  ws-ckpt:\n    followRewind: true\n")
    return hermes


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def fail(*_):
    raise RuntimeError("out of order")


@contextmanager
def store_held(folder):
    with ws_ckpt.Workspace(folder) as workspace, Path(workspace.status().store, "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


# Access


@pytest.mark.parametrize(
    ("admins", "sender", "is_owner"), [(["alice"], "alice", True), (["alice"], "bob", False), ([], "bob", True)]
)
def test_a_gateways_admins_are_the_owners(hermes, admins, sender, is_owner):
    hermes.serve(gateway_config(irc=admins))
    hermes.receive_from(sender)
    # The agent of a group's shared session keeps the id of the first sender.
    hermes.begin(platform="irc", sender_id="alice")
    assert output(hermes.call("list")) if is_owner else "not the owner" in error(hermes.call("list"))


@pytest.mark.parametrize("platform", ["cli", "tui", "acp", "cron", ""])
def test_whoever_runs_hermes_is_the_owner(hermes, platform):
    hermes.begin(platform=platform)
    assert output(hermes.call("list"))


FAULTS = {
    "no agent was found": lambda hermes: setattr(hermes, "agent", None),
    "no gateway was found": lambda hermes: hermes.hooks["pre_gateway_dispatch"](),
    "no settings for the platform 'irc'": lambda hermes: hermes.serve(gateway_config(slack=[])),
    "_chat_type": lambda hermes: delattr(hermes.agent, "_chat_type"),
    "valid_tool_names": lambda hermes: delattr(hermes.agent, "valid_tool_names"),
    "policy_for_source": lambda hermes: delattr(hermes.modules["gateway.slash_access"], "policy_for_source"),
    "get_session_env": lambda hermes: delattr(hermes.modules["gateway.session_context"], "get_session_env"),
    "out of order": lambda hermes: setattr(hermes.modules["tools.terminal_scope"], "terminal_env", fail),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_check_with_no_answer_denies_an_admin_and_says_why(hermes, reason, caplog, monkeypatch):
    monkeypatch.chdir(hermes.workspace)
    hermes.serve(gateway_config(irc=["alice"]))
    hermes.receive_from("alice")
    FAULTS[reason](hermes)
    for _ in range(2):
        hermes.begin(platform="irc")
        refusal = error(hermes.call("list"))
        assert "Hermes did not tell ws-ckpt" in refusal and reason in refusal
    logged = [line for line in caplog.messages if reason in line]
    assert logged and len(logged) == len(set(logged))


def test_the_config_is_left_alone_when_hermes_cannot_tell_who_owns_it(hermes):
    del hermes.modules["hermes_cli.config"].is_managed
    hermes.begin()
    assert "is_managed" in error(hermes.call("config", action="update", key="autoCheckpoint", value=False))
    assert not (hermes.home / "config.yaml").exists()


def test_a_profile_has_its_own_admins(hermes):
    hermes.serve(SimpleNamespace(multiplex_profiles=True, **vars(gateway_config(irc=[]))))
    hermes.add_module("gateway.config", load_gateway_config=lambda: gateway_config(irc=["alice"]))
    hermes.receive_from("bob")
    hermes.begin(platform="irc")
    assert "not the owner" in error(hermes.call("list"))


def test_a_profile_has_its_own_backend(hermes, monkeypatch):
    monkeypatch.setenv("TERMINAL_ENV", "local")
    hermes.terminal["TERMINAL_ENV"] = "ssh"
    hermes.begin()
    assert "ssh backend" in error(hermes.call("checkpoint", id="x"))


def test_a_guests_subagent_is_a_guest(hermes):
    hermes.serve(gateway_config(irc=["alice"]))
    hermes.receive_from("bob")
    hermes.begin(platform="irc")
    hermes.receive_from("alice")
    hermes.agent._delegate_depth, hermes.agent._parent_session_id = 1, "chat"
    hermes.ids = {"session_id": "child", "task_id": "errand"}
    hermes.begin(platform="subagent")
    assert "not the owner" in error(hermes.call("list"))


def test_a_guest_does_not_inherit_an_admins_turn_when_hermes_skips_a_hook(hermes):
    hermes.serve(gateway_config(irc=["alice"]))
    hermes.receive_from("alice")
    hermes.begin(platform="irc")
    hermes.receive_from("bob")
    hermes.fire("pre_tool_call", tool_name="ws-ckpt-list", turn_id="another")
    assert "not the owner" in error(hermes.call("list"))


# Hooks on threads


@pytest.mark.parametrize("ids", [{"session_id": "", "turn_id": ""}, {"session_id": "compressed"}])
def test_a_call_without_the_turns_session_id_is_still_the_turns(hermes, ids):
    hermes.begin()
    hermes.write("made", **ids)
    hermes.end()
    hermes.begin("Undo that")
    output(hermes.call("rollback", target="last_turn"))
    assert names(hermes.workspace) == []


def test_an_edit_during_a_turn_stays_the_users_when_no_agent_is_found(hermes):
    hermes.turn_writing("made")
    agent, hermes.agent = hermes.agent, None
    hermes.begin("Just talk")
    hermes.call("status")
    (hermes.workspace / "mine").write_text("mine")
    hermes.end()
    hermes.agent = agent
    hermes.begin("Undo that")
    output(hermes.call("rollback", target="last_turn"))
    assert names(hermes.workspace) == ["mine"]


def test_a_call_is_told_to_retry_before_hermes_gives_up(hermes):
    hermes.config = {"plugins": {"hook_callback_timeout": 1}}
    hermes.turn_writing("first")
    with store_held(hermes.workspace):
        hermes.begin()
        started = time.monotonic()
        assert "Retry the same call" in hermes.write("second")
        assert 0.5 < time.monotonic() - started < 1
    assert hermes.write("second") is None


@pytest.mark.parametrize(("configured", "seconds"), [(None, 30), (0, None), (-1, 30), ("x", 30), (9000, 600)])
def test_the_time_limit_is_read_as_hermes_reads_it(hermes, configured, seconds):
    hermes.config = {"plugins": {"hook_callback_timeout": configured}}
    assert host.hook_timeout() == seconds


@pytest.mark.parametrize("attribute", ["_delegate_depth", "_session_db", "api_mode", "context_compressor"])
def test_a_release_that_drops_an_attribute_costs_one_log_line_and_undo_still_works(hermes, attribute, caplog):
    delattr(hermes.agent, attribute)
    hermes.turn_writing("made")
    hermes.begin("Undo that")
    output(hermes.call("rollback", target="last_turn"))
    [warning] = caplog.messages
    assert attribute in warning and names(hermes.workspace) == []


def test_a_fault_in_a_hook_is_logged_and_blocks_no_tool(hermes, monkeypatch, caplog):
    hermes.begin()
    monkeypatch.setattr(plugin, "Call", fail)
    assert hermes.write("made") is None
    assert "The hook pre_tool_call failed" in caplog.text


# Rewinds


def three_turns(hermes, platform="cli"):
    """Each turn is three messages long."""
    for name in "abc":
        hermes.turn_writing(name, platform)


def rows(messages, active=1, compacted=0):
    return [message | {"active": active, "compacted": compacted} for message in messages]


def undo(hermes, turns):
    hermes.history, dropped = hermes.history[: -3 * turns], hermes.history[-3 * turns :]
    hermes.database.rows["chat"] = rows(hermes.history) + rows(dropped, active=0)
    hermes.database.sessions["chat"]["rewind_count"] += 1


@pytest.mark.parametrize("restarts", [False, True])
def test_an_undo_is_told_once(hermes, restarts):
    three_turns(hermes)
    undo(hermes, 2)
    if restarts:
        hermes.stop()
        hermes.start()
    notice = hermes.turn_writing("d")
    assert "changed b" in notice and "changed c" in notice and "changed a" not in notice
    hermes.stop()
    hermes.start()
    assert hermes.begin() == ""
    assert names(hermes.workspace) == ["a", "b", "c", "d"]


def test_an_undo_is_found_after_compression_has_changed_the_session_id(following):
    three_turns(following)
    undo(following, 1)
    following.database.sessions["chat"]["end_reason"] = "compression"
    following.database.sessions["child"] = {"parent_session_id": "chat", "rewind_count": 0}
    following.database.rows["child"], following.history, following.ids["session_id"] = [], [], "child"
    following.begin()
    assert names(following.workspace) == ["a", "b"]


@pytest.mark.parametrize(("turns_kept", "left"), [(2, ["a", "b"]), (1, ["a"]), (0, [])])
def test_a_retry_leaves_no_trace_in_the_database(following, turns_kept, left):
    three_turns(following)
    del following.history[3 * turns_kept :]
    following.begin(f"Write {'abc'[turns_kept]}")
    assert names(following.workspace) == left


def test_compression_is_no_rewind_though_it_flags_copied_rows_as_undone(following):
    three_turns(following)
    first, last = following.history[:6], following.history[6:]
    following.history = [*first[:1], {"role": "assistant", "content": "A summary"}]
    stored = rows(first, active=0, compacted=1) + rows(last, active=0) + rows(last, active=0, compacted=1)
    following.database.rows["chat"] = stored + rows(following.history)
    following.database.sessions["chat"]["rewind_count"] = 1
    assert following.begin("Write b") == ""
    assert names(following.workspace) == ["a", "b", "c"]


@pytest.mark.parametrize(("platform", "prompt"), [("cli", "Go on"), ("acp", "Write a"), ("api_server", "Write a")])
def test_a_history_that_was_lost_or_cleared_is_no_rewind(following, platform, prompt):
    three_turns(following, platform)
    following.history.clear()
    assert following.begin(prompt, platform) == ""
    assert names(following.workspace) == ["a", "b", "c"]


def test_a_call_id_that_a_kept_turn_has_too_undoes_neither(following):
    for name in "ab":
        following.turn_writing(name, call_id="call_0")
    undo(following, 1)
    following.begin()
    assert names(following.workspace) == ["a", "b"]


def test_no_tool_runs_until_the_files_have_followed(following):
    three_turns(following)
    undo(following, 1)
    following.config = {"plugins": {"hook_callback_timeout": 0.3}}
    with store_held(following.workspace):
        for _ in range(2):
            following.begin()
            assert "rewind" in following.fire("pre_tool_call", tool_name="read_file")["message"]
    following.config = {}
    following.begin()
    assert following.fire("pre_tool_call", tool_name="read_file") is None
    assert names(following.workspace) == ["a", "b"]
