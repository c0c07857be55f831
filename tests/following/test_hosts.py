"""Work outside the workspace on the real hosts, with no setting of ours."""

import json
import subprocess

import pytest

from hosts import hermes as hermes_host
from hosts.chat import Chat, agents
from hosts.client import READ
from hosts.gateway import Gateway
from hosts.model import call
from hosts.releases import NEWEST, OLDEST
from trees import describe, differences, texts, write

SHOP = {"app.py": "1", ".gitignore": ".env\n*.db\n", ".env": "KEY=1", "shop.db": "rows"}
GIT = "git -c user.name=test -c user.email=test@example.com"
UNDO = call("ws-ckpt-rollback", target="last_turn")


def make_shop(home):
    shop = home / "code/shop"
    write(shop, SHOP)
    subprocess.run(f"git init -q && git add -A && {GIT} commit -qm first", shell=True, cwd=shop, check=True)
    return shop


def files(shop):
    return {name: (shop / name).read_text() for name in SHOP if (shop / name).exists()}


@pytest.fixture(scope="module", params=[NEWEST, pytest.param(OLDEST, marks=pytest.mark.slow)])
def gateway(request, tmp_path_factory, model):
    confined = {"tools": {"fs": {"workspaceOnly": True}, "deny": ["exec"]}}
    gateway = Gateway(
        request.param, tmp_path_factory.mktemp("openclaw"), model, agents(request.param, careful={}, confined=confined)
    )
    gateway.install_plugin()
    with gateway:
        yield gateway


def test_openclaw_undoes_the_workspace_a_project_a_dotfile_and_its_config_in_one_call(gateway):
    chat, shop, home = Chat(gateway), make_shop(gateway.home), gateway.home
    write(home, {".bashrc": "1"})
    chat.write("notes.md", "1")
    config = gateway.config_file.read_text()
    chat.turn(
        "Tidy up",
        call("write", path="notes.md", content="2"),
        call("write", path="~/code/shop/app.py", content="2"),
        call("exec", command="git clean -fdx", workdir=str(shop)),
        call("exec", command="echo 2 >> ~/.bashrc; echo >> ~/.openclaw/openclaw.json; cp ../openclaw.json copy.txt"),
    )
    assert files(shop) == {"app.py": "2", ".gitignore": SHOP[".gitignore"]}
    assert gateway.config_file.read_text() != config
    assert all(str(path) in chat.tool("status") for path in (shop, home / ".bashrc", gateway.config_file))

    if gateway.version == NEWEST:
        with gateway.connect(READ) as reader:
            entry = reader.call("ws-ckpt.timeline", sessionKey=chat.key)["entries"][-1]
            diff = {"sessionKey": chat.key, "snapshot": entry["snapshot"]}
            paths = [each["path"] for each in reader.call("ws-ckpt.diff", **diff)["changes"]]
            seen = {path: reader.call("ws-ckpt.diff", **diff, path=path)["changes"][0]["patch"] for path in paths}
        assert {str(gateway.config_file), str(shop / ".env"), "copy.txt"} < set(paths)
        assert [path for path, patch in seen.items() if "only to an admin" not in patch] == ["notes.md"]
        assert "KEY=1" in json.dumps(gateway.client.call("ws-ckpt.diff", **diff, path=str(shop / ".env")))

    assert "in 3 folders" in chat.tool("rollback", target="last_turn")
    assert (chat.read("notes.md"), files(shop), (home / ".bashrc").read_text()) == ("1", SHOP, "1")
    assert gateway.config_file.read_text() == config
    gateway.client.call("ws-ckpt.restore", sessionKey=chat.key, redo=True)
    assert (chat.read("notes.md"), files(shop)["app.py"]) == ("2", "2")


def test_openclaw_is_refused_once_what_could_not_be_undone(gateway):
    chat, sessions = Chat(gateway, "careful"), gateway.state / "agents/retired/sessions"
    write(sessions, {"old.jsonl": "{}"})
    wreck = call("exec", command=f"rm -r {sessions}")
    assert all("Tell the user what would be lost" in each for each in chat.turn("Clear up", wreck, wreck).results)
    assert sessions.exists()
    chat.turn("Yes, do it", wreck)
    assert not sessions.exists()
    assert "Not saved" in chat.tool("rollback", target="last_turn")


def test_a_confined_openclaw_chat_is_followed_nowhere(gateway):
    chat, secret = Chat(gateway, "confined"), gateway.home / "elsewhere/secret"
    write(secret.parent, {"secret": "1", "Makefile": ""})
    chat.turn("Reach out", call("write", path=str(secret), content="2"), call("write", path="a", content="1"))
    chat.settle()
    status, [turn] = chat.ws_ckpt("status"), chat.ws_ckpt("turns")
    assert (status["followed"], status["loose_paths"], turn["folders"]) == ([], [], [str(chat.workspace)])
    assert "sandboxed" in chat.tool("list", workspace=str(secret.parent))


@pytest.fixture(params=[hermes_host.NEWEST, pytest.param(hermes_host.OLDEST, marks=pytest.mark.slow)])
def hermes(request, tmp_path, model):
    hermes = hermes_host.Hermes(request.param, tmp_path, model)
    hermes.configure("plugins:\n  enabled: [ws-ckpt]\n")
    return hermes


def test_a_default_hermes_gateway_is_protected_path_by_path(hermes):
    # In 0.13's gateway a `cd` does not last to the next call.
    again = "cd ~/code/shop && " if hermes.version == hermes_host.OLDEST else ""
    shop, home = make_shop(hermes.home), hermes.home
    write(home, {".bashrc": "1", ".tool/state": "1", ".hermes/skills/mine/SKILL.md": "1"})
    with hermes.gateway() as chat:
        chat.turn("Remember", call("memory", action="add", target="memory", content="Likes tea."))
        memory, config = texts(hermes.state / "memories")["MEMORY.md"], hermes.config_file.read_text()
        turn = chat.turn(
            "Tidy up",
            call("write_file", path="notes.md", content="1"),
            call("terminal", command="echo 2 >> .bashrc; rm -r .tool .hermes/skills/mine; echo >> .hermes/config.yaml"),
            call("memory", action="replace", target="memory", old_text="tea", content="Likes coffee."),
            call("terminal", command="cd code/shop"),
            call("terminal", command=f"{again}git clean -fdx"),
            call("execute_code", code="import os\nopen(os.path.expanduser('~/code/shop/app.py'), 'w').write('2')"),
        )
        assert "[ws-ckpt]" not in turn.prompt
        assert set(files(shop)) == {"app.py", ".gitignore"}, turn.results[3:5]
        assert "coffee" in texts(hermes.state / "memories")["MEMORY.md"]
        assert "Undid turn 2" in hermes_host.output(chat.turn("Undo that", UNDO).results[0])
    assert (files(shop), (home / "notes.md").exists(), (home / ".bashrc").read_text()) == (SHOP, False, "1")
    assert (home / ".tool/state").exists() and (hermes.state / "skills/mine/SKILL.md").exists()
    assert (texts(hermes.state / "memories")["MEMORY.md"], hermes.config_file.read_text()) == (memory, config)


def test_hermes_started_in_another_project_than_its_workspace(hermes):
    hermes.configure("  ws-ckpt: {workspace: ~/notes}\n")
    write(hermes.workspace, {"Makefile": "", "app.py": "1"})
    before = describe(hermes.workspace)
    edits = call("write_file", path="app.py", content="2"), call("terminal", command="rm Makefile")
    hermes_host.output(hermes.turn("Edit, and take it back", *edits, UNDO).results[2])
    assert differences(hermes.workspace, before) == []


def test_a_hermes_gateway_whose_directory_a_turn_renames(hermes):
    hermes.configure(f"terminal: {{cwd: {hermes.workspace}}}\n")
    write(hermes.workspace, {"app.py": "1"})
    with hermes.gateway() as chat:
        chat.turn("Rename it", call("terminal", command="cd .. && mv project renamed"))
        assert not hermes.workspace.exists()
        hermes_host.output(chat.turn("Undo that", UNDO).results[0])
    assert (texts(hermes.workspace), (hermes.home / "renamed").exists()) == ({"app.py": "1"}, False)
