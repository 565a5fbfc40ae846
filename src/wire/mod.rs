//! The crate's types as the messages of the API, for the client and the server alike.
//!
//! A type's fields are listed once, for both directions. The list must name every field and
//! variant, so nothing can be added to a type and left off the wire.

// Without the server, its half of each exchange is unused.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

#[macro_use]
mod convert;

mod compaction;
pub(crate) mod direct;
mod error;
mod invocation;
mod lifecycle;
mod log;
mod operations;
mod parts;
mod recall;
mod session;
mod tls;

pub(crate) use convert::{Wire, field, with_defaults};
pub(crate) use error::{describe, from_status, stopping, to_status};
pub(crate) use operations::{Reach, Remote};
pub(crate) use parts::Parted;
pub(crate) use tls::{read_certificates, read_pem};

#[allow(clippy::all, dead_code, reason = "generated")]
pub(crate) mod api {
    tonic::include_proto!("longlog.api.v1");

    pub const SERVICE: &str = "longlog.api.v1.Longlog";
    pub const DESCRIPTORS: &[u8] =
        include_bytes!(concat!(env!("OUT_DIR"), "/longlog.api.v1.descriptors"));
}
