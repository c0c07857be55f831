//! Tells the model what a restore did, what it left, and what can be called next.

use serde_json::json;

use super::Request;
use super::change_list::{Line, change_lines};
use super::text::Lines;
use crate::api::error::{Result, some_of};
use crate::api::{Reason, Restore};
use crate::path::RelPath;
use crate::wording::count;

/// A longer list of changes is folded.
const LIST_CHARS: usize = 1_200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Rollback,
    Undo,
    Redo,
}

pub(super) struct Done {
    pub verb: Verb,
    /// What the verb was applied to.
    pub what: String,
    /// A target that will still mean the same in the next call.
    pub target: String,
    pub restore: Restore,
    pub notes: Vec<String>,
    pub asked: Vec<RelPath>,
    pub overwrites: bool,
}

impl Request {
    pub(super) fn describe_restore(&self, done: &Done) -> Result<Lines> {
        let (Done { verb, what, restore, .. }, mut lines) = (done, self.lines());
        let listed = change_lines(&restore.changes, LIST_CHARS, &done.asked);
        let (folder, changes) = (self.workspace()?.path().display(), count(Line::total(&listed), "change"));
        let preview = "Preview only, nothing was changed.";
        lines.say(match (restore.safety.is_some(), verb) {
            (true, Verb::Undo) => format!("Undid {what} in {folder}: {changes}."),
            (true, Verb::Redo) => format!("Took back {what} in {folder}: {changes}."),
            (true, Verb::Rollback) => format!("Rolled back {folder} to {what}: {changes}."),
            (false, Verb::Undo) => format!("{preview} Undoing {what} would make {changes}."),
            (false, Verb::Redo) => format!("{preview} Taking back {what} would make {changes}."),
            (false, Verb::Rollback) => format!("{preview} Rolling back to {what} would make {changes}."),
        });
        // What was kept or lost matters more than the end of a long list, and comes after it.
        let after = self.after_the_list(done, lines.room() / 2);
        lines.hold_back(&after);
        let shown = lines.offer(listed.iter().map(|line| &line.text));
        if shown < listed.len() {
            let how = restore.safety.as_ref().map_or("Give paths".into(), |id| format!("Call ws-ckpt-diff from {id}"));
            lines.say(format!("{} not shown. {how} to see them.", count(Line::total(&listed[shown..]), "more change")));
        }
        lines.say(after);
        Ok(lines)
    }

    fn after_the_list(&self, Done { verb, target, restore, notes, overwrites, .. }: &Done, room: usize) -> String {
        let mut lines = Lines::new(room);
        if !restore.merged.is_empty() {
            lines.say(format!("Merged, with later edits kept: {}", some_of(restore.merged.iter())));
        }
        if !restore.conflicts.is_empty() {
            let fate = if *overwrites { "their later edits are overwritten" } else { "left as they are" };
            lines.say(format!("Could not be merged, and {fate}: {}", some_of(restore.conflicts.iter())));
        }
        if !restore.lost.is_empty() {
            let lost = restore.lost.iter().map(|lost| format!("{} ({})", lost.path, lost.reason.cause()));
            lines.say(format!("Lost, and in no snapshot. Tell the user: {}", some_of(lost)));
        }
        let by_choice = |reason| matches!(reason, Reason::Cache | Reason::Internal);
        lines.skipped("Not restored, left as they are:", restore.kept.iter().filter(|kept| !by_choice(kept.reason)));
        notes.iter().for_each(|note| lines.say(note));
        lines.say(match &restore.safety {
            None => {
                let call = self.arguments.with(json!({"target": target, "preview": null, "expect": restore.plan}));
                format!("To do exactly this, call ws-ckpt-rollback with {call}")
            }
            Some(safety) if *verb == Verb::Redo => format!("The state before this is snapshot {safety}."),
            Some(safety) => {
                let call = self.next_call(json!({"target": "redo"}));
                format!(
                    "The state before this is snapshot {safety}. To take this back, call ws-ckpt-rollback with {call}"
                )
            }
        });
        lines.finish()
    }
}
