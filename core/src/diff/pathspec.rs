//! The paths that a diff is asked about: files, folders, or globs as git reads them.

use globset::{Candidate, GlobBuilder, GlobMatcher};

use crate::api::error::{Error, ErrorCode, Result, State};
use crate::path::RelPath;
use crate::tree::{Delta, Forest, Node, Selection};

pub(crate) struct Pathspec {
    /// `None` is everything.
    literal: Option<Vec<RelPath>>,
    globs: Vec<GlobMatcher>,
}

impl Pathspec {
    /// A path that either tree has is taken as written, even with a `*` or a `[` in it. Any other must be a glob that
    /// matches something in one of them, so that a misspelling never passes for "no differences".
    pub fn resolve(
        forest: &Forest<'_>,
        paths: Option<Vec<RelPath>>,
        sides: [(Option<Node>, State); 2],
    ) -> Result<Self> {
        let Some(paths) = paths else { return Ok(Self { literal: None, globs: Vec::new() }) };
        let [(old_tree, old), (new_tree, new)] = sides;
        let (mut literal, mut globs) = (Vec::new(), Vec::new());
        for path in paths {
            if forest.below(old_tree, &path)?.or(forest.below(new_tree, &path)?).is_some() {
                literal.push(path);
                continue;
            }
            match glob(&path)? {
                Some(glob) if has_match(forest, new_tree, &glob)? || has_match(forest, old_tree, &glob)? => {
                    globs.push(glob)
                }
                _ => return Err(Error::NoSuchPath { path, old, new }),
            }
        }
        Ok(Self { literal: Some(literal), globs })
    }

    /// The part of the trees that has to be compared.
    pub fn selection(&self) -> Selection {
        Selection::of(self.literal.as_deref().filter(|_| self.globs.is_empty()))
    }

    /// Drops what `selection` let through and no path or glob asks for.
    pub fn filter(&self, mut deltas: Vec<Delta>) -> Vec<Delta> {
        if !self.globs.is_empty() {
            let is_named = |path: &RelPath| self.literal.iter().flatten().any(|named| path.is_within(named));
            deltas.retain(|delta| is_named(&delta.path) || self.globs.iter().any(|glob| matches(glob, &delta.path)));
        }
        deltas
    }
}

fn glob(path: &RelPath) -> Result<Option<GlobMatcher>> {
    let Some(text) = path.as_path().to_str().filter(|text| text.contains(['*', '?', '[', '{'])) else {
        return Ok(None);
    };
    match GlobBuilder::new(text).build().and_then(|glob| globset::GlobSet::new([&glob]).map(|_| glob)) {
        Ok(glob) => Ok(Some(glob.compile_matcher())),
        Err(cause) => Err(ErrorCode::Invalid.error(format!("{path} is no path here, and no glob: {}", cause.kind()))),
    }
}

/// A `*` also matches slashes, and a glob that matches a folder takes all that is in it.
fn matches(glob: &GlobMatcher, path: &RelPath) -> bool {
    path.ancestors().any(|path| !path.is_root() && glob.is_match_candidate(&Candidate::new(path.as_path())))
}

fn has_match(forest: &Forest<'_>, tree: Option<Node>, glob: &GlobMatcher) -> Result<bool> {
    let mut waiting = vec![(RelPath::default(), tree)];
    while let Some((folder, node)) = waiting.pop() {
        for child in forest.listing_at(&folder, node)?.children()? {
            let path = folder.join(child.name);
            if glob.is_match(path.as_path()) {
                return Ok(true);
            }
            waiting.extend(child.node.is_dir().then_some((path, Some(child.node))));
        }
    }
    Ok(false)
}
