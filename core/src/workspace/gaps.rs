//! The changes that no diff shows, since one side of each could not be saved.

use super::{Entry, Session};
use crate::error::Result;
use crate::report::Skipped;
use crate::tree::{Delta, Forest, Node, left_out_differences};

impl Session<'_> {
    /// The paths that differ from the snapshot's base, and that one of the two left out against the user's will.
    pub(crate) fn changed_gaps(&self, entry: &Entry) -> Result<Vec<Skipped>> {
        let deltas = left_out_differences(&Forest::dry(self.store), entry.base.map(|base| base.tree), entry.tree)?;
        let gap = |delta: Delta| match (delta.old, delta.new) {
            (_, Some(Node::LeftOut(reason))) | (Some(Node::LeftOut(reason)), _) => {
                reason.is_gap().then_some(Skipped { path: delta.path, reason: reason.into() })
            }
            _ => None,
        };
        Ok(deltas.into_iter().filter_map(gap).collect())
    }
}
