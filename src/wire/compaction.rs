//! Contexts, summaries and plans.

use bytes::Bytes;

use super::Wire;
use super::api::{self, prompt_item};
use crate::rules::compaction::attempts::{Claimed, Setback};
use crate::rules::compaction::commit::Compacted;
use crate::rules::compaction::history::LoggedSummary;
use crate::rules::compaction::plan::Plan;
use crate::rules::compaction::summary::Summary;
use crate::rules::compaction::ticket::Ticket;
use crate::rules::context::order::PromptItem;
use crate::rules::context::prompt::{Context, Prompt};
use crate::rules::context::working_set::WorkingSet;
use crate::types::error::Result;
use crate::types::meter::Usage;
use crate::types::policy::CompactionPolicy;

/// The server unseals each summary before it sends it.
impl Wire<api::Summary> for Summary {
    fn to_wire(&self) -> api::Summary {
        let Self { first_seq, last_seq, text, branches, overlap, state, created_at, sealed: _ } =
            self;
        fill!(api::Summary { first_seq, last_seq, text, branches, overlap, state, created_at })
    }

    fn from_wire(wire: api::Summary) -> Result<Self> {
        Ok(Self {
            first_seq: take!(wire.first_seq),
            last_seq: take!(wire.last_seq),
            text: wire.text,
            branches: wire.branches,
            overlap: take!(wire.overlap),
            state: take!(wire.state),
            created_at: take!(wire.created_at),
            sealed: Vec::new(),
        })
    }
}

required!(Summary = api::Summary);
message!(LoggedSummary = api::LoggedSummary { summary, window_from, committed_after, absorbed });

variants! {
    PromptItem = prompt_item::Kind { Summary { text }, Bridge { text }, Event { event }, NoResult { call, text } }
}
scalar!(PromptItem = api::PromptItem, |item| api::PromptItem { kind: item.to_wire() }, |wire| Ok(
    take!(wire.kind)
));
message!(Prompt = api::Prompt { session, items, usage, bridges });
message!(Usage = api::Usage { tokens, estimated, model, window, percent });
message!(Context = api::Context { session, summaries, bridge, events, left_out, prompt, usage });
message! {
    WorkingSet = api::WorkingSet { session, state, summaries, pinned, events, covered_invocations }
}

message!(Plan = api::Plan { first_seq, last_seq, absorbs, overlap, events, text, ticket });
message!(Claimed = api::ClaimCompactionResponse { plan, is_deferred as deferred });
enumeration!(Setback = api::Setback { Dropped, Failed, RollUpRefused });
message!(Compacted = api::Compacted { first_seq, last_seq, absorbed_summaries, pruned_events });
scalar!(Ticket = Bytes, |ticket| ticket.to_bytes().into(), |bytes| Ticket::from_bytes(&bytes));

/// On the wire an unset bound is the server's, so one that is off goes as 0.
impl Wire<api::CompactionPolicy> for CompactionPolicy {
    fn to_wire(&self) -> api::CompactionPolicy {
        let Self {
            compaction_interval,
            overlap_size,
            event_retention_size,
            token_threshold,
            max_summaries,
            window_tokens,
        } = self;
        let (token_threshold, window_tokens) =
            (token_threshold.or(Some(0)), window_tokens.or(Some(0)));
        fill! {
            api::CompactionPolicy {
                compaction_interval, overlap_size, event_retention_size, token_threshold,
                max_summaries, window_tokens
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
            window_tokens: wire.window_tokens.filter(|tokens| *tokens > 0),
        })
    }
}

required!(CompactionPolicy = api::CompactionPolicy);
