//! Brings the model up to date with `stat`: everywhere, or only where hints point. Reads no file's content.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use itertools::{EitherOrBoth, Itertools};
use rustix::fs::{AtFlags, FileType, Stat, fstat, statat};
use rustix::io::Errno;

use super::hints::Hint;
use super::model::{Content, Dir, Entry, Leaf, Nature, State};
use super::read::stamp_side_files;
use super::rules::{CACHE_TAG, Rules, has_cache_tag};
use super::stamp::{Stamp, now};
use super::watcher::Watcher;
use super::{STAGING_PREFIX, unreadable};
use crate::api::error::Result;
use crate::path::RelPath;
use crate::progress::Progress;
use crate::sqlite;
use crate::sys::{FileSystem, HostFiles, Identity, Pool, identity, list_names, open_dir, open_on_the_way};
use crate::tree::{MAX_DEPTH, Omission, Selection};

/// Fewer paths than this take less time than waking the other threads.
const WORTH_THREADS: u64 = 1_000;

pub(super) struct Walk<'a> {
    pub rules: &'a Rules,
    /// Whether what the model holds was let in under other rules.
    pub rules_changed: bool,
    pub internal: &'a [Identity],
    pub host_files: &'a HostFiles,
    pub watcher: Option<&'a Watcher>,
    pub pool: &'a Pool,
    pub progress: &'a Progress,
    /// Set on meeting a hard link whose other names the model may not know.
    pub met_new_link: AtomicBool,
}

/// Where the walk is, and how it goes on from there.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub dir: BorrowedFd<'a>,
    pub path: &'a RelPath,
    pub focus: &'a Selection,
    pub hint: Option<&'a Hint>,
    /// Look at every path, and not only the hinted ones.
    pub full: bool,
    pub rewatch: bool,
    /// Inside a folder that is open only for its forced paths: why the others are left out.
    pub closed: Option<Omission>,
    pub device: u64,
    pub file_system: FileSystem,
    pub depth: usize,
}

impl Walk<'_> {
    /// The outer error stops the walk. The inner says why this folder is left out.
    pub fn visit_dir(&self, mut place: Place<'_>, stat: &Stat, dir: &mut Dir) -> Result<Result<(), Omission>> {
        let stamp = Stamp::of(stat);
        let is_new = stamp.inode != dir.stamp.inode;
        place.rewatch |= is_new || place.hint.is_some_and(|hint| hint.replaced);
        place.full |= place.rewatch || stamp.meta() != dir.stamp.meta();
        if let Some(watcher) = self.watcher.filter(|watcher| place.rewatch || dir.watched != watcher.generation) {
            watcher.watch(place.dir, place.path, place.file_system);
            (dir.watched, place.full) = (watcher.generation, true);
        }
        if stamp != dir.stamp {
            (dir.stamp, dir.listed, dir.cached) = (stamp, false, false);
        }
        dir.file_system = place.file_system;
        if let Selection::Some(names) = place.focus {
            adopt_names(dir, names.keys().map(|name| name[..].into()).collect());
            dir.cached &= !std::mem::take(&mut dir.listed);
        } else if place.full && !(dir.listed && place.file_system == FileSystem::Local) {
            let listed_at = now();
            match list_names(place.dir) {
                Ok(names) => adopt_names(dir, names),
                Err(errno) => return unreadable(errno, place.path).map(Err),
            }
            let listed = !stamp.is_racy(listed_at, place.file_system);
            dir.cached &= dir.listed == listed;
            dir.listed = listed;
        } else if let Some(hint) = place.hint.filter(|_| !place.full) {
            add_names(dir, hint);
        }
        if place.depth > 0
            && place.focus.is_all()
            && dir.position(CACHE_TAG).is_ok()
            && self.is_cache(place.dir, place.path)
        {
            if !place.hint.is_some_and(|hint| hint.forced) {
                return Ok(Err(Omission::Cache));
            }
            place.closed.get_or_insert(Omission::Cache);
        }
        let changed = AtomicBool::new(false);
        let visit = |entry: &mut Entry| {
            if self.visit_entry(place, entry)? {
                entry.touched = true;
                changed.store(true, Relaxed);
            }
            Ok(())
        };
        if place.full {
            let paths = dir.totals.paths.max(dir.entries.len() as u64);
            let unknown = is_new && (place.depth == 0 || paths > 32);
            self.pool.each(
                &mut dir.entries,
                paths > WORTH_THREADS || unknown || rayon::current_thread_index().is_some(),
                visit,
            )?;
        } else if dir.totals.polled > 0 {
            let due = |entry: &Entry| {
                entry.state.polled() > 0 || place.hint.is_some_and(|hint| hint.children.contains_key(&entry.name))
            };
            self.pool.each(
                &mut dir.entries,
                dir.totals.polled > WORTH_THREADS || rayon::current_thread_index().is_some(),
                |entry| {
                    if due(entry) { visit(entry) } else { Ok(()) }
                },
            )?;
        } else {
            for name in place.hint.iter().flat_map(|hint| hint.children.keys()) {
                dir.position(name).map_or(Ok(()), |at| visit(&mut dir.entries[at]))?;
            }
        }
        if changed.into_inner() {
            dir.mark_changed();
        }
        dir.settle();
        self.progress.advance(dir.entries.len() as u64).map(Ok)
    }

    /// Returns whether the entry changed.
    fn visit_entry(&self, parent: Place<'_>, entry: &mut Entry) -> Result<bool> {
        let hint = parent.hint.and_then(|hint| hint.children.get(&entry.name));
        // Nearly every entry of a full walk ends here.
        if let State::Leaf(Leaf { stamp, content: Content::Known { racy: false, nature: Nature::Plain, .. } }) =
            &entry.state
            && self.is_vetted(parent, hint)
            && statat(parent.dir, &*entry.name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|stat| Stamp::of(&stat) == *stamp)
        {
            return Ok(false);
        }
        let before = (entry.state.node(), matches!(entry.state, State::Dir(_)));
        let path = || parent.path.join(&entry.name);
        let mut restamped = false;
        let state = match self.look(parent, hint, &entry.name, &mut entry.state, &mut restamped)? {
            Ok(()) => return Ok(restamped || entry.state.node() != before.0),
            Err(Some(reason)) => State::LeftOut(reason),
            Err(None) => State::Absent,
        };
        if let Some(watcher) = self.watcher.filter(|_| before.1 || matches!(entry.state, State::Dir(_))) {
            watcher.unwatch(&path());
        }
        entry.state = state;
        Ok(before.1 || entry.state.node() != before.0)
    }

    /// Updates `state`, or says why the path is left out, or with `None` that it is gone.
    fn look(
        &self,
        parent: Place<'_>,
        hint: Option<&Hint>,
        name: &[u8],
        state: &mut State,
        restamped: &mut bool,
    ) -> Result<Result<(), Option<Omission>>> {
        let failed = |errno| match errno {
            Errno::NOENT => Ok(Err(None)),
            _ => unreadable(errno, &parent.path.join(name)).map(|reason| Err(Some(reason))),
        };
        let forced = hint.is_some_and(|hint| hint.forced);
        let vetted = self.is_vetted(parent, hint);
        let focus = parent.focus.child(name).unwrap_or(&Selection::All);
        let open_dir = |dir, name| if focus.is_all() { open_dir(dir, name) } else { open_on_the_way(dir, name) };
        // A known folder is opened at once, which saves a call.
        let mut opened = (vetted && matches!(state, State::Dir(_))).then(|| open_dir(parent.dir, name).ok()).flatten();
        let stat = match opened.as_ref().map_or_else(|| statat(parent.dir, name, AtFlags::SYMLINK_NOFOLLOW), fstat) {
            Ok(stat) => stat,
            Err(errno) => return failed(errno),
        };
        let stamp = Stamp::of(&stat);
        let is_dir = stamp.kind().is_dir();
        if stamp.kind().is_file() && self.is_side_file(parent.dir, name) {
            return Ok(Err(None));
        }
        let mut closed = parent.closed;
        if !(vetted && matches!((&*state, is_dir), (State::Dir(_), true) | (State::Leaf(_), false))) {
            if name.starts_with(STAGING_PREFIX.as_bytes()) {
                return Ok(Err(Some(Omission::Internal)));
            }
            if !self.rules.is_empty() && self.rules.ignores(&parent.path.join(name), is_dir) {
                closed.get_or_insert(Omission::Ignored);
            }
        }
        if closed.is_some() && !forced {
            return Ok(Err(closed));
        }
        match stamp.kind() {
            FileType::Directory => {}
            FileType::RegularFile | FileType::Symlink => {
                *restamped = self.restamp(parent.dir, name, state, &stat, hint);
                return Ok(Ok(()));
            }
            _ => return Ok(Err(Some(Omission::Special))),
        }
        let (fd, stat) = match opened.take().map_or_else(
            || open_dir(parent.dir, name).and_then(|fd| fstat(&fd).map(|stat| (fd, stat))),
            |fd| Ok((fd, stat)),
        ) {
            Ok(opened) => opened,
            Err(errno) => return failed(errno),
        };
        let (path, device) = (parent.path.join(name), identity(&stat).0);
        let file_system = if device == parent.device { parent.file_system } else { FileSystem::of(fd.as_fd()) };
        let was_cache = matches!(state, State::LeftOut(Omission::Cache));
        let obstacle = match file_system {
            // A host's settings can be asked for by name, though its state folder as a whole is left out.
            _ if focus.is_all() && self.internal.contains(&identity(&stat)) => Some(Omission::Internal),
            _ if parent.depth >= MAX_DEPTH => Some(Omission::TooDeep),
            _ if was_cache && !forced && focus.is_all() && self.is_cache(fd.as_fd(), &path) => Some(Omission::Cache),
            FileSystem::Kernel => Some(Omission::Special),
            _ => None,
        };
        if obstacle.is_some() {
            return Ok(Err(obstacle));
        }
        let mut dir = match std::mem::replace(state, State::Absent) {
            State::Dir(dir) => dir,
            _ => Dir::new(),
        };
        let place = Place {
            dir: fd.as_fd(),
            path: &path,
            focus,
            hint,
            closed,
            device,
            file_system,
            depth: parent.depth + 1,
            ..parent
        };
        let visited = self.visit_dir(place, &stat, &mut dir);
        *state = State::Dir(dir);
        Ok(visited?.map_err(Some))
    }

    /// Whether an entry that the model holds need not be put to the rules again.
    fn is_vetted(&self, parent: Place<'_>, hint: Option<&Hint>) -> bool {
        !self.rules_changed && hint.is_none() && parent.closed.is_none()
    }

    /// A database is read together with its side files, so they are no entries of their own.
    fn is_side_file(&self, dir: BorrowedFd<'_>, name: &[u8]) -> bool {
        sqlite::owner_of(name)
            .is_some_and(|database| !self.host_files.contains(dir, database) && sqlite::is_database_at(dir, database))
    }

    fn is_cache(&self, dir: BorrowedFd<'_>, path: &RelPath) -> bool {
        has_cache_tag(dir) && !self.rules.takes_back(path)
    }

    /// Marks a file or link unread unless its stamp vouches for what the model has. Returns whether it did.
    fn restamp(&self, dir: BorrowedFd<'_>, name: &[u8], state: &mut State, stat: &Stat, hint: Option<&Hint>) -> bool {
        let stamp = Stamp::of(stat);
        let old = if let State::Leaf(leaf) = state { Some(*leaf) } else { None };
        if stamp.links > 1 && old.is_none_or(|old| old.stamp.inode != stamp.inode || old.stamp.links < stamp.links) {
            self.met_new_link.store(true, Relaxed);
        }
        let weight = super::read::weight(stat);
        let (written, forced) = hint.map_or((false, false), |hint| (hint.written, hint.forced));
        let content = match old.map(|old| (old.stamp, old.content)) {
            Some((old, Content::Known { racy: false, nature, .. }))
                if old == stamp
                    && !written
                    && !matches!(nature, Nature::Database { side_files } if side_files != stamp_side_files(dir, name).0) =>
            {
                return false;
            }
            // A file that was too large and has only grown is not read again.
            Some((old, Content::TooLarge { room, .. }))
                if !forced && old.inode == stamp.inode && old.len <= stamp.len =>
            {
                if old == stamp {
                    return false;
                }
                Content::TooLarge { room, weight }
            }
            _ => Content::Unread { weight },
        };
        *state = State::Leaf(Leaf { stamp, content });
        true
    }
}

/// Makes `names` the folder's entries, keeping what is known of those that it had.
fn adopt_names(dir: &mut Dir, names: Vec<Box<[u8]>>) {
    if dir.entries.iter().map(|entry| &entry.name).eq(&names) {
        return;
    }
    let mut entries = Vec::with_capacity(names.len());
    let pairs = std::mem::take(&mut dir.entries).into_iter().merge_join_by(names, |entry, name| entry.name.cmp(name));
    entries.extend(pairs.filter_map(|pair| match pair {
        EitherOrBoth::Both(entry, _) => Some(entry),
        EitherOrBoth::Right(name) => Some(Entry::new(name, State::Absent)),
        EitherOrBoth::Left(_) => None,
    }));
    dir.entries = entries;
    dir.mark_changed();
}

fn add_names(dir: &mut Dir, hint: &Hint) {
    let unknown = hint.children.keys().filter(|name| dir.position(name).is_err());
    let added: Vec<Entry> = unknown.map(|name| Entry::new(name.clone(), State::Absent)).collect();
    if dir.entries.capacity() < dir.entries.len() + added.len() {
        // Doubling would waste much, and growing by one would copy the folder for each new file.
        dir.entries.reserve_exact(added.len() + dir.entries.len() / 16);
    }
    if added.len() > 4 {
        dir.entries.extend(added);
        // Two sorted stretches, which the stable sort merges in one pass.
        dir.entries.sort_by(|left, right| left.name.cmp(&right.name));
    } else {
        for entry in added {
            dir.entries.insert(dir.entries.partition_point(|other| other.name < entry.name), entry);
        }
    }
}
