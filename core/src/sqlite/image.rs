//! Reads a database as of one commit, while its program goes on.
//!
//! Each attempt observes the files, copies the database with its log's or journal's pages laid over it, and observes
//! again. It counts only if nothing happened in between that could have mixed two commits.
//!
//! In WAL mode we hold two of the readers' locks, which keep checkpoints from moving pages and never block a commit.
//! In the journal modes any lock blocks a commit, so we first try to fit a copy between two commits. Only if they come
//! too fast for that do we take the shared lock, as every reader does.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::{HEADER_LEN, JOURNAL, Overlay, SHM, WAL, journal, wal};
use crate::api::error::Result;
use crate::progress::Progress;
use crate::store::{Blob, BlobWriter, Class, Sink};
use crate::sys::{RangeLock, lock_range, open_file};

/// The bytes of the database file that readers share and a writer takes for itself.
pub(super) const SHARED_RANGE: (u32, u32) = (0x4000_0002, 510);
/// The first two readers' locks in the `-shm` file. One stops checkpoints, and the other a restart of the log.
const READER_RANGE: (u32, u32) = (123, 2);
/// Up to this size a copy goes to memory first, which is quick enough to fit between commits.
const MAX_BUFFERED_LEN: u64 = 32 << 20;
const TRY_WITHOUT_LOCK: Duration = Duration::from_secs(1);
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);
/// A lock held for this long with no write belongs to a long transaction or to `locking_mode = EXCLUSIVE`.
const LONGER_THAN_A_COMMIT: Duration = Duration::from_millis(30);
const POLL: Duration = Duration::from_micros(50);

pub(crate) struct Image {
    pub blob: Blob,
    /// False if no attempt counted, so that the blob may mix two commits.
    pub is_consistent: bool,
}

/// Who else may write during a read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writing {
    Anyone,
    /// This thread's SQLite holds the write lock, and would lose it if we closed a descriptor of the `-shm` file.
    Nobody,
}

/// The outer error is the sink's, or a cancellation. The inner is the database's.
pub(crate) fn read_image(
    dir: BorrowedFd<'_>,
    name: &[u8],
    file: &File,
    writing: Writing,
    sink: &dyn Sink,
    progress: &Progress,
) -> Result<io::Result<Image>> {
    match (Database { dir, name, file, writing }).read(sink, progress) {
        Ok(image) => Ok(Ok(image)),
        Err(cause) => cause.downcast().map_or_else(|cause| Ok(Err(cause)), Err),
    }
}

struct Database<'a> {
    dir: BorrowedFd<'a>,
    name: &'a [u8],
    file: &'a File,
    writing: Writing,
}

/// What must not change during an attempt.
#[derive(PartialEq)]
struct Observation {
    /// It holds the change counter, which a commit in a journal mode writes before any other page.
    header: [u8; HEADER_LEN],
    len: u64,
    changed_at: (i64, i64),
    has_exclusive_lock: bool,
    /// The side files' identities and headers. The log's salts and the journal's nonce are new for each use.
    log: Option<(u64, [u8; 32])>,
    journal: Option<(u64, [u8; 32])>,
}

impl Observation {
    fn is_journal_hot(&self) -> bool {
        self.journal.is_some_and(|(_, header)| header.starts_with(&journal::MAGIC))
    }

    fn is_in_wal_mode(&self) -> bool {
        self.header[18] == 2
    }

    /// Whether a copy made between this and `later` is as of one commit.
    fn vouches_for(&self, later: &Self) -> bool {
        if self.is_journal_hot() && self.journal != later.journal {
            return false;
        }
        // While one transaction stays open, its journal has every page that it overwrites.
        (self.is_journal_hot() && self.has_exclusive_lock)
            || ((self.header, self.len, self.changed_at, self.log)
                == (later.header, later.len, later.changed_at, later.log))
    }
}

impl Database<'_> {
    /// Errors of the sink travel inside the `io::Error`.
    fn read(&self, sink: &dyn Sink, progress: &Progress) -> io::Result<Image> {
        let (began, mut buffer, mut wants_lock) = (Instant::now(), Vec::new(), false);
        let advance = |len| progress.advance(len).map_err(io::Error::other);
        loop {
            advance(0)?;
            let is_last = began.elapsed() > GIVE_UP_AFTER;
            let shared = wants_lock.then(|| Held::wait_for(self.file, SHARED_RANGE, LONGER_THAN_A_COMMIT));
            let shm = if self.writing == Writing::Anyone { self.side_file(SHM)? } else { None };
            let readers = shm.as_ref().map(|shm| Held::wait_for(shm, READER_RANGE, TRY_WITHOUT_LOCK));
            let before = self.observe_between_commits()?;
            let mut pages = self.pages(&before)?;
            let len = pages.overlay.len.unwrap_or(before.len);
            let mut streamed = None;
            if len <= MAX_BUFFERED_LEN {
                buffer.resize(len as usize, 0);
                pages.read(0, &mut buffer)?;
            } else {
                let mut writer = BlobWriter::new(sink, Class::FILE);
                for offset in (0..len).step_by(BlobWriter::BLOCK_LEN) {
                    buffer.resize((len - offset).min(BlobWriter::BLOCK_LEN as u64) as usize, 0);
                    pages.read(offset, &mut buffer)?;
                    writer.push_block(&buffer).map_err(io::Error::other)?;
                    advance(if wants_lock { 0 } else { buffer.len() as u64 })?;
                }
                streamed = Some(writer);
            }
            let is_consistent = before.vouches_for(&self.observe()?);
            drop((shared, readers));
            if is_consistent || is_last {
                let blob = match streamed {
                    Some(writer) => writer.finish(),
                    None => progress.advance(len).and_then(|()| BlobWriter::whole(sink, &buffer, Class::FILE)),
                };
                return Ok(Image { blob: blob.map_err(io::Error::other)?, is_consistent });
            }
            // In WAL mode the shared lock only keeps a closing connection from making its checkpoint.
            wants_lock = before.is_in_wal_mode() || streamed.is_some() || began.elapsed() > TRY_WITHOUT_LOCK;
            if !wants_lock {
                self.wait_for_next_commit()?;
            }
        }
    }

    fn observe(&self) -> io::Result<Observation> {
        let (mut header, metadata) = ([0; HEADER_LEN], self.file.metadata()?);
        self.file.read_at(&mut header, 0)?;
        // After the header, so that a commit whose counter we saw is either over or shows its lock.
        let has_exclusive_lock = self.has_exclusive_lock();
        let side_header = |suffix| -> io::Result<_> {
            let Some(file) = self.side_file(suffix)? else { return Ok(None) };
            let mut header = [0; 32];
            file.read_at(&mut header, 0)?;
            Ok(Some((file.metadata()?.ino(), header)))
        };
        Ok(Observation {
            header,
            len: metadata.len(),
            changed_at: (metadata.ctime(), metadata.ctime_nsec()),
            has_exclusive_lock,
            log: side_header(WAL)?,
            journal: side_header(JOURNAL)?,
        })
    }

    /// Waits for a commit that is being written, but not for a lock that is there to stay.
    fn observe_between_commits(&self) -> io::Result<Observation> {
        let (began, mut quiet_since, mut seen) = (Instant::now(), Instant::now(), self.observe()?);
        while seen.has_exclusive_lock
            && quiet_since.elapsed() < LONGER_THAN_A_COMMIT
            && began.elapsed() < TRY_WITHOUT_LOCK
        {
            sleep(POLL);
            let earlier = std::mem::replace(&mut seen, self.observe()?);
            if earlier.changed_at != seen.changed_at {
                quiet_since = Instant::now();
            }
        }
        Ok(seen)
    }

    /// A copy has the most time when it begins just after a commit.
    fn wait_for_next_commit(&self) -> io::Result<()> {
        let (began, seen) = (Instant::now(), self.observe()?);
        while !seen.has_exclusive_lock
            && began.elapsed() < LONGER_THAN_A_COMMIT
            && self.observe()?.header == seen.header
        {
            sleep(POLL);
        }
        Ok(())
    }

    fn has_exclusive_lock(&self) -> bool {
        self.writing == Writing::Anyone
            && lock_range(self.file.as_fd(), RangeLock::TestShared, SHARED_RANGE.0, SHARED_RANGE.1) == Ok(false)
    }

    fn pages(&self, seen: &Observation) -> io::Result<Pages<'_>> {
        let mut pages = Pages { database: self.file, side_file: None, overlay: Overlay::default(), journal: None };
        if seen.is_journal_hot() {
            (pages.side_file, pages.journal) = (self.side_file(JOURNAL)?, Some(journal::Cursor::default()));
            pages.catch_up()?;
        } else if let Some(log) = self.side_file(WAL)? {
            (pages.overlay, pages.side_file) = (wal::committed_pages(&log)?, Some(log));
        }
        Ok(pages)
    }

    fn side_file(&self, suffix: &[u8]) -> io::Result<Option<File>> {
        match open_file(self.dir, &[self.name, suffix].concat()).map(File::from) {
            Ok(file) => Ok(file.metadata()?.is_file().then_some(file)),
            Err(Errno::NOENT | Errno::NAMETOOLONG | Errno::LOOP | Errno::NXIO) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }
}

/// The database's committed bytes.
struct Pages<'a> {
    database: &'a File,
    side_file: Option<File>,
    overlay: Overlay,
    journal: Option<journal::Cursor>,
}

impl Pages<'_> {
    fn catch_up(&mut self) -> io::Result<()> {
        match (&mut self.journal, &self.side_file) {
            (Some(cursor), Some(journal)) => cursor.catch_up(journal, &mut self.overlay),
            _ => Ok(()),
        }
    }

    /// `offset` is at the start of a page.
    fn read(&mut self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        read_or_zeros(self.database, offset, bytes)?;
        self.catch_up()?;
        let (Some(side_file), page_len @ 1..) = (&self.side_file, self.overlay.page_len) else { return Ok(()) };
        for (number, page) in (offset / page_len + 1..).zip(bytes.chunks_mut(page_len as usize)) {
            if let Some(&at) = u32::try_from(number).ok().and_then(|number| self.overlay.offsets.get(&number)) {
                read_or_zeros(side_file, at, page)?;
            }
        }
        Ok(())
    }
}

/// Pages past the end of the database file are in its log, or were never written.
fn read_or_zeros(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while let len @ 1.. = file.read_at(&mut bytes[done..], offset + done as u64)? {
        done += len;
    }
    bytes[done..].fill(0);
    Ok(())
}

/// A shared lock, if it could be had. An attempt without it is still checked.
struct Held<'a>(&'a File, (u32, u32));

impl<'a> Held<'a> {
    fn wait_for(file: &'a File, range: (u32, u32), patience: Duration) -> Self {
        let began = Instant::now();
        while lock_range(file.as_fd(), RangeLock::Shared, range.0, range.1) == Ok(false) && began.elapsed() < patience {
            sleep(POLL);
        }
        Self(file, range)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let _ = lock_range(self.0.as_fd(), RangeLock::Release, self.1.0, self.1.1);
    }
}
