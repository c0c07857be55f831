//! Chooses the modification time of each restored file, so that build tools do what the sources say.
//!
//! A source gets the present time, which makes whatever was built from another version out of date. But a built file
//! with the present time would pass for up to date, though it may have been stale when it was saved. Snapshots hold no
//! times to tell, so a file that `make` builds gets a time older than any source, and is built again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::Mutex;

use super::git;
use crate::api::error::Result;
use crate::diff::Contents;
use crate::path::RelPath;
use crate::scan::{SECOND, now};
use crate::store::Blob;
use crate::tree::{Forest, Node};

/// 2 January 1980, which FAT and zip can still hold.
const LONG_AGO: i64 = 315_619_200 * SECOND;
/// In the order in which `make` looks for them.
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

pub(super) struct Times<'a> {
    /// One time for every source, so that build tools see no order among them.
    now: i64,
    wanted: Option<(&'a Forest<'a>, Node)>,
    /// For each folder that was asked about, the makefiles in it and above it.
    makefiles: Mutex<HashMap<RelPath, Vec<Arc<Makefile>>>>,
}

/// Whether a file that begins with these bytes is an ELF, Mach-O, Java or WebAssembly file, or an archive of objects.
pub(super) fn is_compiled_code(start: &[u8]) -> bool {
    let magics: [&[u8]; 5] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm", b"!<arch>\n"];
    magics.iter().any(|magic| start.starts_with(magic))
}

impl<'a> Times<'a> {
    /// The present time for every file.
    pub fn fresh() -> Self {
        Self { now: now(), wanted: None, makefiles: Mutex::default() }
    }

    pub fn for_tree(forest: &'a Forest<'a>, wanted: Node) -> Self {
        Self { wanted: Some((forest, wanted)), ..Self::fresh() }
    }

    /// In nanoseconds since 1970.
    pub fn of(&self, path: &RelPath, blob: Blob, is_compiled: bool) -> Result<i64> {
        let Some((forest, wanted)) = self.wanted else { return Ok(self.now) };
        if git::is_inside_repository(path) {
            let time =
                if path.name() == b"index" { git::time_for_index(forest, blob, self.now / SECOND)? } else { None };
            return Ok(time.map_or(self.now, |seconds| (i64::from(seconds) * SECOND).clamp(LONG_AGO, self.now)));
        }
        for makefile in self.makefiles(forest, wanted, &path.split().0)? {
            if is_compiled || makefile.builds(forest, wanted, path)? {
                return Ok(LONG_AGO);
            }
        }
        Ok(self.now)
    }

    fn makefiles(&self, forest: &Forest<'_>, wanted: Node, folder: &RelPath) -> Result<Vec<Arc<Makefile>>> {
        if let Some(known) = self.makefiles.lock().get(folder) {
            return Ok(known.clone());
        }
        let mut all = if folder.is_root() { Vec::new() } else { self.makefiles(forest, wanted, &folder.split().0)? };
        let node = forest.lookup(wanted, folder)?;
        for name in MAKEFILES {
            if let Some(file) = forest.below(node, name)? {
                // A makefile that is damaged in the store is no reason to stop the restore of other files.
                let text = Contents::new(forest, None).stored_text(Some(file)).ok().flatten().unwrap_or_default();
                all.push(Arc::new(Makefile::parse(folder, &text.to_str_lossy())));
                break;
            }
        }
        self.makefiles.lock().insert(folder.clone(), all.clone());
        Ok(all)
    }
}

/// The files that a makefile builds from others, as far as its text says without running it.
#[derive(Default)]
struct Makefile {
    targets: HashSet<RelPath>,
    /// Each pattern rule's target and first prerequisite, split at the `%`.
    patterns: Vec<[(String, String); 2]>,
    folder: RelPath,
}

impl Makefile {
    fn parse(folder: &RelPath, text: &str) -> Self {
        let (mut makefile, mut variables) = (Self { folder: folder.clone(), ..Self::default() }, HashMap::new());
        let text = text.replace("\\\r\n", " ").replace("\\\n", " ");
        let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('\t'));
        for line in lines.filter_map(|line| line.split(['#', ';']).next()) {
            if let Some((name, value)) = line.split_once('=') {
                variables.insert(name.trim_end_matches([':', '?', ' ', '\t']).trim(), value.trim());
            } else if line.contains(':')
                && let Some((targets, prerequisites)) = expand(line, &variables, 4).split_once(':')
                && let Some(first) =
                    prerequisites.trim_start_matches(':').split_whitespace().next().filter(|first| *first != "|")
            {
                targets.split_whitespace().for_each(|target| makefile.add_rule(target.trim_start_matches("./"), first));
            }
        }
        makefile
    }

    fn add_rule(&mut self, target: &str, prerequisite: &str) {
        let halves = |pattern: &str| pattern.split_once('%').map(|(start, end)| (start.to_owned(), end.to_owned()));
        match (halves(target), halves(prerequisite)) {
            (Some(target), Some(prerequisite)) => self.patterns.push([target, prerequisite]),
            // A rule for a file such as `.env` copies a template once, and running it again would overwrite settings.
            (None, _) if !RelPath::from(target).name().starts_with(b".") => {
                self.targets.insert(self.folder.join(target.as_bytes()));
            }
            _ => {}
        }
    }

    fn builds(&self, forest: &Forest<'_>, tree: Node, path: &RelPath) -> Result<bool> {
        if self.targets.contains(path) {
            return Ok(true);
        }
        let relative = if self.patterns.is_empty() { return Ok(false) } else { path.relative_to(&self.folder) };
        for [(start, end), (source_start, source_end)] in &self.patterns {
            if let Some(stem) =
                relative.as_bytes().strip_prefix(start.as_bytes()).and_then(|rest| rest.strip_suffix(end.as_bytes()))
            {
                let source = self.folder.join(&[source_start.as_bytes(), stem, source_end.as_bytes()].concat());
                if source != *path && forest.lookup(tree, &source)?.is_some() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Replaces each `$(NAME)` that has a value, up to `depth` levels deep. Any other stays, and so matches no file.
fn expand(text: &str, variables: &HashMap<&str, &str>, depth: usize) -> String {
    const MAX_LEN: usize = 64 << 10;
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let reference = part.strip_prefix(['(', '{']).and_then(|rest| rest.split_once([')', '}']));
        match reference.and_then(|(name, rest)| Some((variables.get(name)?, rest))) {
            Some((value, rest)) if depth > 0 && expanded.len() < MAX_LEN => {
                expanded += &(expand(value, variables, depth - 1) + rest)
            }
            _ => expanded += &format!("${part}"),
        }
    }
    expanded
}
