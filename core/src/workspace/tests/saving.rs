//! What a checkpoint holds, and what it says of the rest.

use super::*;

const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

#[test]
fn special_files_are_named_and_stop_nothing() {
    each_way(|f| {
        assert!(
            std::process::Command::new("mkfifo")
                .arg(f.at("pipe"))
                .arg(f.at(".ws-ckptignore"))
                .status()
                .unwrap()
                .success()
        );
        let _socket = std::os::unix::net::UnixListener::bind(f.at("socket")).unwrap();
        f.write_all(&["nul", "nested/.git/HEAD", ".env", "ignored by git"], "1");
        f.write(".gitignore", "*");
        let snapshot = f.save("one");
        assert_eq!(
            reasons(&snapshot.skipped),
            [".ws-ckptignore", "pipe", "socket"].map(|path| (path.into(), Reason::Special))
        );
        assert_eq!(snapshot.counts.added, 5);
        assert_eq!(snapshot.warning.unwrap(), "Fix .ws-ckptignore, which was not applied: it is not a plain file.");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn any_name_comes_back_exactly() {
    each_way(|f| {
        let names: [&[u8]; 8] = [
            "中文".as_bytes(),
            b" lead",
            b"-dash",
            b"a\n+ forged",
            b"\xff\xfe",
            "\u{e9}".as_bytes(),
            "e\u{301}".as_bytes(),
            &[b'n'; 255],
        ];
        for name in names {
            f.write(Path::new(OsStr::from_bytes(name)).join(OsStr::from_bytes(name)), name);
        }
        f.save("start");
        let start = f.picture();
        for name in names {
            f.remove(Path::new(OsStr::from_bytes(name)).join(OsStr::from_bytes(name)));
        }
        assert_eq!(marked(&f.rollback("start").changes).join("\n").lines().count(), names.len());
        assert_same(&f.picture(), &start, "restored");
    });
}

#[test]
fn folders_past_the_depth_limit_are_named_and_paths_past_path_max_are_saved() {
    use rustix::fs::{Mode, mkdirat};
    each_way(|f| {
        let mut dir = crate::sys::open_dir(rustix::fs::CWD, &f.root).unwrap();
        for _ in 0..260 {
            mkdirat(&dir, "twenty letters long..", Mode::RWXU).unwrap();
            dir = crate::sys::open_dir(&dir, "twenty letters long..").unwrap();
        }
        let skipped = f.save("deep").skipped;
        assert_eq!((skipped[0].path.names().count(), skipped[0].reason), (257, Reason::TooDeep));
        f.remove("twenty letters long..");
        f.rollback("deep");
        assert_eq!(f.ws.diff("deep", None, DiffOptions::default()).unwrap(), []);
        f.ws.verify().unwrap();
    });
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen_and_a_touch_is_not() {
    each_way(|mut f| {
        f.write("a", "1");
        std::thread::sleep(std::time::Duration::from_millis(30));
        f.save("start");
        let mtime = f.at("a").metadata().unwrap().modified().unwrap();
        let set_time =
            |f: &Fixture, time| fs::File::options().write(true).open(f.at("a")).unwrap().set_modified(time).unwrap();
        f.reopen();
        f.write("a", "2");
        set_time(&f, mtime);
        assert_eq!(f.save_if_changed().unwrap().counts.modified, 1);
        set_time(&f, std::time::UNIX_EPOCH);
        assert_eq!(f.save_if_changed(), None);
    });
}

#[test]
fn ignore_rules_read_the_same_however_they_were_saved() {
    for text in ["*\n!keep\n", "\u{feff}*\r\n\r\n# comment\r\n!keep  \r\n"] {
        let f = Fixture::new(Way::Watcher);
        f.write(".ws-ckptignore", text);
        f.write_all(&["keep", "drop"], "");
        let snapshot = f.save("one");
        assert_eq!((reasons(&snapshot.skipped), snapshot.counts.added), (vec![("drop".into(), Reason::Ignored)], 2));
    }
    for (bytes, cause) in [(&b"\xff\xfe*\0"[..], "UTF-8"), (b"ok\n[z-a]\n", "line 2"), (b"a\rb\r", "CR")] {
        let f = Fixture::new(Way::Watcher);
        f.write(".ws-ckptignore", bytes);
        assert!(f.save("one").warning.unwrap().contains(cause));
    }
}

#[test]
fn an_ignore_file_that_cannot_be_read_is_named() {
    let f = Fixture::new(Way::Watcher);
    symlink(".gitignore", f.at(".ws-ckptignore")).unwrap();
    assert!(f.save("one").warning.unwrap().contains("a link to a file that is not there"));
    f.write(".gitignore", "");
    assert_eq!(f.save("two").warning, None);
}

#[test]
fn caches_are_left_out_until_a_rule_takes_them_back() {
    each_way(|f| {
        f.write("fake/CACHEDIR.TAG", "no signature");
        f.write("target/out", "1");
        f.save("before the tag");
        f.write("target/CACHEDIR.TAG", TAG);
        assert_eq!(reasons(&f.save_if_changed().unwrap().skipped), [("target".into(), Reason::Cache)]);
        f.write_all(&["target/more", "other/CACHEDIR.TAG"], TAG);
        assert_eq!(f.save_if_changed(), None);
        f.remove("other/CACHEDIR.TAG");
        f.write("other/work", "no longer a cache");
        assert_eq!(f.save_if_changed().unwrap().skipped.len(), 1);
        f.write(".ws-ckptignore", "!target/\n");
        f.save("taken back");
        assert_eq!(f.ws.read("taken back", "target/out").unwrap(), b"1");
    });
}

#[test]
fn our_own_store_and_the_hosts_state_are_left_out() {
    let mut f = Fixture::new(Way::Watcher);
    let home = Home { host_state_dirs: vec![f.at(".host")], ..Home::at(f.at(".ws")) };
    f.ws = Workspace::open_with(&f.root, Options::new(home)).unwrap();
    f.write(".host/state.db", "1");
    assert_eq!(reasons(&f.save("one").skipped), [".host", ".ws"].map(|path| (path.into(), Reason::Internal)));
    f.save_if_changed();
    let log = f.store_files(".log1")[0].clone();
    let size = log.metadata().unwrap().len();
    for turn in 0..100 {
        f.write(".host/state.db", turn.to_string());
        assert_eq!(f.save_if_changed(), None);
    }
    assert_eq!(log.metadata().unwrap().len(), size);
}

#[test]
fn a_workspace_is_an_ordinary_folder() {
    let f = Fixture::new(Way::Walk);
    f.write("file", "");
    let home = Home { user_dir: Some(f.root.clone()), ..f.options().home };
    let open = |path: &Path| Workspace::open_with(path, Options::new(home.clone())).map(drop);
    failure(open(&f.at(".")), ErrorCode::Refused, "choose");
    failure(open(Path::new("/")), ErrorCode::Refused, "choose");
    failure(open(&f.at("file")), ErrorCode::Invalid, "is a file");
    failure(open(&f.at("missing")), ErrorCode::NotFound, "missing");
    assert!(
        f.ws.list().unwrap().is_empty() && f.ws.status().unwrap().head.is_none() && !f.scratch.join("home").exists()
    );
}

#[test]
fn a_moved_workspace_keeps_its_history() {
    let f = Fixture::new(Way::Watcher);
    f.write("a", "1");
    f.save("one");
    let moved = f.scratch.join("moved");
    fs::rename(&f.root, &moved).unwrap();
    f.ws.cleanup(None).unwrap();
    assert!(!f.ws.status().unwrap().workspace_exists);
    let there = Workspace::open_with(&moved, f.options()).unwrap();
    there.adopt(&f.root).unwrap();
    assert_eq!(there.read("one", "a").unwrap(), b"1");
    assert_eq!((Workspace::known(&f.options().home).unwrap().folders, f.ids()), (vec![moved.clone()], vec![]));
    fs::rename(&moved, &f.root).unwrap();
    f.ws.adopt(&moved).unwrap();
    assert_eq!(f.save_if_changed(), None);
    assert_eq!(f.other().forget().unwrap().deleted, ["one"]);
    f.save("afresh");
    assert_eq!(f.other().read("afresh", "a").unwrap(), b"1");
}

#[test]
fn rules_reach_into_a_repository_only_by_name() {
    let f = Fixture::new(Way::Watcher);
    f.write(".ws-ckptignore", "release/\n.git/lfs/\n");
    f.write_all(&["release/1", ".git/refs/heads/release/1", ".git/lfs/blob"], "1");
    assert_eq!(reasons(&f.save("one").skipped), [".git/lfs", "release"].map(|path| (path.into(), Reason::Ignored)));
}
