//! Numbers and words as the command and the tools both say them.

use bytesize::ByteSize;

use crate::api::{Change, ChangeKind, Counts};

/// "1 snapshot", "2 snapshots".
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

pub(crate) fn local_time(time: jiff::Timestamp) -> String {
    jiff::tz::TimeZone::system().to_datetime(time).strftime("%F %T").to_string()
}

pub(crate) fn counts(counts: Counts) -> String {
    let Counts { added, modified, removed, renamed } = counts;
    let parts = [(added, "added"), (modified, "modified"), (removed, "removed"), (renamed, "renamed")];
    let parts: Vec<_> =
        parts.iter().filter(|part| part.0 > 0).map(|(number, word)| format!("{number} {word}")).collect();
    if parts.is_empty() { "no changes".into() } else { parts.join(", ") }
}

/// Quotes a word for a POSIX shell.
pub(crate) fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    if word.chars().all(plain) { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// `changes`, with a repository's objects, its reflogs and its other files each as one change. What a person would ask
/// about stays: refs, `HEAD`, the index and the config.
pub(crate) fn fold_repositories(changes: &[Change]) -> Vec<Change> {
    let (mut folded, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for change in changes {
        let leaves_folder = change.old_path.as_ref().is_some_and(|old| old.repository().is_none());
        let Some(repository) =
            change.path.repository().filter(|repository| *repository != change.path && !leaves_folder)
        else {
            folded.push(change.clone());
            continue;
        };
        let inside = change.path.relative_to(&repository);
        let path = match inside.names().next().unwrap_or_default() {
            b"refs" | b"HEAD" | b"index" | b"config" | b"packed-refs" if change.old_path.is_none() => {
                folded.push(change.clone());
                continue;
            }
            part @ (b"refs" | b"objects" | b"logs" | b"hooks" | b"worktrees" | b"modules") => repository.join(part),
            _ => repository,
        };
        if seen.insert(path.clone()) {
            folded.push(Change { path, kind: ChangeKind::Modified, old_path: None, patch: None, lines: None });
        }
    }
    folded
}
