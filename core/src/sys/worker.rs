//! A thread with a private descriptor table, which owns some state and runs jobs on it in turn.
//!
//! Closing any descriptor of a file drops every POSIX lock that the same table holds on it. A host that has a SQLite
//! database open would lose rows if we so much as read that file from one of its threads.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use super::pending::{Pending, Reply, stopped};
use crate::api::error::{Context, Result, catch_panic};
use crate::progress::Progress;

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

type Task = Box<dyn FnOnce() + Send>;

/// What a worker's thread owns.
struct Home<S> {
    build: Build<S>,
    descriptors: Descriptors,
    state: RefCell<Option<S>>,
}

thread_local! {
    /// On a worker's thread, its [`Home`].
    static HOME: OnceCell<Rc<dyn Any>> = const { OnceCell::new() };
}

/// The thread of one process. A forked child appends its own link, and never touches a lock of its parent's.
struct Link {
    pid: u32,
    inbox: OnceLock<Result<Sender<Task>>>,
    child: OnceLock<Box<Link>>,
}

pub(crate) struct Worker<S> {
    build: Build<S>,
    portable: bool,
    first: Option<Box<Link>>,
}

impl Link {
    fn new() -> Box<Self> {
        Box::new(Self { pid: std::process::id(), inbox: OnceLock::new(), child: OnceLock::new() })
    }
}

impl<S: Resident> Worker<S> {
    /// `build` makes the state on the worker: at the first job, and again after a fork, a panic or a release.
    pub(crate) fn new(portable: bool, build: impl Fn(Descriptors) -> S + Send + Sync + 'static) -> Self {
        Self { build: Arc::new(build), portable, first: Some(Link::new()) }
    }

    /// Runs `job` with the state, on the worker, and waits for it. From a task of this worker it runs at once.
    pub(crate) fn call<T: Send + 'static>(&self, job: impl FnOnce(&mut S) -> Result<T> + Send + 'static) -> Result<T> {
        match self.own_home() {
            Some(home) => home.run(job),
            None => self.submit(None, || Home::current().ok_or_else(stopped)?.run(job)).wait(),
        }
    }

    /// Puts `task` at the end of the queue. It may `call` this worker, and nothing else runs in between.
    pub(crate) fn submit<T: Send + 'static>(
        &self,
        progress: Option<Arc<Progress>>,
        task: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        self.submit_deferred(progress, |reply| reply.send(catch_panic(task)))
    }

    /// As `submit`, for a task that may leave it to another thread to answer.
    pub(crate) fn submit_deferred<T: Send + 'static>(
        &self,
        progress: Option<Arc<Progress>>,
        task: impl FnOnce(Reply<T>) + Send + 'static,
    ) -> Pending<T> {
        match self.link().map(|link| link.inbox.get_or_init(|| self.spawn())) {
            Some(Ok(inbox)) => {
                let (pending, task) = Pending::new(progress, task);
                // If the thread is gone, the task is dropped, and its answer says so.
                let _ = inbox.send(Box::new(task));
                pending
            }
            Some(Err(error)) => Pending::ready(Err(error.clone())),
            None => Pending::ready(Err(stopped())),
        }
    }

    /// Waits for the queued jobs and for [`Resident::finish`]. The state is then dropped.
    pub(crate) fn release(&self) {
        if let Some(home) = self.own_home() {
            finish(&mut home.state.take());
        } else if let Some(Ok(inbox)) = self.link().and_then(|link| link.inbox.get()) {
            let (done, released) = mpsc::channel::<()>();
            let release = move || {
                let mut state = Home::<S>::current().and_then(|home| home.state.take());
                finish(&mut state);
                // The caller need not wait while a large model is freed.
                drop(done);
            };
            let _ = inbox.send(Box::new(release)).map(|()| released.recv());
        }
    }

    fn own_home(&self) -> Option<Rc<Home<S>>> {
        Home::current().filter(|home| Arc::ptr_eq(&home.build, &self.build))
    }

    fn spawn(&self) -> Result<Sender<Task>> {
        let (inbox, tasks) = mpsc::channel();
        let (build, portable) = (self.build.clone(), self.portable);
        let thread = thread::Builder::new().name("ws-ckpt".into()).stack_size(STACK_SIZE).spawn(move || {
            super::raw::block_signals();
            let is_private = !portable && super::raw::detach_descriptors();
            let descriptors = if is_private { Descriptors::Private } else { Descriptors::Shared };
            let home = Rc::new(Home { build, descriptors, state: RefCell::default() });
            let _ = HOME.with(|slot| slot.set(home.clone()));
            home.serve(&tasks);
        });
        thread.map(|_| inbox).context(|| "start a thread")
    }
}

impl<S: Resident> Home<S> {
    fn current() -> Option<Rc<Self>> {
        HOME.with(|slot| slot.get().cloned())?.downcast().ok()
    }

    /// A job that panics may have left the state broken, so the next one gets a new state.
    fn run<T>(&self, job: impl FnOnce(&mut S) -> Result<T>) -> Result<T> {
        let mut state = self.state.borrow_mut();
        let outcome = catch_panic(|| Ok(job(state.get_or_insert_with(|| (self.build)(self.descriptors)))));
        outcome.inspect_err(|_| *state = None)?
    }

    fn serve(&self, tasks: &Receiver<Task>) {
        loop {
            let wait = self.state.borrow().as_ref().and_then(S::next_chore);
            match wait.map_or_else(|| tasks.recv().map_err(RecvTimeoutError::from), |wait| tasks.recv_timeout(wait)) {
                Ok(task) => task(),
                Err(RecvTimeoutError::Timeout) => drop(self.run(|state| {
                    state.do_chore();
                    Ok(())
                })),
                Err(RecvTimeoutError::Disconnected) => return finish(&mut self.state.take()),
            }
        }
    }
}

/// The state of a worker that needs none.
pub(crate) struct Stateless;

impl Resident for Stateless {}

/// Runs `job` on a new thread, from which it can wait for any worker.
pub(crate) fn run_apart<T: Send + 'static>(
    portable: bool,
    job: impl FnOnce() -> Result<T> + Send + 'static,
) -> Pending<T> {
    Worker::new(portable, |_| Stateless).submit(None, job)
}

/// Tree walks recurse once for each level of folders.
pub(crate) const STACK_SIZE: usize = 32 << 20;

impl<S> Worker<S> {
    fn link(&self) -> Option<&Link> {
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

fn finish<S: Resident>(state: &mut Option<S>) {
    let _ = catch_panic(|| Ok(state.as_mut().map(S::finish)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorCode;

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

    #[test]
    fn a_task_calls_its_own_worker_in_place_and_a_cancelled_one_never_runs() {
        let worker = Arc::new(Worker::new(false, |_| Counter(0)));
        let (release, held) = mpsc::channel::<()>();
        let add = |amount| {
            let inner = worker.clone();
            worker.submit(None, move || inner.call(move |counter| Ok(std::mem::replace(&mut counter.0, amount))))
        };
        let first = worker.submit(None, move || Ok(held.recv()));
        let (second, cancelled, last) = (add(1), add(2), add(3));
        assert!(cancelled.cancel());
        drop((release, first));
        assert_eq!((second.wait(), cancelled.wait(), last.wait()), (Ok(0), Err(crate::Error::Cancelled), Ok(1)));
    }
}
