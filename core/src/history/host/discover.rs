//! Finds every stored transcript of one chat. Nothing is taken on a guess.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Host;
use super::database::{Archive, Listing, Window};
use super::folder::{Claim, Folder, Name};
use super::layout::Places;
use super::stamp::Stamp;
use crate::api::error::Result;

/// Where a transcript is, and enough of its state to tell that it has changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::history) enum Source {
    File { file: Claimed, stamp: Stamp },
    Archive { database: PathBuf, archive: Archive },
    Rows { database: PathBuf, window: Window },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::history) struct Claimed {
    pub path: PathBuf,
    pub session_id: String,
    /// When the key index or `sessions.json` last noted it.
    pub noted_at: Option<i64>,
    pub archived_at: Option<i64>,
}

/// What the folders hold of one chat. It is saved with the chat's index, so that a new process need not read them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::history) struct FileListing {
    /// What it was made for: the stores, and the sessions that the database knew.
    asked: (Vec<PathBuf>, Vec<String>),
    /// It holds for as long as all of these do.
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    current: Option<String>,
    files: Vec<Claimed>,
    pub problems: Vec<String>,
}

pub(in crate::history) struct Found {
    pub current: Option<String>,
    pub sources: Vec<Source>,
}

impl Source {
    pub fn session_id(&self) -> &str {
        match self {
            Self::File { file, .. } => &file.session_id,
            Self::Archive { archive, .. } => &archive.session_id,
            Self::Rows { window, .. } => &window.session_id,
        }
    }

    pub fn archived_at(&self) -> Option<i64> {
        match self {
            Self::File { file, .. } => file.archived_at,
            Self::Archive { archive, .. } => Name::parse(&archive.name)?.archived_at,
            Self::Rows { .. } => None,
        }
    }

    /// Whether `other` is this transcript at another time, perhaps under another name.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { file, stamp }, Self::File { file: other, stamp: other_stamp }) => {
                stamp.inode == other_stamp.inode && file.session_id == other.session_id
            }
            (Self::Rows { database, window }, Self::Rows { database: other, window: other_window }) => {
                database == other && window.session_id == other_window.session_id
            }
            _ => self == other,
        }
    }

    /// For two sources that are the same: whether nothing was written in between.
    pub fn has_content_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { stamp, .. }, Self::File { stamp: other, .. }) => stamp.has_content_of(other),
            _ => self == other,
        }
    }
}

impl FileListing {
    fn holds(&self) -> bool {
        self.stamps.iter().all(|(path, stamp)| stamp.is_some() && Stamp::of(path).ok() == *stamp)
    }
}

impl Host {
    /// Brings `known` up to date on the way. `None` if the host renamed a file meanwhile.
    pub fn discover(&mut self, keys: &[String], places: &Places, known: &mut FileListing) -> Result<Option<Found>> {
        let (mut current, mut sources) = (None, Vec::new());
        for path in &places.databases {
            let Some(database) = self.databases.get_mut(path) else { continue };
            let Listing { current: session_id, windows, archives } = database.list(keys)?;
            current = current.or(session_id);
            sources.extend(archives.into_iter().map(|archive| Source::Archive { database: path.clone(), archive }));
            sources.extend(windows.into_iter().map(|window| Source::Rows { database: path.clone(), window }));
        }
        let asked = (places.stores.clone(), sources.iter().map(|source| source.session_id().to_owned()).collect());
        if known.asked != asked || !known.holds() {
            *known = self.list_files(keys, asked)?;
        }
        let in_database = sources.len();
        for file in &known.files {
            let is_copy = |source: &Source| matches!(source, Source::Archive { archive, .. } if file.path.ends_with(&archive.name));
            if sources[..in_database].iter().any(is_copy) {
                continue;
            }
            match Stamp::of(&file.path)? {
                Stamp::ABSENT if file.path.is_symlink() => {}
                Stamp::ABSENT => return Ok(None),
                stamp => sources.push(Source::File { file: file.clone(), stamp }),
            }
        }
        Ok(Some(Found { current: current.or_else(|| known.current.clone()), sources }))
    }

    fn list_files(&mut self, keys: &[String], asked: (Vec<PathBuf>, Vec<String>)) -> Result<FileListing> {
        let mut listing = FileListing::default();
        let mut claims = Vec::new();
        for store in &asked.0 {
            let folder = self.folder(store);
            listing.stamps.extend(folder.refresh()?);
            listing.problems.extend(folder.problem());
            for key in keys {
                let current = folder.chats().get(key).cloned();
                listing.current = listing.current.or_else(|| Some(current.as_ref()?.session_id.clone()));
                claims.extend(folder.recorded(key).iter().cloned());
                claims.extend(current.map(|claim| Claim { time: None, ..claim }));
                claims.extend(folder.traced(key));
            }
        }
        claims.extend(asked.1.iter().map(|id| Claim { session_id: id.clone(), file: None, time: None }));
        for claim in &claims {
            let mut paths: Vec<_> = asked.0.iter().flat_map(|store| self.folders[store].transcripts(claim)).collect();
            if let Some(store) =
                claim.file.as_deref().filter(|_| paths.is_empty()).and_then(|file| store_elsewhere(file, &asked.0))
            {
                let folder = self.folder(&store);
                listing.stamps.extend(folder.refresh()?);
                paths = folder.transcripts(claim);
            }
            for path in paths {
                if listing.files.iter().all(|file| file.path != path) {
                    let archived_at = path.to_str().and_then(Name::parse).and_then(|name| name.archived_at);
                    let (session_id, noted_at) = (claim.session_id.clone(), claim.time);
                    listing.files.push(Claimed { path, session_id, noted_at, archived_at });
                }
            }
        }
        listing.stamps.sort_by(|a, b| a.0.cmp(&b.0));
        listing.stamps.dedup();
        Ok(FileListing { asked, ..listing })
    }

    pub(super) fn folder(&mut self, store: &Path) -> &mut Folder {
        self.folders.entry(store.into()).or_insert_with(|| Folder::new(store.into()))
    }
}

/// Like the host, follow a transcript's path only below a store's folder, or into some agent's sessions folder.
fn store_elsewhere(file: &str, stores: &[PathBuf]) -> Option<PathBuf> {
    let path = stores.first()?.with_file_name("").join(file);
    let folder = path.parent().filter(|folder| folder.components().all(|part| part != Component::ParentDir))?;
    let is_below_store =
        stores.iter().filter_map(|store| store.parent()).any(|own| folder != own && folder.starts_with(own));
    let is_sessions_folder = folder.ends_with("sessions") && folder.ancestors().nth(2)?.ends_with("agents");
    (is_below_store || is_sessions_folder).then(|| folder.join("sessions.json"))
}
