//! Reads everything that snapshots need, and names what damage has hit.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::LockedWorkspace;
use super::gc::Marker;
use crate::api::Verified;
use crate::api::error::{ErrorCode, Result, first_of, some_of};
use crate::path::RelPath;
use crate::progress::Phase;
use crate::store::{Blob, Id, Piece};
use crate::tree::{Forest, MAX_DEPTH, Node};

pub(super) const LOST_COMMITS: &str = "part of the store's log is gone, with the snapshots made in it; the others are not affected, and `ws-ckpt cleanup` accepts the loss";
/// Enough to say what was hit, without listing a whole tree for every snapshot.
const MAX_PATHS: usize = 100;

struct Tracer<'a> {
    forest: Forest<'a>,
    damaged: HashSet<Id>,
    traced: HashMap<Blob, Rc<[RelPath]>>,
}

pub(crate) fn verify(session: &LockedWorkspace<'_>) -> Result<Verified> {
    let progress = &session.place.progress;
    progress.begin(Phase::Checking, 0);
    let mut marker = Marker::default();
    marker.mark(session, None)?;
    let unreadable = marker.met_damage();
    let mut objects: Vec<Id> = marker.live.into_iter().collect();
    let (damaged, bytes, store) = (Mutex::new(HashSet::new()), AtomicU64::new(0), &session.catalog.store);
    session.pool.each(&mut objects, true, |id| match store.get(*id) {
        Ok(object) => {
            bytes.fetch_add(object.len() as u64, Relaxed);
            progress.advance(object.len() as u64)
        }
        Err(error) if error.code() == ErrorCode::Corrupt => {
            damaged.lock().insert(*id);
            Ok(())
        }
        Err(error) => Err(error),
    })?;
    let damaged = damaged.into_inner();
    let mut findings = Vec::from_iter(session.catalog.store.has_gap()?.then(|| LOST_COMMITS.to_owned()));
    if unreadable || !damaged.is_empty() {
        findings.push(trace(session, damaged)?);
    }
    if !findings.is_empty() {
        return Err(ErrorCode::Corrupt.error(findings.join(". ")));
    }
    Ok(Verified {
        snapshots: session.catalog.summary()?.count,
        objects: objects.len() as u64,
        bytes: bytes.into_inner(),
    })
}

fn trace(session: &LockedWorkspace<'_>, damaged: HashSet<Id>) -> Result<String> {
    let mut tracer = Tracer { forest: Forest::uncached(&session.catalog.store), damaged, traced: HashMap::new() };
    let mut hit = Vec::new();
    for entry in session.catalog.entries_down_from(u64::MAX, usize::MAX)?.into_iter().rev() {
        let paths = tracer.paths_hit(entry.tree, 0);
        if !paths.is_empty() {
            hit.push(format!("{:?} ({})", entry.id, some_of(paths.iter())));
        } else if entry.base.is_some_and(|base| !tracer.paths_hit(base.tree, 0).is_empty()) {
            hit.push(format!("{:?} (only its undo)", entry.id));
        } else if entry.skipped.is_some_and(|blob| tracer.is_hit(blob)) {
            hit.push(format!("{:?} (only its list of left-out paths)", entry.id));
        }
    }
    Ok(format!(
        "the store is damaged. Snapshots hit: {}. All else still restores, and the next checkpoint stores afresh what the workspace still has",
        first_of(hit.iter(), 100)
    ))
}

impl Tracer<'_> {
    fn is_hit(&self, blob: Blob) -> bool {
        let is_damaged = |piece: &Piece| matches!(piece, Piece::Data(id) if self.damaged.contains(id));
        self.forest.store.pieces(blob).map_or(true, |pieces| pieces.iter().any(is_damaged))
    }

    /// Relative to `node`.
    fn paths_hit(&mut self, node: Node, depth: usize) -> Rc<[RelPath]> {
        let itself = || Rc::from([RelPath::default()]);
        let Node::Dir(_, blob) = node else {
            return if node.content().is_some_and(|blob| self.is_hit(blob)) { itself() } else { Rc::default() };
        };
        if let Some(paths) = self.traced.get(&blob) {
            return paths.clone();
        }
        let Some(listing) = self.forest.listing(Some(node)).ok().filter(|_| depth <= MAX_DEPTH) else {
            return itself();
        };
        let Ok(children) = listing.children() else { return itself() };
        let mut paths = Vec::new();
        for child in children {
            let name = RelPath::from(child.name);
            let below = self.paths_hit(child.node, depth + 1);
            paths.extend(
                below.iter().map(|path| if path.is_root() { name.clone() } else { name.join(path.as_bytes()) }),
            );
        }
        paths.truncate(MAX_PATHS);
        self.traced.entry(blob).or_insert(paths.into()).clone()
    }
}
