//! Works out what is known about the value of a shell word, and finds the commands that are substituted into it.
//!
//! The word parser of `brush-parser` is not used, because it keeps its input in a global cache that cannot be turned
//! off. This one accepts only the forms of expansion that cannot assign a variable or evaluate one as code.

/// How much of a word is known before the command runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// The text is the whole value.
    Literal,
    /// It becomes one argument, which starts with the text.
    One,
    /// It becomes any number of arguments, each of which starts with the text.
    Many,
}

#[derive(Debug, Clone)]
pub(super) struct Word {
    pub text: String,
    pub form: Form,
}

impl Word {
    pub fn new(text: &str, form: Form) -> Self {
        Self { text: text.to_owned(), form }
    }

    pub fn literal(&self) -> Option<&str> {
        (self.form == Form::Literal).then_some(&self.text)
    }

    pub fn may_be_option(&self) -> bool {
        match self.literal() {
            Some(text) => text.starts_with('-') && text != "-",
            None => self.text.is_empty() || self.text.starts_with('-'),
        }
    }

    fn push(&mut self, c: char) {
        if self.form == Form::Literal {
            self.text.push(c);
        }
    }

    fn push_unknown(&mut self, quoting: Quoting) {
        if quoting == Quoting::None {
            // Field splitting can start a new argument with any text.
            *self = Self::new("", Form::Many);
        } else if self.form == Form::Literal {
            self.form = Form::One;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    None,
    Double,
    HereDocument,
}

/// Adds the text of each command substitution to `scripts`. Returns `None` for a word that is not understood.
pub(super) fn expand<'a>(source: &'a str, mut quoting: Quoting, scripts: &mut Vec<&'a str>) -> Option<Word> {
    let mut word = Word::new("", Form::Literal);
    if source.starts_with('~') {
        word = Word::new("~", Form::One);
    }
    // Both `{a,b}` and `{1..3}` expand, but `{}` and `HEAD@{1}` do not.
    let has_brace_list = source.rsplit_once('}').is_some_and(|(head, _)| head.contains(',') || head.contains(".."));
    let mut rest = source;
    while let Some(c) = take_char(&mut rest) {
        match (c, quoting) {
            ('\\', _) => {
                let escaped = take_char(&mut rest)?;
                if escaped == '\n' {
                    // In a here-document, a continued line can hide the delimiter or join `$` to `(`.
                    return None;
                }
                if quoting != Quoting::None && !"$`\"\\".contains(escaped) {
                    word.push('\\');
                }
                word.push(escaped);
            }
            ('\'', Quoting::None) => take_until(&mut rest, '\'')?.chars().for_each(|c| word.push(c)),
            ('"', Quoting::None) => quoting = Quoting::Double,
            ('"', Quoting::Double) => quoting = Quoting::None,
            ('`', _) => {
                let script = take_until(&mut rest, '`')?;
                if script.contains('\\') {
                    return None;
                }
                scripts.push(script);
                word.push_unknown(quoting);
            }
            ('$', _) => expand_dollar(&mut rest, quoting, &mut word, scripts)?,
            ('*' | '?', Quoting::None) => word.form = Form::Many,
            ('[', Quoting::None) if source != "[" => word.form = Form::Many,
            ('{', Quoting::None) if has_brace_list => word.form = Form::Many,
            // The tokenizer would have ended the word here, had it read the quotes in the same way.
            (' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')', Quoting::None) => return None,
            _ => word.push(c),
        }
    }
    (quoting != Quoting::Double).then_some(word)
}

fn expand_dollar<'a>(rest: &mut &'a str, quoting: Quoting, word: &mut Word, scripts: &mut Vec<&'a str>) -> Option<()> {
    let parameter = match rest.chars().next() {
        Some('(') => {
            let inner = take_parenthesized(rest)?;
            if inner.chars().all(|c| c.is_whitespace() || "()".contains(c)) {
                // Nobody writes this, but it is what remains when the tokenizer loses a command near a here-document.
                return None;
            } else if !inner.starts_with('(') {
                scripts.push(inner);
            } else if !inner.chars().all(|c| c.is_ascii_digit() || " +-*/%()".contains(c)) {
                // Arithmetic evaluates the value of a variable, and a subscript in that value can run a command.
                return None;
            }
            ""
        }
        Some('{') => {
            take_char(rest);
            let inner = take_until(rest, '}')?;
            if !is_plain_parameter(inner) {
                return None;
            }
            inner
        }
        Some('\'') if quoting == Quoting::None => {
            take_char(rest);
            if take_until(rest, '\'')?.ends_with('\\') {
                return None;
            }
            word.push_unknown(Quoting::Double);
            return Some(());
        }
        Some(c) if c.is_ascii_alphabetic() || c == '_' => take(rest, name_length(rest)),
        Some(c) if c.is_ascii_digit() || "@*#?$!-".contains(c) => take(rest, 1),
        Some('[') => return None,
        // `$"..."` is translated, and brace expansion can join this `$` to what follows.
        Some('"' | ',' | '}') if quoting == Quoting::None => return None,
        _ => {
            word.push('$');
            return Some(());
        }
    };
    match parameter {
        "?" | "#" | "$" => word.push_unknown(Quoting::Double),
        "HOME" | "PWD" if word.literal() == Some("") && quoting == Quoting::Double => *word = Word::new("/", Form::One),
        _ if parameter.contains('@') => word.push_unknown(Quoting::None),
        _ => word.push_unknown(quoting),
    }
    Some(())
}

/// Accepts what is between the braces of `${x}`, `${#x}`, `${x:-default}`, `${x%suffix}`, `${x[0]}` and the like.
fn is_plain_parameter(inner: &str) -> bool {
    let inner = inner.strip_prefix('#').unwrap_or(inner);
    let (name, operation) = inner.split_at(name_length(inner));
    let is_known = matches!(operation, "" | "[@]" | "[*]")
        || operation.chars().all(|c| c.is_ascii_digit() || "[]:".contains(c))
        || [":-", ":+", "-", "+", "#", "%", "/", "^", ","].iter().any(|operator| operation.starts_with(operator));
    !name.is_empty() && is_known && !operation.contains(['$', '`', '\\', '\'', '"', '(', '{'])
}

pub(super) fn name_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

/// Takes `(...)` and returns what is inside. It refuses comments and here-documents, in which a `)` closes nothing.
/// A `)` that ends a `case` pattern cuts the script short, which then fails to parse.
pub(super) fn take_parenthesized<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let source = *rest;
    let mut open = Vec::new();
    let mut previous = ' ';
    loop {
        let c = take_char(rest)?;
        let is_quoted = open.last() == Some(&'"');
        match c {
            '\\' => _ = take_char(rest)?,
            '`' => _ = take_until(rest, '`')?,
            '"' if is_quoted => _ = open.pop(),
            '"' => open.push(c),
            '$' if rest.starts_with('(') => open.push(take_char(rest)?),
            _ if is_quoted => {}
            '\'' => _ = take_until(rest, '\'')?,
            '#' if " \t\n;&|()".contains(previous) => return None,
            '<' if rest.starts_with("<<") => _ = take(rest, 2),
            '<' if rest.starts_with('<') => return None,
            '(' => open.push(c),
            ')' => _ = open.pop(),
            _ => {}
        }
        if open.is_empty() {
            return Some(&source[1..source.len() - rest.len() - 1]);
        }
        previous = c;
    }
}

pub(super) fn take_char(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    take(rest, c.len_utf8());
    Some(c)
}

pub(super) fn take<'a>(rest: &mut &'a str, length: usize) -> &'a str {
    let (head, tail) = rest.split_at(length);
    *rest = tail;
    head
}

pub(super) fn take_until<'a>(rest: &mut &'a str, end: char) -> Option<&'a str> {
    let (head, tail) = rest.split_once(end)?;
    *rest = tail;
    Some(head)
}
