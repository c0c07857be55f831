//! Keeps a database together with its log and journal, where a tree holds them as files of their own.
//!
//! Trees have such files for a database that we cannot read, such as an encrypted one, and in snapshots of version
//! 0.1.0. The old database under a newer log would be ruined.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use itertools::Itertools;

use crate::api::error::{Context, Result};
use crate::diff::Contents;
use crate::path::RelPath;
use crate::progress::Progress;
use crate::sqlite::{self, SIDE_SUFFIXES, Writing};
use crate::store::Blob;
use crate::tree::{Delta, Edits, Forest, Node, Selection, differences};

const MIN_PAGE_LEN: u64 = 512;

fn side_files(database: &RelPath) -> [RelPath; 3] {
    SIDE_SUFFIXES.map(|suffix| database.with_suffix(suffix))
}

/// A database and the files that may belong to it. DuckDB's log is among them.
pub(super) fn parts_of(database: &RelPath) -> Vec<RelPath> {
    [database.clone(), database.with_suffix(b".wal")].into_iter().chain(side_files(database)).collect()
}

pub(super) fn may_be_database(node: Option<Node>) -> bool {
    matches!(node, Some(Node::File(_, blob)) if blob.len % MIN_PAGE_LEN == 0)
}

fn has_pages(node: Option<Node>) -> bool {
    may_be_database(node) && bytes_of(node).is_some()
}

/// The database that `path` would be a side file of.
pub(super) fn owner_of(path: &RelPath) -> Option<RelPath> {
    sqlite::owner_of(path.as_bytes()).or(path.as_bytes().strip_suffix(b".wal")).map(RelPath::from)
}

/// The SQLite database in a snapshot's `tree` that `path` is a side file of.
pub(super) fn database_of_side_file(contents: &Contents<'_>, tree: Node, path: &RelPath) -> Result<Option<RelPath>> {
    let Some(database) = sqlite::owner_of(path.as_bytes()).map(RelPath::from) else { return Ok(None) };
    let content = contents.stored(contents.forest.lookup(tree, &database)?);
    Ok(content.map_or(Ok(false), |content| content.is_database())?.then_some(database))
}

/// `tree`, with each SQLite database that differs from `other` as one file, as a scan would see it today.
pub(super) fn fold_side_files(contents: &Contents<'_>, tree: Node, other: Node, scratch: &Path) -> Result<Node> {
    let (forest, mut databases) = (contents.forest, BTreeSet::new());
    for Delta { path, new, .. } in differences(forest, Some(other), tree, &Selection::All)? {
        if has_pages(new) || sqlite::owner_of(path.as_bytes()).is_some() {
            databases.insert(sqlite::owner_of(path.as_bytes()).map_or(path.clone(), RelPath::from));
        }
    }
    let mut edits = Edits::default();
    for database in databases {
        let sides: Vec<_> = side_files(&database).iter().map(|path| forest.lookup(tree, path)).try_collect()?;
        if sides.iter().flatten().any(|node| node.is_file())
            && let Some(node @ Node::File(meta, _)) = forest.lookup(tree, &database)?
            && contents.stored(Some(node)).map_or(Ok(false), |content| content.is_database())?
        {
            edits.set(&database, Some(Node::File(meta, image_of(contents, node, &sides, scratch)?)));
            side_files(&database).iter().for_each(|path| edits.set(path, None));
        }
    }
    edits.apply(forest, tree, Some(tree))
}

/// Lays a stored database and its side files out in a temporary folder, and reads them as one.
fn image_of(contents: &Contents<'_>, database: Node, sides: &[Option<Node>], scratch: &Path) -> Result<Blob> {
    let doing = || format!("join a database and its log in {}", scratch.display());
    let folder = tempfile::tempdir_in(scratch).context(doing)?;
    let name = RelPath::from("database");
    for (path, node) in [name.clone()].into_iter().chain(side_files(&name)).zip([Some(database)].iter().chain(sides)) {
        if let Some(Node::File(_, blob)) = *node {
            let file = File::create(folder.path().join(path.as_path())).context(doing)?;
            file.set_len(blob.len).context(doing)?;
            contents.forest.store.stream(blob, |offset, bytes| file.write_all_at(bytes, offset).context(doing))?;
        }
    }
    let dir = File::open(folder.path()).context(doing)?;
    let file = File::open(folder.path().join(name.as_path())).context(doing)?;
    let image = sqlite::read_image(
        dir.as_fd(),
        name.as_bytes(),
        &file,
        Writing::Nobody,
        contents.sink(),
        &Progress::default(),
    )?;
    Ok(image.context(doing)?.blob)
}

/// What a file holds, if anything. To SQLite an empty log is none.
fn bytes_of(node: Option<Node>) -> Option<Blob> {
    node?.content().filter(|blob| blob.len > 0)
}

/// The database, in any of `trees`, that `path` is or belongs to.
fn database_at(forest: &Forest<'_>, trees: &[Node], path: &RelPath) -> Result<Option<RelPath>> {
    for (database, tree) in owner_of(path).into_iter().chain([path.clone()]).cartesian_product(trees) {
        if has_pages(forest.lookup(*tree, &database)?) {
            return Ok(Some(database));
        }
    }
    Ok(None)
}

/// `paths`, and the other parts of each database among them.
pub(super) fn with_side_files(forest: &Forest<'_>, trees: &[Node], paths: &[RelPath]) -> Result<Vec<RelPath>> {
    let mut all = paths.to_vec();
    for path in paths {
        if let Some(database) = database_at(forest, trees, path)? {
            all.extend(parts_of(&database));
        }
    }
    Ok(all)
}

/// The databases that changed from `before` to `after`, and of which `reversed` has a file or a log from a later time.
pub(super) fn mixed_databases(forest: &Forest<'_>, before: Node, after: Node, reversed: Node) -> Result<Vec<RelPath>> {
    let mut mixed = Vec::new();
    if reversed == before {
        return Ok(mixed);
    }
    for Delta { path, old, new, .. } in differences(forest, Some(before), after, &Selection::All)? {
        if (has_pages(old) || has_pages(new) || owner_of(&path).is_some())
            && let Some(database) = database_at(forest, &[before, after], &path)?
        {
            let mut parts = parts_of(&database);
            parts.retain(|part| !part.as_bytes().ends_with(sqlite::SHM));
            // A file with no log beside it may be anything, and cannot be parted from one.
            let has_log = [before, after, reversed]
                .into_iter()
                .cartesian_product(&parts[1..])
                .any(|(tree, log)| forest.lookup(tree, log).is_ok_and(|log| log.is_some()));
            if has_log && differs(forest, &parts, before, after)? && differs(forest, &parts, before, reversed)? {
                mixed.push(database);
            }
        }
    }
    Ok(mixed)
}

/// A part that is left out does not count: it holds its whole database back.
fn differs(forest: &Forest<'_>, parts: &[RelPath], one: Node, other: Node) -> Result<bool> {
    for part in parts {
        let (one, other) = (forest.lookup(one, part)?, forest.lookup(other, part)?);
        if bytes_of(one) != bytes_of(other) && ![one, other].into_iter().flatten().any(Node::is_left_out) {
            return Ok(true);
        }
    }
    Ok(false)
}
