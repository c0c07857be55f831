//! Reads and writes listings for the length of one operation.
//!
//! A large folder's listing is cut into pages at names that hash a certain way. A change then rewrites one page, and a
//! comparison skips the pages that both sides have.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Child, Listing, MAX_DEPTH, Meta, Node};
use crate::api::error::Result;
use crate::path::RelPath;
use crate::store::{Blob, HashOnly, Id, Piece, Sink, Store, damaged, put_pieces};

const MAX_CACHED_LEN: usize = 1 << 20;
const MAX_LISTING_LEN: u64 = 2 << 30;
/// A folder with no more children than this has one page. Changing either number changes trees' ids.
const MAX_UNPAGED: usize = 32;
const MEAN_PAGE: u32 = 16;

pub(crate) struct Forest<'a> {
    pub store: &'a Store,
    /// A dry forest writes nothing: new listings live only here.
    dry: bool,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    pages: HashMap<Id, Arc<Listing>>,
    page_lists: HashMap<Id, Arc<[Id]>>,
    len: usize,
}

pub(crate) fn ends_page(name: &[u8]) -> bool {
    crc32fast::hash(name).is_multiple_of(MEAN_PAGE)
}

/// Cuts a folder's children into pages. `is_end` is [`ends_page`] of the child's name.
pub(crate) fn pages<T>(children: &mut [T], is_end: impl Fn(&T) -> bool) -> impl Iterator<Item = &mut [T]> {
    let paged = children.len() > MAX_UNPAGED;
    children.split_inclusive_mut(move |child| paged && is_end(child))
}

impl<'a> Forest<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, dry: false, cache: Mutex::default() }
    }

    pub fn dry(store: &'a Store) -> Self {
        Self { dry: true, ..Self::new(store) }
    }

    /// For reading each listing once.
    pub fn uncached(store: &'a Store) -> Self {
        Self { cache: Mutex::new(Cache { len: usize::MAX, ..Cache::default() }), ..Self::new(store) }
    }

    pub fn is_dry(&self) -> bool {
        self.dry
    }

    pub fn sink(&self) -> &dyn Sink {
        if self.dry { &HashOnly } else { self.store }
    }

    /// The listing of a folder. Anything else has no children.
    pub fn listing(&self, node: Option<Node>) -> Result<Arc<Listing>> {
        self.join_pages(&self.page_ids(node)?)
    }

    /// As `listing`, for a recursion that has come as far as `path`.
    pub fn listing_at(&self, path: &RelPath, node: Option<Node>) -> Result<Arc<Listing>> {
        check_depth(path, node).and_then(|()| self.listing(node))
    }

    /// Two listings, less some children that are the same in both.
    pub fn differing(&self, path: &RelPath, old: Option<Node>, new: Option<Node>) -> Result<[Arc<Listing>; 2]> {
        check_depth(path, old).and(check_depth(path, new))?;
        let (old, new) = (self.page_ids(old)?, self.page_ids(new)?);
        let only = |these: &[Id], those: &[Id]| {
            let shared: HashSet<&Id> = those.iter().collect();
            self.join_pages(&these.iter().filter(|page| !shared.contains(page)).copied().collect::<Vec<_>>())
        };
        Ok([only(&old, &new)?, only(&new, &old)?])
    }

    pub fn page_ids(&self, node: Option<Node>) -> Result<Arc<[Id]>> {
        match node {
            Some(Node::Dir(_, blob)) if blob.len > MAX_LISTING_LEN => Err(damaged()),
            Some(Node::Dir(_, blob)) if blob.chunked => {
                if let Some(ids) = self.cache.lock().page_lists.get(&blob.id) {
                    return Ok(ids.clone());
                }
                let ids: Option<Arc<[Id]>> = self.store.pieces(blob)?.into_iter().map(Piece::id).collect();
                ids.ok_or_else(damaged).inspect(|ids| self.remember_pages(blob.id, ids, false))
            }
            Some(Node::Dir(_, blob)) => Ok([blob.id].into()),
            _ => Ok(Arc::default()),
        }
    }

    pub fn join_pages(&self, ids: &[Id]) -> Result<Arc<Listing>> {
        if let [id] = ids {
            return self.page(*id);
        }
        let mut bytes = Vec::new();
        for id in ids {
            bytes.extend_from_slice(&self.page(*id)?.bytes);
            if bytes.len() as u64 > MAX_LISTING_LEN {
                return Err(damaged());
            }
        }
        Ok(Arc::new(Listing::new(bytes)))
    }

    pub fn put_page<'n>(&self, children: impl IntoIterator<Item = Child<'n>>) -> Result<Blob> {
        let page = Arc::new(Listing::of(children));
        // Mostly hashes, which do not compress.
        let blob = Blob { id: self.sink().put(&page.bytes, false)?, len: page.bytes.len() as u64, chunked: false };
        self.remember(blob.id, &page, self.dry);
        Ok(blob)
    }

    pub fn put_pages(&self, pages: &[Blob]) -> Result<Blob> {
        match pages {
            [] => self.put_page([]),
            [only] => Ok(*only),
            _ => {
                let ids: Arc<[Id]> = pages.iter().map(|page| page.id).collect();
                let pieces: Vec<Piece> = ids.iter().copied().map(Piece::Data).collect();
                let blob = put_pieces(self.sink(), &pieces, pages.iter().map(|page| page.len).sum())?;
                self.remember_pages(blob.id, &ids, self.dry);
                Ok(blob)
            }
        }
    }

    pub fn put_dir(&self, meta: Meta, mut children: Vec<Child<'_>>) -> Result<Node> {
        let pages = pages(&mut children, |child| ends_page(child.name)).map(|page| self.put_page(page.iter().copied()));
        Ok(Node::Dir(meta, self.put_pages(&pages.collect::<Result<Vec<_>>>()?)?))
    }

    /// The folder with nothing in it.
    pub fn emptied(&self, folder: Node) -> Result<Node> {
        self.put_dir(folder.meta().ok_or_else(damaged)?, Vec::new())
    }

    /// What `root` has at `path`, or what it left out on the way there. Links are not followed.
    pub fn lookup(&self, root: Node, path: &RelPath) -> Result<Option<Node>> {
        path.names().try_fold(Some(root), |node, name| {
            if node.is_some_and(Node::is_left_out) {
                return Ok(node);
            }
            let mut candidates = &self.page_ids(node)?[..];
            while !candidates.is_empty() {
                let (before, after) = candidates.split_at(candidates.len() / 2);
                let page = self.page(after[0])?;
                let children = page.children()?;
                candidates = match children.binary_search_by(|child| child.name.cmp(name)) {
                    Ok(at) => return Ok(Some(children[at].node)),
                    Err(0) => before,
                    Err(_) => &after[1..],
                };
            }
            Ok(None)
        })
    }

    /// As `lookup`, for a name or a path below a node that may be absent.
    pub fn below(&self, node: Option<Node>, path: impl AsRef<[u8]>) -> Result<Option<Node>> {
        node.map_or(Ok(None), |node| self.lookup(node, &path.as_ref().into()))
    }

    /// Every file and link at or below `node`, with its path from there.
    pub fn leaves(&self, node: Option<Node>) -> Result<Vec<(RelPath, Node)>> {
        let (mut leaves, mut waiting) = (Vec::new(), Vec::from_iter(node.map(|node| (RelPath::default(), node))));
        while let Some((path, node)) = waiting.pop() {
            let listing = self.listing_at(&path, Some(node))?;
            waiting.extend(listing.children()?.iter().map(|child| (path.join(child.name), child.node)));
            leaves.extend(node.content().map(|_| (path, node)));
        }
        Ok(leaves)
    }

    fn page(&self, id: Id) -> Result<Arc<Listing>> {
        if let Some(listing) = self.cache.lock().pages.get(&id) {
            return Ok(listing.clone());
        }
        let listing = Arc::new(Listing::new(self.store.get(id)?));
        self.remember(id, &listing, false);
        Ok(listing)
    }

    fn remember(&self, id: Id, page: &Arc<Listing>, always: bool) {
        let cache = &mut *self.cache.lock();
        if (always || cache.len < MAX_CACHED_LEN) && cache.pages.insert(id, page.clone()).is_none() {
            cache.len += page.bytes.len();
        }
    }

    fn remember_pages(&self, id: Id, pages: &Arc<[Id]>, always: bool) {
        let cache = &mut *self.cache.lock();
        if (always || cache.len < MAX_CACHED_LEN) && cache.page_lists.insert(id, pages.clone()).is_none() {
            cache.len += size_of_val(&**pages);
        }
    }
}

fn check_depth(path: &RelPath, node: Option<Node>) -> Result<()> {
    if node.is_some_and(Node::is_dir) && path.names().count() > MAX_DEPTH { Err(damaged()) } else { Ok(()) }
}
