//! When to compact, and how much.

use super::error::{Error, Result};

/// The settings of compaction. Start from the default, and assign to the fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionPolicy {
    /// New invocation ids since the last compaction that make the next one due. 8 by default.
    pub compaction_interval: usize,
    /// Events from the end of the previous window that a summary is written with, and keeps.
    /// 2 by default. ADK's setting of this name counts invocations; this one counts events.
    pub overlap_size: usize,
    /// The newest events, which are never summarized. 20 by default.
    pub event_retention_size: usize,
    /// Context tokens that also make a compaction due. Off by default.
    pub token_threshold: Option<u64>,
    /// Live summaries; the one that would exceed this absorbs the earlier ones. 8 by default.
    pub max_summaries: usize,
    /// Bounds a window, and each call to a model, in tokens. Off by default.
    pub window_tokens: Option<u64>,
}

impl Default for CompactionPolicy {
    fn default() -> Self {
        Self {
            compaction_interval: 8,
            overlap_size: 2,
            event_retention_size: 20,
            token_threshold: None,
            max_summaries: 8,
            window_tokens: None,
        }
    }
}

impl CompactionPolicy {
    pub(crate) fn check(&self) -> Result<()> {
        let zero = match self {
            Self { compaction_interval: 0, .. } => "compaction_interval",
            Self { max_summaries: 0, .. } => "max_summaries",
            Self { token_threshold: Some(0), .. } => "token_threshold",
            Self { window_tokens: Some(0), .. } => "window_tokens",
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("{zero} must be at least 1")))
    }
}
