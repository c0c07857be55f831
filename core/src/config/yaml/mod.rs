//! Reads and edits single keys of a YAML file. An edit splices the text, so every other byte stays as the user wrote it.

mod reader;

use std::ops::Range;

type Outcome<T> = Result<T, String>;

pub(crate) struct Yaml {
    text: String,
    root: Node,
}

struct Node {
    at: Range<usize>,
    shape: Shape,
}

enum Shape {
    Null,
    Scalar(String),
    /// An alias of a list or a map.
    Alias,
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    fn scalar(&self) -> Option<&str> {
        if let Shape::Scalar(text) = &self.shape { Some(text) } else { None }
    }

    /// The last one, as in Python's parser. An exact spelling wins over one in another letter case.
    fn entry(&self, name: &str, any_case: bool) -> Option<&(Node, Node)> {
        let Shape::Map(entries) = &self.shape else { return None };
        let find = |same: fn(&str, &str) -> bool| entries.iter().rfind(|e| e.0.scalar().is_some_and(|k| same(k, name)));
        find(|a, b| a == b).or_else(|| find(str::eq_ignore_ascii_case).filter(|_| any_case))
    }

    /// Every scalar with the keys that lead to it.
    fn flatten<'a>(&'a self, keys: &mut Vec<&'a str>, into: &mut Vec<(Vec<&'a str>, &'a str)>) {
        match &self.shape {
            Shape::Null | Shape::Alias => {}
            Shape::Scalar(text) => into.push((keys.clone(), text)),
            Shape::List(items) => items.iter().for_each(|item| item.flatten(keys, into)),
            Shape::Map(entries) => entries.iter().for_each(|(key, value)| {
                keys.push(key.scalar().unwrap_or_default());
                value.flatten(keys, into);
                keys.pop();
            }),
        }
    }
}

/// How far a path of keys leads.
struct Descent<'a> {
    /// The map that holds `key`.
    parent: &'a Node,
    key: Option<&'a Node>,
    value: &'a Node,
    /// How many keys were found.
    depth: usize,
}

impl Yaml {
    pub fn parse(text: String) -> Outcome<Self> {
        let root = reader::read(&text)?;
        Ok(Self { text, root })
    }

    /// For reading one top-level key, which a fault elsewhere in the file must not prevent.
    pub fn parse_section(text: String, key: &str) -> Outcome<Self> {
        Self::parse(text.clone()).or_else(|cause| {
            let mut lines = text.trim_start_matches('\u{feff}').split_inclusive('\n');
            let first = lines.find(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')));
            let inside = lines.take_while(|line| line.starts_with([' ', '\t', '#', '\r', '\n']));
            first.and_then(|first| Self::parse(std::iter::once(first).chain(inside).collect()).ok()).ok_or(cause)
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn scalar(&self, path: &[&str]) -> Outcome<Option<&str>> {
        match self.find(path)?.map(|node| &node.shape) {
            None | Some(Shape::Null) => Ok(None),
            Some(Shape::Scalar(text)) => Ok(Some(text)),
            Some(_) => Err(format!("{} must be a single value", path.join("."))),
        }
    }

    #[cfg(feature = "cli")]
    pub fn is_listed(&self, path: &[&str], word: &str) -> Outcome<bool> {
        Ok(self.items(path)?.iter().any(|item| item.scalar() == Some(word)))
    }

    /// The keys of a map, and none for anything else.
    #[cfg(feature = "cli")]
    pub fn keys(&self, path: &[&str]) -> Outcome<Vec<&str>> {
        Ok(match self.find(path)?.map(|node| &node.shape) {
            Some(Shape::Map(entries)) => entries.iter().filter_map(|(key, _)| key.scalar()).collect(),
            _ => Vec::new(),
        })
    }

    /// `value` is YAML text on one line, and `None` removes the key.
    pub fn set(&mut self, path: &[&str], value: Option<&str>) -> Outcome<()> {
        self.scalar(path)?;
        let found = self.descend(path)?;
        let edited = match (value, found.key) {
            (Some(value), _) => self.with_value(path, &found, value),
            (None, Some(_)) if found.depth < path.len() => return Ok(()),
            (None, Some(key)) if !self.is_flow(found.parent) => {
                self.without_line(key.at.start..self.end_of(key, found.value))
            }
            (None, Some(_)) => self.with_value(path, &found, "null"),
            (None, None) => return Ok(()),
        };
        let wanted = value.map(|value| Self::parse(value.to_owned())).transpose()?;
        let wanted = wanted.as_ref().and_then(|yaml| yaml.root.scalar());
        self.adopt(path, edited, |yaml| Ok(yaml.scalar(path)? == wanted))
    }

    /// Adds a plain word to a list, or takes it out.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn set_listed(&mut self, path: &[&str], word: &str, listed: bool) -> Outcome<()> {
        let times = |yaml: &Self| -> Outcome<usize> {
            Ok(yaml.items(path)?.iter().filter(|item| item.scalar() == Some(word)).count())
        };
        loop {
            let before = times(self)?;
            if (before > 0) == listed {
                return Ok(());
            }
            let (found, items) = (self.descend(path)?, self.items(path)?);
            let edited = match (items.iter().position(|item| item.scalar() == Some(word)), items.last()) {
                (Some(index), _) => self.without_item(&found, items, index),
                (None, Some(last)) if self.is_flow(found.value) => {
                    self.splice(self.scalar_end(last)..self.scalar_end(last), &format!(", {word}"))
                }
                (None, Some(last)) => {
                    let (dash, end) = (&self.text[self.line_start(last.at.start)..last.at.start], self.line_end(last));
                    self.splice(end..end, &format!("{}{dash}{word}", self.newline()))
                }
                (None, None) if found.depth == path.len() && self.is_flow(found.value) => {
                    self.splice(found.value.at.start + 1..found.value.at.start + 1, word)
                }
                (None, None) => self.with_value(path, &found, &format!("[{word}]")),
            };
            self.adopt(path, edited, |yaml| Ok(times(yaml)?.abs_diff(before) == 1))?;
        }
    }

    fn items(&self, path: &[&str]) -> Outcome<&[Node]> {
        match self.find(path)?.map(|node| &node.shape) {
            None | Some(Shape::Null) => Ok(&[]),
            Some(Shape::List(items)) => Ok(items),
            Some(_) => Err(format!("{} must be a list", path.join("."))),
        }
    }

    fn find(&self, path: &[&str]) -> Outcome<Option<&Node>> {
        self.descend(path).map(|found| (found.depth == path.len()).then_some(found.value))
    }

    fn descend(&self, path: &[&str]) -> Outcome<Descent<'_>> {
        let mut found = Descent { parent: &self.root, key: None, value: &self.root, depth: 0 };
        for (depth, name) in path.iter().enumerate() {
            if !matches!(found.value.shape, Shape::Map(_) | Shape::Null) {
                let place = if depth == 0 { "the file".to_owned() } else { path[..depth].join(".") };
                return Err(format!("{place} must hold `key: value` lines, written out in place"));
            }
            // The host reads the first two levels, and takes them only as it spells them.
            let Some((key, value)) = found.value.entry(name, depth >= 2) else {
                if depth == 1 && path.len() == 2 && found.value.entry("<<", false).is_some() {
                    return Err(format!("{} may come from a `<<` merge; write it out in place", path.join(".")));
                }
                break;
            };
            found = Descent { parent: found.value, key: Some(key), value, depth: depth + 1 };
        }
        Ok(found)
    }

    /// Takes the edited text only if it says what was meant, and the same as before everywhere else.
    fn adopt(&mut self, path: &[&str], text: String, is_right: impl Fn(&Self) -> Outcome<bool>) -> Outcome<()> {
        let edited = Self::parse(text).ok();
        let sound = |edited: &Self| is_right(edited) == Ok(true) && edited.all_but(path) == self.all_but(path);
        let by_hand = || format!("{} is written in a form that ws-ckpt cannot edit; change it by hand", path.join("."));
        *self = edited.filter(sound).ok_or_else(by_hand)?;
        Ok(())
    }

    fn all_but(&self, path: &[&str]) -> Vec<(Vec<&str>, &str)> {
        let mut scalars = Vec::new();
        self.root.flatten(&mut Vec::new(), &mut scalars);
        scalars.retain(|(keys, _)| !keys.join("\n").eq_ignore_ascii_case(&path.join("\n")));
        scalars
    }

    fn with_value(&self, path: &[&str], found: &Descent, value: &str) -> String {
        let (missing, newline) = (&path[found.depth..], self.newline());
        let flow = |keys: &[&str]| keys.iter().rfold(value.to_owned(), |inner, key| format!("{{{key}: {inner}}}"));
        let block = |indent: usize| {
            let line = |(level, key)| format!("{}{key}:", " ".repeat(indent + 2 * level));
            format!("{} {value}", missing.iter().enumerate().map(line).collect::<Vec<_>>().join(newline))
        };
        match (&found.value.shape, found.key, missing.split_first()) {
            (Shape::Map(entries), _, Some((key, rest))) if self.is_flow(found.value) => {
                let (inside, comma) = (found.value.at.start + 1, if entries.is_empty() { "" } else { ", " });
                self.splice(inside..inside, &format!("{key}: {}{comma}", flow(rest)))
            }
            (shape, None, _) => {
                let indent = if let Shape::Map(entries) = shape { self.indent_of(entries) } else { 0 };
                let ended = self.text.ends_with('\n') || self.text.trim_start_matches('\u{feff}').is_empty();
                format!("{}{}{}{newline}", self.text, if ended { "" } else { newline }, block(indent))
            }
            (Shape::Map(entries), Some(key), Some(_)) => {
                let end = self.line_end(key);
                self.splice(end..end, &format!("{newline}{}", block(self.indent_of(entries))))
            }
            (_, Some(key), Some(_)) if !self.is_flow(found.parent) => {
                let (null, end) = (self.after_colon(key)..self.end_of(key, found.value), self.line_end(key));
                let comment = self.text.get(null.end..end).unwrap_or_default();
                self.splice(null.start..end, &format!("{comment}{newline}{}", block(self.column(key) + 2)))
            }
            (_, Some(key), _) if self.is_absent(found.value) => {
                self.splice(self.after_colon(key)..self.after_colon(key), &format!(" {}", flow(missing)))
            }
            _ => self.splice(found.value.at.start..self.scalar_end(found.value), &flow(missing)),
        }
    }

    fn without_item(&self, found: &Descent, items: &[Node], index: usize) -> String {
        let item = items[index].at.start..self.scalar_end(&items[index]);
        if self.is_flow(found.value) {
            let (before, after) = (self.text[..item.start].trim_end(), self.text[item.end..].trim_start());
            return match after.strip_prefix(',') {
                Some(rest) => format!("{}{}", &self.text[..item.start], rest.trim_start_matches(' ')),
                None => format!(
                    "{}{}",
                    before.strip_suffix(',').unwrap_or(&self.text[..item.start]),
                    &self.text[item.end..]
                ),
            };
        }
        let dash = self.text[..item.start].rfind('-').unwrap_or(item.start);
        let mut text = self.without_line(dash..item.end);
        if let (Some(key), 1) = (found.key, items.len()) {
            text.insert_str(self.after_colon(key), " []");
        }
        text
    }

    /// A comment at the end of the line stays.
    fn without_line(&self, part: Range<usize>) -> String {
        let rest = self.text[part.end..].split_inclusive('\n').next().unwrap_or_default();
        match rest.find('#') {
            Some(comment) => self.splice(part.start..part.end + comment, ""),
            None => self.splice(self.line_start(part.start)..part.end + rest.len(), ""),
        }
    }

    fn splice(&self, part: Range<usize>, new: &str) -> String {
        [&self.text[..part.start], new, &self.text[part.end..]].concat()
    }

    fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    fn is_flow(&self, node: &Node) -> bool {
        matches!(node.shape, Shape::List(_) | Shape::Map(_)) && self.text[node.at.start..].starts_with(['[', '{'])
    }

    /// Whether a value is null because nothing is written there.
    fn is_absent(&self, node: &Node) -> bool {
        matches!(node.shape, Shape::Null) && !is_null_word(&self.text[node.at.clone()])
    }

    /// The parser's span of a quoted scalar runs on over the spaces and the comment after it.
    fn scalar_end(&self, node: &Node) -> usize {
        let text = &self.text[node.at.clone()];
        let Some(quote) = text.chars().next().filter(|first| matches!(first, '"' | '\'')) else { return node.at.end };
        let closes = |end: &usize| reader::read(&text[..*end]).is_ok() && !text[*end..].starts_with(quote);
        node.at.start + text.match_indices(quote).skip(1).map(|found| found.0 + 1).find(closes).unwrap_or(text.len())
    }

    fn end_of(&self, key: &Node, value: &Node) -> usize {
        if self.is_absent(value) { self.after_colon(key) } else { self.scalar_end(value) }
    }

    fn after_colon(&self, key: &Node) -> usize {
        self.text[key.at.end..].find(':').map_or(key.at.end, |colon| key.at.end + colon + 1)
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at]
            .rfind(['\n', '\u{feff}'])
            .map_or(0, |end| end + if self.text[end..].starts_with('\n') { 1 } else { 3 })
    }

    fn line_end(&self, node: &Node) -> usize {
        self.text[node.at.start..].find(['\r', '\n']).map_or(self.text.len(), |end| node.at.start + end)
    }

    fn indent_of(&self, entries: &[(Node, Node)]) -> usize {
        entries.first().map_or(0, |entry| self.column(&entry.0))
    }

    fn column(&self, node: &Node) -> usize {
        node.at.start - self.line_start(node.at.start)
    }
}

fn is_null_word(text: &str) -> bool {
    matches!(text, "~" | "null" | "Null" | "NULL")
}

#[cfg(test)]
mod tests;
