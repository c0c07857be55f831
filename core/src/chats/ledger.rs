//! One chat's account in one workspace: takes in its events, and saves each change under its author.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::Timestamp;

use super::notes;
use crate::api::Metadata;
use crate::api::error::{Error, Result};
use crate::hosts::Host;
use crate::path::RelPath;
use crate::scan::Depth;
use crate::sys::Process;
use crate::tree::{Forest, Selection, differences};
use crate::turns::{
    Author, Claim, Doubt, Event, Ground, Origin, Part, Progress, Scope, State, Step, TurnId, advance, claims,
};
use crate::workspace::{Catalog, Entry, Kind, Labels, Link, LockedWorkspace, Save, Scan, checkpoint};

/// A larger workspace waits for one explicit checkpoint.
pub(crate) const FIRST_SNAPSHOT_LIMIT: u64 = 5 << 30;
/// The start of the message of a snapshot that holds what a host wrote by itself.
const BY_HOST: &str = "written by ";
/// How far back a chat that has been away looks for restores to be told of.
const MAX_UNSEEN: usize = 1_000;

/// Whose account it is.
#[derive(Clone)]
pub(crate) struct Setting {
    /// The host with its state folder, which snapshots leave out. The command and the libraries have none.
    pub host: Option<(Host, PathBuf)>,
    /// The chat's key in this store.
    pub key: String,
    /// Set in a folder that the chat was followed into.
    pub origin: Option<Origin>,
}

impl Setting {
    /// The same chat's account in another folder, given that `workspace` is its own.
    ///
    /// It has another key there, since the chat may have had that folder as its workspace, with turns of its own.
    pub fn as_visitor(&self, workspace: &Path) -> Self {
        let digest = blake3::hash(workspace.as_os_str().as_encoded_bytes()).to_hex();
        let origin = Origin { key: self.key.clone(), folder: workspace.into() };
        Self { host: self.host.clone(), key: format!("{} from {}", self.key, &digest[..16]), origin: Some(origin) }
    }
}

/// What happened while the ledger was open.
#[derive(Debug, Default)]
pub(crate) struct Report {
    /// The snapshots that were made, each with its turn's number.
    pub saved: Vec<(u64, Entry)>,
    /// The workspace was looked at, and all that changed is saved.
    pub has_looked: bool,
    /// The steps that have stopped running, of which other stores have yet to hear.
    pub stopped: Vec<Step>,
}

pub(crate) struct Ledger<'s, 'a> {
    pub session: &'s mut LockedWorkspace<'a>,
    pub state: State,
    pub report: Report,
    pub setting: Setting,
    was_known: bool,
}

impl<'s, 'a> Ledger<'s, 'a> {
    /// Runs `job`, and stores the state that it leaves, also if it fails.
    pub fn run<T>(
        session: &'s mut LockedWorkspace<'a>,
        setting: Setting,
        job: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Result<T>> {
        let was_known = notes::knows_chat(session.catalog, &setting.key)?;
        let state = notes::load(session.catalog, &setting.key, session.place.options.clock.now())?;
        let mut ledger = Self { session, state, report: Report::default(), setting, was_known };
        ledger.label_restores();
        let outcome = job(&mut ledger);
        if let Err(error) = &outcome {
            ledger.recover_from(error);
        }
        if let Some((host, _)) = &ledger.setting.host {
            ledger.state.chat.host = Some(host.name().to_owned());
        }
        // A tool that only looks at a workspace leaves no chat in it.
        let has_chat = ledger.was_known || ledger.state.chat.baseline.is_some() || ledger.state.chat.serial > 0;
        notes::store(ledger.session.catalog, &ledger.state, has_chat).map(|()| outcome)
    }

    /// Drops what a failed job had staged, so that the state can still be stored.
    pub fn recover_from(&mut self, error: &Error) {
        self.session.catalog.store.discard();
        if error.code() == crate::ErrorCode::Corrupt {
            self.session.note_damage();
        }
    }

    pub fn now(&self) -> Timestamp {
        self.session.place.options.clock.now()
    }

    pub fn apply(&mut self, event: Event) -> Result<()> {
        let turn = match &event {
            Event::StepBegan(step) | Event::StepUnwatched(step) => Some(self.state.turn_of(step.subagent.as_ref())),
            Event::VisitBegan { turn, .. } => Some(self.state.turn_id(turn.serial)),
            _ => None,
        };
        turn.map_or(Ok(()), |turn| self.load_record(turn))?;
        let (now, record_count) = (self.now(), self.state.records.len());
        let is_followed = |step: &&Step| step.progress == Progress::Running && !step.folders.is_empty();
        let followed = self.state.activity.steps.iter().filter(is_followed).cloned().collect_vec();
        advance(&mut self.state, event, now);
        self.note_stopped(followed);
        self.label_restores();
        if self.state.records.len() > record_count {
            notes::store(self.session.catalog, &self.state, true)?;
            notes::sweep(self.session.catalog, &mut self.state)?;
        }
        Ok(())
    }

    pub fn load_record(&mut self, turn: TurnId) -> Result<()> {
        notes::load_record(self.session.catalog, &mut self.state, turn)
    }

    fn note_stopped(&mut self, were_running: Vec<Step>) {
        let mut steps = self.state.activity.steps.iter().collect_vec();
        for step in were_running {
            // Two calls that have no id can look alike, so each step is matched once.
            let same = steps.iter().position(|now| {
                Step { progress: Progress::Running, scope: step.scope.clone(), ..(*now).clone() } == step
            });
            match same.map_or(Progress::Ended(None), |at| steps.remove(at).progress.clone()) {
                Progress::Running => {}
                progress => self.report.stopped.push(Step { progress, ..step }),
            }
        }
    }

    /// The host's key for the chat.
    pub fn chat_key(&self) -> &str {
        self.setting.origin.as_ref().map_or(&self.state.key, |origin| &origin.key)
    }

    fn label_restores(&mut self) {
        let metadata = turn_metadata(self.chat_key(), self.state.chat.number());
        self.session.labels =
            Labels { metadata, id_len: self.setting.host.as_ref().map_or(8, |(host, _)| host.id_len()) };
    }

    /// Whether a step of any chat that `is_meant` picks is running.
    pub fn has_running_step(&self, is_meant: impl Fn(&TurnId, Option<&String>) -> bool) -> bool {
        let mut running = self.state.activity.steps.iter().filter(|step| step.progress == Progress::Running);
        running.any(|step| is_meant(&step.turn, step.subagent.as_ref()) && step.owner.is_alive())
    }

    /// Saves all that has changed. A chat's first look walks every path, and what it leaves is the chat's baseline.
    pub fn look(&mut self) -> Result<()> {
        self.look_as(self.state.chat.baseline.is_none())
    }

    /// As a chat's first look, for when snapshots are switched on or move to this workspace.
    pub fn look_afresh(&mut self) -> Result<()> {
        self.look_as(true)
    }

    fn look_as(&mut self, is_first: bool) -> Result<()> {
        let looked = self.try_look(is_first);
        if looked.is_err() {
            self.apply(Event::LookFailed)?;
        }
        looked
    }

    fn try_look(&mut self, is_first: bool) -> Result<()> {
        // Asked before the look, so that all that these processes wrote is seen by it.
        let activity = &self.state.activity;
        let gone =
            |processes: Vec<Process>| processes.into_iter().dedup().filter(|process| !process.is_alive()).collect_vec();
        let owners = gone(activity.steps.iter().map(|step| step.owner).collect());
        let exited = gone(activity.jobs.iter().flat_map(|(_, job)| job.processes.clone()).collect());
        self.apply(Event::OwnersGone(owners))?;
        if let Some((_, state_dir)) = self.setting.host.as_ref().filter(|_| is_first) {
            self.session.catalog.exclude(&self.session.place.root, state_dir)?;
        }
        let ground = if self.session.place.is_loose() {
            self.focus_on_activity();
            Ground::LoosePaths
        } else {
            self.check_first_snapshot()?;
            Ground::Workspace { seeds: self.missing_seeds()? }
        };
        let claims = claims(&self.state.activity, ground);
        self.adopt_others_snapshots(&claims)?;
        let saves = claims.iter().map(|claim| self.save_for(claim, is_first)).try_collect()?;
        let scan = Scan {
            depth: if is_first { Depth::Everything("a chat began") } else { Depth::Changes },
            // With no step at work, a missing folder may be a volume that is not mounted.
            may_be_gone: claims.last().is_some_and(|rest| rest.author != Author::User),
        };
        // The state goes into the snapshots' own commit, so that no crash can leave one without its author.
        let (now, before) = (self.now(), &self.state);
        let after = |catalog: &Catalog, saved: &[Option<Entry>]| -> Result<State> {
            let mut state = before.clone();
            for (claim, entry) in claims.iter().zip(saved) {
                let event =
                    entry.as_ref().map(|entry| Event::Saved { author: claim.author.clone(), part: part_of(entry) });
                event.into_iter().for_each(|event| advance(&mut state, event, now));
            }
            let summary = catalog.summary()?;
            advance(&mut state, Event::Looked { newest: summary.last_seq, exited: exited.clone() }, now);
            state.chat.baseline = state.chat.baseline.or(summary.head);
            state.chat.restores_seen.get_or_insert(summary.last_seq);
            Ok(state)
        };
        let note =
            |catalog: &mut Catalog, saved: &[Option<Entry>]| notes::store(catalog, &after(catalog, saved)?, true);
        let saved = checkpoint::save_all(self.session, scan, saves, note)?;
        self.state = after(self.session.catalog, &saved)?;
        for (claim, entry) in claims.iter().zip(saved) {
            let number = if is_first && claim.author == Author::User { 0 } else { self.turn_of(&claim.author).1 };
            self.report.saved.extend(entry.map(|entry| (number, entry)));
        }
        self.report.has_looked = true;
        self.session.catalog.set_warning(None)
    }

    /// Among loose paths, a look covers those of the steps and jobs that are at work, besides any that the caller set.
    fn focus_on_activity(&mut self) {
        let activity = &self.state.activity;
        let of_steps = activity
            .steps
            .iter()
            .filter_map(|step| if let Scope::Paths(paths) = &step.scope { Some(paths) } else { None });
        let paths = of_steps.chain(activity.jobs.iter().filter_map(|(_, job)| job.paths.as_ref()));
        self.session.focus.extend(paths.flatten().map(|path| RelPath::from(&path[..])));
    }

    /// A host seeds only its agents' own workspaces.
    fn seeded_paths(&self) -> Vec<RelPath> {
        let seeds = match &self.setting {
            Setting { origin: Some(_), .. } => &[],
            Setting { host: Some((host, _)), .. } => host.seeded_paths(),
            Setting { host: None, .. } => Host::all_seeded_paths(),
        };
        seeds.iter().map(|seed| RelPath::from(*seed)).collect()
    }

    fn check_first_snapshot(&mut self) -> Result<()> {
        match if self.session.catalog.is_initialized()? { 0 } else { checkpoint::measure(self.session)? } {
            bytes if bytes > FIRST_SNAPSHOT_LIMIT => Err(Error::TooLargeToStart { bytes }),
            _ => Ok(()),
        }
    }

    /// The files that the host writes by itself when they are missing, and that head lacks.
    fn missing_seeds(&self) -> Result<Vec<Vec<u8>>> {
        let (forest, mut missing) = (Forest::dry(&self.session.catalog.store), Vec::new());
        let Some(head) = self.session.catalog.head()? else { return Ok(missing) };
        for seed in self.seeded_paths().into_iter().filter(|_| self.setting.host.is_some()) {
            // The look itself mends a damaged tree.
            missing.extend((forest.lookup(head.tree, &seed) == Ok(None)).then(|| seed.as_bytes().to_vec()));
        }
        Ok(missing)
    }

    /// A named checkpoint or a safety snapshot that was made in the middle of a step holds that step's work so far.
    fn adopt_others_snapshots(&mut self, claims: &[Claim]) -> Result<()> {
        let (seen, catalog) = (self.state.activity.seen, &*self.session.catalog);
        let is_idle = self.state.records.is_empty() && self.state.activity.steps.is_empty();
        if is_idle || seen >= catalog.summary()?.last_seq {
            return Ok(());
        }
        let unseen = catalog
            .entries(u64::MAX)
            .take(MAX_UNSEEN)
            .take_while(|entry| entry.as_ref().map_or(true, |entry| entry.seq > seen));
        let (forest, mut events) = (Forest::dry(&catalog.store), Vec::new());
        for entry in unseen.collect::<Result<Vec<_>>>()?.iter().rev().filter(|entry| entry.kind != Kind::Restored) {
            for Claim { author, paths } in
                claims.iter().filter(|claim| matches!(claim.author, Author::Turn(_) | Author::Uncertain(..)))
            {
                let selection = Selection::of(relative(paths.as_ref()).as_deref());
                if differences(&forest, entry.base.map(|base| base.tree), entry.tree, &selection)?.is_empty() {
                    continue;
                }
                let author = match author {
                    // The snapshot may hold more than the step's own paths.
                    Author::Turn(turn) if claims.iter().any(|other| other.author != *author) => {
                        Author::Uncertain(vec![turn.clone()], Doubt::Overlap)
                    }
                    author => author.clone(),
                };
                events.push(Event::Adopted { author, part: part_of(entry) });
            }
            events.extend((entry.kind == Kind::Safety).then_some(Event::Restored));
        }
        self.state.activity.seen = catalog.summary()?.last_seq;
        events.into_iter().try_for_each(|event| self.apply(event))
    }

    /// The key and the number that a snapshot by this author is filed under.
    fn turn_of<'t>(&'t self, author: &'t Author) -> (&'t str, u64) {
        let turn = match author {
            Author::Turn(turn) => Some(turn),
            Author::Uncertain(turns, _) => turns.last(),
            Author::Host | Author::User | Author::OtherStore => None,
        };
        match turn.and_then(|turn| Some((turn, self.state.records.get(turn)?))) {
            Some((turn, record)) => (record.origin.as_ref().map_or(&turn.key, |origin| &origin.key), record.number),
            None => (self.chat_key(), self.state.chat.number()),
        }
    }

    fn save_for(&self, claim: &Claim, is_first: bool) -> Result<Save> {
        let (key, number) = self.turn_of(&claim.author);
        let save = |kind, event: &str, number, message: String| {
            let metadata = [("event".to_owned(), event.into())].into_iter().chain(turn_metadata(key, number)).collect();
            Save {
                kind,
                message: Some(message),
                metadata: Some(metadata),
                if_changed: true,
                paths: relative(claim.paths.as_ref()),
                ..Save::default()
            }
        };
        let between_turns = |message: String| save(Kind::TurnStart, "turn_start", number, message);
        let turn = match &claim.author {
            Author::Turn(turn) => turn,
            Author::User if self.session.place.is_loose() => return Ok(between_turns("as found before a step".into())),
            Author::User if is_first => return Ok(save(Kind::SessionStart, "session_start", 0, "initial".into())),
            Author::User => return Ok(between_turns("the user's edits".into())),
            Author::Host => {
                let name = self.setting.host.as_ref().map_or("the host", |(host, _)| host.name());
                return Ok(between_turns(format!("{BY_HOST}{name}")));
            }
            Author::OtherStore => return Ok(between_turns("an agent's work, recorded with another folder".into())),
            Author::Uncertain(_, doubt) => {
                return Ok(between_turns(format!("perhaps by turn {number}: {}", doubt.describe())));
            }
        };
        let record = self.state.records.get(turn).cloned().unwrap_or_default();
        Ok(Save {
            message: self.message_of(turn)?,
            if_changed: record.adopted.is_empty(),
            series: Some(Link { latest: record.latest, adopted: record.adopted }),
            ..save(Kind::TurnEnd, "turn_end", number, String::new())
        })
    }

    /// The words that began a turn whose record is loaded.
    pub fn message_of(&self, turn: &TurnId) -> Result<Option<String>> {
        let Some(record) = self.state.records.get(turn) else { return Ok(None) };
        let open = self.state.chat.current.as_ref().filter(|open| *turn == self.state.turn_id(open.serial));
        match (
            open.and_then(|open| Some(open.message.as_ref()?.text.clone())).or(record.message.clone()),
            record.parts.last(),
        ) {
            (None, Some(part)) => Ok(self.session.catalog.entry_at(part.seq)?.and_then(|entry| entry.message)),
            (message, _) => Ok(message),
        }
    }

    /// The safety snapshots of the restores that the chat has not heard of, oldest first. It then has.
    pub fn take_unseen_restores(&mut self) -> Result<Vec<Entry>> {
        let (catalog, mut unseen) = (&*self.session.catalog, Vec::new());
        let (Some(seen), newest) = (self.state.chat.restores_seen, catalog.summary()?.last_seq) else {
            return Ok(unseen);
        };
        for entry in catalog.entries(newest).take(MAX_UNSEEN.min(newest.saturating_sub(seen) as usize)) {
            unseen.extend(Some(entry?).filter(|entry| entry.seq > seen && entry.kind == Kind::Safety));
        }
        self.state.chat.restores_seen = Some(newest);
        unseen.reverse();
        Ok(unseen)
    }

    /// The host's later snapshots that put back a file which `parts` had removed. They go when those are undone.
    pub(super) fn reseeded(&self, parts: &[Entry], standing: impl Fn(u64) -> bool) -> Result<Vec<Entry>> {
        let (catalog, mut found) = (&*self.session.catalog, Vec::new());
        let (Some(first), Some(last)) = (parts.first().and_then(|part| part.base), parts.last()) else {
            return Ok(found);
        };
        let (forest, mut removed) = (Forest::dry(&catalog.store), Vec::new());
        for seed in self.seeded_paths() {
            if forest.lookup(first.tree, &seed)?.is_some() && forest.lookup(last.tree, &seed)?.is_none() {
                removed.push(seed);
            }
        }
        let selection = Selection::of(Some(&removed));
        for entry in catalog.entries(u64::MAX).take(if removed.is_empty() { 0 } else { MAX_UNSEEN }) {
            match entry? {
                entry if entry.seq <= last.seq => break,
                entry
                    if entry.kind == Kind::TurnStart
                        && entry.message.as_ref().is_some_and(|message| message.starts_with(BY_HOST))
                        && standing(entry.seq) =>
                {
                    let refills =
                        !differences(&forest, entry.base.map(|base| base.tree), entry.tree, &selection)?.is_empty();
                    found.extend(refills.then_some(entry));
                }
                _ => {}
            }
        }
        Ok(found)
    }
}

impl Doubt {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Background => "changed while its command ran on in the background",
            Self::Overlap => "changed while another turn or snapshot was at work too",
            Self::CutOff => "its tool call was cut off, so later edits may be mixed in",
        }
    }
}

fn turn_metadata(key: &str, number: u64) -> Metadata {
    Metadata::from_iter([("session".into(), key.into()), ("turn".into(), number.into())])
}

fn part_of(entry: &Entry) -> Part {
    Part { seq: entry.seq, base: entry.base.map(|base| base.seq), first: None }
}

fn relative(paths: Option<&Vec<Vec<u8>>>) -> Option<Vec<RelPath>> {
    paths.map(|paths| paths.iter().map(|path| path[..].into()).collect())
}
