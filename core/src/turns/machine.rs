//! The one function from a state, an event and the time to the next state.

use jiff::{SignedDuration, Timestamp};

use super::state::{ChatState, OpenTurn, Part, Progress, Scope, State, Step, TurnId, TurnRecord};
use super::{Author, CallId, Event, Job, Message, NewStep};

/// A host may report a message just before the reset that this very message brings about.
const RESET_RACE: SignedDuration = SignedDuration::from_secs(10);
const MAX_LABELS: usize = 5;
const MAX_UNCERTAIN: usize = 50;
const MAX_SUBAGENTS: usize = 64;
const MAX_HOOKED_CALLS: usize = 64;
const MAX_JOBS: usize = 32;
const MAX_WARNINGS: usize = 16;

pub(crate) fn advance(state: &mut State, event: Event, now: Timestamp) {
    match event {
        Event::SessionNamed { id, run } => {
            if state.chat.session_id.as_ref().is_some_and(|known| *known != id) {
                reset(state, run.as_ref(), now);
            }
            state.chat.session_id = Some(id);
        }
        Event::Reset { at, run } if at > state.chat.began => reset(state, run.as_ref(), now.max(at)),
        Event::Reset { .. } => {}
        Event::Compacting => state.chat.is_compacting = true,
        Event::TurnAnnounced { run, message } => announce_turn(state, run, message, now),
        Event::TurnEntered { run, message } => enter_turn(state, run, message, now),
        Event::SubagentJoined { key, by: None } => _ = turn_of_subagent(state, key, now),
        Event::SubagentJoined { key, by: Some(by) } => {
            let serial = turn_of_subagent(state, by, now);
            state.chat.subagents.push((key, serial));
        }
        Event::StepBegan(step) => begin_step(state, step, now),
        Event::StepUnwatched(step) => {
            let Some((turn, record)) = record_step(state, &step, now) else { return };
            record.unwatched = true;
            // It owns nothing here, but other stores wait for its end.
            if !step.folders.is_empty() {
                push_step(state, turn, NewStep { scope: Scope::Paths(Vec::new()), ..step });
            }
        }
        Event::StepWithdrawn { subagent, call } => withdraw_step(state, subagent.as_ref(), &call),
        Event::VisitBegan { step, turn } => begin_visit(state, step, *turn),
        Event::VisitEnded { subagent, call, progress } => {
            let (running, steps) = (state.running_step(subagent.as_ref(), &call, true), &mut state.activity.steps);
            running.into_iter().for_each(|at| steps[at].progress = progress.clone());
            // A step that is recorded elsewhere matters only to those that ran here beside it.
            if steps.iter().all(|step| step.scope == Scope::Nothing) {
                steps.retain(|step| step.progress == Progress::Running);
            }
        }
        Event::ShellChanged(shell) => state.chat.shell = Some(shell),
        Event::Warned(warning) => {
            state.activity.warnings.push(warning);
            keep_latest(&mut state.activity.warnings, MAX_WARNINGS);
        }
        Event::StepReported { step, run, has_failed } => report_step(state, step, run, has_failed, now),
        Event::StepEnded { subagent, call, has_host_id, scope, job } => {
            if let Some(at) = state.running_step(subagent.as_ref(), &call, has_host_id) {
                let step = &mut state.activity.steps[at];
                step.progress = Progress::Ended(job);
                step.scope = scope.unwrap_or(step.scope.clone());
            }
        }
        Event::TurnEnded { run, subagent: None } => end_turn(state, run.as_ref()),
        Event::TurnEnded { subagent, .. } => stop_steps(state, subagent.as_ref(), &Progress::Ended(None)),
        Event::OwnersGone(owners) => {
            let orphans = state.activity.steps.iter_mut().filter(|step| owners.contains(&step.owner));
            orphans.filter(|step| step.progress == Progress::Running).for_each(|step| step.progress = Progress::CutOff);
        }
        Event::Saved { author, part } => {
            if let Some(record) = credit(state, &author, part) {
                (record.latest, record.message) = (Some(part.seq), None);
                record.adopted.clear();
            }
        }
        Event::Adopted { author, part } => {
            credit(state, &author, part).into_iter().for_each(|record| record.adopted.push(part.seq))
        }
        Event::Restored => {
            state.records.values_mut().for_each(|record| (record.latest, record.adopted) = (None, Vec::new()))
        }
        Event::Looked { newest, exited } => {
            let activity = &mut state.activity;
            activity.seen = newest;
            activity.jobs.retain_mut(|(_, job)| {
                job.processes.retain(|process| !exited.contains(process));
                !job.processes.is_empty() || job.until.is_some_and(|until| now < until)
            });
            release_jobs(state);
            state.activity.steps.retain(|step| step.progress == Progress::Running);
        }
        Event::LookFailed => release_jobs(state),
    }
}

/// Lets the jobs of the steps that have ended run on by themselves, and those steps own no later change for sure.
fn release_jobs(state: &mut State) {
    let activity = &mut state.activity;
    for step in &mut activity.steps {
        if let Progress::Ended(job) = &mut step.progress {
            let paths = if let Scope::Paths(paths) = &step.scope { Some(paths.clone()) } else { None };
            let job = job.take().filter(|_| step.scope != Scope::Nothing);
            activity.jobs.extend(job.map(|job| (step.turn.clone(), Job { paths, ..job })));
            step.progress = Progress::CutOff;
        }
    }
    keep_latest(&mut activity.jobs, MAX_JOBS);
}

fn keep_latest<T>(items: &mut Vec<T>, most: usize) {
    items.drain(..items.len().saturating_sub(most));
}

fn reset(state: &mut State, run: Option<&String>, now: Timestamp) {
    if std::mem::take(&mut state.chat.is_compacting) {
        (state.chat.began, state.chat.session_id) = (now, None);
        return;
    }
    stop_steps(state, None, &Progress::CutOff);
    let old = std::mem::take(&mut state.chat);
    // A subagent can outlive the chat that started it.
    state.chat = ChatState {
        began: now,
        serial: old.serial,
        earlier: old.serial,
        subagents: old.subagents,
        shell: old.shell,
        ..ChatState::default()
    };
    let is_first_turn = |turn: &OpenTurn| {
        now.duration_since(turn.began) < RESET_RACE
            && turn.is_run(run) != Some(false)
            && !turn.message.as_ref().is_some_and(|message| message.text.starts_with('/'))
    };
    state.chat.next = old.next.filter(is_first_turn).map(|turn| new_turn(&mut state.chat, turn.run, turn.message, now));
}

fn new_turn(chat: &mut ChatState, run: Option<String>, message: Option<Message>, now: Timestamp) -> OpenTurn {
    chat.serial += 1;
    OpenTurn { serial: chat.serial, run, message, began: now, ..OpenTurn::default() }
}

/// The turn that waits for this run, or a new one.
fn take_next(chat: &mut ChatState, run: Option<String>, now: Timestamp) -> OpenTurn {
    match chat.next.take().filter(|turn| turn.is_run(run.as_ref()) != Some(false)) {
        Some(turn) => OpenTurn { run: run.or(turn.run), ..turn },
        None => new_turn(chat, run, None, now),
    }
}

fn announce_turn(state: &mut State, run: Option<String>, message: Option<Message>, now: Timestamp) {
    match state.chat.current.as_ref().map(|turn| (turn.is_run(run.as_ref()), turn.run.is_some())) {
        Some((Some(true), _)) => return,
        // A message with no run may have come in the middle of the turn before.
        Some((None, true)) if run.is_none() => {}
        _ => close_turn(state, &Progress::CutOff),
    }
    state.chat.is_compacting &= run.is_some();
    // A message that comes while the next turn's run has begun is for a later turn.
    let is_for_this_turn = run.is_some() || state.chat.next.as_ref().is_none_or(|turn| turn.run.is_none());
    let mut turn = take_next(&mut state.chat, run, now);
    if message.is_some() && (is_for_this_turn || turn.message.is_none()) {
        turn.message = message;
    }
    state.chat.next = Some(turn);
}

/// Makes `current` the turn that the chat's next tool call belongs to.
fn enter_turn(state: &mut State, run: Option<String>, message: Option<Message>, now: Timestamp) {
    let nothing_waits = state.chat.next.is_none();
    if !state
        .chat
        .current
        .as_ref()
        .is_some_and(|turn| turn.is_run(run.as_ref()).unwrap_or(!turn.has_ended && nothing_waits))
    {
        close_turn(state, &Progress::CutOff);
        state.chat.current = Some(take_next(&mut state.chat, run, now));
    }
    if let Some(turn) = &mut state.chat.current {
        (turn.has_ended, turn.message) = (false, message.or(turn.message.take()));
    }
}

fn end_turn(state: &mut State, run: Option<&String>) {
    if state.chat.current.as_ref().is_some_and(|turn| turn.is_run(run).unwrap_or(!turn.has_ended)) {
        close_turn(state, &Progress::Ended(None));
    } else if state.chat.next.take_if(|turn| turn.is_run(run).unwrap_or(true)).is_some() {
        close_turn(state, &Progress::CutOff);
    }
}

/// Ends the current turn, and with it the steps that never reported their own end.
fn close_turn(state: &mut State, progress: &Progress) {
    stop_steps(state, None, progress);
    state.chat.current.iter_mut().for_each(|turn| turn.has_ended = true);
}

fn stop_steps(state: &mut State, subagent: Option<&String>, progress: &Progress) {
    for step in &mut state.activity.steps {
        if step.turn.key == state.key && step.subagent.as_ref() == subagent && step.progress == Progress::Running {
            step.progress = progress.clone();
        }
    }
}

/// The serial number of the turn that started this subagent. One that is new belongs to the current turn.
fn turn_of_subagent(state: &mut State, key: String, now: Timestamp) -> u64 {
    let chat = &mut state.chat;
    if let Some((_, serial)) = chat.subagents.iter().find(|(known, _)| *known == key) {
        return *serial;
    }
    // The call that started it may have fired no hook.
    let has_next_begun = chat.next.as_ref().is_some_and(|turn| turn.run.is_some());
    let turn = chat.current.take().filter(|_| !has_next_begun).unwrap_or_else(|| take_next(chat, None, now));
    let serial = chat.current.insert(turn).serial;
    chat.subagents.push((key, serial));
    keep_latest(&mut chat.subagents, MAX_SUBAGENTS);
    // The turn's message is known only while it is the current one.
    record_of(state, serial, now);
    serial
}

fn record_of(state: &mut State, serial: u64, now: Timestamp) -> &mut TurnRecord {
    let (id, chat) = (state.turn_id(serial), &state.chat);
    let open = chat.current.as_ref().filter(|turn| turn.serial == serial);
    let record = state.records.entry(id).or_insert_with(|| TurnRecord {
        serial,
        number: serial.saturating_sub(chat.earlier),
        began: open.map_or(now, |turn| turn.began),
        ..TurnRecord::default()
    });
    if record.first_call.is_none() {
        record.first_call = open.and_then(|turn| turn.hooked_calls.iter().find(|id| !id.is_empty()).cloned());
    }
    if let Some(message) = open.and_then(|turn| turn.message.as_ref()) {
        (record.starter, record.message_id) = (message.starter, message.id.clone());
        record.message = record.parts.is_empty().then(|| message.text.clone());
    }
    record
}

/// Notes the step in its turn's record, unless it only reads.
fn record_step<'s>(state: &'s mut State, step: &NewStep, now: Timestamp) -> Option<(TurnId, &'s mut TurnRecord)> {
    let serial = match &step.subagent {
        Some(key) => turn_of_subagent(state, key.clone(), now),
        None => {
            let turn = state.chat.current.as_mut()?;
            turn.hooked_calls.push(step.call.id.clone());
            keep_latest(&mut turn.hooked_calls, MAX_HOOKED_CALLS);
            turn.serial
        }
    };
    if step.scope == Scope::Nothing {
        return None;
    }
    let (id, record) = (state.turn_id(serial), record_of(state, serial, now));
    record.ran.extend((record.ran.len() < MAX_LABELS).then(|| step.label.clone()));
    record.trail.extend(&step.trail);
    // What it does from now on has not been undone.
    (record.step_count, record.dismissed_by) = (record.step_count + 1, None);
    Some((id, record))
}

fn begin_step(state: &mut State, step: NewStep, now: Timestamp) {
    if let Some((turn, _)) = record_step(state, &step, now).filter(|_| step.scope != Scope::Elsewhere) {
        push_step(state, turn, step);
    }
}

fn push_step(state: &mut State, turn: TurnId, step: NewStep) {
    let NewStep { subagent, call, scope, owner, last_pid, shared, folders, .. } = step;
    let progress = Progress::Running;
    state.activity.steps.push(Step { turn, subagent, call, scope, owner, last_pid, progress, shared, folders });
}

fn withdraw_step(state: &mut State, subagent: Option<&String>, call: &CallId) {
    let Some(step) = state.running_step(subagent, call, true).map(|at| state.activity.steps.remove(at)) else { return };
    if let Some(record) = state.records.get_mut(&step.turn) {
        record.step_count = record.step_count.saturating_sub(1);
        record.ran.truncate(record.step_count as usize);
    }
}

fn begin_visit(state: &mut State, step: NewStep, turn: TurnRecord) {
    let id = state.turn_id(turn.serial);
    if step.scope != Scope::Nothing {
        // Serial numbers start again when the chat's own store is removed.
        let known = state.records.remove(&id).filter(|known| known.began == turn.began);
        let unwatched = turn.unwatched || known.as_ref().is_some_and(|known| known.unwatched);
        let record = known.unwrap_or(turn);
        let record = TurnRecord { unwatched, step_count: record.step_count + 1, dismissed_by: None, ..record };
        state.records.insert(id.clone(), record);
    }
    push_step(state, id, step);
}

/// A runtime that fires no hooks gets one step, from the last look to the end of its turn.
fn report_step(state: &mut State, step: NewStep, run: Option<String>, has_failed: bool, now: Timestamp) {
    let is_run = |turn: &&OpenTurn| turn.is_run(run.as_ref()) == Some(true) && !turn.has_ended;
    let Some(turn) = [&state.chat.current, &state.chat.next].into_iter().flatten().find(is_run) else { return };
    // A runtime that has hooks fires none for a call with bad arguments.
    if turn.hooked_calls.contains(&step.call.id)
        || (has_failed && !turn.hooked_calls.is_empty())
        || step.scope == Scope::Nothing
    {
        return;
    }
    enter_turn(state, run, None, now);
    if state.running_step(None, &CallId::default(), true).is_none() {
        let id = step.call.id.clone();
        begin_step(state, NewStep { call: CallId::default(), scope: Scope::Anything, ..step }, now);
        if let Some(record) = state.records.get_mut(&state.turn_of(None)) {
            record.first_call.get_or_insert(id);
        }
    }
}

/// Returns the record of the turn that certainly made the change, if there is one.
fn credit<'s>(state: &'s mut State, author: &Author, part: Part) -> Option<&'s mut TurnRecord> {
    match author {
        Author::Turn(turn) => {
            let record = state.records.get_mut(turn)?;
            let run = record.parts.pop_if(|last| last.base == part.base && last.seq + 1 == part.seq);
            record.parts.push(Part { first: run.map(|run| run.first.unwrap_or(run.seq)), ..part });
            Some(record)
        }
        Author::Uncertain(turns, doubt) => {
            for turn in turns {
                if let Some(record) = state.records.get_mut(turn) {
                    record.uncertain.push((part.seq, *doubt));
                    keep_latest(&mut record.uncertain, MAX_UNCERTAIN);
                }
            }
            None
        }
        Author::Host | Author::User | Author::OtherStore => None,
    }
}
