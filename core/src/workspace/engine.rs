//! What a handle keeps on its worker, and the session through which one call uses it under the store's lock.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::catalog::{Catalog, Entry};
use super::describe::Window;
use super::gc::Collection;
use crate::api::Metadata;
use crate::api::error::{Context, Error, ErrorCode, Result};
use crate::api::{Options, Page, Period};
use crate::config::Settings;
use crate::path::RelPath;
use crate::progress::Progress;
use crate::scan::{Focus, Scanner, Site};
use crate::store::{Disk, Durability, Store, StoreFolder};
use crate::sys::{Descriptors, HostFiles, Pool, Resident, identity};
use crate::tree::Selection;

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
    catalog: Option<Catalog>,
    pub scanner: Scanner,
    pool: Pool,
    collection: Option<Collection>,
    /// Whether another handle's write has ever cut a collection short.
    interrupted: bool,
    /// Set when background work failed or found the store taken. The next call clears it.
    resting: bool,
}

/// One turn at the store. Nobody else reads or writes it meanwhile.
pub(crate) struct LockedWorkspace<'a> {
    pub(crate) place: &'a Place,
    pub(crate) labels: Labels,
    /// In the store of loose paths, the only ones that are looked at.
    pub(crate) focus: Vec<RelPath>,
    /// As in [`Site`].
    pub(crate) leaving: Vec<PathBuf>,
    pub(crate) catalog: &'a mut Catalog,
    pub(crate) scanner: &'a mut Scanner,
    pub(crate) pool: &'a Pool,
    pub(super) collection: &'a mut Option<Collection>,
    /// Whether background work can be counted on to finish.
    pub(super) has_idle_time: bool,
    descriptors: Descriptors,
}

/// How the caller wants its snapshots marked.
pub(crate) struct Labels {
    /// Added to the metadata of the snapshots that restores make.
    pub metadata: Metadata,
    /// How many hex digits a generated id has, up to 16.
    pub id_len: usize,
}

impl Place {
    /// Whether this is the store of loose paths, which holds only the paths that it was asked to look at.
    pub fn is_loose(&self) -> bool {
        self.root == Path::new(super::LOOSE_ROOT)
    }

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
            _ if place.is_loose() => Some("only the paths that a step names are looked at"),
            Options { portable: true, .. } => Some("the portable path is forced"),
            Options { watch: false, .. } => Some("this handle makes one call, for which a walk is quicker"),
            _ => None,
        };
        let scanner = Scanner::new(&place.root, never_watch);
        Self {
            place,
            descriptors,
            catalog: None,
            scanner,
            pool: Pool::default(),
            collection: None,
            interrupted: false,
            resting: false,
        }
    }

    /// Runs `job` under the lock. `None` if there is no store and `create` is false.
    pub fn run<T>(
        &mut self,
        create: bool,
        job: impl FnOnce(&mut LockedWorkspace<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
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

    fn locked<T>(&mut self, job: impl FnOnce(&mut LockedWorkspace<'_>) -> Result<T>) -> Result<T> {
        let place = &*self.place;
        if place.folder.owner()?.as_ref() != Some(&place.root) {
            // The log's names tell its format too, so a store that is read-only or full opens without a label.
            let _ = place.folder.write_label(&place.root);
        }
        if self.catalog.as_mut().is_some_and(|catalog| !catalog.store.resume()) {
            self.interrupted |= self.collection.take().is_some();
            self.catalog = None;
        }
        let catalog = match &mut self.catalog {
            Some(catalog) => catalog,
            slot => slot.insert(Catalog { store: Store::open(place.disk.clone())? }),
        };
        let (scanner, pool, collection) = (&mut self.scanner, &self.pool, &mut self.collection);
        let mut session = LockedWorkspace {
            place,
            labels: Labels { metadata: Metadata::new(), id_len: 8 },
            focus: Vec::new(),
            leaving: Vec::new(),
            catalog,
            scanner,
            pool,
            collection,
            has_idle_time: place.options.watch && !self.interrupted,
            descriptors: self.descriptors,
        };
        if session.catalog.store.take_damage() {
            session.note_damage();
        }
        let outcome = job(&mut session).and_then(|value| {
            session.catalog.store.discard_objects();
            if session.catalog.store.has_staged() { session.catalog.store.commit(Durability::Unsynced) } else { Ok(()) }
                .map(|()| value)
        });
        session.catalog.store.discard();
        match &outcome {
            Err(error) if error.code() == ErrorCode::Corrupt => session.note_damage(),
            Ok(_) if session.scanner.cache_is_due() => session.scanner.save_cache(session.catalog.store.disk()),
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
        let chore = |session: &mut LockedWorkspace<'_>| {
            if session.collection.is_some() {
                return super::gc::collect_a_little(session);
            }
            session.scanner.save_cache(session.catalog.store.disk());
            Ok(())
        };
        self.resting = self.place.folder.try_lock().is_none_or(|_lock| self.locked(chore).is_err());
        self.place.progress.reset();
    }

    fn finish(&mut self) {
        while self.next_chore().is_some() {
            self.do_chore();
        }
        self.catalog.iter_mut().for_each(|catalog| catalog.store.finish_merging());
    }
}

impl<'a> LockedWorkspace<'a> {
    /// Makes the next checkpoint check all that it points at, and store afresh what is damaged.
    pub(crate) fn note_damage(&mut self) {
        if self.catalog.update_summary(|summary| summary.suspect = true).is_ok() {
            let _ = self.catalog.store.commit(Durability::Unsynced);
        }
    }

    /// A snapshot by id, by unique prefix, or as `@WHEN`: the latest at or before that time.
    pub(crate) fn resolve(&self, name: &str) -> Result<Entry> {
        let Some(when) = name.strip_prefix('@').filter(|_| self.catalog.entry(name).is_ok_and(|found| found.is_none()))
        else {
            return self.catalog.resolve(name);
        };
        let (time, mut first) = (self.period(when)?.end, None);
        for entry in self.catalog.entries(u64::MAX) {
            match entry? {
                entry if entry.created_at <= time => return Ok(entry),
                entry => first = Some(entry.created_at),
            }
        }
        Err(Error::BeforeFirstSnapshot { time, first })
    }

    pub(crate) fn period(&self, when: &str) -> Result<Period> {
        Period::parse(when, self.place.options.clock.now(), &jiff::tz::TimeZone::system())
    }

    /// The part of the list that `page` asks for, whatever its limit.
    pub(crate) fn window(&self, page: &Page) -> Result<Window> {
        let newest =
            page.before.as_deref().map_or(Ok(u64::MAX), |name| self.resolve(name).map(|entry| entry.seq - 1))?;
        let since = page.since.as_deref().map(|when| self.period(when)).transpose()?;
        Ok(Window { newest, since: since.map(|period| period.start), has_steps: page.steps })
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
        let internal = ours
            .chain(self.catalog.excluded(path)?)
            .filter_map(|dir| rustix::fs::stat(dir).ok())
            .map(|stat| identity(&stat));
        let host_files = HostFiles::now(self.descriptors).context(|| "list this process's open files")?;
        let focus = match self.place.is_loose() {
            true => Some(Focus {
                paths: Selection::of(Some(&self.focus)),
                rest: self.catalog.head()?.map(|head| head.tree),
            }),
            false => None,
        };
        Ok(Some(Site {
            path,
            root,
            focus,
            leaving: self.leaving.clone(),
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
