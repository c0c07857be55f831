"""Commands that only read go on working when a snapshot goes, or another store is damaged."""

import random
import subprocess
from pathlib import Path

import pytest

from reliability.checks import MB, remove
from trees import write

from .steps import shell


@pytest.mark.parametrize("command", ["delete -s large", "cleanup --keep 1", "delete --all", "delete -s other"])
def test_a_paused_show_gives_the_bytes_or_not_found(ws, cli, workspace, command):
    chance = random.Random(0)
    content = chance.randbytes(40 * MB)
    # Deleting `other` moves the file's chunks, since the two share segments of the log.
    write(workspace, {"file": content, "filler": chance.randbytes(20 * MB)})
    ws.checkpoint("other")
    remove(workspace / "filler")
    ws.checkpoint("large")
    remove(workspace / "file")
    ws.checkpoint("removal")
    ws.checkpoint("latest")
    ws.delete("removal")
    if command != "delete -s other":
        ws.delete("other")
    show = [cli.program, "show", "-s", "large", "file"]
    with subprocess.Popen(show, cwd=workspace, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as reader:
        # The pipe is full after this, which pauses the command.
        first = reader.stdout.read(1)
        cli(*command.split(), timeout=60)
        rest, complaint = reader.communicate()
    is_whole, is_prefix = first + rest == content, content.startswith(first + rest)
    if reader.returncode == 0 or command == "delete -s other":
        assert is_whole, complaint
    else:
        assert is_prefix
        assert b"not_found" in complaint
    assert cli.json("status")["warnings"] == []
    cli("verify")


def replace_with_folder(path):
    remove(path)
    path.mkdir()


DAMAGE = {
    "a label that cannot be read": lambda store: replace_with_folder(store / "format"),
    "a newer format": lambda store: shell(store, "sed '1s/[0-9]*$/99/' format > newer; mv newer format"),
    "a lock that cannot be opened": lambda store: replace_with_folder(store / "lock"),
    "broken settings": lambda store: write(store, {"config.toml": "not toml ["}),
    "a stray file beside the stores": lambda store: write(store.parent, {".DS_Store": "stray"}),
}


@pytest.mark.parametrize("command", ["list", "status"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_one_bad_store_does_not_hide_the_others(cli, workspace, command, damage):
    for name in "abc":
        write(workspace, {f"{name}/file": name})
        cli("checkpoint", "-w", name)
    DAMAGE[damage](Path(cli.json("status", "-w", "b")["store"]))
    healthy = {str(workspace / "a"), str(workspace / "c")}
    assert healthy <= {entry["workspace"] for entry in cli.json(command, "--all")}
    text = cli(command, "--all")
    assert all(folder in text for folder in healthy), text
