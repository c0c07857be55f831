//! Writes an old version into a database that a program has open, as one transaction of SQLite's own.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use crate::api::error::Result;

/// How long the program's own transaction may hold the database up.
const PATIENCE: Duration = Duration::from_secs(5);

/// The process in which a thread is copying, or 0.
///
/// SQLite shares descriptors between its connections to one file, and each workspace's worker has a descriptor table
/// of its own, so only one of them may have a connection at a time. This is no mutex, since a fork could copy one
/// while it is locked.
static COPYING: AtomicU32 = AtomicU32::new(0);

struct Turn;

impl Turn {
    /// `None` in a process that was forked during a copy, whose SQLite remembers descriptors that it does not have.
    fn take() -> Option<Self> {
        let pid = std::process::id();
        loop {
            match COPYING.compare_exchange(0, pid, SeqCst, SeqCst) {
                Ok(_) => return Some(Self),
                Err(holder) if holder == pid => std::thread::sleep(Duration::from_millis(1)),
                Err(_) => return None,
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        COPYING.store(0, SeqCst);
    }
}

/// Makes `database` hold what the file `image` holds. Returns false, with nothing changed, if SQLite would not.
///
/// `last_look` runs once no other program can write, and may call the copy off. It must not close a descriptor of the
/// database or of its `-shm` file in this thread's table, which would drop SQLite's locks.
pub(crate) fn copy_into(database: &Path, image: &Path, last_look: impl FnOnce() -> Result<bool>) -> Result<bool> {
    let Some(_turn) = Turn::take() else { return Ok(false) };
    let Ok((source, mut destination)) = open(database, image) else { return Ok(false) };
    let Ok(backup) = Backup::new(&source, &mut destination) else { return Ok(false) };
    // A step of no pages takes the write lock. SQLite's own waiting backs off, and so loses to a busy writer.
    let began = Instant::now();
    loop {
        match backup.step(0) {
            Ok(StepResult::More) => break,
            Ok(StepResult::Busy) if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_micros(200)),
            _ => return Ok(false),
        }
    }
    Ok(last_look()? && backup.step(-1) == Ok(StepResult::Done))
}

fn open(database: &Path, image: &Path) -> rusqlite::Result<(Connection, Connection)> {
    let flags = OpenFlags::SQLITE_OPEN_NOFOLLOW | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let escaped: String = image.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    // As immutable, so that an image in WAL mode gets no side files.
    let source = Connection::open_with_flags(
        format!("file:{escaped}?immutable=1"),
        flags | OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?;
    let destination = Connection::open_with_flags(database, flags | OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    destination.busy_timeout(Duration::ZERO)?;
    Ok((source, destination))
}
