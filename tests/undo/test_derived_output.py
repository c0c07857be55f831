"""Logs, caches and what git ignores never stand in the way of an undo."""

import pytest

from reliability.checks import reasons
from trees import texts, write

from .repositories import git
from .steps import numbered, refusal, shell, turn

GROWING = ["started\n", "started\nGET /\n", "started\nGET /\nGET /a\n", "started\nGET /\nGET /a\nGET /b\n"]
REWRITTEN = ["\0one", "\0two", "\0three", "\0four"]
# Each has a path, what it holds in turn, and the files that make git ignore it.
OUTPUTS = {
    "a log": ("server.log", GROWING, {}),
    "a log in a folder": ("logs/access.log", GROWING, {}),
    "bytecode": ("src/__pycache__/app.cpython-311.pyc", REWRITTEN, {}),
    "pytest's cache": (".pytest_cache/v/cache/lastfailed", ["{}", "{1}", "{2}", "{3}"], {}),
    "an ignored folder": ("out/bundle", REWRITTEN, {".gitignore": "/out/\n"}),
    "a nested rule": ("web/site.gen", REWRITTEN, {"web/.gitignore": "*.gen\n"}),
    "a private rule": ("site.gen", REWRITTEN, {".git/info/exclude": "*.gen\n"}),
}


@pytest.mark.parametrize("output", OUTPUTS)
def test_output_that_changed_again_stays_and_each_turn_is_undone(ws, workspace, output):
    path, contents, rules = OUTPUTS[output]
    if rules:
        git(workspace, "init", "-q")
    write(workspace, {"app.py": "original", path: contents[0], **rules})
    for name, content in zip(["first", "second"], contents[1:], strict=False):
        with turn(ws, name):
            write(workspace, {"app.py": name, path: content})
    write(workspace, {path: contents[3]})
    for name, source in [("second", "first"), ("first", "original")]:
        restore = ws.undo()
        assert (restore.target, reasons(restore.kept), restore.conflicts) == (name, {path: "derived"}, [])
        assert [(workspace / file).read_text() for file in ("app.py", path)] == [source, contents[3]]


def test_a_log_that_the_turn_began_stays_once_it_has_grown(ws, workspace):
    with turn(ws):
        write(workspace, {"app.py": "turn", "server.log": GROWING[0]})
    write(workspace, {"server.log": GROWING[1]})
    assert reasons(ws.undo().kept) == {"server.log": "derived"}
    assert texts(workspace) == {"server.log": GROWING[1]}


def test_a_cache_that_was_cleared_since_is_no_conflict_and_is_not_kept(ws, workspace):
    write(workspace, {"app.py": "old", "__pycache__/app.pyc": REWRITTEN[0]})
    with turn(ws):
        write(workspace, {"app.py": "turn", "__pycache__/app.pyc": REWRITTEN[1]})
    shell(workspace, "rm -r __pycache__")
    restore = ws.undo()
    assert (workspace / "app.py").read_text() == "old"
    assert [skip.path for skip in restore.kept if not (workspace / skip.path).exists()] == []


def test_output_that_did_not_change_again_is_undone(ws, workspace):
    git(workspace, "init", "-q")
    write(workspace, {".gitignore": ".env\n", ".env": "KEY=1", "server.log": GROWING[0]})
    with turn(ws):
        shell(workspace, "rm .env server.log")
    assert ws.undo().kept == []
    assert shell(workspace, "cat server.log .env") == "started\nKEY=1"


def test_an_ignored_text_file_is_merged_where_it_can_be(ws, workspace):
    git(workspace, "init", "-q")
    write(workspace, {".gitignore": ".env\n", ".env": numbered()})
    with turn(ws):
        write(workspace, {".env": numbered({4: "turn"})})
    write(workspace, {".env": numbered({4: "turn", 20: "user"})})
    assert ws.undo().merged == [".env"]
    assert (workspace / ".env").read_text() == numbered({20: "user"})


@pytest.mark.parametrize(
    ("path", "setup"),
    [
        ("kept.gen", "printf '*.gen\\n!kept.gen\\n' > .gitignore"),
        ("tracked.gen", "echo '*.gen' > .gitignore; git add -f tracked.gen; git commit -qm tracked"),
        ("src/out", "echo /out > .gitignore"),
        ("src/logger.py", "true"),
        ("CHANGELOG.md", "true"),
    ],
    ids=["a negated rule", "a tracked file", "an anchored rule", "a logger", "a changelog"],
)
def test_what_only_looks_derived_still_conflicts(ws, workspace, path, setup):
    git(workspace, "init", "-q")
    write(workspace, {path: GROWING[0]})
    shell(workspace, setup)
    with turn(ws):
        write(workspace, {path: GROWING[1]})
    write(workspace, {path: GROWING[2]})
    assert refusal(ws, "conflict", ws.undo).paths == [path]
