//! What every call passes before its request is decoded: the token, the limits and the count.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{Request, Response};
use tonic::codegen::{BoxFuture, Service};
use tonic::server::NamedService;
use tonic::{Code, Status};

use super::call::Call;
use super::token::Grant;
use super::{Access, Shared, intake};
use crate::types::error::Error;
use crate::wire::to_status;

/// A bound on how many of something go on at once. One too many is refused, and does not queue.
pub(super) struct Slots {
    free: Arc<Semaphore>,
    total: usize,
    what: &'static str,
}

impl Slots {
    pub fn new(total: usize, what: &'static str) -> Self {
        Self { free: Arc::new(Semaphore::new(total)), total, what }
    }

    pub fn in_use(&self) -> usize {
        self.total - self.free.available_permits()
    }

    fn take(&self) -> Result<OwnedSemaphorePermit, Status> {
        Arc::clone(&self.free).try_acquire_owned().map_err(|_| {
            let cause = format!("the server is at its limit of {} {}", self.total, self.what);
            to_status(Code::ResourceExhausted, &Error::Unavailable { cause })
        })
    }
}

#[derive(Clone)]
pub(super) struct Gate<S> {
    service: S,
    shared: Arc<Shared>,
    anonymous: Arc<Grant>,
}

impl<S> Gate<S> {
    pub fn new(service: S, shared: Arc<Shared>) -> Self {
        Self { service, shared, anonymous: Arc::new(Grant::anonymous()) }
    }

    fn identify(&self, request: &Request<Body>) -> Result<Arc<Grant>, Status> {
        let tokens = &self.shared.config.tokens;
        if tokens.is_empty() {
            return Ok(Arc::clone(&self.anonymous));
        }
        let header = request.headers().get(AUTHORIZATION).map(|header| header.as_bytes());
        Grant::find(tokens, header).map_err(|denied| to_status(Code::Unauthenticated, &denied))
    }

    /// Refuses what the method's name is enough to refuse. The rest is checked by the [`Call`].
    fn let_in(&self, method: &str, grant: Arc<Grant>) -> Result<Call, Status> {
        let Shared { calls, subscriptions, scans, .. } = &*self.shared;
        if always_writes(method) {
            grant.check_access(Access::Write)?;
        }
        let slots = match method {
            "Subscribe" => vec![subscriptions.take()?],
            "Verify" | "Dump" => {
                grant.check(None, Access::Read)?;
                vec![scans.take()?, calls.take()?]
            }
            _ => vec![calls.take()?],
        };
        Ok(Call::new(Arc::clone(&self.shared), grant, slots))
    }
}

fn always_writes(method: &str) -> bool {
    matches!(
        method,
        "CreateSession"
            | "EditSession"
            | "DeleteSession"
            | "Append"
            | "Rewind"
            | "Fork"
            | "SeedSharedState"
            | "CommitCompaction"
            | "Prune"
            | "ResumeInvocation"
            | "AbandonInvocation"
            | "RenewLease"
            | "ReleaseLease"
            | "CreateDraft"
            | "PublishDraft"
            | "DiscardDraft"
            | "Erase"
            | "Vacuum"
    )
}

impl<S: NamedService> NamedService for Gate<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for Gate<S>
where
    S: Service<
            Request<Body>,
            Response = Response<Body>,
            Error = Infallible,
            Future: Send + 'static,
        > + Clone
        + Send
        + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (started, shared) = (Instant::now(), Arc::clone(&self.shared));
        let method = shared.metrics.method(request.uri().path());
        let grant = self.identify(&request);
        let call = grant.clone().and_then(|grant| self.let_in(method, grant));
        // The one that was polled is the one that is ready.
        let unpolled = self.service.clone();
        let mut service = std::mem::replace(&mut self.service, unpolled);
        Box::pin(async move {
            let admitted = async {
                let (call, (mut head, body)) = (call?, request.into_parts());
                let body = intake::admit(method, body, shared.config.request_max_bytes).await?;
                head.extensions.insert(Arc::new(call));
                Ok::<_, Status>(Request::from_parts(head, body))
            };
            let response = match admitted.await {
                Ok(request) => service.call(request).await?,
                Err(refusal) => refusal.into_http(),
            };
            // A call that fails before its first message has its status in the headers.
            let status = response.headers().get(Status::GRPC_STATUS);
            let code = status.map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes()));
            let (took, token) = (started.elapsed(), grant.as_ref().ok().map(|grant| &grant.name));
            shared.metrics.count_call(method, code, took);
            if matches!(code, Code::Unauthenticated | Code::PermissionDenied) {
                tracing::info!(method, token, ?code, "a call was denied");
            } else {
                tracing::debug!(method, token, ?code, ?took, "a call was answered");
            }
            Ok(response)
        })
    }
}
