//! The three kinds of file that a store parses: the log, index runs and the stat cache.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::disk::{Image, Memory};
use super::{Edit, Editor, encoded};
use crate::Result;
use crate::progress::Progress;
use crate::scan::{Scanner, Site};
use crate::store::{Disk, Durability, Id, Sink, Store, checksummed, verified};
use crate::sys::{Pool, open_dir};
use crate::tree::{Forest, Node};

const HEADER_LEN: usize = 13;
const COMMIT: u8 = 3;
const SEAL: u8 = 4;

fn object(number: u8) -> Vec<u8> {
    vec![number; 1 + 20 * usize::from(number % 4)]
}

/// A store with this many objects and records.
fn sample(count: u8, indexed: bool) -> Image {
    let disk = Memory::holding(Image::new());
    let mut store = Store::open(disk.clone()).unwrap();
    for number in 0..count {
        store.put(&object(number), true).unwrap();
        store.stage(vec![b'k', number], Some(vec![number]));
        store.stage(vec![b'x', number], None);
        store.commit(if number % 3 == 1 { Durability::Unsynced } else { Durability::Synced }).unwrap();
    }
    if indexed {
        store.finish_sweep(true).unwrap();
    }
    disk.image()
}

fn file_ending<'a>(image: &'a Image, suffix: &str) -> (&'a String, &'a Vec<u8>) {
    image.iter().find(|(name, _)| name.ends_with(suffix)).unwrap()
}

/// Reads, writes and compacts. Returns whether a commit that was acknowledged is there after opening afresh.
fn use_store(image: Image, count: u8, is_whole: bool) -> Result<bool> {
    let disk = Memory::holding(image);
    let mut store = Store::open(disk.clone())?;
    let records = store.records(b"k", b"k", usize::MAX)?;
    assert!(!is_whole || (records.len() == usize::from(count) && !store.take_damage() && !store.has_gap()?));
    for bytes in (0..count).map(object) {
        let found = store.get(Id::of(&bytes));
        assert!(found.map_or(!is_whole, |found| found == bytes));
    }
    let id = store.put(b"new", true)?;
    store.stage(b"new".to_vec(), Some(vec![1]));
    store.commit(Durability::Synced)?;
    let is_there = || {
        let store = Store::open(disk.clone())?;
        Ok(store.record(b"new")?.is_some() && store.get(id).is_ok())
    };
    let committed = is_there()?;
    let live = HashSet::from([id, Id::of(&object(1))]);
    let mut survey = store.start_survey(false)?;
    store.survey(&mut survey)?;
    let mut sweep = store.start_sweep(&survey, &live)?;
    while !sweep.is_done() {
        store.sweep(&mut sweep, &live)?;
    }
    store.finish_sweep(true)?;
    is_there().map(|compacted| committed && compacted)
}

/// Edits each frame's kind and payload, then the finished segment, then the tip.
pub fn log(edits: &[Edit]) {
    static SAMPLE: LazyLock<Image> = LazyLock::new(|| sample(4, false));
    let (name, original) = file_ending(&SAMPLE, ".log1");
    let salt = u64::from_str_radix(&name[9..25], 16).unwrap();
    let (mut frames, mut rest) = (Vec::new(), &original[..]);
    while let Some((header, after)) = rest.split_first_chunk::<HEADER_LEN>() {
        let (payload, after) = after.split_at(u32::from_le_bytes(header[1..5].try_into().unwrap()) as usize);
        frames.push([&header[..1], payload].concat());
        rest = after;
    }
    let (mut editor, mut segment, mut digest) = (Editor::new(edits, frames.len() + 2), Vec::new(), 0);
    let mut durable = 0u32;
    for mut frame in frames {
        if frame[0] == SEAL {
            durable = segment.len() as u32;
        }
        if frame[0] == COMMIT {
            let ((number, _), records) = postcard::take_from_bytes::<(u64, u32)>(&frame[1..]).unwrap();
            frame = [&[COMMIT][..], &encoded(&(number, std::mem::take(&mut digest))), records].concat();
        }
        let frame = editor.edit(&frame);
        let Some((&kind, payload)) = frame.split_first() else { continue };
        let header =
            [&[kind][..], &(payload.len() as u32).to_le_bytes(), &crc32fast::hash(payload).to_le_bytes()].concat();
        let check =
            crc32fast::hash(&[&salt.to_le_bytes()[..], &(segment.len() as u32).to_le_bytes(), &header].concat());
        segment.extend([&header[..], &check.to_le_bytes(), payload].concat());
        if ![COMMIT, SEAL].contains(&kind) {
            let mut hasher = crc32fast::Hasher::new_with_initial(digest);
            hasher.update(&header[1..]);
            digest = hasher.finalize();
        }
    }
    let segment = editor.edit(&segment);
    let true_tip = checksummed([&SAMPLE["tip"][..12], &durable.to_le_bytes()].concat());
    let tip = checksummed(editor.edit(verified(&true_tip).unwrap()));
    // A tip that passes its checksum is believed, so a false one may cost a commit. It may not cause a panic.
    let is_false = tip != true_tip;
    let outcome = use_store([(name.clone(), segment), ("tip".into(), tip)].into(), 4, edits.is_empty());
    assert!(is_false || outcome.unwrap_or(!edits.is_empty()), "a commit after the damage was lost");
}

/// Edits each block and each table, then the finished file.
pub fn index_run(edits: &[Edit]) {
    type Table = (Vec<u8>, Vec<(Range<usize>, u64, u32)>);
    static SAMPLE: LazyLock<Image> = LazyLock::new(|| sample(48, true));
    let (name, run) = file_ending(&SAMPLE, ".index");
    let (body, table_len) = run.split_last_chunk().unwrap();
    let contents = verified(&body[body.len() - u32::from_le_bytes(*table_len) as usize..]).unwrap();
    let (layout, mut contents): ([u8; 5], Table) = postcard::from_bytes(contents).unwrap();
    let part = |offset: u64, len: u32| verified(&run[offset as usize..][..len as usize]).unwrap();
    let mut chapters: Vec<Table> =
        contents.1.iter().map(|chapter| postcard::from_bytes(part(chapter.1, chapter.2)).unwrap()).collect();
    let parts = chapters.iter().map(|chapter| chapter.1.len() + 1).sum::<usize>();
    let (mut editor, mut edited) = (Editor::new(edits, parts + 2), Vec::new());
    let mut add = |bytes: &[u8]| {
        let start = edited.len();
        edited.extend(checksummed(editor.edit(bytes)));
        (start as u64, (edited.len() - start) as u32)
    };
    for (chapter, place) in chapters.iter_mut().zip(&mut contents.1) {
        for (_, offset, len) in &mut chapter.1 {
            (*offset, *len) = add(part(*offset, *len));
        }
        (place.1, place.2) = add(&encoded(chapter));
    }
    let table = checksummed(editor.edit(&encoded(&(layout, contents))));
    edited.extend([&table[..], &(table.len() as u32).to_le_bytes()].concat());
    let mut image = SAMPLE.clone();
    image.insert(name.clone(), editor.edit(&edited));
    // A run that passes its checksums is believed, so here only a panic, a hang or wrong bytes are faults.
    assert!(use_store(image, 48, edits.is_empty()) == Ok(true) || !edits.is_empty());
}

fn scan(root: &Path, disk: std::sync::Arc<dyn Disk>) -> Result<Node> {
    let (pool, progress) = (&Pool::default(), &Progress::default());
    let (folder, (internal, host_files)) = (open_dir(rustix::fs::CWD, root).unwrap(), Default::default());
    let site =
        Site { root: folder, path: root, internal, focus: None, leaving: Vec::new(), host_files, pool, progress };
    let (store, mut scanner) = (Store::open(disk)?, Scanner::new(root, Some("one call")));
    scanner.look(&site, store.disk(), crate::scan::Depth::Changes)?;
    scanner.reconsider_too_large(1 << 20);
    scanner.fit(&site, &store, None, 1 << 20)?;
    let tree = scanner.capture(&site, &Forest::new(&store), None)?;
    scanner.left_out();
    scanner.save_cache(store.disk());
    Ok(tree)
}

/// Edits the batch, then the finished file.
pub fn stat_cache(edits: &[Edit]) {
    static SAMPLE: LazyLock<(PathBuf, Image, Node)> = LazyLock::new(|| {
        let (root, disk) = (super::records::sample_workspace(), Memory::holding(Image::new()));
        // Old enough for the cache to vouch for its files.
        std::thread::sleep(std::time::Duration::from_millis(50));
        let tree = scan(&root, disk.clone()).unwrap();
        (root, disk.image(), tree)
    });
    let (root, image, tree) = &*SAMPLE;
    let (name, cache) = file_ending(image, ".cache");
    let mut editor = Editor::new(edits, 2);
    let batch = checksummed(editor.edit(verified(&cache[8..]).unwrap()));
    let cache = editor.edit(&[&(batch.len() as u64).to_le_bytes()[..], &batch].concat());
    let found = scan(root, Memory::holding([(name.clone(), cache)].into())).expect("a cache never fails a scan");
    assert!(found == *tree || !edits.is_empty());
}
