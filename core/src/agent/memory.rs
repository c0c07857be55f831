//! What this process remembers. It is only a cache: a fresh process takes up any chat from the store and its mailbox.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::api::chat::{Level, LogLine};
use crate::turns::{CallId, Message};

const MAX_CHATS: usize = 2_000;
const MAX_LOG_LINES: usize = 1_000;
const MEASURE_AGAIN: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Memory {
    chats: HashMap<String, (Instant, ChatMemory)>,
    pub log: VecDeque<LogLine>,
    /// Why a workspace's last automatic snapshot failed, for when its store could not be told.
    pub trouble: HashMap<PathBuf, String>,
    /// When each folder was found too large, as a workspace or as a loose path.
    too_large: HashMap<(PathBuf, bool), Instant>,
}

#[derive(Default)]
pub(super) struct ChatMemory {
    /// The latest, for when snapshots are switched on in the middle of its turn.
    pub message: Option<Message>,
    /// For the log, when the store cannot say.
    pub turn: u64,
    /// The run that `turn` counts. It is `Some(None)` while the host has not named it yet.
    pub run: Option<Option<String>>,
    /// A call ends in the workspace where it began, even if the settings have changed since.
    pub calls: Vec<(CallId, PathBuf)>,
    /// The last warning logged, so that a turn of many calls gives one line.
    pub logged: Option<String>,
}

impl ChatMemory {
    /// A host may announce one turn several times.
    pub fn count_turn(&mut self, run: Option<&String>) {
        let is_counted = self.run.as_ref().is_some_and(|counted| counted.is_none() || counted.as_ref() == run);
        self.turn += u64::from(!is_counted);
        self.run = Some(run.cloned());
    }
}

impl Memory {
    pub fn chat(&mut self, session: &str) -> &mut ChatMemory {
        if self.chats.len() >= MAX_CHATS && !self.chats.contains_key(session) {
            let idlest = self.chats.iter().min_by_key(|(_, (used, _))| *used).map(|(session, _)| session.clone());
            self.chats.remove(&idlest.unwrap_or_default());
        }
        let (used, chat) =
            self.chats.entry(session.to_owned()).or_insert_with(|| (Instant::now(), ChatMemory::default()));
        *used = Instant::now();
        chat
    }

    pub fn is_too_large(&self, folder: &Path, as_workspace: bool) -> bool {
        self.too_large.get(&(folder.to_owned(), as_workspace)).is_some_and(|found| found.elapsed() < MEASURE_AGAIN)
    }

    pub fn note_too_large(&mut self, folder: &Path, as_workspace: bool) {
        self.too_large.retain(|_, found| found.elapsed() < MEASURE_AGAIN);
        self.too_large.insert((folder.to_owned(), as_workspace), Instant::now());
    }

    pub fn say(&mut self, level: Level, text: &str) {
        if self.log.len() >= MAX_LOG_LINES {
            self.log.pop_front();
        }
        self.log.push_back(LogLine { level, text: format!("[ws-ckpt] {text}") });
    }

    pub fn warn(&mut self, session: &str, text: String) {
        if self.chat(session).logged.replace(text.clone()).as_ref() != Some(&text) {
            self.say(Level::Warn, &text);
        }
    }
}
