//! Finds the files that were renamed and also edited, by the lines that they share.

use std::cmp::Reverse;
use std::collections::HashMap;

use bstr::ByteSlice;
use xxhash_rust::xxh3::xxh3_64;

use super::Contents;
use super::contents::MAX_TEXT_LEN;
use crate::api::error::Result;
use crate::tree::{Delta, Node, pair_renames};

/// Past this much reading on either side, the remaining files are shown as removed and added.
const MAX_READ_LEN: u64 = 64 << 20;
/// A line that more removed files than this have, such as a licence's, says nothing about which one was renamed.
const MAX_SHARERS: usize = 32;

/// Pairs exact renames, and then each removed text file with an added one that shares at least half of its bytes.
///
/// The old side of `deltas` is a snapshot's. The new side may be the workspace's.
pub(crate) fn pair_edited_renames(contents: &Contents<'_>, deltas: Vec<Delta>) -> Result<Vec<Delta>> {
    let mut deltas = pair_renames(deltas);
    let removed = candidates(&deltas, |delta| (delta.old, delta.new));
    let added = candidates(&deltas, |delta| (delta.new, delta.old));
    let (removed, added) = (with_match_in_size(&removed, &added), with_match_in_size(&added, &removed));

    let mut sharers: HashMap<u64, Vec<(usize, u64)>> = HashMap::new();
    for &(_, at) in &removed {
        for (line, len) in weigh_lines(contents.stored_text(deltas[at].old)?) {
            sharers.entry(line).or_default().push((at, len));
        }
    }
    let len_of = |node: Option<Node>| node.and_then(Node::content).map_or(0, |blob| blob.len);
    let mut pairs = Vec::new();
    for &(new_len, new) in &added {
        let (mut shared, mut common) = (HashMap::<usize, u64>::new(), 0);
        for (line, len) in weigh_lines(contents.live_text(&deltas[new].path, deltas[new].new)?) {
            match sharers.get(&line).map_or(&[][..], Vec::as_slice) {
                many if many.len() > MAX_SHARERS => common += len,
                few => few.iter().for_each(|&(old, old_len)| *shared.entry(old).or_default() += len.min(old_len)),
            }
        }
        for (old, shared) in shared {
            let percent = shared * 100 / new_len.max(len_of(deltas[old].old)).saturating_sub(common).max(shared);
            let keeps_name = deltas[old].path.name() == deltas[new].path.name();
            pairs.extend((percent >= 50).then_some((Reverse((percent, keeps_name)), old, new)));
        }
    }
    pairs.sort_unstable();
    for (_, old, new) in pairs {
        if deltas[old].old.is_some() && deltas[new].old.is_none() {
            deltas[new].old = deltas[old].old.take();
            deltas[new].old_path = Some(deltas[old].path.clone());
        }
    }
    deltas.retain(|delta| delta.old.is_some() || delta.new.is_some());
    Ok(deltas)
}

/// The length and place of each file that is on one side only, shortest first.
fn candidates(deltas: &[Delta], sides: impl Fn(&Delta) -> (Option<Node>, Option<Node>)) -> Vec<(u64, usize)> {
    let candidate = |(at, delta)| match sides(delta) {
        (Some(Node::File(_, blob)), None) if (1..=MAX_TEXT_LEN).contains(&blob.len) => Some((blob.len, at)),
        _ => None,
    };
    let mut found: Vec<_> = deltas.iter().enumerate().filter_map(candidate).collect();
    found.sort_unstable();
    found
}

/// Two files can share half of their bytes only if neither is twice as long, so the others need not be read.
fn with_match_in_size(these: &[(u64, usize)], those: &[(u64, usize)]) -> Vec<(u64, usize)> {
    let has_match =
        |len: u64| those.get(those.partition_point(|other| other.0 * 2 < len)).is_some_and(|other| other.0 <= len * 2);
    let mut total = 0;
    let fits = |candidate: &(u64, usize)| {
        total += candidate.0;
        total <= MAX_READ_LEN
    };
    these.iter().copied().filter(|candidate| has_match(candidate.0)).take_while(fits).collect()
}

/// How many bytes each distinct line takes up, by its hash. A binary file has no lines.
fn weigh_lines(text: Option<Vec<u8>>) -> HashMap<u64, u64> {
    let mut weights = HashMap::new();
    for line in text.iter().filter(|text| !text.contains(&0)).flat_map(|text| text.lines_with_terminator()) {
        *weights.entry(xxh3_64(line.trim_end_with(|c| c == '\r' || c == '\n'))).or_default() += line.len() as u64;
    }
    weights
}
