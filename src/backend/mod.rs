//! The seam between the rules and the storage: an ordered map with one conditional commit.
//!
//! Backends know no rule. They see keys and framed bytes.

pub(crate) mod layer;
mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod rocksdb;
pub(crate) mod tolerant;

use std::sync::Arc;

use bytes::Bytes;

use self::layer::{Encryption, Layered};
#[cfg(feature = "server")]
pub(crate) use self::rocksdb::key_file::check as check_key;
pub(crate) use self::rocksdb::presence::Presence;
pub use self::rocksdb::repair::Repair;
pub(crate) use self::rocksdb::repair::repair;
pub(crate) use self::rocksdb::threads::SURVIVES_FORK;
#[cfg(feature = "server")]
pub(crate) use self::rocksdb::{
    membership::{Membership, Ownership},
    uninherited::Uninherited,
};

use crate::format::encryption::{DataKey, place_of_key};
use crate::format::key::{Key, KeyRange};
use crate::format::naming::Naming;
use crate::format::{FORMAT_VERSION, Row};
use crate::types::clock::Clock;
use crate::types::encryption_key::EncryptionKey;
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::opening::Others;
use crate::types::options::Options;

/// The remedy for a bad block.
pub(crate) const SALVAGE: &str =
    "run `longlog copy --salvage` to rescue the sessions that can be read";

pub(crate) trait Backend: Send + Sync {
    /// A view of the committed records.
    fn reader(&self, consistency: Consistency) -> Result<Box<dyn Reader + '_>>;

    /// A snapshot that its thread may hold for long, and while it commits.
    fn lasting_reader(&self) -> Result<Box<dyn Reader + '_>> {
        self.reader(Consistency::Snapshot)
    }

    /// Applies a change, all or nothing, and returns once it is durable. No reader sees it earlier.
    fn commit(&self, change: Change) -> Result<Outcome>;

    /// Commits writes that no other writer can contend for.
    fn write(&self, mut writes: Vec<(Key, Option<Bytes>)>) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        writes.sort_by(|a, b| a.0.cmp(&b.0));
        self.commit(Change { guard: None, writes }).map(drop)
    }

    /// Keeps other processes from changing a record, for a writer that they have outraced.
    /// `None` if there are no others.
    fn turn(&self, _guard: &Key) -> Result<Option<Box<dyn Turn + '_>>> {
        Ok(None)
    }

    fn naming(&self) -> Naming {
        Naming::PLAIN
    }

    /// The backend under a [layer](layer::Layer), if this is one.
    fn below(&self) -> Option<&dyn Backend> {
        None
    }

    /// The data key of an encrypted store, under its user's key.
    fn wrapped_key(&self) -> Result<Option<Bytes>> {
        self.reader(Consistency::Latest)?.get(&place_of_key())
    }

    /// A value that changes with every commit, if the backend has one.
    fn commit_mark(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// The store's format now. The first commit raises it to this build's, in any process.
    fn format(&self) -> Result<u32> {
        Ok(FORMAT_VERSION)
    }

    /// Rewrites the files that may still hold deleted records of these ranges.
    fn scrub(&self, ranges: &[KeyRange]) -> Result<()>;

    /// If the disk is nearly full, frees the room that is kept for deleting. Says whether it did,
    /// in which case [`Backend::restore_reserve`] must follow.
    fn spend_reserve(&self) -> bool {
        false
    }

    /// Puts that room aside again, as far as the disk has it.
    fn restore_reserve(&self) {}

    /// The bytes that the store takes up, where it can tell.
    fn disk_bytes(&self) -> Result<Option<u64>>;

    /// Fails, for good, once the store's directory has been deleted, moved or replaced.
    fn check_in_place(&self) -> Result<()> {
        Ok(())
    }

    /// Fails while writes cannot succeed.
    fn health(&self) -> Result<()>;

    /// Waits for calls in progress, and releases the storage. Later calls give `Error::Closed`.
    fn close(&self) -> Result<()>;

    /// Whether this handle is the only writer, so that whatever an earlier one left is dead.
    fn is_exclusive(&self) -> bool {
        true
    }

    /// The processes that share an exclusive backend with this one.
    fn others(&self) -> &dyn Others {
        &()
    }

    /// The clock that all writers share, if there can be several.
    fn clock(&self) -> Option<Arc<dyn Clock>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Consistency {
    /// Every read sees the same moment.
    Snapshot,
    /// Each read sees what is committed by then. Enough for a writer, whose guard catches a race.
    Latest,
}

pub(crate) trait Reader {
    fn get(&self, key: &Key) -> Result<Option<Bytes>>;

    /// The values in the order of `keys`. No value is older than the first one.
    fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>> {
        keys.iter().map(|key| self.get(key)).collect()
    }

    /// The first rows of a range, in the scan's direction. Only an exhausted range gives none.
    fn scan(&self, scan: &Scan) -> Result<Vec<Row>>;

    fn naming(&self) -> Naming {
        Naming::PLAIN
    }
}

/// A reader that holds one record, until it commits or is dropped.
pub(crate) trait Turn: Reader {
    /// As [`Backend::commit`].
    fn commit(self: Box<Self>, change: Change) -> Result<Outcome>;
}

#[derive(Clone, Debug)]
pub(crate) struct Scan {
    pub range: KeyRange,
    pub backward: bool,
    pub max_rows: usize,
    /// The scan ends with the row whose value reaches this total, and not before.
    pub max_bytes: usize,
}

impl Scan {
    /// Takes rows from an ordered source until the scan is full.
    pub fn fill(&self, rows: impl Iterator<Item = Result<Row>>) -> Result<Vec<Row>> {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        for row in rows.take(self.max_rows) {
            let row = row?;
            bytes += row.1.len();
            taken.push(row);
            if bytes >= self.max_bytes {
                break;
            }
        }
        Ok(taken)
    }

    /// Whether `rows` filled the scan, so that the range may hold more.
    pub fn is_full(&self, rows: &[Row]) -> bool {
        rows.len() >= self.max_rows
            || rows.iter().map(|row| row.1.len()).sum::<usize>() >= self.max_bytes
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Change {
    /// The change applies only if the guard holds.
    pub guard: Option<Guard>,
    /// In key order, each key once. `None` deletes.
    pub writes: Vec<(Key, Option<Bytes>)>,
}

/// A key that must have exactly this value, or none. The change always writes that key too.
///
/// No unguarded write to that key is under way, unless it is [shared](Key::is_shared).
#[derive(Clone, Debug)]
pub(crate) struct Guard {
    pub key: Key,
    pub expected: Option<Bytes>,
    /// Whether the caller has kept every other writer of this process off the key since it read it.
    pub is_latched: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Outcome {
    Committed,
    /// The guard did not hold, and nothing changed.
    Outraced,
}

/// Opens the backend that a store's location names.
pub(crate) fn open(location: &Location, options: &Options) -> Result<Arc<dyn Backend>> {
    let key = options.encryption_key.as_ref();
    let wrapped_key = key.map(|key| DataKey::random().map(|it| it.wrap(key))).transpose()?;
    open_or_make(location, options, wrapped_key.as_ref())
}

/// A store is encrypted or plain from the moment that it exists. If this makes it, it gets `new_key`.
pub(crate) fn open_or_make(
    location: &Location,
    options: &Options,
    new_key: Option<&Bytes>,
) -> Result<Arc<dyn Backend>> {
    let key = options.encryption_key.as_ref();
    let below = bare(location, options, new_key)?;
    match below.wrapped_key().and_then(|wrapped| DataKey::unlock(wrapped.as_ref(), key)) {
        Ok(None) => Ok(below),
        Ok(Some(key)) => {
            Ok(Arc::new(Layered { layer: Encryption::new(&key, options.compression), below }))
        }
        Err(error) => below.close().and(Err(error)),
    }
}

fn bare(
    location: &Location,
    options: &Options,
    new_key: Option<&Bytes>,
) -> Result<Arc<dyn Backend>> {
    match location {
        Location::Memory => Ok(Arc::new(memory::Memory::new(new_key))),
        Location::Directory(path) => Ok(Arc::new(rocksdb::RocksDb::open(path, options, new_key)?)),
        #[cfg(feature = "postgres")]
        Location::Postgres(url) => Ok(Arc::new(postgres::Postgres::open(url, options, new_key)?)),
        _ => Err(location.unsupported()),
    }
}

/// Puts a store's data key under another key than the options'.
pub(crate) fn change_key(
    location: &Location,
    options: &Options,
    new: &EncryptionKey,
) -> Result<()> {
    let rewrap = |wrapped: Option<&Bytes>| {
        let key = DataKey::unlock(wrapped, options.encryption_key.as_ref())?;
        let plain = || {
            Error::invalid("the store is not encrypted; `longlog copy --key-file` can encrypt it")
        };
        Ok(key.ok_or_else(plain)?.wrap(new))
    };
    let backend = match location {
        Location::Directory(path) => return rocksdb::key_file::change(path, rewrap),
        Location::Server(_) => {
            return Err(Error::invalid("name the server's own store, and not its URL"));
        }
        _ => bare(location, &Options { create: false, ..options.clone() }, None)?,
    };
    let change = || loop {
        let expected = backend.wrapped_key()?;
        let writes = vec![(place_of_key(), Some(rewrap(expected.as_ref())?))];
        let guard = Some(Guard { key: place_of_key(), expected, is_latched: false });
        if backend.commit(Change { guard, writes })? == Outcome::Committed {
            return Ok(());
        }
    };
    change().and(backend.close())
}
