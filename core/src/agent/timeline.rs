//! What the timeline page shows and does: a chat's turns, the snapshots between them, their changes, and restores.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;

use super::{Agent, Chat, WipeGuard};
use crate::api::error::{Error, ErrorCode, Result, some_of};
use crate::api::{Change, ChangeKind, Counts, DiffOptions, Reason, Restore, RollbackOptions, UndoOptions};
use crate::chats::{Ledger, Turn};
use crate::path::{RelPath, serialize_path};
use crate::sys::Pending;
use crate::workspace::{Entry, Kind, compare};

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
#[serde(rename_all = "camelCase")]
pub struct TimelineEntry {
    pub kind: TimelineKind,
    /// For a turn, its last snapshot.
    pub snapshot: String,
    /// Milliseconds since 1970, as in the host's transcripts.
    pub at: i64,
    pub message: Option<String>,
    /// For a turn, the host's id of the message that began it.
    pub message_id: Option<String>,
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
    pub warning: Option<String>,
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
        self.on_store(chat, move |ledger| {
            Ok(Timeline { workspace, entries: ledger.map_or(Ok(Vec::new()), |ledger| entries(ledger, &span))? })
        })
    }

    /// What an entry changed. With `path`, only that file, and its patch.
    pub fn timeline_diff(&self, chat: &Chat, snapshot: String, path: Option<PathBuf>) -> Result<Pending<ChangeList>> {
        self.on_store(chat, move |ledger| {
            let ledger = ledger.ok_or_else(no_snapshots)?;
            let entry = ledger.session.catalog.resolve(&snapshot)?;
            let mut parts =
                turn_ending_in(ledger, &entry)?.map_or(Ok(vec![entry]), |turn| turn.parts(ledger.session.catalog))?;
            // The first snapshot changed nothing, and its patches would show every file to a mere reader.
            parts.retain(|part| part.base.is_some());
            path.map_or_else(|| changes(ledger, &parts, MOST_CHANGES), |path| patches(ledger, &parts, &path))
        })
    }

    pub fn timeline_restore(
        &self,
        chat: &Chat,
        target: TimelineTarget,
        preview: bool,
    ) -> Result<Pending<TimelineRestore>> {
        let guarded = chat.clone();
        self.on_store(chat, move |ledger| {
            let ledger = ledger.ok_or_else(no_snapshots)?;
            let guard = WipeGuard::new(&guarded, &ledger.session.place.root);
            if !preview && ledger.has_running_step(|_, _| true) {
                let cause = "nothing was restored: an agent is running a tool in this workspace; try again afterwards";
                return Err(ErrorCode::Busy.error(cause));
            }
            let restore = match restore(ledger, &target, preview) {
                Err(error) if preview && error.code() == ErrorCode::Conflict => {
                    TimelineRestore { conflict: Some(error.message()), ..TimelineRestore::default() }
                }
                outcome => outcome?,
            };
            if !preview {
                guard.after_restore()?;
            }
            Ok(TimelineRestore { workspace: ledger.session.place.root.clone(), ..restore })
        })
    }

    /// Queues `job` behind the chat's hooks. It gets `None` if the workspace has no store, and none is made.
    fn on_store<T: Send + 'static>(
        &self,
        chat: &Chat,
        job: impl FnOnce(Option<&mut Ledger>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<Pending<T>> {
        let (agent, who, with_store) = (self.clone(), self.who(chat), job.clone());
        Ok(match self.workspace(&self.switches(chat)?.workspace.0, false) {
            Ok(workspace) => workspace.enqueue(move |workspace| {
                agent.visit(workspace, &who, false, |ledger| with_store(Some(ledger)))?.unwrap_or_else(|| job(None))
            }),
            Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::Refused) => Pending::ready(job(None)),
            Err(error) => return Err(error),
        })
    }
}

fn no_snapshots() -> Error {
    ErrorCode::NotFound.error("this workspace has no snapshots")
}

fn entries(ledger: &mut Ledger, span: &Range<i64>) -> Result<Vec<TimelineEntry>> {
    let snapshots = snapshots_in(ledger, span)?;
    if snapshots.is_empty() {
        return Ok(Vec::new());
    }
    let numbers: HashSet<u64> = snapshots.iter().map(|entry| entry.seq).collect();
    let mut records = ledger.records()?;
    let in_turns: HashSet<u64> = records.iter().flat_map(|record| &record.parts).map(|part| part.seq).collect();
    records.retain(|record| record.parts.iter().any(|part| numbers.contains(&part.seq)));

    let mut entries = Vec::new();
    for turn in ledger.turns(records)? {
        let parts = turn.parts(ledger.session.catalog)?;
        if let Some(last) = parts.last().filter(|last| numbers.contains(&last.seq)) {
            let (undone, message_id) = (turn.is_undone || turn.standing.is_empty(), turn.record.message_id);
            let entry = TimelineEntry {
                undone,
                message_id,
                ..shown(last, TimelineKind::Turn, changes(ledger, &parts, GLIMPSE)?)
            };
            entries.extend((entry.changes.change_count > 0).then_some((last.seq, entry)));
        }
    }
    for (place, snapshot) in
        snapshots.into_iter().filter(|entry| entry.is_listed() && !in_turns.contains(&entry.seq)).enumerate()
    {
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
            Some(_) if place < NEWEST_GLIMPSED => changes(ledger, std::slice::from_ref(&snapshot), GLIMPSE)?,
            Some(_) => ChangeList { changes: Vec::new(), change_count: Counts::from(snapshot.counts).total() as usize },
        };
        entries.push((snapshot.seq, shown(&snapshot, kind, changed)));
    }
    Ok(entries.into_iter().sorted_by_key(|entry| entry.0).map(|entry| entry.1).collect())
}

fn shown(snapshot: &Entry, kind: TimelineKind, changes: ChangeList) -> TimelineEntry {
    let (at, message) = (snapshot.created_at.as_millisecond(), snapshot.message.clone());
    TimelineEntry { kind, snapshot: snapshot.id.clone(), at, message, message_id: None, undone: false, changes }
}

/// Newest first.
fn snapshots_in(ledger: &Ledger, span: &Range<i64>) -> Result<Vec<Entry>> {
    let (mut found, mut newest) = (Vec::new(), u64::MAX);
    loop {
        let batch = ledger.session.catalog.entries_down_from(newest, ENTRIES_AT_ONCE)?;
        let goes_on = batch.last().filter(|oldest| oldest.created_at.as_millisecond() >= span.start).map(|e| e.seq - 1);
        found.extend(batch.into_iter().filter(|entry| span.contains(&entry.created_at.as_millisecond())));
        let Some(next) = goes_on else { return Ok(found) };
        newest = next;
    }
}

fn turn_ending_in(ledger: &mut Ledger, snapshot: &Entry) -> Result<Option<Turn>> {
    let mut records = ledger.records()?;
    records.retain(|record| record.parts.iter().any(|part| part.seq == snapshot.seq));
    Ok(ledger.turns(records)?.pop())
}

fn changes(ledger: &Ledger, parts: &[Entry], most: usize) -> Result<ChangeList> {
    Ok(listed(compare::changes(ledger.session, parts, &DiffOptions::default())?, most))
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

fn patches(ledger: &Ledger, parts: &[Entry], path: &std::path::Path) -> Result<ChangeList> {
    // A rename shows only when both of its ends are compared.
    let all = compare::changes(ledger.session, parts, &DiffOptions::default())?;
    let Some(change) = all.iter().find(|change| change.path.as_path() == path) else {
        return Ok(ChangeList::default());
    };
    let paths = Some(change.ends().map(|end| end.as_path().to_owned()).collect());
    let mut changes =
        compare::changes(ledger.session, parts, &DiffOptions { paths, patch: true, ..DiffOptions::default() })?;
    changes.retain(|patched| patched.path == change.path);
    changes.iter_mut().for_each(|change| change.patch = change.readable_patch());
    Ok(ChangeList { change_count: changes.len(), changes })
}

fn restore(ledger: &mut Ledger, target: &TimelineTarget, preview: bool) -> Result<TimelineRestore> {
    let (TimelineTarget::Undo(name) | TimelineTarget::To(name)) = target;
    let snapshot = ledger.session.catalog.resolve(name)?;
    if matches!(target, TimelineTarget::To(_)) {
        let options = RollbackOptions { preview, ..RollbackOptions::default() };
        return crate::restore::rollback(ledger.session, &snapshot, &options).map(describe);
    }
    let missing = |why: &str| ErrorCode::NotFound.error(format!("{why}; restore to a snapshot instead"));
    let turn =
        turn_ending_in(ledger, &snapshot)?.ok_or_else(|| missing(&format!("{name:?} is no turn of this chat")))?;
    if turn.is_deleted {
        return Err(missing("a snapshot of this turn was deleted"));
    }
    if turn.standing.is_empty() {
        return Err(missing("this turn is already undone"));
    }
    let uncertain = turn.facts(ledger.session.catalog)?.uncertain;
    let restore =
        ledger.undo_turn(&turn, &UndoOptions { preview, ..UndoOptions::default() }).map_err(|error| match error {
            Error::Conflict(conflict) => ErrorCode::Conflict
                .error(format!("{conflict}. Ask the agent to undo the rest, or restore to an earlier point")),
            other => other,
        })?;
    let paths = uncertain.iter().flat_map(|(.., paths)| paths).unique();
    let warning = (!uncertain.is_empty())
        .then(|| format!("These may be this turn's work too, and stay as they are: {}.", some_of(paths)));
    Ok(TimelineRestore { warning, ..describe(restore) })
}

fn describe(Restore { changes, kept, lost, safety, .. }: Restore) -> TimelineRestore {
    let kept = kept.into_iter().filter(|kept| kept.reason != Reason::Internal).take(MOST_CHANGES);
    let kept = kept.map(|kept| KeptPath { path: kept.path, why: kept.reason.explain() });
    let lost =
        lost.into_iter().take(MOST_CHANGES).map(|lost| KeptPath { path: lost.path, why: "gone, and in no snapshot" });
    let kept = lost.chain(kept).collect();
    TimelineRestore { changes: listed(changes, MOST_CHANGES), kept, safety, ..TimelineRestore::default() }
}
