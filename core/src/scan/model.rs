//! The workspace as last seen. It says what each file held, and nothing about what the store has.

use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
use crate::path::RelPath;
use crate::store::Blob;
use crate::sys::FileSystem;
use crate::tree::{Node, Omission, Omitted, ends_page, pages};

pub(super) struct Dir {
    pub stamp: Stamp,
    pub file_system: FileSystem,
    /// In name order.
    pub entries: Vec<Entry>,
    /// Whether `entries` are all the names that the folder has for as long as its stamp is `stamp`.
    pub listed: bool,
    /// `None` once anything in or below this folder has changed.
    pub listing: Option<Blob>,
    /// As last captured. Those whose entries are untouched still hold.
    pub pages: Vec<Page>,
    /// The watcher's generation in which this folder got its watch.
    pub watched: u64,
    /// Whether the stat cache has this folder as it is now.
    pub cached: bool,
    pub totals: Totals,
}

/// What lies in and below a folder.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub paths: u64,
    /// Of the files that have been read.
    pub bytes: u64,
    pub unread_files: u64,
    pub unread_bytes: u64,
    pub left_out: bool,
    pub too_large: bool,
    /// How many paths can change with no event.
    pub polled: u64,
    pub uncached: bool,
}

pub(super) struct Entry {
    pub name: Box<[u8]>,
    pub state: State,
    pub ends_page: bool,
    /// Whether it may differ from what its page says.
    pub touched: bool,
}

pub(super) struct Page {
    pub first: Box<[u8]>,
    pub last: Box<[u8]>,
    pub count: usize,
    pub blob: Blob,
}

pub(super) enum State {
    /// A name that has not been looked at, or that has gone.
    Absent,
    Leaf(Leaf),
    Dir(Box<Dir>),
    LeftOut(Omission),
}

/// A file or a symlink.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Leaf {
    pub stamp: Stamp,
    pub content: Content,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    /// `weight` leaves out a sparse file's holes.
    Unread { weight: u64 },
    /// `racy`: the stamp does not vouch for these bytes.
    Known { blob: Blob, racy: bool, nature: Nature },
    /// It did not fit when the store had this much room.
    TooLarge { room: u64, weight: u64 },
}

/// Whether a file can change with no event, and with no trace in its own stamp.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Nature {
    Plain,
    /// It may be mapped into a program's memory.
    OpenForWriting,
    /// A SQLite database, whose commits may go to side files that the model does not hold.
    Database {
        side_files: u32,
    },
}

impl Entry {
    pub fn new(name: Box<[u8]>, state: State) -> Self {
        Self { ends_page: ends_page(&name), name, state, touched: true }
    }
}

impl Page {
    /// `blob` holds these entries as they are now.
    pub fn of(entries: &mut [Entry], blob: Blob) -> Self {
        entries.iter_mut().for_each(|entry| entry.touched = false);
        let (first, last) = (entries[0].name.clone(), entries[entries.len() - 1].name.clone());
        Self { first, last, count: entries.len(), blob }
    }

    /// A new entry is touched, so with the same ends and count none can have come or gone.
    pub fn describes(&self, entries: &[Entry]) -> bool {
        entries.len() == self.count
            && entries.iter().all(|entry| !entry.touched)
            && (&self.first, &self.last) == (&entries[0].name, &entries[self.count - 1].name)
    }
}

impl Leaf {
    pub fn node(&self) -> Node {
        match self.content {
            Content::Known { blob, .. } if self.stamp.kind().is_symlink() => Node::Link(self.stamp.meta(), blob),
            Content::Known { blob, .. } => Node::File(self.stamp.meta(), blob),
            Content::TooLarge { .. } => Node::LeftOut(Omission::TooLarge),
            Content::Unread { .. } => Node::LeftOut(Omission::Unreadable),
        }
    }
}

impl State {
    /// `None` for a folder that has changed since it was captured.
    pub fn node(&self) -> Option<Node> {
        match self {
            Self::Absent => None,
            Self::Leaf(leaf) => Some(leaf.node()),
            Self::Dir(dir) => dir.node(),
            Self::LeftOut(reason) => Some(Node::LeftOut(*reason)),
        }
    }

    /// A write through a mapping or another hard link gives no event here, and a cache folder has no watch.
    pub fn polled(&self) -> u64 {
        match self {
            Self::Leaf(Leaf { content: Content::Known { nature, .. }, .. }) if *nature != Nature::Plain => 1,
            Self::Leaf(leaf) => (leaf.stamp.links > 1).into(),
            Self::Dir(dir) => dir.totals.polled,
            Self::LeftOut(reason) => (*reason == Omission::Cache).into(),
            Self::Absent => 1,
        }
    }
}

impl Dir {
    pub fn new() -> Box<Self> {
        let (stamp, entries, totals) = Default::default();
        let file_system = FileSystem::Other;
        Box::new(Self {
            stamp,
            file_system,
            entries,
            listed: false,
            listing: None,
            pages: Vec::new(),
            watched: 0,
            cached: false,
            totals,
        })
    }

    pub fn node(&self) -> Option<Node> {
        self.listing.map(|blob| Node::Dir(self.stamp.meta(), blob))
    }

    pub fn position(&self, name: &[u8]) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| (*entry.name).cmp(name))
    }

    /// The blob of each page, if there are several and they all still hold. Else none.
    pub fn page_blobs(&mut self) -> Vec<Blob> {
        let mut known = self.pages.iter();
        let mut holds =
            |entries: &mut [Entry]| known.next().filter(|page| page.describes(entries)).map(|page| page.blob);
        let paged = self.pages.len() > 1;
        paged
            .then(|| pages(&mut self.entries, |entry| entry.ends_page).map(&mut holds).collect())
            .flatten()
            .unwrap_or_default()
    }

    /// Takes back what `page_blobs` gave for these very entries.
    pub fn set_page_blobs(&mut self, blobs: Vec<Blob>) {
        let blobs = blobs.into_iter().zip(pages(&mut self.entries, |entry| entry.ends_page));
        self.pages = blobs.map(|(blob, entries)| Page::of(entries, blob)).collect();
    }

    pub fn mark_changed(&mut self) {
        (self.listing, self.cached) = (None, false);
    }

    /// Drops the names that have gone, and adds up the rest.
    pub fn settle(&mut self) {
        let count = self.entries.len();
        self.entries.retain(|entry| !matches!(entry.state, State::Absent));
        if self.entries.len() < count {
            self.listed = false;
            self.mark_changed();
        }
        let mut totals = Totals { paths: self.entries.len() as u64, uncached: !self.cached, ..Totals::default() };
        for entry in &mut self.entries {
            totals.polled += entry.state.polled();
            match &entry.state {
                State::Dir(dir) => {
                    totals.paths += dir.totals.paths;
                    totals.bytes = totals.bytes.saturating_add(dir.totals.bytes);
                    totals.unread_files += dir.totals.unread_files;
                    totals.unread_bytes += dir.totals.unread_bytes;
                    totals.left_out |= dir.totals.left_out;
                    totals.too_large |= dir.totals.too_large;
                    totals.uncached |= dir.totals.uncached;
                    if dir.listing.is_none() {
                        (self.listing, entry.touched) = (None, true);
                    }
                }
                State::Leaf(Leaf { content: Content::Unread { weight }, .. }) => {
                    totals.unread_files += 1;
                    totals.unread_bytes += weight;
                    (self.listing, entry.touched) = (None, true);
                }
                State::Leaf(Leaf { content: Content::TooLarge { .. }, .. }) => {
                    (totals.left_out, totals.too_large) = (true, true)
                }
                State::Leaf(leaf) => totals.bytes = totals.bytes.saturating_add(leaf.stamp.len),
                State::LeftOut(_) => totals.left_out = true,
                State::Absent => {}
            }
        }
        self.totals = totals;
    }

    /// Collects the unread files that their owner may not read.
    pub fn collect_barred(&self, path: &RelPath, found: &mut Vec<RelPath>) {
        for Entry { name, state, .. } in self.entries.iter().take_while(|_| self.totals.unread_files > 0) {
            match state {
                State::Dir(dir) if dir.totals.unread_files > 0 => dir.collect_barred(&path.join(name), found),
                State::Leaf(Leaf { stamp, content: Content::Unread { .. } }) if stamp.mode & 0o400 == 0 => {
                    found.push(path.join(name));
                }
                _ => {}
            }
        }
    }

    pub fn collect_left_out(&self, path: &RelPath, found: &mut Vec<Omitted>) {
        for entry in self.entries.iter().take_while(|_| self.totals.left_out) {
            match (&entry.state, entry.state.node()) {
                // Until it is captured, nothing says that it cannot be read.
                (State::Leaf(Leaf { content: Content::Unread { .. }, .. }), _) => {}
                (State::Dir(dir), _) if dir.totals.left_out => dir.collect_left_out(&path.join(&entry.name), found),
                (_, Some(Node::LeftOut(reason))) => found.push(Omitted { path: path.join(&entry.name), reason }),
                _ => {}
            }
        }
    }

    pub fn leaf(&self, path: &RelPath) -> Option<&Leaf> {
        let mut dir = self;
        let mut names = path.names();
        loop {
            match &dir.entries[dir.position(names.next()?).ok()?].state {
                State::Dir(child) => dir = child,
                State::Leaf(leaf) if names.next().is_none() => return Some(leaf),
                _ => return None,
            }
        }
    }

    /// Passes `edit` every leaf that is unread or too large. It returns whether it changed the leaf.
    pub fn edit_unsaved(&mut self, path: &RelPath, edit: &mut impl FnMut(&RelPath, &[u8], &mut Leaf) -> bool) {
        let mut changed = false;
        for Entry { name, state, .. } in &mut self.entries {
            match state {
                State::Dir(dir) if dir.totals.unread_files > 0 || dir.totals.too_large => {
                    dir.edit_unsaved(&path.join(name), edit);
                }
                State::Leaf(leaf) if !matches!(leaf.content, Content::Known { .. }) => {
                    changed |= edit(path, name, leaf)
                }
                _ => {}
            }
        }
        if changed {
            self.mark_changed();
        }
        self.settle();
    }
}
