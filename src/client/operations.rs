//! Each operation of a store, as its request.

use std::sync::Arc;

use super::feed::RemoteFeed;
use super::retry::{Effect, Failure};
use super::{Client, joined};
use crate::format::{FORMAT_VERSION, Row};
use crate::rules::compaction::commit::Compacted;
use crate::rules::compaction::plan::Plan;
use crate::rules::compaction::ticket::Ticket;
use crate::rules::context::prompt::Context;
use crate::rules::context::working_set::WorkingSet;
use crate::rules::invocation::listing::{InvocationPage, InvocationQuery};
use crate::rules::invocation::replay::Replay;
use crate::rules::log::read::{Page, Read};
use crate::rules::session::listing::{SessionPage, SessionQuery};
use crate::rules::session::target::Target;
use crate::service::Service;
use crate::service::feed::Feed;
use crate::service::lifecycle::{Expired, Expiry, Publication, Stats};
use crate::service::report::{Progress, Verification};
use crate::types::append::{Append, Appended, Position};
use crate::types::error::{Error, Result};
use crate::types::event::{Point, Seq};
use crate::types::lease::{Claim, Lease};
use crate::types::meter::{Tokens, Usage};
use crate::types::policy::CompactionPolicy;
use crate::types::session::{Edit, NewSession, SessionInfo, SessionKey};
use crate::types::state::{State, StateDelta};
use crate::wire::api::erase_request::Subject;
use crate::wire::{Wire, api};

/// Calls a method until it is answered, and gives the answer or returns the error.
macro_rules! rpc {
    ($client:ident, $effect:ident, $method:ident($request:expr)) => {
        $client.send(Effect::$effect, $request, |mut stub, request| async move {
            Ok(stub.$method(request).await?.into_inner())
        })?
    };
    ($client:ident, $effect:ident, $method:ident($request:expr) in parts) => {
        $client.send(Effect::$effect, $request, |mut stub, request| async move {
            joined(stub.$method(request).await?).await
        })?
    };
}

fn about(target: &Target) -> api::SessionRequest {
    api::SessionRequest { session: target.to_wire() }
}

fn about_invocation(target: &Target, id: &str) -> api::InvocationRequest {
    api::InvocationRequest { session: target.to_wire(), invocation: id.to_owned() }
}

fn creation(key: &SessionKey, new: &NewSession, nonce: u64) -> api::CreateSessionRequest {
    api::CreateSessionRequest { session: key.to_wire(), nonce, ..new.to_wire() }
}

impl Service for Client {
    fn create(&self, key: &SessionKey, new: &NewSession, token: u64) -> Result<SessionInfo> {
        Wire::from_wire(rpc!(self, Write, create_session(creation(key, new, token))))
    }

    fn info(&self, target: &Target) -> Result<SessionInfo> {
        Wire::from_wire(rpc!(self, Read, get_session(about(target))))
    }

    fn edit(&self, target: &Target, edit: &Edit) -> Result<SessionInfo> {
        let request = api::EditSessionRequest { session: target.to_wire(), edit: edit.to_wire() };
        Wire::from_wire(rpc!(self, Write, edit_session(request)))
    }

    fn sessions(&self, query: &SessionQuery) -> Result<SessionPage> {
        let request: api::ListSessionsRequest = query.to_wire();
        Wire::from_wire(rpc!(self, Read, list_sessions(request)))
    }

    fn append(&self, target: &Target, append: &Append) -> Result<Appended> {
        // Refusing here spares sending what is too large.
        append.check()?;
        let append = self.identified(append.clone()).to_wire();
        let request =
            api::AppendRequest { session: target.to_wire(), draft: target.draft, ..append };
        Wire::from_wire(rpc!(self, Write, append(request)))
    }

    fn read(&self, target: &Target, read: &Read) -> Result<Page> {
        let request = api::ReadRequest { session: target.to_wire(), ..read.to_wire() };
        Wire::from_wire(rpc!(self, Read, read(request)))
    }

    fn subscribe(&self, target: &Target, from: Option<Seq>) -> Result<Box<dyn Feed>> {
        Ok(Box::new(RemoteFeed::open(Arc::clone(&self.link), target.clone(), from)?))
    }

    fn rewind(&self, target: &Target, before: &Point, marker: &str) -> Result<Position> {
        let (session, marker_id) = (target.to_wire(), marker.to_owned());
        let request = api::RewindRequest { session, before: before.to_wire(), marker_id };
        Wire::from_wire(rpc!(self, Write, rewind(request)))
    }

    fn state(&self, target: &Target) -> Result<State> {
        let request = api::GetStateRequest { session: target.to_wire(), at_seq: None };
        Wire::from_wire(rpc!(self, Read, get_state(request)))
    }

    fn state_at(&self, target: &Target, seq: Seq) -> Result<State> {
        let request = api::GetStateRequest { session: target.to_wire(), at_seq: Some(seq.0) };
        Wire::from_wire(rpc!(self, Read, get_state(request)))
    }

    fn shared_state(&self, app: &str, user: Option<&str>) -> Result<State> {
        let request =
            api::GetSharedStateRequest { app: app.to_owned(), user: user.map(str::to_owned) };
        Wire::from_wire(rpc!(self, Read, get_shared_state(request)))
    }

    fn seed_shared_state(&self, app: &str, user: &str, state: &StateDelta) -> Result<Vec<String>> {
        let (app, user) = (app.to_owned(), user.to_owned());
        let request = api::SeedSharedStateRequest { app, user, state: state.to_wire() };
        Ok(rpc!(self, Write, seed_shared_state(request)).skipped)
    }

    fn context(&self, target: &Target, filter_keep: usize) -> Result<(Context, Tokens)> {
        let request = api::GetContextRequest {
            session: target.to_wire(),
            filter_keep: filter_keep.to_wire(),
        };
        let mut context = Context::from_wire(rpc!(self, Read, get_context(request) in parts))?;
        let Usage { tokens, estimated, model, .. } = std::mem::take(&mut context.usage);
        Ok((context, Tokens { count: tokens, estimated, model }))
    }

    fn working_set(&self, target: &Target) -> Result<WorkingSet> {
        Wire::from_wire(rpc!(self, Read, get_working_set(about(target)) in parts))
    }

    fn plan(&self, target: &Target, policy: &CompactionPolicy) -> Result<Option<Plan>> {
        // On the wire, a threshold of 0 would pass for one that is off.
        policy.check()?;
        let request = api::PlanCompactionRequest {
            session: target.to_wire(),
            policy: Some(policy.to_wire()),
        };
        Wire::from_wire(rpc!(self, Read, plan_compaction(request)).plan)
    }

    fn commit_summary(&self, target: &Target, ticket: &Ticket, text: &str) -> Result<Compacted> {
        let (session, ticket) = (target.to_wire(), ticket.to_wire());
        let request = api::CommitCompactionRequest { session, ticket, text: text.to_owned() };
        Wire::from_wire(rpc!(self, Write, commit_compaction(request)))
    }

    fn prune(&self, target: &Target) -> Result<u64> {
        Ok(rpc!(self, Write, prune(about(target))).pruned_events)
    }

    fn invocations(&self, query: &InvocationQuery) -> Result<InvocationPage> {
        let request: api::ListInvocationsRequest = query.to_wire();
        Wire::from_wire(rpc!(self, Read, list_invocations(request)))
    }

    fn replay(&self, target: &Target, invocation: &str) -> Result<Replay> {
        let request = about_invocation(target, invocation);
        Wire::from_wire(rpc!(self, Read, replay_invocation(request) in parts))
    }

    fn claim(&self, target: &Target, claim: &Claim) -> Result<Lease> {
        let request = api::ResumeInvocationRequest { session: target.to_wire(), ..claim.to_wire() };
        Wire::from_wire(rpc!(self, Write, resume_invocation(request)))
    }

    fn renew(&self, target: &Target, lease: &Lease, hold: bool) -> Result<()> {
        let request = api::LeaseRequest { session: target.to_wire(), lease: lease.to_wire() };
        if hold {
            rpc!(self, Write, renew_lease(request));
        } else {
            rpc!(self, Write, release_lease(request));
        }
        Ok(())
    }

    fn abandon(&self, target: &Target, invocation: &str) -> Result<()> {
        rpc!(self, Write, abandon_invocation(about_invocation(target, invocation)));
        Ok(())
    }

    fn fork(
        &self,
        target: &Target,
        before: Option<&Point>,
        child: &SessionKey,
        token: u64,
    ) -> Result<SessionInfo> {
        let (session, before) = (target.to_wire(), before.map(Point::to_wire));
        let request = api::ForkRequest { session, id: child.id.clone(), before, nonce: token };
        Wire::from_wire(rpc!(self, Write, fork(request)))
    }

    fn draft(&self, key: &SessionKey, new: &NewSession, token: u64) -> Result<SessionInfo> {
        Wire::from_wire(rpc!(self, Write, create_draft(creation(key, new, token))))
    }

    fn publish(&self, draft: &Target, publication: &Publication) -> Result<SessionInfo> {
        let request =
            api::PublishDraftRequest { session: draft.to_wire(), ..publication.to_wire() };
        Wire::from_wire(rpc!(self, Write, publish_draft(request)))
    }

    fn delete(&self, target: &Target) -> Result<bool> {
        if target.draft {
            return Ok(rpc!(self, Write, discard_draft(about(target))).existed);
        }
        // Only the incarnation that is there now may go, so that a repeat spares its successor.
        let found = match self.info(target) {
            Ok(info) => Target::published(&info.key, Some(info.incarnation.0)),
            Err(Error::SessionNotFound { .. } | Error::SessionReplaced { .. }) => return Ok(false),
            Err(error) => return Err(error),
        };
        let mut attempts = 0;
        let answer = self.send(Effect::Write, about(&found), |mut stub, request| {
            attempts += 1;
            async move { stub.delete_session(request).await }
        })?;
        Ok(answer.get_ref().existed || attempts > 1)
    }

    fn erase(&self, app: &str, user: &str, session: Option<&str>) -> Result<u64> {
        let subject =
            Some(session.map_or(Subject::WholeUser(true), |id| Subject::Session(id.to_owned())));
        let request = api::EraseRequest { app: app.to_owned(), user: user.to_owned(), subject };
        Ok(rpc!(self, Write, erase(request)).sessions)
    }

    fn expire(&self, expiry: &Expiry) -> Result<Expired> {
        let request: api::ExpireRequest = expiry.to_wire();
        Wire::from_wire(rpc!(self, Write, expire(request) in parts))
    }

    fn stats(&self, largest: usize) -> Result<Stats> {
        Wire::from_wire(rpc!(
            self,
            Read,
            get_stats(api::GetStatsRequest { largest: largest.to_wire() })
        ))
    }

    fn dump(&self, sink: &mut dyn FnMut(Vec<Row>) -> Result<()>) -> Result<()> {
        if self.server.format > FORMAT_VERSION {
            return Err(Error::NewerFormat {
                found: self.server.format,
                supported: FORMAT_VERSION,
            });
        }
        self.follow(rpc!(self, Read, dump(())), |page| {
            if !page.rows.is_empty() {
                sink(Wire::from_wire(page.rows)?)?;
            }
            Ok(page.complete.then_some(()))
        })
    }

    fn verify(&self, progress: &mut dyn FnMut(Progress) -> Result<()>) -> Result<Verification> {
        self.follow(rpc!(self, Read, verify(())), |message| {
            if let Some(so_far) = message.progress {
                progress(Wire::from_wire(so_far)?)?;
            }
            Wire::from_wire(message.verification)
        })
    }

    fn vacuum(&self) -> Result<()> {
        rpc!(self, Write, vacuum(()));
        Ok(())
    }

    /// Asked once: the question is how things stand now.
    fn health(&self) -> Result<()> {
        let answer = self.link.call(|mut stub| async move { stub.check_health(()).await })?;
        answer.map(drop).map_err(|status| Failure::of(&status, &self.link).into_error())
    }

    fn close(&self) -> Result<()> {
        self.link.close();
        Ok(())
    }
}
