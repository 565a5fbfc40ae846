//! The stores that are compared. Each syncs its log before it acknowledges an append.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};

use longlog::Event;
use parking_lot::Mutex;
use rusqlite::{Connection, params};

use crate::Result;
use crate::lane::Contender;

/// `write` and `fdatasync`, and nothing else.
pub struct Floor(File);

impl Floor {
    pub fn open(directory: &Path) -> Result<Self> {
        Ok(Self(File::options().create(true).append(true).open(directory.join("log"))?))
    }
}

impl Contender for Floor {
    fn append(&self, _: usize, event: Event) -> Result {
        (&self.0).write_all(&event.payload)?;
        Ok(self.0.sync_data()?)
    }
}

/// One synced put of the payload: no ids, state, listing or checks.
pub struct BareRocksDb {
    db: rocksdb::DB,
    synced: rocksdb::WriteOptions,
    count: AtomicU64,
}

impl BareRocksDb {
    pub fn open(directory: &Path) -> Result<Self> {
        let mut options = rocksdb::Options::default();
        options.create_if_missing(true);
        options.set_enable_write_thread_adaptive_yield(false);
        options.set_allow_concurrent_memtable_write(false);
        options.set_compression_type(rocksdb::DBCompressionType::Lz4);
        let mut synced = rocksdb::WriteOptions::default();
        synced.set_sync(true);
        Ok(Self { db: rocksdb::DB::open(&options, directory)?, synced, count: AtomicU64::new(0) })
    }
}

impl Contender for BareRocksDb {
    fn append(&self, session: usize, event: Event) -> Result {
        let key =
            [session as u64, self.count.fetch_add(1, Ordering::Relaxed)].map(u64::to_be_bytes);
        Ok(self.db.put_opt(key.as_flattened(), &event.payload, &self.synced)?)
    }
}

/// One connection behind a lock, which spares writers SQLite's sleeping busy handler.
pub struct Sqlite(Mutex<Connection>);

impl Sqlite {
    pub fn open(directory: &Path) -> Result<Self> {
        let connection = Connection::open(directory.join("sessions.db"))?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL;
             PRAGMA cache_size = -131072;
             CREATE TABLE IF NOT EXISTS sessions (id INTEGER PRIMARY KEY, last_seq INTEGER NOT NULL);
             CREATE TABLE IF NOT EXISTS events (session INTEGER, seq INTEGER, id TEXT, invocation TEXT, author TEXT,
                                  payload BLOB, PRIMARY KEY (session, seq));
             CREATE UNIQUE INDEX IF NOT EXISTS event_ids ON events (session, id);
             CREATE TABLE IF NOT EXISTS state (session INTEGER, key TEXT, value TEXT, PRIMARY KEY (session, key)) WITHOUT ROWID;",
        )?;
        Ok(Self(Mutex::new(connection)))
    }

    /// One transaction, with one sync.
    pub fn append_all<'a>(&self, events: impl IntoIterator<Item = (usize, &'a Event)>) -> Result {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        for (session, event) in events {
            let session = session as i64;
            let seq: i64 = transaction
                .prepare_cached(
                    "INSERT INTO sessions VALUES (?1, 1)
                     ON CONFLICT DO UPDATE SET last_seq = last_seq + 1 RETURNING last_seq",
                )?
                .query_row([session], |row| row.get(0))?;
            let row = params![
                session,
                seq,
                event.id,
                event.invocation_id,
                event.author,
                &event.payload[..]
            ];
            transaction
                .prepare_cached("INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?
                .execute(row)?;
            for (key, value) in event.state_delta.iter() {
                let row = params![session, key, value.map(|value| value.as_str())];
                transaction
                    .prepare_cached("INSERT OR REPLACE INTO state VALUES (?1, ?2, ?3)")?
                    .execute(row)?;
            }
        }
        Ok(transaction.commit()?)
    }

    /// Reads a session in order, into owned events, and returns their payload bytes.
    pub fn replay(&self, session: usize) -> Result<usize> {
        let connection = self.0.lock();
        let mut query = connection.prepare(
            "SELECT id, invocation, author, payload FROM events WHERE session = ?1 ORDER BY seq",
        )?;
        let events = query.query_map([session as i64], |row| {
            let text = |column| row.get::<_, String>(column);
            let event = Event::new(Event::JSON, row.get::<_, Vec<u8>>(3)?);
            Ok(event.id(text(0)?).invocation(text(1)?).author(text(2)?))
        })?;
        events.map(|event| Ok(event?.payload.len())).sum()
    }

    /// Moves the log into the database file.
    pub fn settle(&self) -> Result {
        Ok(self.0.lock().query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
    }
}

impl Contender for Sqlite {
    fn append(&self, session: usize, event: Event) -> Result {
        self.append_all([(session, &event)])
    }
}

/// SQLite as it is best used by many writers: one thread commits all waiting appends together.
pub struct GroupedSqlite(Sender<(usize, Event, SyncSender<bool>)>);

impl GroupedSqlite {
    pub fn open(directory: &Path) -> Result<Self> {
        let (sqlite, (sender, waiting)) = (Sqlite::open(directory)?, channel());
        std::thread::spawn(move || {
            while let Ok(first) = waiting.recv() {
                let group: Vec<(_, _, SyncSender<_>)> =
                    [first].into_iter().chain(waiting.try_iter()).collect();
                let events = group.iter().map(|(session, event, _)| (*session, event));
                let is_stored = sqlite.append_all(events).is_ok();
                for (.., writer) in group {
                    writer.send(is_stored).ok();
                }
            }
        });
        Ok(Self(sender))
    }
}

impl Contender for GroupedSqlite {
    fn append(&self, session: usize, event: Event) -> Result {
        let (writer, is_stored) = sync_channel(1);
        self.0.send((session, event, writer))?;
        if is_stored.recv()? { Ok(()) } else { Err("SQLite did not commit".into()) }
    }
}
