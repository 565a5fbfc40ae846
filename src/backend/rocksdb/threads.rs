//! RocksDB's background threads belong to the whole process, and `fork()` does not copy them.
//!
//! A child that opened a store would wait for ever on its first flush, and one that merely exits
//! would crash while RocksDB's static destructor joins the threads.

use std::sync::OnceLock;

use crate::{Error, Result};

/// The process in which the threads run.
static OWNER: OnceLock<u32> = OnceLock::new();

pub(super) fn check() -> Result<()> {
    if are_lost() {
        return Err(Error::invalid(
            "this process was forked from one that had opened an embedded store, and RocksDB \
             cannot run in it; fork before opening any store, or start workers as new programs",
        ));
    }
    Ok(())
}

/// To be called once RocksDB may have started its threads.
pub(super) fn note_started() {
    if OWNER.set(std::process::id()).is_ok() {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        exit::skip_destructor_in_children();
    }
}

fn are_lost() -> bool {
    OWNER.get().is_some_and(|owner| *owner != std::process::id())
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "bindings to glibc, since std has no exit handlers")]
mod exit {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn fflush(stream: *mut c_void) -> c_int;
        safe fn _exit(status: c_int) -> !;
    }

    /// Handlers run newest first, so this one comes just before RocksDB's destructor.
    pub fn skip_destructor_in_children() {
        // SAFETY: the handler is a plain function, which ignores its argument.
        unsafe { on_exit(leave_if_forked, null_mut()) };
    }

    extern "C" fn leave_if_forked(status: c_int, _: *mut c_void) {
        if super::are_lost() {
            // SAFETY: null asks for every stream to be flushed, as `exit` would have done.
            unsafe { fflush(null_mut()) };
            _exit(status);
        }
    }
}
