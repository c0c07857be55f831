"""The pinned OpenClaw releases, and a Node that can run all of them.

Each release's folder in `openclaw/` pins all that it depends on. To add one, write its `package.json` and run
`npm install --package-lock-only --omit-lockfile-registry-resolved` there. The oldest names a git repository for
`libsignal`, which its `package.json` replaces by the registry's copy.
"""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from .cache import cached

OLDEST = "2026.3.2"
LAST_JSONL = "2026.7.35"
NEWEST = "2026.9.6"
LOCKS = Path(__file__).parent / "openclaw"


def runs_newest(node: str) -> bool:
    """Whether this Node is in the `engines` range of the newest OpenClaw."""
    printed = subprocess.check_output([node, "--version"], text=True)
    version = tuple(int(part) for part in printed.strip().removeprefix("v").split(".")[:2])
    return (24, 16) <= version < (25, 0) or version >= (26, 1)


def install_node(folder: Path) -> None:
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if conda is None:
        raise RuntimeError("OpenClaw needs Node 24.16 or later. Install it, or micromamba.")
    channel = ["--override-channels", "-c", "conda-forge"]
    create = [conda, "create", "-qy", "-p", folder, *channel, "nodejs=24.16.0"]
    subprocess.run(create, check=True)


@functools.cache
def node_path() -> str:
    """A value for PATH on which `node` is the system's if that is new enough, else conda-forge's."""
    system = shutil.which("node")
    if system and runs_newest(system):
        return os.environ["PATH"]
    return f"{cached('node', install_node) / 'bin'}{os.pathsep}{os.environ['PATH']}"


def openclaw(version: str) -> Path:
    """Returns the `openclaw` command of a release, installing it on first use."""
    command = Path("node_modules/.bin/openclaw")

    def install(folder: Path) -> None:
        shutil.copytree(LOCKS / version, folder)
        env = {**os.environ, "PATH": node_path()}
        npm = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(npm, cwd=folder, env=env, check=True)
        # A release finishes its own set-up on its first run.
        subprocess.run([folder / command, "--version"], env=env | {"HOME": str(folder)}, check=True)

    return cached(f"openclaw-{version}", install) / command
