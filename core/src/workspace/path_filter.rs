//! A Bloom filter of the paths that a snapshot changed, so that a path's history need not open most snapshots' trees.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::path::RelPath;
use crate::tree::Delta;

/// With more changes than this, most bits would be set.
const MAX_CHANGES: usize = 48;

/// Its size and its hash are part of the store format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PathFilter([u8; 32]);

impl PathFilter {
    /// It holds each changed path and the folders above it.
    pub fn of(deltas: &[Delta]) -> Option<Self> {
        let mut filter = (deltas.len() <= MAX_CHANGES).then(Self::default)?;
        for bit in deltas.iter().flat_map(|delta| delta.path.ancestors()).flat_map(|path| bits(&path)) {
            filter.0[bit / 8] |= 1 << (bit % 8);
        }
        Some(filter)
    }

    pub fn may_hold(&self, path: &RelPath) -> bool {
        bits(path).iter().all(|bit| self.0[bit / 8] & 1 << (bit % 8) != 0)
    }
}

fn bits(path: &RelPath) -> [usize; 4] {
    (xxh3_64(path.as_bytes()) as u32).to_le_bytes().map(usize::from)
}
