//! What is stored: the keys, the records, and the frame around each record.

pub(crate) mod convert;
pub(crate) mod frame;
pub(crate) mod key;
pub(crate) mod record;

use bytes::Bytes;

use self::frame::unframe;
use self::key::{Key, Space};
use self::record::Head;

/// The layout of keys and records. Each backend records it, and refuses a newer one untouched.
pub(crate) const FORMAT_VERSION: u32 = 2;

/// A store starts in this format, and is upgraded by the first write that needs a later one.
pub(crate) const FIRST_FORMAT: u32 = 1;

/// The format that a store needs in order to hold a row. A head says so for its whole session.
pub(crate) fn needed_by((key, value): &Row) -> u32 {
    let head = matches!(key.space(), Some(Space::Head | Space::Draft))
        .then(|| unframe::<Head>(key, value));
    head.and_then(Result::ok).map_or(0, |head| head.format).max(FIRST_FORMAT)
}

/// A key and its framed value.
pub(crate) type Row = (Key, Bytes);
