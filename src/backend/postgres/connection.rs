//! One connection. It works only while a caller waits on it.
//!
//! Nothing is kept on it between transactions: behind a pooler, each may run on another of the
//! server's connections.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use tokio_postgres::Client;
use tokio_postgres::types::FromSqlOwned;

use super::failure::{Failure, refusal};
use super::reactor::{block_on, poll_once};
use crate::types::error::Result;

type Pending = Pin<Box<dyn Future<Output = Result<(), Failure>> + Send>>;

pub(super) struct Connection {
    /// `None` only while it is dropped.
    client: Option<Arc<Client>>,
    /// Moves the client's requests and their replies. `None` once it has ended.
    socket: Option<Pending>,
    /// A rollback whose reply has not been read.
    rollback: Option<Pending>,
    is_retired: bool,
}

impl Connection {
    pub fn new(
        client: Client,
        socket: impl Future<Output = Result<(), Failure>> + Send + 'static,
    ) -> Self {
        let (client, socket) = (Some(Arc::new(client)), Some(Box::pin(socket) as Pending));
        Self { client, socket, rollback: None, is_retired: false }
    }

    /// Waits for a request. After a failure the connection is not lent again: it may be amid a
    /// transaction, or lead to a server that is no longer the primary.
    pub fn run<T>(
        &mut self,
        request: impl AsyncFnOnce(&Client) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        block_on(self.drive(request))
    }

    /// As [`Connection::run`], for a caller that may give up.
    pub async fn drive<T>(
        &mut self,
        request: impl AsyncFnOnce(&Client) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (client, rollback) =
            (self.client.as_ref().expect("it is not being dropped"), self.rollback.take());
        let mut reply = pin!(async {
            // A pooler lets go of the server when a transaction ends, so the next must not overlap it.
            if let Some(rollback) = rollback {
                rollback.await?;
            }
            request(client).await
        });
        let (socket, mut cause) = (&mut self.socket, None);
        let output = poll_fn(|context| {
            if let Some(Poll::Ready(end)) =
                socket.as_mut().map(|socket| socket.as_mut().poll(context))
            {
                // With the socket gone the request fails too, but cannot say why.
                (*socket, cause) = (None, end.err());
            }
            reply.as_mut().poll(context)
        })
        .await;
        self.is_retired |= output.is_err();
        output.map_err(|failure| cause.filter(|_| failure.is_closed()).unwrap_or(failure))
    }

    /// The one value of a query that names no table.
    pub fn value<T: FromSqlOwned>(&mut self, query: &str) -> Result<T> {
        self.run(async |client| client.query_typed_one(query, &[]).await?.try_get(0))
            .map_err(refusal)
    }

    /// Ends a transaction without waiting.
    pub fn roll_back(&mut self) {
        let Some(client) = self.client.clone() else { return };
        self.rollback = Some(Box::pin(async move { client.batch_execute("ROLLBACK").await }));
        self.rollback.take_if(|rollback| poll_once(rollback));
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
        (self.client, self.rollback) = (None, None);
        self.flush();
    }
}
