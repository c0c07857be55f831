"""The two ways in which a person at the machine talks to Hermes: its prompt on a terminal, and an editor."""

import itertools
import json
import os
import pty
import queue
import re
import select
import subprocess
import termios
import threading
import time
from pathlib import Path

from .model import Json, Model, Step, Turn

TIMEOUT = 60


class Repl:
    """Types at Hermes' prompt, through a pseudo-terminal."""

    def __init__(self, command: list[str | Path], env: dict[str, str], folder: Path, model: Model) -> None:
        self.model, self.screen = model, ""
        self.terminal, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        env = env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.process = subprocess.Popen(command, env=env, cwd=folder, start_new_session=True, **streams)
        os.close(theirs)

    def wait_for(self, pattern: str) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not re.search(pattern, self.screen):
            assert time.monotonic() < deadline, self.screen[-3000:]
            if select.select([self.terminal], [], [], 0.2)[0]:
                self.screen += os.read(self.terminal, 65536).decode(errors="replace")

    def say(self, text: str, until: str) -> None:
        """Types a line once the prompt is idle, and waits for output that matches `until`."""
        # A line that is typed while a turn is ending would be queued or taken for an interruption.
        while select.select([self.terminal], [], [], 1)[0]:
            os.read(self.terminal, 65536)
        self.screen = ""
        # Ctrl-U clears the line, which /undo fills with the dropped message.
        os.write(self.terminal, b"\x15" + text.encode())
        # An Enter that comes with the text is taken for part of a paste.
        time.sleep(0.3)
        os.write(self.terminal, b"\r")
        self.wait_for(until)

    def turn(self, message: str, *steps: Step) -> Turn:
        turn = self.model.script(message, *steps, "All done.")
        self.say(message, "All done")
        return turn

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


class Editor:
    """A client of the Agent Client Protocol, which is JSON-RPC on standard input and output. It allows every edit."""

    def __init__(self, command: list[str | Path], env: dict[str, str], folder: Path, model: Model) -> None:
        self.model, self.ids = model, itertools.count(1)
        self.answers: queue.Queue[Json] = queue.Queue()
        self.process = subprocess.Popen(
            command, env=env, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        threading.Thread(target=self._read, daemon=True).start()

    def request(self, method: str, **params: object) -> Json:
        self._send(id=next(self.ids), method=method, params=params)
        answer = self.answers.get(timeout=TIMEOUT)
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, folder: Path) -> str:
        return self.request("session/new", cwd=str(folder), mcpServers=[])["sessionId"]

    def say(self, session: str, text: str) -> None:
        self.request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])

    def turn(self, session: str, message: str, *steps: Step) -> Turn:
        turn = self.model.script(message, *steps)
        self.say(session, message)
        return turn

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def _send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def _read(self) -> None:
        for message in map(json.loads, self.process.stdout):
            if "method" not in message:
                self.answers.put(message)
            elif message["method"] == "session/request_permission":
                self._send(id=message["id"], result={"outcome": {"outcome": "selected", "optionId": "allow_once"}})
        self.answers.put({"error": "Hermes has exited"})
