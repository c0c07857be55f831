//! Follows a script as Bash would run it. Every branch is taken, and a loop goes round once for each known value.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use brush_parser::ast::{
    self, AndOr, AssignmentName, AssignmentValue, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand,
    IoFileRedirectKind, IoFileRedirectTarget, IoRedirect,
};

use super::glob::Globber;
use super::here_documents::{self, PLACEHOLDER};
use super::{Harm, Start, Targets, Value};
use crate::reach::{MAX_DEPTH, parse};

/// How many simple commands are followed, counting each round of a loop.
const MAX_COMMANDS: usize = 3_000;
/// A value that a loop keeps doubling is given up at this length.
const MAX_VALUE_LEN: usize = 64 << 10;

pub(super) struct Shell<'a> {
    pub start: &'a Start,
    pub found: Targets,
    pub globber: Globber,
    /// `None` after a `cd` to somewhere unknown.
    pub directory: Option<PathBuf>,
    pub variables: HashMap<String, Vec<Value>>,
    /// The paths that the next command may find on its standard input.
    pub input: Vec<Value>,
    /// The same input, where the script spells its text out.
    pub input_text: Option<String>,
    /// Where the shell still stands if the latest `cd` fails, which it may.
    unless_cd_fails: Option<PathBuf>,
    directory_stack: Vec<Option<PathBuf>>,
    documents: Vec<String>,
    depth: usize,
    commands_left: usize,
}

impl<'a> Shell<'a> {
    pub fn new(start: &'a Start) -> Self {
        Self {
            start,
            found: Targets::default(),
            globber: Globber::new(),
            directory: Some(start.directory.clone()),
            variables: HashMap::new(),
            input: Vec::new(),
            input_text: None,
            unless_cd_fails: None,
            directory_stack: Vec::new(),
            documents: Vec::new(),
            depth: 0,
            commands_left: MAX_COMMANDS,
        }
    }

    pub fn finish(self) -> Targets {
        Targets { directory: self.directory.filter(|directory| *directory != self.start.directory), ..self.found }
    }

    /// Returns the paths that the script may print.
    pub fn script(&mut self, text: &str) -> Vec<Value> {
        if self.depth > MAX_DEPTH || text.len() > parse::MAX_BYTES {
            self.run_unknown();
            self.found.has_unknown = true;
            return vec![Value::Unknown];
        }
        let Some(program) = parse::program(&here_documents::lift(text, &mut self.documents)) else {
            // Bash may accept what was refused here, and it runs the lines before a syntax error.
            self.paths_in_words(text);
            return vec![Value::Unknown];
        };
        self.depth += 1;
        let printed = program.complete_commands.iter().flat_map(|list| self.list(list)).collect();
        self.depth -= 1;
        printed
    }

    /// Runs `job` as a child process, which cannot move this shell or set its variables.
    pub fn subshell<T>(&mut self, job: impl FnOnce(&mut Self) -> T) -> T {
        let saved = (self.directory.clone(), self.variables.clone(), self.found.exported.clone());
        let (unless_cd_fails, outcome) = (self.unless_cd_fails.take(), job(self));
        ((self.directory, self.variables, self.found.exported), self.unless_cd_fails) = (saved, unless_cd_fails);
        outcome
    }

    /// The value of `$(...)` is unknown. Still, the paths that it lists are where a command that takes it will act.
    pub fn substitute(&mut self, script: &str) -> Vec<Value> {
        let printed = self.subshell(|shell| shell.script(script));
        if printed.is_empty() { vec![Value::Unknown] } else { printed.into_iter().map(Value::vague).collect() }
    }

    pub fn variable(&self, name: &str) -> Vec<Value> {
        let text = |path: Option<&Path>| path.and_then(Path::to_str).map(str::to_owned);
        let inherited = || match name {
            "PWD" => text(self.directory.as_deref()),
            "HOME" => text(self.start.home.as_deref()),
            _ => self.start.variables.get(name).cloned(),
        };
        self.variables.get(name).cloned().unwrap_or_else(|| vec![inherited().map_or(Value::Unknown, Value::Exact)])
    }

    pub fn set_variable(&mut self, name: &str, values: Vec<Value>) {
        let is_short = values.iter().map(|value| value.exact().map_or(1, str::len)).sum::<usize>() <= MAX_VALUE_LEN;
        self.variables.insert(name.to_owned(), if is_short { values } else { vec![Value::Unknown] });
    }

    /// The absolute form of a path, unless that depends on a directory that is unknown.
    pub fn resolve(&self, path: &str) -> Option<PathBuf> {
        if path.starts_with('/') { Some(path.into()) } else { Some(self.directory.as_ref()?.join(path)) }
    }

    pub fn is_folder(&self, path: &str) -> bool {
        self.resolve(path).is_some_and(|path| path.is_dir())
    }

    pub fn name(&mut self, value: &Value, harm: Harm) {
        let (path, harm) = match value {
            Value::Exact(path) if path.is_empty() => return,
            Value::Exact(path) => (self.resolve(path), harm),
            // Most of what lies there is left alone.
            Value::Within(path) => (self.resolve(path.trim_end_matches('/')), harm.min(Harm::Change)),
            Value::Unknown => (None, harm),
        };
        match path {
            Some(path) => self.found.add(path, harm),
            None => self.run_unknown_with(harm > Harm::Mention || self.directory.is_none()),
        }
    }

    /// A program that we know nothing about may change anything in its working directory.
    pub fn run_unknown(&mut self) {
        self.run_unknown_with(self.directory.is_none());
    }

    fn run_unknown_with(&mut self, has_unknown_target: bool) {
        self.found.has_unknown |= has_unknown_target;
        if let Some(directory) = self.directory.clone() {
            self.found.add(directory, Harm::Mention);
        }
    }

    /// `program` is `cd`, `pushd` or `popd`.
    pub fn change_directory(&mut self, program: &str, to: Option<&Value>) {
        let next = match to.cloned().or_else(|| self.variable("HOME").pop()) {
            _ if program == "popd" => self.directory_stack.pop().flatten(),
            Some(Value::Exact(back)) if back == "-" => {
                self.variable("OLDPWD").first().and_then(Value::exact).map(PathBuf::from)
            }
            Some(Value::Exact(path)) => self.resolve(&path).map(|path| without_dots(&path)),
            Some(vague) => {
                self.name(&vague, Harm::Mention);
                None
            }
            None => None,
        };
        self.directory_stack.extend((program == "pushd").then(|| self.directory.clone()));
        self.set_variable("OLDPWD", self.variable("PWD"));
        let is_made_here = |path: &Path| {
            self.found.list.iter().any(|made| {
                made.harm > Harm::Mention && (path.starts_with(&made.path) || made.path.starts_with(path))
                    || made.path == path
            })
        };
        let may_fail = next.as_deref().is_some_and(|next| !next.is_dir() && !is_made_here(next));
        let previous = std::mem::replace(&mut self.directory, next);
        self.unless_cd_fails = self.unless_cd_fails.take().or(previous.filter(|_| may_fail));
    }

    fn list(&mut self, list: &ast::CompoundList) -> Vec<Value> {
        let mut printed = Vec::new();
        for ast::CompoundListItem(chain, separator) in &list.0 {
            printed.extend(match separator {
                ast::SeparatorOperator::Async => self.subshell(|shell| shell.chain(chain)),
                _ => self.chain(chain),
            });
        }
        printed
    }

    fn chain(&mut self, chain: &ast::AndOrList) -> Vec<Value> {
        let (mut printed, mut handles_failure) = (self.pipeline(&chain.first), false);
        for link in &chain.additional {
            let (AndOr::And(pipeline) | AndOr::Or(pipeline)) = link;
            handles_failure |= matches!(link, AndOr::Or(_));
            printed.extend(self.pipeline(pipeline));
        }
        // In `cd typo; rm -rf *`, the wreck happens where the shell stood before.
        if let Some(directory) = self.unless_cd_fails.take().filter(|_| !handles_failure) {
            self.directory = Some(directory);
        }
        printed
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) -> Vec<Value> {
        if let [only] = &pipeline.seq[..] {
            return self.command(only);
        }
        let outer = (self.input.clone(), self.input_text.clone());
        for command in &pipeline.seq {
            self.input = self.subshell(|shell| shell.command(command));
        }
        self.input_text = outer.1;
        std::mem::replace(&mut self.input, outer.0)
    }

    fn command(&mut self, command: &Command) -> Vec<Value> {
        match command {
            Command::Simple(simple) => self.simple_command(simple),
            Command::Compound(compound, redirects) => {
                redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.redirect(redirect));
                self.compound_command(compound)
            }
            // Its arguments are unknown here. Where it is called, they count as those of an unknown program.
            Command::Function(function) => self.subshell(|shell| shell.compound_command(&function.body.0)),
            Command::ExtendedTest(..) => Vec::new(),
        }
    }

    fn compound_command(&mut self, command: &CompoundCommand) -> Vec<Value> {
        let lists: Vec<&ast::CompoundList> = match command {
            CompoundCommand::Subshell(subshell) => return self.subshell(|shell| shell.list(&subshell.list)),
            CompoundCommand::Coprocess(coprocess) => return self.subshell(|shell| shell.command(&coprocess.body)),
            CompoundCommand::ForClause(clause) => {
                let values = clause.values.iter().flatten().flat_map(|word| self.expand(&word.value)).collect();
                return self.repeat(values, &clause.body.list, |shell, value| {
                    shell.set_variable(&clause.variable_name, vec![value])
                });
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                let lines = std::mem::take(&mut self.input);
                return self.repeat(lines, &clause.1.list, |shell, line| {
                    shell.input = vec![line];
                    shell.list(&clause.0);
                });
            }
            CompoundCommand::Arithmetic(_) => Vec::new(),
            CompoundCommand::ArithmeticForClause(clause) => vec![&clause.body.list],
            CompoundCommand::BraceGroup(group) => vec![&group.list],
            CompoundCommand::CaseClause(clause) => clause.cases.iter().filter_map(|case| case.cmd.as_ref()).collect(),
            CompoundCommand::IfClause(clause) => {
                let others =
                    clause.elses.iter().flatten().flat_map(|branch| branch.condition.iter().chain([&branch.body]));
                [&clause.condition, &clause.then].into_iter().chain(others).collect()
            }
        };
        lists.into_iter().flat_map(|list| self.list(list)).collect()
    }

    /// Follows `body` once for each value, and once if there is none that is known.
    fn repeat(
        &mut self,
        mut values: Vec<Value>,
        body: &ast::CompoundList,
        begin: impl Fn(&mut Self, Value),
    ) -> Vec<Value> {
        values.extend(values.is_empty().then_some(Value::Unknown));
        let mut printed = Vec::new();
        for value in values {
            if !self.take_turn() {
                break;
            }
            begin(self, value);
            printed.extend(self.list(body));
        }
        printed
    }

    /// Whether there is time for one more command.
    pub fn take_turn(&mut self) -> bool {
        self.commands_left = self.commands_left.saturating_sub(1);
        self.found.has_unknown |= self.commands_left == 0;
        self.commands_left > 0
    }

    fn simple_command(&mut self, command: &ast::SimpleCommand) -> Vec<Value> {
        if !self.take_turn() {
            return vec![Value::Unknown];
        }
        let mut words = Vec::new();
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            match item {
                Item::AssignmentWord(assignment, _) if command.word_or_name.is_none() => self.assign(assignment),
                // It is for the program alone, which may write where it points.
                Item::AssignmentWord(_, word) => {
                    let value = self.expand_whole(word.value.split_once('=').unwrap_or_default().1);
                    let paths = value
                        .iter()
                        .filter(|value| value.exact().is_some_and(|text| text.starts_with('/') && !text.contains(':')));
                    paths.for_each(|path| self.name(path, Harm::Mention));
                }
                _ => self.argument(item, &mut words),
            }
        }
        words.extend(command.word_or_name.iter().flat_map(|name| self.expand(&name.value)));
        let declares =
            matches!(words.first().and_then(Value::exact), Some("export" | "local" | "declare" | "readonly"));
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            match item {
                Item::AssignmentWord(assignment, _) if declares => {
                    self.assign(assignment);
                    words.push(Value::Exact(assignment.name.to_string()));
                }
                _ => self.argument(item, &mut words),
            }
        }
        let printed = self.run(&words);
        // `cat` hands a document on to the next command of a pipeline.
        self.input_text = self.input_text.take().filter(|_| words.len() == 1 && words[0].exact() == Some("cat"));
        printed
    }

    fn argument(&mut self, item: &Item, words: &mut Vec<Value>) {
        match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => words.extend(self.expand(&word.value)),
            Item::ProcessSubstitution(_, subshell) => {
                self.subshell(|shell| shell.list(&subshell.list));
                words.push(Value::Exact("/dev/fd/63".into()));
            }
            Item::IoRedirect(redirect) => self.redirect(redirect),
        }
    }

    fn assign(&mut self, assignment: &ast::Assignment) {
        let (AssignmentName::VariableName(name) | AssignmentName::ArrayElementName(name, _)) = &assignment.name;
        let values = match &assignment.value {
            AssignmentValue::Scalar(_) if assignment.append => vec![Value::Unknown],
            AssignmentValue::Scalar(word) => self.expand_whole(&word.value),
            AssignmentValue::Array(elements) => {
                let earlier = if assignment.append { self.variable(name) } else { Vec::new() };
                earlier.into_iter().chain(elements.iter().flat_map(|(_, word)| self.expand(&word.value))).collect()
            }
        };
        self.set_variable(name, values);
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        let (word, harm) = match redirect {
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.input = self.subshell(|shell| shell.list(&subshell.list));
                return;
            }
            IoRedirect::File(_, IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput, _) => {
                self.input = vec![Value::Unknown];
                return;
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => return,
            IoRedirect::File(_, _, IoFileRedirectTarget::Duplicate(word))
                if word.value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') =>
            {
                return;
            }
            IoRedirect::File(_, kind, IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word)) => {
                let keeps_content = matches!(kind, IoFileRedirectKind::Append | IoFileRedirectKind::ReadAndWrite);
                (word, if keeps_content { Harm::Change } else { Harm::Overwrite })
            }
            IoRedirect::OutputAndError(word, appends) => (word, if *appends { Harm::Change } else { Harm::Overwrite }),
            IoRedirect::HereDocument(_, document) => return self.set_input(Some(document.doc.value.clone())),
            IoRedirect::HereString(_, word) => {
                let number = word.value.strip_prefix(PLACEHOLDER).and_then(|number| number.parse::<usize>().ok());
                let document = number.and_then(|number| self.documents.get(number)).cloned();
                let text = document.or_else(|| self.expand_whole(&word.value)[0].exact().map(str::to_owned));
                return self.set_input(text);
            }
        };
        for value in self.expand(&word.value) {
            // The shell cannot write to a folder.
            if !value.exact().is_some_and(|path| self.is_folder(path)) {
                self.name(&value, harm);
            }
        }
    }

    fn set_input(&mut self, text: Option<String>) {
        let lines = text.iter().flat_map(|text| text.lines()).take(super::MAX_TARGETS);
        self.input =
            lines.map(|line| if line.contains('$') { Value::Unknown } else { Value::Exact(line.into()) }).collect();
        self.input_text = text;
    }
}

/// `cd` takes `..` off the path as it is spelled, and not off the folder that a link leads to.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir { _ = plain.pop() } else { plain.push(component) }
    }
    plain
}
