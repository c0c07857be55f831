//! The session-key index: which sessions each chat has had, on hosts whose archives do not say.
//!
//! Its name and shape are the ArkClaw plugin's, so that a user's file carries over.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::folder::Claim;
use super::layout::fold;
use super::stamp::read_file;
use crate::api::error::{Context, ErrorCode, Result};
use crate::config::write_atomically;
use crate::history::json::decode;
use crate::sys::Lock;

pub(super) fn path_beside(store: &Path) -> PathBuf {
    store.with_file_name(".arkclaw-session-key-index.json")
}

fn load(path: &Path) -> Result<Map<String, Value>> {
    let bytes = read_file(path)?;
    let text = decode(&bytes);
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_str(&text).map_err(|cause| {
        let advice = "chats' earlier sessions are neither found nor recorded until you repair it or move it away";
        ErrorCode::Corrupt.error(format!("{} does not parse ({cause}); {advice}", path.display()))
    })
}

/// Every key, in lower case, with one of its sessions.
pub(super) fn read(path: &Path) -> Result<Vec<(String, Claim)>> {
    let claim = |entry: &Value| {
        Some(Claim {
            session_id: entry["sessionId"].as_str()?.to_owned(),
            file: entry["sessionFile"].as_str().map(str::to_owned),
            time: entry["archivedAt"].as_f64().map(|time| time as i64),
        })
    };
    let mut claims = Vec::new();
    for (key, entries) in load(path)? {
        claims.extend(entries.as_array().into_iter().flatten().filter_map(claim).map(|claim| (fold(&key), claim)));
    }
    Ok(claims)
}

/// Adds sessions that are not there yet, and keeps all else that the file holds.
pub(super) fn add(path: &Path, claims: &[(String, Claim)]) -> Result<()> {
    let doing = || format!("update {}", path.display());
    let folder_path = path.parent().unwrap_or(path);
    // Locking the folder leaves no file behind, and outlasts the index being replaced.
    let folder = Lock::within(File::open(folder_path).context(doing)?, Lock::PATIENCE).context(doing)?;
    let _held = folder.ok_or_else(|| ErrorCode::Busy.error(format!("another process holds {}", path.display())))?;
    let mut index = load(path)?;
    for (key, claim) in claims {
        let Some(entries) = index.entry(key).or_insert_with(|| json!([])).as_array_mut() else {
            return Err(ErrorCode::Corrupt.error(format!("{key:?} in {} is not a list; repair it", path.display())));
        };
        let at = entries.iter().position(|entry| entry["sessionId"] == *claim.session_id).unwrap_or_else(|| {
            entries.push(json!({"sessionId": claim.session_id, "archivedAt": jiff::Timestamp::now().as_millisecond()}));
            entries.len() - 1
        });
        if let Some(file) = claim.file.as_deref().filter(|_| !entries[at]["sessionFile"].is_string()) {
            entries[at]["sessionFile"] = file.into();
        }
    }
    write_atomically(path, format!("{:#}\n", Value::Object(index)).as_bytes()).context(doing)
}
