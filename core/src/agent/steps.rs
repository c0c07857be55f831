//! From a host's tool call to a step: what it may change, and what it left running.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::Who;
use crate::api::chat::Call;
use crate::api::tools::Tool;
use crate::hosts::{Host, Outcome, ToolKind};
use crate::reach::{self, Conduct};
use crate::sys::{Process, last_pid, started_since};
use crate::turns::{CallId, Job, NewStep, Scope};
use crate::workspace::canonical;

const LABEL_CHARS: usize = 80;
/// How long a job is taken to run where the system does not show its processes.
const UNSEEN_JOB: SignedDuration = SignedDuration::from_mins(30);

/// What is known of a call from its name, its arguments and perhaps its result.
#[derive(Clone)]
pub(super) struct Reading {
    pub call: CallId,
    pub has_host_id: bool,
    /// It may run the `ws-ckpt` command, which must come after the snapshots that are queued.
    pub runs_ws_ckpt: bool,
    writes: Writes,
    label: String,
    may_detach: bool,
    outcome: Outcome,
}

#[derive(Clone, PartialEq, Eq)]
enum Writes {
    Nothing,
    Elsewhere,
    Files(Vec<String>),
    Anything,
}

impl Reading {
    pub fn of(host: Host, who: &Who, call: &Call) -> Self {
        // Runtimes that reach our tools over MCP put a prefix before their names.
        let is_ours = call.tool.find("ws-ckpt-").is_some_and(|at| Tool::named(&call.tool[at..]).is_some());
        let (mut label, mut may_detach, mut runs_ws_ckpt) = (call.tool.clone(), false, false);
        let writes = match host.tool_kind(&call.tool, &call.arguments) {
            _ if is_ours => Writes::Nothing,
            ToolKind::Reads => Writes::Nothing,
            ToolKind::Elsewhere => Writes::Elsewhere,
            ToolKind::Unknown => Writes::Anything,
            ToolKind::Files(paths) => {
                label = format!("{label} {}", paths.join(" "));
                // The host may rewrite any other spelling, and a sandbox has paths of its own.
                let is_plain = |path: &&str| {
                    !path.starts_with(['~', '@', '$'])
                        && !path.contains(':')
                        && path.trim() == *path
                        && (path.starts_with('/') || host.has_fixed_directory())
                };
                if paths.iter().all(is_plain) && !who.chat.sandboxed {
                    Writes::Files(paths.into_iter().map(str::to_owned).collect())
                } else {
                    Writes::Anything
                }
            }
            ToolKind::Shell(command) => {
                let reach = reach::of_shell_command(command);
                (label, may_detach, runs_ws_ckpt) =
                    (command.trim().to_owned(), reach.may_detach, command.contains("ws-ckpt"));
                if reach.conduct == Conduct::MayWrite { Writes::Anything } else { Writes::Nothing }
            }
        };
        if let Some((end, _)) = label.char_indices().nth(LABEL_CHARS) {
            label.replace_range(end.., "...");
        }
        let id = call.id.clone().filter(|id| !id.is_empty());
        let digest = || blake3::hash(call.arguments.to_string().as_bytes()).to_hex()[..16].to_owned();
        let (has_host_id, outcome) = (id.is_some(), host.outcome(&call.result));
        Self {
            call: CallId { tool: call.tool.clone(), id: id.unwrap_or_else(digest) },
            has_host_id,
            runs_ws_ckpt,
            writes,
            label,
            may_detach,
            outcome,
        }
    }

    /// Whether the workspace has to be looked at before and after it.
    pub fn may_write(&self) -> bool {
        !matches!(self.writes, Writes::Nothing | Writes::Elsewhere)
    }

    /// `root` is the workspace, if that is known.
    pub fn step(&self, who: &Who, root: Option<&Path>) -> NewStep {
        let scope = match (&self.writes, root) {
            (Writes::Nothing, _) => Scope::Nothing,
            (Writes::Elsewhere, _) => Scope::Elsewhere,
            (Writes::Files(paths), Some(root)) => scope_of_files(paths, &who.chat.workspace, root),
            _ => Scope::Anything,
        };
        let last_pid = (scope == Scope::Anything).then(last_pid).flatten();
        let owner = Process::with_id(who.chat.owner.unwrap_or_else(std::process::id));
        NewStep {
            subagent: who.subagent.clone(),
            call: self.call.clone(),
            scope,
            label: self.label.clone(),
            owner,
            last_pid,
        }
    }

    /// The paths that its result names.
    pub fn written(&self, who: &Who, root: &Path) -> Option<Scope> {
        let paths = self.outcome.written.as_ref().filter(|_| !who.chat.sandboxed)?;
        Some(scope_of_files(paths, &who.chat.workspace, root))
    }

    /// What it left running. `last_pid` is from when it began.
    pub fn job(&self, last_pid: Option<u32>, root: &Path, now: Timestamp) -> Option<Job> {
        let Outcome { is_backgrounded, pid, .. } = self.outcome;
        let mut processes = last_pid.map(started_since).unwrap_or_default();
        processes.retain(|process| process.works_in(root) || (self.may_detach && process.is_visible()));
        processes.extend(
            pid.filter(|_| is_backgrounded)
                .map(Process::with_id)
                .filter(|process| process.is_alive() && !processes.contains(process)),
        );
        let is_unseen = if is_backgrounded { pid.is_none() } else { self.may_detach && last_pid.is_none() };
        let until = (is_unseen && processes.is_empty()).then(|| now + UNSEEN_JOB);
        (until.is_some() || !processes.is_empty()).then_some(Job { processes, until })
    }
}

/// A write may go through a link or replace it, so both count.
fn scope_of_files(paths: &[String], directory: &Path, root: &Path) -> Scope {
    let mut inside = Vec::new();
    for path in paths.iter().map(|path| directory.join(path)) {
        let itself =
            path.parent().zip(path.file_name()).map(|(folder, name)| canonical(folder).map(|folder| folder.join(name)));
        let (Some(Ok(itself)), Ok(target)) = (itself, canonical(&path)) else { return Scope::Anything };
        for relative in [itself, target].iter().filter_map(|path| path.strip_prefix(root).ok()) {
            inside.push(relative.as_os_str().as_encoded_bytes().to_vec());
        }
    }
    inside.dedup();
    if inside.iter().any(Vec::is_empty) { Scope::Anything } else { Scope::Paths(inside) }
}
