//! The tools that make and delete snapshots, and the one that says how they stand.

use std::path::Path;

use itertools::Itertools;

use super::targets::{is_word, unsaved_line};
use super::text::Lines;
use super::{Answer, Request};
use crate::agent::discretion::Shortfall;
use crate::agent::interrupted;
use crate::api::error::{Error, ErrorCode, Result, some_of};
use crate::api::{ALL, LAST_TURN, SESSION_START, ScanMode};
use crate::chats::interrupted_restores;
use crate::path::RelPath;
use crate::turns::Trail;
use crate::wording::{count, counts, size};
use crate::workspace::{LOOSE_ROOT, LockedWorkspace, Save};

/// The note that holds the number of the latest checkpoint by someone other than the owner.
const GUEST: &str = "guest";

impl Request {
    pub(super) fn checkpoint(&self) -> Result<Answer> {
        if self.arguments.flag("pin") && !self.access.owner {
            return Err(ErrorCode::Refused.error("only the owner may pin a snapshot. Call again without pin."));
        }
        let id = self.arguments.given("id");
        if is_word(id) {
            return Err(ErrorCode::Invalid.error(format!("{id:?} is a reserved word; choose another id")));
        }
        if self.workspace()?.is_loose() {
            return Err(Error::UnfitWorkspace {
                path: self.folder.clone(),
                what: "protected path by path, and never saved whole",
            });
        }
        let save = Save {
            // The model makes an id and a message from what was said in the chat.
            id: (!self.who.is_incognito).then(|| id.to_owned()),
            message: if self.who.is_incognito {
                Some("(incognito)".to_owned())
            } else {
                self.arguments.text("message").map(str::to_owned)
            },
            pin: self.arguments.flag("pin"),
            ..Save::default()
        };
        let (workspace, state_dir) = (self.workspace()?, self.agent.0.state_dir.clone());
        let is_owner = self.access.owner;
        let saved = workspace.with_session(move |session| {
            if !is_owner {
                check_room_for_guest(session)?;
            }
            session.catalog.exclude(&session.place.root, &state_dir)?;
            session.catalog.set_warning(None)?;
            let entry = crate::workspace::checkpoint::save(session, save)?;
            if let Some(entry) = entry.as_ref().filter(|_| !is_owner) {
                session.catalog.set_note(GUEST, &entry.seq)?;
            }
            entry.map(|entry| session.catalog.describe(entry)).transpose()
        })?;
        let snapshot = saved.ok_or_else(|| ErrorCode::Internal.error("the snapshot was skipped; try again"))?;
        self.agent.clear_trouble(workspace);
        let mut lines = self.lines();
        let pinned = if snapshot.pinned { ", pinned" } else { "" };
        let (id, folder) = (&snapshot.id, workspace.path().display());
        lines.say(format!("Created snapshot {id} of {folder} ({}{pinned}).", counts(snapshot.counts)));
        if let Some(Shortfall { named, nameless }) = Shortfall::of(&snapshot) {
            lines.say(if self.is_guest() { nameless } else { named });
        }
        Ok(lines.into())
    }

    pub(super) fn delete(&self) -> Result<Answer> {
        let (workspace, ids) = (self.workspace()?, self.arguments.texts("snapshot").unwrap_or_default());
        let removal = match &ids[..] {
            [word] if word == ALL && workspace.is_loose() && self.is_own => {
                return Err(ErrorCode::Refused.error("nothing was deleted: all chats share the snapshots of single paths. Give ids, or the user can run `ws-ckpt forget -w /`."));
            }
            [word] if word == ALL => workspace.delete_all(false)?,
            _ => {
                let folder = workspace.path().to_owned();
                self.visit(move |ledger| {
                    let ids = match &ids[..] {
                        [list] if ledger.session.catalog.entry(list)?.is_none() => {
                            list.split(',').map(|id| id.trim().into()).collect()
                        }
                        _ => ids,
                    };
                    for id in &ids {
                        check_deletable(
                            id,
                            ledger.session.catalog.entry(id)?.is_some_and(|entry| entry.pinned),
                            &folder,
                        )?;
                    }
                    crate::workspace::retention::delete(ledger.session, &ids, false)
                })?
            }
        };
        let (mut lines, left) = (self.lines(), workspace.status()?.snapshots as usize);
        let (deleted, freed) = (count(removal.deleted.len(), "snapshot"), size(removal.freed_bytes));
        let named = if (1..=10).contains(&removal.deleted.len()) {
            format!(" ({})", removal.deleted.join(", "))
        } else {
            String::new()
        };
        lines.say(format!("Deleted {deleted}{named} and freed {freed}. The workspace's files are unchanged."));
        let pinned = self.arguments.texts("snapshot").is_some_and(|ids| ids == [ALL]) && left > 0;
        lines.say(format!("{} left.", count(left, if pinned { "pinned snapshot" } else { "snapshot" })));
        Ok(lines.into())
    }

    pub(super) fn status(&self) -> Result<Answer> {
        let mut status = self.workspace()?.status()?;
        status
            .warnings
            .extend(self.agent.trouble(self.workspace()?).filter(|trouble| !status.warnings.contains(trouble)));
        status.warnings.extend(
            self.switches.problem.iter().map(|problem| format!("The last sound settings are in force: {problem}.")),
        );
        let mut lines = self.lines();
        lines.say(match self.workspace()?.is_loose() {
            true => format!(
                "Workspace: none. In {} each path is saved just before a step changes it.",
                self.folder.display()
            ),
            false => format!("Workspace: {}", status.workspace.display()),
        });
        if self.is_own {
            lines.say(format!("autoCheckpoint: {}", self.switches.auto_checkpoint.0));
            lines.say(format!("followAgent: {}", self.switches.follows(&self.who.chat)));
        }
        let head = status.head.map(|id| format!(" (current: {id})")).unwrap_or_default();
        lines.say(format!("Snapshots: {}{head}", status.snapshots));
        let (used, cap, free) =
            (size(status.store_bytes), size(status.settings.max_store_size), size(status.disk_free_bytes));
        lines.say(format!("Store: {used} of {cap}, with {free} free on its disk"));
        let scan = if status.scan == ScanMode::Watcher { "a watcher" } else { "a full walk" };
        if self.is_guest() {
            lines.say(format!("Changes are found by {scan}"));
            let (warnings, skipped) = (count(status.warnings.len(), "warning"), count(status.skipped.len(), "path"));
            lines.say(format!(
                "{warnings}, and {skipped} left out of snapshots. Only the owner, with file tools, sees which."
            ));
        } else {
            lines.say(format!("Changes are found by {scan}: {}", status.scan_reason));
            status.warnings.iter().for_each(|warning| lines.say(format!("Warning: {warning}")));
            lines.skipped("Left out of snapshots:", status.skipped.iter());
            if status.snapshots > 0 && !self.who.chat.sandboxed {
                self.status_elsewhere(&mut lines)?;
            }
        }
        Ok(lines.into())
    }

    /// The other folders that this chat has touched, and what it could not save.
    fn status_elsewhere(&self, lines: &mut Lines) -> Result<()> {
        let (trail, stopped) = self.visit(|ledger| {
            let mut trail = Trail::default();
            ledger.own_records()?.iter().for_each(|record| trail.extend(&record.trail));
            let mut stopped = interrupted_restores(ledger.session.catalog)?;
            stopped.retain(|(chat, _)| chat == ledger.chat_key());
            Ok((trail, stopped))
        })?;
        stopped.iter().for_each(|(_, stopped)| lines.say(format!("Warning: {}", interrupted(stopped))));
        unsaved_line(&trail.unsaved).inspect(|line| lines.say(line));
        if !trail.loose.is_empty() {
            let paths = trail.loose.iter().rev().map(|path| RelPath::from(Path::new(path)));
            lines.say(format!("Saved one by one, outside any workspace: {}", some_of(paths)));
        }
        let line = |folder: &Path| {
            let (trouble, status) = self
                .agent
                .store(folder)
                .map_or_else(|error| (None, Err(error)), |store| (self.agent.trouble(&store), store.status()));
            let state = status.map_or_else(
                |error| format!("Warning: {error}"),
                |status| {
                    let warnings = status
                        .warnings
                        .into_iter()
                        .chain(trouble)
                        .unique()
                        .map(|warning| format!(" Warning: {warning}"));
                    format!(
                        "{}, {}.{}",
                        count(status.snapshots, "snapshot"),
                        size(status.store_bytes),
                        warnings.collect::<String>()
                    )
                },
            );
            let name = if folder == Path::new(LOOSE_ROOT) {
                "the single paths".to_owned()
            } else {
                RelPath::from(folder).to_string()
            };
            format!("  {name}: {state}")
        };
        if !trail.folders.is_empty() {
            lines.say("Also protected, since this chat worked there:");
            let left =
                trail.folders.len() - lines.offer(trail.folders.iter().rev().map(|folder| line(folder.as_ref())));
            (left > 0).then(|| lines.say(format!("  and {left} more; `ws-ckpt status` shows them")));
        }
        Ok(())
    }
}

/// Under a count rule each checkpoint deletes an older snapshot, so all guests together get one place.
fn check_room_for_guest(session: &LockedWorkspace) -> Result<()> {
    let settings = session.place.settings()?;
    let earlier = session.catalog.note(GUEST)?.map_or(Ok(None), |seq| session.catalog.entry_at(seq))?;
    match earlier.filter(|entry| !entry.pinned).zip(settings.max_snapshots.filter(|_| settings.auto_cleanup)) {
        Some((entry, most)) => Err(ErrorCode::Refused.error(format!(
            "nothing was saved: this workspace keeps only {}, so another would push out one of the owner's. Others may \
             have one checkpoint at a time, and {:?} is still there. The owner can delete or pin it.",
            count(most, "snapshot"),
            entry.id
        ))),
        None => Ok(()),
    }
}

fn check_deletable(id: &str, pinned: bool, workspace: &Path) -> Result<()> {
    if [ALL, SESSION_START, LAST_TURN].contains(&id) {
        let advice = "give full ids from ws-ckpt-list, or all by itself";
        return Err(ErrorCode::Invalid.error(format!("nothing was deleted: {id} is not an id; {advice}")));
    }
    if pinned {
        return Err(ErrorCode::Refused.error(format!(
            "nothing was deleted: {id:?} is pinned, and tools cannot delete a pinned snapshot. The user can, with \
             `ws-ckpt delete --force` in {}.",
            workspace.display()
        )));
    }
    Ok(())
}
