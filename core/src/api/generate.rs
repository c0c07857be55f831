//! Generates the bindings' result types from `results`. `WS_CKPT_GENERATE=1 cargo test -p ws-ckpt generate` writes them.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::json::camel_case;
use super::*;

/// Every type that a call of the libraries returns.
#[derive(schemars::JsonSchema)]
#[expect(dead_code)]
struct Returned(Snapshot, Change, Restore, Version, PathInfo, Removal, Status, Verified, TurnInfo);

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Python,
    TypeScript,
}

struct Generator {
    definitions: Map<String, Value>,
    language: Language,
}

impl Generator {
    fn new(language: Language) -> Self {
        let settings = schemars::generate::SchemaSettings::default().for_serialize();
        let schema = settings.into_generator().into_root_schema_for::<Returned>();
        Self { definitions: schema.get("$defs").unwrap().as_object().unwrap().clone(), language }
    }

    fn pick(&self, python: &str, typescript: &str) -> String {
        if self.language == Language::Python { python } else { typescript }.to_owned()
    }

    /// The types that have fields, each after those that it uses.
    fn records(&self) -> Vec<(&String, &Value)> {
        let (mut ordered, mut waiting): (Vec<_>, Vec<_>) =
            (Vec::new(), self.definitions.iter().filter(|(_, schema)| schema.get("properties").is_some()).collect());
        while !waiting.is_empty() {
            let uses = |schema: &Value, name: &String| schema.to_string().contains(&format!("/{name}\""));
            let next = waiting.iter().position(|(_, schema)| !waiting.iter().any(|(name, _)| uses(schema, name)));
            ordered.push(waiting.remove(next.unwrap()));
        }
        ordered
    }

    /// The name of the record that a field holds one or several of.
    fn record_in<'a>(&self, schema: &'a Value) -> Option<&'a str> {
        let inner = [schema, &schema["items"], &schema["anyOf"][0]];
        let name = inner.iter().find_map(|schema| schema["$ref"].as_str())?.rsplit('/').next()?;
        self.definitions[name].get("properties").map(|_| name)
    }

    fn type_of(&self, schema: &Value) -> String {
        if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
            return self.record_in(schema).map_or_else(|| self.type_of(&self.definitions[name]), str::to_owned);
        }
        // A variant with a comment is listed apart from the others.
        let variants = schema["oneOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice);
        let words =
            variants.iter().flat_map(|group| group["enum"].as_array().into_iter().flatten().chain(group.get("const")));
        let words: Vec<String> = words.map(Value::to_string).collect();
        if !words.is_empty() {
            return self.pick(&format!("Literal[{}]", words.join(", ")), &words.join(" | "));
        }
        if let Some(choices) = schema["anyOf"].as_array() {
            return choices.iter().map(|choice| self.type_of(choice)).collect::<Vec<_>>().join(" | ");
        }
        let kinds = schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
        let name = |kind: &Value| match kind.as_str().unwrap() {
            "string" if schema["format"] == "date-time" => self.pick("datetime", "string"),
            "string" => self.pick("str", "string"),
            "integer" => self.pick("int", "number"),
            "boolean" => self.pick("bool", "boolean"),
            "null" => self.pick("None", "null"),
            "object" => self.pick("dict[str, Any]", "Record<string, unknown>"),
            _ => self.pick("list[T]", "T[]").replace('T', &self.type_of(&schema["items"])),
        };
        kinds.iter().map(name).collect::<Vec<_>>().join(" | ")
    }

    fn python(&self) -> String {
        let mut code = String::from(
            "\"\"\"What `Workspace` returns. Generated from `core/src/api/results.rs`; do not edit.\"\"\"\n\n\
             from dataclasses import dataclass\nfrom datetime import datetime\nfrom typing import Any, Literal\n",
        );
        let mut nested = String::new();
        for (name, schema) in self.records() {
            write!(code, "\n\n@dataclass(frozen=True, slots=True)\nclass {name}:\n").unwrap();
            doc(schema).inspect(|doc| writeln!(code, "    \"\"\"{doc}\"\"\"\n").unwrap());
            for (field, schema) in schema["properties"].as_object().unwrap() {
                writeln!(code, "    {field}: {}", self.type_of(schema)).unwrap();
                doc(schema).inspect(|doc| writeln!(code, "    \"\"\"{doc}\"\"\"").unwrap());
                if let Some(class) = self.record_in(schema).or((schema["format"] == "date-time").then_some("datetime"))
                {
                    writeln!(nested, "    ({name}, \"{field}\", {class}),").unwrap();
                }
            }
        }
        format!(
            "{code}\n\n# The fields whose JSON has to be turned into another type.\nNESTED: list[tuple[type, str, type]] = [\n{nested}]\n"
        )
    }

    fn typescript(&self) -> String {
        let mut code =
            String::from("// What `Workspace` returns. Generated from `core/src/api/results.rs`; do not edit.\n");
        for (name, schema) in self.records() {
            code += "\n";
            doc(schema).inspect(|doc| writeln!(code, "/** {doc} */").unwrap());
            writeln!(code, "export interface {name} {{").unwrap();
            for (field, schema) in schema["properties"].as_object().unwrap() {
                doc(schema).inspect(|doc| writeln!(code, "  /** {doc} */").unwrap());
                writeln!(code, "  {}: {};", camel_case(field), self.type_of(schema)).unwrap();
            }
            code += "}\n";
        }
        code
    }
}

fn doc(schema: &Value) -> Option<String> {
    schema["description"].as_str().map(|text| text.replace('\n', " "))
}

#[test]
fn the_bindings_types_are_current() {
    for (path, code) in [
        ("bindings-python/python/ws_ckpt/_results.py", Generator::new(Language::Python).python()),
        ("bindings-node/results.d.ts", Generator::new(Language::TypeScript).typescript()),
    ] {
        let path = format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("WS_CKPT_GENERATE").is_some() {
            std::fs::write(&path, &code).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == code, "{path} is out of date; see api/generate.rs");
    }
}
