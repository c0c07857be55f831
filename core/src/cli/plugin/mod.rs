//! `ws-ckpt plugin`: sets a host's plugin up, or removes it. Either can be run twice, and snapshots always stay.

pub(super) mod hermes;
pub(super) mod jsonc;
pub(super) mod openclaw;
mod packages;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;

pub(super) use self::packages::VERSION;
use super::output::{Inert, Output, shown};
use super::session::Session;
use crate::agent::{Chat, Host};
use crate::api::error::Context;
use crate::hosts::settings::{Switch, SwitchFile};
use crate::{ErrorCode, Result, Workspace};

#[derive(clap::Args)]
pub(super) struct PluginArgs {
    #[arg(value_enum)]
    action: Action,
    /// The host
    #[arg(short, long, value_enum, ignore_case = true, value_name = "HOST")]
    runtime: Runtime,
    /// The folder that holds the plugin's packages, or one of them [default: where this command came from]
    #[arg(long, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    from: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    Install,
    Uninstall,
    /// Switch autoCheckpoint and followAgent back on, where a chat or you switched them off
    Resume,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Runtime {
    Openclaw,
    Hermes,
}

/// What an install was asked for.
struct Wanted {
    workspace: Option<String>,
    from: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Outcome {
    installed: bool,
    config: PathBuf,
    /// What was done, and what is left for the user.
    notes: Vec<String>,
    warnings: Vec<String>,
}

pub(super) fn plugin(args: PluginArgs, session: &Session, out: &mut Output) -> Result<()> {
    if args.action == Action::Resume {
        return resume(args.runtime, out);
    }
    let mut outcome = Outcome { installed: args.action == Action::Install, ..Outcome::default() };
    if outcome.installed {
        let wanted = Wanted { workspace: session.named.as_deref().map(new_workspace).transpose()?, from: args.from };
        match args.runtime {
            Runtime::Openclaw => openclaw::install(&wanted, &mut outcome)?,
            Runtime::Hermes => hermes::install(&wanted, &mut outcome)?,
        }
        outcome.notes.extend(wanted.workspace.map(|folder| format!("The workspace is {folder}.")));
    } else {
        match args.runtime {
            Runtime::Openclaw => openclaw::uninstall(&mut outcome)?,
            Runtime::Hermes => hermes::uninstall(&mut outcome)?,
        }
        outcome.notes.push("Snapshots were kept; `ws-ckpt status --all` lists them.".into());
    }
    outcome.notes.push("Restart the host, if it is running.".into());
    out.report(&outcome, |text| {
        outcome.notes.iter().try_for_each(|note| writeln!(text, "{}", Inert(note)))?;
        outcome.warnings.iter().try_for_each(|warning| writeln!(text, "warning: {}", Inert(warning)))
    })
}

/// A running host reads these settings at its next hook.
fn resume(runtime: Runtime, out: &mut Output) -> Result<()> {
    let file = match runtime {
        Runtime::Openclaw => SwitchFile::new(Host::OpenClaw, &crate::config::openclaw_state_dir()?, None),
        Runtime::Hermes => SwitchFile::new(Host::Hermes, &hermes::home()?, None),
    };
    for switch in [Switch::AutoCheckpoint(Some(true)), Switch::FollowAgent(Some(true))] {
        file.write(&Chat::default(), &switch)?;
    }
    let config = shown(file.path());
    out.report(&serde_json::json!({ "config": config }), |text| {
        writeln!(text, "autoCheckpoint and followAgent are on in {config}.")
    })
}

fn new_workspace(named: &Path) -> Result<String> {
    let folder = match Workspace::open(expand_home(named)) {
        Err(error) if error.code() == ErrorCode::NotFound => {
            std::fs::create_dir_all(expand_home(named)).context(|| format!("create {}", named.display()))?;
            Workspace::open(expand_home(named))?
        }
        opened => opened?,
    };
    let unfit = || ErrorCode::Invalid.error("a host's config cannot hold this workspace's name, which is not UTF-8");
    folder.path().to_str().map(str::to_owned).ok_or_else(unfit)
}

pub(super) fn expand_home(path: &Path) -> PathBuf {
    crate::config::expand_home(path, std::env::home_dir().as_deref())
}

pub(super) fn user_dir() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| ErrorCode::Invalid.error("there is no home directory; set HOME"))
}

pub(super) fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The output of a program that must succeed.
pub(super) fn run(program: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
    let done = Command::new(program).args(args).stdin(Stdio::null()).output();
    let done = done.context(|| format!("run {}", program.display()))?;
    let [stdout, stderr] = [&done.stdout, &done.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if done.status.success() {
        return Ok(stdout.trim().to_owned());
    }
    Err(ErrorCode::Io.error(format!("{} failed:\n{}", program.display(), (stdout + stderr).trim())))
}
