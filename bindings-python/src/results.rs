//! Builds the dataclasses of `ws_ckpt._results` from the core's results.

use pyo3::prelude::*;
use serde::Serialize;

use crate::convert::to_python;

/// An instance of the dataclass called `class`, or a list of them, or `None`.
pub fn result<'py>(py: Python<'py>, class: &str, value: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    py.import("ws_ckpt._build")?.call_method1("build", (class, to_python(py, value)?))
}
