//! The rollback tool, which also undoes and redoes.

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Value, json};

use super::restore_reply::{Done, Verb};
use super::targets::{NextCall, Target, resolve, title, uncertain_lines, unsaved_line};
use super::text::quote;
use super::{Answer, Request};
use crate::agent::WipeGuard;
use crate::api::error::{Error, ErrorCode, Result};
use crate::api::{LAST_TURN, OnConflict, RedoOptions, Restore, UndoOptions};
use crate::chats::{Basis, Folders, Ledger, Leg, Restores, Task, WholeTurn, choose_paths, legs_of};
use crate::restore;
use crate::wording::count;
use crate::workspace::{Entry, series};

const KEEPS_NOTHING: &str =
    "a rollback keeps no later edits. Add undo: true to reverse only that snapshot, or leave conflicts out.";

/// One call's arguments.
struct Order {
    folders: Folders,
    name: String,
    paths: Option<Vec<PathBuf>>,
    options: RedoOptions,
    is_undo: bool,
    include_git: bool,
    next: NextCall,
}

impl Request {
    pub(super) fn rollback(&self) -> Result<Answer> {
        let (arguments, is_subagent) = (&self.arguments, self.who.subagent.is_some());
        let (preview, expect) = (arguments.flag("preview"), arguments.text("expect").map(str::to_owned));
        let conflicts = arguments.text("conflicts").map(str::parse).transpose()?.unwrap_or_default();
        let order = Order {
            folders: self.folders()?,
            name: arguments.given("target").to_owned(),
            paths: self.paths(),
            options: RedoOptions { preview, conflicts, expect },
            is_undo: arguments.flag("undo"),
            include_git: arguments.flag("includeGit"),
            next: NextCall(self.next_call(json!({}))),
        };
        let is_busy = move |ledger: &mut Ledger| {
            let key = &ledger.state.key;
            Ok(ledger.has_running_step(|turn, subagent| turn.key == *key && (is_subagent || subagent.is_some())))
        };
        if !preview && order.folders.at_home(is_busy)? {
            let cause = "nothing was restored: a subagent of this chat is running a tool; ask again once it is done";
            return Err(ErrorCode::Busy.error(cause));
        }
        let (guard, outcome) = (WipeGuard::new(&self.who.chat), order.carry_out());
        // The reply tells of this restore, so no notice has to.
        let seen = order.folders.at_home(|ledger| ledger.take_unseen_restores());
        let done = outcome.map_err(|error| self.advise(error))?;
        seen?;
        let restored = !preview && !done.restores.sections().is_empty();
        let mut lines = self.describe_restore(&done, order.folders.base.as_deref())?;
        if restored && guard.after(&done.restores)? {
            lines.say(crate::hosts::openclaw::wipe_check::NOTE);
        }
        Ok(Answer { lines, restored })
    }

    fn advise(&self, error: Error) -> Error {
        let again = |changes: Value| self.arguments.with(changes);
        match error {
            Error::Conflict(conflict) => ErrorCode::Conflict.error(format!(
                "{conflict}. Ask the user which they want.\nTo keep those files as they are and undo the rest, call \
                 ws-ckpt-rollback with {}\nTo take their old versions, call ws-ckpt-rollback with {}",
                again(json!({"conflicts": "keep", "expect": null})),
                again(json!({"conflicts": "overwrite", "expect": null})),
            )),
            Error::StalePlan { .. } => ErrorCode::Conflict.error(format!(
                "nothing was changed: files have changed since that preview. For a new one, call ws-ckpt-rollback with {}",
                again(json!({"preview": true, "expect": null}))
            )),
            other => other,
        }
    }
}

impl Order {
    fn carry_out(&self) -> Result<Done> {
        let invalid = |why: &str| Err(ErrorCode::Invalid.error(format!("nothing was changed: {why}")));
        let (mut target, mut notes) = (self.name.clone(), Vec::new());
        let (verb, what, restores) = match resolve(&self.folders, &self.name, &self.next)? {
            Target::Turns(turns) => {
                let what = match &turns[..] {
                    [turn] => title(turn, "turn "),
                    _ => count(turns.len(), "turn"),
                };
                if self.name.trim().eq_ignore_ascii_case(LAST_TURN) {
                    target = format!("turn:{}", turns[0].record.number);
                }
                notes = turns.iter().flat_map(|turn| self.notes_on(turn)).unique().collect();
                (Verb::Undo, what, self.undo_turns(&turns, &target)?)
            }
            Target::Redo if self.paths.is_some() => {
                return invalid("redo takes a whole restore back. Leave paths out.");
            }
            Target::Redo => {
                let restores = self.folders.redo(&self.options, true)?;
                let what = match &restores.each[..] {
                    [(_, only)] => format!("the restore of {}", only.target),
                    _ => "the latest restore".to_owned(),
                };
                (Verb::Redo, what, restores)
            }
            Target::Snapshot(entry) | Target::SessionStart(Some(entry)) if self.is_undo => {
                let (RedoOptions { preview, conflicts, expect }, what) =
                    (self.options.clone(), format!("the changes of snapshot {}", entry.id));
                let options = UndoOptions { paths: self.paths.clone(), preview, conflicts, expect };
                let undo = move |ledger: &mut Ledger| {
                    restore::undo(ledger.session, series::parts_of(ledger.session.catalog, &entry)?, &options)
                };
                (Verb::Undo, what, self.at_home(undo)?)
            }
            Target::Snapshot(_) if self.options.conflicts == OnConflict::Keep => return invalid(KEEPS_NOTHING),
            Target::Snapshot(entry) => {
                (Verb::Rollback, self.name_of(&entry), self.restore(vec![self.rollback_to(entry)])?)
            }
            Target::SessionStart(baseline) => {
                let what = baseline.as_ref().map_or(self.name.clone(), |entry| self.name_of(entry));
                let undos = self.undos_elsewhere(baseline.is_none(), &mut notes)?;
                if undos.is_empty() && self.options.conflicts == OnConflict::Keep {
                    return invalid(KEEPS_NOTHING);
                }
                (
                    Verb::Rollback,
                    what,
                    self.restore(undos.into_iter().chain(baseline.map(|entry| self.rollback_to(entry))).collect())?,
                )
            }
        };
        let overwrites = self.options.conflicts == OnConflict::Overwrite;
        Ok(Done { verb, what, target, restores, notes, asked: self.paths.clone().unwrap_or_default(), overwrites })
    }

    fn name_of(&self, entry: &Entry) -> String {
        if entry.id.starts_with(&self.name) { entry.id.clone() } else { format!("{} ({})", self.name, entry.id) }
    }

    fn at_home(&self, job: impl FnOnce(&mut Ledger) -> Result<Restore> + Send + 'static) -> Result<Restores> {
        self.folders.at_home(job).map(|restore| Restores::single(self.folders.home.path(), restore))
    }

    fn rollback_to(&self, target: Box<Entry>) -> Leg {
        let task = Task::Rollback { target, include_git: self.include_git };
        Leg { folder: self.folders.home.path().to_owned(), key: self.folders.setting.key.clone(), task, paths: None }
    }

    fn restore(&self, legs: Vec<Leg>) -> Result<Restores> {
        self.folders.restore(
            choose_paths(legs, self.folders.home.path(), self.paths.as_deref()),
            &[],
            &self.options,
            true,
        )
    }

    /// What an undo of the turn leaves.
    fn notes_on(&self, turn: &WholeTurn) -> Vec<String> {
        let mut notes = uncertain_lines(&turn.facts.uncertain, &self.next);
        notes.splice(..0, (!notes.is_empty()).then(|| "Left as they are:".to_owned()));
        notes.extend(
            turn.record
                .unwatched
                .then(|| "Part of that turn ran while snapshots were off or failing, and stays.".to_owned()),
        );
        notes.extend(unsaved_line(&turn.gaps).map(|line| format!("{line}. Tell the user.")));
        let unknown = turn.record.trail.unknown.iter().map(|label| quote(label)).join(", ");
        notes.extend((!unknown.is_empty()).then(|| {
            format!("It ran {unknown}, which may have changed other paths than it spelled out. Any such change stays.")
        }));
        notes.extend(
            (self.paths.is_some() && !self.options.preview)
                .then(|| "Only the given paths of that turn were undone.".to_owned()),
        );
        notes
    }

    fn undo_turns(&self, turns: &[WholeTurn], target: &str) -> Result<Restores> {
        let legs = choose_paths(legs_of(turns), self.folders.home.path(), self.paths.as_deref());
        let undo = |options: &RedoOptions| self.folders.restore(legs.clone(), turns, options, true);
        if self.paths.is_some() {
            let chosen = undo(&RedoOptions { preview: true, expect: None, ..self.options.clone() })?.flatten(None);
            if chosen.changes.is_empty() && chosen.kept.is_empty() && chosen.conflicts.is_empty() {
                let (number, call) =
                    (turns[0].record.number, self.next.with(json!({"target": target, "preview": true})));
                let cause = format!(
                    "turn {number} has nothing to undo in those paths. To see its files, call ws-ckpt-rollback with {call}"
                );
                return Err(ErrorCode::NotFound.error(cause));
            }
        }
        undo(&self.options)
    }

    /// The legs that undo all of this chat's turns outside its workspace, or with `everywhere` all that it did.
    fn undos_elsewhere(&self, everywhere: bool, notes: &mut Vec<String>) -> Result<Vec<Leg>> {
        let (mut turns, mut gaps) = (Vec::new(), Vec::new());
        for record in self.folders.at_home(|ledger| ledger.own_records())?.into_iter().rev() {
            gaps.extend_from_slice(&record.trail.unsaved);
            if everywhere || !record.trail.folders.is_empty() {
                turns.extend(self.folders.whole_turn(Basis::InForce, move |ledger| ledger.turn(record.serial))?);
            }
        }
        gaps.extend(turns.iter().flat_map(|turn| turn.gaps.clone()));
        let mut legs = legs_of(&turns);
        legs.retain(|leg| everywhere || leg.folder != self.folders.home.path());
        notes.extend(unsaved_line(&gaps.into_iter().unique_by(|gap| gap.path.clone()).collect_vec()));
        Ok(legs)
    }
}
