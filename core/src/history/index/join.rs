//! Puts a chat's transcripts in order and joins them: copies of one conversation merge, and resets part the others.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::branch::{Tip, hide_mirrors, keep_live};
use super::file::Row;
use crate::api::error::Result;
use crate::history::event::{Entry, Head, Id, Shown};
use crate::history::host::{Bookmark, Host, Name, Source};

/// One stored transcript, and how far the index has got in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::history) struct Part {
    pub source: Source,
    pub head: Head,
    pub(super) bookmark: Bookmark,
    pub(super) tip: Tip,
    pub(super) last_reply: Option<u32>,
    pub(super) damaged: u64,
}

impl Part {
    pub(super) fn new(source: Source, head: Head) -> Self {
        Self { source, head, bookmark: Bookmark::default(), tip: Tip::default(), last_reply: None, damaged: 0 }
    }

    /// Some hosts keep one file name through resets, so a file's own header counts for more than its name.
    pub fn session_id(&self) -> &str {
        self.head.session_id.as_deref().filter(|_| self.is_file()).unwrap_or(self.source.session_id())
    }

    /// False for one that a rewind's copy supersedes.
    pub(super) fn was_read(&self) -> bool {
        self.bookmark != Bookmark::default()
    }

    /// Whether it is a file that a reset or a deletion ended. A `.bak` is an earlier state of one that went on.
    fn was_closed(&self) -> bool {
        matches!(&self.source, Source::File { file, .. } if file.archived_at.is_some() && !file.path.to_string_lossy().contains(".jsonl.bak."))
    }

    fn is_file(&self) -> bool {
        matches!(self.source, Source::File { .. })
    }

    pub(super) fn is_current(&self, current: Option<&str>) -> bool {
        self.source.archived_at().is_none()
            && [self.session_id(), self.source.session_id()].iter().any(|id| Some(*id) == current)
    }

    /// By when it began. The current one is last whatever the clock said, since it alone may grow.
    pub(super) fn order(&self, current: Option<&str>) -> (bool, i64, usize, i64, String) {
        let (noted_at, form) = match &self.source {
            Source::File { file, .. } => (file.noted_at, 0),
            Source::Archive { .. } => (None, 1),
            Source::Rows { window, .. } => (window.created_at, 2 + window.ancestors),
        };
        let ended = self.source.archived_at().or(noted_at).unwrap_or(i64::MAX);
        (self.is_current(current), self.head.began.unwrap_or(ended), form, ended, self.session_id().to_owned())
    }

    /// Whether this is a rewind's copy of all of `earlier`.
    fn supersedes(&self, earlier: &Self) -> bool {
        let follows =
            |id| matches!(&self.source, Source::Rows { window, .. } if window.previous.as_deref() == Some(id));
        follows(earlier.session_id()) && self.has_root_of(earlier)
    }

    fn has_root_of(&self, other: &Self) -> bool {
        self.head.root.is_some() && self.head.root == other.head.root
    }

    /// Whether an event with the same id in `earlier` is the same event. Ids are too short to be unique everywhere.
    pub(super) fn may_repeat(&self, earlier: &Self) -> bool {
        let restarted = [self, earlier].iter().all(|part| part.is_file() && part.head.session_id.is_some())
            && self.head.began != earlier.head.began;
        let restarted = restarted || self.is_file() && earlier.was_closed() && !self.has_root_of(earlier);
        let parent =
            self.head.parent.as_deref().map(|parent| Name::parse(parent).map_or(parent, |name| name.session_id()));
        self.session_id() == earlier.session_id() && !restarted
            || parent.is_some_and(|parent| parent.split(':').any(|word| word == earlier.session_id()))
            || !self.is_file() && self.has_root_of(earlier)
    }
}

pub(super) fn rows_of(entries: &[Entry], part: usize) -> impl Iterator<Item = Row> {
    entries
        .iter()
        .filter_map(move |&Entry { id, gist, at, len, shown, .. }| Some(Row { id, gist, shown: shown?, part, at, len }))
}

pub(super) struct Joined {
    pub rows: Vec<Row>,
    pub abandoned: u64,
    /// Whether what the last part gains will belong at the end.
    pub open_ended: bool,
}

/// Reads `parts[from..]` whole. `last` is what the row before them is. `None` if a file has gone.
pub(super) fn join(
    host: &mut Host,
    parts: &mut [Part],
    from: usize,
    mut last: Option<Shown>,
) -> Result<Option<Joined>> {
    // The rows of each conversation, with the first part that holds it.
    let mut groups: Vec<(usize, Vec<Row>)> = Vec::new();
    let mut group_of = HashMap::new();
    let mut abandoned = 0;
    for at in from..parts.len() {
        let mut entries = Vec::new();
        if !parts[at + 1..].iter().any(|later| later.supersedes(&parts[at])) {
            let part = &mut parts[at];
            let Some(transcript) = host.open(&part.source)? else { return Ok(None) };
            let Some((scan, bookmark)) = transcript.scan(Bookmark::default())? else { return Ok(None) };
            entries = scan.entries;
            let (tip, lost) =
                keep_live(&mut entries, part.is_file() && part.head.version.is_none_or(|version| version <= 3));
            (part.bookmark, part.tip, part.last_reply, part.damaged) = (bookmark, tip, None, scan.damaged);
            hide_mirrors(&mut entries, &mut part.last_reply);
            abandoned += lost;
        }
        let related = (from..at).rev().find(|&earlier| parts[at].may_repeat(&parts[earlier]));
        let group = related.map_or(groups.len(), |earlier| group_of[&earlier]);
        match groups.get_mut(group) {
            Some((_, rows)) => *rows = merge(rows, &entries, at),
            None => {
                // When 2026.7 starts a session of its own accord, it copies the last few messages into it.
                let before = groups.last().filter(|_| parts[at].head.predated).map_or(&[][..], |group| &group.1);
                let is_copy =
                    |row: &Row| before.iter().rev().take(1000).any(|old| (old.id, old.gist) == (row.id, row.gist));
                let rows = rows_of(&entries, at).skip_while(is_copy).collect();
                groups.push((at, rows));
            }
        }
        group_of.insert(at, group);
    }
    let open_ended = parts.len() == from || group_of[&(parts.len() - 1)] + 1 == groups.len();
    let mut rows = Vec::new();
    for (first, group) in groups {
        let is_marked = [last, group.first().map(|row| row.shown)].contains(&Some(Shown::Reset));
        if first > 0 && !is_marked {
            rows.push(Row::boundary(first - 1));
        }
        if rows.is_empty() {
            rows = group
        } else {
            rows.extend(group)
        }
        last = rows.last().map(|row| row.shown).or(last);
    }
    Ok(Some(Joined { rows, abandoned, open_ended }))
}

/// Earlier rows keep their places, unless the later copy has abandoned them. What only the later copy has goes before
/// the next row that both have.
fn merge(earlier: &[Row], later: &[Entry], part: usize) -> Vec<Row> {
    let known: HashSet<Id> = earlier.iter().map(|row| row.id).collect();
    let mut replacements: HashMap<Id, Vec<Row>> = HashMap::new();
    replacements.extend(later.iter().filter(|entry| known.contains(&entry.id)).map(|entry| (entry.id, Vec::new())));
    let mut waiting = Vec::new();
    for row in rows_of(later, part) {
        waiting.push(row);
        if let Some(replacement) = replacements.get_mut(&row.id) {
            replacement.append(&mut waiting);
        }
    }
    let mut merged = Vec::with_capacity(earlier.len() + waiting.len());
    for row in earlier {
        match replacements.get_mut(&row.id) {
            Some(replacement) => merged.append(replacement),
            None => merged.push(*row),
        }
    }
    merged.append(&mut waiting);
    merged
}
