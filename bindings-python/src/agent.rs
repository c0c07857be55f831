//! `ws_ckpt._native.Agent`, which the Hermes plugin passes its hooks and tool calls to.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyString;
use ws_ckpt::agent::{self, Access, Host, Level, Prompt, Rewind};
use ws_ckpt::{Pending, catch_panic};

use crate::call::raise;
use crate::convert::{FsPath, from_python, to_python};

type Object<'py> = Bound<'py, PyAny>;

/// The seven tools, in order.
#[pyfunction]
pub fn agent_tools(py: Python<'_>) -> PyResult<Object<'_>> {
    to_python(py, &agent::tool_specs())
}

/// Who a hook or a tool call is for.
#[pyclass(frozen, module = "ws_ckpt._native")]
pub struct Chat(agent::Chat);

#[pymethods]
impl Chat {
    #[new]
    #[pyo3(signature = (session, workspace, *, run=None, parent=None, sandboxed=false, remote=None))]
    fn new(
        session: String,
        workspace: FsPath,
        run: Option<String>,
        parent: Option<String>,
        sandboxed: bool,
        remote: Option<String>,
    ) -> Self {
        Self(agent::Chat { session, workspace: workspace.0, run, parent, sandboxed, remote, ..Default::default() })
    }
}

/// One call of any of Hermes' tools.
#[pyclass(frozen, module = "ws_ckpt._native")]
pub struct Call(agent::Call);

#[pymethods]
impl Call {
    /// `result` is JSON text, as Hermes' tools return it. What cannot be read makes it a call that may do anything.
    #[new]
    #[pyo3(signature = (tool, arguments=None, *, id=None, result=None, has_failed=false, directory=None))]
    fn new(
        tool: String,
        arguments: Option<Object<'_>>,
        id: Option<String>,
        result: Option<Object<'_>>,
        has_failed: bool,
        directory: Option<FsPath>,
    ) -> Self {
        let arguments = arguments.and_then(|data| from_python("arguments", &data).ok()).unwrap_or_default();
        let result = result.and_then(|text| serde_json::from_str(text.extract().ok()?).ok()).unwrap_or_default();
        Self(agent::Call {
            tool,
            id,
            arguments,
            result,
            has_failed,
            directory: directory.map(|folder| folder.0),
            prompt: None,
        })
    }
}

/// The plugin's state for one Hermes home. Hooks wait `patience` seconds for their work, which then goes on alone.
#[pyclass(frozen, module = "ws_ckpt._native")]
pub struct Agent {
    core: agent::Agent,
    patience: Duration,
}

#[pymethods]
impl Agent {
    #[new]
    fn new(home: FsPath, patience: f64) -> Self {
        let patience = Duration::try_from_secs_f64(patience).unwrap_or_default();
        Self { core: agent::Agent::new(Host::Hermes, home.0), patience }
    }

    fn start_chat(&self, py: Python<'_>, chat: &Chat) -> PyResult<()> {
        wait(py, self.patience, || self.core.start_chat(&chat.0)).map(drop)
    }

    #[pyo3(signature = (chat, message, message_id=None, by_host=false))]
    fn begin_turn(
        &self,
        py: Python<'_>,
        chat: &Chat,
        message: Bound<'_, PyString>,
        message_id: Option<String>,
        by_host: bool,
    ) -> PyResult<()> {
        let prompt = Prompt { text: message.to_string_lossy().into_owned(), id: message_id, by_host };
        wait(py, self.patience, || self.core.begin_turn(&chat.0, Some(&prompt))).map(drop)
    }

    /// Returns None once the tool may run, or else the reason to block it. It waits at most `limit` seconds.
    #[pyo3(signature = (chat, call, limit=None))]
    fn before_tool(&self, py: Python<'_>, chat: &Chat, call: &Call, limit: Option<f64>) -> PyResult<Option<String>> {
        let (gate, mut interruption) =
            (catch_panic(|| Ok(self.core.before_tool(&chat.0, &call.0))).map_err(raise)?, None);
        let reason = py.detach(|| {
            gate.wait(seconds(limit), || {
                interruption = Python::try_attach(|py| py.check_signals().err()).flatten();
                interruption.is_none()
            })
        });
        interruption.map_or(Ok(reason), Err)
    }

    fn after_tool(&self, py: Python<'_>, chat: &Chat, call: &Call) -> PyResult<()> {
        wait(py, self.patience, || self.core.after_tool(&chat.0, &call.0)).map(drop)
    }

    /// `left` and `entered` are ids of user messages and of tool calls. Returns whether it was done within `limit`.
    #[pyo3(signature = (chat, left, entered=Vec::new(), limit=None))]
    fn host_rewound(
        &self,
        py: Python<'_>,
        chat: &Chat,
        left: Vec<String>,
        entered: Vec<String>,
        limit: Option<f64>,
    ) -> PyResult<bool> {
        let pending = catch_panic(|| self.core.host_rewound(&chat.0, Rewind { left, entered, keeps_files: false }))
            .map_err(raise)?;
        wait(py, seconds(limit), || pending).map(|done| done.is_some())
    }

    fn tool_reported(&self, py: Python<'_>, chat: &Chat, call: &Call) -> PyResult<()> {
        wait(py, self.patience, || self.core.tool_reported(&chat.0, &call.0)).map(drop)
    }

    fn end_turn(&self, py: Python<'_>, chat: &Chat) -> PyResult<()> {
        wait(py, self.patience, || self.core.end_turn(&chat.0)).map(drop)
    }

    /// Returns the error code, if the tool failed, and the text for the model.
    fn call_tool(
        &self,
        py: Python<'_>,
        chat: &Chat,
        name: &str,
        arguments: Object<'_>,
        access: Object<'_>,
    ) -> PyResult<(Option<&'static str>, String)> {
        let (arguments, access) =
            (from_python("the arguments", &arguments)?, from_python::<Access>("access", &access)?);
        let result = wait(py, Duration::MAX, || self.core.call_tool(&chat.0, name, arguments, access))?;
        Ok(result.map(|result| (result.code.map(|code| code.as_str()), result.text)).unwrap_or_default())
    }

    /// Each line with whether it is a warning.
    fn take_log(&self) -> Vec<(bool, String)> {
        self.core.take_log().into_iter().map(|line| (line.level == Level::Warn, line.text)).collect()
    }

    fn take_notice(&self, session: &str) -> Option<String> {
        self.core.take_notice(session)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        wait(py, Duration::MAX, || self.core.close()).map(drop)
    }
}

fn seconds(limit: Option<f64>) -> Duration {
    limit.map_or(Duration::MAX, |seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// Queues with the GIL held, since that reads the environment. Then waits without it, minding Ctrl-C.
fn wait<T: Send>(py: Python<'_>, limit: Duration, queue: impl FnOnce() -> Pending<T>) -> PyResult<Option<T>> {
    let mut pending = catch_panic(|| Ok(queue())).map_err(raise)?;
    crate::call::wait(py, &mut pending, limit)?.transpose().map_err(raise)
}
