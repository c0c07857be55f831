//! Removes what the safety snapshot holds, after a last look, and what a restore built and did not use.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, AtFlags, Mode};
use rustix::io::Errno;

use super::GIT;
use super::apply::Apply;
use super::build::mode;
use super::in_use::{Usage, usage_of};
use super::plan::FolderPlan;
use crate::api::Reason;
use crate::api::error::{Context, Result};
use crate::path::RelPath;
use crate::progress::Progress;
use crate::scan::{Stamp, open_below, read_leaf};
use crate::sqlite;
use crate::store::HashOnly;
use crate::sys::{list_names, open_dir};
use crate::tree::{Meta, Node, find};

/// Lets the owner change a read-only folder. Whoever calls this sets the final mode later.
pub(super) fn make_writable(dir: &OwnedFd, meta: Meta) {
    if meta.mode & 0o700 != 0o700 {
        let _ = fs::fchmod(dir, mode(meta.mode | 0o700));
    }
}

/// What the last look at a file or link found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    Gone,
    AsSaved,
    /// A SQLite database, which the safety snapshot holds together with its side files.
    DatabaseAsSaved,
    /// It has changed or been opened since, which has been noted.
    MustStay,
}

impl Apply<'_> {
    /// Checks that the file or link is still what the safety snapshot has, and that no program is writing it.
    pub(super) fn last_look(&self, dir: BorrowedFd<'_>, path: &RelPath, saved: Node) -> Result<Look> {
        let stay = |reason| {
            self.note_kept(path, reason);
            Ok(Look::MustStay)
        };
        match saved.is_file().then(|| usage_of(self.site, self.writers, dir, path)).transpose()? {
            None | Some(Usage::Free) => {}
            Some(Usage::OpenDatabase) => return stay(Reason::DatabaseInUse),
            Some(Usage::OpenInHost) => return stay(Reason::OpenInHost),
            Some(Usage::OpenForWriting) => return stay(Reason::InUse),
        }
        let stamp = match fs::statat(dir, path.name(), AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(Look::Gone),
            Err(_) => return stay(Reason::Changed),
            Ok(stat) => Stamp::of(&stat),
        };
        if self.scanner.vouching_stamp(path) == Some(stamp) {
            return Ok(Look::AsSaved);
        }
        // The stamp was too fresh to trust, or we moved it ourselves by removing another link to this file.
        if Some(stamp.meta()) != saved.meta() {
            return stay(Reason::Changed);
        }
        match read_leaf(dir, path.name(), matches!(saved, Node::Link(..)), &HashOnly, &Progress::default())? {
            Ok(reading) if reading.steady && Some(reading.blob) == saved.content() => {
                Ok(if reading.is_database() { Look::DatabaseAsSaved } else { Look::AsSaved })
            }
            _ => stay(Reason::Changed),
        }
    }

    /// Removes `path` from `dir`, and returns whether its name is free now. `planned` is the plan's folder above it.
    pub(super) fn remove(
        &self,
        planned: BorrowedFd<'_>,
        dir: BorrowedFd<'_>,
        path: &RelPath,
        saved: Node,
    ) -> Result<bool> {
        self.site.progress.step();
        let name = path.name();
        let removed = match saved {
            Node::Dir(meta, _) => match open_dir(dir, name) {
                Ok(folder) if name == GIT && !self.is_as_saved(folder.as_fd(), path, saved)? => return Ok(false),
                Ok(folder) => {
                    make_writable(&folder, meta);
                    if name == GIT && self.remove_at_once(planned, dir, name) {
                        return Ok(true);
                    }
                    let listing = self.forest.listing_at(path, Some(saved))?;
                    let mut children = listing.children()?;
                    // If a repository has to stay, its files stay with it.
                    if let Some(repository) = find(&children, GIT)
                        && !self.remove(planned, folder.as_fd(), &path.join(GIT), repository)?
                    {
                        self.note_kept(path, Reason::Changed);
                        return Ok(false);
                    }
                    self.site.pool.each(&mut children, self.parallel(), |child| {
                        self.remove(planned, folder.as_fd(), &path.join(child.name), child.node).map(drop)
                    })?;
                    let removed = fs::unlinkat(dir, name, AtFlags::REMOVEDIR);
                    if removed.is_err() {
                        let _ = fs::fchmod(&folder, mode(meta.mode));
                    }
                    if matches!(removed, Err(Errno::NOTEMPTY | Errno::EXIST)) {
                        let names = list_names(folder.as_fd()).unwrap_or_default();
                        let newcomers = names.iter().filter(|name| find(&children, name).is_none());
                        newcomers.for_each(|name| self.note_kept(&path.join(name), Reason::Changed));
                        return Ok(false);
                    }
                    removed
                }
                Err(errno) => Err(errno),
            },
            _ => match self.last_look(dir, path, saved)? {
                Look::AsSaved => fs::unlinkat(dir, name, AtFlags::empty()),
                Look::DatabaseAsSaved => {
                    fs::unlinkat(dir, name, AtFlags::empty()).and_then(|()| remove_side_files(dir, name))
                }
                Look::MustStay => return Ok(false),
                Look::Gone => Ok(()),
            },
        };
        Ok(removed == Err(Errno::NOENT) || self.note(path, removed))
    }

    /// The last look at a whole folder, which notes what differs.
    fn is_as_saved(&self, folder: BorrowedFd<'_>, path: &RelPath, saved: Node) -> Result<bool> {
        let listing = self.forest.listing_at(path, Some(saved))?;
        let children = listing.children()?;
        for name in list_names(folder).context(|| format!("list {path}"))? {
            let path = path.join(&name);
            let is_saved = match find(&children, &name) {
                Some(node @ Node::Dir(..)) => match open_dir(folder, &*name) {
                    Ok(inner) => self.is_as_saved(inner.as_fd(), &path, node)?,
                    Err(_) => false,
                },
                Some(node) => self.last_look(folder, &path, node)? != Look::MustStay,
                None => sqlite::owner_of(&name).is_some_and(|database| sqlite::is_database_at(folder, database)),
            };
            if !is_saved {
                self.note_kept(&path.repository().unwrap_or(path), Reason::Changed);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Half of a repository is none, so it gives up its name in one step. That fails across a mount point.
    fn remove_at_once(&self, planned: BorrowedFd<'_>, dir: BorrowedFd<'_>, name: &[u8]) -> bool {
        let doomed = self.staging_name();
        let is_moved = fs::renameat(dir, name, planned, &doomed).is_ok();
        self.site.progress.step();
        if is_moved {
            remove_built(planned, doomed.as_bytes());
        }
        is_moved
    }
}

pub(super) fn remove_side_files(dir: BorrowedFd<'_>, database: &[u8]) -> rustix::io::Result<()> {
    sqlite::SIDE_SUFFIXES.iter().try_for_each(|suffix| {
        let name = [database, suffix].concat();
        match fs::statat(dir, &name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if Stamp::of(&stat).kind().is_file() => fs::unlinkat(dir, &name, AtFlags::empty()),
            _ => Ok(()),
        }
    })
}

/// Only for what has a staging name.
pub(super) fn remove_built(dir: BorrowedFd<'_>, name: &[u8]) {
    if let Ok(folder) = open_dir(dir, name) {
        let _ = fs::fchmod(&folder, Mode::RWXU);
        list_names(folder.as_fd()).unwrap_or_default().iter().for_each(|name| remove_built(folder.as_fd(), name));
        let _ = fs::unlinkat(dir, name, AtFlags::REMOVEDIR);
    } else {
        let _ = fs::unlinkat(dir, name, AtFlags::empty());
    }
}

/// Clears away what a restore with this plan staged under `prefix`, and takes back the permissions that it added.
pub(crate) fn remove_litter(root: BorrowedFd<'_>, plan: &[FolderPlan], prefix: &str) {
    for folder in plan {
        let Ok(dir) = open_below(root, &folder.path) else { continue };
        let names = list_names(dir.as_fd()).unwrap_or_default();
        names
            .iter()
            .filter(|name| name.starts_with(prefix.as_bytes()))
            .for_each(|name| remove_built(dir.as_fd(), name));
        let widened = folder.old.mode | 0o700;
        if ![folder.old.mode, folder.new.mode].contains(&widened)
            && fs::fstat(&dir).is_ok_and(|stat| Stamp::of(&stat).meta().mode == widened)
        {
            let _ = fs::fchmod(&dir, mode(folder.old.mode));
        }
    }
}
