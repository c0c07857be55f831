//! Turns during which something went wrong with the store, the host or the folder.

use super::*;

/// Rewrites every note whose name has `prefix`.
fn edit_notes(stage: &Stage, prefix: &'static str, edit: fn(&mut Value)) {
    let rewrite = move |session: &mut crate::workspace::LockedWorkspace| {
        let notes = session.catalog.notes::<Value>(prefix, "", usize::MAX)?;
        assert!(!notes.is_empty());
        notes.into_iter().try_for_each(|(name, mut note)| {
            note.iter_mut().for_each(edit);
            session.catalog.set_note(&name, &note)
        })
    };
    stage.workspace().with_session(rewrite).unwrap();
}

#[test]
fn last_turn_stops_at_a_turn_whose_only_change_was_left_out() {
    for path in ["new", "sub/new", "f"] {
        let stage = Stage::new(Host::OpenClaw);
        stage.set(&stage.chat("a"), "maxStoreSize", "200KiB");
        stage.turn("a", "f", "1");
        stage.turn("a", "sub/g", "1");
        stage.turn("a", path, &noise());
        stage.cannot_undo("a", ErrorCode::Ambiguous, &format!("in no snapshot: {path} (it was too large"));
    }
}

#[test]
fn a_subagents_call_is_over_even_if_its_work_could_not_be_saved() {
    let stage = Stage::new(Host::Hermes);
    let helper = Chat { parent: Some("a".into()), ..stage.chat("sub") };
    stage.edit(&stage.begin("a", "delegate"), "f", "1");
    stage.before(&helper);
    stage.write("g", "1");
    stage.workspace().configure(&[Setting::MaxStoreSize(Some(1))]).unwrap();
    stage.after(&helper);
    stage.workspace().configure(&[Setting::MaxStoreSize(None)]).unwrap();
    stage.restart();
    stage.follow("a", &stage.roll_back("a", "last_turn"), 0);
    assert_eq!(stage.files(), "");
}

#[test]
fn a_dead_hosts_subagent_holds_up_no_restore() {
    let stage = Stage::new(Host::OpenClaw);
    stage.turn("a", "f", "1");
    stage.before(&Chat { parent: Some("a".into()), owner: Some(u32::MAX / 2), ..stage.chat("sub") });
    stage.agent().configure(Configured { auto_checkpoint: Some(false), workspace: None, ..Configured::default() });
    stage.roll_back("a", "session_start");
    assert_eq!(stage.files(), "");
}

#[test]
fn a_note_that_cannot_be_read_breaks_no_hook_and_misleads_no_undo() {
    for (prefix, refusal) in [("chat/", "no turn"), ("of/turn/", "off or failing"), ("steps", "off or failing")] {
        let stage = Stage::new(Host::OpenClaw);
        ["1", "2"].iter().for_each(|text| stage.turn("a", "f", text));
        edit_notes(&stage, prefix, |note| *note = json!("from a later version"));
        if !refusal.is_empty() {
            stage.cannot_undo("a", ErrorCode::NotFound, refusal);
        }
        stage.turn("a", "g", "1");
        stage.roll_back("a", "last_turn");
        assert_eq!((stage.files().as_str(), stage.agent().take_notice("a")), ("f=2", None), "{prefix}");
    }
}

#[test]
fn last_turn_brings_back_the_folder_that_it_deleted() {
    let stage = Stage::new(Host::Hermes);
    stage.write(".git/HEAD", "0");
    stage.turn("a", "f", "1");
    let chat = stage.begin("a", "clean up");
    stage.edit(&chat, "f", "2");
    stage.before(&chat);
    fs::remove_dir_all(&stage.root).unwrap();
    stage.after(&chat);
    stage.end(&chat);

    let chat = stage.begin("a", "undo that");
    stage.tool(&chat, "rollback", json!({"target": "last_turn", "preview": true}));
    assert!(!stage.root.exists());
    assert_has(&stage.tool(&chat, "rollback", json!({"target": "last_turn"})), "Undid turn 2 (\"clean up\")");
    assert_eq!(stage.files(), "f=1");
    assert!(stage.root.join(".git/HEAD").exists());
    stage.roll_back("a", "last_turn");
    assert_eq!(stage.files(), "");
}

#[test]
fn the_timeline_names_what_may_be_a_turns_work_and_leaves_it() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.begin("a", "go");
    stage.edit(&chat, "f", "1");
    let turn = TimelineTarget::Undo(stage.snapshots().pop().unwrap().id);
    stage.before(&chat);
    stage.write("g", "1");
    let chat = stage.begin("a", "much later");
    let restore = stage.agent().timeline_restore(&chat, turn, false).unwrap().wait().unwrap();
    assert_has(&restore.warning.unwrap(), "stay as they are: g.");
    assert_eq!(stage.files(), "g=1");
}

#[test]
fn a_failure_is_told_even_if_the_host_exits_first() {
    let stage = Stage::new(Host::Hermes);
    stage.turn("a", "f", "1");
    stage.set(&stage.chat("a"), "maxStoreSize", "1KiB");
    stage.turn("a", "g", "1");
    stage.restart();
    assert_has(&stage.agent().take_notice("a").unwrap(), "snapshot failed");
}
