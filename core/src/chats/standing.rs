//! Which of a chat's turns are in force, what each came to, and which one "undo that" means.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::{Ledger, notes};
use crate::api::error::Result;
use crate::api::{Restore, UndoOptions};
use crate::diff::Contents;
use crate::path::RelPath;
use crate::restore::{self, effect_of, is_cache, is_log};
use crate::tree::{Forest, Omitted};
use crate::turns::{Doubt, Event, Part, TurnRecord, Verdict, Work, verdict};
use crate::workspace::{Catalog, Entry, Lineage};

/// A recorded turn, as it stands now.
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
pub(crate) struct TurnFacts {
    pub work: Work,
    /// Without caches and logs.
    pub changed: Vec<RelPath>,
    pub lost: Vec<Omitted>,
    /// Changed, but too large or unreadable.
    pub unsaved: Vec<(RelPath, crate::Reason)>,
    pub has_pushed: bool,
    pub has_cache_changes: bool,
    /// Each uncertain snapshot that changed more than caches and logs, with those paths.
    pub uncertain: Vec<(Entry, Doubt, Vec<RelPath>)>,
}

pub(crate) enum Choice {
    Undo(Box<Turn>),
    /// The turn that raises the question, and then earlier ones that could be meant.
    Ask(Vec<Turn>),
    /// The turn is not in the store as it happened, and the one before must not be taken for it.
    Unrecorded(Box<Turn>),
    NothingLeft,
}

/// How many turns an `Ask` has at most.
const CANDIDATES: usize = 4;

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
        let (changed, lost, unsaved, uncertain) = Default::default();
        let mut facts = TurnFacts {
            work: Work::Nothing,
            changed,
            lost,
            unsaved,
            has_pushed: false,
            has_cache_changes: false,
            uncertain,
        };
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
            facts.uncertain.extend((!effect.changed.is_empty()).then(|| (entry.clone(), *doubt, effect.changed)));
        }
        facts.changed = facts.changed.into_iter().unique().collect();
        if !facts.changed.is_empty() {
            facts.work = Work::Files;
        } else if facts.has_pushed || !(facts.lost.is_empty() && facts.unsaved.is_empty() && facts.uncertain.is_empty())
        {
            facts.work = Work::Unclear;
        }
        Ok(facts)
    }

    pub fn verdict(&self, catalog: &Catalog) -> Result<Verdict> {
        Ok(if self.is_undone { Verdict::PassOver } else { verdict(&self.record, self.facts(catalog)?.work) })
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

/// The newest turn of any chat that "undo that" would ask about, unless `snapshot` was made after it.
pub(crate) fn unclear_turn_since(catalog: &Catalog, snapshot: &Entry) -> Result<Option<Turn>> {
    for turn in all_turns(catalog)? {
        let turn = turn?;
        let is_own = turn.standing.iter().any(|part| part.seq == snapshot.seq);
        if !is_own && turn.record.began < snapshot.created_at {
            break;
        }
        if turn.verdict(catalog)? == Verdict::Ask {
            return Ok(Some(turn));
        }
    }
    Ok(None)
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

    /// Saves the work of this chat's steps that is not saved yet, so that the turn before is not taken for theirs.
    pub fn settle(&mut self) -> Result<()> {
        let has_steps = self.state.activity.steps.iter().any(|step| step.turn.key == self.state.key);
        if has_steps && !self.report.has_looked { self.look() } else { Ok(()) }
    }

    pub fn is_empty(&self, entry: &Entry) -> bool {
        let forest = Forest::dry(&self.session.catalog.store);
        forest
            .listing(Some(entry.tree))
            .is_ok_and(|listing| listing.children().is_ok_and(|children| children.is_empty()))
    }

    pub fn last_turn(&mut self) -> Result<Choice> {
        self.settle()?;
        let (records, catalog, mut candidates) = (self.own_records()?, &*self.session.catalog, Vec::new());
        let mut line = Line::new(catalog)?;
        for record in records.into_iter().rev() {
            let turn = line.turn(&self.state.key, record)?;
            if candidates.is_empty() && !turn.is_undone && (turn.record.unwatched || turn.is_deleted) {
                return Ok(Choice::Unrecorded(Box::new(turn)));
            }
            match (turn.verdict(catalog)?, candidates.is_empty()) {
                (Verdict::Undo, true) => return Ok(Choice::Undo(Box::new(turn))),
                (Verdict::Ask, true) => candidates.push(turn),
                (Verdict::Undo | Verdict::Ask, false)
                    if !turn.is_deleted && turn.facts(catalog)?.work == Work::Files =>
                {
                    candidates.push(turn)
                }
                _ => {}
            }
            if candidates.len() == CANDIDATES {
                break;
            }
        }
        Ok(if candidates.is_empty() { Choice::NothingLeft } else { Choice::Ask(candidates) })
    }

    /// Reverses the turn's own changes, and leaves all other work in place.
    pub fn undo_turn(&mut self, turn: &Turn, options: &UndoOptions) -> Result<Restore> {
        let line = std::cell::RefCell::new(Line::new(self.session.catalog)?);
        let reseeded = self.reseeded(&turn.standing, |seq| {
            line.borrow_mut().newest_in(seq..=seq).is_ok_and(|found| found.is_some())
        })?;
        drop(line);
        let entries = [&turn.standing[..], &reseeded].concat();
        let mut restore = restore::undo(self.session, entries.clone(), options)?;
        if let Some(last) = turn.standing.last() {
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
            self.update_record(turn, |record| record.dismissed_by = head)?;
        }
        Ok(restore)
    }

    fn update_record(&mut self, turn: &Turn, change: impl FnOnce(&mut TurnRecord)) -> Result<()> {
        let id = self.state.turn_id(turn.record.serial);
        notes::load_record(self.session.catalog, &mut self.state, id.clone())?;
        if let Some(record) = self.state.records.get_mut(&id) {
            change(record);
        }
        Ok(())
    }
}
