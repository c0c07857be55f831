//! The record of a restore that has begun and not finished. Its trees stay in the store for as long as it does.

use serde::{Deserialize, Serialize};

use super::Catalog;
use crate::api::error::Result;
use crate::tree::Node;

const PENDING: &[u8] = b"=restore";

/// The order of the fields is part of the store format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PendingRestore {
    pub request: RequestKey,
    /// The number and the id of each.
    pub target: (u64, String),
    pub safety: (u64, String),
    pub from: Node,
    pub to: Node,
    /// Version 0.1.0 listed here what the restore leaves alone, which is now worked out again.
    pub unused: Vec<(Vec<u8>, u32)>,
    pub staging_prefix: String,
}

/// What makes two requests the same one. The order of the variants is part of the store format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RequestKey {
    Rollback {
        target: u64,
        paths: Option<Vec<Vec<u8>>>,
        include_git: bool,
    },
    /// A redo has its safety snapshot here, and an empty list of paths, which no undo can have.
    Undo {
        snapshots: Vec<u64>,
        paths: Option<Vec<Vec<u8>>>,
    },
}

impl Catalog {
    pub(crate) fn pending_restore(&self) -> Result<Option<PendingRestore>> {
        self.load(PENDING)
    }

    /// It takes effect at the next commit.
    pub(crate) fn set_pending_restore(&mut self, pending: Option<&PendingRestore>) -> Result<()> {
        let value = pending.map(super::catalog::encode).transpose()?;
        self.store.stage(PENDING.to_vec(), value);
        Ok(())
    }
}
