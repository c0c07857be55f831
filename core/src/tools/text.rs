//! Lines for a model, kept within the host's cap on a result. Users' words are quoted, so they cannot forge a line.

use serde_json::Value;

use crate::api::{Reason, Skipped};

const MESSAGE_CHARS: usize = 200;
const SKIPPED_SHOWN: usize = 10;

/// A result under construction.
pub(super) struct Lines {
    text: String,
    room: usize,
}

impl Lines {
    /// Held back for the lines that say what was left out.
    const RESERVE: usize = 900;

    pub fn new(cap: usize) -> Self {
        Self { text: String::new(), room: cap.saturating_sub(Self::RESERVE).max(cap / 2) }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    /// Keeps room for text that will come last.
    pub fn hold_back(&mut self, text: &str) {
        self.room = self.room.saturating_sub(cost(text));
    }

    /// Adds a line that has to be there.
    pub fn say(&mut self, line: impl AsRef<str>) {
        self.room = self.room.saturating_sub(cost(line.as_ref()));
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text.push_str(line.as_ref());
    }

    /// The first of `lines` that fit.
    pub fn fitting<L: AsRef<str>>(&self, lines: impl Iterator<Item = L>) -> Vec<L> {
        let mut used = 0;
        let fits = |line: &L| {
            used += cost(line.as_ref());
            used <= self.room
        };
        lines.take_while(fits).collect()
    }

    /// Adds the first of `lines` that fit, and returns how many they are.
    pub fn offer<L: AsRef<str>>(&mut self, lines: impl Iterator<Item = L>) -> usize {
        let shown = self.fitting(lines);
        shown.iter().for_each(|line| self.say(line));
        shown.len()
    }

    /// Paths that a snapshot left out or a restore left alone.
    pub fn skipped<'a>(&mut self, heading: &str, skipped: impl Iterator<Item = &'a Skipped>) {
        let mut skipped: Vec<_> = skipped.collect();
        if skipped.is_empty() {
            return;
        }
        skipped.sort_by_key(|each| each.reason.is_by_rule());
        self.say(heading);
        let why = |reason| match reason {
            Reason::Git => "a repository that differs; includeGit rewinds it too",
            other => other.explain(),
        };
        let lines = skipped.iter().take(SKIPPED_SHOWN).map(|each| format!("  {}: {}", each.path, why(each.reason)));
        let left = skipped.len() - self.offer(lines);
        if left > 0 {
            self.say(format!("  and {left} more"));
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// What a line takes of a cap, at worst. Hermes counts it inside a JSON string, and OpenClaw weighs East Asian scripts
/// by the tokens that they take.
pub(super) fn cost(line: &str) -> usize {
    let units = |c: char| match c {
        '"' | '\\' | '\n' | '\t' | '\r' => 2,
        _ if c < ' ' => 6,
        ..'\u{1100}' | '\u{2000}'..'\u{2e80}' => 1,
        '\u{3000}'..='\u{319f}' | '\u{4e00}'..='\u{9fa5}' | '\u{ac00}'..='\u{d7af}' | '\u{ff01}'..='\u{ff60}' => 4,
        ..='\u{ffff}' => 12,
        _ => 16,
    };
    line.chars().map(units).sum::<usize>() + 2
}

/// Users' words, cut short and quoted.
pub(super) fn quote(message: &str) -> String {
    let shown: String = message.chars().take(MESSAGE_CHARS).collect();
    let cut = if shown.len() < message.len() { "..." } else { "" };
    format!("{}{cut}", Value::from(shown))
}
