//! The compaction loop, turned inside out so that blocking and async callers can both drive it.

#![allow(missing_docs, clippy::missing_errors_doc, reason = "no part of the API")]

use super::session::Session;
use crate::rules::compaction::commit::Compacted;
use crate::rules::compaction::plan::Plan;
use crate::rules::compaction::ticket::Ticket;
use crate::types::error::{Error, Result};
use crate::types::policy::CompactionPolicy;

/// Call [`Compaction::next_plan`], summarize, and [`Compaction::commit`], until there is no plan.
pub struct Compaction {
    session: Session,
    policy: CompactionPolicy,
    /// The plan that waits for its summary, and whether another follows it.
    pending: Option<(Ticket, bool)>,
    is_over: bool,
    pub done: Vec<Compacted>,
}

impl Compaction {
    pub fn new(session: Session, policy: CompactionPolicy) -> Self {
        Self { session, policy, pending: None, is_over: false, done: Vec::new() }
    }

    pub fn next_plan(&mut self) -> Result<Option<Plan>> {
        if self.is_over {
            return Ok(None);
        }
        let plan = self.session.plan_compaction(&self.policy)?;
        self.pending = plan.as_ref().map(|plan| (plan.ticket.clone(), plan.has_more()));
        Ok(plan)
    }

    /// A plan that a rival or a rewind has overtaken is dropped, and the next one starts afresh.
    pub fn commit(&mut self, text: &str) -> Result<()> {
        let (ticket, has_more) = self.pending.take().ok_or(Error::StalePlan)?;
        match self.session.commit_compaction(&ticket, text) {
            Ok(compacted) => {
                self.done.push(compacted);
                self.is_over = !has_more;
                Ok(())
            }
            Err(Error::StalePlan) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
