//! Commands that find a version: log, ls and turns.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use super::changes::write_patch;
use super::output::Output;
use super::session::{Session, current_dir};
use super::table::table;
use crate::api::error::first_of;
use crate::chats::shown_path;
use crate::workspace::{LOOSE_ROOT, canonical};
use crate::{LogOptions, PathInfo, PathKind, RelPath, Result, TurnInfo, Turns, TurnsOptions, Version};

const FILES_SHOWN: usize = 3;

/// A time in a table.
pub(super) fn cell(time: Timestamp, zone: &jiff::tz::TimeZone) -> String {
    zone.to_datetime(time).strftime("%F %T").to_string()
}

#[derive(Args)]
pub(super) struct LogArgs {
    /// A file or folder, also a deleted one: from the current directory, or from the workspace's root if -w is given
    path: PathBuf,
    /// Add the changed lines
    #[arg(short, long)]
    patch: bool,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only from this time on, such as 2h, yesterday or 2027-01-02T15:00
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only those older than this snapshot
    #[arg(long, value_name = "ID")]
    before: Option<String>,
}

pub(super) fn log(
    LogArgs { path, patch, limit, since, before }: LogArgs,
    session: &Session,
    out: &mut Output,
) -> Result<()> {
    let path = session.locate(path)?;
    let (folder, mut versions) =
        session.run_for(Some(&path), |ws| ws.log(&path, LogOptions { limit, before, since, patch }))?;
    if folder == Path::new(LOOSE_ROOT) {
        versions
            .iter_mut()
            .for_each(|version| version.change = version.change.with_paths(|path| shown_path(None, &folder, path)));
    }
    let zone = jiff::tz::TimeZone::system();
    let row = |Version { snapshot, change }: &Version| {
        let field = |name| snapshot.metadata.as_ref().and_then(|metadata| metadata.get(name));
        let turn =
            field("turn").filter(|_| matches!(field("event").and_then(Value::as_str), Some("turn_end" | "step")));
        let from = change.old_path.as_ref().map(|old| format!("{old} -> ")).unwrap_or_default();
        let change = format!("{} {from}{}", change.kind.marker(), change.path);
        [
            snapshot.id.clone(),
            cell(snapshot.created_at, &zone),
            change,
            turn.map(Value::to_string).unwrap_or_default(),
            snapshot.message.clone().unwrap_or_default(),
        ]
    };
    out.report(&versions, |text| match (versions.is_empty(), patch) {
        (true, _) => writeln!(std::io::stderr(), "No change was saved in that time"),
        (_, false) => table(text, Some(["ID", "CREATED", "CHANGE", "TURN", "MESSAGE"]), versions.iter().map(row)),
        (_, true) => versions.iter().try_for_each(|version| {
            table(text, None, [row(version)]).and_then(|()| write_patch(text, &version.change))
        }),
    })
}

#[derive(Args)]
pub(super) struct LsArgs {
    /// An id, a unique prefix of one, or @WHEN [default: head]
    #[arg(short, long, value_name = "ID")]
    snapshot: Option<String>,
    /// From the current directory, or from the workspace's root if -w is given
    #[arg(default_value = ".")]
    path: PathBuf,
}

pub(super) fn ls(LsArgs { snapshot, path }: LsArgs, session: &Session, out: &mut Output) -> Result<()> {
    let path = session.locate(path)?;
    let (_, paths) =
        session.run(|ws| ws.ls(&snapshot.map_or_else(|| ws.ancestor(1).map(|head| head.id), Ok)?, &path))?;
    let row = |info: &PathInfo| {
        let (suffix, note) = match info.kind {
            PathKind::Folder => ("/", String::new()),
            PathKind::Link => ("", "link".to_owned()),
            _ => ("", info.reason.map(|reason| format!("left out: {}", reason.explain())).unwrap_or_default()),
        };
        let mode = info.mode.map(|mode| format!("{mode:o}")).unwrap_or_default();
        [format!("{}{suffix}", info.path), mode, info.size.map(crate::wording::size).unwrap_or_default(), note]
    };
    out.report(&paths, |text| table(text, Some(["PATH", "MODE", "SIZE", ""]), paths.iter().map(row)))
}

#[derive(Args)]
pub(super) struct TurnsArgs {
    /// Only the newest N
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Only from this time on, such as 2h, yesterday or 2027-01-02T15:00
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
}

fn turn_row(turn: &TurnInfo, base: Option<&Path>, zone: &jiff::tz::TimeZone) -> [String; 6] {
    let name =
        |path: &RelPath| shown_path(base, Path::new(LOOSE_ROOT), &path.repository().unwrap_or_else(|| path.clone()));
    let marks = [
        (turn.undone, "(undone) "),
        (turn.by_host, "(by the host) "),
        (!turn.uncertain.is_empty(), "(and perhaps more) "),
        (!turn.unsaved.is_empty(), "(not all saved) "),
    ];
    let marks = marks.map(|(is_on, mark)| if is_on { mark } else { "" }).concat();
    let files = marks + &first_of(turn.changed.iter().map(name).unique(), FILES_SHOWN);
    [
        turn.id.clone(),
        cell(turn.began_at, zone),
        turn.chat.clone(),
        turn.turn.to_string(),
        files,
        turn.message.clone().unwrap_or_default(),
    ]
}

pub(super) fn turns(TurnsArgs { limit, since }: TurnsArgs, session: &Session, out: &mut Output) -> Result<()> {
    let workspace = session.named.as_deref().map(canonical).transpose()?;
    let turns = Turns::open()?.list(TurnsOptions { workspace: workspace.clone(), limit: Some(limit), since })?;
    let (base, zone) =
        (workspace.or_else(|| current_dir().ok()).filter(|base| base.parent().is_some()), jiff::tz::TimeZone::system());
    out.report(&turns, |text| match turns.is_empty() {
        true => writeln!(text, "No agent's turn is recorded"),
        false => table(
            text,
            Some(["ID", "BEGAN", "CHAT", "TURN", "FILES", "MESSAGE"]),
            turns.iter().map(|turn| turn_row(turn, base.as_deref(), &zone)),
        ),
    })
}
