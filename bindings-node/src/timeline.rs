//! The methods of `Agent` that serve the OpenClaw plugin's timeline page, which passes their answers on as they are.

use napi::bindgen_prelude::*;
use napi_derive::napi;
use ws_ckpt::ErrorCode;
use ws_ckpt::agent::{Direction, Reader, Rewind, TimelineTarget};

use crate::agent::{Agent, promise, read_chat};
use crate::arguments::{Arguments, JsText};
use crate::workspace::redo_options;

#[napi]
impl Agent {
    /// The chat's turns that changed files, and the other snapshots, from `since` up to but not at `until`.
    #[napi(
        ts_args_type = "chat: Chat, options: { since?: number; until?: number }",
        ts_return_type = "Promise<object>"
    )]
    pub fn timeline<'env>(&self, env: &'env Env, chat: Unknown, options: Unknown) -> Result<Object<'env>> {
        promise(env, || {
            let span = Arguments::read(env, &[], &[options], |args| {
                Ok(args.optional("since")?.unwrap_or(i64::MIN)..args.optional("until")?.unwrap_or(i64::MAX))
            })?;
            self.core.timeline(&read_chat(env, chat)?, span)
        })
    }

    /// What an entry of the timeline changed. With `path`, only that file, and its patch. A `reader` is a client that
    /// is no admin: it gets no lines from outside the workspace, from files that usually hold secrets, or with `secrets`.
    #[napi(
        ts_args_type = "chat: Chat, options: { snapshot?: string; path?: string }, reader?: { secrets: string[] }",
        ts_return_type = "Promise<object>"
    )]
    pub fn timeline_diff<'env>(
        &self,
        env: &'env Env,
        chat: Unknown,
        options: Unknown,
        reader: Unknown,
    ) -> Result<Object<'env>> {
        promise(env, || {
            let (snapshot, path) = Arguments::read(env, &[], &[options], |args| {
                Ok((args.required("snapshot")?, args.optional("path")?.map(JsText::into_path)))
            })?;
            let secrets = Arguments::read(env, &[], &[reader], |args| texts(args, "secrets"))?;
            self.core.timeline_diff(&read_chat(env, chat)?, snapshot, path, secrets.map(|secrets| Reader { secrets }))
        })
    }

    /// Undoes the turn that ended in the snapshot `undo`, rolls back to the snapshot `to`, or takes back the latest restore.
    #[napi(
        ts_args_type = "chat: Chat, options: { undo?: string; to?: string; redo?: boolean; preview?: boolean }",
        ts_return_type = "Promise<{ safety: string | null; workspace: string }>"
    )]
    pub fn timeline_restore<'env>(&self, env: &'env Env, chat: Unknown, options: Unknown) -> Result<Object<'env>> {
        promise(env, || {
            let (target, preview) = Arguments::read(env, &[], &[options], |args| {
                let target = match (args.optional("undo")?, args.optional("to")?, args.flag("redo")?) {
                    (Some(turn), None, false) => TimelineTarget::Undo(turn),
                    (None, Some(snapshot), false) => TimelineTarget::To(snapshot),
                    (None, None, true) => TimelineTarget::Redo,
                    _ => {
                        return Err(
                            ErrorCode::Invalid.error("give a snapshot's id as either undo or to, or else set redo")
                        );
                    }
                };
                Ok((target, args.flag("preview")?))
            })?;
            self.core.timeline_restore(&read_chat(env, chat)?, target, preview)
        })
    }

    /// The host has rewound the chat, or switched its branch. `left` and `entered` are ids of user messages and of tool
    /// calls. No tool may run until this is done. With `keepsFiles`, `followRewind` does not apply.
    #[napi(
        ts_args_type = "chat: Chat, rewind: { left: string[]; entered?: string[]; keepsFiles?: boolean }",
        ts_return_type = "Promise<void>"
    )]
    pub fn host_rewound<'env>(&self, env: &'env Env, chat: Unknown, rewind: Unknown) -> Result<Object<'env>> {
        promise(env, || {
            let rewind = Arguments::read(env, &[], &[rewind], |args| {
                let (left, entered) = (texts(args, "left")?, texts(args, "entered")?);
                Ok(Rewind {
                    left: left.unwrap_or_default(),
                    entered: entered.unwrap_or_default(),
                    keeps_files: args.flag("keepsFiles")?,
                })
            })?;
            self.core.host_rewound(&read_chat(env, chat)?, rewind)
        })
    }

    /// Undoes, as one, the chat's turns that have one of these ids of user messages or tool calls. `redo` takes that back.
    #[napi(
        ts_args_type = "chat: Chat, options: { marks: string[]; redo?: boolean } & RedoOptions",
        ts_return_type = "Promise<{ changeCount: number; plan: string; safety: string | null }>"
    )]
    pub fn rewind_files<'env>(&self, env: &'env Env, chat: Unknown, options: Unknown) -> Result<Object<'env>> {
        promise(env, || {
            let (marks, direction, options) = Arguments::read(env, &[], &[options], |args| {
                let direction = if args.flag("redo")? { Direction::Redo } else { Direction::Undo };
                Ok((texts(args, "marks")?.unwrap_or_default(), direction, redo_options(args)?))
            })?;
            self.core.rewind_files(&read_chat(env, chat)?, marks, direction, options)
        })
    }
}

fn texts(args: &mut Arguments, name: &'static str) -> ws_ckpt::Result<Option<Vec<String>>> {
    let list = args.optional::<serde_json::Value>(name)?.map(serde_json::from_value).transpose();
    list.map_err(|_| ErrorCode::Invalid.error(format!("{name} must be a list of strings")))
}
