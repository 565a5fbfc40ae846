//! Every bound on input, the same for all backends. Each limit is inclusive.

use super::error::{Error, Result};

/// An event's payload, a state value, a checkpoint's value, or a summary's text.
pub const PAYLOAD_MAX_BYTES: usize = 64 << 20;
/// Everything in one append, or a session's initial state.
pub const BATCH_MAX_BYTES: usize = 256 << 20;
/// Events and checkpoints in one append.
pub const BATCH_MAX_ENTRIES: usize = 100_000;
/// The id of a tool call, in which some providers carry a signature.
pub const CALL_ID_MAX_BYTES: usize = 64 << 10;
/// Any other name: app, user, session, id, author, state key, label or title.
pub const NAME_MAX_BYTES: usize = 1024;
/// Nested arrays and objects in a JSON value.
pub const JSON_MAX_DEPTH: usize = 256;
/// Labels on one session.
pub const LABELS_MAX: usize = 32;
/// Standing keys whose events are in a prompt. Past this, the oldest give way.
pub const STANDING_MAX_KEYS: usize = 32;
/// The payloads of a prompt's standing events and their calls. Past this, the oldest give way.
pub const STANDING_MAX_BYTES: usize = 256 << 10;
/// The text of a search.
pub const QUERY_MAX_BYTES: usize = 64 << 10;
/// The numbers in a vector.
pub const DIMENSIONS_MAX: usize = 8192;
/// The neighbours on each side of a hit.
pub const AROUND_MAX_EVENTS: usize = 50;
/// Entries in one page of a read or a listing.
pub const PAGE_MAX_ENTRIES: usize = 1000;
/// A page of events ends with the one that reaches this size.
pub const PAGE_MAX_BYTES: usize = 1 << 20;
/// Events given to a summarizer in one window.
pub const WINDOW_MAX_EVENTS: usize = 256;
/// Payload bytes in one window, unless its only event is larger.
pub const WINDOW_MAX_BYTES: usize = 1 << 20;

pub(crate) fn check(what: &str, actual: usize, limit: usize) -> Result<()> {
    if actual <= limit {
        return Ok(());
    }
    Err(Error::LimitExceeded { what: what.to_owned(), limit: limit as u64, actual: actual as u64 })
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    check_bytes(what, name.len(), NAME_MAX_BYTES)
}

pub(crate) fn check_call_id(id: &str) -> Result<()> {
    check_bytes("a call's id", id.len(), CALL_ID_MAX_BYTES)
}

pub(crate) fn check_bytes(what: &str, actual: usize, limit: usize) -> Result<()> {
    if actual <= limit {
        return Ok(());
    }
    check(&format!("the size in bytes of {what}"), actual, limit)
}

/// A page's size as asked for, cut down to the limit.
pub(crate) fn page_size(asked: usize) -> Result<usize> {
    match asked {
        0 => Err(Error::invalid("a page's size must be at least 1")),
        _ => Ok(asked.min(PAGE_MAX_ENTRIES)),
    }
}
