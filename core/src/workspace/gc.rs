//! Finds the objects that snapshots still need, and has the store drop the rest: at once, or in short steps.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::LockedWorkspace;
use crate::api::error::{ErrorCode, Result};
use crate::progress::Phase;
use crate::store::{Id, Piece, Survey, Sweep};
use crate::tree::{Forest, Node};

const STEP_TIME: Duration = Duration::from_millis(10);
const MIN_GARBAGE: u64 = if cfg!(test) { 16 << 10 } else { 1 << 20 };

/// Marks what is live. It can stop and go on, and takes in the snapshots made meanwhile.
#[derive(Default)]
pub(super) struct Marker {
    pub live: HashSet<Id>,
    /// Apart from `live`: a user's file may have the very bytes of a listing or of a list of chunks.
    opened: HashSet<(Id, bool)>,
    /// The pages that have been read. The versions of a large folder share most of theirs.
    pages: HashSet<Id>,
    waiting: Vec<Node>,
    /// What these point at cannot be reached, unless a checkpoint stores them afresh. So each round tries them again.
    broken: HashMap<(Id, bool), Node>,
    /// Snapshots from this number down, as far as `known`, have yet to be taken in.
    unseen: Option<u64>,
    /// Snapshots below this number have been. The newest can still be replaced, and so is always taken again.
    known: u64,
    newest: u64,
}

#[derive(Default)]
pub(super) struct Collection {
    marker: Marker,
    stage: Stage,
    /// The garbage that there was when it began.
    garbage: u64,
}

#[derive(Default)]
enum Stage {
    #[default]
    Marking,
    Surveying(Survey),
    Sweeping(Sweep),
}

impl Marker {
    /// Returns true once all that the store needs at this moment is marked.
    pub fn mark(&mut self, session: &LockedWorkspace<'_>, deadline: Option<Instant>) -> Result<bool> {
        let forest = Forest::uncached(&session.catalog.store);
        let mut began_now = false;
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            session.place.progress.advance(0)?;
            if let Some(node) = self.waiting.pop() {
                self.open(&forest, node)?;
            } else if let Some(seq) = self.unseen {
                let mut entries = session.catalog.entries_down_from(seq, 64)?;
                entries.retain(|entry| entry.seq >= self.known);
                self.unseen = entries.last().map(|entry| entry.seq - 1);
                for entry in entries {
                    self.waiting.extend([entry.tree].into_iter().chain(entry.base.map(|base| base.tree)));
                    // Version 0.1.0 does not know of a restore's result, and may have collected it.
                    if let Some(result @ Node::Dir(_, listing)) = entry.extras.restore.map(|restore| restore.result)
                        && session.catalog.store.is_intact(listing.id)?
                    {
                        self.waiting.push(result);
                    }
                    self.waiting
                        .extend(entry.skipped.zip(entry.tree.meta()).map(|(blob, meta)| Node::File(meta, blob)));
                }
            } else if began_now {
                return Ok(true);
            } else {
                self.known = std::mem::replace(&mut self.newest, session.catalog.summary()?.last_seq);
                (self.unseen, began_now) = (Some(self.newest), true);
                for (key, node) in self.broken.drain() {
                    self.opened.remove(&key);
                    self.waiting.push(node);
                }
                self.waiting.extend(
                    session.catalog.pending_restore()?.into_iter().flat_map(|pending| [pending.from, pending.to]),
                );
            }
        }
        Ok(false)
    }

    /// Marks a node's blob and what that points at.
    fn open(&mut self, forest: &Forest<'_>, node: Node) -> Result<()> {
        let (Node::File(_, blob) | Node::Link(_, blob) | Node::Dir(_, blob)) = node else { return Ok(()) };
        self.live.insert(blob.id);
        if !(blob.chunked || node.is_dir()) || !self.opened.insert((blob.id, node.is_dir())) {
            return Ok(());
        }
        let pieces = self.past_damage(node, blob.id, forest.store.pieces(blob))?;
        // Page by page: what a folder's sound pages hold can still be read, and must stay.
        for id in pieces.into_iter().filter_map(Piece::id) {
            self.live.insert(id);
            if node.is_dir() {
                let opened = self.open_page(forest, id);
                self.past_damage(node, blob.id, opened)?;
            }
        }
        Ok(())
    }

    fn open_page(&mut self, forest: &Forest<'_>, id: Id) -> Result<()> {
        if !self.pages.contains(&id) {
            for child in forest.join_pages(&[id])?.children()? {
                match child.node {
                    Node::Dir(_, blob) if self.opened.contains(&(blob.id, true)) => {}
                    Node::Dir(..) => self.waiting.push(child.node),
                    leaf => self.open(forest, leaf)?,
                }
            }
            self.pages.insert(id);
        }
        Ok(())
    }

    /// What is damaged holds nothing, and makes its node count as broken.
    fn past_damage<T: Default>(&mut self, node: Node, id: Id, read: Result<T>) -> Result<T> {
        if read.as_ref().is_err_and(|error| error.code() == ErrorCode::Corrupt) {
            self.broken.insert((id, node.is_dir()), node);
            return Ok(T::default());
        }
        read
    }

    pub fn met_damage(&self) -> bool {
        !self.broken.is_empty()
    }
}

pub(super) fn collect_all(session: &mut LockedWorkspace<'_>) -> Result<()> {
    let mut collection = Collection { garbage: session.catalog.summary()?.garbage, ..Collection::default() };
    *session.collection = None;
    session.place.progress.begin(Phase::Compacting, 0);
    while !collect(session, &mut collection, None)? {}
    Ok(())
}

/// Starts background work once enough garbage has built up to pay for it. The checkpoint stands if that fails.
pub(super) fn schedule_collection(session: &mut LockedWorkspace<'_>) {
    let garbage = session.catalog.summary().map_or(0, |summary| summary.garbage);
    let threshold = MIN_GARBAGE.max(session.catalog.store.len() / 8);
    // Compaction would also wipe out the sign that commits were lost, which is the user's to accept.
    if garbage > threshold && session.catalog.store.has_gap() == Ok(false) {
        session.collection.get_or_insert_with(|| Collection { garbage, ..Collection::default() });
        // With no idle time to count on, it is done here and now. Else turns that come with no pause each take a step.
        let overdue = !session.has_idle_time && garbage > 2 * threshold;
        let mut steps = if overdue { usize::MAX } else { usize::from(garbage > 2 * threshold) };
        while steps > 0 && session.collection.is_some() && collect_a_little(session).is_ok() {
            steps -= 1;
        }
    }
}

pub(super) fn collect_a_little(session: &mut LockedWorkspace<'_>) -> Result<()> {
    if let Some(mut collection) = session.collection.take()
        && !collect(session, &mut collection, Some(Instant::now() + STEP_TIME))
            .inspect_err(|_| session.catalog.store.discard_objects())?
    {
        *session.collection = Some(collection);
    }
    Ok(())
}

/// One step, which returns whether it was the last. With no deadline it frees every dead object.
fn collect(session: &mut LockedWorkspace<'_>, collection: &mut Collection, deadline: Option<Instant>) -> Result<bool> {
    if !collection.marker.mark(session, deadline)? {
        return Ok(false);
    }
    let live = &collection.marker.live;
    match &mut collection.stage {
        Stage::Marking => collection.stage = Stage::Surveying(session.catalog.store.start_survey(deadline.is_some())?),
        Stage::Surveying(survey) if !survey.is_done => session.catalog.store.survey(survey)?,
        Stage::Surveying(survey) => {
            collection.stage = Stage::Sweeping(session.catalog.store.start_sweep(survey, live)?)
        }
        Stage::Sweeping(sweep) if !sweep.is_done() => {
            session.place.progress.advance(session.catalog.store.sweep(sweep, live)?)?
        }
        Stage::Sweeping(_) => {
            session.catalog.update_summary(|summary| {
                summary.garbage = summary.garbage.saturating_sub(collection.garbage);
                summary.suspect |= collection.marker.met_damage();
            })?;
            session.catalog.prune_forks()?;
            session.catalog.store.finish_sweep(deadline.is_none())?;
            return Ok(true);
        }
    }
    Ok(false)
}
