//! Diffs, and reading snapshots without restoring them.

use super::*;

#[test]
fn each_kind_of_change_is_listed_once() {
    each_way(|f| {
        for path in ["edited", "moved", "removed", "chmodded", "touched", "becomes a dir"] {
            f.write(path, format!("{path}\n"));
        }
        f.save("old");
        f.write("edited", "now\r\nno newline");
        f.write("touched", "touched\n");
        f.write("binary", [0, 1, 2]);
        for path in ["removed", "becomes a dir"] {
            f.remove(path);
        }
        f.write("becomes a dir/a", "a\n");
        fs::rename(f.at("moved"), f.at("there")).unwrap();
        fs::create_dir(f.at("empty")).unwrap();
        f.chmod("chmodded", 0o700);
        let with_patches = DiffOptions { patch: true, ..Default::default() };
        let size = f.store_files(".log1")[0].metadata().unwrap().len();
        let live = f.ws.diff("old", None, with_patches.clone()).unwrap();
        assert_eq!(f.store_files(".log1")[0].metadata().unwrap().len(), size);
        let expected = [
            "- becomes a dir",
            "+ becomes a dir/a",
            "+ binary",
            "M chmodded",
            "M edited",
            "+ empty",
            "- removed",
            "R there",
        ];
        assert_eq!(marked(&live), expected);
        assert!(live[2].patch.as_ref().unwrap().ends_with("GIT binary patch\nliteral 3\nKcmZQzWC8#H2LJ>B\n\n"));
        assert!(live[2].readable_patch().unwrap().ends_with("new file mode 100644\nBinary files differ\n"));
        assert_eq!(live[7].patch.as_deref(), Some("diff --git a/moved b/there\nrename from moved\nrename to there\n"));
        let patch = "diff --git a/edited b/edited\n--- a/edited\n+++ b/edited\n@@ -1 +1,2 @@\n-edited\n+now\r\n+no newline\n\\ No newline at end of file\n";
        assert_eq!(live[4].patch.as_deref(), Some(patch));
        assert_eq!(f.save("new").counts, Counts { added: 3, modified: 2, removed: 2, renamed: 1 });
        assert_eq!(f.ws.diff("old", Some("new"), with_patches).unwrap(), live);
        let some = DiffOptions { paths: Some(vec!["edited".into()]), ..Default::default() };
        assert_eq!(marked(&f.ws.diff("old", Some("new"), some).unwrap()), ["M edited"]);
    });
}

#[test]
fn files_are_read_and_exported_exactly() {
    let f = Fixture::new(Way::Walk);
    let large = [noise(1, 700_000), vec![0; 3 << 20], noise(2, 10), vec![0; 2 << 20]].concat();
    f.write("dir/large", &large);
    f.save("one");
    let mut streamed = Vec::new();
    f.ws.read_into("one", "dir/large", &mut streamed).unwrap();
    assert!(streamed == large && f.ws.read("one", "dir/large").unwrap() == large);
    assert_same(&f.exported("one").unwrap(), &f.picture(), "export");
    failure(f.ws.read("one", "dir"), ErrorCode::Invalid, "folder");
    failure(f.ws.read("one", "other"), ErrorCode::NotFound, "other");
    failure(f.ws.export("one", f.at("dir")), ErrorCode::Exists, "not an empty folder");

    // The restored file has holes where the original had zeros, and is no change.
    f.remove("dir");
    f.rollback("one");
    assert!(f.at("dir/large").metadata().unwrap().blocks() * 512 < 2 << 20);
    assert_eq!(f.save_if_changed(), None);
}

#[test]
fn snapshots_are_named_by_id_or_unique_prefix() {
    let f = Fixture::new(Way::Walk);
    for id in ["ab", "abc", "abd", "名前"] {
        f.save(id);
    }
    assert_eq!([f.ws.snapshot("ab").unwrap().id, f.ws.snapshot("名").unwrap().id], ["ab", "名前"]);
    failure(f.ws.snapshot("a"), ErrorCode::Ambiguous, "\"abc\"");
    failure(f.ws.delete(&["ab".into(), "名".into()], false), ErrorCode::NotFound, "full id");
    failure(f.try_save("ab"), ErrorCode::Exists, "already");
    for id in ["", "a/b", "a\nb", "last_turn", "session_start", "all", &"é".repeat(129)] {
        failure(f.try_save(id), ErrorCode::Invalid, "choose another");
    }
    let page = f.ws.list_page(Page { limit: Some(2), before: Some("名前".into()), ..Page::default() }).unwrap();
    assert_eq!(page.iter().map(|snapshot| &snapshot.id).collect::<Vec<_>>(), ["abc", "abd"]);
    assert_eq!(f.ids().len(), 4);
}
