"""Diffs: the choice of paths, renames with edits, totals, and patches that `git apply` turns into the right tree."""

import os
import random
import re

import pytest

from reliability.checks import remove
from trees import describe, write

from .repositories import git
from .steps import kinds, numbered, refusal, seeds, shell

CHANGED = ["app/[id].tsx", "app/i.tsx", "main.py", "notes.md", "src/util.py", "tests/deep/test_a.py"]


@pytest.fixture
def changed(ws, workspace):
    write(workspace, dict.fromkeys([*CHANGED, "same.txt"], "old\n"))
    ws.checkpoint("old")
    write(workspace, dict.fromkeys(CHANGED, "new\n"))


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["*.py"], ["main.py", "src/util.py", "tests/deep/test_a.py"]),
        (["src/*.py"], ["src/util.py"]),
        (["tests/**/test_?.py"], ["tests/deep/test_a.py"]),
        (["*.md", "src"], ["notes.md", "src/util.py"]),
        (["app/[id].tsx"], ["app/[id].tsx"]),
        (["*.txt"], []),
        (["same.txt"], []),
    ],
    ids=str,
)
def test_paths_and_globs_choose_the_changes(ws, cli, changed, patterns, expected):
    assert list(kinds(ws.diff("old", paths=patterns))) == expected
    assert cli("diff", "-f", "old", *patterns) == "".join(f"M {path}\n" for path in expected)


def test_a_glob_starts_from_the_current_directory(cli, workspace, changed):
    assert cli("diff", "*.py", cwd=workspace / "src") == "M src/util.py\n"


def test_a_glob_matches_files_that_are_in_one_state_only(ws, workspace, changed):
    shell(workspace, "rm same.txt; echo unrelated > added.txt")
    assert kinds(ws.diff("old", paths=["*.txt"])) == {"added.txt": "added", "same.txt": "removed"}


@pytest.mark.parametrize("paths", [["mian.py"], ["main.py", "src/misspelt"], ["*.rs"], ["main.py/below"]], ids=str)
def test_a_path_in_neither_state_is_not_found(ws, cli, changed, paths):
    assert paths[-1] in str(refusal(ws, "not_found", ws.diff, "old", paths=paths))
    assert cli.error("diff", "-f", "old", *paths)["code"] == "not_found"


def test_without_a_snapshot_a_diff_starts_from_head(ws, cli, workspace, changed):
    ws.checkpoint("new")
    assert cli("diff") == ""
    ws.rollback("old")
    write(workspace, {"main.py": "edit\n"})
    assert cli("diff") == "M main.py\n"


def test_a_diff_with_no_snapshot_at_all_is_not_found(cli):
    assert cli.error("diff")["code"] == "not_found"


def changed_lines(patch):
    return re.findall(r"^[-+](?![-+]{2} ).*", patch, re.MULTILINE)


@pytest.mark.parametrize("new", ["src/renamed.py", "lib/big.py", "other.txt"])
def test_a_renamed_file_with_one_edit_is_a_rename_with_one_line(ws, cli, workspace, new):
    write(workspace, {"src/big.py": numbered(count=700), "src/stays": "", "lib/stays": ""})
    ws.checkpoint("old")
    remove(workspace / "src/big.py")
    write(workspace, {new: numbered({350: "edit"}, count=700)})
    assert cli("diff") == f"R src/big.py -> {new}\n"
    [change] = ws.diff("old", patch=True)
    assert (change.kind, change.old_path, change.path) == ("renamed", "src/big.py", new)
    assert changed_lines(change.patch) == ["-line 350", "+edit"]


def test_each_edited_file_is_paired_with_its_own_source(ws, workspace):
    words = {"a": "apple", "b": "banana", "c": "cherry"}
    write(workspace, {name: numbered(word=word) for name, word in words.items()})
    ws.checkpoint("old")
    shell(workspace, "rm a b c")
    write(workspace, {new: numbered({9: "edit"}, word=words[old]) for new, old in zip("xyz", "cab", strict=True)})
    assert {change.path: change.old_path for change in ws.diff("old")} == {"x": "c", "y": "a", "z": "b"}


def test_files_with_little_in_common_are_no_rename(ws, workspace):
    write(workspace, {"old.py": numbered({1: "import os"})})
    ws.checkpoint("old")
    remove(workspace / "old.py")
    write(workspace, {"new.py": numbered({1: "import os"}, word="nothing like it")})
    assert kinds(ws.diff("old")) == {"new.py": "added", "old.py": "removed"}


def test_stat_counts_lines_for_each_file_and_in_all(ws, cli, workspace):
    write(workspace, {"edited": numbered(), "removed": numbered(count=17, word="gone"), "image": b"\0old"})
    ws.checkpoint("old")
    remove(workspace / "removed")
    write(workspace, {"edited": numbered({4: "one\ntwo"}), "added": numbered(count=41, word="new"), "image": b"\0new"})
    *rows, total = cli("diff", "--stat").splitlines()
    row_of = {name: next(row for row in rows if name in row) for name in ("added", "edited", "image", "removed")}
    assert ("41" in row_of["added"], "17" in row_of["removed"], "bin" in row_of["image"].lower()) == (True,) * 3
    assert re.findall(r"\d+", total) == ["4", "43", "18"]
    assert re.findall(r"\d+", cli("diff", "--stat", "edited").splitlines()[-1]) == ["1", "2", "1"]


def as_git_sees(root):
    """Git knows no folders, and of a mode only the owner's execute bit."""
    found = describe(root).items()
    return {path: (mode[0], mode[3], content) for path, (mode, _, _, content) in found if mode[0] != "d"}


def assert_patch_applies(ws, cli, workspace, copy, snapshot):
    ws.export(snapshot, copy)
    patch = cli("diff", "-f", snapshot, "--patch", text=False)
    git(copy, "apply", "--whitespace=nowarn", "--allow-empty", input=patch, text=False)
    assert as_git_sees(copy) == as_git_sees(workspace)


EDITS = {
    "a rename, a mode and a link": "mv text moved; chmod +x other; ln -s moved new-link",
    "a rename with an edit and a mode": "mv text moved; echo more >> moved; chmod +x moved",
    "a mode that git does not know": "chmod 600 text; echo more >> other",
    "a swap": "mv text was; mv other text; mv was other",
    "a new executable": "echo run > run; chmod +x run",
    "a link retargeted": "ln -sf other link",
    "a link renamed": "mv link moved",
    "a link removed": "rm link",
    "a link turned into a file": "rm link; echo file > link",
    "a file turned into a link": "ln -sf text other",
    "a file turned into a folder": "rm other; mkdir other; echo inner > other/inner",
    "a folder turned into a file": "rm -r folder; echo file > folder",
    "a folder renamed": "mv folder moved",
    "an empty folder beside an edit": "mkdir new; echo more >> text",
    "an empty file added": "touch new",
    "an empty file removed": "rm empty",
    "a file emptied, and one filled": ": > text; echo filled > empty",
    "a binary edited": "printf '\\000more' >> binary",
    "a binary removed": "rm binary",
    "a binary renamed and edited": "mv binary moved; printf x >> moved",
    "text turned binary": "printf '\\000' >> text",
    "text that is not UTF-8": "printf 'caf\\351\\n' >> text",
    "no final newline": "printf end >> text",
    "lone carriage returns": "printf 'a\\rb\\r\\nc\\r' >> text",
    "lines that look like a patch": "printf -- '-- a/x\\n++ b/x\\n@@ -1 +1 @@\\ndiff --git a/x b/x\\n' >> text",
}


@pytest.mark.parametrize("edit", EDITS)
def test_git_applies_each_kind_of_change(ws, cli, workspace, tmp_path, edit):
    binary = b"\0" + random.Random(0).randbytes(5000)
    write(workspace, {"text": numbered(), "other": "other\n", "empty": "", "folder/file": "in\n", "binary": binary})
    (workspace / "link").symlink_to("text")
    ws.checkpoint("old")
    shell(workspace, EDITS[edit])
    assert_patch_applies(ws, cli, workspace, tmp_path / "copy", "old")


NAMES = ["a.py", "b", "with space", 'quo"te', "back\\slash", "tab\there", "new\nline", "中文", os.fsdecode(b"caf\xe9")]


def change_at_random(root, chance, count):
    def somewhere():
        folder = root / chance.choice(["", "src", "src/a folder"])
        folder.mkdir(parents=True, exist_ok=True)
        return folder / chance.choice(NAMES)

    for _ in range(count):
        path, action = somewhere(), chance.choice(["text", "text", "binary", "link", "remove", "rename", "mode"])
        if path.is_file() and not path.is_symlink() and chance.random() < 0.7:
            if action == "rename":
                path = path.replace(somewhere())
            if action == "mode":
                path.chmod(path.stat().st_mode ^ 0o111)
            if chance.random() < 0.7:
                lines = path.read_bytes().split(b"\n")
                lines[chance.randrange(len(lines))] = b"edit %d" % chance.randrange(1000)
                path.write_bytes(b"\n".join(lines))
            continue
        remove(path)
        if action == "link":
            path.symlink_to(chance.choice(["nowhere", "../a b"]))
        elif action == "binary":
            path.write_bytes(chance.randbytes(chance.randrange(3000)))
        elif action != "remove":
            text = numbered(count=chance.randrange(40), word=f"word{chance.randrange(20)}")
            path.write_bytes(text.replace("\n", chance.choice(["\n", "\n", "\r\n"])).encode())


@pytest.mark.parametrize("seed", seeds(10))
def test_git_applies_random_changes(ws, cli, workspace, tmp_path, seed):
    chance = random.Random(seed)
    change_at_random(workspace, chance, 30)
    for number in range(6):
        ws.checkpoint(f"state-{number}")
        change_at_random(workspace, chance, 15)
        assert_patch_applies(ws, cli, workspace, tmp_path / f"copy-{number}", f"state-{number}")
