//! Fetches and cleans the messages that the index points to. `None` means that the index no longer matches the files.

use std::ops::Range;

use super::HistoryPage;
use super::clean::{self, Length, divider, render};
use super::event::{Entry, Shown};
use super::host::{Host, Source};
use super::index::{Index, Row};
use super::json::{Tape, decode, quote};
use crate::api::error::Result;

const MAX_PAGE_BYTES: usize = 6 << 20;
/// How much is read at once, and so at most in vain when a page fills up.
const BATCH_BYTES: u64 = 1 << 20;

pub(super) fn page(
    host: &mut Host,
    index: &Index,
    mut page: HistoryPage,
    limit: u64,
    before: u64,
) -> Result<Option<HistoryPage>> {
    let summary = &index.summary;
    let end = summary.len().min(before.saturating_sub(1));
    page.session_id = summary.current.clone();
    for id in summary.parts.iter().map(|part| part.session_id()).chain(summary.current.as_deref()) {
        if !page.session_ids_merged.iter().any(|known| known == id) {
            page.session_ids_merged.push(id.to_owned());
        }
    }
    page.epoch = format!("{:016x}", summary.epoch);
    page.damaged_lines = summary.damaged();
    page.warnings.extend(summary.listing.problems.iter().cloned());
    let room = MAX_PAGE_BYTES.saturating_sub(page.to_json().len() + 64);
    let Some(messages) = messages(host, index, end.saturating_sub(limit)..end, Length::Capped, room)? else {
        return Ok(None);
    };
    let older = end - messages.len() as u64;
    let seqs = (!messages.is_empty()).then_some((older + 1, end));
    (page.oldest_seq, page.newest_seq) = seqs.unzip();
    Ok(Some(HistoryPage { messages, has_more: older > 0, ..page }))
}

pub(super) fn message(host: &mut Host, index: &Index, position: u64) -> Result<Option<String>> {
    Ok(messages(host, index, position..position + 1, Length::Whole, usize::MAX)?.and_then(|mut found| found.pop()))
}

/// The newest messages of `range` that fit in `room` bytes, oldest first.
fn messages(
    host: &mut Host,
    index: &Index,
    range: Range<u64>,
    length: Length,
    mut room: usize,
) -> Result<Option<Vec<String>>> {
    let Some(rows) = index.rows(range.clone()) else { return Ok(None) };
    let mut newest_first = Vec::with_capacity(rows.len());
    let mut rest = rows.as_slice();
    'filling: while !rest.is_empty() {
        let batch;
        (rest, batch) = rest.split_at(batch_start(index, rest));
        let Some(cleaned) = clean_batch(host, index, batch, range.start + rest.len() as u64 + 1, length)? else {
            return Ok(None);
        };
        for message in cleaned.into_iter().rev() {
            let Some(left) = room.checked_sub(message.len() + 1) else { break 'filling };
            room = left;
            newest_first.push(message);
        }
    }
    newest_first.reverse();
    Ok(Some(newest_first))
}

/// Where the last run of rows begins that lie close together in one transcript.
fn batch_start(index: &Index, rows: &[Row]) -> usize {
    let mut bytes = 0;
    let apart = rows.windows(2).rposition(|pair| {
        let (row, next) = (pair[0], pair[1]);
        let (end, near) = match index.summary.parts[row.part].source {
            Source::Rows { .. } => (row.at + 1, 8),
            _ => (row.at + u64::from(row.len), 16 << 10),
        };
        bytes += u64::from(row.len) + next.at.saturating_sub(end).min(near);
        row.part != next.part
            || row.len == 0
            || next.len == 0
            || !(end..end + near).contains(&next.at)
            || bytes > BATCH_BYTES
    });
    apart.map_or(0, |at| at + 1)
}

fn clean_batch(
    host: &mut Host,
    index: &Index,
    rows: &[Row],
    first_seq: u64,
    length: Length,
) -> Result<Option<Vec<String>>> {
    let parts = &index.summary.parts;
    let part = &parts[rows[0].part];
    if rows[0].len == 0 {
        let next_began = parts.get(rows[0].part + 1).and_then(|next| next.head.began);
        let time = part.source.archived_at().filter(|&time| time > 0).or(next_began).or(part.head.began).unwrap_or(0);
        return Ok(Some(vec![divider(Shown::Reset, &quote(&format!("reset:{}", part.session_id())), time, first_seq)]));
    }
    let Some(transcript) = host.open(&part.source)? else { return Ok(None) };
    let places: Vec<_> = rows.iter().map(|row| (row.at, row.len)).collect();
    let (mut cleaned, mut tape) = (Vec::with_capacity(rows.len()), Tape::new(clean::LEVELS));
    transcript.fetch(&places, |position, line| {
        let (row, line) = (rows[position], decode(line));
        let is_expected = |entry: Entry| (entry.id, entry.gist, entry.shown) == (row.id, row.gist, Some(row.shown));
        if let Some(event) = tape.parse(&line).filter(|&event| Entry::of(event).is_some_and(is_expected)) {
            cleaned.push(render(event, row.shown, first_seq + position as u64, length));
        }
    })?;
    Ok((cleaned.len() == rows.len()).then_some(cleaned))
}
