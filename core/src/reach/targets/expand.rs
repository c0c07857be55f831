//! Expands a shell word into arguments: braces, `~`, variables, field splitting and globs, in Bash's order.

use super::Value;
use super::glob::{self, Dotfiles};
use super::shell::Shell;
use crate::reach::word::{name_length, take, take_char, take_parenthesized, take_until};

const MAX_ALTERNATIVES: usize = 500;
/// Trimming by a pattern tries every length, so it is kept for values as short as paths are.
const MAX_TRIMMED: usize = 1_024;

/// One argument under construction.
#[derive(Default)]
struct Field {
    text: String,
    /// The same, with whatever was quoted escaped.
    pattern: String,
    has_wildcard: bool,
    /// Quotes make an argument even of nothing.
    is_begun: bool,
    /// Something unknown follows the text, so the rest of the word is passed over.
    is_cut: bool,
}

#[derive(Default)]
struct Fields {
    done: Vec<Field>,
    current: Field,
}

impl Fields {
    fn push_quoted(&mut self, text: &str) {
        if !self.current.is_cut {
            self.current.text += text;
            self.current.pattern += &glob::escape(text);
            self.current.is_begun = true;
        }
    }

    fn push_unquoted(&mut self, c: char) {
        if c.is_ascii_whitespace() {
            self.split();
        } else if !"*?[]".contains(c) {
            self.push_quoted(c.encode_utf8(&mut [0; 4]));
        } else if !self.current.is_cut {
            self.current.text.push(c);
            self.current.pattern.push(c);
            self.current.is_begun = true;
            self.current.has_wildcard |= c != ']' && (c != '[' || self.current.text.len() > 1);
        }
    }

    fn push_values(&mut self, values: Vec<Value>, is_quoted: bool) {
        for (index, value) in values.into_iter().enumerate() {
            if index > 0 {
                self.split();
            }
            match value {
                Value::Exact(text) if is_quoted => self.push_quoted(&text),
                Value::Exact(text) => text.chars().for_each(|c| self.push_unquoted(c)),
                Value::Within(text) => {
                    self.push_quoted(&format!("{text}/"));
                    self.current.is_cut = true;
                }
                Value::Unknown => (self.current.is_begun, self.current.is_cut) = (true, true),
            }
        }
    }

    fn split(&mut self) {
        self.done.extend(Some(std::mem::take(&mut self.current)).filter(|field| field.is_begun));
    }
}

impl Shell<'_> {
    /// The arguments that a word becomes.
    pub(super) fn expand(&mut self, source: &str) -> Vec<Value> {
        let mut words = Vec::new();
        if expand_braces(source, &mut words).is_none() {
            words = vec![source.split('{').next().unwrap_or_default().to_owned() + "$@"];
        }
        let fields: Vec<Field> = words.iter().flat_map(|word| self.fields(word, false)).collect();
        fields.into_iter().flat_map(|field| self.values_of(field)).collect()
    }

    /// The value of an assignment, which is neither split nor globbed.
    pub(super) fn expand_whole(&mut self, source: &str) -> Vec<Value> {
        let fields = self.fields(source, true);
        let whole = |field: Field| Field { has_wildcard: false, ..field };
        let values: Vec<Value> = fields.into_iter().flat_map(|field| self.values_of(whole(field))).collect();
        if values.is_empty() { vec![Value::Exact(String::new())] } else { values }
    }

    fn values_of(&mut self, Field { text, pattern, has_wildcard, is_cut, .. }: Field) -> Vec<Value> {
        match (is_cut, has_wildcard) {
            (false, false) => vec![Value::Exact(text)],
            (true, _) if text.is_empty() || text.starts_with('-') => vec![Value::Unknown],
            (true, _) => vec![Value::Within(glob::fixed_folder(&format!("{pattern}*")))],
            (false, true) => self.glob(&pattern, Dotfiles::Skip).unwrap_or_else(|| vec![Value::Exact(text)]),
        }
    }

    /// `None` if nothing matches.
    pub(super) fn glob(&mut self, pattern: &str, dotfiles: Dotfiles) -> Option<Vec<Value>> {
        let Some(directory) = self.directory.as_deref().or(pattern.starts_with('/').then_some("/".as_ref())) else {
            return Some(vec![Value::Unknown]);
        };
        match self.globber.matches(pattern, directory, dotfiles) {
            Some(paths) => (!paths.is_empty()).then(|| paths.into_iter().map(Value::Exact).collect()),
            None => {
                self.found.has_unknown = true;
                Some(vec![Value::Within(glob::fixed_folder(pattern))])
            }
        }
    }

    fn fields(&mut self, source: &str, is_whole: bool) -> Vec<Field> {
        let mut fields = Fields::default();
        if self.read_word(source, is_whole, &mut fields).is_none() {
            fields.push_values(vec![Value::Unknown], true);
        }
        fields.split();
        fields.done
    }

    /// `None` where the word stops being understood.
    fn read_word(&mut self, mut rest: &str, is_whole: bool, fields: &mut Fields) -> Option<()> {
        let (mut is_quoted, source) = (false, rest);
        while let Some(c) = take_char(&mut rest) {
            match (c, is_quoted) {
                ('\\', _) => match take_char(&mut rest)? {
                    '\n' => {}
                    c if is_quoted && !"$`\"\\".contains(c) => fields.push_quoted(&format!("\\{c}")),
                    c => fields.push_quoted(c.encode_utf8(&mut [0; 4])),
                },
                ('\'', false) => fields.push_quoted(take_until(&mut rest, '\'')?),
                ('"', _) => (is_quoted, fields.current.is_begun) = (!is_quoted, true),
                ('`', _) => fields.push_values(self.substitute(take_until(&mut rest, '`')?), true),
                ('$', _) => fields.push_values(self.dollar(&mut rest, is_quoted)?, is_quoted || is_whole),
                ('~', false) if starts_path(&source[..source.len() - rest.len() - 1]) => match rest.chars().next() {
                    None | Some('/') => fields.push_values(self.variable("HOME"), true),
                    _ => return None,
                },
                (_, false) if !is_whole => fields.push_unquoted(c),
                _ => fields.push_quoted(c.encode_utf8(&mut [0; 4])),
            }
        }
        Some(())
    }

    fn dollar(&mut self, rest: &mut &str, is_quoted: bool) -> Option<Vec<Value>> {
        Some(match rest.chars().next() {
            Some('(') if rest.starts_with("((") => take_parenthesized(rest).map(|_| vec![Value::Unknown])?,
            Some('(') => self.substitute(take_parenthesized(rest)?),
            Some('{') => self.parameter(&take_until(rest, '}')?[1..])?,
            Some('\'') if !is_quoted => {
                let text = take_char(rest).and_then(|_| take_until(rest, '\''))?;
                vec![if text.contains('\\') || text.contains(' ') { Value::Unknown } else { Value::Exact(text.into()) }]
            }
            Some(c) if c.is_ascii_alphabetic() || c == '_' => self.variable(take(rest, name_length(rest))),
            Some(c) if c.is_ascii_digit() || "@*#?$!-".contains(c) => self.variable(take(rest, 1)),
            _ => vec![Value::Exact("$".into())],
        })
    }

    /// What is between the braces of `${...}`.
    fn parameter(&mut self, inner: &str) -> Option<Vec<Value>> {
        let (name, operation) = inner.split_at(name_length(inner));
        let values = self.variable(name);
        if matches!(operation, "" | "[@]" | "[*]") || operation.starts_with(":?") {
            return Some(values);
        }
        if let Some(default) = [":-", ":=", "-"].iter().find_map(|operator| operation.strip_prefix(operator)) {
            let is_set = matches!(&values[..], [Value::Exact(text) | Value::Within(text), ..] if !text.is_empty());
            return Some(if is_set { values } else { self.expand_whole(default) });
        }
        let edit = |value: Value| match value {
            Value::Exact(text) => edited(&text, operation).map(Value::Exact),
            // Its end may go, and it still lies in the same folder.
            Value::Within(_) if operation.starts_with('%') && !operation.contains('/') => Some(value),
            _ => None,
        };
        values.into_iter().map(edit).collect()
    }
}

/// Whether a `~` after this much of a word is expanded: at its start, or as in `of=~/file`.
fn starts_path(before: &str) -> bool {
    before.is_empty() || before.strip_suffix('=').is_some_and(|name| name_length(name) == name.len())
}

/// The value after `${name%pattern}`, `${name#pattern}` or `${name/old/new}`, and their doubled forms.
fn edited(text: &str, operation: &str) -> Option<String> {
    if operation.contains(['$', '`', '"', '\'']) || text.len() > MAX_TRIMMED {
        return None;
    }
    let operator = operation.chars().next().filter(|c| "%#/".contains(*c))?;
    let pattern = operation[1..].strip_prefix(operator).unwrap_or(&operation[1..]);
    let is_doubled = pattern.len() + 2 == operation.len();
    if operator == '/' {
        let (old, new) = pattern.split_once('/').unwrap_or((pattern, ""));
        let is_plain = !old.is_empty() && !pattern.contains(['*', '?', '[', '\\', '#', '%']);
        return is_plain.then(|| text.replacen(old, new, if is_doubled { usize::MAX } else { 1 }));
    }
    let matcher = glob::matcher(pattern, false)?;
    let splits = (0..=text.len()).filter_map(|at| text.split_at_checked(at));
    let remains = splits.map(|(head, tail)| if operator == '#' { (head, tail) } else { (tail, head) });
    let remains = remains.filter(|(cut, _)| matcher.is_match(cut)).map(|(_, left)| left);
    let left = if is_doubled { remains.min_by_key(|left| left.len()) } else { remains.max_by_key(|left| left.len()) };
    Some(left.unwrap_or(text).to_owned())
}

/// Appends the words that `a{b,c}` and `{1..3}` stand for. `None` if they are too many.
fn expand_braces(word: &str, words: &mut Vec<String>) -> Option<()> {
    let mut pending = vec![word.to_owned()];
    while let Some(word) = pending.pop() {
        match first_brace_list(&word) {
            Some((open, choices, close)) => {
                pending.extend(choices.iter().rev().map(|choice| [&word[..open], choice, &word[close + 1..]].concat()))
            }
            None => words.push(word),
        }
        if words.len() + pending.len() > MAX_ALTERNATIVES {
            return None;
        }
    }
    Some(())
}

/// The innermost list that is not quoted, with the places of its braces.
fn first_brace_list(word: &str) -> Option<(usize, Vec<String>, usize)> {
    let (mut quote, mut open, mut previous) = (None, None, ' ');
    for (at, c) in word.char_indices().take(4_096) {
        match (c, quote) {
            _ if previous == '\\' => {}
            ('\'' | '"' | '`', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            ('{', None) => open = (previous != '$').then_some(at),
            ('}', None) => {
                if let Some((open, choices)) = open.take().and_then(|open| Some((open, choices(&word[open + 1..at])?)))
                {
                    return Some((open, choices, at));
                }
            }
            _ => {}
        }
        previous = c;
    }
    None
}

fn choices(inner: &str) -> Option<Vec<String>> {
    if inner.contains(',') {
        return Some(inner.split(',').map(str::to_owned).collect());
    }
    let (first, last) = inner.split_once("..")?;
    if let (&[first @ b'A'..=b'z'], &[last @ b'A'..=b'z']) = (first.as_bytes(), last.as_bytes()) {
        return Some((first.min(last)..=first.max(last)).map(|letter| char::from(letter).into()).collect());
    }
    let width = if first.starts_with('0') && first.len() > 1 { first.len() } else { 0 };
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    Some(
        (first.min(last)..=first.max(last))
            .take(MAX_ALTERNATIVES + 1)
            .map(|number| format!("{number:0width$}"))
            .collect(),
    )
}
