//! A host played by hand: hooks in the order that real ones fire them, around real edits.

mod following;
mod guests;
mod mishaps;
mod model;
mod rewinds;
mod settings;
mod steps;
mod tools;
mod turns;

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::*;
use crate::{CheckpointOptions, Clock, Home, Setting, Snapshot, Workspace};

struct Stage {
    host: Host,
    agent: RefCell<Agent>,
    scratch: PathBuf,
    root: PathBuf,
    runs: Cell<u32>,
    clock: Clock,
    /// Each hook runs on a new agent, as it would in a fresh process.
    is_forgetful: bool,
    log: RefCell<String>,
    _folder: tempfile::TempDir,
}

thread_local! {
    static IS_FORGETFUL: Cell<bool> = const { Cell::new(false) };
}

/// Runs the tests of a module once more, for a host that runs each hook in a fresh process.
macro_rules! again_with_no_memory {
    ($($name:ident),* $(,)?) => {
        mod with_no_memory {
            $(#[test]
            fn $name() {
                super::IS_FORGETFUL.set(true);
                super::$name();
            })*
        }
    };
}
use again_with_no_memory;

fn prompt(text: &str) -> Prompt {
    Prompt { text: text.into(), ..Prompt::default() }
}

fn full_access() -> Access {
    Access { owner: true, file_tools: true, ..Access::default() }
}

fn call(tool: &str) -> Call {
    Call { tool: tool.into(), ..Call::default() }
}

fn options(scratch: &Path) -> Options {
    Options::new(Home { user_dir: Some(scratch.join("user")), ..Home::at(scratch.join("home")) })
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.restart();
    }
}

impl Stage {
    fn new(host: Host) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scratch = folder.path().canonicalize().unwrap();
        ["work", "user", "state"].iter().for_each(|name| fs::create_dir(scratch.join(name)).unwrap());
        let clock = Clock::default();
        let agent = RefCell::new(Agent::with_options(
            host,
            scratch.join("state"),
            Ok(Options { clock: clock.clone(), ..options(&scratch) }),
        ));
        Self {
            host,
            agent,
            root: scratch.join("work"),
            scratch,
            runs: Cell::new(0),
            clock,
            is_forgetful: IS_FORGETFUL.get(),
            log: RefCell::default(),
            _folder: folder,
        }
    }

    fn agent(&self) -> Agent {
        if self.is_forgetful {
            self.restart();
        }
        self.agent.borrow().clone()
    }

    /// Forgets all that is not on disk.
    fn restart(&self) {
        let fresh = Agent::with_options(
            self.host,
            self.scratch.join("state"),
            Ok(Options { clock: self.clock.clone(), ..options(&self.scratch) }),
        );
        fresh.configure(self.agent.borrow().switch_file().configured);
        let old = self.agent.replace(fresh);
        old.close().wait().unwrap();
        self.log.borrow_mut().extend(old.take_log().into_iter().map(|line| line.text + "\n"));
    }

    fn chat(&self, session: &str) -> Chat {
        Chat { session: session.into(), workspace: self.root.clone(), ..Chat::default() }
    }

    fn begin(&self, session: &str, message: &str) -> Chat {
        let chat = Chat { run: Some(self.runs.replace(self.runs.get() + 1).to_string()), ..self.chat(session) };
        self.agent().begin_turn(&chat, Some(&prompt(message))).wait().unwrap();
        chat
    }

    fn before(&self, chat: &Chat) {
        self.open(chat, &call("exec"));
    }

    fn open(&self, chat: &Chat, call: &Call) {
        assert_eq!(self.agent().before_tool(chat, call).wait(std::time::Duration::MAX, || true), None);
    }

    fn after(&self, chat: &Chat) {
        self.agent().after_tool(chat, &call("exec")).wait().unwrap();
    }

    fn end(&self, chat: &Chat) {
        self.agent().end_turn(chat).wait().unwrap();
    }

    /// One tool call that writes a file.
    fn edit(&self, chat: &Chat, path: &str, text: &str) {
        self.before(chat);
        self.write(path, text);
        self.after(chat);
    }

    /// A whole turn that writes a file.
    fn turn(&self, session: &str, path: &str, text: &str) {
        let chat = self.begin(session, &format!("write {path}"));
        self.edit(&chat, path, text);
        self.end(&chat);
    }

    fn try_tool(&self, chat: &Chat, tool: &str, arguments: Value, access: Access) -> ToolResult {
        self.agent().call_tool(chat, &format!("ws-ckpt-{tool}"), arguments, access).wait().unwrap()
    }

    #[track_caller]
    fn tool(&self, chat: &Chat, tool: &str, arguments: Value) -> String {
        let result = self.try_tool(chat, tool, arguments, full_access());
        assert!(!result.is_error, "{}", result.text);
        result.text
    }

    #[track_caller]
    fn refusal(&self, chat: &Chat, tool: &str, arguments: Value, code: ErrorCode, mentions: &str) -> String {
        let result = self.try_tool(chat, tool, arguments, full_access());
        assert!(result.code == Some(code) && result.text.contains(mentions), "{}", result.text);
        result.text
    }

    #[track_caller]
    fn roll_back(&self, session: &str, target: &str) -> String {
        let chat = self.begin(session, "undo that");
        let text = self.tool(&chat, "rollback", json!({ "target": target }));
        self.end(&chat);
        text
    }

    #[track_caller]
    fn cannot_undo(&self, session: &str, code: ErrorCode, mentions: &str) -> String {
        let (before, chat) = (self.files(), self.begin(session, "undo that"));
        let reply = self.refusal(&chat, "rollback", json!({"target": "last_turn"}), code, mentions);
        assert_eq!(self.files(), before);
        reply
    }

    /// Makes the rollback call that a reply offers, counting from 0.
    #[track_caller]
    fn follow(&self, session: &str, reply: &str, index: usize) -> String {
        let offered =
            offered_calls(reply).into_iter().nth(index).unwrap_or_else(|| panic!("no such call in:\n{reply}"));
        self.tool(&self.begin(session, "do that"), "rollback", offered)
    }

    #[track_caller]
    fn set(&self, chat: &Chat, key: &str, value: impl Into<Value>) -> String {
        self.tool(chat, "config", json!({"action": "update", "key": key, "value": value.into()}))
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        fs::write(self.root.join(path), text).unwrap();
    }

    /// The files at the top of the workspace, as `name=text`.
    fn files(&self) -> String {
        let read = |path: PathBuf| Some(format!("{}={}", path.file_name()?.display(), fs::read_to_string(&path).ok()?));
        let mut files: Vec<_> = fs::read_dir(&self.root).unwrap().filter_map(|e| read(e.unwrap().path())).collect();
        files.sort();
        files.join(" ")
    }

    fn workspace(&self) -> Workspace {
        Workspace::open_with(&self.root, options(&self.scratch)).unwrap()
    }

    fn snapshots(&self) -> Vec<Snapshot> {
        self.workspace().list().unwrap()
    }

    /// Each snapshot as `event turn message`, or its id if it is a named one.
    fn story(&self) -> Vec<String> {
        let line = |snapshot: Snapshot| match snapshot.metadata {
            Some(data) => {
                format!("{} {} {}", data["event"].as_str().unwrap(), data["turn"], snapshot.message.unwrap_or_default())
            }
            None => snapshot.id,
        };
        self.snapshots().into_iter().map(line).collect()
    }

    fn log(&self) -> String {
        let newest: String = self.agent().take_log().into_iter().map(|line| line.text + "\n").collect();
        self.log.take() + &newest
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// A mebibyte that does not compress.
fn noise() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(1 << 20).collect()
}

fn offered_calls(reply: &str) -> Vec<Value> {
    let call = |(at, _)| serde_json::Deserializer::from_str(&reply[at..]).into_iter().next()?.ok();
    reply.match_indices("{\"target\"").filter_map(call).collect()
}
