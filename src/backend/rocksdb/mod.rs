//! The embedded backend: a directory, which one process at a time owns.
//!
//! `docs/durability.md` states what it promises, and under which faults.
//!
//! A failed sync fails the writes that shared it, and all later ones. The next write or check of
//! health reopens the database, after waiting for any backup or fork in progress. While the disk
//! still fails, a store opens for reading alone, unless its journal holds a write that was never
//! acknowledged.

mod anchor;
mod database;
mod directory;
mod group;
mod guard;
mod journal;
pub(super) mod key_file;
mod lock;
mod members;
#[cfg(feature = "server")]
pub(super) mod membership;
mod mount;
pub(super) mod presence;
mod privacy;
mod reader;
mod recovery;
pub(super) mod repair;
mod reserve;
mod salvage;
mod scrub;
mod settings;
mod tables;
mod tally;
pub(super) mod threads;
mod tombstones;
pub(super) mod uninherited;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, RwLockWriteGuard};
use std::time::{Duration, Instant};

use bytes::Bytes;

use self::anchor::named;
use self::database::Database;
use self::directory::Directory;
use self::members::Members;
use self::presence::{Presence, Watch};
use self::reserve::Reserve;
use self::settings::Settings;
use super::{Backend, Change, Consistency, Guard, Outcome, Reader, SALVAGE};
use crate::format::FORMAT_VERSION;
use crate::format::key::KeyRange;
use crate::system::lock::{Mutex, OkGuard, RwLock};
use crate::types::error::{Error, Result};
use crate::types::opening::Others;
use crate::types::options::Options;

/// How long a reopening holds new calls up, while it waits for those in progress.
const REOPEN_PATIENCE: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct RocksDb {
    /// `None` once closed. It comes first, since its thread has the database and the directory.
    watch: Mutex<Option<Watch>>,
    presence: Arc<Presence>,
    /// Each call and each reader holds this shared. A thread with a reader may make further calls,
    /// so nobody waits without limit to hold it alone. The error is why there is no database.
    database: Arc<RwLock<Result<Database>>>,
    closing: AtomicBool,
    /// Set while a reopening waits for the calls in progress. New calls wait meanwhile.
    draining: AtomicBool,
    was_reopened: AtomicBool,
    format: AtomicU32,
    /// Held while reopening, and `None` once closed. It is dropped after the database.
    directory: Arc<Mutex<Option<Directory>>>,
    settings: Settings,
    /// Valid only while there is a database.
    journal: PathBuf,
    members: Members,
    reserve: Arc<Reserve>,
    /// A commit whose guard is not latched holds this alone, and writers of shared keys together.
    guarded: RwLock<()>,
}

impl RocksDb {
    pub fn open(path: &Path, options: &Options, new_key: Option<&Bytes>) -> Result<Self> {
        key_file::check(path, options.encryption_key.as_ref())?;
        let mut directory = Directory::lock(path, options.create)?;
        let format = directory.stored_format()?;
        let settings = Settings::new(&directory, options, format.unwrap_or(FORMAT_VERSION))?;
        if settings.is_damaged() {
            tracing::warn!(
                "a table has a bad block, so the store is no longer compacted; {SALVAGE}"
            );
        }
        let database = if format.is_some() {
            Database::open(&directory, &settings)?
        } else if options.create {
            let new_key = new_key.map(|key| &key[..]);
            directory.create_store(new_key, |directory| Database::create(directory, &settings))?
        } else {
            return Err(Error::StoreNotFound { location: path.display().to_string() });
        };
        let store = Self {
            watch: Mutex::default(),
            presence: Arc::clone(&directory.presence),
            database: Arc::new(RwLock::new(Ok(database))),
            closing: AtomicBool::new(false),
            draining: AtomicBool::new(false),
            was_reopened: AtomicBool::new(false),
            format: settings.format.into(),
            journal: directory.journal(),
            members: Members::of(directory.name()),
            reserve: Arc::clone(&directory.reserve),
            directory: Arc::new(Mutex::new(Some(directory))),
            settings,
            guarded: RwLock::default(),
        };
        let (database, directory) = (Arc::clone(&store.database), Arc::clone(&store.directory));
        let let_go = move |why| abandon(&database, &directory, why);
        *store.watch.lock() = Some(Watch::start(Arc::clone(&store.presence), let_go)?);
        Ok(store)
    }

    fn check_open(&self) -> Result<()> {
        self.presence.last_check()?;
        if self.closing.load(Ordering::Acquire) { Err(Error::Closed) } else { Ok(()) }
    }

    fn readable(&self) -> Result<OkGuard<'_, Database>> {
        while self.draining.load(Ordering::Acquire) {
            std::thread::sleep(POLL_INTERVAL);
        }
        self.check_open()?;
        self.database.read_ok()
    }

    /// The database alone, if the calls in progress end in time.
    fn drain(&self) -> Option<RwLockWriteGuard<'_, Result<Database>>> {
        self.draining.store(true, Ordering::Release);
        let (started, mut database) = (Instant::now(), self.database.try_write());
        while database.is_none() && started.elapsed() < REOPEN_PATIENCE {
            std::thread::sleep(POLL_INTERVAL);
            database = self.database.try_write();
        }
        self.draining.store(false, Ordering::Release);
        database
    }

    /// The database, reopened if a write has failed and the cause is gone.
    fn writable(&self) -> Result<OkGuard<'_, Database>> {
        let sound = || self.readable().and_then(|database| database.check().map(|()| database));
        sound().or_else(|_| {
            self.presence.check()?;
            self.reopen()?;
            sound()
        })
    }

    /// After a failed sync only recovery can tell what the files hold, so nothing less will do.
    fn reopen(&self) -> Result<()> {
        self.check_open()?;
        let directory = self.directory.lock();
        let directory = directory.as_ref().ok_or(Error::Closed)?;
        let unflushed_bytes = match &*self.database.read() {
            Ok(database) if database.check().is_ok() => return Ok(()),
            Ok(database) => tables::unflushed_bytes(&database.db),
            Err(_) => 0,
        };
        // The old handle still serves reads, so it is kept until recovery has what it needs.
        directory.probe(unflushed_bytes)?;
        let Some(mut database) = self.drain() else {
            return Ok(());
        };
        self.check_open()?;
        self.was_reopened.store(true, Ordering::Release);
        // The old handle has to let go of the files first.
        *database = Err(Error::Closed);
        *database = Database::open(directory, &self.settings);
        database.as_ref().map_err(Error::clone)?;
        tracing::info!("the store was reopened after a failed write, and takes writes again");
        Ok(())
    }

    /// Raises the format to this build's, durably, so that no older build can open the store.
    fn upgrade(&self) -> Result<()> {
        if self.format()? < FORMAT_VERSION {
            self.directory.lock().as_ref().ok_or(Error::Closed)?.upgrade()?;
            self.format.store(FORMAT_VERSION, Ordering::Release);
            tracing::info!(format = FORMAT_VERSION, "the store was upgraded");
        }
        Ok(())
    }

    /// Settles a commit that failed because a compaction had met a bad block. The store reopens
    /// without compactions, and with this commit if that had reached the journal.
    fn commit_past_damage(&self, Change { guard, writes }: &Change) -> Result<Outcome> {
        let database = self.writable()?;
        if let Some(guard) = guard
            && !database.holds(guard)?
        {
            let written =
                writes.iter().find(|(key, _)| *key == guard.key).and_then(|it| it.1.clone());
            let is_there = database.holds(&Guard { expected: written, ..guard.clone() })?;
            return Ok(if is_there { Outcome::Committed } else { Outcome::Outraced });
        }
        database.commit(writes).map(|()| Outcome::Committed)
    }
}

impl Backend for RocksDb {
    fn reader(&self, consistency: Consistency) -> Result<Box<dyn Reader + '_>> {
        let database = self.readable().or_else(|_| self.writable())?;
        Ok(Box::new(reader::View::of(database, consistency)))
    }

    fn commit(&self, change: Change) -> Result<Outcome> {
        let is_contended = change.guard.as_ref().is_some_and(|guard| !guard.is_latched);
        let writes_shared = change.writes.iter().any(|(key, _)| key.is_shared());
        let _alone = is_contended.then(|| self.guarded.write());
        let _together = (writes_shared && !is_contended).then(|| self.guarded.read());

        let database =
            self.upgrade().and_then(|()| self.writable()).map_err(|error| match error {
                // This may be the repeat of the very write that failed.
                Error::Unavailable { cause } => Error::OutcomeUnknown { cause },
                other => other,
            })?;
        // A reopening can bring in a write whose sync had failed, after the caller has read.
        if let Some(guard) = &change.guard
            && (is_contended || self.was_reopened.load(Ordering::Acquire))
            && !database.holds(guard)?
        {
            return Ok(Outcome::Outraced);
        }
        let committed = database.commit(&change.writes);
        drop(database);
        match committed {
            Err(unknown) if self.settings.is_damaged() => {
                self.commit_past_damage(&change).map_err(|_| unknown)
            }
            committed => committed.map(|()| Outcome::Committed),
        }
    }

    fn wrapped_key(&self) -> Result<Option<Bytes>> {
        key_file::read(self.directory.lock().as_ref().ok_or(Error::Closed)?.path())
    }

    fn format(&self) -> Result<u32> {
        Ok(self.format.load(Ordering::Acquire))
    }

    fn scrub(&self, ranges: &[KeyRange]) -> Result<()> {
        // Each try at a bad block stops all writes, until the database is reopened.
        if !self.settings.is_damaged() {
            let scrubbed = scrub::scrub(&*self.writable()?, ranges);
            if scrubbed.is_ok() || !self.settings.is_damaged() {
                return scrubbed;
            }
            drop(self.writable()?);
        }
        Err(Error::corrupt(format!(
            "what was removed can no longer be read, but stays in the files, since a table has a \
             bad block; {SALVAGE}"
        )))
    }

    fn spend_reserve(&self) -> bool {
        self.check_open().is_ok() && self.reserve.spend()
    }

    fn restore_reserve(&self) {
        if let Ok(database) = self.readable()
            && database.check().is_err()
        {
            tables::wait_for_compactions(&database.db);
        }
        // The journal gives its room back first, and leaves a close nothing to write.
        let database =
            self.writable().and_then(|database| database.checkpoint().map(|()| database));
        self.reserve.restore(database.as_ref().map_or(0, |database| tables::bytes(&database.db)));
        if let Ok(database) = database
            && self.settings.may_compact()
        {
            tables::resume_compaction(&database.db);
        }
    }

    fn disk_bytes(&self) -> Result<Option<u64>> {
        let database = self.readable()?;
        let mut files = directory::files(database.db.path())?;
        files.extend(journal::files(&self.journal)?);
        // A file may go between the listing and the look at it.
        let lengths = files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len());
        Ok(Some(lengths.sum::<u64>() + self.reserve.bytes()))
    }

    fn others(&self) -> &dyn Others {
        &self.members
    }

    fn check_in_place(&self) -> Result<()> {
        self.presence.check()
    }

    fn health(&self) -> Result<()> {
        if let Ok(database) = self.readable() {
            database.notice_background_errors();
        }
        self.writable().map(drop)
    }

    fn close(&self) -> Result<()> {
        self.closing.store(true, Ordering::Release);
        // Held to the end, so that a second close does not free the directory before the database.
        let mut watch = self.watch.lock();
        *watch = None;
        if let Err(why) = self.presence.check() {
            abandon(&self.database, &self.directory, why);
            return Ok(());
        }
        let closed = match replace(&self.database, Error::Closed) {
            Ok(database) => database.close(),
            Err(Error::Closed) => Ok(()),
            Err(error) => Err(error),
        };
        *self.directory.lock() = None;
        closed
    }
}

/// Lets go of a directory that is no longer at its path, and writes nothing more. If it was moved,
/// its next opening finds all that was acknowledged, as after a crash.
fn abandon(database: &RwLock<Result<Database>>, directory: &Mutex<Option<Directory>>, why: Error) {
    if let Ok(database) = database.read_ok() {
        tracing::info!("{why}");
        database.db.cancel_all_background_work(false);
    }
    drop(replace(database, why));
    *directory.lock() = None;
}

/// Takes the database out once the calls in progress have ended. New ones must be failing by now.
fn replace(database: &RwLock<Result<Database>>, why: Error) -> Result<Database> {
    loop {
        match database.try_write() {
            Some(mut database) => return std::mem::replace(&mut *database, Err(why)),
            None => std::thread::sleep(POLL_INTERVAL),
        }
    }
}

/// RocksDB's errors are text. A file that it expects and cannot find is damage too.
fn storage_error(error: rocksdb::Error) -> Error {
    let is_damage = match error.kind() {
        rocksdb::ErrorKind::Corruption | rocksdb::ErrorKind::NotFound => true,
        _ => error.as_ref().contains("No such file"),
    };
    if is_damage { Error::corrupt(named(error)) } else { Error::unavailable(named(error)) }
}

fn io_error(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::unavailable(format!("{}: {error}", named(path.display())))
}
