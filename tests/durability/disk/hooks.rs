//! The calls of libc that a [`Disk`](super::Disk) takes over.

#![allow(unsafe_code, reason = "replacing libc's functions is the only way in to RocksDB's I/O")]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering;

use super::{LIMITED_DISKS, locate};

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    sync(libc::SYS_fsync, descriptor)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    sync(libc::SYS_fdatasync, descriptor)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(descriptor: c_int, bytes: *const c_void, mut count: usize) -> isize {
    // A panic's message must get out even while a disk is locked.
    if descriptor > libc::STDERR_FILENO
        && LIMITED_DISKS.load(Ordering::SeqCst) > 0
        && let Some((.., disk)) = locate(descriptor)
        && let Some(room) = &mut disk.lock().room_bytes
    {
        if *room == 0 {
            return fail(libc::ENOSPC) as isize;
        }
        count = count.min(*room);
        *room -= count;
    }
    // SAFETY: this is the call that the caller asked for, of no more bytes than it gave.
    unsafe { libc::syscall(libc::SYS_write, descriptor, bytes, count) as isize }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(
    descriptor: c_int,
    bytes: *const c_void,
    count: usize,
    at: i64,
) -> isize {
    let located = locate(descriptor);
    // Held until the write is done, so that no cut sees a write that was not noted.
    let mut state = located.as_ref().map(|(path, _, disk)| (path, disk.lock()));
    if let Some((path, state)) = &mut state {
        // SAFETY: the call takes a number, and touches no memory.
        let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFL) };
        if state.refuses_direct_io && flags & libc::O_DIRECT != 0 {
            return fail(libc::EINVAL) as isize;
        }
        let growth = state.note_overwrite(path, at as usize, count);
        if let Some(room) = &mut state.room_bytes {
            let Some(left) = room.checked_sub(growth) else {
                *room = 0;
                return fail(libc::ENOSPC) as isize;
            };
            *room = left;
        }
    }
    // SAFETY: this is the call that the caller asked for.
    unsafe { libc::syscall(libc::SYS_pwrite64, descriptor, bytes, count, at) as isize }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite(
    descriptor: c_int,
    bytes: *const c_void,
    count: usize,
    at: i64,
) -> isize {
    // SAFETY: the two differ in name alone.
    unsafe { pwrite64(descriptor, bytes, count, at) }
}

/// Where it makes a file longer, the zeros are unsynced bytes like any others.
#[unsafe(no_mangle)]
extern "C" fn fallocate(descriptor: c_int, mode: c_int, at: i64, bytes: i64) -> c_int {
    let room = locate(descriptor).and_then(|(.., disk)| disk.lock().room_bytes);
    if room.is_some_and(|room| bytes as usize > room) {
        return fail(libc::ENOSPC);
    }
    // SAFETY: the call takes numbers, and touches no memory.
    unsafe { libc::syscall(libc::SYS_fallocate, descriptor, mode, at, bytes) as c_int }
}

fn sync(call: libc::c_long, descriptor: c_int) -> c_int {
    match locate(descriptor).map(|(path, root, disk)| disk.sync(&root, &path)) {
        Some(Ok(())) => 0,
        Some(Err(error)) => fail(error.raw_os_error().unwrap_or(libc::EIO)),
        // SAFETY: the call takes a number, and touches no memory.
        None => unsafe { libc::syscall(call, descriptor) as c_int },
    }
}

fn fail(errno: c_int) -> c_int {
    // SAFETY: libc returns the address of this thread's own errno.
    unsafe { *libc::__errno_location() = errno };
    -1
}
