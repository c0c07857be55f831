//! Threads for one worker's parallel work. They share its descriptor table, and start only when first needed.
//!
//! Rayon's global pool would run in the host's table, and hang in a forked child.

use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::STACK_SIZE;
use crate::api::error::Result;

/// File systems stop scaling at about this many, and each thread holds buffers.
const MAX_THREADS: usize = 8;

#[derive(Default)]
pub(crate) struct Pool(OnceLock<Option<ThreadPool>>);

impl Pool {
    /// Runs `job` on every item, and stops at the first error.
    pub fn each<T: Send>(
        &self,
        items: &mut [T],
        parallel: bool,
        job: impl Fn(&mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        self.in_shares(items, if parallel { usize::MAX } else { 0 }, job)
    }

    /// As `each`, for items of very unequal cost: any one of them can go to an idle thread.
    pub fn each_uneven<T: Send>(
        &self,
        items: &mut [T],
        parallel: bool,
        job: impl Fn(&mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        self.in_shares(items, parallel.into(), job)
    }

    /// A thread takes at most `share` items at a time. With 0 the caller does them all.
    fn in_shares<T: Send>(
        &self,
        items: &mut [T],
        share: usize,
        job: impl Fn(&mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        match (share > 0 && items.len() > 1).then(|| self.threads()).flatten() {
            Some(threads) => threads.install(|| items.par_iter_mut().with_max_len(share).try_for_each(&job)),
            None => items.iter_mut().try_for_each(job),
        }
    }

    fn threads(&self) -> Option<&ThreadPool> {
        let build = || {
            let count = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
            let builder = ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_SIZE);
            builder.thread_name(|_| "ws-ckpt-pool".into()).build().ok()
        };
        self.0.get_or_init(build).as_ref()
    }
}
