//! Progress and cancellation, shared between a running call and whoever watches it.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};

use crate::api::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Idle,
    /// Another process holds the store.
    Waiting,
    /// Counts paths, with no total.
    Scanning,
    /// This phase and the later ones count bytes.
    Saving,
    Checking,
    Restoring,
    Compacting,
}

/// What a handle is doing right now. Any thread may read it without waiting.
#[derive(Debug, Default)]
pub struct Progress {
    phase: AtomicU8,
    done: AtomicU64,
    total: AtomicU64,
    cancelled: AtomicBool,
    /// How many more changes a restore makes to the workspace before it dies. Zero is never.
    #[cfg(test)]
    pub(crate) fuse: AtomicU64,
}

impl Progress {
    pub fn phase(&self) -> Phase {
        use Phase::*;
        [Idle, Waiting, Scanning, Saving, Checking, Restoring, Compacting][usize::from(self.phase.load(Relaxed))]
    }

    pub fn done(&self) -> u64 {
        self.done.load(Relaxed)
    }

    /// Zero when unknown.
    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    /// Makes the running call stop soon, with `refused`. The store stays valid.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub(crate) fn begin(&self, phase: Phase, total: u64) {
        self.done.store(0, Relaxed);
        self.total.store(total, Relaxed);
        self.phase.store(phase as u8, Relaxed);
    }

    /// Counts work done, and fails if the call was cancelled.
    pub(crate) fn advance(&self, amount: u64) -> Result<()> {
        self.done.fetch_add(amount, Relaxed);
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Marks a point at which tests stop a restore dead, with no clean-up.
    pub(crate) fn step(&self) {
        #[cfg(test)]
        if self.fuse.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) == Ok(1) {
            std::panic::resume_unwind(Box::new("killed"));
        }
    }

    pub(crate) fn reset(&self) {
        self.begin(Phase::Idle, 0);
        self.cancelled.store(false, Relaxed);
    }
}
