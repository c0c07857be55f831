//! `history`: a page of an OpenClaw chat, as a conversation or as the gateway method's JSON.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::output::{self, Format, HEADING, Inert, NAME, Output, Text};
use crate::api::error::{Context, Result};
use crate::config::openclaw_state_dir;
use crate::history::{History, HistoryOptions, HistoryPage, outline, serve};
use crate::wording::count;

#[derive(Args)]
pub(super) struct HistoryArgs {
    /// The chat's session key, such as agent:main:main. Without one, the chats are listed
    key: Option<String>,

    /// How many messages, from 1 to 1000 [default: 100]
    #[arg(long, value_name = "N", requires = "key", allow_negative_numbers = true)]
    limit: Option<i64>,

    /// Only messages numbered below this
    #[arg(long, value_name = "SEQ", requires = "key", allow_negative_numbers = true)]
    before: Option<i64>,

    /// Print this one message, uncut
    #[arg(long, value_name = "SEQ", requires = "key", conflicts_with_all = ["limit", "before"])]
    message: Option<i64>,

    /// Whose chats to list [default: OpenClaw's default agent]
    #[arg(long, value_name = "ID", conflicts_with = "key")]
    agent: Option<String>,

    /// OpenClaw's state folder [default: the one that OpenClaw would use, usually ~/.openclaw]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    state_dir: Option<PathBuf>,

    /// Read for a parent process that must not open OpenClaw's database itself
    #[arg(long, hide = true)]
    serve: bool,
}

pub(super) fn history(args: HistoryArgs, out: &mut Output) -> Result<()> {
    if args.serve {
        return serve(io::stdin().lock(), &mut out.stdout);
    }
    let state_dir = args.state_dir.map_or_else(openclaw_state_dir, Ok)?;
    let history = History::open_with(state_dir, HistoryOptions { helper: None, ..HistoryOptions::from_env()? })?;
    let Some(key) = args.key else {
        let chats = history.chats(args.agent.as_deref())?;
        return out.report(&chats, |text| {
            chats
                .iter()
                .try_for_each(|chat| writeln!(text, "{}  {}", local(chat.updated_at), one_line(&chat.session_key)))
        });
    };
    let text = &mut out.stdout;
    let written = match (args.message, out.format) {
        (Some(seq), Format::Json) => writeln!(text, "{}", history.message(&key, seq)?),
        (Some(seq), Format::Table) => write_message(text, &history.message(&key, seq)?, seq.unsigned_abs()),
        (None, Format::Json) => writeln!(text, "{}", history.page(&key, args.limit, args.before)?.to_json()),
        (None, Format::Table) => write_page(text, &history.page(&key, args.limit, args.before)?),
    };
    written.context(|| "write the output")
}

fn write_page(text: &mut Text, page: &HistoryPage) -> io::Result<()> {
    page.warnings.iter().for_each(|warning| output::warn(warning));
    if page.damaged_lines > 0 {
        output::warn(&format!("skipped {} in this chat", count(page.damaged_lines, "damaged line")));
    }
    let Some(oldest) = page.oldest_seq else {
        return writeln!(text, "No messages. `ws-ckpt history` lists the chats.");
    };
    if page.has_more {
        writeln!(text, "({}: --before {oldest})\n", count(oldest - 1, "older message"))?;
    }
    page.messages.iter().zip(oldest..).try_for_each(|(message, seq)| write_message(text, message, seq))
}

/// Only headings begin at the margin, so that no message can pass itself off as another.
fn write_message(text: &mut Text, message: &str, seq: u64) -> io::Result<()> {
    let message = outline(message);
    let (seq, speaker) = (text.paint(NAME, format!("#{seq}")), text.paint(HEADING, one_line(&message.speaker)));
    writeln!(text, "{seq} {speaker}  {}", local(message.time))?;
    message.parts.iter().flat_map(|part| part.lines()).try_for_each(|line| writeln!(text, "    {}", Inert(line)))?;
    writeln!(text)
}

fn one_line(name: &str) -> String {
    Inert(&name.replace('\n', "\\n")).to_string()
}

fn local(time: Option<i64>) -> String {
    let time = time.and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
    time.map(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string())
        .unwrap_or_default()
}
