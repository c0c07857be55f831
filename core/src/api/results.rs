//! What calls return: plain data, in the user's words.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::config::Settings;
use crate::path::{RelPath, serialize_path};
use crate::tree::{Delta, Omission, Omitted, Tally};

pub type Metadata = serde_json::Map<String, serde_json::Value>;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Snapshot {
    pub id: String,
    /// The head that this snapshot was made on. It may have been deleted since.
    pub parent: Option<String>,
    #[cfg_attr(test, schemars(with = "String", extend("format" = "date-time")))]
    pub created_at: Timestamp,
    pub message: Option<String>,
    pub metadata: Option<Metadata>,
    pub pinned: bool,
    #[serde(flatten)]
    pub counts: Counts,
    pub skipped: Arc<[Skipped]>,
    /// What to tell the user when the snapshot is incomplete: what is missing, and what to do about it.
    pub warning: Option<String>,
}

/// How many paths a snapshot changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Counts {
    pub added: u64,
    pub modified: u64,
    pub removed: u64,
    pub renamed: u64,
}

impl From<Tally> for Counts {
    fn from(Tally { added, modified, removed, renamed }: Tally) -> Self {
        Self { added, modified, removed, renamed }
    }
}

impl Counts {
    pub fn total(&self) -> u64 {
        self.added + self.modified + self.removed + self.renamed
    }
}

/// A path that a snapshot left out, or that a restore left alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Skipped {
    pub path: RelPath,
    pub reason: Reason,
}

impl From<Omitted> for Skipped {
    fn from(Omitted { path, reason }: Omitted) -> Self {
        Self { path, reason: reason.into() }
    }
}

/// Why a path was left out of a snapshot, or left alone by a restore.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    Ignored,
    Cache,
    /// Our own stores, or a host's state folder.
    Internal,
    Special,
    Unreadable,
    TooLarge,
    TooDeep,
    OpenInHost,
    /// This reason and those after it arise only in a restore.
    Git,
    DatabaseInUse,
    Changed,
    Occupied,
    Mounted,
    InUse,
    Derived,
    Moved,
    Remote,
    RefFormat,
    NewWork,
}

impl From<Omission> for Reason {
    fn from(omission: Omission) -> Self {
        match omission {
            Omission::Ignored => Self::Ignored,
            Omission::Cache => Self::Cache,
            Omission::Internal => Self::Internal,
            Omission::Special => Self::Special,
            Omission::Unreadable => Self::Unreadable,
            Omission::TooLarge => Self::TooLarge,
            Omission::TooDeep => Self::TooDeep,
            Omission::OpenInHost => Self::OpenInHost,
        }
    }
}

impl Reason {
    /// A few words for people, with the way out where there is one.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Ignored => "matched by .ws-ckptignore",
            Self::Cache => "a cache (CACHEDIR.TAG); `!dir/` in .ws-ckptignore takes it back",
            Self::Internal => "ws-ckpt's or the host's own state",
            Self::Special => "a socket, pipe, device or kernel file system",
            Self::Unreadable => "could not be read; check its permissions",
            Self::TooLarge => "too large for the store; raise max_store_size, free some disk, or ignore it",
            Self::TooDeep => "more than 256 folders deep",
            Self::OpenInHost => "open in this program, whose locks a read would drop",
            Self::Git => "a repository that differs; include_git rewinds it too",
            Self::DatabaseInUse => "a SQLite database that its program would not let go of; stop it, then ask again",
            Self::Changed => "changed since the restore began; ask again to restore it too",
            Self::Occupied => "a folder is in the way, and holds paths that must stay",
            Self::Mounted => {
                "a mount point, which cannot be replaced or removed; unmount it, or copy from `ws-ckpt show`"
            }
            Self::InUse => "a program has it open for writing; to restore it, stop that and ask again for this path",
            Self::Derived => "a cache, a log or a file that git ignores, which has changed again since",
            Self::Moved => "it has moved again since, or is checked out",
            Self::Remote => "a remote-tracking ref; a push is not undone",
            Self::RefFormat => "refs in a format that ws-ckpt cannot read, so no branch was moved",
            Self::NewWork => "a repository or worktree that has been worked in since, or whose files are elsewhere",
        }
    }

    /// Why a path that is lost was not saved.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Cache => "it was tagged as a cache",
            Self::Ignored => ".ws-ckptignore matched it",
            Self::Unreadable => "it could not be read",
            Self::TooLarge => "it was too large for the store",
            other => other.explain(),
        }
    }

    /// Whether the path is left out for its name or place, whatever it holds.
    pub(crate) fn is_by_rule(self) -> bool {
        matches!(self, Self::Ignored | Self::Cache | Self::Internal)
    }

    /// Whether the user may have counted on this path being saved.
    pub fn is_gap(self) -> bool {
        matches!(self, Self::Unreadable | Self::TooLarge | Self::TooDeep | Self::OpenInHost)
    }
}

/// One path that differs. A folder is listed only when it is empty, or its own mode or owner changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Change {
    pub path: RelPath,
    pub kind: ChangeKind,
    pub old_path: Option<RelPath>,
    /// The change in the format of `git diff`, when that was asked for.
    pub patch: Option<String>,
    /// How many lines changed, when that was asked for and both sides are text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(skip))]
    pub lines: Option<LineCounts>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LineCounts {
    pub added: u64,
    pub removed: u64,
}

impl From<Delta> for Change {
    fn from(delta: Delta) -> Self {
        Self { kind: delta.kind(), path: delta.path, old_path: delta.old_path, patch: None, lines: None }
    }
}

impl Change {
    /// The patch for a person or a model to read, with one line in place of a binary file's bytes.
    pub fn readable_patch(&self) -> Option<String> {
        let patch = self.patch.as_deref()?;
        let is_binary = |part: &&str| part.contains(&format!("\n{}", crate::diff::BINARY_MARK));
        match Some(patch).filter(is_binary).and_then(|patch| patch.split_once("\nindex ")) {
            Some((header, _)) => Some(format!("{header}\nBinary files differ\n")),
            None => Some(patch.to_owned()),
        }
    }

    pub(crate) fn with_paths(&self, convert: impl Fn(&RelPath) -> RelPath) -> Self {
        Self { path: convert(&self.path), old_path: self.old_path.as_ref().map(convert), ..self.clone() }
    }

    /// Its path, and for a rename the old one first.
    pub(crate) fn ends(&self) -> impl Iterator<Item = &RelPath> {
        self.old_path.iter().chain([&self.path])
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Removed,
    Renamed,
}

impl ChangeKind {
    pub fn marker(self) -> char {
        match self {
            Self::Added => '+',
            Self::Modified => 'M',
            Self::Removed => '-',
            Self::Renamed => 'R',
        }
    }
}

/// What a rollback, an undo or a redo did, or in a preview what it would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Restore {
    /// The snapshot that was restored or undone. For a redo, the target of the restore that was taken back.
    pub target: String,
    pub changes: Vec<Change>,
    /// The paths that exist and were left alone.
    pub kept: Vec<Skipped>,
    /// The changed files in which later edits were kept.
    pub merged: Vec<RelPath>,
    /// What is gone and is in no snapshot, with the reason why it was not saved.
    pub lost: Vec<Skipped>,
    /// The paths that could not be merged, and were kept or overwritten as the caller asked.
    pub conflicts: Vec<RelPath>,
    /// A token for exactly these changes. Give a preview's as `expect`.
    pub plan: String,
    /// The snapshot of the state before the restore. A preview has none.
    pub safety: Option<String>,
}

/// An agent's turn that ran something which may write. Its paths are absolute.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TurnInfo {
    /// Names the turn in all its folders.
    pub id: String,
    /// The host's key for its chat.
    pub chat: String,
    /// Its number in that chat, as in `turn:N`.
    pub turn: u64,
    #[cfg_attr(test, schemars(with = "String", extend("format" = "date-time")))]
    pub began_at: Timestamp,
    /// The host started it, as for a heartbeat or a schedule.
    pub by_host: bool,
    pub message: Option<String>,
    pub message_id: Option<String>,
    /// Short labels of its first steps that may write.
    pub ran: Vec<String>,
    /// The chat's own workspace.
    pub workspace: RelPath,
    /// The workspaces in which it has snapshots. `/` stands for the loose paths.
    pub folders: Vec<RelPath>,
    /// Its latest snapshot in the workspace that was asked about, or else in the chat's own.
    pub snapshot: Option<String>,
    /// Without caches and logs.
    pub changed: Vec<RelPath>,
    /// The ids of the snapshots that may be its work too.
    pub uncertain: Vec<String>,
    /// What its steps named that could not be saved.
    pub unsaved: Vec<RelPath>,
    pub undone: bool,
}

/// One change in a path's history.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Version {
    /// The snapshot that has this version. For a removal, the first one without it.
    pub snapshot: Snapshot,
    pub change: Change,
}

/// A file, link or folder of a snapshot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PathInfo {
    pub path: RelPath,
    pub kind: PathKind,
    /// In bytes, for a file or a link.
    pub size: Option<u64>,
    /// The permission bits.
    pub mode: Option<u32>,
    /// Why it was left out, if it was.
    pub reason: Option<Reason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum PathKind {
    File,
    Link,
    Folder,
    LeftOut,
}

/// What `delete` or `cleanup` removed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Removal {
    pub deleted: Vec<String>,
    pub freed_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Status {
    #[serde(serialize_with = "serialize_path")]
    pub workspace: PathBuf,
    /// False when the folder has moved or gone.
    pub workspace_exists: bool,
    #[serde(serialize_with = "serialize_path")]
    pub store: PathBuf,
    pub snapshots: u64,
    pub head: Option<String>,
    pub store_bytes: u64,
    pub disk_free_bytes: u64,
    /// What head left out.
    pub skipped: Arc<[Skipped]>,
    pub scan: ScanMode,
    pub scan_reason: String,
    pub interrupted_restore: Option<InterruptedRestore>,
    pub settings: Settings,
    pub warnings: Vec<String>,
}

/// How the next checkpoint will learn what changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ScanMode {
    Watcher,
    Walk,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct InterruptedRestore {
    pub target: String,
    pub safety: String,
}

/// A store found whole. Damage is a `corrupt` error that names the snapshots and paths hit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Verified {
    pub snapshots: u64,
    pub objects: u64,
    pub bytes: u64,
}
