//! What in a Hermes profile keeps the plugin from loading, hides its tools or leaves work unsaved.

use std::path::Path;

use super::{Check, Examination, Level};
use crate::Result;
use crate::agent::{Configured, Host, PLUGIN_ID};
use crate::cli::plugin::hermes::{DISABLED, ENABLED, hermes_python, home};
use crate::cli::plugin::{VERSION, on_path, run};
use crate::config::host_file::{invalid_file, read_text};
use crate::config::yaml::Yaml;
use crate::hosts::settings::parse_switch;
use crate::wording::shell_word;

/// Loads the plugin, with its native module, as Hermes would. Its arguments go in front of the module path.
const LOADED_VERSION: &str = "\
import sys, importlib.metadata as m
sys.path[:0] = sys.argv[1:]
from ws_ckpt_hermes import register
print(m.version('ws-ckpt-hermes'))";

pub(super) fn examine() -> Result<Option<Examination>> {
    let home = home()?;
    let config = home.join("config.yaml");
    if on_path("hermes").is_none() && !config.exists() {
        return Ok(None);
    }
    let mut found = Examination::new(Host::Hermes, &home);
    check_installed(&mut found, &home);
    let checked = read_text(&config).and_then(|text| {
        Yaml::parse(text).and_then(|yaml| check_config(&mut found, &yaml)).map_err(|cause| invalid_file(&config, cause))
    });
    match checked {
        Ok(()) => {
            found.check_switches(&home, Configured::default(), &home)?;
            found.otherwise(Check::Settings, "No setting leaves work unprotected.");
        }
        Err(error) => found.unreadable(Check::Config, &error, &config),
    }
    Ok(Some(found))
}

fn check_installed(found: &mut Examination, home: &Path) {
    let python = hermes_python(home).unwrap_or_else(|| "python3".into());
    let version = |folder: Option<&Path>| {
        run(&python, ["-P", "-B", "-c", LOADED_VERSION].map(Path::new).into_iter().chain(folder)).ok()
    };
    // Hermes lets a package from pip take the place of a folder of the same name.
    match version(None) {
        Some(from_pip) => {
            let python = shell_word(&python.to_string_lossy());
            found.check_version(Some(from_pip), Some(format!("{python} -m pip install ws-ckpt-hermes=={VERSION}")));
        }
        None => found.check_version(version(Some(&home.join("plugins").join(PLUGIN_ID).join("lib"))), None),
    }
}

fn check_config(found: &mut Examination, yaml: &Yaml) -> Result<(), String> {
    if !yaml.is_listed(ENABLED, PLUGIN_ID)? || yaml.is_listed(DISABLED, PLUGIN_ID)? {
        found.fault(Check::Enabled, "The plugin is not enabled.", found.own_command("install"));
    }
    found.otherwise(Check::Enabled, "It is enabled.");

    let enable = format!("hermes tools enable {PLUGIN_ID}");
    if yaml.is_listed(&["agent", "disabled_toolsets"], PLUGIN_ID)? {
        found.fault(Check::Tools, "agent.disabled_toolsets hides its tools, so no chat can undo.", &enable);
    }
    // A toolset that `hermes tools` has seen, and that a platform's list lacks, was switched off there.
    for platform in yaml.keys(&["known_plugin_toolsets"])? {
        let lists = |table| yaml.is_listed(&[table, platform], PLUGIN_ID);
        if lists("known_plugin_toolsets")? && !lists("platform_toolsets")? {
            let level = if platform == "cli" { Level::Fault } else { Level::Note };
            let mend = format!("{enable} --platform {}", shell_word(platform));
            found.find(Check::Tools, level, format!("Its tools are switched off for the platform {platform}."), mend);
        }
    }
    found.otherwise(Check::Tools, "Its tools are visible.");

    let backend = yaml.scalar(&["terminal", "backend"])?.or(yaml.scalar(&["terminal", "env_type"])?);
    let is_mounted = yaml.scalar(&["terminal", "docker_mount_cwd_to_workspace"])?;
    match backend.map_or("local".to_owned(), str::to_lowercase).as_str() {
        "local" => {}
        "docker" if is_mounted.is_some_and(|text| parse_switch(text).unwrap_or(false)) => {}
        "docker" => found.fault(
            Check::Settings,
            "The docker backend keeps the agent's files in its container, where they are not saved.",
            "hermes config set terminal.docker_mount_cwd_to_workspace true",
        ),
        other => found.fault(
            Check::Settings,
            format!("The {other} backend keeps the agent's files elsewhere, where they are not saved."),
            "hermes config set terminal.backend local",
        ),
    }
    Ok(())
}
