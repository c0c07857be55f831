//! Makes new trees from old ones.

use std::collections::BTreeMap;

use super::{Child, Forest, Meta, Node, Selection, find};
use crate::api::error::Result;
use crate::path::RelPath;

pub(crate) fn dir_meta(node: Option<Node>) -> Option<Meta> {
    node.filter(|node| node.is_dir())?.meta()
}

/// `children`, with `edits` made. An edit to `None` removes its name.
pub(crate) fn edited<'a>(children: &[Child<'a>], edits: BTreeMap<&'a [u8], Option<Node>>) -> Vec<Child<'a>> {
    let untouched = children.iter().filter(|child| !edits.contains_key(child.name)).copied();
    let mut children: Vec<Child<'a>> = untouched.collect();
    children.extend(edits.into_iter().filter_map(|(name, node)| Some(Child { name, node: node? })));
    children.sort_by_key(|child| child.name);
    children
}

/// `live`, with the selected paths as `target` has them.
pub(crate) fn graft(
    forest: &Forest<'_>,
    live: Option<Node>,
    target: Option<Node>,
    selection: &Selection,
) -> Result<Option<Node>> {
    let Selection::Some(selected) = selection else { return Ok(target) };
    if live == target || [live, target].into_iter().flatten().any(Node::is_left_out) {
        return Ok(target);
    }
    let (live_listing, target_listing) = (forest.listing(live)?, forest.listing(target)?);
    let (live_children, target_children) = (live_listing.children()?, target_listing.children()?);
    let mut edits = BTreeMap::new();
    for (name, selection) in selected {
        edits.insert(&name[..], graft(forest, find(&live_children, name), find(&target_children, name), selection)?);
    }
    let children = edited(&live_children, edits);
    match dir_meta(live).or(dir_meta(target).filter(|_| !children.is_empty())) {
        Some(meta) => forest.put_dir(meta, children).map(Some),
        None => Ok(live),
    }
}

/// `known`, brought up to date with a scan of the selected paths. Unlike [`graft`] it takes the folders above them from
/// the scan too, so that the result shows which folder a missing path is missing from.
pub(crate) fn overlay(
    forest: &Forest<'_>,
    known: Option<Node>,
    scanned: Option<Node>,
    selection: &Selection,
) -> Result<Option<Node>> {
    let (Selection::Some(selected), Some(meta)) = (selection, dir_meta(scanned)) else { return Ok(scanned) };
    let (known_listing, scanned_listing) = (forest.listing(known)?, forest.listing(scanned)?);
    let (known, scanned) = (known_listing.children()?, scanned_listing.children()?);
    let mut edits = BTreeMap::new();
    for (name, selection) in selected {
        edits.insert(&name[..], overlay(forest, find(&known, name), find(&scanned, name), selection)?);
    }
    forest.put_dir(meta, edited(&known, edits)).map(Some)
}

/// Paths to set or remove. An edit of a folder applies before the edits inside it.
#[derive(Default)]
pub(crate) struct Edits {
    replacement: Replacement,
    below: BTreeMap<Vec<u8>, Edits>,
}

#[derive(Clone, Copy, Default)]
enum Replacement {
    #[default]
    Keep,
    With(Option<Node>),
}

impl Edits {
    pub fn set(&mut self, path: &RelPath, node: Option<Node>) {
        let edit = path.names().fold(self, |edits, name| edits.below.entry(name.to_vec()).or_default());
        edit.replacement = Replacement::With(node);
    }

    pub fn is_empty(&self) -> bool {
        self.below.is_empty() && matches!(self.replacement, Replacement::Keep)
    }

    /// The edited tree. Folders come and go as in `model`: one that has to be made takes its mode from there, and one
    /// that the edits leave empty stays only if it is there. An edit below a file is dropped.
    pub fn apply(&self, forest: &Forest<'_>, tree: Node, model: Option<Node>) -> Result<Node> {
        let Some(meta) = dir_meta(Some(tree)).filter(|_| !self.is_empty()) else { return Ok(tree) };
        self.apply_below(forest, Some(tree), model, meta)?.map_or_else(|| forest.emptied(tree), Ok)
    }

    fn apply_below(
        &self,
        forest: &Forest<'_>,
        node: Option<Node>,
        model: Option<Node>,
        outer: Meta,
    ) -> Result<Option<Node>> {
        let node = if let Replacement::With(new) = self.replacement { new } else { node };
        if self.below.is_empty() || node.is_some_and(|node| !node.is_dir()) {
            return Ok(node);
        }
        let meta = dir_meta(node).or(dir_meta(model)).unwrap_or(outer);
        let (listing, model_listing) = (forest.listing(node)?, forest.listing(model)?);
        let (children, model_children) = (listing.children()?, model_listing.children()?);
        let mut edits = BTreeMap::new();
        for (name, below) in &self.below {
            edits.insert(
                &name[..],
                below.apply_below(forest, find(&children, name), find(&model_children, name), meta)?,
            );
        }
        let children = edited(&children, edits);
        if children.is_empty() && !(node.is_some() && model.is_some_and(Node::is_dir)) {
            return Ok(None);
        }
        forest.put_dir(meta, children).map(Some)
    }
}
