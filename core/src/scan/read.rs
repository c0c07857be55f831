//! Reads one file or symlink into a blob.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{AtFlags, Stat, fstat, readlinkat, statat};
use rustix::io::Errno;

use super::model::Nature;
use super::stamp::Stamp;
use crate::api::error::{Error, Result};
use crate::progress::Progress;
use crate::sqlite::{self, Writing, is_database, is_database_file, read_image};
use crate::store::{Blob, BlobWriter, Class, Sink};
use crate::sys::{expose_mapped_writes, has_writer, open_file};

/// A file that is open for writing is read at every scan, unless it is larger than this and its pages can be watched.
const MAX_REREAD_LEN: u64 = 1 << 20;
const ATTEMPTS: usize = 3;
/// A larger file that changes under the read is likely to do so again, unless it was cut.
const MAX_RETRIED_LEN: u64 = 16 << 20;

pub(crate) struct Reading {
    /// From before the read.
    pub stamp: Stamp,
    pub blob: Blob,
    /// Whether the stamp was the same after the read.
    pub steady: bool,
    pub(super) nature: Nature,
    /// The newest change time among the files that were read, if a later write is sure to move it.
    pub(super) changed_at: Option<i64>,
}

impl Reading {
    pub fn is_database(&self) -> bool {
        matches!(self.nature, Nature::Database { .. })
    }
}

enum Failure {
    Path(Errno),
    Other(Error),
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        Self::Path(errno)
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Path(Errno::from_io_error(&cause).unwrap_or(Errno::IO))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// How many bytes a file counts for: its length, or less if it is mostly holes.
pub(super) fn weight(stat: &Stat) -> u64 {
    let (len, allocated) = (stat.st_size as u64, (stat.st_blocks as u64).saturating_mul(512));
    if len > BlobWriter::BLOCK_LEN as u64 && allocated < len / 2 { allocated } else { len }
}

/// The outer error is the sink's, or a cancellation. The inner is the path's.
pub(crate) fn read_leaf(
    dir: BorrowedFd<'_>,
    name: &[u8],
    is_link: bool,
    sink: &dyn Sink,
    progress: &Progress,
) -> Result<Result<Reading, Errno>> {
    let mut attempts = 1;
    loop {
        match if is_link { read_link(dir, name, sink) } else { read_file(dir, name, sink, progress) } {
            Ok(reading)
                if reading.steady
                    || reading.is_database()
                    || attempts == ATTEMPTS
                    || (reading.stamp.len > MAX_RETRIED_LEN && reading.blob.len == reading.stamp.len) =>
            {
                return Ok(Ok(reading));
            }
            Ok(_) => attempts += 1,
            Err(Failure::Path(errno)) => return Ok(Err(errno)),
            Err(Failure::Other(error)) => return Err(error),
        }
    }
}

fn read_link(dir: BorrowedFd<'_>, name: &[u8], sink: &dyn Sink) -> Result<Reading, Failure> {
    let look = || statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| Stamp::of(&stat));
    let stamp = look()?;
    let target = readlinkat(dir, name, Vec::new())?;
    if !stamp.kind().is_symlink() {
        return Err(Errno::INVAL.into());
    }
    let blob = BlobWriter::whole(sink, target.as_bytes(), Class::FILE)?;
    Ok(Reading { stamp, blob, steady: look()? == stamp, nature: Nature::Plain, changed_at: Some(stamp.ctime) })
}

/// Reads no more than the file had at the start, and hashes the very bytes that it stores.
fn read_file(dir: BorrowedFd<'_>, name: &[u8], sink: &dyn Sink, progress: &Progress) -> Result<Reading, Failure> {
    let mut file = File::from(open_file(dir, name)?);
    let stat = fstat(&file)?;
    let stamp = Stamp::of(&stat);
    if !stamp.kind().is_file() {
        return Err(Errno::INVAL.into());
    }
    // Asked before the read, since a program may store through its mapping and close the file meanwhile.
    let is_open = has_writer(file.as_fd()) == Some(true);
    let is_small = stamp.len <= BlobWriter::BLOCK_LEN as u64;
    let mut bytes = Vec::with_capacity(if is_small { stamp.len as usize } else { 0 });
    if is_small {
        fill(&file, &mut bytes, stamp.len)?;
    }
    if if is_small { is_database(&bytes) } else { is_database_file(file.as_fd()) } {
        let (side_files, side_time) = stamp_side_files(dir, name);
        let image = read_image(dir, name, &file, Writing::Anyone, sink, progress)??;
        let (nature, changed_at) = (Nature::Database { side_files }, Some(stamp.ctime.max(side_time)));
        return Ok(Reading { stamp, blob: image.blob, steady: image.is_consistent, nature, changed_at });
    }
    let shows_writes = !is_open || (stamp.len > MAX_REREAD_LEN && expose_mapped_writes(file.as_fd()));
    let blob = if is_small {
        progress.advance(stamp.len)?;
        BlobWriter::whole(sink, &bytes, Class::FILE)?
    } else {
        let (weight, mut told) = (weight(&stat), 0);
        read_blocks(&mut file, stamp.len, sink, |offset| {
            let done = (u128::from(weight) * u128::from(offset) / u128::from(stamp.len)) as u64;
            progress.advance(done - std::mem::replace(&mut told, done))
        })?
    };
    let steady = blob.len == stamp.len && Stamp::of(&fstat(&file)?) == stamp;
    let nature = if is_open { Nature::OpenForWriting } else { Nature::Plain };
    Ok(Reading { stamp, blob, steady, nature, changed_at: shows_writes.then_some(stamp.ctime) })
}

/// A digest of the stamps of a database's log and journal, and the newest of their change times.
pub(super) fn stamp_side_files(dir: BorrowedFd<'_>, database: &[u8]) -> (u32, i64) {
    let (mut digest, mut newest) = (crc32fast::Hasher::new(), 0);
    for suffix in [sqlite::WAL, sqlite::JOURNAL] {
        if let Ok(stat) = statat(dir, [database, suffix].concat(), AtFlags::SYMLINK_NOFOLLOW) {
            let stamp = Stamp::of(&stat);
            digest.update([stamp.inode, stamp.len, stamp.ctime.cast_unsigned()].map(u64::to_le_bytes).as_flattened());
            newest = newest.max(stamp.ctime);
        }
    }
    (digest.finalize(), newest)
}

/// Reads `len` bytes, or as many as are left, into `bytes`, which has room for them.
fn fill(file: &File, bytes: &mut Vec<u8>, len: u64) -> io::Result<()> {
    bytes.clear();
    while (bytes.len() as u64) < len
        && rustix::io::retry_on_intr(|| rustix::io::read(file, rustix::buffer::spare_capacity(bytes)))? > 0
    {}
    bytes.truncate(len as usize);
    Ok(())
}

fn read_blocks(
    file: &mut File,
    mut len: u64,
    sink: &dyn Sink,
    mut reached: impl FnMut(u64) -> Result<()>,
) -> Result<Blob, Failure> {
    const BLOCK_LEN: u64 = BlobWriter::BLOCK_LEN as u64;
    let mut writer = BlobWriter::new(sink, Class::FILE);
    let mut block = Vec::with_capacity(BlobWriter::BLOCK_LEN);
    let mut offset = 0;
    while offset < len {
        // Holes are skipped, not read.
        let data = match rustix::fs::seek(&*file, rustix::fs::SeekFrom::Data(offset)) {
            Ok(data) => (data - data % BLOCK_LEN).min(len),
            // Nothing but a hole is left, or the file has been cut.
            Err(Errno::NXIO) => {
                len = len.min(file.metadata()?.len()).max(offset);
                len
            }
            Err(_) => offset,
        };
        if data > offset {
            writer.push_zeros(data - offset)?;
            offset = data;
            continue;
        }
        file.seek(SeekFrom::Start(offset))?;
        fill(file, &mut block, BLOCK_LEN.min(len - offset))?;
        if !block.is_empty() {
            writer.push_block(&block)?;
        }
        reached(offset + block.len() as u64)?;
        offset = if block.len() == BlobWriter::BLOCK_LEN { offset + BLOCK_LEN } else { len };
    }
    reached(offset)?;
    Ok(writer.finish()?)
}
