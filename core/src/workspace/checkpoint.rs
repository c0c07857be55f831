//! Saves the workspace as a snapshot, within the room that the store has.
//!
//! One look at the workspace can make several snapshots, when its changes have several authors. Each [`Save`] but the
//! last then takes only its own paths, and all are committed together.

use super::catalog::{Base, Entry, Extras, GitRewind, Kind};
use super::describe::put_skipped;
use super::path_filter::PathFilter;
use super::series::{self, Link};
use super::{LockedWorkspace, gc, retention};
use crate::api::Metadata;
use crate::api::error::{Context, Error, ErrorCode, Limit, Result};
use crate::config::Settings;
use crate::path::RelPath;
use crate::scan::{Depth, Site};
use crate::tree::{
    Delta, Forest, Node, Omission, Omitted, Selection, count, differences, graft, left_out_differences, pair_renames,
};

/// A checkpoint never leaves less of the disk free.
pub(crate) const DISK_RESERVE: u64 = 1 << 30;
/// Kept back from files, for listings and records.
const METADATA_RESERVE: u64 = 32 << 10;
/// The longest tick of the clock by which Linux stamps files.
const CLOCK_TICK: std::time::Duration = std::time::Duration::from_millis(10);
const MAX_TEXT_LEN: usize = 64 << 10;

#[derive(Debug, Clone, Default)]
pub(crate) struct Save {
    pub id: Option<String>,
    pub message: Option<String>,
    pub metadata: Option<Metadata>,
    pub pin: bool,
    /// Skip it if it would hold no change.
    pub if_changed: bool,
    pub kind: Kind,
    /// Take the changes to these paths alone. `None` takes all that is left.
    pub paths: Option<Vec<RelPath>>,
    pub series: Option<Link>,
}

impl Save {
    pub(crate) fn check(&self) -> Result<()> {
        let invalid = |cause: &str| Err(ErrorCode::Invalid.error(cause));
        self.id.as_deref().map(crate::api::check_id).transpose()?;
        if self.message.as_ref().is_some_and(|message| message.len() > MAX_TEXT_LEN) {
            return invalid("the message is longer than 64 KiB; shorten it");
        }
        // It must read back, and the parser has a limit on depth.
        match self.metadata_json() {
            Some(json) if json.len() > MAX_TEXT_LEN || serde_json::from_str::<Metadata>(&json).is_err() => {
                invalid("the metadata is larger than 64 KiB or over 127 levels deep; store less in it")
            }
            _ => Ok(()),
        }
    }

    fn metadata_json(&self) -> Option<String> {
        self.metadata.as_ref().and_then(|metadata| serde_json::to_string(metadata).ok())
    }
}

/// How the workspace is looked at.
#[derive(Clone, Copy)]
pub(crate) struct Scan {
    pub depth: Depth<'static>,
    /// Save a folder that is gone as an empty one. Otherwise that is an error, since its volume may only be unmounted.
    pub may_be_gone: bool,
}

impl Default for Scan {
    fn default() -> Self {
        Self { depth: Depth::Changes, may_be_gone: false }
    }
}

/// A tree that is in the store's batch, and how it differs from its base.
#[derive(Clone)]
pub(crate) struct Captured {
    /// What differs, and is left out here or in the base.
    pub hidden: Vec<Delta>,
    pub tree: Node,
    pub base: Option<Base>,
    pub deltas: Vec<Delta>,
    pub skipped: Vec<Omitted>,
}

/// `None` if it was skipped.
pub(crate) fn save(session: &mut LockedWorkspace<'_>, save: Save) -> Result<Option<Entry>> {
    if session.place.is_loose() {
        return Err(Error::UnfitWorkspace { path: session.place.root.clone(), what: "the whole file system" });
    }
    Ok(save_all(session, Scan::default(), vec![save], |_, _| Ok(()))?.pop().flatten())
}

/// Makes a snapshot for each of `saves`, or `None` where one is skipped. If it makes any, `note` may stage records that
/// go into the same commit. On failure what was staged before still is, and no more.
pub(crate) fn save_all(
    session: &mut LockedWorkspace<'_>,
    scan: Scan,
    saves: Vec<Save>,
    note: impl FnOnce(&mut super::Catalog, &[Option<Entry>]) -> Result<()>,
) -> Result<Vec<Option<Entry>>> {
    let staged_before = session.catalog.store.staged();
    let saved = try_save_all(session, scan, saves, note).inspect_err(|_| session.catalog.store.restage(staged_before));
    session.catalog.store.discard_objects();
    saved
}

/// How many bytes a checkpoint would have to read.
pub(crate) fn measure(session: &mut LockedWorkspace<'_>) -> Result<u64> {
    let site = session.existing_site()?;
    session.scanner.look(&site, session.catalog.store.disk(), Depth::Changes)?;
    Ok(session.scanner.unread_bytes())
}

fn try_save_all(
    session: &mut LockedWorkspace<'_>,
    scan: Scan,
    saves: Vec<Save>,
    note: impl FnOnce(&mut super::Catalog, &[Option<Entry>]) -> Result<()>,
) -> Result<Vec<Option<Entry>>> {
    for save in &saves {
        save.check()?;
        if let Some(id) = save.id.clone()
            && session.catalog.entry(&id)?.is_some()
        {
            return Err(Error::IdTaken { id });
        }
    }
    let (settings, head) = (session.place.settings()?, session.catalog.head()?);
    let (captured, room) = observe(session, scan, head.as_ref(), &settings)?;
    let (mut parent, mut saved, mut hides_saved_paths) = (head.clone(), Vec::new(), false);
    for mut save in saves {
        let share = share_of(session, &captured, parent.as_ref(), save.paths.as_deref())?;
        let hidden = &share.hidden;
        if save.if_changed
            && parent.is_some()
            && share.deltas.is_empty()
            && !hidden.iter().any(|delta| is_news(delta, save.kind))
        {
            saved.push(None);
            continue;
        }
        hides_saved_paths |= hidden.iter().any(Delta::hides_saved_path);
        let link = save.series.take();
        let mut entry = new_entry(session, save, parent.as_ref(), share)?;
        link.map(|link| series::join(session.catalog, &mut entry, link)).transpose()?;
        session.catalog.add_entry(&entry)?;
        saved.push(Some(parent.insert(entry).clone()));
    }
    let Some(newest) = saved.iter().flatten().last() else {
        if session.catalog.summary()?.suspect && head.is_some_and(|head| head.tree == captured.tree) {
            session.catalog.commit_with(|catalog| catalog.update_summary(|summary| summary.suspect = false))?;
        }
        return session.catalog.store.repair().map(|()| saved);
    };
    let nothing_fits = room < 2 * METADATA_RESERVE
        && captured.skipped.iter().any(is_too_large)
        && captured.deltas.iter().all(|delta| delta.new.is_some_and(Node::is_left_out));
    if nothing_fits || session.catalog.store.batch_len() + 1024 > room {
        // No snapshot says that these files are too large, so a restore must not pass over them.
        session.scanner.reconsider_too_large(u64::MAX);
        return Err(store_full(session, &settings, &captured));
    }
    session.catalog.update_summary(|summary| (summary.head, summary.suspect) = (Some(newest.seq), false))?;
    note(session.catalog, &saved)?;
    retention::apply_retention(session, &settings)?;
    session.catalog.commit_with(|_| Ok(()))?;
    if hides_saved_paths {
        // Its undo tells the later changes to those paths by their times, which lag the clock by up to a tick.
        std::thread::sleep(CLOCK_TICK);
    }
    gc::schedule_collection(session);
    Ok(saved)
}

/// Puts the workspace's tree into the store's batch, and returns it with the room that the store had.
fn observe(
    session: &mut LockedWorkspace<'_>,
    scan: Scan,
    head: Option<&Entry>,
    settings: &Settings,
) -> Result<(Captured, u64)> {
    let mut room = room(session, settings)?;
    let site = match (session.site()?, head) {
        (Some(site), _) => site,
        (None, Some(head)) if scan.may_be_gone => {
            let forest = Forest::new(&session.catalog.store);
            let tree = forest.emptied(head.tree)?;
            let deltas = differences(&forest, Some(head.tree), tree, &Selection::All)?;
            let hidden = left_out_since(&forest, Some(head), tree, &[])?;
            return Ok((Captured { hidden, tree, base: Some(head.as_base()), deltas, skipped: Vec::new() }, room));
        }
        (None, _) => return Err(Error::WorkspaceGone { path: session.place.root.clone() }),
    };
    session.scanner.look(&site, session.catalog.store.disk(), scan.depth)?;
    if room < session.scanner.unread_bytes().saturating_add(METADATA_RESERVE) {
        retention::make_room(session, settings)?;
        room = self::room(session, settings)?;
    }
    let room_for_files = room.saturating_sub(METADATA_RESERVE);
    session.scanner.reconsider_too_large(room_for_files);
    session.scanner.fit(&site, &session.catalog.store, head.map(|head| head.tree), room_for_files)?;
    let is_suspect = session.catalog.summary()?.suspect;
    Ok((capture(session, &site, head, is_suspect)?, room))
}

/// Stores what the last look saw. With `check_all`, or on meeting damage, it takes nothing of head's on trust.
pub(crate) fn capture(
    session: &mut LockedWorkspace<'_>,
    site: &Site<'_>,
    head: Option<&Entry>,
    check_all: bool,
) -> Result<Captured> {
    let (forest, base) = (Forest::new(&session.catalog.store), head.map(Entry::as_base));
    let tree = session.scanner.capture(site, &forest, head.filter(|_| !check_all).map(|head| head.tree))?;
    let deltas = match differences(&forest, base.map(|base| base.tree), tree, &Selection::All) {
        Err(Error::Damaged) if !check_all => return capture(session, site, head, true),
        // The new snapshot is whole, and only what it changed is unknown.
        Err(Error::Damaged) => differences(&forest, None, tree, &Selection::All)?,
        deltas => deltas?,
    };
    let skipped = session.scanner.left_out();
    Ok(Captured { hidden: left_out_since(&forest, head, tree, &skipped)?, tree, base, deltas, skipped })
}

/// `parent`'s tree, with the changes to `paths`, or with all that are left.
fn share_of(
    session: &LockedWorkspace<'_>,
    captured: &Captured,
    parent: Option<&Entry>,
    paths: Option<&[RelPath]>,
) -> Result<Captured> {
    let (forest, base) = (Forest::new(&session.catalog.store), parent.map(Entry::as_base));
    let Some(parent) = parent.filter(|_| paths.is_some() || base != captured.base) else { return Ok(captured.clone()) };
    let tree = graft(&forest, Some(parent.tree), Some(captured.tree), &Selection::of(paths))?.unwrap_or(parent.tree);
    let deltas = differences(&forest, Some(parent.tree), tree, &Selection::All)?;
    let hidden = left_out_since(&forest, Some(parent), tree, &captured.skipped)?;
    Ok(Captured { hidden, tree, base, deltas, skipped: captured.skipped.clone() })
}

/// `forest` has to be the one that made `tree`. Another would read it from the log, and dropping it then costs a sync.
fn left_out_since(forest: &Forest<'_>, parent: Option<&Entry>, tree: Node, skipped: &[Omitted]) -> Result<Vec<Delta>> {
    let Some(parent) = parent.filter(|parent| parent.skipped.is_some() || !skipped.is_empty()) else {
        return Ok(Vec::new());
    };
    match left_out_differences(forest, Some(parent.tree), tree) {
        // The deltas then hold every path, so the snapshot is made anyway.
        Err(Error::Damaged) => Ok(Vec::new()),
        deltas => deltas,
    }
}

/// Whether a change in what is left out is worth a snapshot. Ignored paths and caches may come and go, except around a
/// turn, whose undo has to say which of them it destroyed.
fn is_news(delta: &Delta, kind: Kind) -> bool {
    match (delta.old, delta.new) {
        (Some(Node::LeftOut(old)), Some(Node::LeftOut(new))) => old.is_gap() != new.is_gap(),
        (Some(Node::LeftOut(reason)), None) => reason.is_gap() || (reason.hides_data() && kind != Kind::Named),
        (None, Some(Node::LeftOut(reason))) => {
            reason.is_gap() || (reason.hides_data() && matches!(kind, Kind::SessionStart | Kind::TurnStart))
        }
        _ => true,
    }
}

pub(crate) fn new_entry(
    session: &LockedWorkspace<'_>,
    save: Save,
    parent: Option<&Entry>,
    captured: Captured,
) -> Result<Entry> {
    let store = &session.catalog.store;
    let superseded = captured.deltas.iter().filter_map(|delta| delta.old?.content()).map(|blob| blob.len);
    let weight = superseded.fold(store.batch_len().min(64 << 10) + 1024, u64::saturating_add);
    Ok(Entry {
        seq: session.catalog.summary()?.last_seq + 1,
        metadata: save.metadata_json(),
        id: save.id.map_or_else(|| unused_id(session), Ok)?,
        kind: save.kind,
        parent: parent.map(|parent| (parent.seq, parent.id.clone())),
        tree: captured.tree,
        base: captured.base,
        created_at: session.place.options.clock.now(),
        message: save.message,
        pinned: save.pin,
        extras: Extras { changed_paths: PathFilter::of(&captured.deltas), ..Extras::default() },
        counts: count(&pair_renames(captured.deltas)),
        skipped: put_skipped(store, &captured.skipped)?,
        remark: session.scanner.remark(),
        undoes: Vec::new(),
        git: GitRewind::default(),
        weight: weight.min(store.len()),
    })
}

fn unused_id(session: &LockedWorkspace<'_>) -> Result<String> {
    loop {
        let mut id = format!("{:016x}", crate::store::random());
        id.truncate(session.labels.id_len);
        if session.catalog.entry(&id)?.is_none() {
            return Ok(id);
        }
    }
}

/// The free bytes of the store's disk.
pub(crate) fn disk_free(session: &LockedWorkspace<'_>) -> Result<u64> {
    crate::sys::disk_space(&session.place.folder.0).map(|(free, _)| free).context(|| "measure the store's disk")
}

pub(crate) fn room(session: &mut LockedWorkspace<'_>, settings: &Settings) -> Result<u64> {
    // A store that cannot be written says so at the first write, and a preview needs none.
    let _ = session.catalog.store.trim_leftovers();
    let on_disk = disk_free(session)?.saturating_sub(DISK_RESERVE);
    Ok(settings.max_store_size.saturating_sub(session.catalog.store.len()).min(on_disk))
}

fn store_full(session: &LockedWorkspace<'_>, settings: &Settings, captured: &Captured) -> Error {
    let free = disk_free(session).unwrap_or_default();
    let limit =
        if free.saturating_sub(DISK_RESERVE) < settings.max_store_size.saturating_sub(session.catalog.store.len()) {
            Limit::Disk { free_bytes: free }
        } else {
            Limit::MaxStoreSize { bytes: settings.max_store_size }
        };
    let too_large = captured.skipped.iter().filter(|skip| is_too_large(skip)).map(|skip| &skip.path);
    let grown = captured.deltas.iter().filter(|delta| delta.new.is_some_and(|new| !new.is_left_out()));
    Error::StoreFull { limit, paths: too_large.chain(grown.map(|delta| &delta.path)).cloned().collect() }
}

fn is_too_large(skip: &Omitted) -> bool {
    skip.reason == Omission::TooLarge
}
