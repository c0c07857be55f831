//! The seven tools: who may call them, on which workspace, and how an outcome reaches the model.

mod arguments;
mod changes;
mod config;
mod snapshots;
mod spec;
mod text;

use std::path::{Path, PathBuf};

use serde_json::Value;

use self::arguments::Arguments;
pub(super) use self::spec::Tool;
pub use self::spec::{ToolSpec, tool_specs};
use self::text::Lines;
use super::chat::{Access, Chat, ToolResult};
use super::discretion::nameless;
use super::lane::{Desk, Pending};
use super::switches::{Source, Switches};
use super::turns::{Step, Who};
use super::{Agent, check_local, lock};
use crate::error::{Error, ErrorCode, Result, catch_panic};

const DEFAULT_CAP: usize = 16_000;

/// One call that has passed the checks.
struct Request {
    agent: Agent,
    tool: Tool,
    arguments: Arguments,
    access: Access,
    who: Who,
    switches: Switches,
    /// The workspace is the chat's own.
    is_own: bool,
    /// What is left of the host's cap.
    cap: usize,
}

/// What a tool that succeeded has to say.
struct Answer {
    lines: Lines,
    restored: bool,
}

impl From<Lines> for Answer {
    fn from(lines: Lines) -> Self {
        Self { lines, restored: false }
    }
}

impl Agent {
    pub fn call_tool(&self, chat: &Chat, name: &str, arguments: Value, access: Access) -> Pending<ToolResult> {
        let queued = self
            .admit(chat, name, arguments, access)
            .and_then(|(folder, request)| Ok(self.lane(&folder)?.push(move |desk| Ok(request.run(desk)))));
        queued.unwrap_or_else(|error| Pending::ready(Ok(failure(&error, chat.workspace.clone()))))
    }

    fn admit(&self, chat: &Chat, name: &str, arguments: Value, access: Access) -> Result<(PathBuf, Request)> {
        let tool = Tool::named(name).ok_or_else(|| ErrorCode::Invalid.error(format!("there is no tool {name:?}")))?;
        let refuse = |why: String| Err(ErrorCode::Refused.error(why));
        let limit = match access {
            Access { owner: false, .. } => Some("the sender is not the owner"),
            Access { file_tools: false, .. } => Some("this chat has no file or shell tool"),
            _ => None,
        };
        if let Some(why) = limit.filter(|_| tool.is_restricted()) {
            return refuse(format!(
                "{why}, so only ws-ckpt-checkpoint and ws-ckpt-status may be used here. The owner can do this from a \
                 chat with file tools, or with the ws-ckpt command."
            ));
        }
        let arguments = Arguments::check(tool, arguments)?;
        check_local(chat)?;
        let switches = self.switches(chat)?;
        let own = &switches.workspace.0;
        let named = arguments.text("workspace").map(|text| lock(&self.0.switches).folder(text, own)).transpose()?;
        let other = named.filter(|named| !is_same_folder(named, own));
        if let Some(why) = limit.or(chat.sandboxed.then_some("this chat is sandboxed")).filter(|_| other.is_some()) {
            return refuse(format!("{why}, so it cannot name another workspace. Leave workspace out."));
        }
        let (folder, is_own) = (other.clone().unwrap_or_else(|| own.clone()), other.is_none());
        let (who, cap) = (self.who(chat, None).0, access.max_chars.unwrap_or(DEFAULT_CAP));
        Ok((folder, Request { agent: self.clone(), tool, arguments, access, who, switches, is_own, cap }))
    }
}

impl Request {
    fn run(mut self, desk: &mut Desk) -> ToolResult {
        let workspace = desk.workspace_or_new(self.is_own && self.switches.workspace.1 != Source::Default);
        let folder = workspace.as_ref().map_or(desk.folder.as_path(), |workspace| workspace.path()).to_owned();
        // A named checkpoint is what a large workspace waits for, so a refusal before it is no news.
        let waived = self.tool == Tool::Checkpoint && !workspace.as_ref().is_ok_and(has_snapshots);
        if self.is_own && self.switches.auto_checkpoint.0 && !waived && desk.folder.exists() {
            let _ = self.agent.step(desk, workspace, &self.who, |step| step.before_own_tool());
        }
        // The owner's status tells the same, and more.
        let notice =
            self.agent.take_notice(&self.who.chat.session).filter(|_| self.tool != Tool::Status || self.is_guest());
        self.cap = self.cap.saturating_sub(notice.as_deref().map_or(0, text::cost));
        let outcome = catch_panic(|| match self.tool {
            Tool::Checkpoint => self.checkpoint(desk),
            Tool::Rollback => self.rollback(desk),
            Tool::List => self.list(desk),
            Tool::Diff => self.diff(desk),
            Tool::Delete => self.delete(desk),
            Tool::Status => self.status(desk),
            Tool::Config => self.config(desk),
        });
        let mut result = match outcome {
            Ok(Answer { lines, restored }) => {
                ToolResult { text: lines.finish(), is_error: false, code: None, restored, workspace: folder }
            }
            Err(error) if self.is_guest() => failure(&nameless(&error), folder),
            Err(error) => failure(&error, folder),
        };
        result.text.extend(notice.map(|notice| format!("\n{notice}")));
        result
    }

    /// It may not see the names of files.
    fn is_guest(&self) -> bool {
        !(self.access.owner && self.access.file_tools)
    }

    fn lines(&self) -> Lines {
        Lines::new(self.cap)
    }

    /// Runs `job` on the workspace's store, which must exist.
    fn step<T: Send + 'static>(
        &self,
        desk: &mut Desk,
        job: impl FnOnce(&mut Step) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let who = Who { ended: desk.ended.clone(), ..self.who.clone() };
        let found = desk.workspace()?.with_existing(move |session| Step::run(session, &who, job))?;
        let none = || format!("{} has no snapshots. ws-ckpt-checkpoint makes one.", desk.folder.display());
        found.map(|found| found.0).ok_or_else(|| ErrorCode::NotFound.error(none()))
    }
}

fn has_snapshots(workspace: &crate::Workspace) -> bool {
    workspace.with_existing(|session| session.is_initialized()) == Ok(Some(true))
}

fn is_same_folder(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

fn failure(error: &Error, workspace: PathBuf) -> ToolResult {
    let text = match error {
        Error::NoSuchSnapshot { name } => format!("there is no snapshot {name:?}; call ws-ckpt-list to see their ids"),
        Error::UnfitWorkspace { path, what } => {
            format!(
                "{} is {what}; choose a project's own folder as the workspace (ws-ckpt-config, key workspace)",
                path.display()
            )
        }
        other => other.message(),
    };
    ToolResult {
        text: format!("{}: {text}", error.code()),
        is_error: true,
        code: Some(error.code()),
        restored: false,
        workspace,
    }
}
