//! Keeps OpenClaw running in a workspace that a turn or a restore has emptied.
//!
//! Newer releases refuse every turn when a workspace that they set up looks wiped, and the chat could then not even
//! undo the wipe. They take a `memory` folder as proof that it was not. A workspace that vanished for another reason,
//! such as a volume that is not mounted, must still stop them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::api::error::{Context, Result};
use crate::api::{Change, DiffOptions};
use crate::workspace::{Kind, LockedWorkspace, compare};

const PROOFS: [&str; 3] = ["BOOTSTRAP.md", "MEMORY.md", "memory"];
/// These count as proof only with certain contents, which the host alone can judge.
const POSSIBLE_PROOFS: [&str; 5] = ["AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "skills"];
/// How far back the latest turn or restore is looked for.
const RECENT: usize = 20;

pub(crate) const NOTE: &str =
    "An empty memory/ folder was added, as OpenClaw does not run in a workspace that looks wiped.";

/// What the host judges a workspace by, as it was before a restore.
#[derive(PartialEq)]
pub(crate) struct Evidence(Vec<Option<(i64, i64)>>);

impl Evidence {
    pub fn of(folder: &Path) -> Self {
        let changed_at = |name| folder.join(name).metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()));
        Self(PROOFS.iter().chain(&POSSIBLE_PROOFS).map(changed_at).collect())
    }

    /// Adds the proof if the restore may have taken the last one away. Returns whether it did.
    pub fn mend_after_restore(&self, folder: &Path) -> Result<bool> {
        let is_due = !has_any(folder, &PROOFS) && (Self::of(folder) != *self || is_empty(folder));
        is_due.then(|| add_proof(folder)).transpose().map(|added| added.is_some())
    }
}

/// With `skips_bootstrap` the host seeds no files, and only an empty folder looks wiped.
pub(crate) fn looks_wiped(folder: &Path, skips_bootstrap: bool) -> bool {
    folder.is_dir()
        && if skips_bootstrap {
            is_empty(folder)
        } else {
            !has_any(folder, &PROOFS) && !has_any(folder, &["AGENTS.md"])
        }
}

/// Adds the proof if the folder, but for its `.git`, is just as a restore or a turn left it.
pub(crate) fn mend_if_recorded(session: &mut LockedWorkspace<'_>) -> Result<()> {
    let mut left = session.catalog.head()?;
    for entry in session.catalog.entries_down_from(u64::MAX, RECENT)? {
        match (entry.kind, &left) {
            // The message that is being handled may already have saved the present state as the user's edits.
            (Kind::TurnStart | Kind::SessionStart, _) => {
                left = entry.parent.map_or(Ok(None), |(seq, _)| session.catalog.entry_at(seq))?;
            }
            (Kind::Safety | Kind::Restored | Kind::TurnEnd, Some(left)) => {
                let changes = compare::diff(session, left, None, &DiffOptions::default())?;
                let is_as_left = changes
                    .iter()
                    .flat_map(Change::ends)
                    .all(|path| path.repository().is_some_and(|git| git == ".git"));
                return if is_as_left { add_proof(&session.place.root) } else { Ok(()) };
            }
            _ => break,
        }
    }
    Ok(())
}

fn has_any(folder: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| folder.join(name).exists())
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut names| names.next().is_none())
}

fn add_proof(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("memory")).context(|| format!("create memory/ in {}", folder.display()))
}
