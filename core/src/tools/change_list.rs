//! Lists of changes for a model. A long one folds big folders into a line each, so that they hide no other file.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::api::{Change, ChangeKind};
use crate::path::RelPath;
use crate::wording::count;

/// A folder with no more changes than this is never folded.
const FEW: usize = 5;
/// Folders that programs fill, which stay folded even where their parts would fit.
const INSTALLED: [&str; 8] =
    [".venv", "venv", "node_modules", "site-packages", "target", "vendor", "dist", "__pycache__"];
const SUMMARY_CHARS: usize = 1_000;

/// One change, or all of those in a folder.
pub(super) struct Line<'c> {
    pub text: String,
    pub path: RelPath,
    pub changes: Vec<&'c Change>,
    is_folded: bool,
}

impl<'c> Line<'c> {
    pub fn is_repository(&self) -> bool {
        self.is_folded && self.path.repository().is_some()
    }

    /// How many changes the lines stand for. All inside a `.git` count as one.
    pub fn total(lines: &[Self]) -> usize {
        lines.iter().map(|line| if line.is_repository() { 1 } else { line.changes.len() }).sum()
    }

    fn single(change: &'c Change) -> Self {
        let from = change.old_path.as_ref().map(|old| format!("{old} -> ")).unwrap_or_default();
        Self {
            text: format!("{} {from}{}", change.kind.marker(), change.path),
            path: change.path.clone(),
            changes: vec![change],
            is_folded: false,
        }
    }

    fn folded(path: RelPath, changes: Vec<&'c Change>, kind: ChangeKind) -> Self {
        Self {
            text: format!("{} {path}/ ({} inside)", kind.marker(), count(changes.len(), "change")),
            path,
            changes,
            is_folded: true,
        }
    }
}

/// The lines for `changes`, folded until they take about `room` characters if folding can do that. Each `.git` is one
/// line. No folder is folded that holds one of the paths `asked` for.
pub(super) fn change_lines<'c>(changes: &'c [Change], room: usize, asked: &[RelPath]) -> Vec<Line<'c>> {
    let (mut repositories, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for change in changes {
        let from_outside = change.old_path.as_ref().is_some_and(|old| old.repository().is_none());
        match change.path.repository().filter(|_| !from_outside) {
            Some(folder) => repositories.entry(folder).or_default().push(change),
            None => others.push(change),
        }
    }
    let size = |lines: &[Line]| lines.iter().map(|line| line.text.len() + 1).sum::<usize>();
    let mut lines = others.iter().copied().map(Line::single).collect_vec();
    if size(&lines) > room {
        let (mut waiting, mut used) = (Vec::new(), 0);
        let mut opened = contents(&RelPath::default(), &others);
        lines.clear();
        loop {
            used += size(&opened);
            opened.drain(..).for_each(|line| if line.is_folded { waiting.push(line) } else { lines.push(line) });
            // Small folders are opened first, as they hold what people wrote.
            let Some(smallest) = waiting.iter().position_min_by_key(|line| line.changes.len()) else { break };
            let folder = waiting.swap_remove(smallest);
            let inside = contents(&folder.path, &folder.changes);
            let is_installed = INSTALLED.iter().any(|name| name.as_bytes() == folder.path.name());
            if asked.iter().any(|path| path.is_within(&folder.path)) || (!is_installed && used + size(&inside) <= room)
            {
                (used, opened) = (used - folder.text.len() - 1, inside);
            } else {
                lines.push(folder);
            }
        }
        lines.sort_by(|one, other| (one.is_folded, &one.path).cmp(&(other.is_folded, &other.path)));
    }
    repositories
        .into_iter()
        .map(|(path, changes)| Line::folded(path, changes, ChangeKind::Modified))
        .chain(lines)
        .collect()
}

/// A line for each file and each big folder directly in `folder`.
fn contents<'c>(folder: &RelPath, changes: &[&'c Change]) -> Vec<Line<'c>> {
    let (depth, mut lines) = (folder.names().count(), Vec::new());
    for (name, inside) in changes.iter().copied().into_group_map_by(|change| change.path.names().nth(depth)) {
        match name.filter(|_| inside.len() > FEW && inside.iter().all(|change| change.path.as_path().is_relative())) {
            Some(name) => {
                let kind = inside.iter().map(|change| change.kind).all_equal_value().unwrap_or(ChangeKind::Modified);
                lines.push(Line::folded(folder.join(name), inside, kind));
            }
            None => lines.extend(inside.into_iter().map(Line::single)),
        }
    }
    lines.sort_by(|one, other| one.path.cmp(&other.path));
    lines
}

/// A short list, of a bounded length.
pub(crate) fn summarize_changes(changes: &[Change]) -> String {
    let (lines, mut used) = (change_lines(changes, SUMMARY_CHARS, &[]), 0);
    let fits = |line: &&Line| {
        used += line.text.len() + 1;
        used <= 2 * SUMMARY_CHARS
    };
    let shown = lines.iter().take_while(fits).count();
    let left: usize = lines[shown..].iter().map(|line| line.changes.len()).sum();
    lines[..shown].iter().map(|line| line.text.clone()).chain((left > 0).then(|| format!("and {left} more"))).join("\n")
}
