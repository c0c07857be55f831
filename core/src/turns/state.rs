//! What is remembered between events. It is stored as JSON, in which snapshots go by number, since an id can be deleted
//! and given out again. Version 0.1.0 wrote the same notes with fewer fields.

use std::collections::BTreeMap;
use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Message, Origin, Trail, Warning};
use crate::sys::Process;

/// One chat, and all that it shares with the other chats of its workspace.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct State {
    /// The host's lasting key for the chat.
    pub key: String,
    pub chat: ChatState,
    pub activity: Activity,
    /// At least the records of the chat's current turn, of its subagents' turns, and of every step and job.
    pub records: BTreeMap<TurnId, TurnRecord>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TurnId {
    pub key: String,
    /// It counts the key's turns across resets.
    pub serial: u64,
}

/// The latest chat of one key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ChatState {
    /// The name of the host that runs it.
    pub host: Option<String>,
    /// When the host gives another, a new chat has begun.
    pub session_id: Option<String>,
    /// The host is compacting the chat, so its next new session is still this chat.
    pub is_compacting: bool,
    pub began: Timestamp,
    /// The state when the chat began.
    pub baseline: Option<u64>,
    /// How many turns the key has had in all, and how many of them belong to earlier chats.
    pub serial: u64,
    pub earlier: u64,
    /// A turn that has called no tool yet.
    pub next: Option<OpenTurn>,
    /// The latest turn that has called one.
    pub current: Option<OpenTurn>,
    /// The key of each recent subagent, with the serial number of the turn that started it.
    pub subagents: Vec<(String, u64)>,
    /// The chat knows of every restore up to this snapshot.
    pub restores_seen: Option<u64>,
    pub shell: Option<LastingShell>,
}

/// What one command leaves for the next, on a host whose shell lasts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastingShell {
    /// The shell ends with this process.
    pub owner: Process,
    pub directory: OsString,
    /// The exported variables that hold a path.
    pub variables: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OpenTurn {
    pub serial: u64,
    /// The host's id of the model's run.
    pub run: Option<String>,
    pub message: Option<Message>,
    pub began: Timestamp,
    pub has_ended: bool,
    /// The ids of its latest calls that fired a hook.
    pub hooked_calls: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Starter {
    #[default]
    Person,
    /// A heartbeat, a schedule or a wake-up.
    Host,
}

/// A turn that ran something which may write. It outlives its chat.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TurnRecord {
    pub serial: u64,
    /// From 1 in each chat.
    pub number: u64,
    pub began: Timestamp,
    pub starter: Starter,
    /// Once the turn has a snapshot, only that keeps the words, so that they go when it does.
    pub message: Option<String>,
    pub message_id: Option<String>,
    /// Short labels of its first steps that may write, and how many there were in all.
    pub ran: Vec<String>,
    pub step_count: u64,
    /// Its own changes, oldest first. A later part with the same base holds all that an earlier one does.
    pub parts: Vec<Part>,
    /// The snapshot that stands for it in lists.
    pub latest: Option<u64>,
    /// Parts that others saved, and that `latest` does not stand for yet.
    pub adopted: Vec<u64>,
    /// Snapshots that may be its work, oldest first.
    pub uncertain: Vec<(u64, Doubt)>,
    /// A step ran while automatic snapshots were off or failing.
    pub unwatched: bool,
    /// The restore by which the last of it was undone, path by path.
    pub dismissed_by: Option<u64>,
    /// Version 0.1.0's mark that all of its parts are uncertain.
    pub mixed: bool,
    /// The id of its first tool call, by which a host's transcript can be tied to it.
    pub first_call: Option<String>,
    /// Set while the turn is on a branch that the user has rewound the chat away from.
    pub dropped: Option<Dropped>,
    pub trail: Trail,
    pub origin: Option<Origin>,
}

/// What became of a dropped turn's changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Dropped {
    LeftInFiles,
    /// They were undone because of the rewind, and so come back with their branch.
    Undone,
    /// Our own rewind has undone them, and the host has not dropped the turn yet.
    Ahead,
}

/// A run of snapshots with none of anyone else's in between.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub seq: u64,
    pub base: Option<u64>,
    /// The first of the run, if that is not `seq`.
    #[serde(default)]
    pub first: Option<u64>,
}

/// Why a change cannot be told from other work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Doubt {
    /// A command that the turn started was still running.
    Background,
    /// A step of another turn was running too.
    Overlap,
    /// The step's end was never reported or could not be saved, so later edits may be mixed in.
    CutOff,
}

/// What all chats of the workspace are doing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Activity {
    /// Those that began since the last look, or were running at it.
    pub steps: Vec<Step>,
    pub jobs: Vec<(TurnId, Job)>,
    /// The newest snapshot at the last look.
    pub seen: u64,
    /// Where among all chats' records the search for outdated ones goes on.
    pub swept_to: String,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub turn: TurnId,
    pub subagent: Option<String>,
    pub call: CallId,
    pub scope: Scope,
    /// The process that will report its end. The step is healthy for as long as that lives.
    pub owner: Process,
    /// The system's newest process id when it began.
    pub last_pid: Option<u32>,
    pub progress: Progress,
    /// The paths here whose changes another store records for this step, since one folder lies in the other.
    #[serde(default)]
    pub shared: Vec<Vec<u8>>,
    /// The roots of the other stores that have to hear of its end.
    #[serde(default)]
    pub folders: Vec<OsString>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Progress {
    Running,
    /// It reported its end, perhaps leaving a job behind, and waits for the look that saves its work.
    Ended(Option<Job>),
    CutOff,
}

/// What pairs a step's end with its start.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallId {
    pub tool: String,
    /// The host's id of the call, or else a digest of its arguments.
    pub id: String,
}

/// What a step may change in the workspace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Scope {
    /// It only reads, only runs our own tools, or is recorded by other stores alone.
    Nothing,
    /// It changes something that is not the workspace's, and may never report its end.
    Elsewhere,
    /// These paths, relative to the workspace.
    Paths(Vec<Vec<u8>>),
    Anything,
}

/// A command that runs on after its step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Empty where the system does not tell, and the job is then taken to run until `until`.
    pub processes: Vec<Process>,
    pub until: Option<Timestamp>,
    /// What it may change, where that is not anything.
    #[serde(default)]
    pub paths: Option<Vec<Vec<u8>>>,
}

impl ChatState {
    /// The number of the turn in progress.
    pub fn number(&self) -> u64 {
        self.next
            .as_ref()
            .or(self.current.as_ref())
            .map_or(self.serial, |turn| turn.serial)
            .saturating_sub(self.earlier)
    }
}

impl OpenTurn {
    /// `None` when either side has no run id.
    pub fn is_run(&self, run: Option<&String>) -> Option<bool> {
        self.run.as_ref().zip(run).map(|(own, other)| own == other)
    }
}

impl State {
    pub fn turn_id(&self, serial: u64) -> TurnId {
        TurnId { key: self.key.clone(), serial }
    }

    /// The turn that a call of the chat, or of this subagent, belongs to.
    pub fn turn_of(&self, subagent: Option<&String>) -> TurnId {
        let joined = self.chat.subagents.iter().find(|(key, _)| Some(key) == subagent).map(|(_, serial)| *serial);
        self.turn_id(joined.or(self.chat.current.as_ref().map(|turn| turn.serial)).unwrap_or(self.chat.serial))
    }

    /// The step that an end with this id belongs to. A host may change a call's arguments between its two hooks.
    pub fn running_step(&self, subagent: Option<&String>, call: &CallId, has_host_id: bool) -> Option<usize> {
        let is_open = |step: &Step| {
            step.progress == Progress::Running
                && step.turn.key == self.key
                && step.subagent.as_ref() == subagent
                && step.call.tool == call.tool
        };
        let steps = &self.activity.steps;
        let exact = steps.iter().position(|step| is_open(step) && step.call.id == call.id);
        exact.or_else(|| steps.iter().position(|step| is_open(step) && !has_host_id))
    }
}
