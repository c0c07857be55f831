//! Finds the options among a command's arguments, by the conventions of `getopt_long`.

use super::word::{Form, Word};

/// Names that are separated by white space.
pub(super) type Names = &'static str;

pub(super) fn contains(names: Names, name: &str) -> bool {
    names.split_ascii_whitespace().any(|listed| listed == name)
}

#[derive(Default)]
pub(super) struct Parsed<'a> {
    /// Each option as the list spells it, without its mark, and its value.
    options: Vec<(&'static str, Option<Word>)>,
    pub operands: Vec<&'a Word>,
    /// An option or `--` follows an operand. BSD programs and `git config` take that for one more operand.
    pub has_late_option: bool,
}

impl Parsed<'_> {
    pub fn has(&self, names: Names) -> bool {
        self.options.iter().any(|(name, _)| contains(names, name))
    }

    pub fn values(&self, names: Names) -> impl Iterator<Item = &Word> {
        self.options.iter().filter(move |(name, _)| contains(names, name)).filter_map(|(_, value)| value.as_ref())
    }
}

/// Reads options wherever they stand. Returns `None` if one is not `allowed`, or could hide in an unknown word.
///
/// In `allowed`, `-n=` takes a value, `-I?` takes one only if it is attached, and `-q` takes none.
pub(super) fn parse<'a>(mut args: &'a [Word], allowed: Names) -> Option<Parsed<'a>> {
    let mut parsed = Parsed::default();
    while let Some((first, rest)) = args.split_first() {
        parsed.has_late_option |= first.may_be_option() && !parsed.operands.is_empty();
        if first.literal() == Some("--") {
            parsed.operands.extend(rest);
            break;
        } else if first.may_be_option() {
            args = take_option(first, rest, allowed, &mut parsed)?;
        } else {
            parsed.operands.push(first);
            args = rest;
        }
    }
    Some(parsed)
}

/// As `parse`, but stops at the first operand, and also returns the arguments from there on.
pub(super) fn parse_leading(mut args: &[Word], allowed: Names) -> Option<(Parsed<'static>, &[Word])> {
    let mut parsed = Parsed::default();
    while let Some((first, rest)) = args.split_first()
        && first.may_be_option()
    {
        if first.literal() == Some("--") {
            return Some((parsed, rest));
        }
        args = take_option(first, rest, allowed, &mut parsed)?;
    }
    Some((parsed, args))
}

enum Value {
    None,
    Attached,
    Required,
}

fn find(allowed: Names, name: &str) -> Option<(&'static str, Value)> {
    allowed.split_ascii_whitespace().find_map(|entry| match entry.strip_prefix(name)? {
        "" => Some((entry, Value::None)),
        "?" => Some((&entry[..name.len()], Value::Attached)),
        "=" => Some((&entry[..name.len()], Value::Required)),
        _ => None,
    })
}

/// Reads one long option or one cluster of short ones, and returns the arguments that are left.
fn take_option<'a>(word: &Word, rest: &'a [Word], allowed: Names, parsed: &mut Parsed) -> Option<&'a [Word]> {
    if word.text.starts_with("--")
        && let Some((name, value)) = word.text.split_once('=')
    {
        parsed.options.push((find(allowed, name)?.0, Some(Word::new(value, word.form))));
        return Some(rest);
    }
    let text = word.literal()?;
    let mut needs_value = None;
    if let Some((name, value)) = find(allowed, text) {
        match value {
            Value::Required => needs_value = Some(name),
            Value::None | Value::Attached => parsed.options.push((name, None)),
        }
    } else {
        for (index, letter) in text.char_indices().skip(1) {
            // No real cluster is this long, and each letter costs a search.
            if index > 16 {
                return None;
            }
            let attached = &text[index + letter.len_utf8()..];
            match find(allowed, &format!("-{letter}"))? {
                (name, Value::None) => parsed.options.push((name, None)),
                (name, Value::Required) if attached.is_empty() => needs_value = Some(name),
                (name, _) => {
                    parsed.options.push((name, Some(Word::new(attached, Form::Literal))));
                    break;
                }
            }
        }
    }
    let Some(name) = needs_value else { return Some(rest) };
    let (value, rest) = rest.split_first()?;
    parsed.options.push((name, Some(value.clone())));
    (value.form != Form::Many).then_some(rest)
}

/// Tells whether any argument may be one of the options `names`: in a cluster, abbreviated, or in an unknown word.
pub(super) fn may_have(args: &[Word], names: Names) -> bool {
    let mut may_be_value = false;
    for word in args {
        if word.literal() == Some("--") {
            // After an option, `--` may be its value, and then it ends nothing.
            if !may_be_value {
                return false;
            }
        } else if word.may_be_option() && may_be_one_of(word, names) {
            return true;
        }
        // A glob may match nothing and vanish, which leaves an earlier option waiting for its value.
        may_be_value = word.may_be_option() || may_be_value && word.form == Form::Many;
    }
    false
}

fn may_be_one_of(word: &Word, names: Names) -> bool {
    let mut names = names.split_ascii_whitespace();
    match (word.text.split_once('='), word.literal()) {
        (Some((given, _)), _) | (None, Some(given)) if given.starts_with("--") => {
            names.any(|name| name.starts_with(given))
        }
        (_, Some(cluster)) => names.any(|name| name.len() == 2 && cluster.contains(&name[1..])),
        (_, None) => true,
    }
}
