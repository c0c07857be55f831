//! What a restore must bring back, and what it must leave alone.

use std::sync::atomic::Ordering::Relaxed;

use super::volatile_disk::VolatileDisk;
use super::*;

fn only(paths: &[&str]) -> RollbackOptions {
    RollbackOptions { paths: Some(paths.iter().map(PathBuf::from).collect()), ..Default::default() }
}

#[test]
fn what_is_ignored_now_stays() {
    each_way(|f| {
        f.write("logs/old", "saved");
        f.save("start");
        f.write(".ws-ckptignore", "data/\nlogs/\n");
        f.write("data/x", "precious");
        f.write("logs/new", "precious");
        f.write("logs/old", "overwritten, though ignored");
        let wreck = f.picture();
        let restore = f.rollback("start");
        assert_eq!(reasons(&restore.kept), [("data/x".into(), Reason::Ignored), ("logs/new".into(), Reason::Ignored)]);
        assert_eq!([f.text("data/x"), f.text("logs/new"), f.text("logs/old")], ["precious", "precious", "saved"]);
        assert_eq!(f.save("rule gone").skipped.len(), 0);
        f.rollback(&restore.safety.unwrap());
        assert_same(&f.picture(), &wreck, "back to the safety snapshot");
        assert_eq!(
            reasons(&f.save("rule back").skipped),
            [("data".into(), Reason::Ignored), ("logs".into(), Reason::Ignored)]
        );
    });
}

#[test]
fn what_the_target_left_out_stays() {
    each_way(|f| {
        f.write(".ws-ckptignore", "data/\n*.db\n");
        f.write("data/x", "precious");
        f.write("cache/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
        f.write("cache/y", "precious");
        f.save("start");
        f.write("later.db", "made while the rule stood");
        f.remove(".ws-ckptignore");
        f.remove("cache/CACHEDIR.TAG");
        let restore = f.rollback("start");
        assert_eq!(marked(&restore.changes), ["+ .ws-ckptignore"]);
        let kept =
            [("cache".into(), Reason::Cache), ("data".into(), Reason::Ignored), ("later.db".into(), Reason::Ignored)];
        assert_eq!(reasons(&restore.kept), kept);
        assert!(["data/x", "cache/y", "later.db"].iter().all(|path| f.at(path).exists()));
    });
}

#[test]
fn a_folder_with_unsaved_content_is_not_replaced_by_a_file() {
    each_way(|f| {
        f.write(".ws-ckptignore", ".env");
        f.write("app", "a file");
        f.save("start");
        f.remove("app");
        f.write("app/.env", "secret");
        f.write("app/main", "code");
        let restore = f.rollback("start");
        assert_eq!(reasons(&restore.kept), [("app".into(), Reason::Occupied), ("app/.env".into(), Reason::Ignored)]);
        assert_eq!(marked(&restore.changes), ["- app/main"]);
        assert_eq!(f.text("app/.env"), "secret");
    });
}

fn git(f: &Fixture, words: &str) -> String {
    let mut command = std::process::Command::new("git");
    command.args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "gc.auto=0",
        "-c",
        "maintenance.auto=false",
    ]);
    let done =
        command.args(words.split(' ')).current_dir(&f.root).env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
    assert!(done.status.success(), "{done:?}");
    String::from_utf8(done.stdout).unwrap()
}

#[test]
fn commits_and_staged_work_stay_unless_git_is_included() {
    each_way(|f| {
        git(&f, "init -q");
        f.write("a", "1");
        f.save("start");
        let start = f.picture();
        f.write("a", "2");
        git(&f, "add a");
        git(&f, "commit -qm two");
        f.write("a", "3");
        git(&f, "add a");
        let restore = f.rollback("start");
        assert_eq!(
            (marked(&restore.changes), reasons(&restore.kept)),
            (vec!["M a".into()], vec![(".git".into(), Reason::Git)])
        );
        assert_eq!([f.text("a"), git(&f, "show HEAD:a"), git(&f, "show :a")], ["1", "2", "3"]);

        let before = f.picture();
        let restore = f.ws.rollback("start", RollbackOptions { include_git: true, ..Default::default() }).unwrap();
        assert_same(&f.picture(), &start, "with git");
        f.rollback(&restore.safety.unwrap());
        assert_same(&f.picture(), &before, "and back");
    });
}

#[test]
fn a_repository_that_is_gone_comes_back_and_a_new_clone_goes() {
    each_way(|f| {
        git(&f, "init -q");
        git(&f, "commit -qm one --allow-empty");
        f.save("start");
        git(&f, "clone -q . clone");
        f.remove(".git");
        let wreck = f.picture();
        let restore = f.rollback("start");
        git(&f, "fsck --strict");
        assert!(restore.kept.is_empty() && !f.at("clone").exists());
        let safety = restore.safety.unwrap();
        f.rollback(&safety);
        assert_same(&f.picture(), &wreck, "the restore is undone");

        f.rollback("start");
        git(&f, "commit -qm two --allow-empty");
        assert_eq!(reasons(&f.rollback(&safety).kept), [(".git".into(), Reason::Git)]);
    });
}

#[test]
fn nothing_is_written_through_a_link() {
    each_way(|f| {
        for path in ["file", "dir/inner", "linked", "chmodded"] {
            f.write(path, "ours");
        }
        f.save("start");
        let start = f.picture();
        f.write("../sibling/inner", "theirs");
        f.write("../sibling/same", "ours");
        f.chmod("../sibling/same", 0o600);
        for path in ["file", "dir", "linked", "chmodded"] {
            f.remove(path);
        }
        symlink("../sibling/inner", f.at("file")).unwrap();
        symlink("../sibling", f.at("dir")).unwrap();
        fs::hard_link(f.at("../sibling/inner"), f.at("linked")).unwrap();
        fs::hard_link(f.at("../sibling/inner"), f.at("linked twice")).unwrap();
        fs::hard_link(f.at("../sibling/same"), f.at("chmodded")).unwrap();
        let sibling = picture(&f.at("../sibling"));
        assert_eq!(f.rollback("start").kept, []);
        assert_same(&f.picture(), &start, "workspace");
        assert_same(&picture(&f.at("../sibling")), &sibling, "sibling");
    });
}

#[test]
fn only_what_differs_is_touched_and_it_gets_a_fresh_time() {
    each_way(|f| {
        f.write("dir/same", "1");
        f.write("dir/edited.py", "1");
        f.save("start");
        f.write("dir/edited.py", "2");
        let look = |path| {
            f.at(path).metadata().map(|metadata| (metadata.ino(), metadata.mtime(), metadata.mtime_nsec())).unwrap()
        };
        let (same, edited, dir) = (look("dir/same"), look("dir/edited.py"), look("dir"));
        f.rollback("start");
        assert_eq!((look("dir/same"), look("dir").0), (same, dir.0));
        assert!(look("dir/edited.py").1 > edited.1);
    });
}

#[test]
fn chosen_paths_come_back_alone_as_a_new_head() {
    each_way(|f| {
        f.write_all(&["a", "dir/b", "dir/c"], "1");
        f.save("start");
        f.write("a", "2");
        f.write("new", "2");
        f.remove("dir");
        symlink("work", f.at("../alias")).unwrap();
        let restore =
            f.ws.rollback("start", only(&["./dir/b", f.scratch.join("alias/new").to_str().unwrap()])).unwrap();
        assert_eq!(marked(&restore.changes), ["+ dir/b", "- new"]);
        assert_eq!(f.ws.ancestor(1).unwrap().parent, restore.safety);
        assert_eq!(f.save_if_changed(), None);

        let ids = f.ids();
        failure(f.ws.rollback("start", only(&["typo"])), ErrorCode::NotFound, "typo");
        failure(f.ws.rollback("start", only(&["dir/../a"])), ErrorCode::Invalid, "..");
        failure(f.ws.rollback("start", only(&["/etc"])), ErrorCode::Invalid, "outside");
        failure(f.ws.rollback("start", only(&[])), ErrorCode::Invalid, "empty");
        assert_eq!((f.ids(), f.text("a")), (ids, "2".into()));
    });
}

#[test]
fn a_workspace_that_is_gone_comes_back() {
    each_way(|f| {
        f.write("a/b", "1");
        f.chmod("", 0o750);
        f.save("start");
        f.remove("");
        f.write("c", "in a new folder of the same name");
        assert_eq!(f.save("recreated").counts.added, 1);
        f.write("c", "edited");
        assert_eq!(f.save("edited").counts.modified, 1);
        f.remove("");
        failure(f.try_save("gone"), ErrorCode::NotFound, "roll back");
        assert_eq!(marked(&f.other().diff("start", None, DiffOptions::default()).unwrap()), ["- a/b"]);
        f.rollback("start");
        assert_eq!((f.text("a/b"), f.root.metadata().unwrap().mode() & 0o777), ("1".into(), 0o750));
    });
}

#[test]
fn no_restore_without_a_safety_snapshot() {
    let (f, disk) = (Fixture::new(Way::Walk), VolatileDisk::default());
    let ws = disk.workspace(&f.root, f.options());
    ws.checkpoint(CheckpointOptions { id: Some("start".into()), ..Default::default() }).unwrap();
    f.write("unsaved", "precious");
    disk.observe(|_| Err(std::io::ErrorKind::StorageFull.into()));
    failure(ws.rollback("start", RollbackOptions::default()), ErrorCode::StoreFull, "disk is full");
    assert_eq!((f.text("unsaved"), ws.list().unwrap().len()), ("precious".into(), 1));
}

#[test]
fn a_write_after_the_safety_snapshot_survives() {
    let (f, disk) = (Fixture::new(Way::Watcher), VolatileDisk::default());
    let ws = disk.workspace(&f.root, f.options());
    f.write_all(&["edited", "deleted", "quiet"], "1");
    ws.checkpoint(CheckpointOptions { id: Some("start".into()), ..Default::default() }).unwrap();
    f.write_all(&["edited", "quiet", "added", "dir/added"], "2");
    f.remove("deleted");
    let (root, synced) = (f.root.clone(), disk.0.lock().syncs);
    let raced = ["added", "deleted", "dir/newcomer", "edited"];
    let mut once = Some(());
    disk.observe(move |state| match once.take_if(|()| state.syncs > synced) {
        Some(()) => raced.iter().try_for_each(|path| fs::write(root.join(path), "3")),
        None => Ok(()),
    });
    let restore = ws.rollback("start", RollbackOptions::default()).unwrap();
    assert_eq!(reasons(&restore.kept), raced.map(|path| (path.into(), Reason::Changed)));
    assert_eq!(marked(&restore.changes), ["- dir/added", "M quiet"]);
    assert_eq!(raced.map(|path| f.text(path)), ["3"; 4]);
    assert_eq!(f.picture().len(), 6);
}

/// Stops a restore dead at each of its steps in turn, and hands `then` the wreck's picture.
fn interrupt_each_step(then: impl Fn(&Fixture, &Picture, &Picture, InterruptedRestore)) {
    for step in 1.. {
        let f = Fixture::in_memory(Way::Watcher);
        for path in ["edited", "gone/deep/a", "was a file", "was a dir/a", "locked/a"] {
            f.write(path, path);
        }
        f.chmod("locked", 0o555);
        f.save("start");
        let start = f.picture();
        f.chmod("locked", 0o755);
        for path in ["gone", "was a file", "was a dir"] {
            f.remove(path);
        }
        f.write_all(&["edited", "new/a", "new/b", "was a file/a", "was a file/b", "was a dir", "locked/a"], "2");
        f.chmod("locked", 0o555);
        let wreck = f.picture();
        f.ws.progress().fuse.store(step, Relaxed);
        let outcome = f.try_rollback("start");
        f.ws.progress().fuse.store(0, Relaxed);
        if outcome.is_ok() {
            return assert!(step > 15);
        }
        then(&f, &start, &wreck, f.other().status().unwrap().interrupted_restore.unwrap());
        assert_eq!(f.ws.status().unwrap().interrupted_restore, None);
        f.chmod("locked", 0o755);
    }
}

#[test]
fn asking_again_finishes_an_interrupted_restore() {
    interrupt_each_step(|f, start, wreck, interrupted| {
        f.ws.cleanup(Some(Keep::Count(0))).unwrap();
        let restore = f.rollback(&interrupted.target);
        assert_same(&f.picture(), start, "finished");
        assert_eq!((restore.safety.as_ref(), &restore.kept), (Some(&interrupted.safety), &vec![]));
        f.ws.redo(RedoOptions::default()).unwrap();
        assert_same(&f.picture(), wreck, "and back");
    });
}

#[test]
fn an_interrupted_restore_can_be_taken_back() {
    interrupt_each_step(|f, _, wreck, interrupted| {
        f.rollback(&interrupted.safety);
        assert_same(&f.picture(), wreck, "by its safety snapshot");
    });
    interrupt_each_step(|f, _, wreck, _| {
        f.ws.redo(RedoOptions::default()).unwrap();
        assert_same(&f.picture(), wreck, "by redo");
    });
}

#[test]
fn a_restore_is_planned_afresh_once_a_file_or_a_snapshot_has_changed() {
    interrupt_each_step(|f, start, _, interrupted| {
        f.write_all(&["edited", "not in the plan"], "typed after the crash");
        let safety = f.rollback(&interrupted.target).safety.unwrap();
        assert_same(&f.picture(), start, "restored");
        assert_eq!(f.ws.read(&safety, "not in the plan").unwrap(), b"typed after the crash");
    });
    interrupt_each_step(|f, start, _, interrupted| {
        assert!(f.save("meanwhile").skipped.iter().all(|skip| skip.reason == Reason::Internal));
        assert_ne!(f.rollback(&interrupted.target).safety, Some(interrupted.safety));
        assert_same(&f.picture(), start, "restored");
    });
}

#[test]
fn a_repository_is_whole_or_gone_wherever_its_removal_stops() {
    for step in 1.. {
        let f = Fixture::in_memory(Way::Watcher);
        f.save("start");
        f.write_all(&["clone/a", "clone/.git/HEAD", "clone/.git/objects/ab/c", "clone/.git/refs/heads/main"], "1");
        let repository = picture(&f.at("clone/.git"));
        f.ws.progress().fuse.store(step, Relaxed);
        if f.try_rollback("start").is_ok() {
            return assert!(step > 3);
        }
        assert!(!f.at("clone/.git").exists() || picture(&f.at("clone/.git")) == repository, "step {step}");
        f.rollback("start");
        assert_eq!(f.picture().len(), 0);
    }
}

#[test]
fn what_the_target_left_out_and_is_gone_is_named() {
    let f = Fixture::new(Way::Watcher);
    f.write(".ws-ckptignore", "data/");
    f.write("app/data/x", "never saved");
    f.save("start");
    f.remove("app");
    failure(f.ws.rollback("start", only(&["app/data/x"])), ErrorCode::NotFound, "left app/data/x out");
    let restore = f.rollback("start");
    assert_eq!((reasons(&restore.lost), restore.kept), (vec![("app/data".into(), Reason::Ignored)], vec![]));
}

#[test]
fn a_database_is_never_parted_from_its_log() {
    let f = Fixture::new(Way::Watcher);
    f.write(".ws-ckptignore", "ignored.db");
    f.write("saved.db", [1; 1024]);
    f.save("start");
    for named in ["saved.db", "saved.db-wal"] {
        f.write_all(&["saved.db", "saved.db-wal", "ignored.db", "ignored.db-wal"], [2; 1024]);
        assert_eq!(marked(&f.ws.rollback("start", only(&[named])).unwrap().changes), ["M saved.db", "- saved.db-wal"]);
    }
    assert_eq!(
        reasons(&f.rollback("start").kept),
        ["ignored.db", "ignored.db-wal"].map(|path| (path.into(), Reason::Ignored))
    );
}
