//! Power cuts at every step of checkpoint, delete, compaction and restore, some of them after a kill or a failed write.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::volatile_disk::VolatileDisk;
use super::*;
use crate::tree::{Forest, Node};

const IMAGES: usize = 10_000;
const IMAGES_PER_STEP: usize = 3;

fn stored_picture(forest: &Forest<'_>, path: &Path, node: Node, items: &mut Picture) -> Result<()> {
    for child in forest.listing(Some(node))?.children()? {
        let path = path.join(OsStr::from_bytes(child.name));
        let item = match child.node {
            Node::File(meta, blob) => Item::File(meta.mode, forest.store.read_blob(blob)?.into()),
            Node::Link(_, blob) => Item::Link(OsStr::from_bytes(&forest.store.read_blob(blob)?).into()),
            Node::Dir(meta, _) => stored_picture(forest, &path, child.node, items).map(|()| Item::Dir(meta.mode))?,
            Node::LeftOut(_) => Item::Other,
        };
        items.insert(path, item);
    }
    Ok(())
}

/// Every listed snapshot, read back whole.
fn contents(ws: &Workspace) -> Result<BTreeMap<String, Picture>> {
    ws.with_session(|session| {
        assert!(!session.catalog.store.has_gap()?, "a power cut was taken for damage");
        let forest = Forest::new(&session.catalog.store);
        let read = |entry: crate::workspace::Entry| {
            let mut items = Picture::new();
            stored_picture(&forest, Path::new(""), entry.tree, &mut items).map(|()| (entry.id, items))
        };
        session.catalog.entries_down_from(u64::MAX, usize::MAX)?.into_iter().map(read).collect()
    })
}

/// Returns how many images it checked.
fn run(seed: u64) -> usize {
    let (f, spare) = (Fixture::in_memory(Way::Walk), Fixture::in_memory(Way::Walk));
    let (disk, mut random) = (VolatileDisk::default(), fastrand::Rng::with_seed(seed));
    let mut ws = disk.workspace(&f.root, f.options());
    // What was acknowledged, and every state of the workspace that a snapshot could rightly hold.
    let (mut promised, mut states) = (BTreeMap::<String, Picture>::new(), Vec::new());
    let mut checked = 0;
    for step in 0..25 {
        (0..random.usize(1..6)).for_each(|_| meddle(&f.root, &mut random));
        if random.u8(..5) == 0 {
            f.write("large", noise(random.u64(..3), 40_000));
        }
        states.push(f.picture());
        let images = Arc::new(Mutex::new(Vec::new()));
        // One call in four meets a fault: a single failed step, or death.
        let (mut steps_left, dies) = (if random.u8(..4) == 0 { random.i32(0..12) } else { i32::MAX }, random.bool());
        let (taken, mut luck) = (images.clone(), random.fork());
        disk.observe(move |state| {
            steps_left -= 1;
            if steps_left == -1 || (dies && steps_left < 0) {
                return Err(io::Error::other("injected"));
            }
            taken.lock().extend((0..IMAGES_PER_STEP).map(|_| state.after_power_cut(&mut luck)));
            Ok(())
        });
        let listed: Vec<String> = ws.list().unwrap().into_iter().map(|snapshot| snapshot.id).collect();
        let acknowledged = match (random.u8(..8), random.choice(listed.clone())) {
            (choice, Some(id)) if choice == 0 || listed.len() > 4 => {
                promised.remove(&id);
                ws.delete(&[id], false).is_ok()
            }
            (1, Some(id)) => ws.rollback(&id, RollbackOptions::default()).is_ok(),
            (2, Some(_)) => {
                let wrote_a_note = ws.with_session(move |session| session.catalog.set_note("chat", &step));
                wrote_a_note.and_then(|()| ws.cleanup(None)).is_ok()
            }
            _ => ws.checkpoint(CheckpointOptions { id: Some(format!("s{step}")), ..Default::default() }).is_ok(),
        };
        if dies && !acknowledged {
            ws.close();
            ws = disk.workspace(&f.root, f.options());
        }
        disk.observe(|_| Ok(()));
        let mut check = |image: VolatileDisk, promised: &BTreeMap<String, Picture>| {
            let context = format!("seed {seed}, step {step}, image {checked}");
            let survivor = image.workspace(&spare.root, spare.options());
            let found = contents(&survivor).expect(&context);
            assert!(
                promised.iter().all(|(id, expected)| found.get(id) == Some(expected)),
                "{context}: a snapshot is lost"
            );
            assert!(
                found.values().all(|picture| states.contains(picture)),
                "{context}: a half-made snapshot is listed"
            );
            // The store must also go on working, and come through a second cut.
            if let Some((id, expected)) = found.iter().next_back().filter(|_| checked % 10 == 0) {
                survivor
                    .with_session(|session| {
                        Ok(session.catalog.pending_restore()?.map(|pending| {
                            crate::restore::clear_staging(session, &pending);
                            session.catalog.set_pending_restore(None).unwrap()
                        }))
                    })
                    .unwrap();
                let safety = survivor.rollback(id, RollbackOptions::default()).expect(&context).safety.unwrap();
                assert_same(&spare.picture(), expected, &context);
                let again = image.0.lock().after_power_cut(&mut fastrand::Rng::with_seed(seed));
                let mut later = contents(&again.workspace(&spare.root, spare.options())).expect(&context);
                assert!(later.remove(&safety).is_some() && later == found, "{context}: lost in a second cut");
            }
            survivor.close();
            checked += 1;
        };
        std::mem::take(&mut *images.lock()).into_iter().for_each(|image| check(image, &promised));
        if acknowledged {
            let before = std::mem::replace(&mut promised, contents(&ws).unwrap());
            assert!(before.iter().all(|(id, picture)| promised.get(id) == Some(picture)));
            assert!(promised.get(&format!("s{step}")).is_none_or(|picture| Some(picture) == states.last()));
            let image = disk.0.lock().after_power_cut(&mut random);
            check(image, &promised);
        }
    }
    ws.close();
    checked
}

fn cut_the_power(first_seed: u64) {
    let wanted = if std::env::var_os("WS_CKPT_SOAK").is_some() { 20 * IMAGES } else { IMAGES } / 2;
    let mut checked = 0;
    for seed in first_seed.. {
        checked += run(seed);
        if checked >= wanted {
            return println!("{checked} images");
        }
    }
}

// Two tests, so that they run side by side.
#[test]
fn every_acknowledged_snapshot_survives_a_power_cut() {
    cut_the_power(0);
}

#[test]
fn every_acknowledged_snapshot_survives_a_power_cut_with_other_seeds() {
    cut_the_power(1_000_000);
}

#[test]
fn a_checkpoint_is_one_sync_and_an_idle_turn_none() {
    let (f, disk) = (Fixture::new(Way::Watcher), VolatileDisk::default());
    let ws = disk.workspace(&f.root, f.options());
    let syncs_of_a_turn = || {
        let before = disk.0.lock().syncs;
        ws.checkpoint(CheckpointOptions { if_changed: true, ..Default::default() }).unwrap();
        disk.0.lock().syncs - before
    };
    f.write(".ws-ckptignore", "*.log");
    syncs_of_a_turn();
    f.write("a/b", "new");
    assert_eq!(syncs_of_a_turn(), 1);
    assert_eq!(syncs_of_a_turn(), 0);
    f.write("a/b", "new");
    f.write("a/ignored.log", "new");
    assert_eq!(syncs_of_a_turn(), 0);
}
