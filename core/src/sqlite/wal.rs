//! Finds the committed pages in a write-ahead log, as SQLite's own recovery does.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};

use super::{Overlay, be_u32, is_page_len};

const HEADER_LEN: usize = 32;
const FRAME_HEADER_LEN: usize = 24;
/// With the lowest bit set, checksums read their words as big-endian.
const MAGIC: u32 = 0x377f_0682;

/// The newest version of each page, up to the last whole commit. A log that is empty or foreign has none.
pub(super) fn committed_pages(mut log: &File) -> io::Result<Overlay> {
    let (mut overlay, mut header, end) = (Overlay::default(), [0; HEADER_LEN], log.metadata()?.len());
    log.rewind()?;
    let mut reader = BufReader::with_capacity(256 << 10, log.take(end));
    if !fill(&mut reader, &mut header)? || be_u32(&header, 0) & !1 != MAGIC || !is_page_len(be_u32(&header, 8)) {
        return Ok(overlay);
    }
    let big_endian = be_u32(&header, 0) & 1 == 1;
    let mut sums = checksum((0, 0), &header[..24], big_endian);
    if sums != (be_u32(&header, 24), be_u32(&header, 28)) {
        return Ok(overlay);
    }
    overlay.page_len = be_u32(&header, 8).into();
    let mut frame = vec![0; FRAME_HEADER_LEN + overlay.page_len as usize];
    let (mut offset, mut uncommitted) = (HEADER_LEN as u64, Vec::new());
    while fill(&mut reader, &mut frame)? {
        sums = checksum(checksum(sums, &frame[..8], big_endian), &frame[FRAME_HEADER_LEN..], big_endian);
        // A frame with other salts is left from before the log last began again.
        if frame[8..16] != header[16..24] || sums != (be_u32(&frame, 16), be_u32(&frame, 20)) {
            break;
        }
        uncommitted.push((be_u32(&frame, 0), offset + FRAME_HEADER_LEN as u64));
        offset += frame.len() as u64;
        // Only a commit's last frame gives the database's size.
        if let pages @ 1.. = be_u32(&frame, 4) {
            overlay.offsets.extend(uncommitted.drain(..));
            overlay.len = Some(u64::from(pages) * overlay.page_len);
        }
    }
    Ok(overlay)
}

/// Returns false at the end of the log.
fn fill(reader: &mut impl Read, bytes: &mut [u8]) -> io::Result<bool> {
    match reader.read_exact(bytes) {
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Ok(false),
        read => read.map(|()| true),
    }
}

fn checksum(start: (u32, u32), bytes: &[u8], big_endian: bool) -> (u32, u32) {
    let word = |bytes: [u8; 4]| if big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) };
    bytes.as_chunks().0.as_chunks().0.iter().fold(start, |(first, second), &[even, odd]| {
        let first = first.wrapping_add(word(even)).wrapping_add(second);
        (first, second.wrapping_add(word(odd)).wrapping_add(first))
    })
}
