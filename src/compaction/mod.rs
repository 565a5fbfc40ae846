//! Compaction: plan a window, summarize it with no lock held, then commit and prune.

pub(crate) mod carry;
mod command;
pub(crate) mod commit;
mod cut;
mod extractive;
pub(crate) mod plan;
mod policy;
pub(crate) mod retention;
mod summarizer;
pub(crate) mod summary;
mod ticket;

pub use command::CommandSummarizer;
pub use commit::Compacted;
pub use extractive::ExtractiveSummarizer;
pub use plan::Plan;
pub use policy::CompactionPolicy;
pub use summarizer::{Summarizer, SummarizerError};
pub use summary::Summary;
pub use ticket::Ticket;
