//! What someone other than the owner can learn and do.

use super::*;

fn guest() -> Access {
    Access { owner: false, ..full_access() }
}

#[test]
fn a_guest_is_never_told_a_files_name() {
    for (cap, told) in [("200KiB", "Not saved: 1 path."), ("1KiB", "max_store_size")] {
        let stage = Stage::new(Host::OpenClaw);
        stage.set(&stage.chat("owner"), "maxStoreSize", cap);
        stage.write("secret", &noise());
        let chat = stage.begin("a", "hello");
        let notice = stage.agent().take_notice("a").unwrap();
        let saved = stage.try_tool(&chat, "checkpoint", json!({"id": "x"}), guest()).text;
        let status = stage.try_tool(&chat, "status", json!({}), guest()).text;
        [&notice, &saved].iter().for_each(|text| assert_has(text, told));
        [&notice, &saved, &status].iter().for_each(|text| assert!(!text.contains("secret"), "{text}"));
        assert_has(&stage.tool(&chat, "status", json!({})), "secret");
    }
}

#[test]
fn a_guests_status_passes_the_chats_notice_on() {
    let stage = Stage::new(Host::OpenClaw);
    stage.set(&stage.chat("owner"), "maxStoreSize", "200KiB");
    stage.write("secret", &noise());
    let chat = stage.begin("a", "hello");
    assert_has(&stage.try_tool(&chat, "status", json!({}), guest()).text, "Tell the user");
}

#[test]
fn guests_cannot_push_the_owners_snapshots_out() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.chat("a");
    let save = |id: &str| stage.try_tool(&chat, "checkpoint", json!({ "id": id }), guest());
    stage.turn("a", "f", "1");
    assert!(!save("one").is_error && !save("two").is_error);
    stage.set(&chat, "maxSnapshotsNum", 4);
    assert_has(&save("three").text, "\"two\" is still there");
    assert_eq!(stage.snapshots().len(), 4);
    stage.tool(&chat, "delete", json!({"snapshot": "two"}));
    assert!(!save("three").is_error && save("four").is_error);
}

#[test]
fn an_incognito_chat_leaves_no_word_in_any_store() {
    let (stage, key) = (Stage::new(Host::OpenClaw), "agent:main:dashboard:incognito-hush");
    stage.write("../elsewhere/Makefile", "");
    let chat = stage.begin(key, "hush hush");
    let step = Call { arguments: json!({"command": "touch a ../elsewhere/b # hush"}), ..call("exec") };
    stage.open(&chat, &step);
    ["a", "../elsewhere/b"].iter().for_each(|path| stage.write(path, ""));
    stage.agent().after_tool(&chat, &step).wait().unwrap();
    stage.tool(&chat, "checkpoint", json!({"id": "hush-id", "message": "hush"}));
    stage.end(&chat);
    stage.roll_back(key, "last_turn");
    assert_eq!((stage.files(), stage.scratch.join("elsewhere/b").exists()), (String::new(), false));

    let mut kept = stage.tool(&stage.chat("other"), "list", json!({})) + &stage.log();
    for folder in [stage.root.clone(), stage.scratch.join("elsewhere")] {
        let workspace = Workspace::open_with(folder, options(&stage.scratch)).unwrap();
        let notes = workspace.with_session(|session| session.catalog.notes::<Value>("", "", usize::MAX)).unwrap();
        kept += &format!("{:?} {notes:?}", workspace.list().unwrap());
    }
    assert!(kept.contains("(incognito)") && !kept.contains("hush"), "{kept}");
}
