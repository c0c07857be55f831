"""Each operation, through each interface and each peer, on three real trees."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import real_trees
from trees import files_in

from . import floors, peers, plugins, tools
from .results import Bench, median_of
from .turns import CHANGES, Turns, holds, ordinary_files

TREES = {"small": real_trees.package, "middle": real_trees.node_modules, "large": real_trees.linux}
TOOLS = {
    "rust": tools.Rust,
    "python": tools.Python,
    "node": tools.Node,
    "cli": tools.NativeCommand,
    "pip-cli": tools.PipCommand,
    "npm-cli": tools.NpmCommand,
    "openclaw-plugin": plugins.OpenClawPlugin,
    "hermes-plugin": plugins.HermesPlugin,
    "git": peers.ShadowGit,
    "jj": peers.Jujutsu,
    "hermes": peers.HermesBuiltIn,
    "btrfs": peers.Btrfs,
}
HANDLES = ["rust", "python", "node"]
PLUGINS = ["openclaw-plugin", "hermes-plugin"]
GIT_AND_JJ = ["git", "jj"]
# A first snapshot is not repeated once its runs have taken this long.
LONG_MS = 8000


def lay_out(tree: Path, folder: Path) -> None:
    """Copies a tree without its ignore files, so that every tool saves the same files."""
    real_trees.copy(tree, folder)
    for rules in folder.rglob(".gitignore"):
        rules.rename(rules.with_name("gitignore"))


def warm(folder: Path) -> None:
    """Reads every file, so that no tool pays for a cold page cache that the next one finds warm."""
    subprocess.run(["find", folder, "-type", "f", "-exec", "cat", "{}", "+"], stdout=subprocess.DEVNULL, check=True)


def chill(folder: Path) -> None:
    """Drops every file's bytes from the page cache."""
    os.sync()
    for path in files_in(folder):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_first_snapshots(bench: Bench, on: str, folder: Path, names: list[str], cold: bool = False) -> None:
    """Each repeat has a new process and an empty store. The tools take turns, so that none always runs first."""
    operation, prepare = ("first snapshot, cold", chill) if cold else ("first snapshot", warm)

    if cold and not hasattr(os, "posix_fadvise"):
        return

    def measure(name):
        if name == "floor":
            prepare(folder)
            return floors.floor(bench, "read", folder)
        with bench.scratch() as home, TOOLS[name](folder, home) as tool:
            prepare(folder)
            os.sync()
            tool.first_snapshot()
            return tool.ms

    samples = {name: [] for name in [*filter(bench.tools.__contains__, names), "floor"]}
    for _ in range(1 if bench.quick else 5):
        for name, times in samples.items():
            if sum(times) < LONG_MS:
                with suppress(tools.Unavailable):
                    times.append(measure(name))
    for name, times in samples.items():
        if times:
            bench.record(operation, on, name, statistics.median(times))


def each_tool(bench: Bench, on: str, folder: Path, names: list[str]) -> Iterator[tuple[str, tools.Tool]]:
    """Those of `names` that this run includes, each with an empty store, a warm page cache and a quiet disk."""
    for name in names:
        if name in bench.tools:
            try:
                with bench.scratch() as home, TOOLS[name](folder, home) as tool:
                    warm(folder)
                    os.sync()
                    yield name, tool
            except tools.Unavailable as why:
                bench.note(f"{name} did not run on {on}: {why}.")


class Trial:
    """Times one tool on one tree. Each step checks that the tool did its job."""

    def __init__(self, bench: Bench, on: str, name: str, tool: tools.Tool, turns: Turns):
        self.bench, self.on, self.name, self.tool, self.turns = bench, on, name, tool, turns
        self.head = self.parent = None

    def record(self, operation, value):
        self.bench.record(operation, self.on, self.name, value)

    def repeat(self, operation, step):
        def measure():
            step()
            return self.tool.ms

        self.record(operation, median_of(measure, seconds=0.3 if self.bench.quick else 1))

    def first_snapshot(self):
        self.head = self.tool.checkpoint()
        self.record("store, MB", self.tool.store_megabytes())
        if isinstance(self.tool, tools.Handle):
            self.record("peak memory, MB", self.tool.megabytes("VmHWM") - self.tool.bare_megabytes)
        os.sync()

    def turn(self):
        before = self.turns.take()
        self.parent, self.head = self.head, self.tool.checkpoint()
        assert self.head not in (None, self.parent) or not self.tool.exact
        return before

    def diff(self):
        assert self.tool.diff(self.parent, self.head) in (CHANGES, CHANGES - 1)

    def rollback(self):
        before = self.turn()
        self.tool.rollback(self.parent)
        assert holds(before) or not self.tool.exact
        self.head = self.parent

    def undo(self):
        before = self.turn()
        self.tool.undo(self.head)
        assert holds(before)

    def redo(self):
        before = self.turn()
        after = {file: file.read_bytes() if file.exists() else None for file in before}
        self.tool.undo(self.head)
        self.tool.redo()
        assert holds(after)

    def restore_deleted_tree(self, snapshot, file_count):
        def measure():
            for entry in self.tool.folder.iterdir():
                shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
            os.sync()
            self.tool.restore(snapshot)
            assert len(files_in(self.tool.folder)) == file_count
            return self.tool.ms

        self.record("restore a deleted tree", self.bench.median_of_long(measure))

    def memory_at_rest(self):
        if isinstance(self.tool, tools.Handle):
            self.record("open handle, MB", self.tool.megabytes("VmRSS") - self.tool.bare_megabytes)

    def idle(self):
        # Work that the last call left for a quiet moment is done by then.
        time.sleep(5)
        before = self.tool.cpu_ms()
        time.sleep(2)
        self.record("CPU in 2 idle seconds", self.tool.cpu_ms() - before)


def time_tree(bench: Bench, tree: str) -> None:
    with bench.scratch() as folder:
        lay_out(TREES[tree](), folder)
        files, file_count = ordinary_files(folder), len(files_in(folder))
        bench.note(f"The {tree} tree has {file_count:,} files. {TREES[tree].__doc__.partition(':')[0]}.")
        time_first_snapshots(bench, tree, folder, list(TOOLS))
        if tree == "large":
            time_first_snapshots(bench, tree, folder, ["rust", *GIT_AND_JJ], cold=True)
        for name, tool in each_tool(bench, tree, folder, list(TOOLS)):
            with Turns(tool.folder, files) as turns:
                if name in PLUGINS:
                    plugins.time_plugin(bench, tree, name, tool, turns)
                    continue
                trial = Trial(bench, tree, name, tool, turns)
                trial.first_snapshot()
                first = trial.head
                trial.repeat("turn", trial.turn)
                trial.repeat("turn with no change", tool.checkpoint)
                trial.memory_at_rest()
                if hasattr(tool, "diff"):
                    trial.repeat("diff of two snapshots", trial.diff)
                if hasattr(tool, "list"):
                    trial.repeat("list the newest 10", tool.list)
                trial.repeat("rollback", trial.rollback)
                if hasattr(tool, "undo"):
                    trial.repeat("undo", trial.undo)
                    trial.repeat("redo", trial.redo)
                if hasattr(tool, "bare_interpreter"):
                    trial.repeat("interpreter start", lambda tool=tool: tool.run(tool.bare_interpreter))
                if name == "rust" and tree == bench.trees[-1] and not bench.quick:
                    trial.idle()
            if hasattr(tool, "restore"):
                trial.restore_deleted_tree(first, file_count)
        for operation, job in [("rollback", "stat"), ("restore a deleted tree", "write")]:
            bench.record(operation, tree, "floor", bench.median_of_long(partial(floors.floor, bench, job, folder)))


def check_targets(bench: Bench, tree: str) -> None:
    size = list(TREES).index(tree)
    bench.faster("turn", tree, HANDLES, GIT_AND_JJ, [7, 30, 150][size])
    bench.faster("turn", tree, HANDLES, ["hermes", "btrfs"], 2)
    bench.faster("turn", tree, ["cli"], GIT_AND_JJ, 2)
    for operation in ["first snapshot", "turn", "diff of two snapshots", "rollback"]:
        bench.faster(operation, tree, PLUGINS, [*GIT_AND_JJ, "hermes"], 2)
    if tree == "middle":
        for name, ms in bench.get("turn", tree, *PLUGINS).items():
            bench.at_most(f"turn, {tree}, {name}, ms", ms, 5)
        for name, ms in bench.get("step", tree, *PLUGINS).items():
            bench.at_most(f"step, {tree}, {name}, ms", ms, 3)
        bench.faster("turn", tree, ["python", "node"], ["git"], 20)
    bench.faster("first snapshot", tree, HANDLES, GIT_AND_JJ, [4, 6, 6][size])
    bench.faster("first snapshot, cold", tree, HANDLES, GIT_AND_JJ, 2)
    bench.faster("rollback", tree, HANDLES, GIT_AND_JJ, 2.5)
    bench.faster("restore a deleted tree", tree, HANDLES, ["git"], 2)

    turn = bench.get("turn", tree, *TOOLS)
    if shares := {name: ms / turn[name] for name, ms in bench.get("turn with no change", tree, *HANDLES).items()}:
        worst = max(shares, key=shares.get)
        bench.at_most(f"turn with no change / turn, {tree}, {worst}", shares[worst], 1 / 3)
    if len(store := bench.get("store, MB", tree, "rust", "git")) == 2:
        bench.at_most(f"store, {tree}: rust / git", store["rust"] / store["git"], 0.6 if tree == "large" else 1)
    if tree == "small" and "cli" in turn:
        for name, start in bench.get("interpreter start", tree, *TOOLS).items():
            bench.at_most(f"turn, {tree}: {name} / (cli + interpreter start)", turn[name] / (turn["cli"] + start), 1.2)
    for ms in bench.get("CPU in 2 idle seconds", tree, "rust").values():
        bench.at_most(f"CPU in 2 idle seconds, {tree}, ms", ms, 0)
    if tree == "large":
        bench.grows("turn", "small", "large", HANDLES, 2)
        bench.grows("undo", "small", "large", HANDLES, 2)
        bench.grows("diff of two snapshots", "small", "large", HANDLES, 2)
        for operation, most in [("open handle, MB", 40), ("peak memory, MB", 200)]:
            if used := bench.get(operation, tree, *HANDLES):
                bench.at_most(f"{operation}, {tree}, {max(used, key=used.get)}", max(used.values()), most)


def run(bench: Bench) -> None:
    bench.note("A turn deletes one file, adds one and edits three. Memory is what a process holds beyond its start.")
    for tree in bench.trees:
        time_tree(bench, tree)
        check_targets(bench, tree)
    for name in ["git", "hermes", "btrfs"]:
        if bench.get("turn", bench.trees[0], name):
            bench.note(f"{name}: {TOOLS[name].__doc__}")
