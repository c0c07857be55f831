//! The files while a chat is rewound, by its host or through the gateway method.

use super::*;
use crate::RedoOptions;

again_with_no_memory!(the_model_is_told_what_a_rewind_left_in_the_files, files_follow_a_rewind_and_the_way_back);

/// Three turns with the message ids `m1` to `m3`, and then a hand edit of the file that they share.
fn three_turns() -> Stage {
    let stage = Stage::new(Host::OpenClaw);
    for (id, shared) in [("m1", "1\n-\n-\n-\n"), ("m2", "2\n-\n-\n-\n"), ("m3", "3\n-\n-\n-\n")] {
        let chat = Chat { run: Some(id.into()), ..stage.chat("a") };
        let message = Prompt { id: Some(id.into()), ..prompt(&format!("words of {id}")) };
        stage.agent().begin_turn(&chat, Some(&message)).wait().unwrap();
        stage.edit(&chat, id, "");
        stage.edit(&chat, "shared", shared);
        stage.end(&chat);
    }
    stage.write("shared", "3\n-\n-\nmine\n");
    stage
}

const AFTER_ONE: &str = "m1= shared=1\n-\n-\nmine\n";
const AFTER_THREE: &str = "m1= m2= m3= shared=3\n-\n-\nmine\n";

fn later_marks() -> Vec<String> {
    vec!["m2".into(), "m3".into()]
}

impl Stage {
    fn host_rewinds(&self, rewind: Rewind) -> Option<String> {
        self.agent().host_rewound(&self.chat("a"), rewind).unwrap().wait().unwrap();
        self.begin("a", "go on");
        self.agent().take_notice("a")
    }

    fn rewind(&self, direction: Direction, options: RedoOptions) -> Result<TimelineRestore> {
        self.agent().rewind_files(&self.chat("a"), later_marks(), direction, options)?.wait()
    }
}

#[test]
fn the_model_is_told_what_a_rewind_left_in_the_files() {
    let stage = three_turns();
    let notice = stage.host_rewinds(Rewind { left: later_marks(), ..Rewind::default() }).unwrap();
    assert_eq!(stage.files(), AFTER_THREE);
    assert!(notice.contains("m3, shared") && !notice.contains("words of"), "{notice}");
    assert_eq!(stage.host_rewinds(Rewind { left: later_marks(), ..Rewind::default() }), None);
    stage.follow("a", &notice, 0);
    assert_eq!(stage.files(), AFTER_ONE);
    stage.roll_back("a", "redo");
    assert_eq!(stage.files(), AFTER_THREE);
}

#[test]
fn files_follow_a_rewind_and_the_way_back() {
    let stage = three_turns();
    stage.set(&stage.chat("a"), "followRewind", true);
    for _ in 0..2 {
        assert_eq!(stage.host_rewinds(Rewind { left: later_marks(), ..Rewind::default() }), None);
        assert_eq!(stage.files(), AFTER_ONE);
        assert_eq!(stage.host_rewinds(Rewind { entered: later_marks(), ..Rewind::default() }), None);
        assert_eq!(stage.files(), AFTER_THREE);
    }
    assert!(stage.host_rewinds(Rewind { left: later_marks(), keeps_files: true, ..Rewind::default() }).is_some());
    assert_eq!(stage.files(), AFTER_THREE);
}

#[test]
fn a_conflict_stops_the_files_from_following() {
    let stage = three_turns();
    stage.set(&stage.chat("a"), "followRewind", true);
    stage.write("shared", "mine\n-\n-\n-\n");
    let before = stage.files();
    let notice = stage.host_rewinds(Rewind { left: later_marks(), ..Rewind::default() }).unwrap();
    assert_has(&notice, "could not follow");
    assert_eq!(stage.files(), before);
}

#[test]
fn a_rewind_spares_other_chats_and_its_preview_binds() {
    let stage = three_turns();
    stage.turn("b", "other", "");
    let preview = || stage.rewind(Direction::Undo, RedoOptions { preview: true, ..RedoOptions::default() }).unwrap();
    let bound = |plan| stage.rewind(Direction::Undo, RedoOptions { expect: Some(plan), ..RedoOptions::default() });
    let outdated = preview().plan;
    stage.write("shared", "3\n-\n-\nMINE\n");
    assert!(matches!(bound(outdated), Err(Error::StalePlan { .. })));
    assert_eq!(stage.files(), "m1= m2= m3= other= shared=3\n-\n-\nMINE\n");
    bound(preview().plan).unwrap();
    assert_eq!(stage.files(), "m1= other= shared=1\n-\n-\nMINE\n");
    stage.rewind(Direction::Redo, RedoOptions::default()).unwrap();
    assert_eq!(stage.files(), "m1= m2= m3= other= shared=3\n-\n-\nMINE\n");
}

#[test]
fn a_rewind_is_refused_while_a_tool_runs() {
    let stage = three_turns();
    stage.before(&stage.begin("b", "at work"));
    assert_eq!(stage.rewind(Direction::Undo, RedoOptions::default()).unwrap_err().code(), ErrorCode::Busy);
    assert_eq!(stage.files(), AFTER_THREE);
}

#[test]
fn several_turns_are_undone_by_their_numbers_or_not_at_all() {
    let stage = three_turns();
    stage.refusal(&stage.begin("a", "undo"), "rollback", json!({"target": "turn:2,9"}), ErrorCode::NotFound, "no turn");
    assert_eq!(stage.files(), AFTER_THREE);
    stage.roll_back("a", "turn:2, 3");
    assert_eq!(stage.files(), AFTER_ONE);
}

#[test]
fn a_rewind_hides_no_restore_that_the_user_made() {
    let stage = three_turns();
    stage.set(&stage.chat("a"), "followRewind", true);
    stage.turn("b", "other", "");
    stage.workspace().undo(None, crate::UndoOptions::default()).unwrap();
    let notice = stage.host_rewinds(Rewind { left: later_marks(), ..Rewind::default() }).unwrap();
    assert!(notice.contains("other") && !notice.contains("m3"), "{notice}");
}

#[test]
fn a_call_id_that_is_used_again_drops_only_its_latest_turn() {
    let stage = Stage::new(Host::Hermes);
    stage.set(&stage.chat("a"), "followRewind", true);
    for path in ["old", "new"] {
        let (chat, step) = (stage.begin("a", path), Call { id: Some("call_0".into()), ..call("exec") });
        stage.open(&chat, &step);
        stage.write(path, "");
        stage.agent().after_tool(&chat, &step).wait().unwrap();
        stage.end(&chat);
    }
    for _ in 0..2 {
        stage.host_rewinds(Rewind { left: vec!["call_0".into()], ..Rewind::default() });
        assert_eq!(stage.files(), "old=");
    }
}

#[test]
fn the_way_back_from_our_own_rewind_leaves_an_earlier_undo_standing() {
    let stage = three_turns();
    stage.set(&stage.chat("a"), "followRewind", true);
    stage.roll_back("a", "last_turn");
    let after_two = stage.files();
    stage.rewind(Direction::Undo, RedoOptions::default()).unwrap();
    stage.rewind(Direction::Redo, RedoOptions::default()).unwrap();
    assert_eq!(stage.files(), after_two);

    stage.rewind(Direction::Undo, RedoOptions::default()).unwrap();
    stage.host_rewinds(Rewind { left: later_marks(), ..Rewind::default() });
    assert_eq!(stage.files(), AFTER_ONE);
    assert_eq!(stage.host_rewinds(Rewind { entered: later_marks(), ..Rewind::default() }), None);
    assert_eq!(stage.files(), after_two);
}

#[test]
fn turns_that_were_undone_together_come_back_with_their_branch() {
    let stage = three_turns();
    stage.set(&stage.chat("a"), "followRewind", true);
    stage.rewind(Direction::Undo, RedoOptions::default()).unwrap();
    stage.host_rewinds(Rewind { left: later_marks(), ..Rewind::default() });
    assert_eq!(stage.host_rewinds(Rewind { entered: later_marks(), ..Rewind::default() }), None);
    assert_eq!(stage.files(), AFTER_THREE);
}
