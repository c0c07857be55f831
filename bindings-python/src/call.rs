//! Calls into the core without the GIL, and raises its errors as `ws_ckpt.Error`.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use ws_ckpt::{ErrorCode, catch_panic};

use crate::convert::to_python;

pub const SIGNAL_POLL: Duration = Duration::from_millis(50);

pub fn raise(error: ws_ckpt::Error) -> PyErr {
    Python::attach(|py| {
        let (paths, snapshots) = (to_python(py, &error.paths())?, error.snapshots());
        let exception =
            py.import("ws_ckpt")?.call_method1("Error", (error.message(), error.code().as_str(), paths, snapshots))?;
        Ok(PyErr::from_value(exception))
    })
    .unwrap_or_else(|failure: PyErr| failure)
}

pub fn invalid(message: impl Into<String>) -> PyErr {
    raise(ErrorCode::Invalid.error(message))
}

/// Runs `job` to its end while other Python threads go on.
pub fn detached<T: Send>(py: Python<'_>, job: impl FnOnce() -> ws_ckpt::Result<T> + Send) -> PyResult<T> {
    py.detach(|| catch_panic(job)).map_err(raise)
}

/// Like [`detached`], but when a signal handler raises, as Ctrl-C's does, `cancel` stops the job and that is raised.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    cancel: impl Fn() + Send + Sync,
    job: impl FnOnce() -> ws_ckpt::Result<T> + Send,
) -> PyResult<T> {
    let mut interruption = None;
    let outcome = detached(py, || {
        // Python runs signal handlers only on its main thread, so the caller's has to stay free to ask for them.
        thread::scope(|scope| {
            let (reply, answer) = mpsc::sync_channel(1);
            let spawned = thread::Builder::new().spawn_scoped(scope, move || drop(reply.send(catch_panic(job))));
            spawned.map_err(|cause| ErrorCode::Io.error(format!("cannot start a thread: {cause}")))?;
            loop {
                match answer.recv_timeout(SIGNAL_POLL) {
                    Ok(outcome) => return outcome,
                    Err(RecvTimeoutError::Disconnected) => return Err(ErrorCode::Internal.error("the call was lost")),
                    Err(RecvTimeoutError::Timeout) => {
                        if interruption.is_none() {
                            interruption = Python::try_attach(|py| py.check_signals().err()).flatten();
                        }
                        if interruption.is_some() {
                            cancel();
                        }
                    }
                }
            }
        })
    });
    interruption.map_or(outcome, Err)
}
