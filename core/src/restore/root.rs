//! Makes the workspace's own folder, for a restore that finds it gone.

use std::path::{Path, PathBuf};

use crate::api::error::{Context, Result};
use crate::sys::create_durably;

/// The folders that were made, the innermost first.
#[derive(Default)]
pub(crate) struct NewRoot(Vec<PathBuf>);

impl NewRoot {
    pub fn create(root: &Path) -> Result<Self> {
        create_durably(root, 0o777).map(Self).context(|| format!("create {}", root.display()))
    }

    /// For a restore that stops before it begins: an empty folder would pass for a workspace whose files were deleted.
    pub fn take_back(&self) {
        let _ = self.0.iter().try_for_each(std::fs::remove_dir);
    }
}
