//! From a host's tool call to a step: what it may change, and what it left running.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use super::Who;
use crate::api::chat::Call;
use crate::api::tools::Tool;
use crate::hosts::{Host, Outcome, ToolKind, saved_state_paths};
use crate::reach::targets::{Harm, Start, Targets};
use crate::reach::{self, Conduct};
use crate::sys::{Process, last_pid, started_since};
use crate::turns::{CallId, Job, LastingShell, NewStep, Scope, Trail};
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
    host: Host,
    action: Action,
    only_reads: bool,
    /// Where the host says that its shell stands.
    directory: Option<PathBuf>,
    /// Those of the host's variables that the call may use. Only the host's own thread can read them safely.
    environment: BTreeMap<String, String>,
    label: String,
    may_detach: bool,
    outcome: Outcome,
}

#[derive(Clone)]
enum Action {
    HostFiles(&'static [&'static str]),
    /// `is_exact` is false where the host may read the paths in another way than we do.
    Files {
        paths: Vec<String>,
        is_exact: bool,
    },
    Shell {
        command: String,
        workdir: Option<String>,
    },
    Code(String),
    /// A tool that we do not know, with those of its arguments that look like paths.
    Other(Vec<String>),
}

impl Reading {
    pub fn of(host: Host, who: &Who, call: &Call) -> Self {
        // Runtimes that reach our tools over MCP put a prefix before their names.
        let is_ours = call.tool.find("ws-ckpt-").is_some_and(|at| Tool::named(&call.tool[at..]).is_some());
        let (mut label, mut may_detach, mut runs_ws_ckpt) = (call.tool.clone(), false, false);
        let (mut only_reads, mut environment) = (false, BTreeMap::new());
        let action = match if is_ours { ToolKind::Reads } else { host.tool_kind(&call.tool, &call.arguments) } {
            ToolKind::Reads => {
                only_reads = true;
                Action::Other(Vec::new())
            }
            ToolKind::HostFiles(paths) => Action::HostFiles(paths),
            ToolKind::Code(code) => Action::Code(code.to_owned()),
            ToolKind::Unknown => {
                let texts = call.arguments.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
                let is_path = |text: &&str| (text.starts_with('/') || text.starts_with("~/")) && !text.contains('\n');
                Action::Other(texts.filter(is_path).map(str::to_owned).collect())
            }
            ToolKind::Files(paths) => {
                label = format!("{label} {}", paths.join(" "));
                // The host may rewrite any other spelling, and a sandbox has paths of its own.
                let is_plain = |path: &&str| {
                    !path.starts_with(['~', '@', '$'])
                        && !path.contains(':')
                        && path.trim() == *path
                        && (path.starts_with('/') || host.has_fixed_directory())
                };
                let is_exact = paths
                    .iter()
                    .all(|path| is_plain(&path.strip_prefix('~').filter(|rest| rest.starts_with('/')).unwrap_or(path)));
                Action::Files {
                    paths: paths.into_iter().map(str::to_owned).collect(),
                    is_exact: is_exact && !who.chat.sandboxed,
                }
            }
            ToolKind::Shell(shell) => {
                let (command, reach) = (shell.command, reach::of_shell_command(shell.command));
                (label, may_detach, runs_ws_ckpt) =
                    (command.trim().to_owned(), reach.may_detach, command.contains("ws-ckpt"));
                // Variables of the call's own can change what any command does.
                only_reads = reach.conduct != Conduct::MayWrite && shell.variables.is_empty();
                if command.contains('$') {
                    environment.extend(
                        std::env::vars_os()
                            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
                    );
                }
                environment
                    .extend(shell.variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
                Action::Shell { command: command.to_owned(), workdir: shell.workdir.map(str::to_owned) }
            }
        };
        environment.extend(host.config_variable().and_then(|name| Some((name.to_owned(), std::env::var(name).ok()?))));
        if let Some((end, _)) = label.char_indices().nth(LABEL_CHARS) {
            label.replace_range(end.., "...");
        }
        let id = call.id.clone().filter(|id| !id.is_empty());
        let digest = || blake3::hash(call.arguments.to_string().as_bytes()).to_hex()[..16].to_owned();
        Self {
            has_host_id: id.is_some(),
            call: CallId { tool: call.tool.clone(), id: id.unwrap_or_else(digest) },
            runs_ws_ckpt,
            host,
            action,
            only_reads,
            directory: call.directory.clone(),
            environment,
            label,
            may_detach,
            outcome: host.outcome(&call.result),
        }
    }

    /// Whether anything has to be looked at before and after it. `follows` is whether paths outside the workspace are.
    pub fn may_write(&self, follows: bool) -> bool {
        !self.only_reads && (follows || !matches!(self.action, Action::HostFiles(_)))
    }

    /// Whether it changes the paths that it names and no others.
    pub fn is_exact(&self) -> bool {
        matches!(self.action, Action::HostFiles(_) | Action::Files { is_exact: true, .. })
    }

    /// Whether it runs a program whose effects go beyond its arguments, such as a script that an earlier step wrote.
    pub fn is_open_ended(&self, targets: &Targets) -> bool {
        !self.is_exact() && targets.list.iter().any(|target| target.harm == Harm::Mention)
    }

    /// Whether a command that only reads may still leave the host's shell changed.
    pub fn may_change_shell(&self) -> bool {
        let Action::Shell { command, workdir } = &self.action else { return false };
        self.host.has_lasting_shell()
            && (workdir.is_some() || ["cd", "pushd", "popd", "export"].iter().any(|word| command.contains(word)))
    }

    /// The paths that it may change, and how it leaves a shell that lasts. `shell` is as the last command left it.
    pub fn targets(
        &self,
        who: &Who,
        home: Option<&Path>,
        state_dir: &Path,
        shell: Option<&LastingShell>,
    ) -> (Targets, Option<LastingShell>) {
        let shell = shell.filter(|shell| shell.owner == owner(who));
        let own = who.chat.workspace.clone();
        let directory = self
            .directory
            .clone()
            .or(shell.map(|shell| shell.directory.clone().into()))
            .filter(|folder| folder.is_dir());
        let mut exported = shell.map(|shell| shell.variables.clone()).unwrap_or_default();
        let variables = self.environment.clone().into_iter().chain(exported.clone()).collect();
        let mut start =
            Start { directory: directory.unwrap_or(own.clone()), home: home.map(Path::to_owned), variables };
        let (mut targets, mut left) = (Targets::default(), None);
        let mut host_files = Vec::new();
        match &self.action {
            Action::HostFiles(paths) => host_files.extend(*paths),
            Action::Code(code) => targets = Targets::of_code(code, &start),
            Action::Other(paths) => {
                targets.add(if self.host.has_lasting_shell() { own } else { start.directory.clone() }, Harm::Mention);
                paths.iter().for_each(|path| targets.add(start.resolve(path), Harm::Mention));
            }
            Action::Files { paths, .. } => {
                // Whether `cd` moves a host's file tools depends on how it runs, so both readings are saved.
                let own = self.host.has_lasting_shell().then(|| Start { directory: own, ..start.clone() });
                for start in own.into_iter().chain([start.clone()]) {
                    let plain =
                        paths.iter().map(|path| path.trim().trim_start_matches('@').trim_start_matches("file://"));
                    plain
                        .map(|path| start.resolve(path))
                        .filter(|path| !path.is_dir())
                        .for_each(|path| targets.add(path, Harm::Overwrite));
                }
            }
            Action::Shell { command, workdir } => {
                start.directory = workdir.as_ref().map_or(start.directory.clone(), |folder| start.resolve(folder));
                targets = Targets::of_shell_command(command, &start);
                host_files.extend(
                    saved_state_paths()
                        .filter(|_| targets.programs.iter().any(|program| program == self.host.command())),
                );
                exported.append(&mut targets.exported);
                let directory = targets.directory.take().unwrap_or(start.directory.clone()).into();
                left = Some(LastingShell { owner: owner(who), directory, variables: exported });
            }
        }
        let config =
            self.host.config_variable().and_then(|name| self.environment.get(name)).filter(|_| !host_files.is_empty());
        let host_files =
            host_files.iter().map(|path| state_dir.join(path)).chain(config.map(|path| start.resolve(path)));
        host_files.for_each(|path| targets.add(path, Harm::Change));
        (targets, left.filter(|left| self.host.has_lasting_shell() && Some(left) != shell))
    }

    /// The step, with all that does not depend on where its paths lie.
    pub fn step(&self, who: &Who) -> NewStep {
        let scope = match self.action {
            _ if self.only_reads => Scope::Nothing,
            Action::HostFiles(_) => Scope::Elsewhere,
            _ => Scope::Anything,
        };
        NewStep {
            subagent: who.subagent.clone(),
            call: self.call.clone(),
            last_pid: (scope == Scope::Anything && !matches!(self.action, Action::Files { .. }))
                .then(last_pid)
                .flatten(),
            scope,
            label: if who.is_incognito { self.call.tool.clone() } else { self.label.clone() },
            owner: owner(who),
            shared: Vec::new(),
            folders: Vec::new(),
            trail: Trail::default(),
        }
    }

    /// The paths of the workspace `root` that its result names.
    pub fn written(&self, who: &Who, root: &Path) -> Option<Scope> {
        let paths = self.outcome.written.as_ref().filter(|_| !who.chat.sandboxed)?;
        let real: Option<Vec<_>> = paths.iter().map(|path| real_paths(Path::new(path))).collect();
        Some(scope_of(real?.iter().flatten(), root))
    }

    /// What it left running. `last_pid` is from when it began, and `folders` are those that it reached.
    pub fn job(&self, last_pid: Option<u32>, folders: &[&Path], now: Timestamp) -> Option<Job> {
        let Outcome { is_backgrounded, pid, .. } = self.outcome;
        let mut processes = last_pid.map(started_since).unwrap_or_default();
        processes.retain(|process| {
            folders.iter().any(|folder| process.works_in(folder)) || (self.may_detach && process.is_visible())
        });
        processes.extend(
            pid.filter(|_| is_backgrounded)
                .map(Process::with_id)
                .filter(|process| process.is_alive() && !processes.contains(process)),
        );
        let is_unseen = if is_backgrounded { pid.is_none() } else { self.may_detach && last_pid.is_none() };
        let until = (is_unseen && processes.is_empty()).then(|| now + UNSEEN_JOB);
        (until.is_some() || !processes.is_empty()).then_some(Job { processes, until, paths: None })
    }
}

fn owner(who: &Who) -> Process {
    Process::with_id(who.chat.owner.unwrap_or_else(std::process::id))
}

/// The canonical path of the name itself, and of what it leads to. A write may replace a link or go through it.
pub(super) fn real_paths(path: &Path) -> Option<[PathBuf; 2]> {
    let target = canonical(path).ok()?;
    // With a slash at its end, a link stands for its target.
    let name = path.file_name().filter(|_| !path.as_os_str().as_encoded_bytes().ends_with(b"/"));
    let itself = path.parent().zip(name).map(|(folder, name)| canonical(folder).map(|folder| folder.join(name)));
    Some([itself.unwrap_or(Ok(target.clone())).ok()?, target])
}

/// Those of the canonical `paths` that lie in the workspace `root`.
pub(super) fn relative_to<'p>(paths: impl IntoIterator<Item = &'p PathBuf>, root: &Path) -> Vec<Vec<u8>> {
    let inside = paths.into_iter().filter_map(|path| path.strip_prefix(root).ok());
    let mut inside: Vec<_> = inside.map(|path| path.as_os_str().as_encoded_bytes().to_vec()).collect();
    inside.sort();
    inside.dedup();
    inside
}

pub(super) fn scope_of<'p>(paths: impl IntoIterator<Item = &'p PathBuf>, root: &Path) -> Scope {
    let inside = relative_to(paths, root);
    if inside.iter().any(Vec::is_empty) { Scope::Anything } else { Scope::Paths(inside) }
}
