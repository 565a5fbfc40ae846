//! Removing deleted records from every file.
//!
//! That removes the journal's files, rewrites each table that holds one of the records, and waits
//! until the old files are unlinked, including those of large values.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocksdb::{BottommostLevelCompaction, CompactOptions, DB};

use super::database::Database;
use super::settings::{Family, FileKind};
use super::{directory, storage_error, tables};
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
    remove_dead_files(database)?;
    directory::sync(db.path())
}

/// RocksDB unlinks a replaced file on another thread, once the last reader lets go of it. But it
/// keeps a blob file that a crash has torn or that it once failed to open, and reports no failure to
/// unlink. So what it leaves is removed here.
fn remove_dead_files(database: &Database) -> Result<()> {
    let db = &*database.db;
    let mut suspects = directory::files(db.path())?;
    suspects.retain(|file| FileKind::Table.matches(file) && number(file).is_some());
    wait_until(database, || {
        // A file below this number is written no more. If it is not live afterwards, it never will be.
        let first_in_progress =
            tables::property(db, Family::Index, "rocksdb.min-obsolete-sst-number-to-keep");
        let live = live_files(db)?;
        suspects.retain(|file| !live.contains(file) && file.exists());
        if suspects.is_empty() {
            return Ok(true);
        }
        // Turning deletions on makes RocksDB look for obsolete files at once.
        db.disable_file_deletions()
            .and_then(|()| db.enable_file_deletions())
            .map_err(storage_error)?;
        if may_remove_beside(db, &live) {
            let mut dead = suspects.iter().filter(|file| number(file) < Some(first_in_progress));
            dead.try_for_each(|file| directory::remove_file(file))?;
        }
        Ok(false)
    })
}

/// Whether nothing can still need a finished file that is not among these.
fn may_remove_beside(db: &DB, live: &HashSet<PathBuf>) -> bool {
    // The blob files were read from a text, so their count has to confirm that none was missed.
    let blobs = live.iter().filter(|file| file.extension().is_some_and(|it| it == "blob"));
    let is_complete = blobs.count() as u64 == tables::sum(db, "rocksdb.num-blob-files");
    // An older version of a family is there for a reader, who may still open its files.
    let is_unread = tables::sum(db, "rocksdb.num-live-versions") == Family::ALL.len() as u64;
    // After a failed flush or compaction, the manifest may name a file that is not live.
    is_complete && is_unread && tables::check(db).is_ok()
}

/// `None` for a file that is not RocksDB's, such as one that macOS leaves in an archive.
fn number(file: &Path) -> Option<u64> {
    file.file_stem()?.to_str()?.parse().ok()
}

fn live_files(db: &DB) -> Result<HashSet<PathBuf>> {
    let tables = db.live_files().map_err(storage_error)?;
    let mut live =
        HashSet::from_iter(tables.iter().map(|it| db.path().join(it.name.trim_start_matches('/'))));
    for family in Family::ALL {
        // The C API lists blob files nowhere but in this text.
        let text =
            db.property_value_cf(family.of(db), "rocksdb.sstables").map_err(storage_error)?;
        let entries = text.iter().flat_map(|text| text.split("blob_file_number: ").skip(1));
        let numbers = entries.filter_map(|entry| entry.split(' ').next());
        live.extend(numbers.map(|number| db.path().join(format!("{number:0>6}.blob"))));
    }
    Ok(live)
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
