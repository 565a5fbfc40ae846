//! Contexts, summaries and plans.

use bytes::Bytes;

use super::{Wire, api};
use crate::rules::compaction::commit::Compacted;
use crate::rules::compaction::plan::Plan;
use crate::rules::compaction::summary::Summary;
use crate::rules::compaction::ticket::Ticket;
use crate::rules::context::prompt::Context;
use crate::rules::context::working_set::WorkingSet;
use crate::types::error::Result;
use crate::types::meter::Usage;
use crate::types::policy::CompactionPolicy;

message!(Summary = api::Summary { first_seq, last_seq, text, overlap, state, created_at });
message!(Usage = api::Usage { tokens, estimated, model, window, percent });
message!(Context = api::Context { session, summaries, events, left_out, usage });
message! {
    WorkingSet = api::WorkingSet { session, state, summaries, pinned, events, covered_invocations }
}

message!(Plan = api::Plan { first_seq, last_seq, absorbs, overlap, events, ticket });
message!(Compacted = api::Compacted { first_seq, last_seq, absorbed_summaries, pruned_events });
scalar!(Ticket = Bytes, |ticket| ticket.to_bytes().into(), |bytes| Ticket::from_bytes(&bytes));

/// On the wire an unset threshold is the server's, so one that is off goes as 0.
impl Wire<api::CompactionPolicy> for CompactionPolicy {
    fn to_wire(&self) -> api::CompactionPolicy {
        let Self {
            compaction_interval,
            overlap_size,
            event_retention_size,
            token_threshold,
            max_summaries,
        } = self;
        let token_threshold = token_threshold.or(Some(0));
        fill! {
            api::CompactionPolicy {
                compaction_interval, overlap_size, event_retention_size, token_threshold, max_summaries
            }
        }
    }

    fn from_wire(wire: api::CompactionPolicy) -> Result<Self> {
        Ok(Self {
            compaction_interval: take!(wire.compaction_interval),
            overlap_size: take!(wire.overlap_size),
            event_retention_size: take!(wire.event_retention_size),
            token_threshold: wire.token_threshold.filter(|tokens| *tokens > 0),
            max_summaries: take!(wire.max_summaries),
        })
    }
}

required!(CompactionPolicy = api::CompactionPolicy);
