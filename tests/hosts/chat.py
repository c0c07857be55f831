"""One chat with an OpenClaw agent that has the plugin, as its user and the store see it."""

import fcntl
import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from doors import COMMANDS, Cli

from .gateway import Gateway
from .model import Step, Turn, call
from .releases import OLDEST

numbers = itertools.count(1)


def agents(version: str, **entries: dict[str, Any]) -> dict[str, Any]:
    """The configuration for these agents besides `main`, in the form that the release takes."""
    entries = {"main": {"default": True}} | entries
    if version == OLDEST:
        return {"agents": {"list": [{"id": name} | entry for name, entry in entries.items()]}}
    # Among several agents, `main` would otherwise get `workspace-main`.
    entries["main"]["workspace"] = "~/.openclaw/workspace"
    return {"agents": {"entries": entries}}


def eventually(condition: Callable[[], Any], seconds: float = 30) -> Any:
    """For what the plugin finishes after the host has answered."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


class Chat:
    def __init__(self, gateway: Gateway, agent: str = "main", name: str = "main") -> None:
        self.gateway, self.key = gateway, f"agent:{agent}:{name}"
        self.workspace: Path = gateway.workspace if agent == "main" else gateway.state / f"workspace-{agent}"

    def turn(self, message: str, *steps: Step) -> Turn:
        return self.gateway.turn(message, *steps, chat=self.key)

    def write(self, path: str, content: str, message: str | None = None) -> Turn:
        turn = self.turn(message or f"Write {content} to {path}", call("write", path=path, content=content))
        assert "Successfully wrote" in turn.results[0]
        return turn

    def tool(self, name: str, /, **arguments: object) -> str:
        """What the model is given when it calls `ws-ckpt-<name>` in a turn of its own."""
        [result] = self.turn(f"Request {next(numbers)}.", call(f"ws-ckpt-{name}", **arguments)).results
        return result

    def new(self) -> None:
        self.gateway.client.say("/new", self.key)

    def call(self, method: str, /, **params: object) -> dict[str, Any]:
        """Calls a gateway method for this chat, as an admin."""
        return self.gateway.client.call(method, sessionKey=self.key, **params)

    def message_ids(self) -> list[str]:
        """The ids of the user's messages on the active branch, since the latest reset."""
        return [each["__openclaw"]["id"] for each in self.call("chat.history")["messages"] if each["role"] == "user"]

    def active_leaf(self) -> str:
        return next(each["leafEntryId"] for each in self.call("sessions.branches.list")["branches"] if each["active"])

    def settle(self) -> None:
        """Waits for the snapshots that a turn leaves running, which would take what a test writes for its work."""
        # This method queues behind them.
        self.gateway.client.call("ws-ckpt.timeline", sessionKey=self.key, until=1)

    def read(self, path: str) -> str | None:
        file = self.workspace / path
        return file.read_text() if file.exists() else None

    def ws_ckpt(self, *arguments: object) -> Any:
        """Runs the command line on this workspace and the gateway's stores."""
        env = os.environ | {"WS_CKPT_HOME": self.gateway.env["WS_CKPT_HOME"]}
        return Cli(COMMANDS["native"], self.gateway.home).json("-w", self.workspace, *arguments, env=env)

    @contextmanager
    def store_held(self) -> Iterator[None]:
        """Keeps every snapshot of the workspace waiting, as a long one would."""
        with (Path(self.ws_ckpt("status")["store"]) / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def snapshots(self) -> list[dict[str, Any]]:
        return [{"id": each["id"], **each["meta"]} for each in self.ws_ckpt("list")]

    def turn_end(self, message: str) -> dict[str, Any]:
        """The snapshot that ended the turn with this message."""

        def ends() -> list[dict[str, Any]]:
            found = [each for each in self.snapshots() if each["message"] == message]
            return [each for each in found if each["metadata"]["event"] == "turn_end"]

        return eventually(ends)[-1]
