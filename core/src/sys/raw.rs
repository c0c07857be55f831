//! The system calls that rustix lacks. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

thread_local! {
/// Whether this is a worker with a table of its own.
static DETACHED: Cell<bool> = const { Cell::new(false) };
}

/// Gives the calling thread, and those it spawns, an empty descriptor table. Returns whether the system allowed it.
///
/// Only a new thread that holds no descriptor may call this.
#[cfg(target_os = "linux")]
pub(super) fn detach_descriptors() -> bool {
    use rustix::fs::{Mode, OFlags, open};

    // SAFETY: the thread owns no descriptor, and the other threads' table is not touched.
    if unsafe { libc::syscall(libc::SYS_close_range, 0u32, u32::MAX, libc::CLOSE_RANGE_UNSHARE) } != 0 {
        return false;
    }
    DETACHED.set(true);
    // Occupy the three standard streams, so that a stray print can never land in one of our files.
    for _ in 0..3 {
        std::mem::forget(open("/", OFlags::PATH, Mode::empty()));
    }
    true
}

#[cfg(not(target_os = "linux"))]
pub(super) fn detach_descriptors() -> bool {
    false
}

/// Keeps the host's signal handlers off the calling thread and those it spawns. Node's and Python's write to a pipe by
/// its number, which in a private table is one of our files.
pub(super) fn block_signals() {
    let mut set = std::mem::MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: `sigfillset` initialises the set before the other calls read it.
    unsafe {
        libc::sigfillset(set.as_mut_ptr());
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(set.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), std::ptr::null_mut());
    }
}

/// Descriptors in the host's own table that a forked child must close, or it would keep our lock alive after our death.
static CLOSED_AT_FORK: [AtomicI32; 64] = [const { AtomicI32::new(-1) }; 64];

/// Until this is dropped, which must be before the descriptor is closed, a forked child does not keep the descriptor.
pub(super) struct CloseAtFork(&'static AtomicI32);

impl CloseAtFork {
    /// `None` in a private table, which a child of the host does not inherit.
    pub fn new(file: BorrowedFd<'_>) -> Option<Self> {
        extern "C" fn close_all() {
            for number in CLOSED_AT_FORK.iter().map(|slot| slot.swap(-1, SeqCst)).filter(|&number| number >= 0) {
                // SAFETY: its owner is a worker thread, which does not exist in the child.
                unsafe { libc::close(number) };
            }
        }
        static REGISTER: Once = Once::new();
        if DETACHED.get() {
            return None;
        }
        // SAFETY: the handler only swaps atomics and closes descriptors, as is allowed after a fork.
        REGISTER.call_once(|| unsafe {
            libc::pthread_atfork(None, None, Some(close_all));
        });
        CLOSED_AT_FORK.iter().find(|slot| slot.compare_exchange(-1, file.as_raw_fd(), SeqCst, SeqCst).is_ok()).map(Self)
    }
}

impl Drop for CloseAtFork {
    fn drop(&mut self) {
        self.0.store(-1, SeqCst);
    }
}

/// Hands freed memory back to the system. glibc would otherwise keep a large scan's peak for as long as the host runs.
pub(crate) fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // A trim passes over the free end of a thread's heap. With a block held beyond it, that is a hole like any other.
        let mut blocks: Vec<Vec<u8>> = (0..256).map(|_| Vec::with_capacity(120 << 10)).collect();
        let _last = std::hint::black_box(&mut blocks).pop();
        drop(blocks);
        // SAFETY: it takes no pointer, and the allocator locks for itself.
        unsafe { libc::malloc_trim(0) };
    }
}

/// Asks the kernel to begin writing a file out, so that a later sync has less to wait for. It promises nothing.
pub(crate) fn start_writeback(file: BorrowedFd<'_>) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is borrowed for the call, which takes no pointer.
    unsafe {
        libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = file;
}

/// Which file one of the host's descriptors refers to, without opening it.
#[allow(clippy::unnecessary_cast, reason = "the field types differ between systems")]
pub(super) fn identity_of_descriptor(number: i32) -> Option<super::Identity> {
    let mut stat = std::mem::MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `fstat` takes any number, and fills the buffer when it returns 0.
    let stat = unsafe { (libc::fstat(number, stat.as_mut_ptr()) == 0).then(|| stat.assume_init()) }?;
    Some((stat.st_dev as u64, stat.st_ino as u64))
}

/// Takes a read lease and gives it straight back. That fails with `EAGAIN` while any process has the file open for
/// writing, also through a mapping whose descriptor is closed.
#[cfg(target_os = "linux")]
pub(super) fn try_read_lease(file: BorrowedFd<'_>) -> rustix::io::Result<()> {
    const F_SETSIG: libc::c_int = 10;
    // A writer that opens the file in this instant has a signal sent to our process. The default, SIGIO, would end the
    // host, while SIGURG is ignored.
    for (command, argument) in
        [(F_SETSIG, libc::SIGURG), (libc::F_SETLEASE, libc::F_RDLCK), (libc::F_SETLEASE, libc::F_UNLCK)]
    {
        // SAFETY: the descriptor is borrowed for the call, and these commands take an integer.
        if unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } != 0 {
            return Err(last_errno());
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn try_read_lease(_file: BorrowedFd<'_>) -> rustix::io::Result<()> {
    Err(rustix::io::Errno::NOTSUP)
}

/// Writes a file's dirty pages out and waits, without a flush of the disk's cache. Returns whether that worked.
#[cfg(target_os = "linux")]
pub(super) fn write_back(file: BorrowedFd<'_>) -> bool {
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: the descriptor is borrowed for the call, which takes no pointer.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) == 0 }
}

#[derive(Clone, Copy)]
pub(crate) enum RangeLock {
    /// Only asks whether a shared lock could be had.
    TestShared,
    /// Only asks whether an exclusive lock could be had.
    TestExclusive,
    Shared,
    Release,
}

/// Works on an open file description lock, which meets other programs' POSIX locks but belongs to this descriptor
/// alone. It never waits, and returns false if another's lock is in the way.
#[allow(clippy::unnecessary_cast, reason = "the field types differ between systems")]
pub(crate) fn lock_range(file: BorrowedFd<'_>, request: RangeLock, start: u32, len: u32) -> rustix::io::Result<bool> {
    use rustix::io::Errno;

    let (command, kind) = match request {
        RangeLock::TestShared => (libc::F_OFD_GETLK, libc::F_RDLCK),
        RangeLock::TestExclusive => (libc::F_OFD_GETLK, libc::F_WRLCK),
        RangeLock::Shared => (libc::F_OFD_SETLK, libc::F_RDLCK),
        RangeLock::Release => (libc::F_OFD_SETLK, libc::F_UNLCK),
    };
    // SAFETY: `flock` is plain integers, for which zero is valid.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence) = (kind as _, libc::SEEK_SET as _);
    (lock.l_start, lock.l_len) = (start as _, len as _);
    // SAFETY: the descriptor is borrowed for the call, and `lock` outlives it.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == 0 {
        return Ok(command == libc::F_OFD_SETLK || lock.l_type == libc::F_UNLCK as libc::c_short);
    }
    match last_errno() {
        Errno::AGAIN | Errno::ACCESS => Ok(false),
        errno => Err(errno),
    }
}

fn last_errno() -> rustix::io::Errno {
    rustix::io::Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(rustix::io::Errno::IO)
}
