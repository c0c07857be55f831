//! The `diff` command, and lists of paths as every command prints them.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use clap::builder::styling::Style;
use unicode_width::UnicodeWidthStr;

use super::advice;
use super::output::{BAD, GOOD, HEADING, Inert, NAME, NOTABLE, Output, Text};
use super::session::Session;
use crate::wording::count;
use crate::{Change, ChangeKind, DiffOptions, LineCounts, Result, Skipped};

/// How many paths a terminal gets after a restore. A preview, a pipe and JSON get them all.
pub(super) const SCREENFUL: usize = 40;
/// The longest row of `+` and `-` that `--stat` draws.
const BAR_LEN: u64 = 40;

#[derive(Args)]
pub(super) struct DiffArgs {
    /// The older snapshot [default: head]
    #[arg(short, long, value_name = "ID")]
    from: Option<String>,
    /// The newer snapshot [default: the workspace as it is now]
    #[arg(short, long, value_name = "ID")]
    to: Option<String>,
    /// Add the changed lines, as a patch that `git apply` reads
    #[arg(short, long)]
    patch: bool,
    /// Show how many lines of each file changed
    #[arg(long)]
    stat: bool,
    /// Only these paths or globs: from the current directory, or from the workspace's root if -w is given
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub(super) fn diff(args: DiffArgs, session: &Session, out: &mut Output) -> Result<()> {
    let DiffArgs { from, to, patch, stat, paths } = args;
    let options = DiffOptions { paths: session.locate_all(paths)?, patch, line_counts: stat };
    let (_, changes) = session.run(|ws| {
        let from = from.map_or_else(|| ws.ancestor(1).map(|head| head.id), Ok)?;
        ws.diff(&from, to.as_deref(), options)
    })?;
    out.report(&changes, |text| {
        if changes.is_empty() {
            // Standard output stays empty, so that a script can test for that.
            return writeln!(io::stderr(), "No differences");
        }
        if stat {
            write_stat(text, &changes)?
        } else {
            write_changes(text, &changes, usize::MAX)?
        }
        if patch {
            writeln!(text)?;
        }
        changes.iter().try_for_each(|change| write_patch(text, change))
    })
}

fn label(Change { path, old_path, .. }: &Change) -> String {
    old_path.as_ref().map_or_else(|| path.to_string(), |old| format!("{old} -> {path}"))
}

fn write_stat(text: &mut Text, changes: &[Change]) -> io::Result<()> {
    let lines = || changes.iter().filter_map(|change| change.lines);
    let (added, removed) = lines().fold((0, 0), |sum, lines| (sum.0 + lines.added, sum.1 + lines.removed));
    let most = lines().map(|lines| lines.added + lines.removed).max().unwrap_or_default();
    let (label_width, number_width) =
        (changes.iter().map(|change| label(change).width()).max().unwrap_or_default(), most.to_string().len());
    let bar = |mark: &str, lines: u64| mark.repeat((lines * BAR_LEN).div_ceil(most.max(BAR_LEN)) as usize);
    for change in changes {
        let label = label(change);
        write!(text, " {label}{} | ", " ".repeat(label_width - label.width()))?;
        match change.lines {
            Some(LineCounts { added: 0, removed: 0 }) => writeln!(text, "{:number_width$}", 0)?,
            Some(LineCounts { added, removed }) => {
                let (plus, minus) = (text.paint(GOOD, bar("+", added)), text.paint(BAD, bar("-", removed)));
                writeln!(text, "{:number_width$} {plus}{minus}", added + removed)?;
            }
            None => writeln!(text, "binary")?,
        }
    }
    writeln!(
        text,
        " {} changed, {}(+), {}(-)",
        count(changes.len(), "file"),
        count(added, "insertion"),
        count(removed, "deletion")
    )
}

pub(super) fn write_changes(text: &mut Text, changes: &[Change], most: usize) -> io::Result<()> {
    for change @ Change { kind, .. } in changes.iter().take(most) {
        let style = match kind {
            ChangeKind::Added => GOOD,
            ChangeKind::Modified => NOTABLE,
            ChangeKind::Removed => BAD,
            ChangeKind::Renamed => NAME,
        };
        writeln!(text, "{} {}", text.paint(style, kind.marker()), label(change))?;
    }
    write_rest(text, changes.len(), most)
}

pub(super) fn write_rest(text: &mut Text, total: usize, most: usize) -> io::Result<()> {
    if total > most { writeln!(text, "... and {} more", total - most) } else { Ok(()) }
}

pub(super) fn write_patch(text: &mut Text, change: &Change) -> io::Result<()> {
    if !text.is_terminal() {
        // `git apply` needs every byte as it is.
        return text.write_all(change.patch.as_deref().unwrap_or_default().as_bytes());
    }
    let patch = change.readable_patch().unwrap_or_default();
    let mut in_hunks = false;
    patch.lines().try_for_each(|line| {
        in_hunks |= line.starts_with('@');
        let style = match line.chars().next() {
            _ if !in_hunks => HEADING,
            Some('@') => NAME,
            Some('+') => GOOD,
            Some('-') => BAD,
            _ => Style::new(),
        };
        writeln!(text, "{}", text.paint(style, Inert(line)))
    })
}

/// Lists paths that were left out or left alone, each with its reason.
pub(super) fn write_skipped(text: &mut Text, label: &str, skipped: &[Skipped]) -> io::Result<()> {
    let most = if text.is_terminal() { SCREENFUL } else { usize::MAX };
    // What the user may have counted on comes before what they chose to leave out.
    let mut skipped: Vec<_> = skipped.iter().collect();
    skipped.sort_by_key(|entry| entry.reason.is_by_rule());
    for Skipped { path, reason } in skipped.iter().take(most) {
        writeln!(text, "{} {path}: {}", text.paint(NOTABLE, label), advice::for_reason(*reason))?;
    }
    write_rest(text, skipped.len(), most)
}

/// `changes`, with a repository's objects, its reflogs and its other files each as one change. What a person would ask
/// about stays: refs, `HEAD`, the index and the config.
pub(super) fn fold_repositories(changes: &[Change]) -> Vec<Change> {
    let (mut folded, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for change in changes {
        let leaves_folder = change.old_path.as_ref().is_some_and(|old| old.repository().is_none());
        let Some(repository) =
            change.path.repository().filter(|repository| *repository != change.path && !leaves_folder)
        else {
            folded.push(change.clone());
            continue;
        };
        let inside = change.path.relative_to(&repository);
        let path = match inside.names().next().unwrap_or_default() {
            b"refs" | b"HEAD" | b"index" | b"config" | b"packed-refs" if change.old_path.is_none() => {
                folded.push(change.clone());
                continue;
            }
            part @ (b"refs" | b"objects" | b"logs" | b"hooks" | b"worktrees" | b"modules") => repository.join(part),
            _ => repository,
        };
        if seen.insert(path.clone()) {
            folded.push(Change { path, kind: ChangeKind::Modified, old_path: None, patch: None, lines: None });
        }
    }
    folded
}
