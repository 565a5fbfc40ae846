//! One connection, with its prepared statements. It works only while a caller waits on it.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, Type};
use tokio_postgres::{Client, Statement};

use super::address::Address;
use super::failure::{Failure, describe, refusal};
use super::reactor::{Reactor, block_on, poll_once};
use super::sql;
use crate::types::error::{Error, Result};

/// A plan made for a table of a few rows may read all of it, and the server would keep that plan
/// until the table is next analyzed.
const PLAN_MAX_AGE: Duration = Duration::from_secs(5);

type Socket = Pin<Box<dyn Future<Output = Result<(), Failure>> + Send>>;

pub(super) struct Connection {
    /// `None` only while it is dropped.
    client: Option<Client>,
    /// Moves the client's requests and their replies. `None` once it has ended.
    socket: Option<Socket>,
    /// By their text and whether they are for upgraded tables, each with when it was prepared.
    statements: HashMap<(&'static str, bool), (Statement, Instant)>,
    is_upgraded: Arc<AtomicBool>,
    is_retired: bool,
}

impl Connection {
    pub fn open(
        address: &Address,
        reactor: &Reactor,
        is_upgraded: Arc<AtomicBool>,
    ) -> Result<Self> {
        let config = &address.config;
        let unreachable =
            |cause: &str| Error::unavailable(format!("{}: {cause}", address.location()));
        // The driver's own time-out does not cover a server that accepts and then says nothing.
        let each = config.get_connect_timeout().copied().unwrap_or_default();
        let patience = each.saturating_mul(config.get_hosts().len() as u32 + 1);
        let _reactor = reactor.enter();
        let (client, socket) =
            block_on(tokio::time::timeout(patience, config.connect(address.tls.clone())))
                .map_err(|_| unreachable("the server did not answer in time"))?
                .map_err(|failure| match failure.code() {
                    Some(_) => refusal(failure),
                    None => unreachable(&describe(&failure)),
                })?;
        let (client, socket) = (Some(client), Some(Box::pin(socket) as Socket));
        let mut connection =
            Self { client, socket, statements: HashMap::new(), is_upgraded, is_retired: false };
        connection.configure(address)?;
        Ok(connection)
    }

    /// Every connection checks for itself, since after a failover it meets another server.
    fn configure(&mut self, address: &Address) -> Result<()> {
        let schema = [(&address.schema as _, Type::TEXT)];
        self.run(async |client| client.query_typed(sql::CONFIGURE, &schema).await)
            .map_err(refusal)?;
        if !self.value::<bool>(sql::SYNCS)? {
            return Err(Error::invalid(format!(
                "{} runs with fsync off, so a power cut could destroy the store; turn it on",
                address.location()
            )));
        }
        Ok(())
    }

    /// Waits for a request. After a failure the connection is not lent again: it may be amid a
    /// transaction, or lead to a server that is no longer the primary.
    pub fn run<T>(
        &mut self,
        request: impl AsyncFnOnce(&Client) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut reply = pin!(request(self.client.as_ref().expect("it is not being dropped")));
        let (socket, mut cause) = (&mut self.socket, None);
        let output = block_on(poll_fn(|context| {
            if let Some(Poll::Ready(end)) =
                socket.as_mut().map(|socket| socket.as_mut().poll(context))
            {
                // With the socket gone the request fails too, but cannot say why.
                (*socket, cause) = (None, end.err());
            }
            reply.as_mut().poll(context)
        }));
        self.is_retired |= output.is_err();
        output.map_err(|failure| cause.filter(|_| failure.is_closed()).unwrap_or(failure))
    }

    /// The one value of a query without parameters.
    pub fn value<T: FromSqlOwned>(&mut self, query: &str) -> Result<T> {
        self.run(async |client| client.query_typed_one(query, &[]).await?.try_get(0))
            .map_err(refusal)
    }

    pub fn prepared(&mut self, query: &'static str) -> Result<Statement> {
        let is_upgraded = self.is_upgraded.load(Ordering::Relaxed);
        if let Some((statement, since)) = self.statements.get(&(query, is_upgraded))
            && since.elapsed() < PLAN_MAX_AGE
        {
            return Ok(statement.clone());
        }
        let text = if is_upgraded { sql::upgraded(query) } else { query.to_owned() };
        let statement = match self.run(async |client| client.prepare(&text).await) {
            Err(failure) if !is_upgraded && self.meets_upgrade(&failure) => {
                return self.prepared(query);
            }
            prepared => prepared.map_err(refusal)?,
        };
        self.statements.insert((query, is_upgraded), (statement.clone(), Instant::now()));
        Ok(statement)
    }

    pub fn note_upgrade(&self) {
        self.is_upgraded.store(true, Ordering::Relaxed);
    }

    /// Whether a statement failed because the tables were upgraded under it. It did nothing then,
    /// and can be prepared and run again.
    pub fn meets_upgrade(&mut self, failure: &Failure) -> bool {
        let is_upgrade = failure.code() == Some(&SqlState::UNDEFINED_COLUMN);
        if is_upgrade {
            self.note_upgrade();
            self.roll_back();
        }
        is_upgrade
    }

    /// Ends a transaction without waiting. The next request passes over the reply.
    pub fn roll_back(&mut self) {
        if let Some(client) = &self.client {
            poll_once(client.batch_execute("ROLLBACK"));
        }
        self.flush();
    }

    pub fn retire(&mut self) {
        self.is_retired = true;
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired
    }

    /// False if the server hung up while the connection was idle. It costs no round trip.
    pub fn is_alive(&mut self) -> bool {
        self.flush();
        self.socket.is_some()
    }

    fn flush(&mut self) {
        self.socket.take_if(|socket| poll_once(socket));
    }
}

impl Drop for Connection {
    /// Without its client the socket says goodbye, which spares the server's log a complaint.
    fn drop(&mut self) {
        self.flush();
        self.client = None;
        self.flush();
    }
}
