//! What in OpenClaw's config keeps the plugin from loading, hides its tools or leaves work unsaved.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use serde_json::{Value, json};

use super::{Check, Examination, Level};
use crate::agent::{Configured, Host, PLUGIN_ID};
use crate::cli::plugin::openclaw::{INCLUDE, MANIFEST, config_file};
use crate::cli::plugin::{expand_home, jsonc, on_path};
use crate::config::host_file::{invalid_file, read_text};
use crate::config::openclaw_state_dir;
use crate::hosts::settings::{AUTO_CHECKPOINT, FOLLOW_AGENT, WORKSPACE};
use crate::wording::shell_word;
use crate::{ErrorCode, Result};

/// The names by which a tool policy can mean the tool that undoes.
const TOOL_NAMES: [&str; 3] = ["ws-ckpt-rollback", PLUGIN_ID, "group:plugins"];
/// The host's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;

pub(super) fn examine() -> Result<Option<Examination>> {
    let state = openclaw_state_dir()?;
    let file = config_file(&state);
    if on_path("openclaw").is_none() && !file.exists() {
        return Ok(None);
    }
    let mut found = Examination::new(Host::OpenClaw, &state);
    let config = match read_config(&file, 0) {
        Ok(config) => config,
        Err(error) => {
            found.unreadable(Check::Config, &error, &file);
            return Ok(Some(found));
        }
    };
    found.check_version(installed_version(&config, &state), None);
    check_enabled(&mut found, &config["plugins"]);
    check_agents(&mut found, &config);
    let own = &config["plugins"]["entries"][PLUGIN_ID]["config"];
    let configured = Configured {
        auto_checkpoint: own[AUTO_CHECKPOINT].as_bool(),
        follow_agent: own[FOLLOW_AGENT].as_bool(),
        workspace: own[WORKSPACE].as_str().map(str::to_owned),
        ..Configured::default()
    };
    found.check_switches(&state, configured, &state.join("workspace"))?;
    found.otherwise(Check::Settings, "No setting leaves work unprotected.");
    Ok(Some(found))
}

/// The config with the files that it includes.
fn read_config(file: &Path, depth: usize) -> Result<Value> {
    if depth > MAX_INCLUDE_DEPTH {
        return Err(ErrorCode::Invalid.error(format!("{} includes itself, or is included too deeply", file.display())));
    }
    let mut config = jsonc::parse(&read_text(file)?).map_err(|cause| invalid_file(file, cause))?;
    resolve_includes(&mut config, &|name| read_config(&file.with_file_name("").join(name), depth + 1))?;
    Ok(config)
}

fn resolve_includes(node: &mut Value, read: &dyn Fn(&str) -> Result<Value>) -> Result<()> {
    let Some(members) = node.as_object_mut() else { return Ok(()) };
    let included = members.shift_remove(INCLUDE).unwrap_or_default();
    members.values_mut().try_for_each(|member| resolve_includes(member, read))?;
    let mut whole = Value::Null;
    for name in included.as_str().into_iter().chain(texts(&included)) {
        merge(&mut whole, read(name)?);
    }
    if whole.is_null() || node.as_object().is_some_and(|members| !members.is_empty()) {
        merge(&mut whole, node.take());
    }
    *node = whole;
    Ok(())
}

fn merge(into: &mut Value, later: Value) {
    match (into, later) {
        (Value::Object(members), Value::Object(later)) => {
            later.into_iter().for_each(|(key, value)| merge(members.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(items), Value::Array(later)) => items.extend(later),
        (into, later) => *into = later,
    }
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// A folder that the config names comes before the usual one.
fn installed_version(config: &Value, state: &Path) -> Option<String> {
    let named = texts(&config["plugins"]["load"]["paths"]).map(|folder| expand_home(folder.as_ref()));
    let json = |file: PathBuf| jsonc::parse(&read_text(&file).ok()?).ok();
    let folder = named
        .chain([state.join("extensions").join(PLUGIN_ID)])
        .find(|folder| json(folder.join(MANIFEST)).is_some_and(|manifest| manifest["id"] == PLUGIN_ID))?;
    json(folder.join("package.json"))?["version"].as_str().map(str::to_owned)
}

fn set(path: &str, value: &Value) -> String {
    format!("openclaw config set {} {}", shell_word(path), shell_word(&value.to_string()))
}

fn with_us(list: &Value) -> Value {
    Value::from_iter(texts(list).chain([PLUGIN_ID]))
}

fn check_enabled(found: &mut Examination, plugins: &Value) {
    let lists_us = |list: &str| texts(&plugins[list]).any(|id| id == PLUGIN_ID);
    if plugins["enabled"] == false {
        found.fault(Check::Enabled, "plugins.enabled is false.", set("plugins.enabled", &json!(true)));
    }
    if lists_us("deny") {
        let others = Value::from_iter(texts(&plugins["deny"]).filter(|id| *id != PLUGIN_ID));
        found.fault(Check::Enabled, "plugins.deny names the plugin.", set("plugins.deny", &others));
    }
    if texts(&plugins["allow"]).next().is_some() && !lists_us("allow") {
        found.fault(
            Check::Enabled,
            "plugins.allow lacks the plugin.",
            set("plugins.allow", &with_us(&plugins["allow"])),
        );
    }
    if plugins["entries"][PLUGIN_ID]["enabled"] == false {
        found.fault(
            Check::Enabled,
            "The plugin is switched off.",
            set("plugins.entries.ws-ckpt.enabled", &json!(true)),
        );
    }
    found.otherwise(Check::Enabled, "It is enabled.");
}

fn means_us(pattern: &str) -> bool {
    let glob = GlobBuilder::new(pattern.trim()).case_insensitive(true).build();
    glob.is_ok_and(|glob| TOOL_NAMES.iter().any(|name| glob.compile_matcher().is_match(name)))
}

fn allows_us(list: &Value) -> bool {
    texts(list).any(means_us)
}

/// What holds for every agent is a fault. One agent's own limit is only noted.
fn check_agents(found: &mut Examination, config: &Value) {
    let (agents, global) = (&config["agents"], &config["tools"]);
    let by_id = agents["entries"].as_object().into_iter().flatten();
    let in_list = agents["list"].as_array().into_iter().flatten().enumerate();
    let own = by_id
        .map(|(id, agent)| (format!("agents.entries.{id}."), agent))
        .chain(in_list.map(|(index, agent)| (format!("agents.list[{index}]."), agent)));
    check_tools(found, Level::Fault, "", global, &Value::Null);
    check_place(found, Level::Fault, ("", global), ("agents.defaults.", &agents["defaults"]["sandbox"]), global);
    for (at, agent) in own {
        check_tools(found, Level::Note, &at, &agent["tools"], global);
        check_place(found, Level::Note, (&at, &agent["tools"]), (&at, &agent["sandbox"]), global);
    }
    found.otherwise(Check::Tools, "Its tools are visible.");
}

/// `at` is the config path of what holds `tools`.
fn check_tools(found: &mut Examination, level: Level, at: &str, tools: &Value, inherited: &Value) {
    let mut hidden = |by: &str, list: &str, mended: Value| {
        let message = format!("{at}tools.{by} hides its tools, so those chats cannot undo.");
        found.find(Check::Tools, level, message, set(&format!("{at}tools.{list}"), &mended));
    };
    if allows_us(&tools["deny"]) {
        hidden("deny", "deny", Value::from_iter(texts(&tools["deny"]).filter(|pattern| !means_us(pattern))));
    }
    let also = if tools["alsoAllow"].is_null() { &inherited["alsoAllow"] } else { &tools["alsoAllow"] };
    // A config may not have both `allow` and `alsoAllow` in one place.
    if texts(&tools["allow"]).next().is_some() {
        if !allows_us(&tools["allow"]) {
            hidden("allow", "allow", with_us(&tools["allow"]));
        }
    } else if tools["profile"].as_str().is_some_and(|profile| profile != "full") && !allows_us(also) {
        hidden("profile", "alsoAllow", with_us(also));
    }
}

/// Where commands run. Each part of the config comes with the path of what holds it.
fn check_place(
    found: &mut Examination,
    level: Level,
    (at, tools): (&str, &Value),
    (sandbox_at, sandbox): (&str, &Value),
    global: &Value,
) {
    if tools["exec"]["host"] == "node" {
        let message = format!("{at}tools.exec.host runs commands on another machine, where nothing is saved.");
        found.find(
            Check::Settings,
            level,
            message,
            format!("openclaw config unset {}", shell_word(&format!("{at}tools.exec.host"))),
        );
    }
    if sandbox["mode"].as_str().is_none_or(|mode| mode == "off") {
        return;
    }
    if let Some(backend) = sandbox["backend"].as_str().filter(|backend| !["docker", "podman"].contains(backend)) {
        let message = format!("The {backend} sandbox keeps its files elsewhere, where they are not saved.");
        found.find(Check::Settings, level, message, set(&format!("{sandbox_at}sandbox.backend"), &json!("docker")));
    }
    let own = &tools["sandbox"]["tools"];
    let policy = if own.is_null() { &global["sandbox"]["tools"] } else { own };
    let list = if policy["allow"].is_array() { "allow" } else { "alsoAllow" };
    // An empty `allow` allows every tool.
    if policy["allow"] != json!([]) && !allows_us(&policy[list]) {
        let message = format!("{at}tools.sandbox.tools hides its tools, so sandboxed chats cannot undo.");
        found.find(
            Check::Tools,
            level,
            message,
            set(&format!("{at}tools.sandbox.tools.{list}"), &with_us(&policy[list])),
        );
    }
}
