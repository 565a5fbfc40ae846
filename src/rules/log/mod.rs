//! The log: appending events, reading them and rewinding them.

pub(crate) mod answer;
pub(crate) mod append;
pub(crate) mod conversation;
pub(crate) mod filing;
pub(crate) mod read;
pub(crate) mod receipt;
pub(crate) mod rewind;
pub(crate) mod selection;
pub(crate) mod stored;
pub(crate) mod undone;
