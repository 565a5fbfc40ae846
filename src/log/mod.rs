//! The log: events, and the rules for appending, reading and rewinding them.

pub(crate) mod append;
mod batch;
mod event;
pub(crate) mod follow;
pub(crate) mod read;
pub(crate) mod rewind;
mod stored;

pub use batch::{Append, Appended, Entry, Position};
pub use event::{Call, CallResult, Event, LoggedEvent, Point, Seq, TokenUsage};
pub use follow::{Subscription, Update};
pub use read::{Events, Page, Read};
