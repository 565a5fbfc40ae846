//! The log: events, and the rules for appending, reading and rewinding them.

pub(crate) mod append;
mod batch;
mod event;
pub(crate) mod follow;
mod line;
pub(crate) mod read;
mod receipt;
pub(crate) mod rewind;
pub(crate) mod stored;
pub(crate) mod undone;

pub use batch::{Append, Appended, Entry, Position};
pub use event::{Call, CallResult, Event, LoggedEvent, Point, Seq, TokenUsage};
pub use follow::{Subscription, Update};
pub use read::{Events, Page, Read};
