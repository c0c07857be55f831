//! Begins a step in every store that it reaches, and gives the one warning before what cannot be undone.
//!
//! The chat's own workspace goes first, since it knows the turn. It then queues a visit with each other store and waits
//! for none, so two chats that reach into each other's workspaces cannot block each other. The gate waits for them all.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::placement::{Placement, Share};
use super::sizes::is_disposable;
use super::steps::{Reading, relative_to, scope_of};
use super::{Agent, Who};
use crate::api::error::{Error, ErrorCode, Result};
use crate::chats::{Ledger, Setting};
use crate::path::RelPath;
use crate::reach::targets::Targets;
use crate::tree::Omission;
use crate::turns::{Event, Gap, NewStep, Scope, Starter, Step, TurnId, TurnRecord, Unsaved, Warning};
use crate::workspace::{LOOSE_ROOT, Workspace};

/// Where a step begins in one store, and the parts of it that other stores record.
struct Entry {
    root: PathBuf,
    step: NewStep,
    destroyed: Vec<PathBuf>,
}

impl Gap {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Home => "the home directory is never saved whole",
            Self::OwnStores => "ws-ckpt's own snapshots",
            Self::HostState => "the host's sessions, databases and logs are never saved",
            Self::TooLarge => "too large to save",
            Self::NoSnapshot => "its snapshot failed, or its store was removed",
        }
    }
}

impl Agent {
    /// The paths that a call may change. It notes how the call leaves a shell that lasts.
    pub(super) fn targets(&self, ledger: &mut Ledger, who: &Who, reading: &Reading) -> Result<Targets> {
        let home = ledger.session.place.options.home.user_dir.as_deref();
        let (targets, shell) = reading.targets(who, home, &self.0.state_dir, ledger.state.chat.shell.as_ref());
        shell.map_or(Ok(()), |shell| ledger.apply(Event::ShellChanged(shell))).map(|()| targets)
    }

    /// Saves the chat's own workspace and begins the step, unless `is_given_up` by then.
    pub(super) fn begin_step(
        &self,
        ledger: &mut Ledger,
        who: &Who,
        reading: &Reading,
        follows: bool,
        is_given_up: impl Fn() -> bool,
    ) -> Result<()> {
        let (shell, turn) = (ledger.state.chat.shell.clone(), ledger.state.turn_of(who.subagent.as_ref()));
        let (targets, place) = (self.targets(ledger, who, reading)?, ledger.session.place);
        ledger.load_record(turn.clone())?;
        let earlier = ledger.state.records.get(&turn).map(|record| record.trail.clone()).unwrap_or_default();
        let placement = match follows {
            true => {
                Placement::of(self, &place.options, &place.root, &earlier, &targets, reading.is_open_ended(&targets))
            }
            false => Placement::within(&place.root, &targets),
        };
        let visitor = ledger.setting.as_visitor(&place.root);
        let (mut own, others) = entries(&placement, reading, reading.step(who), ledger);
        own.step.trail.visitor_key.clone_from(&visitor.key);

        let looked = look_before(ledger, &own);
        let is_by_host = ledger
            .state
            .chat
            .current
            .as_ref()
            .and_then(|turn| turn.message.as_ref())
            .is_some_and(|message| message.starter == Starter::Host);
        let losses = placement.losses.into_iter().chain(losses_in(ledger, &own, looked.is_ok())).collect();
        if let Some(refusal) = warn_once(ledger, losses, turn.clone(), is_by_host)? {
            who.refuse(refusal);
        } else if !is_given_up() {
            ledger.apply(if looked.is_ok() { Event::StepBegan(own.step) } else { Event::StepUnwatched(own.step) })?;
            let turn = ledger.state.turn_of(who.subagent.as_ref());
            let record = visitor_record(ledger, &turn, &visitor)?;
            others.into_iter().for_each(|entry| self.begin_visit(who, visitor.clone(), entry, record.clone()));
            return looked;
        }
        // The call does not run, so its `cd` does not either.
        ledger.state.chat.shell = shell;
        looked
    }

    fn begin_visit(&self, who: &Who, setting: Setting, entry: Entry, mut record: TurnRecord) {
        let (agent, asker, root) = (self.clone(), who.clone(), entry.root.clone());
        if entry.step.scope == Scope::Nothing {
            // That store only has to know of the step, so the tool does not wait for it.
            let begin =
                |ledger: &mut Ledger| ledger.apply(Event::VisitBegan { step: entry.step, turn: Box::new(record) });
            return self.visit_other(&root, &who.apart(), setting, false, begin);
        }
        self.visit_other(&root, who, setting, true, move |ledger| {
            let looked = agent.tell_restores(ledger).and_then(|()| look_before(ledger, &entry));
            let (turn, is_by_host) = (ledger.state.turn_id(record.serial), record.starter == Starter::Host);
            let losses = losses_in(ledger, &entry, looked.is_ok());
            if let Some(refusal) = warn_once(ledger, losses, turn, is_by_host)? {
                asker.refuse(refusal);
            }
            // With no snapshot before it, the step can own nothing here.
            record.unwatched = looked.is_err();
            let scope = if looked.is_ok() { entry.step.scope } else { Scope::Paths(Vec::new()) };
            ledger
                .apply(Event::VisitBegan { step: NewStep { scope, ..entry.step }, turn: Box::new(record) })
                .and(looked)
        });
    }

    /// Tells the other stores of each step that has stopped in the chat's own workspace, `home`.
    pub(super) fn end_visits(&self, who: &Who, home: &Path, stopped: Vec<Step>) {
        for Step { turn, subagent, call, progress, folders, .. } in stopped {
            let setting = Setting { key: turn.key, ..self.setting(who) }.as_visitor(home);
            for root in folders {
                let (subagent, call, progress) = (subagent.clone(), call.clone(), progress.clone());
                self.visit_other(root.as_ref(), who, setting.clone(), false, move |ledger| {
                    let running = ledger.state.running_step(subagent.as_ref(), &call, true);
                    let has_work = running.is_some_and(|at| ledger.state.activity.steps[at].scope != Scope::Nothing);
                    ledger.apply(Event::VisitEnded { subagent, call, progress })?;
                    if has_work { ledger.look() } else { Ok(()) }
                });
            }
        }
    }

    /// Queues `job` with another store than the chat's own. Only a store that is busy holds the call back.
    fn visit_other(
        &self,
        root: &Path,
        who: &Who,
        setting: Setting,
        create: bool,
        job: impl FnOnce(&mut Ledger) -> Result<()> + Send + 'static,
    ) {
        let (agent, workspace) = match self.store(root) {
            Ok(workspace) => (self.clone(), workspace),
            Err(error) => return self.tell_failure(who, &error),
        };
        drop(self.queue(&workspace, who.clone(), move |workspace, who| {
            match agent.save_as(workspace, who, setting, create, job) {
                Err(error) if create && error.code() == ErrorCode::Busy => Err(error),
                _ => Ok(()),
            }
        }));
    }
}

/// The step as the chat's own workspace has it, and as each other store does.
fn entries(placement: &Placement, reading: &Reading, step: NewStep, ledger: &Ledger) -> (Entry, Vec<Entry>) {
    let (home, loose_root, none) = (&ledger.session.place.root, Path::new(LOOSE_ROOT), Share::default());
    let roots = BTreeSet::from_iter(placement.shares.keys().chain([home]));
    let share = |root: &PathBuf| placement.shares.get(root).unwrap_or(&none);
    // What each store records of the step.
    let covered = |root: &PathBuf| {
        if reading.is_exact() || root == loose_root { share(root).paths.clone() } else { vec![root.clone()] }
    };
    let entry = |root: &PathBuf| {
        let (own, inner) = (covered(root), roots.iter().filter(|other| **other != root && other.starts_with(root)));
        let inner = inner.copied().filter(|inner| own.iter().any(|path| inner.starts_with(path)));
        let step = NewStep { scope: scope_of(&own, root), shared: relative_to(inner, root), ..step.clone() };
        Entry { root: root.clone(), step, destroyed: share(root).destroyed.clone() }
    };
    let (mut own, mut others) =
        (entry(home), roots.iter().filter(|root| **root != home).map(|root| entry(root)).collect_vec());
    own.step.trail.folders = others.iter().map(|entry| entry.root.clone().into()).collect();
    own.step.trail.loose = share(&loose_root.into()).paths.iter().map(Into::into).collect();
    own.step.trail.unsaved.clone_from(&placement.unsaved);
    own.step.trail.unknown.extend(placement.has_unknown.then(|| step.label.clone()));

    // Another chat may be at work in a workspace that holds these paths too, and must not take them for its own.
    let paths = roots.iter().filter(|root| **root != loose_root).flat_map(|root| covered(root)).collect_vec();
    let holders = paths.iter().flat_map(|path| Workspace::holding(&ledger.session.place.options.home, path));
    for root in holders.unique().filter(|holder| roots.iter().all(|root| root != holder)) {
        let step = NewStep { scope: Scope::Nothing, shared: relative_to(&paths, root), ..step.clone() };
        others.push(Entry { root: root.to_owned(), step, destroyed: Vec::new() });
    }
    own.step.folders = others.iter().map(|entry| entry.root.clone().into()).collect();
    (own, others)
}

fn look_before(ledger: &mut Ledger, entry: &Entry) -> Result<()> {
    if let Scope::Paths(paths) = &entry.step.scope {
        ledger.session.focus = paths.iter().map(|path| RelPath::from(&path[..])).collect();
    }
    ledger.look()
}

/// The record that a turn begins with in a folder that it is followed into.
fn visitor_record(ledger: &Ledger, turn: &TurnId, visitor: &Setting) -> Result<TurnRecord> {
    let own = ledger.state.records.get(turn).cloned().unwrap_or_default();
    let TurnRecord { serial, number, began, starter, message_id, .. } = own;
    let (message, origin) = (ledger.message_of(turn)?, visitor.origin.clone());
    Ok(TurnRecord { serial, number, began, starter, message, message_id, origin, ..TurnRecord::default() })
}

/// What the step would destroy in this store's folder that the look before it has not saved.
fn losses_in(ledger: &Ledger, entry: &Entry, has_looked: bool) -> Vec<Unsaved> {
    let is_missed = |path: &PathBuf| ledger.session.place.is_loose() || !is_disposable(path, &entry.root);
    let destroyed = entry.destroyed.iter().filter(|path| path.starts_with(&entry.root)).collect_vec();
    let (paths, gap): (Vec<PathBuf>, _) = match has_looked {
        _ if destroyed.is_empty() => return Vec::new(),
        // The chat has been told that snapshots fail. A warning for each file would stop all work.
        false => (destroyed.into_iter().filter(|path| path.is_dir()).cloned().collect(), Gap::NoSnapshot),
        true => {
            let too_large =
                ledger.session.scanner.left_out().into_iter().filter(|each| each.reason == Omission::TooLarge);
            let too_large = too_large.map(|each| entry.root.join(each.path.as_path()));
            (
                too_large.filter(|path| destroyed.iter().any(|destroyed| path.starts_with(destroyed))).collect(),
                Gap::TooLarge,
            )
        }
    };
    paths.into_iter().filter(is_missed).map(|path| Unsaved { path: path.into(), gap }).collect()
}

/// The refusal for a step that would destroy `losses`, unless an earlier turn has had it.
fn warn_once(ledger: &mut Ledger, losses: Vec<Unsaved>, turn: TurnId, is_by_host: bool) -> Result<Option<Error>> {
    if losses.is_empty() {
        return Ok(None);
    }
    let paths = losses.iter().map(|loss| loss.path.as_encoded_bytes()).sorted().collect_vec().join(&0);
    let warning =
        Warning { digest: blake3::hash(&paths).to_hex()[..16].to_owned(), turn, is_by_host, at: ledger.now() };
    let is_answered = ledger.state.activity.warnings.iter().any(|earlier| earlier.answers(&warning));
    // A schedule that has been let through goes on being let through.
    if !is_answered || is_by_host {
        ledger.apply(Event::Warned(warning))?;
    }
    let losses = losses.iter().map(|loss| (RelPath::from(Path::new(&loss.path)), loss.gap.describe())).collect();
    Ok((!is_answered).then_some(Error::WouldBeLost { losses }))
}
