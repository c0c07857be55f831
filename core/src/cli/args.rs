//! The list of commands, with their examples. Each command's flags stand beside its code.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueHint};

use super::output::Format;
use super::{changes, config, history, restores, snapshots, stores, versions};

macro_rules! examples {
    ($($line:literal),+ $(,)?) => { concat!("Examples:", $("\n  ", $line),+) };
}

/// Undo for AI agents' workspaces, and their whole chat history
#[derive(Parser)]
#[command(name = "ws-ckpt", version, after_help = examples![
    "ws-ckpt checkpoint -s before-refactor   save this folder",
    "ws-ckpt diff -f before-refactor         see what has changed since",
    "ws-ckpt rollback -s before-refactor     put it back",
])]
pub(super) struct Cli {
    /// The folder to work on [default: the nearest known workspace at or above this directory, else this directory]
    #[arg(short, long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath, display_order = 100)]
    pub workspace: Option<PathBuf>,

    /// How to print results and errors
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true, display_order = 101)]
    pub format: Format,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Save the workspace as it is now
    #[command(after_help = examples![
        "ws-ckpt checkpoint -s before-refactor -m 'tests pass' --pin",
        "ws-ckpt checkpoint --if-changed --metadata '{\"by\": \"cron\"}'",
    ])]
    Checkpoint(snapshots::CheckpointArgs),

    /// List snapshots, oldest first
    #[command(after_help = examples!["ws-ckpt list --limit 20", "ws-ckpt list --since yesterday --steps", "ws-ckpt list --format json"])]
    List(snapshots::ListArgs),

    /// List the changes to a file or folder, newest first, with the turn that made each
    #[command(after_help = examples!["ws-ckpt log src/main.rs", "ws-ckpt log --patch --since 2h src"])]
    Log(versions::LogArgs),

    /// List what a snapshot has in a folder
    #[command(after_help = examples!["ws-ckpt ls", "ws-ckpt ls -s v1 src"])]
    Ls(versions::LsArgs),

    /// List agents' latest turns, in all chats and folders or with -w in one, oldest first
    #[command(after_help = examples!["ws-ckpt turns", "ws-ckpt turns --since yesterday --format json"])]
    Turns(versions::TurnsArgs),

    /// Show what differs: + added, - removed, M modified, R renamed
    #[command(after_help = examples![
        "ws-ckpt diff --stat",
        "ws-ckpt diff -f before-refactor '*.py'",
        "ws-ckpt diff -f v1 -t v2 --patch src",
    ])]
    Diff(changes::DiffArgs),

    /// Put the workspace, or some paths, back as a snapshot has them
    #[command(after_help = examples![
        "ws-ckpt rollback -s before-refactor --preview",
        "ws-ckpt rollback -s before-refactor src/main.rs",
        "ws-ckpt rollback -n 1",
    ])]
    Rollback(restores::RollbackArgs),

    /// Reverse what one snapshot or one agent's turn changed, merged with later work
    #[command(after_help = examples![
        "ws-ckpt undo --preview",
        "ws-ckpt undo -s v2 src/main.rs",
        "ws-ckpt undo -s v2 --conflicts keep",
        "ws-ckpt undo --turn 3f9c1a07be",
    ])]
    Undo(restores::UndoArgs),

    /// Take back the latest undo or rollback, merged with later work
    #[command(after_help = examples!["ws-ckpt redo", "ws-ckpt redo --preview"])]
    Redo(restores::RedoArgs),

    /// Print one file of a snapshot
    #[command(after_help = examples!["ws-ckpt show -s v1 src/main.rs"])]
    Show(snapshots::ShowArgs),

    /// Copy a snapshot into a new or empty folder
    #[command(after_help = examples!["ws-ckpt export -s v1 ../copy-of-v1"])]
    Export(snapshots::ExportArgs),

    /// Protect a snapshot from cleanup and delete
    #[command(after_help = examples!["ws-ckpt pin -s v1", "ws-ckpt pin -s v1 --off"])]
    Pin(snapshots::PinArgs),

    /// Delete snapshots and give their space back
    #[command(after_help = examples!["ws-ckpt delete -s v1 v2", "ws-ckpt delete --all --force"])]
    Delete(stores::DeleteArgs),

    /// Delete old snapshots and give their space back
    #[command(after_help = examples!["ws-ckpt cleanup --keep 20", "ws-ckpt cleanup --keep 30d"])]
    Cleanup(stores::CleanupArgs),

    /// Show the store's size and health, and what is left out
    #[command(after_help = examples!["ws-ckpt status", "ws-ckpt status --all"])]
    Status(stores::StatusArgs),

    /// Read every stored object and check it
    #[command(after_help = examples!["ws-ckpt verify"])]
    Verify,

    /// Show or change settings
    #[command(after_help = examples![
        "ws-ckpt config",
        "ws-ckpt config -g --enable-auto-cleanup --auto-cleanup-keep 30d",
        "ws-ckpt config -w . --max-store-size 5GiB",
    ])]
    Config(config::ConfigArgs),

    /// Create an empty store, or take over that of a folder that moved
    #[command(after_help = examples!["ws-ckpt init", "ws-ckpt init --moved-from ../old-name"])]
    Init(stores::InitArgs),

    /// Remove a workspace's store whole, pinned snapshots too. The folder is not touched
    #[command(after_help = examples!["ws-ckpt forget -w ../deleted-project", "ws-ckpt forget --missing"])]
    Forget(stores::ForgetArgs),

    /// Show an OpenClaw chat's whole history, across resets
    #[command(after_help = examples![
        "ws-ckpt history",
        "ws-ckpt history agent:main:main --limit 20",
        "ws-ckpt history agent:main:main --before 81 --format json",
    ])]
    History(history::HistoryArgs),

    /// Set up or remove the plugin for OpenClaw or Hermes. Snapshots stay
    #[command(after_help = examples![
        "ws-ckpt plugin install -r openclaw",
        "ws-ckpt plugin install -r hermes -w ~/project",
        "ws-ckpt plugin uninstall -r hermes",
    ])]
    Plugin(super::plugin::PluginArgs),

    /// Check that each host on this machine has undo, and say how to mend what is wrong
    #[command(after_help = examples!["ws-ckpt doctor", "ws-ckpt doctor -r hermes --format json"])]
    Doctor(super::doctor::DoctorArgs),

    /// Print a completion script for a shell
    #[command(after_help = examples!["source <(ws-ckpt completions bash)"])]
    Completions { shell: clap_complete::Shell },
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
