"""Hermes' own `/undo` and `/retry`, on the real host, with `followRewind` off and on."""

import json
import re

import pytest

from hosts.hermes import NEWEST, OLDEST, Hermes, output
from hosts.model import call, text_of
from test_hermes import ENABLED, files, turn_end, write

NOTICE = "The user rewound this chat"
# Hermes' answer to /undo. A gateway that finds no translations sends the name of the text.
UNDONE = r"Undid|undo\.removed"
slow = pytest.mark.slow


@pytest.fixture
def hermes(release, follows, tmp_path, model):
    """The release "patched" is 0.19 with the hook dispatch of later ones."""
    hermes = Hermes(NEWEST if release == "patched" else release, tmp_path, model)
    if release == "patched":
        hermes.patch_in_newer_dispatch()
    hermes.configure(ENABLED + ("  ws-ckpt: {followRewind: true}\n" if follows else ""))
    hermes.configure(f"terminal: {{cwd: {hermes.workspace}}}\n")
    return hermes


def three_turns(hermes, chat):
    """Ends with an edit by hand, which has to outlast every rewind."""
    for name in ["one", "two", "three"]:
        chat.turn(f"Write {name}", write(name, name))
    turn_end(hermes.workspace, "Write three")
    (hermes.workspace / "mine").write_text("mine")


def undo_two_turns(hermes, chat):
    # Hermes 0.13 takes no number.
    for command in ["/undo", "/undo"] if hermes.version == OLDEST else ["/undo 2"]:
        chat.say(command, until=UNDONE)


def notice_in(turn):
    """What the turn's own message was sent with. Hermes replays earlier ones with theirs."""
    return text_of(turn.requests[0]["messages"][-1]).partition(NOTICE)[2]


def check_rewound(hermes, chat, turn, follows, dropped, kept):
    """Either the files have followed, or the model was given a call that makes them."""
    notice = notice_in(turn)
    if follows:
        assert not notice
    else:
        assert sorted(re.findall(r"changed (\w+)", notice)) == sorted(dropped)
        assert sorted(files(hermes.workspace)) == sorted(kept + dropped)
        arguments = json.loads(re.search(r"call ws-ckpt-rollback with (\{.*\})", notice)[1])
        turn = chat.turn(f"Remove {dropped}", call("ws-ckpt-rollback", **arguments))
        assert output(turn.results[0]) and not notice_in(turn)
    assert sorted(files(hermes.workspace)) == sorted(kept)


def undo_and_retry(hermes, chat, follows):
    three_turns(hermes, chat)
    undo_two_turns(hermes, chat)
    turn = chat.turn("Go on")
    assert "Write one" in turn.prompt and "Write two" not in turn.prompt and "Write three" not in turn.prompt
    check_rewound(hermes, chat, turn, follows, dropped=["two", "three"], kept=["one", "mine"])

    chat.turn("Make an attempt", write("first_try", "1"))
    turn = hermes.model.script("Make an attempt", write("second_try", "2"), "Tried again.")
    chat.say("/retry", until="Tried again")
    check_rewound(hermes, chat, turn, follows, dropped=["first_try"], kept=["one", "mine", "second_try"])
    assert "did not tell ws-ckpt" not in hermes.log


@pytest.mark.parametrize("follows", [False, True])
@pytest.mark.parametrize("release", [NEWEST, pytest.param("patched", marks=slow), pytest.param(OLDEST, marks=slow)])
def test_undo_and_retry_on_a_gateway(hermes, follows):
    with hermes.gateway() as chat:
        undo_and_retry(hermes, chat, follows)


@slow
@pytest.mark.parametrize("follows", [False, True])
@pytest.mark.parametrize("release", [NEWEST, OLDEST])
def test_undo_and_retry_at_the_prompt(hermes, follows):
    with hermes.repl() as chat:
        undo_and_retry(hermes, chat, follows)


@slow
@pytest.mark.parametrize("follows", [False, True])
@pytest.mark.parametrize("release", [NEWEST])
def test_an_undo_outlasts_a_restart(hermes, follows):
    with hermes.gateway(stops_cleanly=True) as chat:
        three_turns(hermes, chat)
        undo_two_turns(hermes, chat)
    with hermes.gateway() as chat:
        check_rewound(hermes, chat, chat.turn("Go on"), follows, dropped=["two", "three"], kept=["one", "mine"])


@slow
@pytest.mark.parametrize("follows", [True])
@pytest.mark.parametrize(("release", "in_place"), [(NEWEST, "true"), (NEWEST, "false"), (OLDEST, "false")])
def test_compression_a_branch_and_a_new_chat_are_no_rewinds(hermes, in_place):
    hermes.configure(f"compression: {{in_place: {in_place}, protect_last_n: 2, protect_first_n: 1}}\n")
    names = [f"file{number}" for number in range(5)]
    with hermes.gateway() as chat:
        # After an undo, the plugin reads the rows that compression leaves.
        chat.turn("Say hello")
        chat.turn("Say it again")
        chat.say("/undo", until=UNDONE)
        for name in names:
            chat.turn(f"Write {name}", write(name, "1"))
        chat.say("/compress", until="(?i)compress")
        turn = chat.turn("After compression")
        assert "CONTEXT COMPACTION" in turn.prompt
        chat.say("/undo", until=UNDONE)
        chat.turn("After another undo")
        for command, reply in [("/branch", "(?i)branch"), ("/new", "(?i)reset|new session")]:
            chat.say(command, until=reply)
            chat.turn("Say hello")
    assert sorted(files(hermes.workspace)) == names
