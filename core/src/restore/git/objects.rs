//! Brings back the objects that a repository has lost. None is ever removed, and one that was only packed is not lost.

use gix_hash::ObjectId;

use super::Repository;
use super::view::View;
use crate::api::error::Result;
use crate::path::RelPath;
use crate::tree::{Node, Selection, differences};

const PACKS: &str = "objects/pack";

/// The sorted ids in one pack, from its `.idx` file (<https://git-scm.com/docs/gitformat-pack>).
struct PackIndex {
    bytes: Vec<u8>,
    count: usize,
    id_len: usize,
}

impl PackIndex {
    const SIGNATURE: &[u8] = b"\xfftOc\0\0\0\x02";
    /// The ids follow a table of 256 running counts, whose last is the total.
    const IDS_START: usize = Self::SIGNATURE.len() + 256 * 4;

    /// `None` for a pack that is incomplete, or whose index is not of version 2.
    fn read(view: &View<'_>, stem: &RelPath) -> Result<Option<Self>> {
        let has_pack = view.node(stem.with_suffix(b".pack"))?.is_some();
        let parse = |bytes: Vec<u8>| {
            let count = u32::from_be_bytes(*bytes.get(..Self::IDS_START)?.last_chunk()?) as usize;
            let id_len = view.hash.len_in_bytes();
            let is_whole = bytes.starts_with(Self::SIGNATURE) && bytes.len() >= Self::IDS_START + count * id_len;
            (has_pack && is_whole).then_some(Self { bytes, count, id_len })
        };
        Ok(view.read(stem.with_suffix(b".idx"))?.and_then(parse))
    }

    fn id(&self, position: usize) -> &[u8] {
        &self.bytes[Self::IDS_START + position * self.id_len..][..self.id_len]
    }

    fn contains(&self, id: &[u8]) -> bool {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low.midpoint(high);
            if self.id(middle) < id { low = middle + 1 } else { high = middle }
        }
        low < self.count && self.id(low) == id
    }
}

/// The objects that one view has.
struct Inventory<'v, 'a> {
    view: &'v View<'a>,
    packs: Option<Vec<PackIndex>>,
}

impl Inventory<'_, '_> {
    fn has(&mut self, id: &[u8]) -> Result<bool> {
        if self.packs.is_none() {
            let names = self.view.children(PACKS)?;
            let stems =
                names.iter().filter_map(|(name, _)| Some(RelPath::from(PACKS).join(name.strip_suffix(b".idx")?)));
            self.packs =
                Some(stems.filter_map(|stem| PackIndex::read(self.view, &stem).transpose()).collect::<Result<_>>()?);
        }
        if self.packs.iter().flatten().any(|pack| pack.contains(id)) {
            return Ok(true);
        }
        let Ok(hex) = ObjectId::try_from(id).map(|id| id.to_string()) else { return Ok(false) };
        Ok(self.view.node(format!("objects/{}/{}", &hex[..2], &hex[2..]))?.is_some())
    }

    /// Whether it has the object, or all objects of the pack, that `source` keeps at `path`.
    fn covers(&mut self, source: &View<'_>, path: &RelPath) -> Result<bool> {
        if let Some(stem) = path.as_bytes().strip_suffix(b".pack").or(path.as_bytes().strip_suffix(b".idx")) {
            let Some(pack) = PackIndex::read(source, &stem.into())? else { return Ok(false) };
            return (0..pack.count).try_fold(true, |all, position| Ok(all && self.has(pack.id(position))?));
        }
        match ObjectId::from_hex(&[path.split().0.name(), path.name()].concat()) {
            Ok(id) => self.has(id.as_bytes()),
            // The rest, such as a commit graph or a bitmap, only makes git faster.
            Err(_) => Ok(true),
        }
    }
}

impl Repository<'_, '_> {
    pub(super) fn bring_back_objects(&mut self) -> Result<()> {
        let views = self.views;
        let (mut after, mut live) =
            (Inventory { view: &views.after, packs: None }, Inventory { view: &views.live, packs: None });
        // A ref that moves back may need an object that a later `gc` has pruned.
        let needs_all = !self.edits.is_empty();
        let names = views.before.children("")?.into_iter().map(|(name, _)| name);
        for part in names.filter(|name| matches!(&name[..], b"objects" | b"lfs") || name.starts_with(b"sharedindex.")) {
            let (part, forest) = (RelPath::from(&part[..]), views.live.forest());
            let Some(then) = views.before.node(&part)? else { continue };
            let missing = match views.live.node(&part)? {
                None if !then.is_dir() => vec![(RelPath::default(), then)],
                now => {
                    let deltas = differences(forest, now, then, &Selection::All)?.into_iter();
                    deltas.filter_map(|delta| Some((delta.path, delta.new.filter(|node| node.is_file())?))).collect()
                }
            };
            for (below, node) in missing {
                let path = part.join(below.as_bytes());
                let sides = views.sides(&path)?;
                let is_plain = part != "objects" || path == "objects/info/alternates";
                let is_due = match (sides.after, sides.live) {
                    // An object's name is its hash, so other bytes under that name are a wreck.
                    (Some(new), Some(_)) => {
                        new.content() != node.content() && sides.live == sides.after && (is_plain || is_object(&path))
                    }
                    (None, Some(_)) => false,
                    (new, None) if is_plain => needs_all || new.is_none(),
                    (new, None) => {
                        (needs_all || (new.is_none() && !after.covers(&views.before, &path)?))
                            && !live.covers(&views.before, &path)?
                    }
                };
                if is_due {
                    self.bring_back(&path, node)?;
                }
            }
        }
        Ok(())
    }

    /// A pack comes with the files beside it, one of which may say that it must be kept.
    fn bring_back(&mut self, path: &RelPath, node: Node) -> Result<()> {
        self.edits.set(path, Some(node));
        if let Some(stem) = path.as_bytes().strip_suffix(b".pack").map(RelPath::from) {
            for suffix in [".idx", ".rev", ".keep", ".promisor", ".mtimes"] {
                let companion = stem.with_suffix(suffix.as_bytes());
                if let (Some(node), None) = (self.views.before.node(&companion)?, self.views.live.node(&companion)?) {
                    self.edits.set(&companion, Some(node));
                }
            }
        }
        Ok(())
    }
}

fn is_object(path: &RelPath) -> bool {
    path.split().0.name().len() == 2 || path.name().ends_with(b".pack") || path.name().ends_with(b".idx")
}
