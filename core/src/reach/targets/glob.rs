//! Matches glob patterns against the file system, at a bounded cost.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

/// A pattern with more matches than this is given up.
const MAX_MATCHES: usize = 1_000;
/// How many names all patterns of one command may read.
const MAX_NAMES: usize = 100_000;

pub(super) struct Globber {
    names_left: usize,
}

/// Whether a wildcard matches a leading dot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dotfiles {
    Skip,
    Match,
}

pub(super) fn escape(text: &str) -> String {
    text.chars().flat_map(|c| "*?[]\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// The text of a pattern that has no wildcard.
fn literal(pattern: &str) -> Option<String> {
    let (mut text, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        match c {
            '*' | '?' | '[' => return None,
            '\\' => text.extend(chars.next()),
            _ => text.push(c),
        }
    }
    Some(text)
}

pub(super) fn matcher(pattern: &str, ignores_case: bool) -> Option<GlobMatcher> {
    // To the shell, braces that are still there are plain text.
    let pattern = pattern.replace('{', "[{]").replace('}', "[}]").replace("**", "*");
    let glob = GlobBuilder::new(&pattern).backslash_escape(true).case_insensitive(ignores_case).build();
    glob.ok().map(|glob| glob.compile_matcher())
}

/// The folder in which all matches of a pattern lie.
pub(super) fn fixed_folder(pattern: &str) -> String {
    let fixed: Vec<String> = pattern.split('/').map_while(literal).collect();
    if fixed.is_empty() { ".".to_owned() } else { fixed.join("/") + "/" }
}

impl Globber {
    pub fn new() -> Self {
        Self { names_left: MAX_NAMES }
    }

    /// The names in a folder, in order. `None` if there are too many, or one is not UTF-8.
    pub fn names(&mut self, folder: &Path) -> Option<Vec<(String, std::fs::FileType)>> {
        let mut names = Vec::new();
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            self.names_left = self.names_left.checked_sub(1)?;
            names.push((entry.file_name().into_string().ok()?, entry.file_type().ok()?));
        }
        names.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        Some(names)
    }

    /// The paths that match, spelled as the pattern spells them. `None` if that cannot be told promptly.
    pub fn matches(&mut self, pattern: &str, directory: &Path, dotfiles: Dotfiles) -> Option<Vec<String>> {
        let mut found = vec![String::new()];
        for (index, part) in pattern.split('/').enumerate() {
            found.iter_mut().filter(|_| index > 0).for_each(|path| path.push('/'));
            if let Some(name) = literal(part) {
                found.iter_mut().for_each(|path| path.push_str(&name));
                continue;
            }
            let (matcher, shows_dotfiles) =
                (matcher(part, false)?, dotfiles == Dotfiles::Match || part.starts_with('.'));
            for folder in std::mem::take(&mut found) {
                let names = self.names(&directory.join(&folder))?.into_iter().map(|(name, _)| name);
                let names = names.filter(|name| (shows_dotfiles || !name.starts_with('.')) && matcher.is_match(name));
                found.extend(names.map(|name| format!("{folder}{name}")));
                if found.len() > MAX_MATCHES {
                    return None;
                }
            }
        }
        found.retain(|path| directory.join(path).symlink_metadata().is_ok());
        Some(found)
    }

    /// The paths below `root`, down to `depth`, whose names match. No link is followed.
    pub fn search(&mut self, root: &str, directory: &Path, name: &GlobMatcher, depth: usize) -> Option<Vec<String>> {
        let (mut found, mut pending) = (Vec::new(), vec![(root.trim_end_matches('/').to_owned(), depth)]);
        while let Some((folder, depth @ 1..)) = pending.pop() {
            for (child, kind) in self.names(&directory.join(format!("{folder}/")))? {
                let path = format!("{folder}/{child}");
                pending.extend((kind.is_dir() && depth > 1).then(|| (path.clone(), depth - 1)));
                found.extend(name.is_match(child).then_some(path));
            }
        }
        (found.len() <= MAX_MATCHES).then_some(found)
    }
}
