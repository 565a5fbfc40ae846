//! All that a caller holds: the handles on a store, a session and a draft, and the iterators.

mod background;
pub(crate) mod connection;
mod context;
pub(crate) mod draft;
mod embedding;
pub(crate) mod events;
#[cfg(feature = "__fuzzing")]
mod fuzzing;
#[cfg(feature = "server")]
mod history;
mod maintenance;
mod recall;
pub(crate) mod service;
pub(crate) mod session;
pub(crate) mod store;
pub(crate) mod subscription;
