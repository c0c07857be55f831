//! Tells whether some program has a file open for writing.
//!
//! A lease answers exactly and in microseconds, but only on Linux, on a local file system, and to the file's owner.
//! Otherwise we go by the file's locks, and by the descriptors that `/proc` shows.

use std::collections::HashSet;
use std::fs;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use rustix::io::Errno;

use super::files::{FileSystem, Identity, identity};
use super::raw::{RangeLock, lock_range, try_read_lease};

/// What a lease says, or `None` where there are no leases. `file` must be open for reading only.
pub(crate) fn has_writer(file: BorrowedFd<'_>) -> Option<bool> {
    match try_read_lease(file) {
        Ok(()) => Some(false),
        // Network file systems refuse every lease with the same error.
        Err(Errno::AGAIN) if FileSystem::of(file) == FileSystem::Local => Some(true),
        Err(_) => None,
    }
}

/// Makes the next store through any mapping of the file move its times. Returns false where that cannot be had.
///
/// The kernel stamps a file only when a clean page is first written to, so all pages have to be made clean.
#[cfg(target_os = "linux")]
pub(crate) fn expose_mapped_writes(file: BorrowedFd<'_>) -> bool {
    // These are ext4, xfs and btrfs. On tmpfs and overlay the call succeeds and does nothing.
    let writes_back = |kind| matches!(kind, 0xef53 | 0x5846_5342 | 0x9123_683e);
    rustix::fs::fstatfs(file).is_ok_and(|stat| writes_back(stat.f_type as u32)) && super::raw::write_back(file)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn expose_mapped_writes(_file: BorrowedFd<'_>) -> bool {
    false
}

/// Answers for the length of one restore, and reads `/proc` at most once.
#[derive(Default)]
pub(crate) struct Writers(OnceLock<HashSet<Identity>>);

impl Writers {
    pub fn have(&self, file: BorrowedFd<'_>) -> bool {
        has_writer(file).unwrap_or_else(|| {
            lock_range(file, RangeLock::TestExclusive, 0, 0) == Ok(false)
                || rustix::fs::fstat(file)
                    .is_ok_and(|stat| self.0.get_or_init(written_files).contains(&identity(&stat)))
        })
    }
}

/// The files that the processes which we may inspect have open for writing.
fn written_files() -> HashSet<Identity> {
    let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
    let descriptors = entries("/proc".into()).flat_map(|process| entries(process.path().join("fd")));
    // The link's own mode shows how the descriptor was opened.
    let writable = descriptors.filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0));
    writable.filter_map(|link| fs::metadata(link.path()).ok()).map(|file| (file.dev(), file.ino())).collect()
}

/// Whether this process's own threads, as opposed to our workers, have the file open. Only Linux can tell.
pub(crate) fn is_open_in_this_process(file: Identity) -> bool {
    let mut descriptors = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    descriptors.any(|link| fs::metadata(link.path()).is_ok_and(|open| (open.dev(), open.ino()) == file))
}
