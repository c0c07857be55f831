"""Stand-ins for the modules of a Hermes after 0.19, for quick tests of the plugin on the real core."""

import contextvars
import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import ws_ckpt_hermes
from ws_ckpt_hermes import host


@dataclass(frozen=True)
class Platform:
    value: str


class Database:
    def __init__(self):
        self.sessions = {"chat": {"rewind_count": 0}}
        self.rows = {"chat": []}

    def get_session(self, session):
        return self.sessions.get(session)

    def get_messages(self, session, include_inactive):
        assert include_inactive
        return self.rows[session]


def gateway_config(**admins):
    """The config of a gateway whose platforms, named by the keywords, have these admins."""
    platforms = {Platform(name): SimpleNamespace(enabled=True, admins=each) for name, each in admins.items()}
    return SimpleNamespace(platforms=platforms)


def policy_for_source(config, source):
    admins = config.platforms[source.platform].admins
    return SimpleNamespace(is_admin=lambda user: not admins or user in admins)


class StubHermes:
    """Loads the plugin, and fires each hook on a new thread in a copied context. `modules` may be edited."""

    def __init__(self, home: Path, workspace: Path, monkeypatch):
        self.home, self.workspace, self.monkeypatch = home, workspace, monkeypatch
        self.config, self.session_values, self.terminal = {}, {}, {"TERMINAL_CWD": str(workspace)}
        self.database, self.history = Database(), []
        self.ids = {"session_id": "chat", "task_id": "task"}
        self.agent = SimpleNamespace(
            valid_tool_names={"write_file"},
            _delegate_depth=0,
            _chat_type="dm",
            _session_db=self.database,
            api_mode="chat_completions",
            context_compressor=SimpleNamespace(context_length=200_000),
        )
        functions = {
            "hermes_constants": {"get_hermes_home": lambda: home},
            "hermes_cli.config": {"load_config": lambda: self.config, "is_managed": lambda: False},
            "toolsets": {"TOOLSETS": {"hermes-acp": {"includes": []}}},
            "agent.subagent_lifecycle": {"get_active_subagent_parent": lambda: self.agent},
            "tools.skill_provenance": {"is_background_review": lambda: False},
            "tools.terminal_scope": {"terminal_env": lambda name, default: self.terminal.get(name, default)},
            "gateway.session_context": {"get_session_env": lambda name: self.session_values.get(name, "")},
            "gateway.slash_access": {"policy_for_source": policy_for_source},
        }
        self.modules = {}
        for name, attributes in functions.items():
            self.add_module(name, **attributes)
        monkeypatch.setattr(host, "_logged", set())
        monkeypatch.setattr(host, "_absent_modules", set())
        home.mkdir()
        self.hooks, self.tools = {}, {}
        self.start()

    def add_module(self, name, **attributes):
        self.modules[name] = SimpleNamespace(**attributes)
        self.monkeypatch.setitem(sys.modules, name, self.modules[name])

    def start(self):
        """Loads the plugin afresh, as a new process would."""
        self.monkeypatch.setattr(ws_ckpt_hermes.atexit, "register", lambda close: setattr(self, "stop", close))
        ws_ckpt_hermes.register(self)

    def register_hook(self, name, callback):
        self.hooks[name] = callback

    def register_tool(self, name, handler, **_):
        self.tools[name] = handler

    def fire(self, hook, **arguments):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(contextvars.copy_context().run, self.hooks[hook], **self.ids | arguments).result()

    def serve(self, config):
        self.hooks["pre_gateway_dispatch"](gateway=SimpleNamespace(config=config))

    def receive_from(self, sender):
        self.session_values |= {"HERMES_SESSION_PLATFORM": "irc", "HERMES_SESSION_USER_ID": sender}

    def begin(self, prompt="Hello", platform="cli", **arguments):
        """Begins a turn, and returns the notice for the model."""
        self.ids["turn_id"] = uuid.uuid4().hex
        self.history.append({"role": "user", "content": prompt})
        arguments |= {"user_message": prompt, "conversation_history": list(self.history), "platform": platform}
        return (self.fire("pre_llm_call", **arguments) or {}).get("context", "")

    def write(self, name, call_id=None, **ids):
        """Plays a call of `write_file`, and returns the reason if it was blocked."""
        call_id = call_id or uuid.uuid4().hex
        call = {"tool_name": "write_file", "args": {"path": name}, "tool_call_id": call_id, **ids}
        self.history.append({"role": "assistant", "content": None, "tool_calls": [{"id": call_id}]})
        if blocked := self.fire("pre_tool_call", **call):
            return blocked["message"]
        (self.workspace / name).write_text("the agent's")
        self.fire("post_tool_call", result="{}", **call)
        return None

    def end(self):
        self.history.append({"role": "assistant", "content": "Done."})
        self.fire("on_session_end")
        # A hook waits only briefly for its snapshot, and a tool's call waits for all that is queued.
        self.call("status")

    def turn_writing(self, name, platform="cli", call_id=None):
        notice = self.begin(f"Write {name}", platform)
        assert self.write(name, call_id) is None
        self.end()
        return notice

    def call(self, tool, **arguments):
        """Calls one of our tools, and returns the JSON text that the model gets."""
        result = self.tools[f"ws-ckpt-{tool}"](arguments, session_id=self.ids["session_id"])
        assert "success" in json.loads(result)
        return result
