//! Restores several folders as one.
//!
//! Every folder is previewed before any is changed, so a conflict in one changes none. The restore is then entered in
//! the journal, and made folder by folder. If one fails, those before it are taken back. After a crash the journal
//! names it as interrupted: asking again finishes it, and `redo` takes it back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::journal::{self, JOINT, JointRestore, Running, UNDID, has_label, label, restorer};
use super::{Folders, Ledger, Turn, WholeTurn, shown_path};
use crate::api::error::{Conflict, Error, Result};
use crate::api::{Change, ChangeKind, OnConflict, RedoOptions, Restore, RollbackOptions, Skipped, UndoOptions};
use crate::path::RelPath;
use crate::restore;
use crate::store::Durability;
use crate::sys::Process;
use crate::workspace::{Entry, LOOSE_ROOT};

/// How many restored paths a chat is told of.
const MAX_NEWS: usize = 20;

/// What is to be done in one folder.
#[derive(Clone)]
pub(crate) struct Leg {
    pub folder: PathBuf,
    /// The chat's key in that store.
    pub key: String,
    pub task: Task,
    pub paths: Option<Vec<PathBuf>>,
}

#[derive(Clone)]
pub(crate) enum Task {
    UndoTurns(Vec<Turn>),
    Rollback {
        target: Box<Entry>,
        include_git: bool,
    },
    /// Takes back the latest restore whose safety snapshot has this key and value in its metadata.
    Redo(&'static str, String),
}

/// What a restore did, folder by folder.
pub(crate) struct Restores {
    pub each: Vec<(PathBuf, Restore)>,
    pub plan: String,
}

impl Restores {
    pub fn single(folder: &Path, restore: Restore) -> Self {
        Self { plan: restore.plan.clone(), each: vec![(folder.to_owned(), restore)] }
    }

    fn of(each: Vec<(PathBuf, Restore)>) -> Self {
        let plan = match &each[..] {
            [(_, only)] => only.plan.clone(),
            _ => blake3::hash(each.iter().map(|(_, restore)| &restore.plan).join(" ").as_bytes()).to_hex()[..16]
                .to_owned(),
        };
        Self { each, plan }
    }

    /// All as one result, whose paths are in full unless they lie in `base`. `safety` is that of the first folder.
    pub fn flatten(&self, base: Option<&Path>) -> Restore {
        let mut all = Restore { plan: self.plan.clone(), ..Restore::default() };
        for (folder, restore) in self.each.iter().rev() {
            let shown = |path: &RelPath| shown_path(base, folder, path);
            let skipped = |each: &Skipped| Skipped { path: shown(&each.path), reason: each.reason };
            all.changes.extend(restore.changes.iter().map(|change| change.with_paths(shown)));
            all.kept.extend(restore.kept.iter().map(skipped));
            all.lost.extend(restore.lost.iter().map(skipped));
            all.merged.extend(restore.merged.iter().map(shown));
            all.conflicts.extend(restore.conflicts.iter().map(shown));
            (all.target, all.safety) = (restore.target.clone(), restore.safety.clone());
        }
        all
    }

    /// The changes under each folder that has any. Loose paths go under the innermost folder that holds them all.
    pub fn sections(&self) -> Vec<(PathBuf, Vec<Change>)> {
        let changed = self.each.iter().filter(|(_, restore)| !restore.changes.is_empty());
        changed.map(|(folder, restore)| section(folder, &restore.changes)).collect()
    }
}

pub(crate) fn section(folder: &Path, changes: &[Change]) -> (PathBuf, Vec<Change>) {
    let mut common = RelPath::default();
    if folder == Path::new(LOOSE_ROOT) {
        let holders = changes
            .iter()
            .flat_map(Change::ends)
            .map(|path| path.repository().unwrap_or_else(|| path.clone()).split().0);
        let shared =
            |one: RelPath, other: RelPath| one.ancestors().find(|above| other.is_within(above)).unwrap_or_default();
        common = holders.reduce(shared).unwrap_or_default();
    }
    let heading = if common.is_root() { folder.to_owned() } else { folder.join(common.as_path()) };
    (heading, changes.iter().map(|change| change.with_paths(|path| path.relative_to(&common))).collect())
}

impl WholeTurn {
    /// What an undo of the turn has to do. `paths` are in full, or relative to the chat's own workspace.
    pub fn legs(&self, paths: Option<&[PathBuf]>) -> Vec<Leg> {
        let leg = |(folder, turn): &(PathBuf, Turn)| Leg {
            folder: folder.clone(),
            key: turn.key.clone(),
            task: Task::UndoTurns(vec![turn.clone()]),
            paths: None,
        };
        // Loose paths go first: they hold the folders above a project, and the files of a worktree that the turn added.
        let is_workspace = |(folder, _): &&(PathBuf, Turn)| folder != Path::new(LOOSE_ROOT);
        choose_paths(self.standing().sorted_by_key(is_workspace).map(leg).collect(), &self.shares[0].0, paths)
    }
}

/// The legs that undo all of these turns, which are newest first: one for each folder.
pub(crate) fn legs_of(turns: &[WholeTurn]) -> Vec<Leg> {
    let mut legs: Vec<Leg> = Vec::new();
    for leg in turns.iter().flat_map(|turn| turn.legs(None)) {
        match (legs.iter_mut().find(|known| known.folder == leg.folder).map(|known| &mut known.task), leg.task.clone())
        {
            (Some(Task::UndoTurns(turns)), Task::UndoTurns(earlier)) => turns.extend(earlier),
            _ => legs.push(leg),
        }
    }
    legs
}

/// Gives each path to the innermost folder that holds it, and drops the folders that get none.
pub(crate) fn choose_paths(mut legs: Vec<Leg>, home: &Path, paths: Option<&[PathBuf]>) -> Vec<Leg> {
    let Some(paths) = paths else { return legs };
    if legs.iter().all(|leg| leg.folder == home) || paths.is_empty() {
        legs.iter_mut().for_each(|leg| leg.paths = Some(paths.to_vec()));
        return legs;
    }
    for given in paths {
        let path = home.join(given);
        let real = path
            .parent()
            .zip(path.file_name())
            .and_then(|(folder, name)| Some(crate::workspace::canonical(folder).ok()?.join(name)));
        let path = real.unwrap_or(path);
        let holder = legs
            .iter()
            .positions(|leg| path.starts_with(&leg.folder))
            .max_by_key(|&at| legs[at].folder.as_os_str().len());
        let is_held = holder.is_some() || legs.iter().any(|leg| leg.folder.starts_with(&path));
        for (at, leg) in legs.iter_mut().enumerate() {
            // A path that no folder holds goes to the first, whose error names it.
            if Some(at) == holder || (at == 0 && !is_held) {
                leg.paths.get_or_insert_default().push(path.clone());
            } else if leg.folder.starts_with(&path) {
                leg.paths.get_or_insert_default().push(leg.folder.clone());
            }
        }
    }
    legs.retain(|leg| leg.paths.is_some());
    legs
}

impl Leg {
    fn run(self, ledger: &mut Ledger, options: RedoOptions) -> Result<Restore> {
        let (RedoOptions { preview, conflicts, expect }, paths) = (options.clone(), self.paths);
        match self.task {
            Task::UndoTurns(turns) => ledger.undo_turns(&turns, &UndoOptions { paths, preview, conflicts, expect }),
            Task::Rollback { target, include_git } => {
                restore::rollback(ledger.session, &target, &RollbackOptions { paths, preview, include_git, expect })
            }
            Task::Redo(key, value) => restore::redo(ledger.session, &|safety| has_label(safety, key, &value), &options),
        }
    }
}

impl Folders {
    /// Carries out the legs in order. `turns` are those that they undo. With `is_by_chat`, the caller tells the chat.
    pub fn restore(
        &self,
        legs: Vec<Leg>,
        turns: &[WholeTurn],
        options: &RedoOptions,
        is_by_chat: bool,
    ) -> Result<Restores> {
        let turns = turns.iter().map(|turn| (turn.id(), turn.record.number)).collect_vec();
        let undid = (!turns.is_empty()).then(|| turns.iter().map(|(id, _)| id).join(","));
        let plans = match &legs[..] {
            [] => return Err(Error::NothingToUndo),
            [leg] if options.preview || leg.folder == self.home.path() => {
                return self
                    .run(leg, options.clone(), &[], undid, None)
                    .map(|restore| Restores::single(&leg.folder, restore));
            }
            _ => self.preview(&legs, options)?,
        };
        if options.preview {
            return Ok(plans);
        }
        let is_redo = matches!(legs[0].task, Task::Redo(..));
        let joint = self.begin(&legs, Running { process: Process::with_id(std::process::id()), turns, is_redo })?;
        let mut done = Vec::new();
        for (leg, (_, planned)) in legs.iter().zip(&plans.each) {
            let is_bound = options.expect.is_some() && !planned.plan.is_empty();
            let options = RedoOptions { expect: is_bound.then(|| planned.plan.clone()), ..options.clone() };
            match self.run(leg, options, &done, undid.clone(), Some(joint.clone())) {
                Ok(restore) => done.push((leg.folder.clone(), restore)),
                Err(error) => return Err(self.take_back(&legs[..=done.len()], joint, is_redo, error)),
            }
        }
        let done = Restores { each: done, plan: plans.plan };
        let restored = done.flatten(None).changes.into_iter().filter(|_| !is_by_chat);
        let restored = restored.map(|change| change.path.repository().unwrap_or(change.path).to_string()).unique();
        self.finish(joint, restored.take(MAX_NEWS).collect())?;
        Ok(done)
    }

    /// `earlier` is what the legs before it do.
    fn run(
        &self,
        leg: &Leg,
        options: RedoOptions,
        earlier: &[(PathBuf, Restore)],
        undid: Option<String>,
        joint: Option<JointRestore>,
    ) -> Result<Restore> {
        let (owned, is_home) = (leg.clone(), leg.folder == self.home.path());
        let removed = earlier.iter().flat_map(|(folder, restore)| {
            let links = restore
                .changes
                .iter()
                .filter(|change| change.kind == ChangeKind::Removed && change.path.name() == b".git");
            links.map(|change| folder.join(change.path.as_path()))
        });
        let leaving = removed.collect();
        let outcome = self.visit(&leg.folder, &leg.key, move |ledger| {
            ledger.session.leaving = leaving;
            ledger.session.labels.metadata.extend(undid.map(|id| (UNDID.to_owned(), id.into())));
            if let Some(joint) = joint {
                ledger.session.labels.metadata.insert(JOINT.to_owned(), joint.id.clone().into());
                // The note goes into the safety snapshot's commit.
                if !is_home {
                    JointRestore { running: None, ..joint }.store(ledger.session.catalog)?;
                }
            }
            owned.run(ledger, options)
        });
        match outcome {
            Err(Error::Conflict(conflict)) => {
                let paths = conflict.paths.iter().map(|path| self.shown(&leg.folder, path)).collect();
                Err(Error::Conflict(Conflict { paths, ..conflict }))
            }
            outcome => outcome?.ok_or_else(|| Error::NoSuchFolder { path: leg.folder.clone() }),
        }
    }

    /// Where two stores hold one path, the later leg's plan is left empty: it is known only once the earlier is done.
    fn preview(&self, legs: &[Leg], options: &RedoOptions) -> Result<Restores> {
        let (mut each, mut restored, mut all) =
            (Vec::new(), HashSet::new(), Conflict { paths: Vec::new(), snapshots: Vec::new() });
        for leg in legs {
            let preview =
                |conflicts| self.run(leg, RedoOptions { preview: true, conflicts, expect: None }, &each, None, None);
            let mut restore = match preview(options.conflicts) {
                Err(Error::Conflict(mut conflict)) => {
                    conflict.paths.retain(|path| !restored.contains(path));
                    all.paths.append(&mut conflict.paths);
                    all.snapshots.append(&mut conflict.snapshots);
                    Restore { conflicts: Vec::new(), ..preview(OnConflict::Overwrite)? }
                }
                restore => restore?,
            };
            let paths =
                restore.changes.iter().flat_map(Change::ends).map(|path| self.shown(&leg.folder, path)).collect_vec();
            if paths.iter().any(|path| restored.contains(path)) {
                restore.plan.clear();
            }
            restored.extend(paths);
            each.push((leg.folder.clone(), restore));
        }
        match (Restores::of(each), &options.expect) {
            _ if !all.paths.is_empty() => Err(Error::Conflict(all)),
            (plans, Some(expected)) if !expected.trim().eq_ignore_ascii_case(&plans.plan) => {
                Err(Error::StalePlan { expected: expected.clone() })
            }
            (plans, _) => Ok(plans),
        }
    }

    fn begin(&self, legs: &[Leg], running: Running) -> Result<JointRestore> {
        let folders = legs.iter().map(|leg| leg.folder.clone().into()).collect();
        self.at_home(move |ledger| {
            let (id, chat) = (format!("{:016x}", crate::store::random()), ledger.chat_key().to_owned());
            journal::tidy(ledger.session.catalog, &chat)?;
            ledger.update_news(|news| news.running = Some(running.clone()))?;
            let joint = JointRestore { id, at: ledger.now(), chat, folders, running: Some(running) };
            joint.store(ledger.session.catalog)?;
            ledger.session.catalog.store.commit(Durability::Synced).map(|()| joint)
        })
    }

    fn finish(&self, joint: JointRestore, mut restored: Vec<String>) -> Result<()> {
        self.at_home(move |ledger| {
            ledger.update_news(|news| {
                news.running = None;
                news.restored.append(&mut restored);
                news.restored.drain(..news.restored.len().saturating_sub(MAX_NEWS));
            })?;
            JointRestore { running: None, ..joint }.store(ledger.session.catalog)
        })
    }

    /// The last of `legs` has failed with `error`, perhaps halfway. Returns the error to report.
    fn take_back(&self, legs: &[Leg], joint: JointRestore, is_redo: bool, error: Error) -> Error {
        let folder = legs.last().map(|leg| leg.folder.display().to_string()).unwrap_or_default();
        let take_back = |leg: &Leg| {
            let redo = Leg { task: Task::Redo(JOINT, joint.id.clone()), ..leg.clone() };
            // The restore that failed may have changed nothing.
            matches!(
                self.run(&redo, RedoOptions::default(), &[], None, Some(joint.clone())),
                Ok(_) | Err(Error::NothingToRedo)
            )
        };
        let is_clean =
            if is_redo { legs.len() == 1 } else { legs.iter().rev().filter(|leg| !take_back(leg)).count() == 0 };
        let _ = self.finish(joint, Vec::new());
        match error {
            _ if !is_clean => error.within(format!(
                "the restore stopped at {folder}, and other folders have changed; ask again to finish it"
            )),
            Error::RestoreFailed { causes, .. } => {
                Error::RestoreFailed { causes, unfinished: is_redo }.within(format!("in {folder}"))
            }
            other => other,
        }
    }

    /// The legs that take back the restores with this label, in those of the folders that have one.
    pub(super) fn redo_legs(
        &self,
        folders: impl Iterator<Item = PathBuf>,
        key: &'static str,
        value: &str,
    ) -> Result<Vec<Leg>> {
        self.dated_redo_legs(folders, key, value).map(|(_, legs)| legs)
    }

    /// The same, with the time of the latest of those restores.
    fn dated_redo_legs(
        &self,
        folders: impl Iterator<Item = PathBuf>,
        key: &'static str,
        value: &str,
    ) -> Result<(Option<jiff::Timestamp>, Vec<Leg>)> {
        let (mut latest, mut legs, visitor) = (None, Vec::new(), self.setting.as_visitor(self.home.path()).key);
        for folder in folders {
            let wanted = value.to_owned();
            let made_at = self.visit(&folder, &visitor, move |ledger| {
                match restore::latest_standing_restore(ledger.session, &|safety| has_label(safety, key, &wanted)) {
                    Err(Error::NothingToRedo) => Ok(None),
                    found => found.map(|(safety, _)| Some(safety.created_at)),
                }
            })?;
            let leg = Leg { folder, key: visitor.clone(), task: Task::Redo(key, value.to_owned()), paths: None };
            legs.extend(made_at.flatten().map(|_| leg));
            latest = latest.max(made_at.flatten());
        }
        Ok((latest, legs))
    }

    /// Takes back the latest undo that any of `turns` has had, and so of all that were undone with it.
    pub fn redo_turns(&self, turns: &[WholeTurn], options: &RedoOptions, is_by_chat: bool) -> Result<Restores> {
        let folders =
            turns.iter().rev().flat_map(|turn| &turn.shares).map(|(folder, _)| folder.clone()).unique().collect_vec();
        let undos = turns.iter().map(|turn| self.dated_redo_legs(folders.iter().cloned(), UNDID, &turn.id()));
        match undos.process_results(|undos| undos.max_by_key(|(at, _)| *at))? {
            Some((Some(_), legs)) => self.restore(legs, &[], options, is_by_chat),
            _ => Err(Error::NothingToRedo),
        }
    }

    /// Takes back the latest restore that was made for this chat, or for none.
    pub fn redo(&self, options: &RedoOptions, is_by_chat: bool) -> Result<Restores> {
        let (key, owned) = (self.setting.key.clone(), options.clone());
        if let Some((_, legs)) = self.joint_redo(Some(&key))? {
            return self.restore(legs, &[], options, is_by_chat);
        }
        let is_meant = move |safety: &Entry| restorer(safety).is_none_or(|chat| chat == key);
        let restore = self.at_home(move |ledger| restore::redo(ledger.session, &is_meant, &owned))?;
        Ok(Restores::single(self.home.path(), restore))
    }

    /// If the restore that `redo` would take back spans folders, its chat and the legs for that. With `chat`, other
    /// chats' restores are passed over.
    pub fn joint_redo(&self, chat: Option<&str>) -> Result<Option<(String, Vec<Leg>)>> {
        let owned = chat.map(str::to_owned);
        let (own, joints) = self.at_home(move |ledger| {
            let is_meant = |safety: &Entry| owned.is_none() || restorer(safety).is_none_or(|key| Some(key) == owned);
            let own = restore::latest_standing_restore(ledger.session, &is_meant).ok().map(|(safety, _)| safety);
            Ok((own, journal::all(ledger.session.catalog)?))
        })?;
        for joint in joints.into_iter().rev().filter(|joint| chat.is_none_or(|chat| chat == joint.chat)) {
            if own
                .as_ref()
                .is_some_and(|safety| safety.created_at > joint.at && label(safety, JOINT).as_ref() != Some(&joint.id))
            {
                break;
            }
            let legs = self.redo_legs(joint.folders.iter().rev().map(PathBuf::from), JOINT, &joint.id)?;
            if !legs.is_empty() {
                return Ok(Some((joint.chat, legs)));
            }
        }
        Ok(None)
    }
}
