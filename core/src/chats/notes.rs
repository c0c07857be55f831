//! Loads and stores the state of turns as notes in a workspace's store, and drops records whose snapshots have gone.

use jiff::Timestamp;
use serde_json::Value;

use crate::api::error::Result;
use crate::turns::{Activity, ChatState, Doubt, State, TurnId, TurnRecord};
use crate::workspace::{Catalog, OF_SNAPSHOTS};

const ACTIVITY: &str = "steps";
const LINKED: &str = "linked";
/// How many records of any chat a turn looks at. It adds at most one, so the sweep keeps ahead.
const SWEPT_EACH_TURN: usize = 4;

/// Names quote a chat's key as JSON does, which no compiler changes.
fn chat_note(key: &str) -> String {
    format!("chat/{}", Value::from(key))
}

fn all_records() -> String {
    format!("{OF_SNAPSHOTS}turn/")
}

fn records_of(key: &str) -> String {
    format!("{}{}/", all_records(), Value::from(key))
}

fn record_note(turn: &TurnId) -> String {
    format!("{}{:010}", records_of(&turn.key), turn.serial)
}

/// Version 0.1.0 marked so a snapshot that was made while several chats were at work.
fn overlap_note(seq: u64) -> String {
    format!("{OF_SNAPSHOTS}overlap/{seq}")
}

/// Whether a turn or a restore that this store records reaches into another.
pub(crate) fn is_linked(catalog: &Catalog) -> Result<bool> {
    catalog.has_note(LINKED)
}

pub(super) fn knows_chat(catalog: &Catalog, key: &str) -> Result<bool> {
    catalog.has_note(&chat_note(key))
}

#[cfg(feature = "cli")]
pub(super) fn host_of(catalog: &Catalog, key: &str) -> Result<Option<String>> {
    Ok(catalog.note::<ChatState>(&chat_note(key))?.and_then(|chat| chat.host))
}

pub(super) fn load(catalog: &mut Catalog, key: &str, now: Timestamp) -> Result<State> {
    let chat = match catalog.note(&chat_note(key))? {
        Some(chat) => chat,
        // With no note that can be read, a new chat begins, after every recorded turn.
        None => {
            let serial = records(catalog, key)?.last().map_or(0, |record| record.serial);
            ChatState { began: now, serial, earlier: serial, ..ChatState::default() }
        }
    };
    let activity: Option<Activity> = catalog.note(ACTIVITY)?;
    let is_activity_lost = activity.is_none() && catalog.has_note(ACTIVITY)?;
    let mut state = State { key: key.to_owned(), chat, activity: activity.unwrap_or_default(), ..State::default() };
    let own =
        state.chat.current.iter().map(|turn| turn.serial).chain(state.chat.subagents.last().map(|joined| joined.1));
    let active = state.activity.steps.iter().map(|step| &step.turn).chain(state.activity.jobs.iter().map(|job| &job.0));
    for turn in own.map(|serial| state.turn_id(serial)).chain(active.cloned()).collect::<Vec<_>>() {
        load_record(catalog, &mut state, turn)?;
    }
    if is_activity_lost || has_unsaved_work_of_first_release(catalog, key)? {
        state.chat.serial += 1;
        let (serial, number) = (state.chat.serial, state.chat.serial - state.chat.earlier);
        let record = TurnRecord { serial, number, began: now, unwatched: true, ..TurnRecord::default() };
        state.records.insert(state.turn_id(serial), record);
    }
    Ok(state)
}

pub(super) fn load_record(catalog: &Catalog, state: &mut State, turn: TurnId) -> Result<()> {
    if !state.records.contains_key(&turn)
        && let Some(record) = catalog.note(&record_note(&turn))?
    {
        state.records.insert(turn, record);
    }
    Ok(())
}

/// Whether version 0.1.0 left the chat with a tool call whose work it had not saved. Its notes of that go.
fn has_unsaved_work_of_first_release(catalog: &mut Catalog, key: &str) -> Result<bool> {
    let Some(mut activity) = catalog.note::<Value>("activity")? else { return Ok(false) };
    let was_unwatched = catalog.note::<Value>(&chat_note(key))?.is_some_and(|chat| chat["unwatched_since"].is_u64());
    let Some(running) = activity.get_mut("running").and_then(Value::as_array_mut) else { return Ok(was_unwatched) };
    let count = running.len();
    running.retain(|call| call["session"] != key);
    let was_running = running.len() < count;
    catalog.set_note("activity", &activity)?;
    Ok(was_unwatched || was_running)
}

/// The notes ride in the next commit.
pub(super) fn store(catalog: &mut Catalog, state: &State, has_chat: bool) -> Result<()> {
    if has_chat {
        catalog.set_note(&chat_note(&state.key), &state.chat)?;
    }
    catalog.set_note(ACTIVITY, &state.activity)?;
    if state.records.values().any(|record| record.origin.is_some() || !record.trail.folders.is_empty()) {
        catalog.set_note(LINKED, &true)?;
    }
    state.records.iter().try_for_each(|(turn, record)| catalog.set_note(&record_note(turn), record))
}

pub(super) fn record(catalog: &Catalog, turn: &TurnId) -> Result<Option<TurnRecord>> {
    let name = record_note(turn);
    catalog.note(&name)?.map(|record| upgraded(catalog, &name, Some(record))).transpose()
}

/// Every record of the key, across resets, oldest first.
pub(super) fn records(catalog: &Catalog, key: &str) -> Result<Vec<TurnRecord>> {
    catalog
        .notes(&records_of(key), "", usize::MAX)?
        .into_iter()
        .map(|(name, record)| upgraded(catalog, &name, record))
        .collect()
}

/// Every record of every key.
pub(super) fn all(catalog: &Catalog) -> Result<Vec<(String, TurnRecord)>> {
    let (prefix, mut found) = (all_records(), Vec::new());
    for (name, record) in catalog.notes(&prefix, "", usize::MAX)? {
        let key = name[prefix.len()..].rsplit_once('/').and_then(|(quoted, _)| serde_json::from_str(quoted).ok());
        found.push((key.unwrap_or_default(), upgraded(catalog, &name, record)?));
    }
    Ok(found)
}

/// A record that cannot be read still stops `last_turn`, as a turn that nobody watched does.
fn upgraded(catalog: &Catalog, name: &str, record: Option<TurnRecord>) -> Result<TurnRecord> {
    let Some(mut record) = record else {
        let serial = name.rsplit('/').next().and_then(|serial| serial.trim_end_matches('+').parse().ok());
        return Ok(TurnRecord { serial: serial.unwrap_or_default(), unwatched: true, ..TurnRecord::default() });
    };
    // Version 0.1.0 counted no steps, and kept uncertain snapshots among a turn's parts.
    if record.step_count == 0 && record.origin.is_none() {
        for part in std::mem::take(&mut record.parts) {
            match (record.mixed, catalog.has_note(&overlap_note(part.seq))?) {
                (true, _) => record.uncertain.push((part.seq, Doubt::CutOff)),
                (_, true) => record.uncertain.push((part.seq, Doubt::Overlap)),
                _ => record.parts.push(part),
            }
        }
    }
    Ok(record)
}

/// Drops the chat's own oldest records, and visits each other key's in turn, since many a key never has another turn.
pub(super) fn sweep(catalog: &mut Catalog, state: &mut State) -> Result<()> {
    // The newest record is what lets `last_turn` say why it cannot undo that turn.
    for (name, record) in catalog.notes(&records_of(&state.key), "", 3)?.into_iter().rev().skip(1).rev() {
        if !drop_if_outdated(catalog, state, &name, record)? {
            break;
        }
    }
    for _ in 0..SWEPT_EACH_TURN {
        let Some((name, oldest)) = catalog.notes(&all_records(), &state.activity.swept_to, 1)?.pop() else {
            state.activity.swept_to.clear();
            break;
        };
        let prefix = name.trim_end_matches(|c| c != '/');
        let explains = oldest
            .as_ref()
            .is_some_and(|record: &TurnRecord| record.parts.is_empty() && !is_long_past(catalog, record));
        if prefix == records_of(&state.key) || explains || !drop_if_outdated(catalog, state, &name, oldest)? {
            // This sorts after every serial number of that key.
            state.activity.swept_to = format!("{prefix}~");
        }
    }
    Ok(())
}

/// Whether so much has been saved since that nobody will say "undo that" of this turn.
fn is_long_past(catalog: &Catalog, record: &TurnRecord) -> bool {
    // Only its record ties a turn's folders together, whose stores are not at hand here.
    let days = if record.trail.folders.is_empty() { 7 } else { 365 };
    let since = |head: crate::workspace::Entry| head.created_at.duration_since(record.began);
    catalog.head().ok().flatten().is_some_and(|head| since(head) > jiff::SignedDuration::from_hours(24 * days))
}

/// Only for a key's oldest record: with nothing older, `last_turn` needs none to stop at.
fn drop_if_outdated(catalog: &mut Catalog, state: &State, name: &str, oldest: Option<TurnRecord>) -> Result<bool> {
    let Some(record) = oldest.filter(|_| state.records.keys().all(|turn| record_note(turn) != name)) else {
        return Ok(false);
    };
    if !record.trail.folders.is_empty() && !is_long_past(catalog, &record) {
        return Ok(false);
    }
    for seq in record.parts.iter().map(|part| part.seq).chain(record.uncertain.iter().map(|uncertain| uncertain.0)) {
        if catalog.entry_at(seq)?.is_some() {
            return Ok(false);
        }
    }
    catalog.remove_note(name);
    for part in &record.parts {
        if catalog.has_note(&overlap_note(part.seq))? {
            catalog.remove_note(&overlap_note(part.seq));
        }
    }
    Ok(true)
}
