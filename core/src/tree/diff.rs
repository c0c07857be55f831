//! Compares two trees, at the cost of what differs.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{Forest, Node, Omission, Selection, side_by_side};
use crate::api::ChangeKind;
use crate::api::error::Result;
use crate::path::RelPath;

/// One path that differs. "Not in the snapshot" is not "did not exist", so a left-out path is no change, unless it
/// was saved before and has become something that cannot be.
#[derive(Debug, Clone)]
pub(crate) struct Delta {
    pub path: RelPath,
    pub old_path: Option<RelPath>,
    pub old: Option<Node>,
    pub new: Option<Node>,
}

impl Delta {
    /// Whether a new rule, tag or mode took a saved path out of sight, so that the new tree does not say what became of it.
    pub fn hides_saved_path(&self) -> bool {
        self.old.is_some_and(|old| !old.is_left_out())
            && matches!(self.new, Some(Node::LeftOut(Omission::Ignored | Omission::Cache | Omission::Unreadable)))
    }

    pub fn kind(&self) -> ChangeKind {
        match (&self.old_path, self.old, self.new) {
            (Some(_), ..) => ChangeKind::Renamed,
            (_, None, _) => ChangeKind::Added,
            (_, _, None) => ChangeKind::Removed,
            _ => ChangeKind::Modified,
        }
    }
}

/// In tree order. The root of a first snapshot is no change.
pub(crate) fn differences(
    forest: &Forest<'_>,
    old: Option<Node>,
    new: Node,
    selection: &Selection,
) -> Result<Vec<Delta>> {
    let mut deltas = Vec::new();
    compare(forest, &RelPath::default(), old, Some(new), selection, &mut deltas)?;
    deltas.retain(|delta| !delta.path.is_root() || delta.old.is_some());
    Ok(deltas)
}

/// The paths that differ and are left out on either side, most of which [`differences`] passes over. In tree order.
pub(crate) fn left_out_differences(forest: &Forest<'_>, old: Option<Node>, new: Node) -> Result<Vec<Delta>> {
    let (mut found, mut waiting) = (Vec::new(), vec![(RelPath::default(), old, Some(new))]);
    while let Some((path, old, new)) = waiting.pop() {
        if [old, new].into_iter().flatten().any(Node::is_left_out) {
            found.push(Delta { path, old_path: None, old, new });
        } else if [old, new].into_iter().flatten().any(Node::is_dir) {
            let [old, new] = forest.differing(&path, old, new)?;
            let (old, new, first) = (old.children()?, new.children()?, waiting.len());
            let changed = side_by_side(&old, &new).filter(|(_, old, new)| old != new);
            waiting.extend(changed.map(|(name, old, new)| (path.join(name), old, new)));
            waiting[first..].reverse();
        }
    }
    Ok(found)
}

fn compare(
    forest: &Forest<'_>,
    path: &RelPath,
    old: Option<Node>,
    new: Option<Node>,
    selection: &Selection,
    deltas: &mut Vec<Delta>,
) -> Result<()> {
    let delta = |old, new| Delta { path: path.clone(), old_path: None, old, new };
    if old == new || [old, new].into_iter().flatten().any(Node::is_left_out) {
        // A new cache tag is inside the folder that it hides, so only that folder can show the change.
        let spoiled = old.is_some_and(|old| !old.is_left_out())
            && matches!(new, Some(Node::LeftOut(why)) if why == Omission::Cache || !why.is_by_rule());
        deltas.extend((spoiled && selection.is_all()).then(|| delta(old, new)));
        return Ok(());
    }
    if ![old, new].into_iter().flatten().any(Node::is_dir) {
        deltas.extend(selection.is_all().then(|| delta(old, new)));
        return Ok(());
    }
    let [old_listing, new_listing] = forest.differing(path, old, new)?;
    let (old_children, new_children) = (old_listing.children()?, new_listing.children()?);
    let own = match (old, new) {
        (Some(Node::Dir(before, _)), Some(Node::Dir(after, _))) => (before != after).then_some((old, new)),
        // A folder that comes or goes shows through its files, unless it has none.
        _ if old_children.iter().chain(&new_children).all(|child| child.node.is_left_out()) => Some((old, new)),
        _ => Some((old.filter(|node| !node.is_dir()), new.filter(|node| !node.is_dir())))
            .filter(|own| *own != (None, None)),
    };
    deltas.extend(own.filter(|_| selection.is_all()).map(|(old, new)| delta(old, new)));
    for (name, old, new) in side_by_side(&old_children, &new_children).filter(|(_, old, new)| old != new) {
        if let Some(selection) = selection.child(name) {
            compare(forest, &path.join(name), old, new, selection, deltas)?;
        }
    }
    Ok(())
}

/// Joins a removal and an addition of the same bytes into a rename. Those that keep their name are paired first.
pub(crate) fn pair_renames(mut deltas: Vec<Delta>) -> Vec<Delta> {
    for same_name in [true, false] {
        let identity = |node: Node, path: &RelPath| {
            // Every empty file is like every other.
            let blob = node.content().filter(|blob| same_name || blob.len > 0)?;
            Some((blob, matches!(node, Node::Link(..)), same_name.then(|| path.split().1.to_vec())))
        };
        let mut removed: HashMap<_, VecDeque<usize>> = HashMap::new();
        for (at, delta) in deltas.iter().enumerate().filter(|(_, delta)| delta.new.is_none()) {
            if let Some(identity) = delta.old.and_then(|node| identity(node, &delta.path)) {
                removed.entry(identity).or_default().push_back(at);
            }
        }
        if removed.is_empty() {
            continue;
        }
        for at in 0..deltas.len() {
            if let Delta { old: None, new: Some(node), path, .. } = &deltas[at]
                && let Some(source) = identity(*node, path).and_then(|identity| removed.get_mut(&identity)?.pop_front())
            {
                deltas[at].old = deltas[source].old.take();
                deltas[at].old_path = Some(std::mem::take(&mut deltas[source].path));
            }
        }
        deltas.retain(|delta| delta.old.is_some() || delta.new.is_some());
    }
    deltas
}

/// How many paths a snapshot changed. The order of the fields is part of the store format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub added: u64,
    pub modified: u64,
    pub removed: u64,
    pub renamed: u64,
}

pub(crate) fn count(deltas: &[Delta]) -> Tally {
    let of = |kind| deltas.iter().filter(|delta| delta.kind() == kind).count() as u64;
    Tally {
        added: of(ChangeKind::Added),
        modified: of(ChangeKind::Modified),
        removed: of(ChangeKind::Removed),
        renamed: of(ChangeKind::Renamed),
    }
}

/// Adds to `found` the outermost paths at which two trees differ, other than in a folder's content. A folder that
/// differs in its own mode or owner is added whole.
pub(crate) fn topmost_differences(
    forest: &Forest<'_>,
    path: &RelPath,
    [old, new]: [Option<Node>; 2],
    found: &mut Vec<RelPath>,
) -> Result<()> {
    if !matches!((old, new), (Some(Node::Dir(old, _)), Some(Node::Dir(new, _))) if old == new) {
        found.push(path.clone());
        return Ok(());
    }
    let [old, new] = forest.differing(path, old, new)?;
    for (name, old, new) in side_by_side(&old.children()?, &new.children()?).filter(|sides| sides.1 != sides.2) {
        topmost_differences(forest, &path.join(name), [old, new], found)?;
    }
    Ok(())
}
