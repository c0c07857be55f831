//! Finds the paths that a command or a piece of code may change.
//!
//! `shell` follows a script as Bash would, with its variables, loops and working directory. `expand` turns its words
//! into values, `operands` knows what common programs do to their arguments, and `code` finds the paths in Python and
//! JavaScript. They read folders in order to match globs, and do nothing else to the file system.

mod code;
mod expand;
mod find;
mod glob;
mod here_documents;
mod operands;
mod shell;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::shell::Shell;

/// More paths than this count as unknown effects.
const MAX_TARGETS: usize = 2_000;

/// The worst that a step may do to a path, and to all that is in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Harm {
    /// A program that we know nothing about is given it, or runs in it.
    Mention,
    Change,
    /// It gets another name. A link is moved itself, and not followed.
    Move,
    Overwrite,
    /// A link is removed itself, and not followed.
    Remove,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Target {
    /// Absolute, with its links and `..` not resolved.
    pub path: PathBuf,
    pub harm: Harm,
    /// The path that is moved here.
    pub source: Option<PathBuf>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Targets {
    pub list: Vec<Target>,
    /// It may also change paths that cannot be worked out beforehand.
    pub has_unknown: bool,
    /// The names of the programs that it runs and that may write.
    pub programs: Vec<String>,
    /// Where a lasting shell stands afterwards, if it has moved.
    pub directory: Option<PathBuf>,
    /// The variables that it exports and that hold a path.
    pub exported: BTreeMap<String, String>,
}

/// What a step finds when it starts.
#[derive(Debug, Clone, Default)]
pub(crate) struct Start {
    pub directory: PathBuf,
    pub home: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
}

impl Start {
    /// A path as a tool's argument spells it.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.directory.join(crate::config::expand_home(Path::new(path), self.home.as_deref()))
    }
}

impl Targets {
    pub fn of_shell_command(command: &str, start: &Start) -> Self {
        let mut shell = Shell::new(start);
        shell.script(command);
        shell.finish()
    }

    /// For Python, JavaScript and the like.
    pub fn of_code(code: &str, start: &Start) -> Self {
        let mut shell = Shell::new(start);
        shell.code(code);
        shell.found
    }

    pub fn add(&mut self, path: PathBuf, harm: Harm) {
        self.add_target(Target { path, harm, source: None });
    }

    fn add_target(&mut self, target: Target) {
        if self.list.len() == MAX_TARGETS {
            self.has_unknown = true;
        } else if !self.list.iter().rev().take(16).any(|known| *known == target) {
            self.list.push(target);
        }
    }
}

/// One argument of a command, as far as it is known beforehand.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Value {
    Exact(String),
    /// Any number of paths at or below this one.
    Within(String),
    Unknown,
}

impl Value {
    fn exact(&self) -> Option<&str> {
        if let Self::Exact(text) = self { Some(text) } else { None }
    }

    /// The same paths, for when it is unknown which of them are meant.
    fn vague(self) -> Self {
        if let Self::Exact(text) = self { Self::Within(text) } else { self }
    }
}
