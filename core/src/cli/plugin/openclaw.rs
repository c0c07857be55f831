//! The set-up for OpenClaw. Its own command installs the package, and drops the config's comments as it does, so what
//! it changed is then made again in the user's text.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::packages::{self, VERSION};
use super::{Outcome, Wanted, jsonc, on_path, run};
use crate::agent::PLUGIN_ID;
use crate::api::error::Context;
use crate::config::host_file::{edit_file, invalid_file, read_text};
use crate::config::{folder_variable, openclaw_state_dir};
use crate::hosts::settings::WORKSPACE;
use crate::{ErrorCode, Result};

const PACKAGE: &str = "ws-ckpt-openclaw";
pub(in crate::cli) const MANIFEST: &str = "openclaw.plugin.json";
/// Earlier releases refuse to start with `hooks.allowConversationAccess` in their config.
const FIRST_WITH_HOOK_POLICY: (u32, u32) = (2026, 5);
pub(in crate::cli) const INCLUDE: &str = "$include";

struct Host {
    folder: PathBuf,
    config: PathBuf,
    /// The config as the user wrote it.
    text: String,
}

pub(super) fn install(wanted: &Wanted, outcome: &mut Outcome) -> Result<()> {
    let (command, host) = (command()?, Host::find()?);
    let tarball = packages::find(wanted.from.as_deref(), &format!("{PACKAGE}-{VERSION}"), ".tgz")?.pop();
    let from_npm = || packages::own_node_modules().map(|all| all.join(PACKAGE)).filter(|f| f.join(MANIFEST).is_file());
    let has_hook_policy = has_hook_policy(&command)?;
    let installed = match tarball.or_else(from_npm) {
        Some(package) => host.install(&command, &package),
        None if host.folder.join(MANIFEST).is_file() => Ok(()),
        None => Err(ErrorCode::NotFound.error(format!("{PACKAGE}-{VERSION}.tgz was not found; name it with --from"))),
    };
    let config = host.edit(|config| {
        if installed.is_ok() {
            enable(config, wanted, has_hook_policy, &mut outcome.warnings);
        }
    })?;
    installed?;
    let (folder, file) = (host.folder.display(), host.config.display());
    outcome.notes.push(format!("The plugin is in {folder}, and enabled in {file}."));
    if has_hook_policy {
        outcome.notes.push("It may read conversations (hooks.allowConversationAccess), to name each snapshot.".into());
    }
    if wanted.workspace.is_some() {
        outcome.notes.push("-w applies to each agent that is not sandboxed and has set no workspace by tool.".into());
    }
    if config["agents"]["defaults"]["sandbox"]["mode"].as_str().is_some_and(|mode| mode != "off") {
        outcome.warnings.push("Sandboxed chats see the tools only if tools.sandbox.tools allows ws-ckpt.".into());
    }
    outcome.config = host.config;
    Ok(())
}

pub(super) fn uninstall(outcome: &mut Outcome) -> Result<()> {
    let host = Host::find()?;
    if host.folder.join(MANIFEST).is_file() {
        // It refuses a folder that it did not install itself, such as the one that `make install-plugins` unpacks.
        let _ = command().and_then(|command| run(&command, ["plugins", "uninstall", PLUGIN_ID, "--force"]));
    }
    if host.config.exists() {
        host.edit(disable)?;
    }
    if host.folder.join(MANIFEST).is_file() {
        fs::remove_dir_all(&host.folder).context(|| format!("remove {}", host.folder.display()))?;
    }
    outcome.notes.push(format!("The plugin is neither in {} nor in its config.", host.folder.display()));
    outcome.config = host.config;
    Ok(())
}

fn command() -> Result<PathBuf> {
    on_path("openclaw").ok_or_else(|| ErrorCode::NotFound.error("no `openclaw` is on PATH; install OpenClaw first"))
}

pub(in crate::cli) fn config_file(state: &Path) -> PathBuf {
    folder_variable("OPENCLAW_CONFIG_PATH").unwrap_or_else(|| state.join("openclaw.json"))
}

fn has_hook_policy(command: &Path) -> Result<bool> {
    Ok(release(&run(command, ["--version"])?).is_none_or(|found| found >= FIRST_WITH_HOOK_POLICY))
}

/// The year and month in what `openclaw --version` prints.
fn release(printed: &str) -> Option<(u32, u32)> {
    printed.split_whitespace().find_map(|word| {
        let mut numbers = word.trim_start_matches('v').split('.').map(str::parse);
        numbers.next()?.ok().zip(numbers.next()?.ok())
    })
}

impl Host {
    fn find() -> Result<Self> {
        let state = openclaw_state_dir()?;
        let config = config_file(&state);
        let text = read_text(&config)?;
        jsonc::parse(&text).map_err(|cause| invalid_file(&config, cause))?;
        Ok(Self { folder: state.join("extensions").join(PLUGIN_ID), config, text })
    }

    fn install(&self, command: &Path, package: &Path) -> Result<()> {
        let help = run(command, ["plugins", "install", "--help"])?;
        let flags: Vec<_> = ["--force", "--accept-capabilities"].into_iter().filter(|f| help.contains(f)).collect();
        let args = ["plugins".as_ref(), "install".as_ref(), package.as_os_str()].into_iter();
        let install = || run(command, args.chain(flags.iter().map(OsStr::new))).map(drop);
        if flags.contains(&"--force") || !self.folder.exists() {
            return install();
        }
        // An old release replaces nothing. Under another name the plugin is still found, so the config stays valid.
        let (aside, moving) =
            (self.folder.with_file_name("ws-ckpt-previous"), || format!("move {}", self.folder.display()));
        fs::rename(&self.folder, &aside).context(moving)?;
        match install() {
            Ok(()) => fs::remove_dir_all(&aside).context(moving),
            Err(error) => fs::rename(&aside, &self.folder).context(moving).and(Err(error)),
        }
    }

    /// Writes the config as it now stands, after `change`, into the text that the user had. Returns its value.
    fn edit(&self, change: impl FnOnce(&mut Value)) -> Result<Value> {
        let mut config = Value::Null;
        edit_file(&self.config, |now| {
            config = jsonc::parse(&now)?;
            change(&mut config);
            if config == jsonc::parse(&self.text)? {
                Ok(self.text.clone())
            } else {
                jsonc::patched(&self.text, &config)
            }
        })?;
        Ok(config)
    }
}

fn enable(config: &mut Value, wanted: &Wanted, has_hook_policy: bool, warnings: &mut Vec<String>) {
    let mut changes = vec![(vec!["plugins", "entries", PLUGIN_ID, "enabled"], json!(true))];
    if has_hook_policy {
        changes.push((vec!["plugins", "entries", PLUGIN_ID, "hooks", "allowConversationAccess"], json!(true)));
    }
    if let Some(folder) = &wanted.workspace {
        changes.push((vec!["plugins", "entries", PLUGIN_ID, "config", WORKSPACE], json!(folder)));
    }
    // An empty allow list allows everything, and a config may not have both lists of tools.
    let is_limited = |section: &str| config[section]["allow"].as_array().is_some_and(|ids| !ids.is_empty());
    let has_profile = config["tools"]["profile"].as_str().is_some_and(|profile| profile != "full");
    let lists = [
        is_limited("plugins").then_some(["plugins", "allow"]),
        is_limited("tools").then_some(["tools", "allow"]).or(has_profile.then_some(["tools", "alsoAllow"])),
    ];
    for path in lists.into_iter().flatten() {
        let mut ids = config[path[0]][path[1]].as_array().cloned().unwrap_or_default();
        ids.extend((!ids.iter().any(|id| id == PLUGIN_ID)).then(|| json!(PLUGIN_ID)));
        changes.push((path.into(), ids.into()));
    }
    for (path, value) in changes {
        let slot = path.iter().try_fold(&mut *config, |node, key| {
            *node = if node.is_null() { json!({}) } else { node.take() };
            let members = node.as_object_mut().filter(|members| *key == path[0] || !members.contains_key(INCLUDE))?;
            Some(members.entry(*key).or_insert(Value::Null))
        });
        match slot {
            Some(slot) => *slot = value,
            None => warnings.push(format!("{} is in an included file; set it to {value} there.", path.join("."))),
        }
    }
    let is_denied = config["plugins"]["deny"].as_array().is_some_and(|ids| ids.iter().any(|id| id == PLUGIN_ID));
    if is_denied || config["plugins"]["enabled"] == false {
        warnings.push("plugins.enabled or plugins.deny keeps the plugin from loading; change that to use it.".into());
    }
}

fn disable(config: &mut Value) {
    for map in ["/plugins/entries", "/plugins/installs"] {
        config.pointer_mut(map).and_then(Value::as_object_mut).and_then(|members| members.shift_remove(PLUGIN_ID));
    }
    for list in ["/plugins/allow", "/tools/allow", "/tools/alsoAllow"] {
        // Emptying `tools.allow` would allow every tool.
        let ids = config.pointer_mut(list).and_then(Value::as_array_mut);
        ids.filter(|ids| list != "/tools/allow" || ids.len() > 1)
            .into_iter()
            .for_each(|ids| ids.retain(|id| id != PLUGIN_ID));
    }
}
