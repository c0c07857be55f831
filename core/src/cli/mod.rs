//! The `ws-ckpt` command. The native binary and the pip and npm commands all call [`run`].

mod advice;
mod args;
mod changes;
mod config;
mod doctor;
mod history;
mod output;
mod plugin;
mod restores;
mod session;
mod snapshots;
mod stores;
mod table;
mod versions;

use std::ffi::OsString;
use std::io::Write;

use clap::{CommandFactory, Parser};

use self::args::{Cli, Command};
use self::output::{Format, Output};
use self::session::Session;
use crate::{ErrorCode, Result, catch_panic};

const FAILURE: u8 = 1;
const USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs one command, given the arguments after the program's name, and returns its exit code.
///
/// It takes over Ctrl-C for good, so it is only for a process that is the command.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args: Vec<_> = [OsString::from("ws-ckpt")].into_iter().chain(args).collect();
    let wants_json = || args.windows(2).any(|pair| pair == ["--format", "json"] || pair[1] == "--format=json");
    let cli = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && wants_json() => {
            let message = error.to_string();
            let _ =
                Output::new(Format::Json).finish(Err(ErrorCode::Invalid.error(message.trim_start_matches("error: "))));
            return USAGE;
        }
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { USAGE } else { 0 };
        }
    };
    let mut out = Output::new(cli.format);
    out.place.extend(cli.workspace.iter().map(|folder| format!(" {}", advice::flag("-w", &folder.to_string_lossy()))));
    let session = Session::new(cli.workspace);
    let outcome = catch_panic(|| dispatch(cli.command, &session, &mut out));
    match out.finish(outcome) {
        _ if session.was_interrupted() => INTERRUPTED,
        Ok(()) => 0,
        Err(_) => FAILURE,
    }
}

fn dispatch(command: Command, session: &Session, out: &mut Output) -> Result<()> {
    match command {
        Command::Checkpoint(args) => snapshots::checkpoint(args, session, out),
        Command::List(args) => snapshots::list(args, session, out),
        Command::Log(args) => versions::log(args, session, out),
        Command::Ls(args) => versions::ls(args, session, out),
        Command::Turns(args) => versions::turns(args, session, out),
        Command::Diff(args) => changes::diff(args, session, out),
        Command::Rollback(args) => restores::rollback(args, session, out),
        Command::Undo(args) => restores::undo(args, session, out),
        Command::Redo(args) => restores::redo(args, session, out),
        Command::Show(args) => snapshots::show(args, session, out),
        Command::Export(args) => snapshots::export(args, session, out),
        Command::Pin(args) => snapshots::pin(args, session, out),
        Command::Delete(args) => stores::delete(args, session, out),
        Command::Cleanup(args) => stores::cleanup(args, session, out),
        Command::Status(args) => stores::status(args, session, out),
        Command::Verify => stores::verify(session, out),
        Command::Config(args) => config::config(args, session, out),
        Command::Init(args) => stores::init(args, session, out),
        Command::Forget(args) => stores::forget(args, session, out),
        Command::History(args) => history::history(args, out),
        Command::Plugin(args) => plugin::plugin(args, session, out),
        Command::Doctor(args) => doctor::doctor(args, out),
        Command::Completions { shell } => completions(shell, out),
    }
}

fn completions(shell: clap_complete::Shell, out: &mut Output) -> Result<()> {
    let mut script = Vec::new();
    // With a hyphen in the name, clap_complete's script for bash completes nothing after the subcommand.
    let name = if shell == clap_complete::Shell::Bash { "ws_ckpt" } else { "ws-ckpt" };
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    let script = String::from_utf8_lossy(&script).replace(" ws_ckpt\n", " ws-ckpt\n");
    out.report(&script, |text| text.write_all(script.as_bytes()))
}
