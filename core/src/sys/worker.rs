//! A thread with a private descriptor table, which owns some state and runs jobs on it in turn.
//!
//! Closing any descriptor of a file drops every POSIX lock that the same table holds on it. A host that has a SQLite
//! database open would lose rows if we so much as read that file from one of its threads.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use crate::error::{Context, ErrorCode, Result, catch_panic};

/// Whether the worker's descriptors are hidden from the host's locks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Descriptors {
    Private,
    /// The portable path: a file that the host has open must not be opened.
    Shared,
}

/// State that lives on a worker. Descriptors in it must never leave that thread or the threads it spawns.
pub(crate) trait Resident: 'static {
    /// How long after the last job [`Resident::do_chore`] is due. `None` sleeps until the next job.
    fn next_chore(&self) -> Option<Duration> {
        None
    }

    /// One short piece of background work.
    fn do_chore(&mut self) {}

    /// Called before the state is dropped in good order.
    fn finish(&mut self) {}
}

type Build<S> = Arc<dyn Fn(Descriptors) -> S + Send + Sync>;

enum Message<S> {
    /// Returns false if it panicked, and so may have left the state broken.
    Job(Box<dyn FnOnce(&mut S) -> bool + Send>),
    /// Finish, hang up on the sender, and drop the state.
    Release(Sender<()>),
}

/// The thread of one process. A forked child appends its own link, and never touches a lock of its parent's.
struct Link<S> {
    pid: u32,
    inbox: OnceLock<Result<Sender<Message<S>>>>,
    child: OnceLock<Box<Link<S>>>,
}

pub(crate) struct Worker<S> {
    build: Build<S>,
    portable: bool,
    first: Option<Box<Link<S>>>,
}

impl<S> Link<S> {
    fn new() -> Box<Self> {
        Box::new(Self { pid: std::process::id(), inbox: OnceLock::new(), child: OnceLock::new() })
    }
}

impl<S: Resident> Worker<S> {
    /// `build` makes the state on the worker: at the first job, and again after a fork, a panic or a release.
    pub(crate) fn new(portable: bool, build: impl Fn(Descriptors) -> S + Send + Sync + 'static) -> Self {
        Self { build: Arc::new(build), portable, first: Some(Link::new()) }
    }

    /// Runs `job` on the worker and waits for it.
    pub(crate) fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut S) -> Result<T> + Send + 'static) -> Result<T> {
        let stopped = || ErrorCode::Internal.error("ws-ckpt's worker thread stopped; open a new handle");
        let (reply, answer) = mpsc::sync_channel(1);
        let job = Box::new(move |state: &mut S| {
            let outcome = catch_panic(|| Ok(job(state)));
            let sound = outcome.is_ok();
            let _ = reply.send(outcome.and_then(|result| result));
            sound
        });
        let inbox = self.link().ok_or_else(stopped)?.inbox.get_or_init(|| self.spawn());
        inbox.as_ref().map_err(Clone::clone)?.send(Message::Job(job)).map_err(|_| stopped())?;
        answer.recv().map_err(|_| stopped())?
    }

    fn spawn(&self) -> Result<Sender<Message<S>>> {
        let (inbox, messages) = mpsc::channel();
        let (build, portable) = (self.build.clone(), self.portable);
        let thread = thread::Builder::new().name("ws-ckpt".into()).stack_size(STACK_SIZE).spawn(move || {
            super::raw::block_signals();
            let private = !portable && super::raw::detach_descriptors();
            serve(&messages, || build(if private { Descriptors::Private } else { Descriptors::Shared }));
        });
        thread.map(|_| inbox).context(|| "start a thread")
    }
}

/// Tree walks recurse once for each level of folders.
pub(crate) const STACK_SIZE: usize = 32 << 20;

impl<S> Worker<S> {
    /// Waits for the queued jobs and for [`Resident::finish`]. The state is then dropped.
    pub(crate) fn release(&self) {
        let (done, released) = mpsc::channel();
        if let Some(Ok(inbox)) = self.link().and_then(|link| link.inbox.get())
            && inbox.send(Message::Release(done)).is_ok()
        {
            let _ = released.recv();
        }
    }

    fn link(&self) -> Option<&Link<S>> {
        let pid = std::process::id();
        let mut link = self.first.as_ref()?;
        while link.pid != pid {
            link = link.child.get_or_init(Link::new);
        }
        Some(link)
    }
}

impl<S> Drop for Worker<S> {
    fn drop(&mut self) {
        // A parent's channel may have been locked at the moment of the fork.
        let mut next = self.first.take();
        while let Some(mut link) = next {
            next = link.child.take();
            if link.pid != std::process::id() {
                std::mem::forget(link);
            }
        }
    }
}

fn serve<S: Resident>(messages: &Receiver<Message<S>>, build: impl Fn() -> S) {
    let mut state: Option<S> = None;
    loop {
        let message = match state.as_ref().and_then(S::next_chore) {
            Some(wait) => messages.recv_timeout(wait),
            None => messages.recv().map_err(RecvTimeoutError::from),
        };
        let keep = match message {
            Ok(Message::Job(job)) => job(state.get_or_insert_with(&build)),
            Ok(Message::Release(done)) => {
                finish(&mut state);
                // The caller need not wait while a large model is freed.
                drop(done);
                false
            }
            Err(RecvTimeoutError::Timeout) => catch_panic(|| Ok(state.as_mut().map(S::do_chore))).is_ok(),
            Err(RecvTimeoutError::Disconnected) => return finish(&mut state),
        };
        if !keep {
            state = None;
        }
    }
}

fn finish<S: Resident>(state: &mut Option<S>) {
    let _ = catch_panic(|| Ok(state.as_mut().map(S::finish)));
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Counter(u32);
    impl Resident for Counter {}

    #[test]
    fn a_panic_is_an_internal_error_and_the_state_is_rebuilt() {
        let worker = Worker::new(false, |_| Counter(0));
        let bump = |counter: &mut Counter| {
            counter.0 += 1;
            Ok(counter.0)
        };
        assert_eq!(worker.call(bump), Ok(1));
        assert_eq!(worker.call(bump), Ok(2));
        let error = worker.call::<()>(|_| panic!("boom")).unwrap_err();
        assert_eq!(error.code(), ErrorCode::Internal);
        assert!(error.message().contains("boom"));
        assert_eq!(worker.call(bump), Ok(1));
    }
}
