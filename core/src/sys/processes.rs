//! Tells whether a process still runs, and finds those that a command left behind. The latter needs Linux's `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Process {
    pid: u32,
    /// In clock ticks since boot. Ids are used again, and a host that restarts in a container gets the same one.
    start: Option<u64>,
}

impl Process {
    pub fn with_id(pid: u32) -> Self {
        Self { pid, start: stat(pid).map(|stat| stat.start) }
    }

    pub fn is_alive(self) -> bool {
        match stat(self.pid) {
            Some(now) => !now.is_zombie && self.start.is_none_or(|start| start == now.start),
            None => Pid::from_raw(self.pid.cast_signed().max(0))
                .is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH)),
        }
    }

    fn working_directory(self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd", self.pid)).ok()
    }

    /// Whether it stands in `folder`, or did until that was deleted.
    pub fn works_in(self, folder: &Path) -> bool {
        let is_inside =
            |cwd: PathBuf| Path::new(cwd.to_string_lossy().trim_end_matches(" (deleted)")).starts_with(folder);
        self.working_directory().is_some_and(is_inside)
    }

    /// Whether it is a program that we may inspect. Kernel threads have no executable.
    pub fn is_visible(self) -> bool {
        fs::read_link(format!("/proc/{}/exe", self.pid)).is_ok()
    }
}

struct Stat {
    is_zombie: bool,
    start: u64,
}

/// The fields are those of `proc_pid_stat(5)`. The second, the program's name, may hold any character.
fn stat(pid: u32) -> Option<Stat> {
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = std::str::from_utf8(text.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
    Some(Stat { is_zombie: matches!(fields.next()?, "Z" | "X"), start: fields.nth(18)?.parse().ok()? })
}

/// The id that the system gave out last.
pub(crate) fn last_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().nth(4)?.parse().ok()
}

/// The other processes that were started after [`last_pid`] gave `earlier`, and that still run.
pub(crate) fn started_since(earlier: u32) -> Vec<Process> {
    let Some(last) = last_pid().filter(|&last| last != earlier) else { return Vec::new() };
    // Ids start again from the bottom when they reach the top.
    let is_new = |pid: u32| if earlier < last { earlier < pid && pid <= last } else { earlier < pid || pid <= last };
    let names = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| is_new(pid) && pid != std::process::id())
        .map(Process::with_id)
        .filter(|process| process.is_alive())
        .collect()
}
