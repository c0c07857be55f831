//! The tools that compare and restore.

use std::path::Path;

use serde_json::Value;

use super::text::{Lines, change_lines};
use super::{Answer, Request};
use crate::agent::lane::Desk;
use crate::agent::turns::{LAST_TURN, Step, TurnState};
use crate::error::{ErrorCode, Result};
use crate::report::{Change, Reason, Restore};
use crate::wording::{count, shell_word};
use crate::workspace::{DiffOptions, Entry, RollbackOptions};

impl Request {
    pub(super) fn rollback(&self, desk: &mut Desk) -> Result<Answer> {
        let (name, preview) = (self.arguments.given("target").to_owned(), self.arguments.flag("preview"));
        let options = RollbackOptions {
            paths: self.arguments.paths(),
            preview,
            include_git: self.arguments.flag("includeGit"),
            expect: None,
        };
        let word = name.clone();
        let (restore, turn) = self.step(desk, move |step| {
            if !preview && step.has_parallel_call() {
                let cause =
                    "nothing was restored: a subagent of this chat is running a tool; ask again once it is done";
                return Err(ErrorCode::Busy.error(cause));
            }
            if name != LAST_TURN {
                let target = step.resolve(&name)?;
                return Ok((crate::restore::rollback(step.session, &target, &options)?, None));
            }
            if options.include_git {
                let cause =
                    "last_turn leaves .git alone; for includeGit, name a snapshot from ws-ckpt-list as the target";
                return Err(ErrorCode::Invalid.error(cause));
            }
            if !preview {
                step.recreate_folder()?;
            }
            let turn = step.last_turn()?;
            Ok((step.undo_turn(&turn, options.paths.as_deref(), preview)?, Some(turn)))
        })?;
        let mut lines = self.lines();
        describe_restore(&mut lines, &restore, &word, turn.as_ref(), desk.workspace()?.path());
        if let Some(turn) = turn.filter(|_| !preview && self.arguments.paths().is_some()) {
            let next =
                if turn.overlapped || turn.record.mixed { " last_turn now means the turn before it." } else { "" };
            lines.say(format!("Only the given paths of that turn were undone.{next}"));
        }
        Ok(Answer { lines, restored: !preview && !restore.changes.is_empty() })
    }

    pub(super) fn diff(&self, desk: &mut Desk) -> Result<Answer> {
        let (from, to) = (self.arguments.given("from").to_owned(), self.arguments.text("to").map(str::to_owned));
        let paths = self.arguments.paths().filter(|paths| !paths.is_empty());
        let options = DiffOptions { paths, patch: self.arguments.flag("patch"), ..DiffOptions::default() };
        let span = format!("from {from} to {}", to.as_deref().unwrap_or("the files as they are now"));
        let (changes, old, new) = self.step(desk, move |step| {
            let (old, new) = (side(step, &from, true)?, to.map(|to| side(step, &to, false)).transpose()?);
            Ok((step.session.diff(&old, new.as_ref(), &options)?, old.id, new.map(|new| new.id)))
        })?;
        let mut lines = self.lines();
        if changes.is_empty() {
            lines.say(format!("No changes {span}."));
            return Ok(lines.into());
        }
        let listed = change_lines(&changes);
        lines.say(format!("{} {span} (+ added, - removed, M modified, R renamed):", count(listed.len(), "change")));
        let command = || {
            let to = new.as_ref().map(|new| format!(" -t {}", shell_word(new))).unwrap_or_default();
            format!("ws-ckpt diff -w {} -f {}{to}", shell_word(&desk.folder.to_string_lossy()), shell_word(&old))
        };
        let shown = lines.offer(listed.iter().map(|line| &line.0));
        if let Some((_, next)) = listed.get(shown) {
            let next = next.map(|change| format!(", from {} on", change.path)).unwrap_or_default();
            let left = count(listed.len() - shown, "more change");
            lines.say(format!(
                "{left} not shown{next}. Call again with paths for some folders, or run `{}`.",
                command()
            ));
        } else if let Some(left) = add_patches(&mut lines, listed.iter().filter_map(|line| line.1)) {
            lines.say(format!("{left} Call again with paths for those files, or run `{} --patch`.", command()));
        }
        Ok(lines.into())
    }
}

/// As the old side of a diff, `last_turn` is the state before that turn.
fn side(step: &mut Step, name: &str, is_old: bool) -> Result<Entry> {
    if name != LAST_TURN {
        return step.resolve(name);
    }
    let mut standing = step.last_turn()?.standing;
    let entry = if is_old { standing.remove(0) } else { standing.remove(standing.len() - 1) };
    match entry.base.filter(|_| is_old) {
        Some(base) => Ok(step.session.entry_at(base.seq)?.unwrap_or(Entry { tree: base.tree, ..entry })),
        None => Ok(entry),
    }
}

/// Adds as many lines of the patches as fit, and says what is left.
fn add_patches<'a>(lines: &mut Lines, changes: impl Iterator<Item = &'a Change>) -> Option<String> {
    let mut patched = changes.filter_map(|change| Some((change, change.patch.as_deref()?)));
    while let Some((change, patch)) = patched.next() {
        let left = patch.split_terminator('\n').count() - lines.offer(patch.split_terminator('\n'));
        if left > 0 {
            let (left, others) = (count(left, "more line"), count(patched.count(), "more file"));
            return Some(format!("Not shown: {left} of the patch of {}, and the patches of {others}.", change.path));
        }
    }
    None
}

fn describe_restore(lines: &mut Lines, restore: &Restore, word: &str, turn: Option<&TurnState>, folder: &Path) {
    let listed = change_lines(&restore.changes);
    let what = match turn.map(|turn| &turn.record) {
        Some(turn) => format!(
            "turn {}{}",
            turn.number,
            turn.message.clone().map_or(String::new(), |m| format!(" ({})", Value::from(m)))
        ),
        None if restore.target.starts_with(word) => restore.target.clone(),
        None => format!("{word} ({})", restore.target),
    };
    let (folder, changes) = (folder.display(), count(listed.len(), "change"));
    lines.say(match (restore.safety.is_some(), turn.is_some()) {
        (true, true) => format!("Undid {what} in {folder}: {changes}."),
        (true, false) => format!("Rolled back {folder} to {what}: {changes}."),
        (false, true) => format!("Preview only, nothing was changed. Undoing {what} would make {changes}."),
        (false, false) => format!("Preview only, nothing was changed. Rolling back to {what} would make {changes}."),
    });
    // What was kept matters more than the end of a long list, and comes after it.
    let mut after = Lines::new(lines.room() / 2);
    let by_choice = |reason| matches!(reason, Reason::Cache | Reason::Internal);
    after.skipped("Not restored, left as they are:", restore.kept.iter().filter(|kept| !by_choice(kept.reason)));
    if turn.is_some_and(|turn| turn.overlapped) && restore.safety.is_none() {
        after.say("Another chat's turn overlapped this one, so some of these may be its work. To undo, give paths.");
    }
    if turn.is_some_and(|turn| turn.record.cut_short) {
        after
            .say("That turn was cut off during a tool call, so any edits that the user made next count as part of it.");
    }
    restore.safety.iter().for_each(|id| after.say(format!("To take this back, roll back to {id}.")));
    let after = after.finish();
    lines.hold_back(&after);
    let left = listed.len() - lines.offer(listed.iter().map(|line| &line.0));
    if left > 0 {
        let how = restore.safety.as_ref().map_or("Give paths".into(), |id| format!("Call ws-ckpt-diff from {id}"));
        lines.say(format!("{} not shown. {how} to see them.", count(left, "more change")));
    }
    if !after.is_empty() {
        lines.say(after);
    }
}
