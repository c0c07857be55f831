//! Numbers and words as the command and the tools both say them.

use bytesize::ByteSize;

use crate::api::Counts;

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
