//! Gets a restore past wrecked permissions, as after `chmod -R 644`, by giving the owner access for the time being.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::api::error::Result;
use crate::path::RelPath;
use crate::tree::{Edits, Forest, Meta, Node};

/// The paths that were opened up. Dropping it gives them their modes back.
pub(super) struct Unlocked {
    root: PathBuf,
    modes: BTreeMap<RelPath, Modes>,
}

#[derive(Clone, Copy)]
struct Modes {
    real: u32,
    lent: u32,
}

impl Unlocked {
    /// The root comes first, since nothing can be looked at without it.
    pub fn new(root: &Path) -> Self {
        let mut unlocked = Self { root: root.into(), modes: BTreeMap::new() };
        unlocked.unlock_one(&RelPath::default());
        unlocked
    }

    /// Opens up `path` or its folder, if they are ours and lack the owner's bits. Returns whether it changed a mode.
    pub fn unlock(&mut self, path: &RelPath) -> bool {
        let folder = path.split().0;
        self.unlock_one(&folder) | self.unlock_one(path)
    }

    fn unlock_one(&mut self, path: &RelPath) -> bool {
        let (full, user) = (self.root.join(path.as_path()), rustix::process::geteuid());
        let Ok(metadata) = full.symlink_metadata() else { return false };
        let (real, needed) = (metadata.mode() & 0o7777, if metadata.is_dir() { 0o500 } else { 0o400 });
        let modes = Modes { real, lent: real | needed };
        let is_due = !user.is_root()
            && metadata.uid() == user.as_raw()
            && (metadata.is_dir() || metadata.is_file())
            && modes.lent != real
            && !self.modes.contains_key(path);
        is_due
            && fs::set_permissions(full, Permissions::from_mode(modes.lent)).is_ok()
            && self.modes.insert(path.clone(), modes).is_none()
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        self.modes.contains_key(path)
    }

    /// `tree`, which was scanned after unlocking, with the modes that the paths really have.
    pub fn with_real_modes(&self, forest: &Forest<'_>, tree: Node) -> Result<Node> {
        self.with_modes(forest, tree, |modes| (modes.lent, modes.real))
    }

    /// `tree`, with the lent modes where it has the real ones.
    pub fn with_lent_modes(&self, forest: &Forest<'_>, tree: Node) -> Result<Node> {
        self.with_modes(forest, tree, |modes| (modes.real, modes.lent))
    }

    /// Leaves to the restore each path that it gives another mode than the real one.
    pub fn hand_over(&mut self, forest: &Forest<'_>, wanted: Node) {
        let mode_of =
            |path: &RelPath| forest.lookup(wanted, path).map(|node| node.and_then(Node::meta).map(|meta| meta.mode));
        let stays = |(path, modes): &(&RelPath, &Modes)| mode_of(path).map_or(true, |mode| mode == Some(modes.real));
        self.modes = self.modes.iter().filter(stays).map(|(path, modes)| (path.clone(), *modes)).collect();
    }

    fn with_modes(&self, forest: &Forest<'_>, tree: Node, change: impl Fn(Modes) -> (u32, u32)) -> Result<Node> {
        let mut edits = Edits::default();
        for (path, &modes) in &self.modes {
            let (from, to) = change(modes);
            if let Some(node) = forest.lookup(tree, path)?
                && let Some(meta) = node.meta().filter(|meta| meta.mode == from)
            {
                edits.set(path, Some(node.with_meta(Meta { mode: to, ..meta })));
            }
        }
        edits.apply(forest, tree, Some(tree))
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        // Inner paths first, while the outer ones still let us in.
        for (path, modes) in self.modes.iter().rev() {
            let full = self.root.join(path.as_path());
            if full.symlink_metadata().is_ok_and(|now| !now.is_symlink() && now.mode() & 0o7777 == modes.lent) {
                let _ = fs::set_permissions(full, Permissions::from_mode(modes.real));
            }
        }
    }
}
