//! The diff tool.

use serde_json::json;

use super::change_list::{Line, change_lines};
use super::targets::{NextCall, Target, resolve};
use super::text::Lines;
use super::{Answer, Request};
use crate::api::error::{ErrorCode, Result};
use crate::api::{Change, DiffOptions, LAST_TURN};
use crate::chats::{Choice, Ledger};
use crate::wording::{count, shell_word};
use crate::workspace::{Entry, compare};

/// A longer list of changes is folded.
const LIST_CHARS: usize = 4_000;

impl Request {
    pub(super) fn diff(&self) -> Result<Answer> {
        let (from, to) = (self.arguments.given("from").to_owned(), self.arguments.text("to").map(str::to_owned));
        let paths = self.arguments.paths().filter(|paths| !paths.is_empty());
        let options = DiffOptions { paths, patch: self.arguments.flag("patch"), ..DiffOptions::default() };
        let span = format!("from {from} to {}", to.as_deref().unwrap_or("the files as they are now"));
        let next = NextCall(self.next_call(json!({})));
        let (changes, asked, old, new) = self.visit(move |ledger| {
            let (old, new) =
                (side(ledger, &from, true, &next)?, to.map(|to| side(ledger, &to, false, &next)).transpose()?);
            let asked = options.paths.iter().flatten().filter_map(|path| ledger.session.place.relative(path).ok());
            Ok((
                compare::diff(ledger.session, &old, new.as_ref(), &options)?,
                Vec::from_iter(asked),
                old.id,
                new.map(|new| new.id),
            ))
        })?;
        let mut lines = self.lines();
        if changes.is_empty() {
            lines.say(format!("No changes {span}."));
            return Ok(lines.into());
        }
        let listed = change_lines(&changes, LIST_CHARS.min(lines.room()), &asked);
        lines.say(format!(
            "{} {span} (+ added, - removed, M modified, R renamed):",
            count(Line::total(&listed), "change")
        ));
        let command = || {
            let to = new.as_ref().map(|new| format!(" -t {}", shell_word(new))).unwrap_or_default();
            format!("ws-ckpt diff -w {} -f {}{to}", shell_word(&self.folder.to_string_lossy()), shell_word(&old))
        };
        let shown = lines.offer(listed.iter().map(|line| &line.text));
        let patched = listed.iter().filter(|line| !line.is_repository()).flat_map(|line| line.changes.iter().copied());
        if let Some(next) = listed.get(shown) {
            let (left, next) = (count(Line::total(&listed[shown..]), "more change"), &next.path);
            lines.say(format!(
                "{left} not shown, from {next} on. Call again with paths for some folders, or run `{}`.",
                command()
            ));
        } else if let Some(left) = add_patches(&mut lines, patched) {
            lines.say(format!("{left} Call again with paths for those files, or run `{} --patch`.", command()));
        }
        Ok(lines.into())
    }
}

/// As the old side of a diff, a turn is the state before it.
fn side(ledger: &mut Ledger, name: &str, is_old: bool, next: &NextCall) -> Result<Entry> {
    let turn = match resolve(ledger, name, next) {
        Ok(Target::Snapshot(entry)) => return Ok(*entry),
        Ok(Target::Turn(turn)) => *turn,
        Ok(Target::Redo) => {
            return Err(ErrorCode::Invalid.error("redo is no state to compare; preview it with ws-ckpt-rollback"));
        }
        // Looking changes nothing, so a turn that an undo would ask about can be shown.
        Err(error) => match (name == LAST_TURN).then(|| ledger.last_turn()) {
            Some(Ok(Choice::Ask(mut turns))) if !turns[0].standing.is_empty() => turns.swap_remove(0),
            _ => return Err(error),
        },
    };
    let entry =
        if is_old { turn.standing.first() } else { turn.standing.last() }.ok_or(crate::Error::NothingToUndo)?.clone();
    match entry.base.filter(|_| is_old) {
        Some(base) => Ok(ledger.session.catalog.entry_at(base.seq)?.unwrap_or(Entry { tree: base.tree, ..entry })),
        None => Ok(entry),
    }
}

/// Adds as many lines of the patches as fit, and says what is left.
fn add_patches<'a>(lines: &mut Lines, changes: impl Iterator<Item = &'a Change>) -> Option<String> {
    let mut patched = changes.filter_map(|change| Some((change, change.readable_patch()?)));
    while let Some((change, patch)) = patched.next() {
        let left = patch.split_terminator('\n').count() - lines.offer(patch.split_terminator('\n'));
        if left > 0 {
            let (left, others) = (count(left, "more line"), count(patched.count(), "more file"));
            return Some(format!("Not shown: {left} of the patch of {}, and the patches of {others}.", change.path));
        }
    }
    None
}
