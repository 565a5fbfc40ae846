//! What is stored: the keys, the records, and the frame around each record.

pub(crate) mod convert;
pub(crate) mod frame;
pub(crate) mod key;
pub(crate) mod record;

use bytes::Bytes;

use self::key::Key;

/// The layout of keys and records. Each backend records it, and refuses a newer one untouched.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// A key and its framed value.
pub(crate) type Row = (Key, Bytes);
