//! The handle that callers hold. Each method runs on its worker, in a session under the store's lock.

mod catalog;
pub(crate) mod checkpoint;
pub(crate) mod compare;
mod describe;
mod engine;
pub(crate) mod extract;
mod gc;
mod input;
mod lineage;
mod notes;
mod path_filter;
mod pending;
pub(crate) mod retention;
pub(crate) mod series;
pub(crate) mod status;
mod stores;
#[cfg(test)]
mod tests;
mod verify;
pub(crate) mod versions;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) use catalog::{Catalog, Entry, GitRewind, Kind, RestoreKind, RestoreRecord};
pub(crate) use checkpoint::{Captured, DISK_RESERVE, Save, Scan};
pub(crate) use describe::OmittedLists;
pub(crate) use engine::Labels;
pub(crate) use engine::LockedWorkspace;
pub(crate) use input::canonical;
pub(crate) use lineage::Lineage;
pub(crate) use notes::OF_SNAPSHOTS;
pub(crate) use pending::{PendingRestore, RequestKey};
pub(crate) use series::Link;
pub use stores::KnownWorkspaces;

use self::engine::{Engine, Place};
use crate::api::error::{Context, Error, ErrorCode, Result};
use crate::api::{Change, Removal, Restore, Snapshot, Status, Verified};
use crate::api::{
    CheckpointOptions, DiffOptions, LogOptions, Options, Page, PathInfo, RedoOptions, RollbackOptions, UndoOptions,
    Version,
};
use crate::config::{Keep, Setting, Settings, update_settings};
use crate::progress::Progress;
use crate::restore::{self, Unsaved};
use crate::store::{Disk, Durability, Folder, Piece, StoreFolder};
use crate::sys::{Pending, Reply, Worker};

/// The root of the one store for all paths that lie in no workspace. A snapshot of it holds each path that an agent's
/// step has named, as it was last seen, and says nothing of any other.
pub(crate) const LOOSE_ROOT: &str = "/";

/// A handle on one workspace. Clones share it, any thread may call it, and calls run in turn.
///
/// Keep it open: from its second checkpoint on, the cost follows what changed and not the size of the tree.
#[derive(Clone)]
pub struct Workspace(Arc<Handle>);

struct Handle {
    place: Arc<Place>,
    worker: Worker<Engine>,
    closed: AtomicBool,
}

impl Workspace {
    /// Checks the path and creates nothing. A missing folder is `not_found` unless it has a store.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, Options::from_env()?)
    }

    pub fn open_with(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        Self::open_on(path.as_ref(), options, |folder| Arc::new(Folder(folder.into())))
    }

    fn open_on(path: &Path, options: Options, disk: impl FnOnce(&Path) -> Arc<dyn Disk>) -> Result<Self> {
        let root = input::canonical(path)?;
        input::check_workspace(&root, &options.home)?;
        Self::at(root, options, disk)
    }

    /// The store of loose paths, whether or not it exists yet.
    pub(crate) fn open_loose(options: Options) -> Result<Self> {
        Self::at(LOOSE_ROOT.into(), options, |folder| Arc::new(Folder(folder.into())))
    }

    pub(crate) fn is_loose(&self) -> bool {
        self.0.place.is_loose()
    }

    fn at(root: PathBuf, options: Options, disk: impl FnOnce(&Path) -> Arc<dyn Disk>) -> Result<Self> {
        let folder = StoreFolder(std::path::absolute(options.home.store_dir(&root)).context(|| "find the store")?);
        let disk = disk(&folder.0);
        let place = Arc::new(Place { root, options, folder, disk, progress: Arc::default() });
        let shared = place.clone();
        let worker = Worker::new(place.options.portable, move |descriptors| Engine::new(shared.clone(), descriptors));
        Ok(Self(Arc::new(Handle { place, worker, closed: AtomicBool::new(false) })))
    }

    /// The canonical path.
    pub fn path(&self) -> &Path {
        &self.0.place.root
    }

    pub fn progress(&self) -> Arc<Progress> {
        self.0.place.progress.clone()
    }

    /// Puts `job` at the end of the handle's queue, and returns at once. The calls that it makes on the handle run
    /// with no other in between.
    ///
    /// It runs on the handle's own thread, which has none of the program's file descriptors, so it must use none.
    pub fn enqueue<T: Send + 'static>(&self, job: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Pending<T> {
        let workspace = self.clone();
        self.0.worker.submit(Some(self.progress()), move || job(&workspace))
    }

    /// As `enqueue`, for a job that may leave it to another thread to answer.
    pub(crate) fn enqueue_deferred<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self, Reply<T>) + Send + 'static,
    ) -> Pending<T> {
        let workspace = self.clone();
        self.0.worker.submit_deferred(Some(self.progress()), move |reply| job(&workspace, reply))
    }

    /// Whether nothing else holds this handle, not even a call in its queue.
    pub(crate) fn is_idle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// Creates the store, empty, if there is none. Returns whether it did.
    pub fn init(&self) -> Result<bool> {
        self.with_session(|session| {
            let is_new = !session.catalog.is_initialized()?;
            session.catalog.update_summary(|summary| summary.initialized = true)?;
            session.catalog.store.commit(Durability::Synced).map(|()| is_new)
        })
    }

    /// Saves the workspace. `None` if `if_changed` found nothing to save.
    pub fn checkpoint(&self, options: CheckpointOptions) -> Result<Option<Snapshot>> {
        let CheckpointOptions { id, message, metadata, pin, if_changed } = options;
        // Other agents' hooks mark the user's own edits in this way, so that `undo` passes over them.
        let kind = match metadata.as_ref().and_then(|metadata| metadata.get("event")?.as_str()) {
            Some("session_start") => Kind::SessionStart,
            Some("turn_start") => Kind::TurnStart,
            Some("turn_end") => Kind::TurnEnd,
            _ => Kind::Named,
        };
        let save = Save { if_changed: if_changed && id.is_none(), id, message, metadata, pin, kind, ..Save::default() };
        save.check()?;
        self.with_session(|session| {
            let saved = checkpoint::save(session, save)?;
            // Whatever made the last automatic snapshot fail is over.
            session.catalog.set_warning(None)?;
            saved.map(|entry| session.catalog.describe(entry)).transpose()
        })
    }

    /// Oldest first.
    pub fn list(&self) -> Result<Vec<Snapshot>> {
        self.list_page(Page::default())
    }

    /// Oldest first within the page.
    pub fn list_page(&self, page: Page) -> Result<Vec<Snapshot>> {
        let list = move |session: &mut LockedWorkspace<'_>| {
            let (catalog, mut omitted) = (&*session.catalog, OmittedLists::default());
            let entries = catalog.listed(session.window(&page)?).take(page.limit.unwrap_or(usize::MAX));
            let snapshots: Vec<Snapshot> =
                entries.map(|entry| omitted.describe(catalog, entry?)).collect::<Result<_>>()?;
            Ok(snapshots.into_iter().rev().collect())
        };
        self.with_existing(list).map(Option::unwrap_or_default)
    }

    /// Each change to a file, or to anything in a folder, newest first. Deleted paths have a history too.
    pub fn log(&self, path: impl AsRef<Path>, options: LogOptions) -> Result<Vec<Version>> {
        let (relative, path) = (self.0.place.relative(path.as_ref())?, path.as_ref().to_owned());
        self.with_existing(move |session| versions::log(session, &path, &options))?
            .ok_or(Error::NeverSaved { path: relative })
    }

    /// What a snapshot has in one folder.
    pub fn ls(&self, snapshot: &str, path: impl AsRef<Path>) -> Result<Vec<PathInfo>> {
        let path = path.as_ref().to_owned();
        self.with_entry(snapshot, move |session, entry| versions::ls(session, &entry, &path))
    }

    /// By id, by unique prefix, or as `@WHEN`, like every snapshot that a method takes.
    pub fn snapshot(&self, snapshot: &str) -> Result<Snapshot> {
        self.with_entry(snapshot, |session, entry| session.catalog.describe(entry))
    }

    /// 1 is head, 2 its parent.
    pub fn ancestor(&self, n: u64) -> Result<Snapshot> {
        if n == 0 {
            return Err(ErrorCode::Invalid.error("ancestors count from 1, which is head"));
        }
        let found = self.with_existing(move |session| {
            let mut entry = session.catalog.head()?;
            let mut left = n - 1;
            while left > 0 {
                let Some((parent, _)) = entry.take().and_then(|entry| entry.parent) else { break };
                entry = session.catalog.entry_at(parent)?;
                left -= u64::from(entry.as_ref().is_none_or(Entry::is_listed));
            }
            entry.map(|entry| session.catalog.describe(entry)).transpose()
        })?;
        let missing =
            || format!("head's line has no snapshot number {n}: it is too short, or that one was deleted; give an id");
        found.flatten().ok_or_else(|| ErrorCode::NotFound.error(missing()))
    }

    /// With no `new`, against the workspace as it is.
    pub fn diff(&self, old: &str, new: Option<&str>, options: DiffOptions) -> Result<Vec<Change>> {
        let new = new.map(str::to_owned);
        self.with_entry(old, move |session, old| {
            let new = new.map(|name| session.resolve(&name)).transpose()?;
            compare::diff(session, &old, new.as_ref(), &options)
        })
    }

    /// What one snapshot changed, which is what `undo` reverses.
    pub fn changes(&self, snapshot: &str, options: DiffOptions) -> Result<Vec<Change>> {
        self.with_entry(snapshot, move |session, entry| {
            compare::changes(session, &series::parts_of(session.catalog, &entry)?, &options)
        })
    }

    /// Makes the workspace, or the chosen paths, as `target` has them. The present state is saved first.
    pub fn rollback(&self, target: &str, options: RollbackOptions) -> Result<Restore> {
        self.with_entry(target, move |session, target| restore::rollback(session, &target, &options))
    }

    /// Reverses what one snapshot changed, and merges that with later work. By default it takes the latest turn or
    /// named checkpoint that is not undone yet.
    pub fn undo(&self, snapshot: Option<&str>, options: UndoOptions) -> Result<Restore> {
        match snapshot {
            Some(name) => self.with_entry(name, move |session, entry| {
                restore::undo(session, series::parts_of(session.catalog, &entry)?, &options)
            }),
            None => self
                .with_existing(move |session| restore::undo_latest(session, Unsaved::AreLaterWork, &options))?
                .ok_or(Error::NothingToUndo),
        }
    }

    /// Takes back the latest undo or rollback, and merges that with later work. Called again, it takes back the one
    /// before.
    pub fn redo(&self, options: RedoOptions) -> Result<Restore> {
        self.with_existing(move |session| restore::redo(session, &|_| true, &options))?.ok_or(Error::NothingToRedo)
    }

    /// A file's bytes, or a symlink's target. Above 1 GiB it is `refused`.
    pub fn read(&self, snapshot: &str, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = path.as_ref().to_owned();
        self.with_entry(snapshot, move |session, entry| extract::read(session, &entry, &path))
    }

    /// Streams a file of any size into `out`, on the caller's thread. A slow reader never holds the store's lock.
    pub fn read_into(&self, snapshot: &str, path: impl AsRef<Path>, out: &mut dyn Write) -> Result<()> {
        let path = path.as_ref().to_owned();
        let (seq, pieces) = self.with_entry(snapshot, move |session, entry| {
            Ok((entry.seq, session.catalog.store.pieces(extract::find_file(session, &entry, &path)?)?))
        })?;
        for piece in pieces {
            let written = match piece {
                Piece::Zeros(count) => io::copy(&mut io::repeat(0).take(count), out).map(drop),
                Piece::Data(id) => {
                    // The snapshot may have been deleted while the reader kept us waiting, which is no damage.
                    let read = move |session: &mut LockedWorkspace<'_>| match session.catalog.store.get(id) {
                        Err(Error::Damaged) if session.catalog.entry_at(seq)?.is_none() => Ok(None),
                        bytes => bytes.map(Some),
                    };
                    out.write_all(
                        &self.with_existing(read)?.flatten().ok_or_else(|| catalog::no_such_snapshot(snapshot))?,
                    )
                }
            };
            written.context(|| "write the file out")?;
        }
        Ok(())
    }

    /// Copies a snapshot into a new or empty folder.
    pub fn export(&self, snapshot: &str, destination: impl AsRef<Path>) -> Result<()> {
        let destination = input::canonical(destination.as_ref())?;
        self.with_entry(snapshot, move |session, entry| extract::export(session, &entry, &destination))
    }

    pub fn pin(&self, snapshot: &str, pinned: bool) -> Result<Snapshot> {
        self.with_entry(snapshot, move |session, entry| {
            retention::pin(session, entry, pinned).and_then(|entry| session.catalog.describe(entry))
        })
    }

    /// Full ids only; all or none. A pinned snapshot needs `force`.
    pub fn delete(&self, ids: &[String], force: bool) -> Result<Removal> {
        let owned = ids.to_vec();
        let removal = self.with_existing(move |session| retention::delete(session, &owned, force))?;
        removal.ok_or_else(|| catalog::no_such_snapshot(ids.first().map_or("", String::as_str)))
    }

    /// Pinned snapshots stay unless `force`.
    pub fn delete_all(&self, force: bool) -> Result<Removal> {
        self.with_existing(move |session| retention::delete_all(session, force)).map(Option::unwrap_or_default)
    }

    /// With no `keep`, applies the configured rules, if any. Either way it gives space back.
    pub fn cleanup(&self, keep: Option<Keep>) -> Result<Removal> {
        self.with_existing(move |session| retention::cleanup(session, keep)).map(Option::unwrap_or_default)
    }

    pub fn status(&self) -> Result<Status> {
        self.on_worker(|engine| match engine.run(false, |session| status::status(session))? {
            Some(status) => Ok(status),
            None => status::bare_status(&engine.place, &engine.scanner),
        })
    }

    /// Reads every stored byte. Damage is `corrupt`, and names the snapshots and paths hit.
    pub fn verify(&self) -> Result<Verified> {
        self.with_existing(|session| verify::verify(session)).map(Option::unwrap_or_default)
    }

    pub fn settings(&self) -> Result<Settings> {
        self.on_worker(|engine| engine.place.settings())
    }

    /// Changes this workspace's own config, and returns the settings now in force.
    pub fn configure(&self, changes: &[Setting]) -> Result<Settings> {
        let changes = changes.to_vec();
        self.with_session(move |session| {
            update_settings(&session.place.config_file(), &changes)?;
            session.place.settings()
        })
    }

    /// Waits for running calls, saves caches and frees the watcher. Later calls are `invalid`.
    pub fn close(&self) {
        if !self.0.closed.swap(true, Relaxed) {
            self.0.worker.release();
        }
    }

    /// As `close`, but a later call opens all again.
    pub(crate) fn release(&self) {
        self.0.worker.release();
    }

    /// Runs `job` as one step that no other thread or process can come between. Creates the store if need be.
    pub(crate) fn with_session<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut LockedWorkspace<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.on_worker(|engine| {
            engine.run(true, job)?.ok_or_else(|| ErrorCode::Internal.error("the store was not created"))
        })
    }

    /// As `with_session`, but `None` if there is no store.
    pub(crate) fn with_existing<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut LockedWorkspace<'_>) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        self.on_worker(|engine| engine.run(false, job))
    }

    fn with_entry<T: Send + 'static>(
        &self,
        name: &str,
        job: impl FnOnce(&mut LockedWorkspace<'_>, Entry) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let owned = name.to_owned();
        let outcome =
            self.with_existing(move |session| session.resolve(&owned).and_then(|entry| job(session, entry)))?;
        outcome.ok_or_else(|| catalog::no_such_snapshot(name))
    }

    fn on_worker<T: Send + 'static>(&self, job: impl FnOnce(&mut Engine) -> Result<T> + Send + 'static) -> Result<T> {
        if self.0.closed.load(Relaxed) {
            return Err(ErrorCode::Invalid.error("this handle is closed; open the workspace again"));
        }
        self.0.worker.call(job)
    }
}
