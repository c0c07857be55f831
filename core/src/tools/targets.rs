//! What the words that tools take in place of an id mean. If that is gone they mean nothing, never the nearest thing.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use super::text::quote;
use crate::api::error::{Error, ErrorCode, Result, first_of};
use crate::api::{LAST_TURN, SESSION_START};
use crate::chats::{Basis, Choice, Folders, Uncertain, WholeTurn, turn_id};
use crate::path::RelPath;
use crate::turns::{Starter, Work};
use crate::workspace::Entry;

const REDO: &str = "redo";
const OR_BY_ID: &str = "Call ws-ckpt-list, and name a snapshot by its id.";
const PATHS_SHOWN: usize = 8;
const UNCERTAIN_SHOWN: usize = 3;

pub(super) enum Target {
    /// At least one, newest first.
    Turns(Vec<WholeTurn>),
    Redo,
    /// The chat's baseline. A chat that stands in the home directory has none.
    SessionStart(Option<Box<Entry>>),
    Snapshot(Box<Entry>),
}

/// Makes the arguments of a next call from a target and a few more.
pub(super) struct NextCall(pub Value);

impl NextCall {
    pub fn with(&self, mut arguments: Value) -> Value {
        for (name, value) in self.0.as_object().into_iter().flatten() {
            arguments.as_object_mut().map(|arguments| arguments.entry(name).or_insert(value.clone()));
        }
        arguments
    }
}

/// Whether a new snapshot with this id would hide one of the words that were added after ids were first stored.
pub(super) fn is_word(id: &str) -> bool {
    id == REDO || id.starts_with("turn:")
}

fn missing(why: impl AsRef<str>) -> Error {
    ErrorCode::NotFound.error(format!("{} {OR_BY_ID}", why.as_ref()))
}

pub(super) fn resolve(folders: &Folders, name: &str, next: &NextCall) -> Result<Target> {
    let (owned, word) = (name.to_owned(), name.trim().to_ascii_lowercase());
    if let Some(entry) = folders.at_home(move |ledger| ledger.session.catalog.entry(&owned))? {
        return Ok(Target::Snapshot(Box::new(entry)));
    }
    match (word.as_str(), word.strip_prefix("turn:"), name.to_owned()) {
        (LAST_TURN, ..) => last_turn(folders, next).map(|turn| Target::Turns(vec![*turn])),
        (REDO, ..) => Ok(Target::Redo),
        (_, Some(name), _) if !name.contains(',') => Ok(Target::Turns(vec![*named_turn(folders, name.trim(), next)?])),
        (_, Some(names), _) => several_turns(folders, names).map(Target::Turns),
        (SESSION_START, ..) if folders.home.is_loose() => Ok(Target::SessionStart(None)),
        (SESSION_START, ..) => folders.at_home(|ledger| {
            let none = "this chat has no session_start here: autoCheckpoint has been off, or its snapshot failed.";
            let baseline = ledger.session.catalog.entry_at(ledger.state.chat.baseline.ok_or_else(|| missing(none))?)?;
            let baseline = baseline.ok_or_else(|| missing("this chat's session_start snapshot was deleted."))?;
            Ok(Target::SessionStart(Some(Box::new(baseline))))
        }),
        (.., name) => folders.at_home(move |ledger| Ok(Target::Snapshot(Box::new(ledger.session.resolve(&name)?)))),
    }
}

fn last_turn(folders: &Folders, next: &NextCall) -> Result<Box<WholeTurn>> {
    let (choice, root) = (folders.last_turn()?, folders.home.path());
    // No turn removed it, so it may be a volume that is not mounted.
    if !root.exists()
        && let Some(head) =
            folders.at_home(|ledger| Ok(ledger.session.catalog.head()?.filter(|head| !ledger.is_empty(head))))?
    {
        let call = next.with(json!({"target": head.id}));
        let way = format!("To bring it back as it was last saved, call ws-ckpt-rollback with {call}.");
        return Err(ErrorCode::NotFound.error(format!("the workspace {} is gone. {way}", root.display())));
    }
    match choice {
        Choice::Undo(turn) => Ok(turn),
        Choice::Ask(turns) => Err(ErrorCode::Ambiguous.error(question(&turns, next))),
        Choice::Unrecorded(turn) if turn.is_deleted() => Err(deleted(&turn)),
        Choice::Unrecorded(_) => {
            Err(missing("this chat's latest changes were made while automatic snapshots were off or failing."))
        }
        Choice::NothingLeft if folders.at_home(|ledger| Ok(ledger.state.chat.baseline.is_some()))? => {
            Err(missing("no turn of this chat is left to undo."))
        }
        Choice::NothingLeft => {
            Err(missing("no turn of this chat was recorded here: autoCheckpoint has been off, or snapshots failed."))
        }
    }
}

fn deleted(turn: &WholeTurn) -> Error {
    missing(format!("the snapshot of turn {} was deleted.", turn.record.number))
}

/// A turn by its number in this chat, or by its id, which also finds one from before a reset.
fn find_turn(folders: &Folders, name: &str) -> Result<Option<WholeTurn>> {
    let name = name.trim().trim_start_matches("turn:").to_owned();
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        let cause = format!("{} is not a turn's number; write it as ws-ckpt-list does, as in turn:3", quote(&name));
        return Err(ErrorCode::Invalid.error(cause));
    }
    folders.whole_turn(Basis::InForce, move |ledger| {
        let (earlier, mut records) = (ledger.state.chat.earlier, ledger.records()?);
        records.retain(|record| {
            (record.serial > earlier && name.parse() == Ok(record.number)) || turn_id(&ledger.state.key, record) == name
        });
        Ok(ledger.turns(records)?.pop())
    })
}

/// Those that are already undone are passed over, so that the same call finishes an undo that stopped.
fn several_turns(folders: &Folders, names: &str) -> Result<Vec<WholeTurn>> {
    let mut turns = Vec::new();
    for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let unknown = || {
            ErrorCode::NotFound
                .error(format!("nothing was undone: this chat has no turn {} with saved changes.", quote(name)))
        };
        match find_turn(folders, name)?.ok_or_else(unknown)? {
            turn if turn.is_deleted() => return Err(deleted(&turn)),
            turn => turns.extend(Some(turn).filter(|turn| turn.standing().next().is_some())),
        }
    }
    turns.sort_by_key(|turn| std::cmp::Reverse(turn.record.serial));
    turns.dedup_by_key(|turn| turn.record.serial);
    if turns.is_empty() { Err(ErrorCode::NotFound.error("those turns have nothing left to undo.")) } else { Ok(turns) }
}

fn named_turn(folders: &Folders, number: &str, next: &NextCall) -> Result<Box<WholeTurn>> {
    let turn = find_turn(folders, number)?;
    let not_found = |why: String| Err(ErrorCode::NotFound.error(why));
    match turn {
        None if (1..=folders.at_home(|ledger| Ok(ledger.state.chat.number()))?)
            .contains(&number.parse().unwrap_or(0)) =>
        {
            not_found(format!("turn {number} has no saved changes to undo. ws-ckpt-list shows each turn that has."))
        }
        None => not_found(format!("this chat has no turn {number}. ws-ckpt-list shows each turn's turn:N.")),
        Some(turn) if turn.is_deleted() => Err(deleted(&turn)),
        Some(turn) if turn.is_undone() => not_found(format!("turn {number} is already undone, or was rolled back.")),
        Some(turn) if turn.work() != Work::Files && !turn.facts.has_cache_changes => {
            not_found(format!("nothing was undone. {}", describe(&turn, next).join("\n")))
        }
        Some(turn) => Ok(Box::new(turn)),
    }
}

/// The reply to a `last_turn` that could mean any of `turns`.
fn question(turns: &[WholeTurn], next: &NextCall) -> String {
    let mut lines = vec!["nothing was changed, because it is unclear what to undo. Newest first:".to_owned()];
    lines.extend(turns.iter().flat_map(|turn| describe(turn, next)));
    lines.push("Tell the user. Make one of these calls only if it is what they mean.".to_owned());
    lines.join("\n")
}

/// What a turn did, with the calls that take it back.
fn describe(turn: &WholeTurn, next: &NextCall) -> Vec<String> {
    let WholeTurn { record, facts, .. } = turn;
    let mut line = title(turn, "turn:")
        + if record.starter == Starter::Host { " was started by the host, not by the user. It" } else { "" };
    if turn.work() == Work::Files {
        let call = next.with(json!({"target": format!("turn:{}", record.number)}));
        line += &format!(" changed {}. To undo it, call ws-ckpt-rollback with {call}", name_paths(&facts.changed));
    } else {
        let more = record.step_count.saturating_sub(record.ran.len() as u64);
        let ran =
            record.ran.iter().map(|label| quote(label)).chain((more > 0).then(|| format!("{more} more"))).join(", ");
        let ran = if ran.is_empty() { "tools".to_owned() } else { ran };
        line += &format!(" ran {ran}, and no saved file is known to be its work.");
    }
    let lost = facts.lost.iter().map(|lost| format!("{} ({})", lost.path, crate::Reason::from(lost.reason).cause()));
    let unsaved = facts.unsaved.iter().map(|(path, reason)| format!("{path} ({})", reason.cause()));
    let mut lines = vec![line];
    lines.extend(
        (!facts.lost.is_empty()).then(|| format!("  Lost, and in no snapshot: {}", first_of(lost, PATHS_SHOWN))),
    );
    lines.extend(
        (!facts.unsaved.is_empty())
            .then(|| format!("  Changed, and in no snapshot: {}", first_of(unsaved, PATHS_SHOWN))),
    );
    lines.extend(
        facts.has_pushed.then(|| "  It pushed to a remote or fetched from one, which is not undone.".to_owned()),
    );
    lines.extend(unsaved_line(&turn.gaps).map(|line| format!("  {line}")));
    lines.extend(uncertain_lines(&facts.uncertain, next));
    lines
}

pub(super) fn title(turn: &WholeTurn, prefix: &str) -> String {
    let message = turn.record.message.as_deref().map(|message| format!(" ({})", quote(message)));
    format!("{prefix}{}{}", turn.record.number, message.unwrap_or_default())
}

pub(super) fn unsaved_line(gaps: &[crate::turns::Unsaved]) -> Option<String> {
    let paths = gaps.iter().map(|each| format!("{} ({})", RelPath::from(Path::new(&each.path)), each.gap.describe()));
    (!gaps.is_empty()).then(|| format!("Not saved, so no change there can be undone: {}", first_of(paths, PATHS_SHOWN)))
}

/// The changes that may be a turn's work, each with the call that takes it back.
pub(super) fn uncertain_lines(uncertain: &[Uncertain], next: &NextCall) -> Vec<String> {
    let line = |Uncertain { id, folder, doubt, paths }: &Uncertain| {
        let mut call = json!({"target": id, "undo": true});
        folder.iter().for_each(|folder| call["workspace"] = folder.to_string_lossy().into());
        let (doubt, paths, call) = (doubt.describe(), name_paths(paths), next.with(call));
        format!("  Perhaps its work ({doubt}): {paths}. To undo that, call ws-ckpt-rollback with {call}")
    };
    // Those that changed the most come first, so that a server's small writes do not hide a wreck.
    let largest = uncertain.iter().rev().sorted_by_key(|each| std::cmp::Reverse(each.paths.len()));
    let mut lines = largest.take(UNCERTAIN_SHOWN).map(line).collect_vec();
    let left = uncertain.len() - lines.len();
    lines.extend((left > 0).then(|| format!("  ws-ckpt-list shows {left} more such snapshots.")));
    lines
}

/// Paths in a sentence. When they are many, the workspace's top folders stand for those in it.
pub(crate) fn name_paths(paths: &[RelPath]) -> String {
    let is_long = paths.len() > PATHS_SHOWN;
    let name = |path: &RelPath| match (path.repository(), path.names().collect_vec().as_slice()) {
        (Some(repository), _) => format!("{repository}/"),
        (None, [top, _, ..]) if is_long && path.as_path().is_relative() => format!("{}/", RelPath::from(*top)),
        _ => path.to_string(),
    };
    first_of(paths.iter().map(name).unique(), PATHS_SHOWN)
}
