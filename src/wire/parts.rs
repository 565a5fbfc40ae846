//! Answers of any size, cut into parts that protobuf's own merge puts together again.

use prost::Message;

use super::api;
use crate::types::limits::PAGE_MAX_BYTES;

/// An answer. One whose size is bounded comes whole, which is what the defaults do.
pub(crate) trait Parted: Message + Default + 'static {
    /// No part is larger than a page, unless it holds a single item.
    fn split(self) -> Vec<Self> {
        vec![self]
    }

    /// Adds a part that is not the first.
    fn join(&mut self, _: Self) {}
}

/// The fields named are those that can grow. All others go in the first part.
macro_rules! parted {
    ($message:ty { $($field:ident),* }) => {
        impl Parted for $message {
            fn split(mut self) -> Vec<Self> {
                if self.encoded_len() <= PAGE_MAX_BYTES {
                    return vec![self];
                }
                let mut items = Vec::new();
                $(for item in std::mem::take(&mut self.$field) {
                    let mut alone = Self::default();
                    alone.$field.extend([item]);
                    items.push(alone);
                })*
                pack(self, items)
            }

            fn join(&mut self, part: Self) {
                $(self.$field.extend(part.$field);)*
            }
        }
    };
}

parted!(api::Context { summaries, events, prompt });
parted!(api::GetSentResponse { messages });
parted!(api::PrepareResponse { messages });
parted!(api::History { messages });
parted!(api::ListSummariesResponse { summaries });
parted!(api::Prompt { items });
parted!(api::Roster { sessions, states });
parted!(api::SearchResponse { hits });
parted!(api::WorkingSet { state, summaries, pinned, events, covered_invocations });
parted!(api::Replay { agents, finished_agents, events, completed_calls, pending_calls });
parted!(api::Expired { sessions, abandoned, damaged });

impl Parted for () {}
impl Parted for api::AppendResponse {}
impl Parted for api::CheckBudgetResponse {}
impl Parted for api::SummarizeResponse {}
impl Parted for api::ClaimCompactionResponse {}
impl Parted for api::Compacted {}
impl Parted for api::Conversation {}
impl Parted for api::DeleteResponse {}
impl Parted for api::DumpResponse {}
impl Parted for api::EraseResponse {}
impl Parted for api::Lease {}
impl Parted for api::ListCheckpointsResponse {}
impl Parted for api::ListInvocationsResponse {}
impl Parted for api::ListRecallToolsResponse {}
impl Parted for api::ListSessionsResponse {}
impl Parted for api::PlanCompactionResponse {}
impl Parted for api::PlanEmbeddingResponse {}
impl Parted for api::Position {}
impl Parted for api::PruneResponse {}
impl Parted for api::ReadResponse {}
impl Parted for api::RecallResponse {}
impl Parted for api::Redacted {}
impl Parted for api::SearchPlan {}
impl Parted for api::SeedSharedStateResponse {}
impl Parted for api::ServerInfo {}
impl Parted for api::SessionInfo {}
impl Parted for api::StartCallResponse {}
impl Parted for api::State {}
impl Parted for api::Stats {}
impl Parted for api::SubscribeResponse {}
impl Parted for api::VerifyResponse {}

fn pack<M: Parted>(mut part: M, items: Vec<M>) -> Vec<M> {
    let (mut parts, mut bytes) = (Vec::new(), part.encoded_len());
    for item in items {
        let size = item.encoded_len();
        if bytes > 0 && bytes + size > PAGE_MAX_BYTES {
            parts.push(std::mem::take(&mut part));
            bytes = 0;
        }
        bytes += size;
        part.join(item);
    }
    parts.push(part);
    parts
}
