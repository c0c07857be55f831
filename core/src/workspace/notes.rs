//! What the layers above keep in the store, so that it outlives a process and is shared between copies of the library.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Catalog;
use crate::api::error::{ErrorCode, Result};

const NOTE: &[u8] = b"n";
/// Notes whose names start so tell of snapshots, and go when the last snapshot does.
pub(crate) const OF_SNAPSHOTS: &str = "of/";
const WARNING: &str = "trouble";
const EXCLUDED: &[u8] = b"=excluded";

fn key(name: &str) -> Vec<u8> {
    [NOTE, name.as_bytes()].concat()
}

impl Catalog {
    /// Notes are JSON, so that a later version can add fields. One that this version cannot read counts as absent: the
    /// log's checksums have passed, so the store is sound.
    pub(crate) fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.store.record(&key(name))?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Whether there is such a note, readable or not.
    pub(crate) fn has_note(&self, name: &str) -> Result<bool> {
        Ok(self.store.record(&key(name))?.is_some())
    }

    /// The notes whose names have `prefix`, from `start` on. One that cannot be read comes as `None`.
    pub(crate) fn notes<T: DeserializeOwned>(
        &self,
        prefix: &str,
        start: &str,
        limit: usize,
    ) -> Result<Vec<(String, Option<T>)>> {
        let found = self.store.records(&key(prefix), &key(start.max(prefix)), limit)?;
        let name = |key: &[u8]| String::from_utf8_lossy(&key[NOTE.len()..]).into();
        Ok(found.iter().map(|(key, json)| (name(key), serde_json::from_slice(json).ok())).collect())
    }

    /// It rides in the next commit, or is written without a sync when the session ends well.
    pub(crate) fn set_note(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(value).map_err(|cause| ErrorCode::Internal.error(cause.to_string()))?;
        if self.store.record(&key(name))?.as_ref() != Some(&json) {
            self.store.stage(key(name), Some(json));
        }
        Ok(())
    }

    pub(crate) fn remove_note(&mut self, name: &str) {
        self.store.stage(key(name), None);
    }

    /// What a layer above wants `status` to say, such as why its last snapshot failed.
    pub(crate) fn warning(&self) -> Result<Option<String>> {
        self.note(WARNING)
    }

    pub(crate) fn set_warning(&mut self, text: Option<&str>) -> Result<()> {
        match text {
            Some(text) => return self.set_note(WARNING, &text),
            None if self.has_note(WARNING)? => self.remove_note(WARNING),
            None => {}
        }
        Ok(())
    }

    pub(super) fn remove_notes_of_snapshots(&mut self) -> Result<()> {
        for (key, _) in self.store.records(&key(OF_SNAPSHOTS), &key(OF_SNAPSHOTS), usize::MAX)? {
            self.store.stage(key, None);
        }
        Ok(())
    }

    /// Leaves a host's state folder out of every later snapshot, whoever takes it.
    pub(crate) fn exclude(&mut self, root: &Path, folder: &Path) -> Result<()> {
        let mut excluded = self.excluded(root)?;
        let Ok(folder) = folder.canonicalize() else { return Ok(()) };
        if !folder.starts_with(root) || excluded.contains(&folder) {
            return Ok(());
        }
        excluded.push(folder);
        let relative = excluded.iter().filter_map(|folder| folder.strip_prefix(root).ok());
        self.stage(EXCLUDED, &relative.map(Path::as_os_str).collect::<Vec<_>>())
    }

    pub(crate) fn excluded(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let relative: Vec<OsString> = self.load(EXCLUDED)?.unwrap_or_default();
        Ok(relative.iter().map(|folder| root.join(folder)).collect())
    }
}
