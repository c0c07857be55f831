"""A scratch home, and an agent in it whose hooks are played by hand around commands that really run."""

import itertools
import shutil
import subprocess

import pytest
from ws_ckpt._native import Agent, Call, Chat

from trees import write

from .commands import FILES, SET_UP


class Player:
    def __init__(self, home, workspace):
        self.home, self.workspace, self.runs = home, workspace, itertools.count()
        self.agent = Agent(home / ".hermes", 60)

    def begin(self, message):
        self.chat = Chat("chat", self.workspace, run=str(next(self.runs)))
        self.agent.begin_turn(self.chat, message)

    def run(self, command, directory=None):
        """One step. The shell stands in `directory`, where earlier commands have left it."""
        call = Call("terminal", {"command": command})
        assert self.agent.before_tool(self.chat, call) is None
        subprocess.run(["bash", "-c", command], cwd=directory or self.workspace, capture_output=True, check=False)
        self.agent.after_tool(self.chat, call)

    def turn(self, command):
        self.begin("Do it")
        self.run(command)
        self.agent.end_turn(self.chat)

    def roll_back(self, target="last_turn"):
        """The error code, if any, and the reply."""
        self.begin("Undo that")
        access = {"owner": True, "fileTools": True}
        return self.agent.call_tool(self.chat, "ws-ckpt-rollback", {"target": target}, access)


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path.resolve() / "home"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    write(home, FILES)
    subprocess.run(["bash", "-ec", SET_UP], check=True)
    return home


@pytest.fixture(scope="session")
def programs():
    """The folders of the real Python and Node. A version manager's shims would look for them in the scratch home."""
    python = subprocess.check_output(["python3", "-c", "import sys; print(sys.executable)"], text=True)
    node = subprocess.check_output([shutil.which("node"), "-p", "process.execPath"], text=True)
    return ":".join(path.strip().rpartition("/")[0] for path in (python, node))


@pytest.fixture
def player(programs, home, monkeypatch):
    monkeypatch.setenv("PATH", programs, prepend=":")
    player = Player(home, home / "notes")
    yield player
    player.agent.close()
