//! Checks a model's arguments against a tool's table. Hosts guess at misspelt tool names, so nothing unknown passes.

use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::api::error::{ErrorCode, Result};
use crate::api::tools::{Kind, Parameter, Tool};
use crate::hosts::settings::parse_switch;

/// Arguments that passed the check, each in its one plain form.
pub(super) struct Arguments(Map<String, Value>);

impl Arguments {
    pub fn check(tool: Tool, given: Value) -> Result<Self> {
        let invalid = |problem: String| ErrorCode::Invalid.error(format!("{problem}. Nothing was done."));
        let mut given = match given {
            Value::Object(given) => given,
            Value::Null => Map::new(),
            _ => return Err(invalid(format!("the arguments of {} must be an object", tool.name()))),
        };
        let names: Vec<_> = tool.parameters().iter().map(|each| each.name).collect();
        if let Some(unknown) = given.keys().find(|key| !names.contains(&key.as_str())) {
            let hint = match (tool, unknown.as_str()) {
                (Tool::Checkpoint, _) => "",
                (_, "id" | "message" | "pin") => ". To create a snapshot, call ws-ckpt-checkpoint",
                (Tool::Rollback, _) => "",
                (_, "target") => ". To restore a snapshot, call ws-ckpt-rollback",
                _ => "",
            };
            let (name, names) = (tool.name(), names.join(", "));
            return Err(invalid(format!("unknown argument {unknown:?}: {name} takes {names}{hint}")));
        }
        let mut checked = Map::new();
        for Parameter { name, kind, required, about } in tool.parameters() {
            let about = about.trim_end_matches('.');
            // Some models fill in every optional argument, with nothing in it.
            let blank = |value: &Value| value.is_null() || (value == "" && !matches!(kind, Kind::Paths));
            match given.remove(*name).filter(|value| !blank(value)) {
                Some(value) => {
                    let value = kind.accept(value).map_err(|wanted| invalid(format!("{name} must be {wanted}")))?;
                    checked.insert((*name).to_owned(), value);
                }
                None if *required => {
                    return Err(invalid(format!("{} needs the argument {name}: {about}", tool.name())));
                }
                None => {}
            }
        }
        Ok(Self(checked))
    }

    /// These arguments with those of `changes`, in which a null removes one.
    pub fn with(&self, changes: Value) -> Value {
        let mut arguments = self.0.clone();
        arguments.extend(changes.as_object().cloned().unwrap_or_default());
        arguments.retain(|_, value| !value.is_null());
        arguments.into()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// For an argument that the table requires.
    pub fn given(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| value == true)
    }

    pub fn texts(&self, name: &str) -> Option<Vec<String>> {
        Some(self.0.get(name)?.as_array()?.iter().filter_map(Value::as_str).map(str::to_owned).collect())
    }

    pub fn paths(&self) -> Option<Vec<PathBuf>> {
        Some(self.texts("paths")?.into_iter().map(PathBuf::from).collect())
    }
}

impl Kind {
    /// The value in plain form, or what was wanted instead.
    fn accept(self, value: Value) -> Result<Value, String> {
        let text = |value: &Value| match value {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            Value::Bool(flag) if matches!(self, Self::Flag | Self::Scalar) => Some(flag.to_string()),
            _ => None,
        };
        match self {
            Self::Text => text(&value).map(Value::from).ok_or("a string".into()),
            Self::Scalar => text(&value).map(Value::from).ok_or("a string, a number, true or false".into()),
            Self::Flag => {
                text(&value).and_then(|text| parse_switch(&text).ok()).map(Value::from).ok_or("true or false".into())
            }
            Self::OneOf(words) => {
                let word = text(&value).and_then(|text| words.iter().find(|w| w.eq_ignore_ascii_case(text.trim())));
                word.map(|&word| word.into()).ok_or_else(|| format!("one of {}, not {value}", words.join(", ")))
            }
            Self::Paths | Self::Ids => {
                // A list may arrive as JSON text from a provider that has no union types.
                let items = match value {
                    Value::Array(items) => items,
                    Value::String(one) => serde_json::from_str::<Vec<String>>(&one)
                        .map_or_else(|_| vec![one.into()], |many| many.into_iter().map(Value::from).collect()),
                    one => vec![one],
                };
                let texts = items.iter().map(|item| text(item).filter(|text| !text.is_empty()).map(Value::from));
                texts.collect::<Option<Value>>().ok_or("a list of strings, none of them empty".into())
            }
        }
    }
}
