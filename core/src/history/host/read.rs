//! Reads events from a transcript in any of its forms.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::database::{Database, Window};
use super::packed::{Inflater, Unpacked, unpack};
use super::stamp::{Stamp, open_file};
use super::{Host, Source, lines};
use crate::api::error::{Context, ErrorCode, Result};
use crate::history::event::{Head, Scan};

/// How many unpacked archives are kept for the next page.
const KEPT_ARCHIVES: usize = 16;
/// How many stored bytes of rows are gathered before threads parse them.
const BATCH_BYTES: usize = 1 << 20;

/// How far a transcript has been read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::history) struct Bookmark {
    next: u64,
    /// A checksum of what lay just before.
    seam: u32,
}

pub(in crate::history) enum Transcript<'a> {
    Lines { plain: Rc<Unpacked>, name: String, finished: bool },
    Rows { database: &'a Database, window: &'a Window },
}

impl Source {
    /// Whether a file that ended at `now`, short of `before`, was caught while the host wrote it again in place, as
    /// 2026.7 does. If so, this has waited for the host to finish.
    pub fn was_being_rewritten(&self, before: Bookmark, now: Bookmark) -> Result<bool> {
        match self {
            Self::File { file, stamp } if now.next < before.next => {
                Ok(Stamp::once_regrown(&file.path, before.next)? != *stamp)
            }
            _ => Ok(false),
        }
    }
}

impl Host {
    /// `None` if its file has gone since it was found.
    pub fn open<'a>(&'a mut self, source: &'a Source) -> Result<Option<Transcript<'a>>> {
        let lines = |plain, name, finished| Ok(Some(Transcript::Lines { plain, name, finished }));
        let name = match source {
            Source::Rows { database, window } => {
                return Ok(Some(Transcript::Rows { database: self.database(database)?, window }));
            }
            Source::File { file, .. } => file.path.display().to_string(),
            Source::Archive { archive, .. } => archive.name.clone(),
        };
        if let Some((_, plain)) = self.unpacked.iter().find(|kept| kept.0 == *source) {
            return lines(plain.clone(), name, true);
        }
        let plain = match source {
            Source::Archive { database, archive } => unpack(self.database(database)?.archive(archive)?, archive.cold),
            _ => match open_file(name.as_ref())? {
                None => return Ok(None),
                Some(file) if name.ends_with(".zst") => unpack(file, false),
                Some(file) => {
                    return lines(Rc::new(Unpacked { file, broken: false }), name, source.archived_at().is_some());
                }
            },
        };
        let plain = Rc::new(plain.context(|| format!("unpack {name} into the temporary folder"))?);
        self.unpacked.truncate(KEPT_ARCHIVES - 1);
        self.unpacked.insert(0, (source.clone(), plain.clone()));
        lines(plain, name, true)
    }

    fn database(&self, path: &Path) -> Result<&Database> {
        self.databases.get(path).ok_or_else(|| ErrorCode::Busy.error(format!("{} has gone; try again", path.display())))
    }
}

impl Transcript<'_> {
    pub fn head(&self) -> Result<Head> {
        match self {
            Self::Lines { plain, name, .. } => plain
                .file
                .metadata()
                .and_then(|stat| lines::head(&plain.file, stat.len()))
                .context(|| format!("read {name}")),
            Self::Rows { database, window } => {
                let (mut head, mut inflater) = (Head::default(), Inflater::default());
                let first = window.span.map_or(0, |span| span.0);
                database.events(&window.session_id, first..=first.saturating_add(3), |_, stored| {
                    if head.root.is_none() {
                        head.read(inflater.event(stored));
                    }
                })?;
                Ok(head)
            }
        }
    }

    /// The events after `from`. `None` if what lay before it is no longer there.
    pub fn scan(&self, from: Bookmark) -> Result<Option<(Scan, Bookmark)>> {
        match self {
            Self::Lines { plain, name, finished } => {
                let read = || {
                    let size = plain.file.metadata()?.len();
                    if size < from.next || lines::seam(&plain.file, from.next)? != from.seam {
                        return Ok(None);
                    }
                    let (mut scan, next) = lines::scan(&plain.file, from.next..size, *finished)?;
                    scan.damaged += u64::from(plain.broken);
                    std::io::Result::Ok(Some((scan, Bookmark { next, seam: lines::seam(&plain.file, next)? })))
                };
                read().context(|| format!("read {name}"))
            }
            Self::Rows { database, window } => {
                let seam = |next: u64| {
                    let (mut sum, last) = (0, next as i64 - 1);
                    database
                        .events(&window.session_id, last..=last, |_, stored| sum = crc32fast::hash(stored))
                        .map(|()| sum)
                };
                if seam(from.next)? != from.seam {
                    return Ok(None);
                }
                let next = window.span.map_or(0, |span| span.1 as u64 + 1);
                Ok(Some((scan_rows(database, window, from.next as i64)?, Bookmark { next, seam: seam(next)? })))
            }
        }
    }

    /// Gives `take` the events at these places, which ascend, with their positions. Those that are gone are left out.
    pub fn fetch(&self, places: &[(u64, u32)], mut take: impl FnMut(usize, &[u8])) -> Result<()> {
        let (Some(&(first, _)), Some(&(last, last_len))) = (places.first(), places.last()) else { return Ok(()) };
        match self {
            Self::Lines { plain, name, .. } => {
                let mut bytes = vec![0; (last - first) as usize + last_len as usize];
                match plain.file.read_exact_at(&mut bytes, first) {
                    Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => return Ok(()),
                    outcome => outcome.context(|| format!("read {name}"))?,
                }
                for (position, &(at, len)) in places.iter().enumerate() {
                    take(position, &bytes[(at - first) as usize..][..len as usize]);
                }
                Ok(())
            }
            Self::Rows { database, window } => {
                let mut inflater = Inflater::default();
                database.events(&window.session_id, first as i64..=last as i64, |seq, stored| {
                    if let Ok(position) = places.binary_search_by_key(&(seq as u64), |place| place.0) {
                        take(position, inflater.event(stored));
                    }
                })
            }
        }
    }
}

/// Stored rows, end to end, each with its `seq` and where it ends.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    rows: Vec<(u64, usize)>,
}

impl Batch {
    fn scan(self) -> Scan {
        let (mut scan, mut inflater, mut start) = (Scan::new(), Inflater::default(), 0);
        for (seq, end) in self.rows {
            scan.add(inflater.event(&self.bytes[start..end]), seq);
            start = end;
        }
        scan
    }
}

/// One thread reads rows, while others decompress and parse those read before.
fn scan_rows(database: &Database, window: &Window, from: i64) -> Result<Scan> {
    std::thread::scope(|scope| {
        let (mut scan, mut batch, mut running) = (Scan::new(), Batch::default(), std::collections::VecDeque::new());
        let join = |thread: std::thread::ScopedJoinHandle<Scan>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        database.events(&window.session_id, from..=i64::MAX, |seq, stored| {
            batch.bytes.extend_from_slice(stored);
            batch.rows.push((seq as u64, batch.bytes.len()));
            if batch.bytes.len() >= BATCH_BYTES {
                if running.len() >= super::threads() {
                    running.pop_front().into_iter().for_each(|oldest| scan.append(join(oldest)));
                }
                let full = std::mem::take(&mut batch);
                running.push_back(scope.spawn(|| full.scan()));
            }
        })?;
        let last = batch.scan();
        running.into_iter().map(join).chain([last]).for_each(|later| scan.append(later));
        Ok(scan)
    })
}
