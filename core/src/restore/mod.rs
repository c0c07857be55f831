//! Makes the workspace hold another tree. The only code that writes a workspace.
//!
//! ```text
//! request   what was asked for: a rollback, an undo or a redo
//! survey    the workspace as it is, with what the restore will touch read afresh and unlocked
//! resolve   the tree to make: `reverse` and `settle` merge an undo with later work, `git` does so for repositories,
//!           and `protect` and `in_use` put back whatever has to stay as it is
//! run       save the safety snapshot with the plan, `apply` it, and record the result
//! ```

mod apply;
mod build;
mod databases;
mod derived;
mod flush;
mod git;
mod goal;
mod in_use;
mod open_databases;
mod plan;
mod protect;
mod remove;
mod request;
mod resolve;
mod resume;
mod reverse;
mod root;
mod run;
mod settle;
mod survey;
mod times;
mod unlock;

use std::collections::BTreeMap;

pub(crate) use build::export;
pub(crate) use derived::{is_cache, is_log};
#[cfg(feature = "cli")]
pub(crate) use request::latest_undoable;
pub(crate) use request::{Unsaved, latest_standing_restore, redo, rollback, undo, undo_latest};
pub(crate) use resume::clear_staging;
pub(crate) use reverse::effect_of;
#[cfg(feature = "fuzzing")]
pub(crate) use {plan::plan, protect::Protection};

use crate::api::Reason;
use crate::path::RelPath;

/// The paths that a restore leaves alone.
pub(crate) type Kept = BTreeMap<RelPath, Reason>;

const GIT: &[u8] = b".git";
