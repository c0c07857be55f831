//! Deletes snapshots: those that the user names, and those that a retention rule lets go.

use jiff::{SignedDuration, Timestamp};

use super::Session;
use super::catalog::{Entry, Kind, no_such_snapshot};
use crate::config::{Age, Keep, Settings};
use crate::error::{Error, ErrorCode, Result};
use crate::report::Removal;
use crate::store::Durability;

const SAFETY_LIFE: SignedDuration = SignedDuration::from_hours(24);
/// So that a new rule over a long history does not hold one turn up. Later checkpoints take the rest.
const MAX_AUTOMATIC: usize = 200;

impl Session<'_> {
    pub(crate) fn pin(&mut self, old: Entry, pinned: bool) -> Result<Entry> {
        let entry = Entry { pinned, ..old.clone() };
        self.rewrite(&old, &entry)?;
        self.store.commit(Durability::Synced).map(|()| entry)
    }

    /// By full id, all or none.
    pub(crate) fn delete(&mut self, ids: &[String], force: bool) -> Result<Removal> {
        if ids.is_empty() {
            return Err(ErrorCode::Invalid.error("no snapshot was named; give the full id of each one to delete"));
        }
        let find = |id: &String| match self.entry(id)? {
            Some(entry) if entry.pinned && !force => Err(Error::Pinned { id: id.clone() }),
            Some(entry) => Ok(entry),
            None => match self.resolve(id) {
                Ok(near) => Err(ErrorCode::NotFound
                    .error(format!("delete takes a full id, and {id:?} is only the start of {:?}", near.id))),
                Err(_) => Err(no_such_snapshot(id)),
            },
        };
        let mut entries = ids.iter().map(find).collect::<Result<Vec<_>>>()?;
        entries.sort_by_key(|entry| entry.seq);
        entries.dedup_by_key(|entry| entry.seq);
        self.delete_and_compact(&entries)
    }

    pub(crate) fn delete_all(&mut self, force: bool) -> Result<Removal> {
        let entries = self.entries_down_from(u64::MAX, usize::MAX)?.into_iter().rev();
        self.delete_and_compact(&entries.filter(|entry| force || !entry.pinned).collect::<Vec<_>>())
    }

    pub(crate) fn cleanup(&mut self, keep: Option<Keep>) -> Result<Removal> {
        let (count, age) = match keep {
            Some(Keep::Count(count)) => (Some(count), None),
            Some(Keep::Age(age)) => (None, Some(age)),
            None => self.place.settings().map(|settings| (settings.max_snapshots, settings.max_age))?,
        };
        if self.store.has_gap()? {
            let entries = self.entries_down_from(u64::MAX, usize::MAX)?;
            let unpinned = entries.iter().filter(|entry| !entry.pinned).count() as u64;
            self.update_summary(|summary| (summary.count, summary.unpinned) = (entries.len() as u64, unpinned))?;
        }
        let expired = self.expired(count, age, usize::MAX)?;
        self.delete_and_compact(&expired)
    }

    /// Stages the deletions that the settings ask for.
    pub(super) fn apply_retention(&mut self, settings: &Settings) -> Result<()> {
        // With commits lost, the count may be too high.
        if settings.auto_cleanup && !self.store.has_gap()? {
            let expired = self.expired(settings.max_snapshots, settings.max_age, MAX_AUTOMATIC)?;
            self.stage_deletions(&expired)?;
        }
        Ok(())
    }

    /// Frees now what retention would have freed later.
    pub(super) fn make_room(&mut self, settings: &Settings) -> Result<()> {
        if settings.auto_cleanup && !self.expired(settings.max_snapshots, settings.max_age, 1)?.is_empty() {
            self.commit_with(|session| session.apply_retention(settings))?;
        }
        // Compaction would wipe out the sign that commits were lost, which is the user's to accept.
        if self.summary()?.garbage > 0 && !self.store.has_gap()? {
            self.commit_with(|_| Ok(()))?;
            self.collect_all()?;
        }
        Ok(())
    }

    /// A snapshot goes when either rule says so. Pinned ones are neither counted nor taken.
    fn expired(&self, count: Option<u64>, age: Option<Age>, limit: usize) -> Result<Vec<Entry>> {
        let (summary, now) = (self.summary()?, Timestamp::now());
        let mut surplus = count.map_or(0, |count| summary.unpinned.saturating_sub(count));
        let too_old =
            |at: Timestamp| age.is_some_and(|age| now.duration_since(at).as_secs_f64() > age.duration().as_secs_f64());
        let pending = self.pending_restore()?.map(|pending| [pending.target.0, pending.safety.0]);
        let needed: Vec<u64> =
            [summary.head, summary.last_target].into_iter().flatten().chain(pending.into_iter().flatten()).collect();
        let (mut expired, mut next) = (Vec::new(), 0);
        loop {
            let page = self.unpinned_up_from(next, 8 + expired.len())?;
            for &(seq, created_at) in &page {
                if expired.len() == limit || (surplus == 0 && !too_old(created_at)) {
                    return Ok(expired);
                }
                (surplus, next) = (surplus.saturating_sub(1), seq + 1);
                let spared = |entry: &Entry| {
                    needed.contains(&seq)
                        || (entry.kind == Kind::Safety && now.duration_since(created_at) < SAFETY_LIFE)
                };
                expired.extend(self.entry_at(seq)?.filter(|entry| !spared(entry)));
            }
            if page.is_empty() {
                return Ok(expired);
            }
        }
    }

    fn stage_deletions(&mut self, entries: &[Entry]) -> Result<()> {
        let (head, pending) = (self.head()?, self.pending_restore()?);
        for entry in entries {
            self.delete_entry(entry)?;
            if let Some(pending) =
                pending.as_ref().filter(|pending| [pending.target.0, pending.safety.0].contains(&entry.seq))
            {
                crate::restore::clear_staging(self, pending);
                self.set_pending_restore(None)?;
            }
        }
        if let Some(head) = head.filter(|head| entries.iter().any(|entry| entry.seq == head.seq)) {
            let successor = match self.predecessor(&head)? {
                Some(entry) => Some(entry),
                None => self.entries_down_from(u64::MAX, 1)?.pop(),
            };
            self.update_summary(|summary| summary.head = successor.map(|entry| entry.seq))?;
        }
        if self.summary()?.count == 0 {
            self.remove_notes_of_snapshots()?;
        }
        Ok(())
    }

    fn delete_and_compact(&mut self, entries: &[Entry]) -> Result<Removal> {
        let size_before = self.store.measure()?;
        let attempt = |session: &mut Self| {
            session.stage_deletions(
                &entries
                    .iter()
                    .filter(|entry| session.entry_at(entry.seq).is_ok_and(|found| found.is_some()))
                    .cloned()
                    .collect::<Vec<_>>(),
            )?;
            session.store.commit(Durability::Synced)?;
            session.collect_all()
        };
        let outcome = match attempt(self) {
            Err(error) if error.code() == ErrorCode::StoreFull => self.store.shed_caches().and_then(|()| attempt(self)),
            outcome => outcome,
        };
        if let Err(error) = outcome {
            self.store.discard();
            let gone = entries.first().is_some_and(|entry| self.entry_at(entry.seq).is_ok_and(|found| found.is_none()));
            let state = if gone {
                "the snapshots are deleted, but not all of their space is back yet"
            } else {
                "nothing was deleted"
            };
            return Err(error.within(state));
        }
        if self.summary()?.count == 0 {
            self.scanner.forget(self.store.disk());
        }
        let freed_bytes = size_before.saturating_sub(self.store.measure()?);
        Ok(Removal { deleted: entries.iter().map(|entry| entry.id.clone()).collect(), freed_bytes })
    }
}
