//! The records beside a session's log, as they were written.

use super::session::Session;
use crate::rules::compaction::history::LoggedSummary;
use crate::rules::invocation::trail::CheckpointPage;
use crate::rules::session::listing::Cursor;
use crate::service::operations as op;
use crate::types::error::Result;
use crate::types::event::Seq;

impl Session {
    /// Newest first, absorbed ones included: the summary whose window holds `to`, or else the
    /// newest, and those before it that end at `from` or later.
    pub(crate) fn summaries(&self, from: Seq, to: Seq, limit: usize) -> Result<Vec<LoggedSummary>> {
        self.run(op::ListSummaries { from, to, limit })
    }

    /// One page of an invocation's checkpoints, oldest first.
    pub(crate) fn checkpoints(
        &self,
        invocation: &str,
        after: Option<Cursor>,
        page_size: usize,
    ) -> Result<CheckpointPage> {
        self.run(op::ListCheckpoints { invocation: invocation.to_owned(), after, page_size })
    }
}
