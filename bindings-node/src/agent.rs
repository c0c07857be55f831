//! The `Agent` class, which the OpenClaw plugin passes its hooks and tool calls to.

use std::time::Duration;

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde::Serialize;
use serde_json::Value;
use ws_ckpt::agent::{self, Access, Call, Chat, Configured, Host, Prompt};
use ws_ckpt::{Pending, catch_panic};

use crate::arguments::{Arguments, JsText};
use crate::convert::{js_error, parse_json};
use crate::queue::Queue;

type Promised<'env> = Result<Object<'env>>;

/// The seven tools, in order.
#[napi(ts_return_type = "ToolSpec[]")]
pub fn agent_tools<'env>(env: &'env Env) -> Result<Unknown<'env>> {
    plain(env, &agent::tool_specs())
}

/// Hooks on one workspace run in the order they were made. A snapshot that fails rejects no promise: it goes to
/// `takeLog`, `takeNotice` and the status tool.
#[napi]
pub struct Agent {
    pub(crate) core: agent::Agent,
}

#[napi]
impl Agent {
    /// Opens no file and starts no thread.
    #[napi(constructor, ts_args_type = "options: { stateDir: string } & AgentSettings")]
    pub fn new(env: &Env, options: Unknown) -> Result<Self> {
        let core = Arguments::read(env, &[], &[options], |args| {
            let core = agent::Agent::new(Host::OpenClaw, args.required::<JsText>("stateDir")?.into_path());
            core.configure(configured(args)?);
            Ok(core)
        });
        Ok(Self { core: core.map_err(|error| js_error(env, error))? })
    }

    /// Sets the values that apply where the config tool has set none.
    #[napi(ts_args_type = "options: AgentSettings")]
    pub fn configure(&self, env: &Env, options: Unknown) -> Result<()> {
        let options = Arguments::read(env, &[], &[options], configured);
        options.map(|options| self.core.configure(options)).map_err(|error| js_error(env, error))
    }

    /// A new chat begins under the same session key.
    #[napi(ts_args_type = "chat: Chat", ts_return_type = "Promise<void>")]
    pub fn reset_chat<'env>(&self, env: &'env Env, chat: Unknown) -> Promised<'env> {
        promise(env, || Ok(self.core.reset_chat(&read_chat(env, chat)?)))
    }

    /// The host ended the session to compact it, so the next new session is no new chat.
    #[napi(ts_args_type = "chat: Chat", ts_return_type = "Promise<void>")]
    pub fn compact_chat<'env>(&self, env: &'env Env, chat: Unknown) -> Promised<'env> {
        promise(env, || Ok(self.core.compact_chat(&read_chat(env, chat)?)))
    }

    /// From now on the tool calls of the chat `subagent` join the turn of `chat`.
    #[napi(ts_args_type = "chat: Chat, subagent: string", ts_return_type = "Promise<void>")]
    pub fn subagent_spawned<'env>(&self, env: &'env Env, chat: Unknown, subagent: String) -> Promised<'env> {
        promise(env, || Ok(self.core.subagent_spawned(&read_chat(env, chat)?, &subagent)))
    }

    /// Makes `takeNotice` tell of the restores that the chat has not heard of.
    #[napi(ts_args_type = "chat: Chat", ts_return_type = "Promise<void>")]
    pub fn catch_up<'env>(&self, env: &'env Env, chat: Unknown) -> Promised<'env> {
        promise(env, || Ok(self.core.catch_up(&read_chat(env, chat)?)))
    }

    /// Saves the user's own edits. It need not be awaited.
    #[napi(ts_args_type = "chat: Chat, prompt?: Prompt", ts_return_type = "Promise<void>")]
    pub fn begin_turn<'env>(&self, env: &'env Env, chat: Unknown, prompt: Unknown) -> Promised<'env> {
        promise(env, || Ok(self.core.begin_turn(&read_chat(env, chat)?, read_prompt(env, prompt)?.as_ref())))
    }

    /// Gives `null` once the tool may run, or after `waitMs` the reason to block it. `prompt` is the turn's message,
    /// where no earlier hook had it.
    #[napi(
        ts_args_type = "chat: Chat, call: Call, waitMs?: number, prompt?: Prompt",
        ts_return_type = "Promise<string | null>"
    )]
    pub fn before_tool<'env>(
        &self,
        env: &'env Env,
        chat: Unknown,
        call: Unknown,
        wait: Option<u32>,
        prompt: Unknown,
    ) -> Promised<'env> {
        let job = catch_panic(|| {
            let call = Call { prompt: read_prompt(env, prompt)?, ..read_call(env, call)? };
            let gate = self.core.before_tool(&read_chat(env, chat)?, &call);
            let limit = wait.map_or(Duration::MAX, |ms| Duration::from_millis(ms.into()));
            Ok(move || Ok(gate.wait(limit, || true)))
        });
        Queue::default().promise(env, job)
    }

    #[napi(ts_args_type = "chat: Chat, call: Call", ts_return_type = "Promise<void>")]
    pub fn after_tool<'env>(&self, env: &'env Env, chat: Unknown, call: Unknown) -> Promised<'env> {
        promise(env, || Ok(self.core.after_tool(&read_chat(env, chat)?, &read_call(env, call)?)))
    }

    /// The host's own record of a call that is over, which may have fired no hook.
    #[napi(ts_args_type = "chat: Chat, call: Call", ts_return_type = "Promise<void>")]
    pub fn tool_reported<'env>(&self, env: &'env Env, chat: Unknown, call: Unknown) -> Promised<'env> {
        promise(env, || Ok(self.core.tool_reported(&read_chat(env, chat)?, &read_call(env, call)?)))
    }

    #[napi(ts_args_type = "chat: Chat", ts_return_type = "Promise<void>")]
    pub fn end_turn<'env>(&self, env: &'env Env, chat: Unknown) -> Promised<'env> {
        promise(env, || Ok(self.core.end_turn(&read_chat(env, chat)?)))
    }

    /// Checks the arguments and the chat's access, and runs one of the seven tools.
    #[napi(
        ts_args_type = "chat: Chat, name: string, args: unknown, access: Access",
        ts_return_type = "Promise<ToolResult>"
    )]
    pub fn call_tool<'env>(
        &self,
        env: &'env Env,
        chat: Unknown,
        name: String,
        arguments: Unknown,
        access: Unknown,
    ) -> Promised<'env> {
        let arguments = crate::convert::to_json(env, arguments)?;
        promise(env, || {
            let access = Arguments::read(env, &[], &[access], |args| {
                let (owner, file_tools) = (args.required("owner")?, args.required("fileTools")?);
                Ok(Access { owner, file_tools, max_chars: args.optional("maxChars")?, managed: false })
            })?;
            let arguments = arguments.map_or(Ok(Value::Null), |json| serde_json::from_str(&json));
            let arguments =
                arguments.map_err(|cause| ws_ckpt::ErrorCode::Invalid.error(format!("arguments: {cause}")))?;
            Ok(self.core.call_tool(&read_chat(env, chat)?, &name, arguments, access))
        })
    }

    /// Keeps the host running in a folder that a turn or a restore emptied. A volume that is not mounted still stops it.
    #[napi(ts_args_type = "folder: string, skipsBootstrap: boolean", ts_return_type = "Promise<void>")]
    pub fn mend_wiped<'env>(&self, env: &'env Env, folder: Unknown, skips_bootstrap: bool) -> Promised<'env> {
        promise(env, || {
            let folder = Arguments::read(env, &["folder"], &[folder], |args| args.required::<JsText>("folder"))?;
            Ok(self.core.mend_wiped(&folder.into_path(), skips_bootstrap))
        })
    }

    #[napi(ts_return_type = "{ level: \"info\" | \"warn\"; text: string }[]")]
    pub fn take_log<'env>(&self, env: &'env Env) -> Result<Unknown<'env>> {
        plain(env, &self.core.take_log())
    }

    /// What the model must be told. It is given out once.
    #[napi]
    pub fn take_notice(&self, session: String) -> Option<String> {
        self.core.take_notice(&session)
    }

    /// Lets queued work finish, and frees the watchers. A later call opens them again.
    #[napi(ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> Promised<'env> {
        promise(env, || Ok(self.core.close()))
    }
}

/// Queues a call in the core now, which fixes its order, and waits for it on a thread of its own.
pub(crate) fn promise<'env, T: Serialize + Send + 'static>(
    env: &'env Env,
    queue: impl FnOnce() -> ws_ckpt::Result<Pending<T>>,
) -> Promised<'env> {
    Queue::default().promise(env, catch_panic(queue).map(|pending| move || pending.wait()))
}

fn plain<'env>(env: &'env Env, value: &impl Serialize) -> Result<Unknown<'env>> {
    parse_json(env, serde_json::to_string(value).map_err(std::io::Error::from)?)
}

fn read_prompt(env: &Env, prompt: Unknown) -> ws_ckpt::Result<Option<Prompt>> {
    Arguments::read(env, &[], &[prompt], |args| {
        let (text, id, by_host) = (args.optional::<JsText>("text")?, args.optional("id")?, args.flag("byHost")?);
        Ok(text.map(|text| Prompt { text: text.into_lossy_string(), id, by_host }))
    })
}

fn configured(args: &mut Arguments) -> ws_ckpt::Result<Configured> {
    Ok(Configured {
        auto_checkpoint: args.optional("autoCheckpoint")?,
        follow_agent: args.optional("followAgent")?,
        follow_rewind: args.optional("followRewind")?,
        workspace: args.optional("workspace")?,
    })
}

pub(crate) fn read_chat(env: &Env, chat: Unknown) -> ws_ckpt::Result<Chat> {
    Arguments::read(env, &[], &[chat], |args| {
        Ok(Chat {
            session: args.required::<JsText>("session")?.into_lossy_string(),
            workspace: args.required::<JsText>("workspace")?.into_path(),
            agent: args.optional("agent")?,
            session_id: args.optional("sessionId")?,
            run: args.optional("run")?,
            parent: args.optional("parent")?,
            owner: args.optional("owner")?,
            guarded: args.paths("guarded")?.unwrap_or_default(),
            sandboxed: args.flag("sandboxed")?,
            remote: args.optional("remote")?,
        })
    })
}

fn read_call(env: &Env, call: Unknown) -> ws_ckpt::Result<Call> {
    Arguments::read(env, &[], &[call], |args| {
        let (tool, id, has_failed) = (args.required("tool")?, args.optional("id")?, args.flag("hasFailed")?);
        let directory = args.optional("directory")?.map(JsText::into_path);
        // Data that cannot be read makes the call one that may do anything.
        let mut data = |name| args.optional::<Value>(name).ok().flatten().unwrap_or_default();
        Ok(Call { tool, id, arguments: data("arguments"), result: data("result"), has_failed, directory, prompt: None })
    })
}
