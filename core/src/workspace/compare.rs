//! Differences as users see them: chosen by path or glob, with renames paired, and with patches.

use std::path::PathBuf;

use super::LockedWorkspace;
use super::catalog::Entry;
use super::series::deltas_of_parts;
use crate::api::Change;
use crate::api::DiffOptions;
use crate::api::error::{ErrorCode, Result, State};
use crate::diff::{Contents, Patcher, Pathspec, pair_edited_renames};
use crate::path::RelPath;
use crate::scan::Depth;
use crate::tree::{Delta, Forest, Node, Selection, differences};

pub(super) const MAX_PATCHES_LEN: usize = 128 << 20;

/// With no `new`, against the workspace as it is. Nothing is written.
pub(crate) fn diff(
    session: &mut LockedWorkspace<'_>,
    old: &Entry,
    new: Option<&Entry>,
    options: &DiffOptions,
) -> Result<Vec<Change>> {
    if session.place.is_loose() && new.is_none() {
        session.focus = saved_files(session, old, options.paths.as_deref())?;
    }
    let site = if new.is_none() { session.site()? } else { None };
    let forest = Forest::dry(&session.catalog.store);
    let (new_tree, new_state) = match (new, &site) {
        (Some(new), _) => (new.tree, State::Snapshot(new.id.clone())),
        (None, Some(site)) => {
            session.scanner.look(site, session.catalog.store.disk(), Depth::Changes)?;
            (session.scanner.capture(site, &forest, Some(old.tree))?, State::Workspace)
        }
        (None, None) => (forest.emptied(old.tree)?, State::Workspace),
    };
    let sides = [(Some(old.tree), State::Snapshot(old.id.clone())), (Some(new_tree), new_state)];
    let pathspec = Pathspec::resolve(&forest, session.place.all_relative(options.paths.as_deref())?, sides)?;
    let deltas = differences(&forest, Some(old.tree), new_tree, &pathspec.selection())?;
    to_changes(session, &Contents::new(&forest, site.as_ref()), pathspec.filter(deltas), options)
}

/// The files and links that `entry` has in these paths, or in all.
///
/// A snapshot of loose paths may hold only part of a folder, so only what it has can be compared or brought back.
pub(crate) fn saved_files(
    session: &LockedWorkspace<'_>,
    entry: &Entry,
    paths: Option<&[PathBuf]>,
) -> Result<Vec<RelPath>> {
    let (forest, paths) = (Forest::dry(&session.catalog.store), session.place.all_relative(paths)?);
    let saved = differences(&forest, None, entry.tree, &Selection::of(paths.as_deref()))?.into_iter();
    Ok(saved.filter(|delta| delta.new.and_then(Node::content).is_some()).map(|delta| delta.path).collect())
}

/// What these snapshots changed together, each from its base. They are oldest first.
pub(crate) fn changes(session: &LockedWorkspace<'_>, parts: &[Entry], options: &DiffOptions) -> Result<Vec<Change>> {
    let Some((first, last)) = parts.first().zip(parts.last()) else { return Ok(Vec::new()) };
    let forest = Forest::dry(&session.catalog.store);
    let before = (first.base.map(|base| base.tree), State::BeforeSnapshot(last.id.clone()));
    let sides = [before, (Some(last.tree), State::Snapshot(last.id.clone()))];
    let pathspec = Pathspec::resolve(&forest, session.place.all_relative(options.paths.as_deref())?, sides)?;
    let deltas = deltas_of_parts(&forest, parts, &pathspec.selection())?;
    to_changes(session, &Contents::new(&forest, None), pathspec.filter(deltas), options)
}

fn to_changes(
    session: &LockedWorkspace<'_>,
    contents: &Contents<'_>,
    deltas: Vec<Delta>,
    options: &DiffOptions,
) -> Result<Vec<Change>> {
    let (patcher, mut patches_len, mut changes) = (Patcher { contents }, 0, Vec::new());
    for delta in pair_edited_renames(contents, deltas)? {
        session.place.progress.advance(0)?;
        let patch = if options.patch { patcher.patch(&delta)? } else { None };
        let lines = if options.line_counts { patcher.count_lines(&delta)? } else { None };
        patches_len += patch.as_ref().map_or(0, String::len);
        if patches_len > MAX_PATCHES_LEN {
            return Err(ErrorCode::Refused.error("the patches come to more than 128 MiB; ask for fewer paths"));
        }
        changes.push(Change { patch, lines, ..delta.into() });
    }
    Ok(changes)
}
