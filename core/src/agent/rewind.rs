//! Keeps the files in step with a chat that is rewound, by the host itself or through our gateway method.
//!
//! A plugin names a stretch of a chat by *marks*: the ids of its user messages and of its tool calls, as the host's
//! transcript has them. Either kind finds a turn, and each host has only one of them in some cases.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::json;

use super::timeline::describe;
use super::{Agent, Chat, TimelineRestore, WipeGuard, check_local};
use crate::api::RedoOptions;
use crate::api::error::{Error, ErrorCode, Result};
use crate::chats::{Basis, Folders, WholeTurn, legs_of};
use crate::sys::Pending;
use crate::tools::name_paths;
use crate::turns::{Dropped, TurnRecord, Work};

const STILL_THERE: &str =
    "[ws-ckpt] The user rewound this chat, but the files still have the changes of the turns that were dropped";
const TOOL_IS_RUNNING: &str = "nothing was changed: an agent is running a tool in this workspace; try again afterwards";
const TURNS_NAMED: usize = 10;

/// A rewind or a switch of branches that the host has made.
#[derive(Debug, Clone, Default)]
pub struct Rewind {
    /// The marks of what the chat no longer has.
    pub left: Vec<String>,
    /// The marks of what it has again.
    pub entered: Vec<String>,
    /// The user asked for the chat alone to go back, so `followRewind` does not apply.
    pub keeps_files: bool,
}

/// Which way [`Agent::rewind_files`] goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Undo,
    Redo,
}

impl Agent {
    /// With `followRewind`, undoes the turns that were left and redoes those that were entered. The model is told of
    /// any dropped turn whose changes stay. Telling of one rewind twice does no harm. No step may begin until it is done.
    pub fn host_rewound(&self, chat: &Chat, rewind: Rewind) -> Result<Pending<()>> {
        let follows = self.switches(chat)?.follow_rewind.0 && !rewind.keeps_files && check_local(chat).is_ok();
        let (agent, key, chat) = (self.clone(), self.who(chat).chat.session, chat.clone());
        self.on_store(&chat.clone(), move |folders| {
            let Some(folders) = folders else { return Ok(()) };
            let left = turns_where(folders, rewind.left, Reach::Latest, |record| {
                matches!(record.dropped, None | Some(Dropped::Ahead))
            })?;
            let entered = turns_where(folders, rewind.entered, Reach::All, |record| record.dropped.is_some())?;
            if left.is_empty() && entered.is_empty() {
                return Ok(());
            }
            let teller = agent.clone();
            folders.at_home(move |ledger| teller.tell_restores(ledger))?;
            let mut notices = leave(folders, &chat, &left, follows)?;
            notices.extend(enter(folders, &entered, follows)?);
            // The files now match the chat, so the model has nothing to be told of those restores.
            folders.at_home(|ledger| ledger.take_unseen_restores())?;
            agent.tell_dropped(folders, &key, !left.is_empty(), notices)
        })
    }

    /// Undoes, as one, all of the chat's turns that have one of these marks, or takes that back.
    pub fn rewind_files(
        &self,
        chat: &Chat,
        marks: Vec<String>,
        direction: Direction,
        options: RedoOptions,
    ) -> Result<Pending<TimelineRestore>> {
        let guard = WipeGuard::new(chat);
        self.on_store(chat, move |folders| {
            let Some(folders) = folders else { return nothing_to_do(&options) };
            if !options.preview && folders.at_home(|ledger| Ok(ledger.has_running_step(|_, _| true)))? {
                return Err(ErrorCode::Busy.error(TOOL_IS_RUNNING));
            }
            let mut turns = turns_where(folders, marks, Reach::All, |_| true)?;
            turns.iter().try_for_each(check_undoable)?;
            let warning = super::timeline::what_stays(&turns);
            let restores = match direction {
                Direction::Undo => {
                    turns.retain(|turn| turn.standing().next().is_some());
                    folders.restore(legs_of(&turns), &turns, &options, false)
                }
                Direction::Redo => folders.redo_turns(&turns, &options, false),
            };
            let restores = match restores {
                Err(Error::NothingToUndo | Error::NothingToRedo) => {
                    return nothing_to_do(&options).map(|none| TimelineRestore { warning, ..none });
                }
                restores => restores?,
            };
            if !options.preview {
                guard.after(&restores)?;
                let mark = (direction == Direction::Undo).then_some(Dropped::Ahead);
                for turn in turns.iter().filter(|turn| matches!(turn.record.dropped, None | Some(Dropped::Ahead))) {
                    set_dropped(folders, turn, mark)?;
                }
            }
            let (restore, workspace) =
                (describe(restores.flatten(folders.base.as_deref())), folders.home.path().to_owned());
            Ok(TimelineRestore { warning: warning.filter(|_| direction == Direction::Undo), workspace, ..restore })
        })
    }

    /// Replaces any such notice that is still waiting. The dropped turns' own words stay out of the prompt.
    fn tell_dropped(&self, folders: &Folders, key: &str, is_news: bool, mut notices: Vec<String>) -> Result<()> {
        let records = folders.at_home(|ledger| ledger.records())?;
        let mut turns = whole_turns(
            folders,
            records.into_iter().rev().filter(|record| record.dropped == Some(Dropped::LeftInFiles)),
        )?;
        turns.retain(|turn| turn.work() == Work::Files && !turn.is_deleted());
        let was_waiting = self.0.mailboxes.update(key, |mailbox| {
            mailbox.notices.extract_if(.., |notice| notice.starts_with(STILL_THERE)).count() > 0
        });
        if !turns.is_empty() && (is_news || was_waiting) {
            let lines = turns
                .iter()
                .take(TURNS_NAMED)
                .map(|turn| format!("turn:{} changed {}", turn.id(), name_paths(&turn.facts.changed)))
                .join("\n");
            let call = json!({"target": format!("turn:{}", turns.iter().map(WholeTurn::id).join(","))});
            notices.push(format!(
                "{STILL_THERE}:\n{lines}\nIf the user wants them gone, call ws-ckpt-rollback with {call}"
            ));
        }
        self.0.mailboxes.update(key, |mailbox| mailbox.notices.extend_from_slice(&notices));
        Ok(())
    }
}

/// The plan of a rewind that changes no file. A preview's still binds.
fn nothing_to_do(options: &RedoOptions) -> Result<TimelineRestore> {
    const PLAN: &str = "0000000000000000";
    match options.expect.as_ref().filter(|expected| expected.trim() != PLAN) {
        Some(expected) => Err(Error::StalePlan { expected: expected.clone() }),
        None => Ok(TimelineRestore { plan: PLAN.to_owned(), ..TimelineRestore::default() }),
    }
}

/// Marks the turns as dropped, newest first, and undoes them if the files follow. Returns what the model must be told.
fn leave(folders: &Folders, chat: &Chat, turns: &[WholeTurn], follows: bool) -> Result<Vec<String>> {
    let mut failure = None;
    for turn in turns {
        let is_ahead = turn.record.dropped == Some(Dropped::Ahead) && turn.is_undone();
        let mut dropped = if is_ahead { Dropped::Undone } else { Dropped::LeftInFiles };
        // An earlier turn's work may be what one that stays has built on.
        if follows && failure.is_none() && turn.standing().next().is_some() {
            let (turn, guard) = (std::slice::from_ref(turn), WipeGuard::new(chat));
            let undone = folders.restore(legs_of(turn), turn, &RedoOptions::default(), true);
            match undone.and_then(|done| guard.after(&done)) {
                Ok(_) => dropped = Dropped::Undone,
                Err(error) => failure = Some(error),
            }
        }
        set_dropped(folders, turn, Some(dropped))?;
    }
    let tell = |error| format!("[ws-ckpt] The files could not follow the rewind: {error}. Tell the user.");
    Ok(Vec::from_iter(failure.map(tell)))
}

/// The reverse of [`leave`], for a branch that the chat has again.
fn enter(folders: &Folders, turns: &[WholeTurn], follows: bool) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    for serial in turns.iter().rev().map(|turn| turn.record.serial) {
        // It is read afresh, since a redo brings back all the turns that were undone together.
        let Some(turn) = &folders.whole_turn(Basis::InForce, move |ledger| ledger.turn(serial))? else { continue };
        if turn.record.dropped == Some(Dropped::Undone) && turn.is_undone() {
            let redo = || folders.redo_turns(std::slice::from_ref(turn), &RedoOptions::default(), true);
            let why = match follows.then(redo) {
                Some(redone) => redone.err().map(|error| format!(" ({error})")),
                None => Some(String::new()),
            };
            notices.extend(why.map(|why| {
                format!(
                    "[ws-ckpt] The changes of a turn on this branch are not in the files{why}. The user can bring \
                     them back with `ws-ckpt redo --turn {}`.",
                    turn.id()
                )
            }));
        }
        set_dropped(folders, turn, None)?;
    }
    Ok(notices)
}

fn check_undoable(turn: &WholeTurn) -> Result<()> {
    let why = if turn.is_deleted() {
        "a snapshot of it was deleted"
    } else if turn.record.unwatched && !turn.is_undone() {
        "it ran while snapshots were off or failing"
    } else {
        return Ok(());
    };
    Err(ErrorCode::NotFound.error(format!(
        "nothing was changed: turn {} cannot be undone, since {why}. Rewind the chat alone, or to a later message",
        turn.record.number
    )))
}

/// Which turns a tool call's id finds. Some providers use an id again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    All,
    /// For an undo that nobody previews, since an earlier turn with that id may only have been compacted away.
    Latest,
}

/// The turns of the chat's key, across resets, that have one of the marks and pass `is_meant`. Newest first.
fn turns_where(
    folders: &Folders,
    marks: Vec<String>,
    reach: Reach,
    is_meant: impl Fn(&TurnRecord) -> bool,
) -> Result<Vec<WholeTurn>> {
    let (marks, records) = (HashSet::<String>::from_iter(marks), folders.at_home(|ledger| ledger.records())?);
    let mut calls_seen = HashSet::new();
    let mut is_marked = |record: &TurnRecord| {
        let call = record.first_call.clone().filter(|id| marks.contains(id));
        let has_call = call.is_some_and(|id| calls_seen.insert(id) || reach == Reach::All);
        has_call || record.message_id.as_ref().is_some_and(|id| marks.contains(id))
    };
    whole_turns(folders, records.into_iter().rev().filter(|record| is_marked(record) && is_meant(record)))
}

fn whole_turns(folders: &Folders, records: impl Iterator<Item = TurnRecord>) -> Result<Vec<WholeTurn>> {
    records
        .map(|record| folders.whole_turn(Basis::InForce, move |ledger| ledger.turn(record.serial)))
        .flatten_ok()
        .collect()
}

fn set_dropped(folders: &Folders, turn: &WholeTurn, dropped: Option<Dropped>) -> Result<()> {
    let serial = turn.record.serial;
    folders.at_home(move |ledger| ledger.update_record(serial, |record| record.dropped = dropped))
}
