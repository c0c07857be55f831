//! A turn that goes beyond its chat's workspace. `tests/following/` runs a table of commands, and the real hosts.

use std::time::Duration;

use super::steps::shell;
use super::*;
use crate::{RedoOptions, Turns, TurnsOptions, UndoOptions};

/// Changes the workspace, another project, a dotfile and the host's config.
const EVERYWHERE: &str = "echo 2 > a; echo 2 > ~/shop/app.py; echo 2 >> ~/.bashrc; echo 2 > ../state/openclaw.json";
const FILES: [&str; 4] = ["work/a", "user/shop/app.py", "user/.bashrc", "state/openclaw.json"];

impl Stage {
    fn with_home() -> Self {
        let stage = Self::new(Host::OpenClaw);
        FILES.iter().chain(&["user/shop/package.json", "user/private"]).for_each(|path| stage.put(path, "1\n"));
        stage
    }

    /// `path` is relative to the scratch folder.
    fn put(&self, path: &str, text: &str) {
        self.write(&format!("../{path}"), text);
    }

    fn get(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.scratch.join(path)).ok()
    }

    fn state(&self) -> String {
        FILES.map(|path| self.get(path).unwrap_or_default().replace('\n', "")).join(" ")
    }

    fn stores(&self) -> Vec<String> {
        let known = Workspace::known(&options(&self.scratch).home).unwrap().folders;
        known.iter().map(|folder| folder.strip_prefix(&self.scratch).unwrap_or(folder).display().to_string()).collect()
    }

    fn turns(&self) -> Turns {
        Turns::open_with(options(&self.scratch))
    }

    fn cap_stores(&self, bytes: u64) {
        options(&self.scratch).home.configure(&[Setting::MaxStoreSize(Some(bytes))]).unwrap();
    }

    /// Why the call is held back. It is not run, and if it may run it is ended at once.
    fn held_back(&self, chat: &Chat, command: &str) -> Option<String> {
        let reason = self.agent().before_tool(chat, &shell(command)).wait(Duration::MAX, || true);
        self.agent().after_tool(chat, &shell(command)).wait().unwrap();
        reason
    }
}

#[test]
fn one_call_undoes_a_turn_in_all_its_folders_and_one_redoes_it() {
    let stage = Stage::with_home();
    stage.shell_turn(EVERYWHERE);
    assert_eq!(stage.stores(), ["/", "user/shop", "work"]);
    let chat = stage.begin("a", "undo that");
    assert_has(&stage.tool(&chat, "diff", json!({"from": "last_turn", "patch": true})), "user/shop/app.py");
    assert_has(&stage.tool(&chat, "list", json!({})), "user/.bashrc");
    let preview = stage.tool(&chat, "rollback", json!({"target": "last_turn", "preview": true}));
    assert_eq!(stage.state(), "2 2 12 2");
    let reply = stage.follow("a", &preview, 0);
    assert_has(&reply, "in 3 folders: 4 changes");
    assert_eq!((stage.state().as_str(), stage.agent().take_notice("a")), ("1 1 1 1", None));
    stage.cannot_undo("a", ErrorCode::NotFound, "no turn of this chat is left");
    stage.follow("a", &reply, 0);
    assert_eq!(stage.state(), "2 2 12 2");
    stage.tool(&stage.begin("a", "only that"), "rollback", json!({"target": "turn:1", "paths": ["~/.bashrc"]}));
    assert_eq!(stage.state(), "2 2 1 2");
}

#[test]
fn a_conflict_or_a_stale_plan_in_one_folder_changes_none() {
    let stage = Stage::with_home();
    stage.shell_turn(EVERYWHERE);
    let preview = stage.tool(&stage.begin("a", "show"), "rollback", json!({"target": "last_turn", "preview": true}));
    stage.put("user/.bashrc", "0\n1\n2\n");
    stage.refusal(
        &stage.begin("a", "go"),
        "rollback",
        offered_calls(&preview).remove(0),
        ErrorCode::Conflict,
        "since that preview",
    );
    stage.put("user/shop/app.py", "mine\n");
    let question = stage.cannot_undo("a", ErrorCode::Conflict, "user/shop/app.py");
    assert_eq!(stage.state(), "2 mine 012 2");
    assert_has(&stage.follow("a", &question, 0), "Merged");
    assert_eq!(stage.state(), "1 mine 01 1");
}

#[test]
fn the_command_line_undoes_a_turn_by_its_id_and_the_chat_is_told() {
    let stage = Stage::with_home();
    stage.shell_turn("echo 2 > ~/shop/app.py; echo 2 > ../state/openclaw.json");
    let [turn] = &stage.turns().list(TurnsOptions::default()).unwrap()[..] else { panic!("not one turn") };
    let of_shop = TurnsOptions { workspace: Some(stage.scratch.join("user/shop")), ..TurnsOptions::default() };
    assert_eq!((turn.changed.len(), &stage.turns().list(of_shop).unwrap()[0].changed), (2, &turn.changed));
    assert_eq!(stage.turns().undo("0", UndoOptions::default()).unwrap_err().code(), ErrorCode::NotFound);
    assert_eq!(stage.turns().undo(&turn.id, UndoOptions::default()).unwrap().changes.len(), 2);
    assert_eq!(stage.state(), "1 1 1 1");
    stage.begin("a", "and now?");
    assert_has(&stage.agent().take_notice("a").unwrap(), "user/shop/app.py");
    stage.turns().redo(&turn.id, RedoOptions::default()).unwrap();
    assert_eq!(stage.state(), "1 2 1 2");
}

#[test]
fn a_path_that_is_first_seen_during_another_chats_step_is_not_that_steps() {
    let stage = Stage::with_home();
    let at_home = |chat| Chat { workspace: stage.scratch.join("user"), ..chat };
    let (slow, other) = (at_home(stage.begin("a", "slow")), at_home(stage.begin("b", "other")));
    stage.open(&slow, &shell("./script new"));
    stage.run(&other, "echo 2 >> .bashrc; chmod 600 private");
    stage.put("user/new", "1");
    stage.agent().after_tool(&slow, &shell("./script new")).wait().unwrap();
    stage.tool(&slow, "rollback", json!({"target": "last_turn"}));
    assert_eq!((stage.get("user/new"), stage.state().as_str()), (None, "1 1 12 1"));
    assert!(stage.get("user/private").is_some());
}

#[test]
fn session_start_restores_the_workspace_and_elsewhere_only_undoes_the_chat() {
    let stage = Stage::with_home();
    stage.shell_turn(EVERYWHERE);
    stage.shell_turn("mkdir ~/new && echo 1 > ~/new/Makefile");
    stage.shell_turn("echo 2 > ~/new/Makefile");
    ["work/mine", "user/shop/mine"].iter().for_each(|path| stage.put(path, "1"));
    let reply = stage.roll_back("a", "session_start");
    assert_eq!((stage.state().as_str(), stage.scratch.join("user/new").exists()), ("1 1 1 1", false));
    assert_eq!((stage.get("work/mine"), stage.get("user/shop/mine")), (None, Some("1".into())));
    stage.follow("a", &reply, 0);
    assert_eq!((stage.state().as_str(), stage.get("user/new/Makefile")), ("2 2 12 2", Some("2\n".into())));
}

#[test]
fn a_folder_around_the_workspace_records_each_change_once() {
    for is_project in [true, false] {
        let stage = Stage::with_home();
        stage.put(if is_project { "user/outer/Makefile" } else { "user/outer/notes" }, "1");
        ["user/outer/app.py", "user/outer/src/lib.py"].iter().for_each(|path| stage.put(path, "1"));
        let chat = Chat { workspace: stage.scratch.join("user/outer/src"), ..stage.begin("a", "both") };
        stage.run(&chat, "echo 2 > lib.py");
        stage.run(&chat, "echo 3 > lib.py; echo 3 > ../app.py; rm -r ../../outer");
        let reply = stage.tool(&chat, "rollback", json!({"target": "last_turn"}));
        assert_eq!(reply.matches("+ lib.py").count() + reply.matches("src/lib.py").count(), 1, "{reply}");
        assert_eq!(
            [stage.get("user/outer/app.py"), stage.get("user/outer/src/lib.py")],
            [Some("1".into()), Some("1".into())]
        );
    }
}

#[test]
fn a_chat_in_an_outer_workspace_does_not_take_an_inner_chats_work() {
    let stage = Stage::with_home();
    stage.write("inner/x", "1");
    let (outer, inner) =
        (stage.begin("a", "outer"), Chat { workspace: stage.root.join("inner"), ..stage.begin("b", "inner") });
    stage.before(&outer);
    stage.run(&inner, "echo 2 > x");
    stage.write("a", "2");
    stage.after(&outer);
    assert_has(&stage.tool(&outer, "rollback", json!({"target": "last_turn"})), "Perhaps its work");
    assert_eq!([stage.get("work/a"), stage.get("work/inner/x")], [Some("1\n".into()), Some("2\n".into())]);
}

#[test]
fn two_chats_can_work_in_each_others_workspaces_at_once() {
    let stage = Stage::with_home();
    let (agent, folders) = (stage.agent(), [stage.root.clone(), stage.scratch.join("user/shop")]);
    std::thread::scope(|scope| {
        for (own, other) in [(&folders[0], &folders[1]), (&folders[1], &folders[0])] {
            let (agent, file) = (&agent, other.join("visit"));
            scope.spawn(move || {
                for run in 0..20 {
                    let chat = Chat {
                        session: own.display().to_string(),
                        workspace: own.clone(),
                        run: Some(run.to_string()),
                        ..Chat::default()
                    };
                    let write = Call { arguments: json!({"path": file}), ..call("write") };
                    assert_eq!(agent.before_tool(&chat, &write).wait(Duration::MAX, || true), None);
                    fs::write(&file, "1").unwrap();
                    drop(agent.after_tool(&chat, &write));
                    let undone = agent
                        .call_tool(&chat, "ws-ckpt-rollback", json!({"target": "last_turn"}), full_access())
                        .wait()
                        .unwrap();
                    assert!(!undone.is_error && !file.exists(), "{}", undone.text);
                }
            });
        }
    });
}

#[test]
fn what_cannot_be_saved_is_refused_once_and_then_named() {
    let stage = Stage::with_home();
    stage.cap_stores(1 << 20);
    ["user/videos/1", "user/videos/2", "work/big", "work/node_modules/big", "user/.cache/big"]
        .iter()
        .for_each(|path| stage.put(path, &(noise() + &noise())));
    let chat = stage.begin("a", "clean up");
    for harmless in ["rm -rf node_modules ~/.cache", "du ~/videos", "cp a ~/videos/", "rm -f ~/*", "rm -r ~/absent"] {
        assert_eq!(stage.held_back(&chat, harmless), None, "{harmless}");
    }
    let chat = stage.begin("a", "free some space");
    for (wreck, named) in [
        ("rm -rf ~", "home directory"),
        ("rm -r ../home", "own snapshots"),
        ("rm -r ../state", "sessions"),
        ("echo > big", "work/big"),
        ("rm -r ~/videos", "too large"),
    ] {
        (0..2).for_each(|_| assert_has(&stage.held_back(&chat, wreck).unwrap_or_default(), named));
    }
    assert!(stage.held_back(&stage.begin("b", "another chat"), "rm -r ~/videos").is_some());
    stage.end(&chat);
    stage.shell_turn("rm -r ~/videos; echo 2 > a");
    assert_has(&stage.tool(&stage.begin("a", "how are we?"), "status", json!({})), "user/videos (too large to save)");
    assert_has(&stage.roll_back("a", "last_turn"), "Not saved, so no change there can be undone");
}

#[test]
fn a_move_of_what_cannot_be_saved_is_not_undone_by_half() {
    let stage = Stage::with_home();
    stage.cap_stores(1 << 20);
    stage.put("user/videos/1", &"compresses well".repeat(100_000));
    stage.shell_turn("mv ~/videos ~/films");
    stage.cannot_undo("a", ErrorCode::Ambiguous, "user/videos (too large");
    assert!(stage.get("user/films/1").is_some());
}

#[test]
fn a_confined_chat_or_the_setting_keeps_all_else_out_of_reach() {
    for is_sandboxed in [true, false] {
        let stage = Stage::with_home();
        stage.agent().configure(Configured { follow_agent: Some(is_sandboxed), ..Configured::default() });
        let chat = Chat { sandboxed: is_sandboxed, ..stage.begin("a", "everywhere") };
        stage.run(&chat, EVERYWHERE);
        stage.tool(&chat, "rollback", json!({"target": "last_turn"}));
        assert_eq!((stage.state().as_str(), stage.stores()), ("1 2 12 2", vec!["work".to_owned()]));
    }
    let stage = Stage::with_home();
    stage.shell_turn(EVERYWHERE);
    let confined = Chat { sandboxed: true, ..stage.begin("a", "undo that") };
    stage.refusal(&confined, "rollback", json!({"target": "last_turn"}), ErrorCode::Refused, "sandboxed");
    stage.refusal(&confined, "list", json!({"path": "~/.bashrc"}), ErrorCode::Invalid, "outside the workspace");
}

#[test]
fn a_loose_file_has_versions_and_a_rollback_never_removes_what_it_did_not_see() {
    let stage = Stage::with_home();
    ["user/docs/a", "user/docs/b"].iter().for_each(|path| stage.put(path, "1"));
    stage.shell_turn("echo 2 > ~/docs/a");
    stage.shell_turn("chmod -R go-r ~/docs");
    let chat = stage.begin("a", "get the old one");
    let versions = stage.tool(&chat, "list", json!({"path": "~/docs/a"}));
    let first = versions.lines().rfind(|line| line.contains(" | + ")).unwrap().split(' ').next().unwrap();
    stage.refusal(&chat, "rollback", json!({"target": first, "workspace": "/"}), ErrorCode::Invalid, "Give paths");
    stage.tool(&chat, "rollback", json!({"target": first, "workspace": "/", "paths": ["~/docs"]}));
    assert_eq!([stage.get("user/docs/a"), stage.get("user/docs/b")], [Some("1".into()), Some("1".into())]);
    stage.follow("a", &versions, 0);
    assert_eq!(stage.get("user/docs/a").unwrap(), "2\n");
}

#[test]
fn what_a_background_job_does_to_a_loose_path_is_named() {
    let stage = Stage::with_home();
    stage.shell_turn("mkfifo ../go ../done");
    stage.shell_turn("(read < ../go; rm ~/private; echo > ../done) &");
    fs::write(stage.scratch.join("go"), "\n").unwrap();
    fs::read(stage.scratch.join("done")).unwrap();
    stage.follow("a", &stage.cannot_undo("a", ErrorCode::Ambiguous, "user/private"), 0);
    assert!(stage.get("user/private").is_some());
}

#[test]
fn a_reader_sees_no_lines_from_elsewhere_or_of_secrets() {
    let stage = Stage::with_home();
    stage.shell_turn(&format!("{EVERYWHERE}; echo 2 > .ENV.local; echo 2 > .env.example; echo hunter2 > copy"));
    let (chat, agent) = (stage.chat("a"), stage.agent());
    let turn = agent.timeline(&chat, 0..i64::MAX).unwrap().wait().unwrap().entries.pop().unwrap();
    let visible = |reader: Option<Reader>| {
        let shows_lines = |change: &&crate::Change| {
            let diff =
                agent.timeline_diff(&chat, turn.snapshot.clone(), Some(change.path.as_path().into()), reader.clone());
            diff.unwrap().wait().unwrap().changes[0].patch.as_ref().unwrap().contains("\n+")
        };
        Vec::from_iter(turn.changes.changes.iter().filter(shows_lines).map(|change| change.path.to_string()))
    };
    assert_eq!(visible(None).len(), 7);
    assert_eq!(visible(Some(Reader { secrets: vec!["hunter2".into()] })), [".env.example", "a"]);
}

again_with_no_memory!(
    one_call_undoes_a_turn_in_all_its_folders_and_one_redoes_it,
    a_conflict_or_a_stale_plan_in_one_folder_changes_none,
    the_command_line_undoes_a_turn_by_its_id_and_the_chat_is_told,
    a_path_that_is_first_seen_during_another_chats_step_is_not_that_steps,
    session_start_restores_the_workspace_and_elsewhere_only_undoes_the_chat,
    a_folder_around_the_workspace_records_each_change_once,
    a_chat_in_an_outer_workspace_does_not_take_an_inner_chats_work,
    what_cannot_be_saved_is_refused_once_and_then_named,
    what_a_background_job_does_to_a_loose_path_is_named,
);
