//! One visit to a chat's ledger, on its workspace's thread: first what is overdue, then the job, then the report.

use std::sync::Arc;

use super::Agent;
use super::discretion::Shortfall;
use crate::api::chat::{Chat, Level};
use crate::api::error::{Error, Result, catch_panic};
use crate::chats::{Folders, Ledger, Setting, is_linked};
use crate::hosts::INCOGNITO;
use crate::path::RelPath;
use crate::sys::{Completion, Pending, run_apart};
use crate::turns::Event;
use crate::workspace::{Entry, Kind, LockedWorkspace, Workspace};

/// A chat, as its ledger knows it. A subagent goes by the key of the chat that it works for.
#[derive(Clone)]
pub(crate) struct Who {
    pub chat: Chat,
    pub subagent: Option<String>,
    /// Its files are saved, but none of its words.
    pub is_incognito: bool,
    /// Held by each job that the present hook has caused, in any store, so that the hook is done when all are.
    completion: Option<Completion>,
}

impl Who {
    /// The key of the chat that fired the hook, which for a subagent is not its ledger's.
    pub(super) fn own_key(&self) -> &str {
        self.subagent.as_ref().unwrap_or(&self.chat.session)
    }

    /// For a job that the hook does not wait for.
    pub(super) fn apart(&self) -> Self {
        Self { completion: None, ..self.clone() }
    }

    /// Makes the hook fail with `error`, though its jobs go on.
    pub(super) fn refuse(&self, error: Error) {
        self.completion.iter().for_each(|completion| completion.run(|| Err(error.clone())));
    }
}

impl Agent {
    pub(crate) fn who(&self, chat: &Chat) -> Who {
        let own = self.0.host.stored_key(&chat.session);
        let parent =
            chat.parent.as_ref().map(|key| self.0.host.stored_key(key)).or_else(|| self.0.mailboxes.read(&own).parent);
        let is_incognito = [Some(&own), parent.as_ref()].into_iter().flatten().any(|key| key.starts_with(INCOGNITO));
        let (chat, subagent) = match parent {
            Some(session) => (Chat { session, session_id: None, run: None, ..chat.clone() }, Some(own)),
            None => (Chat { session: own, ..chat.clone() }, None),
        };
        Who { chat, subagent, is_incognito, completion: None }
    }

    pub(crate) fn setting(&self, who: &Who) -> Setting {
        Setting { host: Some((self.0.host, self.0.state_dir.clone())), key: who.chat.session.clone(), origin: None }
    }

    /// The chat's way to all its stores, given its own workspace.
    pub(crate) fn folders(&self, home: &Workspace, who: &Who) -> Folders {
        let (agent, base) = (self.clone(), (!home.is_loose()).then(|| home.path().to_owned()));
        Folders { home: home.clone(), setting: self.setting(who), open: Arc::new(move |root| agent.store(root)), base }
    }

    /// Queues a hook's job. The answer comes once the jobs that it queues in turn are done as well.
    pub(super) fn queue(
        &self,
        workspace: &Workspace,
        who: Who,
        job: impl FnOnce(&Workspace, &Who) -> Result<()> + Send + 'static,
    ) -> Pending<()> {
        workspace.enqueue_deferred(move |workspace, reply| {
            let completion = who.completion.clone().unwrap_or_else(|| Completion::new(reply));
            completion.run(|| job(workspace, &Who { completion: Some(completion.clone()), ..who }));
        })
    }

    /// Queues a job that may have to wait for other stores. It then leaves the workspace's thread, which they may need.
    pub(crate) fn queue_across<T: Send + 'static>(
        &self,
        workspace: &Workspace,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let portable = self.0.options.as_ref().is_ok_and(|options| options.portable);
        workspace.enqueue_deferred(move |workspace, reply| {
            let run = move || {
                reply.send(catch_panic(job));
                Ok(())
            };
            match workspace.with_existing(|session| is_linked(session.catalog)) {
                Ok(Some(true)) => drop(run_apart(portable, run)),
                _ => drop(run()),
            }
        })
    }

    /// The outer error means that the store was not reached, and `None` that there is none and `create` is false.
    pub(crate) fn visit<T: Send + 'static>(
        &self,
        workspace: &Workspace,
        who: &Who,
        create: bool,
        job: impl FnOnce(&mut Ledger) -> Result<T> + Send + 'static,
    ) -> Result<Option<Result<T>>> {
        self.visit_as(workspace, who, self.setting(who), create, job)
    }

    fn visit_as<T: Send + 'static>(
        &self,
        workspace: &Workspace,
        who: &Who,
        setting: Setting,
        create: bool,
        job: impl FnOnce(&mut Ledger) -> Result<T> + Send + 'static,
    ) -> Result<Option<Result<T>>> {
        let (key, is_own) = (&who.chat.session, setting.origin.is_none());
        let backlog = if is_own { self.0.mailboxes.read(key).backlog } else { Vec::new() };
        let named = who
            .chat
            .session_id
            .clone()
            .filter(|_| is_own)
            .map(|id| Event::SessionNamed { id, run: who.chat.run.clone() });
        let (agent, asker, overdue) = (self.clone(), who.clone(), Vec::from_iter(backlog.iter().cloned().chain(named)));
        let visit = move |session: &mut LockedWorkspace<'_>| {
            Ledger::run(session, setting, |ledger| {
                let earlier = ledger.state.chat.earlier;
                overdue.into_iter().try_for_each(|event| ledger.apply(event))?;
                if ledger.state.chat.earlier != earlier {
                    agent.forget_told(&ledger.state.key);
                }
                let outcome = job(ledger);
                agent.end_visits(&asker, &ledger.session.place.root, std::mem::take(&mut ledger.report.stopped));
                agent.report(ledger).and(outcome)
            })
        };
        let outcome = if create { workspace.with_session(visit).map(Some) } else { workspace.with_existing(visit) }?;
        if !backlog.is_empty() {
            self.0.mailboxes.update(key, |mailbox| mailbox.backlog.retain(|event| !backlog.contains(event)));
        }
        Ok(outcome)
    }

    /// A visit that saves snapshots by itself, so that its failure is told to the log, the model and the status tool.
    pub(crate) fn visit_to_save(
        &self,
        workspace: &Workspace,
        who: &Who,
        job: impl FnOnce(&mut Ledger) -> Result<()> + Send + 'static,
    ) -> Result<Result<()>> {
        self.save_as(workspace, who, self.setting(who), true, job)
    }

    pub(super) fn save_as(
        &self,
        workspace: &Workspace,
        who: &Who,
        setting: Setting,
        create: bool,
        job: impl FnOnce(&mut Ledger) -> Result<()> + Send + 'static,
    ) -> Result<Result<()>> {
        let trouble =
            |error: &Error| format!("The last automatic snapshot failed: {}.", error.message().trim_end_matches('.'));
        // The failure is passed out as a value, so that the ledger keeps the warning.
        let visited = self.visit_as(workspace, who, setting, create, move |ledger| match job(ledger) {
            Ok(()) => Ok(Ok(())),
            Err(error) => {
                ledger.recover_from(&error);
                ledger.session.catalog.set_warning(Some(&trouble(&error))).map(|()| Err(error))
            }
        });
        let outcome = visited.and_then(|visited| visited.unwrap_or(Ok(Ok(()))));
        if let Err(error) | Ok(Err(error)) = &outcome {
            self.memory().trouble.insert(workspace.path().into(), trouble(error));
            self.tell_failure(who, error);
        }
        outcome
    }

    /// Keeps events that no store could take, for the chat's next visit.
    pub(super) fn postpone(&self, who: &Who, events: &[Event]) {
        self.0.mailboxes.update(&who.chat.session, |mailbox| mailbox.backlog.extend_from_slice(events));
    }

    /// Why the workspace's last automatic snapshot failed.
    pub(crate) fn trouble(&self, workspace: &Workspace) -> Option<String> {
        self.memory().trouble.get(workspace.path()).cloned()
    }

    pub(crate) fn clear_trouble(&self, workspace: &Workspace) {
        self.memory().trouble.remove(workspace.path());
    }

    fn report(&self, ledger: &mut Ledger) -> Result<()> {
        let (key, mut memory) = (&ledger.chat_key().to_owned(), self.memory());
        let is_own = ledger.setting.origin.is_none();
        let turn = if is_own { ledger.state.chat.number() } else { memory.chat(key).turn };
        memory.chat(key).turn = turn;
        let place =
            if is_own { String::new() } else { format!(" in {}", RelPath::from(ledger.session.place.root.as_path())) };
        if ledger.report.has_looked {
            memory.trouble.remove(&ledger.session.place.root);
        }
        for (number, entry) in &ledger.report.saved {
            let number = if is_own { *number } else { turn };
            memory.say(
                Level::Info,
                &format!("Turn {number} snapshot created: {} ({}){place}", entry.id, event_of(entry)),
            );
        }
        drop(memory);
        let Some((_, newest)) = ledger.report.saved.pop() else { return Ok(()) };
        Shortfall::of(&ledger.session.catalog.describe(newest)?)
            .inspect(|shortfall| self.tell_shortfall(key, turn, shortfall));
        Ok(())
    }
}

fn event_of(entry: &Entry) -> &'static str {
    match entry.kind {
        Kind::SessionStart => "session_start",
        Kind::TurnEnd => "turn_end",
        _ => "turn_start",
    }
}
