//! Applies OpenClaw's wipe check around restores, and before a message that the host would refuse.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Agent;
use crate::api::chat::Chat;
use crate::api::error::Result;
use crate::chats::Restores;
use crate::hosts::openclaw::wipe_check::{Evidence, looks_wiped, mend_if_recorded};
use crate::sys::Pending;
use crate::workspace::canonical;

/// Made before a restore, with each guarded folder as it was then.
pub(crate) struct WipeGuard(Vec<(PathBuf, Evidence)>);

impl WipeGuard {
    pub fn new(chat: &Chat) -> Self {
        let folders = chat.guarded.iter().filter_map(|folder| canonical(folder).ok()).unique();
        Self(folders.map(|folder| (folder.clone(), Evidence::of(&folder))).collect())
    }

    /// Returns whether it had to add anything for the host to go on running.
    pub fn after(self, restores: &Restores) -> Result<bool> {
        let restored = self.0.iter().filter(|(folder, _)| restores.each.iter().any(|(root, _)| root == folder));
        restored.map(|(folder, evidence)| evidence.mend_after_restore(folder)).fold_ok(false, |any, added| any || added)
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
