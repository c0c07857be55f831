"""ws-ckpt's interfaces, behind the one shape that the sections time."""

import functools
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from doors import COMMANDS, NODE_PROJECT, ROOT

DRIVERS = Path(__file__).parent / "drivers"


class Unavailable(Exception):
    """Why a tool cannot run on this machine or tree."""


class Tool:
    """Snapshots `folder`, with its own state in `home`. Each operation leaves the time that it took in `ms`.

    `checkpoint()` returns an id. `rollback(id)` saves the present state first. A tool may also have `diff(old, new)`,
    which counts changes, `undo(id)`, `list()`, and `restore(id)` for a tree that was wholly deleted.
    """

    exact = True
    """Whether a rollback puts all of a turn back, which the benchmark then checks."""

    def __init__(self, folder: Path, home: Path):
        self.folder, self.home, self.ms = folder, home, 0.0
        self.env = {**os.environ, "WS_CKPT_HOME": str(home)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        pass

    def run(self, *commands: list) -> str:
        """Times the commands together, and returns the last one's output."""
        started = time.perf_counter()
        for command in commands:
            done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, check=False)
            assert done.returncode == 0, (command, done.stderr)
        self.ms = (time.perf_counter() - started) * 1e3
        return done.stdout.strip()

    def first_snapshot(self):
        return self.checkpoint()

    def store_megabytes(self) -> float:
        return megabytes_on_disk(self.home)


def megabytes_on_disk(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * 1024 / 1e6


class Driven(Tool):
    """Lives in a process that stays. It reads `["name", ...args]` lines and answers each with `[ms, value]`."""

    def start(self, command: list, cwd: Path):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = subprocess.Popen(command, cwd=cwd, env=self.env, **pipes)
        self.call("ready")

    def call(self, *request):
        print(json.dumps(request, default=str), file=self.process.stdin)
        self.ms, value = json.loads(self.process.stdout.readline())
        return value

    def close(self):
        self.process.communicate()

    def megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6

    def cpu_ms(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6


class Handle(Driven):
    """An open `Workspace`."""

    def __init__(self, folder, home):
        super().__init__(folder, home)
        self.start(self.command(), NODE_PROJECT if NODE_PROJECT.exists() else ROOT)
        self.bare_megabytes = self.megabytes("VmRSS")
        self.call("open", folder)

    def checkpoint(self):
        return self.call("checkpoint")

    def diff(self, old, new):
        return self.call("diff", old, new)

    def rollback(self, target):
        self.call("rollback", target)

    restore = rollback

    def undo(self, snapshot):
        self.call("undo", snapshot)

    def redo(self):
        self.call("redo")

    def log(self, path):
        return self.call("log", path)

    def list(self):
        self.call("list")

    def reopen(self):
        """Times a new handle up to its first answer, since opening alone reads nothing."""
        self.call("close")
        self.call("open", self.folder)
        opening = self.ms
        self.list()
        self.ms += opening


@functools.cache
def rust_example(name: str) -> Path:
    build = ["cargo", "build", "--release", "--locked", "-p", "ws-ckpt", "--example", name, "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


class Rust(Handle):
    def command(self):
        return [rust_example("timed")]


class Python(Handle):
    def command(self):
        return [sys.executable, DRIVERS / "python_package.py"]


class Node(Handle):
    def command(self):
        return ["node", DRIVERS / "node_package.mjs"]


class NativeCommand(Tool):
    """A new process for each operation."""

    program = COMMANDS["native"]

    def ws_ckpt(self, *args):
        return json.loads(self.run([self.program, "--format", "json", "-w", self.folder, *args]))

    def checkpoint(self):
        made = self.ws_ckpt("checkpoint", "--if-changed")
        return made and made["id"]

    def diff(self, old, new):
        return len(self.ws_ckpt("diff", "-f", old, "-t", new))

    def rollback(self, target):
        self.ws_ckpt("rollback", "-s", target)

    restore = rollback

    def undo(self, snapshot):
        self.ws_ckpt("undo", "-s", snapshot)

    def redo(self):
        self.ws_ckpt("redo")

    def log(self, path):
        return len(self.ws_ckpt("log", path))

    def list(self):
        self.ws_ckpt("list", "--limit", "10")


class PipCommand(NativeCommand):
    program = COMMANDS["pip"]
    bare_interpreter = (sys.executable, "-c", "")


class NpmCommand(NativeCommand):
    program = COMMANDS["npm"]
    bare_interpreter = ("env", "node", "-e", "")
