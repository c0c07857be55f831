//! The one thread on which this copy of the library reads history.
//!
//! SQLite shares descriptors between its connections to a file, so all of them have to be in one descriptor table.

use std::ffi::OsString;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::helper::Helper;
use super::host::Site;
use super::reader::{Answer, Reader, Request};
use crate::api::error::{Context, Result};
use crate::sys::{Descriptors, Resident, Worker};

static PRIVATE: LazyLock<Worker<Service>> = LazyLock::new(|| Worker::new(false, Service::new));
/// For handles that ask for the portable path.
static SHARED: LazyLock<Worker<Service>> = LazyLock::new(|| Worker::new(true, Service::new));

/// The process that has used our SQLite. A forked child inherits its record of open files without the descriptors.
static SQLITE_USER: AtomicU32 = AtomicU32::new(0);

/// Long enough for a client that scrolls, and short enough not to be in the way of the host's maintenance.
const KEEP_DATABASES: Duration = Duration::from_secs(5);
const KEEP_CACHES: Duration = Duration::from_secs(300);

struct Service {
    descriptors: Descriptors,
    reader: Option<Reader>,
    helper: Option<Helper>,
}

impl Service {
    fn new(descriptors: Descriptors) -> Self {
        Self { descriptors, reader: None, helper: None }
    }

    fn holds_databases(&self) -> bool {
        self.helper.is_some() || self.reader.as_ref().is_some_and(|reader| reader.host.has_databases())
    }

    fn answer(&mut self, site: &Site, request: Request, helper: Option<&[OsString]>) -> Result<Answer> {
        let reader = self.reader.get_or_insert_default();
        if !reader.needs_database(site, &request)? {
            return reader.answer(site, request, false);
        }
        let Some(command) = helper.filter(|_| self.descriptors == Descriptors::Shared || !claim_sqlite()) else {
            return reader.answer(site, request, true);
        };
        if let Some(mut running) = self.helper.take().filter(|running| running.command == command)
            && let Ok(answer) = running.ask(site, &request)
        {
            self.helper = Some(running);
            return answer;
        }
        let fresh = self.helper.insert(Helper::start(command)?);
        fresh.ask(site, &request).context(|| "read OpenClaw's database through a child process")?
    }
}

/// False in a fork of a process that has used it.
fn claim_sqlite() -> bool {
    let pid = std::process::id();
    SQLITE_USER.compare_exchange(0, pid, Ordering::SeqCst, Ordering::SeqCst).map_or_else(|user| user == pid, |_| true)
}

impl Resident for Service {
    fn next_chore(&self) -> Option<Duration> {
        self.reader.as_ref().map(|_| if self.holds_databases() { KEEP_DATABASES } else { KEEP_CACHES })
    }

    fn do_chore(&mut self) {
        if self.holds_databases() {
            self.helper = None;
            self.reader.iter_mut().for_each(|reader| reader.host.close_databases());
        } else {
            self.reader = None;
        }
    }
}

pub(super) fn ask(history: &super::History, request: Request) -> Result<Answer> {
    let settings = history.0.clone();
    let worker = if settings.portable && settings.helper.is_some() { &SHARED } else { &PRIVATE };
    worker.call(move |service| service.answer(&settings.site, request, settings.helper.as_deref()))
}
