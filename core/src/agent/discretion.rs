//! Trouble told without files' names, for chats that may not be allowed to see them. A hook cannot tell who will read.

use crate::api::Snapshot;
use crate::api::error::{Error, ErrorCode};
use crate::wording::count;

const WHO_KNOWS: &str = "ws-ckpt-status gives the owner the details.";

/// What a snapshot is missing.
#[derive(Debug)]
pub(crate) struct Shortfall {
    pub named: String,
    pub nameless: String,
}

impl Shortfall {
    pub fn of(snapshot: &Snapshot) -> Option<Self> {
        let named = snapshot.warning.clone()?;
        let nameless = match snapshot.skipped.iter().filter(|skip| skip.reason.is_gap()).count() {
            0 => format!("Some files may not be saved as intended. {WHO_KNOWS}"),
            gaps => format!("Not saved: {}. {WHO_KNOWS}", count(gaps, "path")),
        };
        Some(Self { named, nameless })
    }
}

/// Keeps the message only for the codes that tell of the request or the settings.
pub(crate) fn nameless(error: &Error) -> Error {
    let cause = match error.code() {
        ErrorCode::StoreFull => "the store is at its max_store_size, or its disk is nearly full",
        ErrorCode::Io => "a file or the store could not be read or written",
        ErrorCode::Corrupt => "the store is damaged",
        ErrorCode::Internal | ErrorCode::Conflict => "ws-ckpt hit a bug",
        _ => return error.clone(),
    };
    error.code().error(format!("{cause}. {WHO_KNOWS}"))
}
