"""A real Hermes in a scratch home, with a scripted model and the plugin as `make dist` packed it.

hermes = Hermes(NEWEST, tmp_path, model)
with hermes.gateway() as gateway:
    gateway.turn("Make a note", call("write_file", path="a", content="x"))
"""

import functools
import json
import os
import queue
import re
import shutil
import signal
import socketserver
import subprocess
import sys
import threading
import time
import venv
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .cache import REPO, cached
from .hermes_clients import Editor, Repl
from .model import Model, Step, Turn

HERE = Path(__file__).resolve().parent
OLDEST = "0.13.0"
NEWEST = "0.19.0"
TIMEOUT = 60

CONFIG = """\
# A comment that has to stay.
model: {{provider: custom, default: mock, base_url: "{url}", api_key: none, context_length: 200000}}
security: {{tirith_enabled: false, allow_lazy_installs: false}}
model_catalog: {{enabled: false}}
agent: {{api_max_retries: 1}}
approvals: {{mode: "off", destructive_slash_confirm: false}}
# A chat is still busy just after its reply, when the next message would interrupt it.
display: {{tool_progress: "off", busy_input_mode: queue}}
session_reset: {{mode: none}}
# Hermes itself drops the comments when it first sets one of these.
onboarding: {{seen: {{profile_build_offered: true, busy_input_prompt: true, tool_progress_prompt: true}}}}
skills: {{creation_nudge_interval: 0}}
memory: {{nudge_interval: {reviews}}}
"""


def release(version: str) -> Path:
    """The virtual environment of a Hermes release, installed on first use. It has no package of ours."""

    def install(folder: Path) -> None:
        venv.create(folder, with_pip=True)
        install_pinned(folder / "bin/python", version, "hermes-agent")

    return cached(f"hermes-{version}", install)


def acp_library(version: str) -> Path:
    """A folder with the one package that `hermes acp` needs beyond the release's own."""

    def install(folder: Path) -> None:
        install_pinned(
            release(version) / "bin/python", version, "--no-deps", "--target", folder, "agent-client-protocol"
        )

    return cached(f"acp-for-hermes-{version}", install)


def install_pinned(python: Path, version: str, *arguments: str | Path) -> None:
    """Every version is pinned, so that another project's release cannot break the tests."""
    pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--constraint", HERE / f"hermes-{version}.constraints.txt", *arguments], check=True)


@functools.cache
def with_plugin(version: str) -> Path:
    """An environment that has the release's packages and ours: the wheels, or after `make dev` the checkout."""
    folder = REPO / f"build/hermes-{version}"
    venv.create(folder, clear=True, symlinks=True)
    [site], [theirs] = (root.glob("lib/*/site-packages") for root in (folder, release(version)))
    (site / "hermes.pth").write_text(f"{theirs}\n")
    pip = [sys.executable, "-m", "pip", "--python", folder, "install", "--quiet", "--disable-pip-version-check"]
    if (REPO / "build/.installed").exists():
        subprocess.run([*pip, "--no-index", *(REPO / "dist").glob("*.whl")], check=True)
    else:
        subprocess.run([*pip, "--no-deps", "--editable", REPO / "hermes-plugin"], check=True)
        (site / "checkout.pth").write_text(f"{REPO / 'bindings-python/python'}\n")
    script = (release(version) / "bin/hermes").read_text().partition("\n")[2]
    (folder / "bin/hermes").write_text(f"#!{folder}/bin/python\n{script}")
    (folder / "bin/hermes").chmod(0o755)
    return folder


class Hermes:
    """With `pip=False`, Hermes' Python lacks the plugin. With `reviews`, a background review follows each turn."""

    def __init__(self, version: str, home: Path, model: Model, *, pip: bool = True, reviews: bool = False) -> None:
        self.version, self.home, self.model = version, home.resolve(), model
        self.state = self.home / ".hermes"
        self.workspace = self.home / "project"
        self.config_file = self.state / "config.yaml"
        self.bin = (with_plugin if pip else release)(version) / "bin"
        self.session: str | None = None
        self.env = {
            "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "WS_CKPT_HOME": os.environ["WS_CKPT_HOME"],
            "LANG": "C.UTF-8",
            "NO_COLOR": "1",
            "DO_NOT_TRACK": "1",
            # Hermes has no switch for some look-ups, so they go to the model's server and fail there.
            **dict.fromkeys(["http_proxy", "https_proxy"], model.origin),
            "no_proxy": "127.0.0.1",
        }
        self.state.mkdir(parents=True)
        self.workspace.mkdir()
        # A fresh answer is the only switch for the update check.
        (self.state / ".update_check").write_text(json.dumps({"ts": time.time(), "behind": 0, "ver": version}))
        self.config_file.write_text(CONFIG.format(url=model.url, reviews=int(reviews)))

    def configure(self, yaml: str) -> None:
        self.config_file.write_text(self.config_file.read_text() + yaml)

    def patch_in_newer_dispatch(self) -> None:
        """From now on hooks run as in the releases after 0.19: on a thread, in a copied context, with a time limit."""
        assert self.version == NEWEST
        self.env["PYTHONPATH"] = str(shutil.copytree(HERE / "newer_hermes", self.home / "patches"))

    @property
    def log(self) -> str:
        return (self.state / "logs/agent.log").read_text()

    def command(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": TIMEOUT}
        return subprocess.run(
            [self.bin / "hermes", *arguments], env=self.env, cwd=self.workspace, check=False, **options
        )

    def turn(self, message: str, *steps: Step, flags: tuple[str | Path, ...] = ()) -> Turn:
        """Plays one quiet turn in a process of its own, started in the workspace. It resumes `self.session`."""
        turn = self.model.script(message, *steps)
        resume = ["--resume", self.session] if self.session else []
        self.last = self.command("chat", "-Q", "-q", message, *resume, *flags)
        assert turn.requests, self.last.stdout + self.last.stderr
        [self.session] = re.findall(r"session_id: (\S+)", self.last.stderr)
        return turn

    @contextmanager
    def repl(self) -> Iterator[Repl]:
        """Runs `hermes chat` on a terminal, in the workspace."""
        flags = [] if self.version == OLDEST else ["--cli"]
        with closing(Repl([self.bin / "hermes", "chat", *flags], self.env, self.workspace, self.model)) as repl:
            repl.wait_for("Welcome to Hermes")
            yield repl

    @contextmanager
    def editor(self, launched_in: Path) -> Iterator[Editor]:
        """Runs `hermes acp`, as an editor does."""
        env = self.env | {"PYTHONPATH": str(acp_library(self.version))}
        with closing(Editor([self.bin / "hermes", "acp"], env, launched_in, self.model)) as editor:
            editor.request("initialize", protocolVersion=1, clientCapabilities={})
            yield editor

    @contextmanager
    def gateway(self, *, stops_cleanly: bool = False) -> Iterator["Irc"]:
        """Runs the gateway, whose only platform is an IRC server of ours.

        Killing it is quicker than a clean stop, but the next gateway then resumes its chats by itself.
        """
        irc = Irc(self.model)
        threading.Thread(target=irc.serve_forever, daemon=True).start()
        platform = {"SERVER": "127.0.0.1", "PORT": str(irc.server_address[1]), "USE_TLS": "false"}
        platform |= {"CHANNEL": "#room", "NICKNAME": "hermes", "ALLOWED_USERS": "alice,bob"}
        env = self.env | {f"IRC_{name}": value for name, value in platform.items()}
        if self.version == OLDEST:
            # Its wheel has the IRC adapter, but not the manifest that makes it load.
            [adapter] = release(OLDEST).glob("lib/*/site-packages/plugins/platforms/irc")
            copy = shutil.copytree(adapter, self.home / "bundled/platforms/irc")
            (copy / "plugin.yaml").write_text("name: irc-platform\nkind: platform\n")
            env["HERMES_BUNDLED_PLUGINS"] = str(self.home / "bundled")
        output = self.home / "gateway.log"
        with output.open("w") as log:
            process = subprocess.Popen(
                [self.bin / "hermes", "gateway", "run"],
                env=env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            deadline = time.monotonic() + TIMEOUT
            while not irc.joined.wait(0.2):
                assert process.poll() is None and time.monotonic() < deadline, output.read_text()
            yield irc
            if stops_cleanly:
                process.send_signal(signal.SIGINT)
                process.wait(TIMEOUT)
        finally:
            process.kill()
            process.wait()
            irc.shutdown()
            irc.server_close()


class Irc(socketserver.ThreadingTCPServer):
    """Just enough of a server for private messages to one client."""

    daemon_threads = True

    def __init__(self, model: Model) -> None:
        super().__init__(("127.0.0.1", 0), IrcConnection)
        self.model = model
        self.joined = threading.Event()
        self.replies: dict[str, queue.Queue[str]] = {"alice": queue.Queue(), "bob": queue.Queue()}

    def send(self, line: str) -> None:
        self.client.sendall(f"{line}\r\n".encode())

    def say(self, text: str, until: str, sender: str = "alice") -> None:
        """Sends a message, and waits for a reply that matches `until`."""
        self.send(f":{sender}!{sender}@localhost PRIVMSG hermes :{text}")
        self.wait_for(until, sender)

    def wait_for(self, reply: str, to: str = "alice") -> None:
        while not re.search(reply, self.replies[to].get(timeout=TIMEOUT)):
            pass

    def turn(self, message: str, *steps: Step, sender: str = "alice") -> Turn:
        turn = self.model.script(message, *steps, "All done.")
        self.say(message, "All done", sender)
        return turn


class IrcConnection(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        self.server.client = self.request
        for line in self.rfile:
            verb, _, rest = line.decode().strip().partition(" ")
            if verb == "USER":
                self.server.send(":localhost 001 hermes :Welcome")
            elif verb == "JOIN":
                self.server.joined.set()
            elif verb == "PRIVMSG":
                target, _, text = rest.partition(" :")
                self.server.replies.get(target, queue.Queue()).put(text)


def output(result: str) -> str:
    """The text of one of our tools' results, which must be a success."""
    parsed, _ = json.JSONDecoder().raw_decode(result)
    assert parsed["success"], parsed
    return parsed["output"]


def error(result: str) -> str:
    parsed, _ = json.JSONDecoder().raw_decode(result)
    assert not parsed["success"], parsed
    return parsed["error"]
