//! Reads layers of `config.toml`, and edits one while keeping its comments.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Serialize;
use toml_edit::{DocumentMut, Item, TomlError, Value};

use super::values::{Age, Keep, parse_size};
use crate::api::error::{Context, Error, ErrorCode, Result};

const AUTO_CLEANUP: &str = "auto_cleanup";
const MAX_SNAPSHOTS: &str = "max_snapshots";
const MAX_AGE: &str = "max_age";
const MAX_STORE_SIZE: &str = "max_store_size";
const MAX_LEN: u64 = 1 << 20;
/// Switches off a rule that a wider layer sets.
const NO_LIMIT: &str = "none";

/// The settings in force.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Settings {
    /// Whether checkpoints apply the two rules below. False when neither is set.
    pub auto_cleanup: bool,
    pub max_snapshots: Option<u64>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub max_age: Option<Age>,
    pub max_store_size: u64,
}

/// One change to a config file. `None` removes the key, so that the wider layer's value applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    AutoCleanup(Option<bool>),
    MaxSnapshots(Option<u64>),
    MaxAge(Option<Age>),
    MaxStoreSize(Option<u64>),
    /// Makes this the only retention rule, whatever the wider layers say.
    KeepOnly(Keep),
}

impl Settings {
    /// Later files win, key by key. A missing file is an empty one.
    pub(crate) fn load<'a>(files: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let mut settings = Self::before_any_file();
        for file in files {
            settings.apply(&read_document(file)?).map_err(|cause| invalid_file(file, cause))?;
        }
        settings.auto_cleanup &= settings.max_snapshots.is_some() || settings.max_age.is_some();
        Ok(settings)
    }

    /// What one file says by itself. Here `auto_cleanup` is false only if the file says so.
    pub(super) fn of_layer(file: &Path) -> Result<Self> {
        let mut settings = Self::before_any_file();
        settings.apply(&read_document(file)?).map_err(|cause| invalid_file(file, cause))?;
        Ok(settings)
    }

    fn before_any_file() -> Self {
        Self { auto_cleanup: true, max_snapshots: None, max_age: None, max_store_size: 20 << 30 }
    }

    fn apply(&mut self, document: &DocumentMut) -> Result<(), String> {
        for (key, item) in document.iter() {
            let text = match item.as_value() {
                Some(Value::String(text)) => text.value().trim().to_owned(),
                Some(Value::Integer(number)) => number.value().to_string(),
                Some(value) => value.clone().decorated("", "").to_string(),
                None => return Err(format!("[{key}] is a table, and this file takes only top-level keys")),
            };
            self.set(key, &text).map_err(|cause| format!("{key}: {cause}"))?;
        }
        Ok(())
    }

    fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let invalid = |expected: &str| ErrorCode::Invalid.error(format!("{text:?} is not {expected}"));
        let limit = (!text.eq_ignore_ascii_case(NO_LIMIT)).then_some(text);
        match key.to_ascii_lowercase().as_str() {
            AUTO_CLEANUP => self.auto_cleanup = text.to_lowercase().parse().map_err(|_| invalid("true or false"))?,
            MAX_SNAPSHOTS => {
                let count = |text: &str| text.parse().ok().filter(|&count| count > 0);
                let count = |text| count(text).ok_or_else(|| invalid("a whole number above 0, or \"none\""));
                self.max_snapshots = limit.map(count).transpose()?;
            }
            MAX_AGE => self.max_age = limit.map(str::parse).transpose()?,
            MAX_STORE_SIZE => self.max_store_size = parse_size(text)?,
            _ => {
                let known = [AUTO_CLEANUP, MAX_SNAPSHOTS, MAX_AGE, MAX_STORE_SIZE].join(", ");
                return Err(ErrorCode::Invalid.error(format!("no such key; the keys are {known}")));
            }
        }
        Ok(())
    }
}

impl Setting {
    fn entries(self) -> Vec<(&'static str, Option<Value>)> {
        let number = |count: u64| Value::from(i64::try_from(count).unwrap_or(i64::MAX));
        let age = |age: Age| Value::from(age.to_string());
        let size = |bytes: u64| match [("GiB", 30), ("MiB", 20)].iter().find(|unit| bytes.trailing_zeros() >= unit.1) {
            Some((unit, shift)) => Value::from(format!("{}{unit}", bytes >> shift)),
            None => number(bytes),
        };
        match self {
            Self::AutoCleanup(on) => vec![(AUTO_CLEANUP, on.map(Value::from))],
            Self::MaxSnapshots(count) => vec![(MAX_SNAPSHOTS, count.map(number))],
            Self::MaxAge(limit) => vec![(MAX_AGE, limit.map(age))],
            Self::MaxStoreSize(bytes) => vec![(MAX_STORE_SIZE, bytes.map(size))],
            Self::KeepOnly(Keep::Count(n)) => vec![(MAX_SNAPSHOTS, Some(number(n))), (MAX_AGE, Some(NO_LIMIT.into()))],
            Self::KeepOnly(Keep::Age(a)) => vec![(MAX_SNAPSHOTS, Some(NO_LIMIT.into())), (MAX_AGE, Some(age(a)))],
        }
    }
}

/// Applies all of `changes` to `file`, or none. The caller holds a lock, so that two writers lose no key.
pub(crate) fn update_settings(file: &Path, changes: &[Setting]) -> Result<()> {
    let mut document = read_document(file)?;
    for (key, value) in changes.iter().flat_map(|change| change.entries()) {
        edit(&mut document, key, value);
    }
    Settings::before_any_file().apply(&document).map_err(|cause| ErrorCode::Invalid.error(cause))?;
    write_atomically(file, document.to_string().as_bytes()).context(|| format!("write {}", file.display()))
}

fn edit(document: &mut DocumentMut, key: &str, value: Option<Value>) {
    let spelling = document.iter().map(|entry| entry.0).find(|found| found.eq_ignore_ascii_case(key));
    let key = spelling.unwrap_or(key).to_owned();
    match (value, document.get_mut(&key).and_then(Item::as_value_mut)) {
        (Some(mut value), Some(old)) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        (Some(value), None) => document[&key] = Item::Value(value),
        (None, _) => {
            // The comments around a key belong to it in the parser's eyes, and to the user in ours.
            let Some((key, item)) = document.remove_entry(&key) else { return };
            let text = |raw: Option<&toml_edit::RawString>| raw.and_then(|raw| raw.as_str()).unwrap_or("").to_owned();
            let beside = text(item.as_value().and_then(|value| value.decor().suffix()));
            let beside = if beside.contains('#') { format!("{}\n", beside.trim()) } else { String::new() };
            let trailing = text(key.leaf_decor().prefix()) + &beside + &text(Some(document.trailing()));
            document.set_trailing(trailing);
        }
    }
}

fn read_document(file: &Path) -> Result<DocumentMut> {
    if fs::metadata(file).is_ok_and(|found| !found.is_file() || found.len() > MAX_LEN) {
        return Err(invalid_file(file, "it is not a plain file of at most 1 MiB"));
    }
    match fs::read_to_string(file) {
        Ok(text) => text.parse().map_err(|cause| invalid_file(file, syntax_fault(&text, &cause))),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(DocumentMut::new()),
        Err(cause) if cause.kind() == ErrorKind::InvalidData => Err(invalid_file(file, "it is not saved as UTF-8")),
        Err(cause) => Err(cause).context(|| format!("read {}", file.display())),
    }
}

/// The parser points at a no-break space as at any other fault, and there it looks like a plain one.
fn syntax_fault(text: &str, cause: &TomlError) -> String {
    let number = cause.span().map_or(0, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
    let line = text.lines().nth(number).and_then(|line| line.split('#').next()).unwrap_or_default();
    match line.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
        Some(c) => {
            format!("line {} has a no-break or other special space (U+{:04X}); type a plain one", number + 1, c as u32)
        }
        None => cause.to_string(),
    }
}

fn invalid_file(file: &Path, cause: impl ToString) -> Error {
    ErrorCode::Invalid.error(format!("fix or remove {}: {}", file.display(), cause.to_string().trim_end()))
}

/// Replaces a user's file whole or not at all. It keeps its mode and owner, and a symlink to it stays one.
pub(crate) fn write_atomically(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let folder = file.parent().ok_or(ErrorKind::InvalidInput)?;
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    crate::sys::give_to_owner_of(folder, staged.as_file());
    staged.write_all(bytes)?;
    if let Ok(old) = fs::metadata(&file) {
        let _ = std::os::unix::fs::fchown(staged.as_file(), Some(old.uid()), Some(old.gid()));
        staged.as_file().set_permissions(old.permissions())?;
    }
    staged.as_file().sync_all()?;
    staged.persist(&file)?;
    File::open(folder)?.sync_all()
}
