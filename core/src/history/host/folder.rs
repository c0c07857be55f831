//! A folder of JSONL transcripts: its files, and what says which chat each belongs to.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::key_index;
use super::layout::{fold, is_database};
use super::stamp::{Stamp, Watched, open_file, optional, read_file};
use crate::api::error::{ErrorCode, Result};
use crate::history::json::{Json, Tape, decode, unescape};

/// A record that a session belongs to a chat.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::history) struct Claim {
    pub session_id: String,
    /// Its transcript's path at the time. The state folder may have moved since.
    pub file: Option<String>,
    pub time: Option<i64>,
}

/// A transcript's file name, taken apart: `<stem>.jsonl[.<reason>.<time>[.<generation>]][.zst]`.
pub(in crate::history) struct Name<'a> {
    pub stem: &'a str,
    pub archived_at: Option<i64>,
}

impl<'a> Name<'a> {
    /// `None` for every other file, such as a lock, a trajectory or a compaction checkpoint.
    pub fn parse(path: &'a str) -> Option<Self> {
        let (stem, suffix) = path.rsplit(['/', '\\']).next()?.rsplit_once(".jsonl")?;
        if stem.ends_with(".trajectory") || stem.contains(".checkpoint.") {
            return None;
        }
        let archived_at = match suffix.strip_prefix('.').and_then(|suffix| suffix.split_once('.')) {
            None if suffix.is_empty() => None,
            Some(("reset" | "deleted", time)) if !time.ends_with(".tmp") => Some(archive_time(time).unwrap_or(0)),
            Some(("bak", time)) => Some(archive_time(time)?),
            _ => return None,
        };
        Some(Self { stem, archived_at })
    }

    /// The host adds a topic after the id, or a time before it.
    pub fn session_id(&self) -> &'a str {
        let stem = self.stem.split_once("-topic-").map_or(self.stem, |parts| parts.0);
        stem.split_once("Z_").map_or(stem, |parts| parts.1)
    }
}

/// Reads `2026-03-02T10-14-26.542Z`.
fn archive_time(text: &str) -> Option<i64> {
    let (date, time) = text.split_once('Z')?.0.split_once('T')?;
    format!("{date}T{}Z", time.replace('-', ":")).parse().ok().map(jiff::Timestamp::as_millisecond)
}

#[derive(Default)]
struct Files {
    /// Transcripts' names, by their stems and by the session ids in those.
    transcripts: HashMap<String, Vec<String>>,
    /// Ids that have a trajectory file.
    traced: Vec<String>,
}

#[derive(Default)]
struct Recorded {
    claims: HashMap<String, Vec<Claim>>,
    problem: Option<String>,
}

pub(in crate::history) struct Folder {
    store: PathBuf,
    current: Watched<HashMap<String, Claim>>,
    recorded: Watched<Recorded>,
    files: Watched<Files>,
    /// The key that each trajectory names, by session id.
    traces: HashMap<String, String>,
}

impl Folder {
    pub fn new(store: PathBuf) -> Self {
        let (current, recorded, files) = Default::default();
        Self { store, current, recorded, files, traces: HashMap::new() }
    }

    pub fn path(&self) -> &Path {
        self.store.parent().unwrap_or(&self.store)
    }

    /// Rereads what changed. Returns the stamps that vouch for it: `None` for one that cannot yet.
    pub fn refresh(&mut self) -> Result<Vec<(PathBuf, Option<Stamp>)>> {
        let mut stamps = self.refresh_claims()?;
        let path = self.path().to_owned();
        let stamp = self.files.refresh(&path, || list(&path))?;
        // A folder that is missing vouches for what would be in it.
        stamps.retain(|_| stamp != Some(Stamp::ABSENT));
        stamps.push((path, stamp));
        Ok(stamps)
    }

    pub fn refresh_claims(&mut self) -> Result<Vec<(PathBuf, Option<Stamp>)>> {
        let index = key_index::path_beside(&self.store);
        let mut stamps = Vec::new();
        // A store that names the database must not be opened as a file.
        if !is_database(&self.store) {
            stamps.push((self.store.clone(), self.current.refresh(&self.store, || read_store(&self.store))?));
        }
        let stamp = self.recorded.refresh(&index, || {
            let mut recorded = Recorded::default();
            match key_index::read(&index) {
                Ok(claims) => {
                    claims.into_iter().for_each(|(key, claim)| recorded.claims.entry(key).or_default().push(claim))
                }
                Err(error) => recorded.problem = Some(error.message()),
            }
            Ok(recorded)
        })?;
        stamps.push((index, stamp));
        Ok(stamps)
    }

    pub fn problem(&self) -> Option<String> {
        self.recorded.value.problem.clone()
    }

    /// Each chat in `sessions.json`, with its current session.
    pub fn chats(&self) -> &HashMap<String, Claim> {
        &self.current.value
    }

    pub fn recorded(&self, key: &str) -> &[Claim] {
        self.recorded.value.claims.get(key).map_or(&[], Vec::as_slice)
    }

    /// Sessions that nothing has recorded, but whose trajectory (2026.7) names this chat.
    pub fn traced(&mut self, key: &str) -> Vec<Claim> {
        let files = &self.files.value;
        if files.traced.is_empty() {
            return Vec::new();
        }
        let claims = self.recorded.value.claims.values().flatten().chain(self.current.value.values());
        let claimed: HashSet<_> = claims.map(|claim| &claim.session_id).collect();
        let mut found = Vec::new();
        for id in files.traced.iter().filter(|id| !claimed.contains(id) && files.transcripts.contains_key(*id)) {
            if !self.traces.contains_key(id)
                && let Some(owner) = traced_key(&self.store.with_file_name(format!("{id}.trajectory.jsonl")))
            {
                self.traces.insert(id.clone(), owner);
            }
            if self.traces.get(id).is_some_and(|owner| owner == key) {
                found.push(Claim { session_id: id.clone(), file: None, time: None });
            }
        }
        found
    }

    /// The transcript of a session and its archives. Only names that the folder lists are ever opened.
    pub fn transcripts(&self, claim: &Claim) -> Vec<PathBuf> {
        let named = claim.file.as_deref().and_then(Name::parse).map(|name| name.stem);
        let ids = [Some(claim.session_id.as_str()), named].into_iter().flatten();
        let names = ids.filter_map(|id| self.files.value.transcripts.get(id)).flatten();
        names.map(|name| self.path().join(name)).collect()
    }

    /// Adds to the key index those of these sessions that it lacks.
    pub fn record(&self, claims: impl IntoIterator<Item = (String, Claim)>) -> Result<()> {
        let is_new = |(key, claim): &(String, Claim)| {
            let covers =
                |known: &Claim| known.session_id == claim.session_id && (known.file.is_some() || claim.file.is_none());
            !self.recorded(key).iter().any(covers)
        };
        let new: Vec<_> = claims.into_iter().filter(is_new).collect();
        if new.is_empty() { Ok(()) } else { key_index::add(&key_index::path_beside(&self.store), &new) }
    }
}

fn list(folder: &Path) -> Result<Files> {
    let mut files = Files::default();
    for entry in optional(fs::read_dir(folder), folder)?.into_iter().flatten() {
        let Some(entry) = optional(entry, folder)? else { continue };
        let Ok(name) = entry.file_name().into_string() else { continue };
        if entry.file_type().is_ok_and(|kind| !kind.is_file() && !kind.is_symlink()) {
            continue;
        }
        if let Some(id) = name.strip_suffix(".trajectory.jsonl") {
            files.traced.push(id.to_owned());
        } else if let Some(parsed) = Name::parse(&name) {
            for id in [parsed.stem].into_iter().chain(Some(parsed.session_id()).filter(|id| *id != parsed.stem)) {
                files.transcripts.entry(id.to_owned()).or_default().push(name.clone());
            }
        }
    }
    Ok(files)
}

fn read_store(path: &Path) -> Result<HashMap<String, Claim>> {
    let bytes = read_file(path)?;
    let (text, mut tape) = (decode(&bytes), Tape::new(2));
    if text.trim().is_empty() {
        return Ok(HashMap::new());
    }
    let store = tape.parse(&text).filter(|store| store.is_object()).ok_or_else(|| {
        let advice = "repair it, restore it from a backup, or run `openclaw doctor`";
        ErrorCode::Corrupt.error(format!("{} is not a JSON object in UTF-8; {advice}", path.display()))
    })?;
    let mut chats = HashMap::<String, Claim>::new();
    for (key, entry) in store.members() {
        let Some(session_id) = entry.string("sessionId") else { continue };
        let time = entry.get("updatedAt").and_then(Json::number).map(|time| time as i64);
        let key = fold(&unescape(key));
        // Of keys that differ only in case, the host uses the one written to last.
        if chats.get(&key).is_none_or(|other| other.time <= time) {
            chats.insert(key, Claim { session_id, file: entry.string("sessionFile"), time });
        }
    }
    Ok(chats)
}

fn traced_key(path: &Path) -> Option<String> {
    let mut line = Vec::new();
    BufReader::new(open_file(path).ok()??.take(1 << 20)).read_until(b'\n', &mut line).ok()?;
    Tape::new(1).parse(&decode(&line))?.string("sessionKey").map(|key| fold(&key))
}
