//! Finds the plugins' packages on this machine, near where this command came from. Nothing is downloaded.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::run;
use crate::{ErrorCode, Result};

pub(in crate::cli) const VERSION: &str = env!("CARGO_PKG_VERSION");

const PIP_ORIGIN: &str = "\
import importlib.metadata as m, json, urllib.parse as u
print(u.unquote(u.urlparse(json.loads(m.distribution('ws-ckpt').read_text('direct_url.json'))['url']).path))";

/// The interpreter, if this is the command that pip installed.
pub(super) fn own_python() -> Option<PathBuf> {
    let program = PathBuf::from(std::env::args_os().next()?);
    program.file_name()?.to_str()?.starts_with("python").then_some(program)
}

/// The `node_modules` that holds this command, if npm installed it.
pub(super) fn own_node_modules() -> Option<PathBuf> {
    let script = Path::new(&std::env::args_os().nth(1)?).canonicalize().ok()?;
    script.ancestors().find(|folder| folder.ends_with("node_modules")).map(Path::to_owned)
}

/// The files named `prefix…suffix` in the first place that has any.
pub(super) fn find(from: Option<&Path>, prefix: &str, suffix: &str) -> Result<Vec<PathBuf>> {
    let matching = |folder: PathBuf| {
        let files = folder.read_dir().into_iter().flatten().flatten();
        let fits = |name: &str| name.starts_with(prefix) && name.ends_with(suffix);
        files.filter(|file| file.file_name().to_str().is_some_and(fits)).map(|file| file.path()).collect::<Vec<_>>()
    };
    let Some(from) = from else {
        return Ok(places().map(matching).find(|found| !found.is_empty()).unwrap_or_default());
    };
    let folder = from.canonicalize().ok().and_then(|path| if path.is_dir() { Some(path) } else { parent(path) });
    let missing = || format!("there is no {prefix}*{suffix} at {}; `make dist` builds it", from.display());
    folder.map(matching).filter(|found| !found.is_empty()).ok_or_else(|| ErrorCode::NotFound.error(missing()))
}

fn parent(path: PathBuf) -> Option<PathBuf> {
    path.parent().map(Path::to_owned)
}

fn places() -> impl Iterator<Item = PathBuf> {
    let prefix = std::env::current_exe().ok().and_then(parent).and_then(parent);
    let installed = prefix.as_ref().map(|prefix| prefix.join("share/ws-ckpt"));
    let checkout = prefix.filter(|prefix| prefix.ends_with("target") || prefix.ends_with("build"));
    let pip = own_python().and_then(|python| run(&python, ["-I", "-c", PIP_ORIGIN]).ok()).map(PathBuf::from);
    let npm = own_node_modules().and_then(parent).and_then(|project| {
        let manifest: Value = serde_json::from_slice(&std::fs::read(project.join("package.json")).ok()?).ok()?;
        Some(project.join(manifest["dependencies"]["ws-ckpt"].as_str()?.strip_prefix("file:")?))
    });
    let beside_own_package = [pip, npm].map(|package| package.filter(|file| file.is_file()).and_then(parent));
    [installed, checkout.map(|folder| folder.with_file_name("dist"))].into_iter().chain(beside_own_package).flatten()
}
