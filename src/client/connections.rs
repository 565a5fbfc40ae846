//! Sends requests over as many connections as their number takes, and past whatever proxy is there.
//!
//! A connection carries at most 100 streams. What a proxy answers by itself, such as a 413, is
//! explained to the caller.

use std::sync::Arc;
use std::task::{Context, Poll};

use http_body_util::BodyExt;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response, StatusCode};
use tonic::codegen::{BoxFuture, Service};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use tower::ServiceExt;

use crate::system::lock::Mutex;

/// The least that HTTP/2 advises a peer to allow. Past the peer's limit a call waits for a stream
/// to end, which a subscription never does.
const STREAMS_MAX: usize = 100;

#[derive(Clone)]
pub(super) struct Connections {
    endpoint: Arc<Endpoint>,
    /// Each stream holds a reference to its own.
    open: Arc<Mutex<Vec<Arc<Channel>>>>,
}

impl Connections {
    pub fn to(endpoint: Endpoint) -> Self {
        Self { endpoint: Arc::new(endpoint), open: Arc::default() }
    }

    /// One with room for another stream.
    fn pick(&self) -> Arc<Channel> {
        let mut open = self.open.lock();
        open.iter().find(|it| Arc::strong_count(it) <= STREAMS_MAX).cloned().unwrap_or_else(|| {
            let added = Arc::new(self.endpoint.connect_lazy());
            open.push(Arc::clone(&added));
            added
        })
    }
}

impl Service<Request<Body>> for Connections {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<Response<Body>, Status>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let channel = self.pick();
        Box::pin(async move {
            let response = Channel::clone(&channel).oneshot(request).await;
            let response = response.map_err(|error| Status::from_error(error.into()))?;
            if response.status() != StatusCode::OK
                && !response.headers().contains_key(Status::GRPC_STATUS)
            {
                return Err(from_proxy(response.status()));
            }
            let until_it_ends = move |frame| {
                let _held = &channel;
                frame
            };
            Ok(response.map(|body| Body::new(body.map_frame(until_it_ends))))
        })
    }
}

/// A server always answers 200, so this is a proxy's page of HTML, which must not be decoded.
fn from_proxy(status: StatusCode) -> Status {
    let (code, advice) = match status {
        StatusCode::PAYLOAD_TOO_LARGE => (
            Code::OutOfRange,
            "; raise its limit on a request's size, which in nginx is client_max_body_size",
        ),
        StatusCode::GATEWAY_TIMEOUT => (
            Code::Unavailable,
            "; a long call needs a longer time-out there, which in nginx is grpc_read_timeout",
        ),
        StatusCode::UNAUTHORIZED => (Code::Unauthenticated, ""),
        StatusCode::FORBIDDEN => (Code::PermissionDenied, ""),
        StatusCode::NOT_FOUND => (Code::Unimplemented, ""),
        _ => (Code::Unavailable, ""),
    };
    Status::new(code, format!("a proxy answered HTTP {status}{advice}"))
}
