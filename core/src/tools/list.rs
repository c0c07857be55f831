//! The list tool: a workspace's snapshots, or the versions of one path.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::targets::{name_paths, title};
use super::text::{Lines, quote};
use super::{Answer, Request};
use crate::api::error::Result;
use crate::api::{ChangeKind, LogOptions, Page, Snapshot};
use crate::chats::{Basis, Ledger};
use crate::wording::{count, counts};
use crate::workspace::{Entry, OmittedLists, versions};

/// No line is shorter than this, so no more can fit in a result.
const SHORTEST_LINE: usize = 40;

const TURNS_ELSEWHERE: usize = 10;

/// What a line says of a snapshot besides its own fields.
#[derive(Default)]
struct Marks {
    head: Option<String>,
    /// The number of this chat's turn that each snapshot belongs to.
    turns: HashMap<String, u64>,
}

impl Marks {
    fn of<'s>(ledger: &mut Ledger, snapshots: impl Iterator<Item = &'s Snapshot>) -> Result<Self> {
        let (records, catalog, mut turns) = (ledger.own_records()?, &*ledger.session.catalog, HashMap::new());
        let runs = records.iter().flat_map(|record| {
            record.parts.iter().map(|part| part.first.unwrap_or(part.seq)..=part.seq).map(|run| (run, record.number))
        });
        let numbers: HashMap<u64, u64> = runs.flat_map(|(run, number)| run.map(move |seq| (seq, number))).collect();
        for snapshot in snapshots {
            turns.extend(catalog.entry(&snapshot.id)?.and_then(|entry| Some((entry.id, *numbers.get(&entry.seq)?))));
        }
        Ok(Self { head: catalog.head()?.map(|head| head.id), turns })
    }

    fn line(&self, snapshot: &Snapshot, changes: &str, zone: &TimeZone) -> String {
        let field = |name| snapshot.metadata.as_ref().and_then(|metadata| metadata.get(name));
        let is_known = |event: &&str| {
            matches!(*event, "session_start" | "turn_start" | "turn_end" | "step" | "pre_rollback" | "post_rollback")
        };
        let event = field("event").and_then(Value::as_str).filter(is_known);
        let kind = match (
            event.unwrap_or("checkpoint"),
            self.turns.get(&snapshot.id),
            field("turn").and_then(Value::as_u64),
        ) {
            (kind, Some(turn), _) => format!("{kind}, turn:{turn}"),
            (kind @ ("turn_end" | "step"), None, Some(turn)) => format!("{kind}, turn {turn} of another chat"),
            (kind, None, Some(turn)) if event.is_some() => format!("{kind}, turn {turn}"),
            (kind, ..) => kind.to_owned(),
        };
        let marks = [(snapshot.pinned, ", pinned"), (self.head.as_ref() == Some(&snapshot.id), ", current")];
        let marks = marks.map(|(is_on, mark)| if is_on { mark } else { "" }).concat();
        let time = zone.to_datetime(snapshot.created_at).strftime("%Y-%m-%d %H:%M:%S");
        let message = snapshot.message.as_deref().map(|message| format!(" | {}", quote(message))).unwrap_or_default();
        format!("{} | {time} | {kind}{marks} | {changes}{message}", snapshot.id)
    }
}

impl Request {
    pub(super) fn list(&self) -> Result<Answer> {
        let [before, since, path] =
            ["before", "since", "path"].map(|name| self.arguments.text(name).map(str::to_owned));
        let limit = Some(self.cap / SHORTEST_LINE + 1);
        match path {
            Some(path) => self.list_versions(
                self.locate(path.as_ref()),
                LogOptions { limit, before, since, ..LogOptions::default() },
            ),
            None => self.list_snapshots(Page { limit, before, since, steps: false }),
        }
    }

    fn list_snapshots(&self, page: Page) -> Result<Answer> {
        let older = page.before.as_ref().map(|id| format!(" older than {id}")).unwrap_or_default();
        let span = older + &page.since.as_ref().map(|when| format!(" since {}", quote(when))).unwrap_or_default();
        let read = move |ledger: &mut Ledger| {
            let (catalog, mut omitted) = (&*ledger.session.catalog, OmittedLists::default());
            let mut entries = catalog.listed(ledger.session.window(&page)?);
            let describe = |entry: Result<Entry>| omitted.describe(catalog, entry?);
            let snapshots =
                entries.by_ref().take(page.limit.unwrap_or_default()).map(describe).collect::<Result<Vec<_>>>()?;
            Ok((snapshots.len() + entries.count(), Marks::of(ledger, snapshots.iter())?, snapshots))
        };
        let (total, marks, snapshots) =
            self.agent.visit(self.workspace()?, &self.who, false, read)?.transpose()?.unwrap_or_default();
        let (mut lines, folder, zone) = (self.lines(), self.workspace()?.path().display(), TimeZone::system());
        let elsewhere = if total > 0 && span.is_empty() { self.turns_elsewhere()? } else { String::new() };
        lines.hold_back(&elsewhere);
        if total == 0 {
            lines.say(format!("No snapshots{span} in {folder}."));
            return Ok(lines.into());
        }
        lines.say(format!(
            "{}{span} in {folder}, oldest first. Show the user this list in full.",
            count(total, "snapshot")
        ));
        lines.say("id | time | kind | changes | message");
        let shown =
            lines.fitting(snapshots.iter().map(|snapshot| marks.line(snapshot, &counts(snapshot.counts), &zone)));
        shown.iter().rev().for_each(|line| lines.say(line));
        if let Some(oldest) = snapshots[..shown.len()].last().filter(|_| shown.len() < total) {
            let left = count(total - shown.len(), "older snapshot");
            lines.say(format!("{left} not shown. To see them, call ws-ckpt-list with before: {:?}.", oldest.id));
        }
        Some(elsewhere).filter(|text| !text.is_empty()).inspect(|text| lines.say(text));
        Ok(lines.into())
    }

    /// The chat's latest turns that changed files outside its workspace, which has no snapshots of that.
    fn turns_elsewhere(&self) -> Result<String> {
        let (folders, mut lines) = (self.folders()?, Vec::new());
        let records =
            if self.who.chat.sandboxed { Vec::new() } else { folders.at_home(|ledger| ledger.own_records())? };
        for record in records.into_iter().rev().filter(|record| !record.trail.folders.is_empty()).take(TURNS_ELSEWHERE)
        {
            let Some(turn) = folders.whole_turn(Basis::AsDone, move |ledger| ledger.turn(record.serial))? else {
                continue;
            };
            let outside =
                Vec::from_iter(turn.facts.changed.iter().filter(|path| path.as_path().is_absolute()).cloned());
            let undone = if turn.is_undone() { ", undone" } else { "" };
            lines.extend(
                (!outside.is_empty()).then(|| format!("{}{undone}: {}", title(&turn, "turn:"), name_paths(&outside))),
            );
        }
        lines.extend((!lines.is_empty()).then(|| "This chat's latest changes in other folders:".to_owned()));
        lines.reverse();
        Ok(Lines::new(self.cap / 2).fitting(lines.into_iter()).join("\n"))
    }

    fn list_versions(&self, path: PathBuf, options: LogOptions) -> Result<Answer> {
        let (given, limit) = (self.arguments.given("path"), options.limit);
        let located = if self.is_own { given.into() } else { path.to_string_lossy().into_owned() };
        let (marks, versions) = self.visit(move |ledger| {
            let versions = versions::log(ledger.session, &path, &options)?;
            Ok((Marks::of(ledger, versions.iter().map(|version| &version.snapshot))?, versions))
        })?;
        let (mut lines, zone) = (self.lines(), TimeZone::system());
        if versions.is_empty() {
            lines.say(format!(
                "No change to {} was saved in that time. Leave since and before out to see all.",
                quote(given)
            ));
            return Ok(lines.into());
        }
        lines.say(format!(
            "Changes to {}, newest first. Each snapshot has the file as that change left it.",
            quote(given)
        ));
        lines.say("id | time | kind | change | message");
        let shown = lines.offer(versions.iter().map(|version| {
            marks.line(&version.snapshot, &format!("{} {}", version.change.kind.marker(), version.change.path), &zone)
        }));
        if let Some(oldest) = versions[..shown].last().filter(|_| shown < versions.len() || Some(shown) == limit) {
            lines.say(format!(
                "For older ones, call ws-ckpt-list with {}.",
                self.arguments.with(json!({"before": oldest.snapshot.id}))
            ));
        }
        let mut earlier = versions.iter().take(shown).skip(1).chain(&versions[..1]);
        if let Some(version) = earlier.find(|version| version.change.kind != ChangeKind::Removed) {
            let call = self.next_call(json!({"target": version.snapshot.id, "paths": [located]}));
            lines.say(format!("To bring a version back, call ws-ckpt-rollback with its id, as in {call}."));
        }
        Ok(lines.into())
    }
}
