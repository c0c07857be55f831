//! The Node addon: converts types between JavaScript and the core, and nothing else.

pub mod agent;
mod arguments;
mod convert;
pub mod history;
mod queue;
pub mod rewrite;
pub mod timeline;
pub mod turns;
pub mod workspace;

use std::ffi::OsString;

use napi_derive::napi;

/// Runs the `ws-ckpt` command and returns its exit code. It blocks, so it is only for a process that is the command.
#[napi(ts_args_type = "args: (string | Buffer)[]")]
pub fn run_cli(args: Vec<OsString>) -> u8 {
    ws_ckpt::cli::run(args)
}
