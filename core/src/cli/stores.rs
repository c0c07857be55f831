//! Commands that look after stores: init, forget, delete, cleanup, status and verify.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, ValueHint};
use itertools::Itertools;
use serde::Serialize;

use super::changes::write_skipped;
use super::config::retention;
use super::output::{Inert, NOTABLE, Output, Text, shown};
use super::session::{Session, current_dir};
use super::table::table;
use crate::api::error::some_of;
use crate::chats::{interrupted_restores, trail_of_all_chats};
use crate::turns::Gap;
use crate::wording::{count, size};
use crate::workspace::{LOOSE_ROOT, LockedWorkspace};
use crate::{Error, ErrorCode, RelPath, Removal, Result, ScanMode, Status, Workspace};

#[derive(Args)]
pub(super) struct InitArgs {
    /// Where this folder used to be. Its snapshots come along
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    moved_from: Option<PathBuf>,
}

pub(super) fn init(InitArgs { moved_from }: InitArgs, session: &Session, out: &mut Output) -> Result<()> {
    #[derive(Serialize)]
    struct Initialised {
        workspace: RelPath,
        created: bool,
        moved_from: Option<RelPath>,
    }

    let (folder, created) = match &moved_from {
        // The folder that moved has no store yet, so the nearest known workspace would be another one.
        Some(old) => {
            let folder = session.named.clone().map_or_else(current_dir, Ok)?;
            session.run_on(&folder, |ws| ws.adopt(old).map(|()| false))?
        }
        None => session.run(Workspace::init)?,
    };
    let done = Initialised { workspace: shown(&folder), created, moved_from: moved_from.as_deref().map(shown) };
    out.report(&done, |text| match &done.moved_from {
        Some(old) => writeln!(text, "{} now has the snapshots of {old}", done.workspace),
        None if created => writeln!(text, "Created a store for {}", done.workspace),
        None => writeln!(text, "{} already has a store", done.workspace),
    })
}

#[derive(Args)]
pub(super) struct ForgetArgs {
    /// Every store
    #[arg(long, conflicts_with = "missing")]
    all: bool,
    /// Every store whose folder has moved or gone. Mount any volume that holds a workspace first
    #[arg(long)]
    missing: bool,
}

/// One store that cannot be removed does not keep the others.
fn forget_many(only_missing: bool, session: &Session, out: &mut Output) -> Result<()> {
    #[derive(Serialize)]
    struct Forgotten {
        workspace: RelPath,
        #[serde(flatten)]
        removal: Removal,
    }

    session.whole_home(if only_missing { "--missing" } else { "--all" })?;
    let is_missing =
        |folder: &PathBuf| folder.symlink_metadata().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound);
    let folders = session.all_workspaces()?.into_iter().filter(|folder| !only_missing || is_missing(folder));
    let (done, failures): (Vec<_>, Vec<_>) =
        folders.map(|folder| session.run_on(&folder, Workspace::forget)).partition_result();
    if let Some(failure) = failures.into_iter().next() {
        return Err(failure.within(format!("removed {}, but not all", count(done.len(), "store"))));
    }
    let forgotten =
        done.iter().map(|(folder, removal)| Forgotten { workspace: shown(folder), removal: removal.clone() });
    out.report(&forgotten.collect_vec(), |text| {
        done.iter().try_for_each(|(folder, removal)| write_removal(text, folder, removal))?;
        writeln!(text, "Removed {}", count(done.len(), "store"))
    })
}

pub(super) fn forget(ForgetArgs { all, missing }: ForgetArgs, session: &Session, out: &mut Output) -> Result<()> {
    if all || missing {
        return forget_many(missing, session, out);
    }
    let (folder, removal) = session.run(|ws| {
        // Nothing brings a store back, so it is not enough to stand somewhere inside its workspace.
        if session.named.is_none() && ws.path() != current_dir()? {
            let root = shown(ws.path());
            return Err(
                ErrorCode::Refused.error(format!("this folder is part of {root}; to forget that, name it with -w"))
            );
        }
        ws.forget()
    })?;
    out.report(&removal, |text| {
        write_removal(text, &folder, &removal)?;
        writeln!(text, "Its store is gone")
    })
}

fn write_removal(text: &mut Text, folder: &Path, Removal { deleted, freed_bytes }: &Removal) -> io::Result<()> {
    writeln!(text, "Deleted {} of {} and freed {}", count(deleted.len(), "snapshot"), shown(folder), size(*freed_bytes))
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true))]
pub(super) struct DeleteArgs {
    /// Full ids; a prefix is not enough here
    #[arg(short, long, value_name = "ID", num_args = 1.., group = "which")]
    snapshot: Vec<String>,
    /// Every snapshot that is not pinned
    #[arg(long, group = "which")]
    all: bool,
    /// Pinned snapshots too
    #[arg(long)]
    force: bool,
}

pub(super) fn delete(
    DeleteArgs { snapshot, all, force }: DeleteArgs,
    session: &Session,
    out: &mut Output,
) -> Result<()> {
    let (folder, (removal, pinned)) = session.run(|ws| match all {
        true => Ok((ws.delete_all(force)?, ws.list()?.len())),
        false => Ok((ws.delete(&snapshot, force)?, 0)),
    })?;
    out.report(&removal, |text| {
        write_removal(text, &folder, &removal)?;
        if pinned > 0 {
            writeln!(text, "Kept {}; --force deletes those too", count(pinned, "pinned snapshot"))
        } else {
            Ok(())
        }
    })
}

#[derive(Args)]
pub(super) struct CleanupArgs {
    /// How many to keep, or for how long (s, m, h, d, w) [default: the configured rules, if any]
    #[arg(long, value_name = "N|30d", allow_negative_numbers = true)]
    keep: Option<String>,
}

pub(super) fn cleanup(CleanupArgs { keep }: CleanupArgs, session: &Session, out: &mut Output) -> Result<()> {
    let keep = keep.as_deref().map(str::parse).transpose()?;
    let (folder, (removal, settings)) = session.run(|ws| Ok((ws.cleanup(keep)?, ws.settings()?)))?;
    out.report(&removal, |text| {
        write_removal(text, &folder, &removal)?;
        let has_rule = keep.is_some() || settings.max_snapshots.is_some() || settings.max_age.is_some();
        if has_rule { Ok(()) } else { writeln!(text, "No retention rule is set; say what to keep, as in --keep 20") }
    })
}

pub(super) fn verify(session: &Session, out: &mut Output) -> Result<()> {
    let (folder, found) = session.run(Workspace::verify)?;
    let (snapshots, objects) = (count(found.snapshots, "snapshot"), count(found.objects, "object"));
    out.report(&found, |text| {
        writeln!(text, "The store of {} is intact: {snapshots}, {objects}, {}", shown(&folder), size(found.bytes))
    })
}

#[derive(Args)]
pub(super) struct StatusArgs {
    /// Every store, also those whose folder has moved or gone
    #[arg(long)]
    all: bool,
}

pub(super) fn status(StatusArgs { all }: StatusArgs, session: &Session, out: &mut Output) -> Result<()> {
    if all {
        return status_of_all(session, out);
    }
    let (_, status) = session.run(status_with_chats)?;
    out.report(&status, |text| write_status(text, &status))
}

/// A workspace's status, with where its chats have been followed.
#[derive(Serialize)]
struct FullStatus {
    #[serde(flatten)]
    status: Status,
    /// The other workspaces that they have worked in.
    followed: Vec<RelPath>,
    /// The latest of the paths outside any workspace that were saved for them.
    loose_paths: Vec<RelPath>,
    unsaved: Vec<UnsavedPath>,
}

#[derive(Serialize)]
struct UnsavedPath {
    path: RelPath,
    reason: Gap,
}

fn status_with_chats(workspace: &Workspace) -> Result<FullStatus> {
    let mut status = workspace.status()?;
    let read = |session: &mut LockedWorkspace<'_>| {
        Ok((trail_of_all_chats(session.catalog)?, interrupted_restores(session.catalog)?))
    };
    let (trail, stopped) = workspace.with_existing(read)?.unwrap_or_default();
    status.warnings.extend(stopped.into_iter().map(|(_, stopped)| match &stopped.turns[..] {
[(id, _)] => format!("An undo stopped between two folders. `ws-ckpt undo --turn {id}` finishes it, and `ws-ckpt redo` takes it back."),
        _ if stopped.is_redo => "A redo stopped between two folders. `ws-ckpt redo` finishes it.".to_owned(),
        _ => "A restore stopped between two folders. `ws-ckpt redo` takes it back.".to_owned(),
    }));
    let mut followed = Vec::new();
    for folder in trail.folders.iter().map(Path::new) {
        // A store that has been forgotten has nothing to report.
        let Ok(other) = Workspace::open(folder).and_then(|other| other.status()) else { continue };
        let own = Vec::from_iter(other.warnings.into_iter().filter(|warning| !status.warnings.contains(warning)));
        status.warnings.extend(own.iter().map(|warning| format!("In {}: {warning}", shown(folder))));
        followed.extend((other.snapshots > 0 && folder != Path::new(LOOSE_ROOT)).then(|| shown(folder)));
    }
    let unsaved =
        trail.unsaved.iter().map(|each| UnsavedPath { path: shown(each.path.as_ref()), reason: each.gap }).collect();
    Ok(FullStatus {
        status,
        followed,
        loose_paths: trail.loose.iter().map(|path| shown(path.as_ref())).collect(),
        unsaved,
    })
}

fn write_status(text: &mut Text, FullStatus { status, followed, loose_paths, unsaved }: &FullStatus) -> io::Result<()> {
    let missing = match status.workspace_exists {
        true if status.workspace == Path::new(LOOSE_ROOT) => " (single paths outside any workspace)",
        true => "",
        false => " (missing)",
    };
    let (used, cap, free) =
        (size(status.store_bytes), size(status.settings.max_store_size), size(status.disk_free_bytes));
    let scan = match status.scan {
        ScanMode::Watcher => "watcher",
        ScanMode::Walk => "walk",
    };
    let rows = [
        ("Workspace", format!("{}{missing}", shown(&status.workspace))),
        ("Store", shown(&status.store).to_string()),
        ("Snapshots", status.snapshots.to_string()),
        ("Head", status.head.clone().unwrap_or_else(|| "none".into())),
        ("Size on disk", format!("{used} of at most {cap}; {free} free")),
        ("Auto cleanup", retention(&status.settings)),
        ("Scan", format!("{scan}: {}", status.scan_reason)),
    ];
    let followed = followed.iter().map(|folder| ("Followed into", folder.to_string()));
    let loose = (!loose_paths.is_empty()).then(|| ("Single paths", some_of(loose_paths.iter())));
    table(text, None, rows.into_iter().chain(followed).chain(loose).map(|(name, value)| [name.into(), value]))?;
    for each in unsaved {
        writeln!(text, "{} {}: {}", text.paint(NOTABLE, "not saved"), each.path, each.reason.describe())?;
    }
    write_skipped(text, "left out", &status.skipped)?;
    status.warnings.iter().try_for_each(|line| writeln!(text, "{} {}", text.paint(NOTABLE, "warning:"), Inert(line)))
}

/// One store that cannot be read must not hide the others.
#[derive(Serialize)]
#[serde(untagged)]
enum Known {
    Read(Box<Status>),
    Failed { workspace: RelPath, error: Error },
}

fn status_of_all(session: &Session, out: &mut Output) -> Result<()> {
    let read = |folder: &PathBuf| match session.run_on(folder, Workspace::status) {
        Ok((_, status)) => Known::Read(status.into()),
        Err(error) => Known::Failed { workspace: shown(folder), error },
    };
    let stores: Vec<_> = session.all_workspaces()?.iter().map(read).collect();
    let row = |store: &Known| match store {
        Known::Read(status) => {
            let note = match status.workspace_exists {
                true if status.workspace == Path::new(LOOSE_ROOT) => {
                    format!("single paths outside any workspace. {}", status.warnings.join(" "))
                }
                true => status.warnings.join(" "),
                false => "missing: `forget -w` it, or run `init --moved-from` in its new place".into(),
            };
            [
                shown(&status.workspace).to_string(),
                status.snapshots.to_string(),
                size(status.store_bytes).to_string(),
                note,
            ]
        }
        Known::Failed { workspace, error } => [workspace.to_string(), "?".into(), "?".into(), error.to_string()],
    };
    out.report(&stores, |text| match stores.is_empty() {
        true => writeln!(text, "No workspace has a store yet"),
        false => table(text, Some(["WORKSPACE", "SNAPSHOTS", "SIZE", "NOTE"]), stores.iter().map(row)),
    })
}
