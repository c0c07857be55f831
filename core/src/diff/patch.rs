//! Writes one change in the format of `git diff --binary`, so that `git apply` gives the new tree.

use std::fmt::Write;

use gix_hash::Kind;
use gix_imara_diff::Hunk;

use super::Contents;
use super::merge::{hunks, lines};
use crate::api::LineCounts;
use crate::api::error::Result;
use crate::path::RelPath;
use crate::tree::{Delta, Node};

const CONTEXT: u32 = 3;
const LINK_MODE: u32 = 0o120_000;

pub(crate) struct Patcher<'a> {
    pub contents: &'a Contents<'a>,
}

/// One side of a change. Git knows only files and links.
struct Version {
    path: RelPath,
    /// Git's mode, which has a file's executable bit and no other.
    mode: u32,
    node: Node,
    /// `None` if it is too long to be shown, or was not needed.
    bytes: Option<Vec<u8>>,
}

impl Version {
    fn label(&self, prefix: &str) -> RelPath {
        RelPath::from(prefix).join(self.path.as_bytes())
    }

    fn text(&self) -> Option<&str> {
        std::str::from_utf8(self.bytes.as_ref()?).ok().filter(|text| !text.contains('\0'))
    }
}

impl Patcher<'_> {
    /// `None` for what git does not track: a folder, an owner, or mode bits other than the executable one.
    pub fn patch(&self, delta: &Delta) -> Result<Option<String>> {
        let mut patch = String::new();
        match self.versions(delta)? {
            // Git has no change of type, only a removal and then an addition.
            [Some(old), Some(new)] if (old.mode == LINK_MODE) != (new.mode == LINK_MODE) => {
                write_change(&mut patch, Some(&old), None);
                write_change(&mut patch, None, Some(&new));
            }
            [old, new] => write_change(&mut patch, old.as_ref(), new.as_ref()),
        }
        Ok((!patch.is_empty()).then_some(patch))
    }

    /// `None` unless both sides are text.
    pub fn count_lines(&self, delta: &Delta) -> Result<Option<LineCounts>> {
        let versions = self.versions(delta)?;
        let [old, new] = versions.each_ref().map(|version| match version {
            Some(version) => version.bytes.as_deref().filter(|bytes| !bytes.contains(&0)),
            None => Some(&[][..]),
        });
        if delta.old.and_then(Node::content) == delta.new.and_then(Node::content) {
            return Ok(Some(LineCounts::default()));
        }
        let count = |(old, new)| {
            hunks(&lines(old), &lines(new)).iter().fold(LineCounts::default(), |sum, hunk| LineCounts {
                added: sum.added + hunk.after.len() as u64,
                removed: sum.removed + hunk.before.len() as u64,
            })
        };
        Ok(old.zip(new).filter(|_| !delta.new.is_some_and(Node::is_left_out)).map(count))
    }

    fn versions(&self, delta: &Delta) -> Result<[Option<Version>; 2]> {
        if delta.new.is_some_and(Node::is_left_out) {
            return Ok([None, None]);
        }
        let is_same = matches!(
            (delta.old, delta.new),
            (Some(Node::File(_, old)), Some(Node::File(_, new))) | (Some(Node::Link(_, old)), Some(Node::Link(_, new))) if old == new
        );
        let version = |path: &RelPath, node: Option<Node>, bytes| {
            let mode = match node? {
                Node::File(meta, _) if meta.mode & 0o100 != 0 => 0o100_755,
                Node::File(..) => 0o100_644,
                Node::Link(..) => LINK_MODE,
                Node::Dir(..) | Node::LeftOut(_) => return None,
            };
            Some(Version { path: path.clone(), mode, node: node?, bytes })
        };
        let (old, new) = match is_same {
            true => (None, None),
            false => (self.contents.stored_text(delta.old)?, self.contents.live_text(&delta.path, delta.new)?),
        };
        Ok([
            version(delta.old_path.as_ref().unwrap_or(&delta.path), delta.old, old),
            version(&delta.path, delta.new, new),
        ])
    }
}

/// Writing to a string cannot fail, so the results of `writeln!` are dropped throughout.
fn write_change(patch: &mut String, old: Option<&Version>, new: Option<&Version>) {
    let Some((first, second)) = old.or(new).zip(new.or(old)) else { return };
    let mut header = String::new();
    let _ = match (old, new) {
        (None, _) => writeln!(header, "new file mode {:o}", second.mode),
        (_, None) => writeln!(header, "deleted file mode {:o}", first.mode),
        _ if first.mode != second.mode => writeln!(header, "old mode {:o}\nnew mode {:o}", first.mode, second.mode),
        _ => Ok(()),
    };
    if first.path != second.path {
        let _ = writeln!(header, "rename from {}\nrename to {}", quoted(&first.path), quoted(&second.path));
    }
    let is_same = old.map(|old| old.node.content()) == new.map(|new| new.node.content());
    if is_same && header.is_empty() {
        return;
    }
    let _ = write!(patch, "diff --git {} {}\n{header}", quoted(&first.label("a")), quoted(&second.label("b")));
    if is_same {
        return;
    }
    let label = |version: Option<&Version>, prefix| {
        version.map_or("/dev/null".into(), |version| quoted(&version.label(prefix)))
    };
    let (old_label, new_label) = (label(old, "a"), label(new, "b"));
    let [old_text, new_text] = [old, new].map(|version| version.map_or(Some(""), Version::text));
    let [old_bytes, new_bytes] =
        [old, new].map(|version| version.map_or(Some(&[][..]), |version| version.bytes.as_deref()));
    let _ = match (old_text.zip(new_text), old_bytes.zip(new_bytes)) {
        (Some(("", "")), _) => Ok(()),
        (Some((old_text, new_text)), _) => {
            // Without a mode here, git would take a link's new target for a file's text.
            if first.mode == LINK_MODE && header.is_empty() {
                let _ = writeln!(patch, "index {}..{} {LINK_MODE:o}", blob_id(old), blob_id(new));
            }
            // A tab tells `patch` where a name with spaces ends.
            let end = |label: &str| if label.contains(' ') { "\t" } else { "" };
            let _ = writeln!(patch, "--- {old_label}{}\n+++ {new_label}{}", end(&old_label), end(&new_label));
            write_hunks(patch, old_text, new_text);
            Ok(())
        }
        (None, Some((_, new_bytes))) => {
            let _ =
                writeln!(patch, "index {}..{}\n{BINARY_MARK}literal {}", blob_id(old), blob_id(new), new_bytes.len());
            write_base85(patch, &miniz_oxide::deflate::compress_to_vec_zlib(new_bytes, 1));
            Ok(())
        }
        // At this line `git apply` stops with an error, rather than give a wrong tree.
        (None, None) => {
            writeln!(patch, "index {0}..{0}\nBinary files {old_label} and {new_label} differ", "1".repeat(7))
        }
    };
}

/// The line after which a patch holds nothing that a person can read.
pub(crate) const BINARY_MARK: &str = "GIT binary patch\n";

/// Git needs quotes around a name with a backslash too.
fn quoted(path: &RelPath) -> String {
    match path.to_string() {
        text if text.contains('\\') && !text.starts_with('"') => format!("\"{}\"", text.replace('\\', "\\\\")),
        text => text,
    }
}

/// A binary patch names both versions by git's own ids.
fn blob_id(version: Option<&Version>) -> gix_hash::ObjectId {
    let id = |bytes: &Vec<u8>| {
        let mut hasher = gix_hash::hasher(Kind::Sha1);
        hasher.update(format!("blob {}\0", bytes.len()).as_bytes());
        hasher.update(bytes);
        hasher.try_finalize().ok()
    };
    version.and_then(|version| id(version.bytes.as_ref()?)).unwrap_or(Kind::Sha1.null())
}

fn write_hunks(patch: &mut String, old: &str, new: &str) {
    let (old, new) = (lines(old.as_bytes()), lines(new.as_bytes()));
    let all = hunks(&old, &new);
    for group in all.chunk_by(|one: &Hunk, next| next.before.start - one.before.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (lead, trail) = (first.before.start.min(CONTEXT), (old.len() as u32 - last.before.end).min(CONTEXT));
        let span = |start: u32, end: u32| match (start - lead, end + trail - (start - lead)) {
            (start, 0) => format!("{start},0"),
            (start, 1) => format!("{}", start + 1),
            (start, len) => format!("{},{len}", start + 1),
        };
        let (old_span, new_span) = (span(first.before.start, last.before.end), span(first.after.start, last.after.end));
        let _ = writeln!(patch, "@@ -{old_span} +{new_span} @@");
        let mut done = first.before.start - lead;
        for hunk in group {
            write_lines(patch, ' ', &old, done..hunk.before.start);
            write_lines(patch, '-', &old, hunk.before.clone());
            write_lines(patch, '+', &new, hunk.after.clone());
            done = hunk.before.end;
        }
        write_lines(patch, ' ', &old, done..done + trail);
    }
}

fn write_lines(patch: &mut String, marker: char, lines: &[&[u8]], range: std::ops::Range<u32>) {
    for line in &lines[range.start as usize..range.end as usize] {
        patch.push(marker);
        patch.push_str(&String::from_utf8_lossy(line));
        if !line.ends_with(b"\n") {
            patch.push_str("\n\\ No newline at end of file\n");
        }
    }
}

/// Git's own framing: each line is a letter for its length, and then up to 52 bytes, padded to whole groups of four.
fn write_base85(patch: &mut String, bytes: &[u8]) {
    const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    for line in bytes.chunks(52) {
        patch.push(DIGITS[9 + line.len()].into());
        for group in line.chunks(4) {
            let value = (0..4).fold(0, |value, at| value << 8 | u32::from(group.get(at).copied().unwrap_or(0)));
            patch.extend((0..5).rev().map(|place| char::from(DIGITS[(value / 85u32.pow(place) % 85) as usize])));
        }
        patch.push('\n');
    }
    patch.push('\n');
}
