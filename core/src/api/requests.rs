//! What callers pass in.

use std::path::PathBuf;
use std::str::FromStr;

use super::Clock;
use crate::api::Metadata;
use crate::api::error::{Error, ErrorCode, Result};
use crate::config::{Home, is_portable_forced};

/// Words that the tools take in place of an id, and that no snapshot may have as its own.
pub(crate) const SESSION_START: &str = "session_start";
pub(crate) const LAST_TURN: &str = "last_turn";
pub(crate) const ALL: &str = "all";

/// How a handle works. [`crate::Workspace::open`] uses [`Options::from_env`].
#[derive(Debug, Clone)]
pub struct Options {
    pub home: Home,
    /// Learn of changes from inotify. Setting it up does not pay for a handle that makes one call.
    pub watch: bool,
    /// Work as on systems with neither inotify nor private descriptor tables.
    pub portable: bool,
    /// The calling program never opens a workspace's database through the same build of SQLite as this crate's, as a
    /// Rust program that uses `rusqlite` does. Only then can a database that it has open be put back.
    pub has_own_sqlite: bool,
    pub clock: Clock,
}

impl Options {
    pub fn new(home: Home) -> Self {
        Self { home, watch: true, portable: false, has_own_sqlite: false, clock: Clock::default() }
    }

    /// The folders from the environment. `WS_CKPT_PORTABLE=1` forces the portable path.
    pub fn from_env() -> Result<Self> {
        Ok(Self { portable: is_portable_forced(), ..Self::new(Home::from_env()?) })
    }
}

#[derive(Debug, Clone, Default)]
pub struct CheckpointOptions {
    /// Generated when `None`. A named checkpoint is always made, even with `if_changed`.
    pub id: Option<String>,
    pub message: Option<String>,
    pub metadata: Option<Metadata>,
    pub pin: bool,
    pub if_changed: bool,
}

#[derive(Debug, Clone, Default)]
pub struct DiffOptions {
    /// Paths or globs, relative to the workspace or absolute inside it. `None` is everything.
    pub paths: Option<Vec<PathBuf>>,
    pub patch: bool,
    /// Count the added and removed lines of each text file.
    pub line_counts: bool,
}

#[derive(Debug, Clone, Default)]
pub struct RollbackOptions {
    /// Relative to the workspace, or absolute inside it. `None` is everything, and an empty list is `invalid`.
    pub paths: Option<Vec<PathBuf>>,
    pub preview: bool,
    pub include_git: bool,
    /// A preview's `plan`. The restore fails with `conflict` if it would now do anything else.
    pub expect: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct UndoOptions {
    /// Undo only these, relative to the workspace or absolute inside it. An empty list is `invalid`.
    pub paths: Option<Vec<PathBuf>>,
    pub preview: bool,
    pub conflicts: OnConflict,
    /// A preview's `plan`. The restore fails with `conflict` if it would now do anything else.
    pub expect: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct RedoOptions {
    pub preview: bool,
    pub conflicts: OnConflict,
    /// A preview's `plan`. The restore fails with `conflict` if it would now do anything else.
    pub expect: Option<String>,
}

/// What an undo does with a path that was changed again since, and cannot be merged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnConflict {
    /// Change nothing at all.
    #[default]
    Fail,
    /// Leave the path as it is, and undo the rest.
    Keep,
    /// Take the old version. The present one is in the safety snapshot.
    Overwrite,
}

impl FromStr for OnConflict {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "fail" => Ok(Self::Fail),
            "keep" => Ok(Self::Keep),
            "overwrite" => Ok(Self::Overwrite),
            _ => Err(ErrorCode::Invalid.error(format!("conflicts must be fail, keep or overwrite, not {text:?}"))),
        }
    }
}

/// A window on the list of snapshots: the newest `limit` that are older than `before`.
#[derive(Debug, Clone, Default)]
pub struct Page {
    pub limit: Option<usize>,
    pub before: Option<String>,
    /// Only those from this time on, such as `2h`, `yesterday` or `2027-01-02T15:00`.
    pub since: Option<String>,
    /// Also the states between a turn's steps.
    pub steps: bool,
}

/// A window on agents' turns.
#[derive(Debug, Clone, Default)]
pub struct TurnsOptions {
    /// Only those that worked in this workspace.
    pub workspace: Option<PathBuf>,
    /// Only so many of the newest.
    pub limit: Option<usize>,
    /// Only those from this time on.
    pub since: Option<String>,
}

/// A window on a path's history.
#[derive(Debug, Clone, Default)]
pub struct LogOptions {
    /// Only so many of the newest.
    pub limit: Option<usize>,
    /// Only those older than this snapshot.
    pub before: Option<String>,
    /// Only those from this time on.
    pub since: Option<String>,
    pub patch: bool,
}

/// Checks the id of a new snapshot.
pub(crate) fn check_id(id: &str) -> Result<()> {
    let problem = match id {
        _ if !(1..=128).contains(&id.chars().take(129).count()) => "an id is 1 to 128 characters long".to_owned(),
        _ if id.chars().any(|c| c == '/' || c.is_control()) => format!("the id {id:?} has a / or a control character"),
        SESSION_START | LAST_TURN | ALL => format!("{id:?} is a reserved word"),
        _ => return Ok(()),
    };
    Err(ErrorCode::Invalid.error(format!("{problem}; choose another id")))
}
