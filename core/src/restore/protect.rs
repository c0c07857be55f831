//! Puts back into the wanted tree whatever a restore must leave alone. Touches no file.

use super::{GIT, Kept};
use crate::api::Reason;
use crate::api::error::{Error, Result};
use crate::path::RelPath;
use crate::scan::{IGNORE_FILE, MAX_IGNORE_LEN, Rules, Site};
use crate::sys::MountTable;
use crate::tree::{Child, Forest, Node, side_by_side};

pub(crate) struct Protection<'a> {
    pub forest: &'a Forest<'a>,
    /// The target's own rules. What they match may have existed then, unrecorded.
    pub target_rules: Option<&'a Rules>,
    /// If the target is a safety snapshot, what its restore made of it. That did not exist then, whatever the rules say.
    pub restored: Option<Node>,
    /// Whether the `.git` that is there now may be changed.
    pub may_rewind: &'a dyn Fn(Node) -> bool,
    /// What is in it at the start stays too.
    pub kept: Kept,
}

impl Protection<'_> {
    pub fn protect(&mut self, path: &RelPath, live: Option<Node>, wanted: Option<Node>) -> Result<Option<Node>> {
        if live == wanted || self.kept.contains_key(path) {
            return Ok(live);
        }
        let ignored_then = |live: Node| self.target_rules.is_some_and(|rules| rules.ignores(path, live.is_dir()));
        match (live, wanted) {
            (None, Some(Node::LeftOut(reason))) if reason.is_by_rule() => Ok(None),
            (Some(Node::LeftOut(reason)), _) | (_, Some(Node::LeftOut(reason))) => {
                Ok(self.keep(path, reason.into(), live))
            }
            (Some(node), None) if ignored_then(node) && self.forest.below(self.restored, path)?.is_none() => {
                Ok(self.keep(path, Reason::Ignored, live))
            }
            (Some(Node::Dir(meta, _)), _) => {
                let (live_listing, wanted_listing) =
                    (self.forest.listing_at(path, live)?, self.forest.listing(wanted)?);
                let wanted_children = wanted_listing.children()?;
                let children = self.protect_children(path, &live_listing.children()?, &wanted_children, wanted)?;
                match wanted {
                    _ if children == wanted_children => Ok(wanted),
                    Some(Node::Dir(meta, _)) => self.forest.put_dir(meta, children).map(Some),
                    _ => {
                        self.kept.extend(wanted.map(|_| (path.clone(), Reason::Occupied)));
                        self.forest.put_dir(meta, children).map(Some)
                    }
                }
            }
            _ => Ok(wanted),
        }
    }

    fn protect_children<'n>(
        &mut self,
        path: &RelPath,
        live: &[Child<'n>],
        wanted: &[Child<'n>],
        folder: Option<Node>,
    ) -> Result<Vec<Child<'n>>> {
        let mut children = Vec::with_capacity(wanted.len());
        let mut repository = None;
        for (name, live, wanted) in side_by_side(live, wanted) {
            let node = match live {
                _ if live == wanted => live,
                Some(live) if name == GIT && !live.is_left_out() && !(self.may_rewind)(live) => {
                    repository = Some(live);
                    continue;
                }
                _ => self.protect(&path.join(name), live, wanted)?,
            };
            children.extend(node.map(|node| Child { name, node }));
        }
        // Commits and staged work are the user's. They go only with their whole folder, and only if all is saved.
        if let Some(node) = repository {
            let stays = folder.is_some_and(Node::is_dir) || !children.is_empty();
            if stays || self.protect(&path.join(GIT), Some(node), None)?.is_some() {
                self.kept.insert(path.join(GIT), Reason::Git);
                children.insert(children.partition_point(|child| child.name < GIT), Child { name: GIT, node });
            }
        }
        Ok(children)
    }

    fn keep(&mut self, path: &RelPath, reason: Reason, live: Option<Node>) -> Option<Node> {
        self.kept.insert(path.clone(), reason);
        live
    }
}

/// A folder that is a mount point can be restored inside. Anything else would empty it, and then fail.
pub(super) fn mounts_in_the_way(forest: &Forest<'_>, site: &Site<'_>, live: Node, asked: Node) -> Result<Kept> {
    let mut kept = Kept::new();
    for point in MountTable::open().and_then(|mut table| table.points_below(site.path)).unwrap_or_default() {
        match (forest.lookup(live, &point)?, forest.lookup(asked, &point)?) {
            (None | Some(Node::LeftOut(_)), _) | (Some(Node::Dir(..)), Some(Node::Dir(..))) => {}
            (now, wanted) => kept.extend((now != wanted).then_some((point, Reason::Mounted))),
        }
    }
    Ok(kept)
}

/// The rules that a snapshot was taken under.
pub(super) fn rules_of(forest: &Forest<'_>, tree: Node) -> Result<Option<Rules>> {
    let read = |node: Option<Node>| {
        let blob = node.and_then(Node::content).filter(|blob| blob.len <= MAX_IGNORE_LEN);
        match blob.map(|blob| forest.store.read_blob(blob)).transpose() {
            // Without them, the tree still marks what it left out.
            Err(Error::Damaged) => Ok(None),
            text => text,
        }
    };
    let text = match forest.lookup(tree, &IGNORE_FILE.as_bytes().into())? {
        link @ Some(Node::Link(..)) => {
            let target = read(link)?.unwrap_or_default();
            read(forest.lookup(tree, &target.strip_prefix(b"./").unwrap_or(&target).into())?)?
        }
        file => read(file)?,
    };
    Ok(text.map(|text| Rules::parse(&text)))
}
