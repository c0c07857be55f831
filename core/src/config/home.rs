//! The folders that ws-ckpt uses. Only `from_env` reads the environment.

use std::fs::{DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::environment::{folder_variable, openclaw_state_dir};
use super::file::{Setting, Settings, update_settings};
use crate::api::error::{Context, ErrorCode, Result};
use crate::sys::Lock;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    /// Holds `stores/` and disposable caches.
    pub data_dir: PathBuf,
    /// The user's `config.toml`.
    pub config_file: PathBuf,
    /// System-wide defaults.
    pub system_config_file: Option<PathBuf>,
    /// The user's home directory, which is refused as a workspace.
    pub user_dir: Option<PathBuf>,
    /// Hosts' state folders, which snapshots leave out.
    pub host_state_dirs: Vec<PathBuf>,
}

impl Home {
    /// Everything under one folder, and nothing taken from the system.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let data_dir = folder.into();
        let config_file = data_dir.join("config.toml");
        Self { data_dir, config_file, system_config_file: None, user_dir: None, host_state_dirs: Vec::new() }
    }

    /// `WS_CKPT_HOME` if it is set, else the XDG folders.
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user_dir = std::env::home_dir().filter(|dir| dir.is_absolute());
        let in_user_dir = |name| user_dir.as_ref().map(|dir| dir.join(name));
        let xdg = |name, default| {
            let base = variable(name).filter(|dir| dir.is_absolute()).or_else(|| in_user_dir(default));
            base.map(|dir| dir.join("ws-ckpt"))
                .ok_or_else(|| ErrorCode::Invalid.error("there is no home directory; set WS_CKPT_HOME to a folder"))
        };
        let folders = match folder_variable("WS_CKPT_HOME") {
            Some(folder) => Self::at(std::path::absolute(folder).context(|| "resolve WS_CKPT_HOME")?),
            None => Self {
                config_file: xdg("XDG_CONFIG_HOME", ".config")?.join("config.toml"),
                ..Self::at(xdg("XDG_DATA_HOME", ".local/share")?)
            },
        };
        let hosts = [
            openclaw_state_dir().ok(),
            folder_variable("HERMES_HOME"),
            in_user_dir(".openclaw"),
            in_user_dir(".hermes"),
        ];
        Ok(Self {
            system_config_file: Some("/etc/ws-ckpt/config.toml".into()),
            host_state_dirs: hosts.into_iter().flatten().collect(),
            user_dir,
            ..folders
        })
    }

    /// The system's and the user's settings, without any workspace's.
    pub fn settings(&self) -> Result<Settings> {
        Settings::load(self.config_files())
    }

    /// Changes the user's `config.toml`, and returns the settings now in force.
    pub fn configure(&self, changes: &[Setting]) -> Result<Settings> {
        let folder = self.config_file.parent().unwrap_or(&self.config_file);
        let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let lock = created.and_then(|()| Lock::within(File::open(folder)?, Lock::PATIENCE));
        let busy = || ErrorCode::Busy.error(format!("another process holds {}; try again", folder.display()));
        let _lock = lock.context(|| format!("write {}", self.config_file.display()))?.ok_or_else(busy)?;
        update_settings(&self.config_file, changes).and_then(|()| self.settings())
    }

    pub(crate) fn config_files(&self) -> impl Iterator<Item = &Path> {
        self.system_config_file.as_deref().into_iter().chain([self.config_file.as_path()])
    }

    pub(crate) fn stores_dir(&self) -> PathBuf {
        self.data_dir.join("stores")
    }

    pub(crate) fn store_dir(&self, canonical_workspace: &Path) -> PathBuf {
        self.stores_dir().join(&blake3::hash(canonical_workspace.as_os_str().as_bytes()).to_hex()[..32])
    }
}
