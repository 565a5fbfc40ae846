//! The standard library's locks, without poisoning.
//!
//! These are safe to use after `fork()`, because each keeps all its state in itself. `parking_lot`
//! queues every waiting thread in one table for the whole process, so in a child even a new lock
//! may wait behind a thread that no longer exists.

use std::ops::Deref;
use std::sync::{
    self, Condvar, MutexGuard, PoisonError, RwLockReadGuard, RwLockWriteGuard, TryLockError,
    TryLockResult,
};

use crate::types::error::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        acquired(self.0.try_lock())
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

fn acquired<G>(attempt: TryLockResult<G>) -> Option<G> {
    match attempt {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

#[derive(Debug, Default)]
pub(crate) struct RwLock<T>(sync::RwLock<T>);

impl<T> RwLock<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::RwLock::new(value))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        acquired(self.0.try_write())
    }
}

impl<T> RwLock<Result<T>> {
    /// Reads the value, or gives the error that stands in its place.
    pub fn read_ok(&self) -> Result<OkGuard<'_, T>> {
        let guard = self.read();
        guard.as_ref().map_err(Error::clone)?;
        Ok(OkGuard(guard))
    }
}

/// A read lock on a result that is not an error.
pub(crate) struct OkGuard<'a, T>(RwLockReadGuard<'a, Result<T>>);

impl<T> Deref for OkGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it was checked under this lock")
    }
}

/// Lets some number of threads do something at once.
pub(crate) struct Semaphore {
    counts: Mutex<Counts>,
    freed: Condvar,
}

struct Counts {
    free: usize,
    waiting: usize,
}

impl Semaphore {
    pub fn new(threads: usize) -> Self {
        Self { counts: Mutex::new(Counts { free: threads, waiting: 0 }), freed: Condvar::new() }
    }

    pub fn acquire(&self) -> Permit<'_> {
        let mut counts = self.counts.lock();
        counts.waiting += 1;
        let waited = self.freed.wait_while(counts, |counts| counts.free == 0);
        let mut counts = waited.unwrap_or_else(PoisonError::into_inner);
        counts.free -= 1;
        counts.waiting -= 1;
        Permit(self)
    }
}

pub(crate) struct Permit<'a>(&'a Semaphore);

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let Counts { free, waiting } = &mut *self.0.counts.lock();
        *free += 1;
        if *waiting > 0 {
            self.0.freed.notify_one();
        }
    }
}
