//! From a command or a piece of code to what it may change. It runs nothing.
//!
//! `targets` finds the paths. The rest tells from the text alone whether a shell command is known to only read:
//!
//! ```text
//! text -> parse -> syntax tree -> walk -> words of one command -> programs -> Reach
//!           ^                      |                              |    (tables, options, scripts)
//!           +------ $(...) --------+--------- bash -c '...' ------+
//! ```
//!
//! Whatever is not understood may write. The answer assumes Bash, and that names mean what they usually do: it cannot
//! see an alias that the shell already has, a changed `PATH`, or a program that a Git configuration file names.

mod options;
mod parse;
mod programs;
mod scripts;
mod tables;
pub(crate) mod targets;
#[cfg(test)]
mod tests;
mod walk;
mod word;

/// What a command does to files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Conduct {
    /// Every command in it is known to only read.
    Reads,
    /// As `Reads`, except that it also runs `ws-ckpt` subcommands that save or restore.
    RunsWsCkpt,
    /// It may change anything. Also whatever does not parse or is over 1 MiB.
    MayWrite,
}

/// What is known about a command before it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Reach {
    pub conduct: Conduct,
    /// It puts something in the background: `&`, `nohup`, `setsid`, `disown`, `coproc`, `docker run -d` and the like.
    pub may_detach: bool,
}

/// Judges a command line, or a whole script, as Bash would run it.
pub(crate) fn of_shell_command(command: &str) -> Reach {
    let mut reach = Reach { conduct: Conduct::Reads, may_detach: false };
    walk::script(command, 0, &mut reach);
    reach
}

/// Bounds the recursion through commands that hold other commands, such as `$(...)`, `env` and `bash -c`.
const MAX_DEPTH: usize = 8;

impl Reach {
    fn doubt(&mut self) {
        self.conduct = Conduct::MayWrite;
    }

    fn doubt_unless(&mut self, is_harmless: bool) {
        if !is_harmless {
            self.doubt();
        }
    }
}
