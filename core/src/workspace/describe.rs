//! Snapshots as users see them, each with the list of what it left out.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::catalog::{Catalog, Entry, encode};
use crate::api::error::{Error, Result, some_of};
use crate::api::{Metadata, Skipped, Snapshot};
use crate::path::RelPath;
use crate::store::{Blob, BlobWriter, Class, Sink};
use crate::tree::{Omission, Omitted};

pub(super) fn put_skipped(sink: &dyn Sink, skipped: &[Omitted]) -> Result<Option<Blob>> {
    let list: Vec<(&[u8], Omission)> = skipped.iter().map(|skip| (skip.path.as_bytes(), skip.reason)).collect();
    (!list.is_empty()).then(|| BlobWriter::whole(sink, &encode(&list)?, Class::PATHS)).transpose()
}

/// Which snapshots a list has.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub newest: u64,
    pub since: Option<Timestamp>,
    pub has_steps: bool,
}

impl Catalog {
    /// Newest first.
    pub(crate) fn listed(&self, window: Window) -> impl Iterator<Item = Result<Entry>> {
        let is_recent = move |entry: &Entry| window.since.is_none_or(|since| entry.created_at >= since);
        let recent = self.entries(window.newest).take_while(move |entry| entry.as_ref().map_or(true, is_recent));
        recent.filter(move |entry| entry.as_ref().map_or(true, |entry| window.has_steps || entry.is_listed()))
    }

    pub(crate) fn describe(&self, entry: Entry) -> Result<Snapshot> {
        OmittedLists::default().describe(self, entry)
    }

    /// What the snapshot left out. Damage to the list must not hide the snapshot, and `verify` reports it.
    pub(crate) fn omitted(&self, entry: &Entry) -> Result<Vec<Omitted>> {
        let bytes = match entry.skipped.map(|blob| self.store.read_blob(blob)) {
            None | Some(Err(Error::Damaged)) => return Ok(Vec::new()),
            Some(bytes) => bytes?,
        };
        let list: Vec<(&[u8], Omission)> = postcard::from_bytes(&bytes).map_err(|_| Error::Damaged)?;
        Ok(list.into_iter().map(|(path, reason)| Omitted { path: RelPath::from(path), reason }).collect())
    }
}

/// Most snapshots leave out the same paths, so those that are described together share each list.
#[derive(Default)]
pub(crate) struct OmittedLists(HashMap<Option<Blob>, Arc<[Skipped]>>);

impl OmittedLists {
    pub fn describe(&mut self, catalog: &Catalog, entry: Entry) -> Result<Snapshot> {
        let skipped = match self.0.get(&entry.skipped) {
            Some(list) => Arc::clone(list),
            None => catalog.omitted(&entry)?.into_iter().map(Skipped::from).collect(),
        };
        self.0.insert(entry.skipped, skipped.clone());
        Ok(to_snapshot(entry, skipped))
    }
}

fn to_snapshot(entry: Entry, skipped: Arc<[Skipped]>) -> Snapshot {
    let gaps = skipped.iter().filter(|skip| skip.reason.is_gap());
    let gaps = some_of(gaps.map(|gap| format!("{} ({})", gap.path, gap.reason.explain())));
    let problems = (!gaps.is_empty()).then(|| format!("Not saved: {gaps}.")).into_iter().chain(entry.remark);
    let mut metadata: Option<Metadata> = entry.metadata.and_then(|json| serde_json::from_str(&json).ok());
    let mut parent = entry.parent.map(|(_, id)| id);
    match (entry.extras.series, &mut metadata) {
        (Some(series), Some(metadata)) if series.is_step => drop(metadata.insert("event".into(), "step".into())),
        (Some(series), _) => parent = series.run_parent,
        (None, _) => {}
    }
    Snapshot {
        id: entry.id,
        parent,
        created_at: entry.created_at,
        message: entry.message,
        metadata,
        pinned: entry.pinned,
        counts: entry.counts.into(),
        warning: problems.reduce(|first, second| format!("{first} {second}")),
        skipped,
    }
}
