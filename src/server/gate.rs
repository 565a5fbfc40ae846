//! What every call passes before its request is decoded: the token, the limits and the count.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, Request, Response};
use tonic::codegen::{BoxFuture, Service};
use tonic::server::NamedService;
use tonic::{Code, Status};

use super::call::Call;
use super::intake::Intake;
use super::metrics::Metrics;
use super::route::Route;
use super::token::Grant;
use super::{Shared, operations};
use crate::service::{Load, Terms};
use crate::wire::{Reach, api, to_status};

#[derive(Clone)]
pub(super) struct Gate {
    shared: Arc<Shared>,
    routes: Arc<HashMap<&'static str, Route>>,
    intake: Arc<Intake>,
}

impl Gate {
    pub fn new(shared: Arc<Shared>) -> Self {
        let routes = operations::routes().into_iter().map(|route| (route.terms.name, route));
        Self {
            routes: Arc::new(routes.collect()),
            intake: Intake::new(&shared.config).into(),
            shared,
        }
    }

    fn identify(&self, request: &Request<Body>) -> Result<Arc<Grant>, Status> {
        let header = request.headers().get(AUTHORIZATION).map(|header| header.as_bytes());
        self.shared.keyring.find(header).map_err(|denied| to_status(Code::Unauthenticated, &denied))
    }

    /// Refuses what the operation's terms are enough to refuse. The [`Call`] checks the rest.
    fn let_in(&self, terms: Terms, grant: &Grant) -> Result<Vec<OwnedSemaphorePermit>, Status> {
        let Shared { calls, subscriptions, scans, .. } = &*self.shared;
        let reach = if terms.load == Load::Scan { Reach::AllApps } else { Reach::Any };
        grant.check(reach, terms.access)?;
        Ok(match terms.load {
            Load::Light | Load::Payload => vec![calls.take()?],
            Load::Scan => vec![scans.take()?, calls.take()?],
            Load::Subscription => vec![subscriptions.take()?],
        })
    }

    async fn answer(&self, request: Request<Body>) -> Response<Body> {
        let (grant, timeout) = (self.identify(&request), timeout(request.headers()));
        let route = request.uri().path().rsplit('/').next().and_then(|name| self.routes.get(name));
        let mut entry = Entry {
            metrics: &self.shared.metrics,
            method: route.map_or("unknown", |route| route.terms.name),
            token: grant.as_ref().ok().map(|grant| &*grant.name),
            started: Instant::now(),
            timeout,
            code: None,
        };
        let served = async {
            let (grant, (head, body)) = (grant.clone()?, request.into_parts());
            let route = route.ok_or_else(|| Status::unimplemented("there is no such method"))?;
            let mut permits = self.let_in(route.terms, &grant)?;
            let body = self.intake.admit(route.terms, body, &mut permits).await?;
            let call = Call::new(Arc::clone(&self.shared), grant, &head.headers, permits)?;
            (route.serve)(call, Request::from_parts(head, body)).await
        };
        let served = match timeout {
            None => served.await,
            Some(timeout) => tokio::time::timeout(timeout, served).await.unwrap_or_else(|_| {
                Err(Status::deadline_exceeded("the deadline has passed; a write may yet be stored"))
            }),
        };
        let response = served.unwrap_or_else(Status::into_http);

        // A call that fails before its first message has its status in the headers.
        let status = response.headers().get(Status::GRPC_STATUS);
        entry.code = Some(status.map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes())));
        response
    }
}

/// The time that the caller will wait, which gRPC writes as a number and a unit.
fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (number, unit) = text.split_at(text.len().checked_sub(1)?);
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * number.parse().ok()?)
}

/// Counts and logs a call when dropped, which is all that happens to one whose client gives up.
struct Entry<'a> {
    metrics: &'a Metrics,
    method: &'static str,
    token: Option<&'a str>,
    started: Instant,
    timeout: Option<Duration>,
    code: Option<Code>,
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let (method, token, took) = (self.method, self.token, self.started.elapsed());
        // The client's timer started before ours, so it cancels a little before our deadline.
        let is_late = self.timeout.is_some_and(|timeout| took >= timeout - timeout / 10);
        let code = match self.code {
            None | Some(Code::Cancelled) if is_late => Code::DeadlineExceeded,
            code => code.unwrap_or(Code::Cancelled),
        };
        self.metrics.count_call(method, code, took);
        if matches!(code, Code::Unauthenticated | Code::PermissionDenied) {
            tracing::info!(method, token, ?code, "a call was denied");
        } else {
            tracing::debug!(method, token, ?code, ?took, "a call was answered");
        }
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
