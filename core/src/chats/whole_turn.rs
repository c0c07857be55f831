//! A turn with its shares in all folders, and which turn "undo that" means.

use std::path::{Path, PathBuf};

use super::{Folders, Ledger, Turn, TurnFacts};
use crate::api::error::Result;
use crate::tree::Omitted;
use crate::turns::{Gap, TurnRecord, Unsaved, Verdict, Work, verdict};

/// How many turns an `Ask` has at most.
const CANDIDATES: usize = 4;

pub(crate) struct WholeTurn {
    /// The record in the chat's own workspace.
    pub record: TurnRecord,
    /// The root of each store with the turn as it stands there, the chat's own first.
    pub shares: Vec<(PathBuf, Turn)>,
    /// For all shares, with the paths as they are shown.
    pub facts: TurnFacts,
    /// What its steps named that no store holds.
    pub gaps: Vec<Unsaved>,
}

pub(crate) enum Choice {
    Undo(Box<WholeTurn>),
    /// The turn that raises the question, and then earlier ones that could be meant.
    Ask(Vec<WholeTurn>),
    /// The turn is not in the store as it happened, and the one before must not be taken for it.
    Unrecorded(Box<WholeTurn>),
    NothingLeft,
}

/// Which of a turn's snapshots its facts are taken from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Basis {
    /// Those in force, once the work that is still unsaved has been saved.
    InForce,
    /// All that are left, undone or not. Nothing is saved.
    AsDone,
}

/// The id by which the command and the libraries name a turn. It is the same in each of the turn's stores.
pub(crate) fn turn_id(key: &str, record: &TurnRecord) -> String {
    let key = record.origin.as_ref().map_or(key, |origin| &origin.key);
    blake3::hash(format!("{} {} {key}", record.serial, record.began).as_bytes()).to_hex()[..10].to_owned()
}

impl WholeTurn {
    pub fn id(&self) -> String {
        turn_id(&self.shares[0].1.key, &self.record)
    }

    /// The shares that an undo has work in.
    pub fn standing(&self) -> impl Iterator<Item = &(PathBuf, Turn)> {
        self.shares.iter().filter(|(_, turn)| !turn.is_undone && !turn.standing.is_empty())
    }

    pub fn is_undone(&self) -> bool {
        self.shares.iter().any(|(_, turn)| turn.is_undone) && self.standing().next().is_none() && !self.is_deleted()
    }

    /// Some of its work is in a snapshot that was deleted.
    pub fn is_deleted(&self) -> bool {
        self.shares.iter().any(|(_, turn)| turn.is_deleted && !turn.is_undone)
    }

    pub fn work(&self) -> Work {
        match self.facts.work() {
            Work::Nothing if !self.gaps.is_empty() && self.record.step_count > 0 => Work::Unclear,
            work => work,
        }
    }

    pub fn verdict(&self) -> Verdict {
        if self.is_undone() { Verdict::PassOver } else { verdict(&self.record, self.work()) }
    }

    fn add(&mut self, folders: &Folders, folder: &Path, turn: Turn, facts: TurnFacts) {
        let (all, shown) = (&mut self.facts, |path| folders.shown(folder, &path));
        all.changed.extend(facts.changed.into_iter().map(shown));
        all.lost.extend(facts.lost.into_iter().map(|lost| Omitted { path: shown(lost.path), ..lost }));
        all.unsaved.extend(facts.unsaved.into_iter().map(|(path, reason)| (shown(path), reason)));
        all.has_pushed |= facts.has_pushed;
        all.has_cache_changes |= facts.has_cache_changes;
        for mut uncertain in facts.uncertain {
            uncertain.paths = uncertain.paths.into_iter().map(shown).collect();
            uncertain.folder = (folder != folders.home.path()).then(|| folder.to_owned());
            all.uncertain.push(uncertain);
        }
        self.shares.push((folder.to_owned(), turn));
    }
}

impl Turn {
    pub(super) fn facts_on(&self, basis: Basis, catalog: &crate::workspace::Catalog) -> Result<TurnFacts> {
        match basis {
            Basis::InForce if self.is_undone => Ok(TurnFacts::default()),
            Basis::InForce => self.facts(catalog),
            Basis::AsDone => Turn { standing: self.parts(catalog)?, ..self.clone() }.facts(catalog),
        }
    }
}

impl Folders {
    /// The turn that `pick` finds in the chat's own workspace, with its shares in the other folders.
    pub fn whole_turn(
        &self,
        basis: Basis,
        pick: impl FnOnce(&mut Ledger) -> Result<Option<Turn>> + Send + 'static,
    ) -> Result<Option<WholeTurn>> {
        let own = self.at_home(move |ledger| share(ledger, basis, pick))?;
        own.map(|(turn, facts)| self.complete(basis, turn, facts)).transpose()
    }

    pub(super) fn complete(&self, basis: Basis, own: Turn, facts: TurnFacts) -> Result<WholeTurn> {
        let record = own.record.clone();
        let (serial, began, trail) = (record.serial, record.began, record.trail.clone());
        let mut whole = WholeTurn { record, shares: Vec::new(), facts: TurnFacts::default(), gaps: trail.unsaved };
        whole.add(self, self.home.path(), own, facts);
        for folder in &trail.folders {
            let pick = move |ledger: &mut Ledger| Ok(ledger.turn(serial)?.filter(|turn| turn.record.began == began));
            let found =
                self.visit(folder.as_ref(), &trail.visitor_key, move |ledger| share(ledger, basis, pick))?.flatten();
            if found.as_ref().is_none_or(|(turn, _)| turn.record.unwatched) {
                whole.gaps.push(Unsaved { path: folder.clone(), gap: Gap::NoSnapshot });
            }
            found.into_iter().for_each(|(turn, facts)| whole.add(self, folder.as_ref(), turn, facts));
        }
        Ok(whole)
    }

    pub fn last_turn(&self) -> Result<Choice> {
        let (mut candidates, mut end) = (Vec::new(), u64::MAX);
        while candidates.len() < CANDIDATES
            && let Some(turn) = self.whole_turn(Basis::InForce, move |ledger| ledger.turn_to_consider(end))?
        {
            end = turn.record.serial;
            if candidates.is_empty() && !turn.is_undone() && (turn.record.unwatched || turn.is_deleted()) {
                return Ok(Choice::Unrecorded(Box::new(turn)));
            }
            match (turn.verdict(), candidates.is_empty()) {
                (Verdict::Undo, true) => return Ok(Choice::Undo(Box::new(turn))),
                (Verdict::Ask, true) => candidates.push(turn),
                (Verdict::Undo | Verdict::Ask, false) if !turn.is_deleted() && turn.work() == Work::Files => {
                    candidates.push(turn)
                }
                _ => {}
            }
        }
        Ok(if candidates.is_empty() { Choice::NothingLeft } else { Choice::Ask(candidates) })
    }
}

fn share(
    ledger: &mut Ledger,
    basis: Basis,
    pick: impl FnOnce(&mut Ledger) -> Result<Option<Turn>>,
) -> Result<Option<(Turn, TurnFacts)>> {
    if basis == Basis::InForce {
        ledger.settle()?;
    }
    let Some(turn) = pick(ledger)? else { return Ok(None) };
    turn.facts_on(basis, ledger.session.catalog).map(|facts| Some((turn, facts)))
}
