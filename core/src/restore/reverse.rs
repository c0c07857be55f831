//! Takes back the change from one tree to another, as a three-way merge of folders. Touches no file.
//!
//! Where the workspace has neither the old version of a path nor the new one, that is a [`Clash`], for `settle`.

use std::collections::BTreeMap;

use super::Kept;
use super::git;
use crate::api::Reason;
use crate::api::error::Result;
use crate::diff::{Contents, choose};
use crate::path::RelPath;
use crate::tree::{
    Edits, Node, Omitted, Selection, differences, dir_meta, edited, find, left_out_differences, side_by_side,
};

/// What is at one path before a change, after it, and in the workspace now.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sides {
    pub before: Option<Node>,
    pub after: Option<Node>,
    pub live: Option<Node>,
}

/// A path that was changed again since.
pub(super) struct Clash {
    pub path: RelPath,
    pub sides: Sides,
}

pub(super) struct Reversal<'a> {
    pub contents: &'a Contents<'a>,
    /// A restore's change is taken back to the byte where nothing has happened since, also inside a repository.
    pub is_redo: bool,
    /// They stay as they are in the result.
    pub clashes: Vec<Clash>,
    pub kept: Kept,
    /// Folders that the change made, and whose repository has work that it does not know of.
    pub pinned: Vec<RelPath>,
    /// Whether the change pushed to a remote, which no undo takes back.
    pub has_pushed: bool,
}

/// What a change came to. A refreshed index, a `gc` or a `fetch` is nothing.
#[derive(Debug, Default)]
pub(crate) struct Effect {
    /// What an undo would change.
    pub changed: Vec<RelPath>,
    /// What it could only name, such as a file that grew too large.
    pub unsaved: Vec<(RelPath, Reason)>,
    pub lost: Vec<Omitted>,
    pub has_pushed: bool,
}

impl Effect {
    pub fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.unsaved.is_empty() && self.lost.is_empty() && !self.has_pushed
    }
}

pub(crate) fn effect_of(contents: &Contents<'_>, before: Node, after: Node) -> Result<Effect> {
    let (forest, mut reversal) = (contents.forest, Reversal::new(contents, false));
    let sides = Sides { before: Some(before), after: Some(after), live: Some(after) };
    let reversed = reversal.reverse(&RelPath::default(), sides)?.unwrap_or(after);
    let mut changed: Vec<RelPath> =
        differences(forest, Some(after), reversed, &Selection::All)?.into_iter().map(|delta| delta.path).collect();
    let hidden = left_out_differences(forest, Some(before), after)?.into_iter();
    changed.extend(hidden.filter(|delta| delta.hides_saved_path()).map(|delta| delta.path));
    let unsaved = reversal.kept.into_iter().filter(|(_, reason)| *reason != Reason::Remote).collect();
    Ok(Effect { changed, unsaved, lost: lost_by(contents, before, after)?, has_pushed: reversal.has_pushed })
}

/// What the change removed and `before` does not hold.
pub(super) fn lost_by(contents: &Contents<'_>, before: Node, after: Node) -> Result<Vec<Omitted>> {
    let deltas = left_out_differences(contents.forest, Some(before), after)?.into_iter();
    let lost = deltas.filter_map(|delta| match (delta.old, delta.new) {
        (Some(Node::LeftOut(reason)), None) if reason.hides_data() => Some(Omitted { path: delta.path, reason }),
        _ => None,
    });
    Ok(lost.collect())
}

impl<'a> Reversal<'a> {
    pub fn new(contents: &'a Contents<'a>, is_redo: bool) -> Self {
        Self { contents, is_redo, clashes: Vec::new(), kept: Kept::new(), pinned: Vec::new(), has_pushed: false }
    }

    /// `after`, with what the change did to the paths that it also hid, going by the workspace.
    ///
    /// A file there that is gone, or has not changed since the snapshot, is as the change left it. Of any other we
    /// cannot tell, so it stays, and is named. `is_newer` says whether a file has changed since.
    pub fn reveal(&mut self, [before, after, live]: [Node; 3], is_newer: &dyn Fn(&RelPath) -> bool) -> Result<Node> {
        let (forest, mut edits) = (self.contents.forest, Edits::default());
        for hidden in left_out_differences(forest, Some(before), after)? {
            let (true, Some(Node::LeftOut(reason))) = (hidden.hides_saved_path(), hidden.new) else { continue };
            let now = forest.lookup(live, &hidden.path)?;
            edits.set(&hidden.path, now);
            for (below, node) in forest.leaves(now)? {
                let (path, then) = (hidden.path.join(below.as_bytes()), forest.below(hidden.old, &below)?);
                if then.and_then(Node::content) != node.content() && is_newer(&path) {
                    edits.set(&path, then);
                    self.kept.extend(then.map(|_| (path, reason.into())));
                }
            }
        }
        edits.apply(forest, after, Some(live))
    }

    pub fn reverse(&mut self, path: &RelPath, sides: Sides) -> Result<Option<Node>> {
        let Sides { before, after, live } = sides;
        if before == after || live == before {
            return Ok(live);
        }
        if let (Some(Node::LeftOut(reason)), _) | (_, Some(Node::LeftOut(reason))) = (before, after) {
            let is_news = !reason.is_by_rule() && after.is_some() && live.is_some();
            self.kept.extend(is_news.then(|| (path.clone(), reason.into())));
            return Ok(live);
        }
        let is_dir = |node: Option<Node>| node.is_some_and(Node::is_dir);
        let stays_a_folder = is_dir(before) && is_dir(after);
        // What is left out now is put back by `protect`, which also names it.
        if (live == after && (self.is_redo || !stays_a_folder)) || live.is_some_and(Node::is_left_out) {
            return Ok(before);
        }
        // A restore that stopped between the two steps of a change of type has left the name free.
        if self.is_redo && live.is_none() && before.is_some() && is_dir(before) != is_dir(after) {
            return Ok(before);
        }
        // One that stopped while it emptied a folder has not put the file in its place yet.
        if self.is_redo && is_dir(before) && is_dir(live) && !is_dir(after) && after.is_some() {
            return self.reverse_folder(path, Sides { after: None, ..sides });
        }
        if git::is_repository(self.contents.forest, path, sides)? {
            return git::reverse_repository(self, path, sides);
        }
        let is_leaf = |node: Option<Node>| node.is_some_and(|node| !node.is_dir());
        if is_leaf(live) || is_leaf(after) || (after.is_none() && is_leaf(before)) {
            self.clashes.push(Clash { path: path.clone(), sides });
            return Ok(live);
        }
        self.reverse_folder(path, sides)
    }

    fn reverse_folder(&mut self, path: &RelPath, sides: Sides) -> Result<Option<Node>> {
        let (Sides { before, after, live }, forest) = (sides, self.contents.forest);
        let [before_listing, after_listing] = forest.differing(path, before, after)?;
        let live_listing = forest.listing(live)?;
        let (before_children, after_children) = (before_listing.children()?, after_listing.children()?);
        let live_children = live_listing.children()?;
        let mut edits = BTreeMap::new();
        for (name, before, after) in side_by_side(&before_children, &after_children).filter(|sides| sides.1 != sides.2)
        {
            let sides = Sides { before, after, live: find(&live_children, name) };
            edits.insert(name, self.reverse(&path.join(name), sides)?);
        }
        let children = edited(&live_children, edits);
        let meta = match (dir_meta(before), dir_meta(after), dir_meta(live)) {
            (None, _, None) => return Ok(before),
            (None, ..) if children.is_empty() => return Ok(before),
            (None, _, Some(live)) if before.is_none() => live,
            // A file cannot come back where a folder has to stay.
            (None, ..) => {
                self.clashes.push(Clash { path: path.clone(), sides });
                return Ok(live);
            }
            (Some(_), Some(_), None) if children.is_empty() => return Ok(None),
            (Some(before), _, None) => before,
            (Some(_), None, Some(live)) => live,
            (Some(before), Some(after), Some(live)) => match choose(after, live, before) {
                Some(meta) => meta,
                None => {
                    let folder = forest.put_dir(live, children)?;
                    let sides = Sides { before: Some(folder.with_meta(before)), live: Some(folder), ..sides };
                    self.clashes.push(Clash { path: path.clone(), sides });
                    return Ok(Some(folder));
                }
            },
        };
        forest.put_dir(meta, children).map(Some)
    }
}
