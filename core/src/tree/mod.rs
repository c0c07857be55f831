//! What a snapshot holds: one listing for each folder, stored as a blob. Touches no workspace.

mod diff;
mod edit;
mod forest;
mod selection;

use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};

pub(crate) use diff::{Delta, Tally, count, differences, left_out_differences, pair_renames, topmost_differences};
pub(crate) use edit::{Edits, dir_meta, edited, graft, overlay};
pub(crate) use forest::{Forest, ends_page, pages};
pub(crate) use selection::Selection;

use crate::api::error::Result;
use crate::path::RelPath;
use crate::store::{Blob, damaged};

/// Each level holds a descriptor and a stack frame.
pub(crate) const MAX_DEPTH: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Meta {
    /// The permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Node {
    File(Meta, Blob),
    /// The blob is the link's target.
    Link(Meta, Blob),
    Dir(Meta, Blob),
    /// Something was here that the snapshot does not hold.
    LeftOut(Omission),
}

/// Why a tree holds only a mark in a path's place. The order of the variants is part of the store format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Omission {
    Ignored,
    Cache,
    /// Our own stores, or a host's state folder.
    Internal,
    Special,
    Unreadable,
    TooLarge,
    TooDeep,
    OpenInHost,
}

impl Omission {
    /// Whether the path is left out for its name or place, whatever it holds.
    pub fn is_by_rule(self) -> bool {
        matches!(self, Self::Ignored | Self::Cache | Self::Internal)
    }

    /// Whether the path may hold data of the user's, so that its removal is a loss.
    pub fn hides_data(self) -> bool {
        !matches!(self, Self::Internal | Self::Special)
    }

    /// Whether the user may have counted on this path being saved.
    pub fn is_gap(self) -> bool {
        matches!(self, Self::Unreadable | Self::TooLarge | Self::TooDeep | Self::OpenInHost)
    }
}

/// A path that a tree leaves out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Omitted {
    pub path: RelPath,
    pub reason: Omission,
}

impl Node {
    pub fn is_dir(self) -> bool {
        matches!(self, Self::Dir(..))
    }

    pub fn is_left_out(self) -> bool {
        matches!(self, Self::LeftOut(_))
    }

    pub fn meta(self) -> Option<Meta> {
        match self {
            Self::File(meta, _) | Self::Link(meta, _) | Self::Dir(meta, _) => Some(meta),
            Self::LeftOut(_) => None,
        }
    }

    pub fn with_meta(self, meta: Meta) -> Self {
        match self {
            Self::File(_, blob) => Self::File(meta, blob),
            Self::Link(_, blob) => Self::Link(meta, blob),
            Self::Dir(_, blob) => Self::Dir(meta, blob),
            Self::LeftOut(_) => self,
        }
    }

    pub fn is_file(self) -> bool {
        matches!(self, Self::File(..))
    }

    /// The bytes of a file or a link.
    pub fn content(self) -> Option<Blob> {
        match self {
            Self::File(_, blob) | Self::Link(_, blob) => Some(blob),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Child<'a> {
    #[serde(with = "serde_bytes")]
    pub name: &'a [u8],
    pub node: Node,
}

/// A folder's children, encoded end to end in name order.
#[derive(Default)]
pub(crate) struct Listing {
    bytes: Vec<u8>,
}

impl Listing {
    pub fn of<'a>(children: impl IntoIterator<Item = Child<'a>>) -> Self {
        let children = children.into_iter();
        let mut bytes = Vec::with_capacity(children.size_hint().1.unwrap_or(0) * 64);
        for child in children {
            // Writing these types to memory cannot fail.
            let _ = postcard::to_io(&child, &mut bytes);
        }
        Self::new(bytes)
    }

    fn new(bytes: Vec<u8>) -> Self {
        Self { bytes }
    }

    /// Refuses any name that could lead out of the folder, and any that comes twice.
    pub fn children(&self) -> Result<Vec<Child<'_>>> {
        let mut children = Vec::with_capacity(self.bytes.len() / 48);
        let (mut rest, mut last_name) = (self.bytes.as_slice(), &b""[..]);
        while !rest.is_empty() {
            let (child, after) = postcard::take_from_bytes::<Child<'_>>(rest).map_err(|_| damaged())?;
            if !is_plain_name(child.name) || last_name >= child.name {
                return Err(damaged());
            }
            children.push(child);
            (rest, last_name) = (after, child.name);
        }
        Ok(children)
    }
}

pub(crate) fn is_plain_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && name.iter().all(|&byte| byte != b'/' && byte != 0)
}

pub(crate) fn find(children: &[Child<'_>], name: &[u8]) -> Option<Node> {
    children.binary_search_by(|child| child.name.cmp(name)).ok().map(|at| children[at].node)
}

/// Every name in either list, with what each has there.
pub(crate) fn side_by_side<'a>(
    left: &[Child<'a>],
    right: &[Child<'a>],
) -> impl Iterator<Item = (&'a [u8], Option<Node>, Option<Node>)> {
    left.iter().merge_join_by(right, |left, right| left.name.cmp(right.name)).map(|pair| match pair {
        EitherOrBoth::Both(left, right) => (left.name, Some(left.node), Some(right.node)),
        EitherOrBoth::Left(left) => (left.name, Some(left.node), None),
        EitherOrBoth::Right(right) => (right.name, None, Some(right.node)),
    })
}
