"""Each command and flag, as a script would use them."""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
from datetime import datetime, timezone

import pytest

from trees import describe, differences, texts, write


def ids(cli, *args):
    return [entry["id"] for entry in cli.json("list", *args)]


@pytest.fixture
def two_snapshots(cli, workspace):
    write(workspace, {"a.txt": "one\n", "gone": "bye\n", "src/old": "moves\n"})
    cli("checkpoint", "-s", "v1")
    write(workspace, {"a.txt": "two\n", "src/added": "hi\n"})
    (workspace / "gone").unlink()
    (workspace / "src/old").rename(workspace / "src/new")
    cli("checkpoint", "-s", "v2")


def test_the_main_job_and_exit_codes_are_the_same_in_all_three_commands(any_cli, workspace):
    odd = os.fsdecode(b"caf\xe9")
    write(workspace, {"a": "one", odd: "x"})
    before = describe(workspace)
    assert any_cli("checkpoint", "-s", "first") == f"Saved first of {workspace} (2 added)\n"
    write(workspace, {"a": "two", "b": "new"})
    assert any_cli("diff", "-f", "first") == "M a\n+ b\n"
    assert f"Rolled back to first in {workspace} (2 changes)" in any_cli("rollback", "-s", "first")
    assert differences(workspace, before) == []
    assert any_cli("show", "-s", "first", odd) == "x"
    assert any_cli.run("rollback", "-s", "nope").returncode == 1
    assert any_cli.run("rollback").returncode == 2
    assert re.fullmatch(r"ws-ckpt \d+\.\d+\.\d+\n", any_cli("--version"))


def test_a_script_for_anolisa_runs(cli, workspace, tmp_path):
    def run(command):
        return cli(*shlex.split(command), "--workspace", workspace, cwd=tmp_path)

    write(workspace, {"f": "1"})
    run("init")
    run("""checkpoint -i snap1 -m 'first one' --metadata '{"turnNumber": 1}'""")
    write(workspace, {"f": "2"})
    run("checkpoint --id snap2")
    write(workspace, {"f": "3"})
    run("checkpoint --snapshot snap3")

    first, second, _ = json.loads(run("list --format json"))
    age = datetime.now(timezone.utc) - datetime.fromisoformat(first["meta"].pop("created_at")[:19] + "+00:00")
    assert 0 <= age.total_seconds() < 300
    meta = {"message": "first one", "metadata": {"turnNumber": 1}, "pinned": False}
    assert first == {"id": "snap1", "workspace": str(workspace), "meta": meta}
    assert second["meta"]["message"] is None

    assert run("diff --from snap1 --to snap2") == "M f\n"
    run("rollback --num-ancestors 2")
    assert texts(workspace) == {"f": "2"}
    run("rollback --snapshot snap1")
    assert texts(workspace) == {"f": "1"}
    run("delete --snapshot snap2 --force")
    run("cleanup")
    assert {"snap1", "snap3"} <= set(ids(cli))
    assert "Auto cleanup" in run("config --format text")


def test_if_changed_skips_an_unchanged_workspace(cli, workspace):
    write(workspace, {"a": "1"})
    assert cli.json("checkpoint", "--if-changed")["added"] == 1
    assert cli.json("checkpoint", "--if-changed") is None
    assert cli("checkpoint", "--if-changed") == f"Nothing has changed in {workspace}\n"
    assert len(ids(cli)) == 1


def test_diff_marks_each_kind(cli, two_snapshots):
    assert cli("diff", "-f", "v1", "-t", "v2") == "M a.txt\n- gone\n+ src/added\nR src/old -> src/new\n"
    assert cli("diff", "-f", "v1", "gone") == "- gone\n"
    assert cli("diff", "-f", "v2") == ""
    renamed = {"path": "src/new", "kind": "renamed", "old_path": "src/old", "patch": None}
    assert renamed in cli.json("diff", "-f", "v1")


def test_git_applies_a_patch(cli, workspace, tmp_path):
    write(workspace, {"unix": "a\nb\n", "dos": "a\r\nb\r\n", "gone": "x\n"})
    cli("checkpoint", "-s", "v1")
    cli("export", "-s", "v1", "../copy")
    write(workspace, {"unix": "a\nc", "dos": "a\r\nc\r\n", "a dir/new": "n\n"})
    (workspace / "gone").unlink()
    patch = cli("diff", "-f", "v1", "--patch", text=False)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=tmp_path / "copy", check=True)
    assert texts(tmp_path / "copy") == texts(workspace)


def test_preview_changes_nothing_and_safety_takes_a_rollback_back(cli, workspace, two_snapshots):
    write(workspace, {"unsaved": "work"})
    before = describe(workspace)
    assert "Would roll back to v1" in cli("rollback", "-s", "v1", "--preview")
    assert "Would undo v2" in cli("undo", "-s", "v2", "--preview")
    assert differences(workspace, before) == []
    assert ids(cli) == ["v1", "v2"]

    restore = cli.json("rollback", "-n", "2")
    assert (restore["workspace"], restore["target"]) == (str(workspace), "v1")
    cli("rollback", "-s", restore["safety"])
    assert differences(workspace, before) == []


def test_undo_leaves_later_work(cli, workspace, two_snapshots):
    write(workspace, {"later": "work"})
    assert f"Undid v2 in {workspace}" in cli("undo", "-s", "v2")
    assert texts(workspace) == {"a.txt": "one\n", "gone": "bye\n", "src/old": "moves\n", "later": "work"}


def test_git_is_kept_until_asked_for(cli, workspace):
    write(workspace, {".git/HEAD": "old"})
    cli("checkpoint", "-s", "v1")
    write(workspace, {".git/HEAD": "new"})
    assert re.search(r"^kept \.git: .*--include-git", cli("rollback", "-s", "v1"), re.MULTILINE)
    assert texts(workspace) == {".git/HEAD": "new"}
    cli("rollback", "-s", "v1", "--include-git")
    assert texts(workspace) == {".git/HEAD": "old"}


def test_a_subfolder_finds_its_workspace_and_paths_start_there(cli, workspace):
    write(workspace, {"f": "root 1", "sub/f": "sub 1"})
    cli("checkpoint", "-s", "v1")
    write(workspace, {"f": "root 2", "sub/f": "sub 2"})
    inside = {"cwd": workspace / "sub"}
    assert cli("show", "-s", "v1", "f", **inside) == "sub 1"
    assert cli("show", "-w", "..", "-s", "v1", "f", **inside) == "root 1"
    assert f" in {workspace} " in cli("rollback", "-s", "v1", ".", **inside)
    assert texts(workspace) == {"f": "root 2", "sub/f": "sub 1"}


def test_show_gives_exact_bytes(cli, workspace):
    content = bytes(range(256)) * 5000
    write(workspace, {"blob": content, "text": "héllo"})
    cli("checkpoint", "-s", "v1")
    assert cli("show", "-s", "v1", "blob", text=False) == content
    assert base64.b64decode(cli.json("show", "-s", "v1", "blob")["content"]) == content
    assert cli.json("show", "-s", "v1", "text") == {"size": 6, "encoding": "utf-8", "content": "héllo"}


def test_pins_hold_against_delete_and_cleanup(cli):
    for name in "abcde":
        cli("checkpoint", "-s", name, *(["--pin"] if name == "a" else []))
    assert cli.json("pin", "-s", "b")["pinned"]
    assert cli.error("delete", "-s", "c", "b")["code"] == "refused"
    assert ids(cli, "--limit", "2", "--before", "e") == ["c", "d"]
    assert cli.json("cleanup", "--keep", "30d")["deleted"] == []
    assert cli.json("cleanup", "--keep", "1")["deleted"] == ["c", "d"]
    assert cli("pin", "-s", "b", "--off") == "Unpinned b\n"
    cli("delete", "-s", "b", "-s", "e")
    assert "Kept 1 pinned snapshot" in cli("delete", "--all")
    cli("delete", "--all", "--force")
    assert ids(cli) == []


def test_a_store_follows_its_folder_and_can_be_forgotten(cli, workspace, tmp_path, store_home, two_snapshots):
    moved = workspace.rename(workspace.with_name("moved"))
    [store] = cli.json("status", "--all", cwd=tmp_path)
    assert (store["workspace"], store["workspace_exists"], store["snapshots"]) == (str(workspace), False, 2)
    assert "init --moved-from" in cli("status", "--all", cwd=tmp_path)

    cli("init", "--moved-from", "../workspace", cwd=moved)
    assert {entry["workspace"] for entry in cli.json("list", "--all", cwd=tmp_path)} == {str(moved)}
    cli("rollback", "-s", "v1", cwd=moved)
    assert (moved / "a.txt").read_text() == "one\n"

    assert cli.error("forget", cwd=moved / "src")["code"] == "refused"
    shutil.rmtree(moved)
    assert {"v1", "v2"} <= set(cli.json("forget", "-w", moved, cwd=tmp_path)["deleted"])
    assert cli.json("status", "--all", cwd=tmp_path) == []
    assert list((store_home / "stores").iterdir()) == []


def test_status_and_verify(cli, workspace):
    write(workspace, {".ws-ckptignore": "logs/\n", "logs/x": "1"})
    cli("checkpoint", "-s", "v1")
    status = cli("status")
    for line in [r"Snapshots +1$", r"Head +v1$", r"Size on disk +\d", r"Scan +walk: ", "left out logs: .*ckptignore"]:
        assert re.search(line, status, re.MULTILINE), status
    assert "is intact: 1 snapshot," in cli("verify")


def test_config_layers_and_keeps_comments(cli, store_home):
    (store_home / "config.toml").write_text("# mine\nmax_age = '4w' # a month\n")
    assert cli.json("config", "-g", "--max-store-size", "5GiB")["max_store_size"] == 5 << 30
    assert "# mine\nmax_age = '4w' # a month\n" in (store_home / "config.toml").read_text()

    expected = {"auto_cleanup": True, "max_snapshots": 2, "max_age": None, "max_store_size": 5 << 30}
    assert cli.json("config", "-w", ".", "--auto-cleanup-keep", "2") == expected
    for name in "abcd":
        cli("checkpoint", "-s", name)
    assert ids(cli) == ["c", "d"]
    cli("config", "--disable-auto-cleanup")
    cli("checkpoint", "-s", "e")
    assert ids(cli) == ["c", "d", "e"]
    assert cli.json("config", "--reset") == cli.json("config", "-g")


def test_auto_cleanup_flags_mean_what_they_do_in_anolisa(cli):
    assert cli.json("config", "-g")["auto_cleanup"] is False
    enabled = cli.json("config", "-g", "--enable-auto-cleanup")
    assert (enabled["auto_cleanup"], enabled["max_snapshots"]) == (True, 20)
    assert cli.json("config", "-g", "--auto-cleanup-keep", "0")["auto_cleanup"] is False


def test_users_text_cannot_forge_a_line_or_drive_the_terminal(cli, workspace):
    cli("checkpoint", "-s", "v1", "-m", "-a\nforged \x1b[2J")
    write(workspace, {"x\n- forged": ""})
    assert cli("diff", "-f", "v1") == '+ "x\\n- forged"\n'
    _, row = cli("list").splitlines()
    assert row.endswith(r"-a forged \u{1b}[2J")
    assert cli.json("list")[0]["meta"]["message"] == "-a\nforged \x1b[2J"


def test_a_closed_pipe_is_success_and_a_full_disk_is_not(any_cli, workspace):
    write(workspace, {"big": b"x" * 3_000_000})
    any_cli("checkpoint", "-s", "v1")
    reader, writer = os.pipe()
    os.close(reader)
    for command in [["show", "-s", "v1", "big"], ["list"], ["list", "--format", "json"]]:
        done = any_cli.run(*command, capture_output=False, stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (0, "")
        full = os.open("/dev/full", os.O_WRONLY)
        done = any_cli.run(*command, capture_output=False, stdout=full, stderr=subprocess.PIPE)
        os.close(full)
        assert done.returncode == 1
        assert "No space left" in done.stderr
    os.close(writer)


def test_every_command_has_examples_and_completes(cli):
    commands = re.findall(r"^  ([a-z]+) ", cli("--help").partition("Options:")[0], re.MULTILINE)
    assert {"checkpoint", "rollback", "forget"} <= set(commands)
    for command in set(commands) - {"help"}:
        assert re.search(rf"Examples?:\n.*ws-ckpt {command}", cli(command, "--help")), command

    press_tab = """
        source /dev/stdin; COMP_WORDS=(ws-ckpt rollback --inc); COMP_CWORD=2
        $(complete -p ws-ckpt | sed 's/.*-F \\([^ ]*\\).*/\\1/') ws-ckpt --inc rollback; echo "${COMPREPLY[@]}"
    """
    offered = subprocess.check_output(["bash", "-c", press_tab], input=cli("completions", "bash"), text=True)
    assert offered == "--include-git\n"
    assert "moved-from" in cli("completions", "zsh")
    assert "moved-from" in cli("completions", "fish")
