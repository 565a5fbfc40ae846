//! The client behind an `http(s)://` store. It sends each operation until that is answered.

mod connections;
mod direct;
mod feed;
mod link;
mod retry;
mod trust;

use std::error::Error as _;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use tonic::{Status, Streaming};

use self::feed::RemoteFeed;
use self::link::{CONNECT_TIMEOUT, Link, Stub};
#[cfg(feature = "server")]
pub(crate) use self::link::{FOR_USER_HEADER, Neighbour};
use self::retry::Failure;
use crate::format::{FORMAT_VERSION, Row};
use crate::rules::session::target::Target;
use crate::service::feed::Feed;
use crate::service::report::{Progress, ServerInfo, Verification};
use crate::service::{REVISION, WholeStore, operations as op};
use crate::types::clock::IdSource;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::limits;
use crate::types::options::Options;
use crate::wire::{Parted, Remote, Wire, api};

pub(crate) struct Client {
    link: Arc<Link>,
    ids: Arc<dyn IdSource>,
    server: ServerInfo,
}

impl Client {
    /// Asks once, so that a wrong address, certificate or token shows at once.
    pub fn connect(url: &str, options: &Options) -> Result<Self> {
        Self::over(Link::new(url, options)?, options)
    }

    #[cfg(feature = "server")]
    pub fn beside(neighbour: Neighbour, options: &Options) -> Result<Self> {
        Self::over(Link::beside(neighbour, options)?, options)
    }

    fn over(link: Link, options: &Options) -> Result<Self> {
        let link = Arc::new(link);
        let url = &link.url;
        let answer = link.call(|stub| async move {
            tokio::time::timeout(CONNECT_TIMEOUT, whole::<op::GetServerInfo>(stub, ())).await
        })?;
        let answer = answer
            .map_err(|_| {
                Error::unavailable(format!("{url} gave no answer in {CONNECT_TIMEOUT:?}"))
            })?
            .map_err(|status| match Failure::of(&status, &link) {
                // Something took the connection, and did not answer in HTTP/2.
                Failure::Lost(cause) if url.starts_with("http://") && status.source().is_some() => {
                    Error::unavailable(format!("{cause}; if the server has TLS, write https://"))
                }
                failure => failure.into_error(),
            })?;
        let server = ServerInfo::from_wire(answer)?;
        if server.revision < REVISION {
            return Err(Error::invalid(format!(
                "{url} runs an older longlog ({}) than this client; upgrade it first",
                server.version
            )));
        }
        if options.resumability && !server.resumability {
            tracing::warn!(
                "resumability is on here but off in the server, so no checkpoint is stored"
            );
        }
        Ok(Self { link, ids: Arc::clone(&options.ids), server })
    }

    /// How long the server's leases last, which is what a renewal must keep ahead of.
    pub fn lease(&self) -> Option<Duration> {
        self.server.lease
    }

    pub fn ask<O>(&self, subject: &O::Subject, operation: O) -> Result<O::Answer>
    where
        O: Remote<Answer: Wire<O::Response>>,
    {
        self.ask_for(false, subject, operation)
    }

    /// A server that passes a call on says whether that is for one user.
    pub fn ask_for<O>(
        &self,
        is_for_user: bool,
        subject: &O::Subject,
        mut operation: O,
    ) -> Result<O::Answer>
    where
        O: Remote<Answer: Wire<O::Response>>,
    {
        let request = self.request(subject, &mut operation)?;
        // Every repeat goes by gRPC, which can tell a slow server from a dead one.
        let mut may_go_directly = !is_for_user;
        let attempt = || match take(&mut may_go_directly)
            .then(|| self.link.call_directly::<O>(&request))
            .flatten()
        {
            Some(outcome) => Ok(outcome),
            None => self.link.call(|stub| whole::<O>(stub.for_user(is_for_user), request.clone())),
        };
        Wire::from_wire(self.link.persist(&operation, attempt)?)
    }

    /// Only the incarnation that is there now may go, so that a repeat spares its successor.
    pub fn delete(&self, target: &Target) -> Result<bool> {
        let found = match self.ask(target, op::GetSession) {
            Ok(info) => Target::published(&info.key, Some(info.incarnation.0)),
            Err(Error::SessionNotFound { .. } | Error::SessionReplaced { .. }) => return Ok(false),
            Err(error) => return Err(error),
        };
        let mut attempts = 0;
        let answer = self.send(&found, op::DeleteSession, |stub, request| {
            attempts += 1;
            whole::<op::DeleteSession>(stub, request)
        })?;
        Ok(answer.existed || attempts > 1)
    }

    pub fn subscribe(&self, target: &Target, from: Option<Seq>) -> Result<Box<dyn Feed>> {
        Ok(Box::new(RemoteFeed::open(Arc::clone(&self.link), target.clone(), from)?))
    }

    /// For an operation that answers with records.
    pub fn rows<O: Remote<Response = api::DumpResponse>>(
        &self,
        subject: &O::Subject,
        operation: O,
        sink: &mut dyn FnMut(Vec<Row>) -> Result<()>,
    ) -> Result<()> {
        if self.server.format > FORMAT_VERSION {
            let found = self.server.format;
            return Err(Error::NewerFormat { found, supported: FORMAT_VERSION });
        }
        self.follow(self.send(subject, operation, Stub::open::<O>)?, |page| {
            if !page.rows.is_empty() {
                sink(Wire::from_wire(page.rows)?)?;
            }
            Ok(page.complete.then_some(()))
        })
    }

    pub fn verify(&self, progress: &mut dyn FnMut(Progress) -> Result<()>) -> Result<Verification> {
        self.follow(self.send(&WholeStore, op::Verify, Stub::open::<op::Verify>)?, |message| {
            if let Some(so_far) = message.progress {
                progress(Wire::from_wire(so_far)?)?;
            }
            Wire::from_wire(message.verification)
        })
    }

    pub fn check_in_place(&self) -> Result<()> {
        self.link.check_in_place()
    }

    pub fn close(&self) {
        self.link.close();
    }

    fn send<O: Remote, T: Send, F>(
        &self,
        subject: &O::Subject,
        mut operation: O,
        mut attempt: impl FnMut(Stub, O::Request) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Status>> + Send + 'static,
    {
        let request = self.request(subject, &mut operation)?;
        self.link.persist(&operation, || self.link.call(|stub| attempt(stub, request.clone())))
    }

    fn request<O: Remote>(&self, subject: &O::Subject, operation: &mut O) -> Result<O::Request> {
        operation.identify(&*self.ids);
        let request = operation.to_request(subject);
        let limit = self.server.request_max_bytes;
        limits::check_bytes("a request to this server", request.encoded_len(), limit)
            .map(|()| request)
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
}

/// One attempt at a call, with its answer whole again if that came in parts.
async fn whole<O: Remote>(stub: Stub, request: O::Request) -> Result<O::Response, Status> {
    let mut parts = stub.open::<O>(request).await?;
    let mut whole =
        parts.message().await?.ok_or_else(|| Status::unavailable("the answer was empty"))?;
    while let Some(part) = parts.message().await? {
        whole.join(part);
    }
    Ok(whole)
}
