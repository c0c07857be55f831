//! `ws_ckpt._native`: converts types between Python and the core, and nothing else.

mod agent;
mod call;
mod convert;
mod history;
mod results;
mod turns;
mod workspace;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::agent::{Agent, Call, Chat, agent_tools};
    #[pymodule_export]
    use crate::turns::{redo_turn, turns, undo_turn};
    #[pymodule_export]
    use crate::workspace::Workspace;

    #[pymodule_export]
    use crate::history::History;

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `ws-ckpt` command and returns its exit code.
    #[pyfunction]
    fn run_cli(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| ws_ckpt::cli::run(args))
    }
}
