//! Turns text into a syntax tree with `brush-parser`, after refusing input that the parser cannot be trusted with.
//!
//! The parser is recursive and backtracks, so nesting costs stack and exponential time, and a parse cannot be
//! cancelled. Each limit counts in a way that quoting cannot lower. Only the entry points without a global cache are
//! used, so that no command stays in memory.

use brush_parser::{ParserOptions, Token, ast, parse_tokens, uncached_tokenize_str};

pub(super) const MAX_BYTES: usize = 1 << 20;
/// Bounds the number of tokens. The tokenizer takes quadratic time for those that follow `<<` on a line.
const MAX_SEPARATORS: usize = 4096;
/// The tokenizer recurses once for each nested `$(`, `${` or `$[`.
const MAX_EXPANSIONS: usize = 64;
/// The parser recurses once for each nested compound command.
const MAX_COMPOUNDS: usize = 48;
/// Each nested `(` or `case`, and each bracket in an array subscript, multiplies the time that the parser can take.
const MAX_BACKTRACKING: usize = 5;

/// Returns `None` for text that does not parse, or is refused.
pub(super) fn program(text: &str) -> Option<ast::Program> {
    if !is_safe_to_tokenize(text) {
        return None;
    }
    // The tokenizer can loop forever, allocating, if the input ends on the line that opens a here-document. It only
    // leaves a line when it sees the character after the line break, so there are two.
    let text = format!("{text}\n\n");
    let parse = || {
        let options = ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() };
        let tokens = uncached_tokenize_str(&text, &options.tokenizer_options()).ok()?;
        if is_safe_to_parse(&tokens) { parse_tokens(&tokens, &options).ok() } else { None }
    };
    // The known panics are refused beforehand. An unknown one must not stop the agent's step.
    std::panic::catch_unwind(parse).ok().flatten()
}

fn is_safe_to_tokenize(text: &str) -> bool {
    if text.len() > MAX_BYTES || text.bytes().filter(|byte| b" \t\n;&|<>()`".contains(byte)).count() > MAX_SEPARATORS {
        return false;
    }
    let expansions = text.as_bytes().windows(2).filter(|pair| matches!(pair, [b'$', b'(' | b'{' | b'['])).count();
    expansions <= MAX_EXPANSIONS
        && !text.contains('\0')
        // The tokenizer sees a comment in `cat <(ls)#; rm x`, and Bash does not.
        && !text.replace("\\\n", "").contains(")#")
        // Bash keeps a final backslash, which the line breaks that are appended would remove.
        && !text.ends_with('\\')
        && (expansions == 0 || here_documents_open_plainly(text))
}

/// The tokenizer reorders tokens, or panics, if an expansion starts or ends after `<<` on the same line, or if `<<`
/// has no delimiter inside an expansion.
fn here_documents_open_plainly(text: &str) -> bool {
    let mut quote = None;
    let mut is_after_operator = false;
    let bytes = text.as_bytes();
    for (index, &byte) in bytes.iter().enumerate() {
        if !is_after_operator {
            let (before, after) = bytes.split_at(index + 1);
            let is_here_string = after.starts_with(b"<") || before.ends_with(b" <<<");
            is_after_operator = before.ends_with(b"<<") && !is_here_string;
            let delimiter = || after.iter().find(|byte| !b"- \t'\"".contains(byte));
            if is_after_operator && !delimiter().is_some_and(u8::is_ascii_alphanumeric) {
                return false;
            }
            continue;
        }
        match (byte, quote) {
            (b'$' | b')' | b'}' | b']' | b'`' | b'\\', _) | (b'\n', Some(_)) => return false,
            (b'\n', None) => is_after_operator = false,
            (b'\'' | b'"', None) => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
    }
    true
}

fn is_safe_to_parse(tokens: &[Token]) -> bool {
    let (mut compounds, mut nesting, mut saw_case) = (0, 0_usize, false);
    for (index, token) in tokens.iter().enumerate() {
        let next = tokens.get(index + 1).map_or("", Token::to_str);
        match token.to_str() {
            // The parser takes `( (` for arithmetic, and the tokenizer then overlooks here-documents.
            "(" if next == "(" => return false,
            "(" => nesting += 1,
            // After `case`, a `)` may only end a pattern.
            ")" if !saw_case => nesting = nesting.saturating_sub(1),
            "case" => (nesting, saw_case) = (nesting + 1, true),
            "if" | "for" | "while" | "until" | "coproc" | "function" | "{" | "!" => compounds += 1,
            // The parser panics on a file descriptor that overflows.
            word if next.starts_with(['<', '>']) && word.len() > 9 && word.bytes().all(|b| b.is_ascii_digit()) => {
                return false;
            }
            word if has_deep_subscript(word) => return false,
            _ => {}
        }
        if compounds > MAX_COMPOUNDS || nesting > MAX_BACKTRACKING {
            return false;
        }
    }
    true
}

/// The parser tries every word as an assignment, and so parses what follows `name[` as arithmetic.
fn has_deep_subscript(word: &str) -> bool {
    let rest = word.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    rest.starts_with('[') && (rest.len() > 256 || rest.matches(['[', '(', '{']).count() > MAX_BACKTRACKING)
}
