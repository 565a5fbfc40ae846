//! One opening of RocksDB, from recovery to its close or its first failed write.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use rocksdb::{DB, ErrorKind, FlushOptions, WriteBatch, WriteOptions};

use super::directory::{self, Directory};
use super::group::{Group, Groups};
use super::guard::GuardFile;
use super::settings::{Access, Family, Settings};
use super::tombstones::Collector;
use super::{recovery, storage_error, tally};
use crate::backend::Guard;
use crate::format::key::Key;
use crate::types::error::{Error, Result};

pub(super) struct Database {
    pub db: Arc<DB>,
    pub collector: Collector,
    groups: Groups,
    /// `None` if it is open for reading alone.
    guard: Option<GuardFile>,
    synced: WriteOptions,
    /// Why writes have stopped.
    failure: OnceLock<String>,
}

impl Database {
    pub fn create(directory: &Directory, settings: &Settings) -> Result<Self> {
        GuardFile::reset(&directory.guard(), 0)?;
        let db = settings.open(&directory.database(), Access::Create)?;
        directory::sync(db.path())?;
        Self::over(db, directory)
    }

    /// If the disk takes no writes, the database may open for reading alone, as one that has failed.
    pub fn open(directory: &Directory, settings: &Settings) -> Result<Self> {
        match recovery::recover(directory, settings) {
            Ok(db) => Self::over(db, directory),
            Err(Error::Unavailable { cause }) => {
                let Some(db) = recovery::acknowledged_only(directory, settings) else {
                    return Err(Error::Unavailable { cause });
                };
                let database = Self::new(db, 0, None);
                database.fail(cause);
                Ok(database)
            }
            Err(error) => Err(error),
        }
    }

    fn over(db: DB, directory: &Directory) -> Result<Self> {
        // Recovery has flushed all that it found, so even unacknowledged commits are durable now.
        let commits = tally::read(&db)?;
        Ok(Self::new(db, commits, Some(GuardFile::open(&directory.guard(), commits)?)))
    }

    fn new(db: DB, commits: u64, guard: Option<GuardFile>) -> Self {
        let mut synced = WriteOptions::default();
        synced.set_sync(true);
        // A write that RocksDB held back would wait for as long as the disk is full. See `persist`.
        synced.set_no_slowdown(true);
        let db = Arc::new(db);
        let (collector, groups) = (Collector::new(Arc::clone(&db)), Groups::after(commits));
        Self { db, collector, groups, guard, synced, failure: OnceLock::new() }
    }

    pub fn holds(&self, guard: &Guard) -> Result<bool> {
        let family = Family::holding(&guard.key).of(&self.db);
        let value = self.db.get_pinned_cf(family, guard.key.as_bytes()).map_err(storage_error)?;
        Ok(value.as_deref() == guard.expected.as_deref())
    }

    pub fn commit(&self, writes: &[(Key, Option<Bytes>)]) -> Result<()> {
        let families = Family::ALL.map(|family| family.of(&self.db));
        let add = |batch: &mut WriteBatch| {
            for (key, value) in writes {
                let family = families[Family::holding(key) as usize];
                match value {
                    Some(value) => batch.put_cf(family, key.as_bytes(), value),
                    None => batch.delete_cf(family, key.as_bytes()),
                }
            }
        };
        self.groups.join(add, |group| self.write(group))
    }

    fn write(&self, Group { mut batch, commits, total }: Group) -> Result<()> {
        if let Some(cause) = self.failure.get() {
            return Err(Error::OutcomeUnknown { cause: cause.clone() });
        }
        tally::record(&self.db, &mut batch, commits, total);
        if let Err(error) = self.persist(&batch) {
            return Err(Error::OutcomeUnknown { cause: self.fail(error) });
        }
        if let Some(Err(error)) = self.guard.as_ref().map(|guard| guard.advance(total)) {
            // These commits are durable, but later ones would go unguarded.
            self.fail(format!("the guard file cannot be written: {error}"));
        }
        Ok(())
    }

    /// Writes a batch, waiting while flushes catch up, but not for one that has failed.
    fn persist(&self, batch: &WriteBatch) -> Result<(), String> {
        const STALL_POLL: Duration = Duration::from_millis(1);
        loop {
            match self.db.write_opt(WriteBatch::from_data(batch.data()), &self.synced) {
                Err(stall) if stall.kind() == ErrorKind::Incomplete => {}
                written => return written.map_err(rocksdb::Error::into_string),
            }
            self.notice_background_errors();
            if let Some(cause) = self.failure.get() {
                return Err(cause.clone());
            }
            std::thread::sleep(STALL_POLL);
        }
    }

    /// Moves everything from the write-ahead log into tables.
    pub fn flush(&self) -> Result<()> {
        let families = Family::ALL.map(|family| family.of(&self.db));
        let flushed = self.db.flush_cfs_opt(&families, &FlushOptions::default());
        flushed.map_err(|error| Error::unavailable(self.fail(error)))
    }

    /// Fails once a write has.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(Error::unavailable(cause)))
    }

    /// A flush or a compaction that fails has no caller to tell.
    pub fn notice_background_errors(&self) {
        if self.property(Family::Index, "rocksdb.background-errors") > 0 {
            self.fail("RocksDB could not flush or compact its files");
        }
    }

    pub fn unflushed_bytes(&self) -> u64 {
        let bytes = |family| self.property(family, "rocksdb.cur-size-all-mem-tables");
        Family::ALL.into_iter().map(bytes).sum()
    }

    pub fn property(&self, family: Family, name: &str) -> u64 {
        self.db.property_int_value_cf(family.of(&self.db), name).ok().flatten().unwrap_or(0)
    }

    pub fn close(mut self) -> Result<()> {
        let Some(guard) = self.guard.take() else { return Ok(()) };
        let synced = guard.close().map_err(Error::unavailable);
        self.check().and_then(|()| self.flush()).and(synced)
    }

    /// Stops all later writes, and returns the first cause.
    fn fail(&self, cause: impl ToString) -> String {
        let first = || {
            let cause = cause.to_string();
            tracing::error!(cause, "writes have stopped until the disk works again");
            cause
        };
        self.failure.get_or_init(first).clone()
    }
}
