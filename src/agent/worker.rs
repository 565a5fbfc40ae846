//! Compaction that an agent's loop leaves to the store. A failure is logged, and fails no turn.

use std::sync::Arc;
use std::time::Duration;

use super::compaction::{Compaction, When};
use crate::api::session::Session;
use crate::models::summarizers::Summarizer;
use crate::rules::compaction::attempts::CLAIM;
use crate::types::error::{Error, Result};

/// Compaction in an agent's loop.
impl Session {
    /// Compacts if that is due. With [`Options::background`](crate::Options::background) it returns
    /// at once, and the summary is written on one of the store's threads.
    pub fn compact_after_turn(&self, summarizer: Arc<dyn Summarizer + Send + Sync>) {
        let session = self.unowned();
        let mut compaction = session.compaction(When::AfterTurn, summarizer.is_model());
        match compaction.next_plan() {
            Ok(Some(_)) => {}
            nothing_to_do => return session.report(nothing_to_do.map(drop)),
        }
        if compaction.belongs_in_background() {
            self.store.background().compaction.add(self.key().clone(), Duration::ZERO, move || {
                session.drive(&mut compaction, &*summarizer);
                None
            });
        } else {
            self.drive(&mut compaction, &*summarizer);
        }
    }

    /// Compacts if the last request was short of room, or the next would pass `token_threshold`. If a
    /// summary is being written in the background then, it waits for that one first.
    pub fn compact_before_prompt(&self, summarizer: &dyn Summarizer) {
        let attempt = || {
            let mut compaction = self.compaction(When::BeforePrompt, summarizer.is_model());
            self.drive(&mut compaction, summarizer);
            compaction.is_deferred()
        };
        if attempt() && self.store.background().compaction.wait_for(self.key(), CLAIM) {
            attempt();
        }
    }

    fn drive(&self, compaction: &mut Compaction, summarizer: &dyn Summarizer) {
        self.report(compaction.run(summarizer));
    }

    fn report(&self, outcome: Result<()>) {
        match outcome {
            Ok(())
            | Err(Error::Closed | Error::SessionNotFound { .. } | Error::SessionReplaced { .. }) => {
            }
            Err(error) => {
                tracing::warn!(session = ?self.key().to_string(), %error, "a compaction failed")
            }
        }
    }
}
