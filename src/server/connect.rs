//! Calls by the Connect protocol, which any HTTP client can speak.
//!
//! It is extended in one way: plain JSON may also call a method that streams. An answer in parts
//! then comes whole, and a true stream comes as lines.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use bytes::Bytes;
use futures_util::TryStreamExt;
use prost::Message;
use prost_reflect::DynamicMessage;
use serde_json::{Value, json};
use tokio::time::{Instant, interval_at, timeout};
use tokio_stream::{StreamExt, iter};
use tonic::{Code, Status};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::codec::{self, Codec, Encoding};
use super::gate::Gate;
use super::protocol::{Messages, Protocol, check_uncompressed, chunks, envelope};
use super::route::Route;
use super::{Config, Shared, grpc, origin};
use crate::service::Load;
use crate::types::error::Error;
use crate::wire::api;

const JSON: &str = "application/json";
const LINES: &str = "application/x-ndjson";
const DIALECTS: [Connect; 4] = [
    Connect { media_type: JSON, encoding: Encoding::Json, is_enveloped: false },
    Connect { media_type: "application/proto", encoding: Encoding::Binary, is_enveloped: false },
    Connect {
        media_type: "application/connect+json",
        encoding: Encoding::Json,
        is_enveloped: true,
    },
    Connect {
        media_type: "application/connect+proto",
        encoding: Encoding::Binary,
        is_enveloped: true,
    },
];
/// The flag of the envelope that ends a stream, and holds its error if it has one.
const END_OF_STREAM: u8 = 2;
/// How long a client that was refused may go on sending.
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// Clients count on this, whatever the server's own patience is.
const HEARTBEAT_MAX: Duration = Duration::from_secs(15);
const PREFLIGHT_MAX_AGE: Duration = Duration::from_secs(600);

pub(super) fn is_call(request: &Request) -> bool {
    request.uri().path().split('/').nth(1) == Some(api::SERVICE)
        && !grpc::is_named(request.headers())
}

pub(super) fn routes(gate: Gate, config: &Config) -> Router {
    let allowed = config.allowed_origins.iter().filter_map(|it| it.parse().ok());
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::list(allowed))
        .allow_methods([Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(PREFLIGHT_MAX_AGE);
    Router::new().fallback_service(post(move |request| serve(gate, request))).layer(cors)
}

async fn serve(gate: Gate, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut body = body.into_data_stream();
    let response = match Connect::of(&head.headers) {
        Some(connect) => gate.answer(connect, &head, &mut body).await,
        None => {
            let advice = Error::invalid(format!("a call needs the header content-type: {JSON}"));
            (StatusCode::UNSUPPORTED_MEDIA_TYPE, DIALECTS[0].refusal(advice.into())).into_response()
        }
    };
    // HTTP/2 could reset the stream instead, but curl then drops the answer.
    if !body.is_end_stream() {
        tokio::spawn(timeout(DRAIN_TIME, drain(body)));
    }
    response
}

/// To close on a client that is still sending would reset the connection, and lose it the refusal.
async fn drain(mut body: BodyDataStream) {
    while let Some(Ok(_)) = body.next().await {}
}

#[derive(Clone, Copy)]
struct Connect {
    media_type: &'static str,
    encoding: Encoding,
    is_enveloped: bool,
}

impl Connect {
    /// A form can send none of these types, so a browser asks first.
    fn of(headers: &HeaderMap) -> Option<Self> {
        let named = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim();
        DIALECTS.into_iter().find(|it| it.media_type.eq_ignore_ascii_case(named))
    }

    /// HTTP/1.1 has no pings. By these empty messages, each end notices that the other has vanished.
    fn with_heartbeat(self, messages: Messages, config: &Config) -> Messages {
        let empty = Bytes::from(if self.encoding == Encoding::Json { "{}" } else { "" });
        let period = (config.stall_timeout / 4).clamp(Duration::from_millis(1), HEARTBEAT_MAX);
        let messages = messages.timeout_repeating(interval_at(Instant::now() + period, period));
        Box::pin(messages.map(move |it| it.unwrap_or_else(|_| Ok(empty.clone()))))
    }
}

impl Protocol for Connect {
    fn check(&self, head: &Parts, shared: &Shared) -> Result<(), Status> {
        origin::check_call(head, shared)?;
        check_uncompressed(head.headers.get(CONTENT_ENCODING))?;
        check_uncompressed(head.headers.get("connect-content-encoding"))
    }

    fn timeout(&self, headers: &HeaderMap) -> Option<Duration> {
        headers.get("connect-timeout-ms")?.to_str().ok()?.parse().ok().map(Duration::from_millis)
    }

    fn is_enveloped(&self) -> bool {
        self.is_enveloped
    }

    fn codec(&self, route: &Route) -> Result<Codec, Status> {
        let Self { encoding, is_enveloped, .. } = *self;
        if route.is_stream && !is_enveloped && encoding == Encoding::Binary {
            let advice = "this method streams, so call it as application/connect+proto";
            return Err(Error::invalid(advice).into());
        }
        Ok(Codec { method: route.method.clone(), encoding, is_whole: !is_enveloped })
    }

    fn answer(&self, mut messages: Messages, route: &Route, shared: &Shared) -> Response {
        if route.terms.load == Load::Subscription {
            messages = self.with_heartbeat(messages, &shared.config);
        }
        let (media_type, body) = match (self.is_enveloped, route.is_stream) {
            (true, _) => (self.media_type, envelopes(messages)),
            (false, true) => (LINES, lines(messages)),
            (false, false) => (self.media_type, Body::from_stream(messages)),
        };
        // Or nginx would hold a stream's messages back until it had a buffer full.
        let unbuffered = route.is_stream.then_some([("x-accel-buffering", "no")]);
        ([(CONTENT_TYPE, media_type)], unbuffered, body).into_response()
    }

    fn refusal(&self, status: Status) -> Response {
        if self.is_enveloped {
            let body = envelopes(Box::pin(tokio_stream::once(Err(status))));
            return ([(CONTENT_TYPE, self.media_type)], body).into_response();
        }
        let body = format!("{}\n", to_json(&status));
        (name(status.code()).1, [(CONTENT_TYPE, JSON)], body).into_response()
    }
}

/// An error is always the last of the messages.
fn envelopes(messages: Messages) -> Body {
    let mut has_ended = false;
    let chunks = messages.map(Some).chain(tokio_stream::once(None)).map_while(move |message| {
        let (flags, bytes) = match message {
            _ if has_ended => return None,
            Some(Ok(message)) => (0, message),
            Some(Err(status)) => (END_OF_STREAM, ending(&status)),
            None => (END_OF_STREAM, "{}".into()),
        };
        has_ended = flags == END_OF_STREAM;
        Some(envelope(flags, bytes))
    });
    Body::from_stream(
        chunks.map(|it| it.map(|chunks| iter(chunks).map(Ok::<_, Status>))).try_flatten(),
    )
}

fn lines(messages: Messages) -> Body {
    let line = |message: Result<_, _>| {
        iter(chunks([message.unwrap_or_else(|it| ending(&it)), "\n".into()]))
    };
    Body::from_stream(futures_util::StreamExt::flat_map(messages, line).map(Ok::<_, Infallible>))
}

fn ending(status: &Status) -> Bytes {
    json!({ "error": to_json(status) }).to_string().into()
}

/// The typed error is there twice: in base64 for Connect's clients, and under `debug` for people.
fn to_json(status: &Status) -> Value {
    let error_type = codec::error_type();
    let details = tonic_types::Status::decode(status.details()).unwrap_or_default().details;
    let details = details.into_iter().map(|detail| {
        json!({
            "type": error_type.full_name(),
            "value": BASE64_STANDARD_NO_PAD.encode(&detail.value),
            "debug": DynamicMessage::decode(error_type.clone(), &*detail.value).ok(),
        })
    });
    let (code, message) = (name(status.code()).0, status.message());
    json!({ "code": code, "message": message, "details": Vec::from_iter(details) })
}

/// What the protocol calls a code, and the HTTP status that it gives it.
fn name(code: Code) -> (&'static str, StatusCode) {
    let (name, status) = match code {
        Code::Cancelled => ("canceled", 499),
        Code::Ok | Code::Unknown => ("unknown", 500),
        Code::InvalidArgument => ("invalid_argument", 400),
        Code::DeadlineExceeded => ("deadline_exceeded", 504),
        Code::NotFound => ("not_found", 404),
        Code::AlreadyExists => ("already_exists", 409),
        Code::PermissionDenied => ("permission_denied", 403),
        Code::ResourceExhausted => ("resource_exhausted", 429),
        Code::FailedPrecondition => ("failed_precondition", 400),
        Code::Aborted => ("aborted", 409),
        Code::OutOfRange => ("out_of_range", 400),
        Code::Unimplemented => ("unimplemented", 501),
        Code::Internal => ("internal", 500),
        Code::Unavailable => ("unavailable", 503),
        Code::DataLoss => ("data_loss", 500),
        Code::Unauthenticated => ("unauthenticated", 401),
    };
    (name, StatusCode::from_u16(status).expect("each has three digits"))
}
