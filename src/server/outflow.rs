//! The bound on the large answers that clients have not taken yet.
//!
//! An answer's size is known only once it is built. A read that then finds no room lets its answer
//! go, waits, and is done again, so that those who wait hold nothing.

use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::Config;
use super::load::Room;
use crate::types::limits::PAGE_MAX_BYTES;

/// An ordinary page never waits.
const PLAIN_MAX_BYTES: usize = 2 * PAGE_MAX_BYTES;

pub(super) struct Outflow {
    room: Room,
    stall_timeout: Duration,
}

/// One answer's room, if it needs any.
pub(super) struct Share(Option<(OwnedSemaphorePermit, Duration)>);

impl Outflow {
    pub fn new(config: &Config) -> Self {
        Self { room: Room::new(config.in_flight_max_bytes), stall_timeout: config.stall_timeout }
    }

    pub fn try_take(&self, bytes: usize) -> Option<Share> {
        if bytes <= PLAIN_MAX_BYTES {
            return Some(Share::NONE);
        }
        self.room.try_take(bytes).map(|room| Share(Some((room, self.stall_timeout))))
    }

    /// Blocks its thread.
    pub fn take(&self, bytes: usize) -> Share {
        Share(Some((Handle::current().block_on(self.room.take(bytes)), self.stall_timeout)))
    }
}

impl Share {
    pub const NONE: Self = Self(None);

    /// The room is free again once the message has left, or its client has stalled: a client that
    /// never reads must not keep all others waiting.
    pub fn tie_to(self, message: Bytes) -> Bytes {
        let Some((room, stall_timeout)) = self.0 else { return message };
        let (_sending, sent) = oneshot::channel();
        tokio::spawn(async move {
            tokio::time::timeout(stall_timeout, sent).await.ok();
            drop(room);
        });
        Bytes::from_owner(Tied { message, _sending })
    }
}

struct Tied {
    message: Bytes,
    _sending: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Tied {
    fn as_ref(&self) -> &[u8] {
        &self.message
    }
}
