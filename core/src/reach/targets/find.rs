//! The commands that run another one on each of many paths: `find` and `xargs`.

use super::operands::Arguments;
use super::shell::Shell;
use super::{Harm, Value, glob};
use crate::reach::options::contains;

/// With these, a path can be found whose name does not match.
const WIDENING: &str = "-o -or , ! -not";
/// These leave out nothing that a wreck would miss.
const NOT_NARROWING: &str = "-delete -depth -xdev -print -print0 -mindepth -type -exec -execdir";

impl Shell<'_> {
    pub(super) fn find(&mut self, args: &[Value]) -> Vec<Value> {
        let is_in = |word: &Value, names| word.exact().is_some_and(|text| contains(names, text));
        let args = &args[args.iter().take_while(|word| is_in(word, "-H -L -P")).count()..];
        let is_test = |word: &Value| word.exact().is_some_and(|text| text.starts_with(['-', '(', '!']));
        let (roots, expression) = args.split_at(args.iter().position(is_test).unwrap_or(args.len()));
        let roots = if roots.is_empty() { vec![Value::Exact(".".into())] } else { roots.to_vec() };
        let tests =
            &expression[..expression.iter().position(|word| is_in(word, "-exec -execdir")).unwrap_or(expression.len())];
        let value_of = |names| tests.windows(2).find(|pair| is_in(&pair[0], names)).and_then(|pair| pair[1].exact());

        let name = value_of("-name -iname").filter(|_| !tests.iter().any(|word| is_in(word, WIDENING)));
        let name = name.and_then(|name| glob::matcher(name, value_of("-iname").is_some()));
        let depth = value_of("-maxdepth").and_then(|depth| depth.parse().ok()).unwrap_or(usize::MAX);
        let takes_all = tests.iter().all(|word| !is_test(word) || is_in(word, NOT_NARROWING));
        let mut found = Vec::new();
        for root in &roots {
            let search = root.exact().zip(name.as_ref()).zip(self.directory.as_deref());
            match search.and_then(|((root, name), directory)| self.globber.search(root, directory, name, depth)) {
                Some(paths) => found.extend(paths.into_iter().map(Value::Exact)),
                None => found.push(root.clone().vague()),
            }
        }

        for (index, word) in expression.iter().enumerate() {
            let rest = &expression[index + 1..];
            match word.exact() {
                Some("-delete") if takes_all => roots.iter().for_each(|root| self.name(root, Harm::Remove)),
                Some("-delete") => found.iter().for_each(|path| self.name(path, Harm::Change)),
                Some("-fprint" | "-fprint0" | "-fprintf" | "-fls") => {
                    rest.iter().take(1).for_each(|file| self.name(file, Harm::Overwrite))
                }
                Some("-exec" | "-ok") => {
                    let command = &rest[..rest.iter().position(|word| is_in(word, "; +")).unwrap_or(rest.len())];
                    self.run_for_each(command, "{}", &found);
                }
                Some("-execdir" | "-okdir") => roots.iter().for_each(|root| self.name(root, Harm::Change)),
                _ => {}
            }
        }
        found
    }

    pub(super) fn xargs(&mut self, args: &[Value]) -> Vec<Value> {
        let arguments = Arguments::leading(args, "-n -L -P -d -I -s -E -a --max-args --max-procs --delimiter");
        let input = if arguments.has("-a") { vec![Value::Unknown] } else { std::mem::take(&mut self.input) };
        match arguments.value("-I").and_then(|value| value.exact()).or(arguments.has("-i").then_some("{}")) {
            _ if arguments.operands.is_empty() => input,
            Some(placeholder) => self.run_for_each(&arguments.operands, placeholder, &input),
            None if input.is_empty() => Vec::new(),
            None => self.run(&[arguments.operands, input].concat()),
        }
    }

    fn run_for_each(&mut self, command: &[Value], placeholder: &str, paths: &[Value]) -> Vec<Value> {
        let mut printed = Vec::new();
        for path in paths {
            let fill = |word: &Value| match (word.exact().filter(|text| text.contains(placeholder)), path) {
                (None, _) => word.clone(),
                (Some(text), Value::Exact(path)) => Value::Exact(text.replace(placeholder, path)),
                (Some(text), _) if text.starts_with(placeholder) => path.clone(),
                // In a script, as in `sh -c 'rm {}'`, the folder stands for what is in it.
                (Some(text), Value::Within(folder)) => Value::Exact(text.replace(placeholder, &format!("{folder}/$@"))),
                (Some(_), Value::Unknown) => Value::Unknown,
            };
            if !self.take_turn() {
                break;
            }
            printed.extend(self.run(&command.iter().map(fill).collect::<Vec<_>>()));
        }
        printed
    }
}
