//! Walks the syntax tree and hands each simple command to `programs`. It knows the shell's grammar, and no program.
//!
//! Every branch is visited, whether or not it would run. The walk goes on after a doubt, to find what detaches.

use brush_parser::ast::{
    self, AndOr, AssignmentName, AssignmentValue, BinaryPredicate, Command, CommandPrefixOrSuffixItem as Item,
    CompoundCommand, ExtendedTestExpr, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect, UnaryPredicate,
};

use super::programs::{self, Scope};
use super::word::{self, Form, Quoting, Word};
use super::{MAX_DEPTH, Reach, parse};

/// Adds to `reach` what the script may do. `depth` counts the scripts that it lies within.
pub(super) fn script(text: &str, depth: usize, reach: &mut Reach) {
    let program = if depth <= MAX_DEPTH { parse::program(text) } else { None };
    let Some(program) = program else {
        reach.doubt();
        reach.may_detach |= seems_to_detach(text);
        return;
    };
    let mut walk = Walk { depth, reach };
    for list in &program.complete_commands {
        walk.list(list);
    }
}

/// Guesses from the text alone. Bash may accept what was refused here, and it runs the lines before a syntax error.
fn seems_to_detach(text: &str) -> bool {
    text.split_ascii_whitespace().any(|word| word == "&" || programs::always_detaches(word))
}

struct Walk<'a> {
    depth: usize,
    reach: &'a mut Reach,
}

impl Walk<'_> {
    fn list(&mut self, list: &ast::CompoundList) {
        for ast::CompoundListItem(chain, separator) in &list.0 {
            self.reach.may_detach |= matches!(separator, ast::SeparatorOperator::Async);
            let others = chain.additional.iter().map(|(AndOr::And(pipeline) | AndOr::Or(pipeline))| pipeline);
            for command in std::iter::once(&chain.first).chain(others).flat_map(|pipeline| &pipeline.seq) {
                self.command(command);
            }
        }
    }

    fn command(&mut self, command: &Command) {
        let redirects = match command {
            Command::Simple(simple) => return self.simple_command(simple),
            Command::Compound(compound, redirects) => {
                self.compound_command(compound);
                redirects
            }
            Command::ExtendedTest(test, redirects) => {
                self.extended_test(&test.expr);
                redirects
            }
            Command::Function(function) => {
                // A function can take the name of any program.
                self.reach.doubt();
                self.compound_command(&function.body.0);
                &function.body.1
            }
        };
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            self.redirect(redirect);
        }
    }

    fn compound_command(&mut self, command: &CompoundCommand) {
        match command {
            CompoundCommand::Arithmetic(_) | CompoundCommand::ArithmeticForClause(_) => self.reach.doubt(),
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::ForClause(clause) => {
                self.reach.doubt_unless(programs::is_harmless_variable(&clause.variable_name, Scope::Shell));
                for value in clause.values.iter().flatten() {
                    self.word(value);
                }
                self.list(&clause.body.list);
            }
            CompoundCommand::CaseClause(clause) => {
                self.word(&clause.value);
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.word(pattern);
                    }
                    if let Some(body) = &case.cmd {
                        self.list(body);
                    }
                }
            }
            CompoundCommand::IfClause(clause) => {
                self.list(&clause.condition);
                self.list(&clause.then);
                for branch in clause.elses.iter().flatten() {
                    if let Some(condition) = &branch.condition {
                        self.list(condition);
                    }
                    self.list(&branch.body);
                }
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0);
                self.list(&clause.1.list);
            }
            CompoundCommand::Coprocess(coprocess) => {
                self.reach.may_detach = true;
                // The name of a coprocess is a variable that it sets.
                self.reach.doubt_unless(coprocess.name.is_none());
                self.command(&coprocess.body);
            }
        }
    }

    /// Inside `[[ ]]`, `-v` and the comparisons of numbers evaluate their operands as arithmetic, which can run code.
    fn extended_test(&mut self, test: &ExtendedTestExpr) {
        use BinaryPredicate::*;
        let mut pending = vec![test];
        while let Some(test) = pending.pop() {
            match test {
                ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                    pending.extend([&**left, &**right]);
                }
                ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => pending.push(inner),
                ExtendedTestExpr::UnaryTest(UnaryPredicate::ShellVariableIsSetAndAssigned, _) => self.reach.doubt(),
                ExtendedTestExpr::UnaryTest(_, operand) => _ = self.word(operand),
                ExtendedTestExpr::BinaryTest(
                    ArithmeticEqualTo
                    | ArithmeticNotEqualTo
                    | ArithmeticLessThan
                    | ArithmeticLessThanOrEqualTo
                    | ArithmeticGreaterThan
                    | ArithmeticGreaterThanOrEqualTo,
                    left,
                    right,
                ) => self.reach.doubt_unless([left, right].iter().all(|w| w.value == "$?" || is_number(&w.value))),
                ExtendedTestExpr::BinaryTest(_, left, right) => {
                    self.word(left);
                    self.word(right);
                }
            }
        }
    }

    fn simple_command(&mut self, command: &ast::SimpleCommand) {
        let scope = if command.word_or_name.is_some() { Scope::Environment } else { Scope::Shell };
        let mut words = Vec::new();
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            match item {
                Item::AssignmentWord(assignment, _) => self.assignment(assignment, scope),
                _ => words.extend(self.argument(item)),
            }
        }
        if let Some(name) = &command.word_or_name {
            words.push(self.word(name));
        }
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            words.extend(self.argument(item));
        }
        for inner in programs::judge(&words, self.reach) {
            script(&inner, self.depth + 1, self.reach);
        }
    }

    fn argument(&mut self, item: &Item) -> Option<Word> {
        match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => {
                // The parser takes the `{name}` of `{name}>file`, which sets a variable, for an argument.
                let name = word.value.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or("");
                self.reach.doubt_unless(name.is_empty() || name.contains([',', '.']) && !name.contains('['));
                Some(self.word(word))
            }
            Item::ProcessSubstitution(_, subshell) => {
                self.list(&subshell.list);
                Some(Word::new("/dev/fd/", Form::One))
            }
            Item::IoRedirect(redirect) => {
                self.redirect(redirect);
                None
            }
        }
    }

    fn assignment(&mut self, assignment: &ast::Assignment, scope: Scope) {
        self.reach.doubt_unless(match &assignment.name {
            AssignmentName::VariableName(name) => programs::is_harmless_variable(name, scope),
            AssignmentName::ArrayElementName(..) => false,
        });
        match &assignment.value {
            AssignmentValue::Scalar(value) => _ = self.word(value),
            AssignmentValue::Array(elements) => {
                for (subscript, value) in elements {
                    self.reach.doubt_unless(subscript.is_none() && !value.value.starts_with('['));
                    self.word(value);
                }
            }
        }
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        let is_harmless = match redirect {
            IoRedirect::File(_, kind, IoFileRedirectTarget::Filename(target)) => {
                let target = self.word(target);
                matches!(kind, IoFileRedirectKind::Read) || is_harmless_output(&target)
            }
            // `>&name` writes to a file unless the name is a number or `-`.
            IoRedirect::File(_, _, IoFileRedirectTarget::Duplicate(target)) => {
                matches!(target.value.as_str(), "-" | "/dev/null") || is_number(&target.value)
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => true,
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.list(&subshell.list);
                true
            }
            IoRedirect::OutputAndError(target, _) => is_harmless_output(&self.word(target)),
            IoRedirect::HereString(_, text) => {
                self.word(text);
                true
            }
            IoRedirect::HereDocument(_, document) => {
                if document.requires_expansion {
                    self.expand(&document.doc.value, Quoting::HereDocument);
                }
                is_plain_delimiter(&document.here_end.value)
            }
        };
        self.reach.doubt_unless(is_harmless);
    }

    fn word(&mut self, word: &ast::Word) -> Word {
        self.expand(&word.value, Quoting::None)
    }

    fn expand(&mut self, source: &str, quoting: Quoting) -> Word {
        let mut scripts = Vec::new();
        let word = word::expand(source, quoting, &mut scripts);
        self.reach.doubt_unless(word.is_some());
        for inner in scripts {
            script(inner, self.depth + 1, self.reach);
        }
        word.unwrap_or_else(|| Word::new("", Form::Many))
    }
}

/// `/dev/stdout` and `/dev/stderr` are not here: Linux opens the file behind them anew, so `1<file >/dev/stdout`
/// truncates it.
fn is_harmless_output(target: &Word) -> bool {
    target.literal() == Some("/dev/null")
}

/// With a stranger delimiter, Bash may end a here-document on another line than the parser does.
fn is_plain_delimiter(delimiter: &str) -> bool {
    let inside = |quote: char| delimiter.strip_prefix(quote)?.strip_suffix(quote);
    let name = inside('\'').or(inside('"')).or(delimiter.strip_prefix('\\')).unwrap_or(delimiter);
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
