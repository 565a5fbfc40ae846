//! What is stored: the keys, the records, and the frame around each record.

pub(crate) mod convert;
pub(crate) mod encryption;
pub(crate) mod frame;
pub(crate) mod key;
pub(crate) mod naming;
pub(crate) mod record;

use bytes::Bytes;

use self::key::Key;

/// The layout of keys and records. Each backend records its store's format, refuses a newer one
/// untouched, and raises an older one to this before its first write.
pub(crate) const FORMAT_VERSION: u32 = 3;

/// A directory of this format has RocksDB's own log in place of the journal.
pub(crate) const FIRST_FORMAT: u32 = 1;

/// A key and its framed value.
pub(crate) type Row = (Key, Bytes);
