//! Saves the workspace as a snapshot, within the room that the store has.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Session;
use super::catalog::{Base, Entry, Extras, GitRewind, Kind};
use super::listing::put_skipped;
use crate::config::Settings;
use crate::error::{Context, Error, ErrorCode, Limit, Result};
use crate::path::RelPath;
use crate::report::Metadata;
use crate::scan::{Depth, Site};
use crate::tree::{
    Delta, Forest, Node, Omission, Omitted, Selection, count, differences, left_out_differences, pair_renames,
};

/// A checkpoint never leaves less of the disk free.
pub(crate) const DISK_RESERVE: u64 = 1 << 30;
/// Kept back from files, for listings and records.
const METADATA_RESERVE: u64 = 32 << 10;
/// The longest tick of the clock by which Linux stamps files.
const CLOCK_TICK: std::time::Duration = std::time::Duration::from_millis(10);
const MAX_TEXT_LEN: usize = 64 << 10;
const RESERVED_IDS: [&str; 3] = ["session_start", "last_turn", "all"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Save {
    pub id: Option<String>,
    pub message: Option<String>,
    pub metadata: Option<Metadata>,
    pub pin: bool,
    /// Skip it if the workspace is as head has it, and head already tells all that changed since `base`.
    pub if_changed: bool,
    pub kind: Kind,
    /// What its changes and its undo are measured from, if not head. It must be the tree or the base of a snapshot
    /// that this session has seen.
    pub base: Option<Base>,
    /// An id. If that snapshot is still head, the newest and not pinned, it is brought up to date, with the same id
    /// and base, and no other is made.
    pub replaces: Option<String>,
    /// Look at every path, even if the watcher could vouch.
    pub full_walk: bool,
}

impl Save {
    pub(super) fn check(&self) -> Result<()> {
        let invalid = |cause: String| Err(ErrorCode::Invalid.error(cause));
        match self.id.as_deref() {
            Some(id) if !(1..=128).contains(&id.chars().take(129).count()) => {
                return invalid("an id is 1 to 128 characters long; choose another".into());
            }
            Some(id) if id.chars().any(|c| c == '/' || c.is_control()) => {
                return invalid(format!("the id {id:?} has a / or a control character; choose another"));
            }
            Some(id) if RESERVED_IDS.contains(&id) => {
                return invalid(format!("{id:?} is a reserved word; choose another id"));
            }
            _ => {}
        }
        if self.message.as_ref().is_some_and(|message| message.len() > MAX_TEXT_LEN) {
            return invalid("the message is longer than 64 KiB; shorten it".into());
        }
        // It must read back, and the parser has a limit on depth.
        match self.metadata_json() {
            Some(json) if json.len() > MAX_TEXT_LEN || serde_json::from_str::<Metadata>(&json).is_err() => {
                invalid("the metadata is larger than 64 KiB or over 127 levels deep; store less in it".into())
            }
            _ => Ok(()),
        }
    }

    fn metadata_json(&self) -> Option<String> {
        self.metadata.as_ref().and_then(|metadata| serde_json::to_string(metadata).ok())
    }
}

/// A tree that is in the store's batch, and how it differs from its base.
pub(crate) struct Captured {
    pub tree: Node,
    pub base: Option<Base>,
    pub deltas: Vec<Delta>,
    pub skipped: Vec<Omitted>,
}

impl Session<'_> {
    /// `None` if it was skipped. On failure the session can go on, and its notes are still staged.
    pub(crate) fn save(&mut self, save: Save) -> Result<Option<Entry>> {
        let saved = self.try_save(save);
        self.store.discard_objects();
        saved
    }

    /// How many bytes a checkpoint would have to read.
    pub(crate) fn measure(&mut self) -> Result<u64> {
        let site = self.existing_site()?;
        self.scanner.look(&site, self.store.disk(), Depth::Changes)?;
        Ok(self.scanner.unread_bytes())
    }

    /// Whether `init` has run or a snapshot was ever made.
    pub(crate) fn is_initialized(&self) -> Result<bool> {
        self.summary().map(|summary| summary.initialized || summary.last_seq > 0)
    }

    fn try_save(&mut self, save: Save) -> Result<Option<Entry>> {
        save.check()?;
        let settings = self.place.settings()?;
        let (head, last_seq) = (self.head()?, self.summary()?.last_seq);
        let replaced = head
            .clone()
            .filter(|head| Some(&head.id) == save.replaces.as_ref() && head.seq == last_seq && !head.pinned);
        if let Some(id) = save.id.as_ref().filter(|_| replaced.is_none())
            && self.entry(id)?.is_some()
        {
            return Err(Error::IdTaken { id: id.clone() });
        }
        let site = self.existing_site()?;
        let depth = if save.full_walk { Depth::Everything("a chat began") } else { Depth::Changes };
        self.scanner.look(&site, self.store.disk(), depth)?;
        let mut room = self.room(&settings)?;
        let own_base = replaced.as_ref().map(|replaced| replaced.base).or(save.base.map(Some));
        if room < self.scanner.unread_bytes().saturating_add(METADATA_RESERVE) && save.base.is_none() {
            self.make_room(&settings)?;
            room = self.room(&settings)?;
        }
        let room_for_files = room.saturating_sub(METADATA_RESERVE);
        self.scanner.reconsider_too_large(room_for_files);
        self.scanner.fit(&site, self.store, head.as_ref().map(|head| head.tree), room_for_files)?;

        let suspect = self.summary()?.suspect;
        let captured =
            self.capture(&site, head.as_ref(), own_base.unwrap_or(head.as_ref().map(Entry::as_base)), suspect)?;
        let told = replaced.is_some() || save.base.is_none() || captured.deltas.is_empty();
        if let Some(head) = head.as_ref().filter(|_| save.if_changed && told)
            && self.is_as(head, &captured, save.kind)?
        {
            if suspect {
                self.commit_with(|session| {
                    session.update_summary(|summary| summary.suspect &= captured.tree != head.tree)
                })?;
            }
            return self.store.repair().map(|()| None);
        }
        let nothing_fits = room_for_files < METADATA_RESERVE
            && captured.skipped.iter().any(is_too_large)
            && captured.deltas.iter().all(|delta| delta.new.is_some_and(Node::is_left_out));
        if nothing_fits || self.store.batch_len() + 1024 > room {
            // No snapshot says that these files are too large, so a restore must not pass over them.
            self.scanner.reconsider_too_large(u64::MAX);
            return Err(self.store_full(&settings, &captured));
        }
        let mut entry = self.new_entry(save, head.as_ref(), captured)?;
        self.commit_with(|session| {
            if let Some(replaced) = replaced {
                session.remove_entry(&replaced)?;
                session.update_summary(|summary| summary.garbage += entry.weight)?;
                (entry.seq, entry.id, entry.parent) = (replaced.seq, replaced.id, replaced.parent);
            }
            session.add_entry(&entry)?;
            session.update_summary(|summary| (summary.head, summary.suspect) = (Some(entry.seq), false))?;
            session.apply_retention(&settings)
        })?;
        if head.is_some_and(|head| head.skipped != entry.skipped) && self.hides_saved_paths(&entry) {
            // Its undo tells the later changes to those paths by their times, which lag the clock by up to a tick.
            std::thread::sleep(CLOCK_TICK);
        }
        self.schedule_collection();
        Ok(Some(entry))
    }

    /// Stores what the last look saw. With `check_all`, or on meeting damage, it takes nothing of head's on trust.
    pub(crate) fn capture(
        &mut self,
        site: &Site<'_>,
        head: Option<&Entry>,
        base: Option<Base>,
        check_all: bool,
    ) -> Result<Captured> {
        let forest = Forest::new(self.store);
        let tree = self.scanner.capture(site, &forest, head.filter(|_| !check_all).map(|head| head.tree))?;
        let deltas = match differences(&forest, base.map(|base| base.tree), tree, &Selection::All) {
            Err(error) if error.code() == ErrorCode::Corrupt && !check_all => {
                return self.capture(site, head, base, true);
            }
            // The new snapshot is whole, and only what it changed is unknown.
            Err(error) if error.code() == ErrorCode::Corrupt => differences(&forest, None, tree, &Selection::All)?,
            deltas => deltas?,
        };
        Ok(Captured { tree, base, deltas, skipped: self.scanner.left_out() })
    }

    pub(crate) fn new_entry(&self, save: Save, parent: Option<&Entry>, captured: Captured) -> Result<Entry> {
        let superseded = captured.deltas.iter().filter_map(|delta| delta.old?.content()).map(|blob| blob.len);
        let weight = superseded.fold(self.store.batch_len().min(64 << 10) + 1024, u64::saturating_add);
        Ok(Entry {
            seq: self.summary()?.last_seq + 1,
            metadata: save.metadata_json(),
            id: save.id.map_or_else(|| self.unused_id(), Ok)?,
            kind: save.kind,
            parent: parent.map(|parent| (parent.seq, parent.id.clone())),
            tree: captured.tree,
            base: captured.base,
            created_at: Timestamp::now(),
            message: save.message,
            pinned: save.pin,
            counts: count(&pair_renames(captured.deltas)),
            skipped: put_skipped(&*self.store, &captured.skipped)?,
            remark: self.scanner.remark(),
            undoes: Vec::new(),
            git: GitRewind::default(),
            weight: weight.min(self.store.len()),
            extras: Extras::default(),
        })
    }

    fn hides_saved_paths(&self, entry: &Entry) -> bool {
        let deltas = left_out_differences(&Forest::dry(self.store), entry.base.map(|base| base.tree), entry.tree);
        deltas.is_ok_and(|deltas| deltas.iter().any(Delta::hides_saved_path))
    }

    fn unused_id(&self) -> Result<String> {
        loop {
            let mut id = format!("{:016x}", crate::store::random());
            id.truncate(self.id_len);
            if self.entry(&id)?.is_none() {
                return Ok(id);
            }
        }
    }

    /// Whether nothing has changed since `head`. Ignored paths and caches may come and go, except around a turn, whose
    /// undo has to say which of them it destroyed.
    fn is_as(&self, head: &Entry, captured: &Captured, kind: Kind) -> Result<bool> {
        if head.tree == captured.tree {
            return Ok(true);
        }
        let forest = Forest::new(self.store);
        let changed = match captured.base {
            Some(base) if base.tree == head.tree => !captured.deltas.is_empty(),
            _ => !differences(&forest, Some(head.tree), captured.tree, &Selection::All)?.is_empty(),
        };
        if changed {
            return Ok(false);
        }
        let before = self.omitted(head)?;
        let paths = |omitted: &[Omitted]| -> BTreeSet<RelPath> {
            omitted.iter().filter(|each| each.reason.hides_data()).map(|each| each.path.clone()).collect()
        };
        match kind {
            Kind::TurnEnd if !paths(&before).is_subset(&paths(&captured.skipped)) => return Ok(false),
            Kind::SessionStart | Kind::TurnStart if paths(&before) != paths(&captured.skipped) => return Ok(false),
            _ => {}
        }
        for (these, those, other_tree) in
            [(&before[..], &captured.skipped[..], captured.tree), (&captured.skipped, &before, head.tree)]
        {
            let those: BTreeSet<_> = those.iter().map(|skip| (&skip.path, skip.reason.is_gap())).collect();
            for skip in these.iter().filter(|skip| !those.contains(&(&skip.path, skip.reason.is_gap()))) {
                if skip.reason.is_gap() || forest.lookup(other_tree, &skip.path)?.is_some() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The free bytes of the store's disk, and its size.
    pub(crate) fn disk_space(&self) -> Result<(u64, u64)> {
        crate::sys::disk_space(&self.place.folder.0).context(|| "measure the store's disk")
    }

    pub(crate) fn room(&mut self, settings: &Settings) -> Result<u64> {
        // A store that cannot be written says so at the first write, and a preview needs none.
        let _ = self.store.trim_leftovers();
        let on_disk = self.disk_space()?.0.saturating_sub(DISK_RESERVE);
        Ok(settings.max_store_size.saturating_sub(self.store.len()).min(on_disk))
    }

    fn store_full(&self, settings: &Settings, captured: &Captured) -> Error {
        let free = self.disk_space().map_or(0, |space| space.0);
        let limit = if free.saturating_sub(DISK_RESERVE) < settings.max_store_size.saturating_sub(self.store.len()) {
            Limit::Disk { free_bytes: free }
        } else {
            Limit::MaxStoreSize { bytes: settings.max_store_size }
        };
        let too_large = captured.skipped.iter().filter(|skip| is_too_large(skip)).map(|skip| &skip.path);
        let grown = captured.deltas.iter().filter(|delta| delta.new.is_some_and(|new| !new.is_left_out()));
        Error::StoreFull { limit, paths: too_large.chain(grown.map(|delta| &delta.path)).cloned().collect() }
    }
}

fn is_too_large(skip: &Omitted) -> bool {
    skip.reason == Omission::TooLarge
}
