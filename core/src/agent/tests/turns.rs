use std::time::Duration;

use super::*;

#[test]
fn each_event_is_saved_once_and_only_when_something_changed() {
    for (host, id_len, tail) in [(Host::OpenClaw, 8, ""), (Host::Hermes, 12, "...")] {
        let stage = Stage::new(host);
        let chat = stage.begin("a", &"长".repeat(81));
        ["x", "y", "z"].iter().for_each(|name| stage.edit(&chat, name, "1"));
        stage.end(&chat);
        stage.end(&stage.begin("a", "only talk"));
        stage.write("mine", "1");
        stage.turn("a", "x", "2");
        stage.turn("b", "x", "3");
        let first = format!("turn_end 1 {}{tail}", "长".repeat(80));
        let story = [
            "session_start 0 initial",
            &first,
            "turn_start 3 the user's edits",
            "turn_end 3 write x",
            "turn_end 1 write x",
        ];
        assert_eq!(stage.story(), story);
        let snapshots = stage.snapshots();
        assert!(snapshots.iter().all(|snapshot| snapshot.id.len() == id_len));
        assert_eq!(snapshots[1].counts.added, 3);
        assert_eq!(json!(snapshots[4].metadata), json!({"event": "turn_end", "session": "b", "turn": 1}));
        assert_has(
            &stage.log(),
            &format!(
                "[ws-ckpt] Turn 1 snapshot created: {} (turn_end)\n[ws-ckpt] Turn 2 snapshot skipped",
                snapshots[1].id
            ),
        );
    }
}

#[test]
fn a_hundred_idle_turns_make_no_snapshot() {
    let stage = Stage::new(Host::OpenClaw);
    for _ in 0..100 {
        let chat = stage.begin("a", "look around");
        stage.before(&chat);
        stage.after(&chat);
        stage.end(&chat);
    }
    assert_eq!(stage.story(), ["session_start 0 initial"]);
}

#[test]
fn a_chat_undoes_its_own_turn_and_nobody_elses_work() {
    let stage = Stage::new(Host::OpenClaw);
    stage.turn("A", "a", "1");
    stage.turn("B", "b", "1");
    stage.write("c", "1");
    assert_has(&stage.roll_back("A", "last_turn"), "Undid turn 1 (\"write a\")");
    assert_eq!(stage.files(), "b=1 c=1");
    stage.cannot_undo("A", ErrorCode::NotFound, "no turn of this chat is left");
}

#[test]
fn a_turn_with_no_end_hook_is_not_mixed_with_the_users_edit() {
    let stage = Stage::new(Host::Hermes);
    stage.edit(&stage.begin("a", "fails"), "a", "1");
    stage.write("c", "mine");
    stage.restart();
    stage.turn("a", "b", "1");
    stage.roll_back("a", "last_turn");
    stage.restart();
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "c=mine");
}

#[test]
fn edits_before_the_first_call_and_after_the_last_are_the_users() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("a", "go");
    stage.write("early", "mine");
    stage.edit(&chat, "a", "1");
    stage.write("late", "mine");
    stage.end(&chat);
    let chat = stage.begin("a", "undo that");
    stage.tool(&chat, "list", json!({}));
    stage.write("later", "mine");
    stage.tool(&chat, "rollback", json!({"target": "last_turn"}));
    assert_eq!(stage.files(), "early=mine late=mine later=mine");
}

#[test]
fn an_edit_between_two_calls_is_saved_before_the_second_overwrites_it() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("a", "go");
    stage.edit(&chat, "a", "1");
    stage.write("a", "mine");
    stage.edit(&chat, "a", "2");
    assert_eq!(stage.workspace().read(&stage.snapshots()[1].id, "a").unwrap(), b"mine");
    stage.cannot_undo("a", ErrorCode::Conflict, "changed again since: a");
}

#[test]
fn a_checkpoint_in_the_middle_does_not_split_the_turn() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("a", "go");
    stage.edit(&chat, "a", "1");
    stage.tool(&chat, "checkpoint", json!({"id": "by-tool"}));
    stage.before(&chat);
    stage.after(&chat);
    assert_eq!(stage.snapshots().len(), 3);
    stage.before(&chat);
    stage.write("b", "1");
    stage.workspace().checkpoint(CheckpointOptions { id: Some("by-shell".into()), ..Default::default() }).unwrap();
    stage.after(&chat);
    assert_eq!(
        stage.workspace().undo(None, crate::UndoOptions { preview: true, ..Default::default() }).unwrap().changes.len(),
        2
    );
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "");
    stage.cannot_undo("a", ErrorCode::NotFound, "no turn");
}

#[test]
fn a_call_that_never_ends_is_named_with_the_call_that_undoes_it() {
    let stage = Stage::new(Host::Hermes);
    stage.before(&stage.begin("a", "go"));
    stage.write("a", "half");
    stage.restart();
    let question = stage.cannot_undo("a", ErrorCode::Ambiguous, "cut off");
    stage.follow("a", &question, 0);
    assert_eq!(stage.files(), "");
    stage.cannot_undo("a", ErrorCode::NotFound, "no turn");
}

#[test]
fn last_turn_passes_over_restores() {
    let stage = Stage::new(Host::OpenClaw);
    ["1", "2", "3"].iter().for_each(|text| stage.turn("a", "f", text));
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "f=2");
    stage.workspace().redo(Default::default()).unwrap();
    assert_eq!(stage.files(), "f=3");

    // A restore through the shell, in a turn that then goes on.
    let chat = stage.begin("a", "go back and add g");
    stage.before(&chat);
    stage.workspace().rollback(&stage.snapshots()[2].id, Default::default()).unwrap();
    stage.after(&chat);
    stage.edit(&chat, "g", "1");
    for files in ["f=2", "f=1", ""] {
        stage.roll_back("a", "last_turn");
        assert_eq!(stage.files(), files);
    }
}

#[test]
fn turns_that_take_turns_are_told_apart() {
    let stage = Stage::new(Host::OpenClaw);
    let slow = stage.begin("A", "slow");
    stage.edit(&slow, "a", "1");
    stage.turn("B", "b", "1");
    stage.edit(&slow, "a", "2");
    stage.roll_back("A", "last_turn");
    assert_eq!(stage.files(), "b=1");
}

#[test]
fn what_changes_while_two_chats_commands_run_is_named_and_left() {
    let stage = Stage::new(Host::OpenClaw);
    stage.turn("B", "old", "1");
    let slow = stage.begin("A", "slow");
    stage.before(&slow);
    stage.write("a", "1");
    stage.turn("B", "b", "1");
    stage.write("a", "2");
    stage.after(&slow);
    stage.cannot_undo("B", ErrorCode::Ambiguous, "another turn");
    let reply = stage.roll_back("A", "last_turn");
    assert_eq!(stage.files(), "b=1 old=1");
    stage.follow("A", &reply, 0);
    assert_eq!(stage.files(), "old=1");
}

#[test]
fn another_chat_that_only_talks_or_reads_is_no_overlap() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("A", "go");
    stage.edit(&chat, "a", "1");
    let other = stage.begin("B", "read");
    stage.open(&other, &call("read"));
    stage.edit(&chat, "a", "2");
    assert_eq!(stage.tool(&other, "diff", json!({"from": "session_start"})).lines().last(), Some("M a"));
    stage.roll_back("A", "last_turn");
    assert_eq!(stage.files(), "");
}

#[test]
fn a_later_change_to_the_same_file_is_a_conflict() {
    let stage = Stage::new(Host::OpenClaw);
    stage.turn("a", "f", "1");
    stage.write("f", "mine");
    stage.cannot_undo("a", ErrorCode::Conflict, "changed again since: f");
}

#[test]
fn a_reset_begins_a_chat_however_the_host_tells_of_it() {
    for way in ["hook", "hook after the message", "new id", "hook while off"] {
        let stage = Stage::new(Host::OpenClaw);
        let old = Chat { session_id: Some("old".into()), ..stage.chat("a") };
        stage.edit(&old, "first", "1");
        stage.end(&old);
        let new = Chat { session_id: Some(if way == "new id" { "new" } else { "old" }.into()), ..stage.chat("a") };
        match way {
            "hook" => {
                stage.agent().begin_turn(&old, Some(&prompt("/new"))).wait().unwrap();
                stage.agent().reset_chat(&new).wait().unwrap();
            }
            "hook while off" => {
                stage.agent().configure(Configured {
                    auto_checkpoint: Some(false),
                    workspace: None,
                    ..Configured::default()
                });
                stage.agent().reset_chat(&new).wait().unwrap();
                stage.agent().configure(Configured::default());
            }
            _ => {}
        }
        stage.restart();
        stage.write("mine", "1");
        stage.agent().begin_turn(&new, Some(&prompt("again"))).wait().unwrap();
        if way == "hook after the message" {
            (0..2).for_each(|_| stage.agent().reset_chat(&new).wait().unwrap());
        }
        stage.edit(&new, "second", "1");
        assert_eq!(stage.story().last().unwrap(), "turn_end 1 again", "{way}");
        stage.roll_back("a", "session_start");
        assert_eq!(stage.files(), "first=1 mine=1", "{way}");
        stage.cannot_undo("a", ErrorCode::NotFound, "no turn");
    }
}

#[test]
fn a_word_whose_snapshot_was_deleted_means_nothing() {
    let stage = Stage::new(Host::OpenClaw);
    stage.turn("a", "f", "1");
    stage.turn("a", "g", "1");
    let (chat, ids) = (stage.chat("a"), stage.snapshots());
    stage.tool(&chat, "delete", json!({"snapshot": [ids[0].id, ids[2].id]}));
    stage.tool(&chat, "checkpoint", json!({"id": ids[0].id}));
    stage.refusal(&chat, "rollback", json!({"target": "session_start"}), ErrorCode::NotFound, "was deleted");
    stage.cannot_undo("a", ErrorCode::NotFound, "turn 2 was deleted");
}

#[test]
fn the_last_turn_can_be_undone_when_retention_keeps_one_snapshot() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("a", "go");
    stage.set(&chat, "maxSnapshotsNum", 1);
    ["a", "b"].iter().for_each(|name| stage.edit(&chat, name, "1"));
    assert_eq!(stage.story(), ["turn_end 1 go"]);
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "");
}

#[test]
fn last_turn_does_not_reach_past_work_done_while_switched_off() {
    let stage = Stage::new(Host::OpenClaw);
    stage.turn("a", "f", "1");
    stage.set(&stage.chat("a"), "autoCheckpoint", false);
    stage.turn("a", "g", "1");
    stage.restart();
    assert_eq!(stage.snapshots().len(), 2);
    stage.cannot_undo("a", ErrorCode::NotFound, "off or failing");
    stage.set(&stage.begin("a", "on"), "autoCheckpoint", true);
    assert_eq!(stage.story().last().unwrap(), "session_start 0 initial");
    stage.turn("a", "h", "1");
    stage.roll_back("a", "last_turn");
    stage.cannot_undo("a", ErrorCode::NotFound, "off or failing");
    stage.roll_back("a", "session_start");
    assert_eq!(stage.files(), "");
}

#[test]
fn a_subagents_work_is_its_parents_even_after_the_turn() {
    let stage = Stage::new(Host::Hermes);
    let (parent, helper) = (stage.begin("a", "delegate"), Chat { parent: Some("a".into()), ..stage.chat("sub") });
    stage.agent().begin_turn(&helper, Some(&prompt("its goal"))).wait().unwrap();
    stage.edit(&helper, "a", "1");
    stage.end(&parent);
    stage.write("mine", "1");
    stage.before(&helper);
    stage.write("b", "1");
    stage.cannot_undo("a", ErrorCode::Busy, "subagent");
    stage.after(&helper);
    assert_eq!(stage.story().last().unwrap(), "turn_end 1 delegate");
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "mine=1");
}

#[test]
fn a_message_in_the_middle_of_a_run_is_kept_for_the_next() {
    let stage = Stage::new(Host::OpenClaw);
    let first = stage.begin("a", "first");
    stage.before(&first);
    stage.write("a", "1");
    stage.agent().begin_turn(&stage.chat("a"), Some(&prompt("second"))).wait().unwrap();
    stage.write("b", "1");
    stage.after(&first);
    let second = Chat { run: Some("next".into()), ..stage.chat("a") };
    stage.edit(&second, "c", "1");
    stage.end(&first);
    stage.edit(&second, "d", "1");
    assert_eq!(stage.story().last().unwrap(), "turn_end 2 second");
    for files in ["a=1 b=1", ""] {
        stage.roll_back("a", "last_turn");
        assert_eq!(stage.files(), files);
    }
}

#[test]
fn a_late_message_and_unseen_tools_still_make_a_turn() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.chat("a");
    stage.edit(&chat, "a", "0");
    stage.open(&chat, &Call { prompt: Some(prompt("late")), ..call("exec") });
    stage.write("a", "1");
    stage.after(&chat);
    stage.end(&chat);
    let chat = stage.begin("a", "unseen");
    stage.write("b", "1");
    stage.agent().tool_reported(&chat, &call("Bash")).wait().unwrap();
    stage.end(&chat);
    assert_eq!(stage.story()[1..], ["turn_end 1 late", "turn_end 2 unseen"]);
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "a=1");
}

#[test]
fn a_large_workspace_waits_for_one_checkpoint_and_the_model_hears_once() {
    let stage = Stage::new(Host::Hermes);
    let big = stage.root.join("big");
    fs::File::create(&big).unwrap();
    stage.write("sized", "");
    if !reserve(&big, (5 << 30) + 1) {
        return eprintln!("skipped: this disk cannot reserve 5 GiB");
    }
    stage.turn("a", "f", "1");
    assert_has(&stage.agent().take_notice("a").unwrap(), "above 5 GiB");
    assert_has(&stage.log(), "Turn 1 snapshot failed");
    stage.restart();
    stage.turn("a", "f", "2");
    assert_eq!(stage.agent().take_notice("a"), None);
    assert_has(&stage.tool(&stage.chat("b"), "status", json!({})), "Warning: The last automatic snapshot failed");
    assert!(stage.snapshots().is_empty());

    stage.write(".ws-ckptignore", "big");
    stage.tool(&stage.chat("a"), "checkpoint", json!({"id": "first"}));
    stage.turn("a", "f", "3");
    assert!(!stage.tool(&stage.chat("a"), "status", json!({})).contains("snapshot failed"));
    assert_eq!(stage.snapshots().len(), 2);
}

/// Gives a file blocks without writing them.
fn reserve(file: &Path, bytes: u64) -> bool {
    let file = fs::File::options().write(true).open(file).unwrap();
    rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes).is_ok()
}

#[test]
fn a_refused_or_incomplete_snapshot_is_told_once_in_each_chat() {
    let stage = Stage::new(Host::Hermes);
    stage.agent().configure(Configured { follow_agent: Some(false), ..Configured::default() });
    let at_home = Chat { workspace: stage.scratch.join("user"), ..stage.chat("a") };
    for told in [true, false] {
        stage.before(&at_home);
        assert_eq!(stage.agent().take_notice("a").is_some_and(|notice| notice.contains("home directory")), told);
    }
    for run in ["1", "2"] {
        for run in [None, Some(run.to_owned()), Some(run.to_owned())] {
            stage
                .agent()
                .begin_turn(&Chat { run, ..at_home.clone() }, Some(&prompt("announced thrice")))
                .wait()
                .unwrap();
        }
    }
    assert_eq!(stage.log().lines().map(|line| &line[15..16]).collect::<Vec<_>>(), ["0", "1", "2"]);
    stage.refusal(&at_home, "status", json!({}), ErrorCode::Refused, "ws-ckpt-config, key workspace");

    stage.set(&stage.chat("b"), "maxStoreSize", "200KiB");
    let noise = noise();
    for (session, told) in [("b", true), ("b", false), ("c", true)] {
        stage.turn(session, "huge", &noise);
        stage.turn(session, "small", &fastrand::u64(..).to_string());
        assert_eq!(
            stage.agent().take_notice(session).is_some_and(|notice| notice.contains("Not saved: 1 path.")),
            told
        );
    }
    assert_has(&stage.log(), "snapshot is incomplete");
}

#[test]
fn a_tool_waits_for_its_own_workspace_and_for_no_other() {
    let stage = Stage::new(Host::OpenClaw);
    let (agent, chat) = (stage.agent(), stage.chat("a"));
    let (release, held) = std::sync::mpsc::channel::<()>();
    drop(agent.workspace(&stage.root, false).unwrap().enqueue(move |_| Ok(held.recv())));
    assert_eq!(agent.before_tool(&chat, &call("read")).wait(Duration::ZERO, || true), None);
    assert_has(&agent.before_tool(&chat, &call("exec")).wait(Duration::from_millis(20), || true).unwrap(), "Retry");
    stage.before(&Chat { workspace: stage.scratch.join("state"), ..stage.chat("b") });
    drop(release);
    stage.end(&chat);
    stage.write("mine", "1");
    stage.cannot_undo("a", ErrorCode::NotFound, "no turn");
}

#[test]
fn an_edit_while_the_turn_has_only_read_is_the_users() {
    let stage = Stage::new(Host::Hermes);
    stage.turn("a", "f", "1");
    let chat = stage.begin("a", "look");
    for _ in 0..2 {
        stage.open(&chat, &call("read_file"));
        stage.agent().after_tool(&chat, &call("read_file")).wait().unwrap();
        stage.write("mine", "1");
    }
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "mine=1");
}

#[test]
fn last_turn_does_not_pass_over_a_turn_that_could_not_be_saved() {
    let stage = Stage::new(Host::Hermes);
    stage.turn("a", "f", "1");
    stage.set(&stage.chat("a"), "maxStoreSize", "1KiB");
    stage.turn("a", "g", "1");
    stage.cannot_undo("a", ErrorCode::StoreFull, "max_store_size");
    stage.set(&stage.chat("a"), "maxStoreSize", "unset");
    stage.follow("a", &stage.cannot_undo("a", ErrorCode::Ambiguous, "cut off"), 0);
    assert_eq!(stage.files(), "f=1");

    let config = stage.scratch.join("state/config.yaml");
    fs::write(&config, "broken: [").unwrap();
    stage.restart();
    stage.turn("a", "h", "1");
    fs::remove_file(config).unwrap();
    stage.cannot_undo("a", ErrorCode::NotFound, "off or failing");
}

#[test]
fn the_records_of_turns_go_with_their_snapshots() {
    let stage = Stage::new(Host::OpenClaw);
    let records = || {
        let prefix = crate::workspace::OF_SNAPSHOTS;
        stage
            .workspace()
            .with_session(move |session| session.catalog.notes::<Value>(prefix, "", usize::MAX))
            .unwrap()
            .len()
    };
    stage.set(&stage.chat("a"), "maxSnapshotsNum", 3);
    (0..10).for_each(|turn| stage.turn("a", "x", &turn.to_string()));
    assert!((3..=4).contains(&records()));
    stage.workspace().delete_all(false).unwrap();
    assert_eq!(records(), 0);
    stage.cannot_undo("a", ErrorCode::NotFound, "ws-ckpt-list");
}

#[test]
fn a_chat_that_never_returns_leaves_neither_words_nor_records() {
    let stage = Stage::new(Host::Hermes);
    let records = || {
        let prefix = crate::workspace::OF_SNAPSHOTS;
        stage.workspace().with_session(move |session| session.catalog.notes::<Value>(prefix, "", usize::MAX)).unwrap()
    };
    stage.set(&stage.chat("a"), "maxSnapshotsNum", 3);
    (0..40).for_each(|chat| stage.turn(&(chat * 7 % 40).to_string(), "secret", &chat.to_string()));
    assert!((3..=6).contains(&records().len()), "{:?}", records());
    assert!(!json!(records()).to_string().contains("secret"));
}

#[test]
fn an_edit_during_one_call_is_kept_when_a_second_overwrites_it() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("a", "go");
    stage.before(&chat);
    stage.write("f", "mine");
    stage.edit(&chat, "f", "the agent's");
    stage.after(&chat);
    let versions = stage.workspace().log("f", Default::default()).unwrap();
    assert_eq!(stage.workspace().read(&versions[1].snapshot.id, "f").unwrap(), b"mine");
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "");
}

#[test]
fn a_wiped_workspace_is_mended_only_if_a_turn_or_a_restore_left_it_so() {
    let stage = Stage::new(Host::OpenClaw);
    let is_as_recorded = || {
        stage.agent().mend_wiped(&stage.root, false).wait().unwrap();
        fs::remove_dir(stage.root.join("memory")).is_ok()
    };
    assert!(!is_as_recorded());
    stage.turn("a", "f", "1");
    stage.write(".git/HEAD", "1");
    stage.begin("a", "saves that as the user's edit");
    assert!(is_as_recorded());
    fs::remove_file(stage.root.join("f")).unwrap();
    stage.begin("a", "and this");
    assert!(!is_as_recorded());
    stage.roll_back("a", "session_start");
    assert!(is_as_recorded());
}

#[test]
fn a_file_moved_into_a_repository_is_a_change() {
    let stage = Stage::new(Host::OpenClaw);
    stage.write(".git/HEAD", "0");
    stage.turn("a", "f", "1");
    let chat = stage.begin("a", "hide it");
    stage.before(&chat);
    fs::rename(stage.root.join("f"), stage.root.join(".git/f")).unwrap();
    stage.after(&chat);
    assert_has(&stage.roll_back("a", "last_turn"), "Undid turn 2");
    assert_eq!(stage.files(), "f=1");
}

// The two that are missing test the queue and the log of one process.
again_with_no_memory![
    each_event_is_saved_once_and_only_when_something_changed,
    a_hundred_idle_turns_make_no_snapshot,
    a_chat_undoes_its_own_turn_and_nobody_elses_work,
    a_turn_with_no_end_hook_is_not_mixed_with_the_users_edit,
    edits_before_the_first_call_and_after_the_last_are_the_users,
    an_edit_between_two_calls_is_saved_before_the_second_overwrites_it,
    a_checkpoint_in_the_middle_does_not_split_the_turn,
    a_call_that_never_ends_is_named_with_the_call_that_undoes_it,
    last_turn_passes_over_restores,
    turns_that_take_turns_are_told_apart,
    what_changes_while_two_chats_commands_run_is_named_and_left,
    another_chat_that_only_talks_or_reads_is_no_overlap,
    a_later_change_to_the_same_file_is_a_conflict,
    a_reset_begins_a_chat_however_the_host_tells_of_it,
    a_word_whose_snapshot_was_deleted_means_nothing,
    the_last_turn_can_be_undone_when_retention_keeps_one_snapshot,
    last_turn_does_not_reach_past_work_done_while_switched_off,
    a_subagents_work_is_its_parents_even_after_the_turn,
    a_message_in_the_middle_of_a_run_is_kept_for_the_next,
    a_late_message_and_unseen_tools_still_make_a_turn,
    a_large_workspace_waits_for_one_checkpoint_and_the_model_hears_once,
    an_edit_while_the_turn_has_only_read_is_the_users,
    last_turn_does_not_pass_over_a_turn_that_could_not_be_saved,
    the_records_of_turns_go_with_their_snapshots,
    a_chat_that_never_returns_leaves_neither_words_nor_records,
    an_edit_during_one_call_is_kept_when_a_second_overwrites_it,
    a_wiped_workspace_is_mended_only_if_a_turn_or_a_restore_left_it_so,
    a_file_moved_into_a_repository_is_a_change,
];
