//! Feeding RocksDB from the journal. What it is given is durable there only after a flush.

use std::time::Duration;

use rocksdb::{DB, ErrorKind, FlushOptions, WriteBatch, WriteOptions};

use super::anchor::named;
use super::journal::Group;
use super::settings::Family;
use super::tally;
use crate::types::error::{Error, Result};

const STALL_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Shows a group to readers. It waits while flushes catch up, but not for one that has failed.
pub(super) fn apply(db: &DB, group: &Group) -> Result<()> {
    let mut options = WriteOptions::default();
    options.disable_wal(true);
    // RocksDB would hold a stopped write for as long as the disk is full.
    options.set_no_slowdown(true);
    loop {
        match db.write_opt(batch(db, group), &options) {
            Err(stall) if stall.kind() == ErrorKind::Incomplete => check(db)?,
            written => return written.map_err(unavailable),
        }
        // A mere slowdown always ends, and is better taken at RocksDB's own pace.
        let is_stopped = property(db, Family::Index, "rocksdb.is-write-stopped") > 0;
        options.set_no_slowdown(is_stopped);
        if is_stopped {
            std::thread::sleep(STALL_POLL_INTERVAL);
        }
    }
}

fn batch(db: &DB, group: &Group) -> WriteBatch {
    let families = Family::ALL.map(|family| family.of(db));
    let mut batch = WriteBatch::with_capacity_bytes(group.writes.len() + 128);
    for (key, value) in group.writes() {
        let family = families[Family::holding(key) as usize];
        match value {
            Some(value) => batch.put_cf(family, key, value),
            None => batch.delete_cf(family, key),
        }
    }
    tally::record(families, &mut batch, group);
    batch
}

/// Makes all that was applied durable in the tables.
pub(super) fn flush(db: &DB) -> Result<()> {
    let families = Family::ALL.map(|family| family.of(db));
    db.flush_cfs_opt(&families, &FlushOptions::default()).map_err(unavailable)
}

/// One that has failed keeps its half-written tables for a second more.
pub(super) fn wait_for_compactions(db: &DB) {
    while property(db, Family::Index, "rocksdb.num-running-compactions") > 0 {
        std::thread::sleep(STALL_POLL_INTERVAL);
    }
}

pub(super) fn resume_compaction(db: &DB) {
    for family in Family::ALL {
        // It takes effect even if the disk has no room for RocksDB's note of it.
        let _ = db.set_options_cf(family.of(db), &[("disable_auto_compactions", "false")]);
    }
}

/// Fails once a flush or a compaction has, since those have no caller to tell.
pub(super) fn check(db: &DB) -> Result<()> {
    match property(db, Family::Index, "rocksdb.background-errors") {
        0 => Ok(()),
        _ => Err(Error::unavailable("RocksDB could not flush or compact its files")),
    }
}

pub(super) fn bytes(db: &DB) -> u64 {
    sum(db, "rocksdb.live-sst-files-size") + sum(db, "rocksdb.live-blob-file-size")
}

pub(super) fn unflushed_bytes(db: &DB) -> u64 {
    sum(db, "rocksdb.cur-size-all-mem-tables")
}

fn unavailable(error: rocksdb::Error) -> Error {
    Error::unavailable(named(error))
}

pub(super) fn sum(db: &DB, name: &str) -> u64 {
    Family::ALL.into_iter().map(|family| property(db, family, name)).sum()
}

pub(super) fn property(db: &DB, family: Family, name: &str) -> u64 {
    db.property_int_value_cf(family.of(db), name).ok().flatten().unwrap_or(0)
}
