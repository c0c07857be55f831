//! `ws-ckpt doctor`: whether each host on this machine really has undo, and the command that mends each fault.

mod hermes;
mod openclaw;

use std::io::{self, Write};
use std::path::Path;

use clap::ValueEnum;
use jiff::Timestamp;
use serde::Serialize;

use super::advice::flag;
use super::output::{BAD, GOOD, HEADING, Inert, NOTABLE, Output, Text, shown};
use super::plugin::{Runtime, VERSION, user_dir};
use crate::agent::{Chat, Configured, Host};
use crate::hosts::settings::{AUTO_CHECKPOINT, FOLLOW_AGENT, Source, SwitchFile};
use crate::wording::{count, local_time};
use crate::{Error, ErrorCode, RelPath, Result, Turns, Workspace};

#[derive(clap::Args)]
pub(super) struct DoctorArgs {
    /// Check this host alone
    #[arg(short, long, value_enum, ignore_case = true, value_name = "HOST")]
    runtime: Option<Runtime>,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    version: &'static str,
    hosts: Vec<Examination>,
}

#[derive(Serialize)]
struct Examination {
    #[serde(skip)]
    kind: Host,
    host: &'static str,
    state_dir: RelPath,
    plugin_version: Option<String>,
    last_saved_at: Option<Timestamp>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    check: Check,
    level: Level,
    message: String,
    /// A shell command.
    mend: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Check {
    Config,
    Installed,
    Enabled,
    Tools,
    Settings,
    Saving,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    /// A limit that users set on purpose, for one agent or platform.
    Note,
    Fault,
}

pub(super) fn doctor(args: DoctorArgs, out: &mut Output) -> Result<()> {
    let mut hosts = Vec::new();
    for runtime in Runtime::value_variants().iter().filter(|each| args.runtime.is_none_or(|only| only == **each)) {
        hosts.extend(match runtime {
            Runtime::Openclaw => openclaw::examine()?,
            Runtime::Hermes => hermes::examine()?,
        });
    }
    if hosts.is_empty() {
        let which = args.runtime.map_or("neither OpenClaw nor Hermes was", |_| "that host was not");
        let advice = "put its command on PATH, or name its folder in OPENCLAW_STATE_DIR or HERMES_HOME";
        return Err(ErrorCode::NotFound.error(format!("{which} found; {advice}")));
    }
    hosts.iter_mut().try_for_each(Examination::check_saving)?;
    let faults = hosts.iter().flat_map(|host| &host.findings).filter(|found| found.level == Level::Fault).count();
    let report = Report { ok: faults == 0, version: VERSION, hosts };
    out.report(&report, |text| report.hosts.iter().try_for_each(|host| host.write(text)))?;
    match faults {
        0 => Ok(()),
        _ => Err(ErrorCode::Refused
            .error(format!("found {}; run the commands given, then restart the host", count(faults as u64, "fault")))),
    }
}

impl Examination {
    fn new(kind: Host, state_dir: &Path) -> Self {
        Self {
            kind,
            host: kind.name(),
            state_dir: shown(state_dir),
            plugin_version: None,
            last_saved_at: None,
            findings: Vec::new(),
        }
    }

    fn own_command(&self, action: &str) -> String {
        format!("ws-ckpt plugin {action} -r {}", self.host.to_lowercase())
    }

    fn find(&mut self, check: Check, level: Level, message: impl Into<String>, mend: impl Into<String>) {
        self.findings.push(Finding { check, level, message: message.into(), mend: Some(mend.into()) });
    }

    fn fault(&mut self, check: Check, message: impl Into<String>, mend: impl Into<String>) {
        self.find(check, Level::Fault, message, mend);
    }

    /// Ends a check, with `message` unless it found something. Nothing is said to be well of a plugin that cannot run.
    fn otherwise(&mut self, check: Check, message: impl Into<String>) {
        let cannot_run =
            |found: &Finding| found.level == Level::Fault && matches!(found.check, Check::Installed | Check::Enabled);
        if !self.findings.iter().any(|found| found.check == check || cannot_run(found)) {
            self.findings.push(Finding { check, level: Level::Ok, message: message.into(), mend: None });
        }
    }

    fn unreadable(&mut self, check: Check, error: &Error, file: &Path) {
        self.fault(check, error.message(), edit_command(file));
    }

    fn check_version(&mut self, installed: Option<String>, upgrade: Option<String>) {
        let install = self.own_command("install");
        match installed.as_deref() {
            None => self.fault(Check::Installed, "The plugin is not installed, or does not load.", install),
            Some(VERSION) => {
                self.otherwise(Check::Installed, format!("The plugin is installed, at version {VERSION}."))
            }
            Some(other) => {
                let message = format!("The plugin is at version {other}, and this command at {VERSION}.");
                self.fault(Check::Installed, message, upgrade.unwrap_or(install));
            }
        }
        self.plugin_version = installed;
    }

    /// The plugin's own settings, read as the plugin reads them.
    fn check_switches(&mut self, state_dir: &Path, configured: Configured, own_folder: &Path) -> Result<()> {
        let mut file = SwitchFile::new(self.kind, state_dir, Some(user_dir()?));
        file.configured = configured;
        let switches = match file.read(&Chat { workspace: own_folder.to_owned(), ..Chat::default() }) {
            Ok(switches) => switches,
            Err(error) => {
                self.unreadable(Check::Settings, &error, file.path());
                return Ok(());
            }
        };
        let costs = [
            (AUTO_CHECKPOINT, switches.auto_checkpoint, "no turn is saved"),
            (FOLLOW_AGENT, switches.follow_agent, "work outside the workspace is not saved"),
        ];
        for (key, (_, source), cost) in costs.into_iter().filter(|(_, (is_on, _), _)| !is_on) {
            let mend = match &source {
                Source::Variable(name) => format!("unset {name}"),
                Source::HostConfig => format!("openclaw config unset plugins.entries.ws-ckpt.config.{key}"),
                Source::File(_) | Source::Default => self.own_command("resume"),
            };
            self.fault(Check::Settings, format!("{key} is off in {source}, so {cost}."), mend);
        }
        let (folder, source) = switches.workspace;
        // The plugin makes a missing folder.
        if source != Source::Default
            && let Err(error @ Error::UnfitWorkspace { .. }) = Workspace::open(&folder)
        {
            let message = format!("The workspace set in {source} cannot be saved as a whole: {}.", error.message());
            self.find(Check::Settings, Level::Note, message, format!("{} -w ~/project", self.own_command("install")));
        }
        Ok(())
    }

    fn check_saving(&mut self) -> Result<()> {
        let saves = Turns::open()?.latest_saves(self.kind)?;
        for save in &saves {
            let Some(trouble) = &save.trouble else { continue };
            let retry = format!("ws-ckpt checkpoint {}", flag("-w", &save.folder.to_string_lossy()));
            self.fault(Check::Saving, format!("In {}: {trouble}", shown(&save.folder)), retry);
        }
        let latest = saves.iter().filter_map(|save| Some((save.at?, &save.folder))).max();
        self.last_saved_at = latest.map(|(at, _)| at);
        let message = latest.map_or("No turn has been saved yet.".to_owned(), |(at, folder)| {
            format!("It last saved a turn at {}, in {}.", local_time(at), shown(folder))
        });
        self.findings.push(Finding { check: Check::Saving, level: Level::Ok, message, mend: None });
        Ok(())
    }

    fn write(&self, text: &mut Text) -> io::Result<()> {
        writeln!(text, "{} ({})", text.paint(HEADING, self.host), self.state_dir)?;
        for Finding { level, message, mend, .. } in &self.findings {
            let label = match level {
                Level::Ok => text.paint(GOOD, "ok   "),
                Level::Note => text.paint(NOTABLE, "note "),
                Level::Fault => text.paint(BAD, "fault"),
            };
            writeln!(text, "  {label}  {}", Inert(message))?;
            mend.iter().try_for_each(|command| writeln!(text, "         $ {}", Inert(command)))?;
        }
        Ok(())
    }
}

fn edit_command(file: &Path) -> String {
    format!("${{EDITOR:-vi}} {}", crate::wording::shell_word(&file.to_string_lossy()))
}
