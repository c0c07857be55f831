//! What it takes to live inside another program without disturbing it.

mod files;
mod lock;
mod mounts;
mod pending;
mod pool;
mod processes;
mod raw;
mod volume;
mod worker;
mod writers;

pub(crate) use files::{
    FileSystem, HostFiles, Identity, give_to_owner_of, identity, is_exhaustion, list_names, open_dir, open_file,
    open_on_the_way,
};
pub(crate) use lock::Lock;
pub(crate) use mounts::MountTable;
pub use pending::Pending;
pub(crate) use pending::{Completion, Reply, lock};
pub(crate) use pool::Pool;
pub(crate) use processes::{Process, last_pid, started_since};
pub(crate) use raw::{RangeLock, lock_range, release_memory, start_writeback};
pub(crate) use volume::{create_durably, disk_space, is_disk_full, sync_parent};
pub(crate) use worker::{Descriptors, Resident, STACK_SIZE, Stateless, Worker, run_apart};
pub(crate) use writers::{Writers, expose_mapped_writes, has_writer, is_open_in_this_process};
