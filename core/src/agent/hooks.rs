//! The hooks. Each turns what a host reports into events, and queues them with the look that they call for.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::steps::Reading;
use super::{Agent, Who, check_local};
use crate::api::chat::{Call, Chat, Level, Prompt};
use crate::api::error::{Error, ErrorCode, Result};
use crate::chats::Ledger;
use crate::hosts::settings::Source;
use crate::sys::Pending;
use crate::turns::{Event, Message, Progress, Scope, Starter};
use crate::workspace::{Workspace, series};

/// Some calls never report their end.
const MAX_OPEN_CALLS: usize = 256;
const POLL: Duration = Duration::from_millis(50);
const RETRY: &str =
    "ws-ckpt is still saving the workspace, so this call was not run and nothing was changed. Retry the same call.";

const ASK_FIRST: &str = "It could not be undone. Do not work around this. Tell the user what would be lost, and end your \
                         turn. If they still want it, the same call will run after their next message.";

/// Holds a tool call back until the workspace is saved.
#[must_use]
pub struct Gate {
    saved: Pending<()>,
    give_up: Option<Box<dyn FnOnce() + Send>>,
}

impl Gate {
    /// Gives `None` once the tool may run, or else the reason to block it: it would destroy what cannot be saved,
    /// `limit` has passed, `keep_waiting` said no, or another process holds a store. A snapshot that has begun goes on,
    /// for the call's next try.
    pub fn wait(mut self, limit: Duration, mut keep_waiting: impl FnMut() -> bool) -> Option<String> {
        let start = Instant::now();
        let reason = loop {
            match self.saved.wait_for(limit.saturating_sub(start.elapsed()).min(POLL)) {
                Some(Ok(())) => return None,
                Some(Err(loss @ Error::WouldBeLost { .. })) => {
                    break format!("ws-ckpt did not run this call, because {loss}. {ASK_FIRST}");
                }
                None if start.elapsed() < limit && keep_waiting() => {}
                _ => break RETRY.to_owned(),
            }
        };
        self.give_up.into_iter().for_each(|give_up| give_up());
        Some(reason)
    }
}

/// Where a chat's hooks go.
enum Route {
    On(Workspace),
    /// Automatic snapshots are off. A store that exists is still kept up to date on the chat.
    Off(Option<Workspace>),
    Broken(Error),
}

impl Agent {
    /// Takes the chat's baseline, if it has none.
    pub fn start_chat(&self, chat: &Chat) -> Pending<()> {
        self.hook(
            self.who(chat),
            |ledger| if ledger.state.chat.baseline.is_none() { look_if_there(ledger) } else { Ok(()) },
        )
    }

    /// A new chat begins under the same key.
    pub fn reset_chat(&self, chat: &Chat) -> Pending<()> {
        let who = self.who(&Chat { session_id: None, ..chat.clone() });
        let (Ok(options), None) = (&self.0.options, &who.subagent) else { return Pending::ready(Ok(())) };
        let mut memory = self.memory();
        let known = memory.chat(who.own_key());
        (known.turn, known.run) = (0, None);
        drop(memory);
        self.forget_told(&who.chat.session);
        let event = Event::Reset { at: options.clock.now(), run: chat.run.clone() };
        // The baseline waits for the new chat's first turn, which may be here already.
        self.record(self.route(&who), who, event, |ledger| match &ledger.state.chat {
            chat if chat.next.is_some() && chat.baseline.is_none() => look_if_there(ledger),
            _ => Ok(()),
        })
    }

    /// The host ended the chat's session to compact it, so the next new session is no new chat.
    pub fn compact_chat(&self, chat: &Chat) -> Pending<()> {
        let who = self.who(chat);
        self.record(self.route(&who), who, Event::Compacting, |_| Ok(()))
    }

    /// From now on the tool calls of the chat `subagent` join the turn of `chat` that is in progress.
    pub fn subagent_spawned(&self, chat: &Chat, subagent: &str) -> Pending<()> {
        let (who, subagent) = (self.who(chat), &self.0.host.stored_key(subagent));
        self.0.mailboxes.update(subagent, |mailbox| mailbox.parent = Some(who.chat.session.clone()));
        let event = Event::SubagentJoined { key: subagent.to_owned(), by: who.subagent.clone() };
        self.hook(who, |ledger| ledger.apply(event))
    }

    /// Saves the user's own edits. It need not be waited for: the turn's first step that may write will.
    pub fn begin_turn(&self, chat: &Chat, prompt: Option<&Prompt>) -> Pending<()> {
        let who = self.who(chat);
        if let Some(key) = who.subagent.clone() {
            return self.hook(who, |ledger| ledger.apply(Event::SubagentJoined { key, by: None }));
        }
        let (agent, event) =
            (self.clone(), Event::TurnAnnounced { run: chat.run.clone(), message: self.message(&who, prompt) });
        self.memory().chat(who.own_key()).count_turn(chat.run.as_ref());
        self.hook(who, move |ledger| {
            ledger.apply(event)?;
            agent.tell_restores(ledger)?;
            // A look would cut a running step's work in two, for nothing.
            if ledger.has_running_step(|_, _| true) && ledger.state.chat.baseline.is_some() {
                Ok(())
            } else {
                look_if_there(ledger)
            }
        })
    }

    /// The tool must wait at the gate. One that only reads passes at once.
    pub fn before_tool(&self, chat: &Chat, call: &Call) -> Gate {
        let who = self.who(chat);
        let (reading, entered) =
            (Reading::of(self.0.host, &who, call), entering(&who, self.message(&who, call.prompt.as_ref())));
        let follows = self.switches(chat).is_ok_and(|switches| switches.follows(chat));
        if !reading.may_write(follows) {
            let (agent, asker, runs_ws_ckpt) = (self.clone(), who.clone(), reading.runs_ws_ckpt);
            let saved = self.hook(who, move |ledger| {
                entered
                    .into_iter()
                    .chain([Event::StepBegan(reading.step(&asker))])
                    .try_for_each(|event| ledger.apply(event))?;
                if reading.may_change_shell() {
                    agent.targets(ledger, &asker, &reading)?;
                }
                agent.tell_restores(ledger)
            });
            return Gate { saved: if runs_ws_ckpt { saved } else { Pending::ready(Ok(())) }, give_up: None };
        }
        let unwatched = Vec::from_iter(entered.clone().into_iter().chain([Event::StepUnwatched(reading.step(&who))]));
        let workspace = match self.route(&who) {
            Route::On(workspace) => workspace,
            route => {
                drop(self.record_all(route, who, unwatched, |_| Ok(())));
                return Gate { saved: Pending::ready(Ok(())), give_up: None };
            }
        };
        let mut memory = self.memory();
        let calls = &mut memory.chat(who.own_key()).calls;
        calls.drain(..calls.len().saturating_sub(MAX_OPEN_CALLS));
        calls.push((reading.call.clone(), workspace.path().into()));
        drop(memory);

        let is_given_up = Arc::new(AtomicBool::new(false));
        let withdrawn = Event::StepWithdrawn { subagent: who.subagent.clone(), call: reading.call.clone() };
        let (agent, flag, asker, place) = (self.clone(), is_given_up.clone(), who.clone(), workspace.clone());
        let give_up = move || {
            flag.store(true, SeqCst);
            // The step may have begun just now.
            drop(agent.record(Route::On(place), asker, withdrawn, |_| Ok(())));
        };
        let agent = self.clone();
        let saved = self.queue(&workspace, who, move |workspace, who| {
            let (beginner, asker) = (agent.clone(), who.clone());
            let begin = move |ledger: &mut Ledger| {
                entered.into_iter().try_for_each(|event| ledger.apply(event))?;
                let told = beginner.tell_restores(ledger);
                beginner.begin_step(ledger, &asker, &reading, follows, || is_given_up.load(SeqCst)).and(told)
            };
            match agent.visit_to_save(workspace, who, begin) {
                Err(error) if error.code() == ErrorCode::Busy => return Err(error),
                Err(_) => agent.postpone(who, &unwatched),
                Ok(_) => {}
            }
            Ok(())
        });
        Gate { saved, give_up: Some(Box::new(give_up)) }
    }

    /// Saves what the call did.
    pub fn after_tool(&self, chat: &Chat, call: &Call) -> Pending<()> {
        let who = self.who(chat);
        let reading = Reading::of(self.0.host, &who, call);
        let mut memory = self.memory();
        let calls = &mut memory.chat(who.own_key()).calls;
        let began_in = calls.iter().rposition(|open| open.0 == reading.call).map(|at| calls.remove(at).1);
        drop(memory);
        let workspace = match began_in
            .map_or_else(|| self.route(&who), |root| self.store(&root).map_or_else(Route::Broken, Route::On))
        {
            Route::On(workspace) if reading.may_write(true) || reading.runs_ws_ckpt => workspace,
            _ => return Pending::ready(Ok(())),
        };
        let (subagent, call, has_host_id) = (who.subagent.clone(), reading.call.clone(), reading.has_host_id);
        let ended = move |scope, job| Event::StepEnded {
            subagent: subagent.clone(),
            call: call.clone(),
            has_host_id,
            scope,
            job,
        };
        let (agent, owner, overdue) = (self.clone(), who.clone(), [ended(None, None), Event::LookFailed]);
        let end = move |ledger: &mut Ledger| {
            if reading.runs_ws_ckpt {
                ledger.take_unseen_restores()?;
            }
            let Some(at) = ledger
                .state
                .running_step(owner.subagent.as_ref(), &reading.call, has_host_id)
                .filter(|_| reading.may_write(true))
            else {
                return Ok(());
            };
            let (root, step) = (&ledger.session.place.root, &ledger.state.activity.steps[at]);
            let folders = step.folders.iter().map(Path::new).chain([root.as_path(), &owner.chat.workspace]);
            let folders = Vec::from_iter(folders.filter(|folder| folder.parent().is_some()));
            let job = reading.job(step.last_pid, &folders, ledger.now());
            // Among loose paths, one that was not looked at before the step would seem to be its new file.
            let is_narrowed = step.scope == Scope::Anything && !ledger.session.place.is_loose();
            ledger.apply(ended(reading.written(&owner, root).filter(|_| is_narrowed), job))?;
            ledger.look()
        };
        self.queue(&workspace, who, move |workspace, who| {
            if agent.visit_to_save(workspace, who, end).is_err() {
                agent.postpone(who, &overdue);
            }
            Ok(())
        })
    }

    /// The host's own record of a call that is over. If the call fired no hook, all that changes from the last look to
    /// the end of the turn is the turn's work.
    pub fn tool_reported(&self, chat: &Chat, call: &Call) -> Pending<()> {
        let who = self.who(chat);
        let reading = Reading::of(self.0.host, &who, call);
        if !reading.may_write(false) || who.subagent.is_some() {
            return Pending::ready(Ok(()));
        }
        let event =
            Event::StepReported { step: reading.step(&who), run: chat.run.clone(), has_failed: call.has_failed };
        self.hook(who, |ledger| ledger.apply(event))
    }

    pub fn end_turn(&self, chat: &Chat) -> Pending<()> {
        let (agent, who) = (self.clone(), self.who(chat));
        let event = Event::TurnEnded { run: who.chat.run.clone(), subagent: who.subagent.clone() };
        self.hook(who, move |ledger| {
            let open_turns = |ledger: &Ledger| {
                let chat = &ledger.state.chat;
                Vec::from_iter(
                    chat.current.iter().chain(&chat.next).filter(|turn| !turn.has_ended).map(|turn| turn.serial),
                )
            };
            let mut ended = open_turns(ledger);
            ledger.apply(event)?;
            if ledger.state.activity.steps.iter().any(|step| step.progress != Progress::Running) {
                ledger.look()?;
            }
            for latest in Vec::from_iter(
                ended.iter().filter_map(|serial| ledger.state.records.get(&ledger.state.turn_id(*serial))?.latest),
            ) {
                series::recount(ledger.session.catalog, latest)?;
            }
            let (state, still_open) = (&ledger.state, open_turns(ledger));
            ended.retain(|serial| {
                !still_open.contains(serial)
                    && state
                        .records
                        .get(&state.turn_id(*serial))
                        .is_none_or(|record| record.parts.is_empty() && record.trail.folders.is_empty())
            });
            for number in ended.iter().map(|serial| serial.saturating_sub(state.chat.earlier)) {
                agent.memory().say(Level::Info, &format!("Turn {number} snapshot skipped: no tool changed a file"));
            }
            Ok(())
        })
    }

    /// Saves what is due before one of our own tools runs.
    pub(crate) fn prepare_own_tool(&self, workspace: &Workspace, who: &Who) {
        let (agent, entered) = (self.clone(), entering(who, None));
        let _ = self.visit_to_save(workspace, who, move |ledger| {
            entered.into_iter().try_for_each(|event| ledger.apply(event))?;
            agent.tell_restores(ledger)?;
            let activity = &ledger.state.activity;
            let is_due =
                ledger.state.chat.baseline.is_none() || !(activity.steps.is_empty() && activity.jobs.is_empty());
            if is_due { look_if_there(ledger) } else { Ok(()) }
        });
    }

    /// In the middle of a turn, snapshots were switched on or moved to this workspace.
    pub(crate) fn switch_on(&self, workspace: &Workspace, who: &Who) -> Pending<()> {
        let message = self.memory().chat(&who.chat.session).message.clone();
        let (agent, who, entered) = (self.clone(), who.clone(), entering(who, message));
        workspace.enqueue(move |workspace| {
            agent.visit_to_save(workspace, &who, |ledger| {
                entered.into_iter().try_for_each(|event| ledger.apply(event)).and_then(|()| ledger.look_afresh())
            })?
        })
    }

    fn message(&self, who: &Who, prompt: Option<&Prompt>) -> Option<Message> {
        let (Prompt { text, id, by_host }, host) = (prompt.filter(|_| who.subagent.is_none())?, self.0.host);
        let starter =
            if *by_host || host.is_own_prompt(&who.chat.session, text) { Starter::Host } else { Starter::Person };
        let text = host.excerpt(text).or_else(|| by_host.then(|| format!("started by {}", host.name())))?;
        let message = match who.is_incognito {
            true => Message { text: "(incognito)".to_owned(), id: None, starter },
            false => Message { text, id: id.clone(), starter },
        };
        self.memory().chat(&who.chat.session).message = Some(message.clone());
        Some(message)
    }

    fn route(&self, who: &Who) -> Route {
        match self.switches(&who.chat) {
            Ok(switches) if !switches.auto_checkpoint.0 => {
                Route::Off(self.own_workspace(&who.chat, &switches, false).ok())
            }
            Ok(switches) => check_local(&who.chat)
                .and_then(|()| self.own_workspace(&who.chat, &switches, switches.workspace.1 != Source::Default))
                .map_or_else(Route::Broken, Route::On),
            Err(error) => Route::Broken(error),
        }
    }

    /// Queues `job`, if automatic snapshots are on.
    fn hook(&self, who: Who, job: impl FnOnce(&mut Ledger) -> Result<()> + Send + 'static) -> Pending<()> {
        self.record_all(self.route(&who), who, Vec::new(), job)
    }

    fn record(
        &self,
        route: Route,
        who: Who,
        event: Event,
        job: impl FnOnce(&mut Ledger) -> Result<()> + Send + 'static,
    ) -> Pending<()> {
        self.record_all(route, who, vec![event], job)
    }

    /// Queues `events`, which must reach the store even while snapshots are off or failing, and then as `hook` does.
    fn record_all(
        &self,
        route: Route,
        who: Who,
        events: Vec<Event>,
        job: impl FnOnce(&mut Ledger) -> Result<()> + Send + 'static,
    ) -> Pending<()> {
        let (workspace, is_on) = match route {
            Route::On(workspace) => (workspace, true),
            Route::Off(Some(workspace)) if !events.is_empty() => (workspace, false),
            Route::Off(_) => return Pending::ready(Ok(())),
            Route::Broken(error) => {
                // A folder that is refused or missing has no store to catch up.
                if !matches!(error.code(), ErrorCode::Refused | ErrorCode::NotFound) {
                    self.postpone(&who, &events);
                }
                // The host may not have made the workspace yet.
                let has_step = events.iter().any(|event| matches!(event, Event::StepUnwatched(_)));
                if has_step || error.code() != ErrorCode::NotFound {
                    self.tell_failure(&who, &error);
                }
                return Pending::ready(Ok(()));
            }
        };
        let (agent, due) = (self.clone(), events.clone());
        let apply = |ledger: &mut Ledger| due.into_iter().try_for_each(|event| ledger.apply(event));
        self.queue(&workspace, who, move |workspace, who| {
            let is_recorded = match is_on {
                true => agent.visit_to_save(workspace, who, |ledger| apply(ledger).and_then(|()| job(ledger))).is_ok(),
                false => agent.visit(workspace, who, false, apply).is_ok(),
            };
            if !is_recorded {
                agent.postpone(who, &events);
            }
            Ok(())
        })
    }
}

/// A subagent's calls join the turn that started it, and open none.
fn entering(who: &Who, message: Option<Message>) -> Option<Event> {
    who.subagent.is_none().then(|| Event::TurnEntered { run: who.chat.run.clone(), message })
}

/// Between steps a missing folder is no failure: the host may make it yet, or it may be a volume that is not mounted.
fn look_if_there(ledger: &mut Ledger) -> Result<()> {
    let is_due = ledger.session.place.root.exists() || !ledger.state.activity.steps.is_empty();
    if is_due { ledger.look() } else { Ok(()) }
}
