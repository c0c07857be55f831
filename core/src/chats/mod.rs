//! What is kept of chats, so that it outlasts the host's process: their turns, subagents and undelivered notices.
//!
//! `ledger` runs the state machine of `turns` on a workspace's store, and saves each change under its author. `standing`
//! reads back which turns are in force there. `mailbox` holds what must last even when no store can be written.
//!
//! A chat's own workspace counts its turns. Each other folder that a turn is followed into has a record of its share:
//! `whole_turn` puts those together, and `joint` restores them as one.

mod folders;
mod joint;
mod journal;
#[cfg(feature = "cli")]
mod latest;
mod ledger;
mod mailbox;
mod notes;
#[cfg(feature = "cli")]
mod saves;
mod standing;
mod turn_list;
mod whole_turn;

pub(crate) use folders::{Folders, Opener, shown_path};
pub(crate) use joint::{Leg, Restores, Task, choose_paths, legs_of, section};
pub(crate) use journal::{Running, interrupted_restores, is_joint_restore_of, restorer};
#[cfg(feature = "cli")]
pub(crate) use latest::{LatestTurn, trail_of_all_chats};
pub(crate) use ledger::{FIRST_SNAPSHOT_LIMIT, Ledger, Setting};
pub(crate) use mailbox::Mailboxes;
pub(crate) use notes::is_linked;
pub(crate) use standing::{Turn, TurnFacts, Uncertain};
pub use turn_list::Turns;
pub(crate) use whole_turn::{Basis, Choice, WholeTurn, turn_id};
