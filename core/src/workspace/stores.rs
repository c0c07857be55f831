//! Looks after whole stores: finds them, moves one to a workspace's new place, and removes one.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::engine::Place;
use super::{Entry, Workspace, input};
use crate::api::Removal;
use crate::api::error::{Context, Error, ErrorCode, Result};
use crate::config::Home;
use crate::store::{Folder, Store, StoreFolder};

/// The workspaces that have a store.
#[derive(Debug, Default)]
pub struct KnownWorkspaces {
    pub folders: Vec<PathBuf>,
    /// Why each of the other stores does not say whose it is.
    pub unreadable: Vec<Error>,
}

impl Workspace {
    /// The nearest folder at or above `start` that has a store.
    pub fn nearest(home: &Home, start: &Path) -> Option<PathBuf> {
        Self::holding(home, &input::canonical(start).ok()?).next().map(Path::to_owned)
    }

    /// The root of the store that may have versions of a canonical path: its workspace's, or that of the loose paths.
    pub(crate) fn store_for(home: &Home, path: &Path) -> Option<PathBuf> {
        path.ancestors().find(|folder| home.store_dir(folder).is_dir()).map(Path::to_owned)
    }

    /// The workspaces at or above a canonical path, innermost first. The store of loose paths is none.
    pub(crate) fn holding<'p>(home: &Home, path: &'p Path) -> impl Iterator<Item = &'p Path> {
        path.ancestors().filter(|folder| folder.parent().is_some() && home.store_dir(folder).is_dir())
    }

    /// Every workspace that has a store, whether or not its folder is still there.
    pub fn known(home: &Home) -> Result<KnownWorkspaces> {
        let listing = || format!("list {}", home.stores_dir().display());
        let stores = match std::fs::read_dir(home.stores_dir()) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(KnownWorkspaces::default()),
            stores => stores.context(listing)?,
        };
        let (mut known, mut unreadable) = (Vec::new(), Vec::new());
        for store in stores {
            let folder = StoreFolder(store.context(listing)?.path());
            match folder.read_label() {
                Ok(label) => known.extend(label.map(|label| label.1).filter(|owner| home.store_dir(owner) == folder.0)),
                Err(error) => unreadable.push(error),
            }
        }
        known.sort();
        Ok(KnownWorkspaces { folders: known, unreadable })
    }

    /// Takes over the store of the folder that this workspace used to be.
    pub fn adopt(&self, moved_from: impl AsRef<Path>) -> Result<()> {
        let moved_from = moved_from.as_ref().to_owned();
        let spellings = [
            std::path::absolute(&moved_from).unwrap_or_default().components().collect(),
            input::canonical(&moved_from)?,
        ];
        self.on_worker(move |engine| {
            let Place { folder, options, progress, .. } = &*engine.place.clone();
            // The old path may be a link to the new one by now.
            let old = spellings
                .iter()
                .map(|path| StoreFolder(options.home.store_dir(path)))
                .find(|old| old.0 != folder.0 && old.exists());
            let unknown = || {
                ErrorCode::NotFound.error(format!(
                    "{} has no store to take over; `ws-ckpt status --all` lists those there are",
                    moved_from.display()
                ))
            };
            let old = old.ok_or_else(unknown)?;
            let lock = old.lock(false, progress)?.ok_or_else(unknown)?;
            old.owner()?;
            engine.run(false, |session| match session.catalog.summary()?.count {
                0 => folder.remove(),
                _ => {
                    Err(ErrorCode::Exists.error("this workspace has snapshots of its own; `ws-ckpt forget` them first"))
                }
            })?;
            old.move_to(folder)?;
            folder.write_label(&engine.place.root).map(|()| drop(lock))
        })
    }

    /// Removes the store whole, pinned snapshots too. A damaged one goes as well.
    pub fn forget(&self) -> Result<Removal> {
        self.on_worker(|engine| {
            let place = engine.place.clone();
            let unknown = || {
                ErrorCode::NotFound.error(format!(
                    "{} has no store; `ws-ckpt status --all` lists those there are",
                    place.root.display()
                ))
            };
            place.folder.owner()?;
            let listed = engine.run(false, |session| {
                session.catalog.pending_restore()?.inspect(|pending| crate::restore::clear_staging(session, pending));
                session.catalog.entries_down_from(u64::MAX, usize::MAX)
            });
            let _lock = place.folder.lock(false, &place.progress)?.ok_or_else(unknown)?;
            let freed_bytes = Store::size_of(&Folder(place.folder.0.clone()))?;
            place.folder.remove()?;
            engine.reset();
            let deleted = listed
                .ok()
                .flatten()
                .unwrap_or_default()
                .into_iter()
                .rev()
                .filter(Entry::is_listed)
                .map(|entry| entry.id)
                .collect();
            Ok(Removal { deleted, freed_bytes })
        })
    }
}
