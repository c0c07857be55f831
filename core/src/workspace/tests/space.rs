//! The store's size: sharing, the cap, retention, and giving space back.

use super::*;

#[test]
fn small_edits_to_a_large_file_store_little_and_deleting_frees_all() {
    let f = Fixture::new(Way::Watcher);
    let mut bytes = noise(1, 40 << 20);
    for edit in 0..=10 {
        bytes.splice(edit * 3_000_000..edit * 3_000_000, *b"inserted");
        f.write("large", &bytes);
        f.save(&edit.to_string());
    }
    assert!(f.store_bytes() < 44 << 20);
    assert!(f.ws.read("10", "large").unwrap() == bytes);
    assert!(f.ws.delete_all(false).unwrap().freed_bytes > 40 << 20);
    assert!(f.store_bytes() < 4 << 10);
}

#[test]
fn one_change_in_a_huge_folder_stores_little() {
    let f = Fixture::in_memory(Way::Watcher);
    (0..10_000).for_each(|number| f.write(number.to_string(), ""));
    f.save("one");
    let log_bytes = || f.store_files(".log1").iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    let before = log_bytes();
    f.write("5000", "edited");
    assert_eq!(f.save("two").counts.total(), 1);
    assert!(log_bytes() - before < 32 << 10);
}

#[test]
fn a_file_past_the_cap_is_named_and_not_read_again() {
    each_way(|mut f| {
        f.ws.configure(&[Setting::MaxStoreSize(Some(1 << 20))]).unwrap();
        f.write("huge", noise(1, 3 << 20));
        f.write("compressible", "x".repeat(3 << 20));
        for turn in ["1", "2"] {
            f.write("small", turn);
            let snapshot = f.save(turn);
            assert_eq!(reasons(&snapshot.skipped), [("huge".into(), Reason::TooLarge)]);
            assert!(snapshot.warning.unwrap().contains("max_store_size"));
            assert_eq!(f.ws.read(turn, "small").unwrap(), turn.as_bytes());
            f.reopen();
            f.write("huge", noise(2, 4 << 20));
            assert!(f.ws.with_session(crate::workspace::checkpoint::measure).unwrap() < 4 << 20);
        }
        assert_eq!(reasons(&f.rollback("1").kept), [("huge".into(), Reason::TooLarge)]);
        assert!(f.store_bytes() < 1 << 20);
        f.ws.configure(&[Setting::MaxStoreSize(None)]).unwrap();
        assert_eq!(f.save_if_changed().unwrap().skipped.len(), 0);
    });
}

#[test]
fn a_full_store_refuses_checkpoints_without_litter_but_not_restores() {
    let f = Fixture::new(Way::Watcher);
    f.write("a", noise(1, 100_000));
    f.save("start");
    f.ws.configure(&[Setting::MaxStoreSize(Some(100_000))]).unwrap();
    let before = f.store_bytes();
    f.write_all(&["a", "new"], noise(2, 200_000));
    for _ in 0..2 {
        failure(f.try_save("more"), ErrorCode::StoreFull, "a, new");
    }
    assert_eq!(f.store_bytes(), before);
    let safety = f.rollback("start").safety.unwrap();
    assert!(fs::read(f.at("a")).unwrap() == noise(1, 100_000) && f.ws.read(&safety, "a").unwrap() == noise(2, 200_000));
    assert!(!f.at("new").exists());
}

#[test]
fn retention_spares_pins_head_the_last_target_and_safety_snapshots() {
    let f = Fixture::new(Way::Watcher);
    f.ws.configure(&[Setting::MaxSnapshots(Some(2))]).unwrap();
    for id in ["pinned", "dropped", "older", "newer"] {
        f.write("a", id);
        f.save(id);
        f.ws.pin("pinned", true).unwrap();
    }
    assert_eq!(f.ids(), ["pinned", "older", "newer"]);
    f.write("a", "unsaved");
    let safety = f.rollback("older").safety.unwrap();
    assert_eq!((f.text("a"), f.ws.read(&safety, "a").unwrap()), ("older".into(), b"unsaved".into()));
    for id in ["x", "y", "z"] {
        f.save(id);
    }
    assert_eq!(f.ids(), ["pinned", "older", &safety, "y", "z"]);
    assert_eq!(f.ws.cleanup(Some(Keep::Count(0))).unwrap().deleted, ["y"]);
    failure(f.ws.delete(&["z".into(), "pinned".into()], false), ErrorCode::Refused, "pinned");
    f.ws.delete_all(false).unwrap();
    assert_eq!(f.ids(), ["pinned"]);
}

#[test]
fn nothing_goes_without_a_rule_and_either_rule_is_enough() {
    let f = Fixture::new(Way::Walk);
    for id in ["a", "b"] {
        f.save(id);
    }
    assert_eq!(f.ws.cleanup(None).unwrap().deleted.len(), 0);
    std::thread::sleep(std::time::Duration::from_millis(1_050));
    let rules =
        [Setting::MaxSnapshots(Some(100)), Setting::MaxAge("1s".parse().ok()), Setting::AutoCleanup(Some(false))];
    f.ws.configure(&rules).unwrap();
    f.save("c");
    assert_eq!(f.ids(), ["a", "b", "c"]);
    f.ws.configure(&[Setting::AutoCleanup(None)]).unwrap();
    f.save("d");
    assert_eq!(f.ids(), ["c", "d"]);
}

#[test]
fn automatic_retention_gives_space_back_while_turns_go_on() {
    each_way(|f| {
        f.ws.configure(&[Setting::MaxSnapshots(Some(3))]).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for turn in 0..300 {
            // Old contents come back, so that what one step found dead is live again by the next.
            f.write(format!("dir/{}", turn % 3), noise(random.u64(..40), 10_000));
            let id = f.save(&turn.to_string()).id;
            assert!(f.ws.verify().is_ok() && f.ws.read(&id, "dir/0").is_ok());
        }
        assert!(f.store_bytes() < 600_000, "{}", f.store_bytes());
    });
}

#[test]
fn a_deleted_snapshot_leaves_none_of_its_own_bytes() {
    let f = Fixture::new(Way::Watcher);
    f.write("kept", noise(1, 50_000));
    f.save("kept");
    let secret = noise(2, 40);
    f.write("secret", &secret);
    f.save("oops");
    f.ws.delete(&["oops".into()], false).unwrap();
    assert!(f.store_files("").iter().all(|file| memchr::memmem::find(&fs::read(file).unwrap(), &secret).is_none()));
    assert_eq!(f.save_if_changed().unwrap().parent.as_deref(), Some("kept"));
    f.ws.verify().unwrap();
}

#[test]
fn a_diff_does_not_let_a_large_file_past_the_cap() {
    each_way(|f| {
        f.ws.configure(&[Setting::MaxStoreSize(Some(1 << 20))]).unwrap();
        f.save("start");
        f.write("huge", noise(1, 2 << 20));
        f.write("small", "1");
        std::thread::sleep(std::time::Duration::from_millis(30));
        assert_eq!(f.ws.diff("start", None, DiffOptions::default()).unwrap().len(), 2);
        assert_eq!(reasons(&f.save("next").skipped), [("huge".into(), Reason::TooLarge)]);
    });
}

#[test]
fn settings_change_while_others_wait_for_the_store() {
    let f = Fixture::in_memory(Way::Walk);
    f.save("one");
    std::thread::scope(|threads| {
        for other in [f.other(), f.other()] {
            threads.spawn(move || (0..200).for_each(|_| assert_eq!(other.list().unwrap().len(), 1)));
        }
        for count in 1..100 {
            assert_eq!(f.ws.configure(&[Setting::MaxSnapshots(Some(count))]).unwrap().max_snapshots, Some(count));
        }
    });
}

#[test]
fn what_a_killed_checkpoint_left_takes_no_room_from_the_next() {
    let mut f = Fixture::new(Way::Walk);
    f.ws.configure(&[Setting::MaxStoreSize(Some(3 << 20))]).unwrap();
    f.save("start");
    f.reopen();
    let log = f.store_files(".log1").pop().unwrap();
    fs::write(&log, [fs::read(&log).unwrap(), noise(1, 2 << 20)].concat()).unwrap();
    f.write("big", noise(2, 2 << 20));
    assert_eq!(reasons(&f.save("again").skipped), []);
}

#[test]
fn a_save_that_fails_late_leaves_no_record_for_the_session_to_commit() {
    let f = Fixture::new(Way::Walk);
    f.save("start");
    f.ws.configure(&[Setting::AutoCleanup(Some(true)), Setting::MaxSnapshots(Some(5))]).unwrap();
    f.write("a", "1");
    let fail_in_retention = |session: &mut crate::workspace::LockedWorkspace<'_>| {
        session.catalog.store.stage(b"u\0\0\0\0\0\0\0\0".to_vec(), Some(Vec::new()));
        Ok(crate::workspace::checkpoint::save(session, Default::default()).map(drop))
    };
    failure(f.ws.with_session(fail_in_retention).unwrap(), ErrorCode::Corrupt, "damaged");
    assert_eq!(f.ids(), ["start"]);
}
