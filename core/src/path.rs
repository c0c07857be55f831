//! A path inside a workspace: bytes, joined by `/`.

use std::ffi::OsStr;
use std::fmt::{self, Display, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

/// A path relative to the workspace, or an absolute one in a result that spans folders. It need not be UTF-8.
///
/// `Display` is safe for a terminal or a line-based list: an unusual name is quoted and escaped. In JSON text, a byte
/// that is not UTF-8 becomes a lone surrogate, as in Python's `os.fsdecode`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct RelPath(Vec<u8>);

impl RelPath {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn join(&self, name: &[u8]) -> Self {
        let separator: &[u8] = if self.is_root() || name.is_empty() { b"" } else { b"/" };
        Self([&self.0, separator, name].concat())
    }

    /// The last name.
    pub(crate) fn name(&self) -> &[u8] {
        self.names().last().unwrap_or_default()
    }

    pub(crate) fn with_suffix(&self, suffix: &[u8]) -> Self {
        Self([&self.0, suffix].concat())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
    }

    /// The folder that holds this path, and its name there.
    pub(crate) fn split(&self) -> (Self, &[u8]) {
        match self.0.iter().rposition(|&byte| byte == b'/') {
            Some(slash) => (self.0[..slash].into(), &self.0[slash + 1..]),
            None => (Self::default(), &self.0),
        }
    }

    /// This path, then each folder above it, up to the root.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self.clone()), |path| (!path.is_root()).then(|| path.split().0))
    }

    /// The outermost `.git` that this is or lies in.
    pub(crate) fn repository(&self) -> Option<Self> {
        let mut end = 0;
        self.0.split(|&byte| byte == b'/').find_map(|name| {
            end += name.len() + 1;
            (name == b".git").then(|| self.0[..end - 1].into())
        })
    }

    /// The rest of this path below `folder`, which it lies in.
    pub(crate) fn relative_to(&self, folder: &Self) -> Self {
        let rest = self.0.strip_prefix(&*folder.0).unwrap_or(&self.0);
        rest.strip_prefix(b"/").unwrap_or(rest).into()
    }

    /// Whether this is `folder` or lies below it.
    pub(crate) fn is_within(&self, folder: &Self) -> bool {
        folder.is_root() || self.0.strip_prefix(&*folder.0).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    }
}

impl From<&[u8]> for RelPath {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

/// For a result that spans folders, in which a path may be absolute.
impl From<&Path> for RelPath {
    fn from(path: &Path) -> Self {
        path.as_os_str().as_bytes().into()
    }
}

impl From<&str> for RelPath {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl AsRef<[u8]> for RelPath {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl PartialEq<&str> for RelPath {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other.as_bytes()
    }
}

/// Control characters, line separators and the marks that reorder text on screen.
pub(crate) fn is_deceptive(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match std::str::from_utf8(&self.0) {
            Ok("") => return f.write_str("."),
            Ok(text) if text.trim() == text && !text.chars().any(|c| is_deceptive(c) || c == '"') => {
                return f.write_str(text);
            }
            _ => f.write_char('"')?,
        }
        // Octal escapes in quotes are what `git apply` and `patch` read.
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    '"' | '\\' | '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default())?,
                    _ if is_deceptive(c) => c.to_string().bytes().try_for_each(|byte| write!(f, "\\{byte:03o}"))?,
                    _ => f.write_char(c)?,
                }
            }
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\{byte:03o}"))?;
        }
        f.write_char('"')
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Serialize for RelPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_path(&if self.is_root() { Path::new(".") } else { self.as_path() }, serializer)
    }
}

/// Writes any path as a JSON string, without losing a byte.
pub(crate) fn serialize_path<S: Serializer>(path: &impl AsRef<Path>, serializer: S) -> Result<S::Ok, S::Error> {
    use serde::ser::Error;

    let path = path.as_ref();
    if let Some(text) = path.to_str() {
        return serializer.serialize_str(text);
    }
    let mut json = String::from('"');
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        let quoted = serde_json::to_string(chunk.valid()).map_err(S::Error::custom)?;
        json.push_str(&quoted[1..quoted.len() - 1]);
        json.extend(chunk.invalid().iter().map(|byte| format!("\\udc{byte:02x}")));
    }
    json.push('"');
    RawValue::from_string(json).map_err(S::Error::custom)?.serialize(serializer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_are_quoted_on_screen_and_exact_in_json() {
        let shown = |bytes: &[u8]| RelPath::from(bytes).to_string();
        assert_eq!(shown("目录/a b".as_bytes()), "目录/a b");
        assert_eq!(shown(b"a\n+ forged"), r#""a\n+ forged""#);
        assert_eq!(shown(b"\x1b[2J\xff"), r#""\033[2J\377""#);
        assert_eq!(serde_json::to_string(&RelPath::from(&b"a\"\xff"[..])).unwrap(), r#""a\"\udcff""#);
    }
}
