//! Records an undo's moves in the reflog, and merges the stash, which is the reflog of `refs/stash`.

use bstr::ByteSlice;
use gix_hash::ObjectId;
use gix_ref::file::log::LineRef;

use super::Repository;
use super::refs::{Refs, STASH, Value};
use crate::api::error::Result;
use crate::path::RelPath;

impl Repository<'_, '_> {
    /// Appends a line to the log at `path`, if the ref has one. Lines that the change destroyed come back before it.
    pub(super) fn log_move(&mut self, path: &RelPath, from: Option<ObjectId>, to: Option<ObjectId>) -> Result<()> {
        let [before, after, live] = self.views.each(|view| view.read(path))?;
        if before.is_none() && live.is_none() {
            return Ok(());
        }
        let [before, after, live] = [before, after, live].map(Option::unwrap_or_default);
        let mut log = if after.starts_with(&before) || live.starts_with(&before) { Vec::new() } else { before };
        let restored = log.clone();
        log.extend(live.lines_with_terminator().filter(|line| !restored.contains_str(line)).flatten());
        if let Some(to) = to {
            let (from, now) = (from.unwrap_or(to.kind().null()), jiff::Timestamp::now().as_second());
            let verb = if self.reversal.is_redo { "redo" } else { "undo" };
            log.extend(format!("{from} {to} ws-ckpt <ws-ckpt@localhost> {now} +0000\tws-ckpt: {verb}\n").bytes());
        }
        self.write(path, &log)
    }

    /// Brings back each log that the change emptied, as `git reflog expire` does, of a ref that `refs` has.
    pub(super) fn restore_emptied_logs(&mut self, refs: &Refs, live: &Refs) -> Result<()> {
        let (before, after) = (&self.views.before, &self.views.after);
        if before.node("logs")? == after.node("logs")? {
            return Ok(());
        }
        for (name, _) in before.forest().leaves(before.node("logs")?)? {
            let (path, value) = (RelPath::from("logs").join(name.as_bytes()), refs.values.get(&name));
            // The log of a ref that moves has been seen to already.
            if value.is_some() && value == live.values.get(&name) && name != STASH && self.was_emptied(&path)? {
                self.log_move(&path, None, None)?;
            }
        }
        Ok(())
    }

    pub(super) fn was_emptied(&self, log: &RelPath) -> Result<bool> {
        let [before, after, _] =
            self.views.each(|view| Ok(view.node(log)?.and_then(|node| node.content()).map_or(0, |blob| blob.len)))?;
        Ok(before > 0 && after == 0)
    }

    /// Takes out the entries that the change pushed, and puts back those that it dropped.
    pub(super) fn reverse_stash(&mut self, result: &mut Refs, refs: [&Refs; 3]) -> Result<()> {
        let (name, log) = (RelPath::from(STASH), RelPath::from("logs/refs/stash"));
        let (logs, [old_top, new_top, top]) = (self.views.sides(&log)?, refs.map(|refs| refs.values.get(&name)));
        if logs.before == logs.after && old_top == new_top {
            return Ok(());
        }
        let top = if logs.live == logs.after && top == new_top {
            self.set_if_different(&log, logs.before)?;
            old_top.cloned()
        } else {
            self.merge_stash_log(&log)?.map(Value::Object)
        };
        self.write_ref(&name, top.as_ref())?;
        result.values.remove(&name);
        result.values.extend(top.map(|top| (name, top)));
        Ok(())
    }

    /// Returns the newest entry that is left.
    fn merge_stash_log(&mut self, log: &RelPath) -> Result<Option<ObjectId>> {
        let texts = self.views.each(|view| Ok(view.read(log)?.unwrap_or_default()))?;
        let [before, after, mut entries] = texts.each_ref().map(|text| {
            Vec::from_iter(text.lines().filter_map(|line| Some((LineRef::from_bytes(line).ok()?.new_oid(), line))))
        });
        let has = |entries: &[(ObjectId, &[u8])], id: &ObjectId| entries.iter().any(|entry| entry.0 == *id);
        entries.retain(|(id, _)| has(&before, id) || !has(&after, id));
        // An entry goes back after the nearest older one that is still there.
        let mut position = 0;
        for entry in &before {
            match entries.iter().position(|other| other.0 == entry.0) {
                Some(found) => position = found + 1,
                None if !has(&after, &entry.0) => {
                    entries.insert(position, *entry);
                    position += 1;
                }
                None => {}
            }
        }
        let (mut text, mut previous) = (Vec::new(), self.views.before.hash.null());
        for (id, line) in &entries {
            text.extend([previous.to_string().as_bytes(), &line[id.kind().len_in_hex()..], b"\n"].concat());
            previous = *id;
        }
        if entries.is_empty() {
            self.set_if_different(log, None)?
        } else {
            self.write(log, &text)?
        }
        Ok(entries.last().map(|entry| entry.0))
    }
}
