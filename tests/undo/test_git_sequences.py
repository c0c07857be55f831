"""Random sequences of real git commands, undone and redone."""

import random
import shlex

import pytest

from trees import write

from .repositories import assert_state, git, make_repository, state_of, try_git
from .steps import seeds, turn

COMMANDS_PER_TURN = 15
FILES = ["app.py", "README.md", "src/util.py", "src/new.py", "notes"]
BRANCHES = ["main", "feature", "fix", "fix/one", "topic"]
TAGS = ["v1", "v2", "v3"]
COMMANDS = [
    *["add -A", "add {file}", "commit -am work", "commit -m staged"] * 2,
    "add --intent-to-add {file}",
    "rm -f {file}",
    "rm --cached {file}",
    "mv {file} {file}.moved",
    "restore {file}",
    "clean -fd",
    "commit --amend -m amended",
    "reset --hard {commit}",
    "reset --soft {commit}",
    "reset {commit}",
    "checkout {branch}",
    "checkout -f {branch}",
    "checkout -B {branch}",
    "checkout --detach {commit}",
    "branch -f {branch} {commit}",
    "branch -D {branch}",
    "branch -M {branch}",
    "tag -f {tag} {commit}",
    "tag -fam annotated {tag}",
    "tag -d {tag}",
    "stash",
    "stash --include-untracked",
    "stash pop",
    "stash drop",
    "stash drop stash@{{1}}",
    "merge {branch}",
    "merge --abort",
    "rebase {branch}",
    "rebase --abort",
    "cherry-pick {commit}",
    "revert HEAD",
    "notes add -fm note",
    "config alias.{tag} status",
    "worktree add --detach trees/{tag} {commit}",
    "worktree remove --force trees/{tag}",
    "pack-refs --all",
    "reflog expire --expire=now HEAD",
    "gc --prune=now",
    # With `-a`, git itself can leave a commit graph that fails `fsck`.
    "repack -Ad",
]


def run_commands(root, chance, count):
    """Edits files and runs commands until `count` have succeeded. Those that fail leave conflicts, as in real use."""
    while count:
        if chance.random() < 0.4:
            write(root, {chance.choice(FILES): f"edit {chance.getrandbits(chance.randint(8, 64))}\n"})
        command = chance.choice(COMMANDS).format(
            file=chance.choice(FILES),
            branch=chance.choice(BRANCHES),
            tag=chance.choice(TAGS),
            commit=chance.choice(["HEAD", "HEAD~1", "HEAD~2", *BRANCHES, *TAGS]),
        )
        status = try_git(root, *shlex.split(command)).returncode
        print(f"git {command}  # exit {status}")
        count -= status == 0


@pytest.mark.parametrize("seed", seeds(12))
def test_random_commands_are_undone_and_redone(ws, workspace, seed):
    chance = random.Random(seed)
    make_repository(workspace, f"--object-format={'sha256' if seed % 5 == 4 else 'sha1'}")
    write(workspace, {".git/info/exclude": "/trees/\n"})
    run_commands(workspace, chance, 6)
    states = [state_of(workspace)]
    for name in ("first", "second"):
        print(f"# The {name} turn")
        with turn(ws, name):
            run_commands(workspace, chance, COMMANDS_PER_TURN)
        states.append(state_of(workspace))
    steps = [(ws.undo, states[1]), (ws.undo, states[0]), (ws.redo, states[1]), (ws.redo, states[2])]
    for call, expected in steps:
        # An editor or a shell prompt refreshes the index at any moment.
        if chance.random() < 0.5:
            try_git(workspace, "update-index", "--refresh")
        print(f"# {call.__name__}")
        restore = call()
        assert (restore.kept, restore.conflicts, restore.lost) == ([], [], [])
        assert_state(workspace, expected)
    git(workspace, "gc", "--prune=now")
    assert_state(workspace, states[2])
