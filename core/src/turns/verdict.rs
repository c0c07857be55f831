//! What "undo that" makes of a turn, looking back from the newest one that is not undone.

use super::{Starter, TurnRecord};

/// What a turn's own changes came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    /// It changed no saved file, or only caches and logs.
    Nothing,
    /// As `Nothing`, but something was lost or pushed, or changed while the turn may have been at work.
    Unclear,
    /// It changed other saved files, or a repository.
    Files,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    PassOver,
    Undo,
    /// The user may mean this turn or an earlier one, so nothing is changed.
    Ask,
}

pub(crate) fn verdict(record: &TurnRecord, work: Work) -> Verdict {
    // Version 0.1.0 counted no steps, and recorded only the turns that had snapshots.
    let has_only_read = record.step_count == 0 && work == Work::Nothing;
    match (record.starter, work) {
        _ if has_only_read => Verdict::PassOver,
        (Starter::Person, Work::Files) => Verdict::Undo,
        (Starter::Host, Work::Nothing) => Verdict::PassOver,
        _ => Verdict::Ask,
    }
}
