//! One visit to a chat's ledger, on its workspace's thread: first what is overdue, then the job, then the report.

use super::Agent;
use super::discretion::Shortfall;
use crate::api::chat::{Chat, Level};
use crate::api::error::{Error, Result};
use crate::chats::{Ledger, Setting};
use crate::turns::Event;
use crate::workspace::{Entry, Kind, LockedWorkspace, Workspace};

/// A chat, as its ledger knows it. A subagent goes by the key of the chat that it works for.
#[derive(Debug, Clone)]
pub(crate) struct Who {
    pub chat: Chat,
    pub subagent: Option<String>,
}

impl Agent {
    pub(crate) fn who(&self, chat: &Chat) -> Who {
        match chat.parent.clone().or_else(|| self.0.mailboxes.read(&chat.session).parent) {
            Some(session) => Who {
                chat: Chat { session, session_id: None, run: None, ..chat.clone() },
                subagent: Some(chat.session.clone()),
            },
            None => Who { chat: chat.clone(), subagent: None },
        }
    }

    /// The outer error means that the store was not reached, and `None` that there is none and `create` is false.
    pub(crate) fn visit<T: Send + 'static>(
        &self,
        workspace: &Workspace,
        who: &Who,
        create: bool,
        job: impl FnOnce(&mut Ledger) -> Result<T> + Send + 'static,
    ) -> Result<Option<Result<T>>> {
        let (key, backlog) = (&who.chat.session, self.0.mailboxes.read(&who.chat.session).backlog);
        let setting = Setting { host: self.0.host, state_dir: self.0.state_dir.clone(), key: key.clone() };
        let named = who.chat.session_id.clone().map(|id| Event::SessionNamed { id, run: who.chat.run.clone() });
        let (agent, overdue) = (self.clone(), Vec::from_iter(backlog.iter().cloned().chain(named)));
        let visit = move |session: &mut LockedWorkspace<'_>| {
            Ledger::run(session, setting, |ledger| {
                let earlier = ledger.state.chat.earlier;
                overdue.into_iter().try_for_each(|event| ledger.apply(event))?;
                if ledger.state.chat.earlier != earlier {
                    agent.forget_told(&ledger.state.key);
                }
                let outcome = job(ledger);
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
        let trouble =
            |error: &Error| format!("The last automatic snapshot failed: {}.", error.message().trim_end_matches('.'));
        // The failure is passed out as a value, so that the ledger keeps the warning.
        let visited = self.visit(workspace, who, true, move |ledger| match job(ledger) {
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
        let (key, turn, mut memory) = (&ledger.state.key, ledger.state.chat.number(), self.memory());
        memory.chat(key).turn = turn;
        if ledger.report.has_looked {
            memory.trouble.remove(&ledger.session.place.root);
        }
        for (number, entry) in &ledger.report.saved {
            memory.say(Level::Info, &format!("Turn {number} snapshot created: {} ({})", entry.id, event_of(entry)));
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
