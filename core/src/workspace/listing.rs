//! Snapshots as users see them, each with the list of what it left out.

use std::collections::HashMap;
use std::sync::Arc;

use super::catalog::{Entry, encode};
use super::{Page, Session};
use crate::error::{ErrorCode, Result, some_of};
use crate::path::RelPath;
use crate::report::{Skipped, Snapshot};
use crate::store::{Blob, BlobWriter, Class, Sink, damaged};
use crate::tree::{Omission, Omitted};

pub(super) fn put_skipped(sink: &dyn Sink, skipped: &[Omitted]) -> Result<Option<Blob>> {
    let list: Vec<(&[u8], Omission)> = skipped.iter().map(|skip| (skip.path.as_bytes(), skip.reason)).collect();
    (!list.is_empty()).then(|| BlobWriter::whole(sink, &encode(&list)?, Class::PATHS)).transpose()
}

impl Session<'_> {
    /// How many snapshots are older than this one.
    pub(crate) fn count_before(&self, id: &str) -> Result<usize> {
        let seq = self.resolve(id)?.seq;
        let newer = self.newer_or_same(seq)?;
        Ok(usize::try_from(self.summary()?.count).unwrap_or(usize::MAX).saturating_sub(newer))
    }

    /// Costs what it counts, so that the first page of a long list does not read the rest.
    fn newer_or_same(&self, seq: u64) -> Result<usize> {
        let at_most = usize::try_from(self.summary()?.last_seq.saturating_sub(seq) + 1).unwrap_or(usize::MAX);
        Ok(self.entries_down_from(u64::MAX, at_most)?.iter().filter(|entry| entry.seq >= seq).count())
    }

    /// Oldest first.
    pub(crate) fn list(&self, page: &Page) -> Result<Vec<Snapshot>> {
        let newest =
            page.before.as_deref().map_or(Ok(u64::MAX), |name| self.resolve(name).map(|entry| entry.seq - 1))?;
        let mut lists = HashMap::new();
        let describe = |entry: Entry| {
            let skipped = match lists.get(&entry.skipped) {
                Some(list) => Arc::clone(list),
                None => self.skipped(&entry)?,
            };
            lists.insert(entry.skipped, skipped.clone());
            Ok(entry.into_snapshot(skipped))
        };
        self.entries_down_from(newest, page.limit.unwrap_or(usize::MAX))?.into_iter().rev().map(describe).collect()
    }

    pub(crate) fn describe(&self, entry: Entry) -> Result<Snapshot> {
        self.skipped(&entry).map(|skipped| entry.into_snapshot(skipped))
    }

    fn skipped(&self, entry: &Entry) -> Result<Arc<[Skipped]>> {
        Ok(self.omitted(entry)?.into_iter().map(Skipped::from).collect())
    }

    /// What the snapshot left out. Damage to the list must not hide the snapshot, and `verify` reports it.
    pub(crate) fn omitted(&self, entry: &Entry) -> Result<Vec<Omitted>> {
        let bytes = match entry.skipped.map(|blob| self.store.read_blob(blob)) {
            Some(Err(error)) if error.code() != ErrorCode::Corrupt => return Err(error),
            Some(Ok(bytes)) => bytes,
            _ => return Ok(Vec::new()),
        };
        let list: Vec<(&[u8], Omission)> = postcard::from_bytes(&bytes).map_err(|_| damaged())?;
        Ok(list.into_iter().map(|(path, reason)| Omitted { path: RelPath::from(path), reason }).collect())
    }
}

impl Entry {
    fn into_snapshot(self, skipped: Arc<[Skipped]>) -> Snapshot {
        let gaps = skipped.iter().filter(|skip| skip.reason.is_gap());
        let gaps = some_of(gaps.map(|gap| format!("{} ({})", gap.path, gap.reason.explain())));
        let problems = (!gaps.is_empty()).then(|| format!("Not saved: {gaps}.")).into_iter().chain(self.remark);
        Snapshot {
            id: self.id,
            parent: self.parent.map(|parent| parent.1),
            created_at: self.created_at,
            message: self.message,
            metadata: self.metadata.and_then(|json| serde_json::from_str(&json).ok()),
            pinned: self.pinned,
            counts: self.counts.into(),
            warning: problems.reduce(|first, second| format!("{first} {second}")),
            skipped,
        }
    }
}
