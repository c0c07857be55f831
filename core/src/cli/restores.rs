//! The commands that change the workspace: rollback, undo and redo.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use serde::Serialize;

use super::advice::flag;
use super::changes::{SCREENFUL, fold_repositories, write_changes, write_rest, write_skipped};
use super::output::{BAD, Inert, NAME, NOTABLE, Output, Text, shown, warn};
use super::session::Session;
use crate::api::error::some_of;
use crate::chats::{LatestTurn, Restores};
use crate::restore::{self, Unsaved};
use crate::wording::count;
use crate::{Error, OnConflict, RedoOptions, RelPath, Restore, Result, RollbackOptions, Turns, UndoOptions, Workspace};

#[derive(Args)]
struct Preview {
    /// Show what would change, and change nothing
    #[arg(long)]
    preview: bool,
    /// Fail unless the restore does just what the preview with this plan showed
    #[arg(long, value_name = "PLAN")]
    expect: Option<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true))]
pub(super) struct RollbackArgs {
    /// An id, a unique prefix of one, or @WHEN
    #[arg(short, long, value_name = "ID", group = "target")]
    snapshot: Option<String>,
    /// Count back instead: 1 is head, the snapshot that the workspace stands on, and 2 is its parent
    #[arg(short, long, value_name = "N", group = "target")]
    num_ancestors: Option<u64>,
    #[command(flatten)]
    preview: Preview,
    /// Rewind .git too, with its commits and staged work
    #[arg(long)]
    include_git: bool,
    /// Only these: from the current directory, or from the workspace's root if -w is given
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub(super) fn rollback(args: RollbackArgs, session: &Session, out: &mut Output) -> Result<()> {
    let RollbackArgs { snapshot, num_ancestors, preview: Preview { preview, expect }, include_git, paths } = args;
    let options = RollbackOptions { paths: session.locate_all(paths)?, preview, include_git, expect };
    let first = options.paths.iter().flatten().next().cloned();
    let (folder, restore) = session.run_for(first.as_ref(), |ws| match num_ancestors {
        Some(n) => ws.rollback(&ws.ancestor(n)?.id, options),
        None => ws.rollback(&snapshot.unwrap_or_default(), options),
    })?;
    report(out, &folder, &restore, Verb::Rollback)
}

#[derive(Args)]
pub(super) struct RedoArgs {
    /// An agent's turn, in every folder that it changed, by the id that `ws-ckpt turns` shows
    #[arg(long, value_name = "ID")]
    turn: Option<String>,
    /// What to do with a path that was changed again and cannot be merged: fail, keep or overwrite
    #[arg(long, value_name = "HOW", default_value = "fail")]
    conflicts: String,
    #[command(flatten)]
    preview: Preview,
}

#[derive(Args)]
pub(super) struct UndoArgs {
    /// An id, a unique prefix of one, or @WHEN [default: the latest turn or named checkpoint not yet undone]
    #[arg(short, long, value_name = "ID", conflicts_with = "turn")]
    snapshot: Option<String>,
    #[command(flatten)]
    merging: RedoArgs,
    /// Only these: from the current directory, or from the workspace's root if -w is given
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub(super) fn undo(UndoArgs { snapshot, merging, paths }: UndoArgs, session: &Session, out: &mut Output) -> Result<()> {
    let RedoArgs { mut turn, conflicts, preview: Preview { preview, expect } } = merging;
    let conflicts = conflicts.parse()?;
    let mut options = UndoOptions { paths: session.locate_all(paths)?, preview, conflicts, expect };
    if snapshot.is_none() && turn.is_none() {
        turn = session.run(spanning_turn)?.1;
    }
    if let Some(id) = turn {
        if let Some(folder) = session.named.as_deref().map(crate::workspace::canonical).transpose()? {
            options.paths.iter_mut().flatten().for_each(|path| *path = folder.join(&path));
        }
        let (turn, restores) = Turns::open()?.undo_by_folder(&id, options)?;
        for gap in &turn.gaps {
            warn(&format!("{} was not saved, and stays as it is: {}", shown(gap.path.as_ref()), gap.gap.describe()));
        }
        for uncertain in &turn.facts.uncertain {
            let folder = uncertain.folder.as_ref().unwrap_or(&turn.shares[0].0).to_string_lossy();
            let (paths, command) = (
                some_of(uncertain.paths.iter()),
                format!("ws-ckpt undo {} {}", flag("-s", &uncertain.id), flag("-w", &folder)),
            );
            warn(&format!(
                "{paths} may be its work too, and stays ({}). To undo that, run `{command}`",
                uncertain.doubt.describe()
            ));
        }
        out.place = format!(" --turn {}", turn.id());
        return report_across(out, &restores, Some(format!("turn {}", turn.id())), Verb::Undo(conflicts));
    }
    let (folder, restore) = session.run(|ws| match &snapshot {
        Some(name) => ws.undo(Some(name), options),
        None => ws
            .with_existing(move |workspace| restore::undo_latest(workspace, Unsaved::MayBeMeant, &options))?
            .ok_or(Error::NothingToUndo),
    })?;
    report(out, &folder, &restore, Verb::Undo(conflicts))
}

/// A person who names no snapshot may mean an agent's turn that changed other folders too, or that left no snapshot.
fn spanning_turn(workspace: &Workspace) -> Result<Option<String>> {
    match Turns::open()?.latest_in(workspace)? {
        (Some(LatestTurn::Spanning(id)), _) => Ok(Some(id)),
        (Some(LatestTurn::Unclear { chat, number }), Some(snapshot)) => {
            Err(Error::UnclearTurn { chat, turn: number, snapshot })
        }
        _ => Ok(None),
    }
}

pub(super) fn redo(args: RedoArgs, session: &Session, out: &mut Output) -> Result<()> {
    let RedoArgs { turn, conflicts, preview: Preview { preview, expect } } = args;
    let (conflicts, turns) = (conflicts.parse()?, Turns::open()?);
    let options = RedoOptions { preview, conflicts, expect };
    let joint = match &turn {
        Some(id) => Some(turns.redo_by_folder(id, &options)?.1),
        None => turns.redo_if_joint(&session.workspace()?, &options)?,
    };
    if let Some(restores) = joint {
        return report_across(out, &restores, turn.map(|id| format!("turn {id}")), Verb::Redo(conflicts));
    }
    let (folder, restore) = session.run(|ws| ws.redo(options))?;
    report(out, &folder, &restore, Verb::Redo(conflicts))
}

#[derive(Clone, Copy)]
enum Verb {
    Rollback,
    Undo(OnConflict),
    Redo(OnConflict),
}

#[derive(Serialize)]
struct Located<'a> {
    workspace: &'a RelPath,
    #[serde(flatten)]
    restore: &'a Restore,
}

fn report(out: &mut Output, folder: &Path, restore: &Restore, verb: Verb) -> Result<()> {
    let (workspace, place) = (&shown(folder), out.place.clone());
    out.report(&Located { workspace, restore }, |text| {
        write_restore(text, &workspace.to_string(), restore, verb, &place)
    })
}

/// For a restore that may span folders, whose paths are given in full. `name` is what was restored.
fn report_across(out: &mut Output, restores: &Restores, name: Option<String>, verb: Verb) -> Result<()> {
    let (restore, place) = (restores.flatten(None), out.place.clone());
    let folders = match &restores.sections()[..] {
        [(only, _)] => shown(only).to_string(),
        sections => count(sections.len(), "folder"),
    };
    let named = Restore { target: name.unwrap_or(restore.target.clone()), ..restore.clone() };
    let workspace = &restores.each.last().map(|(folder, _)| shown(folder)).unwrap_or_default();
    out.report(&Located { workspace, restore: &restore }, |text| write_restore(text, &folders, &named, verb, &place))
}

fn write_restore(text: &mut Text, workspace: &str, restore: &Restore, verb: Verb, place: &str) -> io::Result<()> {
    let Restore { target, changes, kept, merged, lost, conflicts, plan, safety } = restore;
    let most = if text.is_terminal() && safety.is_some() { SCREENFUL } else { usize::MAX };
    let changes = fold_repositories(changes);
    write_changes(text, &changes, most)?;
    write_paths(text, "merged", merged, "later edits are kept", most)?;
    let overwrites = matches!(verb, Verb::Undo(OnConflict::Overwrite) | Verb::Redo(OnConflict::Overwrite));
    write_paths(
        text,
        "conflict",
        conflicts,
        if overwrites { "later changes are overwritten" } else { "left as it is" },
        most,
    )?;
    write_skipped(text, "kept", kept)?;
    for each in lost.iter().take(most) {
        writeln!(
            text,
            "{} {}: gone, and in no snapshot ({})",
            text.paint(BAD, "lost"),
            each.path,
            each.reason.cause()
        )?;
    }
    write_rest(text, lost.len(), most)?;

    let mut totals = vec![count(changes.len(), "change")];
    let left_alone = kept.len() + if overwrites { 0 } else { conflicts.len() };
    totals.extend((left_alone > 0).then(|| format!("{} left alone", count(left_alone, "path"))));
    totals.extend((!lost.is_empty()).then(|| format!("{} lost", lost.len())));
    let done = match (verb, safety.is_some()) {
        (Verb::Rollback, true) => "Rolled back to",
        (Verb::Rollback, false) => "Would roll back to",
        (Verb::Undo(_), true) => "Undid",
        (Verb::Undo(_), false) => "Would undo",
        (Verb::Redo(_), true) => "Took back the restore of",
        (Verb::Redo(_), false) => "Would take back the restore of",
    };
    writeln!(text, "{done} {} in {workspace} ({})", text.paint(NAME, Inert(target)), totals.join(", "))?;
    match (verb, safety) {
        (_, None) => writeln!(text, "To do exactly that, run it again with `--expect {plan}` in place of --preview"),
        (Verb::Redo(_), Some(safety)) => {
            writeln!(text, "The state before this redo is snapshot {}", text.paint(NAME, Inert(safety)))
        }
        (_, Some(_)) => writeln!(text, "To take that back, run `ws-ckpt redo{}`", Inert(place)),
    }
}

fn write_paths(text: &mut Text, label: &str, paths: &[RelPath], note: &str, most: usize) -> io::Result<()> {
    paths.iter().take(most).try_for_each(|path| writeln!(text, "{} {path}: {note}", text.paint(NOTABLE, label)))?;
    write_rest(text, paths.len(), most)
}
