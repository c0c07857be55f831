//! Carries out a plan: builds everything new under staging names, syncs it, and only then removes and renames.
//!
//! So a failure while building changes nothing, and after a power cut each path is either its old self or its new one.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustix::fs::{self, RenameFlags};
use rustix::io::Errno;

use super::build::{Builder, write_error};
use super::flush::Flush;
use super::plan::{FolderPlan, Step};
use super::remove::{Look, make_writable, remove_built, remove_litter, remove_side_files};
use super::times::Times;
use super::{Kept, git};
use crate::api::Reason;
use crate::api::error::{Context, Error, ErrorCode, Result};
use crate::path::RelPath;
use crate::progress::Phase;
use crate::scan::{Scanner, Site, open_below};
use crate::sys::Writers;
use crate::tree::{Delta, Forest, Node};

pub(crate) struct Apply<'a> {
    pub(super) site: &'a Site<'a>,
    pub(super) forest: &'a Forest<'a>,
    pub(super) scanner: &'a Scanner,
    pub(super) writers: &'a Writers,
    deltas: &'a [Delta],
    prefix: &'a str,
    staged_count: AtomicU64,
    outcome: Mutex<Outcome>,
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// Paths that someone else changed, opened or mounted on meanwhile.
    pub kept: Kept,
    /// What could not be written. The rest was, unless `touched` is false.
    pub failures: Vec<Error>,
    pub touched: bool,
    has_missing_objects: bool,
    has_unmoved_refs: bool,
}

/// Git's objects arrive before any ref can name them, and go only after the refs, so that a repository is sound
/// wherever the restore stops.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    AddObjects,
    Files,
    RemoveObjects,
}

impl Round {
    fn of(folder: &RelPath, step: &Step) -> Self {
        match (git::is_inside_repository(folder) && git::is_object_store(&folder.join(&step.name)), step.new) {
            (false, _) => Self::Files,
            (true, Some(_)) => Self::AddObjects,
            (true, None) => Self::RemoveObjects,
        }
    }
}

impl<'a> Apply<'a> {
    /// `deltas` are the plan's changes, and `prefix` starts every staging name.
    pub fn new(
        site: &'a Site<'a>,
        forest: &'a Forest<'a>,
        scanner: &'a Scanner,
        writers: &'a Writers,
        deltas: &'a [Delta],
        prefix: &'a str,
    ) -> Self {
        Self {
            site,
            forest,
            scanner,
            writers,
            deltas,
            prefix,
            staged_count: AtomicU64::new(0),
            outcome: Mutex::default(),
        }
    }

    /// `wanted` is the tree that the plan leads to.
    pub fn run(self, mut plan: Vec<FolderPlan>, wanted: Node) -> Outcome {
        if let Err(error) = self.carry_out(&mut plan, &Times::for_tree(self.forest, wanted)) {
            remove_litter(self.site.root.as_fd(), &plan, self.prefix);
            self.outcome.lock().failures.insert(0, error);
        }
        self.outcome.into_inner()
    }

    fn carry_out(&self, plan: &mut [FolderPlan], times: &Times<'_>) -> Result<()> {
        let Site { pool, progress, .. } = *self.site;
        progress.begin(Phase::Restoring, self.bytes(|delta| delta.new));
        let flush = Flush::new(self.deltas.len());
        let builder = Builder { forest: self.forest, pool, progress, flush: &flush, parallel: self.parallel(), times };
        match flush.overlap(|| self.stage(plan, &builder)) {
            Err(error) if error.is_disk_full() => {
                // Descriptors of removed files would hold on to their space.
                let _ = flush.wait();
                self.make_room(plan, error)?;
                self.stage(plan, &builder)?;
            }
            staged => staged?,
        }
        let syncing = || "sync the workspace";
        flush.wait().context(syncing)?;
        self.outcome.lock().touched = true;
        self.swap_all(plan, Round::AddObjects)?;
        // No ref may move unless the objects are there.
        if let Outcome { has_missing_objects: true, failures, .. } = &mut *self.outcome.lock()
            && let Some(failure) = failures.pop()
        {
            return Err(failure);
        }
        self.swap_all(plan, Round::Files)?;
        // A ref that had to stay may name any of them.
        if !self.outcome.lock().has_unmoved_refs {
            self.swap_all(plan, Round::RemoveObjects)?;
        }
        // Inner folders first, while the outer ones still let us in.
        for folder in plan.iter().rev() {
            progress.step();
            if let Some(Err(cause)) = self.open(&folder.path).map(|dir| builder.finish(dir, folder.new)) {
                self.outcome.lock().failures.push(write_error(&folder.path, cause));
            }
        }
        flush.wait().context(syncing)
    }

    fn stage(&self, plan: &mut [FolderPlan], builder: &Builder<'_>) -> Result<()> {
        self.each_folder(plan, |dir, FolderPlan { path, steps, .. }| {
            self.site.pool.each_uneven(steps, self.parallel(), |step| {
                let Some(node) = step.new else { return Ok(()) };
                let name = self.staging_name();
                let replaces = matches!(step.old, Some(Node::File(..))).then_some(&step.name[..]);
                step.staged = None;
                match builder.build(dir.as_fd(), name.as_bytes(), &path.join(&step.name), node, replaces) {
                    Ok(()) => step.staged = Some(name),
                    // One folder that we may not write to does not hold up the others.
                    Err(error) if error.code() == ErrorCode::Io && !error.is_disk_full() => {
                        remove_built(dir.as_fd(), name.as_bytes());
                        self.note_failure(&path.join(&step.name), error);
                    }
                    Err(error) => return Err(error),
                }
                Ok(())
            })
        })
    }

    /// On a full disk, removes first what would have been replaced, if that frees enough. All of it is saved.
    fn make_room(&self, plan: &mut [FolderPlan], full: Error) -> Result<()> {
        remove_litter(self.site.root.as_fd(), plan, self.prefix);
        let free = crate::sys::disk_space(self.site.path).map_or(0, |space| space.0);
        if free.saturating_add(self.bytes(|delta| delta.old)) < self.bytes(|delta| delta.new) {
            return Err(full);
        }
        self.outcome.lock().touched = true;
        self.each_folder(plan, |dir, FolderPlan { path, steps, .. }| {
            for step in steps {
                if let Some(old) = step.old.take()
                    && !self.remove(dir.as_fd(), dir.as_fd(), &path.join(&step.name), old)?
                {
                    (step.new, step.staged) = (None, None);
                }
            }
            Ok(())
        })
    }

    fn swap_all(&self, plan: &mut [FolderPlan], round: Round) -> Result<()> {
        self.site.pool.each_uneven(plan, self.parallel(), |folder| {
            let due = folder.steps.iter().filter(|step| Round::of(&folder.path, step) == round);
            let (mut removals, mut others): (Vec<_>, Vec<_>) = due.partition(|step| step.new.is_none());
            let Some(dir) = (removals.len() + others.len() > 0).then(|| self.open(&folder.path)).flatten() else {
                return Ok(());
            };
            make_writable(&dir, folder.old);
            // Removals first: where case is ignored, an old name can be in a new one's way.
            for steps in [&mut removals, &mut others] {
                self.site.pool.each(steps, self.parallel(), |step| self.swap(dir.as_fd(), &folder.path, step))?;
            }
            // The order of the rounds has to outlast a power cut too. Some file systems cannot sync a folder.
            if round == Round::AddObjects {
                let _ = fs::fsync(&dir);
            }
            Ok(())
        })
    }

    fn swap(&self, dir: BorrowedFd<'_>, folder: &RelPath, step: &Step) -> Result<()> {
        let (name, path) = (&step.name[..], folder.join(&step.name));
        let Some(staged) = &step.staged else {
            return step
                .old
                .filter(|_| step.new.is_none())
                .map_or(Ok(()), |old| self.remove(dir, dir, &path, old).map(drop));
        };
        let look =
            match step.old {
                Some(old) if old.is_dir() || step.new.is_some_and(Node::is_dir) => {
                    if self.remove(dir, dir, &path, old)? { Look::Gone } else { Look::MustStay }
                }
                Some(old) => self.last_look(dir, &path, old)?,
                None => Look::Gone,
            };
        self.site.progress.step();
        let is_in_place = match look {
            Look::MustStay => false,
            Look::Gone => self.note(&path, rename_to_free_name(dir, staged, name)),
            Look::AsSaved => self.note(&path, fs::renameat(dir, staged, dir, name)),
            // SQLite would lay the log over whatever file has the database's name.
            Look::DatabaseAsSaved => {
                self.note(&path, remove_side_files(dir, name).and_then(|()| fs::renameat(dir, staged, dir, name)))
            }
        };
        if !is_in_place {
            remove_built(dir, staged.as_bytes());
        }
        Ok(())
    }

    fn each_folder(
        &self,
        plan: &mut [FolderPlan],
        job: impl Fn(&OwnedFd, &mut FolderPlan) -> Result<()> + Sync,
    ) -> Result<()> {
        self.site.pool.each_uneven(plan, self.parallel(), |folder| {
            let Some(dir) = self.open(&folder.path) else { return Ok(()) };
            make_writable(&dir, folder.old);
            job(&dir, folder)
        })
    }

    fn open(&self, folder: &RelPath) -> Option<OwnedFd> {
        open_below(self.site.root.as_fd(), folder).map_err(|errno| self.note(folder, Err(errno))).ok()
    }

    /// Records why a step failed. Returns whether it worked.
    pub(super) fn note(&self, path: &RelPath, step: Result<(), Errno>) -> bool {
        match step {
            Ok(()) => return true,
            Err(Errno::EXIST | Errno::NOENT | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP) => {
                self.note_kept(path, Reason::Changed)
            }
            Err(Errno::BUSY) => self.note_kept(path, Reason::Mounted),
            Err(errno) => self.note_failure(path, write_error(path, errno)),
        }
        false
    }

    pub(super) fn note_kept(&self, path: &RelPath, reason: Reason) {
        let outcome = &mut *self.outcome.lock();
        outcome.has_unmoved_refs |= git::is_inside_repository(path);
        outcome.kept.entry(path.clone()).or_insert(reason);
    }

    fn note_failure(&self, path: &RelPath, error: Error) {
        let outcome = &mut *self.outcome.lock();
        outcome.has_unmoved_refs |= git::is_inside_repository(path);
        outcome.has_missing_objects |= git::is_inside_repository(path) && git::is_object_store(path);
        outcome.failures.push(error);
    }

    /// A name that nothing in the workspace has, and that is cleared away after a crash.
    pub(super) fn staging_name(&self) -> String {
        format!("{}{}", self.prefix, self.staged_count.fetch_add(1, Relaxed))
    }

    pub(super) fn parallel(&self) -> bool {
        self.deltas.len() > 32
    }

    fn bytes(&self, side: impl Fn(&Delta) -> Option<Node>) -> u64 {
        self.deltas.iter().filter_map(|delta| side(delta)?.content()).fold(0, |sum, blob| sum.saturating_add(blob.len))
    }
}

/// Refuses to replace what someone has just created.
fn rename_to_free_name(dir: BorrowedFd<'_>, from: &str, to: &[u8]) -> Result<(), Errno> {
    match fs::renameat_with(dir, from, dir, to, RenameFlags::NOREPLACE) {
        // Network file systems lack the flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match fs::statat(dir, to, fs::AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => fs::renameat(dir, from, dir, to),
            _ => Err(Errno::EXIST),
        },
        renamed => renamed,
    }
}
