//! Judges one simple command, given as words, by the rules in `tables`. It knows nothing of the syntax tree.

use super::options::{self, Names, Parsed, contains};
use super::scripts::{awk_only_prints, sed_only_prints};
use super::tables::{self, Operands, Rule, Table};
use super::word::{Form, Word};
use super::{Conduct, MAX_DEPTH, Reach};

/// Adds to `reach` what the command may do. Returns the shell scripts that it runs, which the caller must judge too.
#[must_use]
pub(super) fn judge(words: &[Word], reach: &mut Reach) -> Vec<String> {
    let mut judge = Judge { reach, scripts: Vec::new(), commands_left: 2 * MAX_DEPTH };
    judge.command(words);
    judge.scripts
}

/// Who sees a variable that is set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Shell,
    Environment,
}

/// Tells whether setting the variable leaves every known program as harmless as it was.
pub(super) fn is_harmless_variable(name: &str, scope: Scope) -> bool {
    let is_special = contains(tables::SPECIAL_VARIABLES, name)
        || tables::SPECIAL_VARIABLE_PREFIXES.split_ascii_whitespace().any(|prefix| name.starts_with(prefix));
    let has_capitals = name.bytes().any(|byte| byte.is_ascii_uppercase());
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !is_special
        && (scope == Scope::Shell || !has_capitals || contains(tables::HARMLESS_ENVIRONMENT, name))
}

pub(super) fn always_detaches(program: &str) -> bool {
    contains(tables::ALWAYS_DETACH, program)
}

struct Judge<'a> {
    reach: &'a mut Reach,
    scripts: Vec<String>,
    /// Bounds both the stack and the work that wrappers within wrappers can take.
    commands_left: usize,
}

impl Judge<'_> {
    fn command(&mut self, words: &[Word]) {
        let Some((first, args)) = words.split_first() else { return };
        let (Some(path), 1..) = (first.literal(), self.commands_left) else { return self.reach.doubt() };
        self.commands_left -= 1;
        let mut name = path;
        if let Some((folder, file)) = path.rsplit_once('/') {
            self.reach.doubt_unless(contains(tables::SYSTEM_FOLDERS, folder));
            name = file;
        }
        self.reach.may_detach |= detaches(name, args);
        if asks_for_version(name, args) {
            return;
        }
        let rule = find_rule(tables::PROGRAMS, name).or_else(|| {
            self.reach.doubt();
            find_rule(tables::DOUBTFUL_WRAPPERS, name)
        });
        let is_harmless = rule.and_then(|rule| self.apply(rule, name, args));
        self.reach.doubt_unless(is_harmless == Some(true));
    }

    /// Tells whether the program is harmless, apart from the commands that it runs, which are judged on the way.
    /// Returns `None` if its arguments are not understood.
    fn apply(&mut self, rule: Rule, name: &str, args: &[Word]) -> Option<bool> {
        Some(match rule {
            Rule::Reads => true,
            Rule::ReadsUnless(names) => !options::may_have(args, names),
            Rule::ReadsWith(allowed, operands) => operands_fit(&options::parse(args, allowed)?, operands),
            Rule::Subcommands(allowed, table) => {
                let rest = options::parse_leading(args, allowed)?.1;
                // In `git stash -- list`, the last word is a path to stash.
                let has_dashes = args[..args.len() - rest.len()].iter().any(|word| word.text == "--");
                match rest {
                    [] => self.apply(find_rule(table, ".")?, name, &[])?,
                    [word, ..] if has_dashes || word.text == "." => false,
                    [word, rest @ ..] => self.apply(find_rule(table, word.literal()?)?, name, rest)?,
                }
            }
            Rule::Wraps { options, operands } => {
                let (own, command) = options::parse_leading(args, options)?.1.split_at_checked(operands)?;
                self.command(command);
                own.iter().all(|word| word.form != Form::Many)
            }
            Rule::SetsVariables(allowed) => {
                let names = options::parse_leading(args, allowed)?.1;
                names.iter().all(|name| name.literal().is_some_and(|name| is_harmless_variable(name, Scope::Shell)))
            }
            Rule::SavesOrRestores => {
                if self.reach.conduct == Conduct::Reads {
                    self.reach.conduct = Conduct::RunsWsCkpt;
                }
                true
            }
            Rule::Awk => awk_only_prints(options::parse_leading(args, tables::AWK_OPTIONS)?.1.first()?.literal()?),
            Rule::Command => {
                let (parsed, command) = options::parse_leading(args, "-p -v -V")?;
                if !parsed.has("-v -V") {
                    self.command(command);
                }
                true
            }
            Rule::Env => {
                let rest = options::parse_leading(args, tables::ENV_OPTIONS)?.1;
                let (assignments, command) = rest.split_at(rest.iter().take_while(|w| w.text.contains('=')).count());
                self.command(command);
                assignments.iter().all(is_harmless_export)
            }
            Rule::Export => args.iter().all(is_harmless_export),
            Rule::Find => self.find(args)?,
            Rule::Printf => {
                // Both `-v` and the conversion `%n` set a variable.
                let format = options::parse_leading(args, "")?.1.first()?.literal()?;
                let is_modifier = |c: char| !c.is_ascii_alphabetic() && c != '\\' || "hjlLtz".contains(c);
                !format.split('%').skip(1).any(|rest| rest.trim_start_matches(is_modifier).starts_with('n'))
            }
            Rule::Sed => sed_only_reads(args)?,
            Rule::Shell => self.shell(name, args)?,
            Rule::Test => test_only_reads(args),
            Rule::Xargs => self.xargs(args)?,
        })
    }

    fn shell(&mut self, name: &str, args: &[Word]) -> Option<bool> {
        let (parsed, rest) = options::parse_leading(args, tables::SHELL_OPTIONS)?;
        let script = rest.first()?.literal()?;
        if !parsed.has("-c") {
            return Some(false);
        }
        self.scripts.push(script.to_owned());
        Some(name == "bash" || !tables::BASH_ONLY_SYNTAX.split(' ').any(|syntax| script.contains(syntax)))
    }

    fn find(&mut self, args: &[Word]) -> Option<bool> {
        for (index, word) in args.iter().enumerate() {
            match word.literal() {
                None if word.may_be_option() => return None,
                Some(action) if contains(tables::FIND_WRITES, action) => return Some(false),
                Some(action) if contains(tables::FIND_RUNS, action) && self.commands_left == 0 => return None,
                Some(action) if contains(tables::FIND_RUNS, action) => {
                    let rest = &args[index + 1..];
                    let is_end = |pair: &[Word]| {
                        matches!((pair[0].literal(), pair[1].literal()), (_, Some(";")) | (Some("{}"), Some("+")))
                    };
                    let command = &rest[..=rest.windows(2).position(is_end)?];
                    self.command(&fill_in(command, "{}", &Word::new("./", Form::Many)));
                }
                _ => {}
            }
        }
        Some(true)
    }

    fn xargs(&mut self, args: &[Word]) -> Option<bool> {
        let (parsed, command) = options::parse_leading(args, tables::XARGS_OPTIONS)?;
        if command.is_empty() {
            return Some(true);
        }
        let input = Word::new("", Form::Many);
        let mut command = match parsed.values("-I").last() {
            Some(placeholder) => fill_in(command, placeholder.literal()?, &input),
            None => command.to_vec(),
        };
        // A later option can cancel `-I`, so the input may be appended in any case.
        command.push(input);
        self.command(&command);
        Some(true)
    }
}

fn find_rule(table: Table, name: &str) -> Option<Rule> {
    table.iter().find(|(names, _)| contains(names, name)).map(|(_, rule)| *rule)
}

/// Puts `value` in the place of each word that may hold the placeholder.
fn fill_in(command: &[Word], placeholder: &str, value: &Word) -> Vec<Word> {
    let fill = |word: &Word| match word.literal() {
        Some(text) if text == placeholder => value.clone(),
        Some(text) if !text.contains(placeholder) => word.clone(),
        _ => Word::new("", Form::Many),
    };
    command.iter().map(fill).collect()
}

fn asks_for_version(name: &str, args: &[Word]) -> bool {
    let [Word { text, form: Form::Literal }] = args else { return false };
    tables::VERSION_OPTIONS.iter().any(|(names, options)| contains(options, text) && contains(names, name))
}

fn detaches(name: &str, args: &[Word]) -> bool {
    let has_word = |names: Names| args.iter().any(|word| contains(names, &word.text));
    let has_option = |names: Names| {
        args.iter().any(|word| word.literal().is_some() && options::may_have(std::slice::from_ref(word), names))
    };
    always_detaches(name)
        || tables::SOMETIMES_DETACH.iter().any(|(programs, words, options)| {
            contains(programs, name)
                && (words.is_empty() || has_word(words))
                && (options.is_empty() || has_option(options))
        })
}

fn operands_fit(parsed: &Parsed, rule: Operands) -> bool {
    let operands = parsed.operands.as_slice();
    let is_exact_count = !parsed.has_late_option && operands.iter().all(|word| word.form != Form::Many);
    match rule {
        Operands::AtMost(count) => operands.len() <= count && is_exact_count,
        Operands::Among(names) => operands.iter().all(|word| word.literal().is_some_and(|text| contains(names, text))),
        Operands::StartingWith(prefix) => operands.iter().all(|word| word.text.starts_with(prefix)),
        Operands::PatternsFor(names) => operands.is_empty() || parsed.has(names),
        Operands::ConfigKey => match operands {
            [] => true,
            [key] => is_exact_count && (key.text.contains('.') || parsed.has("--get-regexp")),
            _ => false,
        },
    }
}

fn is_harmless_export(word: &Word) -> bool {
    let name = word.text.split_once('=').map(|(name, _)| name).or(word.literal());
    // `export 'name=(...)'` can evaluate what is in the parentheses.
    !word.text.contains("=(") && name.is_some_and(|name| is_harmless_variable(name, Scope::Environment))
}

fn sed_only_reads(args: &[Word]) -> Option<bool> {
    let parsed = options::parse(args, tables::SED_OPTIONS)?;
    let mut scripts: Vec<&Word> = parsed.values("-e --expression").collect();
    // BSD `sed` stops reading options at the first operand, which is then the script in spite of a later `-e`.
    let (leading, rest) = options::parse_leading(args, tables::SED_OPTIONS)?;
    if !leading.has("-e --expression") {
        scripts.push(rest.first()?);
    }
    Some(scripts.iter().all(|script| script.literal().is_some_and(sed_only_prints)))
}

/// `test -v 'name[...]'` evaluates the subscript, which can run a command.
fn test_only_reads(args: &[Word]) -> bool {
    let may_evaluate = |pair: &[Word]| {
        pair[0].literal().map_or(pair[0].may_be_option(), |text| text == "-v")
            && pair[1].literal().is_none_or(|text| text.contains('['))
    };
    args.iter().all(|word| word.form != Form::Many) && !args.windows(2).any(may_evaluate)
}
