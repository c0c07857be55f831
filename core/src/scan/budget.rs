//! Decides which new files are too large for the room that the store has left.

use std::collections::HashSet;
use std::os::fd::{AsFd, BorrowedFd};

use super::model::{Content, Dir, Entry, State};
use super::open_below;
use super::read::read_leaf;
use crate::api::error::{ErrorCode, Result};
use crate::path::RelPath;
use crate::progress::Progress;
use crate::store::{Scale, Store};
use crate::sys::HostFiles;
use crate::tree::{Forest, Node, find};

/// What a file costs beside its bytes: its frame, and its entries in a listing and in the index.
const OVERHEAD: u64 = 256;

pub(super) struct Budget<'a> {
    pub root: BorrowedFd<'a>,
    pub store: &'a Store,
    pub host_files: &'a HostFiles,
    pub progress: &'a Progress,
}

/// Gives files that were too large another try, if there is clearly more room now.
pub(super) fn reconsider(model: &mut Dir, room_now: u64) {
    if model.totals.too_large {
        model.edit_unsaved(&RelPath::default(), &mut |_, _, leaf| match leaf.content {
            Content::TooLarge { room, weight } if room_now > (weight + OVERHEAD).min(room + room / 8 + (64 << 10)) => {
                leaf.content = Content::Unread { weight };
                true
            }
            _ => false,
        });
    }
}

impl Budget<'_> {
    /// Smallest first. Files are weighed for real, compressed and without what the store has, only when it is tight.
    pub fn fit(&self, model: &mut Dir, base: Option<Node>, room: u64) -> Result<()> {
        if model.totals.bytes.saturating_add(model.totals.unread_bytes) > room / 2 {
            self.unread_what_is_not_stored(model, base)?;
        }
        if model.totals.unread_bytes.saturating_add(model.totals.unread_files * OVERHEAD) <= room {
            return Ok(());
        }
        let mut unread = Vec::new();
        model.edit_unsaved(&RelPath::default(), &mut |folder, name, leaf| {
            if let Content::Unread { weight } = leaf.content {
                unread.push((weight, folder.join(name), leaf.stamp.kind().is_symlink()));
            }
            false
        });
        unread.sort_unstable();
        let (scale, mut refused, mut left) = (Scale::new(self.store), HashSet::new(), room);
        for (_, path, is_link) in unread {
            match self.weigh(&scale, &path, is_link, left)? {
                Some(cost) => left -= cost,
                None => refused.extend([path]),
            }
        }
        model.edit_unsaved(&RelPath::default(), &mut |folder, name, leaf| match leaf.content {
            Content::Unread { weight } if refused.contains(&folder.join(name)) => {
                leaf.content = Content::TooLarge { room, weight };
                true
            }
            _ => false,
        });
        Ok(())
    }

    /// A diff, or a checkpoint that failed, learns what files hold without storing them.
    fn unread_what_is_not_stored(&self, dir: &mut Dir, base: Option<Node>) -> Result<()> {
        if base.is_some() && dir.node() == base {
            return Ok(());
        }
        let listing = Forest::uncached(self.store).listing(base).unwrap_or_default();
        let base_children = listing.children()?;
        for Entry { name, state, .. } in &mut dir.entries {
            let stored = find(&base_children, name);
            match state {
                State::Dir(child) => self.unread_what_is_not_stored(child, stored)?,
                State::Leaf(leaf) => {
                    if let Content::Known { blob, .. } = leaf.content
                        && stored.and_then(Node::content) != Some(blob)
                        && !self.store.holds(blob)?
                    {
                        leaf.content = Content::Unread { weight: blob.len };
                    }
                }
                _ => {}
            }
        }
        dir.settle();
        Ok(())
    }

    /// `None` if the file needs more than `limit`. One that cannot be read costs nothing: the capture will name it.
    fn weigh(&self, scale: &Scale<'_>, path: &RelPath, is_link: bool, limit: u64) -> Result<Option<u64>> {
        let (folder, name) = path.split();
        let dir = open_below(self.root, &folder).ok().filter(|dir| !self.host_files.contains(dir.as_fd(), name));
        let Some(dir) = dir else { return Ok(Some(0)) };
        match scale.weigh(limit, OVERHEAD, || read_leaf(dir.as_fd(), name, is_link, scale, self.progress).map(drop)) {
            Err(error) if error.code() == ErrorCode::StoreFull => Ok(None),
            weight => weight.map(Some),
        }
    }
}
