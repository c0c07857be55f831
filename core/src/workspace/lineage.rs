//! Which snapshots' changes are in the workspace now: those that head stands on, less those that were undone.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{Catalog, Entry};
use crate::api::error::Result;

/// Head and the snapshots that it stands on, newest first, each with whether a later one undid it.
///
/// This is one line of parents, but for the redo of a rollback, which joins the abandoned line to it again.
pub(crate) struct Lineage<'a> {
    catalog: &'a Catalog,
    /// The newest snapshot of each line that has not been given yet.
    waiting: BTreeMap<u64, Entry>,
    undone: Vec<RangeInclusive<u64>>,
}

impl<'a> Lineage<'a> {
    pub fn of(catalog: &'a Catalog) -> Result<Self> {
        let waiting = catalog.head()?.map(|head| (head.seq, head)).into_iter().collect();
        Ok(Self { catalog, waiting, undone: Vec::new() })
    }

    fn step(&mut self, entry: Entry) -> Result<(Entry, bool)> {
        self.undone.retain(|range| *range.start() <= entry.seq);
        let is_undone = self.undone.iter().any(|range| range.contains(&entry.seq));
        let mut parents = vec![self.catalog.predecessor(&entry)?];
        if !is_undone {
            self.undone.extend(entry.undoes.iter().cloned());
            parents.extend(
                entry.extras.reinstates.map(|seq| self.catalog.at_or_before(seq.min(entry.seq - 1))).transpose()?,
            );
        }
        self.waiting.extend(parents.into_iter().flatten().map(|parent| (parent.seq, parent)));
        Ok((entry, is_undone))
    }
}

impl Iterator for Lineage<'_> {
    type Item = Result<(Entry, bool)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (_, entry) = self.waiting.pop_last()?;
        Some(self.step(entry))
    }
}
