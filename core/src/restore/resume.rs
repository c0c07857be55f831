//! Picks up after a restore that stopped halfway.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use super::plan::plan;
use super::remove::remove_litter;
use crate::api::error::Result;
use crate::path::RelPath;
use crate::tree::{Forest, Node, dir_meta, edited, find, side_by_side};
use crate::workspace::{LockedWorkspace, PendingRestore};

/// Clears away what the restore had built under staging names.
pub(crate) fn clear_staging(session: &LockedWorkspace<'_>, pending: &PendingRestore) {
    if let (Ok(Some(site)), Ok(plan)) =
        (session.site(), plan(&Forest::dry(&session.catalog.store), pending.from, pending.to))
    {
        remove_litter(site.root.as_fd(), &plan, &pending.staging_prefix);
    }
}

/// `live` without the steps of the restore that are done. It equals `pending.from` if nothing else has happened.
///
/// An undo that is asked for again is planned from this, so that no merge is made twice and no step of its own is
/// taken for someone's later work.
pub(super) fn without_steps_done(forest: &Forest<'_>, pending: &PendingRestore, live: Node) -> Result<Node> {
    Ok(take_back(forest, &RelPath::default(), Some(pending.from), Some(pending.to), Some(live))?.unwrap_or(live))
}

fn take_back(
    forest: &Forest<'_>,
    path: &RelPath,
    from: Option<Node>,
    to: Option<Node>,
    live: Option<Node>,
) -> Result<Option<Node>> {
    if from == to {
        return Ok(live);
    }
    // A name is free for a moment when its type changes, and for longer when the disk is full.
    if live == to || live.is_none() {
        return Ok(from);
    }
    let (Some(live_meta), Some(from_meta)) = (dir_meta(live), dir_meta(from)) else { return Ok(live) };
    let ([from_listing, to_listing], live_listing) = (forest.differing(path, from, to)?, forest.listing(live)?);
    let (from_children, to_children) = (from_listing.children()?, to_listing.children()?);
    let (live_children, mut edits) = (live_listing.children()?, BTreeMap::new());
    for (name, from, to) in side_by_side(&from_children, &to_children) {
        edits.insert(name, take_back(forest, &path.join(name), from, to, find(&live_children, name))?);
    }
    let meta = if Some(live_meta) == dir_meta(to) { from_meta } else { live_meta };
    forest.put_dir(meta, edited(&live_children, edits)).map(Some)
}
