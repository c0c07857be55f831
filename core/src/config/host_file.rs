//! Reads and rewrites a host's config file, which is the user's text.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::file::write_atomically;
use super::yaml::Yaml;
use crate::api::error::{Context, Error, ErrorCode, Result};
use crate::sys::Lock;

/// A model or a person is waiting for the answer.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

/// A missing file is an empty one.
pub(crate) fn read_text(file: &Path) -> Result<String> {
    match fs::read_to_string(file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(cause) if cause.kind() == ErrorKind::InvalidData => {
            Err(invalid_file(file, "it is not saved as UTF-8".into()))
        }
        read => read.context(|| format!("read {}", file.display())),
    }
}

pub(crate) fn invalid_file(file: &Path, cause: String) -> Error {
    ErrorCode::Invalid.error(format!("cannot parse {}: {cause}. It was left as it is; fix it", file.display()))
}

pub(crate) fn edit_yaml(file: &Path, edit: impl FnOnce(&mut Yaml) -> Result<(), String>) -> Result<()> {
    edit_file(file, |text| {
        let mut yaml = Yaml::parse(text)?;
        edit(&mut yaml).map(|()| yaml.text().to_owned())
    })
}

/// Rewrites a file whole or not at all, and only if `edit` changes it.
pub(crate) fn edit_file(file: &Path, edit: impl FnOnce(String) -> Result<String, String>) -> Result<()> {
    let (folder, writing) = (file.parent().unwrap_or(file), || format!("write {}", file.display()));
    DirBuilder::new().recursive(true).mode(0o700).create(folder).context(writing)?;
    // Two writers must not lose each other's keys.
    let busy = || ErrorCode::Busy.error(format!("another program holds {}; try again", folder.display()));
    let _lock =
        File::open(folder).and_then(|folder| Lock::within(folder, PATIENCE)).context(writing)?.ok_or_else(busy)?;
    read_text(file).and_then(|before| match edit(before.clone()) {
        Ok(after) if after == before => Ok(()),
        Ok(after) => write_atomically(file, after.as_bytes()).context(writing),
        Err(cause) => Err(invalid_file(file, cause)),
    })
}
