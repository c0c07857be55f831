//! Reads the bytes behind a tree's files.
//!
//! A preview or a diff against the workspace has trees whose files were hashed and not stored. Those are read from the
//! workspace, and what a preview makes up, such as a merged file, stays in memory.

use std::collections::HashMap;
use std::os::fd::AsFd;

use parking_lot::Mutex;

use crate::api::error::{Error, Result};
use crate::path::RelPath;
use crate::progress::Progress;
use crate::scan::{Site, open_below, read_leaf};
use crate::sqlite;
use crate::store::{Blob, BlobWriter, Class, Id, Piece, Sink};
use crate::tree::{Forest, Node};

/// A longer file is neither merged nor shown line by line.
pub(crate) const MAX_TEXT_LEN: u64 = 8 << 20;

pub(crate) struct Contents<'a> {
    pub forest: &'a Forest<'a>,
    /// `None` when no tree in question is the workspace's, or its folder is gone.
    pub site: Option<&'a Site<'a>>,
    made: Objects,
}

/// Objects in memory. It keeps those that fit in its room, and always the last, which is a long blob's list of pieces.
struct Objects(Mutex<Kept>);

struct Kept {
    objects: HashMap<Id, Vec<u8>>,
    room: u64,
    overflow: Option<Id>,
}

impl Objects {
    fn with_room(room: u64) -> Self {
        Self(Mutex::new(Kept { objects: HashMap::new(), room, overflow: None }))
    }

    fn get(&self, id: Id) -> Option<Vec<u8>> {
        self.0.lock().objects.get(&id).cloned()
    }
}

impl Sink for Objects {
    fn put(&self, bytes: &[u8], _compress: bool) -> Result<Id> {
        let (id, kept) = (Id::of(bytes), &mut *self.0.lock());
        if let Some(earlier) = kept.overflow.take() {
            kept.objects.remove(&earlier);
        }
        if kept.objects.insert(id, bytes.to_vec()).is_none() && kept.room == 0 {
            kept.overflow = Some(id);
        }
        kept.room = kept.room.saturating_sub(bytes.len() as u64);
        Ok(id)
    }
}

/// One file's content, wherever it is kept.
pub(crate) struct Content<'a> {
    contents: &'a Contents<'a>,
    blob: Blob,
    /// For a file that is only in the workspace.
    unsaved: Option<&'a RelPath>,
    is_link: bool,
}

impl<'a> Contents<'a> {
    pub fn new(forest: &'a Forest<'a>, site: Option<&'a Site<'a>>) -> Self {
        Self { forest, site, made: Objects::with_room(u64::MAX) }
    }

    /// Makes a new file's content available to trees.
    pub fn put(&self, bytes: &[u8]) -> Result<Blob> {
        BlobWriter::whole(self.sink(), bytes, Class::FILE)
    }

    pub fn sink(&self) -> &dyn Sink {
        if self.forest.is_dry() { &self.made } else { self.forest.store }
    }

    /// The content of a file or link of a snapshot.
    pub fn stored(&'a self, node: Option<Node>) -> Option<Content<'a>> {
        Some(Content {
            contents: self,
            blob: node?.content()?,
            unsaved: None,
            is_link: matches!(node, Some(Node::Link(..))),
        })
    }

    /// The content of a file or link of the workspace's tree, where it is at `path`.
    pub fn live(&'a self, path: &'a RelPath, node: Option<Node>) -> Option<Content<'a>> {
        let content = self.stored(node)?;
        let is_at_hand = !self.forest.is_dry()
            || self.site.is_none()
            || self.made.0.lock().objects.contains_key(&content.blob.id)
            || self.forest.store.holds(content.blob) == Ok(true);
        Some(Content { unsaved: (!is_at_hand).then_some(path), ..content })
    }
}

impl Contents<'_> {
    /// The bytes of a snapshot's file or link, if it is at most [`MAX_TEXT_LEN`] long.
    pub fn stored_text(&self, node: Option<Node>) -> Result<Option<Vec<u8>>> {
        self.stored(node).map_or(Ok(None), |content| content.bytes(MAX_TEXT_LEN))
    }

    pub fn live_text(&self, path: &RelPath, node: Option<Node>) -> Result<Option<Vec<u8>>> {
        self.live(path, node).map_or(Ok(None), |content| content.bytes(MAX_TEXT_LEN))
    }
}

/// Enough of a file to compare it with another: the bytes of its first piece, and the ids of all.
pub(crate) struct Outline {
    pub start: Vec<u8>,
    pieces: Vec<Piece>,
}

impl Content<'_> {
    /// `None` if it is longer than `limit`, or is unsaved and can no longer be read.
    pub fn bytes(&self, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some((blob, objects)) = (self.blob.len <= limit).then(|| self.fetch(limit + 1)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        if blob.len > limit {
            return Ok(None);
        }
        let mut bytes = Vec::with_capacity(blob.len as usize);
        for piece in self.pieces(blob, &objects)? {
            match piece {
                Piece::Data(id) => bytes.extend(self.object(id, &objects)?),
                Piece::Zeros(count) => bytes.resize(bytes.len() + count.min(blob.len) as usize, 0),
            }
            if bytes.len() as u64 > blob.len {
                return Err(Error::Damaged);
            }
        }
        Ok(Some(bytes))
    }

    pub fn outline(&self) -> Result<Outline> {
        let Some((blob, objects)) = self.fetch(1)? else {
            return Ok(Outline { start: Vec::new(), pieces: Vec::new() });
        };
        let pieces = self.pieces(blob, &objects)?;
        let start = pieces.first().and_then(|piece| piece.id()).map(|id| self.object(id, &objects)).transpose()?;
        Ok(Outline { start: start.unwrap_or_default(), pieces })
    }

    pub fn is_database(&self) -> Result<bool> {
        Ok(self.may_be_database() && sqlite::is_database(&self.outline()?.start))
    }

    /// Whether both are SQLite databases with the same pages.
    pub fn is_same_database(&self, other: &Self) -> Result<bool> {
        if !self.may_be_database() || self.blob.len != other.blob.len {
            return Ok(false);
        }
        let mut outlines = [self.outline()?, other.outline()?];
        outlines.iter_mut().for_each(|outline| sqlite::clear_volatile_fields(&mut outline.start));
        let [one, other] = outlines;
        Ok(sqlite::is_database(&one.start) && one.start == other.start && one.pieces[1..] == other.pieces[1..])
    }

    /// Whether `self` begins with all of `earlier`. Of a long file the last piece of `earlier` is taken on trust.
    pub fn continues(&self, earlier: &Self) -> Result<bool> {
        if self.blob.len < earlier.blob.len {
            return Ok(false);
        }
        if let Some((now, then)) = self.bytes(MAX_TEXT_LEN)?.zip(earlier.bytes(MAX_TEXT_LEN)?) {
            return Ok(now.starts_with(&then));
        }
        let (now, then) = (self.outline()?, earlier.outline()?);
        Ok(now.start.starts_with(&then.start) && now.pieces.starts_with(&then.pieces[..then.pieces.len().max(1) - 1]))
    }

    fn may_be_database(&self) -> bool {
        !self.is_link && self.blob.len > 0 && self.blob.len.is_multiple_of(512)
    }

    /// Reads an unsaved file, and keeps about `room` bytes of it. It may have changed since it was hashed.
    fn fetch(&self, room: u64) -> Result<Option<(Blob, Objects)>> {
        let objects = Objects::with_room(room);
        let Some((path, site)) = self.unsaved.zip(self.contents.site) else { return Ok(Some((self.blob, objects))) };
        let (folder, name) = path.split();
        let Ok(dir) = open_below(site.root.as_fd(), &folder) else { return Ok(None) };
        if site.host_files.contains(dir.as_fd(), name) {
            return Ok(None);
        }
        let reading = read_leaf(dir.as_fd(), name, self.is_link, &objects, &Progress::default())?;
        Ok(reading.ok().map(|reading| (reading.blob, objects)))
    }

    fn pieces(&self, blob: Blob, objects: &Objects) -> Result<Vec<Piece>> {
        if blob.chunked {
            postcard::from_bytes(&self.object(blob.id, objects)?).map_err(|_| Error::Damaged)
        } else {
            Ok(vec![Piece::Data(blob.id)])
        }
    }

    fn object(&self, id: Id, objects: &Objects) -> Result<Vec<u8>> {
        objects.get(id).or_else(|| self.contents.made.get(id)).map_or_else(|| self.contents.forest.store.get(id), Ok)
    }
}
