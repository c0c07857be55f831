//! Undo for AI agents' workspaces, and their whole chat history.

pub mod agent;
mod api;
mod chats;
#[cfg(feature = "cli")]
pub mod cli;
mod config;
mod diff;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod history;
mod hosts;
mod path;
mod progress;
mod reach;
mod restore;
mod rewrite;
mod scan;
mod sqlite;
mod store;
mod sys;
mod tools;
mod tree;
mod turns;
mod wording;
mod workspace;

pub use api::error::{Conflict, Error, ErrorCode, Limit, Result, State, catch_panic};
pub use api::*;
pub use chats::Turns;
pub use config::{Age, Home, Keep, Setting, Settings, parse_size};
pub use history::{ChatSummary, History, HistoryOptions, HistoryPage, clean_line, user_words};
pub use path::RelPath;
pub use progress::{Phase, Progress};
pub use rewrite::{ErrorRewriter, Rewritten};
pub use sys::Pending;
pub use workspace::{KnownWorkspaces, Workspace};
