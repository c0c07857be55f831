//! When each store last saved a turn for a host, which tells whether its plugin is really at work.

use std::path::PathBuf;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Turns, notes};
use crate::api::error::Result;
use crate::hosts::Host;
use crate::workspace::Catalog;

pub(crate) struct LatestSave {
    pub folder: PathBuf,
    pub at: Option<Timestamp>,
    /// Why the store's last automatic snapshot failed.
    pub trouble: Option<String>,
}

impl Turns {
    /// One for each store in which the host's chats have worked.
    pub(crate) fn latest_saves(&self, host: Host) -> Result<Vec<LatestSave>> {
        let read = move |catalog: &Catalog| {
            let mut own = Vec::new();
            for (key, records) in notes::all(catalog)?.into_iter().into_group_map() {
                if notes::host_of(catalog, &key)?.as_deref() == Some(host.name()) {
                    own.extend(records);
                }
            }
            let latest = own.iter().flat_map(|record| &record.parts).map(|part| part.seq).max();
            let at = latest.map(|seq| catalog.entry_at(seq)).transpose()?.flatten().map(|entry| entry.created_at);
            Ok((!own.is_empty()).then_some((at, catalog.warning()?)))
        };
        let save = |folder: PathBuf| {
            Ok(self.read(&folder, false, read)?.map(|(at, trouble)| LatestSave {
                trouble: trouble.filter(|_| folder.exists()),
                folder,
                at,
            }))
        };
        self.stores(None)?.into_iter().map(save).flatten_ok().collect()
    }
}
