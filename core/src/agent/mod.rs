//! What the OpenClaw and Hermes plugins call: their hosts' hooks, the seven tools and the timeline.
//!
//! A plugin describes the chat and passes each hook on. Every call joins its workspace's queue at once and returns a
//! [`Pending`], so the plugin chooses how long to wait. A snapshot that fails is told to the log and the model.

pub(crate) mod discretion;
mod following;
mod hooks;
mod memory;
mod notices;
mod placement;
mod rewind;
mod secrets;
mod sizes;
mod steps;
#[cfg(test)]
mod tests;
mod timeline;
mod visit;
mod wipe_guard;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub use hooks::Gate;
pub(crate) use notices::interrupted;
pub use rewind::{Direction, Rewind};
pub use secrets::Reader;
pub use timeline::{ChangeList, KeptPath, Timeline, TimelineEntry, TimelineKind, TimelineRestore, TimelineTarget};
pub(crate) use visit::Who;
pub(crate) use wipe_guard::WipeGuard;

use self::memory::Memory;
use crate::api::Options;
pub use crate::api::chat::{Access, Call, Chat, Level, LogLine, Prompt, ToolResult};
use crate::api::error::{Context, Error, ErrorCode, Result};
pub use crate::api::tools::{ToolSpec, tool_specs};
use crate::chats::Mailboxes;
pub use crate::hosts::settings::Configured;
use crate::hosts::settings::{SwitchFile, Switches};
pub use crate::hosts::{Host, PLUGIN_ID};
use crate::sys::{Pending, Stateless, Worker, lock, run_apart};
use crate::workspace::{LOOSE_ROOT, Workspace, canonical};

/// Each open workspace holds an inotify instance, of which a user has few. One with queued work is never closed.
const MAX_OPEN: usize = 16;

/// The plugin's state for one host. Clones share it, and any thread may call it.
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub host: Host,
    pub state_dir: PathBuf,
    /// The canonical form of the system's folder for temporary files.
    temp_dir: PathBuf,
    pub options: Result<Options>,
    /// Runs the config tool, which may wait for a file's lock, and may have no workspace to queue for.
    pub settings_worker: Worker<Stateless>,
    switches: Mutex<SwitchFile>,
    mailboxes: Mailboxes,
    memory: Mutex<Memory>,
    /// The one used last comes last.
    open: Mutex<Vec<Workspace>>,
}

impl Agent {
    /// Opens no file and starts no thread. `state_dir` is the host's state folder, which snapshots leave out.
    pub fn new(host: Host, state_dir: impl Into<PathBuf>) -> Self {
        Self::with_options(
            host,
            state_dir.into(),
            Options::from_env().map(|options| Options { has_own_sqlite: true, ..options }),
        )
    }

    pub(crate) fn with_options(host: Host, state_dir: PathBuf, mut options: Result<Options>) -> Self {
        options.iter_mut().for_each(|options| options.home.host_state_dirs.push(state_dir.clone()));
        let home = options.as_ref().ok().map(|options| &options.home);
        Self(Arc::new(Shared {
            switches: Mutex::new(SwitchFile::new(host, &state_dir, home.and_then(|home| home.user_dir.clone()))),
            mailboxes: Mailboxes::new(home.map(|home| home.data_dir.as_path()), &state_dir),
            settings_worker: Worker::new(options.as_ref().is_ok_and(|options| options.portable), |_| Stateless),
            host,
            state_dir,
            temp_dir: std::env::temp_dir().canonicalize().unwrap_or_else(|_| "/tmp".into()),
            options,
            memory: Mutex::default(),
            open: Mutex::default(),
        }))
    }

    /// Sets the values that apply where the tool has set none.
    pub fn configure(&self, configured: Configured) {
        lock(&self.0.switches).configured = configured;
    }

    pub fn take_log(&self) -> Vec<LogLine> {
        self.memory().log.drain(..).collect()
    }

    /// Lets queued work finish, saves caches and frees the watchers. A later call opens them again.
    pub fn close(&self) -> Pending<()> {
        let (agent, portable) = (self.clone(), self.0.options.as_ref().is_ok_and(|options| options.portable));
        let close = move || {
            let open = || lock(&agent.0.open).clone();
            // A job that is queued in one workspace may yet queue one in another.
            open().iter().for_each(|workspace| drop(workspace.enqueue(|_| Ok(())).wait()));
            let release = |workspace: &Workspace| {
                workspace.release();
                Ok(())
            };
            Vec::from_iter(open().iter().map(|workspace| workspace.enqueue(release)))
                .into_iter()
                .try_for_each(Pending::wait)
        };
        if lock(&self.0.open).is_empty() { Pending::ready(Ok(())) } else { run_apart(portable, close) }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        lock(&self.0.memory)
    }

    pub(crate) fn switches(&self, chat: &Chat) -> Result<Switches> {
        lock(&self.0.switches).read(chat)
    }

    /// A copy, so that no hook waits while it is written.
    pub(crate) fn switch_file(&self) -> SwitchFile {
        lock(&self.0.switches).clone()
    }

    /// The store that keeps a chat's turns. An agent that stands in the home directory has them with the loose paths.
    pub(crate) fn own_workspace(&self, chat: &Chat, switches: &Switches, create: bool) -> Result<Workspace> {
        let folder = &switches.workspace.0;
        match self.workspace(folder, create) {
            Err(Error::UnfitWorkspace { path, .. }) if switches.follows(chat) && self.is_home_or_root(&path) => {
                self.store(LOOSE_ROOT.as_ref())
            }
            opened => opened,
        }
    }

    fn is_home_or_root(&self, folder: &Path) -> bool {
        let home = self.0.options.as_ref().ok().and_then(|options| canonical(options.home.user_dir.as_ref()?).ok());
        folder.parent().is_none() || home.is_some_and(|home| home == folder)
    }

    /// The handle for a store's root, which may be that of the loose paths.
    pub(crate) fn store(&self, root: &Path) -> Result<Workspace> {
        match root == Path::new(LOOSE_ROOT) {
            true => self.handle(root, || Workspace::open_loose(self.0.options.clone()?)),
            false => self.workspace(root, false),
        }
    }

    /// With `create`, makes the folder if neither it nor a store of it exists.
    pub(crate) fn workspace(&self, folder: &Path, create: bool) -> Result<Workspace> {
        let real = canonical(folder)?;
        if real.parent().is_none() {
            return Err(Error::UnfitWorkspace { path: real, what: "the whole file system" });
        }
        self.handle(&real, || match Workspace::open_with(folder, self.0.options.clone()?) {
            Err(error) if create && error.code() == ErrorCode::NotFound => {
                std::fs::create_dir_all(folder).context(|| format!("create {}", folder.display()))?;
                Workspace::open_with(folder, self.0.options.clone()?)
            }
            opened => opened,
        })
    }

    /// The open handle, whose watcher makes a snapshot cost what changed.
    fn handle(&self, root: &Path, open_new: impl FnOnce() -> Result<Workspace>) -> Result<Workspace> {
        let mut open = lock(&self.0.open);
        let known = open.iter().position(|workspace| workspace.path() == root);
        let workspace = known.map_or_else(open_new, |at| Ok(open.remove(at)))?;
        let excess = (open.len() + 1).saturating_sub(MAX_OPEN);
        open.extract_if(.., |workspace| workspace.is_idle()).take(excess).for_each(drop);
        open.push(workspace.clone());
        Ok(workspace)
    }
}

pub(crate) fn check_local(chat: &Chat) -> Result<()> {
    chat.remote.as_ref().map_or(Ok(()), |backend| {
        Err(ErrorCode::Refused.error(format!(
            "this chat's files are in its {backend} backend, not on the machine where ws-ckpt runs, so they can be \
             neither saved nor restored. Use the local backend, or run the ws-ckpt command where the files are."
        )))
    })
}
