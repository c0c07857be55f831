//! Applies OpenClaw's wipe check around restores, and before a message that the host would refuse.

use std::path::{Path, PathBuf};

use super::Agent;
use crate::api::chat::Chat;
use crate::api::error::Result;
use crate::hosts::openclaw::wipe_check::{Evidence, looks_wiped, mend_if_recorded};
use crate::sys::Pending;

/// Made before a restore.
pub(crate) struct WipeGuard(Option<(PathBuf, Evidence)>);

impl WipeGuard {
    pub fn new(chat: &Chat, root: &Path) -> Self {
        let is_guarded =
            chat.guarded.iter().any(|folder| folder.canonicalize().is_ok_and(|real| real == root) || folder == root);
        Self(is_guarded.then(|| (root.to_owned(), Evidence::of(root))))
    }

    /// Returns whether it had to add anything for the host to go on running.
    pub fn after_restore(self) -> Result<bool> {
        self.0.map_or(Ok(false), |(root, evidence)| evidence.mend_after_restore(&root))
    }
}

impl Agent {
    /// For a restore from the command line, and a turn that deleted everything: the chat must go on, to undo it.
    pub fn mend_wiped(&self, folder: &Path, skips_bootstrap: bool) -> Pending<()> {
        match looks_wiped(folder, skips_bootstrap).then(|| self.workspace(folder, false)) {
            Some(Ok(workspace)) => workspace.enqueue(|workspace| workspace.with_existing(mend_if_recorded).map(drop)),
            Some(Err(error)) => Pending::ready(Err(error)),
            None => Pending::ready(Ok(())),
        }
    }
}
