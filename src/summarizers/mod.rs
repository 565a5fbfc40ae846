//! The one step of compaction that the caller supplies.

pub(crate) mod command;
pub(crate) mod extractive;

use crate::rules::compaction::plan::Plan;

/// Why a summarizer failed.
pub type SummarizerError = Box<dyn std::error::Error + Send + Sync>;

/// Writes the summary of a window. It may be slow: no lock is held, and appends go on.
///
/// Any `Fn(&Plan) -> Result<String, SummarizerError>` is one.
pub trait Summarizer {
    /// The text that will stand in for the plan's events, and for the summaries that it absorbs.
    ///
    /// # Errors
    /// Any. A failure, like an empty answer, leaves the session as it was.
    fn summarize(&self, plan: &Plan) -> Result<String, SummarizerError>;
}

impl<F: Fn(&Plan) -> Result<String, SummarizerError>> Summarizer for F {
    fn summarize(&self, plan: &Plan) -> Result<String, SummarizerError> {
        self(plan)
    }
}
