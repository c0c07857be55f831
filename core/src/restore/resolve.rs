//! What a goal comes to for the workspace as it is: the tree to make, and all that there is to say of it. Changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;

use super::databases::{fold_side_files, with_side_files};
use super::derived::looks_like_log;
use super::goal::{Action, Goal, TreeChange};
use super::in_use::{Usage, find_in_use, parts_to_keep};
use super::open_databases::{self, Comparison, OpenDatabase};
use super::protect::{Protection, mounts_in_the_way, rules_of};
use super::reverse::{Reversal, Sides, lost_by};
use super::settle::{Findings, Settlement};
use super::unlock::Unlocked;
use super::{GIT, Kept, git};
use crate::api::OnConflict;
use crate::api::Reason;
use crate::api::error::{Conflict, Error, Result, State};
use crate::diff::Contents;
use crate::path::RelPath;
use crate::scan::{Site, open_below};
use crate::sys::{Writers, list_names};
use crate::tree::{Delta, Edits, Forest, Node, Omission, Omitted, Selection, differences, graft};
use crate::workspace::{Entry, Lineage, LockedWorkspace};

/// A left-out folder with no more files than this is named by its files.
const FEW_FILES: usize = 16;
/// How many later snapshots are searched for those that changed a conflict's paths, and for how many of the paths.
const LATER_SNAPSHOTS: usize = 1_000;
const TRACED_PATHS: usize = 50;

pub(super) struct Resolved {
    pub wanted: Node,
    /// From the live tree to `wanted`.
    pub deltas: Vec<Delta>,
    /// Those of the changed files that go back through SQLite.
    pub open_databases: Vec<OpenDatabase>,
    pub kept: Kept,
    pub merged: BTreeSet<RelPath>,
    pub lost: BTreeMap<RelPath, Omission>,
    pub conflicts: BTreeSet<RelPath>,
    /// An old version is held back by something that may pass, such as a running program.
    pub is_held_back: bool,
}

pub(super) struct Resolver<'a> {
    pub session: &'a LockedWorkspace<'a>,
    pub contents: &'a Contents<'a>,
    pub goal: &'a Goal,
    pub writers: &'a Writers,
    pub unlocked: &'a Unlocked,
    pub live: Node,
    /// What `live` leaves out.
    pub omitted: &'a [Omitted],
}

impl Resolver<'_> {
    /// An undo is planned from `start`, which is `live` less what an earlier attempt at it has already done.
    pub fn resolve(&self, start: Node) -> Result<Resolved> {
        let (mut findings, mut lost) = (Findings::default(), BTreeMap::new());
        let asked = match &self.goal.action {
            Action::Rollback { target, .. } => self.rolled_back(target)?,
            Action::Undo { conflicts, .. } | Action::Redo { conflicts, .. } => {
                self.reversed(start, *conflicts, &mut findings, &mut lost)?
            }
        };
        let mut resolved = self.protected(asked)?;
        git::check_locks(self.forest(), resolved.wanted, &resolved.deltas)?;
        let Findings { mut kept, merged, conflicts, .. } = findings;
        resolved.kept.append(&mut kept);
        (resolved.merged, resolved.conflicts, resolved.lost) = (merged, conflicts, lost);
        resolved.merged.retain(|path| !path.ancestors().any(|path| resolved.kept.contains_key(&path)));
        if let Action::Rollback { target, omitted, .. } = &self.goal.action {
            self.name_left_out(target, omitted, &mut resolved)?;
        }
        // Only what exists can have been left alone.
        for (path, reason) in std::mem::take(&mut resolved.kept) {
            if git::is_inside_repository(&path) || self.forest().lookup(self.live, &path)?.is_some() {
                resolved.kept.insert(path, reason);
            }
        }
        Ok(resolved)
    }

    fn forest(&self) -> &Forest<'_> {
        self.contents.forest
    }

    fn fold_side_files(&self, tree: Node, other: Node) -> Result<Node> {
        fold_side_files(self.contents, tree, other, &std::env::temp_dir())
    }

    fn rolled_back(&self, target: &Entry) -> Result<Node> {
        let forest = self.forest();
        for path in self.goal.paths.iter().flatten() {
            match (forest.lookup(target.tree, path)?, forest.lookup(self.live, path)?) {
                (Some(Node::LeftOut(reason)), None) => {
                    return Err(Error::LeftOut {
                        snapshot: target.id.clone(),
                        path: path.clone(),
                        reason: reason.into(),
                    });
                }
                (None, None) => {
                    let old = State::Snapshot(target.id.clone());
                    return Err(Error::NoSuchPath { path: path.clone(), old, new: State::Workspace });
                }
                _ => {}
            }
        }
        let paths = self
            .goal
            .paths
            .as_deref()
            .map(|paths| with_side_files(forest, &[target.tree, self.live], paths))
            .transpose()?;
        let tree = self.fold_side_files(target.tree, self.live)?;
        Ok(graft(forest, Some(self.live), Some(tree), &Selection::of(paths.as_deref()))?.unwrap_or(self.live))
    }

    fn reversed(
        &self,
        start: Node,
        on_conflict: OnConflict,
        findings: &mut Findings,
        lost: &mut BTreeMap<RelPath, Omission>,
    ) -> Result<Node> {
        let (forest, mut paths, mut tree) = (self.forest(), self.chosen_paths()?, start);
        let selection = Selection::of(paths.as_deref());
        for change in self.goal.changes() {
            lost.extend(
                lost_by(self.contents, change.before, change.after)?.into_iter().map(|each| (each.path, each.reason)),
            );
            tree = self.reverse_one(change, tree, &selection, on_conflict, findings)?;
        }
        paths.iter_mut().for_each(|paths| paths.append(&mut findings.followed));
        findings.kept.retain(|path, _| selection.touches(path));
        findings.conflicts.retain(|path| selection.touches(path));
        lost.retain(|path, _| selection.touches(path));
        if on_conflict == OnConflict::Fail && !findings.conflicts.is_empty() {
            let paths = Vec::from_iter(std::mem::take(&mut findings.conflicts));
            return Err(Error::Conflict(Conflict { snapshots: self.later_snapshots(&paths)?, paths }));
        }
        Ok(graft(forest, Some(start), Some(tree), &Selection::of(paths.as_deref()))?.unwrap_or(start))
    }

    fn reverse_one(
        &self,
        change: &TreeChange,
        live: Node,
        selection: &Selection,
        on_conflict: OnConflict,
        findings: &mut Findings,
    ) -> Result<Node> {
        let mut reversal = Reversal::new(self.contents, matches!(self.goal.action, Action::Redo { .. }));
        // Unlocking a file moves its change time.
        let is_newer = |path: &RelPath| {
            let stamp = self.session.scanner.stamp(path);
            let time = stamp.map(|stamp| if self.unlocked.contains(path) { stamp.mtime } else { stamp.ctime });
            time.is_none_or(|time| i128::from(time) > change.at.as_nanosecond())
        };
        let before = self.fold_side_files(change.before, change.after)?;
        let after = self.fold_side_files(change.after, change.before)?;
        let after = reversal.reveal([before, after, live], &is_newer)?;
        let sides = Sides { before: Some(before), after: Some(after), live: Some(live) };
        let reversed = reversal.reverse(&RelPath::default(), sides)?.unwrap_or(live);

        let Reversal { mut clashes, mut kept, pinned, .. } = reversal;
        let mut edits = Edits::default();
        for folder in &pinned {
            if self.forest().lookup(before, folder)?.is_none() {
                clashes.retain(|clash| !clash.path.is_within(folder));
                kept.retain(|path, _| !path.is_within(folder));
                kept.insert(folder.clone(), Reason::NewWork);
                edits.set(folder, self.forest().lookup(live, folder)?);
            }
        }
        findings.kept.append(&mut kept);
        clashes.retain(|clash| selection.touches(&clash.path));
        if matches!(self.goal.action, Action::Redo { .. }) {
            git::keep_objects(self.forest(), live, reversed, &mut edits)?;
        }
        let reversed = edits.apply(self.forest(), reversed, Some(live))?;
        Settlement::new(self.contents, self.writers, on_conflict, [before, after, live], findings)
            .settle(reversed, &clashes)
    }

    /// The paths to undo, with what cannot be parted from them.
    fn chosen_paths(&self) -> Result<Option<Vec<RelPath>>> {
        let Some(paths) = &self.goal.paths else { return Ok(None) };
        let mut trees: Vec<Node> =
            self.goal.changes().iter().flat_map(|change| [change.before, change.after]).collect();
        for path in paths {
            let found: Vec<_> = trees.iter().map(|tree| self.forest().lookup(*tree, path)).collect::<Result<_>>()?;
            if found.iter().all(Option::is_none) {
                let id = &self.goal.target.1;
                let (old, new) = (State::BeforeSnapshot(id.clone()), State::Snapshot(id.clone()));
                return Err(Error::NoSuchPath { path: path.clone(), old, new });
            }
        }
        trees.push(self.live);
        let mut all = with_side_files(self.forest(), &trees, paths)?;
        all.extend(paths.iter().filter_map(|path| Some(path.repository()?.join(b"objects"))));
        Ok(Some(all))
    }

    fn later_snapshots(&self, paths: &[RelPath]) -> Result<Vec<String>> {
        let (mut ids, oldest) = (Vec::new(), self.goal.target.0);
        for found in Lineage::of(self.session.catalog)?.take(LATER_SNAPSHOTS) {
            let (entry, is_undone) = found?;
            if entry.seq <= oldest {
                break;
            }
            for path in paths.iter().take(TRACED_PATHS).filter(|_| !is_undone) {
                if self.forest().below(entry.base.map(|base| base.tree), path)?
                    != self.forest().lookup(entry.tree, path)?
                {
                    ids.insert(0, entry.id);
                    break;
                }
            }
        }
        Ok(ids)
    }

    /// `asked`, with whatever must stay as it is put back into it.
    fn protected(&self, asked: Node) -> Result<Resolved> {
        let (forest, live) = (self.forest(), self.live);
        let rollback = if let Action::Rollback { target, include_git, .. } = &self.goal.action {
            Some((target, *include_git))
        } else {
            None
        };
        let target_rules = rollback.map(|(target, _)| rules_of(forest, target.tree)).transpose()?.flatten();
        let restored = rollback.and_then(|(target, _)| Some(target.extras.restore.as_ref()?.result));
        // An undo has decided for itself what becomes of each repository.
        let may_rewind = |repository: Node| {
            rollback.is_none_or(|(target, include_git)| {
                include_git || target.git.all || target.git.brought_back.contains(&repository)
            })
        };
        let protect = |held: Kept| -> Result<Resolved> {
            let mut protection = Protection {
                forest,
                target_rules: target_rules.as_ref(),
                restored,
                may_rewind: &may_rewind,
                kept: held,
            };
            let wanted = protection.protect(&RelPath::default(), Some(live), Some(asked))?.unwrap_or(live);
            Ok(Resolved {
                wanted,
                deltas: differences(forest, Some(live), wanted, &Selection::All)?,
                open_databases: Vec::new(),
                kept: protection.kept,
                merged: BTreeSet::new(),
                lost: BTreeMap::new(),
                conflicts: BTreeSet::new(),
                is_held_back: false,
            })
        };
        let Some(site) = self.contents.site else { return protect(Kept::new()) };
        let mounted = mounts_in_the_way(forest, site, live, asked)?;
        let unhindered = protect(mounted.clone())?;
        let InUse { mut held, mut open_databases, unchanged, is_held_back } = self.in_use(site, &unhindered.deltas)?;
        let omitted = self.omitted.iter().map(|each| (each.path.clone(), each.reason.into()));
        let all_held: Kept = omitted.chain(unhindered.kept.clone()).chain(held.clone()).collect();
        held.append(&mut parts_to_keep(site, &unhindered.deltas, &all_held));
        let is_held_back = is_held_back || !mounted.is_empty();
        if held.is_empty() && unchanged.is_empty() {
            return Ok(Resolved { open_databases, is_held_back, ..unhindered });
        }
        open_databases.retain(|database| !database.path.ancestors().any(|path| held.contains_key(&path)));
        let silently = unchanged.iter().map(|path| (path.clone(), Reason::DatabaseInUse));
        let mut resolved = protect(held.into_iter().chain(mounted).chain(silently).collect())?;
        resolved.kept.retain(|path, _| !unchanged.contains(path));
        Ok(Resolved { open_databases, is_held_back, ..resolved })
    }

    fn in_use(&self, site: &Site<'_>, deltas: &[Delta]) -> Result<InUse> {
        let mut found = InUse::default();
        for (path, usage) in find_in_use(site, self.writers, deltas)? {
            let delta = deltas.iter().find(|delta| delta.path == path);
            let (saved, wanted) = delta.map_or((None, None), |delta| (delta.old, delta.new));
            let comparison = match usage {
                Usage::OpenDatabase => open_databases::compare(self.contents, &path, saved, wanted)?,
                _ => Comparison::NotDatabases,
            };
            match (comparison, saved.zip(wanted)) {
                (Comparison::Same, _) => found.unchanged.push(path),
                (Comparison::Different, Some((saved, wanted)))
                    if open_databases::may_write(&self.session.place.options, &site.path.join(path.as_path())) =>
                {
                    found.open_databases.push(OpenDatabase { path, saved, wanted });
                }
                _ => {
                    found.is_held_back |= wanted.is_some() && !looks_like_log(&path);
                    let reason = match usage {
                        Usage::OpenInHost => Reason::OpenInHost,
                        Usage::OpenDatabase => Reason::DatabaseInUse,
                        Usage::OpenForWriting | Usage::Free => Reason::InUse,
                    };
                    found.held.insert(path, reason);
                }
            }
        }
        Ok(found)
    }

    /// A rollback names all that is left out, now or in its target, so that nobody takes it for restored.
    fn name_left_out(&self, target: &Entry, omitted_then: &[Omitted], resolved: &mut Resolved) -> Result<()> {
        let (forest, selection) = (self.forest(), self.goal.selection());
        for Omitted { path, reason } in self.omitted.iter().filter(|each| selection.touches(&each.path)) {
            // What protection noted differs from the target. A new folder's files tell the user more than its name.
            let is_new = resolved.kept.remove(path).is_some() && *reason == Omission::Ignored;
            let mut files = Vec::new();
            if !(is_new
                && self.contents.site.is_some_and(|site| few_files(site, path, &mut files))
                && forest.lookup(target.tree, path)?.is_none())
            {
                files = vec![path.clone()];
            }
            resolved.kept.extend(files.into_iter().map(|path| (path, (*reason).into())));
        }
        for Omitted { path, reason } in omitted_then.iter().filter(|each| selection.touches(&each.path)) {
            if forest.lookup(self.live, path)?.is_some() {
                resolved.kept.entry(path.clone()).or_insert((*reason).into());
            } else if reason.hides_data() {
                resolved.lost.insert(path.clone(), *reason);
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct InUse {
    held: Kept,
    open_databases: Vec<OpenDatabase>,
    /// Open databases that differ only in their header's counters, and so need no restore.
    unchanged: Vec<RelPath>,
    is_held_back: bool,
}

/// Collects the files at or below `path`. Returns false once there are too many.
fn few_files(site: &Site<'_>, path: &RelPath, files: &mut Vec<RelPath>) -> bool {
    let names = open_below(site.root.as_fd(), path).and_then(|dir| list_names(dir.as_fd())).unwrap_or_default();
    if names.is_empty() {
        files.push(path.clone());
    }
    files.len() + names.len() <= FEW_FILES
        && path.names().count() < 32
        && names.iter().all(|name| few_files(site, &path.join(name), files))
}

/// The token of a preview. It covers each path with what it holds and will hold, but not what git rewrites by itself
/// or stamps with the time.
pub(super) fn plan_token(deltas: &[Delta]) -> String {
    let mut hasher = blake3::Hasher::new();
    for Delta { path, old, new, .. } in deltas {
        let side = |node: Option<Node>| match git::is_bookkeeping(path) {
            true => (None, None),
            false => (node.and_then(Node::meta), node.and_then(Node::content)),
        };
        // Writing these types to a hasher cannot fail.
        let _ = postcard::to_io(&(path.as_bytes(), side(*old), side(*new)), &mut hasher);
    }
    hasher.finalize().to_hex()[..16].to_owned()
}

/// The repositories that `resolved` changes, as it leaves them.
pub(super) fn changed_repositories(forest: &Forest<'_>, resolved: &Resolved) -> Result<Vec<Node>> {
    let in_git = resolved.deltas.iter().filter(|delta| delta.path.names().any(|name| name == GIT));
    let mut repositories: Vec<RelPath> = in_git.filter_map(|delta| delta.path.repository()).collect();
    repositories.dedup();
    repositories.iter().filter_map(|path| forest.lookup(resolved.wanted, path).transpose()).collect()
}
