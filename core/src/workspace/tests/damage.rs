//! Flipped and cut bytes in each kind of store file.

use super::*;
use crate::store::{BlobWriter, Class, Durability};
use crate::tree::{Child, Forest, Node};

/// Flips a byte of the stored copy of `bytes`, which must not compress.
fn spoil(f: &Fixture, bytes: &[u8]) {
    let find = |file: PathBuf| Some((memchr::memmem::find(&fs::read(&file).unwrap(), bytes)?, file));
    let (at, file) = f.store_files(".log1").into_iter().find_map(find).unwrap();
    let mut content = fs::read(&file).unwrap();
    content[at] ^= 1;
    fs::write(file, content).unwrap();
}

#[test]
fn a_damaged_target_stops_the_restore_before_any_change() {
    each_way(|mut f| {
        f.write("fine", "1");
        f.save("before");
        f.write("dir/hit", noise(1, 100));
        f.save("last");
        f.write_all(&["fine", "dir/hit"], "2");
        spoil(&f, &noise(1, 100));
        for _ in 0..2 {
            failure(f.try_rollback("last"), ErrorCode::Corrupt, "dir/hit");
            failure(f.ws.verify(), ErrorCode::Corrupt, "hit: \"last\" (dir/hit).");
            assert_eq!((f.text("fine"), f.ids().len()), ("2".into(), 2));
            f.reopen();
        }
        f.rollback("before");
        f.write("dir/hit", noise(1, 100));
        f.save("stored afresh");
        f.ws.verify().unwrap();
    });
}

#[test]
fn what_the_workspace_still_has_is_stored_afresh() {
    for spoiled in [noise(1, 100), b"a name in a listing".to_vec()] {
        let f = Fixture::new(Way::Watcher);
        f.write("dir/a name in a listing", noise(1, 100));
        std::thread::sleep(std::time::Duration::from_millis(30));
        f.save("one");
        spoil(&f, &spoiled);
        failure(f.ws.verify(), ErrorCode::Corrupt, "\"one\" (dir");
        assert_eq!(f.save_if_changed(), None);
        f.other().verify().unwrap();
    }
}

#[test]
fn a_file_whose_only_copy_is_damaged_is_saved_again_before_it_is_removed() {
    let f = Fixture::new(Way::Watcher);
    f.save("empty");
    f.write("a", noise(1, 100));
    std::thread::sleep(std::time::Duration::from_millis(30));
    f.save("one");
    spoil(&f, &noise(1, 100));
    assert_eq!(f.ws.read(&f.rollback("empty").safety.unwrap(), "a").unwrap(), noise(1, 100));
}

#[test]
fn compaction_keeps_what_the_sound_pages_of_a_damaged_folder_hold() {
    let f = Fixture::new(Way::Watcher);
    (0..100).for_each(|number| f.write(format!("file {number:03}"), ""));
    for id in ["old", "between", "deleted", "head"] {
        f.write("file 099", id);
        f.save(id);
    }
    spoil(&f, b"file 000");
    f.ws.delete(&["deleted".into()], false).unwrap();
    f.save("stores the page afresh");
    f.ws.verify().unwrap();
    assert_eq!(f.ws.read("old", "file 099").unwrap(), b"old");
}

/// Harms a copy of one store in many places, and hands `check` the snapshots that still restore exactly.
fn harm_each(extension: &str, check: impl Fn(&Fixture, bool, usize, usize)) {
    let mut f = Fixture::in_memory(Way::Walk);
    let mut random = fastrand::Rng::with_seed(1);
    let mut saved = BTreeMap::new();
    for turn in 0..12 {
        (0..4).for_each(|_| meddle(&f.root, &mut random));
        f.write("large", noise(turn, if turn < 10 { 9_000 } else { 50 }));
        saved.insert(f.save(&turn.to_string()).id, f.picture());
    }
    f.reopen();
    let pristine: Vec<_> = f.store_files("").into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect();
    let victims: Vec<_> = pristine.iter().filter(|file| file.1.to_str().unwrap().ends_with(extension)).collect();
    for round in 0..if extension == ".log1" { 150 } else { 30 } {
        f.store_files("").iter().for_each(|file| fs::remove_file(file).unwrap());
        pristine.iter().for_each(|(bytes, file)| fs::write(file, bytes).unwrap());
        let (mut bytes, file) = victims[random.usize(..victims.len())].clone();
        // Commits lie thickest at the end.
        let at = random.usize(if round % 2 == 0 { 0 } else { bytes.len().saturating_sub(2_000) }..bytes.len());
        let flipped = round % 3 > 0;
        if flipped {
            bytes[at] ^= 0x80
        } else {
            bytes.truncate(at)
        }
        fs::write(&file, bytes).unwrap();
        if extension == ".log1" && round % 5 == 0 {
            f.store_files(".index").iter().for_each(|file| fs::remove_file(file).unwrap());
        }
        println!("round {round}: {file:?} at {at}");
        f.reopen();
        let listed = f.ids();
        let restores = |id: &&String| match f.exported(id) {
            Ok(found) => {
                assert_same(&found, &saved[*id], "a restore that succeeds is exact");
                true
            }
            Err(error) => {
                assert_eq!(error.code(), ErrorCode::Corrupt);
                failure(f.ws.verify(), ErrorCode::Corrupt, &format!("{id:?}"));
                false
            }
        };
        let whole = listed.iter().filter(restores).count();
        assert_eq!(f.ws.verify().is_ok(), whole == saved.len(), "damage is never silent");
        check(&f, flipped, listed.len(), whole);
        f.save("after");
        f.ws.cleanup(None).unwrap();
        f.reopen();
        assert_same(&f.exported("after").unwrap(), &f.picture(), "the next checkpoint");
        assert!(f.ids().starts_with(&listed));
    }
}

#[test]
fn a_harmed_cache_is_rebuilt_without_a_word() {
    for extension in [".index", ".cache", "tip", "format"] {
        harm_each(extension, |f, _, _, whole| {
            assert_eq!((whole, f.save_if_changed()), (12, None));
            assert!(f.ws.status().unwrap().warnings.iter().all(|warning| !warning.to_lowercase().contains("damage")));
        });
    }
}

#[test]
fn a_newer_store_is_refused_even_without_its_label() {
    let f = Fixture::new(Way::Walk);
    f.save("one");
    fs::write(f.store().join("format"), "ws-ckpt store format 2 and more\n").unwrap();
    failure(f.try_save("two"), ErrorCode::Refused, "format 2");
    fs::write(f.store().join("format"), "").unwrap();
    fs::write(f.store().join("00000002.log3"), "").unwrap();
    failure(f.try_save("two"), ErrorCode::Refused, "format 3");
}

#[test]
fn a_harmed_log_is_never_silent_and_one_flip_loses_no_record() {
    harm_each(".log1", |_, flipped, listed, _| assert!(!flipped || listed == 12));
}

#[test]
fn a_name_in_the_store_cannot_lead_out_of_the_workspace() {
    for names in [&["../escaped"][..], &[".."], &["/tmp/escaped"], &[""], &["twice", "twice"]] {
        let f = Fixture::new(Way::Walk);
        f.save("forged");
        let forge = move |session: &mut crate::workspace::LockedWorkspace<'_>| {
            let mut entry = session.catalog.resolve("forged")?;
            let (meta, blob) =
                (entry.tree.meta().unwrap(), BlobWriter::whole(&session.catalog.store, b"x", Class::FILE)?);
            let children = names.iter().map(|name| Child { name: name.as_bytes(), node: Node::File(meta, blob) });
            entry.tree = Forest::new(&session.catalog.store).put_dir(meta, children.collect())?;
            session.catalog.add_entry(&entry)?;
            session.catalog.store.commit(Durability::Synced)
        };
        f.save("head");
        f.ws.with_session(forge).unwrap();
        failure(f.try_rollback("forged"), ErrorCode::Corrupt, "damaged");
        failure(f.exported("forged"), ErrorCode::Corrupt, "damaged");
        failure(f.ws.verify(), ErrorCode::Corrupt, "forged");
        assert!(f.picture().is_empty() && !f.scratch.join("escaped").exists());
    }
}
