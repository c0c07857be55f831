//! What waits for a chat, in a file of its own beside the stores, since a store may be full, held or refused.
//!
//! Most chats have no such file, and looking for it is all that they pay.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::sys::{Lock, lock};
use crate::turns::Event;

const MAX_BACKLOG: usize = 64;
const MAX_NOTICES: usize = 8;
/// A writer holds the folder for a moment only, and the host's event loop may be the one that waits.
const PATIENCE: Duration = Duration::from_millis(200);
const FORGET_AFTER: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Mailbox {
    /// What the model has yet to be told.
    pub notices: Vec<String>,
    /// The kinds of trouble that it has been told of in this chat.
    pub told: Vec<String>,
    /// Events that its store could not take, oldest first.
    pub backlog: Vec<Event>,
    /// For a subagent, the key of the chat that it works for.
    pub parent: Option<String>,
}

/// The mailboxes of one host's chats.
pub(crate) struct Mailboxes {
    folder: Option<PathBuf>,
    state_dir: PathBuf,
    /// Those that could not be written, as on a full disk. They last as long as the process.
    unwritten: Mutex<HashMap<String, Mailbox>>,
}

impl Mailboxes {
    pub fn new(data_dir: Option<&Path>, state_dir: &Path) -> Self {
        Self { folder: data_dir.map(|dir| dir.join("chats")), state_dir: state_dir.into(), unwritten: Mutex::default() }
    }

    fn file(&self, key: &str) -> Option<PathBuf> {
        let digest = blake3::hash(&[self.state_dir.as_os_str().as_bytes(), b"\0", key.as_bytes()].concat());
        Some(self.folder.as_ref()?.join(format!("{}.json", &digest.to_hex()[..32])))
    }

    pub fn read(&self, key: &str) -> Mailbox {
        let stored = || serde_json::from_slice(&fs::read(self.file(key)?).ok()?).ok();
        let unwritten = lock(&self.unwritten).get(key).cloned();
        unwritten.or_else(stored).unwrap_or_default()
    }

    /// `change` may run twice, and its last answer counts. Nothing is written if it changes nothing.
    pub fn update<T>(&self, key: &str, change: impl Fn(&mut Mailbox) -> T) -> T {
        let changed = |mut mailbox: Mailbox| {
            let answer = change(&mut mailbox);
            mailbox.backlog.drain(..mailbox.backlog.len().saturating_sub(MAX_BACKLOG));
            mailbox.notices.drain(..mailbox.notices.len().saturating_sub(MAX_NOTICES));
            (mailbox, answer)
        };
        let before = self.read(key);
        let (after, answer) = changed(before.clone());
        if after == before {
            return answer;
        }
        let held = self.hold_folder();
        let (after, answer) = changed(self.read(key));
        match held.and_then(|_held| self.write(key, &after)) {
            Ok(()) => lock(&self.unwritten).remove(key),
            Err(_) => lock(&self.unwritten).insert(key.to_owned(), after),
        };
        answer
    }

    fn hold_folder(&self) -> io::Result<Lock> {
        let folder = self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        Ok(Lock::within(File::open(folder)?, PATIENCE)?.ok_or(io::ErrorKind::WouldBlock)?)
    }

    fn write(&self, key: &str, mailbox: &Mailbox) -> io::Result<()> {
        let (folder, file) = self.folder.as_ref().zip(self.file(key)).ok_or(io::ErrorKind::NotFound)?;
        if *mailbox == Mailbox::default() {
            return fs::remove_file(file)
                .or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) });
        }
        if !file.exists() {
            forget_old(folder);
        }
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        new.write_all(&serde_json::to_vec(mailbox)?)?;
        new.persist(file).map(drop).map_err(Into::into)
    }
}

/// Scheduled jobs and subagents get a new key each time, and never come back for theirs.
fn forget_old(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(64) {
        let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > FORGET_AFTER) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
