//! A chat's way to all of its stores. It holds one store's lock at a time, so two chats can never wait for each other.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Ledger, Setting};
use crate::api::error::{Error, ErrorCode, Result};
use crate::path::RelPath;
use crate::workspace::Workspace;

/// Gives the handle for a store's root.
pub(crate) type Opener = Arc<dyn Fn(&Path) -> Result<Workspace> + Send + Sync>;

/// Its calls wait for other workspaces' threads, so it must not be used on one of those for a store that is linked.
#[derive(Clone)]
pub(crate) struct Folders {
    /// The chat's own workspace.
    pub home: Workspace,
    pub setting: Setting,
    pub open: Opener,
    /// The paths inside this folder are shown relative to it, and all others in full.
    pub base: Option<PathBuf>,
}

/// A path of the store whose root is `folder`, as it is shown.
pub(crate) fn shown_path(base: Option<&Path>, folder: &Path, path: &RelPath) -> RelPath {
    let full = if path.is_root() { folder.to_owned() } else { folder.join(path.as_path()) };
    RelPath::from(base.and_then(|base| full.strip_prefix(base).ok()).unwrap_or(&full))
}

impl Folders {
    pub fn at_home<T: Send + 'static>(&self, job: impl FnOnce(&mut Ledger) -> Result<T> + Send + 'static) -> Result<T> {
        let none = || ErrorCode::NotFound.error(format!("{} has no snapshots", self.home.path().display()));
        self.visit(self.home.path(), &self.setting.key, job)?.ok_or_else(none)
    }

    /// Runs `job` on the chat's account in `folder`, which knows it as `key`. `None` if there is no store.
    pub fn visit<T: Send + 'static>(
        &self,
        folder: &Path,
        key: &str,
        job: impl FnOnce(&mut Ledger) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (workspace, setting) = if folder == self.home.path() {
            (self.home.clone(), self.setting.clone())
        } else {
            match (self.open)(folder) {
                Ok(workspace) => {
                    (workspace, Setting { key: key.to_owned(), ..self.setting.as_visitor(self.home.path()) })
                }
                // With its store removed, the folder may be gone or be the root of the file system.
                Err(Error::NoSuchFolder { .. } | Error::UnfitWorkspace { .. }) => return Ok(None),
                Err(error) => return Err(error),
            }
        };
        workspace.with_existing(move |session| Ledger::run(session, setting, job))?.transpose()
    }

    pub fn shown(&self, folder: &Path, path: &RelPath) -> RelPath {
        shown_path(self.base.as_deref(), folder, path)
    }
}
