//! Where a workspace and its store stand.

use super::Session;
use super::engine::Place;
use super::verify::LOST_COMMITS;
use crate::error::Result;
use crate::report::{InterruptedRestore, Status};
use crate::scan::Scanner;
use crate::sys::disk_space;

/// The note in which the agent layer tells why the last automatic snapshot failed.
pub(crate) const TROUBLE: &str = "trouble";
const MANY_SNAPSHOTS: u64 = 1_000;

/// The status of a workspace that has no store yet.
pub(super) fn bare_status(place: &Place, scanner: &Scanner) -> Result<Status> {
    let (free, size) = disk_space(&place.folder.0).unwrap_or_default();
    let ((scan, scan_reason), workspace_exists) = (scanner.mode(), place.root.is_dir());
    let mut warnings = Vec::new();
    if free < size / 10 {
        warnings.push("The store's disk is over 90% full. Checkpoints stop when under 1 GiB is free.".to_owned());
    }
    if !workspace_exists {
        warnings.push("The folder has moved or gone. Roll back to bring it back, run `ws-ckpt init --moved-from` in its new place, or `ws-ckpt forget` it.".to_owned());
    }
    Ok(Status {
        workspace: place.root.clone(),
        workspace_exists,
        store: place.folder.0.clone(),
        snapshots: 0,
        head: None,
        store_bytes: 0,
        disk_free_bytes: free,
        skipped: Default::default(),
        scan,
        scan_reason,
        interrupted_restore: None,
        settings: place.settings()?,
        warnings,
    })
}

impl Session<'_> {
    pub(crate) fn status(&self) -> Result<Status> {
        let (mut status, summary) = (bare_status(self.place, self.scanner)?, self.summary()?);
        (status.snapshots, status.store_bytes) = (summary.count, self.store.measure()?);
        if let Some(head) = self.head()?.map(|head| self.describe(head)).transpose()? {
            (status.head, status.skipped) = (Some(head.id), head.skipped);
            status.warnings.extend(head.warning);
        }
        status.warnings.extend(self.note(TROUBLE)?);
        if let Some(pending) = self.pending_restore()? {
            let (target, safety) = (pending.target.1, pending.safety.1);
            status.warnings.push(format!(
                "A restore of {target:?} was interrupted. Ask for it again to finish it, or take it back with redo."
            ));
            status.interrupted_restore = Some(InterruptedRestore { target, safety });
        }
        if summary.count > MANY_SNAPSHOTS {
            status.warnings.push(format!(
                "There are {} snapshots, more than 1,000. A cleanup or a retention rule removes old ones.",
                summary.count
            ));
        }
        if status.store_bytes > status.settings.max_store_size / 10 * 9 {
            status
                .warnings
                .push("The store is over 90% of max_store_size. Raise that, or delete snapshots.".to_owned());
        }
        if self.store.has_gap()? {
            status.warnings.push(format!("Damage: {LOST_COMMITS}."));
        } else if summary.suspect {
            status.warnings.push("The store may be damaged. Run `ws-ckpt verify`.".to_owned());
        }
        Ok(status)
    }
}
