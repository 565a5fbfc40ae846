//! A count of commits inside the database, which shows whether any is missing.
//!
//! Every write sets the total, and adds its own share to a sum in each family. The total says
//! where in the journal to go on. RocksDB can skip a zeroed stretch of its manifest, or of format 1's
//! log, and say nothing. The later writes then give the right total, but the sums fall short of it.

use rocksdb::{ColumnFamily, DB, ReadOptions, ReadTier, WriteBatch};

use super::journal::Group;
use super::settings::Family;
use super::storage_error;
use crate::types::error::{Error, Result};

// These lie before every space, where no scan goes.
const TOTAL: &[u8] = b"\0total";
const SUM: &[u8] = b"\0sum";

/// RocksDB's own operator that adds little-endian numbers.
pub(super) const MERGE_OPERATOR: &str = "uint64add";

pub(super) fn record(families: [&ColumnFamily; 2], batch: &mut WriteBatch, group: &Group) {
    batch.put_cf(families[Family::Index as usize], TOTAL, group.total().to_le_bytes());
    for family in families {
        batch.merge_cf(family, SUM, group.commits.to_le_bytes());
    }
}

/// How many commits the database holds, provided that they are the first so many.
///
/// A bad block may hide some of the counts. The others then speak, so that the rest can be salvaged.
pub(super) fn read(db: &DB) -> Result<u64> {
    let places = [(Family::Index, TOTAL), (Family::Index, SUM), (Family::Log, SUM)];
    let (mut counts, mut damage) = (Vec::new(), None);
    for (family, key) in places {
        match number(db, family, key, &ReadOptions::default()) {
            Err(error @ Error::Corrupt { .. }) => damage = Some(error),
            count => counts.push(count?),
        }
    }
    let total = *counts.first().ok_or_else(|| damage.expect("each place gave one or the other"))?;
    match counts.into_iter().find(|sum| *sum != total) {
        Some(sum) => Err(Error::corrupt(format!(
            "its history has a gap: it reaches commit {total}, but holds {sum} commits"
        ))),
        None => Ok(total),
    }
}

/// How many commits are durable in the tables, and so no longer need the journal.
pub(super) fn flushed(db: &DB) -> Result<u64> {
    let mut options = ReadOptions::default();
    options.set_read_tier(ReadTier::Persisted);
    match number(db, Family::Index, TOTAL, &options) {
        // The next flush writes it anew.
        Err(Error::Corrupt { .. }) => Ok(0),
        total => total,
    }
}

fn number(db: &DB, family: Family, key: &[u8], options: &ReadOptions) -> Result<u64> {
    let Some(value) = db.get_cf_opt(family.of(db), key, options).map_err(storage_error)? else {
        return Ok(0);
    };
    let bytes =
        value.try_into().map_err(|_| Error::corrupt("its count of commits is no number"))?;
    Ok(u64::from_le_bytes(bytes))
}
