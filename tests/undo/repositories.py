"""Builds git repositories, and asks real git what state they are in."""

import os
import subprocess

from trees import describe, write

from .steps import numbered, shell

HISTORY = """
git add -A; git commit -qm first; git tag v1
git checkout -qb feature; echo feature > feature.txt; git add -A; git commit -qm feature
git checkout -q main
echo second >> README.md; git commit -qam second; git tag -am release v2
echo third >> src/util.py; git commit -qam third
echo older >> README.md; git stash -q
echo newer >> src/util.py; git stash -q
"""
QUESTIONS = [
    "status --porcelain=v2 --branch --untracked-files=all",
    "for-each-ref --format=%(refname):%(objectname):%(symref)",
    "stash list --format=%H:%gs",
    "ls-files --stage -v",
    "config --local --list",
    "worktree list --porcelain",
]
UNFINISHED_WORK = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply"]


def try_git(folder, *args, **options):
    # Without optional locks, `git status` does not write the index, so looking changes nothing.
    env = {**os.environ, "GIT_OPTIONAL_LOCKS": "0"}
    options = {"cwd": folder, "env": env, "capture_output": True, "text": True, **options}
    return subprocess.run(["git", *args], check=False, **options)


def git(folder, *args, **options):
    done = try_git(folder, *args, **options)
    assert done.returncode == 0, f"git {args}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def make_repository(folder, *init_options):
    """Three commits on `main`, one more on `feature`, two tags and two stashes."""
    write(folder, {"app.py": numbered(), "README.md": "read me\n", "src/util.py": "util\n"})
    git(folder, "init", "-q", *init_options)
    shell(folder, HISTORY)
    return folder


def state_of(folder):
    """What a user can see of a repository: git's answers, what it is in the middle of, and the working files."""
    state = {question: git(folder, *question.split()).splitlines() for question in QUESTIONS}
    git_folder = folder / git(folder, "rev-parse", "--git-dir")
    state["unfinished"] = [name for name in UNFINISHED_WORK if (git_folder / name).exists()]
    state["files"] = {path: found for path, found in describe(folder).items() if ".git" not in path.split("/")}
    return state


def assert_sound(folder):
    done = try_git(folder, "fsck", "--full", "--no-dangling")
    assert done.returncode == 0, done.stdout + done.stderr


def assert_state(folder, expected):
    assert_sound(folder)
    assert state_of(folder) == expected
    assert list(folder.glob(".git/**/*.lock")) == []
