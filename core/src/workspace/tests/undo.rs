//! Undo takes back one snapshot's changes, and nobody else's.

use super::*;

fn undo(f: &Fixture, snapshot: Option<&str>) -> Vec<String> {
    marked(&f.ws.undo(snapshot, Default::default()).unwrap().changes)
}

#[test]
fn later_work_stays() {
    each_way(|f| {
        f.write_all(&["a", "b", "c"], "1");
        f.save("start");
        f.write_all(&["a", "dir/by a"], "2");
        f.save("chat a");
        f.write_all(&["b", "dir/by b"], "3");
        f.save("chat b");
        f.write("c", "4");
        assert_eq!(undo(&f, Some("chat a")), ["M a", "- dir/by a"]);
        assert_eq!(["a", "b", "c", "dir/by b"].map(|path| f.text(path)), ["1", "3", "4", "3"]);
    });
}

#[test]
fn a_conflict_names_the_paths_and_changes_nothing() {
    each_way(|f| {
        f.write_all(&["again", "mended", "plain"], "1");
        f.save("start");
        f.write_all(&["again", "mended", "plain"], "2");
        f.save("turn");
        f.write("again", "3");
        f.write("mended", "1");
        let before = f.picture();
        failure(f.ws.undo(None, Default::default()), ErrorCode::Conflict, "since: again.");
        assert_eq!((f.picture(), f.ids().len()), (before, 2));
        f.write("again", "2");
        assert_eq!(undo(&f, None), ["M again", "M plain"]);
    });
}

#[test]
fn by_default_it_goes_back_turn_by_turn_past_the_users_edits() {
    let f = Fixture::new(Way::Watcher);
    f.write("first", "");
    f.save("start");
    f.write("one", "1");
    f.save("one");
    f.write("mine", "2");
    let metadata = serde_json::json!({ "event": "turn_start" }).as_object().cloned();
    f.ws.checkpoint(CheckpointOptions { metadata, ..Default::default() }).unwrap();
    f.write("two", "3");
    f.save("two");
    f.save("changed nothing");
    let redo = f.ws.undo(None, Default::default()).unwrap().safety.unwrap();
    f.rollback(&redo);
    assert_eq!(undo(&f, None), ["- two"]);
    assert_eq!(undo(&f, None), ["- one"]);
    failure(f.ws.undo(None, Default::default()), ErrorCode::Invalid, "first snapshot");
    assert_eq!(f.text("mine"), "2");
}

#[test]
fn a_path_that_only_became_ignored_or_stopped_being_so_is_no_change() {
    each_way(|f| {
        f.write(".ws-ckptignore", "was\n");
        f.write_all(&["was", "becomes"], "1");
        f.save("start");
        f.write(".ws-ckptignore", "becomes\n");
        assert_eq!(f.save("turn").counts, Counts { modified: 1, ..Counts::default() });
        f.write("becomes", "2");
        assert_eq!(undo(&f, None), ["M .ws-ckptignore"]);
        assert_eq!([f.text("was"), f.text("becomes")], ["1", "2"]);
    });
}

#[test]
fn deleting_a_parent_does_not_change_what_its_child_changed() {
    let f = Fixture::new(Way::Watcher);
    f.save("empty");
    f.write_all(&["a", "b"], "only in the parent");
    f.save("parent");
    f.write("a", "2");
    f.save("child");
    f.ws.delete(&["parent".into()], false).unwrap();
    assert_eq!(undo(&f, Some("child")), ["M a"]);
    assert_eq!([f.text("a"), f.text("b")], ["only in the parent"; 2]);
}

#[test]
fn an_index_that_cannot_be_merged_is_no_conflict_and_stays() {
    let f = Fixture::new(Way::Watcher);
    f.write(".git/index", "1");
    f.save("start");
    f.write_all(&[".git/index", "a"], "2");
    f.save("turn");
    f.write(".git/index", "3");
    let restore = f.ws.undo(None, Default::default()).unwrap();
    assert_eq!(
        (marked(&restore.changes), reasons(&restore.kept)),
        (vec!["- a".into()], vec![(".git/index".into(), Reason::Moved)])
    );
}

#[test]
fn a_file_that_outgrew_the_store_is_a_change_that_undo_reports() {
    let f = Fixture::new(Way::Watcher);
    f.ws.configure(&[Setting::MaxStoreSize(Some(1 << 20))]).unwrap();
    f.write("a", "small");
    f.save("start");
    f.write("a", noise(1, 2 << 20));
    assert_eq!(f.save("turn").counts.modified, 1);
    f.write("later", "");
    let restore = f.ws.undo(None, Default::default()).unwrap();
    assert_eq!((&restore.target[..], reasons(&restore.kept)), ("turn", vec![("a".into(), Reason::TooLarge)]));
    f.rollback("start");
    assert_eq!(f.text("a"), "small");
}

#[test]
fn what_was_rolled_back_is_not_undone_even_after_a_deletion() {
    let f = Fixture::new(Way::Watcher);
    f.write("a", "1");
    f.save("start");
    f.write("a", "2");
    f.save("abandoned");
    f.rollback("start");
    f.save("deleted");
    f.save("head");
    f.ws.delete(&["deleted".into()], false).unwrap();
    f.write("a", "2");
    failure(f.ws.undo(None, Default::default()), ErrorCode::Invalid, "first snapshot");
}

#[test]
fn a_database_written_since_is_a_conflict_whichever_of_its_files_that_went_to() {
    let saved = |turn: &[&str]| {
        let f = Fixture::new(Way::Watcher);
        f.write("a.db", [1; 1024]);
        f.save("start");
        f.write_all(turn, [2; 1024]);
        f.save("turn");
        f
    };
    let f = saved(&["a.db"]);
    f.write("a.db-wal", "a log that a killed program left");
    failure(f.ws.undo(None, Default::default()), ErrorCode::Conflict, "since: a.db.");
    f.write("a.db-wal", "");
    assert_eq!(undo(&f, None), ["M a.db"]);

    let f = saved(&["code", "a.db-shm"]);
    f.remove("a.db-shm");
    f.write("a.db", [3; 1024]);
    assert_eq!(undo(&f, None), ["- code"], "the turn only opened the database");

    let f = saved(&["a.db-wal"]);
    f.remove("a.db-wal");
    f.write("a.db", [3; 1024]);
    failure(f.ws.undo(None, Default::default()), ErrorCode::Conflict, "since: a.db.");
}

#[test]
#[cfg(target_os = "linux")]
fn what_a_program_held_back_is_undone_by_asking_again() {
    let f = Fixture::new(Way::Watcher);
    f.write("a.db", [1; 1024]);
    f.save("start");
    f.write("notes", "stay");
    f.save("earlier");
    f.write_all(&["a.db", "other"], [2; 1024]);
    f.save("turn");
    let database = fs::File::options().write(true).open(f.at("a.db")).unwrap();
    rustix::fs::fcntl_lock(&database, rustix::fs::FlockOperation::LockExclusive).unwrap();
    let first = f.ws.undo(None, Default::default()).unwrap();
    assert_eq!(marked(&first.changes), ["- other"]);
    assert_eq!(reasons(&first.kept), [("a.db".into(), Reason::DatabaseInUse)]);
    drop(database);
    assert_eq!(undo(&f, None), ["M a.db"]);
    assert_eq!(undo(&f, None), ["- notes"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_running_programs_log_does_not_hold_undo_at_one_snapshot() {
    let f = Fixture::new(Way::Watcher);
    f.write("a.db", [1; 1024]);
    f.save("start");
    f.write("notes", "");
    f.save("earlier");
    f.write_all(&["a.db-wal", "a.db-shm", "other"], "2");
    f.save("turn");
    let database = fs::File::options().write(true).open(f.at("a.db")).unwrap();
    rustix::fs::fcntl_lock(&database, rustix::fs::FlockOperation::LockExclusive).unwrap();
    assert_eq!(undo(&f, None), ["- other"]);
    assert_eq!(undo(&f, None), ["- notes"]);
}

#[test]
fn what_does_not_come_back_with_its_folder_is_named() {
    let f = Fixture::new(Way::Watcher);
    f.ws.configure(&[Setting::MaxStoreSize(Some(1 << 20))]).unwrap();
    f.write("app/data/small", "");
    f.write("app/data/big", noise(1, 2 << 20));
    f.save("start");
    f.remove("app/data");
    f.save("turn");
    assert_eq!(
        reasons(&f.ws.undo(None, Default::default()).unwrap().lost),
        [("app/data/big".into(), Reason::TooLarge)]
    );
}

#[test]
fn a_refused_undo_leaves_a_missing_folder_missing() {
    let f = Fixture::new(Way::Watcher);
    for id in ["start", "turn"] {
        f.write("a", id);
        f.save(id);
    }
    f.remove("");
    failure(f.ws.undo(None, Default::default()), ErrorCode::Conflict, "since: a.");
    assert!(!f.root.exists());
}

#[test]
fn an_undo_that_stopped_merges_each_file_once() {
    for step in 1.. {
        let f = Fixture::in_memory(Way::Watcher);
        let files = ["a", "b", "c"];
        f.write_all(&files, "x\nx\nx\n1\n2\n3\n");
        f.save("start");
        f.write_all(&files, "x\nx\nx\nx\n1\n2\n3\n");
        f.save("turn");
        f.write_all(&files, "x\nx\nx\nx\n1\n2\nmine\n");
        f.ws.progress().fuse.store(step, std::sync::atomic::Ordering::Relaxed);
        if f.ws.undo(None, UndoOptions::default()).is_ok() {
            return assert!(step > 6);
        }
        f.write("meanwhile", "");
        f.ws.undo(None, UndoOptions::default()).unwrap();
        assert_eq!(files.map(|path| f.text(path)), ["x\nx\nx\n1\n2\nmine\n"; 3], "step {step}");
    }
}

#[test]
fn after_the_redo_of_a_rollback_the_turns_that_came_back_are_undone_in_order() {
    let f = Fixture::new(Way::Watcher);
    for id in ["start", "one", "two"] {
        f.write(id, id);
        f.save(id);
    }
    f.rollback("start");
    f.write("three", "three");
    f.save("three");
    f.ws.redo(RedoOptions::default()).unwrap();
    assert_eq!([undo(&f, None), undo(&f, None), undo(&f, None)], [["- three"], ["- two"], ["- one"]]);
}

#[test]
fn redo_never_passes_over_a_restore_whose_safety_snapshot_was_deleted() {
    let f = Fixture::new(Way::Watcher);
    for id in ["start", "one", "two"] {
        f.write(id, id);
        f.save(id);
    }
    undo(&f, None);
    let safety = f.ws.undo(None, UndoOptions::default()).unwrap().safety.unwrap();
    f.ws.delete(&[safety], false).unwrap();
    assert_eq!(f.ws.redo(RedoOptions::default()), Err(Error::NothingToRedo));
}

#[test]
fn an_open_handle_undoes_without_a_walk() {
    let f = Fixture::new(Way::Watcher);
    for id in ["start", "turn"] {
        f.write("a", id);
        f.save(id);
    }
    let reason = f.ws.status().unwrap().scan_reason;
    assert_eq!(undo(&f, None), ["M a"]);
    assert_eq!(f.ws.status().unwrap().scan_reason, reason);
}
