//! A count of commits inside the database, which shows whether any is missing.
//!
//! Every write sets the total, and adds its own share to a sum in each family. RocksDB can skip
//! a zeroed stretch of its log, or forget a table whose manifest entry is cut off, and say nothing.
//! The later writes then give the right total, but the sums fall short of it.

use rocksdb::{DB, WriteBatch};

use super::settings::Family;
use super::storage_error;
use crate::types::error::{Error, Result};

// These lie before every space, where no scan goes.
const TOTAL: &[u8] = b"\0total";
const SUM: &[u8] = b"\0sum";

/// RocksDB's own operator that adds little-endian numbers.
pub(super) const MERGE_OPERATOR: &str = "uint64add";

pub(super) fn record(db: &DB, batch: &mut WriteBatch, commits: u64, total: u64) {
    batch.put_cf(Family::Index.of(db), TOTAL, total.to_le_bytes());
    for family in Family::ALL {
        batch.merge_cf(family.of(db), SUM, commits.to_le_bytes());
    }
}

/// How many commits the database holds, provided that they are the first so many.
pub(super) fn read(db: &DB) -> Result<u64> {
    let total = number(db, Family::Index, TOTAL)?;
    for family in Family::ALL {
        let sum = number(db, family, SUM)?;
        if sum != total {
            return Err(Error::corrupt(format!(
                "its history has a gap: it reaches commit {total}, but holds {sum} commits"
            )));
        }
    }
    Ok(total)
}

fn number(db: &DB, family: Family, key: &[u8]) -> Result<u64> {
    let Some(value) = db.get_cf(family.of(db), key).map_err(storage_error)? else { return Ok(0) };
    let bytes =
        value.try_into().map_err(|_| Error::corrupt("its count of commits is no number"))?;
    Ok(u64::from_le_bytes(bytes))
}
