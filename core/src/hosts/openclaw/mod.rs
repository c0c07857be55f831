//! OpenClaw's tools, prompts and templates, from releases 2026.3.2 and 2026.9.6.

pub(crate) mod wipe_check;

use serde_json::Value;

use super::{Outcome, ToolKind, paths_in_patch, pid_in, texts};

pub(super) const SEEDED: [&str; 10] = [
    "AGENTS.md",
    "SOUL.md",
    "IDENTITY.md",
    "USER.md",
    "TOOLS.md",
    "HEARTBEAT.md",
    "BOOTSTRAP.md",
    "DREAMS.md",
    ".openclaw",
    ".git",
];

/// Its `memory` folder holds search indexes. What an agent remembers is in its workspace.
pub(super) const SAVED_STATE: [&str; 7] =
    ["openclaw.json", ".env", "exec-approvals.json", "ws-ckpt/plugin-state.json", "skills", "hooks", "cron/jobs.json"];

const READING_TOOLS: [&str; 30] = [
    "read",
    "ls",
    "web_search",
    "web_fetch",
    "x_search",
    "memory_search",
    "memory_get",
    "image",
    "view_image",
    "pdf",
    "sessions_list",
    "sessions_history",
    "sessions_search",
    "session_status",
    "sessions_spawn",
    "sessions_yield",
    "subagents",
    "agents_list",
    "agents_wait",
    "conversations_list",
    "message",
    "tts",
    "heartbeat_respond",
    "get_goal",
    "progress_card",
    "ask_user",
    "structured_output",
    "tool_search",
    "tool_describe",
    "tool_call",
];

const OWN_PROMPTS: [&str; 12] = [
    "[OpenClaw heartbeat poll]",
    "[OpenClaw exec completion]",
    "[OpenClaw cron wake]",
    "[OpenClaw session event]",
    "Read HEARTBEAT.md if it exists",
    "Follow the heartbeat monitor scratch context",
    "An async command you ran earlier has completed.",
    "A scheduled reminder has been triggered.",
    "A scheduled cron event was triggered",
    "Pre-compaction memory flush.",
    "[cron:",
    "OpenClaw runtime context (internal):",
];

pub(super) fn tool_kind<'a>(tool: &str, arguments: &'a Value) -> ToolKind<'a> {
    let action = arguments["action"].as_str();
    match tool {
        _ if READING_TOOLS.contains(&tool) => ToolKind::Reads,
        "process" if matches!(action, Some("list" | "poll" | "log")) => ToolKind::Reads,
        "write" | "edit" => ToolKind::Files(texts(arguments, &["path", "file_path"])),
        "apply_patch" => ToolKind::Files(paths_in_patch(&arguments["input"])),
        // Code mode has a tool of this name too.
        "exec" if !arguments["code"].is_null() => arguments["code"].as_str().map_or(ToolKind::Unknown, ToolKind::Code),
        // The paths of a command for a paired device are not this machine's.
        "exec" if arguments["host"] == "node" => ToolKind::Unknown,
        "exec" => ToolKind::of_shell_tool(arguments),
        "cron" | "automations" if matches!(action, Some("list" | "status" | "runs" | "get")) => ToolKind::Reads,
        "cron" | "automations" => ToolKind::HostFiles(&["cron/jobs.json"]),
        "gateway" if action.is_some_and(|action| action == "config.get" || action.starts_with("config.schema")) => {
            ToolKind::Reads
        }
        "gateway" => ToolKind::HostFiles(&["openclaw.json"]),
        _ => ToolKind::Unknown,
    }
}

/// `details` is that member of a tool's result.
pub(super) fn outcome(details: &Value) -> Outcome {
    Outcome { is_backgrounded: details["status"] == "running", pid: pid_in(details), written: None }
}

/// The host keeps nothing of such a chat on disk. The rule is that of its `isIncognitoSessionKey`, for any kind of chat.
pub(crate) fn is_incognito(key: &str) -> bool {
    let key = key.trim().to_ascii_lowercase();
    key.starts_with("agent:") && key.split(':').nth(3).is_some_and(|name| name.starts_with("incognito-"))
}

pub(super) fn is_own_prompt(key: &str, message: &str) -> bool {
    // A scheduled job's key is `agent:ID:cron:JOB`.
    key.split(':').nth(2) == Some("cron") || OWN_PROMPTS.iter().any(|prompt| message.starts_with(prompt))
}
