//! The core's results in camelCase. Each struct gives both the JSON and its TypeScript type.

use std::os::unix::ffi::OsStrExt;

use napi_derive::napi;
use serde::Serialize;
use ws_ckpt::{ChangeKind, Metadata, Reason, RelPath, ScanMode};

pub fn each<T: Clone, U: From<T>>(items: &[T]) -> Vec<U> {
    items.iter().cloned().map(U::from).collect()
}

/// A path that a snapshot left out, or that a restore left alone.
#[napi(object, object_from_js = false, object_to_js = false)]
#[derive(Serialize)]
pub struct Skipped {
    #[napi(ts_type = "string")]
    pub path: RelPath,
    #[napi(ts_type = "string")]
    pub reason: Reason,
}

impl From<ws_ckpt::Skipped> for Skipped {
    fn from(ws_ckpt::Skipped { path, reason }: ws_ckpt::Skipped) -> Self {
        Self { path, reason }
    }
}

#[napi(object, object_from_js = false, object_to_js = false, use_nullable = true)]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub id: String,
    /// The head that this snapshot was made on. It may have been deleted since.
    pub parent: Option<String>,
    /// RFC 3339, in UTC.
    pub created_at: String,
    pub message: Option<String>,
    #[napi(ts_type = "Record<string, unknown>")]
    pub metadata: Option<Metadata>,
    pub pinned: bool,
    pub added: i64,
    pub modified: i64,
    pub removed: i64,
    pub renamed: i64,
    pub skipped: Vec<Skipped>,
    /// What is missing and what to do about it, when the snapshot is incomplete.
    pub warning: Option<String>,
}

impl From<ws_ckpt::Snapshot> for Snapshot {
    fn from(snapshot: ws_ckpt::Snapshot) -> Self {
        let ws_ckpt::Snapshot { id, parent, created_at, message, metadata, pinned, counts, skipped, warning } =
            snapshot;
        Self {
            id,
            parent,
            created_at: created_at.to_string(),
            message,
            metadata,
            pinned,
            added: counts.added as i64,
            modified: counts.modified as i64,
            removed: counts.removed as i64,
            renamed: counts.renamed as i64,
            skipped: each(&skipped),
            warning,
        }
    }
}

#[napi(object, object_from_js = false, object_to_js = false, use_nullable = true)]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    #[napi(ts_type = "string")]
    pub path: RelPath,
    #[napi(ts_type = "'added' | 'modified' | 'removed' | 'renamed'")]
    pub kind: ChangeKind,
    #[napi(ts_type = "string")]
    pub old_path: Option<RelPath>,
    /// The change in the format of `git diff`, when that was asked for.
    pub patch: Option<String>,
}

impl From<ws_ckpt::Change> for Change {
    fn from(ws_ckpt::Change { path, kind, old_path, patch, .. }: ws_ckpt::Change) -> Self {
        Self { path, kind, old_path, patch }
    }
}

#[napi(object, object_from_js = false, object_to_js = false, use_nullable = true)]
#[derive(Serialize)]
pub struct Restore {
    /// The snapshot that was restored or undone.
    pub target: String,
    pub changes: Vec<Change>,
    pub kept: Vec<Skipped>,
    /// The changed files in which later edits were kept.
    #[napi(ts_type = "string[]")]
    pub merged: Vec<RelPath>,
    /// What is gone and is in no snapshot.
    pub lost: Vec<Skipped>,
    /// The paths that could not be merged, and were kept or overwritten as asked.
    #[napi(ts_type = "string[]")]
    pub conflicts: Vec<RelPath>,
    /// A token for exactly these changes. Give a preview's as `expect`.
    pub plan: String,
    /// The snapshot of the state before the restore. A preview has none.
    pub safety: Option<String>,
}

impl From<ws_ckpt::Restore> for Restore {
    fn from(
        ws_ckpt::Restore { target, changes, kept, merged, lost, conflicts, plan, safety }: ws_ckpt::Restore,
    ) -> Self {
        Self { target, changes: each(&changes), kept: each(&kept), merged, lost: each(&lost), conflicts, plan, safety }
    }
}

#[napi(object, object_from_js = false, object_to_js = false)]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    pub deleted: Vec<String>,
    pub freed_bytes: i64,
}

impl From<ws_ckpt::Removal> for Removal {
    fn from(ws_ckpt::Removal { deleted, freed_bytes }: ws_ckpt::Removal) -> Self {
        Self { deleted, freed_bytes: freed_bytes as i64 }
    }
}

#[napi(object, object_from_js = false, object_to_js = false, use_nullable = true)]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub auto_cleanup: bool,
    pub max_snapshots: Option<i64>,
    pub max_age: Option<String>,
    pub max_store_size: i64,
}

impl From<ws_ckpt::Settings> for Settings {
    fn from(ws_ckpt::Settings { auto_cleanup, max_snapshots, max_age, max_store_size }: ws_ckpt::Settings) -> Self {
        Self {
            auto_cleanup,
            max_snapshots: max_snapshots.map(|count| count as i64),
            max_age: max_age.map(|age| age.to_string()),
            max_store_size: max_store_size as i64,
        }
    }
}

#[napi(object, object_from_js = false, object_to_js = false, use_nullable = true)]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[napi(ts_type = "string")]
    pub workspace: RelPath,
    /// False when the folder has moved or gone.
    pub workspace_exists: bool,
    #[napi(ts_type = "string")]
    pub store: RelPath,
    pub snapshots: i64,
    pub head: Option<String>,
    pub store_bytes: i64,
    pub disk_free_bytes: i64,
    /// What head left out.
    pub skipped: Vec<Skipped>,
    #[napi(ts_type = "'watcher' | 'walk'")]
    pub scan: ScanMode,
    pub scan_reason: String,
    #[napi(ts_type = "{ target: string; safety: string }")]
    pub interrupted_restore: Option<ws_ckpt::InterruptedRestore>,
    pub settings: Settings,
    pub warnings: Vec<String>,
}

/// Any path, in the type whose JSON loses no byte.
pub fn lossless(path: &std::path::Path) -> RelPath {
    path.as_os_str().as_bytes().into()
}

impl From<ws_ckpt::Status> for Status {
    fn from(status: ws_ckpt::Status) -> Self {
        Self {
            workspace: lossless(&status.workspace),
            workspace_exists: status.workspace_exists,
            store: lossless(&status.store),
            snapshots: status.snapshots as i64,
            head: status.head,
            store_bytes: status.store_bytes as i64,
            disk_free_bytes: status.disk_free_bytes as i64,
            skipped: each(&status.skipped),
            scan: status.scan,
            scan_reason: status.scan_reason,
            interrupted_restore: status.interrupted_restore,
            settings: status.settings.into(),
            warnings: status.warnings,
        }
    }
}
