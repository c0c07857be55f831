"""What each host's plugin adds to a turn, and what its tools take."""

import os
import re
import tarfile

from hosts.gateway import plugin_tarball
from hosts.hermes import NEWEST, with_plugin

from .results import Bench, median_of
from .tools import DRIVERS, Driven
from .turns import Turns, holds


class Plugin(Driven):
    """A host's plugin, driven hook by hook with no host around it."""

    def turn(self, tool, work) -> float:
        """All the time spent in hooks during a turn in which `tool` does `work`."""
        self.call("begin")
        before = self.ms + self.step(tool, work)
        self.call("end")
        return before + self.ms

    def step(self, tool, work) -> float:
        """The time spent in the two hooks around one call of `tool`."""
        self.call("before", tool)
        before = self.ms
        work()
        self.call("after", tool)
        return before + self.ms

    def first_snapshot(self):
        self.ms = self.turn("exec", lambda: None)

    def use(self, name, **parameters) -> float:
        """The time of one call of our own tool. Its answer is left in `text`."""
        times = []

        def work():
            self.text = self.call("tool", f"ws-ckpt-{name}", parameters)
            times.append(self.ms)

        self.turn(f"ws-ckpt-{name}", work)
        return times[0]


class OpenClawPlugin(Plugin):
    def __init__(self, folder, home):
        super().__init__(folder, home)
        with tarfile.open(plugin_tarball()) as tarball:
            tarball.extractall(home, filter="data")
        self.start(["node", DRIVERS / "openclaw_plugin.mjs", home / "package/dist/index.js", folder, home], home)


class HermesPlugin(Plugin):
    def __init__(self, folder, home):
        super().__init__(folder, home)
        (home / "config.yaml").write_text("plugins: {enabled: [ws-ckpt]}\n")
        self.env |= {"HERMES_HOME": str(home), "TERMINAL_CWD": str(folder)}
        self.start([with_plugin(NEWEST) / "bin/python", DRIVERS / "hermes_plugin.py"], home)


def time_plugin(bench: Bench, on: str, name: str, plugin: Plugin, turns: Turns) -> None:
    def record(operation, measure):
        bench.record(operation, on, name, median_of(measure))

    def rollback():
        before = {}
        plugin.turn("exec", lambda: before.update(turns.take()))
        ms = plugin.use("rollback", target="last_turn")
        assert holds(before)
        return ms

    plugin.first_snapshot()
    os.sync()
    record("turn", lambda: plugin.turn("exec", turns.take))
    record("turn with no change", lambda: plugin.turn("exec", lambda: None))
    record("list tool", lambda: plugin.use("list"))
    old, new = re.findall(r"^([0-9a-f]{8,}) \|", plugin.text, re.MULTILINE)[-2:]
    record("diff of two snapshots", lambda: plugin.use("diff", **{"from": old, "to": new}))
    record("status tool", lambda: plugin.use("status"))
    record("rollback", rollback)
    plugin.call("begin")
    record("step", lambda: plugin.step("exec", turns.take))
    plugin.call("end")
    bench.note("In a plugin, a turn is all of its hooks, with none overlapping the wait for the model.")
