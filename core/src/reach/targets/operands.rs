//! What common programs do to the paths among their arguments. Any other may change them all, and its directory.

use std::path::Path;

use super::glob::{self, Dotfiles};
use super::shell::Shell;
use super::{Harm, Target, Value};
use crate::reach::options::{Names, contains};
use crate::reach::word::{Form, Word};
use crate::reach::{Conduct, Reach, programs};

/// `NAME_MAX`: an argument with a longer part is no path.
const MAX_NAME_LEN: usize = 255;

/// Programs that run their operands as a command: their options that take a value, and the operands that come first.
const WRAPPERS: [(Names, Names, usize); 3] = [
    ("sudo doas", "-u -g", 0),
    ("nohup exec time command builtin setsid nice ionice stdbuf", "-n -c -f", 0),
    ("timeout flock", "-k -s -w", 1),
];
const COMPRESSORS: [(Names, &str); 4] =
    [("gzip gunzip", ".gz"), ("xz unxz", ".xz"), ("bzip2 bunzip2", ".bz2"), ("zstd unzstd", ".zst")];

/// A command's arguments, sorted by the conventions of `getopt_long`.
pub(super) struct Arguments {
    options: Vec<(String, Option<Value>)>,
    pub operands: Vec<Value>,
}

impl Arguments {
    /// `with_value` are the options that take one.
    fn of(args: &[Value], with_value: Names) -> Self {
        Self::parse(args, with_value, false)
    }

    /// As `of`, but the first operand ends the options.
    pub fn leading(args: &[Value], with_value: Names) -> Self {
        Self::parse(args, with_value, true)
    }

    fn parse(args: &[Value], with_value: Names, stops_early: bool) -> Self {
        let (mut options, mut operands, mut rest) = (Vec::new(), Vec::new(), args.iter().cloned());
        while let Some(word) = rest.next() {
            match word.exact().filter(|text| text.starts_with('-') && text.len() > 1) {
                Some("--") => break,
                Some(long) if long.starts_with("--") => options.push(match long.split_once('=') {
                    Some((name, value)) => (name.to_owned(), Some(Value::Exact(value.into()))),
                    None => (long.to_owned(), contains(with_value, long).then(|| rest.next()).flatten()),
                }),
                Some(cluster) => {
                    for (at, letter) in cluster.char_indices().skip(1).take(32) {
                        let (name, attached) = (format!("-{letter}"), &cluster[at + letter.len_utf8()..]);
                        if contains(with_value, &name) {
                            options.push((
                                name,
                                if attached.is_empty() { rest.next() } else { Some(Value::Exact(attached.into())) },
                            ));
                            break;
                        }
                        options.push((name, None));
                    }
                }
                None => {
                    operands.push(word);
                    if stops_early {
                        break;
                    }
                }
            }
        }
        operands.extend(rest);
        Self { options, operands }
    }

    pub fn has(&self, names: Names) -> bool {
        self.options.iter().any(|(name, _)| contains(names, name))
    }

    fn values(&self, names: Names) -> impl Iterator<Item = &Value> {
        self.options.iter().filter(move |(name, _)| contains(names, name)).filter_map(|(_, value)| value.as_ref())
    }

    pub fn value(&self, names: Names) -> Option<&Value> {
        self.values(names).last()
    }

    fn operands_after(&self, count: usize) -> &[Value] {
        self.operands.get(count..).unwrap_or_default()
    }
}

fn last_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default()
}

/// Whether an argument of `rsync` or `scp` is on another machine.
fn is_remote(value: &Value) -> bool {
    value.exact().is_some_and(|text| text.split('/').next().is_some_and(|first| first.contains(':')))
}

fn only_reads(words: &[Value]) -> bool {
    let word = |value: &Value| match value {
        Value::Exact(text) => Word::new(text, Form::Literal),
        Value::Within(_) => Word::new("./", Form::Many),
        Value::Unknown => Word::new("", Form::Many),
    };
    let mut reach = Reach { conduct: Conduct::Reads, may_detach: false };
    programs::judge(&words.iter().map(word).collect::<Vec<_>>(), &mut reach).is_empty()
        && reach.conduct != Conduct::MayWrite
}

impl Shell<'_> {
    /// Notes what one command may change, and returns the paths that it may print.
    pub(super) fn run(&mut self, words: &[Value]) -> Vec<Value> {
        let Some((first, args)) = words.split_first().filter(|_| self.take_turn()) else { return Vec::new() };
        let program = last_name(first.exact().unwrap_or_default());
        if let Some(printed) = self.run_builtin(program, args).or_else(|| self.run_wrapper(program, args)) {
            return printed;
        }
        if only_reads(words) {
            return self.printed_by(program, args);
        }
        if !self.found.programs.iter().any(|known| known == program) {
            self.found.programs.push(program.to_owned());
        }
        if self.run_file_program(program, args).or_else(|| self.run_other_program(program, args)).is_none() {
            self.run_unknown();
            // A script usually works on the project that it is part of.
            if first.exact().is_some_and(|path| path.contains('/') && !path.contains("bin/")) {
                self.name(first, Harm::Mention);
            }
            self.mention_all(args);
        }
        vec![Value::Unknown]
    }

    fn name_all(&mut self, values: &[Value], harm: Harm) {
        values.iter().for_each(|value| self.name(value, harm));
    }

    fn mention_all(&mut self, args: &[Value]) {
        for value in args {
            let Some(text) = value.exact() else {
                self.name(value, Harm::Mention);
                continue;
            };
            let text = text.split_once('=').filter(|(name, _)| !name.contains('/')).map_or(text, |(_, value)| value);
            let is_path = !text.starts_with('-') && !text.contains("://") && !text.contains('\n') && text != "/";
            if is_path && text.split('/').all(|name| name.len() <= MAX_NAME_LEN) {
                let path = crate::config::expand_home(Path::new(text), self.start.home.as_deref());
                self.name(&Value::Exact(path.to_string_lossy().into()), Harm::Mention);
            }
        }
    }

    fn run_builtin(&mut self, program: &str, args: &[Value]) -> Option<Vec<Value>> {
        let names = |with_value| {
            Arguments::of(args, with_value).operands.into_iter().filter_map(|name| name.exact().map(str::to_owned))
        };
        match program {
            "cd" | "pushd" | "popd" => self.change_directory(program, Arguments::of(args, "").operands.first()),
            "export" => {
                for name in names("") {
                    if let [Value::Exact(path)] = &self.variable(&name)[..]
                        && path.starts_with('/')
                        && !path.contains(':')
                    {
                        self.found.exported.insert(name, path.clone());
                    }
                }
            }
            "local" | "declare" | "readonly" | "shopt" | "umask" | "return" | "shift" | "trap" | "kill" | "pkill" => {}
            "unset" => names("").for_each(|name| self.set_variable(&name, vec![Value::Exact(String::new())])),
            "read" => {
                let mut line = Some(std::mem::take(&mut self.input))
                    .filter(|lines| lines.len() == 1 && names("-d -n -t -u -p").count() == 1);
                names("-d -n -t -u -p")
                    .for_each(|name| self.set_variable(&name, line.take().unwrap_or(vec![Value::Unknown])));
            }
            "eval" => match args.iter().map(Value::exact).collect::<Option<Vec<_>>>() {
                Some(words) => return Some(self.script(&words.join(" "))),
                None => self.name(&Value::Unknown, Harm::Change),
            },
            _ => return None,
        }
        Some(Vec::new())
    }

    /// The programs that run another command or a script.
    fn run_wrapper(&mut self, program: &str, args: &[Value]) -> Option<Vec<Value>> {
        if let Some((_, with_value, own)) = WRAPPERS.iter().find(|(names, ..)| contains(names, program)) {
            let arguments = Arguments::leading(args, with_value);
            let only_looks_up = program == "command" && arguments.has("-v -V");
            return Some(if only_looks_up { Vec::new() } else { self.run(arguments.operands_after(*own)) });
        }
        Some(match program {
            "find" => self.find(args),
            "xargs" => self.xargs(args),
            "env" => self.subshell(|shell| {
                let arguments = Arguments::leading(args, "-u -C --unset --chdir");
                arguments.values("-C --chdir").for_each(|folder| shell.change_directory("cd", Some(folder)));
                let settings: Vec<_> =
                    arguments.operands.iter().map_while(|word| word.exact()?.split_once('=')).collect();
                settings.iter().for_each(|(name, value)| shell.set_variable(name, vec![Value::Exact((*value).into())]));
                shell.run(arguments.operands_after(settings.len()))
            }),
            "bash" | "sh" | "dash" | "zsh" | "ksh" => {
                let arguments = Arguments::leading(args, "-o");
                let script = match arguments.operands.first() {
                    Some(script) if arguments.has("-c") => script.exact()?.to_owned(),
                    Some(_) if !arguments.has("-s") => return None,
                    _ => self.input_text.take()?,
                };
                self.subshell(|shell| {
                    for (number, value) in arguments.operands_after(1).iter().enumerate().take(10) {
                        shell.set_variable(&number.to_string(), vec![value.clone()]);
                    }
                    shell.set_variable("@", arguments.operands_after(2).to_vec());
                    shell.script(&script)
                })
            }
            _ => return None,
        })
    }

    fn printed_by(&mut self, program: &str, args: &[Value]) -> Vec<Value> {
        let arguments = Arguments::of(args, "-e -n -g -t --include --exclude --glob");
        let listed = |skip| match arguments.operands_after(skip) {
            [] => vec![Value::Within(".".into())],
            operands => operands.iter().cloned().map(Value::vague).collect(),
        };
        match program {
            "echo" => Arguments::of(args, "").operands,
            "printf" => args.get(1..).unwrap_or_default().to_vec(),
            "pwd" => self.variable("PWD"),
            "ls" if !arguments.operands.is_empty() && args.len() == arguments.operands.len() => {
                let is_file = |value: &Value| value.exact().is_some_and(|path| !self.is_folder(path));
                args.iter().cloned().map(|value| if is_file(&value) { value } else { value.vague() }).collect()
            }
            "ls" | "realpath" | "readlink" => listed(0),
            "git" if args.iter().any(|word| word.exact() == Some("-C")) => vec![Value::Unknown],
            "git" => vec![Value::Within(".".into())],
            "grep" | "egrep" | "rg" | "fd" if program == "fd" || arguments.has("-l -L --files-with-matches") => {
                listed(usize::from(!arguments.has("-e")))
            }
            // Each of these passes on some of its lines, or all.
            "grep" | "egrep" | "sort" | "uniq" | "head" | "tail" | "tr" | "cat" if !self.input.is_empty() => {
                std::mem::take(&mut self.input)
                    .into_iter()
                    .map(|line| if program == "cat" || program == "sort" { line } else { line.vague() })
                    .collect()
            }
            _ => vec![Value::Unknown],
        }
    }

    /// The programs that change the files which they are given, and no others.
    fn run_file_program(&mut self, program: &str, args: &[Value]) -> Option<()> {
        let plain = Arguments::of(args, "");
        let (files, harm) = match program {
            "rm" if plain.has("-r -R --recursive") => (plain.operands, Harm::Remove),
            "rm" | "unlink" | "shred" => (self.without_folders(Arguments::of(args, "-n -s").operands), Harm::Remove),
            "rmdir" | "trash" | "trash-put" => (plain.operands, Harm::Move),
            "mkdir" | "touch" => (self.without_folders(Arguments::of(args, "-m -d -r -t").operands), Harm::Change),
            "chmod" | "chown" | "chgrp" => (plain.operands, Harm::Change),
            "truncate" => (Arguments::of(args, "-s -r --size").operands, Harm::Overwrite),
            "tee" => (plain.operands.clone(), if plain.has("-a --append") { Harm::Change } else { Harm::Overwrite }),
            "sort" => (Arguments::of(args, "-o --output").values("-o --output").cloned().collect(), Harm::Overwrite),
            "dd" => {
                let output = |word: &Value| {
                    word.exact()
                        .map_or(Some(Value::Unknown), |text| Some(Value::Exact(text.strip_prefix("of=")?.into())))
                };
                (args.iter().filter_map(output).collect(), Harm::Overwrite)
            }
            "sed" | "perl" => (edited_in_place(args)?, Harm::Change),
            "mv" | "cp" | "ln" | "install" | "rsync" | "scp" => return self.transfer(program, args),
            _ => {
                let (_, ending) = COMPRESSORS.iter().find(|(names, _)| contains(names, program))?;
                let twin =
                    |path: &str| path.strip_suffix(ending).map_or_else(|| format!("{path}{ending}"), str::to_owned);
                let twins = plain.operands.iter().filter_map(Value::exact).map(twin).map(Value::Exact);
                (twins.chain(plain.operands.clone()).filter(|_| !plain.has("-c --stdout")).collect(), Harm::Change)
            }
        };
        self.name_all(&files, harm);
        Some(())
    }

    fn without_folders(&self, mut values: Vec<Value>) -> Vec<Value> {
        let is_folder = |path: &str| {
            self.resolve(path).is_some_and(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir()))
        };
        values.retain(|value| !value.exact().is_some_and(is_folder));
        values
    }

    /// The programs that take sources and a destination. Only the names that arrive there can change.
    fn transfer(&mut self, program: &str, args: &[Value]) -> Option<()> {
        let arguments = Arguments::of(
            args,
            match program {
                "rsync" => "-e -f --exclude --include --filter --rsh --exclude-from --files-from",
                "scp" => "-i -P -o -F -J",
                "install" => "-t -S -m -o -g --target-directory",
                _ => "-t -S --target-directory",
            },
        );
        let (here, folder) = (Value::Exact(".".into()), arguments.value("-t --target-directory"));
        let (destination, sources) = match (folder, &arguments.operands[..]) {
            _ if program == "install" && arguments.has("-d") => {
                return self.run_file_program("mkdir", &arguments.operands);
            }
            _ if program == "rsync" && arguments.has("-n --dry-run") => return Some(()),
            (Some(folder), sources) => (folder, sources),
            (None, only @ [_]) if program == "ln" => (&here, only),
            (None, operands) => operands.split_last()?,
        };
        let moves = program == "mv" || arguments.has("--remove-source-files");
        self.name_all(if moves { sources } else { &[] }, Harm::Move);
        let deletes = program == "rsync" && arguments.options.iter().any(|(name, _)| name.starts_with("--del"));
        let Some(destination) = destination.exact().filter(|_| !is_remote(destination)) else {
            self.name_all(
                Vec::from_iter((!is_remote(destination)).then(|| destination.clone())).as_slice(),
                Harm::Change,
            );
            return Some(());
        };
        let replaces_link =
            program == "ln" && arguments.has("-n --no-dereference") && self.resolve(destination)?.is_symlink();
        let goes_inside = !arguments.has("-T --no-target-directory") && !replaces_link && self.is_folder(destination);
        for source in sources {
            let spills = |text: &str| {
                text.ends_with("/.") || matches!(text, "." | "..") || (program == "rsync" && text.ends_with('/'))
            };
            let names = match source.exact() {
                _ if !goes_inside => vec![None],
                Some(text) if spills(text) && (deletes || is_remote(source)) => vec![None],
                Some(text) if spills(text) => {
                    let children =
                        self.glob(&format!("{}/*", glob::escape(text.trim_end_matches('/'))), Dotfiles::Match);
                    children
                        .unwrap_or_default()
                        .iter()
                        .map(|child| child.exact().map(|path| last_name(path).to_owned()))
                        .collect()
                }
                text => vec![text.map(|text| last_name(text).to_owned())],
            };
            for name in names {
                let path =
                    self.resolve(&name.map_or_else(|| destination.to_owned(), |name| format!("{destination}/{name}")))?;
                let harm = match program {
                    "ln" => Harm::Move,
                    _ if arguments.has("-n --no-clobber") || (path.is_dir() && !deletes) => Harm::Change,
                    _ => Harm::Overwrite,
                };
                if arguments.has("-b --backup") && program != "rsync" {
                    let suffix = arguments.value("-S --suffix").and_then(Value::exact).unwrap_or("~");
                    self.found.add(format!("{}{suffix}", path.display()).into(), Harm::Change);
                }
                let source = source.exact().filter(|_| moves).and_then(|source| self.resolve(source));
                self.found.add_target(Target { path, harm, source });
            }
        }
        Some(())
    }

    /// The programs of which we know where they write, but not exactly what.
    fn run_other_program(&mut self, program: &str, args: &[Value]) -> Option<()> {
        let here = [Value::Within(".".into())];
        match program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "git" => self.subshell(|shell| shell.git(args))?,
            "python" | "node" | "perl" | "ruby" | "bun" => {
                let inline = if program.starts_with("python") { "-c" } else { "-e -p --eval --print" };
                let arguments = Arguments::leading(args, inline);
                let reads_input =
                    !arguments.has("-m") && arguments.operands.first().is_none_or(|file| file.exact() == Some("-"));
                let input = self.input_text.take().filter(|_| reads_input);
                let code = arguments.value(inline).map_or(input, |code| code.exact().map(str::to_owned))?;
                self.code(&code);
                self.mention_all(&arguments.operands);
            }
            "tar" => {
                // Its first argument is a cluster of options, even without a hyphen.
                let cluster =
                    Value::Exact(format!("-{}", args.first()?.exact()?.strip_prefix('-').unwrap_or(args[0].exact()?)));
                let arguments = Arguments::of(&[&[cluster], &args[1..]].concat(), "-f -C --file --directory --exclude");
                if arguments.has("-x --extract --get") {
                    let folder = arguments.value("-C --directory").cloned().map(Value::vague);
                    self.name(folder.as_ref().unwrap_or(&here[0]), Harm::Change);
                } else if !arguments.has("-t --list") {
                    arguments
                        .values("-f --file")
                        .filter(|file| file.exact() != Some("-"))
                        .for_each(|file| self.name(file, Harm::Overwrite));
                    self.name_all(if arguments.has("--remove-files") { &arguments.operands } else { &[] }, Harm::Move);
                }
            }
            "unzip" => {
                let arguments = Arguments::of(args, "-d");
                let folder = arguments.value("-d").cloned().map(Value::vague).unwrap_or(here[0].clone());
                self.name_all(&Vec::from_iter((!arguments.has("-l -t -p")).then_some(folder)), Harm::Change);
            }
            "curl" | "wget" => {
                let arguments = Arguments::of(
                    args,
                    if program == "curl" { "-o -c -D -H -d -X -u -F -A -b --output" } else { "-O -P -o" },
                );
                let (file, folder) =
                    (arguments.value("-o -O --output --output-document"), arguments.value("-P").and_then(Value::exact));
                arguments
                    .values("-o -O -c -D --output --output-document")
                    .filter(|file| file.exact() != Some("-"))
                    .for_each(|file| self.name(file, Harm::Overwrite));
                for url in
                    arguments.operands.iter().filter(|_| file.is_none() && (program == "wget" || arguments.has("-O")))
                {
                    let name =
                        url.exact().map(|url| Value::Exact(format!("{}/{}", folder.unwrap_or("."), last_name(url))));
                    self.name(&name.unwrap_or(Value::Unknown), Harm::Change);
                }
            }
            // What it is given is a key to read, and a command for another machine.
            "ssh" => {}
            _ => return None,
        }
        Some(())
    }

    fn git(&mut self, args: &[Value]) -> Option<()> {
        let own = Arguments::leading(args, "-C -c --git-dir --work-tree");
        own.values("-C").for_each(|folder| self.change_directory("cd", Some(folder)));
        own.values("--git-dir --work-tree").for_each(|folder| self.name(folder, Harm::Mention));
        let arguments = Arguments::of(own.operands_after(1), "-b -B -m -o -c -f --branch --depth --origin --message");
        match (own.operands.first()?.exact()?, &arguments.operands[..]) {
            ("clone", [url]) => {
                let name = url
                    .exact()
                    .map(|url| Value::Exact(last_name(url.trim_end_matches("/.git")).trim_end_matches(".git").into()));
                self.name(&name.unwrap_or(Value::Unknown), Harm::Change);
            }
            ("clone", [_, folder]) | ("init", [folder]) => self.name(folder, Harm::Change),
            ("init", _) => self.name(&Value::Within(".".into()), Harm::Change),
            ("config", _) if arguments.has("--global") => {
                self.found.add(self.start.resolve("~/.gitconfig"), Harm::Change);
                self.found.add(self.start.resolve("~/.config/git/config"), Harm::Change);
            }
            (subcommand, _) => {
                let has_repository = |folder: &&Path| folder.join(".git").exists();
                let top = self.directory.as_deref()?.ancestors().find(has_repository)?.to_owned();
                // In a linked worktree or a submodule, `.git` is a file that says where the repository is.
                let link = top.join(".git").is_file().then(|| std::fs::read_to_string(top.join(".git")).ok()).flatten();
                if let Some(repository) = link.as_deref().and_then(|text| text.strip_prefix("gitdir:")) {
                    self.found.add(top.join(repository.trim()), Harm::Change);
                }
                self.found.add(top.join(".git"), Harm::Change);
                self.found.add(top, Harm::Change);
                if subcommand == "worktree" {
                    self.name_all(Arguments::of(own.operands_after(2), "-b -B").operands.get(..1)?, Harm::Change);
                }
            }
        }
        Some(())
    }
}

/// The files of `sed -i` or `perl -i`, and their backups. `None` without that option.
fn edited_in_place(args: &[Value]) -> Option<Vec<Value>> {
    let suffix_of = |word: &Value| {
        let text = word.exact()?;
        let short = text
            .strip_prefix('-')
            .and_then(|cluster| cluster.split_once('i'))
            .filter(|(flags, _)| flags.chars().all(|c| "nErsuzplaw0".contains(c)));
        short
            .map(|(_, suffix)| suffix)
            .or(text.strip_prefix("--in-place").map(|rest| rest.trim_start_matches('=')))
            .map(str::to_owned)
    };
    let (at, suffix) = args.iter().enumerate().find_map(|(at, word)| Some((at, suffix_of(word)?)))?;
    // BSD `sed` takes the suffix as an argument of its own, which is usually empty.
    let rest = [&args[..at], &args[at + 1..]].concat().into_iter().filter(|word| word.exact() != Some(""));
    let arguments = Arguments::of(&rest.collect::<Vec<_>>(), "-e -f --expression --file");
    let files = arguments.operands_after(usize::from(!arguments.has("-e -f --expression --file")));
    let backups = files.iter().filter_map(Value::exact).filter(|_| !suffix.is_empty());
    Some(backups.map(|file| Value::Exact(format!("{file}{suffix}"))).chain(files.iter().cloned()).collect())
}
