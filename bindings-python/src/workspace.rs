//! `ws_ckpt.Workspace`. Its types and documentation are in `_native.pyi`.

use std::ffi::OsStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use ws_ckpt::{CheckpointOptions, DiffOptions, Options, Page, RedoOptions, RollbackOptions, UndoOptions, catch_panic};

use crate::call::{detached, interruptible, raise};
use crate::convert::{FsPath, from_python, path_list};
use crate::results::result;

type Object<'py> = Bound<'py, PyAny>;

/// The snapshots of one folder. Any thread may call it, and calls run in turn.
#[pyclass(frozen, weakref, module = "ws_ckpt")]
pub struct Workspace {
    core: ws_ckpt::Workspace,
    /// Held for the length of a call, by the process with this id. A forked child must not wait for its parent's.
    turn: Mutex<(u32, Arc<Mutex<()>>)>,
}

enum Stage {
    Waiting,
    Running,
    Over,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Workspace {
    /// Needs the GIL, so that no fork comes while the outer lock is held.
    fn turn(&self, _py: Python<'_>) -> Arc<Mutex<()>> {
        let mut turn = lock(&self.turn);
        if turn.0 != std::process::id() {
            *turn = (std::process::id(), Arc::default());
        }
        turn.1.clone()
    }

    fn call<T: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&ws_ckpt::Workspace) -> ws_ckpt::Result<T> + Send,
    ) -> PyResult<T> {
        // The core cancels whichever call is running, so Ctrl-C may ask for that only while this one has the turn.
        let (turn, stage) = (self.turn(py), Mutex::new(Stage::Waiting));
        let cancel = || match &mut *lock(&stage) {
            Stage::Running => self.core.progress().cancel(),
            stage => *stage = Stage::Over,
        };
        interruptible(py, cancel, || {
            let _turn = lock(&turn);
            match &mut *lock(&stage) {
                Stage::Over => return Err(ws_ckpt::ErrorCode::Refused.error("interrupted before it began")),
                stage => *stage = Stage::Running,
            }
            let outcome = catch_panic(|| job(&self.core));
            *lock(&stage) = Stage::Over;
            outcome
        })
    }
}

#[pymethods]
impl Workspace {
    #[new]
    fn new(py: Python<'_>, path: FsPath) -> PyResult<Self> {
        let core = detached(py, || {
            ws_ckpt::Workspace::open_with(path.0, Options { has_own_sqlite: true, ..Options::from_env()? })
        })?;
        Ok(Self { core, turn: Mutex::default() })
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
        result(py, "Snapshot", &self.call(py, |ws| ws.checkpoint(options))?)
    }

    /// Snapshots, oldest first: all, or the newest `limit` that are older than `before`.
    #[pyo3(signature = (*, limit=None, before=None))]
    fn list<'py>(&self, py: Python<'py>, limit: Option<Object<'py>>, before: Option<String>) -> PyResult<Object<'py>> {
        let limit = limit.map(|count| from_python("limit", &count)).transpose()?;
        result(py, "Snapshot", &self.call(py, |ws| ws.list_page(Page { limit, before }))?)
    }

    /// What differs between two snapshots, or between one and the folder as it is now.
    #[pyo3(signature = (old, new=None, *, paths=None, patch=false))]
    fn diff<'py>(
        &self,
        py: Python<'py>,
        old: &str,
        new: Option<&str>,
        paths: Option<Object<'py>>,
        patch: bool,
    ) -> PyResult<Object<'py>> {
        let options = DiffOptions { paths: path_list(paths)?, patch, ..DiffOptions::default() };
        result(py, "Change", &self.call(py, |ws| ws.diff(old, new, options))?)
    }

    /// Puts the folder, or some paths in it, back as a snapshot has them.
    #[pyo3(signature = (target, *, paths=None, preview=false, include_git=false, expect=None))]
    fn rollback<'py>(
        &self,
        py: Python<'py>,
        target: &str,
        paths: Option<Object<'py>>,
        preview: bool,
        include_git: bool,
        expect: Option<String>,
    ) -> PyResult<Object<'py>> {
        let options = RollbackOptions { paths: path_list(paths)?, preview, include_git, expect };
        result(py, "Restore", &self.call(py, |ws| ws.rollback(target, options))?)
    }

    /// Reverses what one snapshot changed, and merges that with later work.
    #[pyo3(signature = (snapshot=None, *, paths=None, preview=false, conflicts="fail", expect=None))]
    fn undo<'py>(
        &self,
        py: Python<'py>,
        snapshot: Option<&str>,
        paths: Option<Object<'py>>,
        preview: bool,
        conflicts: &str,
        expect: Option<String>,
    ) -> PyResult<Object<'py>> {
        let options =
            UndoOptions { paths: path_list(paths)?, preview, conflicts: conflicts.parse().map_err(raise)?, expect };
        result(py, "Restore", &self.call(py, |ws| ws.undo(snapshot, options))?)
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
        result(py, "Restore", &self.call(py, |ws| ws.redo(options))?)
    }

    /// A file's bytes in a snapshot.
    fn read<'py>(&self, py: Python<'py>, snapshot: &str, path: FsPath) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.call(py, |ws| ws.read(snapshot, path.0))?))
    }

    /// Copies a snapshot into a new or empty folder.
    fn export(&self, py: Python<'_>, snapshot: &str, destination: FsPath) -> PyResult<()> {
        self.call(py, |ws| ws.export(snapshot, destination.0))
    }

    /// Protects a snapshot from retention and `delete`, or lifts that.
    #[pyo3(signature = (snapshot, pinned=true))]
    fn pin<'py>(&self, py: Python<'py>, snapshot: &str, pinned: bool) -> PyResult<Object<'py>> {
        result(py, "Snapshot", &self.call(py, |ws| ws.pin(snapshot, pinned))?)
    }

    /// Deletes snapshots by their full ids, all or none. A pinned one needs `force`.
    #[pyo3(signature = (*ids, force=false))]
    fn delete<'py>(&self, py: Python<'py>, ids: Vec<String>, force: bool) -> PyResult<Object<'py>> {
        result(py, "Removal", &self.call(py, |ws| ws.delete(&ids, force))?)
    }

    /// Keeps so many snapshots, or those younger than "30d" and the like. By default the configured rules apply.
    #[pyo3(signature = (keep=None))]
    fn cleanup<'py>(&self, py: Python<'py>, keep: Option<Object<'py>>) -> PyResult<Object<'py>> {
        let keep = keep.map(|rule| rule.to_string().parse()).transpose().map_err(raise)?;
        result(py, "Removal", &self.call(py, |ws| ws.cleanup(keep))?)
    }

    /// The store's size and health, and what is left out.
    fn status<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        result(py, "Status", &self.call(py, |ws| ws.status())?)
    }

    /// Reads every stored object. Damage raises an error with the code "corrupt".
    fn verify<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        result(py, "Verified", &self.call(py, |ws| ws.verify())?)
    }

    /// Waits for running calls, saves caches and frees the watcher.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let turn = self.turn(py);
        detached(py, || {
            let _turn = lock(&turn);
            self.core.close();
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
