//! Finds versions: the history of one path, and what a snapshot holds in a folder.

use std::path::Path;

use super::LockedWorkspace;
use super::catalog::Entry;
use super::compare::MAX_PATCHES_LEN;
use super::series::state_before;
use crate::api::LogOptions;
use crate::api::error::{Error, ErrorCode, Result, State};
use crate::api::{Change, PathInfo, PathKind, Version};
use crate::diff::{Contents, Patcher};
use crate::path::RelPath;
use crate::tree::{Forest, Node, Selection, differences, pair_renames};

/// Each change to `path` or to anything in it, newest first, whether or not it was undone since.
pub(crate) fn log(session: &LockedWorkspace<'_>, path: &Path, options: &LogOptions) -> Result<Vec<Version>> {
    let (catalog, path) = (&*session.catalog, session.place.relative(path)?);
    let since = options.since.as_deref().map(|text| session.period(text)).transpose()?;
    let newest =
        options.before.as_deref().map_or(Ok(u64::MAX), |name| session.resolve(name).map(|entry| entry.seq - 1))?;
    let (forest, selection) = (Forest::dry(&catalog.store), Selection::of(Some(std::slice::from_ref(&path))));
    let contents = Contents::new(&forest, None);
    let (limit, mut versions, mut patches_len) = (options.limit.unwrap_or(usize::MAX), Vec::new(), 0);
    let mut omitted = super::describe::OmittedLists::default();
    for entry in catalog.entries(newest) {
        let entry = entry?;
        if versions.len() >= limit || since.is_some_and(|since| entry.created_at < since.start) {
            versions.truncate(limit);
            return Ok(versions);
        }
        if entry.extras.changed_paths.is_some_and(|filter| !filter.may_hold(&path)) {
            continue;
        }
        session.place.progress.advance(0)?;
        let deltas = differences(&forest, state_before(catalog, &entry)?, entry.tree, &selection)?;
        let Some(snapshot) = (!deltas.is_empty()).then(|| omitted.describe(catalog, entry)).transpose()? else {
            continue;
        };
        for delta in pair_renames(deltas).into_iter().take(limit - versions.len()) {
            let patch = if options.patch { (Patcher { contents: &contents }).patch(&delta)? } else { None };
            patches_len += patch.as_ref().map_or(0, String::len);
            if patches_len > MAX_PATCHES_LEN {
                return Err(ErrorCode::Refused.error("the patches come to more than 128 MiB; give a limit"));
            }
            versions.push(Version { snapshot: snapshot.clone(), change: Change { patch, ..delta.into() } });
        }
    }
    if !versions.is_empty() || options.before.is_some() || since.is_some() {
        return Ok(versions);
    }
    // The snapshot that first held it may have been deleted.
    match catalog.head()?.map(|head| Ok::<_, Error>((forest.lookup(head.tree, &path)?, head))).transpose()? {
        Some((Some(Node::LeftOut(reason)), head)) => {
            Err(Error::LeftOut { snapshot: head.id, path, reason: reason.into() })
        }
        Some((Some(_), _)) => Ok(versions),
        _ => Err(Error::NeverSaved { path }),
    }
}

/// What the snapshot has in the folder `path`, or the file there.
pub(crate) fn ls(session: &LockedWorkspace<'_>, entry: &Entry, path: &Path) -> Result<Vec<PathInfo>> {
    let (forest, path) = (Forest::dry(&session.catalog.store), session.place.relative(path)?);
    match forest.lookup(entry.tree, &path)? {
        Some(Node::LeftOut(reason)) => Err(Error::LeftOut { snapshot: entry.id.clone(), path, reason: reason.into() }),
        folder @ Some(Node::Dir(..)) => Ok(forest
            .listing(folder)?
            .children()?
            .iter()
            .map(|child| info(path.join(child.name), child.node))
            .collect()),
        Some(leaf) => Ok(vec![info(path, leaf)]),
        None => Err(Error::NotIn { path, state: State::Snapshot(entry.id.clone()) }),
    }
}

fn info(path: RelPath, node: Node) -> PathInfo {
    let (kind, reason) = match node {
        Node::File(..) => (PathKind::File, None),
        Node::Link(..) => (PathKind::Link, None),
        Node::Dir(..) => (PathKind::Folder, None),
        Node::LeftOut(reason) => (PathKind::LeftOut, Some(reason.into())),
    };
    PathInfo { path, kind, size: node.content().map(|blob| blob.len), mode: node.meta().map(|meta| meta.mode), reason }
}
