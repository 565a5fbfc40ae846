//! Sessions: their names, their heads, the listings, and the handle on one.

mod handle;
pub(crate) mod head;
mod info;
mod ledger;
pub(crate) mod listing;

pub use handle::Session;
pub use info::{Edit, Imported, Incarnation, NewSession, SessionInfo, SessionKey};
pub(crate) use ledger::{Keys, Ledger};
pub use listing::{Cursor, SessionPage, SessionQuery};
