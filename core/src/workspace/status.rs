//! Where a workspace and its store stand.

use super::LockedWorkspace;
use super::engine::Place;
use super::verify::LOST_COMMITS;
use crate::api::error::Result;
use crate::api::{InterruptedRestore, Status};
use crate::scan::Scanner;
use crate::sys::disk_space;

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

pub(crate) fn status(session: &LockedWorkspace<'_>) -> Result<Status> {
    let (mut status, summary) = (bare_status(session.place, session.scanner)?, session.catalog.summary()?);
    (status.snapshots, status.store_bytes) = (summary.count, session.catalog.store.measure()?);
    if let Some(head) = session.catalog.head()?.map(|head| session.catalog.describe(head)).transpose()? {
        (status.head, status.skipped) = (Some(head.id), head.skipped);
        status.warnings.extend(head.warning);
    }
    status.warnings.extend(session.catalog.warning()?);
    if let Some(pending) = session.catalog.pending_restore()? {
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
        status.warnings.push("The store is over 90% of max_store_size. Raise that, or delete snapshots.".to_owned());
    }
    if session.catalog.store.has_gap()? {
        status.warnings.push(format!("Damage: {LOST_COMMITS}."));
    } else if summary.suspect {
        status.warnings.push("The store may be damaged. Run `ws-ckpt verify`.".to_owned());
    }
    Ok(status)
}
