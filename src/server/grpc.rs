//! Calls by gRPC.

use std::convert::Infallible;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, Request, Version};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream::{StreamExt, iter, unfold};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tonic::Status;
use tonic::codegen::{BoxFuture, Service};
use tonic::server::NamedService;

use super::Shared;
use super::codec::Codec;
use super::gate::Gate;
use super::protocol::{Messages, Protocol, check_uncompressed, envelope};
use super::route::Route;
use crate::wire::api;

const MEDIA_TYPE: &str = "application/grpc";

/// Whether a request claims to be gRPC, which it can only be over HTTP/2.
pub(super) fn is_named(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(MEDIA_TYPE.as_bytes()))
}

/// A client may leave the type out. So can a web page, but its POST names its origin.
pub(super) fn is_call(request: &Request<Body>) -> bool {
    let headers = request.headers();
    let is_bare = !headers.contains_key(CONTENT_TYPE) && !headers.contains_key(ORIGIN);
    request.version() == Version::HTTP_2
        && (is_named(headers) || (is_bare && request.method() == Method::POST))
}

struct Grpc;

impl Protocol for Grpc {
    /// No web page can make a browser send gRPC to another site, so its origin needs no check.
    fn check(&self, head: &Parts, _: &Shared) -> Result<(), Status> {
        check_uncompressed(head.headers.get("grpc-encoding"))
    }

    fn timeout(&self, headers: &HeaderMap) -> Option<Duration> {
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

    fn is_enveloped(&self) -> bool {
        true
    }

    fn codec(&self, route: &Route) -> Result<Codec, Status> {
        Ok(Codec::binary(&route.method))
    }

    /// A single answer is a stream of one message.
    fn answer(&self, messages: Messages, _: &Route, _: &Shared) -> Response {
        let frames = unfold(Some(messages), |messages| async {
            let mut messages = messages?;
            let message = messages.next().await.unwrap_or_else(|| Err(Status::ok("")));
            Some(match message.and_then(|message| envelope(0, message)) {
                Ok(chunks) => {
                    (chunks.into_iter().map(|it| Ok(Frame::data(it))).collect(), Some(messages))
                }
                Err(end) => (vec![trailers(&end)], None),
            })
        });
        let body = StreamBody::new(frames.flat_map(iter));
        ([(CONTENT_TYPE, MEDIA_TYPE)], Body::new(body)).into_response()
    }

    fn refusal(&self, status: Status) -> Response {
        status.into_http()
    }
}

fn trailers(status: &Status) -> Result<Frame<Bytes>, Status> {
    let mut headers = HeaderMap::new();
    status.add_header(&mut headers).map(|()| Frame::trailers(headers))
}

impl NamedService for Gate {
    const NAME: &'static str = api::SERVICE;
}

impl Service<Request<tonic::body::Body>> for Gate {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<tonic::body::Body>) -> Self::Future {
        let (gate, (head, body)) = (self.clone(), request.into_parts());
        Box::pin(async move {
            Ok(gate.answer(Grpc, &head, &mut Body::new(body).into_data_stream()).await)
        })
    }
}
