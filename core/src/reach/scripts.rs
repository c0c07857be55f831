//! Tells whether a `sed` or `awk` script only prints.

use super::word::take_char;

/// An `awk` program changes something only through `system`, a pipe, a redirected `print` or a `gawk` extension.
/// Looking for the bare text finds too much, such as a comparison after a `print`, but never too little.
pub(super) fn awk_only_prints(program: &str) -> bool {
    let after_print = program.split_once("print").map_or("", |(_, after)| after);
    !["system", "getline", "@", "\\\n", "\\\r"].iter().any(|text| program.contains(text))
        && !after_print.replace("||", "").replace(">=", "").contains(['>', '|'])
        && !after_print.contains(">>")
}

/// Accepts only the commands and flags that are listed here, so never `w`, `W` or `e`.
pub(super) fn sed_only_prints(script: &str) -> bool {
    skip_sed_script(script).is_some()
}

fn skip_sed_script(mut rest: &str) -> Option<()> {
    while let Some(c) = take_char(&mut rest) {
        match c {
            '/' => skip_regex(&mut rest, '/')?,
            's' => {
                let delimiter = take_char(&mut rest).filter(|c| "/|#,@!%;_~+".contains(*c))?;
                skip_regex(&mut rest, delimiter)?;
                skip_replacement(&mut rest, delimiter)?;
                rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "gpiImM".contains(c));
            }
            _ if c.is_ascii_digit() || " \t\n;,$!~+{}=IpPdDqQnNgGhHxlz".contains(c) => {}
            _ => return None,
        }
    }
    Some(())
}

fn skip_regex(rest: &mut &str, delimiter: char) -> Option<()> {
    loop {
        match take_char(rest)? {
            '\\' => _ = take_char(rest)?,
            '[' => skip_bracket_expression(rest, delimiter)?,
            '\n' => return None,
            c if c == delimiter => return Some(()),
            _ => {}
        }
    }
}

/// Refuses a delimiter inside the brackets, because implementations disagree on whether it ends the expression.
fn skip_bracket_expression(rest: &mut &str, delimiter: char) -> Option<()> {
    *rest = rest.strip_prefix('^').unwrap_or(rest);
    *rest = rest.strip_prefix(']').unwrap_or(rest);
    loop {
        match take_char(rest)? {
            ']' => return Some(()),
            '[' if rest.starts_with([':', '.', '=']) => {
                *rest = rest.strip_prefix(':')?.trim_start_matches(char::is_alphabetic).strip_prefix(":]")?;
            }
            c if c == delimiter => return None,
            _ => {}
        }
    }
}

fn skip_replacement(rest: &mut &str, delimiter: char) -> Option<()> {
    loop {
        match take_char(rest)? {
            '\\' => _ = take_char(rest)?,
            c if c == delimiter => return Some(()),
            _ => {}
        }
    }
}
