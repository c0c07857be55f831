//! Which turns are in force in one store, and what each came to there.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use itertools::Itertools;

use super::{Ledger, notes};
use crate::api::error::Result;
use crate::api::{Restore, UndoOptions};
use crate::diff::Contents;
use crate::path::RelPath;
use crate::restore::{self, effect_of, is_cache, is_log};
use crate::tree::{Forest, Omitted};
use crate::turns::{Doubt, Event, Part, Scope, TurnRecord, Verdict, Work, verdict};
use crate::workspace::{Catalog, Entry, Lineage};

/// A recorded turn, as it stands now in one store.
#[derive(Debug, Clone)]
pub(crate) struct Turn {
    pub key: String,
    pub record: TurnRecord,
    /// The snapshots that hold its work, oldest first, but for those undone or rolled back past.
    pub standing: Vec<Entry>,
    /// Those that may hold its work, and are in force.
    pub uncertain: Vec<(Entry, Doubt)>,
    pub is_undone: bool,
    /// Some of its work is in a snapshot that was deleted.
    pub is_deleted: bool,
}

/// What a turn's snapshots in force came to.
#[derive(Clone, Default)]
pub(crate) struct TurnFacts {
    /// Without caches and logs.
    pub changed: Vec<RelPath>,
    pub lost: Vec<Omitted>,
    /// Changed, but too large or unreadable.
    pub unsaved: Vec<(RelPath, crate::Reason)>,
    pub has_pushed: bool,
    pub has_cache_changes: bool,
    /// Those that changed more than caches and logs.
    pub uncertain: Vec<Uncertain>,
}

impl TurnFacts {
    pub fn work(&self) -> Work {
        match self {
            Self { changed, .. } if !changed.is_empty() => Work::Files,
            Self { has_pushed: false, lost, unsaved, uncertain, .. }
                if lost.is_empty() && unsaved.is_empty() && uncertain.is_empty() =>
            {
                Work::Nothing
            }
            _ => Work::Unclear,
        }
    }
}

/// A snapshot that may be a turn's work.
#[derive(Clone)]
pub(crate) struct Uncertain {
    pub id: String,
    /// The root of its store, if that is not the chat's own.
    pub folder: Option<PathBuf>,
    pub doubt: Doubt,
    pub paths: Vec<RelPath>,
}

/// What head stands on, read only as far back as it is asked about.
struct Line<'a> {
    catalog: &'a Catalog,
    lineage: Lineage<'a>,
    /// All from this number up has been read.
    reached: u64,
    standing: BTreeSet<u64>,
    undone: Vec<RangeInclusive<u64>>,
}

impl<'a> Line<'a> {
    fn new(catalog: &'a Catalog) -> Result<Self> {
        Ok(Self {
            catalog,
            lineage: Lineage::of(catalog)?,
            reached: u64::MAX,
            standing: BTreeSet::new(),
            undone: Vec::new(),
        })
    }

    /// The newest snapshot in `range` that is in force.
    fn newest_in(&mut self, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        while self.reached > *range.start() {
            let Some((entry, is_undone)) = self.lineage.next().transpose()? else {
                self.reached = 0;
                break;
            };
            self.reached = entry.seq;
            if !is_undone {
                self.standing.insert(entry.seq);
                self.undone.extend(entry.undoes);
            }
        }
        Ok(if range.is_empty() { None } else { self.standing.range(range).next_back().copied() })
    }

    fn turn(&mut self, key: &str, mut record: TurnRecord) -> Result<Turn> {
        let (mut standing, mut is_deleted, mut covered) = (Vec::new(), false, HashSet::new());
        for &Part { seq, base, first } in record.parts.iter().rev() {
            match (self.newest_in(first.unwrap_or(seq)..=seq)?, self.catalog.entry_at(seq)?) {
                (_, None) => {
                    is_deleted |= !self.undone.iter().any(|range| range.contains(&seq)) && covered.insert(base)
                }
                (Some(newest), _) if covered.insert(base) => standing.extend(self.catalog.entry_at(newest)?),
                _ => {}
            }
        }
        standing.reverse();
        let mut uncertain = Vec::new();
        for &(seq, doubt) in &record.uncertain {
            if self.newest_in(seq..=seq)?.is_some() {
                uncertain.extend(self.catalog.entry_at(seq)?.map(|entry| (entry, doubt)));
            }
        }
        if let (None, Some(part)) = (&record.message, record.parts.last()) {
            record.message = self.catalog.entry_at(part.seq)?.and_then(|entry| entry.message);
        }
        let is_dismissed = record.dismissed_by.map(|seq| self.newest_in(seq..=seq)).transpose()?.flatten().is_some();
        let was_taken_back = |&(seq, _): &(u64, Doubt)| self.undone.iter().any(|range| range.contains(&seq));
        let is_undone = match record.parts.is_empty() {
            true => uncertain.is_empty() && record.uncertain.iter().any(was_taken_back),
            false => standing.is_empty() && !is_deleted,
        };
        Ok(Turn { key: key.to_owned(), is_undone: is_undone || is_dismissed, record, standing, uncertain, is_deleted })
    }
}

impl Turn {
    pub fn facts(&self, catalog: &Catalog) -> Result<TurnFacts> {
        let forest = Forest::dry(&catalog.store);
        let contents = Contents::new(&forest, None);
        let effect = |entry: &Entry| {
            let mut effect =
                entry.base.map(|base| effect_of(&contents, base.tree, entry.tree)).transpose()?.unwrap_or_default();
            let cache_changes = effect.changed.extract_if(.., |path| is_cache(path) || is_log(path)).count();
            Ok::<_, crate::Error>((effect, cache_changes > 0))
        };
        let mut facts = TurnFacts::default();
        for part in &self.standing {
            let (effect, has_cache_changes) = effect(part)?;
            facts.has_cache_changes |= has_cache_changes;
            facts.changed.extend(effect.changed);
            facts.lost.extend(effect.lost);
            facts.unsaved.extend(effect.unsaved);
            facts.has_pushed |= effect.has_pushed;
        }
        for (entry, doubt) in &self.uncertain {
            let (effect, _) = effect(entry)?;
            facts.lost.extend(effect.lost);
            let uncertain = Uncertain { id: entry.id.clone(), folder: None, doubt: *doubt, paths: effect.changed };
            facts.uncertain.extend(Some(uncertain).filter(|uncertain| !uncertain.paths.is_empty()));
        }
        facts.changed = facts.changed.into_iter().unique().collect();
        Ok(facts)
    }

    pub fn has_other_folders(&self) -> bool {
        self.record.origin.is_some() || !self.record.trail.folders.is_empty()
    }

    pub fn verdict(&self, catalog: &Catalog) -> Result<Verdict> {
        Ok(if self.is_undone { Verdict::PassOver } else { verdict(&self.record, self.facts(catalog)?.work()) })
    }

    /// The snapshots that are left of its work, oldest first, whether or not it was undone.
    pub fn parts(&self, catalog: &Catalog) -> Result<Vec<Entry>> {
        let latest_for_each_base = self.record.parts.iter().rev().unique_by(|part| part.base).collect_vec();
        latest_for_each_base.into_iter().rev().map(|part| catalog.entry_at(part.seq)).flatten_ok().collect()
    }
}

/// The latest turns of all the workspace's chats, newest first.
pub(crate) fn all_turns(catalog: &Catalog) -> Result<impl Iterator<Item = Result<Turn>>> {
    let (mut records, mut line) = (notes::all(catalog)?, Line::new(catalog)?);
    records.sort_by_key(|(_, record)| (record.began, record.serial));
    Ok(records.into_iter().rev().map(move |(key, record)| line.turn(&key, record)))
}

impl Ledger<'_, '_> {
    /// The records of the key, across resets, oldest first.
    pub fn records(&mut self) -> Result<Vec<TurnRecord>> {
        notes::store(self.session.catalog, &self.state, false)?;
        notes::records(self.session.catalog, &self.state.key)
    }

    /// The records of this chat alone.
    pub fn own_records(&mut self) -> Result<Vec<TurnRecord>> {
        let earlier = self.state.chat.earlier;
        Ok(self.records()?.into_iter().filter(|record| record.serial > earlier).collect())
    }

    pub fn turns(&self, records: Vec<TurnRecord>) -> Result<Vec<Turn>> {
        let mut line = Line::new(self.session.catalog)?;
        records.into_iter().map(|record| line.turn(&self.state.key, record)).collect()
    }

    /// This chat's turn with that serial number.
    pub fn turn(&mut self, serial: u64) -> Result<Option<Turn>> {
        notes::store(self.session.catalog, &self.state, false)?;
        let record = notes::record(self.session.catalog, &self.state.turn_id(serial))?;
        Ok(self.turns(Vec::from_iter(record))?.pop())
    }

    /// Saves the work of this chat's steps and jobs that is not saved yet, so that the turn before is not taken for
    /// theirs.
    pub fn settle(&mut self) -> Result<()> {
        let (activity, key) = (&self.state.activity, &self.state.key);
        let has_steps = activity.steps.iter().any(|step| step.turn.key == *key && step.scope != Scope::Nothing);
        let has_jobs = activity.jobs.iter().any(|(turn, _)| turn.key == *key) && self.session.place.root.exists();
        if (has_steps || has_jobs) && !self.report.has_looked { self.look() } else { Ok(()) }
    }

    pub fn is_empty(&self, entry: &Entry) -> bool {
        let forest = Forest::dry(&self.session.catalog.store);
        forest
            .listing(Some(entry.tree))
            .is_ok_and(|listing| listing.children().is_ok_and(|children| children.is_empty()))
    }

    /// This chat's newest turn before the serial number `end` that "undo that" may not pass over.
    pub(super) fn turn_to_consider(&mut self, end: u64) -> Result<Option<Turn>> {
        let (records, catalog) = (self.own_records()?, &*self.session.catalog);
        let mut line = Line::new(catalog)?;
        for record in records.into_iter().rev().filter(|record| record.serial < end) {
            let turn = line.turn(&self.state.key, record)?;
            let is_unrecorded = !turn.is_undone && (turn.record.unwatched || turn.is_deleted);
            if is_unrecorded || turn.has_other_folders() || turn.verdict(catalog)? != Verdict::PassOver {
                return Ok(Some(turn));
            }
        }
        Ok(None)
    }

    /// Reverses the turns' own changes, and leaves all other work in place.
    pub(super) fn undo_turns(&mut self, turns: &[Turn], options: &UndoOptions) -> Result<Restore> {
        let standing =
            turns.iter().flat_map(|turn| turn.standing.clone()).sorted_by_key(|entry| entry.seq).collect_vec();
        let line = std::cell::RefCell::new(Line::new(self.session.catalog)?);
        let reseeded =
            self.reseeded(&standing, |seq| line.borrow_mut().newest_in(seq..=seq).is_ok_and(|found| found.is_some()))?;
        drop(line);
        let entries = [&standing[..], &reseeded].concat();
        let mut restore = restore::undo(self.session, entries.clone(), options)?;
        if let Some(last) = standing.last() {
            restore.target.clone_from(&last.id);
        }
        if options.preview {
            return Ok(restore);
        }
        self.apply(Event::Restored)?;
        let rest = UndoOptions { preview: true, ..UndoOptions::default() };
        if options.paths.is_some()
            && restore::undo(self.session, entries, &rest).is_ok_and(|rest| rest.changes.is_empty())
        {
            let head = self.session.catalog.summary()?.head;
            turns
                .iter()
                .try_for_each(|turn| self.update_record(turn.record.serial, |record| record.dismissed_by = head))?;
        }
        Ok(restore)
    }

    pub fn update_record(&mut self, serial: u64, change: impl FnOnce(&mut TurnRecord)) -> Result<()> {
        let id = self.state.turn_id(serial);
        notes::load_record(self.session.catalog, &mut self.state, id.clone())?;
        if let Some(record) = self.state.records.get_mut(&id) {
            change(record);
        }
        Ok(())
    }
}
