//! One opening of the store, from recovery to its close or its first failed write.
//!
//! A group of commits is synced in the journal, counted in the guard file, and applied to the
//! tables, in that order. One group is applied while the next is being synced.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::available_parallelism;

use bytes::Bytes;
use rocksdb::{DB, ReadOptions};

use super::directory::{self, Directory};
use super::group::{Groups, Lead};
use super::guard::GuardFile;
use super::journal::{self, Group, Journal};
use super::presence::Presence;
use super::reserve::Reserve;
use super::settings::{Access, Family, Settings};
use super::tombstones::Collector;
use super::{recovery, storage_error, tables};
use crate::backend::Guard;
use crate::format::FORMAT_VERSION;
use crate::format::key::Key;
use crate::system::lock::{Mutex, Semaphore};
use crate::types::error::{Error, Result};

/// Enough to keep a disk busy where there are few cores.
const LOADS_MIN: usize = 8;

pub(super) struct Database {
    /// Held while a group is synced. It comes first, so that its threads end before the others.
    writer: Mutex<Writer>,
    /// Held while a group is applied. It is taken before `writer` is let go, which keeps the order.
    applying: Mutex<()>,
    groups: Groups,
    presence: Arc<Presence>,
    reserve: Arc<Reserve>,
    pub db: Arc<DB>,
    pub collector: Collector,
    /// For reads of the latest commit, which would otherwise each allocate their own.
    pub latest: ReadOptions,
    /// Held to read from the log, since a value is in memory several times over while it is loaded.
    pub loading: Semaphore,
    /// Only if it is open for reading alone: the journal's writes, which the tables could not take.
    pub unapplied: Option<BTreeMap<Key, Option<Bytes>>>,
    /// Why writes have stopped.
    failure: OnceLock<String>,
}

struct Writer {
    journal: Journal,
    guard_path: PathBuf,
    /// Opened by the first write.
    guard: Option<GuardFile>,
    /// How many commits are durable.
    total: u64,
}

impl Database {
    pub fn create(directory: &Directory, settings: &Settings) -> Result<Self> {
        GuardFile::reset(&directory.guard(), FORMAT_VERSION, 0)?;
        let db = settings.open(&directory.database(), Access::Create)?;
        directory::sync(db.path())?;
        Ok(Self::new(db, 0, directory, settings))
    }

    /// If the disk takes no writes, the database may open for reading alone, as one that has failed.
    pub fn open(directory: &Directory, settings: &Settings) -> Result<Self> {
        let cause = match recovery::recover(directory, settings) {
            Ok((db, total)) => return Ok(Self::new(db, total, directory, settings)),
            Err(Error::Unavailable { cause }) => cause,
            Err(error) => return Err(error),
        };
        let Some((db, tail)) = recovery::acknowledged_only(directory, settings) else {
            return Err(Error::Unavailable { cause });
        };
        let mut unapplied = BTreeMap::new();
        for group in &tail.groups {
            let shared = |value| group.writes.slice_ref(value);
            unapplied.extend(
                group.writes().map(|(key, value)| (Key::from_bytes(key), value.map(shared))),
            );
        }
        let mut database = Self::new(db, tail.total, directory, settings);
        database.unapplied = Some(unapplied);
        database.fail(Error::Unavailable { cause });
        Ok(database)
    }

    fn new(db: DB, total: u64, directory: &Directory, settings: &Settings) -> Self {
        let db = Arc::new(db);
        let journal = Journal::new(journal::Source {
            folder: directory.journal(),
            db: Arc::clone(&db),
            reserve: Arc::clone(&directory.reserve),
            max_bytes: settings.journal_max_bytes,
        });
        Self {
            writer: Mutex::new(Writer {
                journal,
                guard_path: directory.guard(),
                guard: None,
                total,
            }),
            applying: Mutex::default(),
            groups: Groups::default(),
            presence: Arc::clone(&directory.presence),
            reserve: Arc::clone(&directory.reserve),
            collector: Collector::new(Arc::clone(&db), settings),
            loading: Semaphore::new(available_parallelism().map_or(0, usize::from).max(LOADS_MIN)),
            latest: ReadOptions::default(),
            db,
            unapplied: None,
            failure: OnceLock::new(),
        }
    }

    pub fn holds(&self, guard: &Guard) -> Result<bool> {
        let key = guard.key.as_bytes();
        let value = self.db.get_pinned_cf(Family::holding(key).of(&self.db), key);
        Ok(value.map_err(storage_error)?.as_deref() == guard.expected.as_deref())
    }

    pub fn commit(&self, writes: &[(Key, Option<Bytes>)]) -> Result<()> {
        self.groups.join(writes, |lead| self.write(lead)).inspect(|()| self.collector.note(writes))
    }

    fn write(&self, lead: Lead) -> Result<()> {
        let unknown = |error| Error::OutcomeUnknown { cause: self.fail(error) };
        let mut writer = self.writer.lock();
        let (commits, writes) = lead.close();
        let group = Group { before: writer.total, commits, writes };
        let recorded = self.check().and_then(|()| writer.record(&group));
        // A sync succeeds even in a file that has been deleted.
        self.presence.check().and(recorded).map_err(unknown)?;

        let _applying = self.applying.lock();
        drop(writer);
        // The group before this one may have failed here, and must not be stepped over.
        self.check().and_then(|()| tables::apply(&self.db, &group)).map_err(unknown)
    }

    /// Moves all that is committed into the tables, and removes the journal's files.
    pub fn checkpoint(&self) -> Result<()> {
        let retired = {
            let mut writer = self.writer.lock();
            let _applied = self.applying.lock();
            self.presence.check().and(self.check())?;
            writer.journal.retire()
        };
        let removed = retired.and_then(|files| {
            // Then nothing was written, and a compaction that has failed is no reason to fail.
            if files.is_empty() {
                return Ok(());
            }
            tables::flush(&self.db)?;
            journal::remove(&files)?;
            self.reserve.fit(tables::bytes(&self.db), 0);
            Ok(())
        });
        removed.map_err(|error| Error::unavailable(self.fail(error)))
    }

    /// Fails once a write has.
    pub fn check(&self) -> Result<()> {
        self.presence.last_check()?;
        self.failure.get().map_or(Ok(()), |cause| Err(Error::unavailable(cause)))
    }

    pub fn notice_background_errors(&self) {
        if let Err(error) = tables::check(&self.db) {
            self.fail(error);
        }
    }

    pub fn close(mut self) -> Result<()> {
        if self.unapplied.is_some() {
            return Ok(());
        }
        let guarded = self.writer.get_mut().guard.take().map_or(Ok(()), GuardFile::close);
        self.checkpoint().and(guarded.map_err(Error::unavailable))
    }

    /// Stops all later writes, and returns the first cause.
    fn fail(&self, error: Error) -> String {
        let first = || {
            let cause = match error {
                Error::Unavailable { cause } => cause,
                other => other.to_string(),
            };
            tracing::error!(cause, "writes have stopped until the store can be reopened");
            cause
        };
        self.failure.get_or_init(first).clone()
    }
}

impl Writer {
    fn record(&mut self, group: &Group) -> Result<()> {
        let guard = match &mut self.guard {
            Some(guard) => guard,
            none => none.insert(GuardFile::open(&self.guard_path, self.total)?),
        };
        self.journal.append(group)?;
        self.total = group.total();
        guard.advance(self.total).map_err(super::io_error(&self.guard_path))
    }
}
