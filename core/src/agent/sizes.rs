//! Tells whether a path outside every workspace is small enough to save, and whether anyone would miss it.

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::path::RelPath;
use crate::restore::{is_cache, is_log};
use crate::scan::{IGNORE_FILE, has_cache_tag};

/// Folders that programs fill and can fill again, besides those that `restore` knows as caches.
const DISPOSABLE: [&str; 12] = [
    "node_modules",
    "target",
    "build",
    "dist",
    ".npm",
    ".pnpm-store",
    "cache",
    "Caches",
    "logs",
    "tmp",
    "temp",
    "Trash",
];

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Size {
    pub bytes: u64,
    pub paths: u64,
}

impl Size {
    /// The most that is saved of a project, or of the loose paths that one step is known to change.
    pub const LARGE: Self = Self { bytes: crate::chats::FIRST_SNAPSHOT_LIMIT, paths: 500_000 };
    /// The most that is saved of a path which a step may well only read, or which nobody would miss.
    pub const SMALL: Self = Self { bytes: 256 << 20, paths: 20_000 };

    pub fn min(self, other: Self) -> Self {
        Self { bytes: self.bytes.min(other.bytes), paths: self.paths.min(other.paths) }
    }

    pub fn less(self, used: Self) -> Option<Self> {
        Some(Self { bytes: self.bytes.checked_sub(used.bytes)?, paths: self.paths.checked_sub(used.paths)? })
    }

    /// What a snapshot of `path` would hold, or `None` as soon as that is over `limit`. `left_out` are not counted.
    pub fn of(path: &Path, limit: Self, is_workspace: bool, left_out: Vec<PathBuf>) -> Option<Self> {
        // A sparse file's holes take no room in a store.
        let of_one = |found: std::fs::Metadata| Self {
            bytes: if found.is_dir() { 0 } else { found.len().min(found.blocks() * 512) },
            paths: 1,
        };
        let mut left = match path.symlink_metadata() {
            Ok(found) if found.is_dir() => limit,
            Ok(found) => return Some(of_one(found)).filter(|size| limit.less(*size).is_some()),
            Err(_) => return Some(Self::default()),
        };
        let mut walk = ignore::WalkBuilder::new(path);
        walk.standard_filters(false).filter_entry(move |entry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            !(is_folder && (left_out.iter().any(|folder| folder == entry.path()) || is_tagged(entry.path())))
        });
        if is_workspace {
            walk.add_custom_ignore_filename(IGNORE_FILE);
        }
        for found in walk.build().flatten().filter_map(|entry| entry.metadata().ok()) {
            left = left.less(of_one(found))?;
        }
        limit.less(left)
    }
}

fn is_tagged(folder: &Path) -> bool {
    crate::sys::open_dir(rustix::fs::CWD, folder).is_ok_and(|folder| has_cache_tag(folder.as_fd()))
}

/// Whether `path` is a cache, a log or temporary, going by its names below `root` and by cache tags.
pub(super) fn is_disposable(path: &Path, root: &Path) -> bool {
    let inside = RelPath::from(path.strip_prefix(root).unwrap_or(path));
    let has_disposable_name = inside.names().any(|name| DISPOSABLE.iter().any(|known| known.as_bytes() == name));
    has_disposable_name
        || is_cache(&inside)
        || is_log(&inside)
        || path.ancestors().take_while(|folder| *folder != root).any(is_tagged)
}
