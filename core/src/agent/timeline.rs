//! What the timeline page shows and does: a chat's turns, the snapshots between them, their changes, and restores.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;

use super::turns::{Step, TurnState, Who};
use super::{Agent, Chat, Pending};
use crate::error::{Error, ErrorCode, Result};
use crate::path::{RelPath, serialize_path};
use crate::report::{Change, ChangeKind, Counts, Reason, Restore};
use crate::workspace::{DiffOptions, Entry, Kind, RollbackOptions};

/// How many changes come with an entry, and how many with anything else.
const GLIMPSE: usize = 8;
const MOST_CHANGES: usize = 1_000;
/// Of the snapshots that belong to no turn, older ones come with a count alone.
const NEWEST_GLIMPSED: usize = 100;
const ENTRIES_AT_ONCE: usize = 256;

#[derive(Debug, Serialize)]
pub struct Timeline {
    #[serde(serialize_with = "serialize_path")]
    pub workspace: PathBuf,
    /// Oldest first.
    pub entries: Vec<TimelineEntry>,
}

/// A turn of the chat that changed files, or a snapshot that belongs to none of its turns.
#[derive(Debug, Serialize)]
pub struct TimelineEntry {
    pub kind: TimelineKind,
    /// For a turn, its last snapshot.
    pub snapshot: String,
    /// Milliseconds since 1970, as in the host's transcripts.
    pub at: i64,
    pub message: Option<String>,
    pub undone: bool,
    #[serde(flatten)]
    pub changes: ChangeList,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TimelineKind {
    Turn,
    Baseline,
    Edits,
    Named,
    OtherChat,
    BeforeRestore,
    Restored,
}

/// The first of `change_count` changes. All that changed inside a `.git` counts as one.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeList {
    pub changes: Vec<Change>,
    pub change_count: usize,
}

/// Each names a snapshot.
#[derive(Debug, Clone)]
pub enum TimelineTarget {
    /// The turn of this chat that ended in it.
    Undo(String),
    To(String),
}

#[derive(Debug, Default, Serialize)]
pub struct TimelineRestore {
    #[serde(flatten)]
    pub changes: ChangeList,
    pub kept: Vec<KeptPath>,
    /// In a preview, why the restore itself would be refused.
    pub conflict: Option<String>,
    pub warning: Option<&'static str>,
    pub safety: Option<String>,
    /// The folder that it was for.
    #[serde(serialize_with = "serialize_path")]
    pub workspace: PathBuf,
}

#[derive(Debug, Serialize)]
pub struct KeptPath {
    pub path: RelPath,
    pub why: &'static str,
}

impl Agent {
    /// The entries of the chat's workspace whose time, in milliseconds, is in `span`.
    pub fn timeline(&self, chat: &Chat, span: Range<i64>) -> Result<Pending<Timeline>> {
        let workspace = self.switches(chat)?.workspace.0;
        self.on_store(chat, move |step| {
            Ok(Timeline { workspace, entries: step.map_or(Ok(Vec::new()), |step| entries(step, &span))? })
        })
    }

    /// What an entry changed. With `path`, only that file, and its patch.
    pub fn timeline_diff(&self, chat: &Chat, snapshot: String, path: Option<PathBuf>) -> Result<Pending<ChangeList>> {
        self.on_store(chat, move |step| {
            let step = step.ok_or_else(no_snapshots)?;
            let entry = step.session.resolve(&snapshot)?;
            let mut parts = turn_ending_in(step, &entry)?.map_or(Ok(vec![entry]), |turn| parts(step, &turn))?;
            // The first snapshot changed nothing, and its patches would show every file to a mere reader.
            parts.retain(|part| part.base.is_some());
            path.map_or_else(|| changes(step, &parts, MOST_CHANGES), |path| patches(step, &parts, &path))
        })
    }

    pub fn timeline_restore(
        &self,
        chat: &Chat,
        target: TimelineTarget,
        preview: bool,
    ) -> Result<Pending<TimelineRestore>> {
        self.on_store(chat, move |step| {
            let step = step.ok_or_else(no_snapshots)?;
            if !preview && step.has_running_call() {
                let cause = "nothing was restored: an agent is running a tool in this workspace; try again afterwards";
                return Err(ErrorCode::Busy.error(cause));
            }
            let restore = match restore(step, &target, preview) {
                Err(error) if preview && error.code() == ErrorCode::Conflict => {
                    TimelineRestore { conflict: Some(error.message()), ..TimelineRestore::default() }
                }
                outcome => outcome?,
            };
            Ok(TimelineRestore { workspace: step.session.place.root.clone(), ..restore })
        })
    }

    /// Queues `job` behind the chat's hooks. It gets `None` if the workspace has no store, and none is made.
    fn on_store<T: Send + 'static>(
        &self,
        chat: &Chat,
        job: impl FnOnce(Option<&mut Step>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<Pending<T>> {
        let who = self.who(chat, None).0;
        Ok(self.lane(&self.switches(chat)?.workspace.0)?.push(move |desk| {
            let (with_store, who) = (job.clone(), Who { ended: desk.ended.clone(), ..who });
            let found = match desk.workspace() {
                Ok(workspace) => {
                    workspace.with_existing(move |session| Step::run(session, &who, |step| with_store(Some(step))))?
                }
                Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::Refused) => None,
                Err(error) => return Err(error),
            };
            found.map_or_else(|| job(None), |(value, _)| Ok(value))
        }))
    }
}

fn no_snapshots() -> Error {
    ErrorCode::NotFound.error("this workspace has no snapshots")
}

fn entries(step: &Step, span: &Range<i64>) -> Result<Vec<TimelineEntry>> {
    let snapshots = snapshots_in(step, span)?;
    if snapshots.is_empty() {
        return Ok(Vec::new());
    }
    let numbers: HashSet<u64> = snapshots.iter().map(|entry| entry.seq).collect();
    let mut records = step.records()?;
    let in_turns: HashSet<u64> = records.iter().flat_map(|record| &record.parts).map(|part| part.seq).collect();
    records.retain(|record| record.parts.iter().any(|part| numbers.contains(&part.seq)));

    let mut entries = Vec::new();
    for turn in step.states(records)? {
        let turn = turn?;
        let parts = parts(step, &turn)?;
        if let Some(last) = parts.last().filter(|last| numbers.contains(&last.seq)) {
            let undone = turn.standing.is_empty() || turn.record.dismissed;
            let entry = TimelineEntry { undone, ..shown(last, TimelineKind::Turn, changes(step, &parts, GLIMPSE)?) };
            entries.extend((entry.changes.change_count > 0).then_some((last.seq, entry)));
        }
    }
    for (place, snapshot) in snapshots.into_iter().filter(|entry| !in_turns.contains(&entry.seq)).enumerate() {
        let kind = match snapshot.kind {
            Kind::Named => TimelineKind::Named,
            Kind::SessionStart => TimelineKind::Baseline,
            Kind::TurnStart => TimelineKind::Edits,
            Kind::TurnEnd => TimelineKind::OtherChat,
            Kind::Safety => TimelineKind::BeforeRestore,
            Kind::Restored => TimelineKind::Restored,
        };
        let changed = match snapshot.base {
            None => ChangeList::default(),
            Some(_) if place < NEWEST_GLIMPSED => changes(step, std::slice::from_ref(&snapshot), GLIMPSE)?,
            Some(_) => ChangeList { changes: Vec::new(), change_count: Counts::from(snapshot.counts).total() as usize },
        };
        entries.push((snapshot.seq, shown(&snapshot, kind, changed)));
    }
    Ok(entries.into_iter().sorted_by_key(|entry| entry.0).map(|entry| entry.1).collect())
}

fn shown(snapshot: &Entry, kind: TimelineKind, changes: ChangeList) -> TimelineEntry {
    let (at, message) = (snapshot.created_at.as_millisecond(), snapshot.message.clone());
    TimelineEntry { kind, snapshot: snapshot.id.clone(), at, message, undone: false, changes }
}

/// Newest first.
fn snapshots_in(step: &Step, span: &Range<i64>) -> Result<Vec<Entry>> {
    let (mut found, mut newest) = (Vec::new(), u64::MAX);
    loop {
        let batch = step.session.entries_down_from(newest, ENTRIES_AT_ONCE)?;
        let goes_on = batch.last().filter(|oldest| oldest.created_at.as_millisecond() >= span.start).map(|e| e.seq - 1);
        found.extend(batch.into_iter().filter(|entry| span.contains(&entry.created_at.as_millisecond())));
        let Some(next) = goes_on else { return Ok(found) };
        newest = next;
    }
}

/// The snapshots that are left of a turn's work, oldest first, whether or not it was undone.
fn parts(step: &Step, turn: &TurnState) -> Result<Vec<Entry>> {
    let latest_for_each_base = turn.record.parts.iter().rev().unique_by(|part| part.base).collect_vec();
    latest_for_each_base.into_iter().rev().map(|part| step.session.entry_at(part.seq)).flatten_ok().collect()
}

fn turn_ending_in(step: &Step, snapshot: &Entry) -> Result<Option<TurnState>> {
    let mut records = step.records()?;
    records.retain(|record| record.parts.iter().any(|part| part.seq == snapshot.seq));
    step.states(records)?.next().transpose()
}

fn changes(step: &Step, parts: &[Entry], most: usize) -> Result<ChangeList> {
    let changes = parts.iter().map(|part| step.session.changes(part, &DiffOptions::default())).flatten_ok();
    Ok(listed(changes.try_collect()?, most))
}

fn listed(changes: Vec<Change>, most: usize) -> ChangeList {
    let fold = |change: Change| match change.path.repository() {
        Some(path) => Change { path, kind: ChangeKind::Modified, old_path: None, patch: None, lines: None },
        None => change,
    };
    let mut changes = changes.into_iter().map(fold).unique_by(|change| change.path.clone()).collect_vec();
    let change_count = changes.len();
    changes.truncate(most);
    ChangeList { changes, change_count }
}

/// One change for each of `parts` that touched `path`.
fn patches(step: &Step, parts: &[Entry], path: &std::path::Path) -> Result<ChangeList> {
    let mut changes = Vec::new();
    for part in parts {
        // A rename shows only when both of its ends are compared.
        let all = step.session.changes(part, &DiffOptions::default())?;
        let Some(change) = all.iter().find(|change| change.path.as_path() == path) else { continue };
        let ends = change.ends().map(|end| end.as_path().to_owned());
        let patched = step
            .session
            .changes(part, &DiffOptions { paths: Some(ends.collect()), patch: true, ..DiffOptions::default() })?;
        changes.extend(patched.into_iter().filter(|patched| patched.path == change.path));
    }
    Ok(ChangeList { change_count: changes.len(), changes })
}

fn restore(step: &mut Step, target: &TimelineTarget, preview: bool) -> Result<TimelineRestore> {
    let (TimelineTarget::Undo(name) | TimelineTarget::To(name)) = target;
    let snapshot = step.session.resolve(name)?;
    if matches!(target, TimelineTarget::To(_)) {
        let options = RollbackOptions { preview, ..RollbackOptions::default() };
        return crate::restore::rollback(step.session, &snapshot, &options).map(describe);
    }
    let missing = |why: &str| ErrorCode::NotFound.error(format!("{why}; restore to a snapshot instead"));
    let turn = turn_ending_in(step, &snapshot)?.ok_or_else(|| missing(&format!("{name:?} is no turn of this chat")))?;
    match turn {
        TurnState { deleted: true, .. } => Err(missing("a snapshot of this turn was deleted")),
        _ if turn.standing.is_empty() => Err(missing("this turn is already undone")),
        TurnState { overlapped: true, .. } => Err(ErrorCode::Conflict.error(
            "another chat's turn overlapped this one, so their changes cannot be told apart; ask the agent to undo it \
             in the files that you name, or restore to an earlier point",
        )),
        _ if turn.record.mixed => Err(ErrorCode::Conflict.error(
            "this turn was cut off during a tool call, so its changes cannot be told from edits made since; ask the \
             agent to undo it in the files that you name, or restore to an earlier point",
        )),
        _ => {
            let warning = "This turn was cut off during a tool call, so edits made just after it count as part of it.";
            let warning = turn.record.cut_short.then_some(warning);
            Ok(TimelineRestore { warning, ..describe(step.undo_turn(&turn, None, preview)?) })
        }
    }
}

fn describe(Restore { changes, kept, safety, .. }: Restore) -> TimelineRestore {
    let kept = kept.into_iter().filter(|kept| kept.reason != Reason::Internal).take(MOST_CHANGES);
    let kept = kept.map(|kept| KeptPath { path: kept.path, why: kept.reason.explain() }).collect();
    TimelineRestore { changes: listed(changes, MOST_CHANGES), kept, safety, ..TimelineRestore::default() }
}
