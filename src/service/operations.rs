//! The table of operations: each one's request, what it is about, its answer and its terms.
//!
//! A request is documented where `Store` or `Session` makes it. Where a public type says all of a
//! request, that type is the request.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::feed::Feed;
use super::lifecycle::{Expired, Expiry, Publication, Stats};
use super::report::{ServerInfo, Verification};
use super::{Access, App, Load, Operation, Terms, Unpublished, Visible, WholeStore};
use crate::dialect::message::{History, Message};
use crate::dialect::shape::Shape;
use crate::format::Row;
use crate::rules::compaction::attempts::{Claimed, ReleaseReason};
use crate::rules::compaction::commit::Compacted;
use crate::rules::compaction::history::LoggedSummary;
use crate::rules::compaction::plan::Plan;
use crate::rules::compaction::ticket::Ticket;
use crate::rules::context::prompt::{Context, Prompt};
use crate::rules::context::working_set::WorkingSet;
use crate::rules::invocation::listing::{InvocationPage, InvocationQuery};
use crate::rules::invocation::replay::Replay;
use crate::rules::invocation::trail::CheckpointPage;
use crate::rules::log::conversation::{Conversation, ConversationQuery};
use crate::rules::log::read::{Page, Read};
use crate::rules::log::selection::Viewer;
use crate::rules::path::Path;
use crate::rules::recall::hit::Hit;
use crate::rules::recall::request::Asked;
use crate::rules::recall::scope::{Others, Scope};
use crate::rules::recall::vectors::embedding::{EmbeddingPlan, EmbeddingTicket};
use crate::rules::redaction::{Redacted, Redaction};
use crate::rules::request::Sent;
use crate::rules::session::listing::{Cursor, SessionPage, SessionQuery};
use crate::rules::session::target::Target;
use crate::rules::session::with_state::SessionsWithState;
use crate::types::append::{Append, Appended, Position};
use crate::types::clock::IdSource;
use crate::types::error::Result;
use crate::types::event::{Point, Seq};
use crate::types::json::Json;
use crate::types::lease::{Claim, Lease};
use crate::types::limits;
use crate::types::policy::Overrides;
use crate::types::session::{Edit, Incarnation, NewSession, SessionInfo};
use crate::types::state::{State, StateDelta};

// Sessions.

pub(crate) struct CreateSession {
    pub new: NewSession,
    /// Random. It becomes the incarnation, by which a repeat is recognized.
    pub nonce: u64,
}

impl Operation for CreateSession {
    type Subject = Target;
    type Answer = SessionInfo;
    const TERMS: Terms = Terms::write("CreateSession").load(Load::Payload);
}

pub(crate) struct GetSession;

impl Operation for GetSession {
    type Subject = Target;
    type Answer = SessionInfo;
    const TERMS: Terms = Terms::read("GetSession");
}

impl Operation for Edit {
    type Subject = Target;
    type Answer = SessionInfo;
    const TERMS: Terms = Terms::write("EditSession");
}

impl Operation for SessionQuery {
    type Subject = Visible;
    type Answer = SessionPage;
    const TERMS: Terms = Terms::read("ListSessions");
}

pub(crate) struct GetRoster {
    pub user: Option<String>,
}

impl Operation for GetRoster {
    type Subject = App;
    type Answer = SessionsWithState;
    const TERMS: Terms = Terms::read("GetRoster");

    fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }
}

/// Answers whether it existed.
pub(crate) struct DeleteSession;

impl Operation for DeleteSession {
    type Subject = Target;
    type Answer = bool;
    const TERMS: Terms = Terms::write("DeleteSession");
}

pub(crate) struct Fork {
    /// The new session's id.
    pub id: String,
    pub before: Option<Point>,
    /// Random. The new session keeps it, so that a repeat is recognized.
    pub nonce: u64,
}

impl Operation for Fork {
    type Subject = Target;
    type Answer = SessionInfo;
    const TERMS: Terms = Terms::write("Fork");
}

// The log and the state.

impl Operation for Append {
    type Subject = Target;
    type Answer = Appended;
    const TERMS: Terms = Terms::write("Append").load(Load::Payload);

    fn check(&self) -> Result<()> {
        Append::check(self)
    }

    fn identify(&mut self, ids: &(dyn IdSource + 'static)) {
        self.give_ids(ids);
    }
}

impl Operation for Read {
    type Subject = Target;
    type Answer = Page;
    const TERMS: Terms = Terms::read("Read");

    fn check(&self) -> Result<()> {
        Read::check(self)
    }
}

impl Operation for ConversationQuery {
    type Subject = Target;
    type Answer = Conversation;
    const TERMS: Terms = Terms::read("GetConversation");
}

pub(crate) struct Subscribe {
    pub from: Option<Seq>,
}

impl Operation for Subscribe {
    type Subject = Target;
    type Answer = Box<dyn Feed>;
    const TERMS: Terms = Terms::read("Subscribe").load(Load::Subscription);
}

pub(crate) struct Rewind {
    pub before: Point,
    /// The id of the event that records the rewind.
    pub marker: String,
}

impl Operation for Rewind {
    type Subject = Target;
    type Answer = Position;
    const TERMS: Terms = Terms::write("Rewind");
}

pub(crate) struct GetState {
    /// With a position, only the session's own keys as they were then.
    pub at: Option<Seq>,
}

impl Operation for GetState {
    type Subject = Target;
    type Answer = State;
    const TERMS: Terms = Terms::read("GetState");
}

pub(crate) struct GetSharedState {
    pub user: Option<String>,
}

impl Operation for GetSharedState {
    type Subject = App;
    type Answer = State;
    const TERMS: Terms = Terms::read("GetSharedState");

    fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }
}

/// Answers with the keys that were left as they are, because they hold another value.
pub(crate) struct SeedSharedState {
    pub user: String,
    pub state: StateDelta,
}

impl Operation for SeedSharedState {
    type Subject = App;
    type Answer = Vec<String>;
    const TERMS: Terms = Terms::write("SeedSharedState").load(Load::Payload);

    fn user(&self) -> Option<&str> {
        Some(&self.user)
    }
}

// Context and compaction.

/// The answer's usage has no window, since each caller has its own meter.
pub(crate) struct GetContext {
    pub policy: Overrides,
    /// As it stood right after this position.
    pub at: Option<Seq>,
    /// The prompt repeats the events, so a server sends it only if asked.
    pub with_prompt: bool,
    /// As in [`GetPrompt`].
    pub whole: bool,
}

impl Operation for GetContext {
    type Subject = Target;
    type Answer = Context;
    const TERMS: Terms = Terms::read("GetContext");
}

pub(crate) struct GetPrompt {
    pub policy: Overrides,
    /// Asks for the prompt of an agent that runs this invocation. An empty id is no invocation's.
    pub for_invocation: Option<String>,
    /// Whether to shorten nothing. The engine never does, since each caller has its own meter.
    pub whole: bool,
    pub path: Option<Path>,
}

impl Operation for GetPrompt {
    type Subject = Target;
    type Answer = Prompt;
    const TERMS: Terms = Terms::read("GetPrompt");
}

#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct Prepare {
    pub invocation: String,
    pub shape: Shape,
    pub model: String,
    pub system: Option<Json>,
    pub tools: Option<Json>,
    /// The record of a request that was refused as too long, if this one is to replace that.
    pub refused: Bytes,
    /// What the provider said of that request, if the caller cannot tell whether it was too long.
    pub error: Option<String>,
}

#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct Prepared {
    pub messages: Vec<Message>,
    /// For the append of the response.
    pub sent: Bytes,
}

impl Operation for Prepare {
    type Subject = Target;
    type Answer = Prepared;
    const TERMS: Terms = Terms::read("Prepare").load(Load::Payload);
}

pub(crate) struct GetSent {
    pub seq: Seq,
}

impl Operation for GetSent {
    type Subject = Target;
    type Answer = Option<Sent>;
    const TERMS: Terms = Terms::read("GetSent");
}

pub(crate) struct GetLeanWorkingSet;

impl Operation for GetLeanWorkingSet {
    type Subject = Target;
    type Answer = WorkingSet;
    const TERMS: Terms = Terms::read("GetLeanWorkingSet");
}

pub(crate) struct GetWorkingSet;

impl Operation for GetWorkingSet {
    type Subject = Target;
    type Answer = WorkingSet;
    const TERMS: Terms = Terms::read("GetWorkingSet");
}

#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only the inspector asks"))]
pub(crate) struct ListSummaries {
    pub from: Seq,
    pub to: Seq,
    pub limit: usize,
}

impl Operation for ListSummaries {
    type Subject = Target;
    type Answer = Vec<LoggedSummary>;
    const TERMS: Terms = Terms::read("ListSummaries");
}

/// The engine leaves the plan's text empty.
pub(crate) struct PlanCompaction {
    pub policy: Overrides,
    /// Whether a server is to send the plan's text, which our own client renders for itself.
    #[cfg_attr(not(feature = "server"), allow(dead_code, reason = "only a server reads it"))]
    pub with_text: bool,
    pub path: Option<Path>,
}

impl Operation for PlanCompaction {
    type Subject = Target;
    type Answer = Option<Plan>;
    const TERMS: Terms = Terms::read("PlanCompaction");

    fn check(&self) -> Result<()> {
        self.policy.check()
    }
}

pub(crate) struct ClaimCompaction {
    pub policy: Overrides,
    /// Random. It names the plan, so that a repeat finds the claim its own.
    pub nonce: u64,
    #[cfg_attr(not(feature = "server"), allow(dead_code, reason = "only a server reads it"))]
    pub with_text: bool,
    /// Whether only the size of the next prompt can make it due.
    pub urgent_only: bool,
    pub path: Option<Path>,
}

impl Operation for ClaimCompaction {
    type Subject = Target;
    type Answer = Claimed;
    const TERMS: Terms = Terms::write("ClaimCompaction");

    fn check(&self) -> Result<()> {
        self.policy.check()
    }
}

pub(crate) struct ReleaseCompaction {
    pub ticket: Ticket,
    pub reason: ReleaseReason,
}

impl Operation for ReleaseCompaction {
    type Subject = Target;
    type Answer = ();
    const TERMS: Terms = Terms::write("ReleaseCompaction");
}

pub(crate) struct CommitCompaction {
    pub ticket: Ticket,
    pub text: String,
    pub branches: BTreeMap<String, String>,
    /// What a session that has stored no choice is to do. Left out, it keeps its history.
    pub keep_history: Option<bool>,
}

impl Operation for CommitCompaction {
    type Subject = Target;
    type Answer = Compacted;
    const TERMS: Terms = Terms::write("CommitCompaction").load(Load::Payload);
}

/// Takes a model's answers to the pieces of a claimed plan, and commits once it has them all.
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct Summarize {
    pub plan: Plan,
    pub answers: Vec<String>,
}

/// What to ask the model next.
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct NextPiece {
    pub instructions: String,
    pub text: Option<String>,
}

impl Operation for Summarize {
    type Subject = Target;
    type Answer = NextPiece;
    const TERMS: Terms = Terms::write("Summarize").load(Load::Payload);
}

/// Answers whether the whole conversation has more tokens than a prompt may.
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct CheckBudget;

impl Operation for CheckBudget {
    type Subject = Target;
    type Answer = bool;
    const TERMS: Terms = Terms::read("CheckBudget");
}

/// Answers with the number of events removed.
pub(crate) struct Prune;

impl Operation for Prune {
    type Subject = Target;
    type Answer = u64;
    const TERMS: Terms = Terms::write("Prune");
}

// Recall.

#[derive(Clone)]
pub(crate) struct Find {
    pub user: String,
    /// Without one, all of the user's sessions are searched.
    pub session: Option<String>,
    pub incarnation: Option<Incarnation>,
    /// Set for an agent, from which the user's other sessions may be hidden.
    pub others: Option<Others>,
    pub path: Option<Path>,
    pub asked: Asked,
}

impl Find {
    pub fn scope(&self, app: &str) -> Scope {
        let Some(id) = &self.session else {
            return Scope::User {
                app: app.to_owned(),
                user: self.user.clone(),
                others: self.others.clone(),
            };
        };
        let own = Target::published(&(app, &self.user, id).into(), self.incarnation.map(|it| it.0));
        match &self.others {
            Some(others) => Scope::Around(own, self.path.clone(), others.clone()),
            None => Scope::Session(own, self.path.clone()),
        }
    }
}

impl Operation for Find {
    type Subject = App;
    type Answer = Vec<Hit>;
    const TERMS: Terms = Terms::read("Search");

    fn user(&self) -> Option<&str> {
        Some(&self.user)
    }

    fn check(&self) -> Result<()> {
        self.asked.check()
    }
}

pub(crate) struct FindAll {
    /// Without any, the whole store.
    pub apps: BTreeSet<String>,
    pub asked: Asked,
}

impl Operation for FindAll {
    type Subject = Visible;
    type Answer = Vec<Hit>;
    const TERMS: Terms = Terms::read("SearchAll").load(Load::Scan);

    fn check(&self) -> Result<()> {
        self.asked.check()
    }
}

pub(crate) struct PlanSearch {
    pub find: Find,
    pub model: String,
}

pub(crate) struct SearchPlan {
    /// What to embed, if a vector would help.
    pub text: Option<String>,
    /// The ids of some searched sessions that the model has not caught up with.
    pub unembedded: Vec<String>,
}

impl Operation for PlanSearch {
    type Subject = App;
    type Answer = SearchPlan;
    const TERMS: Terms = Terms::read("PlanSearch");

    fn user(&self) -> Option<&str> {
        self.find.user()
    }

    fn check(&self) -> Result<()> {
        self.find.check()
    }
}

/// It counts as a write, so that nobody pays for vectors which they may not store.
pub(crate) struct PlanEmbedding {
    pub model: String,
    /// Whether to drop the vectors that are damaged first, and those of other models.
    pub tidy: bool,
}

impl Operation for PlanEmbedding {
    type Subject = Target;
    type Answer = Option<EmbeddingPlan>;
    const TERMS: Terms = Terms::write("PlanEmbedding");
}

pub(crate) struct CommitEmbedding {
    pub model: String,
    pub ticket: EmbeddingTicket,
    /// The vectors, one after another.
    pub values: Vec<f32>,
}

impl Operation for CommitEmbedding {
    type Subject = Target;
    type Answer = ();
    const TERMS: Terms = Terms::write("CommitEmbedding").load(Load::Payload);

    fn check(&self) -> Result<()> {
        limits::check_name("a model's name", &self.model)
    }
}

pub(crate) struct Index {
    /// Whether to drop the index first, and then leave nothing out of it.
    pub anew: bool,
    /// Whether the caller has an embedder of its own, so that a server's is not wanted.
    #[cfg_attr(not(feature = "server"), allow(dead_code, reason = "only a server reads it"))]
    pub words_only: bool,
}

impl Operation for Index {
    type Subject = Target;
    type Answer = ();
    const TERMS: Terms = Terms::write("Index");
}

impl Operation for Redaction {
    type Subject = Target;
    type Answer = Redacted;
    const TERMS: Terms = Terms::write("Redact");

    fn check(&self) -> Result<()> {
        Redaction::check(self)
    }
}

// What a server does for an agent in another language. Our own client does these itself.

#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct ListRecallTools {
    pub shape: Shape,
}

impl Operation for ListRecallTools {
    type Subject = Visible;
    type Answer = Vec<Json>;
    const TERMS: Terms = Terms::read("ListRecallTools");
}

#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct Recall {
    pub viewer: Option<Viewer>,
    pub tool: String,
    pub arguments: String,
}

impl Operation for Recall {
    type Subject = Target;
    type Answer = Json;
    const TERMS: Terms = Terms::read("Recall");
}

#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct GetHistory {
    pub shape: Shape,
    pub newest: Option<usize>,
}

impl Operation for GetHistory {
    type Subject = Target;
    type Answer = History;
    const TERMS: Terms = Terms::read("GetHistory");
}

#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct StartCall {
    pub lease: Lease,
    pub call: String,
    pub tool: String,
    pub arguments: Json,
}

/// A call has one of the two.
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct Started {
    pub idempotency_key: Option<String>,
    pub result: Option<Json>,
}

impl Operation for StartCall {
    type Subject = Target;
    type Answer = Started;
    const TERMS: Terms = Terms::write("StartCall").load(Load::Payload);
}

// Invocations.

impl Operation for InvocationQuery {
    type Subject = Visible;
    type Answer = InvocationPage;
    const TERMS: Terms = Terms::read("ListInvocations");
}

pub(crate) struct ReplayInvocation {
    pub invocation: String,
}

impl Operation for ReplayInvocation {
    type Subject = Target;
    type Answer = Replay;
    const TERMS: Terms = Terms::read("ReplayInvocation");
}

#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only the inspector asks"))]
pub(crate) struct ListCheckpoints {
    pub invocation: String,
    pub after: Option<Cursor>,
    pub page_size: usize,
}

impl Operation for ListCheckpoints {
    type Subject = Target;
    type Answer = CheckpointPage;
    const TERMS: Terms = Terms::read("ListCheckpoints");
}

impl Operation for Claim {
    type Subject = Target;
    type Answer = Lease;
    const TERMS: Terms = Terms::write("ResumeInvocation");
}

pub(crate) struct AbandonInvocation {
    pub invocation: String,
}

impl Operation for AbandonInvocation {
    type Subject = Target;
    type Answer = ();
    const TERMS: Terms = Terms::write("AbandonInvocation");
}

pub(crate) struct RenewLease {
    pub lease: Lease,
}

impl Operation for RenewLease {
    type Subject = Target;
    type Answer = ();
    const TERMS: Terms = Terms::write("RenewLease");
}

pub(crate) struct ReleaseLease {
    pub lease: Lease,
}

impl Operation for ReleaseLease {
    type Subject = Target;
    type Answer = ();
    const TERMS: Terms = Terms::write("ReleaseLease");
}

// Drafts.

pub(crate) struct CreateDraft(pub CreateSession);

impl Operation for CreateDraft {
    type Subject = Target;
    type Answer = SessionInfo;
    const TERMS: Terms = Terms::write("CreateDraft").load(Load::Payload);
}

/// Records that [`Export`] gave, under their own session's keys.
pub(crate) struct LoadDraft {
    pub rows: Vec<Row>,
}

impl Operation for LoadDraft {
    type Subject = Unpublished;
    type Answer = ();
    const TERMS: Terms = Terms::write("LoadDraft").load(Load::Payload);
}

impl Operation for Publication {
    type Subject = Unpublished;
    type Answer = SessionInfo;
    const TERMS: Terms = Terms::write("PublishDraft").load(Load::Payload);
}

/// Answers whether it existed.
pub(crate) struct DiscardDraft;

impl Operation for DiscardDraft {
    type Subject = Unpublished;
    type Answer = bool;
    const TERMS: Terms = Terms::write("DiscardDraft");
}

// Removal, and the store as a whole.

/// Answers with the number of sessions erased.
pub(crate) struct Erase {
    pub user: String,
    /// Without one, everything of the user goes.
    pub session: Option<String>,
}

impl Operation for Erase {
    type Subject = App;
    type Answer = u64;
    const TERMS: Terms = Terms::write("Erase");

    fn user(&self) -> Option<&str> {
        Some(&self.user)
    }
}

impl Operation for Expiry {
    type Subject = WholeStore;
    type Answer = Expired;
    const TERMS: Terms = Terms::read("Expire");

    fn access(&self) -> Access {
        if self.dry_run { Access::Read } else { Access::Write }
    }
}

pub(crate) struct GetStats {
    pub largest: usize,
}

impl Operation for GetStats {
    type Subject = WholeStore;
    type Answer = Stats;
    const TERMS: Terms = Terms::read("GetStats");
}

/// Tells of its progress as it goes.
pub(crate) struct Verify;

impl Operation for Verify {
    type Subject = WholeStore;
    type Answer = Verification;
    const TERMS: Terms = Terms::read("Verify").load(Load::Scan);
}

/// Hands over every record of one snapshot as it goes, in key order.
pub(crate) struct Dump;

impl Operation for Dump {
    type Subject = WholeStore;
    type Answer = ();
    const TERMS: Terms = Terms::read("Dump").load(Load::Scan);
}

/// Hands over the records of some sessions as it goes.
pub(crate) struct Export {
    pub user: Option<String>,
    pub session: Option<String>,
}

impl Operation for Export {
    type Subject = App;
    type Answer = ();
    const TERMS: Terms = Terms::read("Export").load(Load::Scan);

    fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }
}

pub(crate) struct Vacuum;

impl Operation for Vacuum {
    type Subject = WholeStore;
    type Answer = ();
    const TERMS: Terms = Terms::write("Vacuum");
}

/// Asked once: the question is how things stand now.
pub(crate) struct CheckHealth;

impl Operation for CheckHealth {
    type Subject = Visible;
    type Answer = ();
    const TERMS: Terms = Terms::read("CheckHealth").never_repeated();
}

/// A client's first call.
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a server is asked"))]
pub(crate) struct GetServerInfo;

impl Operation for GetServerInfo {
    type Subject = Visible;
    type Answer = ServerInfo;
    const TERMS: Terms = Terms::read("GetServerInfo").never_repeated();
}
