//! All that can happen to a chat.

use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Author, CallId, Job, LastingShell, Part, Progress, Scope, Starter, Trail, TurnRecord, Warning};
use crate::sys::Process;

/// The start of what a turn was asked to do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Message {
    pub text: String,
    pub id: Option<String>,
    pub starter: Starter,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct NewStep {
    pub subagent: Option<String>,
    pub call: CallId,
    pub scope: Scope,
    pub label: String,
    pub owner: Process,
    pub last_pid: Option<u32>,
    /// As in [`super::Step`].
    #[serde(default)]
    pub shared: Vec<Vec<u8>>,
    #[serde(default)]
    pub folders: Vec<OsString>,
    /// What it adds to its turn's trail.
    #[serde(default)]
    pub trail: Trail,
}

/// Hosts repeat events, leave some out, and send some late. Any order leaves a sound state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    /// The host named the chat's session. Another name than before means a reset.
    SessionNamed {
        id: String,
        run: Option<String>,
    },
    /// A new chat began under the same key.
    Reset {
        at: Timestamp,
        run: Option<String>,
    },
    /// The host ended the session to compact it. The new one that follows is no reset.
    Compacting,
    /// A message arrived, or the run for one began.
    TurnAnnounced {
        run: Option<String>,
        message: Option<Message>,
    },
    /// The chat is about to call a tool. `message` is for a turn that was never announced with one.
    TurnEntered {
        run: Option<String>,
        message: Option<Message>,
    },
    /// `by` is the subagent that started it, if the chat itself did not.
    SubagentJoined {
        key: String,
        by: Option<String>,
    },
    /// It follows a look, unless the step only reads.
    StepBegan(NewStep),
    /// The step runs with no snapshot before it.
    StepUnwatched(NewStep),
    /// The host's record of a call that is over, which shows whether it fired a hook.
    StepReported {
        step: NewStep,
        run: Option<String>,
        has_failed: bool,
    },
    /// `scope` replaces the step's, where its result says more than its arguments did.
    StepEnded {
        subagent: Option<String>,
        call: CallId,
        has_host_id: bool,
        scope: Option<Scope>,
        job: Option<Job>,
    },
    /// The call was held back, and never ran.
    StepWithdrawn {
        subagent: Option<String>,
        call: CallId,
    },
    /// A step of a chat whose workspace is another folder comes here too. `turn` is its record, with nothing saved yet.
    VisitBegan {
        step: NewStep,
        turn: Box<TurnRecord>,
    },
    VisitEnded {
        subagent: Option<String>,
        call: CallId,
        progress: Progress,
    },
    ShellChanged(LastingShell),
    Warned(Warning),
    TurnEnded {
        run: Option<String>,
        subagent: Option<String>,
    },
    /// These processes have exited.
    OwnersGone(Vec<Process>),
    /// A look saved a snapshot for a claim.
    Saved {
        author: Author,
        part: Part,
    },
    /// Someone else saved a snapshot, such as a named one, that holds what a claim covers.
    Adopted {
        author: Author,
        part: Part,
    },
    /// A restore was made, which ends every turn's series of snapshots.
    Restored,
    /// A look is complete. `exited` are the jobs' processes that were gone before it began.
    Looked {
        newest: u64,
        exited: Vec<Process>,
    },
    LookFailed,
}
