use super::*;

#[test]
fn arguments_are_checked_before_anything_is_done() {
    let stage = Stage::new(Host::Hermes);
    let chat = stage.begin("a", "go");
    for (tool, arguments, mentions) in [
        ("delete", json!({"id": "x", "snapshot": "all"}), "call ws-ckpt-checkpoint"),
        ("delete", json!({}), "needs the argument snapshot"),
        ("delete", json!({"snapshot": []}), "no snapshot was named"),
        ("delete", json!({"snapshot": ["all", "x"]}), "all by itself"),
        ("list", json!({"target": "x"}), "call ws-ckpt-rollback"),
        ("rollback", json!({"target": "session_start", "preveiw": true}), "unknown argument \"preveiw\""),
        ("rollback", json!({"target": "session_start", "preview": "maybe"}), "true or false"),
        ("rollback", json!({"target": "session_start", "paths": []}), "empty"),
        ("rollback", json!({"target": "session_start", "paths": ""}), "empty"),
        ("rollback", json!({"target": "session_start", "paths": ["../x"]}), ".."),
        ("checkpoint", json!({"id": "last_turn"}), "reserved"),
        ("checkpoint", json!("x"), "an object"),
        ("config", json!({"action": "update", "key": "colour", "value": "1"}), "one of autoCheckpoint"),
        ("config", json!({"action": "update", "key": "maxStoreSize"}), "both key"),
        ("config", json!({"key": "maxSnapshotsNum", "value": 0}), "above 0"),
        ("config", json!({"key": "maxSnapshotsDuration", "value": 7}), "not a duration"),
        ("create", json!({}), "no tool"),
    ] {
        stage.refusal(&chat, tool, arguments, ErrorCode::Invalid, mentions);
    }
    assert_eq!(stage.snapshots().len(), 1);
    let loose = json!({"id": 7, "message": null, "pin": "true", "workspace": ""});
    assert_has(&stage.tool(&chat, "checkpoint", loose), "Created snapshot 7 ");
    assert!(stage.snapshots()[1].pinned);
}

#[test]
fn a_guest_gets_checkpoint_and_status_on_its_own_workspace() {
    let stage = Stage::new(Host::OpenClaw);
    let (chat, other) = (stage.chat("a"), stage.scratch.join("state"));
    for access in [Access { owner: false, ..full_access() }, Access { file_tools: false, ..full_access() }] {
        for spec in tool_specs() {
            let (tool, id) = (&spec.name["ws-ckpt-".len()..], access.owner.to_string());
            let mut arguments = if tool == "checkpoint" { json!({ "id": id }) } else { json!({}) };
            let code = stage.try_tool(&chat, tool, arguments.clone(), access.clone()).code;
            assert_eq!(code, spec.restricted.then_some(ErrorCode::Refused), "{tool}");
            assert_eq!(spec.restricted, !["checkpoint", "status"].contains(&tool));
            arguments["workspace"] = json!(other);
            assert_eq!(stage.try_tool(&chat, tool, arguments, access.clone()).code, Some(ErrorCode::Refused));
        }
    }
    assert_has(&stage.tool(&chat, "checkpoint", json!({"id": "x", "workspace": other})), "/state ");
}

#[test]
fn a_sandboxed_chat_stays_in_its_workspace_and_a_remote_one_is_refused() {
    let stage = Stage::new(Host::OpenClaw);
    stage.set(&stage.chat("owner"), "workspace", "../elsewhere");
    let boxed = Chat { sandboxed: true, ..stage.chat("a") };
    std::os::unix::fs::symlink("../state", stage.root.join("way-out")).unwrap();
    for (tool, arguments) in [
        ("list", json!({"workspace": "way-out"})),
        ("config", json!({"key": "workspace", "value": "../state"})),
        ("config", json!({"key": "autoCheckpoint", "value": false})),
    ] {
        stage.refusal(&boxed, tool, arguments, ErrorCode::Refused, "sandboxed");
    }
    assert_has(&stage.tool(&boxed, "status", json!({"workspace": "."})), "/work\n");

    let remote = Chat { remote: Some("ssh".into()), ..stage.chat("r") };
    stage.refusal(&remote, "checkpoint", json!({"id": "x"}), ErrorCode::Refused, "ssh backend");
    stage.before(&remote);
    assert_has(&stage.agent().take_notice("r").unwrap(), "ssh backend");
}

#[test]
fn delete_takes_full_ids_and_spares_pins() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.chat("a");
    for id in ["one", "two", "three", "a,b", "kept"] {
        stage.tool(&chat, "checkpoint", json!({"id": id, "pin": id == "kept"}));
    }
    stage.refusal(&chat, "delete", json!({"snapshot": "thr"}), ErrorCode::NotFound, "full id");
    stage.refusal(&chat, "delete", json!({"snapshot": ["one", "kept"]}), ErrorCode::Refused, "pinned");
    assert_has(&stage.tool(&chat, "delete", json!({"snapshot": "a,b"})), "Deleted 1 snapshot (a,b)");
    assert_has(&stage.tool(&chat, "delete", json!({"snapshot": "one, two"})), "Deleted 2 snapshots");
    assert_has(&stage.tool(&chat, "delete", json!({"snapshot": "all"})), "1 pinned snapshot left");
    assert_eq!(stage.story(), ["kept"]);
}

#[test]
fn a_long_list_is_paged_within_the_cap_and_shows_every_snapshot_once() {
    let stage = Stage::new(Host::Hermes);
    let (chat, workspace) = (stage.chat("a"), stage.workspace());
    for n in 0..120 {
        let message = Some("two\nlines \"quoted\" 中文".into());
        workspace.checkpoint(CheckpointOptions { id: Some(format!("s{n}")), message, ..Default::default() }).unwrap();
    }
    let (mut before, mut seen) = (Value::Null, Vec::new());
    while seen.len() < 120 {
        let text = stage
            .try_tool(&chat, "list", json!({ "before": before }), Access { max_chars: Some(3000), ..full_access() })
            .text;
        assert!(json!(text).to_string().chars().count() < 3000);
        assert_has(&text, &format!("{} snapshots", 120 - seen.len()));
        let ids =
            text.lines().filter(|line| line.starts_with('s')).map(|line| line.split(' ').next().unwrap().to_owned());
        seen.splice(..0, ids);
        before = json!(seen[0]);
        let more = format!(
            "{} older snapshots not shown. To see them, call ws-ckpt-list with before: {before}",
            120 - seen.len()
        );
        assert_eq!(text.contains(&more), seen.len() < 120, "{text}");
    }
    assert_eq!(seen, (0..120).map(|n| format!("s{n}")).collect::<Vec<_>>());
}

#[test]
fn a_diff_folds_repositories_and_says_what_the_cap_left_out() {
    let stage = Stage::new(Host::OpenClaw);
    stage.write("old", "same text");
    let chat = stage.begin("a", "go");
    stage.before(&chat);
    [".git/a", ".git/b/c", "sub/.git/d", "x\n+ forged"].iter().for_each(|path| stage.write(path, "1\n"));
    fs::rename(stage.root.join("old"), stage.root.join("new")).unwrap();
    stage.after(&chat);
    let text = stage.tool(&chat, "diff", json!({"from": "last_turn", "to": "last_turn"}));
    let lines = ["M .git/ (2 changes inside)", "M sub/.git/ (1 change inside)", "R old -> new", "+ \"x\\n+ forged\""];
    assert_eq!(text.lines().skip(1).collect::<Vec<_>>(), lines);

    let capped = |tool, arguments| {
        let text = stage.try_tool(&chat, tool, arguments, Access { max_chars: Some(2000), ..full_access() }).text;
        assert!(text.len() < 2000, "{text}");
        text
    };
    stage.write("long", &"line\n".repeat(1000));
    let text = capped("diff", json!({"from": "session_start", "patch": true}));
    let left = 1000 - text.matches("+line").count();
    assert_has(&text, &format!("Not shown: {left} more lines of the patch of long, and the patches of 2 more files."));
    (0..500).for_each(|n| stage.write(&format!("many/{n:03}"), "1"));
    let text = capped("diff", json!({"from": "session_start", "paths": ["many"]}));
    let shown = text.matches("+ many").count();
    assert_has(&text, &format!("{} more changes not shown, from many/{shown:03} on.", 500 - shown));
    let text = capped("rollback", json!({"target": "session_start"}));
    ["- many/ (500 changes inside)", "includeGit", "To take this back"].iter().for_each(|part| assert_has(&text, part));
}

#[test]
fn the_cores_advice_reaches_the_model_in_terms_of_tools() {
    let stage = Stage::new(Host::OpenClaw);
    stage.refusal(&stage.chat("a"), "diff", json!({"from": "none"}), ErrorCode::NotFound, "call ws-ckpt-list to see");
    let at_home = Chat { workspace: stage.scratch.join("user"), ..stage.chat("b") };
    stage.refusal(
        &at_home,
        "checkpoint",
        json!({"id": "all-of-it"}),
        ErrorCode::Refused,
        "(ws-ckpt-config, key workspace)",
    );
}
