//! Where a turn has gone outside its chat's workspace, and what it met that could not be saved.

use std::ffi::OsString;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::TurnId;

const MAX_LOOSE: usize = 200;
const MAX_UNSAVED: usize = 20;
const MAX_UNKNOWN: usize = 3;

/// Paths are kept as `OsString`, which unlike `PathBuf` can be stored when it is not UTF-8.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Trail {
    /// The roots of the other stores that hold part of its work, the latest last.
    pub folders: Vec<OsString>,
    /// The key under which those stores know the chat.
    pub visitor_key: String,
    /// The paths that it saved as loose ones. All that lies in them stays in that store until the turn is over.
    pub loose: Vec<OsString>,
    pub unsaved: Vec<Unsaved>,
    /// The labels of its first steps that may have changed paths which could not be known beforehand.
    pub unknown: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Unsaved {
    pub path: OsString,
    pub gap: Gap,
}

/// Why a path that a step names is not saved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Gap {
    /// The home directory, or a folder above it.
    Home,
    OwnStores,
    /// A host's sessions, databases and logs.
    HostState,
    TooLarge,
    /// Its store failed, or has been removed since.
    NoSnapshot,
}

/// For a turn's record in a folder that it was followed into: where the rest of the turn is recorded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The host's key for the chat.
    pub key: String,
    pub folder: OsString,
}

/// A step was refused because it would have destroyed something that cannot be saved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Warning {
    /// Stands for the paths.
    pub digest: String,
    pub turn: TurnId,
    pub is_by_host: bool,
    pub at: Timestamp,
}

impl Trail {
    pub fn extend(&mut self, step: &Self) {
        fn add<T: Clone + PartialEq>(known: &mut Vec<T>, new: &[T], most: usize) {
            for item in new {
                known.extend((known.len() < most && !known.contains(item)).then(|| item.clone()));
            }
        }
        if !step.folders.is_empty() {
            self.folders.retain(|folder| !step.folders.contains(folder));
            self.folders.extend_from_slice(&step.folders);
            self.visitor_key.clone_from(&step.visitor_key);
        }
        add(&mut self.loose, &step.loose, MAX_LOOSE);
        add(&mut self.unsaved, &step.unsaved, MAX_UNSAVED);
        add(&mut self.unknown, &step.unknown, MAX_UNKNOWN);
    }
}

impl Warning {
    /// Whether this earlier warning lets the step run that `new` would be given for.
    ///
    /// A person has to have been asked in between. A schedule has nobody to ask, and a new key at each run.
    pub fn answers(&self, new: &Self) -> bool {
        let is_recent = |hours| new.at.duration_since(self.at) < SignedDuration::from_hours(hours);
        self.digest == new.digest
            && self.turn != new.turn
            && match (self.is_by_host, new.is_by_host) {
                (true, true) => is_recent(24 * 40),
                (false, true) => false,
                (_, false) => self.turn.key == new.turn.key && is_recent(24),
            }
    }
}
