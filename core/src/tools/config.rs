//! The config tool. Four keys go to the host's side, and three to the workspace's `config.toml`.

use super::text::Lines;
use super::{Answer, Request};
use crate::api::error::{Context, ErrorCode, Result};
use crate::api::tools::CONFIG_KEYS;
use crate::config::{Setting, Settings, parse_size, rule_changes};
use crate::hosts::settings::{AUTO_CHECKPOINT, FOLLOW_AGENT, FOLLOW_REWIND, Source, Switch, WORKSPACE, parse_switch};
use crate::wording::size;

const UNSET: &str = "unset";
const MAX_NUM: &str = CONFIG_KEYS[4];
const MAX_DURATION: &str = CONFIG_KEYS[5];
const MAX_SIZE: &str = CONFIG_KEYS[6];

impl Request {
    pub(super) fn config(&self) -> Result<Answer> {
        let [action, key, value] = ["action", "key", "value"].map(|name| self.arguments.text(name));
        let lines = match (action, key, value.map(str::trim)) {
            (Some("view"), ..) | (None, _, None) => self.view()?,
            (_, Some(key), Some(value)) => {
                let value = Some(value).filter(|value| !value.eq_ignore_ascii_case(UNSET));
                if [AUTO_CHECKPOINT, FOLLOW_AGENT, FOLLOW_REWIND, WORKSPACE].contains(&key) {
                    self.switch(key, value)?
                } else {
                    self.limit(key, value)?
                }
            }
            _ => {
                let cause = format!("an update needs both key ({}) and value", CONFIG_KEYS.join(", "));
                return Err(ErrorCode::Invalid.error(cause));
            }
        };
        Ok(lines.into())
    }

    fn view(&self) -> Result<Lines> {
        let (mut lines, (on, source)) = (self.lines(), &self.switches.auto_checkpoint);
        lines.say(format!("{AUTO_CHECKPOINT}: {on} (from {source})"));
        lines.say(format!("{FOLLOW_AGENT}: {} (from {})", self.switches.follow_agent.0, self.switches.follow_agent.1));
        lines.say(format!(
            "{FOLLOW_REWIND}: {} (from {})",
            self.switches.follow_rewind.0, self.switches.follow_rewind.1
        ));
        lines.say(match &self.switches.workspace.1 {
            _ if !self.is_own => format!("{WORKSPACE}: {} (named in this call)", self.folder.display()),
            Source::Default => format!("{WORKSPACE}: {} (the agent's own folder)", self.folder.display()),
            source => format!("{WORKSPACE}: {} (from {source})", self.folder.display()),
        });
        self.switches
            .problem
            .iter()
            .for_each(|problem| lines.say(format!("Warning: these are from its last sound state: {problem}")));
        let settings = match self.workspace() {
            Ok(workspace) => workspace.settings()?,
            Err(error) if self.is_own => {
                lines.say(format!("Warning: this workspace cannot be used: {error}"));
                self.agent.0.options.clone()?.home.settings()?
            }
            Err(error) => return Err(error),
        };
        [MAX_NUM, MAX_DURATION, MAX_SIZE].iter().for_each(|key| lines.say(format!("{key}: {}", shown(key, &settings))));
        lines.say(cleanup_line(&settings));
        Ok(lines)
    }

    fn limit(&self, key: &str, value: Option<&str>) -> Result<Lines> {
        let count = |text: &str| {
            let advice = "write a whole number above 0, or unset";
            let invalid = || ErrorCode::Invalid.error(format!("{text:?} is not a count; {advice}"));
            text.parse().ok().filter(|&count: &u64| count > 0 && i64::try_from(count).is_ok()).ok_or_else(invalid)
        };
        let change = match key {
            MAX_NUM => Setting::MaxSnapshots(value.map(count).transpose()?),
            MAX_DURATION => Setting::MaxAge(value.map(str::parse).transpose()?),
            _ => Setting::MaxStoreSize(value.map(parse_size).transpose()?),
        };
        let workspace = self.workspace()?;
        let changes = workspace.with_session(move |session| {
            rule_changes(&session.place.options.home, &session.place.config_file(), change)
        })?;
        let (settings, mut lines) = (workspace.configure(&changes)?, self.lines());
        let now = shown(key, &settings);
        let wider = if value.is_none() && now != UNSET { " (the default, or the user's global setting)" } else { "" };
        lines.say(format!("Updated for {}. {key}: {now}{wider}", workspace.path().display()));
        if key != MAX_SIZE {
            lines.say(cleanup_line(&settings));
        }
        Ok(lines)
    }

    fn switch(&self, key: &str, value: Option<&str>) -> Result<Lines> {
        let (chat, file) = (&self.who.chat, self.agent.switch_file().path().to_owned());
        let refusal = match self {
            _ if chat.sandboxed => Some(format!("this chat is sandboxed, and {key} reaches beyond its own workspace")),
            Self { is_own: false, .. } => Some(format!("{key} is not a setting of one workspace; leave workspace out")),
            _ if self.access.managed => Some(format!(
                "this Hermes is managed by a package manager, so {} cannot be changed here; set plugins.ws-ckpt.{key} \
                 in the managed configuration",
                file.display()
            )),
            _ => None,
        };
        if let Some(why) = refusal {
            return Err(ErrorCode::Refused.error(format!("nothing was changed: {why}")));
        }
        let switch = match key {
            AUTO_CHECKPOINT => Switch::AutoCheckpoint(value.map(parse_switch).transpose()?),
            FOLLOW_AGENT => Switch::FollowAgent(value.map(parse_switch).transpose()?),
            FOLLOW_REWIND => Switch::FollowRewind(value.map(parse_switch).transpose()?),
            _ => Switch::Workspace(value.map(|text| self.new_workspace(text)).transpose()?),
        };
        self.agent.switch_file().write(chat, &switch)?;
        let (now, mut lines) = (self.agent.switches(chat)?, self.lines());
        let (shown, source) = match key {
            AUTO_CHECKPOINT => (now.auto_checkpoint.0.to_string(), &now.auto_checkpoint.1),
            FOLLOW_AGENT => (now.follow_agent.0.to_string(), &now.follow_agent.1),
            FOLLOW_REWIND => (now.follow_rewind.0.to_string(), &now.follow_rewind.1),
            _ => (now.workspace.0.display().to_string(), &now.workspace.1),
        };
        lines.say(match source {
            Source::Variable(_) => format!(
                "Wrote {key} to {}, but {source} overrides it until that is unset. In force: {key}: {shown}",
                file.display()
            ),
            _ => format!("Updated. {key}: {shown}"),
        });
        let is_same_place = now.workspace.0 == self.switches.workspace.0;
        if now.auto_checkpoint.0 && !(self.switches.auto_checkpoint.0 && is_same_place) {
            let saving = self.agent.switch_on(&self.agent.own_workspace(chat, &now, true)?, &self.who);
            // A new workspace may be large, and the next tool call waits for it anyway.
            if is_same_place {
                let saved = saving.wait().map(|()| "The present state is saved, and each turn will be.".to_owned());
                self.agent.take_notice(&chat.session).into_iter().chain(saved.ok()).for_each(|line| lines.say(line));
            }
        }
        Ok(lines)
    }

    /// Creates the folder, checks that it can be a workspace, and returns its full path.
    fn new_workspace(&self, text: &str) -> Result<String> {
        let folder = self.agent.switch_file().folder(text, &self.who.chat.workspace)?;
        match self.agent.workspace(&folder, false) {
            Err(error) if error.code() != ErrorCode::NotFound => return Err(error),
            _ => std::fs::create_dir_all(&folder).context(|| format!("create {}", folder.display()))?,
        }
        Ok(folder.to_string_lossy().into_owned())
    }
}

fn shown(key: &str, settings: &Settings) -> String {
    let value = match key {
        MAX_NUM => settings.max_snapshots.map(|count| count.to_string()),
        MAX_DURATION => settings.max_age.map(|age| age.to_string()),
        _ => Some(size(settings.max_store_size)),
    };
    value.unwrap_or_else(|| UNSET.into())
}

fn cleanup_line(settings: &Settings) -> String {
    if !settings.auto_cleanup {
        return "Automatic cleanup is off.".into();
    }
    let by_count = settings.max_snapshots.map(|count| format!("beyond the newest {count}"));
    let rules = Vec::from_iter(by_count.into_iter().chain(settings.max_age.map(|age| format!("older than {age}"))));
    format!("Automatic cleanup is on: each new snapshot deletes the unpinned ones {}.", rules.join(", and those "))
}
