//! Gets files out of a snapshot without touching the workspace.

use std::path::Path;

use super::LockedWorkspace;
use super::catalog::Entry;
use crate::api::error::{Error, ErrorCode, Result, State};
use crate::progress::Phase;
use crate::store::Blob;
use crate::tree::{Forest, Node};

const MAX_READ_LEN: u64 = 1 << 30;

pub(super) fn find_file(session: &LockedWorkspace<'_>, entry: &Entry, path: &Path) -> Result<Blob> {
    let (path, id) = (session.place.relative(path)?, &entry.id);
    match Forest::dry(&session.catalog.store).lookup(entry.tree, &path)? {
        Some(Node::File(_, blob) | Node::Link(_, blob)) => Ok(blob),
        Some(Node::Dir(..)) => Err(ErrorCode::Invalid
            .error(format!("{path} is a folder in snapshot {id:?}; name a file, or export the snapshot"))),
        Some(Node::LeftOut(reason)) => Err(Error::LeftOut { snapshot: id.clone(), path, reason: reason.into() }),
        None => Err(Error::NotIn { path, state: State::Snapshot(id.clone()) }),
    }
}

pub(crate) fn read(session: &LockedWorkspace<'_>, entry: &Entry, path: &Path) -> Result<Vec<u8>> {
    let blob = find_file(session, entry, path)?;
    if blob.len > MAX_READ_LEN {
        return Err(ErrorCode::Refused
            .error(format!("{path:?} is larger than 1 GiB; use `ws-ckpt show`, or export the snapshot")));
    }
    session
        .catalog
        .store
        .read_blob(blob)
        .map_err(|error| error.within(format!("cannot read {path:?} from snapshot {:?}", entry.id)))
}

pub(super) fn export(session: &LockedWorkspace<'_>, entry: &Entry, destination: &Path) -> Result<()> {
    session.place.progress.begin(Phase::Restoring, 0);
    crate::restore::export(
        &Forest::uncached(&session.catalog.store),
        entry.tree,
        destination,
        session.pool,
        &session.place.progress,
    )
}
