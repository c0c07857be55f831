//! Numbers a chat's messages and knows where each is stored, so that a page costs only what it holds.
//!
//! The index is extended while the chat only grows. After any other change it is built again, and the epoch changes
//! unless the old messages still come first.

mod branch;
mod file;
mod join;

use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) use self::file::{Row, Shelf};
use self::join::{Part, join, rows_of};
use super::event::Shown;
use super::host::{FileListing, Found, Host, Places, Source};
use crate::api::error::Result;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Summary {
    pub listing: FileListing,
    pub current: Option<String>,
    pub parts: Vec<Part>,
    pub epoch: u64,
    /// The position of the latest reset.
    last_reset: Option<u64>,
    stored: u64,
    /// A running hash of the stored rows.
    digest: u64,
    open_ended: bool,
}

impl Summary {
    fn count(&mut self, rows: &[Row]) {
        for row in rows {
            // A boundary may give way to the host's own reset event, and is the same row for all that.
            let identity = if row.shown == Shown::Reset { 0 } else { row.id ^ u64::from(row.gist) };
            self.digest = xxh3_64_with_seed(&identity.to_le_bytes(), self.digest);
            if row.shown == Shown::Reset {
                self.last_reset = Some(self.stored);
            }
            self.stored += 1;
        }
    }

    fn ends_with_reset(&self) -> bool {
        self.last_reset.is_some_and(|position| position + 1 == self.stored)
    }

    /// After a reset the new session has no transcript until its first message. Its boundary shows at once.
    fn awaits_transcript(&self) -> bool {
        let current = self.current.as_deref();
        current.is_some()
            && self.stored > 0
            && !self.ends_with_reset()
            && !self.parts.iter().any(|part| part.is_current(current))
    }

    pub fn len(&self) -> u64 {
        self.stored + u64::from(self.awaits_transcript())
    }

    pub fn damaged(&self) -> u64 {
        self.parts.iter().map(|part| part.damaged).sum()
    }
}

pub(super) struct Index<'a> {
    shelf: &'a mut Shelf,
    pub summary: Summary,
}

impl<'a> Index<'a> {
    /// The index of the chat as it is now. With `distrust`, nothing but the epoch is taken from the shelf.
    /// `None` if the host moved a file meanwhile.
    pub fn current(
        host: &mut Host,
        keys: &[String],
        places: &Places,
        shelf: &'a mut Shelf,
        distrust: bool,
    ) -> Result<Option<Self>> {
        let saved = shelf.summary().unwrap_or_default();
        let mut listing = if distrust { FileListing::default() } else { saved.listing.clone() };
        let Some(Found { current, sources }) = host.discover(keys, places, &mut listing)? else { return Ok(None) };
        let known = if distrust { &[] } else { saved.parts.as_slice() };
        let Some(mut parts) = describe(host, sources, known)? else { return Ok(None) };
        parts.sort_by_cached_key(|part| part.order(current.as_deref()));

        let mut index = Self { shelf, summary: Summary { listing, current, parts, ..saved.clone() } };
        let added = if distrust || saved.stored == 0 { None } else { index.extend(host, &saved.parts)? };
        let (kept, rows) = match added {
            Some(rows) => (saved.stored, rows),
            None => match index.rebuild(host, &saved)? {
                Some(rows) => (0, rows),
                None => return Ok(None),
            },
        };
        let is_unknown_key = index.summary.stored == 0 && saved.stored == 0;
        if (distrust || index.summary != saved) && !is_unknown_key {
            index.shelf.write(kept, &rows, &index.summary);
        }
        Ok(Some(index))
    }

    /// The rows to add, if the chat has only grown since it had these parts.
    fn extend(&mut self, host: &mut Host, before: &[Part]) -> Result<Option<Vec<Row>>> {
        let mut ends_with_reset = self.summary.ends_with_reset();
        let parts = &mut self.summary.parts;
        let Some((known, new)) = parts.split_at_checked(before.len()) else { return Ok(None) };
        let last = before.len() - 1;
        let is_in_place = |(at, (now, then)): (usize, (&Part, &Part))| {
            now.source.is_same(&then.source)
                && now.head == then.head
                && (at == last || now.source.has_content_of(&then.source))
        };
        let repeats = |part: &Part| part.head.predated || known.iter().any(|earlier| part.may_repeat(earlier));
        if !known.iter().zip(before).enumerate().all(is_in_place) || new.iter().any(repeats) {
            return Ok(None);
        }
        let mut rows = Vec::new();
        if !known[last].source.has_content_of(&before[last].source) {
            let is_copy = known[..last].iter().any(|earlier| earlier.was_read() && known[last].may_repeat(earlier));
            let Some(added) = grow(host, &mut parts[last], &before[last], last)? else { return Ok(None) };
            let doubles_boundary = ends_with_reset && added.first().is_some_and(|row| row.shown == Shown::Reset);
            let ids: HashSet<_> = added.iter().map(|row| row.id).collect();
            let has_any = |stored: Vec<Row>| stored.iter().any(|row| ids.contains(&row.id));
            if !self.summary.open_ended
                || doubles_boundary
                || is_copy && self.shelf.rows(0..self.summary.stored).is_none_or(has_any)
            {
                return Ok(None);
            }
            ends_with_reset = added.last().map_or(ends_with_reset, |row| row.shown == Shown::Reset);
            rows = added;
        }
        if parts.len() > before.len() {
            let Some(joined) = join(host, parts, before.len(), ends_with_reset.then_some(Shown::Reset))? else {
                return Ok(None);
            };
            self.summary.open_ended = joined.open_ended;
            rows.extend(joined.rows);
        }
        self.summary.count(&rows);
        Ok(Some(rows))
    }

    fn rebuild(&mut self, host: &mut Host, saved: &Summary) -> Result<Option<Vec<Row>>> {
        let summary = &mut self.summary;
        let Some(joined) = join(host, &mut summary.parts, 0, None)? else { return Ok(None) };
        for part in &summary.parts {
            if let Some(before) = saved.parts.iter().find(|before| before.source.is_same(&part.source))
                && part.source.was_being_rewritten(before.bookmark, part.bookmark)?
            {
                return Ok(None);
            }
        }
        (summary.stored, summary.digest, summary.last_reset) = (0, 0, None);
        summary.open_ended = joined.open_ended;
        let (old, new) = joined.rows.split_at(joined.rows.len().min(saved.stored as usize));
        summary.count(old);
        let past_stands = saved.stored > 0 && (summary.stored, summary.digest) == (saved.stored, saved.digest);
        summary.count(new);
        if !past_stands {
            // Made from the transcripts alone where it can be, so that losing the cache does not change it.
            let first = joined.rows.first().map_or(0, |row| row.id ^ u64::from(row.gist));
            let natural = xxh3_64_with_seed(&first.to_le_bytes(), joined.abandoned);
            let is_new_start = self.shelf.rows(0..1).is_none_or(|rows| rows[0].id ^ u64::from(rows[0].gist) != first);
            let next = xxh3_64_with_seed(&saved.epoch.to_le_bytes(), summary.digest);
            summary.epoch = if saved.stored == 0 || is_new_start && natural != saved.epoch { natural } else { next };
        }
        Ok(Some(joined.rows))
    }

    /// `None` if the shelf is damaged.
    pub fn rows(&self, range: Range<u64>) -> Option<Vec<Row>> {
        let stored = self.summary.stored;
        let mut rows = self.shelf.rows(range.start.min(stored)..range.end.min(stored))?;
        if range.contains(&stored) {
            rows.push(Row::boundary(self.summary.parts.len() - 1));
        }
        rows.iter().all(|row| row.part < self.summary.parts.len()).then_some(rows)
    }
}

/// Pairs each source with what is known of it, reading the start of those that are new or changed.
fn describe(host: &mut Host, sources: Vec<Source>, known: &[Part]) -> Result<Option<Vec<Part>>> {
    let mut parts = Vec::with_capacity(sources.len());
    for source in sources {
        let before = known.iter().find(|part| part.source.is_same(&source));
        let head = match before.filter(|part| part.source.has_content_of(&source)) {
            Some(part) => part.head.clone(),
            None => match host.open(&source)? {
                Some(transcript) => transcript.head()?,
                None => return Ok(None),
            },
        };
        parts.push(match before {
            Some(part) => Part { source, head, ..*part },
            None => Part::new(source, head),
        });
    }
    Ok(Some(parts))
}

/// The rows that were appended to a part. `None` if anything else happened to it.
fn grow(host: &mut Host, part: &mut Part, before: &Part, number: usize) -> Result<Option<Vec<Row>>> {
    let has_grown = match (&before.source, &part.source) {
        (Source::File { stamp: then, .. }, Source::File { stamp: now, .. }) => now.size > then.size,
        (Source::Rows { window: then, .. }, Source::Rows { window: now, .. }) => {
            now.generation == then.generation
                && now.span.zip(then.span).is_some_and(|(now, then)| now.0 == then.0 && now.1 > then.1)
        }
        _ => false,
    };
    let Some(transcript) = host.open(&part.source)?.filter(|_| has_grown) else { return Ok(None) };
    let Some((mut scan, bookmark)) = transcript.scan(part.bookmark)? else { return Ok(None) };
    let Some(tip) = part.tip.follow(&scan.entries) else { return Ok(None) };
    (part.bookmark, part.tip, part.damaged) = (bookmark, tip, part.damaged + scan.damaged);
    branch::hide_mirrors(&mut scan.entries, &mut part.last_reply);
    Ok(Some(rows_of(&scan.entries, number).collect()))
}
