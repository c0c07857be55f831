//! SQLite databases as single things, though each is up to four files and may be written at any moment.
//!
//! A snapshot holds a database as the one file that SQLite would leave after a clean close. `image` reads that from the
//! documented file formats (<https://sqlite.org/fileformat2.html>), since opening the database with SQLite would
//! create side files, roll journals back and take locks that fail other programs' commits. `backup` writes an image
//! into a database that is open, which only SQLite itself can do.

mod backup;
mod image;
mod journal;
mod wal;

use std::os::fd::{AsFd, BorrowedFd};

pub(crate) use backup::copy_into;
pub(crate) use image::{Writing, read_image};

use crate::sys::{RangeLock, lock_range, open_file};

pub(crate) const HEADER_LEN: usize = 100;
pub(crate) const WAL: &[u8] = b"-wal";
pub(crate) const SHM: &[u8] = b"-shm";
pub(crate) const JOURNAL: &[u8] = b"-journal";
pub(crate) const SIDE_SUFFIXES: [&[u8]; 3] = [WAL, SHM, JOURNAL];

/// Whether a file that begins with these bytes is a database that is not encrypted.
pub(crate) fn is_database(start: &[u8]) -> bool {
    start.len() >= HEADER_LEN && start.starts_with(b"SQLite format 3\0")
}

pub(crate) fn is_database_file(file: BorrowedFd<'_>) -> bool {
    let mut start = [0; HEADER_LEN];
    rustix::io::pread(file, &mut start, 0).is_ok_and(|len| is_database(&start[..len]))
}

pub(crate) fn is_database_at(dir: BorrowedFd<'_>, name: &[u8]) -> bool {
    open_file(dir, name).is_ok_and(|file| is_database_file(file.as_fd()))
}

/// Whether a connection holds one of SQLite's locks on the file, as even one that only reads may.
pub(crate) fn is_locked(file: BorrowedFd<'_>) -> bool {
    lock_range(file, RangeLock::TestExclusive, image::SHARED_RANGE.0, image::SHARED_RANGE.1) == Ok(false)
}

/// The name or path of the database that `side_file` would belong to.
pub(crate) fn owner_of(side_file: &[u8]) -> Option<&[u8]> {
    let owner = SIDE_SUFFIXES.iter().find_map(|suffix| side_file.strip_suffix(*suffix))?;
    (!matches!(owner, [] | [.., b'/'])).then_some(owner)
}

/// Clears the header's journal mode, change counters, schema cookie and library version. A restore through SQLite sets
/// them anew, and they say nothing about the rows.
pub(crate) fn clear_volatile_fields(start: &mut [u8]) {
    if is_database(start) {
        [18..20, 24..28, 40..44, 92..100].into_iter().for_each(|field| start[field].fill(0));
    }
}

fn be_u32(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn is_page_len(len: u32) -> bool {
    len.is_power_of_two() && (512..=65_536).contains(&len)
}

/// The pages of a side file that take the place of the database file's own.
#[derive(Default)]
struct Overlay {
    page_len: u64,
    /// The database's length with these pages, if they set one.
    len: Option<u64>,
    /// Where each page, by its number from 1, lies in the side file.
    offsets: std::collections::BTreeMap<u32, u64>,
}
