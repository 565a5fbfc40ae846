//! An event-sourced storage engine for AI agents that run for hours or months.
//!
//! Open a [`Store`], and take a [`Session`] from it. A turn then goes like this:
//!
//! 1. [`Session::turn`] and [`Turn::open`] store the user's message, or resume the turn after a crash.
//! 2. [`Turn::prompt`] gives what the model is shown: summaries, and the events after them.
//! 3. [`Turn::add`] stores the model's answer, and [`Turn::call`] runs a tool unless it has finished.
//! 4. [`Turn::end`] completes the turn, and [`Session::compact_after_turn`] has a [`Summarizer`] cover
//!    older events, when that is due.
//!
//! [`Session::search`] finds any event again, however long ago it was summarized, and a
//! [`RecallTool`] lets the model do so. A [`Shape`] turns a provider's messages into events and back.
//! [`Options`] has the settings, and each [`Error`] says what to do next.
//!
//! The package's `README.md` has a whole program, and `docs/` is the manual.

// The command line names the library as other programs do.
#[cfg(feature = "cli")]
extern crate self as longlog;

pub mod adk;
mod agent;
mod api;
mod backend;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "client")]
mod client;
mod dialect;
mod engine;
mod format;
pub mod import;
#[cfg(feature = "server")]
mod inspector;
mod ledger;
mod line;
#[cfg(feature = "mcp")]
pub mod mcp;
mod models;
mod open;
mod render;
mod rules;
#[cfg(feature = "server")]
pub mod server;
mod service;
mod system;
mod types;
#[cfg(feature = "client")]
mod wire;

pub use bytes::Bytes;

pub use agent::compaction::{Compaction, When};
pub use agent::tools::RecallTool;
pub use agent::turn::Turn;
pub use api::draft::Draft;
pub use api::events::Events;
pub use api::session::Session;
pub use api::store::Store;
pub use api::subscription::Subscription;
pub use backend::Repair;
pub use dialect::message::{History, Message};
pub use dialect::shape::Shape;
pub use models::summarizers::command::CommandSummarizer;
pub use models::summarizers::extractive::ExtractiveSummarizer;
#[cfg(feature = "model")]
pub use models::summarizers::model::ModelSummarizer;
pub use models::summarizers::{Summarizer, SummarizerError};
pub use render::passage::{Passage, Purpose};
pub use rules::compaction::commit::Compacted;
pub use rules::compaction::plan::Plan;
pub use rules::compaction::summary::Summary;
pub use rules::compaction::ticket::Ticket;
pub use rules::context::prompt::{Context, Prompt};
pub use rules::context::working_set::WorkingSet;
pub use rules::invocation::listing::{InvocationInfo, InvocationPage, InvocationQuery};
pub use rules::invocation::replay::{CompletedCall, PendingCall, Replay};
pub use rules::log::conversation::{
    ChatCall, ChatFile, ChatMessage, Conversation, ConversationQuery,
};
pub use rules::log::read::{Page, Read};
pub use rules::log::selection::Selection;
pub use rules::log::selection::Viewer;
pub use rules::recall::hit::Hit;
pub use rules::recall::request::Search;
pub use rules::redaction::{Redacted, Redaction};
pub use rules::request::{Request, Sent};
pub use rules::session::listing::{Cursor, SessionPage, SessionQuery};
pub use rules::session::with_state::SessionsWithState;
pub use service::feed::Update;
pub use service::lifecycle::{Expired, Expiry, Publication, RecordStats, Stats};
pub use service::report::{Activity, Backup, Problem, Progress, Salvage, Verification};
pub use system::escape::{escaped, is_obeyed};
pub use types::append::{Append, Appended, Entry, Position};
pub use types::checkpoint::{Checkpoint, Step};
pub use types::clock::{Clock, IdSource};
pub use types::embedder::{Embedder, EmbedderError};
pub use types::encryption_key::EncryptionKey;
pub use types::error::{Error, Result};
pub use types::event::{Call, CallResult, Event, LoggedEvent, Point, Seq, TokenUsage};
pub use types::json::Json;
pub use types::lease::{Epoch, Lease, Status};
pub use types::limits;
pub use types::location::Location;
pub use types::meter::{Meter, Usage};
pub use types::options::Options;
pub use types::policy::CompactionPolicy;
pub use types::prompt::PromptItem;
pub use types::session::{Edit, Imported, Incarnation, NewSession, SessionInfo, SessionKey};
pub use types::state::{State, StateDelta};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/invocations.md")]
struct Invocations;
