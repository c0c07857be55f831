//! Stores that a release wrote must open whole, and a newer one is left alone.

use serde_json::json;

use super::*;
use crate::agent::{Access, Agent, Call, Chat, Host, Prompt};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

/// A plugin, and a chat whose key Rust and JSON would quote differently.
fn chat_in(f: &Fixture) -> (Agent, Chat) {
    let agent = Agent::with_options(Host::OpenClaw, f.scratch.join("state"), Ok(f.options()));
    (agent, Chat { session: "agent:主/\"\u{200b}\u{1}".into(), workspace: f.root.clone(), ..Chat::default() })
}

fn close(agent: Agent) {
    agent.close().wait().unwrap();
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let f = Fixture::new(Way::Watcher);
    f.save("one");
    f.ws.close();
    fs::write(f.store().join("format"), "ws-ckpt store format 2\n").unwrap();
    let (before, ws) = (picture(&f.store()), f.other());
    failure(ws.list(), ErrorCode::Refused, "upgrade");
    failure(ws.checkpoint(CheckpointOptions::default()), ErrorCode::Refused, "format 2");
    failure(ws.forget(), ErrorCode::Refused, "format 2");
    ws.close();
    assert_eq!(picture(&f.store()), before);
}

/// What was done to make the store in `tests/format-1`. Returns what each named snapshot holds.
fn history_of_format_1(f: &Fixture) -> BTreeMap<&'static str, Picture> {
    let mut pictures = BTreeMap::new();
    let mut save = |id: &'static str, pin| {
        for (path, item) in f.picture().into_iter().filter(|item| !matches!(item.1, Item::Link(_))) {
            f.chmod(path, if matches!(item, Item::Dir(_)) { 0o750 } else { 0o640 });
        }
        let metadata = json!({ "made": [id] }).as_object().cloned();
        f.ws.checkpoint(CheckpointOptions {
            id: Some(id.into()),
            message: Some("消息".into()),
            metadata,
            pin,
            if_changed: false,
        })
        .unwrap();
        pictures.insert(id, f.picture().into_iter().filter(|item| !item.0.ends_with("left.log")).collect());
    };
    f.write(".ws-ckptignore", "*.log\n");
    f.write_all(&["left.log", "目录/name\n"], "small");
    (0..40).for_each(|name| f.write(format!("paged/{name}"), ""));
    let lines: String = (0..30_000).map(|line| format!("this is line number {line} of many\n")).collect();
    f.write("chunked", [lines.as_bytes(), &vec![0; 3 << 20]].concat());
    symlink("chunked", f.at("link")).unwrap();
    fs::create_dir(f.at("empty")).unwrap();
    save("first", true);
    f.write("deleted", "only in a snapshot that is gone");
    f.save("deleted");
    f.ws.delete(&["deleted".into()], false).unwrap();
    f.remove("deleted");
    let ((agent, chat), call) = (chat_in(f), Call { tool: "exec".into(), ..Call::default() });
    // They only remove, so that undoing them does not depend on who owns the files.
    for path in ["paged/1", "paged/2"] {
        agent.begin_turn(&chat, Some(&Prompt { text: path.into(), ..Prompt::default() })).wait().unwrap();
        assert_eq!(agent.before_tool(&chat, &call).wait(std::time::Duration::MAX, || true), None);
        f.remove(path);
        agent.after_tool(&chat, &call).wait().unwrap();
        agent.end_turn(&chat).wait().unwrap();
    }
    close(agent);
    f.write("paged/7", "edited");
    save("second", false);
    fs::rename(f.at("chunked"), f.at("renamed")).unwrap();
    save("undone", false);
    f.ws.undo(None, Default::default()).unwrap();
    pictures
}

#[test]
#[ignore = "replaces tests/format-1, which must never change once a release has written that format"]
fn write_the_store_of_format_1() {
    let f = Fixture::new(Way::Walk);
    history_of_format_1(&f);
    f.ws.close();
    fs::remove_dir_all(FORMAT_1).and_then(|()| fs::create_dir(FORMAT_1)).unwrap();
    for name in fs::read_dir(f.store()).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()) {
        if name == "tip" || name.ends_with(".index") || name.ends_with(".log1") {
            fs::copy(f.store().join(&name), Path::new(FORMAT_1).join(name)).unwrap();
        }
    }
    fs::write(Path::new(FORMAT_1).join("format"), "ws-ckpt store format 1\n/workspace\n").unwrap();
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let today = Fixture::new(Way::Walk);
    let pictures = history_of_format_1(&today);
    for without in [".index", "nothing"] {
        let f = Fixture::new(Way::Walk);
        fs::create_dir_all(f.store()).unwrap();
        let stored = fs::read_dir(FORMAT_1).unwrap().map(Result::unwrap);
        for file in stored.filter(|file| !file.file_name().to_str().unwrap().ends_with(without)) {
            fs::copy(file.path(), f.store().join(file.file_name())).unwrap();
        }
        assert_eq!(f.ws.verify().unwrap().snapshots, 7);
        let facts = |f: &Fixture| -> Vec<_> {
            f.ws.list().unwrap().into_iter().map(|s| (s.message, s.metadata, s.pinned, s.counts, s.skipped)).collect()
        };
        assert_eq!(facts(&f), facts(&today));
        for (id, expected) in &pictures {
            assert_same(&f.exported(id).unwrap(), expected, id);
        }
        assert_eq!(f.ws.with_session(|session| crate::restore::latest_undoable(session)).unwrap()[0].id, "second");

        // Were chunks cut elsewhere today, every large file would look modified.
        let blob = |f: &Fixture| {
            f.ws.with_entry("first", |session, entry| {
                crate::workspace::extract::find_file(session, &entry, Path::new("chunked"))
            })
        };
        assert_eq!(blob(&f).unwrap(), blob(&today).unwrap());

        f.ws.rollback("second", RollbackOptions::default()).unwrap();
        let (agent, chat) = chat_in(&f);
        let roll_back = |target: &str| {
            let access = Access { owner: true, file_tools: true, ..Access::default() };
            agent.call_tool(&chat, "ws-ckpt-rollback", json!({ "target": target }), access).wait().unwrap().text
        };
        let text = roll_back("last_turn");
        assert!(text.starts_with("Undid turn 2 (\"paged/2\")"), "{text}");
        assert!(f.at("paged/2").exists() && !f.at("paged/1").exists());
        roll_back("session_start");
        assert_same(&f.picture(), &pictures["first"], "session_start");
        close(agent);
    }
}
