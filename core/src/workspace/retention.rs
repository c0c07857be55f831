//! Deletes snapshots: those that the user names, and those that a retention rule lets go.

use jiff::{SignedDuration, Timestamp};

use super::LockedWorkspace;
use super::catalog::{Entry, Kind, no_such_snapshot};
use crate::api::Removal;
use crate::api::error::{Error, ErrorCode, Result};
use crate::config::{Age, Keep, Settings};
use crate::store::Durability;

const SAFETY_LIFE: SignedDuration = SignedDuration::from_hours(24);
/// So that a new rule over a long history does not hold one turn up. Later checkpoints take the rest.
const MAX_AUTOMATIC: usize = 200;

pub(crate) fn pin(session: &mut LockedWorkspace<'_>, entry: Entry, pinned: bool) -> Result<Entry> {
    session.catalog.commit_with(|catalog| catalog.update_entry(entry.seq, |entry| entry.pinned = pinned))?;
    Ok(Entry { pinned, ..entry })
}

/// By full id, all or none.
pub(crate) fn delete(session: &mut LockedWorkspace<'_>, ids: &[String], force: bool) -> Result<Removal> {
    if ids.is_empty() {
        return Err(ErrorCode::Invalid.error("no snapshot was named; give the full id of each one to delete"));
    }
    let find = |id: &String| match session.catalog.entry(id)? {
        Some(entry) if entry.pinned && !force => Err(Error::Pinned { id: id.clone() }),
        Some(entry) => Ok(entry),
        None => match session.catalog.resolve(id) {
            Ok(near) => Err(ErrorCode::NotFound
                .error(format!("delete takes a full id, and {id:?} is only the start of {:?}", near.id))),
            Err(_) => Err(no_such_snapshot(id)),
        },
    };
    let mut entries = ids.iter().map(find).collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| entry.seq);
    entries.dedup_by_key(|entry| entry.seq);
    delete_and_compact(session, &entries)
}

pub(crate) fn delete_all(session: &mut LockedWorkspace<'_>, force: bool) -> Result<Removal> {
    let entries = session.catalog.entries_down_from(u64::MAX, usize::MAX)?.into_iter().rev();
    delete_and_compact(
        session,
        &entries.filter(|entry| entry.is_listed() && (force || !entry.pinned)).collect::<Vec<_>>(),
    )
}

pub(crate) fn cleanup(session: &mut LockedWorkspace<'_>, keep: Option<Keep>) -> Result<Removal> {
    let (count, age) = match keep {
        Some(Keep::Count(count)) => (Some(count), None),
        Some(Keep::Age(age)) => (None, Some(age)),
        None => session.place.settings().map(|settings| (settings.max_snapshots, settings.max_age))?,
    };
    if session.catalog.store.has_gap()? {
        let mut entries = session.catalog.entries_down_from(u64::MAX, usize::MAX)?;
        entries.retain(Entry::is_listed);
        let unpinned = entries.iter().filter(|entry| !entry.pinned).count() as u64;
        session
            .catalog
            .update_summary(|summary| (summary.count, summary.unpinned) = (entries.len() as u64, unpinned))?;
    }
    let expired = expired(session, count, age, usize::MAX)?;
    delete_and_compact(session, &expired)
}

/// Stages the deletions that the settings ask for.
pub(super) fn apply_retention(session: &mut LockedWorkspace<'_>, settings: &Settings) -> Result<()> {
    // With commits lost, the count may be too high.
    if settings.auto_cleanup && !session.catalog.store.has_gap()? {
        let expired = expired(session, settings.max_snapshots, settings.max_age, MAX_AUTOMATIC)?;
        stage_deletions(session, &expired)?;
    }
    Ok(())
}

/// Frees now what retention would have freed later.
pub(super) fn make_room(session: &mut LockedWorkspace<'_>, settings: &Settings) -> Result<()> {
    if settings.auto_cleanup && !expired(session, settings.max_snapshots, settings.max_age, 1)?.is_empty() {
        apply_retention(session, settings)?;
        session.catalog.commit_with(|_| Ok(()))?;
    }
    // Compaction would wipe out the sign that commits were lost, which is the user's to accept.
    if session.catalog.summary()?.garbage > 0 && !session.catalog.store.has_gap()? {
        session.catalog.commit_with(|_| Ok(()))?;
        super::gc::collect_all(session)?;
    }
    Ok(())
}

/// A snapshot goes when either rule says so. Pinned ones are neither counted nor taken.
fn expired(session: &LockedWorkspace<'_>, count: Option<u64>, age: Option<Age>, limit: usize) -> Result<Vec<Entry>> {
    let (summary, now) = (session.catalog.summary()?, session.place.options.clock.now());
    let mut surplus = count.map_or(0, |count| summary.unpinned.saturating_sub(count));
    let too_old =
        |at: Timestamp| age.is_some_and(|age| now.duration_since(at).as_secs_f64() > age.duration().as_secs_f64());
    let pending = session.catalog.pending_restore()?.map(|pending| [pending.target.0, pending.safety.0]);
    let needed: Vec<u64> =
        [summary.head, summary.last_target].into_iter().flatten().chain(pending.into_iter().flatten()).collect();
    let (mut expired, mut next) = (Vec::new(), 0);
    loop {
        let page = session.catalog.unpinned_up_from(next, 8 + expired.len())?;
        for &(seq, created_at) in &page {
            if expired.len() == limit || (surplus == 0 && !too_old(created_at)) {
                return Ok(expired);
            }
            (surplus, next) = (surplus.saturating_sub(1), seq + 1);
            let spared = |entry: &Entry| {
                let first = entry.extras.series.as_ref().map_or(seq, |series| series.first);
                needed.iter().any(|needed| (first..=seq).contains(needed))
                    || (entry.kind == Kind::Safety && now.duration_since(created_at) < SAFETY_LIFE)
            };
            expired.extend(session.catalog.entry_at(seq)?.filter(|entry| !spared(entry)));
        }
        if page.is_empty() {
            return Ok(expired);
        }
    }
}

fn stage_deletions(session: &mut LockedWorkspace<'_>, entries: &[Entry]) -> Result<()> {
    let (head, pending) = (session.catalog.head()?, session.catalog.pending_restore()?);
    let mut entries = entries.to_vec();
    for listed in 0..entries.len() {
        entries.extend(super::series::steps_behind(session.catalog, &entries[listed])?);
    }
    entries.sort_by_key(|entry| entry.seq);
    entries.dedup_by_key(|entry| entry.seq);
    for entry in &entries {
        session.catalog.delete_entry(entry)?;
        if let Some(pending) =
            pending.as_ref().filter(|pending| [pending.target.0, pending.safety.0].contains(&entry.seq))
        {
            crate::restore::clear_staging(session, pending);
            session.catalog.set_pending_restore(None)?;
        }
    }
    if let Some(head) = head.filter(|head| entries.iter().any(|entry| entry.seq == head.seq)) {
        let successor = match session.catalog.predecessor(&head)? {
            Some(entry) => Some(entry),
            None => session.catalog.entries_down_from(u64::MAX, 1)?.pop(),
        };
        session.catalog.update_summary(|summary| summary.head = successor.map(|entry| entry.seq))?;
    }
    if session.catalog.summary()?.count == 0 {
        session.catalog.remove_notes_of_snapshots()?;
    }
    Ok(())
}

fn delete_and_compact(session: &mut LockedWorkspace<'_>, entries: &[Entry]) -> Result<Removal> {
    let size_before = session.catalog.store.measure()?;
    let attempt = |session: &mut LockedWorkspace<'_>| {
        stage_deletions(
            session,
            &entries
                .iter()
                .filter(|entry| session.catalog.entry_at(entry.seq).is_ok_and(|found| found.is_some()))
                .cloned()
                .collect::<Vec<_>>(),
        )?;
        session.catalog.store.commit(Durability::Synced)?;
        super::gc::collect_all(session)
    };
    let outcome = match attempt(session) {
        Err(error) if error.code() == ErrorCode::StoreFull => {
            session.catalog.store.shed_caches().and_then(|()| attempt(session))
        }
        outcome => outcome,
    };
    if let Err(error) = outcome {
        session.catalog.store.discard();
        let gone =
            entries.first().is_some_and(|entry| session.catalog.entry_at(entry.seq).is_ok_and(|found| found.is_none()));
        let state = if gone {
            "the snapshots are deleted, but not all of their space is back yet"
        } else {
            "nothing was deleted"
        };
        return Err(error.within(state));
    }
    if session.catalog.summary()?.count == 0 {
        session.scanner.forget(session.catalog.store.disk());
    }
    let freed_bytes = size_before.saturating_sub(session.catalog.store.measure()?);
    Ok(Removal { deleted: entries.iter().map(|entry| entry.id.clone()).collect(), freed_bytes })
}
