"""An undo of a text file that was edited, converted or renamed again since."""

import codecs
import stat

import pytest

from trees import texts, write

from .steps import changing_nothing, kinds, numbered, refusal, shell, turn

ORIGINAL = numbered()
AFTER_TURN = numbered({4: "the turn's"})
BOTH = numbered({4: "the turn's", 20: "the user's café"})
MERGED = numbered({20: "the user's café"})
FORMS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "mixed line ends": lambda text: text.replace("1\n", "1\r\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "latin-1": lambda text: text.encode("latin-1"),
    "utf-8 with a bom": lambda text: text.encode("utf-8-sig"),
    "utf-16le": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}


@pytest.fixture
def edited(ws, workspace):
    write(workspace, {"src/app.py": ORIGINAL})
    with turn(ws):
        write(workspace, {"src/app.py": AFTER_TURN})


@pytest.mark.parametrize("later", ["unsaved", "saved"])
def test_an_edit_to_other_lines_stays(ws, workspace, edited, later):
    write(workspace, {"src/app.py": BOTH})
    if later == "saved":
        ws.checkpoint("later")
    with changing_nothing(ws):
        preview = ws.undo("turn", preview=True)
    restore = ws.undo("turn")
    assert texts(workspace) == {"src/app.py": MERGED}
    for result in (preview, restore):
        assert (result.merged, result.conflicts, result.kept, result.lost) == (["src/app.py"], [], [], [])
        assert kinds(result.changes) == {"src/app.py": "modified"}
    assert ws.read(restore.safety, "src/app.py").decode() == BOTH


def test_a_file_that_nobody_touched_since_is_not_listed_as_merged(ws, workspace, edited):
    assert ws.undo().merged == []
    assert texts(workspace) == {"src/app.py": ORIGINAL}


def test_a_change_that_was_reversed_by_hand_is_no_conflict(ws, workspace, edited):
    write(workspace, {"src/app.py": MERGED})
    assert ws.undo().changes == []
    assert texts(workspace) == {"src/app.py": MERGED}


@pytest.mark.parametrize("order", [(4, 12, 20), (20, 12, 4), (12, 4, 20)], ids=str)
def test_turns_on_one_file_are_undone_in_any_order(ws, workspace, order):
    edits = {}
    write(workspace, {"app.py": ORIGINAL})
    for line in (4, 12, 20):
        edits[line] = f"two lines\nin place of {line}"
        with turn(ws, f"turn-{line}"):
            write(workspace, {"app.py": numbered(edits)})
    for line in order:
        del edits[line]
        ws.undo(f"turn-{line}")
        assert texts(workspace) == {"app.py": numbered(edits)}


@pytest.mark.parametrize("line", [3, 4, 5])
def test_an_edit_to_the_same_or_the_next_line_conflicts(ws, workspace, edited, line):
    write(workspace, {"src/app.py": numbered({4: "the turn's", line: "the user's"})})
    assert refusal(ws, "conflict", ws.undo).paths == ["src/app.py"]


def test_one_line_between_two_edits_is_enough(ws, workspace, edited):
    write(workspace, {"src/app.py": numbered({4: "the turn's", 6: "the user's"})})
    ws.undo()
    assert texts(workspace) == {"src/app.py": numbered({6: "the user's"})}


@pytest.mark.parametrize("form", FORMS)
def test_a_merge_keeps_line_ends_and_encoding(ws, workspace, form):
    encode = FORMS[form]
    write(workspace, {"app.txt": encode(ORIGINAL)})
    with turn(ws):
        write(workspace, {"app.txt": encode(AFTER_TURN)})
    write(workspace, {"app.txt": encode(BOTH)})
    assert ws.undo().merged == ["app.txt"]
    assert (workspace / "app.txt").read_bytes() == encode(MERGED)


@pytest.mark.parametrize("converter", ["user", "turn"])
@pytest.mark.parametrize(
    ("old", "new"), [("plain", "crlf"), ("crlf", "plain"), ("plain", "utf-8 with a bom"), ("utf-8 with a bom", "plain")]
)
def test_a_conversion_is_merged_like_any_other_change(ws, workspace, converter, old, new):
    write(workspace, {"app.txt": FORMS[old](ORIGINAL)})
    with turn(ws):
        write(workspace, {"app.txt": FORMS[new if converter == "turn" else old](AFTER_TURN)})
    write(workspace, {"app.txt": FORMS[new](BOTH)})
    assert ws.undo().merged == ["app.txt"]
    assert (workspace / "app.txt").read_bytes() == FORMS[old if converter == "turn" else new](MERGED)


@pytest.mark.parametrize("size", [512, 4096])
@pytest.mark.parametrize("padded", [ORIGINAL, AFTER_TURN, BOTH], ids=["before", "after", "now"])
def test_text_as_long_as_a_database_page_is_merged(ws, workspace, size, padded):
    padding = "#" * (size - len(padded.encode()))
    write(workspace, {"app.py": ORIGINAL + padding})
    with turn(ws):
        write(workspace, {"app.py": AFTER_TURN + padding})
    write(workspace, {"app.py": BOTH + padding})
    assert ws.undo().merged == ["app.py"]
    assert texts(workspace) == {"app.py": MERGED + padding}


@pytest.mark.parametrize("tail", [b"\0\1\2\n", b"filler\n" * (10 << 20)], ids=["binary", "70 MiB"])
def test_a_binary_or_oversized_file_is_never_merged(ws, workspace, tail):
    write(workspace, {"data": ORIGINAL.encode() + tail})
    with turn(ws):
        write(workspace, {"data": AFTER_TURN.encode() + tail})
    write(workspace, {"data": BOTH.encode() + tail})
    assert refusal(ws, "conflict", ws.undo).paths == ["data"]


@pytest.mark.parametrize(
    ("by_turn", "by_user", "text", "mode"),
    [("edit", "chmod", ORIGINAL, 0o755), ("chmod", "edit", AFTER_TURN, 0o644)],
    ids=["the user's mode", "the user's edit"],
)
def test_a_mode_and_an_edit_do_not_conflict(ws, workspace, by_turn, by_user, text, mode):
    script = workspace / "run.sh"
    actions = {"edit": lambda: script.write_text(AFTER_TURN), "chmod": lambda: script.chmod(0o755)}
    script.write_text(ORIGINAL)
    script.chmod(0o644)
    with turn(ws):
        actions[by_turn]()
    actions[by_user]()
    ws.undo()
    assert (script.read_text(), stat.S_IMODE(script.stat().st_mode)) == (text, mode)


@pytest.mark.parametrize("saved", [False, True], ids=["unsaved", "saved"])
@pytest.mark.parametrize(("now", "merged"), [(AFTER_TURN, ORIGINAL), (BOTH, MERGED)], ids=["unedited", "edited"])
@pytest.mark.parametrize(
    ("move", "path"),
    [("mv src/app.py src/main.py", "src/main.py"), ("mv src/app.py .", "app.py"), ("mv src lib", "lib/app.py")],
)
def test_an_undo_follows_a_later_rename(ws, workspace, edited, move, path, now, merged, saved):
    shell(workspace, move)
    write(workspace, {path: now})
    if saved:
        ws.checkpoint("later")
    assert ws.undo("turn").merged == [path]
    assert texts(workspace) == {path: merged}


def test_an_undo_follows_two_renames(ws, workspace, edited):
    for name, move in {"one": "mv src/app.py src/b.py", "two": "mv src/b.py c.py"}.items():
        with turn(ws, name):
            shell(workspace, move)
    ws.undo("turn")
    assert texts(workspace) == {"c.py": ORIGINAL}


def test_a_file_that_the_turn_renamed_goes_back_with_its_later_edit(ws, workspace):
    write(workspace, {"old.py": ORIGINAL})
    with turn(ws):
        (workspace / "old.py").unlink()
        write(workspace, {"new.py": AFTER_TURN})
    write(workspace, {"new.py": BOTH})
    ws.undo()
    assert texts(workspace) == {"old.py": MERGED}


def test_a_copy_is_not_taken_for_a_rename(ws, workspace, edited):
    write(workspace, {"copy.py": AFTER_TURN})
    ws.undo()
    assert texts(workspace) == {"src/app.py": ORIGINAL, "copy.py": AFTER_TURN}


def test_an_unrelated_new_file_is_not_taken_for_a_rename(ws, workspace, edited):
    (workspace / "src/app.py").unlink()
    write(workspace, {"src/other.py": numbered({4: "the turn's"}, word="something else entirely")})
    assert refusal(ws, "conflict", ws.undo).paths == ["src/app.py"]


def test_two_equally_likely_renames_are_a_conflict_and_no_guess(ws, workspace, edited):
    shell(workspace, "cp src/app.py src/one.py; mv src/app.py src/two.py")
    assert refusal(ws, "conflict", ws.undo).paths == ["src/app.py"]
