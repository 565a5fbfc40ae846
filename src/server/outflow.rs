//! The bound on the large answers that clients have not taken yet.
//!
//! An answer's size is known only once it is built. A read that then finds no room lets its answer
//! go, waits, and is done again, so that those who wait hold nothing.

use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::load::{Room, Slots};
use super::serving::Stop;
use crate::types::error::{Error, Result};
use crate::types::limits::PAGE_MAX_BYTES;

/// An ordinary page never waits.
const PLAIN_MAX_BYTES: usize = 2 * PAGE_MAX_BYTES;
/// A client that does not read must not keep all others waiting. Its answer is then no longer counted.
const HOLD_MAX: Duration = Duration::from_secs(10);

pub(super) struct Outflow {
    room: Room,
    queue: Slots,
}

/// One answer's room, if it has any.
pub(super) struct Share(Option<OwnedSemaphorePermit>);

impl Outflow {
    pub fn new(max_bytes: usize, waiting_max: usize) -> Self {
        let queue = Slots::new(waiting_max, "large answers that wait for memory");
        Self { room: Room::new(max_bytes), queue }
    }

    pub fn try_take(&self, bytes: usize) -> Option<Share> {
        if bytes <= PLAIN_MAX_BYTES {
            return Some(Share::NONE);
        }
        self.room.try_take(bytes).map(|room| Share(Some(room)))
    }

    /// Blocks its thread.
    pub fn take(&self, bytes: usize, stop: &Stop) -> Result<Share> {
        let _waiting = self.queue.take().map_err(|full| Error::unavailable(full.message()))?;
        Handle::current().block_on(async {
            tokio::select! {
                room = self.room.take(bytes) => Ok(Share(Some(room))),
                () = stop.comes() => Err(Error::Closed),
            }
        })
    }
}

impl Share {
    pub const NONE: Self = Self(None);

    /// The room is free again once the message has left.
    pub fn tie_to(self, message: Bytes) -> Bytes {
        let Some(room) = self.0 else { return message };
        let (_sending, sent) = oneshot::channel();
        tokio::spawn(async move {
            tokio::time::timeout(HOLD_MAX, sent).await.ok();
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
