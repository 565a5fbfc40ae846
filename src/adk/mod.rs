//! Google ADK's events and sessions, to and from ours.
//!
//! An ADK event is stored as the JSON that ADK wrote, byte for byte, beside a header that is read
//! from it. Fields that this crate does not know therefore survive.

mod anchors;
mod decode;
mod encode;
mod export;
mod import;
mod shape;
mod steps;

pub use decode::event_from_json;
pub use encode::event_to_json;
pub use export::export;
#[cfg(feature = "import")]
pub use import::import_file;
#[cfg(feature = "postgres")]
pub use import::import_postgres;
pub use import::{Outcome, Progress, Report, Skip, import_json};
// For the Python package, which is built with this crate. No part of the API.
#[doc(hidden)]
pub use {
    import::update_time,
    steps::{Run, idempotency_key, steps},
};

pub use crate::render::adk::CONTENT_TYPE;
