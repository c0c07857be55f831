//! What a handle keeps on its worker, and the session through which one call uses it under the store's lock.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::collect::Collection;
use super::options::Options;
use crate::config::Settings;
use crate::error::{Context, Error, ErrorCode, Result};
use crate::progress::Progress;
use crate::report::Metadata;
use crate::scan::{Scanner, Site};
use crate::store::{Disk, Durability, Store, StoreFolder};
use crate::sys::{Descriptors, HostFiles, Pool, Resident, identity};

/// Background work waits for a lull, so that it seldom delays a call.
const LULL: Duration = Duration::from_millis(20);
const CACHE_DELAY: Duration = Duration::from_secs(1);

/// What never changes about a handle.
pub(crate) struct Place {
    pub root: PathBuf,
    pub options: Options,
    pub folder: StoreFolder,
    pub disk: Arc<dyn Disk>,
    pub progress: Arc<Progress>,
}

pub(super) struct Engine {
    pub place: Arc<Place>,
    descriptors: Descriptors,
    store: Option<Store>,
    pub scanner: Scanner,
    pool: Pool,
    collection: Option<Collection>,
    /// Whether another handle's write has ever cut a collection short.
    interrupted: bool,
    /// Set when background work failed or found the store taken. The next call clears it.
    resting: bool,
}

/// One turn at the store. Nobody else reads or writes it meanwhile.
pub(crate) struct Session<'a> {
    pub(crate) place: &'a Place,
    /// Added to the metadata of the snapshots that restores make.
    pub(crate) context: Metadata,
    /// How many hex digits a generated id has, up to 16.
    pub(crate) id_len: usize,
    pub(crate) store: &'a mut Store,
    pub(crate) scanner: &'a mut Scanner,
    pub(crate) pool: &'a Pool,
    pub(super) collection: &'a mut Option<Collection>,
    /// Whether background work can be counted on to finish.
    pub(super) has_idle_time: bool,
    descriptors: Descriptors,
}

impl Place {
    pub fn config_file(&self) -> PathBuf {
        self.folder.0.join("config.toml")
    }

    /// Read at every call, so that an edit is in force at once.
    pub fn settings(&self) -> Result<Settings> {
        Settings::load(self.options.home.config_files().chain([self.config_file().as_path()]))
    }
}

impl Engine {
    pub fn new(place: Arc<Place>, descriptors: Descriptors) -> Self {
        let never_watch = match &place.options {
            Options { portable: true, .. } => Some("the portable path is forced"),
            Options { watch: false, .. } => Some("this handle makes one call, for which a walk is quicker"),
            _ => None,
        };
        let scanner = Scanner::new(&place.root, never_watch);
        Self {
            place,
            descriptors,
            store: None,
            scanner,
            pool: Pool::default(),
            collection: None,
            interrupted: false,
            resting: false,
        }
    }

    /// Runs `job` under the lock. `None` if there is no store and `create` is false.
    pub fn run<T>(&mut self, create: bool, job: impl FnOnce(&mut Session<'_>) -> Result<T>) -> Result<Option<T>> {
        let place = self.place.clone();
        place.progress.reset();
        self.resting = false;
        let outcome =
            place.folder.lock(create, &place.progress).and_then(|lock| lock.map(|_lock| self.locked(job)).transpose());
        if self.scanner.has_grown() && place.options.watch {
            crate::sys::release_memory();
        }
        place.progress.reset();
        outcome
    }

    fn locked<T>(&mut self, job: impl FnOnce(&mut Session<'_>) -> Result<T>) -> Result<T> {
        let place = &*self.place;
        if place.folder.owner()?.as_ref() != Some(&place.root) {
            // The log's names tell its format too, so a store that is read-only or full opens without a label.
            let _ = place.folder.write_label(&place.root);
        }
        if self.store.as_mut().is_some_and(|store| !store.resume()) {
            self.interrupted |= self.collection.take().is_some();
            self.store = None;
        }
        let store = match &mut self.store {
            Some(store) => store,
            slot => slot.insert(Store::open(place.disk.clone())?),
        };
        let (scanner, pool, collection) = (&mut self.scanner, &self.pool, &mut self.collection);
        let mut session = Session {
            place,
            context: Metadata::new(),
            id_len: 8,
            store,
            scanner,
            pool,
            collection,
            has_idle_time: place.options.watch && !self.interrupted,
            descriptors: self.descriptors,
        };
        if session.store.take_damage() {
            session.note_damage();
        }
        let outcome = job(&mut session).and_then(|value| {
            session.store.discard_objects();
            if session.store.has_staged() { session.store.commit(Durability::Unsynced) } else { Ok(()) }.map(|()| value)
        });
        session.store.discard();
        match &outcome {
            Err(error) if error.code() == ErrorCode::Corrupt => session.note_damage(),
            Ok(_) if session.scanner.cache_is_due() => session.scanner.save_cache(session.store.disk()),
            _ => {}
        }
        outcome
    }

    /// Forgets all that it knew of the store and the workspace.
    pub fn reset(&mut self) {
        *self = Self::new(self.place.clone(), self.descriptors);
    }
}

impl Resident for Engine {
    fn next_chore(&self) -> Option<Duration> {
        let cache_delay = self.scanner.cache_is_behind().then_some(CACHE_DELAY);
        self.collection.as_ref().map(|_| LULL).or(cache_delay).filter(|_| !self.resting)
    }

    fn do_chore(&mut self) {
        let chore = |session: &mut Session<'_>| {
            if session.collection.is_some() {
                return session.collect_a_little();
            }
            session.scanner.save_cache(session.store.disk());
            Ok(())
        };
        self.resting = self.place.folder.try_lock().is_none_or(|_lock| self.locked(chore).is_err());
        self.place.progress.reset();
    }

    fn finish(&mut self) {
        while self.next_chore().is_some() {
            self.do_chore();
        }
        self.store.iter_mut().for_each(Store::finish_merging);
    }
}

impl<'a> Session<'a> {
    /// Makes the next checkpoint check all that it points at, and store afresh what is damaged.
    pub(super) fn note_damage(&mut self) {
        if self.update_summary(|summary| summary.suspect = true).is_ok() {
            let _ = self.store.commit(Durability::Unsynced);
        }
    }

    /// `None` if the workspace's folder is gone.
    pub(crate) fn site(&self) -> Result<Option<Site<'a>>> {
        let path = &self.place.root;
        let opened = crate::sys::open_dir(rustix::fs::CWD, path).map_err(std::io::Error::from);
        let root: OwnedFd = match opened {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(_) if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) => {
                let cause =
                    format!("{} is no longer a folder; move away what has its name, and try again", path.display());
                return Err(ErrorCode::Invalid.error(cause));
            }
            opened => opened.context(|| format!("open the workspace {}", path.display()))?,
        };
        let home = &self.place.options.home;
        let ours = [home.data_dir.clone(), home.stores_dir()].into_iter().chain(home.host_state_dirs.clone());
        let internal =
            ours.chain(self.excluded()?).filter_map(|dir| rustix::fs::stat(dir).ok()).map(|stat| identity(&stat));
        let host_files = HostFiles::now(self.descriptors).context(|| "list this process's open files")?;
        Ok(Some(Site {
            path,
            root,
            internal: internal.collect(),
            host_files,
            pool: self.pool,
            progress: &self.place.progress,
        }))
    }

    pub(crate) fn existing_site(&self) -> Result<Site<'a>> {
        self.site()?.ok_or_else(|| Error::WorkspaceGone { path: self.place.root.clone() })
    }
}
