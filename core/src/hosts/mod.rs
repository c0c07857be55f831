//! What differs between the hosts: their tools, their own prompts and files, and where they keep the plugin's settings.

mod hermes;
pub(crate) mod openclaw;
pub(crate) mod settings;

use serde_json::Value;

/// The name under which both hosts know the plugin.
pub const PLUGIN_ID: &str = "ws-ckpt";

/// The start of an incognito chat's stored key.
pub(crate) const INCOGNITO: &str = "incognito:";

const MESSAGE_CHARS: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Host {
    OpenClaw,
    Hermes,
}

/// What one of a host's tools does, going by its name and arguments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ToolKind<'a> {
    /// It only reads or talks, or what it starts fires hooks of its own.
    Reads,
    /// It changes these paths of the host's state folder, such as its memory, and nothing in the workspace.
    HostFiles(&'static [&'static str]),
    /// It writes these paths, as the model spelled them.
    Files(Vec<&'a str>),
    Shell(ShellCall<'a>),
    Code(&'a str),
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ShellCall<'a> {
    pub command: &'a str,
    pub workdir: Option<&'a str>,
    pub variables: Vec<(&'a str, &'a str)>,
}

impl<'a> ToolKind<'a> {
    /// Both hosts' shell tools have these parameters.
    fn of_shell_tool(arguments: &'a Value) -> Self {
        let variables = arguments["env"].as_object().into_iter().flatten();
        let variables = variables.map(|(name, value)| (name.as_str(), value.as_str().unwrap_or_default())).collect();
        let workdir = arguments["workdir"].as_str().filter(|folder| !folder.trim().is_empty());
        arguments["command"]
            .as_str()
            .map_or(Self::Unknown, |command| Self::Shell(ShellCall { command, workdir, variables }))
    }
}

/// The paths of any host's state folder that hold config, skills, memory or schedules. Nothing else there is saved.
pub(crate) fn saved_state_paths() -> impl Iterator<Item = &'static str> {
    openclaw::SAVED_STATE.into_iter().chain(hermes::SAVED_STATE)
}

/// What a tool's result adds to its arguments.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Outcome {
    /// Its command runs on.
    pub is_backgrounded: bool,
    pub pid: Option<u32>,
    /// The absolute paths that it wrote, if it says.
    pub written: Option<Vec<String>>,
}

impl Host {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::OpenClaw => "OpenClaw",
            Self::Hermes => "Hermes",
        }
    }

    /// How many hex digits an automatic id has.
    pub(crate) fn id_len(self) -> usize {
        if self == Self::Hermes { 12 } else { 8 }
    }

    /// The start of a user's message, as a snapshot carries it.
    pub(crate) fn excerpt(self, message: &str) -> Option<String> {
        let message = message.trim();
        match message.char_indices().nth(MESSAGE_CHARS) {
            Some((end, _)) if self == Self::Hermes => Some(format!("{}...", &message[..end])),
            Some((end, _)) => Some(message[..end].to_owned()),
            None => (!message.is_empty()).then(|| message.to_owned()),
        }
    }

    pub(crate) fn tool_kind<'a>(self, tool: &str, arguments: &'a Value) -> ToolKind<'a> {
        let kind = match self {
            Self::OpenClaw => openclaw::tool_kind(tool, arguments),
            Self::Hermes => hermes::tool_kind(tool, arguments),
        };
        if kind == ToolKind::Files(Vec::new()) { ToolKind::Unknown } else { kind }
    }

    pub(crate) fn outcome(self, result: &Value) -> Outcome {
        match self {
            Self::OpenClaw => openclaw::outcome(result),
            Self::Hermes => hermes::outcome(result),
        }
    }

    /// Whether a file tool's relative path starts from the agent's folder, whatever its shell has done.
    pub(crate) fn has_fixed_directory(self) -> bool {
        self == Self::OpenClaw
    }

    /// The name under which a chat is stored. An incognito chat's key must not reach the disk, so it gets a digest.
    pub(crate) fn stored_key(self, key: &str) -> String {
        match self == Self::OpenClaw && openclaw::is_incognito(key) {
            true => format!("{INCOGNITO}{}", &blake3::hash(key.as_bytes()).to_hex()[..16]),
            false => key.to_owned(),
        }
    }

    /// Whether `cd`, `export` and `workdir` last from one command to the next.
    pub(crate) fn has_lasting_shell(self) -> bool {
        self == Self::Hermes
    }

    /// The host's own command, which can change any of its settings.
    pub(crate) fn command(self) -> &'static str {
        if self == Self::OpenClaw { "openclaw" } else { "hermes" }
    }

    /// The variable that can put the host's config outside its state folder.
    pub(crate) fn config_variable(self) -> Option<&'static str> {
        (self == Self::OpenClaw).then_some("OPENCLAW_CONFIG_PATH")
    }

    /// Whether the host wrote this message itself, going by its words and its chat's key.
    pub(crate) fn is_own_prompt(self, key: &str, message: &str) -> bool {
        match self {
            Self::OpenClaw => openclaw::is_own_prompt(key, message.trim_start()),
            Self::Hermes => hermes::is_own_prompt(message.trim_start()),
        }
    }

    /// The paths that the host writes into a workspace when it finds them missing.
    pub(crate) fn seeded_paths(self) -> &'static [&'static str] {
        if self == Self::OpenClaw { &openclaw::SEEDED } else { &[] }
    }

    pub(crate) fn all_seeded_paths() -> &'static [&'static str] {
        &openclaw::SEEDED
    }
}

/// The values of those of `names` that are text.
fn texts<'a>(arguments: &'a Value, names: &[&str]) -> Vec<&'a str> {
    names.iter().filter_map(|name| arguments[name].as_str()).collect()
}

/// The paths in a patch of the format that both hosts' patch tools take.
fn paths_in_patch(patch: &Value) -> Vec<&str> {
    let headers =
        patch.as_str().unwrap_or_default().lines().filter_map(|line| line.trim().strip_prefix("***")?.split_once(':'));
    let named = headers.filter(|(verb, _)| {
        matches!(verb.trim(), "Add File" | "Update File" | "Delete File" | "Move File" | "Move to")
    });
    named.flat_map(|(_, paths)| paths.split(" -> ")).map(str::trim).collect()
}

fn pid_in(result: &Value) -> Option<u32> {
    result["pid"].as_u64()?.try_into().ok()
}
