//! Compares and merges what files hold, where `tree` compares only their hashes.

mod contents;
mod merge;
mod patch;
mod pathspec;
mod renames;

pub(crate) use contents::Contents;
pub(crate) use merge::{Neighbours, choose, merge_text};
pub(crate) use patch::{BINARY_MARK, Patcher};
pub(crate) use pathspec::Pathspec;
pub(crate) use renames::pair_edited_renames;
