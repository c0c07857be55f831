//! The hooks: each queues one step, and turns what goes wrong into a log line, a status and a word to the model.

use jiff::Timestamp;

use super::chat::{Call, Chat, Level, TurnEnd};
use super::discretion::{Shortfall, nameless};
use super::lane::{Desk, Lane, Pending};
use super::switches::{Source, Switches};
use super::tools::Tool;
use super::turns::{CallName, Report, Step, Who};
use super::{Agent, check_local};
use crate::error::{Context, Error, ErrorCode, Result};
use crate::workspace::{TROUBLE, Workspace};

impl Call {
    fn key(&self) -> String {
        format!("{} {}", self.tool, self.id.as_deref().unwrap_or_default())
    }
}

/// What a hook is for, as far as its failure goes.
#[derive(Clone, PartialEq, Eq)]
enum Moment {
    /// The host may not have made the workspace yet.
    BeforeModel,
    /// A failure leaves the tool to run unrecorded.
    BeforeTool,
    /// A failure must not leave the call running.
    AfterTool(CallName),
    Other,
}

impl Agent {
    /// Takes the chat's baseline, if it has none.
    pub fn start_chat(&self, chat: &Chat) -> Pending<()> {
        self.hook(self.who(chat, None).0, Moment::BeforeModel, |step| step.start_chat()).0
    }

    /// A new chat begins under the same key.
    pub fn reset_chat(&self, chat: &Chat) -> Pending<()> {
        {
            let mut memory = self.memory();
            let known = memory.chat(&chat.session);
            (known.reset_at, known.turn, known.run) = (Some(Timestamp::now()), 0, None);
            known.told.clear();
        }
        let who = self.who(chat, None).0;
        match self.switches(chat) {
            Ok(Switches { auto_checkpoint: (false, _), workspace }) => self.note(&workspace.0, who, |_| Ok(())),
            _ => self.hook(who, Moment::BeforeModel, |step| step.resume_after_reset()).0,
        }
    }

    /// Saves the user's own edits. It need not be waited for: the turn's first tool call will.
    pub fn begin_turn(&self, chat: &Chat, message: Option<&str>) -> Pending<()> {
        if chat.helper {
            return Pending::ready(Ok(()));
        }
        let (who, has_message) = self.who(chat, message);
        self.memory().chat(&chat.session).count_turn(chat.run.as_ref());
        self.hook(who, Moment::BeforeModel, move |step| step.begin_turn(has_message)).0
    }

    /// The tool must not run before this is done. If it fails, because another process holds the store, or
    /// if the host cannot wait any longer, the plugin calls [`Agent::give_up`].
    pub fn before_tool(&self, chat: &Chat, call: &Call) -> Pending<()> {
        let (who, has_message) = self.who(chat, call.message.as_deref());
        // Ours wait in the same queue.
        if Tool::named(&call.tool).is_some() {
            return Pending::ready(Ok(()));
        }
        let key = call.key();
        let (pending, lane) = self.hook(who, Moment::BeforeTool, move |step| step.before_tool(key, has_message));
        self.memory().chat(&chat.session).calls.extend(lane.map(|lane| (call.key(), lane)));
        pending
    }

    /// The call will not run after all. Returns what to tell the model.
    pub fn give_up(&self, chat: &Chat, call: &Call) -> String {
        drop(self.after_tool(chat, call));
        "ws-ckpt is still saving the workspace, so this call was not run and nothing was changed. Retry the same call."
            .to_owned()
    }

    /// Saves what the call did.
    pub fn after_tool(&self, chat: &Chat, call: &Call) -> Pending<()> {
        let (who, key) = (self.who(chat, None).0, call.key());
        let mut memory = self.memory();
        let calls = &mut memory.chat(&chat.session).calls;
        let lane = calls.iter().rposition(|open| open.0 == key).map(|at| calls.remove(at).1);
        // Some calls never report their end.
        calls.drain(..calls.len().saturating_sub(256));
        drop(memory);
        let name = CallName { session: chat.session.clone(), helper: chat.helper, key };
        let moment = Moment::AfterTool(name.clone());
        let step = move |step: &mut Step| step.after_tool(&name);
        match lane {
            Some(lane) => self.queue(&lane, who, moment, false, step),
            None if Tool::named(&call.tool).is_some() => Pending::ready(Ok(())),
            // Another copy of the plugin may have seen it begin.
            None => self.hook(who, moment, step).0,
        }
    }

    pub fn end_turn(&self, chat: &Chat, end: &TurnEnd) -> Pending<()> {
        if chat.helper {
            return Pending::ready(Ok(()));
        }
        let unseen = end.unseen_tools;
        self.hook(self.who(chat, None).0, Moment::Other, move |step| step.end_turn(unseen)).0
    }

    /// Queues `job`, if automatic snapshots are on, and returns the lane that it went to.
    fn hook(
        &self,
        who: Who,
        moment: Moment,
        job: impl FnOnce(&mut Step) -> Result<()> + Send + 'static,
    ) -> (Pending<()>, Option<Lane>) {
        let found = match self.switches(&who.chat) {
            Ok(Switches { auto_checkpoint: (false, _), workspace }) if moment == Moment::BeforeTool => {
                return (self.note(&workspace.0, who, |step| step.note_unwatched()), None);
            }
            Ok(Switches { auto_checkpoint: (false, _), .. }) => return (Pending::ready(Ok(())), None),
            Ok(Switches { workspace: (folder, source), .. }) => {
                check_local(&who.chat).and_then(|()| Ok((self.lane(&folder)?, source != Source::Default)))
            }
            Err(error) => Err(error),
        };
        match found {
            Ok((lane, is_configured)) => (self.queue(&lane, who, moment, is_configured, job), Some(lane)),
            Err(error) => {
                self.memory().chat(&who.chat.session).unwatched |= moment == Moment::BeforeTool;
                self.tell_failure(&who, &error, true);
                (Pending::ready(Ok(())), None)
            }
        }
    }

    fn queue(
        &self,
        lane: &Lane,
        who: Who,
        moment: Moment,
        create: bool,
        job: impl FnOnce(&mut Step) -> Result<()> + Send + 'static,
    ) -> Pending<()> {
        let agent = self.clone();
        lane.push(move |desk| {
            let workspace = desk.workspace_or_new(create);
            if moment != Moment::BeforeTool && !desk.folder.exists() {
                if let Moment::AfterTool(call) = moment {
                    desk.note_end(call, who, true);
                }
                return Ok(());
            }
            match agent.step(desk, workspace.clone(), &who, job) {
                Err(error) if moment == Moment::BeforeTool && error.code() == ErrorCode::Busy => return Err(error),
                Err(_) if moment == Moment::BeforeTool => {
                    let session = who.chat.session.clone();
                    let note =
                        move |session: &mut crate::workspace::Session| Step::run(session, &who, Step::note_unwatched);
                    if workspace.and_then(|workspace| workspace.with_existing(note)).is_err() {
                        agent.memory().chat(&session).unwatched = true;
                    }
                }
                Err(error) => {
                    if let Moment::AfterTool(call) = moment {
                        desk.note_end(call, who, error.code() != ErrorCode::Busy);
                    }
                }
                Ok(()) => {}
            }
            Ok(())
        })
    }

    /// While automatic snapshots are off: keeps a store that exists up to date on the chat, and creates none.
    fn note(
        &self,
        folder: &std::path::Path,
        who: Who,
        job: impl FnOnce(&mut Step) -> Result<()> + Send + 'static,
    ) -> Pending<()> {
        if let Ok(lane) = self.lane(folder) {
            drop(lane.push(|desk| desk.workspace()?.with_existing(move |session| Step::run(session, &who, job))));
        }
        Pending::ready(Ok(()))
    }

    /// Runs one automatic step, and tells of what it did or why it failed.
    pub(super) fn step(
        &self,
        desk: &mut Desk,
        workspace: Result<Workspace>,
        who: &Who,
        job: impl FnOnce(&mut Step) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let owned = Who { ended: desk.ended.clone(), ..who.clone() };
        let outcome = workspace.clone().and_then(|workspace| {
            workspace.with_session(move |session| {
                let job = |step: &mut Step| job(step).map(|()| step.is_incomplete() && step.is_news(INCOMPLETE));
                let (is_news, report) = Step::run(session, &owned, job)?;
                if report.saved && session.has_note(TROUBLE)? {
                    session.remove_note(TROUBLE);
                }
                Ok((is_news, report))
            })
        });
        let error = match outcome {
            Ok((is_news, report)) => {
                desk.ended.clear();
                desk.trouble.take_if(|_| report.saved);
                self.tell_success(who, report, is_news);
                return Ok(());
            }
            Err(error) => error,
        };
        let trouble = format!("The last automatic snapshot failed: {}.", error.message().trim_end_matches('.'));
        let (owned, kind, text) = (who.clone(), error.code().as_str(), trouble.clone());
        let remembered = workspace.ok().filter(|_| error.code() != ErrorCode::Busy).and_then(|workspace| {
            let remember = move |session: &mut crate::workspace::Session| {
                session.set_note(TROUBLE, &text)?;
                Step::run(session, &owned, |step| Ok(step.is_news(kind)))
            };
            workspace.with_existing(remember).ok().flatten()
        });
        desk.trouble = Some(trouble);
        self.tell_failure(who, &error, remembered.is_none_or(|found| found.0));
        Err(error)
    }

    fn tell_success(&self, who: &Who, report: Report, is_news: bool) {
        let (mut memory, session) = (self.memory(), &who.chat.session);
        memory.chat(session).turn = report.turn;
        memory.chat(session).unwatched &= !who.unwatched;
        report.log.iter().for_each(|line| memory.say(Level::Info, line));
        let Some(Shortfall { named, nameless }) = report.shortfall else { return };
        memory.warn(session, format!("Turn {} snapshot is incomplete. {named}", report.turn));
        if is_news {
            let notice = format!("[ws-ckpt] Snapshots of this workspace are incomplete. {nameless} Tell the user.");
            memory.chat(session).notices.push(notice);
        }
    }

    fn tell_failure(&self, who: &Who, error: &Error, is_news: bool) {
        let (mut memory, session) = (self.memory(), &who.chat.session);
        let message = error.message();
        let (known, cause) = (memory.chat(session), message.trim_end_matches('.'));
        if is_news && !known.told.contains(&error.code().as_str()) {
            known.told.push(error.code().as_str());
            known.notices.push(format!(
                "[ws-ckpt] The automatic snapshot failed, so file changes in this chat may not be undoable: {}. \
                 Tell the user.",
                nameless(error).message().trim_end_matches('.')
            ));
        }
        let line = format!("Turn {} snapshot failed: {cause}", known.turn);
        memory.warn(session, line);
    }
}

const INCOMPLETE: &str = "incomplete";

impl Desk {
    /// A call is over, though its work is not saved. The store learns that now if it can, or else with the next step.
    fn note_end(&mut self, call: CallName, who: Who, is_store_free: bool) {
        self.ended.push(call);
        let who = Who { ended: self.ended.clone(), ..who };
        let note = move |session: &mut crate::workspace::Session| Step::run(session, &who, |_| Ok(()));
        if is_store_free && self.workspace().and_then(|workspace| workspace.with_existing(note)).is_ok() {
            self.ended.clear();
        }
    }

    /// With `create`, makes the folder if neither it nor a store of it exists.
    pub(super) fn workspace_or_new(&mut self, create: bool) -> Result<Workspace> {
        match self.workspace() {
            Err(error) if create && error.code() == ErrorCode::NotFound => {
                std::fs::create_dir_all(&self.folder).context(|| format!("create {}", self.folder.display()))?;
                self.workspace()
            }
            opened => opened,
        }
    }
}
