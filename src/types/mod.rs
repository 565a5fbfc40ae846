//! The values that every layer speaks of.

pub(crate) mod append;
pub(crate) mod checkpoint;
pub(crate) mod clock;
pub(crate) mod content;
pub(crate) mod embedder;
pub(crate) mod encryption_key;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod json;
pub(crate) mod lease;
pub mod limits;
pub(crate) mod location;
pub(crate) mod meter;
pub(crate) mod opening;
pub(crate) mod options;
pub(crate) mod policy;
pub(crate) mod prompt;
pub(crate) mod session;
pub(crate) mod state;
