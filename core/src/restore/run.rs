//! Runs a restore: saves the present state with the plan, applies the plan, and records that it is done.

use std::collections::HashSet;

use super::Kept;
use super::apply::{Apply, Outcome};
use super::goal::{Action, Goal};
use super::open_databases::{OpenDatabase, put_back};
use super::plan::plan;
use super::resolve::{Resolved, Resolver, changed_repositories, plan_token};
use super::resume::{clear_staging, without_steps_done};
use super::root::NewRoot;
use super::survey::survey;
use super::unlock::Unlocked;
use crate::api::error::{Error, ErrorCode, Result};
use crate::api::{Reason, Restore, Skipped};
use crate::diff::Contents;
use crate::path::RelPath;
use crate::progress::Phase;
use crate::scan::{STAGING_PREFIX, Site};
use crate::store::{Blob, Durability};
use crate::sys::Writers;
use crate::tree::{Edits, Forest, Node, Selection, differences, pair_renames};
use crate::workspace::{
    Captured, Catalog, Entry, GitRewind, Kind, LockedWorkspace, PendingRestore, RestoreKind, RestoreRecord, Save,
    checkpoint,
};

pub(super) fn run(session: &mut LockedWorkspace<'_>, goal: &Goal) -> Result<Restore> {
    if session.place.is_loose() {
        session.focus = goal.focus(&Forest::dry(&session.catalog.store))?;
    }
    let (unlocked, earlier) = (Unlocked::new(&session.place.root), session.catalog.pending_restore()?);
    if let Some(earlier) = earlier.as_ref().filter(|_| !goal.preview) {
        clear_staging(session, earlier);
    }
    let earlier = earlier.filter(|earlier| earlier.request == goal.key());
    let mut run = Run { session, goal, earlier, unlocked, writers: Writers::default() };
    if goal.preview { run.preview() } else { run.restore() }
}

struct Run<'s, 'a> {
    session: &'s mut LockedWorkspace<'a>,
    goal: &'s Goal,
    /// An attempt at this same restore that stopped halfway.
    earlier: Option<PendingRestore>,
    unlocked: Unlocked,
    writers: Writers,
}

/// What the restore will make of the workspace.
struct Planned {
    resolved: Resolved,
    /// The workspace with the modes that it really has.
    live: Node,
    /// The earlier attempt, if nothing but its own steps has happened since it began. It is then finished.
    resumed: Option<PendingRestore>,
    token: String,
}

impl<'a> Run<'_, 'a> {
    fn preview(&mut self) -> Result<Restore> {
        let site = self.session.site()?;
        site.iter().try_for_each(|site| survey(self.session, site, self.goal, &mut self.unlocked))?;
        let (forest, head) =
            (Forest::dry(&self.session.catalog.store), self.session.catalog.head()?.map(|head| head.tree));
        let scanned = match &site {
            Some(site) => self.session.scanner.capture(site, &forest, head)?,
            None => forest.emptied(head.ok_or(Error::NothingToUndo)?)?,
        };
        let planned = self.plan(&Contents::new(&forest, site.as_ref()), scanned)?;
        Ok(self.report(planned.resolved, planned.token, None))
    }

    fn restore(&mut self) -> Result<Restore> {
        let root = &self.session.place.root;
        let new_root = if self.session.site()?.is_none() { NewRoot::create(root)? } else { NewRoot::default() };
        let begun = self.session.existing_site().and_then(|site| {
            let (captured, planned) = self.prepare(&site)?;
            let scanned = captured.tree;
            let pending = self.record_plan(captured, &planned)?;
            Ok((site, scanned, planned, pending))
        });
        let (site, scanned, Planned { mut resolved, resumed, token, .. }, mut pending) = begun.inspect_err(|_| {
            self.session.catalog.store.discard_objects();
            new_root.take_back();
        })?;
        let mut outcome = self.apply(&site, scanned, &resolved, &pending)?;
        if outcome.failures.is_empty() || outcome.touched {
            for database in &resolved.open_databases {
                match self.put_back(&site, database, &mut pending) {
                    Ok(kept) => outcome.kept.extend(kept.map(|reason| (database.path.clone(), reason))),
                    Err(error) => outcome.failures.push(error),
                }
            }
        }
        if !outcome.touched {
            new_root.take_back();
        }
        if !outcome.failures.is_empty() {
            return Err(self.failure(outcome, &pending, resumed.is_some()));
        }
        if resumed.is_some() {
            resolved.deltas = differences(
                &Forest::new(&self.session.catalog.store),
                Some(pending.from),
                pending.to,
                &Selection::All,
            )?;
        }
        set_aside(&mut resolved, outcome.kept);
        let context = "the files were restored, but that could not be recorded, so ask again afterwards";
        self.record_result(&pending, resolved.is_held_back).map_err(|error| error.within(context))?;
        Ok(self.report(resolved, token, Some(pending.safety.1)))
    }

    /// Leaves the workspace's tree in the store's batch.
    fn prepare(&mut self, site: &Site<'_>) -> Result<(Captured, Planned)> {
        survey(self.session, site, self.goal, &mut self.unlocked)?;
        let head = self.session.catalog.head()?;
        let attempt = |run: &mut Self, check_all| {
            let captured = checkpoint::capture(run.session, site, head.as_ref(), check_all)?;
            let forest = Forest::new(&run.session.catalog.store);
            let planned = run.plan(&Contents::new(&forest, Some(site)), captured.tree)?;
            check_intact(&forest, site, &planned.resolved)?;
            Ok::<_, Error>((captured, planned))
        };
        let is_suspect = self.session.catalog.summary()?.suspect;
        match attempt(self, is_suspect) {
            // The damage may be to copies of files that are still in the workspace.
            Err(error) if error.code() == ErrorCode::Corrupt && !is_suspect => attempt(self, true),
            prepared => prepared,
        }
    }

    fn plan(&self, contents: &Contents<'_>, scanned: Node) -> Result<Planned> {
        let (forest, session, goal) = (contents.forest, &*self.session, self.goal);
        let live = self.unlocked.with_real_modes(forest, scanned)?;
        let start = self.earlier.as_ref().map_or(Ok(live), |earlier| without_steps_done(forest, earlier, live))?;
        let omitted = if contents.site.is_some() { session.scanner.left_out() } else { Vec::new() };
        let (writers, unlocked) = (&self.writers, &self.unlocked);
        let resolved =
            Resolver { session, contents, goal, writers, unlocked, live, omitted: &omitted }.resolve(start)?;
        let (mut resumed, mut token) = (None, plan_token(&resolved.deltas));
        if let Some(earlier) = &self.earlier
            && earlier.safety.0 == session.catalog.summary()?.last_seq
            && differences(forest, Some(earlier.from), start, &Selection::All)?.is_empty()
        {
            token = plan_token(&differences(forest, Some(earlier.from), resolved.wanted, &Selection::All)?);
            resumed = Some(earlier.clone());
        }
        match &goal.expect {
            Some(expected) if !expected.trim().eq_ignore_ascii_case(&token) => {
                Err(Error::StalePlan { expected: expected.clone() })
            }
            _ => Ok(Planned { resolved, live, resumed, token }),
        }
    }

    /// One commit holds the safety snapshot and the plan. Head moves only when the restore is done, so that asking
    /// again in the same words means the same thing.
    fn record_plan(&mut self, mut captured: Captured, planned: &Planned) -> Result<PendingRestore> {
        let (goal, wanted, forest) = (self.goal, planned.resolved.wanted, Forest::new(&self.session.catalog.store));
        if let Some(resumed) = &planned.resumed {
            let pending = PendingRestore { to: wanted, ..resumed.clone() };
            return amend(self.session.catalog, &pending).map(|()| pending);
        }
        let (verb, kind, includes_git) = match &goal.action {
            Action::Rollback { target, include_git, .. } => {
                let kind = if goal.paths.is_none() { RestoreKind::FullRollback } else { RestoreKind::Partial };
                ("rolling back to", kind, *include_git || target.git.all)
            }
            Action::Undo { .. } => ("undoing", RestoreKind::Partial, false),
            Action::Redo { .. } => ("redoing", RestoreKind::Redo, false),
        };
        if captured.tree != planned.live {
            captured.tree = planned.live;
            captured.deltas = differences(&forest, captured.base.map(|base| base.tree), planned.live, &Selection::All)?;
        }
        let save = self.automatic(Kind::Safety, "pre_rollback", format!("before {verb} {}", goal.target.1));
        let record = RestoreRecord { kind, target: goal.target.1.clone(), result: wanted, is_void: false };
        let git = GitRewind { all: includes_git, brought_back: changed_repositories(&forest, &planned.resolved)? };
        let mut safety = checkpoint::new_entry(self.session, save, self.session.catalog.head()?.as_ref(), captured)?;
        (safety.git, safety.extras.restore) = (git, Some(record));
        let pending = PendingRestore {
            request: goal.key(),
            target: goal.target.clone(),
            safety: (safety.seq, safety.id.clone()),
            from: safety.tree,
            to: wanted,
            unused: Vec::new(),
            staging_prefix: format!("{STAGING_PREFIX}{:016x}-", crate::store::random()),
        };
        self.session.catalog.commit_with(|catalog| {
            catalog.add_entry(&safety).and_then(|()| catalog.set_pending_restore(Some(&pending)))
        })?;
        Ok(pending)
    }

    /// Changes every file but the open databases.
    fn apply(
        &mut self,
        site: &Site<'_>,
        scanned: Node,
        resolved: &Resolved,
        pending: &PendingRestore,
    ) -> Result<Outcome> {
        let (forest, mut edits) = (Forest::dry(&self.session.catalog.store), Edits::default());
        resolved.open_databases.iter().for_each(|database| edits.set(&database.path, Some(database.saved)));
        let wanted = self.unlocked.with_lent_modes(&forest, edits.apply(&forest, resolved.wanted, None)?)?;
        let steps = plan(&forest, scanned, wanted)?;
        let apply =
            Apply::new(site, &forest, self.session.scanner, &self.writers, &resolved.deltas, &pending.staging_prefix);
        let outcome = apply.run(steps, wanted);
        if outcome.touched {
            self.unlocked.hand_over(&forest, resolved.wanted);
        }
        Ok(outcome)
    }

    /// A rollback takes in what the program has committed meanwhile. For an undo that is later work, which stays.
    fn put_back(
        &mut self,
        site: &Site<'_>,
        database: &OpenDatabase,
        pending: &mut PendingRestore,
    ) -> Result<Option<Reason>> {
        let (is_rollback, staged_name) =
            (matches!(self.goal.action, Action::Rollback { .. }), format!("{}database", pending.staging_prefix));
        let on_newer = |session: &mut LockedWorkspace<'a>, blob: Blob| {
            let Some(meta) = database.saved.meta().filter(|_| is_rollback) else { return Ok(false) };
            let mut edits = Edits::default();
            edits.set(&database.path, Some(Node::File(meta, blob)));
            pending.from = edits.apply(&Forest::new(&session.catalog.store), pending.from, None)?;
            amend(session.catalog, pending).map(|()| true)
        };
        site.progress.step();
        put_back(self.session, site, database, &staged_name, on_newer)
    }

    /// The error for paths that could not be written, which says where things stand.
    fn failure(&mut self, outcome: Outcome, pending: &PendingRestore, is_resumed: bool) -> Error {
        self.session.catalog.store.discard_objects();
        let unfinished = outcome.touched || is_resumed;
        if !unfinished {
            // Should this fail too, the restore shows as interrupted, and asking again finishes it.
            let _ = self
                .session
                .catalog
                .update_entry(pending.safety.0, void)
                .and_then(|()| self.session.catalog.set_pending_restore(None))
                .and_then(|()| self.session.catalog.store.commit(Durability::Unsynced));
        }
        Error::RestoreFailed { causes: outcome.failures, unfinished }
    }

    fn record_result(&mut self, pending: &PendingRestore, is_held_back: bool) -> Result<()> {
        let (target, mut undoes, mut reinstates) = (&pending.target.1, Vec::new(), None);
        let message = match (&self.goal.action, &self.goal.paths) {
            (Action::Rollback { .. }, None) => None,
            (Action::Rollback { .. }, Some(_)) => Some(format!("restored paths from {target}")),
            (Action::Undo { .. }, Some(_)) => Some(format!("undid {target} in chosen paths")),
            // It does not count as done, or asking again would take the one before it.
            (Action::Undo { .. }, None) if is_held_back => Some(format!("undid {target} in part")),
            (Action::Redo { .. }, _) if is_held_back => Some(format!("redid {target} in part")),
            (Action::Undo { undoes: entries, .. }, None) => {
                undoes.extend(entries.iter().map(Entry::span));
                Some(format!("undid {target}"))
            }
            (Action::Redo { safety, .. }, _) => {
                match safety.extras.restore.as_ref().map(|record| record.kind) {
                    Some(RestoreKind::FullRollback) => reinstates = Some(safety.seq),
                    _ => undoes.extend(
                        self.session
                            .catalog
                            .entry_at(safety.seq + 1)?
                            .filter(|next| next.kind == Kind::Restored)
                            .map(|result| result.span()),
                    ),
                }
                self.session.catalog.update_entry(safety.seq, |stored| {
                    stored.extras.clone_from(&safety.extras);
                    void(stored);
                })?;
                Some(format!("redid {target}"))
            }
        };
        let mut head = pending.target.0;
        if let Some(message) = message {
            // From the plan, and not from a new scan: what others write meanwhile is not this restore's doing.
            let safety = self.session.catalog.entry_at(pending.safety.0)?;
            let skipped =
                safety.as_ref().map(|safety| self.session.catalog.omitted(safety)).transpose()?.unwrap_or_default();
            let deltas = differences(
                &Forest::new(&self.session.catalog.store),
                Some(pending.from),
                pending.to,
                &Selection::All,
            )?;
            let result = Captured {
                hidden: Vec::new(),
                tree: pending.to,
                base: safety.as_ref().map(Entry::as_base),
                deltas,
                skipped,
            };
            let save = self.automatic(Kind::Restored, "post_rollback", message);
            let mut entry = checkpoint::new_entry(self.session, save, safety.as_ref(), result)?;
            (entry.undoes, entry.extras.reinstates) = (undoes, reinstates);
            self.session.catalog.add_entry(&entry)?;
            head = entry.seq;
        }
        self.session.catalog.set_pending_restore(None)?;
        self.session
            .catalog
            .update_summary(|summary| (summary.head, summary.last_target) = (Some(head), Some(pending.target.0)))?;
        self.session.catalog.store.commit(Durability::Synced)
    }

    fn automatic(&self, kind: Kind, event: &str, message: String) -> Save {
        let mut metadata = self.session.labels.metadata.clone();
        metadata.insert("event".into(), event.into());
        Save { kind, message: Some(message), metadata: Some(metadata), ..Save::default() }
    }

    fn report(&self, resolved: Resolved, plan: String, safety: Option<String>) -> Restore {
        Restore {
            target: self.goal.target.1.clone(),
            changes: pair_renames(resolved.deltas).into_iter().map(Into::into).collect(),
            kept: resolved.kept.into_iter().map(|(path, reason)| Skipped { path, reason }).collect(),
            merged: resolved.merged.into_iter().collect(),
            lost: resolved.lost.into_iter().map(|(path, reason)| Skipped { path, reason: reason.into() }).collect(),
            conflicts: resolved.conflicts.into_iter().collect(),
            plan,
            safety,
        }
    }
}

/// Commits a changed plan, with its safety snapshot brought into line.
fn amend(catalog: &mut Catalog, pending: &PendingRestore) -> Result<()> {
    catalog.commit_with(|catalog| {
        catalog.update_entry(pending.safety.0, |safety| {
            (safety.tree, safety.extras.changed_paths) = (pending.from, None);
            safety.extras.restore.iter_mut().for_each(|record| record.result = pending.to);
        })?;
        catalog.set_pending_restore(Some(pending))
    })
}

/// Makes `redo` pass over the restore that this safety snapshot was taken for.
fn void(safety: &mut Entry) {
    safety.extras.restore.iter_mut().for_each(|record| record.is_void = true);
}

/// Moves the paths that turned out to be changed, mounted or in use from the changes to what was kept.
fn set_aside(resolved: &mut Resolved, mut kept: Kept) {
    if kept.is_empty() {
        return;
    }
    let holders: HashSet<RelPath> = kept.keys().flat_map(RelPath::ancestors).collect();
    let is_kept = |path: &RelPath| path.ancestors().any(|path| kept.contains_key(&path));
    resolved.deltas.retain(|delta| !(is_kept(&delta.path) || (delta.new.is_none() && holders.contains(&delta.path))));
    resolved.merged.retain(|path| !is_kept(path));
    resolved.is_held_back |=
        kept.iter().any(|(path, reason)| *reason != Reason::InUse && !super::derived::is_log(path));
    resolved.kept.append(&mut kept);
}

/// Fails unless the store holds, intact, all that the restore will write and all that it will destroy.
fn check_intact(forest: &Forest<'_>, site: &Site<'_>, resolved: &Resolved) -> Result<()> {
    let sides = resolved
        .deltas
        .iter()
        .flat_map(|delta| [delta.old, delta.new].map(|node| Some((&delta.path, node?.content()?))));
    let mut needed: Vec<(&RelPath, Blob, bool)> = sides.flatten().map(|(path, blob)| (path, blob, false)).collect();
    site.progress.begin(Phase::Checking, needed.iter().fold(0, |sum, (_, blob, _)| sum.saturating_add(blob.len)));
    let parallel = needed.len() > 64;
    site.pool.each(&mut needed, parallel, |(_, blob, is_intact)| {
        *is_intact = forest.store.holds(*blob)?;
        site.progress.advance(blob.len)
    })?;
    let paths: Vec<RelPath> = needed.iter().filter(|needed| !needed.2).map(|needed| needed.0.clone()).collect();
    if paths.is_empty() { Ok(()) } else { Err(Error::DamagedFiles { paths }) }
}
