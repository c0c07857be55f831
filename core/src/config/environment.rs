//! Folders and switches that the environment names.

use std::path::{Path, PathBuf};

use crate::api::error::{ErrorCode, Result};

/// Replaces a leading `~`, if there is a home directory.
pub(crate) fn expand_home(path: &Path, user_dir: Option<&Path>) -> PathBuf {
    path.strip_prefix("~").ok().zip(user_dir).map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

pub(crate) fn folder_variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(expand_home(value.as_ref(), std::env::home_dir().as_deref()))
}

/// The state folder that an OpenClaw started in this environment uses.
pub(crate) fn openclaw_state_dir() -> Result<PathBuf> {
    let profile = std::env::var("OPENCLAW_PROFILE").ok().filter(|name| !["", "default"].contains(&name.trim()));
    let name = profile.map_or(".openclaw".into(), |profile| format!(".openclaw-{}", profile.trim()));
    folder_variable("OPENCLAW_STATE_DIR")
        .or_else(|| Some(folder_variable("OPENCLAW_HOME").or_else(std::env::home_dir)?.join(name)))
        .ok_or_else(|| ErrorCode::Invalid.error("there is no home directory; set HOME"))
}

/// Whether to work as on systems with neither inotify nor private descriptor tables.
pub(crate) fn is_portable_forced() -> bool {
    std::env::var_os("WS_CKPT_PORTABLE").is_some_and(|value| value == "1")
}
