//! Finds the files that a restore would pull from under a running program.
//!
//! After a rename over an open file, or its removal, the program's writes would go to a file that has no name.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::fs::{AtFlags, statat};

use super::Kept;
use super::databases::{may_be_database, owner_of, parts_of};
use super::derived::looks_like_log;
use crate::api::error::{Context, Result};
use crate::path::RelPath;
use crate::scan::{Site, open_below};
use crate::sqlite;
use crate::sys::{Writers, is_exhaustion, open_file};
use crate::tree::{Delta, Node};

/// A database that is a whole folder holds one of these open, or for PostgreSQL has it, while it runs. Its other files
/// may be closed at the moment, and still must not go back without the rest.
const FOLDER_LOCKS: [&[u8]; 4] = [b"LOCK", b"lock.mdb", b"WiredTiger.lock", b"ibdata1"];
const POSTGRES_MARK: &[u8] = b"postmaster.pid";
/// How often a writer is waited for, a millisecond at a time. It may be saving a file, or be a child that has a copy
/// of its parent's descriptors until it starts its own program.
const RETRIES: usize = if cfg!(test) { 50 } else { 5 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Usage {
    Free,
    /// The calling program has it open, on a system where even a look would drop its locks.
    OpenInHost,
    OpenForWriting,
    /// A connection has it open, perhaps only to read.
    OpenDatabase,
}

pub(super) fn usage_of(site: &Site<'_>, writers: &Writers, dir: BorrowedFd<'_>, path: &RelPath) -> Result<Usage> {
    if site.host_files.contains(dir, path.name()) {
        return Ok(Usage::OpenInHost);
    }
    let Some(file) = or_absent(open_file(dir, path.name()), path)? else { return Ok(Usage::Free) };
    let file = file.as_fd();
    let has_writer = writers.have(file);
    if sqlite::is_locked(file) || (has_writer && sqlite::is_database_file(file)) {
        return Ok(Usage::OpenDatabase);
    }
    let is_still_open = |_| {
        std::thread::sleep(Duration::from_millis(1));
        writers.have(file)
    };
    let is_open = has_writer && (looks_like_log(path) || (0..RETRIES).all(is_still_open));
    Ok(if is_open { Usage::OpenForWriting } else { Usage::Free })
}

pub(super) fn is_open_for_writing(site: &Site<'_>, writers: &Writers, path: &RelPath) -> Result<bool> {
    let Some(dir) = or_absent(open_below(site.root.as_fd(), &path.split().0), path)? else { return Ok(false) };
    Ok(usage_of(site, writers, dir.as_fd(), path)? != Usage::Free)
}

/// A lack of descriptors must never make a file look idle.
fn or_absent(opened: rustix::io::Result<OwnedFd>, path: &RelPath) -> Result<Option<OwnedFd>> {
    match opened {
        Err(errno) if is_exhaustion(errno) => Err(errno).context(|| format!("look at {path}")),
        opened => Ok(opened.ok()),
    }
}

/// The usage of each file that `deltas` replace or remove and that is not free, and of each running database's folder.
pub(super) fn find_in_use(site: &Site<'_>, writers: &Writers, deltas: &[Delta]) -> Result<Vec<(RelPath, Usage)>> {
    let mut by_folder: HashMap<RelPath, Vec<RelPath>> = HashMap::new();
    for delta in deltas.iter().filter(|delta| !delta.path.is_root()) {
        let files = by_folder.entry(delta.path.split().0).or_default();
        files.extend(delta.old.is_some_and(Node::is_file).then(|| delta.path.clone()));
        files.extend(owner_of(&delta.path));
    }
    for folder in by_folder.keys().flat_map(RelPath::ancestors).collect::<BTreeSet<_>>() {
        by_folder.entry(folder).or_default();
    }
    let mut folders: Vec<_> = by_folder.into_iter().map(|(folder, files)| (folder, files, Vec::new())).collect();
    site.pool.each(&mut folders, deltas.len() > 256, |(folder, files, found)| {
        let Some(dir) = or_absent(open_below(site.root.as_fd(), folder), folder)? else { return Ok(()) };
        if !folder.is_root() && runs_a_database(site, writers, dir.as_fd(), folder)? {
            found.push((folder.clone(), Usage::OpenForWriting));
            return Ok(());
        }
        for path in files.drain(..) {
            let usage = usage_of(site, writers, dir.as_fd(), &path)?;
            found.extend((usage != Usage::Free).then_some((path, usage)));
        }
        Ok(())
    })?;
    Ok(folders.into_iter().flat_map(|(_, _, found)| found).collect())
}

fn runs_a_database(site: &Site<'_>, writers: &Writers, dir: BorrowedFd<'_>, folder: &RelPath) -> Result<bool> {
    for lock in FOLDER_LOCKS {
        if usage_of(site, writers, dir, &folder.join(lock))? != Usage::Free {
            return Ok(true);
        }
    }
    Ok(statat(dir, POSTGRES_MARK, AtFlags::SYMLINK_NOFOLLOW).is_ok())
}

/// The other parts of each database that has a part `held` as it is, if `deltas` would change any of them.
pub(super) fn parts_to_keep(site: &Site<'_>, deltas: &[Delta], held: &Kept) -> Kept {
    let exists = |path: &RelPath| {
        open_below(site.root.as_fd(), &path.split().0)
            .and_then(|dir| statat(dir, path.name(), AtFlags::SYMLINK_NOFOLLOW))
            .is_ok()
    };
    let mut kept = Kept::new();
    for delta in deltas.iter().take_while(|_| !held.is_empty()) {
        let is_database = may_be_database(delta.old) || may_be_database(delta.new);
        let Some(database) = owner_of(&delta.path).or(is_database.then(|| delta.path.clone())) else { continue };
        let mut parts = parts_of(&database);
        if let Some(&reason) = parts.iter().find_map(|part| held.get(part).filter(|_| exists(part))) {
            parts.retain(|part| *part == delta.path || exists(part));
            kept.extend(parts.into_iter().map(|part| (part, reason)));
        }
    }
    kept
}
