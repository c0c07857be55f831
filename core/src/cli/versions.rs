//! Commands that find a version: log, ls and turns.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::changes::write_patch;
use super::output::{Output, shown};
use super::session::Session;
use super::table::table;
use crate::api::error::first_of;
use crate::chats::{Turn, all_turns};
use crate::turns::Starter;
use crate::workspace::Catalog;
use crate::{LogOptions, PathInfo, PathKind, RelPath, Result, Version};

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
    let (_, versions) = session.run(|ws| ws.log(&path, LogOptions { limit, before, since, patch }))?;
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
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only from this time on, such as 2h, yesterday or 2027-01-02T15:00
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
}

#[derive(Serialize)]
struct ListedTurn {
    /// The snapshot that `undo` takes for it. A turn that changed nothing saved has none.
    snapshot: Option<String>,
    chat: String,
    turn: u64,
    began_at: Timestamp,
    started_by: Starter,
    message: Option<String>,
    message_id: Option<String>,
    ran: Vec<String>,
    changed: Vec<RelPath>,
    /// The snapshots that may be its work.
    uncertain: Vec<String>,
    undone: bool,
}

impl ListedTurn {
    fn of(catalog: &Catalog, turn: Turn) -> Result<Self> {
        let turn = Turn { standing: turn.parts(catalog)?, ..turn };
        let (facts, Turn { key, record, mut standing, is_undone, .. }) = (turn.facts(catalog)?, turn);
        Ok(Self {
            snapshot: standing.pop().map(|entry| entry.id),
            chat: key,
            turn: record.number,
            began_at: record.began,
            started_by: record.starter,
            message: record.message,
            message_id: record.message_id,
            ran: record.ran,
            changed: facts.changed,
            uncertain: facts.uncertain.into_iter().map(|(entry, ..)| entry.id).collect(),
            undone: is_undone,
        })
    }

    fn row(&self, zone: &jiff::tz::TimeZone) -> [String; 6] {
        let files = self.changed.iter().map(|path| path.repository().unwrap_or_else(|| path.clone()));
        let marks = [
            (self.undone, "(undone) "),
            (self.started_by == Starter::Host, "(by the host) "),
            (!self.uncertain.is_empty(), "(and perhaps more) "),
        ];
        let marks = marks.map(|(is_on, mark)| if is_on { mark } else { "" }).concat();
        let files = marks + &first_of(itertools::Itertools::unique(files), FILES_SHOWN);
        [
            self.snapshot.clone().unwrap_or("-".into()),
            cell(self.began_at, zone),
            self.chat.clone(),
            self.turn.to_string(),
            files,
            self.message.clone().unwrap_or_default(),
        ]
    }
}

pub(super) fn turns(TurnsArgs { limit, since }: TurnsArgs, session: &Session, out: &mut Output) -> Result<()> {
    let (folder, turns) = session.run(|ws| {
        ws.with_existing(move |workspace| {
            let (since, mut turns) = (since.map(|when| workspace.period(&when)).transpose()?, Vec::new());
            for turn in all_turns(workspace.catalog)? {
                let turn = turn?;
                if Some(turns.len()) == limit || since.is_some_and(|since| turn.record.began < since.start) {
                    break;
                }
                if turn.record.step_count > 0 || !(turn.record.parts.is_empty() && turn.record.uncertain.is_empty()) {
                    turns.push(ListedTurn::of(workspace.catalog, turn)?);
                }
            }
            turns.reverse();
            Ok(turns)
        })
    })?;
    let (turns, zone) = (turns.unwrap_or_default(), jiff::tz::TimeZone::system());
    out.report(&turns, |text| match turns.is_empty() {
        true => writeln!(text, "No agent's turns in {}", shown(&folder)),
        false => table(
            text,
            Some(["ID", "BEGAN", "CHAT", "TURN", "FILES", "MESSAGE"]),
            turns.iter().map(|turn| turn.row(&zone)),
        ),
    })
}
