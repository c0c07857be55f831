//! Listings, lists of pages and lists of chunks, each stored under its true id.

use super::disk::{Image, Memory};
use super::{Edit, Editor, encoded};
use crate::Result;
use crate::diff::Contents;
use crate::path::RelPath;
use crate::restore::{Kept, Protection, effect_of, plan};
use crate::store::{Blob, Piece, Sink, Store};
use crate::tree::{Child, Forest, Meta, Node, Omission, Selection, differences, graft, pair_renames};

const META: Meta = Meta { mode: 0o755, uid: 1, gid: 2 };

fn listing(children: &[(&str, Node)]) -> Vec<u8> {
    children.iter().flat_map(|&(name, node)| encoded(&Child { name: name.as_bytes(), node })).collect()
}

/// Built from the leaves up, so that each edited part is still what its parent points at.
fn tree(store: &Store, edits: &[Edit]) -> Node {
    let text = Blob { id: store.put(b"text", true).unwrap(), len: 4, chunked: false };
    let mut editor = Editor::new(edits, 6);
    let mut put = |bytes: &[u8]| {
        let bytes = editor.edit(bytes);
        Blob { id: store.put(&bytes, false).unwrap(), len: bytes.len() as u64, chunked: false }
    };
    let chunks = put(&encoded(&vec![Piece::Data(text.id), Piece::Zeros(100), Piece::Data(text.id)]));
    let (file, large) = (Node::File(META, text), Node::File(META, Blob { len: 108, chunked: true, ..chunks }));
    let inner = Node::Dir(META, put(&listing(&[(".a", file), ("large", large), ("link", Node::Link(META, text))])));
    let first = put(&listing(&[("a", file), ("b", inner)]));
    let second = put(&listing(&[("c", Node::LeftOut(Omission::Ignored)), ("d", large)]));
    let pages = put(&encoded(&vec![Piece::Data(first.id), Piece::Data(second.id)]));
    let paged = Node::Dir(META, Blob { len: first.len + second.len, chunked: true, ..pages });
    Node::Dir(META, put(&listing(&[(".git", inner), ("file", file), ("paged", paged)])))
}

fn compare(forest: &Forest<'_>, old: Node, new: Node) -> Result<()> {
    for delta in pair_renames(differences(forest, Some(old), new, &Selection::All)?) {
        let mut names = delta.path.as_bytes().split(|&byte| byte == b'/');
        assert!(delta.path.is_root() || names.all(|name| !matches!(name, b"" | b"." | b"..") && !name.contains(&0)));
        forest.lookup(new, &delta.path)?;
        if let Some(blob) = delta.new.and_then(Node::content) {
            forest.store.holds(blob)?;
            forest.store.stream(blob, |offset, bytes| {
                assert!(offset + bytes.len() as u64 <= blob.len);
                Ok(())
            })?;
        }
    }
    Ok(())
}

pub fn listings(edits: &[Edit]) {
    let store = Store::open(Memory::holding(Image::new())).unwrap();
    let (whole, edited, forest) = (tree(&store, &[]), tree(&store, edits), &Forest::dry(&store));
    let (empty, root) = (forest.emptied(whole).unwrap(), &RelPath::default());
    let selection = Selection::of(Some(&[b"paged/b/large"[..].into()]));
    for (old, new) in [(empty, edited), (whole, edited), (edited, whole)] {
        let mut protection =
            Protection { forest, target_rules: None, restored: None, may_rewind: &|_| false, kept: Kept::new() };
        let outcomes = [
            compare(forest, old, new),
            plan(forest, old, new).map(drop),
            graft(forest, Some(old), Some(new), &selection).map(drop),
            protection.protect(root, Some(old), Some(new)).map(drop),
            effect_of(&Contents::new(forest, None), old, new).map(drop),
        ];
        for error in outcomes.into_iter().filter_map(Result::err) {
            assert!(error.code() == crate::ErrorCode::Corrupt && !edits.is_empty(), "{error:?}");
        }
    }
}
