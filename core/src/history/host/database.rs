//! Reads the transcript tables of an agent's SQLite database, and no others: it also holds credentials.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Params, Row};
use serde::{Deserialize, Serialize};

use super::folder::Name;
use super::layout::{archive_folder, fold};
use super::stamp::{Stamp, open_file};
use crate::api::error::{Context, Error, ErrorCode, Result};

/// The first schema in a release that keeps transcripts in the database.
const FIRST_SCHEMA: i64 = 19;
const NEEDED: [(&str, &[&str]); 3] = [
    ("session_nodes", &["session_key", "current_session_id"]),
    ("session_windows", &["session_id", "session_key"]),
    ("transcript_events", &["session_id", "seq", "event_json"]),
];
const OPTIONAL: [&str; 3] =
    ["transcript_rewrite_watermarks", "session_transcript_archives", "session_transcript_cold_archives"];

/// What the database holds of one chat.
#[derive(Clone, Default)]
pub(in crate::history) struct Listing {
    pub current: Option<String>,
    pub windows: Vec<Window>,
    pub archives: Vec<Archive>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::history) struct Window {
    pub session_id: String,
    pub previous: Option<String>,
    /// How many windows lead to it, which orders those whose times do not.
    pub ancestors: usize,
    pub created_at: Option<i64>,
    /// The host changes it whenever it rewrites rows.
    pub generation: Option<String>,
    /// The first and last `seq`.
    pub span: Option<(i64, i64)>,
}

/// A deleted session, or one moved to cold storage.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::history) struct Archive {
    pub session_id: String,
    pub name: String,
    pub cold: bool,
}

pub(in crate::history) struct Database {
    path: PathBuf,
    connection: Connection,
    opened: Stamp,
    /// Opened as immutable, because no host had it open.
    at_rest: bool,
    /// `table.column`, for the tables that we read.
    columns: HashSet<String>,
    schema_version: Option<i64>,
    /// The last listing, with its keys and `data_version`.
    listed: Option<(Vec<String>, i64, Listing)>,
}

impl Database {
    /// No other connection of ours may be open on this file.
    pub fn open(path: &Path) -> Result<Self> {
        let opened = Stamp::of(path)?;
        // SQLite would create a `-wal` and a `-shm` for a reader, and leave them in the host's folder.
        let at_rest = !has_log(path) && uses_log(path)?;
        let escaped = path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let uri = format!("file://{escaped}?mode=ro&immutable={}", u8::from(at_rest));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(uri, flags).map_err(|cause| failure(path, &cause))?;
        connection.busy_timeout(Duration::from_secs(10)).map_err(|cause| failure(path, &cause))?;
        let (columns, schema_version, listed) = Default::default();
        Ok(Self { path: path.into(), connection, opened, at_rest, columns, schema_version, listed })
    }

    /// False once the file was replaced, or a host has opened one that was at rest.
    pub fn is_current(&self) -> bool {
        Stamp::of(&self.path).is_ok_and(|now| match self.at_rest {
            true => now == self.opened && !has_log(&self.path),
            false => now.inode == self.opened.inode,
        })
    }

    /// Until [`Database::end`], every query sees the same moment.
    pub fn begin(&mut self) -> Result<()> {
        self.each("BEGIN", [], |_| Ok(()))?;
        let schema_version = self.pragma("PRAGMA schema_version")?;
        if self.schema_version != Some(schema_version) {
            self.columns = self.read_columns()?;
            self.schema_version = Some(schema_version);
        }
        Ok(())
    }

    pub fn end(&self) -> Result<()> {
        if self.connection.is_autocommit() { Ok(()) } else { self.each("ROLLBACK", [], |_| Ok(())).map(drop) }
    }

    fn read_columns(&self) -> Result<HashSet<String>> {
        let mut columns = HashSet::new();
        for table in NEEDED.iter().map(|needed| needed.0).chain(OPTIONAL) {
            columns
                .extend(self.each("SELECT ?1 || '.' || name FROM pragma_table_info(?1)", [table], |row| row.get(0))?);
        }
        let version = self.pragma("PRAGMA user_version")?;
        // JSONL hosts keep other things in a database of the same name.
        let tables =
            self.each("SELECT name FROM sqlite_schema WHERE type = 'table'", [], |row| row.get::<_, String>(0))?;
        let predates_transcripts = version < FIRST_SCHEMA && (version > 0 || tables.is_empty());
        if predates_transcripts && !tables.iter().any(|name| name.contains("transcript")) {
            return Ok(HashSet::new());
        }
        let mut needed =
            NEEDED.iter().flat_map(|(table, names)| names.iter().map(move |name| format!("{table}.{name}")));
        match needed.find(|column| !columns.contains(column)) {
            None => Ok(columns),
            Some(missing) => Err(self.unknown_schema(&format!("{version}, which has no {missing}"))),
        }
    }

    fn unknown_schema(&self, which: &str) -> Error {
        let advice = "ws-ckpt knows schemas 19 to 27, so update it, or run `openclaw doctor --fix` on an older state";
        ErrorCode::Refused.error(format!("{} has schema {which}; {advice}", self.path.display()))
    }

    /// The column if this schema has it, else `NULL`.
    fn column<'a>(&self, qualified: &'a str) -> &'a str {
        if self.columns.contains(qualified) { qualified } else { "NULL" }
    }

    fn each<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        let run = || self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>();
        run().map_err(|cause| failure(&self.path, &cause))
    }

    fn pragma(&self, sql: &str) -> Result<i64> {
        Ok(self.each(sql, [], |row| row.get(0))?.pop().unwrap_or(0))
    }

    /// Each chat's key, current session and last change.
    pub fn chats(&self) -> Result<Vec<(String, String, Option<i64>)>> {
        if self.columns.is_empty() {
            return Ok(Vec::new());
        }
        let updated_at = self.column("session_nodes.updated_at");
        let sql = format!("SELECT session_key, current_session_id, {updated_at} FROM session_nodes");
        self.each(&sql, [], |row| row.try_into())
    }

    /// How `table` spells these keys. SQLite folds the case of ASCII only, so it gets just the wider net.
    fn spellings(&self, table: &str, keys: &[String]) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for key in keys.iter().filter(|_| self.columns.contains(&format!("{table}.session_key"))) {
            let test = if key.is_ascii() { "session_key = ?1 COLLATE NOCASE" } else { "?1 IS NOT NULL" };
            let stored =
                self.each(&format!("SELECT DISTINCT session_key FROM {table} WHERE {test}"), [key], |row| row.get(0))?;
            found.extend(stored.into_iter().filter(|stored: &String| fold(stored) == *key));
        }
        Ok(found)
    }

    pub fn list(&mut self, keys: &[String]) -> Result<Listing> {
        let version = self.pragma("PRAGMA data_version")?;
        if let Some((_, _, listing)) = self.listed.as_ref().filter(|listed| listed.0 == keys && listed.1 == version) {
            return Ok(listing.clone());
        }
        let mut listing = Listing::default();
        for key in self.spellings("session_nodes", keys)? {
            let current =
                self.each("SELECT current_session_id FROM session_nodes WHERE session_key = ?1", [&key], |row| {
                    row.get(0)
                });
            listing.current = current?.pop();
        }
        for key in self.spellings("session_windows", keys)? {
            listing.windows.extend(self.windows(&key)?);
        }
        for key in self.spellings("session_transcript_archives", keys)? {
            listing.archives.extend(self.archives(false, "session_key", &key)?);
        }
        for window in &listing.windows {
            listing.archives.extend(self.cold_archives(&window.session_id)?);
        }
        self.listed = Some((keys.to_vec(), version, listing.clone()));
        Ok(listing)
    }

    fn windows(&self, key: &str) -> Result<Vec<Window>> {
        let own = |what: &str, table: &str| {
            format!("(SELECT {what} FROM {table} t WHERE t.session_id = session_windows.session_id)")
        };
        let generation = match self.columns.contains("transcript_rewrite_watermarks.generation") {
            true => own("generation", "transcript_rewrite_watermarks"),
            false => "NULL".into(),
        };
        let sql = format!(
            "SELECT session_id, {}, {}, {generation}, {}, {} FROM session_windows WHERE session_key = ?1",
            self.column("session_windows.previous_session_id"),
            self.column("session_windows.created_at"),
            own("min(seq)", "transcript_events"),
            own("max(seq)", "transcript_events"),
        );
        let mut windows = self.each(&sql, [key], |row| {
            let (session_id, previous, created_at, generation, first, last) = row.try_into()?;
            Ok(Window { session_id, previous, ancestors: 0, created_at, generation, span: Option::zip(first, last) })
        })?;
        let previous: HashMap<_, _> =
            windows.iter().filter_map(|window| Some((window.session_id.clone(), window.previous.clone()?))).collect();
        for window in &mut windows {
            window.ancestors =
                std::iter::successors(window.previous.as_ref(), |id| previous.get(*id)).take(previous.len()).count();
        }
        Ok(windows)
    }

    fn cold_archives(&self, session_id: &str) -> Result<Vec<Archive>> {
        match self.columns.contains("session_transcript_cold_archives.session_id") {
            true => self.archives(true, "session_id", session_id),
            false => Ok(Vec::new()),
        }
    }

    fn archives(&self, cold: bool, column: &str, value: &str) -> Result<Vec<Archive>> {
        let (table, id) = (archive_table(cold), format!("{}.session_id", archive_table(cold)));
        let sql = format!("SELECT {}, archive_name FROM {table} WHERE {column} = ?1", self.column(&id));
        self.each(&sql, [value], |row| {
            let (id, name): (Option<String>, String) = row.try_into()?;
            let session_id =
                id.unwrap_or_else(|| Name::parse(&name).map_or(&*name, |name| name.session_id()).to_owned());
            Ok(Archive { session_id, name, cold })
        })
    }

    /// An archive's bytes, from its row or else from its file.
    pub fn archive(&self, archive: &Archive) -> Result<Box<dyn Read>> {
        let sql = format!("SELECT archive_blob FROM {} WHERE archive_name = ?1", archive_table(archive.cold));
        if let Some(blob) = self.each(&sql, [&archive.name], |row| row.get::<_, Option<Vec<u8>>>(0))?.pop().flatten() {
            return Ok(Box::new(std::io::Cursor::new(blob)));
        }
        let name = Path::new(&archive.name).file_name().unwrap_or_default();
        let path = archive_folder(&self.path).join(if archive.cold { "cold" } else { "" }).join(name);
        Ok(Box::new(File::open(&path).context(|| format!("read the archived transcript {}", path.display()))?))
    }

    /// Gives `take` each event's `seq` and stored bytes: JSON, or a zstd frame of it.
    pub fn events(&self, session_id: &str, seqs: RangeInclusive<i64>, mut take: impl FnMut(i64, &[u8])) -> Result<()> {
        let sql = format!(
            "SELECT seq, event_json, {} FROM transcript_events WHERE session_id = ?1 AND seq BETWEEN ?2 AND ?3 ORDER BY seq",
            self.column("transcript_events.event_zstd")
        );
        let mut unreadable = false;
        self.each(&sql, (session_id, seqs.start(), seqs.end()), |row| {
            let stored = match row.get_ref(1)? {
                ValueRef::Null => row.get_ref(2)?,
                json => json,
            };
            match stored.as_bytes() {
                Ok(bytes) => take(row.get(0)?, bytes),
                Err(_) => unreadable = true,
            }
            Ok(())
        })?;
        // A later schema keeps a row without its payload once the event is in a cold archive, which is read as well.
        match unreadable && self.cold_archives(session_id)?.is_empty() {
            true => Err(self.unknown_schema("with events in neither event_json nor event_zstd")),
            false => Ok(()),
        }
    }
}

fn archive_table(cold: bool) -> &'static str {
    if cold { "session_transcript_cold_archives" } else { "session_transcript_archives" }
}

fn has_log(database: &Path) -> bool {
    // SQLite keeps the log beside the file itself, not beside a link to it.
    let linked = database.is_symlink().then(|| database.canonicalize().ok()).flatten();
    let mut log = linked.unwrap_or_else(|| database.into()).into_os_string();
    log.push("-wal");
    Path::new(&log).exists()
}

/// Whether the header says write-ahead logging.
fn uses_log(database: &Path) -> Result<bool> {
    let mut header = Vec::new();
    let read = open_file(database)?.map(|file| file.take(19).read_to_end(&mut header));
    read.transpose().context(|| format!("read {}", database.display()))?;
    Ok(header.get(18) == Some(&2))
}

fn failure(path: &Path, cause: &rusqlite::Error) -> Error {
    use rusqlite::ErrorCode::{DatabaseBusy, DatabaseCorrupt, DatabaseLocked, NotADatabase};
    let (code, advice) = match cause.sqlite_error_code() {
        Some(DatabaseBusy | DatabaseLocked) => (ErrorCode::Busy, "try again"),
        Some(DatabaseCorrupt | NotADatabase) => {
            (ErrorCode::Corrupt, "run `openclaw doctor`, or restore it from a backup")
        }
        _ => (ErrorCode::Io, "check that this user can read it, and that ws-ckpt is as new as OpenClaw"),
    };
    code.error(format!("cannot read {}: {cause}; {advice}", path.display()))
}
