//! Opening the host's files, and telling by `stat` alone that one is as it was.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::api::error::{Context, ErrorCode, Result};

const SECOND: i128 = 1_000_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::history) struct Stamp {
    pub inode: u64,
    pub size: u64,
    modified: i128,
    changed: i128,
}

impl Stamp {
    /// What a missing file has.
    pub const ABSENT: Self = Self { inode: 0, size: 0, modified: 0, changed: 0 };

    pub fn of(path: &Path) -> Result<Self> {
        Ok(optional(fs::metadata(path), path)?.as_ref().map_or(Self::ABSENT, Self::from))
    }

    /// False so soon after a change that another could follow within the same tick of the file system's clock.
    pub fn is_settled(&self) -> bool {
        let tick = if self.changed % SECOND == 0 { 3 * SECOND } else { SECOND / 50 };
        (jiff::Timestamp::now().as_nanosecond() - self.changed).abs() > tick
    }

    /// Waits while the file is shorter than `size` and was written to a moment ago. Returns its stamp then.
    pub fn once_regrown(path: &Path, size: u64) -> Result<Self> {
        for _ in 0..500 {
            let stamp = Self::of(path)?;
            if stamp.size >= size || jiff::Timestamp::now().as_nanosecond() - stamp.changed > SECOND / 2 {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Self::of(path)
    }

    /// Whether it is the same file with the same bytes, under any name.
    pub fn has_content_of(&self, other: &Self) -> bool {
        (self.inode, self.size, self.modified) == (other.inode, other.size, other.modified)
    }
}

impl From<&Metadata> for Stamp {
    fn from(stat: &Metadata) -> Self {
        let time = |seconds, nanoseconds| i128::from(seconds) * SECOND + i128::from(nanoseconds);
        let (modified, changed) = (time(stat.mtime(), stat.mtime_nsec()), time(stat.ctime(), stat.ctime_nsec()));
        Self { inode: stat.ino(), size: stat.size(), modified, changed }
    }
}

/// `None` if `path` is not there.
pub(in crate::history) fn optional<T>(outcome: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        outcome => outcome.map(Some).context(|| format!("read {}", path.display())),
    }
}

/// `None` if `path` is not there. A pipe or a device is refused: reading it might never end.
pub(super) fn open_file(path: &Path) -> Result<Option<File>> {
    let file = optional(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path), path)?;
    if file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|stat| !stat.is_file())) {
        return Err(ErrorCode::Invalid.error(format!("{} is not a plain file; move it away", path.display())));
    }
    Ok(file)
}

/// A file that is not there is empty.
pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut file) = open_file(path)? {
        file.read_to_end(&mut bytes).context(|| format!("read {}", path.display()))?;
    }
    Ok(bytes)
}

/// What was last made of a file, kept until the file changes.
#[derive(Default)]
pub(super) struct Watched<T> {
    trusted: Option<Stamp>,
    pub value: T,
}

impl<T> Watched<T> {
    /// Returns the stamp that vouches for the value, if one can.
    pub fn refresh(&mut self, path: &Path, load: impl FnOnce() -> Result<T>) -> Result<Option<Stamp>> {
        let stamp = Stamp::of(path)?;
        if self.trusted != Some(stamp) {
            let trusted = stamp.is_settled().then_some(stamp);
            (self.value, self.trusted) = (load()?, trusted);
        }
        Ok(self.trusted)
    }
}
