//! Moves each `HEAD` back, with its index: the repository's own, and those of its linked worktrees.
//!
//! `HEAD` and the index go back only together, and only to the very commit that was checked out before the change. If
//! someone has committed or switched branches since, both stay, and the undone files show as ordinary edits.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;

use super::Repository;
use super::index::Index;
use super::refs::{Refs, Value};
use super::view::Views;
use crate::api::Reason;
use crate::api::error::Result;
use crate::path::RelPath;

/// What the `HEAD` in `folder` holds before the change, after it, and now.
fn heads(views: &Views<'_>, folder: &RelPath) -> Result<[Option<Value>; 3]> {
    let path = folder.join(b"HEAD");
    views.each(|view| view.node(&path)?.map(|node| Value::read(view, &path, node)).transpose())
}

/// Whether anyone has committed, staged or switched branches in the repository's own checkout since the change.
pub(super) fn has_new_work(views: &Views<'_>, refs: &[Refs; 3]) -> Result<bool> {
    has_new_work_in(views, refs, &RelPath::default())
}

fn has_new_work_in(views: &Views<'_>, [_, after, live]: &[Refs; 3], folder: &RelPath) -> Result<bool> {
    let [_, then, now] = heads(views, folder)?;
    Ok(then != now
        || after.resolve(then.as_ref()) != live.resolve(now.as_ref())
        || !Index::is_same(&views.after, &views.live, &folder.join(b"index"))?)
}

impl Repository<'_, '_> {
    pub(super) fn reverse_refs_and_checkouts(&mut self, refs: [Refs; 3]) -> Result<()> {
        let (mut checkouts, mut pinned) = (vec![RelPath::default()], BTreeSet::new());
        let can_merge_refs = self.mend_packed_refs(&refs)?;
        self.reverse_set_of_worktrees(&refs, &mut checkouts, &mut pinned)?;
        if !can_merge_refs {
            // With the refs unchanged, no commit was made, and the index can go back alone.
            let reftable = self.views.sides(&"reftable".into())?;
            let follows_head = reftable.before.is_some() && reftable.before == reftable.live;
            for folder in &checkouts {
                follows_head.then(|| self.reverse_index(&folder.join(b"index"))).transpose()?;
                self.reverse_other_files(folder, follows_head)?;
            }
            return Ok(());
        }
        for folder in &checkouts {
            let heads = heads(self.views, folder)?;
            // A branch that was checked out before it had a commit may be without one again.
            let stays_elsewhere = !may_move_head(&heads, &refs) && heads[0] != heads[2];
            if let (true, [_, _, Some(Value::Symbolic(branch))]) = (stays_elsewhere, &heads) {
                pinned.insert(branch.clone());
            }
        }
        let result = self.reverse_refs(&refs, &pinned)?;
        self.restore_emptied_logs(&result, &refs[2])?;
        checkouts.iter().try_for_each(|folder| self.reverse_checkout(folder, &refs, &result))
    }

    /// Brings back the worktrees that the change removed, and removes those that it added. The others are `checkouts`.
    fn reverse_set_of_worktrees(
        &mut self,
        refs: &[Refs; 3],
        checkouts: &mut Vec<RelPath>,
        pinned: &mut BTreeSet<RelPath>,
    ) -> Result<()> {
        let listed = self.views.each(|view| view.children("worktrees"))?;
        for name in listed.iter().flatten().map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let folder = RelPath::from("worktrees").join(name);
            let sides = self.views.sides(&folder)?;
            match (sides.before, sides.after, sides.live) {
                (Some(_), None, None) => self.edits.set(&folder, sides.before),
                (_, _, None) => {}
                (Some(_), _, Some(_)) => checkouts.push(folder),
                (None, after, Some(_)) => {
                    let (link, site) = (self.link_of_worktree(&folder)?, self.reversal.contents.site);
                    let files = link
                        .as_ref()
                        .zip(site)
                        .and_then(|(link, site)| link.parent()?.strip_prefix(site.path).ok())
                        .map(RelPath::from);
                    let goes_too =
                        files.is_some() || link.zip(site).is_some_and(|(link, site)| site.leaving.contains(&link));
                    if after.is_some() && goes_too && !has_new_work_in(self.views, refs, &folder)? {
                        self.edits.set(&folder, None);
                        continue;
                    }
                    if let [_, _, Some(Value::Symbolic(branch))] = heads(self.views, &folder)? {
                        pinned.insert(branch);
                    }
                    if after.is_some() {
                        self.keep(&folder, Reason::NewWork);
                        self.reversal.pinned.extend(files);
                    }
                }
            }
        }
        Ok(())
    }

    /// The full path of the `.git` file among a worktree's files.
    fn link_of_worktree(&self, folder: &RelPath) -> Result<Option<PathBuf>> {
        let live = &self.views.live;
        let Some((site, text)) = self.reversal.contents.site.zip(live.read(folder.join(b"gitdir"))?) else {
            return Ok(None);
        };
        // The file names the worktree's `.git`, perhaps relative to its own folder.
        let named =
            site.path.join(live.path(folder).as_path()).join(Path::new(std::ffi::OsStr::from_bytes(text.trim_end())));
        let mut path = PathBuf::new();
        for component in named.components() {
            if component == Component::ParentDir {
                path.pop();
            } else {
                path.push(component);
            }
        }
        Ok(Some(path))
    }

    fn reverse_checkout(&mut self, folder: &RelPath, refs: &[Refs; 3], result: &Refs) -> Result<()> {
        let (path, heads) = (folder.join(b"HEAD"), heads(self.views, folder)?);
        let [old, new, now] = heads.each_ref().map(Option::as_ref);
        let (old_commit, live_commit) = (refs[0].resolve(old), refs[2].resolve(now));
        let moves = may_move_head(&heads, refs) && result.resolve(old) == old_commit;
        let head = if moves { old } else { now };
        if moves {
            self.write_ref(&path, old)?;
        } else if old != new && now != old {
            self.keep(&path, Reason::Moved);
        }
        let (commit, log) = (result.resolve(head), folder.join(b"logs/HEAD"));
        if moves || commit != live_commit {
            self.log_move(&log, live_commit, commit)?;
        } else if self.was_emptied(&log)? {
            self.log_move(&log, None, None)?;
        }
        let (index, follows_head) = (folder.join(b"index"), commit == old_commit);
        if follows_head {
            self.reverse_index(&index)?;
        }
        self.reverse_other_files(folder, follows_head)
    }
}

/// Whether the change moved `HEAD`, and it still leads to the commit at which the change left it.
fn may_move_head([old, new, now]: &[Option<Value>; 3], [_, after, live]: &[Refs; 3]) -> bool {
    old != new && now == new && after.resolve(new.as_ref()) == live.resolve(now.as_ref())
}
