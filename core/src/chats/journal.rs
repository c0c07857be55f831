//! The record of each restore that spans folders. It ties their safety snapshots together, so that one `redo` takes all
//! of them back, and it shows when a crash stopped the restore between two folders.

use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Ledger;
use crate::api::error::Result;
use crate::sys::Process;
use crate::workspace::{Catalog, Entry};

const NOTES: &str = "joint/";
const MAX_NOTES: usize = 1_000;
/// The note for what the chat with this key has yet to be told.
const NEWS: &str = "news/";
/// The keys in a safety snapshot's metadata that name its joint restore, and the turns that it undid.
pub(super) const JOINT: &str = "joint_restore";
pub(super) const UNDID: &str = "undid_turn";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct JointRestore {
    pub id: String,
    pub at: Timestamp,
    /// The host's key for the chat whose work it restores.
    pub chat: String,
    pub folders: Vec<OsString>,
    /// Only in the chat's own workspace, and only until it is done.
    pub running: Option<Running>,
}

/// A joint restore that has begun.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Running {
    pub process: Process,
    /// The id and the number of each turn that is being undone.
    pub turns: Vec<(String, u64)>,
    pub is_redo: bool,
}

pub(super) fn label(safety: &Entry, key: &str) -> Option<String> {
    serde_json::from_str::<Value>(safety.metadata.as_deref()?).ok()?[key].as_str().map(str::to_owned)
}

/// A label may have several values, with commas between them.
pub(super) fn has_label(safety: &Entry, key: &str, value: &str) -> bool {
    label(safety, key).is_some_and(|values| values.split(',').any(|each| each == value))
}

/// The key of the chat that a restore was made for. One from the command line may have none.
pub(crate) fn restorer(safety: &Entry) -> Option<String> {
    label(safety, "session")
}

/// Whether the safety snapshot is part of a joint restore of this chat's work, of which its own workspace tells it.
pub(crate) fn is_joint_restore_of(safety: &Entry, chat: &str) -> bool {
    label(safety, JOINT).is_some() && restorer(safety).is_some_and(|session| session == chat)
}

impl JointRestore {
    pub fn store(&self, catalog: &mut Catalog) -> Result<()> {
        catalog.set_note(&format!("{NOTES}{:020}/{}", self.at.as_nanosecond(), self.id), self)
    }
}

/// Oldest first.
pub(super) fn all(catalog: &Catalog) -> Result<Vec<JointRestore>> {
    Ok(catalog.notes(NOTES, "", usize::MAX)?.into_iter().filter_map(|(_, joint)| joint).collect())
}

/// Makes way for a new restore of this chat's work, which finishes or takes back any that was interrupted.
pub(super) fn tidy(catalog: &mut Catalog, chat: &str) -> Result<()> {
    let notes: Vec<(String, Option<JointRestore>)> = catalog.notes(NOTES, "", usize::MAX)?;
    notes.iter().rev().skip(MAX_NOTES).for_each(|(name, _)| catalog.remove_note(name));
    let mut unfinished = notes
        .into_iter()
        .rev()
        .take(MAX_NOTES)
        .filter_map(|(_, joint)| joint)
        .filter(|joint| joint.chat == chat && joint.running.is_some());
    unfinished.try_for_each(|joint| JointRestore { running: None, ..joint }.store(catalog))
}

/// The joint restores whose process died halfway, each with its chat's key.
pub(crate) fn interrupted_restores(catalog: &Catalog) -> Result<Vec<(String, Running)>> {
    let stopped =
        |joint: JointRestore| Some((joint.chat, joint.running.filter(|running| !running.process.is_alive())?));
    Ok(all(catalog)?.into_iter().filter_map(stopped).collect())
}

/// What a chat has yet to hear of joint restores.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct News {
    /// The paths, as they are shown, that were restored from outside the chat.
    pub restored: Vec<String>,
    /// One that has begun, and is not done.
    pub running: Option<Running>,
}

impl Ledger<'_, '_> {
    pub(super) fn update_news(&mut self, change: impl FnOnce(&mut News)) -> Result<()> {
        let name = format!("{NEWS}{}", Value::from(self.chat_key()));
        let mut news: News = self.session.catalog.note(&name)?.unwrap_or_default();
        change(&mut news);
        if !news.restored.is_empty() || news.running.is_some() {
            return self.session.catalog.set_note(&name, &news);
        }
        if self.session.catalog.has_note(&name)? {
            self.session.catalog.remove_note(&name);
        }
        Ok(())
    }

    /// The chat then knows. `running` is set only for a restore whose process has died.
    pub fn take_news(&mut self) -> Result<News> {
        let mut taken = News::default();
        self.update_news(|news| {
            let running = news.running.take_if(|running| !running.process.is_alive());
            taken = News { restored: std::mem::take(&mut news.restored), running };
        })?;
        Ok(taken)
    }
}
