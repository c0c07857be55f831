"""What it costs to follow an agent outside its workspace."""

import itertools
import os
import statistics
from pathlib import Path

import real_trees
from trees import files_in, write

from .operations import PLUGINS, TOOLS
from .plugins import Plugin
from .results import Bench, median_of

USUAL_COMMANDS = [
    "npm test -- --watch=false",
    "python -m pytest -q tests/test_app.py 2>&1 | tail -20",
    "git add -A && git commit -m 'Fix the parser'",
    "mkdir -p out && cp README.md out/ && sed -i 's/old/new/' out/README.md",
    "cd src && rm -f *.pyc",
]
PROJECTS = 50


def time_reach(bench: Bench, name: str, plugin: Plugin) -> None:
    """A command's hook, less that of a call which has nothing to parse. They take turns, so drift hits both."""

    def before(tool):
        plugin.call("before", tool)
        ms = plugin.ms
        plugin.call("after", tool)
        return ms

    plugin.call("begin")
    costs = [
        statistics.median(before(f"exec {command}") - before("unknown") for _ in range(200))
        for command in USUAL_COMMANDS
    ]
    plugin.call("end")
    bench.record("reach of a command", "the slowest of five", name, max(costs))
    bench.at_most(f"reach of a command, {name}, ms", max(costs), 0.2)


def time_steps(bench: Bench, name: str, plugin: Plugin, home: Path, on: str) -> None:
    counter = itertools.count()

    def edit(path):
        return plugin.step(f"exec echo more >> {path}", lambda: path.write_text(f"{next(counter)}\n"))

    def record(operation, on, measure):
        plugin.call("begin")
        bench.record(operation, on, name, median_of(measure, most=201))
        plugin.call("end")

    record("step in a loose file", on, lambda: edit(home / ".bashrc"))
    bench.at_most(f"step in a loose file, {name}, ms", bench.get("step in a loose file", on, name)[name], 5)
    for touched in (1, PROJECTS):
        for number in range(touched):
            plugin.call("begin")
            edit(home / f"code/{number}/Makefile")
            plugin.call("end")
        record("step in a project", f"{touched} touched", lambda: edit(home / "code/0/Makefile"))
        record("step in the workspace", f"{touched} touched", lambda: edit(plugin.folder / "README.md"))

    def undo():
        plugin.call("begin")
        paths = [home / ".bashrc", home / "code/0/Makefile", plugin.folder / "README.md"]
        before = [path.read_text() for path in paths]
        for path in paths:
            edit(path)
        plugin.call("end")
        ms = plugin.use("rollback", target="last_turn")
        assert [path.read_text() for path in paths] == before
        return ms

    bench.record("undo of a turn", "3 folders", name, median_of(undo))


def run(bench: Bench) -> None:
    names, own_home = [name for name in PLUGINS if name in bench.tools], os.environ["HOME"]
    tree = real_trees.package() if bench.quick else real_trees.linux()
    with bench.scratch() as scratch:
        home = scratch / "home"
        real_trees.copy(tree, home)
        on = f"a home of {len(files_in(home)):,} files"
        write(home, {".bashrc": "", "notes/README.md": "", "notes/src/a.py": ""})
        write(home, {f"code/{number}/Makefile": "" for number in range(PROJECTS)})
        os.sync()
        for name in names:
            with bench.scratch() as stores:
                os.environ["HOME"] = str(home)
                try:
                    plugin = TOOLS[name](home / "notes", stores)
                finally:
                    os.environ["HOME"] = own_home
                with plugin:
                    plugin.first_snapshot()
                    time_reach(bench, name, plugin)
                    time_steps(bench, name, plugin, home, on)
    for operation in ("step in a project", "step in the workspace"):
        # The quarter allows for noise.
        bench.grows(operation, "1 touched", f"{PROJECTS} touched", names, 1.25)
