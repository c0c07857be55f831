//! `ws-ckpt plugin`: sets a host's plugin up, or removes it. Either can be run twice, and snapshots always stay.

mod hermes;
mod jsonc;
mod openclaw;
mod packages;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;

use super::output::{Inert, Output};
use super::session::Session;
use crate::api::error::Context;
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
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Runtime {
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

fn expand_home(path: &Path) -> PathBuf {
    crate::config::expand_home(path, std::env::home_dir().as_deref())
}

fn user_dir() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| ErrorCode::Invalid.error("there is no home directory; set HOME"))
}

fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The output of a program that must succeed.
fn run(program: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
    let done = Command::new(program).args(args).stdin(Stdio::null()).output();
    let done = done.context(|| format!("run {}", program.display()))?;
    let [stdout, stderr] = [&done.stdout, &done.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if done.status.success() {
        return Ok(stdout.trim().to_owned());
    }
    Err(ErrorCode::Io.error(format!("{} failed:\n{}", program.display(), (stdout + stderr).trim())))
}
