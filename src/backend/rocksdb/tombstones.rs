//! Compacts away the tombstones that a scan has had to step over.
//!
//! Pruning, deleting and every move in a listing leave tombstones, which cost nothing until they
//! lie in a reader's way. RocksDB's own trigger sees only forward scans of the memtable, and acts
//! only at the next write, so here the scans themselves report them.
//!
//! RocksDB also goes by the size of tables alone, so it leaves the files of deleted large values.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use bytes::Bytes;
use rocksdb::{DB, PerfContext, PerfMetric};

use super::settings::{Family, Settings};
use super::{scrub, tables};
use crate::backend::Scan;
use crate::format::Row;
use crate::format::key::{Key, KeyRange, Space};
use crate::system::lock::Mutex;
use crate::types::error::Result;

/// Stepping over this many takes a few hundred microseconds.
const TOMBSTONES_TOLERATED: u64 = 1000;
/// So many of the smallest large values are worth no compaction, however small the tables are.
const LARGE_TOLERATED: u64 = 256;
/// A collection is followed by this many times its own duration without one.
const REST_FACTOR: u32 = 9;

pub(super) struct Collector {
    db: Arc<DB>,
    may_compact: bool,
    large_bytes: usize,
    /// The size of the large values that were written since the log was last compacted for them.
    written_bytes: AtomicU64,
    state: Mutex<State>,
}

struct State {
    /// Yields the end of the rest that follows it.
    running: Option<JoinHandle<Instant>>,
    rests_until: Instant,
}

impl Collector {
    pub fn new(db: Arc<DB>, settings: &Settings) -> Self {
        Self {
            db,
            may_compact: !settings.is_damaged(),
            large_bytes: settings.large_bytes,
            written_bytes: AtomicU64::default(),
            state: Mutex::new(State { running: None, rests_until: Instant::now() }),
        }
    }

    /// Runs a scan, and has the stretch that it crossed compacted if that is mostly tombstones.
    pub fn watch(&self, scan: &Scan, run: impl FnOnce() -> Result<Vec<Row>>) -> Result<Vec<Row>> {
        let counters = PerfContext::default();
        let before = counters.metric(PerfMetric::InternalDeleteSkippedCount);
        let rows = run()?;
        let skipped = counters.metric(PerfMetric::InternalDeleteSkippedCount) - before;
        if self.may_compact && skipped > TOMBSTONES_TOLERATED + rows.len() as u64 {
            let mut crossed = scan.range.clone();
            if let Some((last, _)) = rows.last().filter(|_| scan.is_full(&rows)) {
                *if scan.backward { &mut crossed.start } else { &mut crossed.end } = last.clone();
            }
            self.collect(crossed);
        }
        Ok(rows)
    }

    /// Has the log compacted once new large values outweigh its tables. That rewrites only the
    /// tables, so it costs no more than writing those values did.
    pub fn note(&self, writes: &[(Key, Option<Bytes>)]) {
        let sizes = writes.iter().filter_map(|(_, value)| Some(value.as_ref()?.len()));
        let added = sizes.filter(|size| *size >= self.large_bytes).sum::<usize>() as u64;
        if added == 0 || !self.may_compact {
            return;
        }
        let written = self.written_bytes.fetch_add(added, Ordering::Relaxed) + added;
        let tables = tables::property(&self.db, Family::Log, "rocksdb.live-sst-files-size");
        let log = Space::Checkpoint.range().start..Space::Attachment.range().end;
        if written > tables.max(LARGE_TOLERATED * self.large_bytes as u64) && self.collect(log) {
            self.written_bytes.store(0, Ordering::Relaxed);
        }
    }

    /// Says whether it began. It does not while busy or resting, and is then asked again.
    fn collect(&self, range: KeyRange) -> bool {
        let mut state = self.state.lock();
        if let Some(done) = state.running.take_if(|thread| thread.is_finished()) {
            state.rests_until = done.join().unwrap_or_else(|_| Instant::now());
        }
        let began = Instant::now();
        if state.running.is_some() || began < state.rests_until {
            return false;
        }
        let db = Arc::clone(&self.db);
        let thread =
            thread::Builder::new().name("longlog-tombstones".to_owned()).spawn(move || {
                scrub::compact(&db, &range);
                Instant::now() + began.elapsed() * REST_FACTOR
            });
        state.running = thread.ok();
        state.running.is_some()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        if let Some(thread) = self.state.get_mut().running.take() {
            self.db.cancel_all_background_work(false);
            let _ = thread.join();
        }
    }
}
