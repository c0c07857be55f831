"""Rewinds, incognito chats, working directories and access, on one gateway of the newest release.

The installed plugin is wrapped by `hosts/newer_openclaw.mjs`. That changes nothing, but in the tests that ask for
`session_reader`: there it takes the synchronous `getSessionEntry` away at run time, as releases from 2027 do.
"""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest

from hosts.chat import Chat, agents, eventually, numbers
from hosts.client import READ, GatewayError
from hosts.gateway import Gateway
from hosts.model import Model, call
from hosts.releases import LAST_JSONL, NEWEST, OLDEST
from trees import write

DROPPED = "the files still have the changes of the turns that were dropped"
NOTES = "one\n\n\n\n\n\n\nend\n"
AGENTS = {
    "coder": {"cwd": "~/code/app"},
    "confined": {"cwd": "~/code/held", "tools": {"fs": {"workspaceOnly": True}, "deny": ["exec"]}},
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Model() as model:
        gateway = Gateway(NEWEST, tmp_path_factory.mktemp("openclaw"), model, agents(NEWEST, **AGENTS))
        gateway.install_plugin()
        gateway.configure({"plugins": {"entries": {"ws-ckpt": {"config": {"messageRewrite": {"errorMessage": True}}}}}})
        entry = gateway.state / "extensions/ws-ckpt/dist/index.js"
        entry.rename(entry.with_name("unpatched.js"))
        shutil.copy(Path(__file__).parent / "hosts/newer_openclaw.mjs", entry)
        with gateway:
            yield gateway


@pytest.fixture
def chat(gateway):
    """A chat of its own for each test. They share a workspace, where each keeps to a folder."""
    return Story(gateway, name=f"story{next(numbers)}")


@pytest.fixture
def follow_rewind(gateway):
    switches = gateway.state / "ws-ckpt/plugin-state.json"
    write(switches.parent, {switches.name: '{"followRewind": true}'})
    yield
    switches.unlink()


@pytest.fixture
def session_reader(gateway):
    choice = gateway.home / "session-reader"
    yield choice.write_text
    choice.unlink(missing_ok=True)


class Story(Chat):
    """A chat whose three turns write a note, change it and add a file."""

    BEFORE_SECOND = (NOTES, None)
    AT_END = (NOTES.replace("one", "two"), "3")

    @property
    def folder(self):
        return self.key.rpartition(":")[2]

    @property
    def files(self):
        return self.read(f"{self.folder}/notes.md"), self.read(f"{self.folder}/third.txt")

    def play(self):
        """Returns the ids of the three messages."""
        self.write(f"{self.folder}/notes.md", NOTES, "The first request")
        self.write(f"{self.folder}/notes.md", self.AT_END[0], "The second request")
        self.write(f"{self.folder}/third.txt", "3", "The third request")
        self.settle()
        return self.message_ids()[-3:]

    def edit_by_hand(self, old, new):
        notes = self.workspace / self.folder / "notes.md"
        notes.write_text(notes.read_text().replace(old, new))

    def remembered(self):
        """Which of the three turns the model's next request holds."""
        prompt = self.turn("What now?").prompt
        return [name for name in ("first", "second", "third") if f"The {name} request" in prompt]

    def take_back(self, rewound):
        return self.gateway.client.call(rewound["takeBack"]["method"], **rewound["takeBack"]["params"])

    def refusal(self, **params):
        with pytest.raises(GatewayError) as refused:
            self.call("ws-ckpt.rewind", **params)
        return refused.value.error["details"]["code"], str(refused.value)


def test_rewind_both_keeps_a_hand_edit_and_can_be_taken_back(chat):
    ids = chat.play()
    chat.edit_by_hand("end", "mine")
    preview = chat.call("ws-ckpt.rewind", entryId=ids[1], preview=True)
    assert sorted(Path(each["path"]).name for each in preview["changes"]) == ["notes.md", "third.txt"]
    assert (chat.files[1], chat.message_ids()) == ("3", ids)

    rewound = chat.call("ws-ckpt.rewind", entryId=ids[1], expect=preview["plan"])
    assert rewound["editorText"] == "The second request"
    assert chat.files == (NOTES.replace("end", "mine"), None)
    turn = chat.turn("And now?")
    assert "The first request" in turn.prompt
    assert not any(text in turn.prompt for text in ("The second request", "The third request", DROPPED))

    chat.take_back(rewound)
    assert chat.files == (Story.AT_END[0].replace("end", "mine"), "3")
    assert chat.remembered() == ["first", "second", "third"]
    # A rewind is no reset.
    assert "third.txt" in chat.tool("rollback", target="last_turn")
    assert "notes.md" in chat.tool("rollback", target="turn:2")
    assert chat.files == (NOTES.replace("end", "mine"), None)


@pytest.mark.slow
def test_each_half_alone_and_two_rewinds_in_a_row(chat, follow_rewind):
    ids = chat.play()
    files_alone = chat.call("ws-ckpt.rewind", entryId=ids[1], what="files")
    assert (chat.files, chat.message_ids()) == (Story.BEFORE_SECOND, ids)
    chat.take_back(files_alone)
    assert chat.files == Story.AT_END

    one, other = [chat.call("ws-ckpt.rewind", entryId=each) for each in (ids[2], ids[1])]
    chat.take_back(other)
    assert (chat.files, chat.message_ids()) == ((Story.AT_END[0], None), ids[:2])
    chat.take_back(one)
    assert (chat.files, chat.message_ids()) == (Story.AT_END, ids)

    chat.call("ws-ckpt.rewind", entryId=ids[1], what="chat")
    assert DROPPED in chat.turn("And now?").prompt
    assert chat.files == Story.AT_END


def test_a_rewind_that_is_refused_changes_nothing(chat, gateway):
    ids = chat.play()
    assert chat.refusal(entryId="unknown") == ("not_found", 'this chat\'s active branch has no user message "unknown"')
    assert chat.refusal(entryId=ids[1], dryRun=True)[0] == "invalid"
    with gateway.connect([*READ, "operator.write"]) as writer, pytest.raises(GatewayError, match=r"operator\.admin"):
        writer.call("ws-ckpt.rewind", sessionKey=chat.key, entryId=ids[1])

    plan, answer = chat.call("ws-ckpt.rewind", entryId=ids[1], preview=True)["plan"], threading.Event()
    slow = gateway.model.script("Think hard", lambda: answer.wait(60) and "Done")
    run = gateway.client.send("Think hard", chat.key)
    eventually(lambda: slow.requests)
    refusals = [chat.refusal(entryId=ids[1], what=what) for what in ("both", "files")]
    answer.set()
    gateway.client.finish(run)
    assert all(code == "busy" and "this chat is running" in text for code, text in refusals)
    assert chat.refusal(entryId=ids[1], expect=plan)[0] == "conflict"

    chat.edit_by_hand("two", "mine")
    assert chat.refusal(entryId=ids[1])[0] == "conflict"
    chat.edit_by_hand("mine", "two")

    # The host refuses its half only after the files have been rewound.
    with gateway.connect(mode="cli") as client:
        session = client.call("chat.history", sessionKey=chat.key)["sessionId"]
        client.call("sessions.patch", key=chat.key, archived=True, expectedSessionId=session)
    assert "archived" in chat.refusal(entryId=ids[1])[1]
    assert (chat.files, chat.message_ids()[:3]) == (Story.AT_END, ids)


def test_after_the_hosts_own_rewind_the_model_is_told_what_stays(chat):
    ids = chat.play()
    leaf = chat.active_leaf()
    chat.call("sessions.rewind", entryId=ids[1])
    prompt = chat.turn("And now?").prompt
    assert DROPPED in prompt and "third.txt" in prompt and "The third request" not in prompt
    assert chat.files == Story.AT_END

    chat.call("sessions.branches.switch", leafEntryId=leaf)
    assert DROPPED not in chat.turn("And after the switch?").prompt
    chat.call("sessions.rewind", entryId=ids[1])
    undo = json.loads(chat.turn("Once more").prompt.rpartition("call ws-ckpt-rollback with ")[2].splitlines()[0])
    chat.tool("rollback", **undo)
    assert chat.files == Story.BEFORE_SECOND


@pytest.mark.slow
def test_a_chat_in_a_limited_permission_mode_is_told_and_can_be_rewound(chat, gateway):
    gateway.client.call("sessions.create", key=chat.key, permissionMode="workspace")
    ids = chat.play()
    chat.call("sessions.rewind", entryId=ids[2])
    # Its notice races with its prompt, and goes into the next one if it loses.
    assert any(DROPPED in chat.turn(message).prompt for message in ("And now?", "And then?"))
    chat.call("ws-ckpt.rewind", entryId=ids[1])
    assert chat.files == (NOTES, "3")


def test_with_follow_rewind_the_files_follow_the_hosts_own_rewind(chat, follow_rewind):
    ids = chat.play()
    leaf = chat.active_leaf()
    chat.edit_by_hand("end", "mine")
    chat.call("sessions.rewind", entryId=ids[1])
    turn = chat.turn("Read it", call("read", path=f"{chat.folder}/notes.md"))
    assert turn.results[0].split() == ["one", "mine"]
    assert "[ws-ckpt]" not in turn.prompt and chat.files[1] is None

    # No message follows the switch, so only the host's event can tell of it.
    chat.call("sessions.branches.switch", leafEntryId=leaf)
    eventually(lambda: chat.files == (Story.AT_END[0].replace("end", "mine"), "3"))


@pytest.mark.slow
def test_a_reset_is_no_rewind_and_only_the_files_can_go_back_across_it(chat, follow_rewind):
    ids = chat.play()
    chat.new()
    assert (chat.remembered(), chat.files) == ([], Story.AT_END)
    assert "before its latest reset" in chat.refusal(entryId=ids[1])[1]
    # The host accepts this, and leaves the chat where it is.
    chat.call("sessions.rewind", entryId=ids[1])
    assert (chat.remembered(), chat.files) == ([], Story.AT_END)
    chat.call("ws-ckpt.rewind", entryId=ids[1], what="files")
    assert chat.files == Story.BEFORE_SECOND


@pytest.mark.slow
def test_taking_a_rewind_back_leaves_an_earlier_undo_standing(chat):
    ids = chat.play()
    chat.tool("rollback", target="last_turn")
    chat.take_back(chat.call("ws-ckpt.rewind", entryId=ids[1]))
    assert chat.files == (Story.AT_END[0], None)


@pytest.mark.slow
def test_with_follow_rewind_the_hosts_switch_takes_our_rewind_back(chat, follow_rewind):
    ids = chat.play()
    leaf = chat.active_leaf()
    chat.call("ws-ckpt.rewind", entryId=ids[1])
    chat.call("sessions.branches.switch", leafEntryId=leaf)
    assert (chat.remembered(), chat.files) == (["first", "second", "third"], Story.AT_END)


@pytest.mark.slow
def test_a_chat_can_be_rewound_after_a_restart(gateway):
    chat, picked = Story(gateway), gateway.home / "picked-earlier"
    picked.mkdir()
    chat.key, chat.workspace = gateway.client.call("sessions.create", agentId="main", cwd=str(picked))["key"], picked
    ids = chat.play()
    chat.turn("That is all")
    gateway.stop()
    gateway.start()
    chat.call("ws-ckpt.rewind", entryId=ids[1])
    assert (chat.files, chat.remembered()) == (Story.BEFORE_SECOND, ["first"])


def test_an_incognito_chat_is_protected_and_leaves_no_word_or_key(gateway):
    chat = Chat(gateway)
    chat.key = gateway.client.call("sessions.create", agentId="main", incognito=True)["key"]
    chat.turn("Whisper zebra", call("exec", command="echo 1 > private.txt # zebra"))
    chat.tool("checkpoint", id="zebra", message="zebra")
    rewound = chat.call("ws-ckpt.rewind", entryId=chat.message_ids()[0])
    assert (chat.read("private.txt"), chat.message_ids()) == (None, [])
    gateway.client.call(rewound["takeBack"]["method"], **rewound["takeBack"]["params"])
    assert chat.read("private.txt") == "1\n"
    assert "- private.txt" in chat.tool("rollback", target="last_turn")

    other = Chat(gateway, name="curious")
    timelines = [each.call("ws-ckpt.timeline") for each in (chat, other)]
    shown = [
        other.tool("list"),
        other.tool("status"),
        json.dumps([timelines, other.snapshots(), other.ws_ckpt("turns")]),
    ]
    assert "(incognito)" in shown[0]
    logs = [gateway.log, (gateway.home / "openclaw.log").read_text()]
    shown += [line for log in logs for line in log.splitlines() if "[ws-ckpt]" in line]
    folders = [Path(gateway.env["WS_CKPT_HOME"]), gateway.state / "ws-ckpt"]
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    shown += [os.fsdecode(bytes(file) + file.read_bytes()) for file in files]
    assert [text[:300] for text in shown if "zebra" in text or chat.key.rpartition("incognito-")[2] in text] == []


@pytest.mark.parametrize(
    ("agent", "folder"), [("coder", "code/app"), pytest.param("confined", "code/held", marks=pytest.mark.slow)]
)
def test_work_in_an_agents_cwd_is_protected(gateway, agent, folder):
    chat, app = Chat(gateway, agent), gateway.home / folder / "app.py"
    write(app.parent, {"app.py": "1"})
    chat.write("app.py", "2")
    assert app.read_text() == "2"
    chat.tool("rollback", target="last_turn")
    assert (app.read_text(), list(app.parent.iterdir())) == ("1", [app])


def test_a_folder_that_the_user_picked_is_protected_and_gets_no_memory_folder(gateway):
    chat, picked = Chat(gateway), gateway.home / "picked"
    picked.mkdir()
    chat.key = gateway.client.call("sessions.create", agentId="main", cwd=str(picked))["key"]
    chat.write("AGENTS.md", "Be brief.")
    assert (picked / "AGENTS.md").read_text() == "Be brief."
    chat.tool("rollback", target="last_turn")
    assert list(picked.iterdir()) == []
    chat.write("next.txt", "The host still runs here.")


def test_with_only_the_asynchronous_session_reader(chat, gateway, session_reader):
    session_reader("async")
    chat.write("before-reset.txt", "1")
    with gateway.connect(mode="cli") as client:
        client.call("sessions.reset", key=chat.key)
    chat.write("after-reset.txt", "2")
    chat.tool("rollback", target="session_start")
    assert (chat.read("before-reset.txt"), chat.read("after-reset.txt")) == ("1", None)

    with gateway.connect(mode="cli") as client:
        client.call("sessions.patch", key=chat.key, permissionMode="read-only")
    turn = chat.turn("Bring it back", call("ws-ckpt-rollback", target="redo"))
    assert chat.read("after-reset.txt") is None
    assert "ws-ckpt-status" in turn.tools and "ws-ckpt-rollback" not in turn.tools


@pytest.mark.slow
def test_with_no_session_reader_a_rollback_is_refused_and_says_why(chat, gateway, session_reader):
    session_reader("none")
    chat.write("unchecked.txt", "1")
    assert "could not check what this chat may do" in chat.tool("rollback", target="last_turn")
    assert chat.read("unchecked.txt") == "1"
    assert gateway.log.count("this OpenClaw release has no getSessionEntryAsync") == 1
    session_reader("async")
    assert "- unchecked.txt" in chat.tool("rollback", target="last_turn")


@pytest.mark.slow
@pytest.mark.parametrize("version", [OLDEST, LAST_JSONL])
def test_a_release_without_rewind_says_so(version, tmp_path):
    with Model() as model:
        gateway = Gateway(version, tmp_path, model)
        gateway.install_plugin()
        with gateway:
            chat = Story(gateway)
            chat.write("a.txt", "1")
            code, text = chat.refusal(entryId="any")
            assert (code, "this OpenClaw release has no" in text, chat.read("a.txt")) == ("refused", True, "1")
            assert "- a.txt" in chat.tool("rollback", target="last_turn")
