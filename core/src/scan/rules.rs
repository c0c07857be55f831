//! What a snapshot leaves out on purpose: `.ws-ckptignore`, and folders that call themselves caches.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder, Glob};
use rustix::fs::{AtFlags, Mode, OFlags, openat, readlinkat, statat};
use rustix::io::Errno;

use crate::path::RelPath;
use crate::store::Id;
use crate::sys::open_file;

pub(crate) const IGNORE_FILE: &str = ".ws-ckptignore";
pub(crate) const MAX_IGNORE_LEN: u64 = 128 << 10;
pub(crate) const CACHE_TAG: &[u8] = b"CACHEDIR.TAG";
const CACHE_SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";

pub(crate) struct Rules {
    matcher: Gitignore,
    pub fingerprint: Id,
    /// What is wrong with the file. A rule that cannot be read leaves nothing out, and never stops a checkpoint.
    pub problem: Option<String>,
    is_unread: bool,
}

impl Rules {
    /// Takes in the workspace's ignore file as it is now.
    pub(super) fn refresh(&mut self, root: BorrowedFd<'_>) {
        match read_text(root) {
            Ok(text) if Id::of(&text) == self.fingerprint && !self.is_unread => {}
            Ok(text) => *self = Self::parse(&text),
            Err(cause) => {
                let problem = Some(format!("Fix {IGNORE_FILE}, which was not applied: {cause}."));
                *self = Self { problem, is_unread: true, ..Self::parse(b"") };
            }
        }
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let mut builder = GitignoreBuilder::new(".");
        let mut problem = None;
        match std::str::from_utf8(bytes) {
            _ if bytes.len() as u64 > MAX_IGNORE_LEN => problem = Some("it is larger than 128 KiB".to_owned()),
            Ok(text) if !text.contains('\0') => {
                for (number, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
                    if line.contains('\r') {
                        problem.get_or_insert("its lines end in CR alone; save it with LF or CRLF".to_owned());
                    } else if let Err(cause) = builder.add_line(None, line) {
                        problem.get_or_insert(format!("line {}: {}", number + 1, cause.to_string().escape_debug()));
                    }
                }
            }
            _ => problem = Some("it is not saved as UTF-8".to_owned()),
        }
        let matcher = builder.build().unwrap_or_else(|cause| {
            problem = Some(cause.to_string().escape_debug().to_string());
            Gitignore::empty()
        });
        let problem = problem.map(|cause| format!("Fix {IGNORE_FILE}, which was not applied in full: {cause}."));
        Self { matcher, fingerprint: Id::of(bytes), problem, is_unread: false }
    }

    pub fn is_empty(&self) -> bool {
        self.matcher.is_empty()
    }

    /// Inside a repository only a rule that says `.git/` counts: `release/` is not meant for a branch of that name.
    pub fn ignores(&self, path: &RelPath, is_dir: bool) -> bool {
        let Match::Ignore(rule) = self.verdict(path, is_dir) else { return false };
        *path != IGNORE_FILE
            && (rule.original().contains(".git/") || !path.split().0.names().any(|name| name == b".git"))
    }

    /// Whether a `!` rule names this folder, which takes a cache back.
    pub(super) fn takes_back(&self, path: &RelPath) -> bool {
        self.verdict(path, true).is_whitelist()
    }

    fn verdict(&self, path: &RelPath, is_dir: bool) -> Match<&Glob> {
        self.matcher.matched(OsStr::from_bytes(path.as_bytes()), is_dir)
    }
}

/// Empty if there is no ignore file. A link to .gitignore is followed.
fn read_text(root: BorrowedFd<'_>) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    match openat(root, IGNORE_FILE, OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).map(File::from)
    {
        Ok(file) if file.metadata()?.is_file() => drop(file.take(MAX_IGNORE_LEN + 1).read_to_end(&mut text)?),
        Ok(_) => return Err(io::Error::other("it is not a plain file")),
        Err(Errno::NOENT) if readlinkat(root, IGNORE_FILE, Vec::new()).is_ok() => {
            return Err(io::Error::other("it is a link to a file that is not there"));
        }
        Err(Errno::NOENT) => {}
        Err(errno) => return Err(errno.into()),
    }
    Ok(text)
}

/// uv and virtualenv tag a Python virtual environment too, but nothing says how to make it again.
pub(crate) fn has_cache_tag(dir: BorrowedFd<'_>) -> bool {
    let mut start = [0; CACHE_SIGNATURE.len()];
    open_file(dir, CACHE_TAG).is_ok_and(|tag| rustix::io::pread(tag, &mut start, 0).is_ok())
        && start == *CACHE_SIGNATURE
        && statat(dir, "pyvenv.cfg", AtFlags::SYMLINK_NOFOLLOW).is_err()
}
