#![doc = include_str!("../README.md")]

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
