//! The set-up for Hermes: the plugin where its Python finds it, and its id in `plugins.enabled`.

use std::fs;
use std::path::{Path, PathBuf};

use super::packages::{self, VERSION};
use super::{Outcome, Wanted, on_path, run, user_dir};
use crate::agent::PLUGIN_ID;
use crate::api::error::Context;
use crate::config::folder_variable;
use crate::config::host_file::{edit_yaml, invalid_file, read_text};
use crate::config::yaml::Yaml;
use crate::hosts::settings::WORKSPACE;
use crate::{ErrorCode, Result};

pub(in crate::cli) const ENABLED: &[&str] = &["plugins", "enabled"];
pub(in crate::cli) const DISABLED: &[&str] = &["plugins", "disabled"];
const OWN_WORKSPACE: &[&str] = &["plugins", PLUGIN_ID, WORKSPACE];
const FOLDER_FILES: [(&str, &str); 2] = [
    ("__init__.py", include_str!("hermes_folder/__init__.py")),
    ("plugin.yaml", include_str!("hermes_folder/plugin.yaml")),
];
const HAS_HERMES: &str = "import hermes_constants";
const HAS_PLUGIN: &str =
    "import importlib.metadata as m; m.entry_points(group='hermes_agent.plugins')['ws-ckpt'].load().register";
/// Takes a folder and the wheels for it, and fails unless the plugin then loads.
const UNPACK: &str = "\
import sys, zipfile
for wheel in sys.argv[2:]: zipfile.ZipFile(wheel).extractall(sys.argv[1])
sys.path.insert(0, sys.argv[1])
import ws_ckpt_hermes";

pub(super) fn install(wanted: &Wanted, outcome: &mut Outcome) -> Result<()> {
    let home = home()?;
    let config = writable_config(&home)?;
    // Before anything is unpacked.
    Yaml::parse(read_text(&config)?).map_err(|cause| invalid_file(&config, cause))?;
    outcome.notes.push(provide(&home, wanted)?);
    edit_yaml(&config, |yaml| {
        yaml.set_listed(ENABLED, PLUGIN_ID, true)?;
        yaml.set_listed(DISABLED, PLUGIN_ID, false)?;
        let workspace = wanted.workspace.as_deref().map(|folder| serde_json::Value::from(folder).to_string());
        workspace.map_or(Ok(()), |folder| yaml.set(OWN_WORKSPACE, Some(&folder)))
    })?;
    outcome.notes.push(format!("It is enabled in {}.", config.display()));
    outcome.config = config;
    Ok(())
}

pub(super) fn uninstall(outcome: &mut Outcome) -> Result<()> {
    let home = home()?;
    outcome.config = writable_config(&home)?;
    if outcome.config.exists() {
        edit_yaml(&outcome.config, |yaml| yaml.set_listed(ENABLED, PLUGIN_ID, false))?;
    }
    remove_folder(&home.join("plugins").join(PLUGIN_ID))?;
    outcome.notes.push(format!("The plugin is not enabled in {}.", outcome.config.display()));
    Ok(())
}

/// The home of the active profile, as Hermes finds it.
pub(in crate::cli) fn home() -> Result<PathBuf> {
    let root = folder_variable("HERMES_HOME").map_or_else(|| user_dir().map(|dir| dir.join(".hermes")), Ok)?;
    Ok(match read_text(&root.join("active_profile"))?.trim() {
        "" | "default" => root,
        profile => root.join("profiles").join(profile),
    })
}

fn writable_config(home: &Path) -> Result<PathBuf> {
    if folder_variable("HERMES_MANAGED").is_some() || home.join(".managed").exists() {
        let cause = "this Hermes is managed by a package manager; change plugins.enabled in its managed configuration";
        return Err(ErrorCode::Refused.error(cause));
    }
    Ok(home.join("config.yaml"))
}

/// Makes sure that Hermes can load the plugin, and says from where.
fn provide(home: &Path, wanted: &Wanted) -> Result<String> {
    let (python, folder) = (hermes_python(home), home.join("plugins").join(PLUGIN_ID));
    if let Some(python) = python.as_ref().filter(|python| run(python, ["-P", "-c", HAS_PLUGIN]).is_ok()) {
        return Ok(format!("Hermes has the plugin from pip, in the environment of {}.", python.display()));
    }
    if python.is_none() && !home.is_dir() {
        let cause = format!("Hermes was not found: no `hermes` is on PATH, and there is no {}", home.display());
        return Err(ErrorCode::NotFound.error(format!("{cause}; install it, or set HERMES_HOME")));
    }
    let python = python.or_else(packages::own_python).unwrap_or_else(|| "python3".into());
    let find = |name| packages::find(wanted.from.as_deref(), &format!("{name}-{VERSION}-"), ".whl");
    match (find("ws_ckpt_hermes")?.first(), find("ws_ckpt")?) {
        (Some(plugin), cores) if !cores.is_empty() => unpack(&python, plugin, &cores, &folder)?,
        _ if folder.join("plugin.yaml").is_file() => {}
        _ => {
            return Err(ErrorCode::NotFound.error(
                "Hermes' Python lacks the plugin, and its wheels were not found; install ws-ckpt-hermes there with \
                 pip, or name the folder of the two wheels with --from",
            ));
        }
    }
    Ok(format!("The plugin is in {}.", folder.display()))
}

pub(in crate::cli) fn hermes_python(home: &Path) -> Option<PathBuf> {
    let command = on_path("hermes").and_then(|command| command.canonicalize().ok());
    let script = command.as_ref().and_then(|command| fs::read_to_string(command).ok()).unwrap_or_default();
    let shebang = script.lines().next().and_then(|line| line.strip_prefix("#!")).filter(|line| line.contains("python"));
    let candidates = [
        shebang.map(|line| line.trim().into()),
        command.map(|command| command.with_file_name("python")),
        packages::own_python(),
        // Where Hermes' own installer puts it, behind a shell script.
        Some(home.join("hermes-agent/venv/bin/python")),
    ];
    candidates.into_iter().flatten().find(|python: &PathBuf| run(python, ["-P", "-c", HAS_HERMES]).is_ok())
}

/// As a folder plugin, which needs no pip. `cores` may be wheels for several platforms.
fn unpack(python: &Path, plugin: &Path, cores: &[PathBuf], folder: &Path) -> Result<()> {
    let (plugins, writing) = (folder.parent().unwrap_or(folder), || format!("write {}", folder.display()));
    fs::create_dir_all(plugins).context(writing)?;
    let attempt = |core: &PathBuf| {
        let staged = tempfile::tempdir_in(plugins).context(writing)?;
        run(python, [Path::new("-I"), "-c".as_ref(), UNPACK.as_ref(), &staged.path().join("lib"), core, plugin])?;
        FOLDER_FILES.iter().try_for_each(|(name, text)| fs::write(staged.path().join(name), text)).context(writing)?;
        remove_folder(folder)?;
        fs::rename(staged.path(), folder).context(writing)
    };
    cores[1..].iter().fold(attempt(&cores[0]), |outcome, core| outcome.or_else(|_| attempt(core)))
}

fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => removed.context(|| format!("remove {}", folder.display())),
    }
}
