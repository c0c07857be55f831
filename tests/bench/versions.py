"""Finding one file's versions in a long history, beside git on the same history."""

import random
import subprocess

from . import tools
from .results import Bench, median_of

FILES = 200
WANTED = "src/part7/file47.txt"
OURS = {"rust": tools.Rust, "python": tools.Python, "node": tools.Node, "cli": tools.NativeCommand}


def history(length):
    """For each snapshot, the files that it writes. After the first, each edits three."""
    chance, paths = random.Random(2), [f"src/part{n % 20}/file{n}.txt" for n in range(FILES)]
    for number in range(length):
        yield {path: f"{path} in version {number}\n" * 20 for path in (chance.sample(paths, 3) if number else paths)}


def as_git_stream(length):
    for number, files in enumerate(history(length)):
        yield f"commit refs/heads/main\ncommitter bench <bench@example.com> {1_700_000_000 + number} +0000\ndata 0\n"
        yield from (f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())


def time_log(bench: Bench, length: int) -> None:
    on, count = f"{length:,} snapshots", sum(WANTED in files for files in history(length))

    def record(name, tool, log):
        def measure():
            assert log() == count
            return tool.ms

        bench.record("log of one file", on, name, median_of(measure))

    with bench.scratch() as folder, bench.scratch() as home, bench.scratch() as repository:
        with tools.Python(folder, home) as writer:
            for files in history(length):
                for path, text in files.items():
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / path).write_text(text)
                writer.checkpoint()
        for name in filter(bench.tools.__contains__, OURS):
            with OURS[name](folder, home) as tool:
                record(name, tool, lambda tool=tool: tool.log(WANTED))
        git = tools.Tool(repository, home)
        git.run(["git", "init", "-q", "-b", "main"])
        subprocess.run(
            ["git", "fast-import", "--quiet"],
            input="".join(as_git_stream(length)),
            text=True,
            cwd=repository,
            check=True,
        )
        git.run(["git", "gc", "-q"])
        record("git", git, lambda: len(git.run(["git", "log", "--oneline", "--", WANTED]).splitlines()))
    bench.faster("log of one file", on, list(OURS), ["git"], 2)


def run(bench: Bench) -> None:
    for length in [100, 1_000 if bench.quick else 10_000]:
        time_log(bench, length)
