//! Immutable objects, and named records, in one append-only log. Knows nothing of workspaces.
//!
//! Whoever uses a [`Store`] holds its folder's lock. Objects and record changes pile up in a batch, which `commit` makes
//! count, all or none, with one sync.

mod blob;
mod compact;
mod disk;
mod folder;
mod frame;
mod index;
mod log;
mod merge;
mod object;
mod replay;
mod run;
#[cfg(test)]
mod tests;
mod tip;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use blob::{Blob, BlobWriter, Class, HashOnly, Piece, Scale, Sink, is_zeros, put_pieces};
pub(crate) use compact::{Survey, Sweep};
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use disk::DiskFile;
pub(crate) use disk::{Disk, Folder};
pub(crate) use folder::StoreFolder;
pub(crate) use object::Id;

use self::frame::{Commit, Frame, Kind, Location, Position};
use self::index::{Index, Map};
use self::log::{Appender, Log};
use self::replay::{Batch, Replayed};
use self::tip::Tip;
use crate::api::error::{Error, ErrorCode, Result};

/// Past this much log, the tail moves into the index.
const MAX_TAIL_LEN: u64 = if cfg!(test) { 8 << 10 } else { 256 << 10 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    Synced,
    /// Survives the process but perhaps not the machine, until the next synced commit.
    Unsynced,
}

pub(crate) struct Store {
    disk: Arc<dyn Disk>,
    log: Log,
    index: Index,
    writer: Mutex<Writer>,
    staged: Map,
    /// The end of the last commit, or of its seal.
    committed: Position,
    tail_len: u64,
    other_files_len: u64,
    found_damage: bool,
    /// Whether this process's last commit was synced.
    synced: bool,
    /// Changes whenever the index is read afresh.
    lineage: u64,
}

pub(crate) struct Staged(Map);

struct Writer {
    appender: Appender,
    tip: Tip,
    objects: HashMap<Id, Location>,
    digest: u32,
    batch_len: u64,
    /// What opening found at the end of the log, for the first write to put right. Readers change nothing.
    unrepaired: Option<Replayed>,
    /// Whether the tip has changed since the lock was taken.
    announced: bool,
    /// Set when memory and disk may disagree. Nothing more is written until the store is opened afresh.
    failed: bool,
}

pub(crate) fn random() -> u64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    high ^ low
}

pub(crate) fn checksummed(mut bytes: Vec<u8>) -> Vec<u8> {
    // Inverted, so that a run of zeros is never valid.
    bytes.extend_from_slice(&(!crc32fast::hash(&bytes)).to_le_bytes());
    bytes
}

pub(crate) fn verified(bytes: &[u8]) -> Option<&[u8]> {
    let (bytes, checksum) = bytes.split_last_chunk()?;
    (!crc32fast::hash(bytes) == u32::from_le_bytes(*checksum)).then_some(bytes)
}

fn read_error(cause: io::Error) -> Error {
    Error::io("read the store", cause)
}

fn write_error(cause: io::Error) -> Error {
    if crate::sys::is_disk_full(&cause) {
        ErrorCode::StoreFull.error(format!("the store's disk is full ({cause}); free some space, or delete snapshots"))
    } else {
        ErrorCode::Io.error(format!("cannot write to the store: {cause}; check its folder's permissions and disk"))
    }
}

pub(crate) fn damaged() -> Error {
    Error::Damaged
}

impl Store {
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        let listing = disk.list().map_err(read_error)?;
        let (log, mut index, tip) =
            (Log::new(disk.clone(), &listing), Index::open(&*disk, &listing), Tip::read(&*disk));
        let catch_up = |index: &mut Index| {
            replay::replay(&log, index.end(), tip.durable, |batch| index.apply(&log, batch)).map_err(read_error)
        };
        let mut found = catch_up(&mut index)?;
        if index.is_damaged() {
            index = Index::default();
            found = catch_up(&mut index)?;
        }
        let indexed = index.end();
        let known = tip.durable.max(indexed);
        if found.end < known || !log.reaches(found.end) {
            // The log was cut. Its old positions must never be used again: the index may point at them.
            found.end = Position { segment: found.end.max(known).segment + 1, offset: 0 };
            found.damaged = true;
            if indexed < known {
                index.note_gap();
            }
        }
        let (committed, tail_len, found_damage) = (found.end, found.bytes, found.damaged);
        let other_files_len = listing
            .iter()
            .filter(|file| run::parse_name(&file.0).is_none())
            .map(|file| file.1)
            .sum::<u64>()
            .saturating_sub(log.len());
        let writer = Mutex::new(Writer {
            appender: Appender::at(committed),
            tip,
            objects: HashMap::new(),
            digest: 0,
            batch_len: 0,
            unrepaired: Some(found),
            announced: false,
            failed: false,
        });
        Ok(Self {
            disk,
            log,
            index,
            writer,
            staged: Map::new(),
            committed,
            tail_len,
            other_files_len,
            found_damage,
            synced: false,
            lineage: random(),
        })
    }

    /// Call on taking the lock. False means that this copy is out of date, and the store must be opened afresh.
    pub fn resume(&mut self) -> bool {
        let writer = self.writer.get_mut();
        writer.announced = false;
        let whole = |end: Position| {
            self.log.file(end.segment).and_then(|(_, file)| file.len()).is_ok_and(|len| len >= end.offset.into())
        };
        !writer.failed && writer.tip.is_current(&*self.disk) && (self.committed.offset == 0 || whole(self.committed))
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    /// The size of the folder, as far as this process knows it.
    pub fn len(&self) -> u64 {
        self.log.len() + self.index.len() + self.other_files_len
    }

    /// The size of the folder, exactly.
    pub fn measure(&self) -> Result<u64> {
        Self::size_of(&*self.disk)
    }

    pub fn size_of(disk: &dyn Disk) -> Result<u64> {
        Ok(disk.list().map_err(read_error)?.iter().map(|file| file.1).sum())
    }

    pub fn batch_len(&self) -> u64 {
        self.writer.lock().batch_len
    }

    /// Whether opening met damage that no earlier call of this has reported.
    pub fn take_damage(&mut self) -> bool {
        std::mem::take(&mut self.found_damage)
    }

    /// Whether commits are missing from the log, and with them the records that they changed.
    pub fn has_gap(&self) -> Result<bool> {
        self.index.has_gap(&self.log).map_err(read_error)
    }

    pub fn get(&self, id: Id) -> Result<Vec<u8>> {
        self.read(id, |frame| object::unpack(frame, id))?.ok_or_else(damaged)
    }

    /// Whether the object is there and passes its checksum.
    pub fn is_intact(&self, id: Id) -> Result<bool> {
        if self.writer.lock().objects.contains_key(&id) {
            return Ok(true);
        }
        Ok(self.read(id, |frame| frame.object().map(|object| object.0))? == Some(id))
    }

    fn read<T>(&self, id: Id, reader: impl FnOnce(Frame<'_>) -> Option<T>) -> Result<Option<T>> {
        let mut writer = self.writer.lock();
        let fresh = writer.objects.get(&id).copied();
        if fresh.is_some() {
            writer.appender.flush(&self.log).map_err(write_error)?;
        }
        drop(writer);
        let location = fresh.map_or_else(|| self.index.object(&self.log, id), |at| Ok(Some(at))).map_err(read_error)?;
        location.map_or(Ok(None), |at| self.log.read(at, reader)).map_err(read_error)
    }

    fn append_object(&self, id: Id, frame: Frame<'_>) -> Result<()> {
        let mut writer = self.writer.lock();
        if !writer.objects.contains_key(&id) {
            writer.prepare(&*self.disk, &self.log).map_err(write_error)?;
            writer.batch_len += frame.len() as u64;
            let location = writer.appender.append(&self.log, frame).map_err(write_error)?;
            writer.objects.insert(id, location);
            writer.digest = frame.extend_digest(writer.digest);
        }
        Ok(())
    }

    pub fn record(&self, name: &[u8]) -> Result<Option<Vec<u8>>> {
        self.staged.get(name).cloned().map_or_else(|| self.index.record(&self.log, name).map_err(read_error), Ok)
    }

    /// Up to `limit` records whose names have `prefix`, in order, from `start` on.
    pub fn records(&self, prefix: &[u8], start: &[u8], limit: usize) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let enough = limit.saturating_add(self.staged.len());
        let mut found: Map =
            self.index.records(&self.log, prefix, start, enough).map_err(read_error)?.into_iter().collect();
        let staged = self.staged.range(start.to_vec()..).take_while(|(name, _)| name.starts_with(prefix));
        found.extend(staged.map(|(name, value)| (name.clone(), value.clone())));
        Ok(found.into_iter().filter_map(|(name, value)| Some((name, value?))).take(limit).collect())
    }

    /// `None` removes the record. Reads see the change at once.
    pub fn stage(&mut self, name: Vec<u8>, value: Option<Vec<u8>>) {
        self.staged.insert(name, value);
    }

    pub fn staged(&self) -> Staged {
        Staged(self.staged.clone())
    }

    /// Goes back to the record changes that waited earlier, with no commit since.
    pub fn restage(&mut self, earlier: Staged) {
        self.staged = earlier.0;
    }

    pub fn has_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    /// Makes the batch count. On failure none of it does, and it is gone.
    pub fn commit(&mut self, durability: Durability) -> Result<()> {
        let records = std::mem::take(&mut self.staged).into_iter().collect();
        let durable = durability == Durability::Synced || self.tail_len > MAX_TAIL_LEN;
        self.write_commit(Commit { durable, records, ..Commit::default() })
    }

    fn write_commit(&mut self, mut commit: Commit) -> Result<()> {
        let writer = self.writer.get_mut();
        let written = self.index.last_commit(&self.log).and_then(|last| {
            (commit.number, commit.digest) = (last.wrapping_add(1), writer.digest);
            let payload = postcard::to_stdvec(&commit).map_err(io::Error::other)?;
            writer.prepare(&*self.disk, &self.log)?;
            writer.batch_len += payload.len() as u64;
            writer.appender.append(&self.log, Frame::new(Kind::Commit, &payload))?;
            if commit.durable {
                writer.seal(&*self.disk, &self.log, &payload)
            } else {
                writer.appender.flush(&self.log)
            }
        });
        if let Err(cause) = written {
            self.discard_objects();
            return Err(write_error(cause));
        }
        self.committed = writer.appender.end();
        self.tail_len += std::mem::take(&mut writer.batch_len);
        (writer.digest, self.synced) = (0, commit.durable);
        let (objects, durable) = (std::mem::take(&mut writer.objects).into_iter().collect(), commit.durable);
        // The commit stands whatever happens to the index.
        let apply = if commit.complete { Index::apply_repetition } else { Index::apply };
        writer.failed |= apply(&mut self.index, &self.log, Batch { objects, commit: Some(commit) }).is_err();
        if self.index.is_damaged() {
            self.lineage = random();
        }
        if durable && (self.tail_len > MAX_TAIL_LEN || self.index.is_damaged()) {
            self.flush_index(false);
        }
        Ok(())
    }

    /// Only straight after a synced commit.
    fn flush_index(&mut self, whole: bool) {
        let writer = self.writer.get_mut();
        if !writer.failed && self.index.flush(&self.disk, &self.log, writer.tip.durable, whole).is_ok() {
            self.tail_len = 0;
        }
    }

    /// Waits for the index's work in the background, which the end of the process would cut short.
    pub fn finish_merging(&mut self) {
        let _ = self.index.take_merged(true);
    }

    /// Finishes what a killed writer left, so that every commit in sight is as durable as it was meant to be.
    pub fn repair(&mut self) -> Result<()> {
        let writer = self.writer.get_mut();
        if writer.unrepaired.as_ref().is_some_and(|found| found.unsynced) {
            writer.prepare(&*self.disk, &self.log).map_err(write_error)?;
        }
        Ok(())
    }

    /// Gives back the room that a killed writer's unfinished batch takes.
    pub fn trim_leftovers(&mut self) -> Result<()> {
        let writer = self.writer.get_mut();
        if writer.unrepaired.as_ref().is_some_and(|found| self.log.goes_past(found.end)) {
            writer.prepare(&*self.disk, &self.log).map_err(write_error)?;
        }
        Ok(())
    }

    /// Takes the batch's objects off the end of the log.
    pub fn discard_objects(&mut self) {
        let writer = self.writer.get_mut();
        if writer.batch_len > 0 || writer.appender.end() > self.committed {
            writer.failed |= self.log.trim(self.committed).is_err();
            writer.appender = Appender::at(self.committed);
            (writer.objects, writer.digest, writer.batch_len) = Default::default();
        }
    }

    pub fn discard(&mut self) {
        self.staged.clear();
        self.discard_objects();
    }
}

impl Writer {
    fn prepare(&mut self, disk: &dyn Disk, log: &Log) -> io::Result<()> {
        if self.failed {
            return Err(io::Error::other("an earlier write failed"));
        }
        if !self.announced {
            self.tip.write(disk)?;
            self.announced = true;
        }
        let Some(found) = self.unrepaired.take() else { return Ok(()) };
        self.failed = true;
        log.trim(found.end)?;
        if found.unsynced && found.end.offset > 0 {
            self.appender.sync(log)?;
            self.tip.durable = found.end;
            self.tip.write(disk)?;
        }
        self.failed = false;
        Ok(())
    }

    fn seal(&mut self, disk: &dyn Disk, log: &Log, commit: &[u8]) -> io::Result<()> {
        self.appender.sync(log)?;
        let durable = self.appender.end();
        self.tip.durable = durable;
        // From here on the commit stands. The seal and the tip only help to tell later damage from a torn write.
        let _ = self.tip.write(disk);
        if self.appender.append(log, Frame::new(Kind::Seal, commit)).and_then(|_| self.appender.flush(log)).is_err() {
            self.failed |= log.trim(durable).is_err();
            self.appender = Appender::at(durable);
        }
        Ok(())
    }
}

impl Sink for Store {
    /// A stored copy is trusted only after a look at it, so that new snapshots never lean on a damaged one.
    fn put(&self, bytes: &[u8], compress: bool) -> Result<Id> {
        let id = Id::of(bytes);
        if !self.is_intact(id)? {
            let (kind, payload) = object::pack(id, bytes, compress).map_err(write_error)?;
            self.append_object(id, Frame::new(kind, &payload))?;
        }
        Ok(id)
    }
}
