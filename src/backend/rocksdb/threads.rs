//! RocksDB's background threads belong to the whole process, and `fork()` does not copy them.
//!
//! Left alone, a child that opened a store would wait for ever on its first flush, and one that
//! merely exited would crash while RocksDB's static destructor joined the threads. So a fork with
//! no store open stops them first, and any other child is refused a store and spared the join.
//!
//! Without glibc, a child is refused a store if its parent has ever opened one.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};

use crate::types::error::{Error, Result};

/// Whether a child can run RocksDB after a fork at which no store was open.
pub(crate) const SURVIVES_FORK: bool = cfg!(all(target_os = "linux", target_env = "gnu"));

/// The process in which the threads run, or 0 if there are none.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// How many [`Threads`] there are, or [`FORKING`].
static USERS: AtomicUsize = AtomicUsize::new(0);
const FORKING: usize = usize::MAX;

/// Keeps the threads running. Whoever has a database open holds one.
pub(super) struct Threads(());

impl Threads {
    pub fn claim() -> Result<Self> {
        if are_lost() {
            return Err(Error::Forked);
        }
        while USERS.fetch_update(SeqCst, SeqCst, |n| (n != FORKING).then(|| n + 1)).is_err() {
            std::thread::yield_now();
        }
        OWNER.store(std::process::id(), SeqCst);
        Ok(Self(()))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        USERS.fetch_sub(1, SeqCst);
    }
}

fn are_lost() -> bool {
    ![0, std::process::id()].contains(&OWNER.load(SeqCst))
}

/// To be called after opening a database, by when RocksDB has registered its destructors.
pub(super) fn watch_forks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    handlers::register();
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "bindings to glibc, since std has no fork or exit handlers")]
mod handlers {
    use std::cell::Cell;
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;
    use std::sync::Once;
    use std::time::{Duration, Instant};
    use std::{fs, thread};

    use super::{FORKING, OWNER, SeqCst, USERS, are_lost};

    type Handler = extern "C" fn();

    unsafe extern "C" {
        safe fn pthread_atfork(before: Handler, in_parent: Handler, in_child: Handler) -> c_int;
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn fflush(stream: *mut c_void) -> c_int;
        safe fn _exit(status: c_int) -> !;
    }

    /// Idle threads end at once. Only another user of RocksDB can keep them longer.
    const STOP_PATIENCE: Duration = Duration::from_secs(2);

    thread_local! {
        /// Set in the forking thread if it asked the threads to end, to whether they have.
        static STOPPED: Cell<Option<bool>> = const { Cell::new(None) };
    }

    pub fn register() {
        static REGISTERED: Once = Once::new();
        REGISTERED.call_once(|| {
            pthread_atfork(before_fork, in_parent, in_child);
            // SAFETY: the handler is a plain function, which ignores its argument.
            unsafe { on_exit(before_destructors, null_mut()) };
        });
    }

    extern "C" fn before_fork() {
        if are_lost() {
            return;
        }
        loop {
            match USERS.compare_exchange(0, FORKING, SeqCst, SeqCst) {
                Ok(_) => break,
                Err(FORKING) => thread::yield_now(),
                Err(_) => return,
            }
        }
        resize_pools(0, 0);
        // They detach themselves, so there is nothing to join.
        let deadline = Instant::now() + STOP_PATIENCE;
        while are_running() && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(100));
        }
        STOPPED.set(Some(!are_running()));
    }

    extern "C" fn in_parent() {
        if STOPPED.take().is_some() {
            // The program may have databases of its own, which share the pools.
            resize_pools(2, 1);
            OWNER.store(std::process::id(), SeqCst);
            USERS.store(0, SeqCst);
        }
    }

    extern "C" fn in_child() {
        if STOPPED.take() == Some(true) {
            OWNER.store(0, SeqCst);
            USERS.store(0, SeqCst);
        }
    }

    /// Exit handlers run newest first.
    extern "C" fn before_destructors(status: c_int, _: *mut c_void) {
        if are_lost() {
            // SAFETY: null asks for every stream to be flushed, as `exit` would have done.
            unsafe { fflush(null_mut()) };
            _exit(status);
        }
    }

    fn resize_pools(compactions: c_int, flushes: c_int) {
        if let Ok(mut env) = rocksdb::Env::new() {
            env.set_low_priority_background_threads(compactions);
            env.set_high_priority_background_threads(flushes);
        }
    }

    fn are_running() -> bool {
        let Ok(tasks) = fs::read_dir("/proc/self/task") else { return true };
        let mut names = tasks.flatten().filter_map(|task| fs::read(task.path().join("comm")).ok());
        names.any(|name| name.starts_with(b"rocksdb:"))
    }
}
