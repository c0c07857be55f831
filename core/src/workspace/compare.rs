//! Differences as users see them: chosen by path or glob, with renames paired, and with patches.

use super::catalog::Entry;
use super::{DiffOptions, Session};
use crate::diff::{Contents, Patcher, Pathspec, pair_edited_renames};
use crate::error::{ErrorCode, Result, State};
use crate::report::Change;
use crate::scan::Depth;
use crate::tree::{Forest, Node, differences};

const MAX_PATCHES_LEN: usize = 128 << 20;

impl Session<'_> {
    /// With no `new`, against the workspace as it is. Nothing is written.
    pub(crate) fn diff(&mut self, old: &Entry, new: Option<&Entry>, options: &DiffOptions) -> Result<Vec<Change>> {
        let site = if new.is_none() { self.site()? } else { None };
        let forest = Forest::dry(self.store);
        let new = match (new, &site) {
            (Some(new), _) => (new.tree, State::Snapshot(new.id.clone())),
            (None, Some(site)) => {
                self.scanner.look(site, self.store.disk(), Depth::Changes)?;
                (self.scanner.capture(site, &forest, Some(old.tree))?, State::Workspace)
            }
            (None, None) => (forest.emptied(old.tree)?, State::Workspace),
        };
        self.compare(
            &Contents::new(&forest, site.as_ref()),
            (Some(old.tree), State::Snapshot(old.id.clone())),
            new,
            options,
        )
    }

    /// What the snapshot changed.
    pub(crate) fn changes(&self, entry: &Entry, options: &DiffOptions) -> Result<Vec<Change>> {
        let old = (entry.base.map(|base| base.tree), State::BeforeSnapshot(entry.id.clone()));
        let new = (entry.tree, State::Snapshot(entry.id.clone()));
        self.compare(&Contents::new(&Forest::dry(self.store), None), old, new, options)
    }

    fn compare(
        &self,
        contents: &Contents<'_>,
        old: (Option<Node>, State),
        new: (Node, State),
        options: &DiffOptions,
    ) -> Result<Vec<Change>> {
        let (old_tree, new_tree, paths) = (old.0, new.0, self.place.all_relative(options.paths.as_deref())?);
        let pathspec = Pathspec::resolve(contents.forest, paths, [old, (Some(new_tree), new.1)])?;
        let mut deltas = differences(contents.forest, old_tree, new_tree, &pathspec.selection())?;
        pathspec.filter(&mut deltas);
        let (patcher, mut patches_len, mut changes) = (Patcher { contents }, 0, Vec::new());
        for delta in pair_edited_renames(contents, deltas)? {
            self.place.progress.advance(0)?;
            let patch = if options.patch { patcher.patch(&delta)? } else { None };
            let lines = if options.line_counts { patcher.count_lines(&delta)? } else { None };
            patches_len += patch.as_ref().map_or(0, String::len);
            if patches_len > MAX_PATCHES_LEN {
                return Err(ErrorCode::Refused.error("the patches come to more than 128 MiB; ask for fewer paths"));
            }
            changes.push(Change { patch, lines, ..delta.into() });
        }
        Ok(changes)
    }
}
