//! Results as JSON with their fields in camelCase, for JavaScript.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use super::error::{ErrorCode, Result};

/// The keys inside a snapshot's `metadata` are the user's, and stay as they are.
pub fn to_camel_case_json(value: &impl Serialize) -> Result<String> {
    let mut json = Vec::new();
    let written = value.serialize(&mut serde_json::Serializer::with_formatter(&mut json, CamelCase::default()));
    let json =
        written.map_err(|bug| bug.to_string()).and_then(|()| String::from_utf8(json).map_err(|bug| bug.to_string()));
    json.map_err(|bug| ErrorCode::Internal.error(bug))
}

pub(super) fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..word.len().min(1)].to_uppercase() + &word[word.len().min(1)..])
}

#[derive(Default)]
struct CamelCase {
    is_in_key: bool,
    /// How many values deep the writer is in a `metadata`, counting from the key itself.
    metadata_depth: usize,
}

impl Formatter for CamelCase {
    fn begin_object_key<W: ?Sized + Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.is_in_key = self.metadata_depth == 0;
        self.metadata_depth += usize::from(!self.is_in_key);
        writer.write_all(if first { b"" } else { b"," })
    }

    fn end_object_key<W: ?Sized + Write>(&mut self, _writer: &mut W) -> io::Result<()> {
        self.is_in_key = false;
        Ok(())
    }

    fn end_object_value<W: ?Sized + Write>(&mut self, _writer: &mut W) -> io::Result<()> {
        self.metadata_depth = self.metadata_depth.saturating_sub(1);
        Ok(())
    }

    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        if self.is_in_key && fragment.contains('_') {
            return writer.write_all(camel_case(fragment).as_bytes());
        }
        self.metadata_depth += usize::from(self.is_in_key && fragment == "metadata");
        writer.write_all(fragment.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn field_names_change_and_the_users_keys_do_not() {
        let value = serde_json::json!({"old_path": "a_b", "metadata": {"my_key": [{"in_side": 1}], "b_c": 2}, "freed_bytes": 1});
        let expected = r#"{"oldPath":"a_b","metadata":{"my_key":[{"in_side":1}],"b_c":2},"freedBytes":1}"#;
        assert_eq!(super::to_camel_case_json(&value).unwrap(), expected);
    }
}
