//! `ws_ckpt.turns`, `undo_turn` and `redo_turn`, which work across all stores. Their types are in `_native.pyi`.

use pyo3::prelude::*;
use ws_ckpt::{Options, RedoOptions, Turns, TurnsOptions, UndoOptions};

use crate::call::{interruptible, raise};
use crate::convert::{FsPath, from_python, path_list};
use crate::results::result;

type Object<'py> = Bound<'py, PyAny>;

fn call<T: Send + 'static>(
    py: Python<'_>,
    job: impl FnOnce(&Turns) -> ws_ckpt::Result<T> + Send + 'static,
) -> PyResult<T> {
    let options = Options { has_own_sqlite: true, ..Options::from_env().map_err(raise)? };
    interruptible(py, Turns::open_with(options).enqueue(job))
}

/// Agents' turns in all chats and folders, or in one workspace, oldest first.
#[pyfunction]
#[pyo3(signature = (*, workspace=None, limit=None, since=None))]
pub fn turns<'py>(
    py: Python<'py>,
    workspace: Option<FsPath>,
    limit: Option<Object<'py>>,
    since: Option<String>,
) -> PyResult<Object<'py>> {
    let limit = limit.map(|count| from_python("limit", &count)).transpose()?;
    let options = TurnsOptions { workspace: workspace.map(|folder| folder.0), limit, since };
    result(py, "TurnInfo", &call(py, |turns| turns.list(options))?)
}

/// Reverses a turn's own changes in all its folders, or in none. The result's paths are absolute.
#[pyfunction]
#[pyo3(signature = (turn, *, paths=None, preview=false, conflicts="fail", expect=None))]
pub fn undo_turn<'py>(
    py: Python<'py>,
    turn: String,
    paths: Option<Object<'py>>,
    preview: bool,
    conflicts: &str,
    expect: Option<String>,
) -> PyResult<Object<'py>> {
    let options =
        UndoOptions { paths: path_list(paths)?, preview, conflicts: conflicts.parse().map_err(raise)?, expect };
    result(py, "Restore", &call(py, move |turns| turns.undo(&turn, options))?)
}

/// Takes back the latest undo of a turn, in all its folders.
#[pyfunction]
#[pyo3(signature = (turn, *, preview=false, conflicts="fail", expect=None))]
pub fn redo_turn<'py>(
    py: Python<'py>,
    turn: String,
    preview: bool,
    conflicts: &str,
    expect: Option<String>,
) -> PyResult<Object<'py>> {
    let options = RedoOptions { preview, conflicts: conflicts.parse().map_err(raise)?, expect };
    result(py, "Restore", &call(py, move |turns| turns.redo(&turn, options))?)
}
