"""Paths that snapshots leave out: what is lost, and what happens when the rules change."""

import os
import random

import pytest

from reliability.checks import MB, reasons, remove
from trees import describe, differences, texts, write

from .steps import CACHE_TAG, seeds, turn

HIDERS = {
    "a rule for the folder": {".ws-ckptignore": "data/\n"},
    "a rule for the files": {".ws-ckptignore": "*.csv\n"},
    "a rule for everything": {".ws-ckptignore": "*\n"},
    "a cache tag": {"data/CACHEDIR.TAG": CACHE_TAG},
}
RESTORES = {"undo": lambda ws: ws.undo("turn"), "rollback": lambda ws: ws.rollback("before-turn")}


@pytest.mark.parametrize("restore", RESTORES)
@pytest.mark.parametrize("hider", HIDERS)
def test_a_rule_that_a_turn_adds_does_not_hide_what_it_deleted(ws, workspace, hider, restore):
    files = {"data/a.csv": "a", "data/b.csv": "b"}
    write(workspace, files)
    with turn(ws):
        remove(workspace / "data/a.csv")
        write(workspace, HIDERS[hider])
    assert RESTORES[restore](ws).lost == []
    assert texts(workspace) == files


@pytest.mark.parametrize("hider", HIDERS)
def test_a_file_that_a_turn_overwrote_and_hid_comes_back_and_can_be_redone(ws, workspace, hider):
    write(workspace, {"data/a.csv": "old"})
    with turn(ws):
        write(workspace, {"data/a.csv": "turn", **HIDERS[hider]})
    after = describe(workspace)
    # No snapshot has what the turn wrote, so it cannot be told from a later edit of the user's.
    ws.undo(conflicts="overwrite")
    assert texts(workspace) == {"data/a.csv": "old"}
    ws.redo()
    assert differences(workspace, after) == []


@pytest.mark.parametrize("hider", HIDERS)
def test_a_file_that_only_became_hidden_stays(ws, workspace, hider):
    write(workspace, {"data/a.csv": "old"})
    with turn(ws):
        write(workspace, HIDERS[hider])
    write(workspace, {"data/users.csv": "user"})
    ws.undo("turn")
    assert texts(workspace) == {"data/a.csv": "old", "data/users.csv": "user"}


@pytest.mark.parametrize("restore", RESTORES)
@pytest.mark.parametrize("hider", HIDERS)
def test_a_file_that_only_stopped_being_hidden_is_not_removed(ws, workspace, hider, restore):
    write(workspace, {"data/a.csv": "precious", **HIDERS[hider]})
    with turn(ws):
        remove(workspace / next(iter(HIDERS[hider])))
    RESTORES[restore](ws)
    assert (workspace / "data/a.csv").read_text() == "precious"


@pytest.mark.parametrize("restore", RESTORES)
@pytest.mark.parametrize("reason", ["ignored", "cache", "too_large"])
def test_what_a_turn_destroyed_and_no_snapshot_holds_is_lost(ws, cli, workspace, reason, restore):
    match reason:
        case "ignored":
            write(workspace, {".ws-ckptignore": "gone/\n", "gone/file": "precious"})
        case "cache":
            write(workspace, {"gone/CACHEDIR.TAG": CACHE_TAG, "gone/file": "built"})
        case "too_large":
            cli("config", "-w", ".", "--max-store-size", "2MiB")
            write(workspace, {"gone": random.Random(0).randbytes(4 * MB)})
    write(workspace, {"app.py": "old"})
    with turn(ws):
        remove(workspace / "gone")
        write(workspace, {"app.py": "turn"})
    result = RESTORES[restore](ws)
    assert (reasons(result.lost), result.kept) == ({"gone": reason}, [])
    assert (workspace / "app.py").read_text() == "old"


def test_a_loss_inside_a_deleted_folder_is_named_in_the_preview_too(ws, workspace):
    write(workspace, {".ws-ckptignore": "*.key\n", "config/app.toml": "saved", "config/secret.key": "unsaved"})
    with turn(ws):
        remove(workspace / "config")
    for preview in (True, False):
        assert reasons(ws.undo(preview=preview).lost) == {"config/secret.key": "ignored"}
    assert texts(workspace / "config") == {"app.toml": "saved"}


def test_a_loss_is_named_when_the_turn_did_nothing_else(ws, workspace):
    write(workspace, {".ws-ckptignore": "data/\n", "data/file": "precious"})
    with turn(ws):
        remove(workspace / "data")
    restore = ws.undo("turn")
    assert (restore.changes, reasons(restore.lost)) == ([], {"data": "ignored"})


def test_a_pipe_holds_no_data_and_is_no_loss(ws, workspace):
    os.mkfifo(workspace / "pipe")
    with turn(ws):
        remove(workspace / "pipe")
    restore = ws.undo("turn")
    assert (restore.lost, restore.kept) == ([], [])


def test_an_undo_reports_no_loss_that_its_turn_did_not_cause(ws, workspace):
    write(workspace, {".ws-ckptignore": "*.tmp\n", "stays.tmp": "", "earlier.tmp": "", "later.tmp": ""})
    ws.checkpoint()
    remove(workspace / "earlier.tmp")
    with turn(ws):
        write(workspace, {"app.py": "turn"})
    remove(workspace / "later.tmp")
    assert ws.undo().lost == []


def shuffle_rules_and_files(root, chance):
    for _ in range(chance.randint(2, 8)):
        folder = chance.choice(["", "data/", "data/raw/", "src/"])
        path = root / (folder + chance.choice(["a.csv", "b.txt"]))
        match chance.choice(["write", "write", "write", "remove", "remove folder", "rules", "rules", "tag"]):
            case "write":
                write(root, {path: str(chance.random())})
            case "remove":
                remove(path)
            case "remove folder" if folder:
                remove(path.parent)
            case "rules":
                rules = chance.sample(["data/", "*.csv", "raw/", "!a.csv", "/b.txt", "src/*"], chance.randrange(3))
                write(root, {".ws-ckptignore": "\n".join(rules)})
            case "tag" if folder:
                tag = path.with_name("CACHEDIR.TAG")
                remove(tag) if tag.exists() else write(root, {tag: CACHE_TAG})


@pytest.mark.parametrize("way_back", ["safety snapshot", "redo", "redo of an undo"])
@pytest.mark.parametrize("seed", seeds(10))
def test_a_restore_across_changing_rules_can_always_be_taken_back(ws, workspace, seed, way_back):
    chance = random.Random(seed)
    ws.checkpoint("empty")
    for number in range(16):
        shuffle_rules_and_files(workspace, chance)
        ws.checkpoint(f"state-{number}")
        shuffle_rules_and_files(workspace, chance)
        start, target = describe(workspace), f"state-{chance.randint(0, number)}"
        restore = ws.undo(target, conflicts="overwrite") if way_back == "redo of an undo" else ws.rollback(target)
        if way_back == "safety snapshot":
            ws.rollback(restore.safety)
        elif restore.changes:
            ws.redo()
        assert differences(workspace, start) == [], (number, target)
