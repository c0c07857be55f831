//! Whose change it is, and which turn "undo that" takes.

use std::process::Command;

use jiff::SignedDuration;

use super::*;

pub(super) fn shell(command: &str) -> Call {
    Call { arguments: json!({ "command": command }), ..call("exec") }
}

impl Stage {
    /// One step that really runs `command` in the workspace.
    pub(super) fn run(&self, chat: &Chat, command: &str) {
        self.open(chat, &shell(command));
        let mut bash = Command::new("bash");
        bash.args(["-c", command])
            .current_dir(&chat.workspace)
            .env("HOME", self.scratch.join("user"))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let identity = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
        assert!(
            bash.envs(identity.map(|name| (name, "test")))
                .stdout(std::process::Stdio::null())
                .status()
                .unwrap()
                .success()
        );
        self.agent().after_tool(chat, &shell(command)).wait().unwrap();
    }

    pub(super) fn shell_turn(&self, command: &str) {
        let chat = self.begin("a", command);
        self.run(&chat, command);
        self.end(&chat);
    }

    fn with_good_turn(setup: &str) -> Self {
        let stage = Self::new(Host::OpenClaw);
        stage.shell_turn(setup);
        stage.turn("a", "good", "1");
        stage
    }
}

const REPOSITORY: &str = "git init -q && git commit -q --allow-empty -m first && git branch x";

#[test]
fn a_turn_that_wrecks_only_git_is_the_one_undone() {
    for wreck in ["rm -rf .git", "git branch -D x"] {
        let stage = Stage::with_good_turn(REPOSITORY);
        stage.shell_turn(wreck);
        assert_has(&stage.roll_back("a", "last_turn"), "Undid turn 3");
        assert_eq!(stage.files(), "good=1");
        stage.shell_turn("git rev-parse --verify x");
    }
}

#[test]
fn a_turn_with_no_saved_change_is_asked_about() {
    let cache = "mkdir c && echo 'Signature: 8a477f597d28d172789f06886806bc55' > c/CACHEDIR.TAG";
    for (wreck, mentions) in [
        ("rm -r c", "Lost, and in no snapshot: c"),
        ("echo dG91Y2ggLi4vZWxzZXdoZXJl | base64 -d | sh", "base64 -d | sh"),
        ("echo 1 > run.log", "run.log"),
    ] {
        let stage = Stage::with_good_turn(cache);
        stage.shell_turn(wreck);
        let question = stage.cannot_undo("a", ErrorCode::Ambiguous, mentions);
        assert_has(&question, "turn:2 (\"write good\") changed good.");
        stage.follow("a", &question, 0);
        assert!(!stage.root.join("good").exists());
    }
}

#[test]
fn a_long_turn_ends_with_exact_counts() {
    let (stage, steps) = (Stage::new(Host::OpenClaw), ["touch {1..30}", "rm {1..10}", "echo 1 > 11"]);
    let chat = stage.begin("a", "many");
    steps.iter().for_each(|command| stage.run(&chat, command));
    stage.end(&chat);
    assert_eq!(stage.snapshots().pop().unwrap().counts, crate::Counts { added: 20, ..Default::default() });
}

#[test]
fn a_turn_that_only_reads_is_passed_over() {
    let stage = Stage::with_good_turn(REPOSITORY);
    stage.shell_turn("ls && git status");
    assert_has(&stage.roll_back("a", "last_turn"), "Undid turn 2");
}

#[test]
fn what_a_background_job_does_later_is_named_with_the_call_that_undoes_it() {
    let stage = Stage::with_good_turn("mkdir data && echo 1 > data/rows && mkfifo ../go ../done");
    stage.shell_turn("(read < ../go; rm -r data; echo > ../done) &");
    fs::write(stage.scratch.join("go"), "\n").unwrap();
    fs::read(stage.scratch.join("done")).unwrap();
    stage.follow("a", &stage.cannot_undo("a", ErrorCode::Ambiguous, "background): data"), 0);
    assert!(stage.root.join("data/rows").exists() && stage.root.join("good").exists());
}

#[test]
fn a_hosts_own_turn_is_asked_about_only_if_it_changed_files() {
    let stage = Stage::with_good_turn("touch first");
    let heartbeat = |run: &str, command: &str| {
        let chat = Chat { run: Some(run.into()), ..stage.chat("a") };
        stage.agent().begin_turn(&chat, Some(&Prompt { by_host: true, ..prompt("") })).wait().unwrap();
        stage.run(&chat, command);
        stage.end(&chat);
    };
    heartbeat("idle", "sync");
    assert_has(&stage.roll_back("a", "last_turn"), "Undid turn 2");
    heartbeat("busy", "echo 1 > notes");
    stage.follow("a", &stage.cannot_undo("a", ErrorCode::Ambiguous, "started by the host"), 1);
    assert_eq!(stage.files(), "notes=1\n");
}

#[test]
fn work_that_one_turn_made_and_destroyed_is_two_calls_away() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("a", "make it");
    stage.edit(&chat, "app.py", "draft");
    stage.run(&chat, "rm app.py");
    assert_eq!(stage.story(), ["session_start 0 initial", "turn_end 1 make it"]);
    let versions = stage.tool(&chat, "list", json!({"path": "app.py", "since": "yesterday"}));
    assert_has(&versions, "step, turn:1 | + app.py | \"make it\"");
    stage.follow("a", &versions, 0);
    assert_eq!(stage.files(), "app.py=draft");
}

#[test]
fn the_users_edits_between_steps_and_beside_a_file_tool_stay() {
    let stage = Stage::new(Host::OpenClaw);
    let (chat, write) = (stage.begin("a", "go"), Call { arguments: json!({"path": "./e.py"}), ..call("write") });
    stage.edit(&chat, "d.py", "1");
    stage.write("README.md", "mine");
    stage.open(&chat, &write);
    stage.write("e.py", "1");
    stage.write("notes", "mine");
    stage.agent().after_tool(&chat, &write).wait().unwrap();
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "README.md=mine notes=mine");
}

#[test]
fn any_turn_can_be_undone_alone_and_redone() {
    let stage = Stage::new(Host::Hermes);
    ["a", "b"].iter().for_each(|name| stage.turn("a", name, "1"));
    let chat = stage.begin("a", "undo the first");
    assert_has(&stage.tool(&chat, "list", json!({})), "turn_end, turn:1 | ");
    for (target, code, cause) in [
        ("turn:9", ErrorCode::NotFound, "no turn 9"),
        ("turn:x", ErrorCode::Invalid, "turn:3"),
        ("@2001-01-01", ErrorCode::NotFound, "the first is from"),
        ("@01/02/2027", ErrorCode::Ambiguous, "two ways"),
        ("redo", ErrorCode::NotFound, "left to redo"),
    ] {
        stage.refusal(&chat, "rollback", json!({ "target": target }), code, cause);
    }
    let preview = stage.tool(&chat, "rollback", json!({"target": "turn:1", "preview": true}));
    assert_eq!(stage.files(), "a=1 b=1");
    let reply = stage.follow("a", &preview, 0);
    assert_eq!(stage.files(), "b=1");
    stage.refusal(&chat, "rollback", json!({"target": "turn:1"}), ErrorCode::NotFound, "already undone");
    stage.follow("a", &reply, 0);
    assert_eq!(stage.files(), "a=1 b=1");
    assert_eq!(stage.agent().take_notice("a"), None);
}

#[test]
fn a_conflict_offers_both_ways_out() {
    for (way, files) in [(0, "f=mine"), (1, "")] {
        let stage = Stage::new(Host::OpenClaw);
        let chat = stage.begin("a", "go");
        ["f", "g"].iter().for_each(|name| stage.edit(&chat, name, "1"));
        stage.write("f", "mine");
        stage.follow("a", &stage.cannot_undo("a", ErrorCode::Conflict, "since: f"), way);
        assert_eq!(stage.files(), files);
    }
}

#[test]
fn a_template_that_the_host_writes_again_is_no_conflict() {
    let stage = Stage::new(Host::OpenClaw);
    ["AGENTS.md", "app.py"].iter().for_each(|name| stage.write(name, "mine"));
    stage.shell_turn("rm *");
    stage.write("AGENTS.md", "template");
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "AGENTS.md=mine app.py=mine");
}

#[test]
fn a_restore_from_outside_is_told_once_and_names_files_only_to_chats_that_wrote() {
    let stage = Stage::new(Host::OpenClaw);
    stage.turn("a", "secret", "1");
    stage.begin("guest", "hello");
    stage.workspace().undo(None, Default::default()).unwrap();
    for (session, has_names) in [("a", true), ("guest", false)] {
        stage.begin(session, "next");
        stage.restart();
        let notice = stage.agent().take_notice(session).unwrap();
        assert!(notice.contains("from outside this chat") && notice.contains("- secret") == has_names, "{notice}");
        stage.begin(session, "later");
        assert_eq!(stage.agent().take_notice(session), None);
    }
}

#[test]
fn a_big_folder_hides_no_other_file() {
    let stage = Stage::new(Host::Hermes);
    (0..600).for_each(|n| stage.write(&format!("api/.venv/lib/package{}/module{n}.py", n / 10), "1"));
    stage.write("api/app.py", "1");
    stage.shell_turn("rm -r api");
    let reply = stage.roll_back("a", "last_turn");
    assert!(reply.len() < 2_000 && reply.contains("\n+ api/app.py\n+ api/.venv/ (600 changes inside)"), "{reply}");
}

#[test]
fn a_step_that_runs_for_hours_is_healthy() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("a", "build");
    stage.before(&chat);
    stage.clock.advance(SignedDuration::from_hours(5));
    stage.begin("b", "hello");
    stage.write("out", "1");
    stage.after(&chat);
    assert!(!stage.roll_back("a", "last_turn").contains("cut off"));
    assert_eq!(stage.files(), "");
}

#[test]
fn a_step_whose_process_has_died_owns_nothing_for_sure() {
    let stage = Stage::new(Host::OpenClaw);
    let mut host = Command::new("sleep").arg("60").spawn().unwrap();
    stage.before(&Chat { owner: Some(host.id()), ..stage.begin("a", "go") });
    host.kill().and_then(|()| host.wait()).unwrap();
    stage.write("mine", "1");
    stage.turn("b", "b", "1");
    stage.roll_back("b", "last_turn");
    stage.cannot_undo("a", ErrorCode::Ambiguous, "cut off");
    assert_eq!(stage.files(), "mine=1");
}

#[test]
fn a_spawned_subagent_and_a_compaction_stay_in_their_chat() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("a", "delegate");
    stage.agent().subagent_spawned(&chat, "child").wait().unwrap();
    stage.end(&chat);
    stage.turn("a", "later", "1");
    stage.agent().subagent_spawned(&stage.chat("child"), "grandchild").wait().unwrap();
    ["child", "grandchild"].iter().for_each(|session| stage.turn(session, session, "1"));
    stage.agent().compact_chat(&chat).wait().unwrap();
    stage.agent().reset_chat(&stage.chat("a")).wait().unwrap();
    stage.roll_back("a", "turn:1");
    assert_eq!(stage.files(), "later=1");
}

#[test]
fn a_workspace_with_queued_hooks_stays_open_among_many() {
    let stage = Stage::new(Host::OpenClaw);
    let (agent, (release, held)) = (stage.agent(), std::sync::mpsc::channel::<()>());
    drop(agent.workspace(&stage.root, false).unwrap().enqueue(move |_| Ok(held.recv())));
    drop(agent.begin_turn(&stage.chat("a"), Some(&prompt("first"))));
    (0..2 * MAX_OPEN).for_each(|n| drop(agent.workspace(&stage.scratch.join(n.to_string()), true).unwrap()));
    assert_eq!(lock(&agent.0.open).len(), MAX_OPEN);
    assert!(agent.end_turn(&stage.chat("a")).wait_for(std::time::Duration::from_millis(50)).is_none());
    drop(release);
}

again_with_no_memory![
    a_turn_that_wrecks_only_git_is_the_one_undone,
    a_turn_with_no_saved_change_is_asked_about,
    a_turn_that_only_reads_is_passed_over,
    what_a_background_job_does_later_is_named_with_the_call_that_undoes_it,
    a_hosts_own_turn_is_asked_about_only_if_it_changed_files,
    work_that_one_turn_made_and_destroyed_is_two_calls_away,
    the_users_edits_between_steps_and_beside_a_file_tool_stay,
    any_turn_can_be_undone_alone_and_redone,
    a_conflict_offers_both_ways_out,
    a_template_that_the_host_writes_again_is_no_conflict,
    a_restore_from_outside_is_told_once_and_names_files_only_to_chats_that_wrote,
    a_big_folder_hides_no_other_file,
    a_step_that_runs_for_hours_is_healthy,
    a_step_whose_process_has_died_owns_nothing_for_sure,
    a_spawned_subagent_and_a_compaction_stay_in_their_chat,
];
