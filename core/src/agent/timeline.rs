//! What the timeline page shows and does: a chat's turns, the snapshots between them, their changes, and restores.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;

use super::{Agent, Chat, Reader, WipeGuard};
use crate::api::error::{Error, ErrorCode, Result, some_of};
use crate::api::{Change, ChangeKind, Counts, DiffOptions, Reason, RedoOptions, Restore, RollbackOptions};
use crate::chats::{Basis, Folders, Ledger, Restores, WholeTurn, shown_path, turn_id};
use crate::path::{RelPath, serialize_path};
use crate::sys::Pending;
use crate::turns::TurnRecord;
use crate::workspace::{Entry, Kind, compare};

/// What stands in the place of a patch that the client may not see.
const HIDDEN: &str = "The lines of this file are shown only to an admin.\n";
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
    /// For a turn, its last snapshot in the workspace, or its own id if it has none there.
    pub snapshot: String,
    /// Milliseconds since 1970, as in the host's transcripts.
    pub at: i64,
    pub message: Option<String>,
    /// For a turn, the host's id of the message that began it.
    pub message_id: Option<String>,
    pub undone: bool,
    #[serde(flatten)]
    pub changes: ChangeList,
    /// For a turn, its id, which stays the same while the turn goes on.
    pub turn: Option<String>,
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

/// `Undo` and `To` take an entry's `snapshot`.
#[derive(Debug, Clone)]
pub enum TimelineTarget {
    /// The turn of this chat that ended in it.
    Undo(String),
    To(String),
    /// Takes back the chat's latest restore.
    Redo,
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
    /// A token for exactly these changes.
    pub plan: String,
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
        self.on_store(chat, move |folders| {
            Ok(Timeline { workspace, entries: folders.map_or(Ok(Vec::new()), |folders| all_entries(folders, span))? })
        })
    }

    /// What an entry changed. With `path`, only that file, and its patch if `reader` may see it. An admin is no reader.
    pub fn timeline_diff(
        &self,
        chat: &Chat,
        snapshot: String,
        path: Option<PathBuf>,
        reader: Option<Reader>,
    ) -> Result<Pending<ChangeList>> {
        self.on_store(chat, move |folders| {
            let folders = folders.ok_or_else(no_snapshots)?;
            let mut changes = match find_turn(folders, &snapshot, Basis::AsDone)? {
                Some(turn) => turn_changes(folders, &turn, path)?,
                None => {
                    let base = folders.base.clone();
                    folders.at_home(move |ledger| {
                        changes_in(ledger, vec![ledger.session.catalog.resolve(&snapshot)?], base, path)
                    })?
                }
            };
            for change in changes.iter_mut().filter(|change| change.patch.is_some()) {
                let is_hidden = reader.as_ref().is_some_and(|reader| !reader.may_see(change));
                change.patch = if is_hidden { Some(HIDDEN.to_owned()) } else { change.readable_patch() };
            }
            Ok(listed(changes, MOST_CHANGES))
        })
    }

    pub fn timeline_restore(
        &self,
        chat: &Chat,
        target: TimelineTarget,
        preview: bool,
    ) -> Result<Pending<TimelineRestore>> {
        let chat = chat.clone();
        self.on_store(&chat.clone(), move |folders| {
            let (folders, guard) = (folders.ok_or_else(no_snapshots)?, WipeGuard::new(&chat));
            if !preview && folders.at_home(|ledger| Ok(ledger.has_running_step(|_, _| true)))? {
                let cause = "nothing was restored: an agent is running a tool in this workspace; try again afterwards";
                return Err(ErrorCode::Busy.error(cause));
            }
            let restore = match restore(folders, target, preview) {
                Ok((restores, warning)) => {
                    (!preview).then(|| guard.after(&restores)).transpose()?;
                    TimelineRestore { warning, ..describe(restores.flatten(folders.base.as_deref())) }
                }
                Err(error) if preview && error.code() == ErrorCode::Conflict => {
                    TimelineRestore { conflict: Some(error.message()), ..TimelineRestore::default() }
                }
                Err(error) => return Err(error),
            };
            Ok(TimelineRestore { workspace: folders.home.path().to_owned(), ..restore })
        })
    }

    /// Queues `job` behind the chat's hooks. It gets `None` if the workspace has no store, and none is made.
    pub(super) fn on_store<T: Send + 'static>(
        &self,
        chat: &Chat,
        job: impl FnOnce(Option<&Folders>) -> Result<T> + Send + 'static,
    ) -> Result<Pending<T>> {
        let (agent, who) = (self.clone(), self.who(chat));
        Ok(match self.own_workspace(chat, &self.switches(chat)?, false) {
            Ok(workspace) => self.queue_across(&workspace.clone(), move || {
                let has_store = agent.visit(&workspace, &who, false, |_| Ok(()))?.transpose()?.is_some();
                job(has_store.then(|| agent.folders(&workspace, &who)).as_ref())
            }),
            Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::Refused) => Pending::ready(job(None)),
            Err(error) => return Err(error),
        })
    }
}

fn no_snapshots() -> Error {
    ErrorCode::NotFound.error("this workspace has no snapshots")
}

/// The workspace's own entries, with the chat's turns that reached other folders made whole.
fn all_entries(folders: &Folders, span: Range<i64>) -> Result<Vec<TimelineEntry>> {
    let (own_span, base) = (span.clone(), folders.base.clone());
    let (mut entries, records) =
        folders.at_home(move |ledger| Ok((entries(ledger, &own_span, base)?, ledger.records()?)))?;
    for record in
        records.iter().filter(|record| !record.trail.folders.is_empty() && record.began.as_millisecond() < span.end)
    {
        let (serial, id) = (record.serial, turn_id(&folders.setting.key, record));
        let own = entries.iter().position(|entry| entry.turn.as_ref() == Some(&id));
        if own.is_none() && !(record.parts.is_empty() && span.contains(&record.began.as_millisecond())) {
            continue;
        }
        let Some(turn) = folders.whole_turn(Basis::AsDone, move |ledger| ledger.turn(serial))? else { continue };
        let (changes, undone) =
            (listed(turn_changes(folders, &turn, None)?, GLIMPSE), turn.standing().next().is_none());
        match own {
            Some(at) => (entries[at].changes, entries[at].undone) = (changes, undone),
            None => {
                let (at, message, message_id) =
                    (record.began.as_millisecond(), record.message.clone(), record.message_id.clone());
                let entry = TimelineEntry {
                    kind: TimelineKind::Turn,
                    snapshot: turn.id(),
                    at,
                    message,
                    message_id,
                    undone,
                    changes,
                    turn: Some(id),
                };
                entries.insert(entries.partition_point(|earlier| earlier.at <= at), entry);
            }
        }
    }
    entries.retain(|entry| entry.kind != TimelineKind::Turn || entry.changes.change_count > 0);
    Ok(entries)
}

fn entries(ledger: &mut Ledger, span: &Range<i64>, base: Option<PathBuf>) -> Result<Vec<TimelineEntry>> {
    let snapshots = snapshots_in(ledger, span)?;
    if snapshots.is_empty() {
        return Ok(Vec::new());
    }
    let numbers: HashSet<u64> = snapshots.iter().map(|entry| entry.seq).collect();
    let mut records = ledger.records()?;
    let in_turns: HashSet<u64> = records.iter().flat_map(|record| &record.parts).map(|part| part.seq).collect();
    records.retain(|record| record.parts.iter().any(|part| numbers.contains(&part.seq)));

    let (mut entries, is_loose) = (Vec::new(), ledger.session.place.is_loose());
    let changes =
        |parts: &[Entry]| Ok::<_, Error>(listed(changes_in(ledger, parts.to_vec(), base.clone(), None)?, GLIMPSE));
    for turn in ledger.turns(records)? {
        let parts = turn.parts(ledger.session.catalog)?;
        if let Some(last) = parts.last().filter(|last| numbers.contains(&last.seq)) {
            let (undone, message_id) = (turn.is_undone || turn.standing.is_empty(), turn.record.message_id.clone());
            let entry = TimelineEntry {
                undone,
                message_id,
                turn: Some(turn_id(&turn.key, &turn.record)),
                ..shown(last, TimelineKind::Turn, changes(&parts)?)
            };
            entries.push((last.seq, entry));
        }
    }
    // The other snapshots of loose paths are no states of this chat's that it could go back to.
    for (place, snapshot) in snapshots
        .into_iter()
        .filter(|entry| !is_loose && entry.is_listed() && !in_turns.contains(&entry.seq))
        .enumerate()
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
            Some(_) if place < NEWEST_GLIMPSED => changes(std::slice::from_ref(&snapshot))?,
            Some(_) => ChangeList { changes: Vec::new(), change_count: Counts::from(snapshot.counts).total() as usize },
        };
        entries.push((snapshot.seq, shown(&snapshot, kind, changed)));
    }
    Ok(entries.into_iter().sorted_by_key(|entry| entry.0).map(|entry| entry.1).collect())
}

fn shown(snapshot: &Entry, kind: TimelineKind, changes: ChangeList) -> TimelineEntry {
    let (at, message) = (snapshot.created_at.as_millisecond(), snapshot.message.clone());
    TimelineEntry {
        kind,
        snapshot: snapshot.id.clone(),
        at,
        message,
        message_id: None,
        undone: false,
        changes,
        turn: None,
    }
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

/// The turn of this chat that an entry names.
fn find_turn(folders: &Folders, name: &str, basis: Basis) -> Result<Option<WholeTurn>> {
    let name = name.to_owned();
    folders.whole_turn(basis, move |ledger| {
        let (snapshot, mut records) = (ledger.session.catalog.resolve(&name).ok(), ledger.records()?);
        let ends_in_it = |record: &TurnRecord| {
            record.parts.iter().any(|part| Some(part.seq) == snapshot.as_ref().map(|entry| entry.seq))
        };
        records.retain(|record| ends_in_it(record) || turn_id(&ledger.state.key, record) == name);
        Ok(ledger.turns(records)?.pop())
    })
}

fn turn_changes(folders: &Folders, turn: &WholeTurn, path: Option<PathBuf>) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (folder, share) in &turn.shares {
        let (owned, base, path) = (share.clone(), folders.base.clone(), path.clone());
        let read = move |ledger: &mut Ledger| changes_in(ledger, owned.parts(ledger.session.catalog)?, base, path);
        changes.extend(folders.visit(folder, &share.key, read)?.unwrap_or_default());
    }
    Ok(changes)
}

/// What `parts` changed, with the paths as they are shown. With `path`, only that one, and its patch.
fn changes_in(
    ledger: &Ledger,
    mut parts: Vec<Entry>,
    base: Option<PathBuf>,
    path: Option<PathBuf>,
) -> Result<Vec<Change>> {
    // The first snapshot changed nothing, and its patches would show every file to a mere reader.
    parts.retain(|part| part.base.is_some());
    let shown = |path: &RelPath| shown_path(base.as_deref(), &ledger.session.place.root, path);
    let mut changes = compare::changes(ledger.session, &parts, &DiffOptions::default())?;
    if let Some(path) = path {
        let Some(change) = changes.into_iter().find(|change| shown(&change.path).as_path() == path) else {
            return Ok(Vec::new());
        };
        // A rename shows only when both of its ends are compared.
        let paths = Some(change.ends().map(|end| end.as_path().to_owned()).collect());
        changes =
            compare::changes(ledger.session, &parts, &DiffOptions { paths, patch: true, ..DiffOptions::default() })?;
        changes.retain(|patched| patched.path == change.path);
    }
    Ok(changes.iter().map(|change| change.with_paths(shown)).collect())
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

/// The result, and a warning about what stays.
fn restore(folders: &Folders, target: TimelineTarget, preview: bool) -> Result<(Restores, Option<String>)> {
    let name = match target {
        TimelineTarget::Undo(name) => name,
        TimelineTarget::Redo => {
            return Ok((folders.redo(&RedoOptions { preview, ..RedoOptions::default() }, false)?, None));
        }
        TimelineTarget::To(name) => {
            let options = RollbackOptions { preview, ..RollbackOptions::default() };
            let restore = folders.at_home(move |ledger| {
                crate::restore::rollback(ledger.session, &ledger.session.catalog.resolve(&name)?, &options)
            })?;
            return Ok((Restores::single(folders.home.path(), restore), None));
        }
    };
    let missing = |why: &str| ErrorCode::NotFound.error(format!("{why}; restore to a snapshot instead"));
    let turn = find_turn(folders, &name, Basis::InForce)?
        .ok_or_else(|| missing(&format!("{name:?} is no turn of this chat")))?;
    if turn.is_deleted() {
        return Err(missing("a snapshot of this turn was deleted"));
    }
    if turn.standing().next().is_none() {
        return Err(missing("this turn is already undone"));
    }
    let options = RedoOptions { preview, ..RedoOptions::default() };
    let restores =
        folders.restore(turn.legs(None), std::slice::from_ref(&turn), &options, false).map_err(
            |error| match error {
                Error::Conflict(conflict) => ErrorCode::Conflict
                    .error(format!("{conflict}. Ask the agent to undo the rest, or restore to an earlier point")),
                other => other,
            },
        )?;
    Ok((restores, what_stays(&[turn])))
}

/// A warning about what an undo of these turns leaves.
pub(super) fn what_stays(turns: &[WholeTurn]) -> Option<String> {
    let uncertain =
        some_of(turns.iter().flat_map(|turn| &turn.facts.uncertain).flat_map(|uncertain| &uncertain.paths).unique());
    let unsaved =
        some_of(turns.iter().flat_map(|turn| &turn.gaps).map(|gap| RelPath::from(Path::new(&gap.path))).unique());
    let warnings = [
        ("These may be this turn's work too, and stay as they are", uncertain),
        ("These could not be saved, and stay as they are", unsaved),
    ];
    let warning = warnings
        .iter()
        .filter(|(_, paths)| !paths.is_empty())
        .map(|(what, paths)| format!("{what}: {paths}."))
        .join(" ");
    Some(warning).filter(|warning| !warning.is_empty())
}

pub(super) fn describe(Restore { changes, kept, lost, safety, plan, .. }: Restore) -> TimelineRestore {
    let kept = kept.into_iter().filter(|kept| kept.reason != Reason::Internal).take(MOST_CHANGES);
    let kept = kept.map(|kept| KeptPath { path: kept.path, why: kept.reason.explain() });
    let lost =
        lost.into_iter().take(MOST_CHANGES).map(|lost| KeptPath { path: lost.path, why: "gone, and in no snapshot" });
    let kept = lost.chain(kept).collect();
    TimelineRestore { changes: listed(changes, MOST_CHANGES), kept, safety, plan, ..TimelineRestore::default() }
}
