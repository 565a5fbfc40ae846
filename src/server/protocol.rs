//! The two protocols that carry a call, as far as the gate has to tell them apart.

use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use tonic::Status;
use tonic::codegen::BoxStream;

use super::Shared;
use super::codec::Codec;
use super::route::Route;

/// In an envelope, a message has before it a byte of flags and four of length.
pub(super) const PREFIX_BYTES: usize = 5;

/// The encoded messages of an answer.
pub(super) type Messages = BoxStream<Bytes>;

pub(super) trait Protocol {
    /// Refuses a call by its headers alone.
    fn check(&self, head: &Parts, shared: &Shared) -> Result<(), Status>;

    /// The time that the caller will wait.
    fn timeout(&self, headers: &HeaderMap) -> Option<Duration>;

    /// Whether the request is in an envelope, and not the whole body.
    fn is_enveloped(&self) -> bool;

    fn codec(&self, route: &Route) -> Result<Codec, Status>;

    fn answer(&self, messages: Messages, route: &Route, shared: &Shared) -> Response;

    /// For a call that fails before its first message.
    fn refusal(&self, status: Status) -> Response;
}

/// The chunks of a body for some pieces in a row. A large piece is not copied, since its room in the
/// [outflow](super::outflow) lasts only as long as it does.
pub(super) fn chunks(pieces: [Bytes; 2]) -> Vec<Bytes> {
    const COPY_MAX_BYTES: usize = 16 << 10;
    match pieces.iter().all(|piece| piece.len() <= COPY_MAX_BYTES) {
        true => vec![pieces.concat().into()],
        false => pieces.into(),
    }
}

pub(super) fn envelope(flags: u8, message: Bytes) -> Result<Vec<Bytes>, Status> {
    let too_large = |_| Status::resource_exhausted("the answer is too large for one message");
    let length = u32::try_from(message.len()).map_err(too_large)?;
    Ok(chunks([[&[flags][..], &length.to_be_bytes()].concat().into(), message]))
}

pub(super) fn check_uncompressed(encoding: Option<&HeaderValue>) -> Result<(), Status> {
    if encoding.is_none_or(|it| it == "identity") {
        return Ok(());
    }
    let mut status = Status::unimplemented("this server takes no compressed request");
    let identity = tonic::metadata::MetadataValue::from_static("identity");
    status.metadata_mut().insert("grpc-accept-encoding", identity);
    Err(status)
}
