"""Random edits, merged by an undo and by `git merge-file`, which must agree on each."""

import random
from collections import Counter

import pytest

from trees import write

from .repositories import try_git
from .steps import seeds, turn

CASES_PER_SEED = 100
NAMES = ["path", "count", "items", "result", "config", "user", "total", "index", "name", "value"]
STATEMENTS = [
    "    let {a} = {b}.len() + {n};\n",
    "    {a}.push({b});\n",
    "    if {a} > {n} {{\n        return None;\n    }}\n",
    "    for {a} in {b} {{\n        total += {n};\n    }}\n",
    "    // Check the {a} before the {b}.\n",
    "\n",
]


def statement(chance):
    text = chance.choice(STATEMENTS).format(a=chance.choice(NAMES), b=chance.choice(NAMES), n=chance.randrange(100))
    return text.splitlines(keepends=True)


def source(chance):
    """A statement or a function. Braces and blank lines recur, as they do in real code."""
    if chance.random() < 0.7:
        return statement(chance)
    body = [line for _ in range(chance.randint(1, 5)) for line in statement(chance)]
    return [f"fn {chance.choice(NAMES)}_{chance.randrange(1000)}() {{\n", *body, "    Some(result)\n", "}\n", "\n"]


def source_with_crlf(chance):
    return [line.replace("\n", "\r\n") for line in source(chance)]


def repetitive(chance):
    """So few different lines that most edits can be described by several shortest diffs."""
    return chance.choices(["a\n", "b\n", "}\n", "\n"], k=chance.randint(1, 3))


def edited(lines, chance, piece):
    lines = list(lines)
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(lines))
        span = slice(start, start + chance.randint(1, 3))
        match chance.choice(["insert", "insert", "replace", "replace", "delete", "move"]):
            case "insert":
                lines[start:start] = piece(chance)
            case "replace":
                lines[span] = piece(chance)
            case "delete":
                del lines[span]
            case "move":
                moved = lines[span]
                del lines[span]
                place = chance.randint(0, len(lines))
                lines[place:place] = moved
    return lines


def versions(chance, piece):
    """A file before the turn, after the turn, and now."""
    before = [line for _ in range(chance.randint(4, 40)) for line in piece(chance)]
    after = edited(before, chance, piece)
    # Some users have already reversed the turn by hand, so that both sides make the same change.
    now = edited(before if chance.random() < 0.1 else after, chance, piece)
    found = ["".join(lines).encode() for lines in (before, after, now)]
    return [text.rstrip() for text in found] if chance.random() < 0.1 else found


def merged_by_git(scratch, before, after, now):
    """`None` for a conflict."""
    write(scratch, {"before": before, "after": after, "now": now})
    done = try_git(scratch, "merge-file", "--stdout", "now", "after", "before", text=False)
    assert 0 <= done.returncode < 128, done.stderr
    return done.stdout if done.returncode == 0 else None


def verdict(ours, gits):
    if ours == gits:
        return "both conflict" if ours is None else "same bytes"
    if ours is None:
        return "only git merges"
    return "only git conflicts" if gits is None else "different bytes"


@pytest.mark.parametrize("piece", [source, source_with_crlf, repetitive])
def test_an_undo_merges_as_git_does(ws, workspace, tmp_path, piece):
    verdicts, disagreements = Counter(), []
    for seed in seeds(3):
        chance = random.Random(f"{piece.__name__} {seed}")
        cases = {f"{seed}/{number}.rs": versions(chance, piece) for number in range(CASES_PER_SEED)}
        write(workspace, {path: before for path, (before, _, _) in cases.items()})
        with turn(ws, f"turn-{seed}"):
            write(workspace, {path: after for path, (_, after, _) in cases.items()})
        write(workspace, {path: now for path, (_, _, now) in cases.items()})
        restore = ws.undo(f"turn-{seed}", conflicts="keep")
        for path, case in cases.items():
            ours = (workspace / path).read_bytes()
            if path in restore.conflicts:
                assert ours == case[2], path
                ours = None
            found = verdict(ours, merged_by_git(tmp_path / "oracle", *case))
            verdicts[found] += 1
            if found not in ("same bytes", "both conflict"):
                disagreements.append(f"{path}: {found}")
                write(tmp_path / "disagreements" / path, dict(zip(["before", "after", "now"], case, strict=True)))
    print(f"\n{piece.__name__}: {dict(verdicts)}")
    assert disagreements == [], f"their inputs are in {tmp_path / 'disagreements'}"
    assert min(verdicts["same bytes"], verdicts["both conflict"]) > verdicts.total() / 10
