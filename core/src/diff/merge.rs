//! A three-way merge of text, line by line. It gives what `git merge-file` gives, or nothing.
//!
//! Lines are compared as bytes, so the encoding and the line ends stay as they are. Beyond git, it merges UTF-16, and
//! treats a byte order mark or a conversion of all line ends as one change of its own.

use std::ops::Range;

use bstr::ByteSlice;
use gix_imara_diff::{Algorithm, Diff, Hunk, InternedInput};

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// What to make of two changes with no unchanged line between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Neighbours {
    /// As in git: one may well depend on the other.
    Conflict,
    /// For files whose lines stand alone, such as git's own config.
    Merge,
}

/// `base` with the changes of both `ours` and `theirs`. `None` if they conflict, or if any of the three is binary.
pub(crate) fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8], neighbours: Neighbours) -> Option<Vec<u8>> {
    let sides = [base, ours, theirs];
    let is_plain = |side: &&[u8]| !side.contains(&0);
    if let Some(merged) = sides.iter().all(is_plain).then(|| merge_lines(sides, neighbours)).flatten() {
        return Some(merged);
    }
    let [base, ours, theirs] = [Text::decode(base)?, Text::decode(ours)?, Text::decode(theirs)?];
    let merged = Text {
        lines: merge_lines([&base.lines, &ours.lines, &theirs.lines], neighbours)?,
        encoding: choose(base.encoding, ours.encoding, theirs.encoding)?,
        has_crlf: choose(base.has_crlf, ours.has_crlf, theirs.has_crlf)?,
    };
    merged.encode()
}

/// The three-way merge of one value.
pub(crate) fn choose<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

pub(super) fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.lines_with_terminator().collect()
}

/// The changes from `old` to `new`, placed where git's merge places them.
pub(super) fn hunks(old: &[&[u8]], new: &[&[u8]]) -> Vec<Hunk> {
    let mut input = InternedInput::default();
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    diff.hunks().collect()
}

/// One side of a merge, which is read from start to end.
struct Side<'a> {
    lines: Vec<&'a [u8]>,
    hunks: std::iter::Peekable<std::vec::IntoIter<Hunk>>,
    /// How many lines the hunks that were taken have added, less those that they removed.
    shift: i64,
}

impl Side<'_> {
    fn position(&self, in_base: u32) -> usize {
        (i64::from(in_base) + self.shift) as usize
    }

    /// Takes the next hunk if it belongs to `region`, and widens that to hold it.
    fn take(&mut self, region: &mut Range<u32>, joins: impl Fn(&Range<u32>, &Range<u32>) -> bool) -> bool {
        let Some(hunk) = self.hunks.next_if(|hunk| joins(region, &hunk.before)) else { return false };
        region.end = region.end.max(hunk.before.end);
        self.shift += hunk.after.len() as i64 - hunk.before.len() as i64;
        true
    }
}

fn merge_lines([base, ours, theirs]: [&[u8]; 3], neighbours: Neighbours) -> Option<Vec<u8>> {
    let base = lines(base);
    let mut sides = [ours, theirs].map(|text| {
        let lines = lines(text);
        Side { hunks: hunks(&base, &lines).into_iter().peekable(), lines, shift: 0 }
    });
    let joins = |region: &Range<u32>, hunk: &Range<u32>| {
        hunk.start < region.end
            || hunk.start == region.start
            || (neighbours == Neighbours::Conflict && hunk.start == region.end)
    };
    let (mut merged, mut done) = (Vec::new(), 0);
    while let Some(start) = sides.iter_mut().filter_map(|side| Some(side.hunks.peek()?.before.start)).min() {
        let (mut region, mut changed) = (start..start, [false; 2]);
        let starts = sides.each_ref().map(|side| side.position(start));
        while let Some(taken) = (0..2).find(|&side| sides[side].take(&mut region, joins)) {
            changed[taken] = true;
        }
        let [ours, theirs] = [0, 1].map(|side| &sides[side].lines[starts[side]..sides[side].position(region.end)]);
        if changed == [true; 2] && ours != theirs {
            return None;
        }
        merged.extend(base[done..start as usize].concat());
        merged.extend(if changed[0] { ours } else { theirs }.concat());
        done = region.end as usize;
    }
    merged.extend(base[done..].concat());
    Some(merged)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    /// UTF-8 with no mark, or any other encoding in which a line feed is one byte.
    Bytes,
    Utf8WithMark,
    Utf16Le,
    Utf16Be,
}

/// Text apart from the way that it is saved.
struct Text {
    lines: Vec<u8>,
    encoding: Encoding,
    /// Whether every line ends in CRLF. `lines` then has plain line feeds.
    has_crlf: bool,
}

impl Text {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| match rest.as_chunks() {
            (units, []) => String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>()).ok(),
            _ => None,
        };
        let (lines, encoding) = match bytes {
            [0xff, 0xfe, rest @ ..] => (utf16(rest, u16::from_le_bytes)?.into_bytes(), Encoding::Utf16Le),
            [0xfe, 0xff, rest @ ..] => (utf16(rest, u16::from_be_bytes)?.into_bytes(), Encoding::Utf16Be),
            [0xef, 0xbb, 0xbf, rest @ ..] => (rest.to_vec(), Encoding::Utf8WithMark),
            _ => (bytes.to_vec(), Encoding::Bytes),
        };
        let line_feeds = lines.find_iter("\n").count();
        let has_crlf = line_feeds > 0 && lines.find_iter("\r\n").count() == line_feeds;
        let lines = if has_crlf { lines.replace("\r\n", "\n") } else { lines };
        (!lines.contains(&0)).then_some(Self { lines, encoding, has_crlf })
    }

    fn encode(self) -> Option<Vec<u8>> {
        let lines = if self.has_crlf { self.lines.replace("\r\n", "\n").replace("\n", "\r\n") } else { self.lines };
        let utf16 = |bytes: fn(u16) -> [u8; 2]| {
            Some([0xfeff].into_iter().chain(lines.to_str().ok()?.encode_utf16()).flat_map(bytes).collect())
        };
        match self.encoding {
            Encoding::Utf16Le => utf16(u16::to_le_bytes),
            Encoding::Utf16Be => utf16(u16::to_be_bytes),
            Encoding::Utf8WithMark => Some([UTF8_BOM, &lines].concat()),
            Encoding::Bytes => Some(lines),
        }
    }
}
