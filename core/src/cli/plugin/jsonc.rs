//! Brings a JSON5 file to a new value while keeping its comments and layout.

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};

pub(in crate::cli) fn parse(text: &str) -> Result<Value, String> {
    Ok(root(text)?.to_serde_value().unwrap_or_else(|| Map::new().into()))
}

/// `text`, changed only where it differs from `wanted`.
pub(super) fn patched(text: &str, wanted: &Value) -> Result<String, String> {
    let root = root(text)?;
    let (object, members) = root.object_value_or_create().zip(wanted.as_object()).ok_or("it must hold one object")?;
    patch_object(&object, members);
    let mark = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    Ok(format!("{mark}{root}"))
}

fn root(text: &str) -> Result<CstRootNode, String> {
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    CstRootNode::parse(text.trim_start_matches('\u{feff}'), &options).map_err(|cause| cause.to_string())
}

fn patch_object(object: &CstObject, wanted: &Map<String, Value>) {
    for property in object.properties() {
        let name = property.name().and_then(|name| name.decoded_value().ok()).unwrap_or_default();
        let old = property.value();
        match (wanted.get(&name), old.as_ref().and_then(|v| v.as_object()), old.as_ref().and_then(|v| v.as_array())) {
            (None, ..) => property.remove(),
            (Some(new), ..) if property.to_serde_value().as_ref() == Some(new) => {}
            (Some(Value::Object(members)), Some(inner), _) => patch_object(&inner, members),
            (Some(Value::Array(items)), _, Some(array)) => patch_array(&array, items),
            (Some(new), ..) => property.set_value(input(new)),
        }
    }
    for (name, value) in wanted.iter().filter(|(name, _)| object.get(name).is_none()) {
        object.append(name, input(value));
    }
}

fn patch_array(array: &CstArray, wanted: &[Value]) {
    let mut wanted = wanted.iter().peekable();
    for element in array.elements() {
        let old = element.to_serde_value();
        let is_like = |new: &&Value| Some(*new) == old.as_ref() || (new.is_object() && element.as_object().is_some());
        match (wanted.next_if(is_like), element.as_object()) {
            (Some(Value::Object(members)), Some(object)) => patch_object(&object, members),
            (Some(_), _) => {}
            (None, _) => element.remove(),
        }
    }
    wanted.for_each(|new| drop(array.append(input(new))));
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(members.iter().map(|(k, v)| (k.clone(), input(v))).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_is_rewritten() {
        let text = "// top\n{\n  a: 'x', // why\n  list: [\n    1, // one\n    2,\n  ],\n  gone: 1,\n}\n";
        let wanted = serde_json::json!({"a": "x", "list": [1, 3], "new": true});
        let expected = "// top\n{\n  a: 'x', // why\n  list: [\n    1, // one\n    3,\n  ],\n  \"new\": true,\n}\n";
        assert_eq!(patched(text, &wanted).unwrap(), expected);
    }
}
