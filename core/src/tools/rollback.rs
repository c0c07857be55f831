//! The rollback tool, which also undoes and redoes.

use serde_json::{Value, json};

use super::restore_reply::{Done, Verb};
use super::targets::{NextCall, Target, resolve, title, uncertain_lines};
use super::{Answer, Request};
use crate::agent::WipeGuard;
use crate::api::error::{Error, ErrorCode, Result};
use crate::api::{OnConflict, RedoOptions, RollbackOptions, UndoOptions};
use crate::chats::Ledger;
use crate::restore;
use crate::workspace::{Entry, series};

/// One call's arguments.
struct Order {
    name: String,
    options: UndoOptions,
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
            name: arguments.given("target").to_owned(),
            options: UndoOptions { paths: arguments.paths(), preview, conflicts, expect },
            is_undo: arguments.flag("undo"),
            include_git: arguments.flag("includeGit"),
            next: NextCall(self.next_call(json!({}))),
        };
        let guard = WipeGuard::new(&self.who.chat, self.workspace()?.path());
        let outcome = self.visit(move |ledger| {
            let key = &ledger.state.key;
            if !preview
                && ledger.has_running_step(|turn, subagent| turn.key == *key && (is_subagent || subagent.is_some()))
            {
                let cause =
                    "nothing was restored: a subagent of this chat is running a tool; ask again once it is done";
                return Err(ErrorCode::Busy.error(cause));
            }
            let done = order.carry_out(ledger);
            // The reply tells of this restore, so no notice has to.
            ledger.take_unseen_restores()?;
            done
        });
        let done = outcome.map_err(|error| self.advise(error))?;
        let restored = !preview && !done.restore.changes.is_empty();
        let mut lines = self.describe_restore(&done)?;
        if restored && guard.after_restore()? {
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
    fn carry_out(self, ledger: &mut Ledger) -> Result<Done> {
        let invalid = |why: &str| Err(ErrorCode::Invalid.error(format!("nothing was changed: {why}")));
        let UndoOptions { paths, preview, conflicts, expect } = self.options.clone();
        let (mut target, mut notes) = (self.name.clone(), Vec::new());
        let (verb, what, restore) = match resolve(ledger, &self.name, &self.next)? {
            Target::Turn(turn) => {
                let number = turn.record.number;
                target = format!("turn:{number}");
                notes = uncertain_lines(&turn.facts(ledger.session.catalog)?, &self.next);
                notes.splice(..0, (!notes.is_empty()).then(|| "Left as they are:".to_owned()));
                notes.extend(
                    turn.record
                        .unwatched
                        .then(|| "Part of that turn ran while snapshots were off or failing, and stays.".to_owned()),
                );
                if paths.is_some() {
                    let chosen = ledger
                        .undo_turn(&turn, &UndoOptions { preview: true, expect: None, ..self.options.clone() })?;
                    if chosen.changes.is_empty() && chosen.kept.is_empty() && chosen.conflicts.is_empty() {
                        let call = self.next.with(json!({"target": target, "preview": true}));
                        let cause = format!(
                            "turn {number} has nothing to undo in those paths. To see its files, call ws-ckpt-rollback with {call}"
                        );
                        return Err(ErrorCode::NotFound.error(cause));
                    }
                    notes.extend((!preview).then(|| "Only the given paths of that turn were undone.".to_owned()));
                }
                (Verb::Undo, title(&turn, "turn "), ledger.undo_turn(&turn, &self.options)?)
            }
            Target::Redo if paths.is_some() => return invalid("redo takes a whole restore back. Leave paths out."),
            Target::Redo => {
                let key = ledger.state.key.clone();
                let is_meant = |safety: &Entry| chat_of(safety).is_none_or(|chat| chat == key);
                let restore = restore::redo(ledger.session, &is_meant, &RedoOptions { preview, conflicts, expect })?;
                (Verb::Redo, format!("the restore of {}", restore.target), restore)
            }
            Target::Snapshot(entry) if self.is_undo => {
                let parts = series::parts_of(ledger.session.catalog, &entry)?;
                (
                    Verb::Undo,
                    format!("the changes of snapshot {}", entry.id),
                    restore::undo(ledger.session, parts, &self.options)?,
                )
            }
            Target::Snapshot(_) if conflicts == OnConflict::Keep => {
                return invalid(
                    "a rollback keeps no later edits. Add undo: true to reverse only that snapshot, or leave conflicts out.",
                );
            }
            Target::Snapshot(entry) => {
                let what = if entry.id.starts_with(&self.name) {
                    entry.id.clone()
                } else {
                    format!("{} ({})", self.name, entry.id)
                };
                let options = RollbackOptions { paths, preview, include_git: self.include_git, expect };
                (Verb::Rollback, what, restore::rollback(ledger.session, &entry, &options)?)
            }
        };
        let asked =
            self.options.paths.iter().flatten().filter_map(|path| ledger.session.place.relative(path).ok()).collect();
        Ok(Done { verb, what, target, restore, notes, asked, overwrites: conflicts == OnConflict::Overwrite })
    }
}

/// The key of the chat that made a restore. One from the command line has none.
fn chat_of(safety: &Entry) -> Option<String> {
    serde_json::from_str::<Value>(safety.metadata.as_deref()?).ok()?["session"].as_str().map(str::to_owned)
}
