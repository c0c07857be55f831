//! Finds the workspace of a command, and watches over the work: a progress bar, and a clean stop at Ctrl-C.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::SIGINT;

use crate::api::error::Context;
use crate::workspace::canonical;
use crate::{ErrorCode, Home, Options, Phase, Progress, Result, Workspace};

const TICK: Duration = Duration::from_millis(50);
/// Quicker work shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);

pub(super) struct Session {
    /// The value of `-w`.
    pub named: Option<PathBuf>,
    /// Whether Ctrl-C ends the process. It is cleared during work that can stop cleanly, and Ctrl-C sets it again.
    fatal: Arc<AtomicBool>,
    interrupted: Cell<bool>,
}

pub(super) fn current_dir() -> Result<PathBuf> {
    std::env::current_dir().context(|| "find the current directory (name the workspace with -w)")
}

impl Session {
    pub fn new(named: Option<PathBuf>) -> Self {
        let fatal = Arc::new(AtomicBool::new(true));
        // Should this fail, Ctrl-C kills the process, which the store survives too.
        let _ = signal_hook::flag::register_conditional_default(SIGINT, fatal.clone())
            .and_then(|_| signal_hook::flag::register(SIGINT, fatal.clone()));
        Self { named, fatal, interrupted: Cell::new(false) }
    }

    pub fn was_interrupted(&self) -> bool {
        self.interrupted.get()
    }

    /// For a `flag` that covers every workspace. clap would miss the conflict when `-w` precedes the command.
    pub fn whole_home(&self, flag: &str) -> Result<Home> {
        match self.named {
            Some(_) => Err(ErrorCode::Invalid.error(format!("{flag} means every workspace and -w one; drop either"))),
            None => Home::from_env(),
        }
    }

    /// For `--all`. It warns of each store that cannot be read, and gives the others.
    pub fn all_workspaces(&self) -> Result<Vec<PathBuf>> {
        let known = Workspace::known(&self.whole_home("--all")?)?;
        known.unreadable.iter().for_each(|error| super::output::warn(&error.message()));
        Ok(known.folders)
    }

    /// A path that the user typed: from the workspace's root when `-w` names it, else from the current directory.
    pub fn locate(&self, path: PathBuf) -> Result<PathBuf> {
        Ok(if self.named.is_some() { path } else { current_dir()?.join(path) })
    }

    /// No paths means all of them.
    pub fn locate_all(&self, paths: Vec<PathBuf>) -> Result<Option<Vec<PathBuf>>> {
        (!paths.is_empty()).then(|| paths.into_iter().map(|path| self.locate(path)).collect()).transpose()
    }

    /// Runs `job` on the command's workspace, and gives that workspace's path with the result.
    pub fn run<T>(&self, job: impl FnOnce(&Workspace) -> Result<T>) -> Result<(PathBuf, T)> {
        self.run_on(&self.workspace()?, job)
    }

    /// As `run`. With no `-w`, a path outside this directory's workspace is looked for in the store that may have it.
    pub fn run_for<T>(
        &self,
        path: Option<&PathBuf>,
        job: impl FnOnce(&Workspace) -> Result<T>,
    ) -> Result<(PathBuf, T)> {
        let (own, home) = (self.workspace()?, Home::from_env()?);
        let path =
            path.filter(|_| self.named.is_none()).and_then(|path| canonical(path.parent()?).ok().zip(path.file_name()));
        let is_elsewhere =
            |path: &PathBuf| !path.starts_with(&own) || own.parent().is_none() || !home.store_dir(&own).is_dir();
        let holder = path
            .map(|(folder, name)| folder.join(name))
            .filter(is_elsewhere)
            .and_then(|path| Workspace::store_for(&home, &path));
        self.run_on(&holder.unwrap_or(own), job)
    }

    /// The folder that `-w` names, or else the nearest workspace, or else the current directory.
    pub fn own_folder(&self) -> Result<PathBuf> {
        if let Some(folder) = &self.named {
            return Ok(folder.clone());
        }
        let here = current_dir()?;
        Ok(Workspace::nearest(&Home::from_env()?, &here).unwrap_or(here))
    }

    /// As `own_folder`, but the home directory stands for the loose paths once there are any.
    pub fn workspace(&self) -> Result<PathBuf> {
        let (own, home) = (self.own_folder()?, Home::from_env()?);
        let is_home = self.named.is_none()
            && home.user_dir.as_ref().is_some_and(|folder| canonical(folder).is_ok_and(|folder| folder == own));
        Ok(is_home.then(|| Workspace::store_for(&home, &own)).flatten().unwrap_or(own))
    }

    pub fn run_on<T>(&self, folder: &Path, job: impl FnOnce(&Workspace) -> Result<T>) -> Result<(PathBuf, T)> {
        let stopped =
            || ErrorCode::Refused.error("interrupted; nothing is lost, and the same command finishes the job");
        if self.was_interrupted() {
            return Err(stopped());
        }
        let workspace = Workspace::open_with(folder, Options { watch: false, ..Options::from_env()? })?;
        let (progress, fatal) = (workspace.progress(), &*self.fatal);
        fatal.store(false, SeqCst);
        let outcome = thread::scope(|scope| {
            let (_working, finished) = mpsc::channel();
            let overseer = thread::Builder::new().spawn_scoped(scope, move || oversee(&progress, fatal, &finished));
            overseer.context(|| "start a thread").and_then(|_| job(&workspace))
        });
        self.interrupted.set(fatal.swap(true, SeqCst));
        workspace.close();
        match outcome {
            Err(error) if self.was_interrupted() && error.code() == ErrorCode::Refused => Err(stopped()),
            outcome => outcome.map(|value| (workspace.path().to_owned(), value)),
        }
    }
}

fn oversee(progress: &Progress, ctrl_c: &AtomicBool, finished: &Receiver<()>) {
    let started = Instant::now();
    let mut bar = None;
    while finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        if ctrl_c.load(SeqCst) {
            progress.cancel();
        }
        if started.elapsed() >= BAR_DELAY {
            // It draws on standard error, and only when that is a terminal.
            draw(bar.get_or_insert_with(|| ProgressBar::no_length().with_finish(ProgressFinish::AndClear)), progress);
        }
    }
}

fn draw(bar: &ProgressBar, progress: &Progress) {
    let total = progress.total();
    let bytes = if total == 0 { "{bytes}" } else { "{wide_bar:.cyan} {bytes}/{total_bytes}" };
    let (label, measure) = match progress.phase() {
        Phase::Idle => return,
        Phase::Waiting => ("Waiting for another process to finish with the store", ""),
        Phase::Scanning => ("Scanning", "{human_pos} paths"),
        Phase::Saving => ("Saving", bytes),
        Phase::Checking => ("Checking", bytes),
        Phase::Restoring => ("Restoring", bytes),
        Phase::Compacting => ("Compacting", bytes),
    };
    if let Ok(style) = ProgressStyle::with_template(&format!("{{spinner}} {label} {measure}")) {
        bar.set_style(style);
    }
    bar.update(|state| {
        state.set_len(total);
        state.set_pos(progress.done());
    });
}
