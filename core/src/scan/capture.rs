//! Turns the model into a tree, reading only what it must.
//!
//! The model's ids are only hashes. What the tree shares with `base` is known to be stored, and all else is looked for
//! in the store, so no cache can ever make a snapshot point at something that is gone.

use std::collections::HashSet;
use std::os::fd::{AsFd, BorrowedFd};

use parking_lot::Mutex;
use rustix::io::Errno;

use super::model::{Content, Dir, Entry, Leaf, Page, State};
use super::prefetch::{WINDOW, prefetch};
use super::read::read_leaf;
use super::stamp::now;
use super::unreadable;
use crate::api::error::{ErrorCode, Result};
use crate::path::RelPath;
use crate::progress::Progress;
use crate::store::Id;
use crate::sys::{FileSystem, HostFiles, Pool, open_on_the_way};
use crate::tree::{Child, Forest, Node, Omission, find, pages};

pub(super) struct Capture<'a> {
    pub forest: &'a Forest<'a>,
    pub host_files: &'a HostFiles,
    pub pool: &'a Pool,
    pub progress: &'a Progress,
    /// The files that kept changing while they were read.
    pub unsteady: Mutex<Vec<RelPath>>,
}

/// A damaged base only means that nothing is known to be stored.
fn or_nothing<T: Default>(outcome: Result<T>) -> Result<T> {
    outcome.or_else(|error| if error.code() == ErrorCode::Corrupt { Ok(T::default()) } else { Err(error) })
}

fn unread_file(entry: &Entry) -> Option<&[u8]> {
    let State::Leaf(Leaf { stamp, content: Content::Unread { .. } }) = &entry.state else { return None };
    (stamp.kind().is_file() && stamp.len > 0).then_some(&entry.name)
}

impl Capture<'_> {
    pub fn dir(&self, fd: BorrowedFd<'_>, path: &RelPath, dir: &mut Dir, base: Option<Node>) -> Result<Node> {
        if let (Some(blob), Some(Node::Dir(_, stored))) = (dir.listing, base)
            && blob == stored
        {
            return Ok(Node::Dir(dir.stamp.meta(), blob));
        }
        // From here on the folder may change, and an error may leave it half done.
        let before = dir.listing.take();
        let captured = self.entries(fd, path, dir, base);
        dir.settle();
        captured?;
        let mut earlier = std::mem::take(&mut dir.pages).into_iter().peekable();
        for entries in pages(&mut dir.entries, |entry| entry.ends_page) {
            while earlier.next_if(|page| page.first < entries[0].name).is_some() {}
            dir.pages.push(match earlier.next_if(|page| page.describes(entries)) {
                Some(page) => page,
                None => self.put_page(entries)?,
            });
        }
        let blob = self.forest.put_pages(&dir.pages.iter().map(|page| page.blob).collect::<Vec<_>>())?;
        dir.cached &= before == Some(blob);
        dir.totals.uncached |= !dir.cached;
        dir.listing = Some(blob);
        dir.pages.shrink_to_fit();
        Ok(Node::Dir(dir.stamp.meta(), blob))
    }

    fn put_page(&self, entries: &mut [Entry]) -> Result<Page> {
        let children = entries.iter().filter_map(|entry| Some(Child { name: &entry.name, node: entry.state.node()? }));
        let blob = self.forest.put_page(children)?;
        Ok(Page::of(entries, blob))
    }

    /// Makes sure that the store has what the entries hold. Of the folder's pages it keeps those that `base` has too.
    fn entries(&self, fd: BorrowedFd<'_>, path: &RelPath, dir: &mut Dir, base: Option<Node>) -> Result<()> {
        let base_pages = or_nothing(self.forest.page_ids(base))?;
        let mut unshared: HashSet<&Id> = base_pages.iter().collect();
        let mut earlier = std::mem::take(&mut dir.pages).into_iter().peekable();
        let mut changed = Vec::new();
        for entries in pages(&mut dir.entries, |entry| entry.ends_page) {
            while earlier.next_if(|page| page.first < entries[0].name).is_some() {}
            match earlier.next_if(|page| page.describes(entries) && unshared.remove(&page.blob.id)) {
                Some(page) => dir.pages.push(page),
                None => changed.extend(entries),
            }
        }
        let unshared: Vec<Id> = base_pages.iter().filter(|page| unshared.contains(page)).copied().collect();
        let base = or_nothing(self.forest.join_pages(&unshared))?;
        let base = base.children()?;
        let mut due: Vec<_> = changed.into_iter().map(|entry| (find(&base, &entry.name), entry)).collect();
        due.retain(|(stored, entry)| match &entry.state {
            State::Leaf(Leaf { content: Content::Known { blob, .. }, .. }) => {
                !self.forest.is_dry() && stored.and_then(Node::content) != Some(*blob)
            }
            State::Leaf(leaf) => matches!(leaf.content, Content::Unread { .. }),
            State::Dir(child) => child.listing.is_none() || child.node() != *stored,
            State::Absent | State::LeftOut(_) => false,
        });
        dir.cached &= due.iter().all(|(_, entry)| !matches!(entry.state, State::Leaf(_)));
        let parallel = dir.totals.unread_files > 16 || dir.totals.unread_bytes > 1 << 20 || due.len() > 64;
        let file_system = dir.file_system;
        due.chunks_mut(WINDOW).try_for_each(|due| {
            // On the portable path, opening a file may drop the host's locks on it.
            if self.host_files.is_empty() {
                prefetch(fd, &due.iter().filter_map(|(_, entry)| unread_file(entry)).collect::<Vec<_>>());
            }
            self.pool.each_uneven(due, parallel, |(stored, entry)| self.entry(fd, path, entry, *stored, file_system))
        })
    }

    fn entry(
        &self,
        dir: BorrowedFd<'_>,
        path: &RelPath,
        entry: &mut Entry,
        base: Option<Node>,
        file_system: FileSystem,
    ) -> Result<()> {
        let Entry { name, state, .. } = entry;
        let failure = match state {
            State::Dir(child) => match open_on_the_way(dir, name) {
                Ok(fd) => return self.dir(fd.as_fd(), &path.join(name), child, base).map(drop),
                Err(errno) => errno,
            },
            State::Leaf(Leaf { content: Content::Known { blob, .. }, .. }) if self.forest.store.holds(*blob)? => {
                return Ok(());
            }
            State::Leaf(_) if self.host_files.contains(dir, name) => {
                *state = State::LeftOut(Omission::OpenInHost);
                return Ok(());
            }
            State::Leaf(leaf) => {
                let read_at = now();
                match read_leaf(dir, name, leaf.stamp.kind().is_symlink(), self.forest.sink(), self.progress)? {
                    Ok(reading) => {
                        if !reading.steady {
                            self.unsteady.lock().push(path.join(name));
                        }
                        let is_recent = |ctime| super::Stamp { ctime, ..reading.stamp }.is_racy(read_at, file_system);
                        let racy = !reading.steady || reading.changed_at.is_none_or(is_recent);
                        // The count of links stays the walk's, for the next walk to see if it has grown.
                        let stamp = super::Stamp { links: leaf.stamp.links, ..reading.stamp };
                        *leaf = Leaf {
                            stamp,
                            content: Content::Known { blob: reading.blob, racy, nature: reading.nature },
                        };
                        return Ok(());
                    }
                    Err(errno) => errno,
                }
            }
            State::Absent | State::LeftOut(_) => return Ok(()),
        };
        *state = match failure {
            Errno::NOENT => State::Absent,
            _ => State::LeftOut(unreadable(failure, &path.join(name))?),
        };
        Ok(())
    }
}
