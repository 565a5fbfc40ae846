//! A backend on PostgreSQL, which any number of processes may share.
//!
//! - Any number of processes may make the tables at once. Each new connection and each commit
//!   checks that `fsync` is on.
//! - An append takes two round trips: one read, and one statement that commits if the session's
//!   head is unchanged. No lock is held between them. A request that gives no incarnation takes a
//!   third, to find it.
//! - A writer that has lost a race waits in line for a lock on the session, so a large append gets
//!   through beside any stream of small ones. If it freezes in its turn, the database ends that
//!   turn after 20 s.
//! - Subscriptions see another process's commit within 200 ms. A process asks five times a second
//!   whether anything has committed, however many subscriptions it has, and if so reads their heads
//!   in one statement.
//! - A call waits for as long as a live server takes. A connection whose server has vanished is
//!   given up in about 30 s.
//! - A backup or a verification holds one snapshot, which vacuum waits for.
//! - All of a session's own records share one partition key. A commit also writes listings and
//!   shared state, which lie in other partitions.

mod address;
mod clock;
mod commit;
mod connection;
mod dialer;
mod failure;
pub(crate) mod foreign;
mod passfile;
mod pool;
mod reactor;
mod reader;
mod routines;
mod schema;
mod sql;
mod tls;
mod transaction;
mod url;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use address::Address;
use bytes::Bytes;
use pool::Pool;
use reader::{Latest, Within};
use transaction::Transaction;

use super::{Backend, Change, Consistency, Outcome, Reader, Turn};
use crate::format::FORMAT_VERSION;
use crate::format::key::{Key, KeyRange};
use crate::types::clock::Clock;
use crate::types::error::{Error, Result};
use crate::types::options::Options;

pub(super) struct Postgres {
    pool: Pool,
    /// Whether the tables are known to be in this build's format.
    is_current: AtomicBool,
    /// Only a writer adds to the database, and it tries once.
    routines_made: Once,
}

impl Postgres {
    pub fn open(url: &str, options: &Options, new_key: Option<&Bytes>) -> Result<Self> {
        let pool = Pool::new(Address::parse(url, options)?)?;
        let format = schema::establish(&pool, options.create, new_key)?;
        schema::find_routines(&pool);
        Ok(Self { pool, is_current: (format == FORMAT_VERSION).into(), routines_made: Once::new() })
    }

    /// The pool, once the tables are in the format that writes need.
    fn writable(&self) -> Result<&Pool> {
        if self.format()? < FORMAT_VERSION {
            schema::upgrade(&self.pool)?;
        }
        self.routines_made.call_once(|| schema::make_routines(&self.pool));
        Ok(&self.pool)
    }
}

impl Backend for Postgres {
    fn reader(&self, consistency: Consistency) -> Result<Box<dyn Reader + '_>> {
        Ok(match consistency {
            Consistency::Latest => Box::new(Latest(&self.pool)),
            Consistency::Snapshot => {
                Box::new(Within::new(Transaction::new(self.pool.lend()?, sql::BEGIN_SNAPSHOT)))
            }
        })
    }

    /// Its connection is beyond the pool's size, or its thread's commits could wait for it forever.
    fn lasting_reader(&self) -> Result<Box<dyn Reader + '_>> {
        Ok(Box::new(Within::new(Transaction::new(self.pool.lend_extra()?, sql::BEGIN_SNAPSHOT))))
    }

    fn commit(&self, change: Change) -> Result<Outcome> {
        commit::commit(self.writable()?, &change)
    }

    fn turn(&self, guard: &Key) -> Result<Option<Box<dyn Turn + '_>>> {
        Ok(Some(Box::new(Within::holding(self.writable()?, guard)?)))
    }

    fn commit_mark(&self) -> Result<Option<String>> {
        self.pool.lend()?.value(sql::TRANSACTIONS).map(Some)
    }

    fn format(&self) -> Result<u32> {
        if self.is_current.load(Ordering::Relaxed) {
            return Ok(FORMAT_VERSION);
        }
        let format = schema::format(&self.pool)?;
        self.is_current.fetch_or(format == FORMAT_VERSION, Ordering::Relaxed);
        Ok(format)
    }

    /// The files are the database's own. Rewriting them would lock every other process out.
    fn scrub(&self, _: &[KeyRange]) -> Result<()> {
        self.pool.check_open()
    }

    fn disk_bytes(&self) -> Result<Option<u64>> {
        let bytes: i64 = transaction::value(&self.pool, sql::DISK_BYTES)?;
        Ok(bytes.try_into().ok())
    }

    fn health(&self) -> Result<()> {
        let mut connection = self.pool.lend()?;
        if connection.value(sql::IS_READ_ONLY)? {
            connection.retire();
            return Err(Error::unavailable("the database is read-only"));
        }
        Ok(())
    }

    fn close(&self) -> Result<()> {
        self.pool.close();
        Ok(())
    }

    fn is_exclusive(&self) -> bool {
        false
    }

    fn clock(&self) -> Option<Arc<dyn Clock>> {
        Some(self.pool.clock())
    }
}
