//! `ws_ckpt.Workspace`. Its types and documentation are in `_native.pyi`.

use std::ffi::OsStr;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use ws_ckpt::{CheckpointOptions, DiffOptions, LogOptions, Options, Page, RedoOptions, RollbackOptions, UndoOptions};

use crate::call::{detached, interruptible, raise};
use crate::convert::{FsPath, from_python, path_list};
use crate::results::result;

type Object<'py> = Bound<'py, PyAny>;

/// The snapshots of one folder. Any thread may call it, and calls run in turn.
#[pyclass(frozen, weakref, module = "ws_ckpt")]
pub struct Workspace {
    core: ws_ckpt::Workspace,
}

impl Workspace {
    fn call<T: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&ws_ckpt::Workspace) -> ws_ckpt::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        interruptible(py, self.core.enqueue(job))
    }
}

#[pymethods]
impl Workspace {
    #[new]
    fn new(py: Python<'_>, path: FsPath) -> PyResult<Self> {
        let core = detached(py, || {
            ws_ckpt::Workspace::open_with(path.0, Options { has_own_sqlite: true, ..Options::from_env()? })
        })?;
        Ok(Self { core })
    }

    /// The canonical path of the folder.
    #[getter]
    fn path(&self) -> &OsStr {
        self.core.path().as_os_str()
    }

    /// Saves the folder as it is now. Returns None if `if_changed` found no change.
    #[pyo3(signature = (id=None, *, message=None, metadata=None, pin=false, if_changed=false))]
    fn checkpoint<'py>(
        &self,
        py: Python<'py>,
        id: Option<String>,
        message: Option<Bound<'py, PyString>>,
        metadata: Option<Object<'py>>,
        pin: bool,
        if_changed: bool,
    ) -> PyResult<Object<'py>> {
        let message = message.map(|text| text.to_string_lossy().into_owned());
        let metadata = metadata.map(|data| from_python("metadata", &data)).transpose()?;
        let options = CheckpointOptions { id, message, metadata, pin, if_changed };
        result(py, "Snapshot", &self.call(py, move |ws| ws.checkpoint(options))?)
    }

    /// Snapshots, oldest first: all, or the newest `limit` that are older than `before`.
    #[pyo3(signature = (*, limit=None, before=None, since=None, steps=false))]
    fn list<'py>(
        &self,
        py: Python<'py>,
        limit: Option<Object<'py>>,
        before: Option<String>,
        since: Option<String>,
        steps: bool,
    ) -> PyResult<Object<'py>> {
        let limit = limit.map(|count| from_python("limit", &count)).transpose()?;
        result(py, "Snapshot", &self.call(py, move |ws| ws.list_page(Page { limit, before, since, steps }))?)
    }

    /// Each change to a file, or to anything in a folder, newest first. A deleted path has a history too.
    #[pyo3(signature = (path, *, limit=None, before=None, since=None, patch=false))]
    fn log<'py>(
        &self,
        py: Python<'py>,
        path: FsPath,
        limit: Option<Object<'py>>,
        before: Option<String>,
        since: Option<String>,
        patch: bool,
    ) -> PyResult<Object<'py>> {
        let limit = limit.map(|count| from_python("limit", &count)).transpose()?;
        result(py, "Version", &self.call(py, move |ws| ws.log(path.0, LogOptions { limit, before, since, patch }))?)
    }

    /// What a snapshot has in one folder, by default the workspace's own.
    #[pyo3(signature = (snapshot, path=None))]
    fn ls<'py>(&self, py: Python<'py>, snapshot: String, path: Option<FsPath>) -> PyResult<Object<'py>> {
        result(py, "PathInfo", &self.call(py, move |ws| ws.ls(&snapshot, path.map_or(".".into(), |path| path.0)))?)
    }

    /// What differs between two snapshots, or between one and the folder as it is now.
    #[pyo3(signature = (old, new=None, *, paths=None, patch=false))]
    fn diff<'py>(
        &self,
        py: Python<'py>,
        old: String,
        new: Option<String>,
        paths: Option<Object<'py>>,
        patch: bool,
    ) -> PyResult<Object<'py>> {
        let options = DiffOptions { paths: path_list(paths)?, patch, ..DiffOptions::default() };
        result(py, "Change", &self.call(py, move |ws| ws.diff(&old, new.as_deref(), options))?)
    }

    /// Puts the folder, or some paths in it, back as a snapshot has them.
    #[pyo3(signature = (target, *, paths=None, preview=false, include_git=false, expect=None))]
    fn rollback<'py>(
        &self,
        py: Python<'py>,
        target: String,
        paths: Option<Object<'py>>,
        preview: bool,
        include_git: bool,
        expect: Option<String>,
    ) -> PyResult<Object<'py>> {
        let options = RollbackOptions { paths: path_list(paths)?, preview, include_git, expect };
        result(py, "Restore", &self.call(py, move |ws| ws.rollback(&target, options))?)
    }

    /// Reverses what one snapshot changed, and merges that with later work.
    #[pyo3(signature = (snapshot=None, *, paths=None, preview=false, conflicts="fail", expect=None))]
    fn undo<'py>(
        &self,
        py: Python<'py>,
        snapshot: Option<String>,
        paths: Option<Object<'py>>,
        preview: bool,
        conflicts: &str,
        expect: Option<String>,
    ) -> PyResult<Object<'py>> {
        let options =
            UndoOptions { paths: path_list(paths)?, preview, conflicts: conflicts.parse().map_err(raise)?, expect };
        result(py, "Restore", &self.call(py, move |ws| ws.undo(snapshot.as_deref(), options))?)
    }

    /// Takes back the latest undo or rollback, and merges that with later work.
    #[pyo3(signature = (*, preview=false, conflicts="fail", expect=None))]
    fn redo<'py>(
        &self,
        py: Python<'py>,
        preview: bool,
        conflicts: &str,
        expect: Option<String>,
    ) -> PyResult<Object<'py>> {
        let options = RedoOptions { preview, conflicts: conflicts.parse().map_err(raise)?, expect };
        result(py, "Restore", &self.call(py, move |ws| ws.redo(options))?)
    }

    /// A file's bytes in a snapshot.
    fn read<'py>(&self, py: Python<'py>, snapshot: String, path: FsPath) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.call(py, move |ws| ws.read(&snapshot, path.0))?))
    }

    /// Copies a snapshot into a new or empty folder.
    fn export(&self, py: Python<'_>, snapshot: String, destination: FsPath) -> PyResult<()> {
        self.call(py, move |ws| ws.export(&snapshot, destination.0))
    }

    /// Protects a snapshot from retention and `delete`, or lifts that.
    #[pyo3(signature = (snapshot, pinned=true))]
    fn pin<'py>(&self, py: Python<'py>, snapshot: String, pinned: bool) -> PyResult<Object<'py>> {
        result(py, "Snapshot", &self.call(py, move |ws| ws.pin(&snapshot, pinned))?)
    }

    /// Deletes snapshots by their full ids, all or none. A pinned one needs `force`.
    #[pyo3(signature = (*ids, force=false))]
    fn delete<'py>(&self, py: Python<'py>, ids: Vec<String>, force: bool) -> PyResult<Object<'py>> {
        result(py, "Removal", &self.call(py, move |ws| ws.delete(&ids, force))?)
    }

    /// Keeps so many snapshots, or those younger than "30d" and the like. By default the configured rules apply.
    #[pyo3(signature = (keep=None))]
    fn cleanup<'py>(&self, py: Python<'py>, keep: Option<Object<'py>>) -> PyResult<Object<'py>> {
        let keep = keep.map(|rule| rule.to_string().parse()).transpose().map_err(raise)?;
        result(py, "Removal", &self.call(py, move |ws| ws.cleanup(keep))?)
    }

    /// The store's size and health, and what is left out.
    fn status<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        result(py, "Status", &self.call(py, move |ws| ws.status())?)
    }

    /// Reads every stored object. Damage raises an error with the code "corrupt".
    fn verify<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        result(py, "Verified", &self.call(py, move |ws| ws.verify())?)
    }

    /// Waits for running calls, saves caches and frees the watcher.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, |ws| {
            ws.close();
            Ok(())
        })
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(py)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Workspace({})", self.path().into_pyobject(py)?.repr()?))
    }
}
