//! Decides each path that was changed again since: merge it, leave it, or call it a conflict. Touches no file.

use std::collections::{BTreeSet, HashMap};

use super::Kept;
use super::databases::{database_of_side_file, parts_of};
use super::derived::{GitIgnores, is_cache, is_log, looks_like_log};
use super::git;
use super::in_use::is_open_for_writing;
use super::reverse::{Clash, Sides};
use crate::api::OnConflict;
use crate::api::Reason;
use crate::api::error::Result;
use crate::diff::{Contents, Neighbours, choose, merge_text, pair_edited_renames};
use crate::path::RelPath;
use crate::sys::Writers;
use crate::tree::{Delta, Edits, Meta, Node, Selection, differences};
use itertools::Itertools;

/// What the clashes of an undo came to.
#[derive(Default)]
pub(super) struct Findings {
    pub kept: Kept,
    pub merged: BTreeSet<RelPath>,
    pub conflicts: BTreeSet<RelPath>,
    /// The other ends of renames, which a choice of paths has to take in too.
    pub followed: Vec<RelPath>,
}

/// Settles the clashes of one change.
pub(super) struct Settlement<'a> {
    contents: &'a Contents<'a>,
    writers: &'a Writers,
    on_conflict: OnConflict,
    before: Node,
    after: Node,
    live: Node,
    git_ignores: GitIgnores<'a>,
    renames: Option<Renames>,
    edits: Edits,
    findings: &'a mut Findings,
}

struct Renames {
    /// From a name that the change gave to the name before it.
    by_change: HashMap<RelPath, RelPath>,
    /// From a name that the change left to the name now.
    since: HashMap<RelPath, RelPath>,
}

impl<'a> Settlement<'a> {
    pub fn new(
        contents: &'a Contents<'a>,
        writers: &'a Writers,
        on_conflict: OnConflict,
        [before, after, live]: [Node; 3],
        findings: &'a mut Findings,
    ) -> Self {
        let (git_ignores, edits) = (GitIgnores::new(contents, live), Edits::default());
        Self { contents, writers, on_conflict, before, after, live, git_ignores, renames: None, edits, findings }
    }

    /// Returns `reversed`, with each clash settled.
    pub fn settle(mut self, reversed: Node, clashes: &[Clash]) -> Result<Node> {
        for clash in clashes {
            if let Some(site) = self.contents.site {
                site.progress.advance(0)?;
            }
            self.settle_one(clash)?;
        }
        let forest = self.contents.forest;
        let settled = std::mem::take(&mut self.edits).apply(forest, reversed, Some(self.before))?;
        for database in super::databases::mixed_databases(forest, self.before, self.after, settled)? {
            self.settle_mixed_database(&database)?;
        }
        self.edits.apply(forest, settled, Some(self.before))
    }

    fn settle_one(&mut self, Clash { path, sides }: &Clash) -> Result<()> {
        let (contents, Sides { before, after, live }) = (self.contents, *sides);
        let now = contents.live(path, live);
        let is_same_database = |node| match now.as_ref().zip(contents.stored(node)) {
            Some((now, then)) => now.is_same_database(&then),
            None => Ok(false),
        };
        if is_same_database(after)? || self.is_stray_side_file(path)? {
            self.edits.set(path, before);
        } else if is_same_database(before)? {
        } else if self.is_in_use(path, live)? {
            self.findings.kept.insert(path.clone(), Reason::InUse);
        } else if self.is_growing_log(path, *sides)? {
            self.findings.kept.insert(path.clone(), Reason::Derived);
        } else if self.merge_in_place(path, *sides)? || self.merge_across_renames(path, *sides)? {
        } else if is_cache(path)
            || is_log(path)
            || self.git_ignores.matches(path, live.or(before).is_some_and(Node::is_dir))?
        {
            self.findings.kept.extend(live.map(|_| (path.clone(), Reason::Derived)));
        } else {
            self.findings.conflicts.insert(path.clone());
            if self.on_conflict == OnConflict::Overwrite {
                self.edits.set(path, before);
            }
        }
        Ok(())
    }

    fn is_in_use(&self, path: &RelPath, live: Option<Node>) -> Result<bool> {
        match self.contents.site {
            Some(site) if live.is_some_and(Node::is_file) => is_open_for_writing(site, self.writers, path),
            _ => Ok(false),
        }
    }

    /// Whether this is what is left of a database that the change deleted, and that comes back whole.
    fn is_stray_side_file(&self, path: &RelPath) -> Result<bool> {
        match database_of_side_file(self.contents, self.before, path)? {
            Some(database) => Ok(self.contents.forest.lookup(self.live, &database)?.is_none()),
            None => Ok(false),
        }
    }

    /// A merge could be clean here, and would take lines out of the middle of a log.
    fn is_growing_log(&self, path: &RelPath, Sides { before, after, live }: Sides) -> Result<bool> {
        let contents = self.contents;
        let (true, Some(now), Some(then)) = (looks_like_log(path), contents.live(path, live), contents.stored(after))
        else {
            return Ok(false);
        };
        Ok(now.continues(&then)? && contents.stored(before).map_or(Ok(true), |first| then.continues(&first))?)
    }

    fn merge_in_place(&mut self, path: &RelPath, sides: Sides) -> Result<bool> {
        let Some(merged) = self.merge(path, sides)? else { return Ok(false) };
        self.edits.set(path, Some(merged));
        self.findings.merged.extend((Some(merged) != sides.live).then(|| path.clone()));
        Ok(true)
    }

    /// Follows the file to where it was before the change, or to where it has been moved since.
    fn merge_across_renames(&mut self, path: &RelPath, Sides { before, after, live }: Sides) -> Result<bool> {
        if !after.is_some_and(Node::is_file) || (before.is_some() && live.is_some()) {
            return Ok(false);
        }
        let (forest, renames) = (self.contents.forest, self.renames()?);
        let old_path = if before.is_some() { Some(path) } else { renames.by_change.get(path) };
        let live_path = if live.is_some() { Some(path) } else { renames.since.get(path) };
        let Some((old_path, live_path)) = old_path.cloned().zip(live_path.cloned()) else {
            return Ok(false);
        };
        // The change's own rename is taken back, and a later one stands.
        let destination = if live.is_some() { old_path.clone() } else { live_path.clone() };
        let sides = Sides {
            before: forest.lookup(self.before, &old_path)?,
            after,
            live: forest.lookup(self.live, &live_path)?,
        };
        let is_taken = destination != live_path && forest.lookup(self.live, &destination)?.is_some();
        let Some(merged) = self.merge(&live_path, sides)?.filter(|_| !is_taken) else { return Ok(false) };
        for end in [&old_path, &live_path] {
            self.edits.set(end, (*end == destination).then_some(merged));
            self.findings.followed.push(end.clone());
        }
        self.findings.merged.insert(destination);
        Ok(true)
    }

    /// Merges a file's bytes and its mode, each on their own. `path` is where the workspace has it.
    fn merge(&self, path: &RelPath, sides: Sides) -> Result<Option<Node>> {
        let Sides {
            before: Some(Node::File(old_meta, old)),
            after: Some(Node::File(new_meta, new)),
            live: Some(Node::File(live_meta, live)),
        } = sides
        else {
            return Ok(None);
        };
        let Some(mode) = choose(new_meta.mode, live_meta.mode, old_meta.mode) else { return Ok(None) };
        let owner = |meta: Meta| (meta.uid, meta.gid);
        let (uid, gid) = choose(owner(new_meta), owner(live_meta), owner(old_meta)).unwrap_or(owner(live_meta));
        let blob = match choose(new, live, old) {
            Some(blob) => blob,
            None => {
                let contents = self.contents;
                let texts = (
                    contents.stored_text(sides.after)?,
                    contents.live_text(path, sides.live)?,
                    contents.stored_text(sides.before)?,
                );
                let (Some(base), Some(ours), Some(theirs)) = texts else { return Ok(None) };
                let neighbours = if git::is_inside_repository(path) { Neighbours::Merge } else { Neighbours::Conflict };
                let Some(merged) = merge_text(&base, &ours, &theirs, neighbours) else { return Ok(None) };
                contents.put(&merged)?
            }
        };
        Ok(Some(Node::File(Meta { mode, uid, gid }, blob)))
    }

    fn renames(&mut self) -> Result<&Renames> {
        let between = |old, new| -> Result<_> {
            let deltas = differences(self.contents.forest, Some(old), new, &Selection::All)?;
            let alone = |this: Option<Node>, other: Option<Node>| {
                this.filter(|_| other.is_none())?.content().map(|blob| blob.id)
            };
            let (added, removed) = (
                deltas.iter().map(|delta| alone(delta.new, delta.old)).counts(),
                deltas.iter().map(|delta| alone(delta.old, delta.new)).counts(),
            );
            // A file that has become several equal ones may have moved to any of them.
            let is_certain =
                move |delta: &Delta| added.get(&alone(delta.new, None)) <= removed.get(&alone(delta.old, None));
            let pairs = pair_edited_renames(self.contents, deltas)?.into_iter().filter(is_certain);
            Ok(pairs.filter_map(|delta| Some((delta.old_path?, delta.path))))
        };
        let renames = match self.renames.take() {
            Some(renames) => renames,
            None => Renames {
                by_change: between(self.before, self.after)?.map(|(old, new)| (new, old)).collect(),
                since: between(self.after, self.live)?.collect(),
            },
        };
        Ok(self.renames.insert(renames))
    }

    /// A database that we cannot read, such as an encrypted one, goes back with its log or stays with it.
    fn settle_mixed_database(&mut self, database: &RelPath) -> Result<()> {
        let (forest, parts) = (self.contents.forest, parts_of(database));
        let kept = parts.iter().flat_map(RelPath::ancestors).find_map(|path| self.findings.kept.get(&path).copied());
        if kept.is_none() && forest.lookup(self.live, database)?.is_some() {
            self.findings.conflicts.insert(database.clone());
        }
        let source = if kept.is_none() && self.on_conflict == OnConflict::Overwrite { self.before } else { self.live };
        for part in parts {
            let node = forest.lookup(source, &part)?;
            if !node.is_some_and(Node::is_left_out) {
                self.edits.set(&part, node);
            }
        }
        Ok(())
    }
}
