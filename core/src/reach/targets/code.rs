//! Finds the paths in Python, JavaScript and the like, by their string literals and how those are joined.

use std::sync::LazyLock;

use regex::Regex;

use super::glob::Dotfiles;
use super::shell::Shell;
use super::{Harm, Value};
use crate::reach::parse::MAX_BYTES;

const MAX_LITERALS: usize = 300;
const MAX_PATH_LEN: usize = 1_024;
const REMOVERS: [&str; 7] = ["rmtree", "rmSync", "rmdirSync", "fs.rm", "remove", "unlink", "unlinkSync"];
const READERS: [&str; 5] = ["readFileSync", "readFile", "readdirSync", "listdir", "require"];
const COMMAND_RUNNERS: [&str; 6] = ["system", "subprocess", "popen", "execSync", "child_process", "terminal("];

struct Patterns {
    /// An expression for the home directory, inside the braces of a template or not.
    home: Regex,
    literal: Regex,
}

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let home = r#"(?:(?:pathlib\.)?Path\.home\(\)|(?:os\.|require\(['"](?:node:)?os['"]\)\.)?homedir\(\)|process\.env\.HOME|os\.(?:environ\[|environ\.get\(|getenv\()['"]HOME['"][\])]|Dir\.home|\$ENV\{HOME\})"#;
    Some(Patterns {
        home: Regex::new(&format!(r"(\$?\{{{home}\}})|{home}")).ok()?,
        literal: Regex::new(r#""((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'|`([^`\n]*)`"#).ok()?,
    })
});

/// A path that one or more literals spell, with the code on either side.
struct Spelled<'a> {
    text: String,
    before: &'a str,
    after: &'a str,
}

impl Spelled<'_> {
    /// Whether it is handed to one of these functions, perhaps through others that only expand it.
    fn is_given_to(&self, functions: &[&str]) -> bool {
        let calls =
            self.before.rsplit(|c: char| !(c.is_alphanumeric() || "._(".contains(c))).next().unwrap_or_default();
        calls.split('(').any(|call| functions.iter().any(|function| call.ends_with(function)))
    }

    fn is_only_read(&self) -> bool {
        let next = self.after.trim_start_matches(')');
        let is_opened_plainly = self.is_given_to(&["open"]) && self.after.starts_with(')') && !next.starts_with(',');
        is_opened_plainly || self.is_given_to(&READERS) || next.starts_with(".read_")
    }
}

fn spelled_paths<'a>(code: &'a str, literal: &Regex) -> Vec<Spelled<'a>> {
    let (mut paths, mut end): (Vec<Spelled<'a>>, _) = (Vec::new(), 0);
    for found in literal.captures_iter(code).take(MAX_LITERALS + 1) {
        let (Some(whole), Some(text)) = (found.get(0), found.iter().skip(1).flatten().next()) else { continue };
        let (gap, after) = (&code[end..whole.start()], &code[whole.end()..]);
        let closes_call = gap.starts_with(')');
        match (paths.last_mut(), gap.trim_start_matches(')').trim_end_matches('f').trim()) {
            (Some(path), "+") => (path.text, path.after) = (format!("{}{}", path.text, text.as_str()), after),
            (Some(path), glue)
                if glue == "/"
                    || glue == ".joinpath("
                    || (glue == ","
                        && path.is_given_to(&["join", "resolve", "Path"])
                        && (!closes_call || path.text == "~")) =>
            {
                (path.text, path.after) = (format!("{}/{}", path.text, text.as_str()), after)
            }
            _ => paths.push(Spelled { text: text.as_str().to_owned(), before: gap, after }),
        }
        end = whole.end();
    }
    paths
}

impl Shell<'_> {
    pub(super) fn code(&mut self, code: &str) {
        self.run_unknown();
        let Some(patterns) = PATTERNS.as_ref().filter(|_| code.len() <= MAX_BYTES) else {
            self.found.has_unknown = true;
            return;
        };
        let code =
            patterns.home.replace_all(code, |found: &regex::Captures| if found.get(1).is_some() { "~" } else { "'~'" });
        let paths = spelled_paths(&code, &patterns.literal);
        self.found.has_unknown |= paths.len() > MAX_LITERALS;
        let runs_commands = COMMAND_RUNNERS.iter().any(|runner| code.contains(runner));
        // The code may keep the home directory in a variable, and join names to it later.
        let keeps_home = paths.iter().any(|path| path.text == "~");
        for path in paths.iter().filter(|path| !path.is_only_read()) {
            let (text, harm) =
                (path.text.as_str(), if path.is_given_to(&REMOVERS) { Harm::Remove } else { Harm::Mention });
            let is_anchored = text.starts_with(['/', '~']) || text.starts_with("./") || text.starts_with("../");
            if runs_commands && text.contains(' ') && !is_anchored {
                self.subshell(|shell| shell.script(text));
            } else if is_anchored || !text.contains([' ', '\\', ':']) {
                self.name_spelled(text, harm);
            }
            if keeps_home && !text.starts_with('~') && !text.contains([' ', '\\', ':']) {
                let in_home = text.strip_prefix("{home}").or(text.strip_prefix("${home}")).unwrap_or(text);
                self.name_spelled(&format!("~/{}", in_home.trim_start_matches('/')), Harm::Mention);
            }
        }
    }

    /// For a script that does not parse: each word that can only be a path.
    pub(super) fn paths_in_words(&mut self, script: &str) {
        self.name(&Value::Unknown, Harm::Change);
        let words = script.split(|c: char| c.is_whitespace() || ";&|<>()'\"=".contains(c));
        for word in words
            .filter(|word| word.starts_with("~/") || word.starts_with("$HOME/") || word.starts_with('/'))
            .take(MAX_LITERALS)
        {
            self.name_spelled(word, Harm::Mention);
        }
    }

    /// The shell expands the variables in a here-document before the program reads it.
    fn with_leading_variable_expanded(&self, text: &str) -> Option<String> {
        let (name, rest) = text.strip_prefix('$')?.split_once('/')?;
        Some(format!("{}/{rest}", self.variable(name.trim_matches(['{', '}'])).first()?.exact()?))
    }

    fn name_spelled(&mut self, text: &str, harm: Harm) {
        let text = &self.with_leading_variable_expanded(text).unwrap_or_else(|| text.to_owned());
        let is_separator = harm != Harm::Remove && matches!(text.trim_matches(['/', '.']), "" | "~");
        if is_separator || text.len() > MAX_PATH_LEN {
            return;
        }
        let path = crate::config::expand_home(std::path::Path::new(text), self.start.home.as_deref())
            .to_string_lossy()
            .into_owned();
        let values = match path.find(['{', '$', '%']).or(path.find("**")) {
            Some(at) => Vec::from_iter(path[..at].rsplit_once('/').map(|(folder, _)| Value::Within(folder.to_owned()))),
            None if path.contains('*') => self.glob(&path, Dotfiles::Match).unwrap_or_default(),
            None => vec![Value::Exact(path)],
        };
        values.iter().for_each(|value| self.name(value, harm));
    }
}
