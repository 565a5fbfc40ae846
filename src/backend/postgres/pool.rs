//! Connections, opened as they are needed and lent to one call at a time.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::{Condvar, PoisonError};
use std::time::Duration;

use super::address::Address;
use super::clock::DatabaseClock;
use super::connection::Connection;
use super::dialer::Dialer;
use super::sql;
use crate::system::lock::Mutex;
use crate::types::error::{Error, Result};

/// How long a call waits for a connection to come back.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Pool {
    clock: Arc<DatabaseClock>,
    state: Mutex<State>,
    returned: Condvar,
    /// Whether the database has the [routines](super::routines).
    pub has_routines: AtomicBool,
    /// Last, so that it outlives the connections.
    pub dialer: Dialer,
}

#[derive(Default)]
struct State {
    /// The most recently used one is last.
    idle: Vec<Connection>,
    lent: usize,
    /// Those of the lent that do not count toward the pool's size.
    extra: usize,
    is_closed: bool,
}

impl Pool {
    pub fn new(address: Address) -> Result<Self> {
        let (clock, state, returned, has_routines) = Default::default();
        Ok(Self { clock, state, returned, has_routines, dialer: Dialer::new(address)? })
    }

    pub fn address(&self) -> &Address {
        &self.dialer.address
    }

    pub fn clock(&self) -> Arc<DatabaseClock> {
        Arc::clone(&self.clock)
    }

    pub fn lend(&self) -> Result<Loan<'_>> {
        self.reserve(false)?.connect()
    }

    /// Never waits, and keeps no other call waiting.
    pub fn lend_extra(&self) -> Result<Loan<'_>> {
        self.reserve(true)?.connect()
    }

    fn reserve(&self, is_extra: bool) -> Result<Loan<'_>> {
        let size = self.address().pool_size;
        let must_wait =
            |state: &mut State| !is_extra && !state.is_closed && state.lent - state.extra >= size;
        let waited = self.returned.wait_timeout_while(self.state.lock(), PATIENCE, must_wait);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if state.is_closed {
            return Err(Error::Closed);
        }
        if must_wait(&mut state) {
            return Err(Error::unavailable(format!(
                "all {size} connections to PostgreSQL are busy"
            )));
        }
        state.lent += 1;
        state.extra += usize::from(is_extra);
        Ok(Loan { pool: self, connection: state.idle.pop(), is_extra })
    }

    /// Has later calls connect anew, which checks the server.
    pub fn disconnect(&self) {
        self.state.lock().idle.clear();
    }

    pub fn check_open(&self) -> Result<()> {
        if self.state.lock().is_closed { Err(Error::Closed) } else { Ok(()) }
    }

    /// Waits for the loans to end.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.returned.notify_all();
        let waited = self.returned.wait_while(state, |state| state.lent > 0);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        self.returned.notify_all();
        state.idle.clear();
    }
}

/// A place in the pool, and the connection that fills it.
pub(super) struct Loan<'a> {
    pub pool: &'a Pool,
    /// `None` only until `connect` returns.
    connection: Option<Connection>,
    is_extra: bool,
}

impl Loan<'_> {
    fn connect(mut self) -> Result<Self> {
        let pool = self.pool;
        if !self.connection.as_mut().is_some_and(Connection::is_alive) {
            self.connection = None;
            self.connection = Some(pool.dialer.connect()?);
        }
        pool.clock.refresh(|| self.value(sql::NOW))?;
        Ok(self)
    }
}

impl Deref for Loan<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("a loan is connected before it is given out")
    }
}

impl DerefMut for Loan<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("a loan is connected before it is given out")
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.lent -= 1;
        state.extra -= usize::from(self.is_extra);
        if self.connection.as_ref().is_some_and(Connection::is_retired) {
            // Whatever ended it has probably ended the others, and each would fail one more call.
            state.idle.clear();
        } else if state.idle.len() < self.pool.address().pool_size {
            state.idle.extend(self.connection.take());
        }
        self.pool.returned.notify_one();
    }
}
