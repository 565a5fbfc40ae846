//! Time and ids that a test controls, so that any failure replays from its input.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use longlog::{Clock, IdSource};

/// A clock that stands still until it is moved.
pub struct ManualClock {
    micros: AtomicU64,
}

impl ManualClock {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { micros: AtomicU64::new(1_800_000_000_000_000) })
    }

    pub fn advance(&self, by: Duration) {
        self.micros.fetch_add(by.as_micros() as u64, Ordering::SeqCst);
    }

    pub fn turn_back(&self, by: Duration) {
        self.micros.fetch_sub(by.as_micros() as u64, Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(self.micros.load(Ordering::SeqCst))
    }
}

/// Ids that never repeat and are in no order. Share one among all the openings of a store.
pub struct SeededIds {
    next: AtomicU64,
}

impl SeededIds {
    pub fn new(seed: u32) -> Arc<Self> {
        Arc::new(Self { next: AtomicU64::new((u64::from(seed) << 32) + 1) })
    }
}

impl IdSource for SeededIds {
    fn next_id(&self) -> u128 {
        // An odd factor permutes the numbers, and the low 64 bits among themselves.
        let count = self.next.fetch_add(1, Ordering::SeqCst);
        u128::from(count).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
    }
}
