//! An event-sourced storage engine for AI agents that run for hours or months.
//!
//! Open a [`Store`], and take a [`Session`] from it. A turn then goes like this:
//!
//! 1. [`Session::begin`] gives the [`Lease`] on an invocation.
//! 2. [`Session::context`] gives what the model is shown: summaries, and the events after them.
//! 3. [`Session::append`] stores [`Event`]s, their state changes and [`Step`]s in one commit.
//! 4. [`Session::compact`] has a [`Summarizer`] cover older events, when that is due.
//!
//! After a crash, [`Session::resume`] says what was done and what is still pending. [`Options`] has
//! the settings, and each [`Error`] says what to do next.
//!
//! The package's `README.md` starts with a whole program, and `docs/` is the manual.

pub mod adk;
mod backend;
#[cfg(feature = "client")]
mod client;
mod clock;
mod compaction;
mod context;
mod engine;
mod error;
#[cfg(feature = "__fuzzing")]
mod fuzzing;
mod invocation;
mod json;
mod lifecycle;
pub mod limits;
mod location;
mod log;
mod maintenance;
mod options;
mod paging;
mod record;
#[cfg(feature = "server")]
pub mod server;
mod service;
mod session;
mod state;
mod store;
mod view;
#[cfg(feature = "client")]
mod wire;

pub use bytes::Bytes;

pub use backend::Repair;
pub use clock::{Clock, IdSource};
pub use compaction::{
    CommandSummarizer, Compacted, CompactionPolicy, ExtractiveSummarizer, Plan, Summarizer,
    SummarizerError, Summary, Ticket,
};
pub use context::{Context, Meter, Usage, WorkingSet};
pub use error::{Error, Result};
pub use invocation::{
    Checkpoint, CompletedCall, Epoch, InvocationInfo, InvocationPage, InvocationQuery, Lease,
    PendingCall, Replay, Status, Step,
};
pub use json::Json;
pub use lifecycle::{Draft, Expired, Expiry, Publication, RecordStats, Stats};
pub use log::{
    Append, Appended, Call, CallResult, Entry, Event, Events, LoggedEvent, Page, Point, Position,
    Read, Seq, Subscription, TokenUsage, Update,
};
pub use maintenance::{Activity, Backup, Problem, Progress, Verification};
pub use options::Options;
pub use session::{
    Cursor, Edit, Imported, Incarnation, NewSession, Session, SessionInfo, SessionKey, SessionPage,
    SessionQuery,
};
pub use state::{State, StateDelta};
pub use store::Store;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
