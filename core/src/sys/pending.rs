//! The answer to a call that is in a worker's queue.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::api::error::{Error, ErrorCode, Result, catch_panic};
use crate::progress::Progress;

/// The answer to a call that is in its queue. Dropping it does not stop the call.
#[must_use]
pub struct Pending<T> {
    answer: Receiver<Result<T>>,
    stage: Arc<Mutex<Stage>>,
    /// That of the handle whose queue it is in.
    progress: Option<Arc<Progress>>,
}

/// Gives a [`Pending`] its answer, from any thread.
pub(crate) struct Reply<T> {
    sender: SyncSender<Result<T>>,
    stage: Arc<Mutex<Stage>>,
}

impl<T> Reply<T> {
    pub fn send(self, outcome: Result<T>) {
        *lock(&self.stage) = Stage::Over;
        let _ = self.sender.try_send(outcome);
    }
}

/// Answers once the last of its clones is dropped, so that one [`Pending`] can stand for jobs in several queues.
#[derive(Clone)]
pub(crate) struct Completion(Arc<Mutex<SharedReply>>);

struct SharedReply {
    reply: Option<Reply<()>>,
    outcome: Result<()>,
}

impl Completion {
    pub fn new(reply: Reply<()>) -> Self {
        Self(Arc::new(Mutex::new(SharedReply { reply: Some(reply), outcome: Ok(()) })))
    }

    /// Runs `job`. The first failure among all jobs is the answer.
    pub fn run(&self, job: impl FnOnce() -> Result<()>) {
        let outcome = catch_panic(job);
        let mut shared = lock(&self.0);
        shared.outcome = shared.outcome.clone().and(outcome);
    }
}

impl Drop for SharedReply {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take() {
            reply.send(self.outcome.clone());
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    Running,
    Over,
}

/// Not `parking_lot`'s, whose waiters share one table for the process, which a fork can copy while it is locked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Pending<T> {
    pub(crate) fn ready(outcome: Result<T>) -> Self {
        let (pending, task) = Self::new(None, |reply| reply.send(outcome));
        task();
        pending
    }

    /// The answer that `job` will give, and the task that runs it.
    pub(super) fn new(progress: Option<Arc<Progress>>, job: impl FnOnce(Reply<T>)) -> (Self, impl FnOnce()) {
        let ((reply, answer), stage) = (mpsc::sync_channel(1), Arc::new(Mutex::new(Stage::Waiting)));
        let pending = Self { answer, stage: stage.clone(), progress };
        let task = move || {
            let was_waiting = std::mem::replace(&mut *lock(&stage), Stage::Running) == Stage::Waiting;
            let run = || {
                job(Reply { sender: reply.clone(), stage: stage.clone() });
                Ok(())
            };
            let outcome = if was_waiting { catch_panic(run) } else { Err(Error::Cancelled) };
            *lock(&stage) = Stage::Over;
            if let Err(error) = outcome {
                let _ = reply.try_send(Err(error));
            }
        };
        (pending, task)
    }

    pub fn wait(self) -> Result<T> {
        self.answer.recv().unwrap_or_else(|_| Err(stopped()))
    }

    /// `None` if the answer has not come within `limit`.
    pub fn wait_for(&mut self, limit: Duration) -> Option<Result<T>> {
        match self.answer.recv_timeout(limit) {
            Ok(outcome) => Some(outcome),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(stopped())),
        }
    }

    /// Makes this call, and no other, fail soon with `refused`. The store stays valid.
    ///
    /// Returns true if it had not begun, and so never will. One that is running has to be asked until it answers.
    pub fn cancel(&self) -> bool {
        match &mut *lock(&self.stage) {
            Stage::Running => {
                self.progress.iter().for_each(|progress| progress.cancel());
                false
            }
            stage => std::mem::replace(stage, Stage::Over) == Stage::Waiting,
        }
    }
}

pub(super) fn stopped() -> Error {
    ErrorCode::Internal.error("ws-ckpt's worker thread stopped; open a new handle")
}
