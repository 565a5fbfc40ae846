//! Reads a request, and refuses it undecoded if decoding could take too much memory.
//!
//! An item of a list takes two bytes on the wire and up to hundreds once decoded, so a limit on
//! bytes is not enough: the items are counted too.

use std::time::Duration;

use axum::body::{BodyDataStream, HttpBody};
use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;
use tokio_stream::StreamExt;
use tonic::{Code, Status};

use super::Config;
use super::codec::{Codec, Encoding};
use super::items::Count;
use super::load::{Room, Slots, WAITING_MAX};
use super::protocol::PREFIX_BYTES;
use super::route::blocking;
use crate::service::{Load, Terms};
use crate::types::error::{Error, Result};
use crate::types::limits;
use crate::wire::to_status;

/// Room for every name and label at its limit.
const PLAIN_MAX_BYTES: usize = 256 << 10;
const PLAIN_MAX_ITEMS: usize = 1000;
/// Entries, state keys, calls, results and anchors, all together.
const PAYLOAD_MAX_ITEMS: usize = 1_000_000;
/// An item takes about as much memory as this much payload does.
const ITEM_BYTES: usize = 64;
/// On its way from JSON an item is first a map of its fields, and takes the room of this many.
const JSON_ITEM_WEIGHT: usize = 16;

pub(super) struct Intake {
    request_max_bytes: usize,
    stall_timeout: Duration,
    /// For the requests past the plain limits. The others never wait, so that no renewal of a lease
    /// stands behind an upload.
    bytes: Room,
    /// Apart from the bytes, since a request that waited for more of what it holds could deadlock.
    items: Room,
    queue: Slots,
}

impl Intake {
    pub fn new(config: &Config) -> Self {
        Self {
            request_max_bytes: config.request_max_bytes,
            stall_timeout: config.stall_timeout,
            bytes: Room::new(config.in_flight_max_bytes),
            items: Room::new(config.in_flight_max_bytes / ITEM_BYTES),
            queue: Slots::new(WAITING_MAX, "large requests that wait for memory"),
        }
    }

    /// The request's one message, within its method's limits. Its room is added to `held`.
    pub async fn admit(
        &self,
        terms: Terms,
        codec: &Codec,
        body: &mut BodyDataStream,
        is_enveloped: bool,
        held: &mut Vec<OwnedSemaphorePermit>,
    ) -> Result<Bytes, Status> {
        let (max_bytes, _) = self.limits(terms);
        let message = if is_enveloped {
            self.receive_enveloped(body, max_bytes, held).await?
        } else {
            self.receive_bare(body, max_bytes, held).await?
        };
        self.check(terms, codec, &message, held).await.map(|()| message)
    }

    /// The most bytes, and the most items.
    fn limits(&self, terms: Terms) -> (usize, usize) {
        match terms.load {
            Load::Payload => (self.request_max_bytes, PAYLOAD_MAX_ITEMS),
            _ => (self.request_max_bytes.min(PLAIN_MAX_BYTES), PLAIN_MAX_ITEMS),
        }
    }

    /// As [`Intake::admit`], for a message that has been read.
    pub async fn check(
        &self,
        terms: Terms,
        codec: &Codec,
        message: &Bytes,
        held: &mut Vec<OwnedSemaphorePermit>,
    ) -> Result<(), Status> {
        let (max_bytes, max_items) = self.limits(terms);
        check_size(message.len(), max_bytes)?;
        // An item takes two bytes or more.
        if codec.encoding == Encoding::Binary && message.len() <= 2 * PLAIN_MAX_ITEMS {
            return Ok(());
        }
        let (schema, bytes) = (codec.method.input(), message.clone());
        let (count, weight) = match codec.encoding {
            Encoding::Binary => (Count::of_binary(&schema, &bytes)?, 1),
            // JSON has no lengths to skip by, so this reads every byte.
            Encoding::Json => {
                (blocking(move || Count::of_json(&schema, &bytes)).await?, JSON_ITEM_WEIGHT)
            }
        };
        let Count { entries, items } = count;
        limits::check("the number of entries in an append", entries, limits::BATCH_MAX_ENTRIES)?;
        limits::check("the number of items in a request's lists", items, max_items)?;
        if items > PLAIN_MAX_ITEMS {
            held.push(self.wait_for(&self.items, items * weight).await?);
        }
        Ok(())
    }

    async fn wait_for(&self, room: &Room, size: usize) -> Result<OwnedSemaphorePermit, Status> {
        if let Some(share) = room.try_take(size) {
            return Ok(share);
        }
        let _waiting = self.queue.take()?;
        Ok(room.take(size).await)
    }

    /// Only the prefix is read before there is room.
    async fn receive_enveloped(
        &self,
        body: &mut BodyDataStream,
        max_bytes: usize,
        held: &mut Vec<OwnedSemaphorePermit>,
    ) -> Result<Bytes, Status> {
        let not_one = || Status::from(Error::invalid("a request must be a single message"));
        let mut bytes = Vec::new();
        let (flags, length) = loop {
            match bytes.first_chunk::<PREFIX_BYTES>() {
                Some(&[flags, length @ ..]) => break (flags, u32::from_be_bytes(length) as usize),
                None => bytes.extend_from_slice(&self.next(body).await?.ok_or_else(not_one)?),
            }
        };
        check_size(length, max_bytes)?;
        if flags != 0 {
            return Err(Error::invalid("a request's envelope must have no flags").into());
        }
        held.extend(self.room_for(length).await?);
        let total = PREFIX_BYTES + length;
        bytes.reserve_exact(total.saturating_sub(bytes.len()));
        while bytes.len() <= total
            && let Some(chunk) = self.next(body).await?
        {
            bytes.extend_from_slice(&chunk);
        }
        (bytes.len() == total).then(|| Bytes::from(bytes).slice(PREFIX_BYTES..)).ok_or_else(not_one)
    }

    /// One that does not say its length takes the room of the largest, once it is past a plain one.
    async fn receive_bare(
        &self,
        body: &mut BodyDataStream,
        max_bytes: usize,
        held: &mut Vec<OwnedSemaphorePermit>,
    ) -> Result<Bytes, Status> {
        let declared = HttpBody::size_hint(body).lower().try_into().unwrap_or(usize::MAX);
        check_size(declared, max_bytes)?;
        let mut room = self.room_for(declared).await?;
        let mut bytes = Vec::with_capacity(declared);
        while let Some(chunk) = self.next(body).await? {
            check_size(bytes.len() + chunk.len(), max_bytes)?;
            bytes.extend_from_slice(&chunk);
            if room.is_none() && bytes.len() > PLAIN_MAX_BYTES {
                room = self.room_for(max_bytes).await?;
            }
        }
        held.extend(room);
        Ok(bytes.into())
    }

    async fn room_for(&self, length: usize) -> Result<Option<OwnedSemaphorePermit>, Status> {
        if length <= PLAIN_MAX_BYTES {
            return Ok(None);
        }
        self.wait_for(&self.bytes, length).await.map(Some)
    }

    /// Without the time-out, a client that stopped halfway would keep its room from all others.
    async fn next(&self, body: &mut BodyDataStream) -> Result<Option<Bytes>, Status> {
        let time = self.stall_timeout;
        let chunk = tokio::time::timeout(time, body.next()).await.map_err(|_| {
            Error::unavailable(format!("the server got nothing more of the request for {time:?}"))
        })?;
        chunk.transpose().map_err(|error| Status::from_error(error.into_inner()))
    }
}

fn check_size(length: usize, max_bytes: usize) -> Result<(), Status> {
    limits::check_bytes("this request", length, max_bytes)
        .map_err(|error| to_status(Code::OutOfRange, &error))
}
