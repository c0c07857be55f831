//! Byte strings of any length: one object when short, else a list of content-defined chunks and runs of zeros.
//!
//! The same bytes always give the same blob, however they were read and wherever the file had holes.

use std::collections::HashSet;

use fastcdc::v2020::FastCDC;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::object::{self, Id, MAX_OBJECT_LEN};
use super::{Store, damaged};
use crate::api::error::{ErrorCode, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Blob {
    pub id: Id,
    pub len: u64,
    /// Whether `id` names a list of pieces.
    pub chunked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Piece {
    Data(Id),
    Zeros(u64),
}

impl Piece {
    pub fn id(self) -> Option<Id> {
        if let Self::Data(id) = self { Some(id) } else { None }
    }
}

/// How a kind of blob is cut. Changing these numbers changes blobs' ids.
#[derive(Clone, Copy)]
pub(crate) struct Class {
    /// Also the longest blob that stays whole. Chunks are at least an eighth of it, and on average a quarter.
    pub max_chunk: usize,
}

impl Class {
    pub const FILE: Self = Self { max_chunk: 512 << 10 };
    /// Small chunks, so that one change in a long list of paths stores little.
    pub const PATHS: Self = Self { max_chunk: 16 << 10 };
}

/// Where objects go.
pub(crate) trait Sink: Sync {
    fn put(&self, bytes: &[u8], compress: bool) -> Result<Id>;
}

/// Names objects and keeps none.
pub(crate) struct HashOnly;

impl Sink for HashOnly {
    fn put(&self, bytes: &[u8], _compress: bool) -> Result<Id> {
        Ok(Id::of(bytes))
    }
}

/// Weighs what a store would gain, without writing.
pub(crate) struct Scale<'a> {
    store: &'a Store,
    admitted: Mutex<HashSet<Id>>,
    trial: Mutex<Trial>,
}

#[derive(Default)]
struct Trial {
    objects: HashSet<Id>,
    left: u64,
    overhead: u64,
}

impl<'a> Scale<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, admitted: Mutex::default(), trial: Mutex::default() }
    }

    /// What `load` puts on the scale, at `overhead` an object beside its bytes. Past `limit` it is `store_full`.
    pub fn weigh(&self, limit: u64, overhead: u64, load: impl FnOnce() -> Result<()>) -> Result<u64> {
        *self.trial.lock() = Trial { objects: HashSet::new(), left: limit, overhead };
        load()?;
        let trial = std::mem::take(&mut *self.trial.lock());
        self.admitted.lock().extend(trial.objects);
        Ok(limit - trial.left)
    }
}

impl Sink for Scale<'_> {
    fn put(&self, bytes: &[u8], compress: bool) -> Result<Id> {
        let (id, trial) = (Id::of(bytes), &mut *self.trial.lock());
        if !self.admitted.lock().contains(&id) && trial.objects.insert(id) && !self.store.is_intact(id)? {
            let weight = object::pack(id, bytes, compress).map_err(super::write_error)?.1.len() as u64 + trial.overhead;
            trial.left = trial.left.checked_sub(weight).ok_or_else(|| ErrorCode::StoreFull.error("it does not fit"))?;
        }
        Ok(id)
    }
}

pub(crate) fn is_zeros(bytes: &[u8]) -> bool {
    bytes.chunks(256).all(|part| part == &[0; 256][..part.len()])
}

pub(crate) fn put_pieces(sink: &dyn Sink, pieces: &[Piece], len: u64) -> Result<Blob> {
    let list = postcard::to_stdvec(pieces).ok().filter(|list| list.len() <= MAX_OBJECT_LEN);
    let list = list.ok_or_else(|| ErrorCode::Refused.error("a file holds more than 200 GiB of data; ignore it"))?;
    Ok(Blob { id: sink.put(&list, false)?, len, chunked: true })
}

/// Builds a chunked blob from blocks.
pub(crate) struct BlobWriter<'a> {
    sink: &'a dyn Sink,
    class: Class,
    uncut: Vec<u8>,
    pieces: Vec<Piece>,
    len: u64,
}

impl<'a> BlobWriter<'a> {
    /// Every block but the last has this length. One that is all zeros is not stored.
    pub const BLOCK_LEN: usize = 1 << 20;

    pub fn new(sink: &'a dyn Sink, class: Class) -> Self {
        Self { sink, class, uncut: Vec::new(), pieces: Vec::new(), len: 0 }
    }

    pub fn whole(sink: &'a dyn Sink, bytes: &[u8], class: Class) -> Result<Blob> {
        if bytes.len() <= class.max_chunk {
            return Ok(Blob { id: sink.put(bytes, true)?, len: bytes.len() as u64, chunked: false });
        }
        let mut writer = Self::new(sink, class);
        bytes.chunks(Self::BLOCK_LEN).try_for_each(|block| writer.push_block(block))?;
        writer.finish()
    }

    pub fn push_block(&mut self, block: &[u8]) -> Result<()> {
        if is_zeros(block) {
            return self.push_zeros(block.len() as u64);
        }
        self.len += block.len() as u64;
        self.uncut.extend_from_slice(block);
        self.cut(self.class.max_chunk)
    }

    /// Stands for whole blocks, or for the end.
    pub fn push_zeros(&mut self, count: u64) -> Result<()> {
        self.cut(1)?;
        self.len += count;
        match self.pieces.last_mut() {
            Some(Piece::Zeros(run)) => *run += count,
            _ => self.pieces.push(Piece::Zeros(count)),
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Blob> {
        self.cut(1)?;
        put_pieces(self.sink, &self.pieces, self.len)
    }

    /// Stores chunks for as long as `at_least` bytes wait.
    fn cut(&mut self, at_least: usize) -> Result<()> {
        let max = self.class.max_chunk;
        let cutter = FastCDC::new(&self.uncut, max / 8, max / 4, max);
        let mut start = 0;
        while self.uncut.len() - start >= at_least {
            let end = cutter.cut(start, self.uncut.len() - start).1;
            self.pieces.push(Piece::Data(self.sink.put(&self.uncut[start..end], true)?));
            start = end;
        }
        self.uncut.drain(..start);
        Ok(())
    }
}

impl Store {
    pub fn pieces(&self, blob: Blob) -> Result<Vec<Piece>> {
        if blob.chunked {
            postcard::from_bytes(&self.get(blob.id)?).map_err(|_| damaged())
        } else {
            Ok(vec![Piece::Data(blob.id)])
        }
    }

    /// Passes each stored stretch of a blob to `reader`, with its offset. Zeros lie between them.
    pub fn stream(&self, blob: Blob, mut reader: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let mut offset = 0u64;
        for piece in self.pieces(blob)? {
            let bytes = if let Piece::Data(id) = piece { self.get(id)? } else { Vec::new() };
            let len = if let Piece::Zeros(count) = piece { count } else { bytes.len() as u64 };
            let end = offset.checked_add(len).filter(|&end| end <= blob.len).ok_or_else(damaged)?;
            reader(offset, &bytes)?;
            offset = end;
        }
        if offset == blob.len { Ok(()) } else { Err(damaged()) }
    }

    /// The caller has seen that the blob's length is one that it can hold.
    pub fn read_blob(&self, blob: Blob) -> Result<Vec<u8>> {
        if !blob.chunked {
            return self.get(blob.id);
        }
        let mut whole = vec![0; usize::try_from(blob.len).map_err(|_| damaged())?];
        self.stream(blob, |offset, bytes| {
            whole[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        })?;
        Ok(whole)
    }

    /// Whether every object of the blob is there and passes its checksum.
    pub fn holds(&self, blob: Blob) -> Result<bool> {
        let pieces = match self.pieces(blob) {
            Err(error) if error.code() == ErrorCode::Corrupt => return Ok(false),
            pieces => pieces?,
        };
        for id in pieces.into_iter().filter_map(Piece::id) {
            if !self.is_intact(id)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
