//! Answers requests about OpenClaw's state. It lives on a worker, or in the helper process.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::host::{Host, Layout, Places, Site};
use super::index::{Index, Shelf};
use super::{ChatSummary, HistoryPage, page};
use crate::api::error::{ErrorCode, Result};

/// The host can move a file between our finding and reading it, but hardly this often in a row.
const ATTEMPTS: u32 = 6;
/// How many indexes are kept in memory when the cache folder cannot take them.
const KEPT_INDEXES: usize = 8;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Page { key: String, limit: u64, before: u64 },
    Message { key: String, seq: u64 },
    Chats { agent: Option<String> },
    Record { key: String, session: Option<(String, Option<String>)> },
    RecordAll,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Page(HistoryPage),
    Message(String),
    Chats(Vec<ChatSummary>),
    Done,
}

#[derive(Default)]
pub(super) struct Reader {
    pub host: Host,
    layout: Option<Layout>,
    unsaved: HashMap<PathBuf, Vec<u8>>,
}

impl Reader {
    fn layout(&mut self, site: &Site) -> Result<&Layout> {
        self.layout.take_if(|layout| layout.site != *site);
        let layout = self.layout.get_or_insert_with(|| Layout::new(site.clone()));
        layout.refresh()?;
        Ok(layout)
    }

    pub fn needs_database(&mut self, site: &Site, request: &Request) -> Result<bool> {
        let places = match request {
            Request::Page { key, .. } | Request::Message { key, .. } => self.layout(site)?.places_of_key(key),
            Request::Chats { agent } => self.layout(site)?.places(agent.as_deref()),
            Request::Record { .. } | Request::RecordAll => return Ok(false),
        };
        Ok(places.databases.iter().any(|path| path.exists()))
    }

    /// With `databases` false, none is opened, even one that has only just appeared.
    pub fn answer(&mut self, site: &Site, request: Request, databases: bool) -> Result<Answer> {
        let layout = self.layout(site)?;
        let mut places = match &request {
            Request::Page { key, .. } | Request::Message { key, .. } | Request::Record { key, .. } => {
                layout.places_of_key(key)
            }
            Request::Chats { agent } => layout.places(agent.as_deref()),
            Request::RecordAll => layout.places(None),
        };
        places.databases.retain(|_| databases || matches!(request, Request::Record { .. }));
        match request {
            Request::Page { key, limit, before } => {
                let (keys, warnings) = (layout.spellings(&key), Vec::from_iter(layout.problem()));
                let empty = HistoryPage { session_key: key, warnings, ..HistoryPage::default() };
                self.with_index(site, &keys, &places, |host, index| {
                    page::page(host, index, empty.clone(), limit, before)
                })
                .map(Answer::Page)
            }
            Request::Message { key, seq } => {
                let keys = layout.spellings(&key);
                let message = self.with_index(site, &keys, &places, |host, index| match index.summary.len() {
                    count if (1..=count).contains(&seq) => page::message(host, index, seq - 1),
                    count => Err(ErrorCode::NotFound
                        .error(format!("{key:?} has no message {seq}; it has {count}, numbered from 1"))),
                });
                message.map(Answer::Message)
            }
            Request::Chats { .. } => {
                retry(|_| self.host.reading(&places, |host| host.chats(&places).map(Some))).map(Answer::Chats)
            }
            Request::Record { key, session } => {
                let keys = layout.spellings(&key);
                self.host.record(&places, Some(&keys), session).map(|()| Answer::Done)
            }
            Request::RecordAll => {
                let all: Vec<_> = layout.agents()?.iter().map(|agent| layout.places(Some(agent))).collect();
                // One agent's damaged file does not keep the others from being recorded.
                let outcomes: Vec<_> = all.iter().map(|places| self.host.record(places, None, None)).collect();
                outcomes.into_iter().collect::<Result<()>>().map(|()| Answer::Done)
            }
        }
    }

    fn with_index<T>(
        &mut self,
        site: &Site,
        keys: &[String],
        places: &Places,
        mut read: impl FnMut(&mut Host, &Index) -> Result<Option<T>>,
    ) -> Result<T> {
        let name = blake3::hash(&[site.state_dir.as_os_str().as_bytes(), keys.join("\0").as_bytes()].join(&0)).to_hex();
        let path = site.cache_dir.join(&name[..32]);
        let mut shelf = self
            .unsaved
            .remove(&path)
            .map_or_else(|| Shelf::open(path.clone()), |bytes| Shelf::Memory(bytes, path.clone()));
        let outcome = retry(|attempt| {
            self.host.reading(places, |host| match Index::current(host, keys, places, &mut shelf, attempt > 0)? {
                Some(index) => read(host, &index),
                None => Ok(None),
            })
        });
        if let Shelf::Memory(bytes, path) = shelf
            && !bytes.is_empty()
        {
            if self.unsaved.len() == KEPT_INDEXES {
                self.unsaved.clear();
            }
            self.unsaved.insert(path, bytes);
        }
        outcome
    }
}

fn retry<T>(mut attempt: impl FnMut(u32) -> Result<Option<T>>) -> Result<T> {
    for number in 0..ATTEMPTS {
        if let Some(value) = attempt(number)? {
            return Ok(value);
        }
        std::thread::sleep(Duration::from_millis(u64::from(number * number)));
    }
    Err(ErrorCode::Busy.error("OpenClaw kept rewriting this chat while it was being read; try again"))
}
