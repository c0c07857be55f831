//! Gets files out of a snapshot without touching the workspace.

use std::path::Path;

use super::Session;
use super::catalog::Entry;
use crate::error::{Error, ErrorCode, Result};
use crate::progress::Phase;
use crate::store::Blob;
use crate::tree::{Forest, Node};

const MAX_READ_LEN: u64 = 1 << 30;

impl Session<'_> {
    pub(super) fn find_file(&self, entry: &Entry, path: &Path) -> Result<Blob> {
        let (path, id) = (self.place.relative(path)?, &entry.id);
        match Forest::dry(self.store).lookup(entry.tree, &path)? {
            Some(Node::File(_, blob) | Node::Link(_, blob)) => Ok(blob),
            Some(Node::Dir(..)) => Err(ErrorCode::Invalid
                .error(format!("{path} is a folder in snapshot {id:?}; name a file, or export the snapshot"))),
            Some(Node::LeftOut(reason)) => Err(Error::LeftOut { snapshot: id.clone(), path, reason: reason.into() }),
            None => Err(ErrorCode::NotFound.error(format!("snapshot {id:?} has no {path}; a diff shows what it has"))),
        }
    }

    pub(crate) fn read(&self, entry: &Entry, path: &Path) -> Result<Vec<u8>> {
        let blob = self.find_file(entry, path)?;
        if blob.len > MAX_READ_LEN {
            return Err(ErrorCode::Refused
                .error(format!("{path:?} is larger than 1 GiB; use `ws-ckpt show`, or export the snapshot")));
        }
        self.store
            .read_blob(blob)
            .map_err(|error| error.within(format!("cannot read {path:?} from snapshot {:?}", entry.id)))
    }

    pub(super) fn export(&self, entry: &Entry, destination: &Path) -> Result<()> {
        self.place.progress.begin(Phase::Restoring, 0);
        crate::restore::export(&Forest::uncached(self.store), entry.tree, destination, self.pool, &self.place.progress)
    }
}
