//! The operations that a server answers. Most are passed to its store as they came. The others
//! take a setting or an id from the server, or must leave something out of their answer.

use super::call::Call;
use super::route::Route;
use crate::agent::tools::RecallTool;
use crate::api::service::Runs;
use crate::rules::compaction::attempts::Claimed;
use crate::rules::compaction::commit::Compacted;
use crate::rules::compaction::plan::Plan;
use crate::rules::invocation::listing::{InvocationPage, InvocationQuery};
use crate::rules::invocation::replay::Replay;
use crate::rules::log::conversation::ConversationQuery;
use crate::rules::log::read::Read;
use crate::rules::recall::hit::Hit;
use crate::rules::redaction::Redaction;
use crate::rules::session::listing::{SessionPage, SessionQuery};
use crate::rules::session::target::Target;
use crate::service::lifecycle::{Expiry, Publication};
use crate::service::report::ServerInfo;
use crate::service::{App, REVISION, Visible, operations as op};
use crate::types::append::{Append, Appended, Position};
use crate::types::error::Result;
use crate::types::lease::{Claim, Lease};
use crate::types::session::{Edit, SessionInfo};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::to(create_session),
        Route::to(pass::<op::GetSession>),
        Route::to(pass::<Edit>),
        Route::to(list_sessions),
        Route::to(pass::<op::GetRoster>),
        Route::to(|call, target, op::DeleteSession| call.session(target).delete()),
        Route::to(fork),
        Route::to(append),
        Route::to(pass::<Read>),
        Route::streaming(Call::subscribe),
        Route::to(rewind),
        Route::to(pass::<op::GetState>),
        Route::to(pass::<op::GetSharedState>),
        Route::to(pass::<op::SeedSharedState>),
        Route::to(|call, target, get: op::GetContext| call.session(target).read_context(get)),
        Route::to(|call, target, get: op::GetPrompt| call.session(target).read_prompt(get)),
        Route::to(|call, target, prepare| call.session(target).prepare(prepare)),
        Route::to(pass::<op::GetSent>),
        Route::to(pass::<op::GetWorkingSet>),
        Route::to(pass::<op::GetLeanWorkingSet>),
        Route::to(pass::<op::ListSummaries>),
        Route::to(plan_compaction),
        Route::to(claim_compaction),
        Route::to(pass::<op::ReleaseCompaction>),
        Route::to(commit_compaction),
        Route::to(|call, target, summarize| call.session(target).summarize(summarize)),
        Route::to(|call, target, op::CheckBudget| call.session(target).exceeds_budget()),
        Route::to(pass::<ConversationQuery>),
        Route::to(pass::<op::Prune>),
        Route::to(|call, app, find| call.store().find(app, find)),
        Route::to(search_all),
        Route::to(index),
        Route::to(pass::<op::PlanSearch>),
        Route::to(pass::<op::PlanEmbedding>),
        Route::to(pass::<op::CommitEmbedding>),
        Route::to(pass::<Redaction>),
        Route::to(|_, Visible, op::ListRecallTools { shape }| {
            Ok(RecallTool::ALL.iter().map(|tool| tool.declaration(shape)).collect())
        }),
        Route::to(|call, target, op::Recall { viewer, tool, arguments }| {
            call.session(target).recall(viewer.unwrap_or_default(), &tool, &arguments)
        }),
        Route::to(|call, target, op::GetHistory { shape, newest }| {
            call.session(target).history(shape, newest)
        }),
        Route::to(|call, target, start| call.session(target).start_call(start)),
        Route::to(list_invocations),
        Route::to(replay_invocation),
        Route::to(pass::<op::ListCheckpoints>),
        Route::to(resume_invocation),
        Route::to(pass::<op::AbandonInvocation>),
        Route::to(|call, target, op::RenewLease { lease }| call.session(target).renew(&lease)),
        Route::to(|call, target, op::ReleaseLease { lease }| call.session(target).release(&lease)),
        Route::to(create_draft),
        Route::to(pass::<op::LoadDraft>),
        Route::to(pass::<Publication>),
        Route::to(pass::<op::DiscardDraft>),
        Route::to(pass::<op::Erase>),
        Route::to(pass::<Expiry>),
        Route::to(pass::<op::GetStats>),
        Route::streaming(Call::verify),
        Route::streaming(Call::dump),
        Route::streaming(Call::export),
        Route::to(pass::<op::Vacuum>),
        Route::to(pass::<op::CheckHealth>),
        Route::to(get_server_info),
    ]
}

fn pass<O: Runs>(call: &Call, subject: O::Subject, operation: O) -> Result<O::Answer> {
    call.store().run(&subject, operation)
}

/// A request without a nonce gets one, and so cannot be told from its repeat.
fn nonce_or_new(call: &Call, given: u64) -> u64 {
    if given == 0 { call.store().nonce() } else { given }
}

fn creation(call: &Call, target: Target, given: op::CreateSession) -> (Target, op::CreateSession) {
    let (target, creation) = call.store().creation(target.key, given.new);
    (target, op::CreateSession { nonce: nonce_or_new(call, given.nonce), ..creation })
}

fn create_session(call: &Call, target: Target, given: op::CreateSession) -> Result<SessionInfo> {
    let (target, creation) = creation(call, target, given);
    pass(call, target, creation)
}

fn create_draft(call: &Call, target: Target, given: op::CreateDraft) -> Result<SessionInfo> {
    let (target, creation) = creation(call, target, given.0);
    pass(call, target, op::CreateDraft(creation))
}

fn list_sessions(call: &Call, _: Visible, mut query: SessionQuery) -> Result<SessionPage> {
    if query.app.is_none() && query.user.is_none() {
        // The app's own index, rather than a search through everyone's.
        query.app = call.only_app().cloned();
    }
    call.narrow(&mut query.app, &mut query.user)?;
    let mut page = pass(call, Visible, query)?;
    page.sessions.retain(|session| call.may_see(&session.key));
    Ok(page)
}

fn fork(call: &Call, target: Target, fork: op::Fork) -> Result<SessionInfo> {
    let (id, nonce) = (call.store().id_or_new(fork.id), nonce_or_new(call, fork.nonce));
    pass(call, target, op::Fork { id, nonce, ..fork })
}

pub(super) fn append(call: &Call, target: Target, append: Append) -> Result<Appended> {
    let (is_published, session) = (!target.draft, call.session(target));
    let appended = session.append(append)?;
    let new = appended.positions.iter().filter(|position| !position.retried).count();
    call.note_append(is_published.then(|| session.key()), new);
    Ok(appended)
}

fn rewind(call: &Call, target: Target, rewind: op::Rewind) -> Result<Position> {
    pass(call, target, op::Rewind { marker: call.store().id_or_new(rewind.marker), ..rewind })
}

fn plan_compaction(
    call: &Call,
    target: Target,
    request: op::PlanCompaction,
) -> Result<Option<Plan>> {
    let with_text = request.with_text;
    Ok(for_sending(pass(call, target, request)?, with_text))
}

fn claim_compaction(call: &Call, target: Target, claim: op::ClaimCompaction) -> Result<Claimed> {
    let (with_text, nonce) = (claim.with_text, nonce_or_new(call, claim.nonce));
    let claimed = pass(call, target, op::ClaimCompaction { nonce, ..claim })?;
    Ok(Claimed { plan: for_sending(claimed.plan, with_text), ..claimed })
}

fn commit_compaction(
    call: &Call,
    target: Target,
    mut commit: op::CommitCompaction,
) -> Result<Compacted> {
    commit.keep_history.get_or_insert(call.store().options().keep_history);
    pass(call, target, commit)
}

fn for_sending(plan: Option<Plan>, with_text: bool) -> Option<Plan> {
    plan.map(|plan| if with_text { plan.with_text() } else { plan })
}

fn search_all(call: &Call, _: Visible, find: op::FindAll) -> Result<Vec<Hit>> {
    let apps = if find.apps.is_empty() { call.apps() } else { Some(find.apps) };
    apps.iter().flatten().try_for_each(|app| call.check_listing(Some(app)))?;
    if let Some((app, user)) = call.only_app().zip(call.user()) {
        let (user, asked) = (user.to_owned(), find.asked);
        let own =
            op::Find { user, session: None, incarnation: None, others: None, path: None, asked };
        return call.store().find(App(app.clone()), own);
    }
    match apps {
        Some(apps) if apps.is_empty() => Ok(Vec::new()),
        apps => call.store().find_all(op::FindAll { apps: apps.unwrap_or_default(), ..find }),
    }
}

fn index(call: &Call, target: Target, index: op::Index) -> Result<()> {
    if index.anew && !index.words_only {
        call.session(target).reindex()
    } else {
        pass(call, target, index)
    }
}

fn list_invocations(call: &Call, _: Visible, mut query: InvocationQuery) -> Result<InvocationPage> {
    call.narrow(&mut query.app, &mut query.user)?;
    let mut page = pass(call, Visible, query)?;
    page.invocations.retain(|invocation| call.may_see(&invocation.session));
    Ok(page)
}

fn replay_invocation(call: &Call, target: Target, request: op::ReplayInvocation) -> Result<Replay> {
    call.session(target).replay(&request.invocation)
}

fn resume_invocation(call: &Call, target: Target, claim: Claim) -> Result<Lease> {
    call.session(target).resumable()?.run(Claim { nonce: nonce_or_new(call, claim.nonce), ..claim })
}

fn get_server_info(call: &Call, _: Visible, _: op::GetServerInfo) -> Result<ServerInfo> {
    let options = call.store().options();
    Ok(ServerInfo {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        format: call.store().service()?.format()?,
        revision: REVISION,
        request_max_bytes: call.config().request_max_bytes,
        resumability: options.resumability,
        lease: Some(options.lease),
    })
}

#[cfg(test)]
mod tests {
    use crate::server::codec;

    #[test]
    fn every_method_of_the_api_has_one_route() {
        let mut declared = Vec::from_iter(codec::methods().map(|it| it.name().to_owned()));
        let mut routed = Vec::from_iter(super::routes().iter().map(|route| route.terms.name));
        declared.sort_unstable();
        routed.sort_unstable();
        assert_eq!(routed, declared);
    }
}
