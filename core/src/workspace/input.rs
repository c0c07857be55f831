//! Checks the paths that callers give.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::engine::Place;
use crate::api::error::{Context, Error, ErrorCode, Result};
use crate::config::Home;
use crate::path::RelPath;

/// The system resolves no longer path.
const MAX_SPELLING: usize = 4096;

/// The canonical form of a path whose last parts may be missing.
pub(crate) fn canonical(path: &Path) -> Result<PathBuf> {
    if path.as_os_str().is_empty() || path.as_os_str().as_bytes().contains(&0) {
        return Err(ErrorCode::Invalid.error(format!("{path:?} is not a path; name a folder")));
    }
    let path = std::path::absolute(path).context(|| format!("resolve {}", path.display()))?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(cause), Some(parent), Some(name))
            if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
        {
            // A link whose target was deleted still says which workspace is meant.
            match path.read_link() {
                Ok(target) => canonical(&parent.join(target)),
                Err(_) => Ok(canonical(parent)?.join(name)),
            }
        }
        (Err(cause), ..) if cause.kind() == ErrorKind::NotFound => Err(Error::NoSuchFolder { path }),
        (resolved, ..) => resolved.context(|| format!("resolve {}", path.display())),
    }
}

pub(super) fn check_workspace(root: &Path, home: &Home) -> Result<()> {
    let refuse = |what| Err(Error::UnfitWorkspace { path: root.into(), what });
    match root.metadata() {
        _ if root.parent().is_none() && home.store_dir(root).is_dir() => Ok(()),
        _ if root.parent().is_none() => refuse("the whole file system"),
        _ if home.user_dir.as_ref().is_some_and(|dir| canonical(dir).is_ok_and(|dir| dir == root)) => {
            refuse("the home directory")
        }
        _ if canonical(&home.stores_dir()).is_ok_and(|stores| root.starts_with(stores)) => {
            refuse("part of ws-ckpt's own stores")
        }
        Ok(metadata) if metadata.is_dir() => Ok(()),
        _ if home.store_dir(root).is_dir() => Ok(()),
        Ok(_) => Err(ErrorCode::Invalid.error(format!("{} is a file, and a workspace is a folder", root.display()))),
        Err(_) => Err(Error::NoSuchFolder { path: root.into() }),
    }
}

impl Place {
    pub(crate) fn relative(&self, path: &Path) -> Result<RelPath> {
        let invalid = |problem| Error::BadPath { path: path.into(), problem, root: self.root.clone() };
        if path.as_os_str().is_empty() || path.as_os_str().as_bytes().contains(&0) {
            return Err(invalid("is empty or has a NUL"));
        }
        // The caller may reach the root through a link.
        let through_link = || {
            path.ancestors()
                .filter(|above| above.is_absolute() && above.canonicalize().is_ok_and(|real| real == self.root))
                .last()
        };
        let root =
            if path.starts_with(&self.root) || path.as_os_str().len() > MAX_SPELLING { None } else { through_link() };
        let inside = path.strip_prefix(root.unwrap_or(&self.root)).unwrap_or(path);
        if inside.components().nth(crate::tree::MAX_DEPTH + 1).is_some() {
            return Err(invalid("is more than 256 folders deep"));
        }
        inside.components().try_fold(RelPath::default(), |relative, component| match component {
            Component::Normal(name) => Ok(relative.join(name.as_bytes())),
            Component::CurDir => Ok(relative),
            Component::ParentDir => Err(invalid("has `..` in it")),
            _ => Err(invalid("is outside the workspace")),
        })
    }

    /// `None` is the whole workspace.
    pub(crate) fn all_relative(&self, paths: Option<&[PathBuf]>) -> Result<Option<Vec<RelPath>>> {
        if paths.is_some_and(<[PathBuf]>::is_empty) {
            return Err(ErrorCode::Invalid.error("the list of paths is empty; name some, or leave it out to mean all"));
        }
        let paths: Option<Vec<RelPath>> =
            paths.map(|paths| paths.iter().map(|path| self.relative(path)).collect()).transpose()?;
        Ok(paths.filter(|paths| !paths.iter().any(RelPath::is_root)))
    }
}
