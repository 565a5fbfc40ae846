//! Contexts, summaries and plans.

use bytes::Bytes;

use super::Wire;
use super::api::{self, prompt_item};
use crate::format::record;
use crate::rules::compaction::attempts::{Claimed, ReleaseReason};
use crate::rules::compaction::commit::Compacted;
use crate::rules::compaction::history::LoggedSummary;
use crate::rules::compaction::plan::Plan;
use crate::rules::compaction::summary::Summary;
use crate::rules::compaction::ticket::Ticket;
use crate::rules::context::prompt::{Context, Prompt};
use crate::rules::context::working_set::WorkingSet;
use crate::rules::request::Sent;
use crate::types::error::Result;
use crate::types::meter::Usage;
use crate::types::policy::Overrides;
use crate::types::prompt::PromptItem;

message! {
    Summary = api::Summary {
        first_seq, last_seq, text, branches, overlap, state, created_at, first_timestamp, last_timestamp
    }
}
message!(LoggedSummary = api::LoggedSummary { summary, window_from, committed_after, absorbed });

variants! {
    PromptItem = prompt_item::Kind { Summary { text }, Bridge { text }, Event { event }, NoResult { call, text } }
}
scalar!(PromptItem = api::PromptItem, |item| api::PromptItem { kind: item.to_wire() }, |wire| Ok(
    take!(wire.kind)
));
message!(Prompt = api::Prompt { session, items, usage, bridges, summary_ends });

impl Wire<api::GetSentResponse> for Option<Sent> {
    fn to_wire(&self) -> api::GetSentResponse {
        let Some(Sent { system, tools, messages, shortened }) = self else {
            return Default::default();
        };
        api::GetSentResponse {
            is_recorded: true,
            ..fill!(api::GetSentResponse { system, tools, messages, shortened })
        }
    }

    fn from_wire(wire: api::GetSentResponse) -> Result<Self> {
        let (system, tools) = (take!(wire.system), take!(wire.tools));
        let (messages, shortened) = (take!(wire.messages), take!(wire.shortened));
        Ok(wire.is_recorded.then_some(Sent { system, tools, messages, shortened }))
    }
}

message!(Usage = api::Usage { tokens, estimated, model, window, percent });
message!(Context = api::Context { session, summaries, bridge, events, left_out, prompt, usage });
message! {
    WorkingSet = api::WorkingSet { session, state, summaries, pinned, events, covered_invocations }
}

message!(Plan = api::Plan { first_seq, last_seq, absorbs, overlap, events, text, ticket });
message!(Claimed = api::ClaimCompactionResponse { plan, is_deferred as deferred, follows_unfinished });
enumeration!(ReleaseReason = api::Setback { Dropped, Failed, RollUpRefused });
message!(Compacted = api::Compacted { first_seq, last_seq, absorbed_summaries, pruned_events });
scalar!(Ticket = Bytes, |ticket| ticket.to_bytes().into(), |bytes| Ticket::from_bytes(&bytes));

impl Wire<api::Policy> for Overrides {
    fn to_wire(&self) -> api::Policy {
        let record::Policy {
            compaction_interval,
            overlap_size,
            event_retention_size,
            token_threshold,
            max_summaries,
            window_tokens,
            filter_keep,
            filter_waits,
            recall,
            recall_across_sessions,
            max_prompt_tokens,
        } = (*self).into();
        let compaction = Some(api::CompactionPolicy {
            compaction_interval,
            overlap_size,
            event_retention_size,
            token_threshold,
            max_summaries,
            window_tokens,
        });
        api::Policy {
            compaction,
            filter_keep,
            filter_waits,
            recall,
            recall_across_sessions,
            max_prompt_tokens,
        }
    }

    fn from_wire(wire: api::Policy) -> Result<Self> {
        let compaction = wire.compaction.unwrap_or_default();
        Ok(Self::from(record::Policy {
            compaction_interval: compaction.compaction_interval,
            overlap_size: compaction.overlap_size,
            event_retention_size: compaction.event_retention_size,
            token_threshold: compaction.token_threshold,
            max_summaries: compaction.max_summaries,
            window_tokens: compaction.window_tokens,
            filter_keep: wire.filter_keep,
            filter_waits: wire.filter_waits,
            recall: wire.recall,
            recall_across_sessions: wire.recall_across_sessions,
            max_prompt_tokens: wire.max_prompt_tokens,
        }))
    }
}

// A request for a plan names only the settings of compaction.
scalar!(
    Overrides = Option<api::CompactionPolicy>,
    |overrides| Wire::<api::Policy>::to_wire(overrides).compaction,
    |compaction| Wire::from_wire(api::Policy { compaction, ..api::Policy::default() })
);
