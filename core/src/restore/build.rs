//! Creates files, links and whole folders from the store, under names that nothing has yet.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, RawMode, Stat, Timespec, Timestamps, Uid};

use super::flush::Flush;
use super::remove::remove_built;
use super::times::{Times, is_compiled_code};
use crate::api::error::{Context, Error, ErrorCode, Result};
use crate::path::RelPath;
use crate::progress::Progress;
use crate::scan::{SECOND, Stamp};
use crate::store::Blob;
use crate::sys::{Pool, identity, list_names, open_dir, open_file};
use crate::tree::{Forest, Meta, Node};

/// Blocks of zeros this long are left as holes in large files.
const HOLE_LEN: usize = 64 << 10;

pub(super) struct Builder<'a> {
    pub forest: &'a Forest<'a>,
    pub pool: &'a Pool,
    pub progress: &'a Progress,
    pub flush: &'a Flush,
    pub parallel: bool,
    pub times: &'a Times<'a>,
}

pub(super) fn write_error(path: &RelPath, cause: impl Into<io::Error>) -> Error {
    Error::io(format_args!("write {path}"), cause)
}

impl Builder<'_> {
    /// `replaces` is the name of the file that this one will take the place of.
    pub fn build(
        &self,
        dir: BorrowedFd<'_>,
        name: &[u8],
        path: &RelPath,
        node: Node,
        replaces: Option<&[u8]>,
    ) -> Result<()> {
        self.progress.step();
        self.progress.advance(0)?;
        let failed = |errno| write_error(path, errno);
        match node {
            Node::File(meta, blob) => self.build_file(dir, name, path, meta, blob, replaces),
            Node::Link(meta, blob) => {
                let target =
                    if blob.chunked { return Err(crate::store::damaged()) } else { self.forest.store.get(blob.id)? };
                fs::symlinkat(target, dir, name).map_err(failed)?;
                let _ = fs::chownat(
                    dir,
                    name,
                    Some(Uid::from_raw_unchecked(meta.uid)),
                    Some(Gid::from_raw_unchecked(meta.gid)),
                    AtFlags::SYMLINK_NOFOLLOW,
                );
                Ok(())
            }
            Node::Dir(meta, _) => {
                fs::mkdirat(dir, name, Mode::RWXU).map_err(failed)?;
                let made = open_dir(dir, name).map_err(failed)?;
                self.fill(made.as_fd(), path, node)?;
                self.finish(made, meta).map_err(|cause| write_error(path, cause))
            }
            Node::LeftOut(_) => Ok(()),
        }
    }

    fn fill(&self, dir: BorrowedFd<'_>, path: &RelPath, node: Node) -> Result<()> {
        let listing = self.forest.listing_at(path, Some(node))?;
        // Threads that create files in one folder only wait for each other.
        let (mut folders, files): (Vec<_>, Vec<_>) =
            listing.children()?.into_iter().partition(|child| child.node.is_dir());
        let build =
            |child: &crate::tree::Child<'_>| self.build(dir, child.name, &path.join(child.name), child.node, None);
        let mut shares: Vec<_> = files.chunks(256).chain(folders.chunks_mut(1).map(|folder| &*folder)).collect();
        self.pool.each_uneven(&mut shares, self.parallel, |share| share.iter().try_for_each(build))
    }

    fn build_file(
        &self,
        dir: BorrowedFd<'_>,
        name: &[u8],
        path: &RelPath,
        meta: Meta,
        blob: Blob,
        replaces: Option<&[u8]>,
    ) -> Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file =
            fs::openat(dir, name, flags, mode(meta.mode & 0o755 | 0o200)).map_err(|errno| write_error(path, errno))?;
        let file = File::from(file);
        let mut is_compiled = false;
        self.forest.store.stream(blob, |offset, bytes| {
            is_compiled |= offset == 0 && is_compiled_code(bytes);
            self.progress.advance(bytes.len() as u64)?;
            let written =
                if blob.chunked { write_sparse(&file, bytes, offset) } else { file.write_all_at(bytes, offset) };
            written.map_err(|cause| write_error(path, cause))
        })?;
        let mut mtime = self.times.of(path, blob, is_compiled)?;
        if let Some(old) = replaces.and_then(|name| open_file(dir, name).ok()) {
            copy_attributes(old.as_fd(), file.as_fd());
            // Python trusts its bytecode while the size and the whole seconds are the same.
            let same = |old: Stamp| {
                path.as_bytes().ends_with(b".py") && old.len == blob.len && old.mtime / SECOND == mtime / SECOND
            };
            if fs::fstat(old).is_ok_and(|stat| same(Stamp::of(&stat))) {
                mtime += SECOND - mtime % SECOND;
            }
        }
        let time = Timespec { tv_sec: mtime / SECOND, tv_nsec: (mtime % SECOND) as _ };
        let sized = if blob.chunked { file.set_len(blob.len) } else { Ok(()) };
        sized
            .and_then(|()| Ok(fs::futimens(&file, &Timestamps { last_access: time, last_modification: time })?))
            .and_then(|()| self.finish(file.into(), meta))
            .map_err(|cause| write_error(path, cause))
    }

    /// Sets the owner and the mode, and hands the descriptor over to be synced.
    pub fn finish(&self, file: OwnedFd, meta: Meta) -> io::Result<()> {
        let stat = fs::fstat(&file)?;
        set_meta(file.as_fd(), &stat, meta)?;
        self.flush.add(file, identity(&stat).0)
    }
}

pub(super) fn mode(bits: u32) -> Mode {
    Mode::from_raw_mode(bits as RawMode)
}

/// The owner is restored where that is permitted. Where it is not, nothing may run with our rights in its place.
fn set_meta(file: BorrowedFd<'_>, stat: &Stat, wanted: Meta) -> rustix::io::Result<()> {
    let (now, mut bits) = (Stamp::of(stat).meta(), wanted.mode);
    if (now.uid, now.gid) != (wanted.uid, wanted.gid) {
        let (uid, gid) = (Some(Uid::from_raw_unchecked(wanted.uid)), Some(Gid::from_raw_unchecked(wanted.gid)));
        if fs::fchown(file, uid, gid).is_err() {
            let _ = fs::fchown(file, None, gid);
            bits &= if Stamp::of(stat).kind().is_dir() { !0 } else { !0o6000 };
        }
    }
    if now == wanted { Ok(()) } else { fs::fchmod(file, mode(bits)) }
}

fn write_sparse(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let blocks = bytes.chunks(HOLE_LEN).zip((offset..).step_by(HOLE_LEN));
    blocks.filter(|(block, _)| !crate::store::is_zeros(block)).try_for_each(|(block, at)| file.write_all_at(block, at))
}

/// Snapshots hold no extended attributes, so a rename would lose the old file's, its ACL among them.
fn copy_attributes(from: BorrowedFd<'_>, to: BorrowedFd<'_>) {
    // The folder's default ACL may have given the new file one that the old did not have.
    let _ = fs::fremovexattr(to, "system.posix_acl_access");
    let mut names = vec![0; fs::flistxattr_query(from).unwrap_or(0)];
    let len = if names.is_empty() { 0 } else { fs::flistxattr(from, &mut names[..]).unwrap_or(0) };
    // Capabilities were granted to the old bytes.
    for name in names[..len].split(|&byte| byte == 0).filter(|name| !matches!(*name, b"" | b"security.capability")) {
        let mut value = vec![0; fs::fgetxattr_query(from, name).unwrap_or(0)];
        if let Ok(len) = fs::fgetxattr(from, name, &mut value[..]) {
            let _ = fs::fsetxattr(to, name, &value[..len], fs::XattrFlags::empty());
        }
    }
}

/// Writes `root` into a new or empty folder. If that fails, what was written is removed.
pub(crate) fn export(
    forest: &Forest<'_>,
    root: Node,
    destination: &Path,
    pool: &Pool,
    progress: &Progress,
) -> Result<()> {
    let creating = || format!("export to {}", destination.display());
    let is_new = !destination.exists();
    let occupied = || {
        ErrorCode::Exists
            .error(format!("{} is not an empty folder; export to a new or empty one", destination.display()))
    };
    if !is_new && !destination.is_dir() {
        return Err(occupied());
    }
    std::fs::create_dir_all(destination).context(creating)?;
    let dir = OwnedFd::from(File::open(destination).context(creating)?);
    if !list_names(dir.as_fd()).context(creating)?.is_empty() {
        return Err(occupied());
    }
    let flush = Flush::new(usize::MAX);
    let builder = Builder { forest, pool, progress, flush: &flush, parallel: true, times: &Times::fresh() };
    let meta = if is_new { root.meta() } else { fs::fstat(&dir).ok().map(|stat| Stamp::of(&stat).meta()) };
    let written = flush.overlap(|| builder.fill(dir.as_fd(), &RelPath::default(), root)).and_then(|()| {
        let finished = meta.map_or(Ok(()), |meta| builder.finish(dir.try_clone()?, meta));
        finished.and_then(|()| flush.wait()).context(creating)
    });
    written.inspect_err(|_| {
        if let Ok(listing) = forest.listing(Some(root)) {
            listing.children().unwrap_or_default().iter().for_each(|child| remove_built(dir.as_fd(), child.name));
        }
        if is_new {
            let _ = std::fs::remove_dir(destination);
        }
    })
}
