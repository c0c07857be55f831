//! A store's folder as a whole: its label, its lock, and making, moving and removing it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use bstr::ByteSlice;

use super::write_error;
use crate::api::error::{Context, Error, Result};
use crate::progress::{Phase, Progress};
use crate::sys::{Lock, create_durably, sync_parent};

const FORMAT: u64 = 1;
const LABEL: &str = "format";
const LABEL_PREFIX: &str = "ws-ckpt store format ";
const LOCK: &str = "lock";

#[derive(Debug, Clone)]
pub(crate) struct StoreFolder(pub PathBuf);

impl StoreFolder {
    pub fn exists(&self) -> bool {
        self.0.is_dir()
    }

    /// Waits for the lock. `None` if there is no store and `create` is false.
    pub fn lock(&self, create: bool, progress: &Progress) -> Result<Option<Lock>> {
        let started = Instant::now();
        let wait = |file: File| {
            let keep_waiting = || {
                progress.begin(Phase::Waiting, 0);
                progress.advance(0).is_ok() && started.elapsed() < Lock::PATIENCE
            };
            match Lock::take(file, keep_waiting).context(|| format!("lock {}", self.0.display()))? {
                Some(lock) => Ok(lock),
                None => progress.advance(0).and(Err(Error::StoreBusy { store: self.0.clone() })),
            }
        };
        loop {
            // Waiters hold the folder while they wait, so that a busy holder cannot take the lock straight back.
            let opened = match File::open(&self.0).map(wait) {
                Ok(turnstile) => Ok(turnstile?).and_then(|turnstile| Ok((turnstile, self.open_lock()?))),
                Err(cause) => Err(cause),
            };
            let (_turnstile, file) = match opened {
                Err(cause) if cause.kind() == ErrorKind::NotFound && create => {
                    create_durably(&self.0, 0o700).context(|| format!("create the store {}", self.0.display()))?;
                    continue;
                }
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
                opened => opened.context(|| format!("open the store {}", self.0.display()))?,
            };
            let lock = wait(file)?;
            if self.is_locked_by(&lock) {
                return Ok(Some(lock));
            }
        }
    }

    /// For background work, which never waits.
    pub fn try_lock(&self) -> Option<Lock> {
        let take = |file: File| Lock::take(file, || false).ok()?;
        let _turnstile = take(File::open(&self.0).ok()?)?;
        take(self.open_lock().ok()?).filter(|lock| self.is_locked_by(lock))
    }

    fn open_lock(&self) -> io::Result<File> {
        let path = self.0.join(LOCK);
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&path)
            .or_else(|cause| File::open(&path).map_err(|_| cause))
    }

    /// False if the store was removed or moved while we waited.
    fn is_locked_by(&self, lock: &Lock) -> bool {
        let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|m| (m.dev(), m.ino()));
        identity(fs::metadata(self.0.join(LOCK))) == identity(lock.metadata())
    }

    /// What the label says that this store belongs to. A newer format is refused.
    pub fn owner(&self) -> Result<Option<PathBuf>> {
        let (format, owner) = self.read_label()?.unzip();
        if let Some(format) = format.or_else(|| self.format_of_log()).filter(|&format| format > FORMAT) {
            return Err(Error::NewerFormat { store: self.0.clone(), found: format, known: FORMAT });
        }
        Ok(owner)
    }

    /// The number that segments' names end in, for when the label is lost.
    fn format_of_log(&self) -> Option<u64> {
        let format = |name: OsString| name.to_str()?.rsplit_once(".log")?.1.parse().ok();
        fs::read_dir(&self.0).ok()?.flatten().filter_map(|entry| format(entry.file_name())).max()
    }

    pub fn read_label(&self) -> Result<Option<(u64, PathBuf)>> {
        let path = self.0.join(LABEL);
        let bytes = match fs::read(&path) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            bytes => bytes.context(|| format!("read {}", path.display()))?,
        };
        let (first, owner) = bytes.split_once_str("\n").unwrap_or((&bytes, b""));
        let format = first
            .to_str()
            .ok()
            .and_then(|line| line.strip_prefix(LABEL_PREFIX)?.split_whitespace().next()?.parse().ok());
        Ok(format.map(|format| (format, OsStr::from_bytes(owner.strip_suffix(b"\n").unwrap_or(owner)).into())))
    }

    pub fn write_label(&self, owner: &Path) -> Result<()> {
        let text = [format!("{LABEL_PREFIX}{FORMAT}\n").as_bytes(), owner.as_os_str().as_bytes(), b"\n"].concat();
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(self.0.join(LABEL));
        file.and_then(|mut file| file.write_all(&text).and_then(|()| file.sync_all())).map_err(write_error)
    }

    /// Under the lock.
    pub fn move_to(&self, destination: &Self) -> Result<()> {
        let moved = fs::rename(&self.0, &destination.0).and_then(|()| sync_parent(&destination.0));
        moved.context(|| format!("move the store {}", self.0.display()))
    }

    /// Under the lock. Renames first, so that a half-removed store is never opened.
    pub fn remove(&self) -> Result<()> {
        let doomed = Self(self.0.with_extension("removed"));
        let _ = fs::remove_dir_all(&doomed.0);
        self.move_to(&doomed)?;
        fs::remove_dir_all(&doomed.0).context(|| format!("remove {}", doomed.0.display()))
    }
}
