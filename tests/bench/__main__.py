"""Runs the chosen sections, prints the table, and saves it with the plot in build/bench/."""

import argparse
import signal
import sys
import tempfile
import time
from pathlib import Path

from doors import BUILD

from . import following, growth, history, operations, report, shapes, versions
from .results import Bench

SECTIONS = {
    "operations": operations.run,
    "snapshots": growth.many_snapshots,
    "versions": versions.run,
    "following": following.run,
    "shapes": shapes.run,
    "history": history.run,
    "history-gateway": history.through_gateway,
    "tenfold": growth.tenfold,
}
# It needs 20 GB of disk and several minutes.
ONLY_BY_NAME = ["tenfold"]


def some_of(names):
    def parse(text):
        if unknown := set(text.split(",")) - set(names):
            raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not among {', '.join(names)}")
        return text.split(",")

    return {"type": parse, "metavar": ",".join(names)}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    usual = [name for name in SECTIONS if name not in ONLY_BY_NAME]
    parser.add_argument("--sections", **some_of(SECTIONS), default=usual, help=f"default: {','.join(usual)}")
    parser.add_argument("--all", action="store_const", dest="sections", const=list(SECTIONS), help="every section")
    parser.add_argument("--trees", **some_of(operations.TREES))
    parser.add_argument("--tools", **some_of(operations.TOOLS), default=list(operations.TOOLS))
    parser.add_argument("--quick", action="store_true", help="no large tree, smaller shapes, fewer repeats")
    parser.add_argument("--scratch", type=Path, default=tempfile.gettempdir(), help="a folder on the disk to measure")
    parser.add_argument("--out", type=Path, default=BUILD / "bench", help="where results.md and plot.svg go")
    args = parser.parse_args()

    trees = args.trees or [tree for tree in operations.TREES if not (args.quick and tree == "large")]
    bench = Bench(args.quick, trees, args.tools, args.scratch)
    # Being told to stop must still unmount and delete what was set up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for name in args.sections:
            started, bench.section = time.monotonic(), name
            SECTIONS[name](bench)
            print(f"{name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    finally:
        table = report.markdown(bench)
        print(table)
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "results.md").write_text(table)
    if "operations" in args.sections:
        report.plot(bench, args.out / "plot.svg")


main()
