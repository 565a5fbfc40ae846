//! Reads a request, and refuses it undecoded if decoding could take too much memory.
//!
//! An item of a list takes two bytes on the wire and up to hundreds once decoded, so a limit on
//! bytes is not enough: the items are counted too.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{DecodeError, Message};
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, FileDescriptorSet};
use tokio::sync::OwnedSemaphorePermit;
use tokio_stream::StreamExt;
use tonic::body::Body;
use tonic::{Code, Status};

use super::Config;
use super::load::{Room, Slots, WAITING_MAX};
use crate::service::{Load, Terms};
use crate::types::error::{Error, Result};
use crate::types::limits;
use crate::wire::{api, to_status};

/// Before a gRPC message stand a flag that says if it is compressed, and its length.
const PREFIX_BYTES: usize = 5;
/// Room for every name and label at its limit.
const PLAIN_MAX_BYTES: usize = 256 << 10;
const PLAIN_MAX_ITEMS: usize = 1000;
/// Entries, state keys, calls, results and anchors, all together.
const PAYLOAD_MAX_ITEMS: usize = 1_000_000;
/// An item takes about as much memory as this much payload does.
const ITEM_BYTES: usize = 64;

static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::read);

pub(super) struct Intake {
    request_max_bytes: usize,
    stall_timeout: Duration,
    /// For the requests past the plain limits. The others never wait, so that no renewal of a lease
    /// stands behind an upload.
    bytes: Room,
    /// Apart from the bytes, since a request that waited for more of what it holds could deadlock.
    items: Room,
}

impl Intake {
    pub fn new(config: &Config) -> Self {
        let queue = Slots::new(WAITING_MAX, "large requests that wait for memory");
        Self {
            request_max_bytes: config.request_max_bytes,
            stall_timeout: config.stall_timeout,
            bytes: Room::new(config.in_flight_max_bytes, queue.clone()),
            items: Room::new(config.in_flight_max_bytes / ITEM_BYTES, queue),
        }
    }

    /// The same body again, whole and within its method's limits. Its room is added to `held`.
    pub async fn admit(
        &self,
        terms: Terms,
        body: Body,
        held: &mut Vec<OwnedSemaphorePermit>,
    ) -> Result<Body, Status> {
        let request = &SCHEMA.requests[terms.name];
        let (max_bytes, max_items) = if terms.load == Load::Payload {
            (self.request_max_bytes, PAYLOAD_MAX_ITEMS)
        } else {
            (self.request_max_bytes.min(PLAIN_MAX_BYTES), PLAIN_MAX_ITEMS)
        };
        let framed = self.receive(body, max_bytes, held).await?;
        // The decoder refuses a compressed message unread.
        if let [0, _, _, _, _, message @ ..] = &*framed {
            let mut count = Count::default();
            SCHEMA.count(request, message, &mut count)?;
            limits::check(
                "the number of entries in an append",
                count.entries,
                limits::BATCH_MAX_ENTRIES,
            )?;
            limits::check("the number of items in a request's lists", count.items, max_items)?;
            if count.items > PLAIN_MAX_ITEMS {
                held.push(self.items.take(count.items).await?);
            }
        }
        Ok(Body::new(axum::body::Body::from(framed)))
    }

    /// A request's one message, with its prefix. Only the prefix is read before there is room.
    async fn receive(
        &self,
        body: Body,
        max_bytes: usize,
        held: &mut Vec<OwnedSemaphorePermit>,
    ) -> Result<Vec<u8>, Status> {
        let (mut chunks, mut framed) = (axum::body::Body::new(body).into_data_stream(), Vec::new());
        let mut is_measured = false;
        // Or a client that stopped halfway would keep its room from all others.
        while let Some(chunk) = tokio::time::timeout(self.stall_timeout, chunks.next())
            .await
            .map_err(|_| self.stalled())?
        {
            framed.extend_from_slice(&chunk.map_err(|it| Status::from_error(it.into_inner()))?);
            let Some(&[_, length @ ..]) = framed.first_chunk::<PREFIX_BYTES>() else { continue };
            let length = u32::from_be_bytes(length) as usize;
            limits::check_bytes("this request", length, max_bytes)
                .map_err(|error| to_status(Code::OutOfRange, &error))?;
            if !std::mem::replace(&mut is_measured, true) && length > PLAIN_MAX_BYTES {
                held.push(self.bytes.take(length).await?);
            }
            let missing = (PREFIX_BYTES + length).checked_sub(framed.len());
            framed.reserve_exact(
                missing.ok_or_else(|| Error::invalid("a request must be a single message"))?,
            );
        }
        Ok(framed)
    }

    fn stalled(&self) -> Error {
        let time = self.stall_timeout;
        Error::unavailable(format!("the server got nothing more of the request for {time:?}"))
    }
}

#[derive(Default)]
struct Count {
    entries: usize,
    items: usize,
}

/// The API's descriptors, by the names that they call each other.
#[derive(Default)]
struct Schema {
    requests: HashMap<String, String>,
    messages: HashMap<String, DescriptorProto>,
}

impl Schema {
    fn read() -> Self {
        let mut schema = Self::default();
        for file in FileDescriptorSet::decode(api::DESCRIPTORS).expect("the build wrote them").file
        {
            schema.add(&format!(".{}", file.package()), &file.message_type);
            for method in file.service.iter().flat_map(|service| &service.method) {
                schema.requests.insert(method.name().to_owned(), method.input_type().to_owned());
            }
        }
        schema
    }

    fn add(&mut self, scope: &str, messages: &[DescriptorProto]) {
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.add(&name, &message.nested_type);
            self.messages.insert(name, message.clone());
        }
    }

    /// No request's type contains itself, so the depth is the schema's and not the sender's.
    fn count(&self, message: &str, mut bytes: &[u8], count: &mut Count) -> Result<()> {
        let malformed = |error: DecodeError| Error::invalid(format!("the request: {error}"));
        let fields = &self.messages[message].field;
        while !bytes.is_empty() {
            let (number, wire_type) = decode_key(&mut bytes).map_err(malformed)?;
            let from_value = bytes;
            skip_field(wire_type, number, &mut bytes, DecodeContext::default())
                .map_err(malformed)?;
            let Some(field) = fields.iter().find(|field| field.number() as u32 == number) else {
                continue;
            };
            count.items += usize::from(field.label() == Label::Repeated);
            count.entries += usize::from(field.type_name() == ".longlog.api.v1.Entry");
            if field.r#type() == Type::Message && wire_type == WireType::LengthDelimited {
                let mut value = &from_value[..from_value.len() - bytes.len()];
                let _length = decode_varint(&mut value).map_err(malformed)?;
                self.count(field.type_name(), value, count)?;
            }
        }
        Ok(())
    }
}
