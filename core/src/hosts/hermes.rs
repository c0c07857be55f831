//! Hermes Agent's tools and prompts, from releases 0.13 and 0.19.

use serde_json::Value;

use super::{Outcome, ToolKind, paths_in_patch, pid_in, texts};

pub(super) const SAVED_STATE: [&str; 8] =
    ["config.yaml", ".env", "SOUL.md", "memories", "skills", "hooks", "scripts", "cron/jobs.json"];

const READING_TOOLS: [&str; 20] = [
    "read_file",
    "search_files",
    "web_search",
    "web_extract",
    "x_search",
    "session_search",
    "skills_list",
    "skill_view",
    "vision_analyze",
    "video_analyze",
    "clarify",
    "todo",
    "read_terminal",
    "project_list",
    "tool_search",
    "tool_describe",
    "tool_call",
    "send_message",
    "mixture_of_agents",
    "delegate_task",
];

const OWN_PROMPTS: [&str; 6] = [
    "[IMPORTANT: Background process ",
    "[ASYNC DELEGATION ",
    "[Continuing toward your standing goal]",
    "[Continuing toward this kanban task",
    "[Session was just handed off from CLI",
    "work kanban task ",
];

pub(super) fn tool_kind<'a>(tool: &str, arguments: &'a Value) -> ToolKind<'a> {
    match tool {
        _ if READING_TOOLS.contains(&tool) => ToolKind::Reads,
        "process" if matches!(arguments["action"].as_str(), Some("list" | "poll" | "log" | "wait")) => ToolKind::Reads,
        "memory" => ToolKind::HostFiles(&["memories"]),
        "skill_manage" => ToolKind::HostFiles(&["skills"]),
        "cronjob" if arguments["action"] == "list" => ToolKind::Reads,
        "cronjob" => ToolKind::HostFiles(&["cron/jobs.json"]),
        "execute_code" => arguments["code"].as_str().map_or(ToolKind::Unknown, ToolKind::Code),
        "write_file" | "patch" => {
            ToolKind::Files([texts(arguments, &["path"]), paths_in_patch(&arguments["patch"])].concat())
        }
        "terminal" => ToolKind::of_shell_tool(arguments),
        _ => ToolKind::Unknown,
    }
}

pub(super) fn outcome(result: &Value) -> Outcome {
    let modified = result["files_modified"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let written: Vec<String> = modified.chain(result["resolved_path"].as_str()).map(str::to_owned).collect();
    // Older releases repeat the paths as the model spelled them.
    let is_resolved = !written.is_empty() && written.iter().all(|path| path.starts_with('/'));
    Outcome { is_backgrounded: result["pid"].is_u64(), pid: pid_in(result), written: is_resolved.then_some(written) }
}

pub(super) fn is_own_prompt(message: &str) -> bool {
    OWN_PROMPTS.iter().any(|prompt| message.starts_with(prompt))
}
