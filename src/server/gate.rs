//! What every call passes before its request is decoded: the token, the limits and the count.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::BodyDataStream;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tonic::{Code, Status};

use super::call::Call;
use super::codec::Codec;
use super::intake::Intake;
use super::keyring::Grant;
use super::metrics::Metrics;
use super::protocol::Protocol;
use super::route::{self, Route};
use super::{Shared, operations, peer};
use crate::service::{Load, Terms};
use crate::wire::{Reach, direct, to_status};

#[derive(Clone)]
pub(super) struct Gate {
    pub shared: Arc<Shared>,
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

    pub fn identify(&self, head: &Parts) -> Result<Arc<Grant>, Status> {
        let header = head.headers.get(AUTHORIZATION).map(|header| header.as_bytes());
        let grant = self.shared.keyring.find(header);
        let grant = grant.map_err(|denied| to_status(Code::Unauthenticated, &denied))?;
        peer::check(head, &grant, &self.shared)?;
        Ok(grant)
    }

    /// Refuses what the operation's terms are enough to refuse. The [`Call`] checks the rest.
    fn let_in(&self, terms: Terms, grant: &Grant) -> Result<Vec<OwnedSemaphorePermit>, Status> {
        let Shared { calls, subscriptions, scans, .. } = &*self.shared;
        grant.check(&Reach::Any, terms.access)?;
        Ok(match terms.load {
            Load::Light | Load::Payload => vec![calls.take()?],
            Load::Scan => vec![scans.take()?, calls.take()?],
            Load::Subscription => vec![subscriptions.take()?],
        })
    }

    pub async fn answer(
        &self,
        protocol: impl Protocol,
        head: &Parts,
        body: &mut BodyDataStream,
    ) -> Response {
        let (grant, timeout) = (self.identify(head), protocol.timeout(&head.headers));
        let route = head.uri.path().rsplit('/').next().and_then(|name| self.routes.get(name));
        let mut entry = self.entry(route, &grant, timeout);
        let served = async {
            protocol.check(head, &self.shared)?;
            let grant = grant.clone()?;
            let route = route.ok_or_else(|| Status::unimplemented("there is no such method"))?;
            let mut permits = self.let_in(route.terms, &grant)?;
            let (codec, is_enveloped) = (protocol.codec(route)?, protocol.is_enveloped());
            let request =
                self.intake.admit(route.terms, &codec, body, is_enveloped, &mut permits).await?;
            let call = Call::new(Arc::clone(&self.shared), grant, &head.headers, permits)?;
            let messages = (route.serve)(call, codec, request).await?;
            Ok(protocol.answer(messages, route, &self.shared))
        };
        let served = match timeout {
            None => served.await,
            Some(timeout) => tokio::time::timeout(timeout, served).await.unwrap_or_else(|_| {
                Err(Status::deadline_exceeded("the deadline has passed; a write may yet be stored"))
            }),
        };
        entry.code = Some(served.as_ref().map_or_else(Status::code, |_| Code::Ok));
        served.unwrap_or_else(|status| protocol.refusal(status))
    }

    /// As [`Gate::answer`], for an append that came by a direct connection. It blocks its thread.
    pub fn append(&self, head: &Parts, request: Bytes) -> Result<Bytes, Status> {
        let (grant, route) = (self.identify(head), &self.routes[direct::METHOD]);
        let mut entry = self.entry(Some(route), &grant, None);
        let served = grant.clone().and_then(|grant| {
            let (mut permits, codec) =
                (self.let_in(route.terms, &grant)?, Codec::binary(&route.method));
            Handle::current().block_on(self.intake.check(
                route.terms,
                &codec,
                &request,
                &mut permits,
            ))?;
            let call = Call::new(Arc::clone(&self.shared), grant, &head.headers, permits)?;
            let mut messages = route::answer(operations::append, &call, &codec, &request)
                .map_err(route::report)?;
            Ok(messages.pop().unwrap_or_default())
        });
        entry.code = Some(served.as_ref().map_or_else(Status::code, |_| Code::Ok));
        served
    }

    fn entry<'a>(
        &'a self,
        route: Option<&Route>,
        grant: &'a Result<Arc<Grant>, Status>,
        timeout: Option<Duration>,
    ) -> Entry<'a> {
        Entry {
            metrics: &self.shared.metrics,
            method: route.map_or("unknown", |route| route.terms.name),
            token: grant.as_ref().ok().map(|grant| &*grant.name),
            started: Instant::now(),
            timeout,
            code: None,
        }
    }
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
