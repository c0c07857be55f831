//! What a command that names no turn makes of a workspace's turns: a bare `undo` or `redo`, and `status`.

use std::path::Path;

use itertools::Itertools;

use super::standing::all_turns;
use super::turn_list::chat_of;
use super::{Basis, Restores, Turn, Turns, notes};
use crate::api::RedoOptions;
use crate::api::error::{Error, Result};
use crate::turns::{Trail, Verdict};
use crate::workspace::{Catalog, Entry, Workspace};

const MAX_IN_THE_WAY: usize = 1_000;

/// What an undo that names nothing finds before it gets to a workspace's latest snapshot.
pub(crate) enum LatestTurn {
    /// It changed several folders, and is the one that is meant.
    Spanning(String),
    /// It changed no saved file for certain, or its host started it.
    Unclear { chat: String, number: u64 },
}

impl Turns {
    /// Takes back the workspace's latest restore if that spans folders. Otherwise it does nothing, and gives `None`.
    pub(crate) fn redo_if_joint(&self, workspace: &Path, options: &RedoOptions) -> Result<Option<Restores>> {
        if !self.read(workspace, true, notes::is_linked)? {
            return Ok(None);
        }
        let Some((chat, legs)) = self.folders(workspace, "")?.joint_redo(None)? else { return Ok(None) };
        self.folders(workspace, &chat)?.restore(legs, &[], options, false).map(Some)
    }

    /// The turn that a bare undo has to consider, and the id of the latest snapshot that it could undo.
    pub(crate) fn latest_in(&self, workspace: &Workspace) -> Result<(Option<LatestTurn>, Option<String>)> {
        let found = workspace.with_existing(|session| {
            let latest = match crate::restore::latest_undoable(session) {
                Err(Error::NothingToUndo) => None,
                parts => parts?.pop(),
            };
            Ok((turns_in_the_way(session.catalog, latest.as_ref())?, latest.map(|entry| entry.id)))
        })?;
        let (turns, snapshot) = found.unwrap_or_default();
        for turn in turns {
            let whole = self.whole(workspace.path(), &turn.key, &turn.record, Basis::InForce)?.1;
            let latest = match whole.verdict() {
                Verdict::PassOver => continue,
                Verdict::Undo
                    if !workspace.is_loose() && whole.standing().all(|(folder, _)| folder == workspace.path()) =>
                {
                    None
                }
                Verdict::Undo => Some(LatestTurn::Spanning(whole.id())),
                Verdict::Ask => Some(LatestTurn::Unclear { chat: chat_of(&whole), number: whole.record.number }),
            };
            return Ok((latest, snapshot));
        }
        Ok((None, snapshot))
    }
}

/// The turns of any chat that "undo that" has to get past, newest first, before it can mean `snapshot`. A turn that
/// has other folders is among them whatever it did here.
fn turns_in_the_way(catalog: &Catalog, snapshot: Option<&Entry>) -> Result<Vec<Turn>> {
    let mut found = Vec::new();
    for turn in all_turns(catalog)?.take(MAX_IN_THE_WAY) {
        let turn = turn?;
        let is_own = |snapshot: &Entry| turn.standing.iter().any(|part| part.seq == snapshot.seq);
        if snapshot.is_some_and(|snapshot| !is_own(snapshot) && turn.record.began < snapshot.created_at) {
            break;
        }
        if turn.has_other_folders() || turn.verdict(catalog)? == Verdict::Ask {
            found.push(turn);
        }
    }
    Ok(found)
}

/// Where the workspace's chats have gone in their recorded turns, and what they could not save.
pub(crate) fn trail_of_all_chats(catalog: &Catalog) -> Result<Trail> {
    let mut trail = Trail::default();
    let records = notes::all(catalog)?.into_iter().map(|(_, record)| record).sorted_by_key(|record| record.began);
    records.rev().for_each(|record| trail.extend(&record.trail));
    Ok(trail)
}
