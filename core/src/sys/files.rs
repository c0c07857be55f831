//! Opening and listing by descriptor, so that a symlink swapped into a path is never followed.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags, Stat, openat};
use rustix::io::{Errno, Result};
use rustix::path::Arg;

use super::Descriptors;

/// A file's device and inode.
pub(crate) type Identity = (u64, u64);

#[allow(clippy::unnecessary_cast, reason = "the field types differ between systems")]
pub(crate) fn identity(stat: &Stat) -> Identity {
    (stat.st_dev as u64, stat.st_ino as u64)
}

pub(crate) fn open_dir(parent: impl AsFd, name: impl Arg) -> Result<OwnedFd> {
    openat(parent, name, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

/// Opens a folder in order to reach what is in it. On shared machines `/home` can be entered but not listed.
pub(crate) fn open_on_the_way(parent: BorrowedFd<'_>, name: &[u8]) -> Result<OwnedFd> {
    match open_dir(parent, name) {
        #[cfg(target_os = "linux")]
        Err(Errno::ACCESS) => {
            openat(parent, name, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        }
        opened => opened,
    }
}

/// Never blocks, even if `name` has just become a pipe. The caller checks the type on the descriptor.
pub(crate) fn open_file(parent: BorrowedFd<'_>, name: &[u8]) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    // Only the owner may leave the access time alone, which spares the file system a write.
    #[cfg(target_os = "linux")]
    match openat(parent, name, flags | OFlags::NOATIME, Mode::empty()) {
        Err(Errno::PERM) => {}
        opened => return opened,
    }
    openat(parent, name, flags, Mode::empty())
}

/// The names in a folder, sorted.
pub(crate) fn list_names(dir: BorrowedFd<'_>) -> Result<Vec<Box<[u8]>>> {
    let mut names = Vec::new();
    for entry in rustix::fs::Dir::read_from(dir)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(Box::from(name)),
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// Root gives a file that it makes in a user's folder to that user, who could not open it otherwise.
pub(crate) fn give_to_owner_of(folder: &Path, file: &File) {
    if rustix::process::geteuid().is_root()
        && let Ok(folder) = folder.metadata()
        && folder.uid() != 0
    {
        let _ = std::os::unix::fs::fchown(file, Some(folder.uid()), Some(folder.gid()));
    }
}

/// Whether an error tells of this process's limits, and not of the path that it was met on.
pub(crate) fn is_exhaustion(errno: Errno) -> bool {
    matches!(errno, Errno::MFILE | Errno::NFILE | Errno::NOMEM)
}

/// The files that we must not open, because closing them would drop the host's locks.
#[derive(Default)]
pub(crate) struct HostFiles(HashSet<Identity>);

impl HostFiles {
    pub fn now(descriptors: Descriptors) -> std::io::Result<Self> {
        if descriptors == Descriptors::Private {
            return Ok(Self::default());
        }
        let numbers = std::fs::read_dir("/dev/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(Self(numbers.filter_map(super::raw::identity_of_descriptor).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, parent: BorrowedFd<'_>, name: &[u8]) -> bool {
        !self.is_empty()
            && rustix::fs::statat(parent, name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|stat| self.0.contains(&identity(&stat)))
    }
}

/// How far a file system can be relied on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileSystem {
    /// Every change passes through this kernel, which stamps and reports it.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Local,
    /// Such as /proc: its files are not data.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Kernel,
    Other,
}

impl FileSystem {
    #[cfg(target_os = "linux")]
    pub fn of(file: BorrowedFd<'_>) -> Self {
        match rustix::fs::fstatfs(file).map(|stat| stat.f_type as u32) {
            // ext4, xfs, btrfs, tmpfs, f2fs, zfs, overlay
            Ok(0xef53 | 0x5846_5342 | 0x9123_683e | 0x0102_1994 | 0xf2f5_2010 | 0x2fc1_2fc1 | 0x794c_7630) => {
                Self::Local
            }
            // proc, sysfs, devpts, cgroup, cgroup2, debugfs
            Ok(0x9fa0 | 0x6265_6572 | 0x1cd1 | 0x0027_e0eb | 0x6367_7270 | 0x6462_6720) => Self::Kernel,
            _ => Self::Other,
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn of(_file: BorrowedFd<'_>) -> Self {
        Self::Other
    }
}
