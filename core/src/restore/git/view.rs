//! A repository's folder, as one of the three trees of an undo has it.

use bstr::ByteSlice;
use gix_hash::Kind;

use super::super::reverse::Sides;
use crate::api::error::Result;
use crate::diff::Contents;
use crate::path::RelPath;
use crate::tree::{Forest, Node};

/// An index, or the index of a pack, is read whole up to this size.
pub(super) const MAX_FILE_LEN: u64 = 1 << 30;

pub(super) struct View<'a> {
    contents: &'a Contents<'a>,
    /// Where the folder is in the workspace.
    folder: RelPath,
    root: Option<Node>,
    pub hash: Kind,
}

pub(super) struct Views<'a> {
    pub before: View<'a>,
    pub after: View<'a>,
    pub live: View<'a>,
}

impl<'a> Views<'a> {
    pub fn new(contents: &'a Contents<'a>, folder: &RelPath, sides: Sides) -> Result<Self> {
        let before = View::new(contents, folder, sides.before, Kind::Sha1)?;
        let [after, live] = [sides.after, sides.live].map(|root| View::new(contents, folder, root, before.hash));
        Ok(Self { before, after: after?, live: live? })
    }

    /// What `read` finds before the change, after it, and now.
    pub fn each<T>(&self, read: impl Fn(&View<'a>) -> Result<T>) -> Result<[T; 3]> {
        Ok([read(&self.before)?, read(&self.after)?, read(&self.live)?])
    }

    pub fn sides(&self, path: &RelPath) -> Result<Sides> {
        self.each(|view| view.node(path)).map(|[before, after, live]| Sides { before, after, live })
    }
}

impl<'a> View<'a> {
    /// `hash` applies if the config does not say, as when it was deleted.
    pub fn new(contents: &'a Contents<'a>, folder: &RelPath, root: Option<Node>, hash: Kind) -> Result<Self> {
        let view = Self { contents, folder: folder.clone(), root, hash };
        let says_sha256 = |line: &[u8]| line.to_ascii_lowercase().replace(" ", "").trim() == b"objectformat=sha256";
        let is_sha256 = view.read("config")?.is_some_and(|config| config.lines().any(says_sha256));
        Ok(Self { hash: if is_sha256 { Kind::Sha256 } else { hash }, ..view })
    }

    pub fn forest(&self) -> &'a Forest<'a> {
        self.contents.forest
    }

    /// A path of the repository, as a path of the workspace.
    pub fn path(&self, path: impl AsRef<[u8]>) -> RelPath {
        self.folder.join(path.as_ref())
    }

    pub fn node(&self, path: impl AsRef<[u8]>) -> Result<Option<Node>> {
        self.forest().below(self.root, path)
    }

    pub fn children(&self, folder: impl AsRef<[u8]>) -> Result<Vec<(Vec<u8>, Node)>> {
        let listing = self.forest().listing(self.node(folder)?)?;
        Ok(listing.children()?.iter().map(|child| (child.name.to_vec(), child.node)).collect())
    }

    pub fn read(&self, path: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        self.read_node(&path, self.node(&path)?)
    }

    /// Any of the three trees may be one that was only hashed, as when unsaved changes are looked at.
    pub fn read_node(&self, path: impl AsRef<[u8]>, node: Option<Node>) -> Result<Option<Vec<u8>>> {
        let path = self.path(path);
        self.contents
            .live(&path, node.filter(|node| node.is_file()))
            .map_or(Ok(None), |content| content.bytes(MAX_FILE_LEN))
    }
}
