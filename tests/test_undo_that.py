"""Which turn "undo that" takes, on the real hosts with their default settings, heartbeats included."""

import json
import os
import re
import subprocess
import sys
import urllib.request

import pytest

from doors import COMMANDS, Cli
from hosts import hermes as hermes_host
from hosts.chat import Chat, agents, eventually
from hosts.gateway import Gateway, free_port
from hosts.model import call
from hosts.releases import NEWEST, OLDEST
from trees import write

GIT = "git -c user.name=test -c user.email=test@example.com"
NEW_REPOSITORY = f"git init -q . && {GIT} commit -q --allow-empty -m first && git branch x"
CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55"


def offered_calls(reply):
    """The arguments of each rollback call that a reply offers."""
    return [json.JSONDecoder().raw_decode(reply, found.start())[0] for found in re.finditer(r'\{"target"', reply)]


def has_branch(folder, name):
    command = ["git", "--git-dir", folder / ".git", "rev-parse", "--verify", name]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="module", params=[NEWEST, pytest.param(OLDEST, marks=pytest.mark.slow)])
def gateway(request, tmp_path_factory, model):
    names = ["wreck", "unclear", "job", "slow", "draft", "seeds", "outside"]
    config = agents(request.param, **{name: {} for name in names})
    config["agents"]["defaults"] = {"heartbeat": {"every": "30m"}}
    gateway = Gateway(request.param, tmp_path_factory.mktemp("openclaw"), model, config)
    gateway.install_plugin()
    with gateway:
        yield gateway


def run(chat, command):
    return chat.turn(f"Run {command}", call("exec", command=command))


def test_a_wreck_inside_git_is_undone_past_a_turn_that_only_reads(gateway):
    chat = Chat(gateway, "wreck")
    run(chat, NEW_REPOSITORY)
    chat.write("good.py", "1")
    run(chat, "rm -rf .git")
    run(chat, "ls; git status")
    assert "Undid turn 3" in chat.tool("rollback", target="last_turn")
    assert has_branch(chat.workspace, "x")
    assert chat.read("good.py") == "1"


def test_a_turn_that_deleted_a_cache_is_asked_about(gateway):
    chat = Chat(gateway, "unclear")
    run(chat, f"mkdir target && echo '{CACHE_TAG}' > target/CACHEDIR.TAG")
    chat.write("a.py", "1")
    chat.write("b.py", "1")
    run(chat, "rm -r target")
    question = chat.tool("rollback", target="last_turn")
    assert re.match(r"(?s)ambiguous: .*rm -r target.*Lost, and in no snapshot: target", question)
    assert (chat.read("a.py"), chat.read("b.py")) == ("1", "1")
    undone = chat.tool("rollback", **offered_calls(question)[1])
    assert (chat.read("a.py"), chat.read("b.py")) == (None, "1")
    chat.tool("rollback", **offered_calls(undone)[-1])
    assert chat.read("a.py") == "1"


def test_what_a_background_job_deletes_is_named(gateway):
    chat = Chat(gateway, "job")
    chat.write("data/rows.csv", "1")
    job = "until [ -e ../go ]; do sleep 0.1; done; rm -r data"
    chat.turn("Clean up later", call("exec", command=f"nohup sh -c '{job}' >/dev/null 2>&1 &"))
    chat.settle()
    (chat.workspace.parent / "go").touch()
    eventually(lambda: not (chat.workspace / "data").exists())
    question = chat.tool("rollback", target="last_turn")
    assert re.match(r"(?s)ambiguous: .*background\): data", question)
    chat.tool("rollback", **offered_calls(question)[0])
    assert chat.read("data/rows.csv") == "1"


def test_the_rest_of_a_command_that_the_host_backgrounds_is_named(gateway):
    chat = Chat(gateway, "slow")
    assert "still running" in run(chat, "echo 1 > a; sleep 13; echo 2 > b").results[0]
    eventually(lambda: chat.read("b"))
    reply = chat.tool("rollback", target="last_turn")
    assert (chat.read("a"), chat.read("b")) == (None, "2\n")
    chat.tool("rollback", **offered_calls(reply)[0])
    assert chat.read("b") is None


def test_a_heartbeat_that_writes_is_not_taken_for_the_users_turn(gateway):
    chat = Chat(gateway)
    chat.write("HEARTBEAT.md", "- Keep notes.")
    chat.write("bad.py", "1", "A bad turn")
    prompt = "Read HEARTBEAT.md" if gateway.version == OLDEST else "Follow the heartbeat monitor"
    beat = gateway.model.script(prompt, call("write", path="notes.md", content="1"), "HEARTBEAT_OK")
    gateway.client.call("wake", mode="now", text="Time to take notes")
    eventually(lambda: beat.reply, 60)
    question = chat.tool("rollback", target="last_turn")
    assert re.match(r'(?s)ambiguous: .*started by the host.*notes\.md.*"A bad turn".*bad\.py', question)
    chat.tool("rollback", **offered_calls(question)[1])
    assert (chat.read("bad.py"), chat.read("notes.md")) == (None, "1")


def test_work_that_one_turn_made_and_destroyed_is_two_calls_away(gateway):
    chat = Chat(gateway, "draft")

    def after_the_users_edit():
        # This runs on the model's thread, while the chat's own client waits for the turn.
        with gateway.connect() as client:
            client.call("ws-ckpt.timeline", sessionKey=chat.key, until=1)
        write(chat.workspace, {"README.md": "mine"})
        return call("exec", command="rm app.py; touch e.py")

    chat.turn("Draft it", call("write", path="app.py", content="draft"), after_the_users_edit)
    chat.tool("rollback", target="last_turn")
    assert (chat.read("e.py"), chat.read("README.md")) == (None, "mine")
    assert chat.ws_ckpt("log", "README.md")[0]["snapshot"]["message"] == "the user's edits"
    chat.tool("rollback", **offered_calls(chat.tool("list", path="app.py"))[0])
    assert chat.read("app.py") == "draft"


def test_an_emptied_workspace_comes_back_though_the_host_seeds_it(gateway):
    chat = Chat(gateway, "seeds")
    chat.write("AGENTS.md", "My own rules.")
    chat.write("app.py", "1")
    run(chat, "rm -rf ./* ./.[!.]*")
    assert "Undid turn 3" in chat.tool("rollback", target="last_turn")
    assert (chat.read("AGENTS.md"), chat.read("app.py")) == ("My own rules.", "1")


def test_the_next_prompt_tells_of_an_undo_from_outside_the_chat(gateway):
    chat = Chat(gateway, "outside")
    chat.write("by-command.py", "1")
    chat.settle()
    chat.ws_ckpt("undo")
    assert re.search(r"(?s)from outside this chat.*- by-command\.py", chat.turn("What next?").prompt)

    chat.write("by-page.py", "1", "For the page")
    gateway.client.call("ws-ckpt.restore", sessionKey=chat.key, undo=chat.turn_end("For the page")["id"])
    assert "- by-page.py" in chat.turn("And now?").prompt


@pytest.fixture(params=[hermes_host.NEWEST, pytest.param(hermes_host.OLDEST, marks=pytest.mark.slow)])
def hermes(request, tmp_path, model):
    hermes = hermes_host.Hermes(request.param, tmp_path, model)
    hermes.configure("plugins:\n  enabled: [ws-ckpt]\n")
    return hermes


@pytest.fixture
def dev_server(hermes):
    """Serves the project, and logs each request into it."""
    port = free_port()
    with (hermes.workspace / "server.log").open("a") as log:
        command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(port)]
        with subprocess.Popen(command, cwd=hermes.workspace, stdout=log, stderr=log) as server:

            def get(path):
                try:
                    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                        f"http://127.0.0.1:{port}/{path}"
                    ) as response:
                        return response.read().decode()
                except OSError:
                    return None

            eventually(lambda: get(""))
            yield get
            server.terminate()


def test_hermes_in_a_git_project_with_a_server_running(hermes, dev_server):
    project, undo = hermes.workspace, call("ws-ckpt-rollback", target="last_turn")
    write(project, {".git-keep": "", "app.py": "1"} | {f".venv/lib/p{n // 10}/m{n}.py": "" for n in range(900)})
    subprocess.run(NEW_REPOSITORY, shell=True, cwd=project, check=True)
    hermes.turn("A good turn", call("write_file", path="good.py", content="1"))
    hermes.turn(
        "Tidy up",
        call("terminal", command="git branch -D x; git clean -fdxq -e good.py -e server.log"),
        flags=("--yolo",),
    )
    assert dev_server("app.py") is None
    hermes.turn("Look", call("terminal", command="ls && git status"))
    reply = hermes_host.output(hermes.turn("Undo that", undo).results[0])
    assert len(reply) < 2000
    assert "+ app.py" in reply
    assert (dev_server("app.py"), dev_server("good.py"), has_branch(project, "x")) == ("1", "1", True)
    assert (project / "server.log").read_text().count("GET /app.py") == 2

    write(hermes.home, {"act.sh": "touch ~/elsewhere"})
    hermes.turn("Act elsewhere", call("terminal", command="sh ../act.sh"))
    question = hermes_host.error(hermes.turn("Undo that too", undo).results[0])
    assert offered_calls(question) == [{"target": "turn:1"}]

    cli = Cli(COMMANDS["native"], project)
    refusal = cli.run("undo", env=os.environ)
    assert "ambiguous" in refusal.stderr
    cli.json("undo", "--turn", cli.json("turns")[0]["id"])
    assert "- good.py" in hermes.turn("What next?").prompt
