//! The records of snapshots, through every call that reads them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use super::{Edit, Editor, scratch};
use crate::store::{Durability, Folder, Store};
use crate::{CheckpointOptions, DiffOptions, ErrorCode, Home, Keep, Options, RollbackOptions, Workspace};

pub(super) fn sample_workspace() -> PathBuf {
    let root = scratch("workspace");
    fs::create_dir_all(root.join("folder/empty")).unwrap();
    for (path, text) in [(".ws-ckptignore", "ignored"), ("ignored", ""), ("file", "one"), ("folder/inner", "two")] {
        fs::write(root.join(path), text).unwrap();
    }
    std::os::unix::fs::symlink("file", root.join("link")).unwrap();
    root
}

struct Sample {
    workspace: Workspace,
    store: PathBuf,
    files: Vec<(PathBuf, Vec<u8>)>,
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn sample() -> Sample {
    let (root, options) = (sample_workspace(), Options::new(Home::at(scratch("home"))));
    // A private descriptor table would hide the message of a panic.
    let options = Options { watch: false, portable: true, ..options };
    let workspace = Workspace::open_with(&root, options).unwrap();
    for (id, pin) in [("one", true), ("two", false), ("three", false)] {
        fs::write(root.join("file"), id).unwrap();
        let metadata = serde_json::from_str(r#"{"key":[1]}"#).ok();
        let (id, message) = (Some(id.into()), Some("text".into()));
        workspace.checkpoint(CheckpointOptions { id, message, metadata, pin, if_changed: false }).unwrap();
    }
    workspace.undo(None, Default::default()).unwrap();
    let store = workspace.status().unwrap().store;
    let files = files_in(&store).map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    Sample { workspace, store, files }
}

/// Edits each record's name and value.
pub fn records(edits: &[Edit]) {
    static SAMPLE: LazyLock<Sample> = LazyLock::new(sample);
    let Sample { workspace, store, files } = &*SAMPLE;
    files_in(store).try_for_each(fs::remove_file).unwrap();
    files.iter().try_for_each(|(path, bytes)| fs::write(path, bytes)).unwrap();
    let mut store = Store::open(Arc::new(Folder(store.clone()))).unwrap();
    let records = store.records(&[], &[], usize::MAX).unwrap();
    let mut editor = Editor::new(edits, 2 * records.len());
    for (name, value) in records {
        store.stage(name.clone(), None);
        store.stage(editor.edit(&name), Some(editor.edit(&value)));
    }
    store.commit(Durability::Unsynced).unwrap();
    // Nothing here writes the workspace, which all runs share.
    let outcomes = [
        workspace.list().map(drop),
        workspace.status().map(drop),
        workspace.ancestor(3).map(drop),
        workspace.changes("two", DiffOptions { patch: true, ..Default::default() }).map(drop),
        workspace.rollback("o", RollbackOptions { preview: true, ..RollbackOptions::default() }).map(drop),
        workspace.undo(None, crate::UndoOptions { preview: true, ..Default::default() }).map(drop),
        workspace.verify().map(drop),
        workspace.checkpoint(CheckpointOptions::default()).map(drop),
        workspace.cleanup(Some(Keep::Count(2))).map(drop),
    ];
    for error in outcomes.into_iter().filter_map(Result::err) {
        assert!(error.code() != ErrorCode::Internal && !edits.is_empty(), "{error:?}");
    }
}
