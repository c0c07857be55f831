"""Large input within bounds on memory and reading, and a quick, clear answer past each stated limit."""

import itertools
import json
import os
import re
import resource
import shutil
import string
import subprocess
import sys
from hashlib import sha1
from types import SimpleNamespace

import pytest

from trees import files_in, write

from .checks import MB, let_stamps_age, reasons

GB = 1 << 30
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory and reads are taken from /proc")

MEASURED = """
import functools, json, re, sys, ws_ckpt
def nested(depth):
    return functools.reduce(lambda inner, _: {"key": inner}, range(depth), {})
def figure(file, name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/" + file).read())[1])
read_before = figure("io", "rchar")
try:
    ws = ws_ckpt.Workspace(sys.argv[1])
    outcome = {"code": None, "value": eval(sys.argv[2])}
except ws_ckpt.Error as error:
    outcome = {"code": error.code, "value": str(error)}
outcome |= {"memory": figure("status", "VmHWM") << 10, "read": figure("io", "rchar") - read_before}
print(json.dumps(outcome, default=repr))
"""


@pytest.fixture
def measure(workspace, store_home):
    """Evaluates an expression that sees `ws` in a new process, under caps on memory and processor time."""

    def run(expression, seconds=20, memory=200_000_000):
        def cap():
            # Threads' stacks count here, though they are never touched. The real bound is asserted below.
            resource.setrlimit(resource.RLIMIT_DATA, (memory + GB, memory + GB))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

        command = [sys.executable, "-c", MEASURED, workspace, expression]
        outcome = SimpleNamespace(**json.loads(subprocess.check_output(command, preexec_fn=cap, timeout=4 * seconds)))
        print(f"{expression[:60]}: {outcome.memory / 1e6:.0f} MB of memory, {outcome.read / 1e6:.2f} MB read")
        assert outcome.memory < memory
        return outcome

    yield run
    # Even after a failure, which otherwise keeps its files.
    subprocess.run(["rm", "-rf", workspace, store_home], check=True)


def write_noise(path, size):
    """No two stretches are alike, and none compresses. Returns the digest."""
    block, digest = bytearray(os.urandom(MB)), sha1()
    with path.open("wb") as file:
        for number in range(size // MB):
            for byte in range(3):
                block[byte::4096] = number.to_bytes(3, "big")[byte : byte + 1] * 256
            file.write(block)
            digest.update(block)
    return digest.digest()


def digest_of(path):
    digest = sha1()
    with path.open("rb") as file:
        while block := file.read(MB):
            digest.update(block)
    return digest.digest()


def require_disk(folder, size):
    if shutil.disk_usage(folder).free < size + 4 * GB:
        pytest.skip(f"needs {size // GB + 4} GiB of free disk")


@pytest.mark.parametrize("size", [256 * MB, pytest.param(10 * GB, marks=pytest.mark.slow)], ids=["256 MiB", "10 GiB"])
def test_a_large_file_is_saved_and_restored_in_little_memory(measure, workspace, size):
    require_disk(workspace, 2 * size)
    digest = write_noise(workspace / "large", size)
    assert measure("ws.checkpoint('large').skipped", seconds=600).value == []
    (workspace / "large").unlink()
    assert measure("ws.status().store_bytes").value > size
    assert measure("ws.rollback('large').kept", seconds=600).value == []
    assert digest_of(workspace / "large") == digest


def test_a_sparse_file_of_50_gibibytes_stays_sparse(measure, workspace):
    islands = {0: b"start", 20 * GB + 1: b"middle", 50 * GB - 3: b"end"}
    with (workspace / "sparse").open("wb") as file:
        for offset, content in islands.items():
            os.pwrite(file.fileno(), content, offset)
    assert measure("ws.checkpoint('sparse').skipped").value == []
    (workspace / "sparse").unlink()
    assert measure("ws.rollback('sparse').kept").value == []
    with (workspace / "sparse").open("rb") as file:
        assert {offset: os.pread(file.fileno(), 9, offset).rstrip(b"\0") for offset in islands} == islands
    status = (workspace / "sparse").stat()
    assert (status.st_size, status.st_blocks * 512 < MB) == (50 * GB, True)
    refusal = measure("ws.read('sparse', 'sparse')")
    assert (refusal.code, "1 GiB" in refusal.value) == ("refused", True)
    grown = measure("(open(ws.path + '/sparse', 'a').write('+'), ws.diff('sparse', patch=True)[0].patch)[1]")
    assert "Binary files a/sparse and b/sparse differ" in grown.value


@pytest.mark.parametrize("size", [64 * MB, pytest.param(2 * GB, marks=pytest.mark.slow)], ids=["64 MiB", "2 GiB"])
def test_a_new_process_reads_no_unchanged_file(measure, workspace, size):
    require_disk(workspace, 2 * size)
    for number in range(16):
        write_noise(workspace / str(number), size // 16)
    let_stamps_age()
    assert measure("ws.checkpoint('first').added", seconds=300).value == 16
    again = measure("ws.checkpoint('second').modified")
    assert (again.value, again.read < MB) == (0, True)


@pytest.mark.parametrize("count", [3_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_rolling_back_one_file_of_many_writes_one_file(measure, workspace, count):
    def stamps():
        return {
            (path, (stat := path.stat()).st_ino, stat.st_mtime_ns, stat.st_ctime_ns) for path in files_in(workspace)
        }

    write(workspace, {f"{number % 100}/{number}": str(number) for number in range(count)})
    before = stamps()
    assert measure("ws.checkpoint('first').added", seconds=120).value == count
    write(workspace, {"7/7": "changed"})
    assert measure("[change.path for change in ws.rollback('first').changes]").value == ["7/7"]
    assert [path for path, *_ in stamps() - before] == [workspace / "7/7"]
    assert (workspace / "7/7").read_text() == "7"


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        ("ws.checkpoint('x' * 129)", "128"),
        ("ws.checkpoint('x' * 30_000_000)", "128"),
        ("ws.checkpoint(message='x' * 65_537)", "64 KiB"),
        ("ws.checkpoint(message='x' * 30_000_000)", "64 KiB"),
        ("ws.checkpoint(metadata={'key': 'x' * 20_000_000})", "64 KiB"),
        ("ws.checkpoint(metadata=nested(128))", "recursion"),
        (
            "ws.checkpoint(metadata=nested(99_999))",
            "recursion",
        ),
        ("ws.read('first', 'a/' * 5_000_000)", "256"),
        ("ws.rollback('first', paths=['a/' * 300])", "256"),
    ],
)
def test_an_argument_past_its_limit(ws, measure, call, limit):
    ws.checkpoint("first")
    refusal = measure(call)
    assert (refusal.code, limit in refusal.value, len(refusal.value) < 20_000) == ("invalid", True, True), (
        refusal.value[:300]
    )
    assert len(ws.list()) == 1


def test_arguments_at_their_limits(ws):
    snapshot = ws.checkpoint("界" * 128, message="x" * 65_536, metadata={"key": "x" * 65_000})
    assert ws.list() == [snapshot]


def test_folders_past_256_levels_are_named_and_left_alone(ws, measure, workspace):
    folder = os.open(workspace, os.O_RDONLY)
    for _ in range(1_000):
        os.close(os.open("file", os.O_CREAT, dir_fd=folder))
        os.mkdir("d", dir_fd=folder)
        folder, outer = os.open("d", os.O_RDONLY, dir_fd=folder), folder
        os.close(outer)
    os.close(folder)
    assert measure("ws.checkpoint('deep').added").value == 257
    too_deep = {"/".join("d" * 257): "too_deep"}
    assert reasons(ws.list()[0].skipped) == too_deep
    (workspace / ("d/" * 256 + "file")).unlink()
    assert reasons(ws.rollback("deep").kept) == too_deep
    assert ws.read("deep", "d/" * 256 + "file") == (workspace / ("d/" * 256 + "file")).read_bytes()


def test_a_patch_has_no_lines_above_8_mebibytes_and_refused_above_128_in_all(ws, measure, workspace):
    ws.checkpoint("empty")
    line = "x" * 1023 + "\n"
    write(workspace, {"over": line * 8193, "within": line * 8192})
    assert measure("[len(change.patch) > 200 for change in ws.diff('empty', patch=True)]").value == [False, True]
    for number in range(20):
        (workspace / str(number)).hardlink_to(workspace / "within")
    refusal = measure("ws.diff('empty', patch=True)", memory=300_000_000)
    assert (refusal.code, "128 MiB" in refusal.value) == ("refused", True)


def test_a_patch_between_unrelated_texts_ends_soon(ws, measure, workspace):
    for snapshot in ("old", "new"):
        write(workspace, {"text": "\n".join(os.urandom(150_000).hex())})
        ws.checkpoint(snapshot)
    assert measure("len(ws.diff('old', 'new', patch=True)[0].patch)").value > 300_000


@pytest.mark.parametrize("pattern", ["{}.log", "**/*{}*/**/[a-z]?*"])
def test_an_ignore_file_past_its_limit_and_at_it(measure, workspace, pattern):
    checkpoint = "(lambda snapshot: (snapshot.warning, [skip.path for skip in snapshot.skipped]))(ws.checkpoint())"
    write(workspace, {".ws-ckptignore": "file\n" * 3_000_000, "file": "1"})
    warning, skipped = measure(checkpoint).value
    assert skipped == []
    count, unit = re.search(r"larger than (\d+) (KiB|MiB)", warning).groups()
    limit = int(count) * (MB if unit == "MiB" else 1024)
    words = ("".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=4))
    lines = [pattern.format(word) for word in itertools.islice(words, limit // (len(pattern) + 3) - 10)]
    write(workspace, {".ws-ckptignore": "\n".join([*lines, "file"])})
    warning, skipped = measure(checkpoint).value
    assert skipped == ["file"] or ".ws-ckptignore" in warning


@pytest.mark.parametrize("kind", ["huge", "endless", "a pipe", "deeply nested"])
def test_a_config_file_that_is_no_config_file(measure, store_home, kind):
    config = store_home / "config.toml"
    if kind == "huge":
        config.touch()
        os.truncate(config, 4 * GB)
    elif kind == "endless":
        config.symlink_to("/dev/zero")
    elif kind == "a pipe":
        os.mkfifo(config)
    else:
        config.write_text("max_age = " + "[" * 100_000)
    refusal = measure("ws.checkpoint()", seconds=3)
    assert (refusal.code, "config.toml" in refusal.value, len(refusal.value) < 20_000) == ("invalid", True, True)


def test_more_changes_than_the_event_queue_holds(ws, workspace):
    write(workspace, {"one": "", "two": "", "last": "old"})
    let_stamps_age()
    ws.checkpoint()
    with (workspace / "one").open("wb", buffering=0) as one, (workspace / "two").open("wb", buffering=0) as two:
        for file in (one, two) * 40_000:
            file.write(b".")
    write(workspace, {"last": "new", "folder/file": "old"})
    assert ws.read(ws.checkpoint().id, "last") == b"new"
    let_stamps_age()
    write(workspace, {"folder/file": "new"})
    assert ws.read(ws.checkpoint().id, "folder/file") == b"new"
