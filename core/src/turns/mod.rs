//! Whose change is it? A state machine over a host's events, which knows no host, store, thread or sentence.
//!
//! A *step* is one tool call, and a *turn* is a message with the steps that it caused. The workspace is looked at
//! before and after every step that may write. [`claims`] says who owns what has changed since the last look, and
//! [`advance`] takes in each event, including the snapshots that a look made.
//!
//! ```text
//! message     step begins      step ends    step begins      step ends
//!    |-- user --|---- turn ------|-- user -----|---- turn ------|-- user, or uncertain while a job runs on
//! ```
//!
//! All of [`State`] is stored after each hook, so a process may die between any two.

mod claims;
mod event;
mod machine;
mod state;
mod trail;
mod verdict;

pub(crate) use claims::{Author, Claim, Ground, claims};
pub(crate) use event::{Event, Message, NewStep};
pub(crate) use machine::advance;
pub(crate) use state::{
    Activity, CallId, ChatState, Doubt, Dropped, Job, LastingShell, Part, Progress, Scope, Starter, State, Step,
    TurnId, TurnRecord,
};
pub(crate) use trail::{Gap, Origin, Trail, Unsaved, Warning};
pub(crate) use verdict::{Verdict, Work, verdict};
