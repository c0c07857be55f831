//! Where OpenClaw keeps an agent's sessions, and which stored key a caller's key stands for.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stamp::{Watched, optional, read_file};
use crate::api::error::Result;
use crate::history::json::decode;

const DATABASE: &str = "openclaw-agent.sqlite";

/// One installation of OpenClaw.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(in crate::history) struct Site {
    pub state_dir: PathBuf,
    /// Overrides `session.store` of `openclaw.json`.
    pub session_store: Option<String>,
    /// What `~` stands for.
    pub user_dir: Option<PathBuf>,
    pub cache_dir: PathBuf,
}

/// Everywhere that one agent's chats may be.
pub(in crate::history) struct Places {
    pub agent: String,
    /// Each `sessions.json`, whether or not it exists. Transcripts lie beside it.
    pub stores: Vec<PathBuf>,
    pub databases: Vec<PathBuf>,
}

/// What matters here of `openclaw.json`.
#[derive(Default)]
struct Config {
    store: Option<String>,
    main_key: Option<String>,
    default_agent: Option<String>,
    problem: Option<String>,
}

impl Config {
    fn load(path: &Path) -> Result<Self> {
        let bytes = read_file(path)?;
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let config: Value = match json5::from_str(&decode(&bytes)) {
            Ok(config) => config,
            Err(cause) => {
                let problem =
                    format!("{} does not parse ({cause}), so a moved session store is not read", path.display());
                return Ok(Self { problem: Some(problem), ..Self::default() });
            }
        };
        let text = |value: &Value| value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        let listed = config["agents"]["list"].as_array().into_iter().flatten().map(|agent| (text(&agent["id"]), agent));
        let named = config["agents"]["entries"].as_object().into_iter().flatten();
        let agents: Vec<_> = listed.chain(named.map(|(id, agent)| (Some(id.clone()), agent))).collect();
        let default = agents.iter().find(|agent| agent.1["default"] == true).or(agents.first());
        Ok(Self {
            store: text(&config["session"]["store"]),
            main_key: text(&config["session"]["mainKey"]).map(|key| key.to_lowercase()),
            default_agent: default.and_then(|agent| agent.0.as_deref()).map(str::to_lowercase),
            problem: None,
        })
    }
}

pub(in crate::history) struct Layout {
    pub site: Site,
    config: Watched<Config>,
}

impl Layout {
    pub fn new(site: Site) -> Self {
        Self { site, config: Watched::default() }
    }

    pub fn refresh(&mut self) -> Result<()> {
        let path = self.site.state_dir.join("openclaw.json");
        self.config.refresh(&path, || Config::load(&path)).map(drop)
    }

    pub fn problem(&self) -> Option<String> {
        self.config.value.problem.clone()
    }

    fn default_agent(&self) -> &str {
        self.config.value.default_agent.as_deref().unwrap_or("main")
    }

    /// The keys under which a chat may be stored, in lower case: as given, then as the host would complete it.
    pub fn spellings(&self, key: &str) -> Vec<String> {
        let key = fold(key);
        let (agent, rest) = split(&key).unwrap_or((self.default_agent(), &key));
        let rest = self.config.value.main_key.as_deref().filter(|_| rest == "main").unwrap_or(rest);
        let full = format!("agent:{agent}:{rest}");
        if full == key { vec![key] } else { vec![key, full] }
    }

    pub fn places_of_key(&self, key: &str) -> Places {
        self.places(split(&fold(key)).map(|parts| parts.0))
    }

    /// An id that the host would not make has no places, so a key can never name a path.
    pub fn places(&self, agent: Option<&str>) -> Places {
        let agent = fold(agent.unwrap_or(self.default_agent()));
        let (mut stores, mut databases) = (Vec::new(), Vec::new());
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if (1..=64).contains(&agent.len()) && agent.bytes().all(is_plain) {
            let usual = self.site.state_dir.join("agents").join(&agent).join("sessions/sessions.json");
            let before_agents =
                (agent == self.default_agent()).then(|| self.site.state_dir.join("sessions/sessions.json"));
            stores.extend(self.moved_store(&agent).filter(|moved| *moved != usual));
            stores.push(usual);
            databases.extend(stores.iter().flat_map(|store| databases_of(store, &agent)));
            stores.extend(before_agents);
        }
        Places { agent, stores, databases }
    }

    fn moved_store(&self, agent: &str) -> Option<PathBuf> {
        let store = self.site.session_store.as_ref().or(self.config.value.store.as_ref())?.replace("{agentId}", agent);
        Some(self.site.state_dir.join(crate::config::expand_home(store.as_ref(), self.site.user_dir.as_deref())))
    }

    /// The agents that have a folder, and the default one.
    pub fn agents(&self) -> Result<Vec<String>> {
        let folder = self.site.state_dir.join("agents");
        let entries = optional(fs::read_dir(&folder), &folder)?.into_iter().flatten().flatten();
        let mut agents: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        agents.push(self.default_agent().to_owned());
        agents.sort();
        agents.dedup();
        Ok(agents)
    }
}

/// A key as it is compared.
pub(in crate::history) fn fold(key: &str) -> String {
    key.trim().to_lowercase()
}

/// The agent and the rest of `agent:<id>:<rest>`.
pub(in crate::history) fn split(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix("agent:")?.split_once(':')
}

/// The databases that hosts from 2026.8 keep in place of a `sessions.json`.
fn databases_of(store: &Path, agent: &str) -> Vec<PathBuf> {
    if is_database(store) {
        return vec![store.into()];
    }
    let in_agents = store.ancestors().nth(3).is_some_and(|folder| folder.ends_with("agents"));
    if let Some(agent_dir) = store.ancestors().nth(2).filter(|_| in_agents && store.ends_with("sessions/sessions.json"))
    {
        return vec![agent_dir.join("agent").join(DATABASE)];
    }
    let shared =
        if store.ends_with("sessions.json") { store.with_file_name(DATABASE) } else { store.with_extension("sqlite") };
    vec![shared.with_extension(format!("{agent}.sqlite")), shared]
}

/// The folder of a database's archive files.
pub(super) fn archive_folder(database: &Path) -> PathBuf {
    let folder = database.parent().unwrap_or(database);
    if folder.ends_with("agent") { folder.with_file_name("sessions") } else { folder.into() }
}

/// `session.store` may name the database itself.
pub(super) fn is_database(store: &Path) -> bool {
    store.extension().is_some_and(|extension| extension == "sqlite")
}
