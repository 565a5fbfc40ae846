//! Sessions: their names, their heads, the listings, and the handle on one.

mod handle;
pub(crate) mod head;
mod info;
pub(crate) mod listing;

pub use handle::Session;
pub use info::{Edit, Imported, Incarnation, NewSession, SessionInfo, SessionKey};
pub use listing::{Cursor, SessionPage, SessionQuery};
