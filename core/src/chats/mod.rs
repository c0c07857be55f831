//! What is kept of chats, so that it outlasts the host's process: their turns, subagents and undelivered notices.
//!
//! `ledger` runs the state machine of `turns` on a workspace's store, and saves each change under its author. `standing`
//! reads back which turns are in force. `mailbox` holds what must last even when no store can be written.

mod ledger;
mod mailbox;
mod notes;
mod standing;

pub(crate) use ledger::{Ledger, Setting};
pub(crate) use mailbox::Mailboxes;
pub(crate) use standing::{Choice, Turn, TurnFacts, all_turns, unclear_turn_since};
