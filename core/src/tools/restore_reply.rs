//! Tells the model what a restore did, what it left, and what can be called next.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::Request;
use super::change_list::{Line, change_lines};
use super::text::Lines;
use crate::api::error::{Result, some_of};
use crate::api::{Reason, Restore};
use crate::chats::Restores;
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
    pub restores: Restores,
    pub notes: Vec<String>,
    pub asked: Vec<PathBuf>,
    pub overwrites: bool,
}

impl Request {
    /// `base` is the folder to which the reply's paths are relative.
    pub(super) fn describe_restore(&self, done: &Done, base: Option<&Path>) -> Result<Lines> {
        let (Done { verb, what, restores, .. }, mut lines) = (done, self.lines());
        let (restore, sections) = (&restores.flatten(base), restores.sections());
        let list = |(folder, changes): &'_ (PathBuf, Vec<_>)| {
            let asked = done
                .asked
                .iter()
                .filter_map(|path| Some(RelPath::from(base.unwrap_or(folder).join(path).strip_prefix(folder).ok()?)));
            (
                RelPath::from(folder.as_path()),
                change_lines(changes, LIST_CHARS / sections.len().min(3), &asked.collect_vec())
                    .iter()
                    .map(|line| (line.text.clone(), Line::total(std::slice::from_ref(line))))
                    .collect_vec(),
            )
        };
        let lists = sections.iter().map(list).collect_vec();
        let total = |lines: &[(String, usize)]| lines.iter().map(|line| line.1).sum::<usize>();
        let (folder, listed) = match &lists[..] {
            [] => (RelPath::from(restores.each[0].0.as_path()).to_string(), Vec::new()),
            [(folder, listed)] => (folder.to_string(), listed.clone()),
            _ => {
                let headed = lists
                    .iter()
                    .flat_map(|(folder, listed)| [(format!("In {folder}:"), 0)].into_iter().chain(listed.clone()));
                (count(lists.len(), "folder"), headed.collect())
            }
        };
        let changes = count(total(&listed), "change");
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
        let after = self.after_the_list(done, restore, lines.room() / 2);
        lines.hold_back(&after);
        let shown = lines.offer(listed.iter().map(|line| &line.0));
        if shown < listed.len() {
            let how =
                self.own_safety(restores).map_or("Give paths".into(), |id| format!("Call ws-ckpt-diff from {id}"));
            lines.say(format!("{} not shown. {how} to see them.", count(total(&listed[shown..]), "more change")));
        }
        lines.say(after);
        Ok(lines)
    }

    /// The snapshot of the whole state before, if that is one which the chat can name.
    fn own_safety<'r>(&self, restores: &'r Restores) -> Option<&'r String> {
        let [(folder, restore)] = &restores.each[..] else { return None };
        restore.safety.as_ref().filter(|_| self.workspace().is_ok_and(|own| own.path() == folder && !own.is_loose()))
    }

    fn after_the_list(
        &self,
        Done { verb, target, restores, notes, overwrites, .. }: &Done,
        restore: &Restore,
        room: usize,
    ) -> String {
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
        let before = self.own_safety(restores).map(|safety| format!("The state before this is snapshot {safety}."));
        let next = match (&restore.safety, verb) {
            (None, _) => {
                let call = self.arguments.with(json!({"target": target, "preview": null, "expect": restore.plan}));
                Some(format!("To do exactly this, call ws-ckpt-rollback with {call}"))
            }
            (Some(_), Verb::Redo) => None,
            (Some(_), _) => Some(format!(
                "To take this back, call ws-ckpt-rollback with {}",
                self.next_call(json!({"target": "redo"}))
            )),
        };
        Some(before.into_iter().chain(next).join(" ")).filter(|line| !line.is_empty()).inspect(|line| lines.say(line));
        lines.finish()
    }
}
