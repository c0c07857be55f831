"""After any restore, `make` builds what the sources say."""

import os
import shutil
import subprocess

import pytest

from reliability.checks import let_stamps_age
from trees import write

from .repositories import git
from .steps import turn

pytestmark = pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")

MAIN = 'int puts(const char *);\nint main(void) { puts("VALUE"); }\n'
RUN = "show: app\n\t@./app\n"
# Each has its fixed files, its source, and the text of that source.
PROJECTS = {
    "one step": ({"Makefile": RUN + "app: main.c\n\tcc -o app main.c\n"}, "main.c", MAIN),
    "built-in rules": ({"Makefile": RUN + "app: app.o\n"}, "app.c", MAIN),
    "a header": (
        {
            "Makefile": RUN + "app: app.o\napp.o: value.h\n",
            "app.c": '#include "value.h"\n' + MAIN.replace('"VALUE"', "V"),
        },
        "value.h",
        '#define V "VALUE"\n',
    ),
    "an archive": (
        {"Makefile": RUN + "app: lib.a\n\tcc -o app lib.a\nlib.a: main.o\n\tar rcs lib.a main.o\n"},
        "main.c",
        MAIN,
    ),
    "output that git ignores": ({"Makefile": RUN + "app: app.o\n", ".gitignore": "app\n*.o\n"}, "app.c", MAIN),
    "output that is not saved": ({"Makefile": RUN + "app: app.o\n", ".ws-ckptignore": "app\n*.o\n"}, "app.c", MAIN),
    "generated text": ({"Makefile": "show: page\n\t@cat page\npage: text\n\tcp text page\n"}, "text", "VALUE"),
    "a pattern rule": ({"Makefile": "show: a.html\n\t@cat a.html\n%.html: %.md\n\tcp $< $@\n"}, "a.md", "VALUE"),
    "a target in a variable": (
        {"Makefile": "OUT := out/page\nshow: $(OUT)\n\t@cat $<\n$(OUT): text\n\tmkdir -p out; cp $< $@\n"},
        "text",
        "VALUE",
    ),
    "a makefile in a folder": (
        {"Makefile": "show:\n\t@$(MAKE) -C docs; cat docs/page\n", "docs/Makefile": "page: text\n\tcp text page\n"},
        "docs/text",
        "VALUE",
    ),
}
RESTORES = {"undo": lambda ws: ws.undo("turn"), "rollback": lambda ws: ws.rollback("before-turn")}


class Project:
    def __init__(self, root, name):
        self.root = root
        files, self.source, self.text = PROJECTS[name]
        write(root, files)
        if ".gitignore" in files:
            git(root, "init", "-q")

    def edit(self, value):
        # An edit within the clock tick of the last build would look built already.
        let_stamps_age()
        write(self.root, {self.source: self.text.replace("VALUE", value)})

    def make(self):
        """What the built program prints."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        return subprocess.check_output(["make", "-s"], cwd=self.root, env=env, text=True).strip()


@pytest.fixture(params=PROJECTS)
def project(request, workspace):
    built = Project(workspace, request.param)
    built.edit("first")
    assert built.make() == "first"
    return built


@pytest.mark.parametrize("restore", RESTORES)
@pytest.mark.parametrize("turn_edits", [True, False], ids=["the turn edits and builds", "the turn only builds"])
def test_an_output_that_was_stale_before_the_turn_is_built_again(ws, project, restore, turn_edits):
    project.edit("unbuilt")
    with turn(ws):
        if turn_edits:
            project.edit("turn")
        project.make()
    RESTORES[restore](ws)
    assert project.make() == "unbuilt"


def test_a_build_made_after_the_turn_is_not_taken_as_current(ws, project):
    with turn(ws):
        project.edit("turn")
    assert project.make() == "turn"
    ws.undo()
    assert project.make() == "first"
    ws.redo()
    assert project.make() == "turn"


def test_an_output_that_a_redo_brings_back_stale_is_built_again(ws, project):
    with turn(ws):
        project.edit("built")
        project.make()
        project.edit("unbuilt")
    ws.undo()
    ws.redo()
    assert project.make() == "unbuilt"
