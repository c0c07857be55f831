//! Sets or clears one retention rule of a workspace, without waking another that a wider layer holds switched off.

use std::path::Path;

use super::{Home, Keep, Setting, Settings};
use crate::api::error::Result;

/// What to write to the workspace's `file` so that `change` takes effect, and no other rule starts to delete.
pub(crate) fn rule_changes(home: &Home, file: &Path, change: Setting) -> Result<Vec<Setting>> {
    let (own, wider_is_on) = (Settings::of_layer(file)?, home.settings()?.auto_cleanup);
    let (own_count, own_age) = (own.max_snapshots.map(Keep::Count), own.max_age.map(Keep::Age));
    let (asked, own_same, own_other) = match change {
        Setting::MaxSnapshots(count) => (count.map(Keep::Count), own_count, own_age),
        Setting::MaxAge(age) => (age.map(Keep::Age), own_age, own_count),
        _ => return Ok(vec![change]),
    };
    let is_on = Settings::load(home.config_files().chain([file]))?.auto_cleanup;
    Ok(match (asked, own_other) {
        (Some(_), _) if is_on => vec![change],
        (Some(rule), _) => vec![Setting::KeepOnly(rule), Setting::AutoCleanup(Some(true))],
        // The file may hold a wider layer's rule switched off under this key.
        (None, _) if own_same.is_none() => Vec::new(),
        (None, _) if !own.auto_cleanup => vec![change],
        (None, Some(_)) if wider_is_on => vec![change],
        (None, Some(other)) => vec![Setting::KeepOnly(other)],
        (None, None) if wider_is_on => vec![change, Setting::AutoCleanup(None)],
        (None, None) => vec![Setting::MaxSnapshots(None), Setting::MaxAge(None), Setting::AutoCleanup(None)],
    })
}
