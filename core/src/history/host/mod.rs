//! OpenClaw's state folder, in every form that it has had. Only the key index is ever written.

mod database;
mod discover;
mod folder;
mod key_index;
mod layout;
mod lines;
mod packed;
mod read;
mod stamp;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use self::database::Database;
pub(super) use self::discover::{FileListing, Found, Source};
pub(super) use self::folder::Name;
use self::folder::{Claim, Folder};
pub(super) use self::layout::{Layout, Places, Site};
use self::layout::{fold, is_database, split};
use self::packed::Unpacked;
pub(super) use self::read::Bookmark;
use super::ChatSummary;
use crate::api::error::Result;

/// What has been opened or parsed, kept for the next call.
#[derive(Default)]
pub(super) struct Host {
    databases: HashMap<PathBuf, Database>,
    folders: HashMap<PathBuf, Folder>,
    unpacked: Vec<(Source, Rc<Unpacked>)>,
}

fn threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)));
    *THREADS
}

impl Host {
    /// Runs `job` on one moment of these databases. `None` if one was replaced or woken meanwhile.
    pub fn reading<T>(
        &mut self,
        places: &Places,
        job: impl FnOnce(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let outcome = places.databases.iter().try_for_each(|path| self.begin(path)).and_then(|()| job(self));
        let mut steady = true;
        for path in &places.databases {
            if self.databases.get(path).is_some_and(|database| database.end().is_err() || !database.is_current()) {
                self.databases.remove(path);
                steady = false;
            }
        }
        if steady { outcome } else { Ok(None) }
    }

    fn begin(&mut self, path: &PathBuf) -> Result<()> {
        if !self.databases.get(path).is_some_and(Database::is_current) {
            self.databases.remove(path);
            if stamp::Stamp::of(path)? == stamp::Stamp::ABSENT {
                return Ok(());
            }
            self.databases.insert(path.clone(), Database::open(path)?);
        }
        self.databases.get_mut(path).map_or(Ok(()), Database::begin)
    }

    /// An open connection would keep the host from replacing or compacting its database.
    pub fn close_databases(&mut self) {
        self.databases.clear();
    }

    pub fn has_databases(&self) -> bool {
        !self.databases.is_empty()
    }

    /// An agent's chats, the latest first.
    pub fn chats(&mut self, places: &Places) -> Result<Vec<ChatSummary>> {
        let mut chats = BTreeMap::new();
        let mut add = |session_key: String, session_id, updated_at| {
            let folded = fold(&session_key);
            if split(&folded).is_none_or(|(agent, _)| agent == places.agent) {
                chats.entry(folded).or_insert(ChatSummary { session_key, session_id, updated_at });
            }
        };
        for database in places.databases.iter().filter_map(|path| self.databases.get(path)) {
            database.chats()?.into_iter().for_each(|(key, session_id, time)| add(key, session_id, time));
        }
        for store in &places.stores {
            let folder = self.folder(store);
            folder.refresh_claims()?;
            folder.chats().iter().for_each(|(key, claim)| add(key.clone(), claim.session_id.clone(), claim.time));
        }
        let mut chats: Vec<_> = chats.into_values().collect();
        chats.sort_by_key(|chat| std::cmp::Reverse(chat.updated_at));
        Ok(chats)
    }

    /// Notes in the key index the current session of the chat with these keys, or with `None` of every chat, and the
    /// session given. It does nothing on a host whose database knows whose its sessions are.
    pub fn record(
        &mut self,
        places: &Places,
        keys: Option<&[String]>,
        session: Option<(String, Option<String>)>,
    ) -> Result<()> {
        let is_json = |store: &&PathBuf| !is_database(store) && store.is_file();
        // A first turn may come before `sessions.json` does.
        let is_fresh = |store: &&PathBuf| {
            store.parent().is_some_and(Path::is_dir) && !places.databases.iter().any(|path| path.exists())
        };
        let Some(store) = places.stores.iter().find(is_json).or_else(|| places.stores.iter().find(is_fresh)) else {
            return Ok(());
        };
        let folder = self.folder(store);
        folder.refresh_claims()?;
        let current = folder.chats().iter().filter(|chat| keys.is_none_or(|keys| keys.contains(chat.0)));
        let mut claims: Vec<_> = current.map(|(key, claim)| (key.clone(), claim.clone())).collect();
        if let Some(((session_id, file), keys)) = session.zip(keys) {
            let key = claims.first().map(|claim| &claim.0).or(keys.last()).cloned().unwrap_or_default();
            claims.insert(0, (key, Claim { session_id, file, time: None }));
        }
        folder.record(claims)
    }
}
