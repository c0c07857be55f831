use super::*;

#[test]
fn openclaws_state_file_wins_over_the_manifest_and_keeps_workspaces_by_agent() {
    let stage = Stage::new(Host::OpenClaw);
    stage.agent().configure(Configured { auto_checkpoint: Some(false), workspace: None, ..Configured::default() });
    stage.turn("a", "f", "1");
    assert!(!stage.scratch.join("home").exists());

    let chat = stage.begin("a", "switch on, then write");
    assert_has(&stage.set(&chat, "autoCheckpoint", "ON"), "autoCheckpoint: true");
    stage.edit(&chat, "f", "2");
    assert_eq!(stage.story(), ["session_start 0 initial", "turn_end 1 switch on, then write"]);

    let other = Chat { agent: Some("other".into()), ..stage.chat("b") };
    stage.set(&other, "workspace", "~/new/place");
    let place = stage.scratch.join("user/new/place");
    assert_has(&stage.tool(&other, "list", json!({})), &format!("1 snapshot in {}", place.display()));
    assert_has(&stage.tool(&chat, "config", json!({})), "/work (the agent's own folder)");
    let saved = fs::read(stage.scratch.join("state/ws-ckpt/plugin-state.json")).unwrap();
    let saved: Value = serde_json::from_slice(&saved).unwrap();
    assert_eq!(saved, json!({"autoCheckpoint": true, "workspaces": {"other": place}}));
    assert_has(&stage.set(&chat, "autoCheckpoint", "unset"), "autoCheckpoint: false");
}

#[test]
fn files_are_read_as_people_save_them() {
    for (host, text) in [
        (Host::OpenClaw, "\u{feff}{\r\n  // mine\r\n  \"AutoCheckpoint\": \"False\",\r\n}\r\n"),
        (Host::Hermes, "\u{feff}plugins:\r\n  ws-ckpt:\r\n\r\n    autocheckpoint: Off # mine\r\n"),
        (Host::Hermes, "quiet: &quiet no\nplugins: {ws-ckpt: {autoCheckpoint: *quiet}}"),
    ] {
        let stage = Stage::new(host);
        let file = lock(&stage.agent().0.switches).path().to_owned();
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
        assert_has(&stage.tool(&stage.chat("a"), "config", json!({})), "autoCheckpoint: false");
    }
}

#[test]
fn hermes_config_keeps_its_comments_and_is_left_alone_when_broken_or_managed() {
    let stage = Stage::new(Host::Hermes);
    let (chat, file) = (stage.chat("a"), stage.scratch.join("state/config.yaml"));
    let original = "# top\nmodel: ${MODEL}  # beside\nplugins:\n  enabled:\n  - ws-ckpt\n";
    fs::write(&file, original).unwrap();
    let off = json!({"action": "update", "key": "autoCheckpoint", "value": false});
    let result = stage.try_tool(&chat, "config", off.clone(), Access { managed: true, ..full_access() });
    assert_has(&result.text, "managed by a package manager");
    stage.refusal(&chat, "config", json!({"key": "workspace", "value": "~"}), ErrorCode::Refused, "home directory");
    assert_eq!(fs::read_to_string(&file).unwrap(), original);

    stage.tool(&chat, "config", off.clone());
    let edited = original.replace("plugins:\n", "plugins:\n  ws-ckpt:\n    autoCheckpoint: false\n");
    assert_eq!(fs::read_to_string(&file).unwrap(), edited);

    fs::write(&file, "plugins: [unclosed\n").unwrap();
    stage.refusal(&chat, "config", off, ErrorCode::Invalid, "cannot parse");
    assert_eq!(fs::read_to_string(&file).unwrap(), "plugins: [unclosed\n");
}

#[test]
fn limits_go_to_this_workspaces_toml_and_hold_at_once() {
    let stage = Stage::new(Host::OpenClaw);
    let chat = stage.chat("a");
    assert_has(&stage.set(&chat, "maxSnapshotsNum", "2"), "Automatic cleanup is on");
    stage.set(&chat, "maxSnapshotsDuration", "2w");
    stage.set(&chat, "maxStoreSize", "5GiB");
    ["1", "2", "3"].iter().for_each(|text| stage.turn("a", "f", text));
    assert_eq!(stage.snapshots().len(), 2);
    let view = stage.tool(&chat, "config", json!({"action": "view"}));
    assert_has(&view, "maxSnapshotsNum: 2\nmaxSnapshotsDuration: 2w\nmaxStoreSize: 5.0 GiB");
    assert_eq!(options(&stage.scratch).home.settings().unwrap().max_snapshots, None);
    stage.set(&chat, "maxSnapshotsNum", "unset");
    assert_has(&stage.set(&chat, "maxSnapshotsDuration", "unset"), "Automatic cleanup is off");
}

#[test]
fn the_hosts_state_folder_is_left_out_by_every_later_snapshot() {
    let stage = Stage::new(Host::Hermes);
    let agent = Agent::with_options(Host::Hermes, stage.root.join("hermes"), Ok(options(&stage.scratch)));
    stage.write("hermes/state.db", "1");
    agent.start_chat(&stage.chat("a")).wait().unwrap();
    let by_hand = stage.workspace().checkpoint(CheckpointOptions::default()).unwrap().unwrap();
    assert_eq!(by_hand.skipped[0].path, "hermes");
}

#[test]
fn a_rule_set_by_tool_wakes_no_other() {
    let stage = Stage::new(Host::OpenClaw);
    let (chat, home) = (stage.chat("a"), options(&stage.scratch).home);
    home.configure(&[Setting::MaxSnapshots(Some(1)), Setting::AutoCleanup(Some(false))]).unwrap();
    let by_age_alone = "the unpinned ones older than 30d.";
    assert_has(&stage.set(&chat, "maxSnapshotsDuration", "30d"), by_age_alone);
    assert_has(&stage.set(&chat, "maxSnapshotsNum", 9), "beyond the newest 9, and those older than 30d.");
    assert_has(&stage.set(&chat, "maxSnapshotsNum", "unset"), by_age_alone);
    stage.turn("a", "f", "1");
    assert_has(&stage.set(&chat, "maxSnapshotsDuration", "unset"), "cleanup is off");
    stage.turn("a", "f", "2");
    assert_eq!(stage.snapshots().len(), 3);
    assert_eq!(stage.workspace().settings(), home.settings());

    home.configure(&[Setting::AutoCleanup(Some(true))]).unwrap();
    stage.workspace().configure(&[Setting::AutoCleanup(Some(false))]).unwrap();
    assert_has(&stage.set(&chat, "maxSnapshotsNum", "unset"), "cleanup is off");
    stage.set(&chat, "maxSnapshotsDuration", "30d");
    assert_has(&stage.set(&chat, "maxSnapshotsNum", "unset"), by_age_alone);
}

#[test]
fn a_no_break_space_in_the_settings_is_named() {
    let stage = Stage::new(Host::OpenClaw);
    fs::create_dir(stage.scratch.join("home")).unwrap();
    for line in ["max_snapshots\u{a0}= 5", "max_snapshots =\u{a0}5", "\u{a0}max_age = \"1d\""] {
        fs::write(stage.scratch.join("home/config.toml"), format!("# mine\n{line}\n")).unwrap();
        stage.refusal(&stage.chat("a"), "config", json!({}), ErrorCode::Invalid, "line 2 has a no-break");
    }
}
