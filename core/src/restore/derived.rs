//! Recognises output that programs write by themselves. An undo goes round it where it has changed again since.

use std::collections::HashMap;

use bstr::ByteSlice;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::in_use::is_open_for_writing;
use super::{GIT, git};
use crate::api::error::Result;
use crate::diff::Contents;
use crate::path::RelPath;
use crate::scan::Site;
use crate::sys::Writers;
use crate::tree::Node;

const CACHE_FOLDERS: [&str; 17] = [
    "__pycache__",
    ".cache",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".parcel-cache",
    ".turbo",
    ".vite",
    ".angular",
    ".sass-cache",
];
const CACHE_ENDINGS: [&str; 7] = [".pyc", ".pyo", ".tsbuildinfo", ".eslintcache", ".DS_Store", ".coverage", ".pid"];

pub(crate) fn is_cache(path: &RelPath) -> bool {
    path.names().any(|name| CACHE_FOLDERS.iter().any(|folder| folder.as_bytes() == name))
        || CACHE_ENDINGS.iter().any(|ending| path.name().ends_with(ending.as_bytes()))
}

/// Whether the name alone shows a log, such as `server.log` or its rotated `server.log.1`.
pub(crate) fn is_log(path: &RelPath) -> bool {
    let name = path.name().to_ascii_lowercase();
    let stem = name.strip_suffix(b".gz").unwrap_or(&name).trim_end_with(|c| c.is_ascii_digit() || c == '.' || c == '-');
    stem.ends_with(b".log") || stem == b"nohup.out"
}

/// Whether a file of this name is a log if all that it does is grow. Source files and notes grow too.
pub(super) fn looks_like_log(path: &RelPath) -> bool {
    let lower = path.as_bytes().to_ascii_lowercase();
    let extension = path.as_path().extension().and_then(|extension| extension.to_str());
    let says_log = lower.split(|byte| !byte.is_ascii_alphabetic()).any(|word| matches!(word, b"log" | b"logs"));
    is_log(path)
        || matches!(extension, Some("out" | "err"))
        || (says_log && matches!(extension, None | Some("txt" | "jsonl" | "ndjson" | "csv")))
}

/// Whether a change to `path` is likely a running program's, and nobody's work.
pub(super) fn is_running_output(site: &Site<'_>, path: &RelPath) -> bool {
    is_cache(path) || is_log(path) || is_open_for_writing(site, &Writers::default(), path) == Ok(true)
}

/// Git's ignore rules, as the workspace has them.
pub(super) struct GitIgnores<'a> {
    contents: &'a Contents<'a>,
    live: Node,
    rules: HashMap<RelPath, Gitignore>,
    /// The paths in each repository's index.
    tracked: HashMap<RelPath, git::TrackedPaths>,
}

impl<'a> GitIgnores<'a> {
    pub fn new(contents: &'a Contents<'a>, live: Node) -> Self {
        Self { contents, live, rules: HashMap::new(), tracked: HashMap::new() }
    }

    /// Git ignores a path that a rule matches, or whose folder one does, unless the path is tracked.
    pub fn matches(&mut self, path: &RelPath, is_dir: bool) -> Result<bool> {
        if git::is_inside_repository(path) {
            return Ok(false);
        }
        // From the innermost folder to the root of the repository, or of the workspace.
        let (mut folders, mut repository) = (Vec::new(), None);
        for folder in path.ancestors().skip(1) {
            self.load_rules(&folder)?;
            folders.push(folder.clone());
            if self.contents.forest.lookup(self.live, &folder.join(GIT))?.is_some() {
                repository = Some(folder);
                break;
            }
        }
        let is_matched = |candidate: &RelPath| {
            let verdicts = folders.iter().filter(|folder| candidate.is_within(folder) && *folder != candidate);
            let mut verdicts = verdicts.map(|folder| {
                self.rules[folder].matched(candidate.relative_to(folder).as_path(), is_dir || candidate != path)
            });
            verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
        };
        if !path.ancestors().any(|candidate| is_matched(&candidate)) {
            return Ok(false);
        }
        let Some(repository) = repository else { return Ok(true) };
        if !self.tracked.contains_key(&repository) {
            let tracked = git::TrackedPaths::read(self.contents, self.live, &repository.join(GIT))?;
            self.tracked.insert(repository.clone(), tracked);
        }
        Ok(!self.tracked[&repository].contains(&path.relative_to(&repository)))
    }

    fn load_rules(&mut self, folder: &RelPath) -> Result<()> {
        if self.rules.contains_key(folder) {
            return Ok(());
        }
        let mut builder = GitignoreBuilder::new(".");
        for file in [folder.join(b".git/info/exclude"), folder.join(b".gitignore")] {
            let text =
                self.contents.live_text(&file, self.contents.forest.lookup(self.live, &file)?)?.unwrap_or_default();
            for line in text.to_str_lossy().trim_start_matches('\u{feff}').lines() {
                // Git passes over a pattern that it cannot read, too.
                let _ = builder.add_line(None, line);
            }
        }
        self.rules.insert(folder.clone(), builder.build().unwrap_or_else(|_| Gitignore::empty()));
        Ok(())
    }
}
