//! The seven tools as a model sees them. The same table drives the check of their arguments.

use serde::Serialize;
use serde_json::{Map, Value, json};

pub(crate) const CONFIG_KEYS: [&str; 7] = [
    "autoCheckpoint",
    "followAgent",
    "followRewind",
    "workspace",
    "maxSnapshotsNum",
    "maxSnapshotsDuration",
    "maxStoreSize",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tool {
    Checkpoint,
    Rollback,
    List,
    Diff,
    Delete,
    Status,
    Config,
}

/// What a host needs to register a tool.
#[derive(Debug, Clone, Serialize)]
pub struct ToolSpec {
    pub name: &'static str,
    pub label: &'static str,
    pub description: &'static str,
    /// A JSON Schema.
    pub parameters: Value,
    /// It must not run beside another tool call.
    pub sequential: bool,
    /// It is only for the owner, in a chat that has a file or shell tool.
    pub restricted: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Text,
    Flag,
    Paths,
    /// One text or several.
    Ids,
    OneOf(&'static [&'static str]),
    /// A text, a number or a flag.
    Scalar,
}

pub(crate) struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    pub about: &'static str,
}

const fn optional(name: &'static str, kind: Kind, about: &'static str) -> Parameter {
    Parameter { name, kind, required: false, about }
}

const fn required(name: &'static str, kind: Kind, about: &'static str) -> Parameter {
    Parameter { name, kind, required: true, about }
}

const WORKSPACE: Parameter = optional("workspace", Kind::Text, "Another folder. Leave out for this chat's workspace.");
const PATHS: Parameter =
    optional("paths", Kind::Paths, "Only these files or folders: absolute, or relative to the workspace.");

const CHECKPOINT: &[Parameter] = &[
    required("id", Kind::Text, "A new name for the snapshot, without '/', such as before-refactor."),
    optional("message", Kind::Text, "What this state is."),
    optional("pin", Kind::Flag, "Protect it from cleanup and from ws-ckpt-delete."),
    WORKSPACE,
];
const ROLLBACK: &[Parameter] = &[
    required(
        "target",
        Kind::Text,
        "last_turn, turn:N, redo, session_start, a snapshot's id, or a time such as @yesterday.",
    ),
    optional("preview", Kind::Flag, "Show what would change, and change nothing."),
    PATHS,
    optional("undo", Kind::Flag, "With an id: reverse only what that snapshot changed."),
    optional(
        "conflicts",
        Kind::OneOf(&["fail", "keep", "overwrite"]),
        "For files whose later edits cannot be merged. Ask the user first.",
    ),
    optional("expect", Kind::Text, "A preview's plan, to do exactly that or nothing."),
    optional("includeGit", Kind::Flag, "Also rewind .git, dropping later commits. Only if the user asks."),
    WORKSPACE,
];
const LIST: &[Parameter] = &[
    optional("path", Kind::Text, "List the versions of this file or folder instead, also if it was deleted."),
    optional("since", Kind::Text, "Only from this time on, such as 2h, yesterday or 2027-01-02T15:00."),
    optional("before", Kind::Text, "Only snapshots older than this id, to go on with a list that was cut."),
    WORKSPACE,
];
const DIFF: &[Parameter] = &[
    required(
        "from",
        Kind::Text,
        "A snapshot's id or unique prefix, session_start, or last_turn or turn:N (the state before it).",
    ),
    optional("to", Kind::Text, "A later snapshot. Leave out for the files as they are now."),
    optional("patch", Kind::Flag, "Also show the changed lines."),
    PATHS,
    WORKSPACE,
];
const DELETE: &[Parameter] = &[required("snapshot", Kind::Ids, "One full id, a list of full ids, or all."), WORKSPACE];
const CONFIG: &[Parameter] = &[
    optional("action", Kind::OneOf(&["view", "update"]), "view is the default."),
    optional("key", Kind::OneOf(&CONFIG_KEYS), "The setting to update."),
    optional(
        "value",
        Kind::Scalar,
        "autoCheckpoint, followAgent and followRewind: true or false. workspace: a folder. maxSnapshotsNum: a count. maxSnapshotsDuration: such as \
         30d (s, m, h, d, w). maxStoreSize: such as 5GiB. unset clears any of them.",
    ),
    WORKSPACE,
];

impl Tool {
    const ALL: [Self; 7] =
        [Self::Checkpoint, Self::Rollback, Self::List, Self::Diff, Self::Delete, Self::Status, Self::Config];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// Lists show other chats' words, and diffs can show `.env`.
    pub(crate) fn is_restricted(self) -> bool {
        !matches!(self, Self::Checkpoint | Self::Status)
    }

    pub(crate) fn parameters(self) -> &'static [Parameter] {
        self.row().2
    }

    fn row(self) -> (&'static str, &'static str, &'static [Parameter], &'static str) {
        match self {
            Self::Checkpoint => (
                "ws-ckpt-checkpoint",
                "Save a snapshot",
                CHECKPOINT,
                "Create a named snapshot of every file in the workspace, to roll back to later.",
            ),
            Self::Rollback => (
                "ws-ckpt-rollback",
                "Roll back files",
                ROLLBACK,
                "Undo file changes, or restore a snapshot. For \"undo that\", use target last_turn: it reverses this \
                 chat's latest turn in every folder, git's changes too, and keeps all other edits; call it again to go back another \
                 turn. turn:N undoes that turn alone, and turn:N,M several. session_start puts every file back as it was when this chat \
                 began. redo takes the latest undo or rollback back.",
            ),
            Self::List => (
                "ws-ckpt-list",
                "List snapshots",
                LIST,
                "List the workspace's snapshots, or one file's versions. Show the user the whole list, without shortening it.",
            ),
            Self::Diff => (
                "ws-ckpt-diff",
                "Compare snapshots",
                DIFF,
                "Show which files differ between two snapshots, or between one and the files as they are now.",
            ),
            Self::Delete => (
                "ws-ckpt-delete",
                "Delete snapshots",
                DELETE,
                "Delete snapshots for good, only when the user asks. Pinned snapshots and the workspace's files stay.",
            ),
            Self::Status => (
                "ws-ckpt-status",
                "Snapshot status",
                &[WORKSPACE],
                "Show what is protected: the workspace, other folders that this chat touched, and anything that is not saved.",
            ),
            Self::Config => (
                "ws-ckpt-config",
                "Snapshot settings",
                CONFIG,
                "View or update the snapshot settings. An update is in force at once. The three max settings apply to \
                 this workspace alone, and the first two of them delete older snapshots.",
            ),
        }
    }
}

impl Parameter {
    fn schema(&self) -> Value {
        let texts = json!({"type": "array", "items": {"type": "string"}});
        let mut schema = match self.kind {
            Kind::Text => json!({"type": "string"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Paths => texts,
            Kind::Ids => json!({"anyOf": [{"type": "string"}, texts]}),
            Kind::OneOf(words) => json!({"type": "string", "enum": words}),
            Kind::Scalar => json!({"anyOf": [{"type": "string"}, {"type": "boolean"}, {"type": "number"}]}),
        };
        schema["description"] = self.about.into();
        schema
    }
}

pub fn tool_specs() -> Vec<ToolSpec> {
    let spec = |tool: Tool| {
        let (name, label, parameters, description) = tool.row();
        let properties: Map<_, _> = parameters.iter().map(|each| (each.name.to_owned(), each.schema())).collect();
        let required: Vec<_> = parameters.iter().filter(|each| each.required).map(|each| each.name).collect();
        ToolSpec {
            name,
            label,
            description,
            parameters: json!({
                "type": "object", "properties": properties, "required": required, "additionalProperties": false
            }),
            // A checkpoint beside a write would hold half of it, and a config update may move the workspace.
            sequential: matches!(tool, Tool::Checkpoint | Tool::Rollback | Tool::Config),
            restricted: tool.is_restricted(),
        }
    };
    Tool::ALL.map(spec).into()
}
