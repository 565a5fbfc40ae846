//! Each operation as a method of the API: its request's message, and its answer's.

use std::mem::take;

use prost::Message;

use super::api::erase_request::Subject;
use super::{Parted, Wire, api, field, with_defaults};
use crate::rules::compaction::history::LoggedSummary;
use crate::rules::compaction::plan::Plan;
use crate::rules::invocation::listing::InvocationQuery;
use crate::rules::log::conversation::{
    ChatCall, ChatFile, ChatMessage, Conversation, ConversationQuery,
};
use crate::rules::log::read::Read;
use crate::rules::redaction::Redaction;
use crate::rules::session::listing::SessionQuery;
use crate::rules::session::target::Target;
use crate::service::lifecycle::{Expiry, Publication};
use crate::service::{App, Operation, Unpublished, Visible, WholeStore, operations as op};
use crate::types::append::Append;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::json::Json;
use crate::types::lease::Claim;
use crate::types::session::Edit;

pub(crate) trait Remote: Operation + Sized + 'static {
    type Request: Message + Default + Clone + 'static;
    type Response: Parted;

    fn to_request(&self, subject: &Self::Subject) -> Self::Request;

    /// The apps that a request touches. It is read before the rest is checked, so that a caller
    /// without the right token learns nothing else.
    fn reach(request: &Self::Request) -> Reach;

    fn from_request(request: Self::Request) -> Result<(Self::Subject, Self)>;
}

/// What a caller's token must be for.
pub(crate) enum Reach {
    User {
        app: String,
        user: String,
    },
    /// The operation says whether it keeps to [one user](Operation::user).
    App(String),
    AllApps,
    Any,
}

impl Reach {
    fn of(session: &Option<api::SessionRef>) -> Self {
        let api::SessionRef { app, user, .. } = session.clone().unwrap_or_default();
        Self::User { app, user }
    }
}

/// Implements [`Remote`]: `remote!(Operation: Request[subject] => Response, or defaults)`.
///
/// `subject` is the request's field that names a session or an app, or else `WholeStore` or
/// `Visible`. `defaults` has the values of the fields that are left unset.
macro_rules! remote {
    ($type:ty: $request:ty [$subject:ident] => $response:ty $(, or $defaults:expr)?) => {
        #[allow(unused_variables, unused_mut, reason = "not every one has a field and defaults")]
        impl Remote for $type {
            type Request = $request;
            type Response = $response;

            fn to_request(&self, subject: &Self::Subject) -> $request {
                let mut request: $request = self.to_wire();
                subject!(put subject in request.$subject);
                request
            }

            fn reach(request: &$request) -> Reach {
                subject!(reach of request.$subject)
            }

            fn from_request(mut request: $request) -> Result<(Self::Subject, Self)> {
                let subject = subject!(take request.$subject);
                $(request = with_defaults(&request, $defaults.to_wire())?;)?
                Ok((subject, Self::from_wire(request)?))
            }
        }
    };
}

/// What differs in `remote!` from one kind of subject to the next.
macro_rules! subject {
    (reach of $request:ident.session) => {
        Reach::of(&$request.session)
    };
    (reach of $request:ident.app) => {
        Reach::App($request.app.clone())
    };
    (reach of $request:ident.WholeStore) => {
        Reach::AllApps
    };
    (reach of $request:ident.Visible) => {
        Reach::Any
    };
    (put $subject:ident in $request:ident.WholeStore) => {};
    (put $subject:ident in $request:ident.Visible) => {};
    (put $subject:ident in $request:ident.$field:ident) => {
        $request.$field = $subject.to_wire()
    };
    (take $request:ident.WholeStore) => {
        WholeStore
    };
    (take $request:ident.Visible) => {
        Visible
    };
    (take $request:ident.$field:ident) => {
        field(stringify!($field), take(&mut $request.$field))?
    };
}

impl Wire<api::CreateSessionRequest> for op::CreateSession {
    fn to_wire(&self) -> api::CreateSessionRequest {
        api::CreateSessionRequest { nonce: self.nonce, ..self.new.to_wire() }
    }

    fn from_wire(wire: api::CreateSessionRequest) -> Result<Self> {
        Ok(Self { nonce: wire.nonce, new: Wire::from_wire(wire)? })
    }
}
remote!(op::CreateSession: api::CreateSessionRequest[session] => api::SessionInfo);

message!(op::GetSession = api::SessionRequest {});
remote!(op::GetSession: api::SessionRequest[session] => api::SessionInfo);

only_field!(Edit = api::EditSessionRequest { edit });
remote!(Edit: api::EditSessionRequest[session] => api::SessionInfo);

remote! {
    SessionQuery: api::ListSessionsRequest[Visible] => api::ListSessionsResponse, or Self::default()
}

message!(op::GetRoster = api::GetRosterRequest { user });
remote!(op::GetRoster: api::GetRosterRequest[app] => api::Roster);

message!(op::DeleteSession = api::SessionRequest {});
only_field!(bool = api::DeleteResponse { existed });
remote!(op::DeleteSession: api::SessionRequest[session] => api::DeleteResponse);

message!(op::Fork = api::ForkRequest { id, before, nonce });
remote!(op::Fork: api::ForkRequest[session] => api::SessionInfo);

/// The only request that may be about a session or a draft, and so says which.
impl Remote for Append {
    type Request = api::AppendRequest;
    type Response = api::AppendResponse;

    fn to_request(&self, target: &Target) -> api::AppendRequest {
        api::AppendRequest { session: target.to_wire(), draft: target.draft, ..self.to_wire() }
    }

    fn reach(request: &api::AppendRequest) -> Reach {
        Reach::of(&request.session)
    }

    fn from_request(mut request: api::AppendRequest) -> Result<(Target, Self)> {
        let target = match (request.session.take(), request.draft) {
            (session, true) => field::<Unpublished, _>("session", session)?.0,
            (session, false) => field("session", session)?,
        };
        request.entries = super::log::with_messages_as_events(request.entries)?;
        Ok((target, Self::from_wire(request)?))
    }
}

remote!(Read: api::ReadRequest[session] => api::ReadResponse);

message!(ConversationQuery = api::GetConversationRequest { limit, before, after });
message!(Conversation = api::Conversation { messages, has_more });
message!(ChatMessage = api::ChatMessage { seq, role, author, timestamp, text, calls, files });
message!(ChatCall = api::ChatCall { id, tool, arguments, result });
message!(ChatFile = api::ChatFile { name, media_type, data });
remote!(ConversationQuery: api::GetConversationRequest[session] => api::Conversation, or Self::default());

message!(op::Subscribe = api::SubscribeRequest { from as from_seq });
remote!(op::Subscribe: api::SubscribeRequest[session] => api::SubscribeResponse);

message!(op::Rewind = api::RewindRequest { before, marker as marker_id });
remote!(op::Rewind: api::RewindRequest[session] => api::Position);

message!(op::GetState = api::GetStateRequest { at as at_seq });
remote!(op::GetState: api::GetStateRequest[session] => api::State);

message!(op::GetSharedState = api::GetSharedStateRequest { user });
remote!(op::GetSharedState: api::GetSharedStateRequest[app] => api::State);

message!(op::SeedSharedState = api::SeedSharedStateRequest { user, state });
only_field!(Vec<String> = api::SeedSharedStateResponse { skipped });
remote!(op::SeedSharedState: api::SeedSharedStateRequest[app] => api::SeedSharedStateResponse);

/// A request for a context or a prompt, which has the settings of a policy as fields of its own.
macro_rules! with_policy {
    ($type:ty = $wire:ty { $($field:ident as $name:ident),* }) => {
        impl Wire<$wire> for $type {
            fn to_wire(&self) -> $wire {
                let (Self { policy, $($field),* }, mut wire) = (self, <$wire>::default());
                let api::Policy { compaction, filter_keep, filter_waits, recall, max_prompt_tokens, .. } =
                    policy.to_wire();
                wire.max_prompt_tokens = max_prompt_tokens;
                (wire.policy, wire.filter_keep, wire.filter_waits, wire.recall) =
                    (compaction, filter_keep, filter_waits, recall);
                $(wire.$name = $field.to_wire();)*
                wire
            }

            fn from_wire(wire: $wire) -> Result<Self> {
                let (compaction, filter_keep, filter_waits, recall) =
                    (wire.policy, wire.filter_keep, wire.filter_waits, wire.recall);
                let max_prompt_tokens = wire.max_prompt_tokens;
                // No prompt depends on whether recall reaches other sessions.
                let policy = api::Policy {
                    compaction, filter_keep, filter_waits, recall, max_prompt_tokens, ..Default::default()
                };
                Ok(Self { policy: Wire::from_wire(policy)?, $($field: take!(wire.$name)),* })
            }
        }
    };
}

with_policy! {
    op::GetContext = api::GetContextRequest { at as at_seq, with_prompt as with_prompt, whole as whole }
}
remote!(op::GetContext: api::GetContextRequest[session] => api::Context);

with_policy! {
    op::GetPrompt = api::GetPromptRequest { for_invocation as for_invocation, whole as whole, path as path }
}
remote!(op::GetPrompt: api::GetPromptRequest[session] => api::Prompt);

message!(
    op::Prepare = api::PrepareRequest { invocation, shape, model, system, tools, refused, error }
);
message!(op::Prepared = api::PrepareResponse { messages, sent });
remote!(op::Prepare: api::PrepareRequest[session] => api::PrepareResponse);

message!(op::GetSent = api::GetSentRequest { seq });
remote!(op::GetSent: api::GetSentRequest[session] => api::GetSentResponse);

message!(op::GetWorkingSet = api::SessionRequest {});
remote!(op::GetWorkingSet: api::SessionRequest[session] => api::WorkingSet);

message!(op::GetLeanWorkingSet = api::SessionRequest {});
remote!(op::GetLeanWorkingSet: api::SessionRequest[session] => api::WorkingSet);

message!(op::ListSummaries = api::ListSummariesRequest { from as from_seq, to as to_seq, limit });
only_field!(Vec<LoggedSummary> = api::ListSummariesResponse { summaries });
remote! {
    op::ListSummaries: api::ListSummariesRequest[session] => api::ListSummariesResponse,
    or Self { from: Seq(0), to: Seq(u64::MAX), limit: 100 }
}

message!(op::PlanCompaction = api::PlanCompactionRequest { policy, with_text, path });
only_field!(Option<Plan> = api::PlanCompactionResponse { plan });
remote!(op::PlanCompaction: api::PlanCompactionRequest[session] => api::PlanCompactionResponse);

message! {
    op::ClaimCompaction = api::ClaimCompactionRequest { policy, with_text, nonce, urgent_only, path }
}
remote!(op::ClaimCompaction: api::ClaimCompactionRequest[session] => api::ClaimCompactionResponse);

message!(op::ReleaseCompaction = api::ReleaseCompactionRequest { ticket, reason as setback });
remote!(op::ReleaseCompaction: api::ReleaseCompactionRequest[session] => ());

message!(
    op::CommitCompaction = api::CommitCompactionRequest { ticket, text, branches, keep_history }
);
remote!(op::CommitCompaction: api::CommitCompactionRequest[session] => api::Compacted);

message!(op::Summarize = api::SummarizeRequest { plan, answers });
message!(op::NextPiece = api::SummarizeResponse { instructions, text });
remote!(op::Summarize: api::SummarizeRequest[session] => api::SummarizeResponse);

message!(op::CheckBudget = api::SessionRequest {});
only_field!(bool = api::CheckBudgetResponse { is_exceeded });
remote!(op::CheckBudget: api::SessionRequest[session] => api::CheckBudgetResponse);

message!(op::Prune = api::SessionRequest {});
only_field!(u64 = api::PruneResponse { pruned_events });
remote!(op::Prune: api::SessionRequest[session] => api::PruneResponse);

remote!(op::Find: api::SearchRequest[app] => api::SearchResponse);

message!(op::FindAll = api::SearchAllRequest { apps, asked as search });
remote!(op::FindAll: api::SearchAllRequest[Visible] => api::SearchResponse);

message!(op::PlanSearch = api::PlanSearchRequest { find as search, model });
remote!(op::PlanSearch: api::PlanSearchRequest[app] => api::SearchPlan);

message!(op::PlanEmbedding = api::PlanEmbeddingRequest { model, tidy });
remote!(op::PlanEmbedding: api::PlanEmbeddingRequest[session] => api::PlanEmbeddingResponse);

message!(op::CommitEmbedding = api::CommitEmbeddingRequest { model, ticket, values });
remote!(op::CommitEmbedding: api::CommitEmbeddingRequest[session] => ());

message!(op::Index = api::IndexRequest { anew, words_only });
remote!(op::Index: api::IndexRequest[session] => ());

message!(Redaction = api::RedactRequest { events, summaries, containing });
remote!(Redaction: api::RedactRequest[session] => api::Redacted);

message!(op::ListRecallTools = api::ListRecallToolsRequest { shape });
only_field!(Vec<Json> = api::ListRecallToolsResponse { declarations });
remote!(op::ListRecallTools: api::ListRecallToolsRequest[Visible] => api::ListRecallToolsResponse);

message!(op::Recall = api::RecallRequest { viewer, tool, arguments });
only_field!(Json = api::RecallResponse { answer });
remote!(op::Recall: api::RecallRequest[session] => api::RecallResponse);

message!(op::StartCall = api::StartCallRequest { lease, call, tool, arguments });
message!(op::Started = api::StartCallResponse { idempotency_key, result });
remote!(op::StartCall: api::StartCallRequest[session] => api::StartCallResponse);

message!(op::GetHistory = api::GetHistoryRequest { shape, newest });
remote!(op::GetHistory: api::GetHistoryRequest[session] => api::History);

remote! {
    InvocationQuery: api::ListInvocationsRequest[Visible] => api::ListInvocationsResponse,
    or Self::default()
}

message!(op::ReplayInvocation = api::InvocationRequest { invocation });
remote!(op::ReplayInvocation: api::InvocationRequest[session] => api::Replay);

message!(op::ListCheckpoints = api::ListCheckpointsRequest { invocation, after, page_size });
remote! {
    op::ListCheckpoints: api::ListCheckpointsRequest[session] => api::ListCheckpointsResponse,
    or Self { invocation: String::new(), after: None, page_size: 100 }
}

remote!(Claim: api::ResumeInvocationRequest[session] => api::Lease);

message!(op::AbandonInvocation = api::InvocationRequest { invocation });
remote!(op::AbandonInvocation: api::InvocationRequest[session] => ());

message!(op::RenewLease = api::LeaseRequest { lease });
remote!(op::RenewLease: api::LeaseRequest[session] => ());

message!(op::ReleaseLease = api::LeaseRequest { lease });
remote!(op::ReleaseLease: api::LeaseRequest[session] => ());

scalar!(op::CreateDraft = api::CreateSessionRequest, |draft| draft.0.to_wire(), |wire| {
    Wire::from_wire(wire).map(op::CreateDraft)
});
remote!(op::CreateDraft: api::CreateSessionRequest[session] => api::SessionInfo);

message!(op::LoadDraft = api::LoadDraftRequest { rows });
remote!(op::LoadDraft: api::LoadDraftRequest[session] => ());

remote!(Publication: api::PublishDraftRequest[session] => api::SessionInfo);

message!(op::DiscardDraft = api::SessionRequest {});
remote!(op::DiscardDraft: api::SessionRequest[session] => api::DeleteResponse);

/// A request must say outright that it means the whole user.
impl Wire<api::EraseRequest> for op::Erase {
    fn to_wire(&self) -> api::EraseRequest {
        let subject = self.session.clone().map_or(Subject::WholeUser(true), Subject::Session);
        api::EraseRequest { user: self.user.clone(), subject: Some(subject), app: String::new() }
    }

    fn from_wire(wire: api::EraseRequest) -> Result<Self> {
        let session = match wire.subject {
            Some(Subject::Session(id)) => Some(id),
            Some(Subject::WholeUser(true)) => None,
            _ => return Err(Error::invalid("name a session, or set whole_user")),
        };
        Ok(Self { user: wire.user, session })
    }
}
only_field!(u64 = api::EraseResponse { sessions });
remote!(op::Erase: api::EraseRequest[app] => api::EraseResponse);

remote!(Expiry: api::ExpireRequest[WholeStore] => api::Expired);

message!(op::GetStats = api::GetStatsRequest { largest });
remote!(op::GetStats: api::GetStatsRequest[WholeStore] => api::Stats);

message!(op::Verify = () {});
remote!(op::Verify: ()[WholeStore] => api::VerifyResponse);

message!(op::Dump = () {});
remote!(op::Dump: ()[WholeStore] => api::DumpResponse);

message!(op::Export = api::ExportRequest { user, session });
remote!(op::Export: api::ExportRequest[app] => api::DumpResponse);

message!(op::Vacuum = () {});
remote!(op::Vacuum: ()[WholeStore] => ());

message!(op::CheckHealth = () {});
remote!(op::CheckHealth: ()[Visible] => ());

message!(op::GetServerInfo = () {});
remote!(op::GetServerInfo: ()[Visible] => api::ServerInfo);

scalar!(App = String, |app| app.0.clone(), |app| Ok(App(app)));
scalar!(Unpublished = Option<api::SessionRef>, |draft| draft.0.to_wire(), |wire| {
    let target = Target::from_wire(wire)?;
    let incarnation = target.incarnation.ok_or_else(|| Error::invalid("a draft is named with its incarnation"))?;
    Ok(Unpublished(Target::draft(&target.key, incarnation.0)))
});
