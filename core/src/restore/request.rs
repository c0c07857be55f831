//! The ways into a restore. Each works out which snapshots are meant, and hands a goal to `run`.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::derived::is_running_output;
use super::goal::{Action, Goal, TreeChange};
use super::reverse::{Effect, effect_of};
use super::run::run;
use crate::api::Restore;
use crate::api::error::{Error, Result, State};
use crate::api::{RedoOptions, RollbackOptions, UndoOptions};
use crate::diff::Contents;
use crate::path::RelPath;
use crate::scan::Depth;
use crate::tree::{Forest, Node};
use crate::workspace::{
    Entry, Kind, Lineage, LockedWorkspace, RequestKey, RestoreKind, RestoreRecord, compare, series,
};

/// What an undo that names no snapshot makes of changes that are in none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unsaved {
    AreLaterWork,
    /// A person may well mean them, unless the snapshot is an agent's turn.
    MayBeMeant,
}

pub(crate) fn rollback(
    session: &mut LockedWorkspace<'_>,
    target: &Entry,
    options: &RollbackOptions,
) -> Result<Restore> {
    let mut paths = session.place.all_relative(options.paths.as_deref())?;
    if session.place.is_loose() {
        let chosen = paths.ok_or(Error::LoosePathsNeeded)?;
        let files = compare::saved_files(session, target, options.paths.as_deref())?;
        if let Some(path) = chosen.into_iter().find(|path| !files.iter().any(|file| file.is_within(path))) {
            return Err(Error::NotIn { path, state: State::Snapshot(target.id.clone()) });
        }
        paths = Some(files);
    }
    let goal = Goal {
        action: Action::Rollback {
            target: Box::new(target.clone()),
            omitted: session.catalog.omitted(target)?,
            include_git: options.include_git,
        },
        target: (target.seq, target.id.clone()),
        paths,
        preview: options.preview,
        expect: options.expect.clone(),
    };
    run(session, &goal)
}

/// Reverses what these snapshots changed, all or none. With paths, they do not count as undone.
pub(crate) fn undo(
    session: &mut LockedWorkspace<'_>,
    mut entries: Vec<Entry>,
    options: &UndoOptions,
) -> Result<Restore> {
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
pub(crate) fn undo_latest(
    session: &mut LockedWorkspace<'_>,
    unsaved: Unsaved,
    options: &UndoOptions,
) -> Result<Restore> {
    let parts = latest_undoable(session)?;
    let entry = parts.last().cloned().ok_or(Error::NothingToUndo)?;
    // The half-made changes of an undo that stopped are unsaved too, and asking again means that undo.
    let is_asked_again = session.catalog.pending_restore()?.is_some_and(
        |pending| matches!(pending.request, RequestKey::Undo { snapshots, .. } if snapshots.first() == Some(&entry.seq)),
    );
    if unsaved == Unsaved::MayBeMeant
        && entry.kind != Kind::TurnEnd
        && !is_asked_again
        && let Some(head) = session.catalog.head()?
    {
        let mut paths = unsaved_work(session, head.tree)?;
        if let Some(chosen) = session.place.all_relative(options.paths.as_deref())? {
            paths.retain(|path| chosen.iter().any(|chosen| path.is_within(chosen)));
        }
        if !paths.is_empty() {
            return Err(Error::AmbiguousUndo { snapshot: entry.id, head: head.id, paths });
        }
    }
    undo(session, parts, options)
}

/// The parts of the latest turn or named checkpoint that changed something and is not undone yet, oldest first.
pub(crate) fn latest_undoable(session: &LockedWorkspace<'_>) -> Result<Vec<Entry>> {
    let (forest, mut series_seen) = (Forest::dry(&session.catalog.store), HashSet::new());
    for found in Lineage::of(session.catalog)? {
        let (mut entry, is_undone) = found?;
        // After a rollback to one of its steps, that step is the latest of its series.
        if let Some(series) = &mut entry.extras.series {
            if !series_seen.insert(series.first) {
                continue;
            }
            series.is_step = false;
        }
        if is_undone || !matches!(entry.kind, Kind::Named | Kind::TurnEnd) {
            continue;
        }
        let parts = series::parts_of(session.catalog, &entry)?;
        for part in &parts {
            let has_effect = match part.base {
                Some(base) => !effect_of(&Contents::new(&forest, None), base.tree, part.tree)?.is_empty(),
                None => part.counts.added > 0,
            };
            if has_effect {
                return Ok(parts);
            }
        }
    }
    Err(Error::NothingToUndo)
}

/// What has changed since `head`, but for what running programs write by themselves.
fn unsaved_work(session: &mut LockedWorkspace<'_>, head: Node) -> Result<Vec<RelPath>> {
    let Some(site) = session.site()? else { return Ok(vec![RelPath::default()]) };
    session.scanner.look(&site, session.catalog.store.disk(), Depth::Changes)?;
    let forest = Forest::dry(&session.catalog.store);
    let live = session.scanner.capture(&site, &forest, Some(head))?;
    let Effect { changed, unsaved, lost, .. } = effect_of(&Contents::new(&forest, Some(&site)), head, live)?;
    let mut paths = Vec::from_iter(
        lost.into_iter().map(|lost| lost.path).chain(unsaved.into_iter().map(|(path, _)| path)).chain(changed),
    );
    paths.retain(|path| !is_running_output(&site, path));
    Ok(paths)
}

/// Takes back the latest of the restores whose safety snapshots `is_meant` picks.
pub(crate) fn redo(
    session: &mut LockedWorkspace<'_>,
    is_meant: &dyn Fn(&Entry) -> bool,
    options: &RedoOptions,
) -> Result<Restore> {
    let (safety, record) = latest_standing_restore(session, is_meant)?;
    if matches!(record.result, Node::Dir(_, listing) if !session.catalog.store.is_intact(listing.id)?) {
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
pub(crate) fn latest_standing_restore(
    session: &LockedWorkspace<'_>,
    is_meant: &dyn Fn(&Entry) -> bool,
) -> Result<(Entry, RestoreRecord)> {
    let floor = session.catalog.redo_floor()?;
    for entry in session.catalog.entries(u64::MAX) {
        match entry? {
            older if older.seq <= floor => break,
            safety if safety.kind == Kind::Safety && is_meant(&safety) => {
                let record = safety.extras.restore.clone().map_or_else(|| record_from_result(session, &safety), Ok)?;
                if !record.is_void && record.kind != RestoreKind::Redo {
                    return Ok((safety, record));
                }
            }
            _ => {}
        }
    }
    Err(Error::NothingToRedo)
}

/// Version 0.1.0 kept no record of a restore, but saved the result of an undo as the next snapshot.
fn record_from_result(session: &LockedWorkspace<'_>, safety: &Entry) -> Result<RestoreRecord> {
    match session.catalog.entry_at(safety.seq + 1)? {
        Some(result) if result.kind == Kind::Restored && result.base == Some(safety.as_base()) => {
            Ok(RestoreRecord { kind: RestoreKind::Partial, target: result.id, result: result.tree, is_void: false })
        }
        _ => Err(Error::RestoreForgotten { safety: safety.id.clone() }),
    }
}
