//! Takes here-documents out of a script before it is parsed.
//!
//! Agents write whole files in this way, and their words would count against the parser's limits.

use std::sync::LazyLock;

use regex::Regex;

/// What stands for a document in the script, followed by its number.
pub(super) const PLACEHOLDER: &str = "WS_CKPT_DOCUMENT_";
const MAX_DOCUMENTS: usize = 200;

static OPERATOR: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?:^|[^<])(<<-?[ \t]*['"\\]?([A-Za-z0-9_.-]+)['"]?)"#).ok());

/// Returns the script with a here-string in each document's place, and appends the texts to `documents`.
pub(super) fn lift(script: &str, documents: &mut Vec<String>) -> String {
    let (mut lifted, mut rest, mut tries) = (String::new(), script, 0..MAX_DOCUMENTS);
    while !rest.is_empty() {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        rest = after;
        let mut copied = 0;
        let operators = line.contains("<<").then(|| OPERATOR.as_ref()).flatten().into_iter();
        for found in operators.flat_map(|operator| operator.captures_iter(line)).zip(&mut tries) {
            // With no line that ends it, it may be a shift in a quoted program.
            let Some((operator, (text, after))) = found.0.get(1).zip(split_document(rest, &found.0[2])) else {
                continue;
            };
            lifted += &format!("{} <<< {PLACEHOLDER}{} ", &line[copied..operator.start()], documents.len());
            documents.push(text.to_owned());
            (copied, rest) = (operator.end(), after);
        }
        lifted += &line[copied..];
        lifted.push('\n');
    }
    lifted
}

fn split_document<'a>(text: &'a str, delimiter: &str) -> Option<(&'a str, &'a str)> {
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        if line.trim_start_matches('\t').trim_end_matches('\n') == delimiter {
            return Some((&text[..start], &text[start + line.len()..]));
        }
        start += line.len();
    }
    None
}
