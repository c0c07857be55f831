//! `turns`, `undoTurn` and `redoTurn`, which work across all stores.

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde::Serialize;
use ws_ckpt::{Options, RedoOptions, Turns, TurnsOptions, UndoOptions, catch_panic, to_camel_case_json};

use crate::arguments::{Arguments, JsText};
use crate::convert::parse_json;
use crate::queue::Queue;
use crate::workspace::redo_options;

fn call<'env, A: Send + 'static, T: Serialize + 'static>(
    env: &'env Env,
    arguments: ws_ckpt::Result<A>,
    job: fn(&Turns, A) -> ws_ckpt::Result<T>,
) -> Result<Object<'env>> {
    let pending = catch_panic(|| {
        let (arguments, turns) =
            (arguments?, Turns::open_with(Options { has_own_sqlite: true, ..Options::from_env()? }));
        Ok(turns.enqueue(move |turns| to_camel_case_json(&job(turns, arguments)?)))
    });
    Queue::default().promise_with(env, move || pending?.wait(), parse_json)
}

/// Agents' turns in all chats and folders, or in one workspace, oldest first.
#[napi(ts_args_type = "options?: TurnsOptions", ts_return_type = "Promise<TurnInfo[]>")]
pub fn turns<'env>(env: &'env Env, options: Unknown) -> Result<Object<'env>> {
    let options = Arguments::read(env, &[], &[options], |args| {
        let workspace = args.optional("workspace")?.map(JsText::into_path);
        Ok(TurnsOptions { workspace, limit: args.optional("limit")?, since: args.optional("since")? })
    });
    call(env, options, Turns::list)
}

/// Reverses a turn's own changes in all its folders, or in none. The result's paths are absolute.
#[napi(ts_args_type = "turn: string, options?: UndoOptions", ts_return_type = "Promise<Restore>")]
pub fn undo_turn<'env>(env: &'env Env, turn: Unknown, options: Unknown) -> Result<Object<'env>> {
    let arguments = Arguments::read(env, &["turn"], &[turn, options], |args| {
        let RedoOptions { preview, conflicts, expect } = redo_options(args)?;
        Ok((args.required::<String>("turn")?, UndoOptions { paths: args.paths("paths")?, preview, conflicts, expect }))
    });
    call(env, arguments, |turns, (turn, options)| turns.undo(&turn, options))
}

/// Takes back the latest undo of a turn, in all its folders.
#[napi(ts_args_type = "turn: string, options?: RedoOptions", ts_return_type = "Promise<Restore>")]
pub fn redo_turn<'env>(env: &'env Env, turn: Unknown, options: Unknown) -> Result<Object<'env>> {
    let arguments = Arguments::read(env, &["turn"], &[turn, options], |args| {
        Ok((args.required::<String>("turn")?, redo_options(args)?))
    });
    call(env, arguments, |turns, (turn, options)| turns.redo(&turn, options))
}
