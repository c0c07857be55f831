//! Brings the scanner up to date for a restore, so that its safety snapshot holds all that the restore will destroy.

use super::goal::{Action, Goal};
use super::unlock::Unlocked;
use crate::api::error::Result;
use crate::path::RelPath;
use crate::scan::{CACHE_TAG, Depth, Site};
use crate::tree::{Forest, Node, Omission, Selection, differences};
use crate::workspace::{DISK_RESERVE, LockedWorkspace, checkpoint};

/// Left free on the disk by a safety snapshot's new files.
const SAFETY_MARGIN: u64 = 1 << 20;

pub(super) fn survey(
    session: &mut LockedWorkspace<'_>,
    site: &Site<'_>,
    goal: &Goal,
    unlocked: &mut Unlocked,
) -> Result<()> {
    let touched = goal.touched_paths(&Forest::dry(&session.catalog.store))?;
    let depth = match goal.action {
        Action::Rollback { .. } => Depth::Everything("a rollback needed it"),
        _ => Depth::Reread(&touched),
    };
    session.scanner.look(site, session.catalog.store.disk(), depth)?;
    // Each round opens one more level of a tree whose permissions were wrecked.
    loop {
        let mut barred = session.scanner.barred();
        retain_relevant(&mut barred, session, goal, &touched)?;
        barred.retain(|path| unlocked.unlock(path));
        if barred.is_empty() {
            break;
        }
        session.scanner.look(site, session.catalog.store.disk(), Depth::Reread(&barred))?;
    }
    let room = checkpoint::room(session, &session.place.settings()?)?;
    session.scanner.reconsider_too_large(room);
    // The cap must not make a restore leave an agent's ordinary new files behind.
    let room = room.max(DISK_RESERVE).min(checkpoint::disk_free(session)?.saturating_sub(SAFETY_MARGIN));
    session.scanner.fit(site, &session.catalog.store, session.catalog.head()?.map(|head| head.tree), room)?;
    match &hidden_but_overwritten(session, goal, touched)?[..] {
        [] => Ok(()),
        overwritten => session.scanner.force(site, overwritten),
    }
}

/// Keeps the unreadable paths that the restore has a state for.
fn retain_relevant(
    barred: &mut Vec<RelPath>,
    session: &LockedWorkspace<'_>,
    goal: &Goal,
    touched: &[RelPath],
) -> Result<()> {
    if barred.is_empty() {
        return Ok(());
    }
    let Action::Rollback { target, .. } = &goal.action else {
        let touched = Selection::of(Some(touched));
        barred.retain(|path| touched.touches(path));
        return Ok(());
    };
    let (forest, selection) = (Forest::dry(&session.catalog.store), goal.selection());
    for path in std::mem::take(barred) {
        if selection.touches(&path) && forest.lookup(target.tree, &path)?.is_some_and(|node| !node.is_left_out()) {
            barred.push(path);
        }
    }
    Ok(())
}

/// The paths that the restore will overwrite though rules or the size cap leave them out. They must be saved first.
fn hidden_but_overwritten(session: &LockedWorkspace<'_>, goal: &Goal, mut paths: Vec<RelPath>) -> Result<Vec<RelPath>> {
    let mut hidden = session.scanner.left_out();
    hidden.retain(|each| matches!(each.reason, Omission::Ignored | Omission::Cache | Omission::TooLarge));
    if hidden.is_empty() {
        return Ok(Vec::new());
    }
    let caches =
        Vec::from_iter(hidden.iter().filter(|each| each.reason == Omission::Cache).map(|each| each.path.clone()));
    let hidden = Selection::of(Some(&hidden.into_iter().map(|each| each.path).collect::<Vec<_>>()));
    let (forest, selection) = (Forest::dry(&session.catalog.store), goal.selection());
    if let Action::Rollback { target, .. } = &goal.action {
        let saved_then = differences(&forest, None, target.tree, &hidden)?;
        paths.extend(saved_then.into_iter().map(|delta| delta.path).filter(|path| selection.touches(path)));
        // A folder that was no cache then loses its tag.
        for folder in caches.iter().filter(|folder| selection.covers(folder)) {
            paths.extend(forest.lookup(target.tree, folder)?.is_some_and(Node::is_dir).then(|| folder.join(CACHE_TAG)));
        }
    }
    paths.retain(|path| hidden.covers(path));
    // A file that a change made too large to save is reported, and stays.
    for change in goal.changes() {
        paths.retain(|path| forest.lookup(change.after, path) != Ok(Some(Node::LeftOut(Omission::TooLarge))));
    }
    Ok(paths)
}
