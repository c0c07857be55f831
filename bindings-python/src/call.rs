//! Calls into the core without the GIL, and raises its errors as `ws_ckpt.Error`.

use std::time::{Duration, Instant};

use pyo3::prelude::*;
use ws_ckpt::{ErrorCode, Pending, catch_panic};

use crate::convert::to_python;

const SIGNAL_POLL: Duration = Duration::from_millis(50);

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

/// Waits for a queued call without the GIL. Gives `None` after `limit`, and raises what a signal handler raises, as
/// Ctrl-C's does. Either way the call goes on.
pub fn wait<T: Send>(
    py: Python<'_>,
    pending: &mut Pending<T>,
    limit: Duration,
) -> PyResult<Option<ws_ckpt::Result<T>>> {
    let start = Instant::now();
    while let Some(left) = limit.checked_sub(start.elapsed()) {
        if let Some(outcome) = py.detach(|| pending.wait_for(left.min(SIGNAL_POLL))) {
            return Ok(Some(outcome));
        }
        py.check_signals()?;
    }
    Ok(None)
}

/// Waits for a queued call to its end. A signal handler that raises cancels that call, and no other.
pub fn interruptible<T: Send>(py: Python<'_>, mut pending: Pending<T>) -> PyResult<T> {
    match wait(py, &mut pending, Duration::MAX) {
        Ok(outcome) => outcome.unwrap_or(Err(ws_ckpt::Error::Cancelled)).map_err(raise),
        Err(interruption) => {
            py.detach(move || while !pending.cancel() && pending.wait_for(SIGNAL_POLL).is_none() {});
            Err(interruption)
        }
    }
}
