//! Takes back what a change did to a git repository, and keeps what was done in it since. Touches no file.
//!
//! The files in `.git` cannot be merged as files: a ref may be loose or packed, an object loose or in a pack, and the
//! index is rewritten by a mere `git status`. So each part is read from the three trees for what it means, merged, and
//! written as edits of the repository's present tree.

mod checkout;
mod index;
mod objects;
mod reflog;
mod refs;
mod view;

use std::collections::BTreeSet;

pub(super) use self::index::{TrackedPaths, time_for_index};
use self::refs::Refs;
use self::view::Views;
use super::GIT;
use super::reverse::{Reversal, Sides};
use crate::api::Reason;
use crate::api::error::{Error, Result};
use crate::path::RelPath;
use crate::tree::{Delta, Edits, Forest, Node, Selection, differences};

/// These have a merge of their own.
const MERGED_APART: [&str; 9] =
    ["HEAD", "index", "lfs", "logs", "objects", "packed-refs", "refs", "reftable", "worktrees"];
/// Git writes these in passing. They are no change.
const INCIDENTAL: [&str; 8] =
    ["FETCH_HEAD", "gc.", "rr-cache", "fsmonitor", "sharedindex.", "info/refs", "gitk.cache", "shallow"];
/// These describe an operation in progress or just done, and so make sense only with the `HEAD` that they go with.
const OPERATION_STATE: [&str; 11] = [
    "MERGE_",
    "BISECT_",
    "rebase-",
    "sequencer",
    "AUTO_MERGE",
    "ORIG_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "SQUASH_MSG",
    "COMMIT_EDITMSG",
];

/// Whether `path` is or lies in a `.git`, or in a bare repository that is named as usual.
pub(super) fn is_inside_repository(path: &RelPath) -> bool {
    path.names().any(|name| name.ends_with(GIT))
}

/// For a path inside a repository: whether it is or lies in a folder of objects.
pub(super) fn is_object_store(path: &RelPath) -> bool {
    let inside = path.names().skip_while(|name| !name.ends_with(GIT));
    inside.take_while(|name| !matches!(*name, b"refs" | b"logs")).any(|name| name == b"objects")
}

/// Whether this is an index or a reflog, whose bytes differ from one moment to the next with the same meaning.
pub(super) fn is_bookkeeping(path: &RelPath) -> bool {
    let mut inside = path.names().skip_while(|name| !name.ends_with(GIT));
    is_inside_repository(path) && (path.name() == b"index" || inside.any(|name| name == b"logs"))
}

/// A submodule's repository lies in its parent's `.git`, under any name.
pub(super) fn is_repository(forest: &Forest<'_>, path: &RelPath, sides: Sides) -> Result<bool> {
    let Sides { before, after, live } = sides;
    if !is_inside_repository(path)
        || !live.is_some_and(Node::is_dir)
        || [before, after].into_iter().flatten().any(|node| !node.is_dir())
    {
        return Ok(false);
    }
    let original = before.or(after);
    Ok(path.name() == GIT
        || (forest.below(original, "HEAD")?.is_some() && forest.below(original, "objects")?.is_some()))
}

pub(super) fn reverse_repository(reversal: &mut Reversal<'_>, path: &RelPath, sides: Sides) -> Result<Option<Node>> {
    let contents = reversal.contents;
    let views = Views::new(contents, path, sides)?;
    let refs = views.each(Refs::read)?;
    let Some(live) = sides.live else { return Ok(None) };
    if sides.before.is_none() {
        let [_, after, now] = &refs;
        if after.is_readable && after.has_same_local_refs(now) && !checkout::has_new_work(&views, &refs)? {
            return Ok(None);
        }
        reversal.kept.insert(path.clone(), Reason::NewWork);
        reversal.pinned.extend((path.name() == GIT).then(|| path.split().0));
        return Ok(sides.live);
    }
    let mut repository = Repository { reversal, views: &views, edits: Edits::default() };
    repository.reverse_parts(refs)?;
    let reversed = repository.edits.apply(contents.forest, live, sides.before)?;
    reverse_modes(contents.forest, sides, reversed).map(Some)
}

/// Fails if a file that is about to change has the lock that git takes to write it, and the restore leaves that lock.
pub(super) fn check_locks(forest: &Forest<'_>, wanted: Node, deltas: &[Delta]) -> Result<()> {
    for Delta { path, .. } in
        deltas.iter().filter(|delta| is_inside_repository(&delta.path) && !is_object_store(&delta.path))
    {
        let lock = path.with_suffix(b".lock");
        if forest.lookup(wanted, &lock)?.is_some() && deltas.iter().all(|delta| delta.path != lock) {
            return Err(Error::GitLocked { lock });
        }
    }
    Ok(())
}

/// Puts back the objects that `wanted` would take from a repository which stays.
pub(super) fn keep_objects(forest: &Forest<'_>, live: Node, wanted: Node, edits: &mut Edits) -> Result<()> {
    for Delta { path, old, new, .. } in differences(forest, Some(live), wanted, &Selection::All)? {
        // The other files there are indexes of all packs together, which git makes again.
        let is_object = || !path.names().any(|name| name == b"info") && !path.name().starts_with(b"multi-pack-index");
        if new.is_none()
            && old.is_some_and(Node::is_file)
            && is_object_store(&path)
            && is_object()
            && let Some(store) = path.ancestors().find(|folder| folder.name() == b"objects")
            && forest.lookup(wanted, &store)?.is_some_and(Node::is_dir)
        {
            edits.set(&path, old);
        }
    }
    Ok(())
}

/// The reversal of one repository. Its edits are relative to the repository's folder.
struct Repository<'r, 'a> {
    reversal: &'r mut Reversal<'a>,
    views: &'r Views<'a>,
    edits: Edits,
}

impl Repository<'_, '_> {
    fn reverse_parts(&mut self, refs: [Refs; 3]) -> Result<()> {
        let Views { before, after, live } = self.views;
        // Git does not take a folder without these for a repository.
        for folder in ["objects", "refs"] {
            if let (Some(then), None) = (before.node(folder)?, live.node(folder)?) {
                self.edits.set(&folder.into(), Some(live.forest().emptied(then)?));
            }
        }
        self.reverse_refs_and_checkouts(refs)?;
        // A fetch that deepens a shallow clone removes its boundary, and is no change.
        if live.node("shallow")?.is_none()
            && after.node("shallow")?.is_none()
            && before.node("FETCH_HEAD")? == after.node("FETCH_HEAD")?
        {
            self.set_if_different(&"shallow".into(), before.node("shallow")?)?;
        }
        self.bring_back_objects()
    }

    /// Reverses the files of the repository's folder, or of a worktree's in it, that have no merge of their own.
    fn reverse_other_files(&mut self, folder: &RelPath, follows_head: bool) -> Result<()> {
        let (views, mut paths) = (self.views, BTreeSet::new());
        for parent in [folder.clone(), folder.join(b"info")] {
            for view in [&views.before, &views.after] {
                paths.extend(view.children(&parent)?.into_iter().map(|(name, _)| parent.join(&name)));
            }
        }
        paths.remove(&folder.join(b"info"));
        let has_moved = !self.edits.is_empty();
        for path in paths {
            let (sides, name) = (views.sides(&path)?, path.relative_to(folder));
            let is_among = |starts: &[&str]| starts.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()));
            let is_worktrees_refs = name == "refs" && !folder.is_root();
            if sides.before == sides.after
                || (MERGED_APART.iter().any(|apart| name == *apart) && !is_worktrees_refs)
                || is_among(&INCIDENTAL)
            {
                continue;
            }
            if name.as_bytes().ends_with(b".lock") {
                // A lock that was left behind blocks git, and so would one that came back.
                if sides.before.is_none() && sides.live == sides.after {
                    self.edits.set(&path, None);
                }
            } else if is_among(&OPERATION_STATE) {
                // These two are rewritten by commands that change nothing.
                let is_due = has_moved || !is_among(&["ORIG_HEAD", "COMMIT_EDITMSG"]);
                if follows_head && is_due && sides.live == sides.after {
                    self.edits.set(&path, sides.before);
                }
            } else {
                let reversed = self.reversal.reverse(&views.live.path(&path), sides)?;
                self.set_if_different(&path, reversed)?;
            }
        }
        Ok(())
    }

    fn set_if_different(&mut self, path: &RelPath, node: Option<Node>) -> Result<()> {
        if self.views.live.node(path)? != node {
            self.edits.set(path, node);
        }
        Ok(())
    }

    /// Writes a file that git would have written, with the mode that its like have.
    fn write(&mut self, path: &RelPath, bytes: &[u8]) -> Result<()> {
        let Views { before, live, .. } = self.views;
        let like = [before.node(path)?, live.node(path)?, before.node("HEAD")?, before.node("config")?];
        let meta = like.into_iter().flatten().find(|node| node.is_file()).and_then(Node::meta);
        let blob = self.reversal.contents.put(bytes)?;
        meta.map_or(Ok(()), |meta| self.set_if_different(path, Some(Node::File(meta, blob))))
    }

    fn keep(&mut self, path: &RelPath, reason: Reason) {
        self.reversal.kept.insert(self.views.live.path(path), reason);
    }
}

/// Takes back a `chmod` of the repository, also on the files that are otherwise left as they are.
fn reverse_modes(forest: &Forest<'_>, sides: Sides, reversed: Node) -> Result<Node> {
    let (mut edits, Some(after)) = (Edits::default(), sides.after) else { return Ok(reversed) };
    for delta in differences(forest, sides.before, after, &Selection::All)? {
        if let Some((old, new)) = delta.old.and_then(Node::meta).zip(delta.new.and_then(Node::meta))
            && old != new
            && let Some(node) = forest.lookup(reversed, &delta.path)?.filter(|node| node.meta() == Some(new))
        {
            edits.set(&delta.path, Some(node.with_meta(old)));
        }
    }
    edits.apply(forest, reversed, Some(reversed))
}
