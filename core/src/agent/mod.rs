//! Everything that the OpenClaw and Hermes plugins do: the seven tools, and automatic snapshots around turns.
//!
//! A plugin describes the chat and passes each hook on. Every call joins its workspace's queue at once and returns a
//! [`Pending`], so the plugin chooses how long to wait. A snapshot that fails is told to the log and the model.

mod chat;
mod discretion;
mod hooks;
mod lane;
mod memory;
mod provenance;
pub(crate) mod switches;
#[cfg(test)]
mod tests;
mod timeline;
mod tools;
mod turns;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use chat::{Access, Call, Chat, Host, Level, LogLine, PLUGIN_ID, ToolResult, TurnEnd};
pub use lane::Pending;
pub use switches::Configured;
pub use timeline::{ChangeList, KeptPath, Timeline, TimelineEntry, TimelineKind, TimelineRestore, TimelineTarget};
pub use tools::{ToolSpec, tool_specs};

use self::lane::Lane;
use self::memory::Memory;
use self::switches::{SwitchFile, Switches};
use self::turns::Who;
use crate::error::{ErrorCode, Result};
use crate::workspace::Options;

/// Each open workspace holds an inotify instance, of which a user has few.
const MAX_LANES: usize = 16;

/// The plugin's state for one host. Clones share it, and any thread may call it.
#[derive(Clone)]
pub struct Agent(Arc<Shared>);

struct Shared {
    host: Host,
    state_dir: PathBuf,
    options: Result<Options>,
    switches: Mutex<SwitchFile>,
    memory: Mutex<Memory>,
    /// The one used last comes last.
    lanes: Mutex<Vec<Lane>>,
}

/// Not `parking_lot`'s, whose waiters share one table for the process, which a fork can copy while it is locked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Agent {
    /// Reads no file and starts no thread. `state_dir` is the host's state folder, which snapshots leave out.
    pub fn new(host: Host, state_dir: impl Into<PathBuf>) -> Self {
        Self::with_options(
            host,
            state_dir.into(),
            Options::from_env().map(|options| Options { has_own_sqlite: true, ..options }),
        )
    }

    pub(crate) fn with_options(host: Host, state_dir: PathBuf, mut options: Result<Options>) -> Self {
        options.iter_mut().for_each(|options| options.home.host_state_dirs.push(state_dir.clone()));
        let user_dir = options.as_ref().ok().and_then(|options| options.home.user_dir.clone());
        let switches = Mutex::new(SwitchFile::new(host, &state_dir, user_dir));
        Self(Arc::new(Shared { host, state_dir, options, switches, memory: Mutex::default(), lanes: Mutex::default() }))
    }

    /// Sets the values that apply where the tool has set none.
    pub fn configure(&self, configured: Configured) {
        lock(&self.0.switches).configured = configured;
    }

    pub fn take_log(&self) -> Vec<LogLine> {
        self.memory().log.drain(..).collect()
    }

    /// What the model must be told. It is given out once.
    pub fn take_notice(&self, session: &str) -> Option<String> {
        let notices = std::mem::take(&mut self.memory().chat(session).notices);
        (!notices.is_empty()).then(|| notices.join("\n"))
    }

    /// Lets queued work finish, saves caches and frees the watchers. A later call opens them again.
    pub fn close(&self) -> Vec<Pending<()>> {
        let close = |lane: &Lane| {
            lane.push(|desk| {
                desk.close();
                Ok(())
            })
        };
        lock(&self.0.lanes).iter().filter(|lane| lane.pid == std::process::id()).map(close).collect()
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        lock(&self.0.memory)
    }

    fn switches(&self, chat: &Chat) -> Result<Switches> {
        lock(&self.0.switches).read(chat)
    }

    /// Keeps `message` as the chat's last, and says whether there was one.
    fn who(&self, chat: &Chat, message: Option<&str>) -> (Who, bool) {
        let (host, state_dir) = (self.0.host, self.0.state_dir.clone());
        let given = message.and_then(|message| host.excerpt(message)).filter(|_| !chat.helper);
        let mut memory = self.memory();
        let known = memory.chat(&chat.session);
        let has_message = given.is_some();
        known.message = given.or(known.message.take());
        (
            Who {
                host,
                state_dir,
                chat: chat.clone(),
                message: known.message.clone(),
                reset_at: known.reset_at,
                unwatched: known.unwatched,
                ended: Vec::new(),
            },
            has_message,
        )
    }

    fn lane(&self, folder: &Path) -> Result<Lane> {
        let mut lanes = lock(&self.0.lanes);
        lanes.extract_if(.., |lane| lane.pid != std::process::id()).for_each(std::mem::forget);
        let lane = match lanes.iter().position(|lane| lane.folder == folder) {
            Some(at) => lanes.remove(at),
            None => Lane::start(folder, self.0.options.clone()?)?,
        };
        if lanes.len() >= MAX_LANES {
            lanes.remove(0);
        }
        lanes.push(lane.clone());
        Ok(lane)
    }
}

fn check_local(chat: &Chat) -> Result<()> {
    chat.remote.as_ref().map_or(Ok(()), |backend| {
        Err(ErrorCode::Refused.error(format!(
            "this chat's files are in its {backend} backend, not on the machine where ws-ckpt runs, so they can be \
             neither saved nor restored. Use the local backend, or run the ws-ckpt command where the files are."
        )))
    })
}
