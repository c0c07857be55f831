//! Compares and merges git's index by its entries. The `stat` data beside them is only a cache.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BStr, ByteSlice};
use gix_hash::{Kind, ObjectId};
use gix_index::entry::{Flags, Mode};
use gix_index::{Entry, State};

use super::Repository;
use super::view::{MAX_FILE_LEN, View};
use crate::api::Reason;
use crate::api::error::{Context, Result};
use crate::diff::Contents;
use crate::path::RelPath;
use crate::store::Blob;
use crate::tree::{Forest, Node};

pub(super) struct Index(State);

/// What is staged at one path: one entry, or up to three during a conflict.
#[derive(Default, Clone)]
struct Staged<'a>(Vec<&'a Entry>);

impl PartialEq for Staged<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().copied().map(meaning).eq(other.0.iter().copied().map(meaning))
    }
}

fn meaning(entry: &Entry) -> (ObjectId, Mode, Flags) {
    (
        entry.id,
        entry.mode,
        entry.flags & (Flags::STAGE_MASK | Flags::ASSUME_VALID | Flags::INTENT_TO_ADD | Flags::SKIP_WORKTREE),
    )
}

fn parse(bytes: &[u8], hash: Kind) -> Option<State> {
    let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
    // Anything shorter lacks a header and a checksum.
    let is_whole = bytes.len() >= 12 + hash.len_in_bytes();
    is_whole
        .then(|| State::from_bytes(bytes, State::new(hash).timestamp(), hash, options).ok())
        .flatten()
        .map(|(state, _)| state)
}

impl Index {
    /// An absent index is an empty one. `None` if it does not parse, or is split and so has only some of its entries.
    fn read(view: &View<'_>, path: &RelPath) -> Result<Option<Self>> {
        let state = match view.node(path)? {
            Some(_) => view.read(path)?.and_then(|bytes| parse(&bytes, view.hash)),
            None => Some(State::new(view.hash)),
        };
        Ok(state.filter(|state| state.link().is_none()).map(Self))
    }

    /// Whether the two views have the same entries.
    pub fn is_same(one: &View<'_>, other: &View<'_>, path: &RelPath) -> Result<bool> {
        if one.node(path)?.and_then(Node::content) == other.node(path)?.and_then(Node::content) {
            return Ok(true);
        }
        let Some((one, other)) = Self::read(one, path)?.zip(Self::read(other, path)?) else { return Ok(false) };
        Ok(one.meanings().eq(other.meanings()))
    }

    fn meanings(&self) -> impl Iterator<Item = impl PartialEq> {
        self.0.entries().iter().map(|entry| (entry.path(&self.0), meaning(entry)))
    }

    fn by_path(&self) -> BTreeMap<&BStr, Staged<'_>> {
        let mut staged = BTreeMap::<_, Staged<'_>>::new();
        self.0.entries().iter().for_each(|entry| staged.entry(entry.path(&self.0)).or_default().0.push(entry));
        staged
    }
}

impl Repository<'_, '_> {
    /// An entry that has been staged again since stays, and then the index is named.
    pub(super) fn reverse_index(&mut self, path: &RelPath) -> Result<()> {
        let views = self.views;
        if Index::is_same(&views.before, &views.after, path)? {
            return Ok(());
        }
        if Index::is_same(&views.after, &views.live, path)? {
            return self.set_if_different(path, views.before.node(path)?);
        }
        match views.each(|view| Index::read(view, path))? {
            [Some(before), Some(after), Some(live)] if !(before.0.is_sparse() || live.0.is_sparse()) => {
                self.merge_index(path, [&before, &after, &live])
            }
            _ => {
                self.keep(path, Reason::Moved);
                Ok(())
            }
        }
    }

    fn merge_index(&mut self, path: &RelPath, indexes: [&Index; 3]) -> Result<()> {
        let [before, after, live] = indexes.map(Index::by_path);
        let mut merged = live.clone();
        let mut names = Vec::from_iter(before.keys().chain(after.keys()).copied().collect::<BTreeSet<_>>());
        // Removals come first, since they may make way for an entry that comes back.
        names.sort_by_key(|name| before.contains_key(name));
        for name in names {
            let [old, new, now] = [&before, &after, &live].map(|index| index.get(name));
            match old {
                _ if old == new || now == old => {}
                None if now == new => drop(merged.remove(name)),
                Some(old) if now == new && !is_in_the_way(&merged, name) => drop(merged.insert(name, old.clone())),
                _ => self.keep(path, Reason::Moved),
            }
        }
        if merged == live {
            return Ok(());
        }
        let mut state = State::new(self.views.before.hash);
        for (name, entry) in merged.iter().flat_map(|(name, staged)| staged.0.iter().map(move |entry| (name, entry))) {
            state.dangerously_push_entry(entry.stat, entry.id, entry.flags, entry.mode, name);
        }
        let mut bytes = Vec::new();
        let written = gix_index::File::from_state(state, "index").write_to(&mut bytes, Default::default());
        written.map_err(|cause| std::io::Error::other(cause.to_string())).context(|| "merge git's index")?;
        self.write(path, &bytes)
    }
}

/// Whether the index has a file where `name` needs a folder, or a folder where `name` is a file.
fn is_in_the_way(index: &BTreeMap<&BStr, Staged<'_>>, name: &BStr) -> bool {
    let below = [name.as_bytes(), b"/"].concat();
    name.find_iter("/").any(|slash| index.contains_key(name[..slash].as_bstr()))
        || index.range::<&BStr, _>(below.as_bstr()..).next().is_some_and(|(other, _)| other.starts_with(&below))
}

/// The paths in a repository's index.
pub(in crate::restore) struct TrackedPaths(Option<Index>);

impl TrackedPaths {
    pub fn read(contents: &Contents<'_>, tree: Node, repository: &RelPath) -> Result<Self> {
        let view = View::new(contents, repository, contents.forest.lookup(tree, repository)?, Kind::Sha1)?;
        Index::read(&view, &"index".into()).map(Self)
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        self.0.as_ref().is_some_and(|index| index.0.entry_range(path.as_bytes().as_bstr()).is_some())
    }
}

/// The time, in seconds, to give an index that is restored.
///
/// Git checks an entry by content only if it is as new as the index itself, since the file may have changed again
/// within that second. An index with the present time would hide such a change for good.
pub(in crate::restore) fn time_for_index(forest: &Forest<'_>, blob: Blob, now: i64) -> Result<Option<u32>> {
    let bytes = (blob.len <= MAX_FILE_LEN).then(|| forest.store.read_blob(blob)).transpose()?.unwrap_or_default();
    let state = parse(&bytes, Kind::Sha1).or_else(|| parse(&bytes, Kind::Sha256));
    Ok(state.and_then(|state| {
        state.entries().iter().map(|entry| entry.stat.mtime.secs).filter(|&time| i64::from(time) <= now).max()
    }))
}
