//! The turns of all chats and folders, for the command and the libraries, which belong to no chat.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use itertools::Itertools;

use super::standing::all_turns;
use super::{Basis, Folders, Opener, Restores, Setting, Turn, WholeTurn, notes, turn_id};
use crate::api::error::{Error, ErrorCode, Result};
use crate::api::{Options, Period, RedoOptions, Restore, TurnInfo, TurnsOptions, UndoOptions};
use crate::path::RelPath;
use crate::sys::{Pending, lock, run_apart};
use crate::turns::{Starter, TurnRecord, Work};
use crate::workspace::{Catalog, Workspace};

const MAX_OPEN: usize = 16;

/// Lists agents' turns, and undoes one in all the folders that it changed. Paths in its results are absolute.
#[derive(Clone)]
pub struct Turns {
    options: Options,
    open: Opener,
}

impl Turns {
    /// For the stores that the environment names.
    pub fn open() -> Result<Self> {
        Options::from_env().map(Self::open_with)
    }

    pub fn open_with(options: Options) -> Self {
        let options = Options { watch: false, ..options };
        let (handles, shared) = (Mutex::new(HashMap::<PathBuf, Workspace>::new()), options.clone());
        let open = move |folder: &Path| {
            let mut handles = lock(&handles);
            // Each handle holds a thread and some descriptors, and a user may have hundreds of stores.
            if handles.len() == MAX_OPEN {
                handles.clear();
            }
            let known = handles.get(folder).cloned();
            let workspace = known.map_or_else(|| Workspace::open_with(folder, shared.clone()), Ok)?;
            handles.insert(folder.to_owned(), workspace.clone());
            Ok(workspace)
        };
        Self { options, open: Arc::new(open) }
    }

    /// Runs `job` on a thread of its own, and returns at once.
    pub fn enqueue<T: Send + 'static>(&self, job: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Pending<T> {
        let turns = self.clone();
        run_apart(self.options.portable, move || job(&turns))
    }

    /// The turns that ran something which may write, oldest first.
    pub fn list(&self, options: TurnsOptions) -> Result<Vec<TurnInfo>> {
        let since = options
            .since
            .as_deref()
            .map(|when| Period::parse(when, self.options.clock.now(), &jiff::tz::TimeZone::system()));
        let (since, limit) = (since.transpose()?.map(|period| period.start), options.limit.unwrap_or(usize::MAX));
        let mut found = Vec::new();
        for folder in self.stores(options.workspace.as_deref())? {
            let read = move |catalog: &Catalog| {
                let recent = all_turns(catalog)?.take_while(|turn| {
                    turn.as_ref().map_or(true, |turn| since.is_none_or(|since| turn.record.began >= since))
                });
                let listed = recent.filter_ok(|Turn { record, .. }| {
                    record.step_count > 0 || !(record.parts.is_empty() && record.uncertain.is_empty())
                });
                let with_facts = |turn: Result<Turn>| {
                    turn.and_then(|turn| Ok((turn.facts_on(Basis::AsDone, catalog)?, turn.parts(catalog)?.pop(), turn)))
                };
                listed.take(limit).map(with_facts).collect::<Result<Vec<_>>>()
            };
            let turns = self.read(&folder, options.workspace.is_some(), read)?;
            found.extend(turns.into_iter().map(|(facts, last, turn)| (folder.clone(), turn, facts, last)));
        }
        found.sort_by_key(|(_, turn, ..)| {
            (std::cmp::Reverse((turn.record.began, turn.record.serial)), turn.record.origin.is_some())
        });
        let (mut seen, mut turns) = (HashSet::new(), Vec::new());
        for (folder, turn, facts, last) in
            found.into_iter().filter(|(_, turn, ..)| seen.insert(turn_id(&turn.key, &turn.record))).take(limit)
        {
            let whole = match turn.record.origin {
                Some(_) => self.whole(&folder, &turn.key, &turn.record, Basis::AsDone)?.1,
                None => self.folders(&folder, &turn.key)?.complete(Basis::AsDone, turn, facts)?,
            };
            turns.push(describe(whole, last.map(|entry| entry.id)));
        }
        turns.reverse();
        Ok(turns)
    }

    /// Reverses a turn's own changes in all its folders, or in none. Paths to undo must be absolute, or relative to
    /// the chat's own workspace.
    pub fn undo(&self, turn: &str, options: UndoOptions) -> Result<Restore> {
        self.undo_by_folder(turn, options)
            .map(|(whole, restores)| Restore { target: whole.id(), ..restores.flatten(None) })
    }

    pub(crate) fn undo_by_folder(&self, id: &str, options: UndoOptions) -> Result<(WholeTurn, Restores)> {
        let (folders, turn) = self.find(id)?;
        let why_not = match turn.work() {
            _ if turn.is_deleted() => Some("a snapshot of it was deleted; roll back to an earlier one instead"),
            _ if turn.is_undone() => Some("it is already undone, or was rolled back"),
            Work::Files => None,
            _ if turn.facts.has_cache_changes => None,
            _ => Some("no saved file is known to be its work; the list of turns names any snapshot that may be"),
        };
        if let Some(why) = why_not {
            return Err(ErrorCode::NotFound.error(format!("turn {} has nothing to undo: {why}", turn.id())));
        }
        let UndoOptions { paths, preview, conflicts, expect } = options;
        let restores = folders.restore(
            turn.legs(paths.as_deref()),
            std::slice::from_ref(&turn),
            &RedoOptions { preview, conflicts, expect },
            false,
        )?;
        Ok((turn, restores))
    }

    /// Takes back the latest undo of a turn, in all its folders.
    pub fn redo(&self, turn: &str, options: RedoOptions) -> Result<Restore> {
        self.redo_by_folder(turn, &options)
            .map(|(whole, restores)| Restore { target: whole.id(), ..restores.flatten(None) })
    }

    pub(crate) fn redo_by_folder(&self, id: &str, options: &RedoOptions) -> Result<(WholeTurn, Restores)> {
        let (folders, turn) = self.find(id)?;
        let restores = folders.redo_turns(std::slice::from_ref(&turn), options, false)?;
        Ok((turn, restores))
    }

    pub(super) fn stores(&self, only: Option<&Path>) -> Result<Vec<PathBuf>> {
        match only {
            Some(folder) => Ok(vec![(self.open)(folder)?.path().to_owned()]),
            None => Ok(Workspace::known(&self.options.home)?.folders),
        }
    }

    /// Unless the store `is_named`, one that cannot be read gives nothing, so that it does not hide the others.
    pub(super) fn read<T: Default + Send + 'static>(
        &self,
        folder: &Path,
        is_named: bool,
        job: impl FnOnce(&Catalog) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match (self.open)(folder).and_then(|workspace| workspace.with_existing(move |session| job(session.catalog))) {
            Err(error) if is_named || error.code() == ErrorCode::Busy => Err(error),
            outcome => Ok(outcome.ok().flatten().unwrap_or_default()),
        }
    }

    pub(super) fn folders(&self, home: &Path, key: &str) -> Result<Folders> {
        let setting = Setting { host: None, key: key.to_owned(), origin: None };
        Ok(Folders { home: (self.open)(home)?, setting, open: self.open.clone(), base: None })
    }

    fn find(&self, id: &str) -> Result<(Folders, WholeTurn)> {
        let wanted = id.trim().to_ascii_lowercase();
        for folder in self.stores(None)? {
            let records = self.read(&folder, false, notes::all)?;
            if let Some((key, record)) = records.into_iter().find(|(key, record)| turn_id(key, record) == wanted) {
                return self.whole(&folder, &key, &record, Basis::InForce);
            }
        }
        Err(Error::NoSuchTurn { id: crate::api::error::abridge(id.to_owned()) })
    }

    /// The turn that `folder` has this record of. If its chat's own store has lost it, what is here is all of it.
    pub(super) fn whole(
        &self,
        folder: &Path,
        key: &str,
        record: &TurnRecord,
        basis: Basis,
    ) -> Result<(Folders, WholeTurn)> {
        let (serial, began) = (record.serial, record.began);
        let load = |folders: Folders| {
            let whole = folders
                .whole_turn(basis, move |ledger| Ok(ledger.turn(serial)?.filter(|turn| turn.record.began == began)))?;
            Ok((folders, whole.ok_or_else(|| Error::NoSuchTurn { id: turn_id(key, record) })?))
        };
        match record.origin.as_ref().map(|origin| self.folders(origin.folder.as_ref(), &origin.key).and_then(load)) {
            Some(Err::<_, Error>(error)) if !matches!(error.code(), ErrorCode::NotFound | ErrorCode::Refused) => {
                Err(error)
            }
            Some(Ok(found)) => Ok(found),
            _ => load(self.folders(folder, key)?),
        }
    }
}

pub(super) fn chat_of(turn: &WholeTurn) -> String {
    turn.record.origin.as_ref().map_or(&turn.shares[0].1.key, |origin| &origin.key).clone()
}

fn describe(turn: WholeTurn, snapshot: Option<String>) -> TurnInfo {
    let with_work = turn.shares.iter().filter(|(_, share)| !share.record.parts.is_empty());
    TurnInfo {
        id: turn.id(),
        chat: chat_of(&turn),
        undone: turn.is_undone(),
        workspace: RelPath::from(turn.shares[0].0.as_path()),
        folders: with_work.map(|(folder, _)| RelPath::from(folder.as_path())).collect(),
        snapshot,
        turn: turn.record.number,
        began_at: turn.record.began,
        by_host: turn.record.starter == Starter::Host,
        message: turn.record.message,
        message_id: turn.record.message_id,
        ran: turn.record.ran,
        changed: turn.facts.changed,
        uncertain: turn.facts.uncertain.into_iter().map(|uncertain| uncertain.id).collect(),
        unsaved: turn.gaps.iter().map(|gap| RelPath::from(Path::new(&gap.path))).collect(),
    }
}
