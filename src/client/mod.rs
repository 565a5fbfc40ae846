//! The client behind an `http(s)://` store: each operation as a call that is safe to repeat.

mod feed;
mod link;
mod operations;
mod retry;

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use tonic::{Response, Status, Streaming};

use self::link::{CONNECT_TIMEOUT, Link, Stub};
use self::retry::{Effect, Failure};
use crate::types::append::{Append, Entry};
use crate::types::clock::IdSource;
use crate::types::error::{Error, Result};
use crate::types::limits;
use crate::types::options::Options;
use crate::wire::{Parted, api};

pub(crate) struct Client {
    link: Arc<Link>,
    ids: Arc<dyn IdSource>,
    server: api::ServerInfo,
}

impl Client {
    /// Asks once, so that a wrong address, certificate or token shows at once.
    pub fn connect(url: &str, options: &Options) -> Result<Self> {
        let link = Arc::new(Link::new(url, options)?);
        let answer = link.call(|mut stub| async move {
            tokio::time::timeout(CONNECT_TIMEOUT, stub.get_server_info(())).await
        })?;
        let server = answer
            .map_err(|_| {
                Error::unavailable(format!("{url} gave no answer in {CONNECT_TIMEOUT:?}"))
            })?
            .map_err(|status| match Failure::of(&status, &link) {
                // Something took the connection, and did not answer in gRPC.
                Failure::Lost(cause) if url.starts_with("http://") => {
                    Error::unavailable(format!("{cause}; if the server has TLS, write https://"))
                }
                failure => failure.into_error(),
            })?
            .into_inner();
        if options.resumability && !server.resumability {
            tracing::warn!(
                "resumability is on here but off in the server, so no checkpoint is stored"
            );
        }
        Ok(Self { link, ids: Arc::clone(&options.ids), server })
    }

    /// How long the server's leases last, which is what a renewal must keep ahead of.
    pub fn lease(&self) -> Option<Duration> {
        self.server.lease?.try_into().ok()
    }

    /// Sends a request until it is answered.
    fn send<R, T, F>(
        &self,
        effect: Effect,
        request: R,
        mut call: impl FnMut(Stub, R) -> F,
    ) -> Result<T>
    where
        R: Message + Clone,
        T: Send,
        F: Future<Output = Result<T, Status>> + Send + 'static,
    {
        let limit = usize::try_from(self.server.request_max_bytes).unwrap_or(usize::MAX);
        limits::check_bytes("a request to this server", request.encoded_len(), limit)?;
        self.link.persist(effect, |stub| call(stub, request.clone()))
    }

    /// Hands a stream's messages to `take`, until that has its result. A stream that breaks off is
    /// not resumed: the rest would come from another snapshot.
    fn follow<M: Send + 'static, T>(
        &self,
        mut stream: Streaming<M>,
        mut take: impl FnMut(M) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            let received;
            (received, stream) = self.link.wait(async move { (stream.message().await, stream) })?;
            let message = received
                .map_err(|status| Failure::of(&status, &self.link).into_error())?
                .ok_or_else(|| Error::unavailable("the server's answer was cut short"))?;
            if let Some(result) = take(message)? {
                return Ok(result);
            }
        }
    }

    /// Gives an id to each entry that a repeat could not otherwise be recognized by.
    ///
    /// A checkpoint beside an event with an id is left alone: it goes by that id, so that the
    /// caller's own retry is recognized too.
    fn identified(&self, mut append: Append) -> Append {
        let is_named = |entry: &Entry| match entry {
            Entry::Event(event) => Some(!event.id.is_empty()),
            Entry::Checkpoint(_) => None,
        };
        let mut beside_named = append.entries.iter().find_map(is_named).unwrap_or(false);
        for entry in &mut append.entries {
            beside_named = is_named(entry).unwrap_or(beside_named);
            let id = match entry {
                Entry::Event(event) => &mut event.id,
                Entry::Checkpoint(checkpoint) => &mut checkpoint.id,
            };
            if id.is_empty() && !beside_named {
                *id = self.ids.uuid();
            }
        }
        append
    }
}

/// An answer that came in parts, whole again.
async fn joined<M: Parted>(response: Response<Streaming<M>>) -> Result<M, Status> {
    let mut parts = response.into_inner();
    let mut whole =
        parts.message().await?.ok_or_else(|| Status::unavailable("the answer was empty"))?;
    while let Some(part) = parts.message().await? {
        whole.join(part);
    }
    Ok(whole)
}
