//! Where results and errors go: text or JSON, with colour only on a terminal.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Stdout, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use super::advice;
use crate::RelPath;
use crate::api::error::{Context, Result, abridge};

pub(super) const BAD: Style = AnsiColor::Red.on_default();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub(super) const NAME: Style = AnsiColor::Cyan.on_default();
pub(super) const HEADING: Style = Style::new().bold();

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
}

pub(super) struct Output {
    pub format: Format,
    /// The `-w` that a printed command needs, with its leading space, or nothing.
    pub place: String,
    pub stdout: Text,
}

/// Standard output. A reader that has gone, as `head` does, is no failure.
pub(super) struct Text {
    sink: BufWriter<Stdout>,
    coloured: bool,
    reader_gone: bool,
}

impl Output {
    pub fn new(format: Format) -> Self {
        let coloured = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Self {
            format,
            place: String::new(),
            stdout: Text { sink: BufWriter::new(io::stdout()), coloured, reader_gone: false },
        }
    }

    /// Prints a command's result: `value` under `--format json`, else whatever `as_text` writes.
    pub fn report(&mut self, value: &impl Serialize, as_text: impl FnOnce(&mut Text) -> io::Result<()>) -> Result<()> {
        let text = &mut self.stdout;
        let written = match self.format {
            Format::Json => serde_json::to_writer_pretty(&mut *text, value).map_err(Into::into).and(writeln!(text)),
            Format::Table => as_text(text),
        };
        written.and_then(|()| text.flush()).context(|| "write the output")
    }

    /// Prints the error, if there is one that the user should hear of.
    pub fn finish(mut self, outcome: Result<()>) -> Result<()> {
        let outcome = outcome.and(self.stdout.flush().context(|| "write the output"));
        match outcome {
            Err(_) if self.stdout.reader_gone => return Ok(()),
            Err(ref error) if self.format == Format::Json => drop(writeln!(
                io::stderr(),
                "{}",
                serde_json::to_string(&Failure { error: error.with_message(advice::for_error(error, &self.place)) })
                    .unwrap_or_default()
            )),
            Err(ref error) => {
                complain(BAD, format_args!("error ({})", error.code()), &abridge(advice::for_error(error, &self.place)))
            }
            Ok(()) => {}
        }
        outcome
    }
}

#[derive(Serialize)]
struct Failure<T> {
    error: T,
}

pub(super) fn warn(message: &str) {
    complain(NOTABLE, "warning", message);
}

fn complain(style: Style, label: impl Display, message: &str) {
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", Inert(message));
}

impl Text {
    pub fn paint<T: Display>(&self, style: Style, text: T) -> impl Display + use<T> {
        Painted(if self.coloured { style } else { Style::new() }, text)
    }

    pub fn is_terminal(&self) -> bool {
        self.sink.get_ref().is_terminal()
    }

    fn note<T>(&mut self, outcome: io::Result<T>) -> io::Result<T> {
        self.reader_gone |= outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::BrokenPipe);
        outcome
    }
}

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.sink.write(bytes);
        self.note(outcome)
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.sink.flush();
        self.note(outcome)
    }
}

struct Painted<T>(Style, T);

impl<T: Display> Display for Painted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{0}{1}{0:#}", self.0, self.1)
    }
}

/// Users' text, with whatever a terminal would act on escaped. Newlines and tabs stay.
pub(super) struct Inert<'a>(pub &'a str);

impl Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\n' | '\t' => c.fmt(f),
            _ if crate::path::is_deceptive(c) => c.escape_default().fmt(f),
            _ => c.fmt(f),
        })
    }
}

/// Any path, in the type that is safe on a terminal and exact in JSON.
pub(super) fn shown(path: &Path) -> RelPath {
    path.as_os_str().as_bytes().into()
}
