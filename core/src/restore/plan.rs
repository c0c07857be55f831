//! The difference between two trees, as work to do in each folder that stays.

use crate::api::error::Result;
use crate::path::RelPath;
use crate::tree::{Forest, Meta, Node, side_by_side};

pub(crate) struct FolderPlan {
    pub(super) path: RelPath,
    pub(super) old: Meta,
    pub(super) new: Meta,
    pub(super) steps: Vec<Step>,
}

/// One name to remove, create or replace, with all that is below it.
pub(super) struct Step {
    pub name: Vec<u8>,
    pub old: Option<Node>,
    pub new: Option<Node>,
    /// The name under which `new` waits, once it is built.
    pub staged: Option<String>,
}

/// Folders come before those inside them.
pub(crate) fn plan(forest: &Forest<'_>, live: Node, wanted: Node) -> Result<Vec<FolderPlan>> {
    let mut folders = Vec::new();
    let mut pending = vec![(RelPath::default(), live, wanted)];
    while let Some((path, live @ Node::Dir(old, _), wanted @ Node::Dir(new, _))) = pending.pop() {
        let [live, wanted] = forest.differing(&path, Some(live), Some(wanted))?;
        let mut steps = Vec::new();
        for (name, old, new) in side_by_side(&live.children()?, &wanted.children()?).filter(|sides| sides.1 != sides.2)
        {
            match (old, new) {
                (Some(old @ Node::Dir(..)), Some(new @ Node::Dir(..))) => pending.push((path.join(name), old, new)),
                (Some(Node::LeftOut(_)), _) | (_, Some(Node::LeftOut(_))) => {}
                _ => steps.push(Step { name: name.to_vec(), old, new, staged: None }),
            }
        }
        if old != new || !steps.is_empty() {
            folders.push(FolderPlan { path, old, new, steps });
        }
    }
    Ok(folders)
}
