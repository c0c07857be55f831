//! What a plugin says about a chat, and what it gets back: plain data, the same for both hosts.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::error::ErrorCode;

/// Who a hook or a tool call is for.
#[derive(Debug, Clone, Default)]
pub struct Chat {
    /// The host's lasting key for the chat.
    pub session: String,
    /// The agent's own folder. A configured workspace takes its place.
    pub workspace: PathBuf,
    /// On OpenClaw, the agent that a workspace set by tool applies to.
    pub agent: Option<String>,
    /// When this changes, a new chat has begun under the same key.
    pub session_id: Option<String>,
    /// When this changes, a new turn has begun.
    pub run: Option<String>,
    /// For a subagent, the key of the chat that it works for, unless `subagent_spawned` has told that.
    pub parent: Option<String>,
    /// The id of the process that will report a step's end, if that is not this one.
    pub owner: Option<u32>,
    /// The folders in which the host refuses to run once they look wiped.
    pub guarded: Vec<PathBuf>,
    /// Confined to its own workspace.
    pub sandboxed: bool,
    /// The backend that holds the files, when they are not on this machine.
    pub remote: Option<String>,
}

/// The message that begins a turn.
#[derive(Debug, Clone, Default)]
pub struct Prompt {
    pub text: String,
    /// The host's id of the message.
    pub id: Option<String>,
    /// The host says that it started the turn itself, as for a heartbeat.
    pub by_host: bool,
}

/// One call of any of the host's tools.
#[derive(Debug, Clone, Default)]
pub struct Call {
    pub tool: String,
    /// Without it, a call is paired with its end by its arguments.
    pub id: Option<String>,
    pub arguments: Value,
    /// Once it has ended: the part of its result that is data.
    pub result: Value,
    pub has_failed: bool,
    /// The directory that the call starts in, if the host can tell and it may be another than the agent's own.
    pub directory: Option<PathBuf>,
    /// The turn's message, where no earlier hook had it.
    pub prompt: Option<Prompt>,
}

/// What the chat may do apart from our tools, which must not give it more.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Access {
    pub owner: bool,
    /// It has a file or shell tool.
    pub file_tools: bool,
    /// The host's cap on a tool's result.
    pub max_chars: Option<usize>,
    /// A package manager owns the host's config.
    #[serde(default)]
    pub managed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<ErrorCode>,
    /// Files were rewritten.
    pub restored: bool,
    /// The folder that the call was for.
    #[serde(serialize_with = "crate::path::serialize_path")]
    pub workspace: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warn,
}

/// A line for the host's log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct LogLine {
    pub level: Level,
    pub text: String,
}
