//! Gives space back: copies what is live out of a segment, then removes the segment.
//!
//! At every step the log holds everything live, so it is safe to stop, fail or lose power between any two.

use std::collections::{BTreeMap, HashSet};

use super::frame::{Commit, Location};
use super::object::Id;
use super::{Durability, Store, read_error, write_error};
use crate::api::error::Result;

/// How much one step copies at the most.
const STEP_LEN: u64 = 2 << 20;
const SURVEY_STEP: usize = if cfg!(test) { 20 } else { 20_000 };

/// Where the objects of the segments `below` a number lie.
pub(crate) struct Survey {
    gradual: bool,
    below: u32,
    objects: Vec<(Id, Location)>,
    pub is_done: bool,
    lineage: u64,
}

/// Segments that are due to go, the cheapest last, with the objects that have not been looked at yet.
pub(crate) struct Sweep {
    victims: Vec<Victim>,
    lineage: u64,
}

struct Victim {
    segment: u32,
    unmoved: Vec<(Id, Location)>,
    dead: Vec<(Id, Location)>,
}

impl Sweep {
    pub fn is_done(&self) -> bool {
        self.victims.is_empty()
    }
}

impl Store {
    /// A `gradual` survey lets commits come between its steps, and so first closes the segment that they would go to.
    pub fn start_survey(&mut self, gradual: bool) -> Result<Survey> {
        let writer = self.writer.get_mut();
        writer.prepare(&*self.disk, &self.log).map_err(write_error)?;
        if gradual {
            writer.appender.start_segment(&self.log).map_err(write_error)?;
            self.commit(Durability::Synced)?;
        }
        let below = self.committed.segment + u32::from(!gradual);
        Ok(Survey { gradual, below, objects: Vec::new(), is_done: false, lineage: self.lineage })
    }

    pub fn survey(&self, survey: &mut Survey) -> Result<()> {
        let limit = if survey.gradual { SURVEY_STEP } else { usize::MAX };
        let found =
            self.index.objects(&self.log, survey.objects.last().map(|object| object.0), limit).map_err(read_error)?;
        survey.is_done = found.len() < limit;
        survey.objects.extend(found);
        Ok(())
    }

    /// After a gradual survey, it takes the segments where copying pays. Else it takes each that holds a dead object.
    pub fn start_sweep(&mut self, survey: &Survey, live: &HashSet<Id>) -> Result<Sweep> {
        let thorough = !survey.gradual;
        let victim = |segment| (segment, Victim { segment, unmoved: Vec::new(), dead: Vec::new() });
        let segments = self.log.segments();
        let mut candidates: BTreeMap<u32, Victim> =
            segments.range(..survey.below).map(|entry| victim(*entry.0)).collect();
        for &object in &survey.objects {
            if let Some(victim) = candidates.get_mut(&object.1.start.segment) {
                if live.contains(&object.0) { &mut victim.unmoved } else { &mut victim.dead }.push(object);
            }
        }
        let live_len = |victim: &Victim| victim.unmoved.iter().map(|object| u64::from(object.1.len)).sum::<u64>();
        let mut victims: Vec<Victim> = candidates.into_values().collect();
        let has_gap = self.has_gap()?;
        victims.retain(|victim| {
            let (len, live_len) = (segments[&victim.segment].len, live_len(victim));
            let last = victim.segment >= self.committed.segment;
            live_len * 4 < len * 3 || (thorough && (!victim.dead.is_empty() || (last && has_gap)))
        });
        victims.sort_by_cached_key(|victim| std::cmp::Reverse(live_len(victim)));
        for victim in &mut victims {
            victim.unmoved.sort_by_key(|object| std::cmp::Reverse(object.1.start));
        }
        if !victims.is_empty() {
            self.move_records(victims.iter().any(|victim| victim.segment >= self.committed.segment))?;
            victims.retain(|victim| victim.segment < self.committed.segment);
        }
        Ok(Sweep { victims, lineage: if thorough { self.lineage } else { survey.lineage } })
    }

    /// One bounded step, which returns the bytes that it copied. `live` must cover every commit made so far.
    pub fn sweep(&mut self, sweep: &mut Sweep, live: &HashSet<Id>) -> Result<u64> {
        // An index read afresh from the log may know objects that the plan does not.
        if sweep.lineage != self.lineage {
            sweep.victims.clear();
        }
        let Some(victim) = sweep.victims.last_mut() else { return Ok(0) };
        // A checkpoint since the plan may have found a use for a dead object.
        victim.unmoved.extend(victim.dead.extract_if(.., |object| live.contains(&object.0)));
        let mut copied = 0;
        while copied < STEP_LEN
            && let Some((id, location)) = victim.unmoved.pop()
        {
            if self.index.object(&self.log, id).map_err(read_error)? == Some(location) {
                // A copy that fails its checksum is of no use to anyone.
                self.log
                    .read(location, |frame| Some(self.append_object(id, frame)))
                    .map_err(read_error)?
                    .transpose()?;
                copied += u64::from(location.len);
            }
        }
        // The commit that made an object dead must reach the disk before the object leaves it.
        if copied > 0 || !self.synced {
            self.commit(Durability::Synced)?;
        }
        if victim.unmoved.is_empty() {
            self.log.remove(victim.segment).map_err(write_error)?;
            sweep.victims.pop();
        }
        Ok(copied)
    }

    /// Drops the index entries of what is gone: at once if `thorough`, else in the background or at a later merge.
    pub fn finish_sweep(&mut self, thorough: bool) -> Result<()> {
        self.commit(Durability::Synced)?;
        self.flush_index(thorough);
        self.index.merge_in_background(&self.disk, &self.log, 0);
        Ok(())
    }

    /// Writes all records afresh, so that no earlier segment is needed for them.
    fn move_records(&mut self, in_new_segment: bool) -> Result<()> {
        let records = self.index.records(&self.log, &[], &[], usize::MAX).map_err(read_error)?;
        let writer = self.writer.get_mut();
        writer.prepare(&*self.disk, &self.log).map_err(write_error)?;
        if in_new_segment {
            writer.appender.start_segment(&self.log).map_err(write_error)?;
        }
        self.write_commit(Commit { durable: true, complete: true, records, ..Commit::default() })
    }

    /// Removes every disposable file but the tip, to make room on a full disk.
    pub fn shed_caches(&mut self) -> Result<()> {
        self.discard();
        for (name, _) in self.disk.list().unwrap_or_default() {
            if name.ends_with(".index") || name.ends_with(".cache") {
                let _ = self.disk.remove(&name);
            }
        }
        *self = Self::open(self.disk.clone())?;
        Ok(())
    }
}
