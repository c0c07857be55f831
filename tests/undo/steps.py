"""The steps that most of these tests take: a turn, an edit, and a call that must fail."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
import ws_ckpt

from trees import describe, differences

CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def seeds(count):
    """The seeds of a property test. `SEEDS=10` runs ten times as many, and `SEED` is the first."""
    first = int(os.environ.get("SEED", "0"))
    return range(first, first + count * int(os.environ.get("SEEDS", "1")))


@contextlib.contextmanager
def turn(ws, name="turn"):
    """The snapshot `name` changes exactly what the block changes, and `before-<name>` precedes it."""
    ws.checkpoint(f"before-{name}", metadata={"event": "turn_start"})
    yield
    ws.checkpoint(name, metadata={"event": "turn_end"})


def numbered(edits=None, count=30, word="line"):
    """A text whose lines all differ. `edits` replaces lines by their numbers, which start at 1."""
    return "".join((edits or {}).get(number, f"{word} {number}") + "\n" for number in range(1, count + 1))


def shell(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout


def kinds(changes):
    return {change.path: change.kind for change in changes}


@contextlib.contextmanager
def changing_nothing(ws):
    """Checks that the block leaves the files and the list of snapshots as they are."""
    files, snapshots = describe(Path(ws.path)), ws.list()
    yield
    assert differences(Path(ws.path), files) == []
    assert ws.list() == snapshots
    assert ws.status().interrupted_restore is None


def refusal(ws, code, call, *args, **options):
    """The error of a call that must fail with `code` and change nothing."""
    with changing_nothing(ws), pytest.raises(ws_ckpt.Error) as caught:
        call(*args, **options)
    assert caught.value.code == code, caught.value
    return caught.value
