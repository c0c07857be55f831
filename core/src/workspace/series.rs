//! Snapshots that together make one change, as the steps of a turn do. Lists show only the latest of them.
//!
//! Other snapshots may come between a series' own, so it falls into runs. Each snapshot's base is the state before its
//! run, which lets the last of a run stand for all of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Entry};
use crate::api::Counts;
use crate::api::error::{Error, Result};
use crate::tree::{Delta, Forest, Node, Selection, Tally, count, differences, pair_renames};

/// Counting a series' net changes costs as much as they are many. Above this, the steps' own counts are added up until
/// [`recount`], so that a long turn's steps do not get slower.
const COUNTED_AT_EACH_STEP: u64 = 16;

/// The order of the fields is part of the store format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Series {
    /// The number of its first snapshot.
    pub first: u64,
    /// A later snapshot has taken this one's place in lists.
    pub is_step: bool,
    /// The last snapshot of each earlier run, oldest first.
    pub earlier_runs: Vec<u64>,
    /// What this snapshot alone changed.
    pub own_counts: Tally,
    /// The id of the snapshot that its run began on.
    pub run_parent: Option<String>,
}

/// Asks for a snapshot to be part of a series.
#[derive(Debug, Clone, Default)]
pub(crate) struct Link {
    /// The series' latest snapshot. `None` begins one.
    pub latest: Option<u64>,
    /// Snapshots made since by others, whose changes belong to the series too.
    pub adopted: Vec<u64>,
}

/// Makes the new `entry` the latest of its series.
pub(super) fn join(catalog: &mut Catalog, entry: &mut Entry, link: Link) -> Result<()> {
    let run_parent = entry.parent.as_ref().map(|(_, id)| id.clone());
    let mut series =
        Series { first: entry.seq, is_step: false, earlier_runs: Vec::new(), own_counts: entry.counts, run_parent };
    let mut so_far = Tally::default();
    if let Some(latest) = link.latest.map(|seq| catalog.entry_at(seq)).transpose()?.flatten()
        && let Some(earlier) = latest.extras.series.clone()
    {
        (series.first, series.earlier_runs, so_far) = (earlier.first, earlier.earlier_runs, latest.counts);
        if latest.seq + 1 == entry.seq && entry.base == Some(latest.as_base()) {
            (entry.base, series.run_parent) = (latest.base, earlier.run_parent);
        } else {
            series.earlier_runs.push(latest.seq);
        }
        catalog.update_entry(latest.seq, |latest| {
            latest.counts = earlier.own_counts;
            latest.extras.series.iter_mut().for_each(|series| series.is_step = true);
        })?;
    }
    series.earlier_runs.extend(link.adopted);
    let is_alone = series.first == entry.seq && series.earlier_runs.is_empty();
    entry.extras.series = Some(series);
    if Counts::from(so_far).total() > COUNTED_AT_EACH_STEP {
        let (own, Tally { added, modified, removed, renamed }) = (entry.counts, so_far);
        entry.counts = Tally {
            added: added + own.added,
            modified: modified + own.modified,
            removed: removed + own.removed,
            renamed: renamed + own.renamed,
        };
    } else if !is_alone {
        entry.counts = net_counts(catalog, entry);
    }
    Ok(())
}

/// Makes the counts of a series that has ended exact, given its latest snapshot.
pub(crate) fn recount(catalog: &mut Catalog, latest: u64) -> Result<()> {
    let is_estimate = |entry: &Entry| {
        let has_steps = entry.extras.series.as_ref().is_some_and(|series| !series.is_step && series.first < entry.seq);
        has_steps && Counts::from(entry.counts).total() > COUNTED_AT_EACH_STEP
    };
    let Some(counts) = catalog.entry_at(latest)?.filter(is_estimate).map(|entry| net_counts(catalog, &entry)) else {
        return Ok(());
    };
    catalog.update_entry(latest, |entry| entry.counts = counts).map(drop)
}

/// The counts are only for show, so a snapshot is whole without them.
fn net_counts(catalog: &Catalog, entry: &Entry) -> Tally {
    net_deltas(catalog, &Forest::dry(&catalog.store), entry, &Selection::All)
        .map_or(entry.counts, |deltas| count(&pair_renames(deltas)))
}

/// The snapshots whose changes, each from its base, make up what `entry` stands for. Oldest first.
pub(crate) fn parts_of(catalog: &Catalog, entry: &Entry) -> Result<Vec<Entry>> {
    match &entry.extras.series {
        None => Ok(vec![entry.clone()]),
        Some(Series { is_step: true, .. }) => {
            let parent = entry.parent.as_ref().map(|(seq, _)| catalog.entry_at(*seq)).transpose()?.flatten();
            Ok(vec![Entry { base: parent.as_ref().map(Entry::as_base).or(entry.base), ..entry.clone() }])
        }
        Some(Series { earlier_runs, .. }) => {
            let part = |&seq: &u64| catalog.entry_at(seq)?.ok_or_else(|| Error::PartDeleted { id: entry.id.clone() });
            earlier_runs.iter().map(part).chain([Ok(entry.clone())]).collect()
        }
    }
}

/// The state just before `entry` was made, even if it goes on with a run.
pub(super) fn state_before(catalog: &Catalog, entry: &Entry) -> Result<Option<Node>> {
    let base = entry.base.map(|base| base.tree);
    match &entry.parent {
        Some((parent, _)) if entry.base.is_some_and(|base| base.seq != *parent) => {
            Ok(catalog.entry_at(*parent)?.map(|parent| parent.tree).or(base))
        }
        _ => Ok(base),
    }
}

/// What `entry` and the rest of its series changed, from first to last.
pub(super) fn net_deltas(
    catalog: &Catalog,
    forest: &Forest<'_>,
    entry: &Entry,
    selection: &Selection,
) -> Result<Vec<Delta>> {
    deltas_of_parts(forest, &parts_of(catalog, entry)?, selection)
}

/// What `parts`, oldest first, changed from first to last.
pub(crate) fn deltas_of_parts(forest: &Forest<'_>, parts: &[Entry], selection: &Selection) -> Result<Vec<Delta>> {
    let deltas_of = |part: &Entry| differences(forest, part.base.map(|base| base.tree), part.tree, selection);
    if let [only] = parts {
        return deltas_of(only);
    }
    let mut net = BTreeMap::new();
    for part in parts {
        for delta in deltas_of(part)? {
            net.entry(delta.path.clone()).and_modify(|earlier: &mut Delta| earlier.new = delta.new).or_insert(delta);
        }
    }
    Ok(net.into_values().filter(|delta| delta.old != delta.new).collect())
}

/// The snapshots that lists hide behind `entry`, and that go when it does.
pub(super) fn steps_behind(catalog: &Catalog, entry: &Entry) -> Result<Vec<Entry>> {
    let Some(series) = entry.extras.series.as_ref().filter(|series| !series.is_step && series.first < entry.seq) else {
        return Ok(Vec::new());
    };
    let mut steps =
        catalog.entries_down_from(entry.seq - 1, usize::try_from(entry.seq - series.first).unwrap_or(usize::MAX))?;
    steps.retain(|step| !step.is_listed() && step.extras.series.as_ref().is_some_and(|own| own.first == series.first));
    Ok(steps)
}
