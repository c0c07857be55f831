//! Keeps the model between processes, so that a new one reads no unchanged file.
//!
//! The file is a row of checksummed batches, each holding the folders that changed since the one before. It is never
//! synced, and whatever is wrong with it costs only time: each record is checked against `stat` before it is believed.

use std::collections::HashMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::model::{Dir, Entry, Leaf, State};
use super::stamp::Stamp;
use crate::path::RelPath;
use crate::store::{Blob, Disk, Id, checksummed, verified};
use crate::sys::Pool;
use crate::tree::{MAX_DEPTH, Node, Omission, is_plain_name};

const NAME: &str = "stat2.cache";
/// The cache of version 0.1.0, which trusted the stamps of open files and databases.
const OUTDATED_NAME: &str = "stat1.cache";
/// Fewer folders than this load before other threads could start.
const WORTH_THREADS: usize = 200;

#[derive(Serialize, Deserialize)]
struct Folder<'a> {
    #[serde(with = "serde_bytes")]
    path: &'a [u8],
    /// A `Header`, then `Item`s.
    #[serde(with = "serde_bytes")]
    body: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct Header {
    stamp: Stamp,
    listed: bool,
    listing: Option<Blob>,
    /// So that a new process, too, rewrites only the page of a large folder that changed.
    pages: Vec<Blob>,
    entries: usize,
}

#[derive(Serialize, Deserialize)]
struct Item<'a> {
    #[serde(with = "serde_bytes")]
    name: &'a [u8],
    state: ItemState,
}

#[derive(Serialize, Deserialize)]
enum ItemState {
    Leaf(Leaf),
    /// What the folder was when its parent was written. Another process may have written the folder since.
    Dir(Option<Node>),
    LeftOut(Omission),
}

/// What this process knows of the file.
#[derive(Default)]
pub(super) struct Cache {
    /// The rules that all of it was written under, and the length of its first batch. `None` asks for a rewrite.
    basis: Option<(Id, u64)>,
}

impl Cache {
    /// The model, and the rules that let its entries in if those are known.
    pub fn load(&mut self, disk: &dyn Disk, pool: &Pool) -> Option<(Box<Dir>, Option<Id>)> {
        let file = disk.open(NAME).ok()?;
        let bytes = file.read(0, usize::try_from(file.len().ok()?).ok()?).ok()?;
        let (mut rest, mut bodies, mut same_rules) = (bytes.as_slice(), HashMap::new(), true);
        self.basis = None;
        while let Some((len, after)) = rest.split_first_chunk()
            && let Some((batch, after)) = after.split_at_checked(u64::from_le_bytes(*len) as usize)
            && let Some((rules, mut folders)) = verified(batch).and_then(<[u8]>::split_first_chunk)
        {
            same_rules &= self.basis.get_or_insert((Id(*rules), batch.len() as u64)).0 == Id(*rules);
            while let Ok((folder, others)) = postcard::take_from_bytes::<Folder<'_>>(folders) {
                bodies.insert(folder.path, folder.body);
                folders = others;
            }
            rest = after;
        }
        let rules = self.basis.filter(|_| same_rules).map(|basis| basis.0);
        let model = build(&bodies, &RelPath::default(), 0, pool);
        if !(same_rules && rest.is_empty() && model.is_some()) {
            self.basis = None;
        }
        Some((model?, rules))
    }

    pub fn save(&mut self, disk: &dyn Disk, model: &mut Dir, rules: Id) {
        if self.try_save(disk, model, rules).is_err() {
            self.remove(disk);
        }
    }

    pub fn remove(&mut self, disk: &dyn Disk) {
        self.basis = None;
        let _ = disk.remove(NAME);
    }

    fn try_save(&mut self, disk: &dyn Disk, model: &mut Dir, rules: Id) -> io::Result<()> {
        let mut file = disk.create(NAME)?;
        let mut offset = file.len()?;
        let fits = |(written_under, first_len): (Id, u64)| {
            written_under == rules && (first_len..first_len + first_len / 4 + (32 << 10)).contains(&offset)
        };
        let rewrite = !self.basis.is_some_and(fits);
        if rewrite && offset > 0 {
            // Truncating would make ext4 write the file out at once.
            disk.remove(NAME)?;
            (file, offset) = (disk.create(NAME)?, 0);
        }
        let mut batch = Vec::with_capacity(if rewrite { model.totals.paths as usize * 100 } else { 0 });
        batch.extend_from_slice(&rules.0);
        encode(model, &RelPath::default(), rewrite, &mut batch).map_err(io::Error::other)?;
        let batch = checksummed(batch);
        file.write(&(batch.len() as u64).to_le_bytes(), offset)?;
        file.write(&batch, offset + 8)?;
        if rewrite {
            let _ = disk.remove(OUTDATED_NAME);
            self.basis = Some((rules, batch.len() as u64));
        }
        Ok(())
    }
}

fn encode(dir: &mut Dir, path: &RelPath, all: bool, batch: &mut Vec<u8>) -> postcard::Result<()> {
    if all || !dir.cached {
        let header = Header {
            stamp: dir.stamp,
            listed: dir.listed,
            listing: dir.listing,
            pages: dir.page_blobs(),
            entries: dir.entries.len(),
        };
        let mut body = postcard::to_io(&header, Vec::with_capacity(dir.entries.len() * 112))?;
        for Entry { name, state, .. } in &dir.entries {
            let state = match state {
                State::Leaf(leaf) => ItemState::Leaf(*leaf),
                State::Dir(child) => ItemState::Dir(child.node()),
                State::LeftOut(reason) => ItemState::LeftOut(*reason),
                State::Absent => ItemState::LeftOut(Omission::Unreadable),
            };
            postcard::to_io(&Item { name, state }, &mut body)?;
        }
        postcard::to_io(&Folder { path: path.as_bytes(), body: &body }, &mut *batch)?;
    }
    (dir.cached, dir.totals.uncached) = (true, false);
    for Entry { name, state, .. } in &mut dir.entries {
        if let State::Dir(child) = state
            && (all || child.totals.uncached)
        {
            encode(child, &path.join(name), all, batch)?;
        }
    }
    Ok(())
}

fn build(bodies: &HashMap<&[u8], &[u8]>, path: &RelPath, depth: usize, pool: &Pool) -> Option<Box<Dir>> {
    let (header, mut items) = postcard::take_from_bytes::<Header>(bodies.get(path.as_bytes())?).ok()?;
    let mut dir = Dir::new();
    (dir.stamp, dir.listed, dir.listing, dir.cached) = (header.stamp, header.listed, header.listing, true);
    dir.entries.reserve_exact(header.entries.min(items.len()));
    let mut folders = Vec::new();
    while !items.is_empty() {
        let (item, rest) = postcard::take_from_bytes::<Item<'_>>(items).ok()?;
        if !is_plain_name(item.name) || dir.entries.last().is_some_and(|last| *last.name >= *item.name) {
            return None;
        }
        let state = match item.state {
            ItemState::Leaf(leaf) => State::Leaf(leaf),
            ItemState::LeftOut(reason) => State::LeftOut(reason),
            ItemState::Dir(expected) => {
                folders.push((dir.entries.len(), item.name, expected, None));
                State::Absent
            }
        };
        dir.entries.push(Entry::new(item.name.into(), state));
        items = rest;
    }
    let built = pool.each(&mut folders, bodies.len() > WORTH_THREADS, |(_, name, _, child)| {
        *child = (depth < MAX_DEPTH).then(|| build(bodies, &path.join(name), depth + 1, pool)).flatten();
        Ok(())
    });
    dir.set_page_blobs(header.pages);
    for (at, _, expected, child) in folders {
        let child = child.unwrap_or_else(Dir::new);
        if child.node() != expected {
            dir.entries[at].touched = true;
            dir.mark_changed();
        }
        dir.entries[at].state = State::Dir(child);
    }
    dir.settle();
    built.ok().map(|()| dir)
}
