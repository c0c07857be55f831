//! What the model has to be told. A notice waits in the chat's mailbox until a prompt or a tool's result carries it.

use itertools::Itertools;

use super::discretion::{Shortfall, nameless};
use super::{Agent, Who};
use crate::api::Change;
use crate::api::chat::Chat;
use crate::api::error::{Error, Result};
use crate::chats::{Ledger, Running, is_joint_restore_of, restorer, section};
use crate::path::RelPath;
use crate::sys::Pending;
use crate::tools::summarize_changes;
use crate::tree::{Forest, Selection, differences};

const RESTORED: &str = "were restored to earlier versions from outside this chat. What you remember of them may be out \
                        of date, so read them again before you rely on it.";

/// What a chat is told of a restore across folders that a crash has stopped.
pub(crate) fn interrupted(stopped: &Running) -> String {
    let (what, target) = match &stopped.turns[..] {
        [] if stopped.is_redo => {
            return "A redo stopped between two folders. Call ws-ckpt-rollback with redo to finish it.".into();
        }
        [] => ("A rollback".to_owned(), "session_start".to_owned()),
        [(_, number)] => (format!("The undo of turn {number}"), format!("turn:{number}")),
        turns => ("An undo".to_owned(), format!("turn:{}", turns.iter().map(|(id, _)| id).join(","))),
    };
    format!(
        "{what} stopped between two folders. Call ws-ckpt-rollback with {target} to finish it, or with redo to take it back."
    )
}

impl Agent {
    /// What the model must be told. It is given out once.
    pub fn take_notice(&self, session: &str) -> Option<String> {
        let notices =
            self.0.mailboxes.update(&self.0.host.stored_key(session), |mailbox| std::mem::take(&mut mailbox.notices));
        (!notices.is_empty()).then(|| notices.join("\n"))
    }

    /// Looks for restores that the chat has not heard of, as `begin_turn` does, but begins no turn.
    pub fn catch_up(&self, chat: &Chat) -> Pending<()> {
        let (agent, who) = (self.clone(), self.who(chat));
        match self.switches(chat).and_then(|switches| self.own_workspace(chat, &switches, false)) {
            Ok(workspace) => workspace.enqueue(move |workspace| {
                agent
                    .clone()
                    .visit(workspace, &who, false, move |ledger| agent.tell_restores(ledger))?
                    .unwrap_or(Ok(()))
            }),
            Err(_) => Pending::ready(Ok(())),
        }
    }

    pub(crate) fn tell_restores(&self, ledger: &mut Ledger) -> Result<()> {
        let (key, mut restores) = (ledger.chat_key().to_owned(), ledger.take_unseen_restores()?);
        restores.retain(|safety| !is_joint_restore_of(safety, &key));
        // The store of loose paths is shared by chats that have nothing to do with each other.
        restores.retain(|safety| !ledger.session.place.is_loose() || restorer(safety).is_none_or(|chat| chat == key));
        let (forest, mut changes) = (Forest::dry(&ledger.session.catalog.store), Vec::new());
        for safety in restores.iter().rev() {
            // The store drops a result that can no longer be redone, and the notice then names fewer files.
            let result = safety
                .extras
                .restore
                .as_ref()
                .map(|restore| differences(&forest, Some(safety.tree), restore.result, &Selection::All));
            changes.extend(result.and_then(Result::ok).unwrap_or_default().into_iter().map(Change::from));
        }
        let changes = changes
            .into_iter()
            .unique_by(|change| change.path.clone())
            .sorted_by(|a, b| a.path.cmp(&b.path))
            .collect_vec();
        let mut notices = Vec::new();
        if !changes.is_empty() {
            let (folder, changes) = section(&ledger.session.place.root, &changes);
            let is_own = ledger.setting.origin.is_none() && !ledger.session.place.is_loose();
            let place = if is_own { "the workspace".to_owned() } else { RelPath::from(folder.as_path()).to_string() };
            // A chat that has written no file may not be allowed to see their names.
            notices.push(match ledger.own_records()?.is_empty() {
                true => format!("Files in the workspace {RESTORED}"),
                false => format!(
                    "Files in {place} {RESTORED} The restore made these changes:\n{}",
                    summarize_changes(&changes)
                ),
            });
        }
        let news = ledger.take_news()?;
        notices.extend(
            (!news.restored.is_empty())
                .then(|| format!("Files {RESTORED} They include:\n{}", news.restored.join("\n"))),
        );
        notices.extend(news.running.map(|stopped| format!("{} Tell the user.", interrupted(&stopped))));
        for notice in notices {
            self.0.mailboxes.update(&key, |mailbox| mailbox.notices.push(format!("[ws-ckpt] {notice}")));
        }
        Ok(())
    }

    pub(super) fn tell_shortfall(&self, key: &str, turn: u64, Shortfall { named, nameless }: &Shortfall) {
        self.memory().warn(key, format!("Turn {turn} snapshot is incomplete. {named}"));
        self.tell_once(key, "incomplete", &format!("Snapshots of this workspace are incomplete. {nameless}"));
    }

    pub(super) fn tell_failure(&self, who: &Who, error: &Error) {
        let (key, cause) = (&who.chat.session, |error: &Error| error.message().trim_end_matches('.').to_owned());
        let turn = self.memory().chat(key).turn;
        self.memory().warn(key, format!("Turn {turn} snapshot failed: {}", cause(error)));
        let notice = format!(
            "The automatic snapshot failed, so file changes in this chat may not be undoable: {}.",
            cause(&nameless(error))
        );
        self.tell_once(key, error.code().as_str(), &notice);
    }

    /// A new chat hears of each kind of trouble afresh.
    pub(super) fn forget_told(&self, key: &str) {
        self.0.mailboxes.update(key, |mailbox| mailbox.told.clear());
    }

    fn tell_once(&self, key: &str, kind: &str, text: &str) {
        self.0.mailboxes.update(key, |mailbox| {
            if !mailbox.told.iter().any(|told| told == kind) {
                mailbox.told.push(kind.to_owned());
                mailbox.notices.push(format!("[ws-ckpt] {text} Tell the user."));
            }
        });
    }
}
