//! Bounds on what all calls together may take.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::{Code, Status};

use crate::types::error::Error;
use crate::wire::to_status;

/// The requests that may wait for [`Room`]. Each holds what its client could send unread.
pub(super) const WAITING_MAX: usize = 128;

/// A bound on how many of something go on at once. One too many is refused, and does not queue.
pub(super) struct Slots {
    free: Arc<Semaphore>,
    total: usize,
    what: &'static str,
}

impl Slots {
    pub fn new(total: usize, what: &'static str) -> Self {
        Self { free: Arc::new(Semaphore::new(total)), total, what }
    }

    pub fn in_use(&self) -> usize {
        self.total - self.free.available_permits()
    }

    pub fn take(&self) -> Result<OwnedSemaphorePermit, Status> {
        Arc::clone(&self.free).try_acquire_owned().map_err(|_| {
            let cause = format!("the server is at its limit of {} {}", self.total, self.what);
            to_status(Code::ResourceExhausted, &Error::Unavailable { cause })
        })
    }
}

/// A bound on the sum of some sizes. What does not fit waits its turn, and what would never fit
/// goes alone.
pub(super) struct Room {
    free: Arc<Semaphore>,
    total: usize,
}

impl Room {
    pub fn new(total: usize) -> Self {
        let total = total.clamp(1, Semaphore::MAX_PERMITS);
        Self { free: Arc::new(Semaphore::new(total)), total }
    }

    pub fn try_take(&self, size: usize) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.free).try_acquire_many_owned(self.share(size)).ok()
    }

    pub async fn take(&self, size: usize) -> OwnedSemaphorePermit {
        let taken = Arc::clone(&self.free).acquire_many_owned(self.share(size)).await;
        taken.expect("nothing closes it")
    }

    fn share(&self, size: usize) -> u32 {
        size.min(self.total).try_into().unwrap_or(u32::MAX)
    }
}
