//! The seven tools: who may call them, on which workspace, and how an outcome reaches the model.

mod arguments;
mod change_list;
mod config;
mod diff;
mod list;
mod restore_reply;
mod rollback;
mod snapshots;
mod targets;
mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use self::arguments::Arguments;
pub(crate) use self::change_list::summarize_changes;
pub(crate) use self::targets::name_paths;
use self::text::Lines;
use crate::agent::discretion::nameless;
use crate::agent::{Agent, Who, check_local};
use crate::api::chat::{Access, Chat, ToolResult};
use crate::api::error::{Error, ErrorCode, Result, catch_panic};
use crate::api::tools::Tool;
use crate::chats::{Folders, Ledger};
use crate::hosts::settings::{Source, Switches};
use crate::sys::Pending;
use crate::workspace::{Workspace, canonical};

const DEFAULT_CAP: usize = 16_000;

/// One call that has passed the checks.
struct Request {
    agent: Agent,
    tool: Tool,
    arguments: Arguments,
    access: Access,
    who: Who,
    switches: Switches,
    folder: PathBuf,
    /// Only the config tool runs without one.
    workspace: Result<Workspace>,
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
        let request = match self.admit(chat, name, arguments, access) {
            Ok(request) => request,
            Err(error) => return Pending::ready(Ok(failure(&error, chat.workspace.clone()))),
        };
        match request.workspace.clone() {
            Ok(workspace) if request.tool != Tool::Config => self.queue_across(&workspace, || Ok(request.run())),
            _ => self.0.settings_worker.submit(None, || Ok(request.run())),
        }
    }

    fn admit(&self, chat: &Chat, name: &str, arguments: Value, access: Access) -> Result<Request> {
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
        let named = arguments.text("workspace").map(|text| self.switch_file().folder(text, own)).transpose()?;
        let is_free = limit.is_none() && !chat.sandboxed;
        let holder = || self.store_of_path(arguments.text("path").filter(|_| is_free)?, own);
        let other = named.or_else(holder).filter(|named| !is_same_folder(named, own));
        if let Some(why) = limit.or(chat.sandboxed.then_some("this chat is sandboxed")).filter(|_| other.is_some()) {
            return refuse(format!("{why}, so it cannot name another workspace. Leave workspace out."));
        }
        let workspace = match &other {
            Some(folder) => self.store(folder),
            None => self.own_workspace(chat, &switches, switches.workspace.1 != Source::Default),
        };
        let (folder, is_own) = (other.clone().unwrap_or_else(|| own.clone()), other.is_none());
        let (who, cap) = (self.who(chat), access.max_chars.unwrap_or(DEFAULT_CAP));
        Ok(Request { agent: self.clone(), tool, arguments, access, who, switches, folder, workspace, is_own, cap })
    }

    /// The root of the store that has a path's versions, if the path lies outside the chat's workspace `own`.
    fn store_of_path(&self, path: &str, own: &Path) -> Option<PathBuf> {
        let (path, home) =
            (canonical(&self.switch_file().folder(path, own).ok()?).ok()?, &self.0.options.as_ref().ok()?.home);
        let is_elsewhere = !path.starts_with(canonical(own).ok()?) || !home.store_dir(&canonical(own).ok()?).is_dir();
        is_elsewhere.then(|| Workspace::store_for(home, &path)).flatten()
    }
}

impl Request {
    fn run(mut self) -> ToolResult {
        let folder = self.workspace.as_ref().map_or(self.folder.as_path(), Workspace::path).to_owned();
        // A named checkpoint is what a large workspace waits for, so a refusal before it is no news.
        let is_due = |workspace: &&Workspace| self.tool != Tool::Checkpoint || has_snapshots(workspace);
        if self.is_own && self.switches.auto_checkpoint.0 {
            self.workspace
                .iter()
                .filter(is_due)
                .for_each(|workspace| self.agent.prepare_own_tool(workspace, &self.who));
        }
        // A subagent leaves it for the chat that the user reads.
        let notice = self.who.subagent.is_none().then(|| self.agent.take_notice(&self.who.chat.session)).flatten();
        // The owner's status tells of trouble too, and in full.
        let notice =
            notice.filter(|notice| self.tool != Tool::Status || self.is_guest() || !notice.ends_with("Tell the user."));
        self.cap = self.cap.saturating_sub(notice.as_deref().map_or(0, text::cost));
        let outcome = catch_panic(|| match self.tool {
            Tool::Checkpoint => self.checkpoint(),
            Tool::Rollback => self.rollback(),
            Tool::List => self.list(),
            Tool::Diff => self.diff(),
            Tool::Delete => self.delete(),
            Tool::Status => self.status(),
            Tool::Config => self.config(),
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

    fn workspace(&self) -> Result<&Workspace> {
        self.workspace.as_ref().map_err(Error::clone)
    }

    /// Runs `job` on the chat's ledger in the workspace's store, which must exist.
    fn visit<T: Send + 'static>(&self, job: impl FnOnce(&mut Ledger) -> Result<T> + Send + 'static) -> Result<T> {
        let none = || format!("{} has no snapshots. ws-ckpt-checkpoint makes one.", self.folder.display());
        self.agent.visit(self.workspace()?, &self.who, false, job)?.ok_or_else(|| ErrorCode::NotFound.error(none()))?
    }

    /// The chat's way to all its stores. The workspace must have one.
    fn folders(&self) -> Result<Folders> {
        let folders =
            self.visit(|_| Ok(())).and(self.workspace()).map(|workspace| self.agent.folders(workspace, &self.who))?;
        // A chat that has been confined since keeps no reach into the folders that it once had.
        let refuse = |_: &Path| {
            Err(ErrorCode::Refused.error("this chat is sandboxed, and that turn changed other folders. The user can undo it with `ws-ckpt undo --turn`."))
        };
        Ok(if self.who.chat.sandboxed { Folders { open: Arc::new(refuse), ..folders } } else { folders })
    }

    /// The paths that the call gives. One that starts with `~` is in the home directory.
    fn paths(&self) -> Option<Vec<PathBuf>> {
        self.arguments.paths().map(|paths| paths.iter().map(|path| self.locate(path)).collect())
    }

    fn locate(&self, path: &Path) -> PathBuf {
        let home = self.agent.0.options.as_ref().ok().and_then(|options| options.home.user_dir.as_deref());
        let path = crate::config::expand_home(path, home);
        match self.workspace.as_ref().is_ok_and(Workspace::is_loose) {
            true => canonical(&self.who.chat.workspace.join(&path)).unwrap_or(path),
            false => path,
        }
    }

    /// The arguments of a next call, as JSON. They name the same workspace as this one did.
    fn next_call(&self, mut arguments: Value) -> Value {
        if !self.is_own {
            arguments["workspace"] =
                self.arguments.text("workspace").map_or(self.folder.to_string_lossy(), Into::into).into();
        }
        arguments
    }
}

fn has_snapshots(workspace: &Workspace) -> bool {
    workspace.with_existing(|session| session.catalog.is_initialized()) == Ok(Some(true))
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
        Error::LoosePathsNeeded => {
            "outside a workspace only single paths are saved. Give paths, or undo a turn".to_owned()
        }
        Error::NothingToRedo => "no undo or rollback of this chat is left to redo".to_owned(),
        Error::NotIn { path, state } => format!("{state} has no {path}; ws-ckpt-list with path shows which have it"),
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
