//! The benchmark's way into the Rust interface: makes one call for each line of input, and answers with its time.
//! `tests/bench/tools.py` describes the lines.

use std::error::Error;
use std::time::Instant;

use serde_json::{Value, json};
use ws_ckpt::{CheckpointOptions, Page, Workspace};

fn main() -> Result<(), Box<dyn Error>> {
    let mut handle: Option<Workspace> = None;
    for line in std::io::stdin().lines() {
        let words: Vec<String> = serde_json::from_str(&line?)?;
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let started = Instant::now();
        let value = match (&words[..], &handle) {
            (["ready"], _) => Value::Null,
            (["open", folder], _) => json!(handle.insert(Workspace::open(folder)?).path()),
            (["checkpoint"], Some(ws)) => {
                json!(ws.checkpoint(CheckpointOptions { if_changed: true, ..Default::default() })?.map(|made| made.id))
            }
            (["diff", old, new], Some(ws)) => json!(ws.diff(old, Some(new), Default::default())?.len()),
            (["rollback", target], Some(ws)) => json!(ws.rollback(target, Default::default())?.changes.len()),
            (["undo", snapshot], Some(ws)) => json!(ws.undo(Some(snapshot), Default::default())?.changes.len()),
            (["redo"], Some(ws)) => json!(ws.redo(Default::default())?.changes.len()),
            (["log", path], Some(ws)) => json!(ws.log(path, Default::default())?.len()),
            (["list"], Some(ws)) => json!(ws.list_page(Page { limit: Some(10), ..Page::default() })?.len()),
            (["close"], Some(ws)) => {
                ws.close();
                Value::Null
            }
            _ => return Err(format!("cannot do {words:?} now").into()),
        };
        println!("{}", json!([started.elapsed().as_secs_f64() * 1e3, value]));
    }
    Ok(())
}
