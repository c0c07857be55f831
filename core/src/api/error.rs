//! The one error type. A variant holds the facts of a failure, and maps to a stable [`ErrorCode`].
//!
//! `Display` words an error for a program's author. A front end whose users need other advice, such as a flag or a
//! tool's name, words that variant itself from its data. Nobody edits a finished message.

use std::fmt::{self, Display};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use itertools::Itertools;
use jiff::Timestamp;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::api::Reason;
use crate::path::RelPath;
use crate::wording::{local_time, size};

/// How much of each end of a very long message is kept.
const KEPT_LEN: usize = 8 << 10;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of a failure. Programs can rely on these, while messages may be reworded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    NotFound,
    Ambiguous,
    Exists,
    Invalid,
    Refused,
    Conflict,
    Busy,
    StoreFull,
    Corrupt,
    Io,
    Internal,
}

impl ErrorCode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotFound => "not_found",
            Self::Ambiguous => "ambiguous",
            Self::Exists => "exists",
            Self::Invalid => "invalid",
            Self::Refused => "refused",
            Self::Conflict => "conflict",
            Self::Busy => "busy",
            Self::StoreFull => "store_full",
            Self::Corrupt => "corrupt",
            Self::Io => "io",
            Self::Internal => "internal",
        }
    }

    /// An [`Error::Other`] with this code. The message names the cause and the way out.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error::Other { code: self, message: abridge(message.into()) }
    }
}

impl Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Why a call failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("there is no folder {}; create it, or name another workspace", .path.display())]
    NoSuchFolder { path: PathBuf },
    #[error("the workspace {} is gone; roll back to bring it back", .path.display())]
    WorkspaceGone { path: PathBuf },
    #[error("{} is {what}; choose a project's own folder as the workspace", .path.display())]
    UnfitWorkspace { path: PathBuf, what: &'static str },
    #[error("the path {path:?} {problem}; give one inside {}", .root.display())]
    BadPath { path: PathBuf, problem: &'static str, root: PathBuf },

    #[error("there is no snapshot {name:?}; list the snapshots to see their ids")]
    NoSuchSnapshot { name: String },
    #[error("{prefix:?} is the start of several ids, such as {}; give more of it", quoted(.ids))]
    AmbiguousPrefix { prefix: String, ids: Vec<String> },
    #[error("there is already a snapshot {id:?}; choose another id")]
    IdTaken { id: String },
    #[error("{id:?} is pinned; unpin it first, or delete with force")]
    Pinned { id: String },
    #[error("{path} is neither in {old} nor in {new}; check its spelling")]
    NoSuchPath { path: RelPath, old: State, new: State },
    #[error("{state} has no {path}; `ls` shows what it has")]
    NotIn { path: RelPath, state: State },
    #[error("no snapshot has {path}; check its spelling")]
    NeverSaved { path: RelPath },
    #[error(
        "there is no snapshot at or before {}{}",
        local_time(*.time),
        .first.map_or(String::new(), |first| format!(": the first is from {}; give a later time", local_time(first)))
    )]
    BeforeFirstSnapshot { time: Timestamp, first: Option<Timestamp> },
    #[error("{text:?} reads two ways, {readings}")]
    AmbiguousTime { text: String, readings: &'static str },
    #[error("a snapshot that held part of what {id:?} changed was deleted; roll back to an earlier one instead")]
    PartDeleted { id: String },
    #[error("snapshot {snapshot:?} left {path} out: {}", .reason.explain())]
    LeftOut { snapshot: String, path: RelPath, reason: Reason },

    #[error(
        "outside a workspace only single paths are saved, so there is no whole state to roll back to; name the paths"
    )]
    LoosePathsNeeded,
    #[error("there is no turn {id:?}; list the turns to see their ids")]
    NoSuchTurn { id: String },
    #[error("no turn or named checkpoint is left to undo; name a snapshot, or roll back to one")]
    NothingToUndo,
    #[error("no undo or rollback is left to redo")]
    NothingToRedo,
    #[error("the store no longer has what the latest restore did; roll back to {safety} for the state before it")]
    RestoreForgotten { safety: String },
    #[error("{id:?} is the first snapshot, with nothing before it to go back to; roll back to it instead")]
    FirstSnapshot { id: String },
    /// An undo that named no snapshot could mean `snapshot`, or the changes made since `head`.
    #[error(
        "nothing was undone: that could mean {snapshot:?}, or the unsaved changes to {}. Name that snapshot, or roll \
         back to {head:?}",
        some_of(.paths.iter())
    )]
    AmbiguousUndo { snapshot: String, head: String, paths: Vec<RelPath> },
    /// The same, where an agent's `turn` is the latest but changed no saved file, or was started by its host.
    #[error("nothing was undone: that could mean turn {turn} of {chat:?}, or the snapshot {snapshot:?}; name one")]
    UnclearTurn { chat: String, turn: u64, snapshot: String },
    #[error("{0}. Set conflicts to \"keep\" to undo the rest, or to \"overwrite\" to take the old versions")]
    Conflict(Conflict),
    #[error("nothing was changed: the restore would no longer do what the plan {expected} showed; preview it again")]
    StalePlan { expected: String },
    /// Some paths could not be written. With `unfinished`, the others were.
    #[error("{}. {}", some_of(.causes.iter()), if *.unfinished { UNFINISHED } else { "No file was changed" })]
    RestoreFailed { causes: Vec<Error>, unfinished: bool },

    #[error(
        "nothing was saved: {limit}, delete snapshots, or ignore paths in .ws-ckptignore{}",
        if .paths.is_empty() { String::new() } else { format!(". New or changed: {}", some_of(.paths.iter())) }
    )]
    StoreFull { limit: Limit, paths: Vec<RelPath> },
    #[error(
        "the workspace holds {}, and above 5 GiB automatic snapshots wait for one explicit checkpoint; call \
         ws-ckpt-checkpoint if the user agrees, or leave large folders out in .ws-ckptignore",
        size(*.bytes)
    )]
    TooLargeToStart { bytes: u64 },
    /// A step would destroy these paths, each given with the reason why it cannot be saved.
    #[error("this would destroy what cannot be saved: {}", some_of(.losses.iter().map(|(path, why)| format!("{path} ({why})"))))]
    WouldBeLost { losses: Vec<(RelPath, &'static str)> },
    #[error("the store is damaged; `ws-ckpt verify` names the snapshots and paths hit")]
    Damaged,
    #[error(
        "nothing was changed, because the store's copy of these is damaged: {}. Restore other paths, or another \
         snapshot; `ws-ckpt verify` names all that is hit",
        some_of(.paths.iter())
    )]
    DamagedFiles { paths: Vec<RelPath> },
    #[error(
        "nothing was changed, because git holds {lock}; try again when it is done, or delete that if no git is running"
    )]
    GitLocked { lock: RelPath },
    #[error("another process has held {} for two minutes; try again when it is done", .store.display())]
    StoreBusy { store: PathBuf },
    #[error("the store {} has format {found}, newer than the {known} that this version reads; upgrade ws-ckpt", .store.display())]
    NewerFormat { store: PathBuf, found: u64, known: u64 },

    #[error("cancelled")]
    Cancelled,
    #[error("cannot {doing}: {cause}")]
    Io { doing: String, kind: io::ErrorKind, cause: String },
    #[error("ws-ckpt hit a bug ({0}); try again, and please report it")]
    Panic(String),
    /// `source`, with what it means for the call that met it.
    #[error("{context}: {source}")]
    Within { context: String, source: Box<Error> },
    /// A failure with no facts that a caller could act on, such as an argument that does not parse.
    #[error("{message}")]
    Other { code: ErrorCode, message: String },
}

const UNFINISHED: &str = "The restore is unfinished: mend that and ask again, or take it back with redo";

/// The paths that stopped an undo.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conflict {
    pub paths: Vec<RelPath>,
    /// The later snapshots that changed them, oldest first. Unsaved changes are in none.
    pub snapshots: Vec<String>,
}

impl Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nothing was undone, because these were changed again since: {}", first_of(self.paths.iter(), 50))?;
        if self.snapshots.is_empty() { Ok(()) } else { write!(f, ". They changed in {}", quoted(&self.snapshots)) }
    }
}

/// One side of a comparison.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum State {
    Snapshot(String),
    BeforeSnapshot(String),
    Workspace,
}

impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Snapshot(id) => write!(f, "snapshot {id:?}"),
            Self::BeforeSnapshot(id) => write!(f, "the state before {id:?}"),
            Self::Workspace => f.write_str("the workspace"),
        }
    }
}

/// What a full store has run into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Disk { free_bytes: u64 },
    MaxStoreSize { bytes: u64 },
}

impl Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Disk { free_bytes } => {
                write!(f, "the store's disk has {} free, and 1 GiB must stay free; free some space", size(free_bytes))
            }
            Self::MaxStoreSize { bytes } => {
                write!(f, "the store has reached its max_store_size of {}; raise that", size(bytes))
            }
        }
    }
}

impl Error {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::NoSuchFolder { .. }
            | Self::WorkspaceGone { .. }
            | Self::NoSuchSnapshot { .. }
            | Self::NoSuchTurn { .. }
            | Self::NoSuchPath { .. }
            | Self::LeftOut { .. }
            | Self::NotIn { .. }
            | Self::NeverSaved { .. }
            | Self::BeforeFirstSnapshot { .. }
            | Self::PartDeleted { .. }
            | Self::NothingToUndo
            | Self::NothingToRedo
            | Self::RestoreForgotten { .. } => ErrorCode::NotFound,
            Self::AmbiguousPrefix { .. }
            | Self::AmbiguousUndo { .. }
            | Self::UnclearTurn { .. }
            | Self::AmbiguousTime { .. } => ErrorCode::Ambiguous,
            Self::IdTaken { .. } => ErrorCode::Exists,
            Self::BadPath { .. } | Self::FirstSnapshot { .. } | Self::LoosePathsNeeded => ErrorCode::Invalid,
            Self::UnfitWorkspace { .. }
            | Self::Pinned { .. }
            | Self::NewerFormat { .. }
            | Self::TooLargeToStart { .. }
            | Self::WouldBeLost { .. }
            | Self::Cancelled => ErrorCode::Refused,
            Self::Conflict(_) | Self::StalePlan { .. } => ErrorCode::Conflict,
            Self::StoreBusy { .. } | Self::GitLocked { .. } => ErrorCode::Busy,
            Self::StoreFull { .. } => ErrorCode::StoreFull,
            Self::Damaged | Self::DamagedFiles { .. } => ErrorCode::Corrupt,
            Self::Io { .. } => ErrorCode::Io,
            Self::Panic(_) => ErrorCode::Internal,
            Self::RestoreFailed { causes, .. } => causes.first().map_or(ErrorCode::Io, Self::code),
            Self::Within { source, .. } => source.code(),
            Self::Other { code, .. } => *code,
        }
    }

    /// As `Display`, but of bounded length even when it quotes a huge input.
    pub fn message(&self) -> String {
        abridge(self.to_string())
    }

    /// The workspace's paths that the failure is about.
    pub fn paths(&self) -> &[RelPath] {
        match self {
            Self::Conflict(Conflict { paths, .. })
            | Self::AmbiguousUndo { paths, .. }
            | Self::StoreFull { paths, .. }
            | Self::DamagedFiles { paths } => paths,
            Self::NoSuchPath { path, .. }
            | Self::NotIn { path, .. }
            | Self::NeverSaved { path }
            | Self::LeftOut { path, .. } => std::slice::from_ref(path),
            Self::Within { source, .. } => source.paths(),
            _ => &[],
        }
    }

    /// For a conflict, the later snapshots that changed its paths.
    pub fn snapshots(&self) -> &[String] {
        if let Self::Conflict(conflict) = self { &conflict.snapshots } else { &[] }
    }

    pub(crate) fn io(doing: impl Display, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        Self::Io { doing: doing.to_string(), kind: cause.kind(), cause: cause.to_string() }
    }

    pub(crate) fn within(self, context: impl Into<String>) -> Self {
        Self::Within { context: context.into(), source: Box::new(self) }
    }

    /// Whether a write failed because its disk is full.
    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { kind, .. } if crate::sys::is_disk_full(&(*kind).into()))
    }

    /// The error as data for JSON, with `message` as a front end has worded it.
    pub fn with_message(&self, message: String) -> impl Serialize {
        Worded(self, abridge(message))
    }
}

struct Worded<'a>(&'a Error, String);

impl Serialize for Worded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(error, message) = self;
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("code", &error.code())?;
        fields.serialize_entry("message", message)?;
        fields.serialize_entry("paths", error.paths())?;
        fields.serialize_entry("snapshots", error.snapshots())?;
        fields.end()
    }
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_message(self.to_string()).serialize(serializer)
    }
}

/// Messages quote their input, which may be huge. The cause is at one end or the other.
pub(crate) fn abridge(mut message: String) -> String {
    if message.len() > 2 * KEPT_LEN {
        let boundary = |near: usize| (near..).find(|&at| message.is_char_boundary(at)).unwrap_or(near);
        message.replace_range(boundary(KEPT_LEN)..boundary(message.len() - KEPT_LEN), " ... ");
    }
    message
}

/// Turns a failed system call into an `io` error that says what was being done.
pub(crate) trait Context<T> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| Error::io(doing(), cause))
    }
}

/// Runs `job`, and turns a panic into an `internal` error so that it never reaches a host.
pub fn catch_panic<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Error::Panic(text.unwrap_or("no message").to_owned()))
    })
}

fn quoted(ids: &[String]) -> String {
    some_of(ids.iter().map(|id| format!("{id:?}")))
}

/// The first few of `items`, and how many more there are.
pub(crate) fn some_of(items: impl Iterator<Item = impl Display>) -> String {
    first_of(items, 10)
}

pub(crate) fn first_of(mut items: impl Iterator<Item = impl Display>, limit: usize) -> String {
    let shown = items.by_ref().take(limit).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
