//! Reads a repository's refs, loose or packed, and moves back those that a change moved.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BStr, ByteSlice};
use gix_hash::{Kind, ObjectId};
use gix_ref::file::loose::Reference;
use gix_ref::{FullName, Target};

use super::Repository;
use super::view::{View, Views};
use crate::api::Reason;
use crate::api::error::Result;
use crate::path::RelPath;
use crate::tree::Node;

pub(super) const STASH: &str = "refs/stash";
const PACKED_REFS: &str = "packed-refs";
/// Git follows symbolic refs this far.
const MAX_SYMBOLIC_DEPTH: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Value {
    Object(ObjectId),
    Symbolic(RelPath),
    /// A file that is no ref, such as one that was overwritten.
    Broken(Node),
}

impl Value {
    pub fn read(view: &View<'_>, path: &RelPath, node: Node) -> Result<Self> {
        let parse = |bytes: Vec<u8>| Reference::try_from_path(FullName::try_from("HEAD").ok()?, &bytes, view.hash).ok();
        Ok(match view.read_node(path, Some(node))?.and_then(parse).map(|reference| reference.target) {
            Some(Target::Object(id)) => Self::Object(id),
            Some(Target::Symbolic(name)) => Self::Symbolic(name.as_bstr().as_bytes().into()),
            None => Self::Broken(node),
        })
    }
}

/// All refs under `refs/`, by full name.
#[derive(Clone)]
pub(super) struct Refs {
    pub values: BTreeMap<RelPath, Value>,
    packed: BTreeSet<RelPath>,
    /// False for a reftable, and for a `packed-refs` that does not parse.
    pub is_readable: bool,
}

impl Refs {
    pub fn read(view: &View<'_>) -> Result<Self> {
        let packed = match view.node(PACKED_REFS)? {
            Some(_) => view.read(PACKED_REFS)?.and_then(|bytes| parse_packed(&bytes, view.hash)),
            None => Some(BTreeMap::new()),
        };
        let is_readable = packed.is_some() && view.node("reftable")?.is_none();
        let mut values = packed.unwrap_or_default();
        let packed = values.keys().cloned().collect();
        for (name, node) in view.forest().leaves(view.node("refs")?)? {
            let name = RelPath::from("refs").join(name.as_bytes());
            if !name.as_bytes().ends_with(b".lock") {
                values.insert(name.clone(), Value::read(view, &name, node)?);
            }
        }
        Ok(Self { values, packed, is_readable })
    }

    /// The object that `value` leads to. An unborn branch has none.
    pub fn resolve(&self, value: Option<&Value>) -> Option<ObjectId> {
        let chain =
            std::iter::successors(
                value,
                |value| if let Value::Symbolic(name) = value { self.values.get(name) } else { None },
            );
        chain.take(MAX_SYMBOLIC_DEPTH).find_map(|value| if let Value::Object(id) = value { Some(*id) } else { None })
    }

    pub fn has_same_local_refs(&self, other: &Self) -> bool {
        self.local().eq(other.local())
    }

    fn local(&self) -> impl Iterator<Item = (&RelPath, &Value)> {
        self.values.iter().filter(|(name, _)| remote_of(name).is_none())
    }

    fn has_remote(&self, remote: &[u8]) -> bool {
        self.values.keys().any(|name| remote_of(name) == Some(remote))
    }

    /// A ref is a file, so `a` and `a/b` cannot both exist.
    fn is_in_the_way_of(&self, name: &RelPath) -> bool {
        let below = name.with_suffix(b"/");
        name.ancestors().skip(1).any(|folder| self.values.contains_key(&folder))
            || self
                .values
                .range(below.clone()..)
                .next()
                .is_some_and(|(other, _)| other.as_bytes().starts_with(below.as_bytes()))
    }
}

fn parse_packed(bytes: &[u8], hash: Kind) -> Option<BTreeMap<RelPath, Value>> {
    let references = gix_ref::packed::Iter::new(bytes, hash).ok()?;
    references
        .map(|found| found.ok().map(|found| (found.name.as_bstr().as_bytes().into(), Value::Object(found.target()))))
        .collect()
}

/// The remote that a ref mirrors. `git maintenance` fetches into `refs/prefetch/`.
fn remote_of(name: &RelPath) -> Option<&[u8]> {
    let rest = name.as_bytes().strip_prefix(b"refs/remotes/").or(name.as_bytes().strip_prefix(b"refs/prefetch/"))?;
    rest.split_str("/").next()
}

impl Repository<'_, '_> {
    /// Returns the refs as they will be. Those in `pinned` are checked out somewhere that stays as it is.
    pub(super) fn reverse_refs(
        &mut self,
        [before, after, live]: &[Refs; 3],
        pinned: &BTreeSet<RelPath>,
    ) -> Result<Refs> {
        let (mut result, mut moves) = (live.clone(), Vec::new());
        let names: BTreeSet<&RelPath> = before.values.keys().chain(after.values.keys()).collect();
        let fetched = self.newly_fetched()?;
        for name in names.into_iter().filter(|name| **name != STASH) {
            let [old, new, now] = [before, after, live].map(|refs| refs.values.get(name));
            if old == new || now == old {
                continue;
            }
            if let Some(remote) = remote_of(name).filter(|_| !self.reversal.is_redo)
                && !self.came_or_went_with_remote(remote, before, after)?
            {
                self.reversal.has_pushed |= self.was_pushed(name)? || (new.is_none() && fetched.is_none());
                self.keep(name, Reason::Remote);
            } else if old.is_none() && is_fetched_tag(name, fetched.as_deref()) {
            } else if now != new || (old.is_none() && pinned.contains(name)) {
                self.keep(name, Reason::Moved);
            } else {
                moves.push((name, old));
            }
        }
        // Removals come first, since they may make way for a ref that comes back.
        moves.sort_by_key(|(_, old)| old.is_some());
        for (name, old) in moves {
            match old {
                None => drop(result.values.remove(name)),
                Some(_) if result.is_in_the_way_of(name) => {
                    self.keep(name, Reason::Moved);
                    continue;
                }
                Some(old) => drop(result.values.insert(name.clone(), old.clone())),
            }
            self.write_ref(name, old)?;
            let id = |value| if let Some(&Value::Object(id)) = value { Some(id) } else { None };
            match old {
                Some(_) => {
                    self.log_move(&RelPath::from("logs").join(name.as_bytes()), id(live.values.get(name)), id(old))?
                }
                None => self.set_if_different(&RelPath::from("logs").join(name.as_bytes()), None)?,
            }
        }
        self.reverse_stash(&mut result, [before, after, live])?;
        self.drop_packed(live.packed.iter().filter(|name| !result.values.contains_key(name)).collect())?;
        Ok(result)
    }

    /// Sets the loose ref, which takes precedence over a packed one.
    pub(super) fn write_ref(&mut self, name: &RelPath, value: Option<&Value>) -> Result<()> {
        match value {
            Some(Value::Object(id)) => self.write(name, format!("{id}\n").as_bytes()),
            Some(Value::Symbolic(target)) => self.write(name, &[b"ref: ", target.as_bytes(), b"\n"].concat()),
            Some(Value::Broken(node)) => self.set_if_different(name, Some(*node)),
            None if self.views.live.node(name)?.is_some_and(Node::is_dir) => Ok(()),
            None => self.set_if_different(name, None),
        }
    }

    fn drop_packed(&mut self, names: BTreeSet<&RelPath>) -> Result<()> {
        let Some(packed) = (!names.is_empty()).then(|| self.views.live.read(PACKED_REFS)).transpose()?.flatten() else {
            return Ok(());
        };
        let (mut rest, mut is_dropped) = (Vec::new(), false);
        for line in packed.lines_with_terminator() {
            // A line that begins with a caret has the commit that the tag on the line before leads to.
            if !line.starts_with(b"^") {
                is_dropped =
                    line.trim_end().split_once_str(" ").is_some_and(|(_, name)| names.contains(&RelPath::from(name)));
            }
            rest.extend(line.iter().filter(|_| !is_dropped));
        }
        self.write(&PACKED_REFS.into(), &rest)
    }

    /// Whether the change removed all of a remote's refs, or added the remote itself. Its refs then go with its config.
    fn came_or_went_with_remote(&self, remote: &[u8], before: &Refs, after: &Refs) -> Result<bool> {
        let section = [b"[remote \"", remote, b"\"]"].concat();
        let is_configured = |view: &View<'_>| {
            Ok::<_, crate::Error>(view.read("config")?.is_some_and(|config| config.contains_str(&section)))
        };
        Ok(!after.has_remote(remote)
            || (!before.has_remote(remote) && !is_configured(&self.views.before)? && is_configured(&self.views.after)?))
    }

    /// `FETCH_HEAD`, if the change wrote it.
    fn newly_fetched(&self) -> Result<Option<Vec<u8>>> {
        let Views { before, after, .. } = self.views;
        if before.node("FETCH_HEAD")? == after.node("FETCH_HEAD")? { Ok(None) } else { after.read("FETCH_HEAD") }
    }

    fn was_pushed(&self, name: &RelPath) -> Result<bool> {
        let [before, after, _] =
            self.views.each(|view| Ok(view.read(RelPath::from("logs").join(name.as_bytes()))?.unwrap_or_default()))?;
        Ok(after.strip_prefix(&before[..]).unwrap_or(&after).contains_str("\tupdate by push"))
    }

    /// Whether the three sets of refs can be merged. A `packed-refs` that the change wrecked counts as deleted.
    pub(super) fn mend_packed_refs(&mut self, [before, after, live]: &[Refs; 3]) -> Result<bool> {
        if before.is_readable && after.is_readable && live.is_readable {
            return Ok(true);
        }
        let (packed, reftable) = (self.views.sides(&PACKED_REFS.into())?, self.views.sides(&"reftable".into())?);
        let has_reftable = reftable.before.or(reftable.after).or(reftable.live).is_some();
        if !has_reftable && before.is_readable && (live.is_readable || packed.live == packed.after) {
            if !live.is_readable {
                self.edits.set(&PACKED_REFS.into(), None);
            }
            return Ok(true);
        }
        if !has_reftable || reftable.before != reftable.after {
            self.keep(&if has_reftable { "reftable" } else { PACKED_REFS }.into(), Reason::RefFormat);
        }
        Ok(false)
    }
}

fn is_fetched_tag(name: &RelPath, fetch_head: Option<&[u8]>) -> bool {
    let tag = name.as_bytes().strip_prefix(b"refs/tags/").map(BStr::new);
    tag.zip(fetch_head)
        .is_some_and(|(tag, fetched)| fetched.contains_str([b"\ttag '", tag.as_bytes(), b"' of "].concat()))
}
