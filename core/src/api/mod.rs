//! What callers pass in and get back: plain data, in the user's words.
//!
//! The bindings' result types are generated from `results`, and the tools' schemas and checks both come from `tools`.

pub(crate) mod chat;
pub(crate) mod error;
#[cfg(test)]
mod generate;
mod json;
mod requests;
mod results;
mod time;
pub(crate) mod tools;

pub use json::to_camel_case_json;
pub(crate) use requests::{ALL, LAST_TURN, SESSION_START, check_id};
pub use requests::{
    CheckpointOptions, DiffOptions, LogOptions, OnConflict, Options, Page, RedoOptions, RollbackOptions, TurnsOptions,
    UndoOptions,
};
pub use results::*;
pub use time::Clock;
pub(crate) use time::Period;
