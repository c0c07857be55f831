//! The settings that belong to a host, such as `autoCheckpoint` and `workspace`: where each host keeps them, and which
//! value wins.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value};

use super::{Host, PLUGIN_ID};
use crate::api::chat::Chat;
use crate::api::error::{Error, ErrorCode, Result};
use crate::config::expand_home;
use crate::config::host_file::{edit_file, edit_yaml, invalid_file, read_text};
use crate::config::yaml::Yaml;

pub(crate) const AUTO_CHECKPOINT: &str = "autoCheckpoint";
pub(crate) const FOLLOW_AGENT: &str = "followAgent";
pub(crate) const FOLLOW_REWIND: &str = "followRewind";
pub(crate) const WORKSPACE: &str = "workspace";
/// In `plugin-state.json`: each agent's workspace, by the agent's id.
const WORKSPACES: &str = "workspaces";
const AUTO_CHECKPOINT_VARIABLE: &str = "WS_CKPT_AUTO_CHECKPOINT";
const FOLLOW_AGENT_VARIABLE: &str = "WS_CKPT_FOLLOW_AGENT";
const FOLLOW_REWIND_VARIABLE: &str = "WS_CKPT_FOLLOW_REWIND";
const WORKSPACE_VARIABLE: &str = "WS_CKPT_WORKSPACE";
const DEFAULT_AGENT: &str = "main";
/// A file changed more recently than this may change again without its timestamps showing it.
const SETTLED: Duration = Duration::from_millis(50);

/// Values from the plugin's entry in OpenClaw's config.
#[derive(Debug, Clone, Default)]
pub struct Configured {
    pub auto_checkpoint: Option<bool>,
    pub follow_agent: Option<bool>,
    pub follow_rewind: Option<bool>,
    pub workspace: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    Variable(&'static str),
    File(PathBuf),
    HostConfig,
    Default,
}

/// The settings in force for one chat.
#[derive(Debug, Clone)]
pub(crate) struct Switches {
    pub auto_checkpoint: (bool, Source),
    pub follow_agent: (bool, Source),
    pub follow_rewind: (bool, Source),
    pub workspace: (PathBuf, Source),
    /// Why the file cannot be read now, while what it said last still holds.
    pub problem: Option<Error>,
}

/// What the tool writes. `None` clears the key.
#[derive(Debug, Clone)]
pub(crate) enum Switch {
    AutoCheckpoint(Option<bool>),
    FollowAgent(Option<bool>),
    FollowRewind(Option<bool>),
    Workspace(Option<String>),
}

/// What the file says.
#[derive(Debug, Clone, Default)]
struct Saved {
    auto_checkpoint: Option<String>,
    follow_agent: Option<String>,
    follow_rewind: Option<String>,
    workspace: Option<String>,
    agents: Map<String, Value>,
}

#[derive(Clone)]
pub(crate) struct SwitchFile {
    host: Host,
    path: PathBuf,
    user_dir: Option<PathBuf>,
    pub configured: Configured,
    /// The last reading, and the inode, size and change time that it is good for.
    cache: Option<([i64; 4], Saved)>,
    /// A turn may break the host's config, and must not thereby switch off the undo of that.
    last_sound: Option<Saved>,
}

impl Switches {
    /// A chat that its host confines is followed nowhere, since an undo would then reach where it cannot.
    pub fn follows(&self, chat: &Chat) -> bool {
        self.follow_agent.0 && !chat.sandboxed
    }
}

impl SwitchFile {
    pub fn new(host: Host, state_dir: &Path, user_dir: Option<PathBuf>) -> Self {
        let name = if host == Host::Hermes { "config.yaml" } else { "ws-ckpt/plugin-state.json" };
        Self {
            host,
            path: state_dir.join(name),
            user_dir,
            configured: Configured::default(),
            cache: None,
            last_sound: None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read(&mut self, chat: &Chat) -> Result<Switches> {
        let (saved, problem) = match self.saved() {
            Ok(saved) => (self.last_sound.insert(saved).clone(), None),
            Err(error) => (self.last_sound.clone().ok_or_else(|| error.clone())?, Some(error)),
        };
        let own = saved.agents.get(chat.agent.as_deref().unwrap_or(DEFAULT_AGENT)).and_then(Value::as_str);
        let workspace = own.map(str::to_owned).or(saved.workspace);
        let workspace = self.choose(WORKSPACE_VARIABLE, workspace, self.configured.workspace.clone());
        let workspace = match workspace.filter(|_| !chat.sandboxed) {
            Some((text, source)) => (self.folder(&text, &chat.workspace)?, source),
            None => (chat.workspace.clone(), Source::Default),
        };
        let switch = |key, variable, saved, configured: Option<bool>| {
            let Some((text, source)) = self.choose(variable, saved, configured.map(|on| on.to_string())) else {
                // Both hosts promise that a rewind leaves the files alone.
                return Ok((key != FOLLOW_REWIND, Source::Default));
            };
            let unclear = |cause: Error| cause.within(format!("fix {key} in {source}"));
            Ok::<_, Error>((parse_switch(&text).map_err(unclear)?, source))
        };
        Ok(Switches {
            auto_checkpoint: switch(
                AUTO_CHECKPOINT,
                AUTO_CHECKPOINT_VARIABLE,
                saved.auto_checkpoint,
                self.configured.auto_checkpoint,
            )?,
            follow_agent: switch(
                FOLLOW_AGENT,
                FOLLOW_AGENT_VARIABLE,
                saved.follow_agent,
                self.configured.follow_agent,
            )?,
            follow_rewind: switch(
                FOLLOW_REWIND,
                FOLLOW_REWIND_VARIABLE,
                saved.follow_rewind,
                self.configured.follow_rewind,
            )?,
            workspace,
            problem,
        })
    }

    pub fn write(&self, chat: &Chat, switch: &Switch) -> Result<()> {
        let (key, value) = match switch {
            Switch::AutoCheckpoint(on) => (AUTO_CHECKPOINT, on.map(Value::from)),
            Switch::FollowAgent(on) => (FOLLOW_AGENT, on.map(Value::from)),
            Switch::FollowRewind(on) => (FOLLOW_REWIND, on.map(Value::from)),
            Switch::Workspace(folder) => (WORKSPACE, folder.clone().map(Value::from)),
        };
        if self.host == Host::Hermes {
            let value = value.map(|value| value.to_string());
            return edit_yaml(&self.path, |yaml| yaml.set(&["plugins", PLUGIN_ID, key], value.as_deref()));
        }
        edit_file(&self.path, |text| {
            let mut state = parse_json(&text)?;
            let spelling = |key: &str| state.keys().find(|k| k.eq_ignore_ascii_case(key)).map_or(key, |k| k).to_owned();
            let (map, key) = if key == WORKSPACE {
                let agents = state.entry(spelling(WORKSPACES)).or_insert_with(|| Map::new().into()).as_object_mut();
                let agent = chat.agent.as_deref().unwrap_or(DEFAULT_AGENT).to_owned();
                (agents.ok_or_else(|| format!("{WORKSPACES} must be an object"))?, agent)
            } else {
                let key = spelling(key);
                (&mut state, key)
            };
            match value {
                Some(value) => map.insert(key, value),
                None => map.shift_remove(&key),
            };
            Ok(format!("{:#}\n", Value::from(state)))
        })
    }

    /// A folder as a person writes it: `~` expands, and a relative path starts from `base`.
    pub fn folder(&self, text: &str, base: &Path) -> Result<PathBuf> {
        let path = expand_home(Path::new(text.trim()), self.user_dir.as_deref());
        if path.to_string_lossy().starts_with('~') || text.contains("${") {
            return Err(ErrorCode::Invalid.error(format!("cannot expand the workspace {text:?}; give its full path")));
        }
        Ok(base.join(path).components().collect())
    }

    fn choose(&self, name: &'static str, saved: Option<String>, host: Option<String>) -> Option<(String, Source)> {
        let hermes = self.host == Host::Hermes;
        let layers = [
            (std::env::var(name).ok().filter(|_| hermes), Source::Variable(name)),
            (saved.map(|text| if hermes { expand_variables(&text) } else { text }), Source::File(self.path.clone())),
            (host, Source::HostConfig),
        ];
        layers.into_iter().find_map(|(text, source)| Some((text.filter(|text| !text.trim().is_empty())?, source)))
    }

    fn saved(&mut self) -> Result<Saved> {
        let meta = fs::metadata(&self.path).ok();
        let stamp = meta.as_ref().map(|m| [m.ino().cast_signed(), m.size().cast_signed(), m.ctime(), m.ctime_nsec()]);
        if let Some((_, saved)) = self.cache.as_ref().filter(|cache| Some(cache.0) == stamp) {
            return Ok(saved.clone());
        }
        let text = read_text(&self.path)?;
        let saved = if self.host == Host::Hermes { Saved::from_yaml(text) } else { Saved::from_json(&text) };
        let saved = saved.map_err(|cause| invalid_file(&self.path, cause))?;
        let fresh = meta.and_then(|meta| SystemTime::now().duration_since(meta.modified().ok()?).ok());
        self.cache = stamp.filter(|_| fresh.is_some_and(|age| age > SETTLED)).map(|stamp| (stamp, saved.clone()));
        Ok(saved)
    }
}

impl Saved {
    fn from_yaml(text: String) -> Result<Self, String> {
        let yaml = Yaml::parse_section(text, "plugins")?;
        let read = |key| yaml.scalar(&["plugins", PLUGIN_ID, key]).map(|text| text.map(str::to_owned));
        Ok(Self {
            auto_checkpoint: read(AUTO_CHECKPOINT)?,
            follow_agent: read(FOLLOW_AGENT)?,
            follow_rewind: read(FOLLOW_REWIND)?,
            workspace: read(WORKSPACE)?,
            agents: Map::new(),
        })
    }

    fn from_json(text: &str) -> Result<Self, String> {
        let mut saved = Self::default();
        for (key, value) in parse_json(text)? {
            let is = |name: &str| key.trim().eq_ignore_ascii_case(name);
            match value {
                Value::Null => {}
                Value::String(text) if is(AUTO_CHECKPOINT) => saved.auto_checkpoint = Some(text),
                other if is(AUTO_CHECKPOINT) => saved.auto_checkpoint = Some(other.to_string()),
                Value::String(text) if is(FOLLOW_AGENT) => saved.follow_agent = Some(text),
                other if is(FOLLOW_AGENT) => saved.follow_agent = Some(other.to_string()),
                Value::String(text) if is(FOLLOW_REWIND) => saved.follow_rewind = Some(text),
                other if is(FOLLOW_REWIND) => saved.follow_rewind = Some(other.to_string()),
                Value::String(text) if is(WORKSPACE) => saved.workspace = Some(text),
                Value::Object(agents) if is(WORKSPACES) && agents.values().all(Value::is_string) => {
                    saved.agents = agents
                }
                _ if is(WORKSPACE) => return Err(format!("{WORKSPACE} must be a path")),
                _ if is(WORKSPACES) => return Err(format!("{WORKSPACES} must give a path for each agent's id")),
                _ => {}
            }
        }
        Ok(saved)
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "the environment variable {name}"),
            Self::File(path) => path.display().fmt(f),
            Self::HostConfig => f.write_str("the plugin's entry in OpenClaw's config"),
            Self::Default => f.write_str("the default"),
        }
    }
}

pub(crate) fn parse_switch(text: &str) -> Result<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(ErrorCode::Invalid.error(format!("{text:?} is neither true nor false"))),
    }
}

/// Replaces `${NAME}` as Hermes does in its config: one that is not set stays as written.
fn expand_variables(text: &str) -> String {
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| {
        let known = part.split_once('}').and_then(|(name, rest)| Some(std::env::var(name).ok()? + rest));
        done + &known.unwrap_or_else(|| format!("${{{part}"))
    })
}

fn parse_json(text: &str) -> Result<Map<String, Value>, String> {
    let value =
        jsonc_parser::parse_to_serde_value::<Option<_>>(text.trim_start_matches('\u{feff}'), &Default::default());
    value.map(Option::unwrap_or_default).map_err(|cause| cause.to_string())
}
