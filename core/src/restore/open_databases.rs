//! Puts a SQLite database back while a program has it open, so that the program sees the old rows and can go on.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use super::build::Builder;
use super::flush::Flush;
use super::remove::remove_built;
use super::times::Times;
use crate::api::Options;
use crate::api::Reason;
use crate::api::error::{Context, Result};
use crate::diff::Contents;
use crate::path::RelPath;
use crate::scan::{Site, open_below};
use crate::sqlite::{self, Writing};
use crate::store::Blob;
use crate::sys::{is_open_in_this_process, open_file};
use crate::tree::{Forest, Meta, Node};
use crate::workspace::LockedWorkspace;

/// A database to put back through SQLite.
pub(super) struct OpenDatabase {
    pub path: RelPath,
    /// As the safety snapshot has it.
    pub saved: Node,
    pub wanted: Node,
}

/// Whether SQLite may be let loose on this database.
pub(super) fn may_write(options: &Options, database: &Path) -> bool {
    // Hosts keep agents' workspaces inside their state folders. All else there is the host's own.
    let is_hosts = |state_dir: &Path| {
        let first = state_dir
            .canonicalize()
            .ok()
            .and_then(|dir| Some(database.strip_prefix(dir).ok()?.iter().next()?.to_owned()));
        first
            .is_some_and(|name| !["workspace", "sandboxes"].iter().any(|ours| name.to_string_lossy().starts_with(ours)))
    };
    // One build of SQLite shares a file's descriptors among its connections, and ours are in another table.
    let shares_sqlite = || {
        !options.has_own_sqlite
            && database.metadata().is_ok_and(|file| is_open_in_this_process((file.dev(), file.ino())))
    };
    !options.home.host_state_dirs.iter().any(|dir| is_hosts(dir)) && !shares_sqlite()
}

/// Returns why the database was left as it is, if it was.
///
/// If the program has committed since the safety snapshot, `on_newer` gets that state, which is then in the store's
/// batch, while nobody can commit again. It says whether to go on.
pub(super) fn put_back<'a>(
    session: &mut LockedWorkspace<'a>,
    site: &Site<'_>,
    database: &OpenDatabase,
    staged_name: &str,
    on_newer: impl FnOnce(&mut LockedWorkspace<'a>, Blob) -> Result<bool>,
) -> Result<Option<Reason>> {
    let OpenDatabase { path, saved, wanted } = database;
    let (folder, name) = path.split();
    let opened = open_below(site.root.as_fd(), &folder).and_then(|dir| Ok((open_file(dir.as_fd(), name)?, dir)));
    let Ok((file, dir)) = opened else { return Ok(Some(Reason::Changed)) };
    // It stays open until SQLite is done, since closing it would drop SQLite's locks.
    let file = File::from(file);
    let (forest, flush) = (Forest::new(&session.catalog.store), Flush::new(1));
    let builder = Builder {
        forest: &forest,
        pool: site.pool,
        progress: site.progress,
        flush: &flush,
        parallel: false,
        times: &Times::fresh(),
    };
    let readable = wanted.meta().map_or(*wanted, |meta| wanted.with_meta(Meta { mode: 0o600, ..meta }));
    let built = builder.build(dir.as_fd(), staged_name.as_bytes(), path, readable, None);
    let mut obstacle = Reason::DatabaseInUse;
    let last_look = || {
        let image =
            sqlite::read_image(dir.as_fd(), name, &file, Writing::Nobody, &session.catalog.store, site.progress)?;
        let blob = image.context(|| format!("read {path}"))?.blob;
        if Some(blob) == saved.content() || on_newer(session, blob)? {
            return Ok(true);
        }
        obstacle = Reason::InUse;
        Ok(false)
    };
    let (full_path, image) = (site.path.join(path.as_path()), site.path.join(folder.as_path()).join(staged_name));
    let copied = built.and_then(|()| sqlite::copy_into(&full_path, &image, last_look));
    remove_built(dir.as_fd(), staged_name.as_bytes());
    if !copied? {
        return Ok(Some(obstacle));
    }
    if let Some(meta) = wanted.meta().filter(|meta| Some(*meta) != saved.meta()) {
        let _ = std::os::unix::fs::fchown(&file, Some(meta.uid), Some(meta.gid));
        file.set_permissions(std::fs::Permissions::from_mode(meta.mode)).context(|| format!("write {path}"))?;
    }
    Ok(None)
}

/// Whether both sides of a change are SQLite databases, and whether they have the same pages.
pub(super) enum Comparison {
    NotDatabases,
    Same,
    Different,
}

pub(super) fn compare(
    contents: &Contents<'_>,
    path: &RelPath,
    live: Option<Node>,
    wanted: Option<Node>,
) -> Result<Comparison> {
    let Some((now, then)) = contents.live(path, live).zip(contents.stored(wanted)) else {
        return Ok(Comparison::NotDatabases);
    };
    Ok(if !(now.is_database()? && then.is_database()?) {
        Comparison::NotDatabases
    } else if live.and_then(Node::meta) == wanted.and_then(Node::meta) && now.is_same_database(&then)? {
        Comparison::Same
    } else {
        Comparison::Different
    })
}
