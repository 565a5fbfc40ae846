//! Descriptors that a child of `fork()` does not keep.
//!
//! Other processes learn that this one has died from its locks and sockets, which the kernel closes.
//! A pool's worker that held copies of them would keep a dead owner in place.
//!
//! Without glibc the child does keep them, so a killed parent's lock lasts until its children exit.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

/// By descriptor, the inode that it had when it was marked, or 0. A child may take no lock.
static INODES: [AtomicU64; 1 << 16] = [const { AtomicU64::new(0) }; 1 << 16];
static HIGHEST: AtomicUsize = AtomicUsize::new(0);

/// Marks a descriptor for as long as it lives.
pub(crate) struct Uninherited {
    descriptor: usize,
    inode: u64,
}

impl Uninherited {
    pub fn mark(file: impl AsFd) -> Option<Self> {
        let descriptor = usize::try_from(file.as_fd().as_raw_fd()).ok()?;
        let inode = rustix::fs::fstat(file).ok()?.st_ino;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        handler::register();
        INODES.get(descriptor)?.store(inode, SeqCst);
        HIGHEST.fetch_max(descriptor, SeqCst);
        Some(Self { descriptor, inode })
    }
}

impl Drop for Uninherited {
    fn drop(&mut self) {
        // A socket is closed first, and by now its number may be another's.
        INODES[self.descriptor].compare_exchange(self.inode, 0, SeqCst, SeqCst).ok();
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "bindings to glibc, since std has no fork handlers")]
mod handler {
    use std::ffi::c_int;
    use std::os::fd::{AsRawFd, BorrowedFd};
    use std::sync::Once;

    use rustix::fs::{Mode, OFlags, fstat, open};

    use super::{HIGHEST, INODES, SeqCst};

    type Handler = extern "C" fn();

    unsafe extern "C" {
        safe fn pthread_atfork(before: Handler, in_parent: Handler, in_child: Handler) -> c_int;
        fn dup3(from: c_int, onto: c_int, flags: c_int) -> c_int;
    }

    pub fn register() {
        static REGISTERED: Once = Once::new();
        extern "C" fn nothing() {}
        REGISTERED.call_once(|| _ = pthread_atfork(nothing, nothing, in_child));
    }

    /// They are replaced and not closed, since the child's copies of their owners still name them.
    extern "C" fn in_child() {
        let Ok(null) = open(c"/dev/null", OFlags::CLOEXEC, Mode::empty()) else { return };
        for (descriptor, inode) in (0..).zip(&INODES[..=HIGHEST.load(SeqCst)]) {
            let inode = inode.swap(0, SeqCst);
            // SAFETY: it is only looked at, and no other thread runs that could close or reuse it.
            let file = unsafe { BorrowedFd::borrow_raw(descriptor) };
            if inode != 0 && fstat(file).is_ok_and(|found| found.st_ino == inode) {
                // SAFETY: it is still the one that was marked, which nothing in the child uses.
                unsafe { dup3(null.as_raw_fd(), descriptor, OFlags::CLOEXEC.bits().cast_signed()) };
            }
        }
    }
}
