//! The store's records: snapshots, the ways to find them, and the few facts about them all.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::path_filter::PathFilter;
use super::series::Series;
use crate::api::error::{Error, ErrorCode, Result};
use crate::store::{Blob, Durability, Store, damaged};
use crate::tree::{Node, Tally};

/// Then the inverted number, so that the newest comes first.
const ENTRY: u8 = b's';
/// Then the number: the snapshots that are not pinned, oldest first.
const UNPINNED: u8 = b'u';
/// Then the inverted number: the parent of a deleted snapshot that was made after a rollback.
const FORK: u8 = b'f';
const NAME: u8 = b'i';
const SEQS: RangeInclusive<u64> = 1..=u64::MAX / 2;
const REDO_FLOOR: &[u8] = b"=redo-floor";
const SUMMARY: &[u8] = b"=summary";

/// The order of the variants is part of the store format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Asked for by a user or a program, with or without an id.
    #[default]
    Named,
    SessionStart,
    TurnStart,
    TurnEnd,
    Safety,
    /// The result of an undo, or of a rollback of chosen paths.
    Restored,
}

/// A snapshot as the store has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// Counts up from 1, and is never used twice.
    pub seq: u64,
    pub id: String,
    pub kind: Kind,
    pub parent: Option<(u64, String)>,
    pub tree: Node,
    /// What its changes are measured from. It stays in the store for as long as this snapshot does.
    pub base: Option<Base>,
    pub created_at: Timestamp,
    pub message: Option<String>,
    /// JSON text.
    pub metadata: Option<String>,
    pub pinned: bool,
    pub counts: Tally,
    /// The tree's left-out paths as a list, so that showing them needs no walk.
    pub skipped: Option<Blob>,
    pub remark: Option<String>,
    /// The snapshots that this one took back.
    pub undoes: Vec<RangeInclusive<u64>>,
    /// For a safety snapshot: what its restore did to repositories, which going back to it may reverse.
    pub git: GitRewind,
    /// Roughly how many bytes deleting it may free.
    pub weight: u64,
    /// Stored after the other fields, where version 0.1.0 passes over it.
    #[serde(skip)]
    pub extras: Extras,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extras {
    /// For a safety snapshot: the restore that it was taken for.
    pub restore: Option<RestoreRecord>,
    /// For the result of redoing a full rollback: that rollback's safety snapshot, whose line is in force again.
    pub reinstates: Option<u64>,
    pub series: Option<Series>,
    /// Of the changes from its parent. `None` says nothing.
    pub changed_paths: Option<PathFilter>,
}

/// What `redo` needs to take a restore back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RestoreRecord {
    pub kind: RestoreKind,
    pub target: String,
    /// The tree that the restore made of the safety snapshot's.
    pub result: Node,
    /// It was redone, or it failed before it changed a file.
    pub is_void: bool,
}

/// The order of the variants is part of the store format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RestoreKind {
    /// Head moved to the target.
    FullRollback,
    /// An undo, or a rollback of chosen paths. The snapshot after the safety snapshot is its result.
    Partial,
    Redo,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Base {
    pub seq: u64,
    pub tree: Node,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct GitRewind {
    pub all: bool,
    /// The repositories that were brought back. One that is still just so holds no new work.
    pub brought_back: Vec<Node>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub last_seq: u64,
    pub count: u64,
    pub unpinned: u64,
    pub head: Option<u64>,
    pub last_target: Option<u64>,
    /// Roughly how many bytes wait for compaction.
    pub garbage: u64,
    /// Damage was seen, so head is not known to be whole.
    pub suspect: bool,
    pub initialized: bool,
}

impl Entry {
    fn parent_seq(&self) -> u64 {
        self.parent.as_ref().map_or(0, |parent| parent.0)
    }

    /// The numbers of the snapshots whose changes this one's take in: its own, and any between it and its base.
    pub fn span(&self) -> RangeInclusive<u64> {
        match self.base {
            Some(base) if base.seq != self.parent_seq() => base.seq + 1..=self.seq,
            _ => self.seq..=self.seq,
        }
    }

    /// Whether lists show it, and so whether it counts as a snapshot for retention.
    pub fn is_listed(&self) -> bool {
        self.pinned || !self.extras.series.as_ref().is_some_and(|series| series.is_step)
    }

    pub fn as_base(&self) -> Base {
        Base { seq: self.seq, tree: self.tree }
    }
}

fn entry_key(seq: u64) -> Vec<u8> {
    [&[ENTRY][..], &(!seq).to_be_bytes()].concat()
}

fn fork_key(seq: u64) -> Vec<u8> {
    [&[FORK][..], &(!seq).to_be_bytes()].concat()
}

fn unpinned_key(seq: u64) -> Vec<u8> {
    [&[UNPINNED][..], &seq.to_be_bytes()].concat()
}

fn name_key(id: &str) -> Vec<u8> {
    [&[NAME], id.as_bytes()].concat()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| damaged())
}

/// Loops step from one number to the next, so one that is not its key's would make them endless.
fn decode_entry(key: &[u8], bytes: &[u8]) -> Result<Entry> {
    let (mut entry, extras): (Entry, _) = postcard::take_from_bytes(bytes).map_err(|_| damaged())?;
    if !extras.is_empty() {
        entry.extras = decode(extras)?;
    }
    let numbered = SEQS.contains(&entry.seq) && entry.base.is_none_or(|base| SEQS.contains(&base.seq));
    (numbered && entry_key(entry.seq) == key).then_some(entry).ok_or_else(damaged)
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|cause| ErrorCode::Internal.error(format!("cannot encode a record: {cause}")))
}

pub(super) fn no_such_snapshot(name: &str) -> Error {
    Error::NoSuchSnapshot { name: name.to_owned() }
}

/// The store, with the records that say which snapshots it holds.
pub(crate) struct Catalog {
    pub store: Store,
}

impl Catalog {
    pub(super) fn load<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.store.record(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    pub(super) fn stage(&mut self, key: &[u8], value: &impl Serialize) -> Result<()> {
        self.store.stage(key.to_vec(), Some(encode(value)?));
        Ok(())
    }

    /// Commits what is staged, with what `change` stages. If either fails, what was staged before still is, and no more.
    pub(crate) fn commit_with(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let earlier = self.store.staged();
        change(self).and_then(|()| self.store.commit(Durability::Synced)).inspect_err(|_| self.store.restage(earlier))
    }

    pub(crate) fn summary(&self) -> Result<Summary> {
        let summary: Summary = self.load(SUMMARY)?.unwrap_or_default();
        (summary.last_seq.max(summary.count).max(summary.unpinned) < *SEQS.end()).then_some(summary).ok_or_else(damaged)
    }

    pub(crate) fn update_summary(&mut self, update: impl FnOnce(&mut Summary)) -> Result<()> {
        let mut summary = self.summary()?;
        update(&mut summary);
        self.stage(SUMMARY, &summary)
    }

    pub(crate) fn head(&self) -> Result<Option<Entry>> {
        self.summary()?.head.map_or(Ok(None), |seq| self.entry_at(seq))
    }

    pub(crate) fn entry_at(&self, seq: u64) -> Result<Option<Entry>> {
        let key = entry_key(seq);
        self.store.record(&key)?.map(|bytes| decode_entry(&key, &bytes)).transpose()
    }

    /// By full id.
    pub(crate) fn entry(&self, id: &str) -> Result<Option<Entry>> {
        self.load(&name_key(id))?.map_or(Ok(None), |seq| self.entry_at(seq))
    }

    /// By id, or by unique prefix.
    pub(crate) fn resolve(&self, name: &str) -> Result<Entry> {
        if name.is_empty() {
            return Err(ErrorCode::Invalid.error("the snapshot's id is empty; give an id, or the start of one"));
        }
        let key = name_key(name);
        let matches = self.store.records(&key, &key, 6)?;
        match &matches[..] {
            [] => Err(no_such_snapshot(name)),
            [(first, seq), others @ ..] if *first == key || others.is_empty() => {
                self.entry_at(decode(seq)?)?.ok_or_else(|| no_such_snapshot(name))
            }
            _ => {
                let ids = matches.iter().take(5).map(|found| String::from_utf8_lossy(&found.0[1..]).into()).collect();
                Err(Error::AmbiguousPrefix { prefix: name.to_owned(), ids })
            }
        }
    }

    /// The snapshots from `seq` downwards, read as they are asked for.
    pub(crate) fn entries(&self, seq: u64) -> impl Iterator<Item = Result<Entry>> {
        let (mut next, mut page_len, mut page) = (Some(seq), 8, Vec::new().into_iter());
        std::iter::from_fn(move || {
            if page.len() == 0 {
                let entries = match self.entries_down_from(next.take()?, page_len) {
                    Ok(entries) => entries,
                    Err(error) => return Some(Err(error)),
                };
                next = entries.get(page_len - 1).map(|oldest| oldest.seq - 1);
                (page_len, page) = ((page_len * 4).min(2_048), entries.into_iter());
            }
            page.next().map(Ok)
        })
    }

    /// Up to `limit` snapshots from `seq` downwards.
    pub(crate) fn entries_down_from(&self, seq: u64, limit: usize) -> Result<Vec<Entry>> {
        self.store
            .records(&[ENTRY], &entry_key(seq), limit)?
            .iter()
            .map(|found| decode_entry(&found.0, &found.1))
            .collect()
    }

    /// The numbers and times of up to `limit` unpinned snapshots, from `seq` upwards.
    pub(super) fn unpinned_up_from(&self, seq: u64, limit: usize) -> Result<Vec<(u64, Timestamp)>> {
        let read = |(key, bytes): &(Vec<u8>, Vec<u8>)| {
            let found: (u64, Timestamp) = decode(bytes)?;
            (SEQS.contains(&found.0) && unpinned_key(found.0) == *key).then_some(found).ok_or_else(damaged)
        };
        self.store.records(&[UNPINNED], &unpinned_key(seq), limit)?.iter().map(read).collect()
    }

    /// The parent, or if that was deleted its nearest ancestor that was not.
    pub(super) fn predecessor(&self, entry: &Entry) -> Result<Option<Entry>> {
        self.at_or_before(entry.parent_seq().min(entry.seq.saturating_sub(1)))
    }

    /// The snapshot with this number, or if that was deleted its nearest ancestor that was not.
    pub(super) fn at_or_before(&self, mut seq: u64) -> Result<Option<Entry>> {
        loop {
            let Some(nearest) = self.entries_down_from(seq, 1)?.pop() else { return Ok(None) };
            let fork = self
                .store
                .records(&[FORK], &fork_key(seq), 1)?
                .pop()
                .map(|found| decode::<(u64, u64)>(&found.1))
                .transpose()?;
            match fork {
                Some((deleted, parent)) if deleted > nearest.seq && parent < seq => seq = parent,
                _ => return Ok(Some(nearest)),
            }
        }
    }

    /// The number of the newest safety snapshot that was deleted. `redo` must not pass over it to an older restore.
    pub(crate) fn redo_floor(&self) -> Result<u64> {
        Ok(self.load(REDO_FLOOR)?.unwrap_or_default())
    }

    /// Removes a snapshot for good. Where history forked at it, that is remembered.
    pub(super) fn delete_entry(&mut self, entry: &Entry) -> Result<()> {
        self.remove_entry(entry)?;
        if entry.kind == Kind::Safety {
            self.stage(REDO_FLOOR, &entry.seq.max(self.redo_floor()?))?;
        }
        if entry.parent_seq() + 1 != entry.seq {
            self.stage(&fork_key(entry.seq), &(entry.seq, entry.parent_seq()))?;
        }
        self.update_summary(|summary| summary.garbage = summary.garbage.saturating_add(entry.weight))
    }

    pub(crate) fn add_entry(&mut self, entry: &Entry) -> Result<()> {
        if entry.extras == Extras::default() {
            self.stage(&entry_key(entry.seq), entry)?;
        } else {
            self.stage(&entry_key(entry.seq), &(entry, &entry.extras))?;
        }
        self.stage(&name_key(&entry.id), &entry.seq)?;
        if !entry.pinned && entry.is_listed() {
            self.stage(&unpinned_key(entry.seq), &(entry.seq, entry.created_at))?;
        }
        self.update_summary(|summary| {
            summary.last_seq = summary.last_seq.max(entry.seq);
            summary.count += u64::from(entry.is_listed());
            summary.unpinned += u64::from(!entry.pinned && entry.is_listed());
        })
    }

    /// Drops the forks that are older than every snapshot.
    pub(super) fn prune_forks(&mut self) -> Result<()> {
        for (key, fork) in self.store.records(&[FORK], &[FORK], usize::MAX)?.into_iter().rev() {
            if !self.entries_down_from(decode::<(u64, u64)>(&fork)?.0, 1)?.is_empty() {
                break;
            }
            self.store.stage(key, None);
        }
        Ok(())
    }

    pub(super) fn remove_entry(&mut self, entry: &Entry) -> Result<()> {
        for key in [entry_key(entry.seq), name_key(&entry.id), unpinned_key(entry.seq)] {
            self.store.stage(key, None);
        }
        self.update_summary(|summary| {
            summary.count = summary.count.saturating_sub(entry.is_listed().into());
            summary.unpinned = summary.unpinned.saturating_sub(u64::from(!entry.pinned && entry.is_listed()));
        })
    }

    /// Stages a change to a snapshot's record, if it is still there. Its number and id must stay.
    pub(crate) fn update_entry(&mut self, seq: u64, change: impl FnOnce(&mut Entry)) -> Result<()> {
        let Some(mut entry) = self.entry_at(seq)? else { return Ok(()) };
        self.remove_entry(&entry)?;
        change(&mut entry);
        self.add_entry(&entry)
    }

    /// Whether `init` has run or a snapshot was ever made.
    pub(crate) fn is_initialized(&self) -> Result<bool> {
        self.summary().map(|summary| summary.initialized || summary.last_seq > 0)
    }
}
