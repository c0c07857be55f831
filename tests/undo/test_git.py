"""An undo reverses what a turn did to a repository. Real git makes each change, and judges the result."""

import os

import pytest

from reliability.checks import reasons, remove
from trees import describe, differences, write

from .kills import killed_at, needs_linux
from .repositories import assert_sound, assert_state, git, make_repository, state_of, try_git
from .steps import changing_nothing, numbered, shell, turn

COMMIT = "echo turn >> app.py; echo turn > new.py; git add -A; git commit -qm turn"
PURGE = "git reflog expire --expire=now --all; git gc -q --prune=now"
CLASH = "git checkout -qb clash v1; echo clash >> README.md; git commit -qam clash; git checkout -q main"
# What the user had done beforehand, and what the turn does.
TURNS = {
    "commit": ("", COMMIT),
    "commit of the user's work": ("echo a >> app.py; git add app.py; echo b >> app.py", "git commit -qam turn"),
    "amend": ("", "git commit -q --amend -m reworded"),
    "reset --hard": ("echo unsaved >> app.py", "git reset -q --hard HEAD~2"),
    "reset --soft": ("", "git reset -q --soft HEAD~2"),
    "reset and prune": ("", f"git reset -q --hard v1; git branch -qD feature; git tag -d v2; git stash clear; {PURGE}"),
    "add": ("echo unsaved >> app.py", "git add -A"),
    "mv and rm": ("", "git mv app.py main.py; git rm -q README.md"),
    "clean": ("echo untracked > notes", "git clean -qfdx"),
    "assume unchanged": ("", "git update-index --assume-unchanged app.py"),
    "checkout": ("", "git checkout -q feature"),
    "checkout -b": ("", f"git checkout -qb agent/work; {COMMIT}"),
    "detach": ("", "git checkout -q --detach v1"),
    "commit while detached": ("git checkout -q --detach", COMMIT),
    "orphan": ("", "git checkout -q --orphan fresh"),
    "branch -D": ("git branch -q -u main feature", "git branch -qD feature"),
    "branch -m": ("", "git branch -m main trunk"),
    "branch turned into a folder": ("", "git branch -m feature feature/old"),
    "tags": ("", "git tag -d v1; git tag -fam moved v2; git tag v3"),
    "notes": ("", "git notes add -m note"),
    "stash": ("echo unsaved >> app.py; echo untracked > notes", "git stash -qu"),
    "stash pop": ("", "git stash pop -q"),
    "stash drop": ("", "git stash drop -q"),
    "stash drop of an older entry": ("", "git stash drop -q stash@{1}"),
    "stash clear": ("", "git stash clear"),
    "merge": ("", "git merge -q feature"),
    "rebase": ("", "git rebase -q main feature"),
    "merge left in conflict": (CLASH, "git merge clash || true"),
    "rebase left in conflict": (CLASH, "git rebase clash || true"),
    "abort of the user's merge": (f"{CLASH}; git merge clash || true", "git merge --abort"),
    "bisect": ("", "git bisect start HEAD v1"),
    "config": ("", "git config core.hooksPath /dev/null; git remote add origin ../elsewhere"),
    "sparse checkout": ("", "git sparse-checkout set nothing"),
    "index version 4": ("git update-index --index-version 4", COMMIT),
    "split index": ("git config core.splitIndex true; git update-index --split-index", COMMIT),
    "commit and gc": ("", f"{COMMIT}; git gc -q"),
    "refs as long as a database page": ("", f"{COMMIT}; git gc -q; printf '%511s\\n' '' > .git/info/refs"),
    "rm -rf .git": ("", "rm -rf .git"),
    "rm -rf .git and init": ("", "rm -rf .git; git init -q; git add -A; git commit -qm fresh"),
    "rm -rf of the objects": ("", "rm -rf .git/objects/*"),
}
WRECKS = ["rm -rf .git", "rm -rf of the objects"]


def undo_and_redo(ws, script, *repositories):
    """Runs `script` in the workspace as a turn. Every repository must go back, and then forward again."""
    before = [state_of(folder) for folder in repositories]
    with turn(ws):
        shell(ws.path, script)
    after = {folder: state_of(folder) for folder in repositories if (folder / ".git").exists()}
    assert list(after.values()) != before
    with changing_nothing(ws):
        plan = ws.undo(preview=True).plan
    restore = ws.undo(expect=plan)
    assert (restore.target, restore.kept, restore.conflicts, restore.lost) == ("turn", [], [], [])
    for folder, state in zip(repositories, before, strict=True):
        assert_state(folder, state)
    assert ws.redo().kept == []
    for folder, state in after.items():
        assert_state(folder, state)


@pytest.mark.parametrize("refs", ["loose", "packed"])
@pytest.mark.parametrize("name", TURNS)
def test_a_git_command_is_undone_and_redone(ws, repository, name, refs):
    setup, script = TURNS[name]
    shell(repository, setup)
    if refs == "packed":
        git(repository, "gc", "-q")
    if name not in WRECKS:
        undo_and_redo(ws, script, repository)
        return
    before = state_of(repository)
    with turn(ws):
        shell(repository, script)
    assert ws.undo().kept == []
    assert_state(repository, before)


@pytest.mark.parametrize("name", ["commit", "reset and prune", "stash drop", "branch -D"])
def test_a_sha256_repository_is_undone_and_redone(ws, workspace, name):
    make_repository(workspace, "--object-format=sha256")
    undo_and_redo(ws, TURNS[name][1], workspace)


def test_a_first_commit_is_undone_and_redone(ws, workspace):
    git(workspace, "init", "-q")
    undo_and_redo(ws, COMMIT, workspace)


def test_hooks_come_back_and_go(ws, repository):
    hooks = repository / ".git/hooks"
    write(hooks, {"pre-push": "#!/bin/sh\n"})
    (hooks / "pre-push").chmod(0o755)
    before = describe(hooks)
    with turn(ws):
        shell(hooks, "rm pre-push; echo 'exit 1' > pre-commit")
    ws.undo()
    assert differences(hooks, before) == []


def test_the_undone_commit_stays_in_the_repository_and_the_reflog(ws, repository):
    old = git(repository, "rev-parse", "HEAD")
    with turn(ws):
        shell(repository, COMMIT)
    new = git(repository, "rev-parse", "HEAD")
    ws.undo()
    for ref in ("HEAD", "main"):
        assert git(repository, "reflog", "-3", "--format=%H", ref).split()[:2] == [old, new]
    assert git(repository, "show", f"{new}:new.py") == "turn"


def test_git_is_never_run(ws, cli, repository, tmp_path):
    write(tmp_path, {"bin/git": f"#!/bin/sh\n: > '{tmp_path}/ran'\n"})
    (tmp_path / "bin/git").chmod(0o755)
    before = state_of(repository)
    with turn(ws):
        shell(repository, COMMIT)
    cli("undo", env={**os.environ, "PATH": str(tmp_path / "bin")})
    assert not (tmp_path / "ran").exists()
    assert_state(repository, before)


def test_turns_that_commit_are_undone_one_after_the_other(ws, repository):
    states = []
    for name in "abc":
        states.append(state_of(repository))
        with turn(ws, name):
            shell(repository, f"echo {name} >> app.py; git commit -qam {name}")
    for state in reversed(states):
        shell(repository, "git status")
        assert ws.undo().kept == []
        assert_state(repository, state)


@pytest.mark.parametrize("chore", ["touch app.py; git status", "git gc -q", "git pack-refs --all", "git repack -qad"])
@pytest.mark.parametrize("name", ["commit", "branch -D", "stash drop", "checkout -b"])
def test_housekeeping_since_the_turn_does_not_count_as_a_move(ws, repository, name, chore):
    before = state_of(repository)
    with turn(ws):
        shell(repository, TURNS[name][1])
    shell(repository, chore)
    assert ws.undo().kept == []
    assert_state(repository, before)


def test_objects_that_were_pruned_since_the_turn_come_back(ws, repository):
    before = state_of(repository)
    with turn(ws):
        shell(repository, "git branch -qD feature")
    shell(repository, "git reflog expire --expire=now HEAD; git gc -q --prune=now")
    ws.undo()
    assert_state(repository, before)


def objects_of(repository):
    return set(git(repository, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())


@pytest.mark.parametrize("refs", ["loose", "packed"])
@pytest.mark.parametrize("since", ["true", "git branch mine feature"], ids=["nothing since", "a branch since"])
def test_a_redo_removes_no_object_that_the_undo_brought_back(ws, repository, refs, since):
    if refs == "packed":
        git(repository, "gc", "-q")
    with turn(ws):
        shell(repository, TURNS["reset and prune"][1])
    ws.undo()
    shell(repository, since)
    objects = objects_of(repository)
    ws.redo()
    assert_sound(repository)
    assert objects <= objects_of(repository)


def test_an_edit_that_only_the_age_of_the_index_reveals_still_shows(ws, repository):
    """Git rereads a file that is as new as the index. An old index under a new time would vouch for it."""
    shell(
        repository,
        """
        git config core.trustctime false
        git ls-files -z | xargs -0 touch -h -t 201901010000; git update-index --really-refresh
        echo one > racy; touch -t 202001010000 racy; git add racy
        echo two > racy; touch -t 202001010000 racy .git/index
        """,
    )
    assert git(repository, "status", "--porcelain") == "AM racy"
    with turn(ws):
        shell(repository, "echo turn > new.py; git add new.py")
    ws.undo()
    assert git(repository, "status", "--porcelain") == "AM racy"


@pytest.fixture
def origin(repository, tmp_path):
    shell(repository, "git init -q --bare ../origin; git remote add origin ../origin; git push -qu origin main")
    return tmp_path / "origin"


@pytest.mark.parametrize("chore", ["touch app.py; git status", "git gc -q", "git pack-refs --all", "git fetch -q"])
def test_a_turn_of_housekeeping_is_no_change(ws, repository, origin, chore):
    shell(repository, "git clone -q ../origin ../other; cd ../other; git commit -q --allow-empty -m new; git push -q")
    with turn(ws, "real"):
        write(repository, {"real": "work"})
    with turn(ws, "chore"):
        shell(repository, chore)
    remote = git(repository, "rev-parse", "origin/main")
    assert ws.undo("chore", preview=True).changes == []
    assert ws.undo().target == "real"
    assert git(repository, "rev-parse", "origin/main") == remote
    assert_sound(repository)


@pytest.mark.parametrize(("push", "branch"), [("git push -q", "main"), ("git push -q origin HEAD:new", "new")])
def test_a_push_is_named_and_not_undone(ws, cli, repository, origin, push, branch):
    old = git(repository, "rev-parse", "HEAD")
    with turn(ws):
        shell(repository, f"{COMMIT}; {push}")
    pushed, server = git(repository, "rev-parse", "HEAD"), describe(origin)
    assert "push" in cli("undo", "--preview").replace(str(repository), "")
    assert reasons(ws.undo().kept) == {f".git/refs/remotes/origin/{branch}": "remote"}
    assert git(repository, "rev-parse", "main", f"origin/{branch}").split() == [old, pushed]
    assert differences(origin, server) == []
    assert_sound(repository)


@pytest.mark.parametrize("then", ["true", "git gc -q"])
def test_a_commit_on_top_stays_and_its_branch_is_named(ws, repository, then):
    with turn(ws):
        shell(repository, f"{COMMIT}; git tag by-turn; git branch -qD feature")
    shell(repository, f"echo user > user.py; git add user.py; git commit -qm user; {then}")
    users = git(repository, "rev-parse", "HEAD")
    assert reasons(ws.undo().kept)[".git/refs/heads/main"] == "moved"
    assert git(repository, "rev-parse", "HEAD") == users
    assert git(repository, "tag").split() == ["v1", "v2"]
    assert git(repository, "log", "-1", "--format=%s", "feature") == "feature"
    assert (repository / "app.py").read_text() == numbered()
    assert git(repository, "diff", "HEAD", "--name-status").splitlines() == ["M\tapp.py", "D\tnew.py"]
    assert_sound(repository)


def test_a_branch_that_the_user_made_again_stays(ws, repository):
    with turn(ws):
        shell(repository, "git branch -qD feature")
    shell(repository, "git branch feature v1")
    assert reasons(ws.undo().kept) == {".git/refs/heads/feature": "moved"}
    assert git(repository, "rev-parse", "feature") == git(repository, "rev-parse", "v1")


def test_a_branch_whose_name_is_now_a_folder_is_named(ws, repository):
    with turn(ws):
        shell(repository, "git branch -qD feature")
    shell(repository, "git branch feature/two; git pack-refs --all")
    assert ".git/refs/heads/feature" in reasons(ws.undo().kept)
    assert git(repository, "branch", "--format=%(refname:short)").split() == ["feature/two", "main"]
    assert_sound(repository)


def test_head_stays_where_the_user_has_moved_it(ws, repository):
    with turn(ws):
        shell(repository, "git checkout -qb by-turn")
    shell(repository, "git checkout -qb by-user")
    assert reasons(ws.undo().kept) == {".git/HEAD": "moved"}
    assert git(repository, "branch").split() == ["*", "by-user", "feature", "main"]


def test_the_turns_branch_stays_checked_out_under_the_users_commit(ws, repository):
    with turn(ws):
        shell(repository, "git checkout -qb by-turn")
    shell(repository, "echo user > user.py; git add user.py; git commit -qm user")
    assert reasons(ws.undo().kept)[".git/refs/heads/by-turn"] == "moved"
    assert git(repository, "log", "-1", "--format=%s", "by-turn") == "user"
    # Moving HEAD alone would show the user's commit as work that is staged on `main`.
    assert git(repository, "status", "--porcelain") == ""


def test_work_that_the_user_staged_since_stays_staged(ws, repository):
    with turn(ws):
        shell(repository, COMMIT)
    shell(repository, "echo staged > user.py; git add user.py; echo unstaged > user.py")
    restore = ws.undo()
    assert git(repository, "show", ":user.py") == "staged"
    # Either the turn's entries left the index too, or the result says that the index stayed.
    assert git(repository, "status", "--porcelain") == "AM user.py" or reasons(restore.kept)[".git/index"] == "moved"
    assert_sound(repository)


def test_a_stash_that_the_user_made_since_stays(ws, repository):
    dropped, older = git(repository, "stash", "list", "--format=%H").split()
    with turn(ws):
        shell(repository, "git stash drop -q")
    shell(repository, "echo user >> app.py; git stash -q")
    users = git(repository, "rev-parse", "stash")
    restore = ws.undo()
    stashes = git(repository, "stash", "list", "--format=%H").split()
    assert (stashes[0], stashes[-1]) == (users, older)
    assert dropped in stashes or reasons(restore.kept)[".git/refs/stash"] == "moved"
    assert_sound(repository)


def test_a_setting_that_the_user_made_since_stays(ws, repository):
    with turn(ws):
        shell(repository, "git config core.filemode false")
    shell(repository, "git config alias.st status")
    ws.undo()
    assert shell(repository, "git config core.filemode; git config alias.st").split() == ["true", "status"]


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
def test_the_lock_of_a_running_git_is_respected(ws, cli, repository, lock):
    before = state_of(repository)
    with turn(ws):
        shell(repository, COMMIT)
    lock = repository / ".git" / lock
    lock.write_text("another git's")
    guarded = lock.with_suffix("").read_bytes()
    done = cli.run("undo", "-s", "turn")
    assert (lock.read_text(), lock.with_suffix("").read_bytes()) == ("another git's", guarded)
    assert str(lock.with_suffix("").relative_to(repository)) in done.stdout + done.stderr
    lock.unlink()
    ws.undo("turn")
    assert_state(repository, before)


def test_an_undo_of_chosen_files_leaves_the_repository_alone(ws, repository):
    with turn(ws):
        shell(repository, COMMIT)
    git_folder = describe(repository / ".git")
    ws.undo(paths=["app.py"])
    assert differences(repository / ".git", git_folder) == []
    assert git(repository, "status", "--porcelain") == "M app.py"


def test_a_rollback_moves_the_repository_only_when_asked(ws, repository):
    before = state_of(repository)
    with turn(ws):
        shell(repository, COMMIT)
    after = state_of(repository)
    assert reasons(ws.rollback("before-turn").kept) == {".git": "git"}
    assert git(repository, "log", "-1", "--format=%s") == "turn"
    ws.redo()
    assert_state(repository, after)
    ws.rollback("before-turn", include_git=True)
    assert_state(repository, before)
    ws.redo()
    assert_state(repository, after)


def test_a_reftable_is_named_and_left_alone(ws, workspace):
    if try_git(workspace, "init", "-q", "--ref-format=reftable").returncode != 0:
        pytest.skip("this git has no reftable")
    make_repository(workspace)
    with turn(ws):
        shell(workspace, COMMIT)
    tables = describe(workspace / ".git/reftable")
    kept = reasons(ws.undo().kept)
    assert [path.split("/")[0] for path, reason in kept.items() if reason == "ref_format"] == [".git"]
    assert differences(workspace / ".git/reftable", tables) == []
    assert (workspace / "app.py").read_text() == numbered()
    assert_sound(workspace)


@pytest.mark.parametrize(
    "script",
    [f"cd vendor/lib; {COMMIT}", f"cd vendor/lib; {TURNS['reset and prune'][1]}", "rm -rf vendor", "mv vendor moved"],
    ids=["commit", "reset and prune", "removal", "move"],
)
def test_a_nested_repository_is_undone_and_redone(ws, repository, script):
    undo_and_redo(ws, script, repository, make_repository(repository / "vendor/lib"))


def test_two_repositories_in_a_plain_folder_are_undone_together(ws, workspace):
    repositories = [make_repository(workspace / name) for name in ("api", "web")]
    undo_and_redo(ws, f"cd api; {COMMIT}; cd ../web; git stash clear", *repositories)


@pytest.mark.parametrize("script", ["git init -q; git add -A; git commit -qm first", "git clone -q ../source cloned"])
def test_a_repository_that_the_turn_made_goes_and_comes_back(ws, workspace, tmp_path, script):
    make_repository(tmp_path / "source")
    write(workspace, {"app.py": "old"})
    before = describe(workspace)
    with turn(ws):
        shell(workspace, script)
    [made] = [path.parent for path in workspace.rglob(".git")]
    after = state_of(made)
    shell(made, "touch app.py; git status")
    ws.undo()
    assert differences(workspace, before) == []
    ws.redo()
    assert_state(made, after)


def test_a_repository_that_the_turn_made_stays_under_the_users_commit(ws, workspace):
    with turn(ws):
        shell(workspace, f"git init -q; {COMMIT}")
    shell(workspace, "echo user > user.py; git add -A; git commit -qm user")
    assert any(skip.path.startswith(".git") for skip in ws.undo().kept)
    assert git(workspace, "log", "--format=%s").split() == ["user", "turn"]
    assert_sound(workspace)


SUBMODULE_TURNS = {
    "commit inside": f"cd lib; {COMMIT}",
    "commit inside and outside": f"cd lib; {COMMIT}; cd ..; git commit -qam bump",
    "checkout": "git -C lib checkout -q v1",
    "deinit": "git submodule -q deinit -f lib",
    "removal": "git rm -qf lib; rm -rf .git/modules/lib; git commit -qm removed",
    "move": "git mv lib moved",
}


@pytest.mark.parametrize("name", SUBMODULE_TURNS)
def test_a_submodule_is_undone_and_redone(ws, repository, tmp_path, name):
    source = make_repository(tmp_path / "source")
    shell(repository, f"git submodule -q add '{source}' lib; git commit -qm submodule")
    undo_and_redo(ws, SUBMODULE_TURNS[name], repository, repository / "lib")


def test_adding_a_submodule_is_undone_and_redone(ws, repository, tmp_path):
    source = make_repository(tmp_path / "source")
    undo_and_redo(ws, f"git submodule -q add '{source}' lib; git commit -qm submodule", repository)
    assert_sound(repository / "lib")


WORKTREE_TURNS = {
    "commit": f"cd tree; {COMMIT}",
    "detach": "git -C tree checkout -q --detach v1",
    "remove --force": "git worktree remove --force tree",
    "remove with its branch": f"git worktree remove --force tree; git branch -qD feature; {PURGE}",
    "move": "git worktree move tree moved",
    "add": "git worktree add -q -b second second",
}


@pytest.mark.parametrize("name", WORKTREE_TURNS)
def test_a_worktree_is_undone_and_redone(ws, repository, name):
    shell(repository, "git worktree add -q tree feature; cd tree; echo a >> app.py; git add -A; echo b >> app.py")
    undo_and_redo(ws, WORKTREE_TURNS[name], repository, repository / "tree")


def test_a_repository_outside_the_workspace_is_never_written(ws, workspace, tmp_path):
    outside = make_repository(tmp_path / "outside")
    git(outside, "worktree", "add", "-q", workspace, "feature")
    with turn(ws):
        shell(workspace, COMMIT)
    expected = describe(outside)
    ws.undo()
    assert (workspace / "app.py").read_text() == numbered()
    assert differences(outside, expected) == []


@pytest.mark.parametrize("path", [".git/index", ".git/HEAD", ".git/packed-refs", ".git/refs/heads/main", ".git/config"])
@pytest.mark.parametrize("damage", ["overwritten", "removed"])
def test_a_repository_that_the_turn_broke_is_mended(ws, repository, path, damage):
    shell(repository, "git pack-refs --all; git commit -q --allow-empty -m loose")
    before = state_of(repository)
    with turn(ws):
        remove(repository / path) if damage == "removed" else write(repository, {path: "garbage\n"})
    ws.undo("turn")
    assert_state(repository, before)


@needs_linux
@pytest.mark.parametrize("then", ["undo again", "redo"])
@pytest.mark.parametrize("event", ["appears", "disappears"])
@pytest.mark.parametrize("folder", [".", "src", ".git", ".git/objects", ".git/refs/heads", ".git/refs/tags"])
def test_an_undo_that_is_killed_leaves_a_sound_repository(ws, repository, folder, event, then):
    before = state_of(repository)
    with turn(ws):
        shell(repository, f"{TURNS['reset and prune'][1]}; git checkout -qb work; {COMMIT}; git tag by-turn")
    after = state_of(repository)
    was_killed = killed_at(repository / folder, event, repository, lambda ws: ws.undo("turn"))
    # Objects are only ever added, so no name need disappear from their folder.
    assert was_killed or (folder, event) == (".git/objects", "disappears")
    assert_sound(repository)
    if then == "redo":
        ws.redo()
    else:
        ws.undo("turn")
    assert ws.status().interrupted_restore is None
    assert_state(repository, after if then == "redo" else before)
