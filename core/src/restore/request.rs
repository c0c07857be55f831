//! The ways into a restore. Each works out which snapshots are meant, and hands a goal to `run`.

use std::cmp::Reverse;

use super::derived::is_running_output;
use super::goal::{Action, Goal, TreeChange};
use super::reverse::{Effect, effect_of};
use super::run::run;
use crate::diff::Contents;
use crate::error::{Error, Result};
use crate::path::RelPath;
use crate::report::Restore;
use crate::scan::Depth;
use crate::tree::{Forest, Node};
use crate::workspace::{
    Entry, Kind, Lineage, RedoOptions, RequestKey, RestoreKind, RestoreRecord, RollbackOptions, Session, UndoOptions,
};

const ENTRIES_AT_ONCE: usize = 64;

/// What an undo that names no snapshot makes of changes that are in none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unsaved {
    AreLaterWork,
    /// A person may well mean them, unless the snapshot is an agent's turn.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    MayBeMeant,
}

pub(crate) fn rollback(session: &mut Session<'_>, target: &Entry, options: &RollbackOptions) -> Result<Restore> {
    let goal = Goal {
        action: Action::Rollback {
            target: Box::new(target.clone()),
            omitted: session.omitted(target)?,
            include_git: options.include_git,
        },
        target: (target.seq, target.id.clone()),
        paths: session.place.all_relative(options.paths.as_deref())?,
        preview: options.preview,
        expect: options.expect.clone(),
    };
    run(session, &goal)
}

/// Reverses what these snapshots changed, all or none. With paths, they do not count as undone.
pub(crate) fn undo(session: &mut Session<'_>, mut entries: Vec<Entry>, options: &UndoOptions) -> Result<Restore> {
    entries.sort_by_key(|entry| Reverse(entry.seq));
    let change = |entry: &Entry| TreeChange::of(entry).ok_or_else(|| Error::FirstSnapshot { id: entry.id.clone() });
    let changes = entries.iter().map(change).collect::<Result<_>>()?;
    let goal = Goal {
        target: entries.first().map(|newest| (newest.seq, newest.id.clone())).ok_or(Error::NothingToUndo)?,
        action: Action::Undo { changes, undoes: entries, conflicts: options.conflicts },
        paths: session.place.all_relative(options.paths.as_deref())?,
        preview: options.preview,
        expect: options.expect.clone(),
    };
    run(session, &goal)
}

/// Undoes the latest turn or named checkpoint that changed something and is not undone yet.
pub(crate) fn undo_latest(session: &mut Session<'_>, unsaved: Unsaved, options: &UndoOptions) -> Result<Restore> {
    let entry = latest_undoable(session)?;
    // The half-made changes of an undo that stopped are unsaved too, and asking again means that undo.
    let is_asked_again = session.pending_restore()?.is_some_and(
        |pending| matches!(pending.request, RequestKey::Undo { snapshots, .. } if snapshots == [entry.seq]),
    );
    if unsaved == Unsaved::MayBeMeant
        && entry.kind != Kind::TurnEnd
        && !is_asked_again
        && let Some(head) = session.head()?
    {
        let mut paths = unsaved_work(session, head.tree)?;
        if let Some(chosen) = session.place.all_relative(options.paths.as_deref())? {
            paths.retain(|path| chosen.iter().any(|chosen| path.is_within(chosen)));
        }
        if !paths.is_empty() {
            return Err(Error::AmbiguousUndo { snapshot: entry.id, head: head.id, paths });
        }
    }
    undo(session, vec![entry], options)
}

pub(crate) fn latest_undoable(session: &Session<'_>) -> Result<Entry> {
    let forest = Forest::dry(session.store);
    for found in Lineage::of(session)? {
        let (entry, is_undone) = found?;
        if is_undone || !matches!(entry.kind, Kind::Named | Kind::TurnEnd) {
            continue;
        }
        let has_effect = match entry.base {
            Some(base) => !effect_of(&Contents::new(&forest, None), base.tree, entry.tree)?.is_empty(),
            None => entry.counts.added > 0,
        };
        if has_effect {
            return Ok(entry);
        }
    }
    Err(Error::NothingToUndo)
}

/// What has changed since `head`, but for what running programs write by themselves.
fn unsaved_work(session: &mut Session<'_>, head: Node) -> Result<Vec<RelPath>> {
    let Some(site) = session.site()? else { return Ok(vec![RelPath::default()]) };
    session.scanner.look(&site, session.store.disk(), Depth::Changes)?;
    let forest = Forest::dry(session.store);
    let live = session.scanner.capture(&site, &forest, Some(head))?;
    let Effect { changed, lost, .. } = effect_of(&Contents::new(&forest, Some(&site)), head, live)?;
    let mut paths = Vec::from_iter(lost.into_iter().map(|lost| lost.path).chain(changed));
    paths.retain(|path| !is_running_output(&site, path));
    Ok(paths)
}

pub(crate) fn redo(session: &mut Session<'_>, options: &RedoOptions) -> Result<Restore> {
    let (safety, record) = latest_standing_restore(session)?;
    if matches!(record.result, Node::Dir(_, listing) if !session.store.is_intact(listing.id)?) {
        return Err(Error::RestoreForgotten { safety: safety.id });
    }
    let change = TreeChange { before: safety.tree, after: record.result, at: safety.created_at };
    let mut safety = Box::new(safety);
    let goal = Goal {
        target: (safety.seq, record.target.clone()),
        action: {
            safety.extras.restore = Some(record);
            Action::Redo { change, safety, conflicts: options.conflicts }
        },
        paths: None,
        preview: options.preview,
        expect: options.expect.clone(),
    };
    run(session, &goal)
}

/// The safety snapshot of the latest undo or rollback that has not been redone.
fn latest_standing_restore(session: &Session<'_>) -> Result<(Entry, RestoreRecord)> {
    let (floor, mut newest) = (session.redo_floor()?, u64::MAX);
    loop {
        let entries = session.entries_down_from(newest, ENTRIES_AT_ONCE)?;
        newest =
            entries.last().filter(|oldest| entries[0].seq > floor && oldest.seq > 0).ok_or(Error::NothingToRedo)?.seq
                - 1;
        for safety in entries.into_iter().filter(|entry| entry.kind == Kind::Safety && entry.seq > floor) {
            let record = safety.extras.restore.clone().map_or_else(|| record_from_result(session, &safety), Ok)?;
            if !record.is_void && record.kind != RestoreKind::Redo {
                return Ok((safety, record));
            }
        }
    }
}

/// Version 0.1.0 kept no record of a restore, but saved the result of an undo as the next snapshot.
fn record_from_result(session: &Session<'_>, safety: &Entry) -> Result<RestoreRecord> {
    match session.entry_at(safety.seq + 1)? {
        Some(result) if result.kind == Kind::Restored && result.base == Some(safety.as_base()) => {
            Ok(RestoreRecord { kind: RestoreKind::Partial, target: result.id, result: result.tree, is_void: false })
        }
        _ => Err(Error::RestoreForgotten { safety: safety.id.clone() }),
    }
}
