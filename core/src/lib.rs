//! Undo for AI agents' workspaces, and their whole chat history.

pub mod agent;
#[cfg(feature = "cli")]
pub mod cli;
mod config;
mod diff;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod history;
mod path;
mod progress;
mod report;
mod restore;
mod rewrite;
mod scan;
mod sqlite;
mod store;
mod sys;
mod tree;
mod wording;
mod workspace;

pub use config::{Age, Home, Keep, Setting, Settings, parse_size};
pub use error::{Conflict, Error, ErrorCode, Limit, Result, State, catch_panic};
pub use history::{ChatSummary, History, HistoryOptions, HistoryPage, clean_line, user_words};
pub use path::RelPath;
pub use progress::{Phase, Progress};
pub use report::*;
pub use rewrite::{ErrorRewriter, Rewritten};
pub use workspace::{
    CheckpointOptions, DiffOptions, KnownWorkspaces, OnConflict, Options, Page, RedoOptions, RollbackOptions,
    UndoOptions, Workspace,
};
