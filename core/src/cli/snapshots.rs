//! Commands that make or look at snapshots: checkpoint, list, show, export and pin.

use std::io::Write;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, ValueHint};
use jiff::Timestamp;
use serde::Serialize;

use super::output::{Format, Inert, NAME, Output, shown, warn};
use super::session::Session;
use super::table::table;
use crate::api::error::Context;
use crate::wording::counts;
use crate::{CheckpointOptions, Counts, ErrorCode, Page, RelPath, Result, Snapshot, Workspace};

#[derive(Args)]
pub(super) struct CheckpointArgs {
    /// A name for the snapshot [default: generated]
    #[arg(short, long, visible_short_alias = 'i', visible_alias = "id", value_name = "ID")]
    snapshot: Option<String>,
    /// A note for people
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// A JSON object, for programs
    #[arg(long, value_name = "JSON")]
    metadata: Option<String>,
    /// Protect it from cleanup and delete
    #[arg(long)]
    pin: bool,
    /// Save nothing if nothing has changed. A named snapshot is always made
    #[arg(long)]
    if_changed: bool,
}

pub(super) fn checkpoint(args: CheckpointArgs, session: &Session, out: &mut Output) -> Result<()> {
    let CheckpointArgs { snapshot: id, message, metadata, pin, if_changed } = args;
    let metadata = metadata.as_deref().map(serde_json::from_str).transpose().map_err(|cause| {
        ErrorCode::Invalid.error(format!(r#"--metadata must be a JSON object, such as {{"turn": 3}}: {cause}"#))
    })?;
    let (folder, made) = session.run_on(&session.own_folder()?, |ws| {
        ws.checkpoint(CheckpointOptions { id, message, metadata, pin, if_changed })
    })?;
    out.report(&made, |text| {
        let folder = shown(&folder);
        let Some(snapshot) = &made else { return writeln!(text, "Nothing has changed in {folder}") };
        let id = text.paint(NAME, Inert(&snapshot.id));
        writeln!(text, "Saved {id} of {folder} ({})", counts(snapshot.counts))
    })?;
    made.and_then(|snapshot| snapshot.warning).inspect(|warning| warn(warning));
    Ok(())
}

#[derive(Args)]
pub(super) struct ListArgs {
    /// Only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only those older than this snapshot
    #[arg(long, value_name = "ID")]
    before: Option<String>,
    /// Only from this time on, such as 2h, yesterday or 2027-01-02T15:00
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Also the states between the steps of an agent's turn
    #[arg(long)]
    steps: bool,
    /// Those of every workspace
    #[arg(long, conflicts_with = "before")]
    all: bool,
}

/// The shape that scripts written for ANOLISA's ws-ckpt read.
#[derive(Serialize)]
struct ListEntry<'a> {
    id: &'a str,
    workspace: RelPath,
    meta: Meta<'a>,
}

#[derive(Serialize)]
struct Meta<'a> {
    message: &'a Option<String>,
    metadata: &'a Option<crate::Metadata>,
    pinned: bool,
    created_at: Timestamp,
}

pub(super) fn list(
    ListArgs { limit, before, since, steps, all }: ListArgs,
    session: &Session,
    out: &mut Output,
) -> Result<()> {
    let page = |ws: &Workspace| ws.list_page(Page { limit, before: before.clone(), since: since.clone(), steps });
    let mut lists = Vec::new();
    if all {
        // One store that cannot be read must not hide the others.
        for folder in session.all_workspaces()? {
            match session.run_on(&folder, page) {
                Err(error) if !session.was_interrupted() => warn(&format!("{} is not listed: {error}", shown(&folder))),
                listed => lists.push(listed?),
            }
        }
    } else {
        lists.push(session.run(page)?);
    }
    let mut entries = Vec::new();
    for (folder, snapshots) in &lists {
        entries.extend(snapshots.iter().map(|Snapshot { id, message, metadata, pinned, created_at, .. }| ListEntry {
            id,
            workspace: shown(folder),
            meta: Meta { message, metadata, pinned: *pinned, created_at: *created_at },
        }));
    }
    out.report(&entries, |text| {
        lists.iter().try_for_each(|(folder, snapshots)| {
            if snapshots.is_empty() {
                return writeln!(text, "No snapshots of {}", shown(folder));
            }
            if all {
                writeln!(text, "{}:", shown(folder))?;
            }
            table(text, Some(["ID", "CREATED", "CHANGES", "PINNED", "MESSAGE"]), snapshots.iter().map(row))
        })
    })
}

fn row(snapshot: &Snapshot) -> [String; 5] {
    let Counts { added, modified, removed, renamed } = snapshot.counts;
    let kinds = [('+', added), ('M', modified), ('-', removed), ('R', renamed)];
    let changes: Vec<_> =
        kinds.iter().filter(|kind| kind.1 > 0).map(|(mark, count)| format!("{mark}{count}")).collect();
    [
        snapshot.id.clone(),
        super::versions::cell(snapshot.created_at, &jiff::tz::TimeZone::system()),
        changes.join(" "),
        if snapshot.pinned { "pinned" } else { "" }.into(),
        snapshot.message.clone().unwrap_or_default(),
    ]
}

#[derive(Args)]
pub(super) struct ShowArgs {
    /// An id, a unique prefix of one, or @WHEN
    #[arg(short, long, value_name = "ID")]
    snapshot: String,
    /// From the current directory, or from the workspace's root if -w is given
    path: PathBuf,
}

pub(super) fn show(ShowArgs { snapshot, path }: ShowArgs, session: &Session, out: &mut Output) -> Result<()> {
    let path = session.locate(path)?;
    if out.format == Format::Table && !out.stdout.is_terminal() {
        return session.run_for(Some(&path), |ws| ws.read_into(&snapshot, &path, &mut out.stdout)).map(drop);
    }
    let (_, bytes) = session.run_for(Some(&path), |ws| ws.read(&snapshot, &path))?;
    let (encoding, content) = match std::str::from_utf8(&bytes) {
        Ok(text) => ("utf-8", text.to_owned()),
        Err(_) => ("base64", BASE64_STANDARD.encode(&bytes)),
    };
    let file = serde_json::json!({ "size": bytes.len(), "encoding": encoding, "content": content });
    out.report(&file, |text| write!(text, "{}", Inert(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n"))))
}

#[derive(Args)]
pub(super) struct ExportArgs {
    /// An id, a unique prefix of one, or @WHEN
    #[arg(short, long, value_name = "ID")]
    snapshot: String,
    /// A new or empty folder
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    destination: PathBuf,
}

pub(super) fn export(
    ExportArgs { snapshot, destination }: ExportArgs,
    session: &Session,
    out: &mut Output,
) -> Result<()> {
    #[derive(Serialize)]
    struct Exported {
        snapshot: String,
        destination: RelPath,
    }

    let destination = std::path::absolute(destination).context(|| "find the destination")?;
    let (_, id) = session.run(|ws| {
        let id = ws.snapshot(&snapshot)?.id;
        ws.export(&id, &destination).map(|()| id)
    })?;
    let done = Exported { snapshot: id, destination: shown(&destination) };
    out.report(&done, |text| {
        writeln!(text, "Exported {} to {}", text.paint(NAME, Inert(&done.snapshot)), done.destination)
    })
}

#[derive(Args)]
pub(super) struct PinArgs {
    /// An id, a unique prefix of one, or @WHEN
    #[arg(short, long, value_name = "ID")]
    snapshot: String,
    /// Lift the protection
    #[arg(long)]
    off: bool,
}

pub(super) fn pin(PinArgs { snapshot, off }: PinArgs, session: &Session, out: &mut Output) -> Result<()> {
    let (_, snapshot) = session.run(|ws| ws.pin(&snapshot, !off))?;
    let done = if off { "Unpinned" } else { "Pinned" };
    out.report(&snapshot, |text| writeln!(text, "{done} {}", text.paint(NAME, Inert(&snapshot.id))))
}
