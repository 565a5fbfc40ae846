//! Removing deleted records from every file.
//!
//! That removes the journal's files, rewrites each table that holds one of the records, and waits
//! until the old files are unlinked, including those of large values.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use rocksdb::{BottommostLevelCompaction, CompactOptions, DB};

use super::database::Database;
use super::settings::{Family, FileKind};
use super::{blobs, directory, storage_error, tables};
use crate::format::key::KeyRange;
use crate::types::error::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub(super) fn scrub(database: &Database, ranges: &[KeyRange]) -> Result<()> {
    let db = &*database.db;

    // Compaction keeps whatever a snapshot can still see.
    let deleted_by = db.latest_sequence_number();
    wait_until(database, || {
        let property = |name| tables::property(db, Family::Index, name);
        Ok(property("rocksdb.oldest-snapshot-sequence") >= deleted_by
            || property("rocksdb.num-snapshots") == 0)
    })?;

    database.checkpoint()?;
    for family in Family::ALL {
        spans(db, family, ranges).iter().for_each(|span| compact(db, span));
    }

    // RocksDB unlinks a replaced file on another thread, once the last reader lets go of it.
    let mut suspects = directory::files(db.path())?;
    suspects.retain(|file| FileKind::Table.matches(file));
    wait_until(database, || {
        // A file below this number is no longer being written, so if it is not live, it never will be.
        let first_in_progress =
            tables::property(db, Family::Index, "rocksdb.min-obsolete-sst-number-to-keep");
        let live = live_files(db)?;
        suspects.retain(|file| !live.contains(file) && file.exists());
        suspects.iter().try_for_each(|file| blobs::remove_if_torn(file, first_in_progress))?;
        if !suspects.is_empty() {
            // Turning deletions on makes RocksDB look for obsolete files at once.
            db.disable_file_deletions()
                .and_then(|()| db.enable_file_deletions())
                .map_err(storage_error)?;
        }
        Ok(suspects.is_empty())
    })?;
    directory::sync(db.path())
}

fn live_files(db: &DB) -> Result<HashSet<PathBuf>> {
    let tables = db.live_files().map_err(storage_error)?;
    let tables = tables.iter().map(|it| db.path().join(it.name.trim_start_matches('/')));
    Ok(tables.chain(blobs::live(db)?).collect())
}

/// A family's ranges, joined where so little lies between them that they share their tables.
fn spans(db: &DB, family: Family, ranges: &[KeyRange]) -> Vec<KeyRange> {
    const SMALL_GAP_BYTES: u64 = 1 << 20;
    let is_near = |span: &KeyRange, next: &KeyRange| {
        next.start <= span.end || {
            let gap = rocksdb::Range::new(span.end.as_bytes(), next.start.as_bytes());
            db.get_approximate_sizes_cf(family.of(db), &[gap]).iter().sum::<u64>() < SMALL_GAP_BYTES
        }
    };
    let mut ranges =
        Vec::from_iter(ranges.iter().filter(|it| Family::holding(it.start.as_bytes()) == family));
    ranges.sort_by_key(|range| &range.start);
    let mut spans = Vec::<KeyRange>::new();
    for range in ranges {
        match spans.last_mut() {
            Some(span) if is_near(span, range) => span.end = (&span.end).max(&range.end).clone(),
            _ => spans.push(range.clone()),
        }
    }
    spans
}

/// Rewrites every table that holds a key of the range. A failure shows as a background error.
pub(super) fn compact(db: &DB, range: &KeyRange) {
    let mut options = CompactOptions::default();
    // A snapshot can leave a record beside its tombstone in the last level.
    options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
    // Ordinary compactions go on meanwhile, or writers would stall.
    options.set_exclusive_manual_compaction(false);
    let (start, end) = (range.start.as_bytes(), range.end.as_bytes());
    db.compact_range_cf_opt(Family::holding(start).of(db), Some(start), Some(end), &options);
}

fn wait_until(database: &Database, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    loop {
        database.notice_background_errors();
        database.check()?;
        if is_done()? {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
