//! Finds in a rollback journal the pages that an unfinished transaction has overwritten.
//!
//! A journal is a row of segments, each a header and then records. SQLite records a page before it overwrites it, so a
//! reader that catches up on the journal after each read of the database has every page that it needs.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::{Overlay, be_u32, is_page_len};

pub(super) const MAGIC: [u8; 8] = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
const HEADER_LEN: usize = 28;
/// With `synchronous = OFF` the header holds this in place of a count, and the records run to the end of the file.
const UNCOUNTED: u32 = u32::MAX;

/// How far a journal has been read.
#[derive(Default)]
pub(super) struct Cursor {
    segment: u64,
    record: u32,
    sector_len: u64,
}

impl Cursor {
    /// Adds the records that have been written since the last call.
    pub fn catch_up(&mut self, journal: &File, overlay: &mut Overlay) -> io::Result<()> {
        let (mut header, end) = ([0; HEADER_LEN], journal.metadata()?.len());
        while journal.read_at(&mut header, self.segment)? == HEADER_LEN && header.starts_with(&MAGIC) {
            if self.segment == 0 {
                let (sector_len, page_len) = (be_u32(&header, 20), be_u32(&header, 24));
                if !is_page_len(page_len) || !(32..=65_536).contains(&sector_len) {
                    return Ok(());
                }
                (self.sector_len, overlay.page_len) = (sector_len.into(), page_len.into());
                overlay.len = Some(u64::from(be_u32(&header, 16)) * overlay.page_len);
            }
            let (count, nonce) = (be_u32(&header, 8), be_u32(&header, 12));
            let mut record = vec![0; overlay.page_len as usize + 8];
            let offset_of = |number: u32| self.sector_len + u64::from(number) * (overlay.page_len + 8);
            while self.record < count {
                let offset = self.segment + offset_of(self.record);
                if offset >= end || journal.read_at(&mut record, offset)? < record.len() || !is_whole(&record, nonce) {
                    return Ok(());
                }
                overlay.offsets.entry(be_u32(&record, 0)).or_insert(offset + 4);
                self.record += 1;
            }
            if count == UNCOUNTED {
                break;
            }
            (self.segment, self.record) = ((self.segment + offset_of(count)).next_multiple_of(self.sector_len), 0);
        }
        Ok(())
    }
}

/// A record is a page's number, its bytes, and the nonce plus every 200th of those bytes from the end.
fn is_whole(record: &[u8], nonce: u32) -> bool {
    let page = &record[4..record.len() - 4];
    let sampled = page.iter().rev().skip(199).step_by(200);
    sampled.fold(nonce, |sum, &byte| sum.wrapping_add(byte.into())) == be_u32(record, record.len() - 4)
}
