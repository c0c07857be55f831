//! Errors and reasons in the command's terms, where the way out is a flag or another command.

use crate::api::error::some_of;
use crate::wording::shell_word;
use crate::{Error, Reason};

/// `place` is the `-w` that a printed command needs, with its leading space, or nothing.
pub(super) fn for_error(error: &Error, place: &str) -> String {
    match error {
        Error::UnfitWorkspace { path, what } => {
            format!("{} is {what}; choose a project's own folder as the workspace, with -w DIR", path.display())
        }
        Error::NoSuchSnapshot { name } => {
            format!("there is no snapshot {name:?}; `ws-ckpt list{place}` shows their ids")
        }
        Error::NoSuchTurn { id } => format!("there is no turn {id:?}; `ws-ckpt turns` shows their ids"),
        Error::Pinned { id } => format!("{id:?} is pinned; unpin it first, or delete it with --force"),
        Error::Conflict(conflict) => format!(
            "{conflict}. Add `--conflicts keep` to undo the rest, or `--conflicts overwrite` to take the old versions"
        ),
        Error::AmbiguousUndo { snapshot, head, paths } => {
            // A rollback would leave a repository alone.
            let discard = match paths.iter().any(|path| path.repository().is_some()) {
                true => format!("ws-ckpt checkpoint{place} && ws-ckpt undo{place}"),
                false => format!("ws-ckpt rollback {}{place}", flag("-s", head)),
            };
            format!(
                "nothing was undone, because there are unsaved changes to {}.\nTo undo those, run `{discard}`\nTo keep \
                 them and undo the snapshot, run `ws-ckpt undo {}{place}`",
                some_of(paths.iter()),
                flag("-s", snapshot)
            )
        }
        Error::UnclearTurn { chat, turn, snapshot } => format!(
            "nothing was undone, because turn {turn} of the chat {chat:?} changed no saved file for certain, or was \
             started by its host.\nTo see what each turn did, run `ws-ckpt turns{place}`\nTo undo the latest saved \
             changes, run `ws-ckpt undo {}{place}`",
            flag("-s", snapshot)
        ),
        other => other.message(),
    }
}

pub(super) fn for_reason(reason: Reason) -> &'static str {
    match reason {
        Reason::Git => "a repository that differs; --include-git rewinds it too",
        other => other.explain(),
    }
}

/// A value that begins with a hyphen has to be joined to its flag.
pub(super) fn flag(name: &str, value: &str) -> String {
    format!("{name}{}{}", if value.starts_with('-') { "=" } else { " " }, shell_word(value))
}
