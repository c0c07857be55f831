//! What `session_start` and `last_turn` mean. If that was deleted, they mean nothing: never the nearest thing.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use itertools::Itertools;

use super::Step;
use super::notes::{Part, TurnRecord, overlap_key};
use super::saving::session_of;
use crate::error::{Error, ErrorCode, Result, some_of};
use crate::path::RelPath;
use crate::report::{Change, Restore};
use crate::workspace::{DiffOptions, Entry};

pub(in crate::agent) const SESSION_START: &str = "session_start";
pub(in crate::agent) const LAST_TURN: &str = "last_turn";
const OR_BY_ID: &str = "Call ws-ckpt-list, and name a snapshot by its id.";

/// A recorded turn, as it stands now.
#[derive(Debug, Clone)]
pub(in crate::agent) struct TurnState {
    pub record: TurnRecord,
    /// The snapshots that hold its work, oldest first, but for those undone or rolled back past.
    pub standing: Vec<Entry>,
    /// Some of its work is in a snapshot that was deleted.
    pub deleted: bool,
    pub overlapped: bool,
}

/// What head stands on.
struct Line {
    standing: HashSet<u64>,
    undone: Vec<RangeInclusive<u64>>,
}

impl Step<'_, '_> {
    /// A snapshot by id, by unique prefix, or as `session_start`.
    pub fn resolve(&self, name: &str) -> Result<Entry> {
        if name != SESSION_START {
            return self.session.resolve(name);
        }
        let missing = |why: &str| ErrorCode::NotFound.error(format!("{why} {OR_BY_ID}"));
        let none = "this chat has no session_start here: autoCheckpoint has been off, or its snapshot failed.";
        let baseline = self.chat.baseline.ok_or_else(|| missing(none))?;
        self.session.entry_at(baseline)?.ok_or_else(|| missing("this chat's session_start snapshot was deleted."))
    }

    /// The state of each of `records`, worked out when asked for.
    pub fn states(&self, records: Vec<TurnRecord>) -> Result<impl DoubleEndedIterator<Item = Result<TurnState>>> {
        let oldest = records.iter().flat_map(|record| &record.parts).map(|part| part.seq).min().unwrap_or(u64::MAX);
        let mut line = Line { standing: HashSet::new(), undone: Vec::new() };
        for found in crate::workspace::Lineage::of(self.session)? {
            match found? {
                (entry, _) if entry.seq < oldest => break,
                (_, true) => {}
                (entry, false) => {
                    line.standing.insert(entry.seq);
                    line.undone.extend(entry.undoes);
                }
            }
        }
        Ok(records.into_iter().map(move |record| self.state(record, &line)))
    }

    /// This chat's latest turn that changed files outside `.git`, and is not undone.
    pub fn last_turn(&mut self) -> Result<TurnState> {
        if self.is_folder_gone() {
            return Err(self.folder_gone()?);
        }
        // If the latest turn's work cannot be saved, the turn before must not be taken for it.
        if self.activity.running.iter().any(|call| call.session == self.who.chat.session) {
            self.save_changes()?;
        }
        self.close_unwatched()?;
        let missing = |why: &str| Err(ErrorCode::NotFound.error(format!("{why} {OR_BY_ID}")));
        let mut records = self.records()?;
        records.retain(|record| record.serial > self.chat.earlier);
        for state in self.states(records)?.rev() {
            let state = state?;
            if state.record.dismissed {
                continue;
            }
            if state.record.unwatched {
                return missing("this chat's latest changes were made while automatic snapshots were off or failing.");
            }
            if state.deleted {
                return missing(&format!("the snapshot of turn {} was deleted.", state.record.number));
            }
            let mut unsaved = Vec::new();
            for entry in &state.standing {
                let (changes, gaps) =
                    (self.session.changes(entry, &DiffOptions::default())?, self.session.changed_gaps(entry)?);
                let left_out: HashSet<&RelPath> = gaps.iter().map(|gap| &gap.path).collect();
                let is_saved = |path: &RelPath| !left_out.contains(path);
                if changes.iter().flat_map(Change::ends).any(|path| path.repository().is_none() && is_saved(path)) {
                    return Ok(state);
                }
                unsaved.extend(gaps.into_iter().filter(|gap| gap.path.repository().is_none()));
            }
            if !unsaved.is_empty() {
                let paths = some_of(unsaved.iter().map(|gap| format!("{} ({})", gap.path, gap.reason.explain())));
                let number = state.record.number;
                return missing(&format!(
                    "turn {number} changed only what snapshots leave out, so it cannot be undone: {paths}."
                ));
            }
        }
        missing(match self.chat.baseline {
            Some(_) => "no turn of this chat is left to undo.",
            None => "no turn of this chat was recorded here: autoCheckpoint has been off, or snapshots failed.",
        })
    }

    /// Reverses one turn and leaves all other work in place. One whose work cannot be told from others' needs `paths`.
    pub fn undo_turn(&mut self, turn: &TurnState, paths: Option<&[PathBuf]>, preview: bool) -> Result<Restore> {
        let is_root = |path: &PathBuf| self.session.place.relative(path).is_ok_and(|path| path.is_root());
        let (paths, number) = (paths.filter(|paths| !paths.iter().any(is_root)), turn.record.number);
        let doubt = match turn {
            TurnState { overlapped: true, .. } => Some("another chat's turn overlapped it in this workspace"),
            _ => turn.record.mixed.then_some("it was cut off during a tool call, and the user may have edited since"),
        };
        if let Some(why) = doubt.filter(|_| paths.is_none() && !preview) {
            return Err(ErrorCode::Conflict.error(format!(
                "turn {number} was not undone: {why}, so the changes cannot be told apart. Call again with preview: \
                 true, ask the user which of the files to restore, and give those as paths."
            )));
        }
        if paths.is_some() {
            let chosen = crate::restore::undo(
                self.session,
                turn.standing.clone(),
                &crate::UndoOptions { paths: paths.map(<[PathBuf]>::to_vec), preview: true, ..Default::default() },
            )?;
            if chosen.changes.is_empty() && chosen.kept.is_empty() {
                return Err(ErrorCode::NotFound.error(format!(
                    "turn {number} has nothing to undo in those paths. Call again with preview: true and no paths to \
                     see its files."
                )));
            }
        }
        let restore = crate::restore::undo(
            self.session,
            turn.standing.clone(),
            &crate::UndoOptions { paths: paths.map(<[PathBuf]>::to_vec), preview, ..Default::default() },
        )?;
        let is_done = |step: &mut Self| {
            doubt.is_some()
                || crate::restore::undo(
                    step.session,
                    turn.standing.clone(),
                    &crate::UndoOptions { paths: None, preview: true, ..Default::default() },
                )
                .is_ok_and(|r| r.changes.is_empty())
        };
        if paths.is_some() && !preview && is_done(self) {
            let record = TurnRecord { dismissed_by: self.anchor()?, ..turn.record.clone() };
            self.keep_record(&self.who.chat.session, &record)?;
        }
        Ok(restore)
    }

    fn folder_gone(&self) -> Result<Error> {
        let way = self.session.head()?.map_or(OR_BY_ID.to_owned(), |head| {
            format!("To bring it back as it was last saved, call ws-ckpt-rollback with the target {:?}.", head.id)
        });
        Ok(ErrorCode::NotFound.error(format!("the workspace {} is gone. {way}", self.session.place.root.display())))
    }

    fn state(&self, mut record: TurnRecord, line: &Line) -> Result<TurnState> {
        let (mut standing, mut deleted, mut overlapped) = (Vec::new(), false, false);
        record.dismissed = record.dismissed_by.is_some_and(|seq| line.standing.contains(&seq));
        let mut covered = HashSet::new();
        for &Part { seq, base } in record.parts.iter().rev().unique_by(|part| part.seq) {
            overlapped |= self.session.has_note(&overlap_key(seq))?;
            match self.session.entry_at(seq)? {
                Some(entry) if line.standing.contains(&seq) && covered.insert(base) => standing.insert(0, entry),
                None if !line.undone.iter().any(|range| range.contains(&seq)) => deleted |= covered.insert(base),
                _ => {}
            }
        }
        let is_own = |entry: &&Entry| session_of(entry).is_some_and(|own| own == self.who.chat.session);
        record.message = standing.iter().rfind(is_own).and_then(|entry| entry.message.clone());
        Ok(TurnState { record, standing, deleted, overlapped })
    }
}
