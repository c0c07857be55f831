//! Settles one handle's promises in call order. It waits for their answers on a thread that is neither the event loop nor one of libuv's.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use napi::bindgen_prelude::*;
use serde::Serialize;
use ws_ckpt::{ErrorCode, catch_panic};

use crate::convert::{js_error, parse_json};

type Job = Box<dyn FnOnce() + Send>;

/// The waiting jobs, or `None` while no thread serves them. An idle handle holds no thread.
#[derive(Clone, Default)]
pub struct Queue(Arc<Mutex<Option<VecDeque<Job>>>>);

impl Queue {
    /// A promise of `job`'s result as plain data. When there is no job, because of a bad argument, it is rejected.
    pub fn promise<'env, T: Serialize>(
        &self,
        env: &'env Env,
        job: ws_ckpt::Result<impl FnOnce() -> ws_ckpt::Result<T> + Send + 'static>,
    ) -> Result<Object<'env>> {
        let as_json = |value| serde_json::to_string(&value).map_err(|bug| ErrorCode::Internal.error(bug.to_string()));
        self.promise_with(env, move || job?().and_then(as_json), parse_json)
    }

    /// A promise of `job`'s result, which `convert` turns into a JavaScript value on the event loop.
    pub fn promise_with<'env, T: Send + 'static, V: ToNapiValue + 'static>(
        &self,
        env: &'env Env,
        job: impl FnOnce() -> ws_ckpt::Result<T> + Send + 'static,
        convert: fn(&Env, T) -> Result<V>,
    ) -> Result<Object<'env>> {
        let (deferred, promise) = env.create_deferred()?;
        self.push(Box::new(move || {
            let outcome = catch_panic(job);
            deferred.resolve(move |env| convert(&env, outcome.map_err(|error| js_error(&env, error))?));
        }))
        .map_err(|cause| js_error(env, ErrorCode::Io.error(format!("cannot start a thread: {cause}"))))?;
        Ok(promise)
    }

    fn push(&self, job: Job) -> std::io::Result<()> {
        let mut waiting = self.waiting();
        if waiting.is_none() {
            let queue = self.clone();
            thread::Builder::new().name("ws-ckpt-calls".into()).spawn(move || {
                while let Some(job) = queue.pop() {
                    job();
                }
            })?;
        }
        waiting.get_or_insert_default().push_back(job);
        Ok(())
    }

    fn pop(&self) -> Option<Job> {
        let mut waiting = self.waiting();
        let job = waiting.as_mut()?.pop_front();
        if job.is_none() {
            *waiting = None;
        }
        job
    }

    fn waiting(&self) -> MutexGuard<'_, Option<VecDeque<Job>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
