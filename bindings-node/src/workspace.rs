//! The `Workspace` class.

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde::Serialize;
use serde_json::Value;
use std::os::unix::ffi::OsStrExt;
use ws_ckpt::{
    CheckpointOptions, DiffOptions, LogOptions, Options, Page, RedoOptions, RelPath, RollbackOptions, UndoOptions,
    catch_panic, to_camel_case_json,
};

use crate::arguments::{Arguments, JsText};
use crate::convert::{js_error, parse_json};
use crate::queue::Queue;

type Pending<'env> = Result<Object<'env>>;

/// The snapshots of one folder. Calls run in the order they were made, off the event loop.
#[napi]
pub struct Workspace {
    core: ws_ckpt::Workspace,
    waiter: Queue,
}

impl Workspace {
    fn call<'env, A: Send + 'static, T: Serialize + 'static>(
        &self,
        env: &'env Env,
        arguments: ws_ckpt::Result<A>,
        job: fn(&ws_ckpt::Workspace, A) -> ws_ckpt::Result<T>,
    ) -> Pending<'env> {
        self.call_with(env, arguments, move |ws, arguments| to_camel_case_json(&job(ws, arguments)?), parse_json)
    }

    /// The core's queue fixes the order of calls. Ours only waits for their answers.
    fn call_with<'env, A: Send + 'static, T: Send + 'static, V: ToNapiValue + 'static>(
        &self,
        env: &'env Env,
        arguments: ws_ckpt::Result<A>,
        job: impl FnOnce(&ws_ckpt::Workspace, A) -> ws_ckpt::Result<T> + Send + 'static,
        convert: fn(&Env, T) -> Result<V>,
    ) -> Pending<'env> {
        let pending = arguments.map(|arguments| self.core.enqueue(|ws| job(ws, arguments)));
        self.waiter.promise_with(env, move || pending?.wait(), convert)
    }
}

pub(crate) fn redo_options(args: &mut Arguments) -> ws_ckpt::Result<RedoOptions> {
    let conflicts = args.optional::<String>("conflicts")?.map(|text| text.parse()).transpose()?;
    Ok(RedoOptions {
        preview: args.flag("preview")?,
        conflicts: conflicts.unwrap_or_default(),
        expect: args.optional("expect")?,
    })
}

#[napi]
impl Workspace {
    /// Checks the path and creates nothing.
    #[napi(constructor, ts_args_type = "path: string")]
    pub fn new(env: &Env, path: Unknown) -> Result<Self> {
        let core = Arguments::read(env, &["path"], &[path], |args| args.required::<JsText>("path")).and_then(|path| {
            catch_panic(|| {
                ws_ckpt::Workspace::open_with(
                    path.into_path(),
                    Options { has_own_sqlite: true, ..Options::from_env()? },
                )
            })
        });
        Ok(Self { core: core.map_err(|error| js_error(env, error))?, waiter: Queue::default() })
    }

    /// The canonical path of the folder.
    #[napi(getter, ts_return_type = "string")]
    pub fn path<'env>(&self, env: &'env Env) -> Result<Unknown<'env>> {
        parse_json(
            env,
            serde_json::to_string(&RelPath::from(self.core.path().as_os_str().as_bytes()))
                .map_err(std::io::Error::from)?,
        )
    }

    /// Saves the folder as it is now. Gives `null` if `ifChanged` found no change.
    #[napi(
        ts_args_type = "id?: string | null | CheckpointOptions, options?: CheckpointOptions",
        ts_return_type = "Promise<Snapshot | null>"
    )]
    pub fn checkpoint<'env>(&self, env: &'env Env, id: Unknown, options: Unknown) -> Pending<'env> {
        let options = Arguments::read(env, &["id"], &[id, options], |args| {
            Ok(CheckpointOptions {
                id: args.optional("id")?,
                message: args.optional("message")?.map(JsText::into_lossy_string),
                metadata: args.optional("metadata")?,
                pin: args.flag("pin")?,
                if_changed: args.flag("ifChanged")?,
            })
        });
        self.call(env, options, |ws, options| ws.checkpoint(options))
    }

    /// Snapshots, oldest first: all, or the newest `limit` that are older than `before`.
    #[napi(ts_args_type = "options?: ListOptions", ts_return_type = "Promise<Snapshot[]>")]
    pub fn list<'env>(&self, env: &'env Env, options: Unknown) -> Pending<'env> {
        let page = Arguments::read(env, &[], &[options], |args| {
            Ok(Page {
                limit: args.optional("limit")?,
                before: args.optional("before")?,
                since: args.optional("since")?,
                steps: args.flag("steps")?,
            })
        });
        self.call(env, page, |ws, page| ws.list_page(page))
    }

    /// Each change to a file, or to anything in a folder, newest first. A deleted path has a history too.
    #[napi(ts_args_type = "path: string, options?: LogOptions", ts_return_type = "Promise<Version[]>")]
    pub fn log<'env>(&self, env: &'env Env, path: Unknown, options: Unknown) -> Pending<'env> {
        let arguments = Arguments::read(env, &["path"], &[path, options], |args| {
            let (path, limit, patch) = (args.required::<JsText>("path")?, args.optional("limit")?, args.flag("patch")?);
            Ok((path, LogOptions { limit, before: args.optional("before")?, since: args.optional("since")?, patch }))
        });
        self.call(env, arguments, |ws, (path, options)| ws.log(path.into_path(), options))
    }

    /// What a snapshot has in one folder, by default the workspace's own.
    #[napi(ts_args_type = "snapshot: string, path?: string", ts_return_type = "Promise<PathInfo[]>")]
    pub fn ls<'env>(&self, env: &'env Env, snapshot: Unknown, path: Unknown) -> Pending<'env> {
        let arguments = Arguments::read(env, &["snapshot", "path"], &[snapshot, path], |args| {
            Ok((args.required::<String>("snapshot")?, args.optional("path")?.map_or(".".into(), JsText::into_path)))
        });
        self.call(env, arguments, |ws, (snapshot, path)| ws.ls(&snapshot, path))
    }

    /// What differs between two snapshots, or between one and the folder as it is now.
    #[napi(
        ts_args_type = "from: string, to?: string | null | DiffOptions, options?: DiffOptions",
        ts_return_type = "Promise<Change[]>"
    )]
    pub fn diff<'env>(&self, env: &'env Env, from: Unknown, to: Unknown, options: Unknown) -> Pending<'env> {
        let arguments = Arguments::read(env, &["old", "new"], &[from, to, options], |args| {
            let (old, new): (String, Option<String>) = (args.required("old")?, args.optional("new")?);
            Ok((
                old,
                new,
                DiffOptions { paths: args.paths("paths")?, patch: args.flag("patch")?, ..DiffOptions::default() },
            ))
        });
        self.call(env, arguments, |ws, (old, new, options)| ws.diff(&old, new.as_deref(), options))
    }

    /// Puts the folder, or some paths in it, back as a snapshot has them.
    #[napi(ts_args_type = "target: string, options?: RollbackOptions", ts_return_type = "Promise<Restore>")]
    pub fn rollback<'env>(&self, env: &'env Env, target: Unknown, options: Unknown) -> Pending<'env> {
        let arguments = Arguments::read(env, &["target"], &[target, options], |args| {
            let target: String = args.required("target")?;
            let (paths, preview, include_git) = (args.paths("paths")?, args.flag("preview")?, args.flag("includeGit")?);
            Ok((target, RollbackOptions { paths, preview, include_git, expect: args.optional("expect")? }))
        });
        self.call(env, arguments, |ws, (target, options)| ws.rollback(&target, options))
    }

    /// Reverses what one snapshot changed, and merges that with later work.
    #[napi(
        ts_args_type = "snapshot?: string | null | UndoOptions, options?: UndoOptions",
        ts_return_type = "Promise<Restore>"
    )]
    pub fn undo<'env>(&self, env: &'env Env, snapshot: Unknown, options: Unknown) -> Pending<'env> {
        let arguments = Arguments::read(env, &["snapshot"], &[snapshot, options], |args| {
            let (snapshot, paths) = (args.optional::<String>("snapshot")?, args.paths("paths")?);
            let RedoOptions { preview, conflicts, expect } = redo_options(args)?;
            Ok((snapshot, UndoOptions { paths, preview, conflicts, expect }))
        });
        self.call(env, arguments, |ws, (snapshot, options)| ws.undo(snapshot.as_deref(), options))
    }

    /// Takes back the latest undo or rollback, and merges that with later work.
    #[napi(ts_args_type = "options?: RedoOptions", ts_return_type = "Promise<Restore>")]
    pub fn redo<'env>(&self, env: &'env Env, options: Unknown) -> Pending<'env> {
        self.call(env, Arguments::read(env, &[], &[options], redo_options), |ws, options| ws.redo(options))
    }

    /// A file's bytes in a snapshot.
    #[napi(ts_args_type = "snapshot: string, path: string", ts_return_type = "Promise<Buffer>")]
    pub fn read<'env>(&self, env: &'env Env, snapshot: Unknown, path: Unknown) -> Pending<'env> {
        let arguments = Arguments::read(env, &["snapshot", "path"], &[snapshot, path], |args| {
            Ok((args.required::<String>("snapshot")?, args.required::<JsText>("path")?))
        });
        self.call_with(
            env,
            arguments,
            |ws, (snapshot, path)| ws.read(&snapshot, path.into_path()),
            |_, bytes| Ok(Buffer::from(bytes)),
        )
    }

    /// Copies a snapshot into a new or empty folder.
    #[napi(ts_args_type = "snapshot: string, destination: string", ts_return_type = "Promise<void>")]
    pub fn export<'env>(&self, env: &'env Env, snapshot: Unknown, destination: Unknown) -> Pending<'env> {
        let arguments = Arguments::read(env, &["snapshot", "destination"], &[snapshot, destination], |args| {
            Ok((args.required::<String>("snapshot")?, args.required::<JsText>("destination")?))
        });
        self.call_with(
            env,
            arguments,
            |ws, (snapshot, folder)| ws.export(&snapshot, folder.into_path()),
            |_, ()| Ok(()),
        )
    }

    /// Protects a snapshot from retention and `delete`, or lifts that.
    #[napi(ts_args_type = "snapshot: string, pinned?: boolean", ts_return_type = "Promise<Snapshot>")]
    pub fn pin<'env>(&self, env: &'env Env, snapshot: Unknown, pinned: Unknown) -> Pending<'env> {
        let arguments = Arguments::read(env, &["snapshot", "pinned"], &[snapshot, pinned], |args| {
            Ok((args.required::<String>("snapshot")?, args.optional("pinned")?.unwrap_or(true)))
        });
        self.call(env, arguments, |ws, (snapshot, pinned)| ws.pin(&snapshot, pinned))
    }

    /// Deletes snapshots by their full ids, all or none. A pinned one needs `force`.
    #[napi(
        ts_args_type = "...idsThenOptions: (string | string[] | { force?: boolean })[]",
        ts_return_type = "Promise<Removal>"
    )]
    pub fn delete<'env>(&self, env: &'env Env, ids: Unknown, options: Unknown) -> Pending<'env> {
        let arguments = Arguments::read(env, &["ids"], &[ids, options], |args| {
            Ok((args.required::<Vec<String>>("ids")?, args.flag("force")?))
        });
        self.call(env, arguments, |ws, (ids, force)| ws.delete(&ids, force))
    }

    /// Keeps so many snapshots, or those younger than `'30d'` and the like. By default the configured rules apply.
    #[napi(ts_args_type = "keep?: number | string | { keep?: number | string }", ts_return_type = "Promise<Removal>")]
    pub fn cleanup<'env>(&self, env: &'env Env, keep: Unknown) -> Pending<'env> {
        let keep = Arguments::read(env, &["keep"], &[keep], |args| match args.optional("keep")? {
            Some(Value::String(rule)) => rule.parse().map(Some),
            other => other.map(|count| count.to_string().parse()).transpose(),
        });
        self.call(env, keep, |ws, keep| ws.cleanup(keep))
    }

    /// The store's size and health, and what is left out.
    #[napi(ts_return_type = "Promise<Status>")]
    pub fn status<'env>(&self, env: &'env Env) -> Pending<'env> {
        self.call(env, Ok(()), |ws, ()| ws.status())
    }

    /// Reads every stored object. Damage rejects with the code `corrupt`.
    #[napi(ts_return_type = "Promise<Verified>")]
    pub fn verify<'env>(&self, env: &'env Env) -> Pending<'env> {
        self.call(env, Ok(()), |ws, ()| ws.verify())
    }

    /// Waits for earlier calls, saves caches and frees the watcher.
    #[napi(ts_return_type = "Promise<void>")]
    pub fn close<'env>(&self, env: &'env Env) -> Pending<'env> {
        let close = |ws: &ws_ckpt::Workspace, ()| {
            ws.close();
            Ok(())
        };
        self.call_with(env, Ok(()), close, |_, ()| Ok(()))
    }
}
