//! Sessions: their heads, the listings, and which one an operation is about.

pub(crate) mod head;
pub(crate) mod listing;
pub(crate) mod places;
pub(crate) mod records;
pub(crate) mod target;
pub(crate) mod with_state;
