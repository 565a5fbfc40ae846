//! What every call passes before its request is decoded: the token, the limits and the count.

use std::collections::HashMap;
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
use super::route::Route;
use super::token::Grant;
use super::{Shared, intake, operations};
use crate::service::{Load, Terms};
use crate::types::error::Error;
use crate::wire::{Reach, api, to_status};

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
pub(super) struct Gate {
    shared: Arc<Shared>,
    routes: Arc<HashMap<&'static str, Route>>,
    anonymous: Arc<Grant>,
}

impl Gate {
    pub fn new(shared: Arc<Shared>) -> Self {
        let routes = operations::routes().into_iter().map(|route| (route.terms.name, route));
        Self { shared, routes: Arc::new(routes.collect()), anonymous: Arc::new(Grant::anonymous()) }
    }

    fn identify(&self, request: &Request<Body>) -> Result<Arc<Grant>, Status> {
        let tokens = &self.shared.config.tokens;
        if tokens.is_empty() {
            return Ok(Arc::clone(&self.anonymous));
        }
        let header = request.headers().get(AUTHORIZATION).map(|header| header.as_bytes());
        Grant::find(tokens, header).map_err(|denied| to_status(Code::Unauthenticated, &denied))
    }

    /// Refuses what the operation's terms are enough to refuse. The [`Call`] checks the rest.
    fn let_in(&self, terms: Terms, grant: Arc<Grant>) -> Result<Call, Status> {
        let Shared { calls, subscriptions, scans, .. } = &*self.shared;
        let reach = if terms.load == Load::Scan { Reach::AllApps } else { Reach::Any };
        grant.check(reach, terms.access)?;
        let slots = match terms.load {
            Load::Light | Load::Payload => vec![calls.take()?],
            Load::Scan => vec![scans.take()?, calls.take()?],
            Load::Subscription => vec![subscriptions.take()?],
        };
        Ok(Call::new(Arc::clone(&self.shared), grant, slots))
    }

    async fn answer(&self, request: Request<Body>) -> Response<Body> {
        let (started, grant) = (Instant::now(), self.identify(&request));
        let route = request.uri().path().rsplit('/').next().and_then(|name| self.routes.get(name));
        let served = async {
            let (grant, (head, body)) = (grant.clone()?, request.into_parts());
            let route = route.ok_or_else(|| Status::unimplemented("there is no such method"))?;
            let call = self.let_in(route.terms, grant)?;
            let body =
                intake::admit(route.terms, body, self.shared.config.request_max_bytes).await?;
            (route.serve)(call, Request::from_parts(head, body)).await
        };
        let response = served.await.unwrap_or_else(Status::into_http);

        // A call that fails before its first message has its status in the headers.
        let status = response.headers().get(Status::GRPC_STATUS);
        let code = status.map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes()));
        let (took, token) = (started.elapsed(), grant.as_ref().ok().map(|grant| &grant.name));
        let method = route.map_or("unknown", |route| route.terms.name);
        self.shared.metrics.count_call(method, code, took);
        if matches!(code, Code::Unauthenticated | Code::PermissionDenied) {
            tracing::info!(method, token, ?code, "a call was denied");
        } else {
            tracing::debug!(method, token, ?code, ?took, "a call was answered");
        }
        response
    }
}

impl NamedService for Gate {
    const NAME: &'static str = api::SERVICE;
}

impl Service<Request<Body>> for Gate {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let gate = self.clone();
        Box::pin(async move { Ok(gate.answer(request).await) })
    }
}
