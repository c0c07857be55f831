//! A chat's whole history, across resets and across every form in which OpenClaw has stored it.
//!
//! `host` finds and reads transcripts, `index` numbers their messages, `page` fetches some, and `clean` readies them.

mod clean;
mod event;
mod helper;
mod host;
mod index;
mod json;
#[cfg(feature = "cli")]
mod outline;
mod page;
mod reader;
mod service;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::clean::{clean_line, user_words};
#[cfg(feature = "cli")]
pub(crate) use self::helper::serve;
use self::host::Site;
#[cfg(feature = "cli")]
pub(crate) use self::outline::outline;
use self::reader::{Answer, Request};
use crate::api::error::{Context, Error, ErrorCode, Result};
use crate::config::{Home, expand_home, is_portable_forced};

const MAX_KEY_BYTES: usize = 4096;

/// How a handle works. [`History::open`] uses [`HistoryOptions::from_env`].
#[derive(Debug, Clone)]
pub struct HistoryOptions {
    pub home: Home,
    /// Work as on systems without private descriptor tables.
    pub portable: bool,
    /// The command that runs `ws-ckpt`, which on such systems reads the host's database from another process.
    /// `None` reads it in this one, which is safe only if nothing else here has it open.
    pub helper: Option<Vec<OsString>>,
    /// OpenClaw's `session.store`. By default it is read from `openclaw.json`.
    pub session_store: Option<String>,
}

impl HistoryOptions {
    pub fn new(home: Home) -> Self {
        Self { home, portable: false, helper: Some(vec!["ws-ckpt".into()]), session_store: None }
    }

    /// The folders from the environment. `WS_CKPT_PORTABLE=1` forces the portable path.
    pub fn from_env() -> Result<Self> {
        Ok(Self { portable: is_portable_forced(), ..Self::new(Home::from_env()?) })
    }
}

/// Consecutive messages of one chat.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryPage {
    pub session_key: String,
    /// `None` for a chat that is deleted or unknown.
    pub session_id: Option<String>,
    /// Every session of the chat, oldest first.
    pub session_ids_merged: Vec<String>,
    /// Oldest first, each as JSON text: a transcript may hold what `serde_json::Value` cannot.
    pub messages: Vec<String>,
    pub has_more: bool,
    pub oldest_seq: Option<u64>,
    pub newest_seq: Option<u64>,
    /// Changes when messages are numbered anew.
    pub epoch: String,
    /// How many lines of the whole chat could not be read.
    pub damaged_lines: u64,
    /// Why part of the chat may be missing.
    pub warnings: Vec<String>,
}

impl HistoryPage {
    /// The page as the gateway method returns it.
    pub fn to_json(&self) -> String {
        let mut json = serde_json::json!({
            "sessionKey": self.session_key,
            "sessionId": self.session_id,
            "sessionIdsMerged": self.session_ids_merged,
            "hasMore": self.has_more,
            "oldestSeq": self.oldest_seq,
            "newestSeq": self.newest_seq,
            "epoch": self.epoch,
            "damagedLines": self.damaged_lines,
            "warnings": self.warnings,
        })
        .to_string();
        json.pop();
        json.reserve(self.messages.iter().map(|message| message.len() + 1).sum::<usize>() + 16);
        json.push_str(r#","messages":["#);
        for (position, message) in self.messages.iter().enumerate() {
            json.extend([if position > 0 { "," } else { "" }, message]);
        }
        json + "]}"
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChatSummary {
    pub session_key: String,
    pub session_id: String,
    /// Milliseconds since 1970.
    pub updated_at: Option<i64>,
}

struct Settings {
    site: Site,
    portable: bool,
    helper: Option<Vec<OsString>>,
}

/// A handle on one OpenClaw state folder. Any thread may call it, in the gateway's process or outside it.
#[derive(Clone)]
pub struct History(Arc<Settings>);

impl History {
    /// Checks the path and creates nothing.
    pub fn open(state_dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(state_dir, HistoryOptions::from_env()?)
    }

    pub fn open_with(state_dir: impl AsRef<Path>, options: HistoryOptions) -> Result<Self> {
        let HistoryOptions { home, portable, helper, session_store } = options;
        let path = expand_home(state_dir.as_ref(), home.user_dir.as_deref());
        if !path.is_dir() {
            let code = if path.exists() { ErrorCode::Invalid } else { ErrorCode::NotFound };
            return Err(
                code.error(format!("{path:?} is not a folder; give OpenClaw's state folder, usually ~/.openclaw"))
            );
        }
        let state_dir = path.canonicalize().context(|| format!("resolve {}", path.display()))?;
        let site = Site { state_dir, session_store, user_dir: home.user_dir, cache_dir: home.data_dir.join("history") };
        Ok(Self(Arc::new(Settings { site, portable, helper })))
    }

    /// The newest messages with a `seq` below `before`. `limit` is 100 by default, and clamped to 1..=1000.
    pub fn page(&self, session_key: &str, limit: Option<i64>, before: Option<i64>) -> Result<HistoryPage> {
        let (limit, before) = (limit.unwrap_or(100).clamp(1, 1000) as u64, before.unwrap_or(i64::MAX).max(0) as u64);
        match service::ask(self, Request::Page { key: checked(session_key)?, limit, before })? {
            Answer::Page(page) => Ok(page),
            _ => Err(wrong_answer()),
        }
    }

    /// One message as JSON text, cleaned but not cut.
    pub fn message(&self, session_key: &str, seq: i64) -> Result<String> {
        match service::ask(self, Request::Message { key: checked(session_key)?, seq: seq.max(0) as u64 })? {
            Answer::Message(message) => Ok(message),
            _ => Err(wrong_answer()),
        }
    }

    /// The chats of an agent, or of the default one, the latest first.
    pub fn chats(&self, agent: Option<&str>) -> Result<Vec<ChatSummary>> {
        match service::ask(self, Request::Chats { agent: agent.map(str::to_owned) })? {
            Answer::Chats(chats) => Ok(chats),
            _ => Err(wrong_answer()),
        }
    }

    /// On a JSONL host, notes in the key index the chat's current session and the one given, so that their archives
    /// can be found after a reset.
    pub fn record(&self, session_key: &str, session_id: Option<&str>, session_file: Option<&str>) -> Result<()> {
        if crate::hosts::openclaw::is_incognito(session_key) {
            return Ok(());
        }
        let session = session_id.filter(|id| !id.is_empty()).map(|id| (id.to_owned(), session_file.map(str::to_owned)));
        service::ask(self, Request::Record { key: checked(session_key)?, session }).map(drop)
    }

    /// Notes the current session of every chat of every agent.
    pub fn record_all(&self) -> Result<()> {
        service::ask(self, Request::RecordAll).map(drop)
    }
}

fn checked(session_key: &str) -> Result<String> {
    match session_key.len() {
        ..=MAX_KEY_BYTES if !session_key.trim().is_empty() => Ok(session_key.to_owned()),
        _ => {
            Err(ErrorCode::Invalid
                .error(format!("a session key is 1 to {MAX_KEY_BYTES} bytes, such as agent:main:main")))
        }
    }
}

fn wrong_answer() -> Error {
    ErrorCode::Internal.error("ws-ckpt's history reader answered another question; please report it")
}
