//! The diff tool.

use serde_json::json;

use super::change_list::{Line, change_lines};
use super::targets::{NextCall, Target, resolve};
use super::text::Lines;
use super::{Answer, Request};
use crate::api::error::{ErrorCode, Result};
use crate::api::{Change, DiffOptions, LAST_TURN};
use crate::chats::{Choice, Folders, Leg, Task, WholeTurn};
use crate::wording::{count, shell_word};
use crate::workspace::{Entry, compare};

/// A longer list of changes is folded.
const LIST_CHARS: usize = 4_000;

impl Request {
    pub(super) fn diff(&self) -> Result<Answer> {
        let (from, to) = (self.arguments.given("from").to_owned(), self.arguments.text("to").map(str::to_owned));
        let paths = self.paths().filter(|paths| !paths.is_empty());
        let options = DiffOptions { paths, patch: self.arguments.flag("patch"), ..DiffOptions::default() };
        let span = format!("from {from} to {}", to.as_deref().unwrap_or("the files as they are now"));
        let (folders, next) = (self.folders()?, NextCall(self.next_call(json!({}))));
        let (old, new) = (side(&folders, &from, &next)?, to.map(|to| side(&folders, &to, &next)).transpose()?);
        let (mut changes, options) = match &old {
            Side::Turn(turn) if new.is_none() => changes_elsewhere(&folders, turn, options)?,
            _ => (Vec::new(), Some(options)),
        };
        let (old, new) = (old.entry(&folders, true)?, new.map(|new| new.entry(&folders, false)).transpose()?);
        let (mut asked, ids) =
            (Vec::new(), old.as_ref().map(|old| (old.id.clone(), new.clone().flatten().map(|new| new.id))));
        match (old, new, options) {
            (Some(old), new @ (None | Some(Some(_))), Some(options)) => {
                let own;
                (own, asked) = folders.at_home(move |ledger| {
                    let asked = options
                        .paths
                        .iter()
                        .flatten()
                        .filter_map(|path| ledger.session.place.relative(path).ok())
                        .collect();
                    Ok((compare::diff(ledger.session, &old, new.flatten().as_ref(), &options)?, asked))
                })?;
                changes.splice(
                    ..0,
                    own.iter().map(|change| change.with_paths(|path| folders.shown(folders.home.path(), path))),
                );
            }
            (_, Some(_), _) => {
                return Err(ErrorCode::NotFound
                    .error("that turn has no snapshot of this workspace. Leave to out to see what it changed."));
            }
            _ => {}
        }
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
            let Some((old, new)) = &ids else { return "ws-ckpt log PATH".to_owned() };
            let to = new.as_ref().map(|new| format!(" -t {}", shell_word(new))).unwrap_or_default();
            format!("ws-ckpt diff -w {} -f {}{to}", shell_word(&folders.home.path().to_string_lossy()), shell_word(old))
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

enum Side {
    Snapshot(Box<Entry>),
    Turn(Box<WholeTurn>),
}

fn side(folders: &Folders, name: &str, next: &NextCall) -> Result<Side> {
    match resolve(folders, name, next) {
        Ok(Target::Snapshot(entry) | Target::SessionStart(Some(entry))) => Ok(Side::Snapshot(entry)),
        Ok(Target::Turns(mut turns)) if turns.len() == 1 => Ok(Side::Turn(Box::new(turns.swap_remove(0)))),
        Ok(Target::Redo | Target::Turns(_) | Target::SessionStart(None)) => {
            Err(ErrorCode::Invalid
                .error(format!("{name} is no state to compare here; preview it with ws-ckpt-rollback")))
        }
        // Looking changes nothing, so a turn that an undo would ask about can be shown.
        Err(error) => match (name == LAST_TURN).then(|| folders.last_turn()) {
            Some(Ok(Choice::Ask(mut turns))) if turns[0].standing().next().is_some() => {
                Ok(Side::Turn(Box::new(turns.swap_remove(0))))
            }
            _ => Err(error),
        },
    }
}

impl Side {
    /// The state of the chat's own workspace. As the old side of a diff, a turn is the state before it.
    fn entry(self, folders: &Folders, is_old: bool) -> Result<Option<Entry>> {
        let standing = match self {
            Self::Snapshot(entry) => return Ok(Some(*entry)),
            Self::Turn(_) if folders.home.is_loose() => return Ok(None),
            Self::Turn(mut turn) => turn.shares.swap_remove(0).1.standing,
        };
        let Some(entry) = if is_old { standing.first() } else { standing.last() }.cloned() else { return Ok(None) };
        let Some(base) = entry.base.filter(|_| is_old) else { return Ok(Some(entry)) };
        folders.at_home(move |ledger| {
            Ok(Some(ledger.session.catalog.entry_at(base.seq)?.unwrap_or(Entry { tree: base.tree, ..entry })))
        })
    }
}

/// What a turn changed outside the chat's workspace, and the options for the workspace unless no path lies in it.
fn changes_elsewhere(
    folders: &Folders,
    turn: &WholeTurn,
    options: DiffOptions,
) -> Result<(Vec<Change>, Option<DiffOptions>)> {
    let (mut changes, mut own) = (Vec::new(), None);
    for Leg { folder, key, task, paths } in turn.legs(options.paths.as_deref()) {
        let options = DiffOptions { paths, ..options.clone() };
        match task {
            _ if Some(&folder) == folders.base.as_ref() => own = Some(options),
            Task::UndoTurns(turns) => {
                let found = folders.visit(&folder, &key, move |ledger| {
                    compare::changes(ledger.session, &turns[0].standing, &options)
                })?;
                changes.extend(
                    found.iter().flatten().map(|change| change.with_paths(|path| folders.shown(&folder, path))),
                );
            }
            _ => {}
        }
    }
    Ok((changes, own))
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
