//! What a restore is to achieve, in terms of trees.

use jiff::Timestamp;

use crate::api::OnConflict;
use crate::api::error::Result;
use crate::path::RelPath;
use crate::tree::{Forest, Node, Omitted, Selection, differences, left_out_differences, topmost_differences};
use crate::workspace::{Entry, RequestKey};

pub(super) struct Goal {
    pub action: Action,
    /// The number and the id that the result names.
    pub target: (u64, String),
    /// `None` is the whole workspace.
    pub paths: Option<Vec<RelPath>>,
    pub preview: bool,
    pub expect: Option<String>,
}

pub(super) enum Action {
    Rollback {
        target: Box<Entry>,
        omitted: Vec<Omitted>,
        include_git: bool,
    },
    /// The changes are newest first.
    Undo {
        changes: Vec<TreeChange>,
        undoes: Vec<Entry>,
        conflicts: OnConflict,
    },
    /// `safety` is the snapshot that the restore to take back began with.
    Redo {
        change: TreeChange,
        safety: Box<Entry>,
        conflicts: OnConflict,
    },
}

/// A change that can be reversed.
#[derive(Clone, Copy)]
pub(super) struct TreeChange {
    pub before: Node,
    pub after: Node,
    /// When `after` was saved.
    pub at: Timestamp,
}

impl TreeChange {
    /// `None` for the first snapshot.
    pub fn of(entry: &Entry) -> Option<Self> {
        Some(Self { before: entry.base?.tree, after: entry.tree, at: entry.created_at })
    }

    /// The paths that its reversal may write or remove.
    fn paths(&self, forest: &Forest<'_>) -> Result<Vec<RelPath>> {
        let changed = differences(forest, Some(self.before), self.after, &Selection::All)?;
        let mut paths: Vec<RelPath> = changed.into_iter().map(|delta| delta.path).collect();
        for delta in left_out_differences(forest, Some(self.before), self.after)? {
            if delta.hides_saved_path() {
                paths.extend(forest.leaves(delta.old)?.iter().map(|(below, _)| delta.path.join(below.as_bytes())));
                paths.extend([delta.path.join(crate::scan::CACHE_TAG), delta.path]);
            }
        }
        Ok(paths)
    }
}

impl Goal {
    pub fn changes(&self) -> &[TreeChange] {
        match &self.action {
            Action::Rollback { .. } => &[],
            Action::Undo { changes, .. } => changes,
            Action::Redo { change, .. } => std::slice::from_ref(change),
        }
    }

    pub fn selection(&self) -> Selection {
        Selection::of(self.paths.as_deref())
    }

    /// All that an undo or a redo may touch. For a rollback, only what it must remove though the target's rules hide it.
    pub fn touched_paths(&self, forest: &Forest<'_>) -> Result<Vec<RelPath>> {
        let (mut paths, selection) = (Vec::new(), self.selection());
        for change in self.changes() {
            paths.extend(change.paths(forest)?);
        }
        if let Action::Rollback { target, .. } = &self.action
            && let Some(restore) = &target.extras.restore
        {
            paths.extend(
                TreeChange { before: target.tree, after: restore.result, at: target.created_at }.paths(forest)?,
            );
        }
        paths.retain(|path| selection.touches(path));
        Ok(paths)
    }

    /// What has to be looked at in the store of loose paths. A repository is only ever judged whole.
    pub fn focus(&self, forest: &Forest<'_>) -> Result<Vec<RelPath>> {
        let mut paths =
            self.paths.clone().filter(|_| matches!(self.action, Action::Rollback { .. })).unwrap_or_default();
        for change in self.changes() {
            topmost_differences(forest, &RelPath::default(), [Some(change.before), Some(change.after)], &mut paths)?;
        }
        Ok(paths.into_iter().map(|path| path.repository().unwrap_or(path)).collect())
    }

    pub fn key(&self) -> RequestKey {
        let paths = self.paths.as_ref().map(|paths| paths.iter().map(|path| path.as_bytes().to_vec()).collect());
        match &self.action {
            Action::Rollback { target, include_git, .. } => {
                RequestKey::Rollback { target: target.seq, paths, include_git: *include_git }
            }
            Action::Undo { undoes, .. } => {
                RequestKey::Undo { snapshots: undoes.iter().map(|entry| entry.seq).collect(), paths }
            }
            Action::Redo { safety, .. } => RequestKey::Undo { snapshots: vec![safety.seq], paths: Some(Vec::new()) },
        }
    }
}
