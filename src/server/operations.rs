//! Each request, as the store's own operation.
//!
//! They go through [`Store`] and [`Session`] so that their defaults apply, except where a request
//! brings the nonce or the id that those would make up.

use super::Access::{Read, Write};
use super::call::Call;
use crate::api::session::Session;
use crate::api::store::Store;
use crate::rules::invocation::listing::{InvocationPage, InvocationQuery};
use crate::rules::session::listing::{SessionPage, SessionQuery};
use crate::service::lifecycle::Expiry;
use crate::types::append::Append;
use crate::types::error::{Error, Result};
use crate::types::event::{Point, Seq};
use crate::types::lease::Claim;
use crate::types::session::{NewSession, SessionKey};
use crate::wire::api::erase_request::Subject;
use crate::wire::{Wire, api, field, with_defaults};

/// A request without a nonce gets one, and so cannot be told from its repeat.
fn nonce(store: &Store, given: u64) -> u64 {
    if given == 0 { store.token() } else { given }
}

/// Sessions.
impl Call {
    pub fn create_session(&self, request: api::CreateSessionRequest) -> Result<api::SessionInfo> {
        let (store, key, new, token) = self.creation(request)?;
        Ok(store.service()?.create(&key, &new, token)?.to_wire())
    }

    pub fn create_draft(&self, request: api::CreateSessionRequest) -> Result<api::SessionInfo> {
        let (store, key, new, token) = self.creation(request)?;
        Ok(store.service()?.draft(&key, &new, token)?.to_wire())
    }

    fn creation(
        &self,
        mut request: api::CreateSessionRequest,
    ) -> Result<(&Store, SessionKey, NewSession, u64)> {
        let (store, target) = self.target(request.session.take(), Write)?;
        let token = nonce(store, request.nonce);
        let (key, new) = store.with_defaults(target.key, Wire::from_wire(request)?);
        Ok((store, key, new, token))
    }

    pub fn publish_draft(&self, mut request: api::PublishDraftRequest) -> Result<api::SessionInfo> {
        let (store, draft) = self.draft(request.session.take())?;
        Ok(store.service()?.publish(&draft, &Wire::from_wire(request)?)?.to_wire())
    }

    pub fn discard_draft(&self, request: api::SessionRequest) -> Result<api::DeleteResponse> {
        let (store, draft) = self.draft(request.session)?;
        Ok(api::DeleteResponse { existed: store.service()?.delete(&draft)? })
    }

    pub fn get_session(&self, request: api::SessionRequest) -> Result<api::SessionInfo> {
        Ok(self.session(request.session, Read)?.info()?.to_wire())
    }

    pub fn edit_session(&self, request: api::EditSessionRequest) -> Result<api::SessionInfo> {
        Ok(self.session(request.session, Write)?.edit(&field("edit", request.edit)?)?.to_wire())
    }

    pub fn list_sessions(
        &self,
        request: api::ListSessionsRequest,
    ) -> Result<api::ListSessionsResponse> {
        let (mut query, mut next) = (with_defaults(&request, &SessionQuery::default())?, None);
        if query.app.is_none() && query.user.is_none() {
            // The app's own index, rather than a search through everyone's.
            query.app = self.only_app().cloned();
        }
        let list = |store: &Store| {
            let page = store.session_page(&query)?;
            next = page.next;
            Ok(page.sessions)
        };
        let sessions = self.listing(query.app.as_deref(), list, |session| &session.key)?;
        Ok(SessionPage { sessions, next }.to_wire())
    }

    pub fn delete_session(&self, request: api::SessionRequest) -> Result<api::DeleteResponse> {
        Ok(api::DeleteResponse { existed: self.session(request.session, Write)?.delete()? })
    }
}

/// The log and the state.
impl Call {
    pub fn append(&self, mut request: api::AppendRequest) -> Result<api::AppendResponse> {
        let (session, is_draft) = (request.session.take(), request.draft);
        let (store, target) =
            if is_draft { self.draft(session)? } else { self.target(session, Write)? };
        let session = Session::new(store.clone(), target);
        let appended = session.append(Append::from_wire(request)?)?;
        let new = appended.positions.iter().filter(|position| !position.retried).count();
        self.note_append((!is_draft).then(|| session.key()), new);
        Ok(appended.to_wire())
    }

    pub fn read(&self, mut request: api::ReadRequest) -> Result<api::ReadResponse> {
        let page = self.session(request.session.take(), Read)?.read(&Wire::from_wire(request)?)?;
        let mut response: api::ReadResponse = page.to_wire();
        if let Some(next) = &mut response.next {
            let incarnation = Some(page.session.incarnation.0);
            next.session = Some(api::SessionRef { incarnation, ..page.session.key.to_wire() });
        }
        Ok(response)
    }

    pub fn rewind(&self, request: api::RewindRequest) -> Result<api::Position> {
        let (store, target) = self.target(request.session, Write)?;
        let before: Point = field("before", request.before)?;
        let marker = match request.marker_id.as_str() {
            "" => Session::new(store.clone(), target).rewind(before),
            id => store.service()?.rewind(&target, &before, id),
        };
        Ok(marker?.to_wire())
    }

    pub fn fork(&self, request: api::ForkRequest) -> Result<api::SessionInfo> {
        let (store, parent) = self.target(request.session, Write)?;
        let before: Option<Point> = field("before", request.before)?;
        let child = SessionKey { id: request.id, ..parent.key.clone() };
        let (child, _) = store.with_defaults(child, NewSession::default());
        Ok(store
            .service()?
            .fork(&parent, before.as_ref(), &child, nonce(store, request.nonce))?
            .to_wire())
    }

    pub fn get_state(&self, request: api::GetStateRequest) -> Result<api::State> {
        let session = self.session(request.session, Read)?;
        Ok(request
            .at_seq
            .map_or_else(|| session.state(), |seq| session.state_at(Seq(seq)))?
            .to_wire())
    }

    pub fn get_shared_state(&self, request: api::GetSharedStateRequest) -> Result<api::State> {
        let api::GetSharedStateRequest { app, user } = request;
        Ok(self.store(Some(&app), Read)?.shared_state(&app, user.as_deref())?.to_wire())
    }

    pub fn seed_shared_state(
        &self,
        request: api::SeedSharedStateRequest,
    ) -> Result<api::SeedSharedStateResponse> {
        let api::SeedSharedStateRequest { app, user, state } = request;
        let skipped = self.store(Some(&app), Write)?.seed_shared_state(
            &app,
            &user,
            &field("state", state)?,
        )?;
        Ok(api::SeedSharedStateResponse { skipped })
    }
}

/// Context and compaction.
impl Call {
    pub fn get_context(&self, request: api::GetContextRequest) -> Result<api::Context> {
        let session = self.session(request.session, Read)?;
        let keep: Option<usize> = field("filter_keep", request.filter_keep)?;
        Ok(keep.map_or_else(|| session.context(), |keep| session.context_keeping(keep))?.to_wire())
    }

    pub fn get_working_set(&self, request: api::SessionRequest) -> Result<api::WorkingSet> {
        Ok(self.session(request.session, Read)?.working_set()?.to_wire())
    }

    pub fn plan_compaction(
        &self,
        request: api::PlanCompactionRequest,
    ) -> Result<api::PlanCompactionResponse> {
        let (store, target) = self.target(request.session, Read)?;
        let policy =
            with_defaults(&request.policy.unwrap_or_default(), &store.options().compaction)?;
        let plan = Session::new(store.clone(), target).plan_compaction(&policy)?;
        Ok(api::PlanCompactionResponse { plan: plan.to_wire() })
    }

    pub fn commit_compaction(
        &self,
        request: api::CommitCompactionRequest,
    ) -> Result<api::Compacted> {
        let session = self.session(request.session, Write)?;
        Ok(session.commit_compaction(&field("ticket", request.ticket)?, &request.text)?.to_wire())
    }

    pub fn prune(&self, request: api::SessionRequest) -> Result<api::PruneResponse> {
        Ok(api::PruneResponse { pruned_events: self.session(request.session, Write)?.prune()? })
    }
}

/// Invocations.
impl Call {
    pub fn list_invocations(
        &self,
        request: api::ListInvocationsRequest,
    ) -> Result<api::ListInvocationsResponse> {
        let (query, mut next) = (with_defaults(&request, &InvocationQuery::default())?, None);
        let list = |store: &Store| {
            let page = store.invocation_page(&query)?;
            next = page.next;
            Ok(page.invocations)
        };
        let invocations =
            self.listing(query.app.as_deref(), list, |invocation| &invocation.session)?;
        Ok(InvocationPage { invocations, next }.to_wire())
    }

    pub fn replay_invocation(&self, request: api::InvocationRequest) -> Result<api::Replay> {
        Ok(self.session(request.session, Read)?.replay(&request.invocation)?.to_wire())
    }

    pub fn resume_invocation(
        &self,
        mut request: api::ResumeInvocationRequest,
    ) -> Result<api::Lease> {
        let (store, target) = self.target(request.session.take(), Write)?;
        let claim = Claim { token: nonce(store, request.nonce), ..Claim::from_wire(request)? };
        Ok(Session::new(store.clone(), target.clone())
            .resumable()?
            .claim(&target, &claim)?
            .to_wire())
    }

    pub fn abandon_invocation(&self, request: api::InvocationRequest) -> Result<()> {
        self.session(request.session, Write)?.abandon(&request.invocation)
    }

    pub fn renew_lease(&self, request: api::LeaseRequest) -> Result<()> {
        self.session(request.session, Write)?.renew(&field("lease", request.lease)?)
    }

    pub fn release_lease(&self, request: api::LeaseRequest) -> Result<()> {
        self.session(request.session, Write)?.release(&field("lease", request.lease)?)
    }
}

/// Removal, and the store as a whole.
impl Call {
    pub fn erase(&self, request: api::EraseRequest) -> Result<api::EraseResponse> {
        let api::EraseRequest { app, user, subject } = request;
        let store = self.store(Some(&app), Write)?;
        let sessions = match subject {
            Some(Subject::Session(id)) => store.erase_session((app, user, id))?.into(),
            Some(Subject::WholeUser(true)) => store.erase_user(&app, &user)?,
            _ => return Err(Error::invalid("name a session, or set whole_user")),
        };
        Ok(api::EraseResponse { sessions })
    }

    pub fn expire(&self, request: api::ExpireRequest) -> Result<api::Expired> {
        let store = self.store(None, if request.dry_run { Read } else { Write })?;
        Ok(store.expire(&Expiry::from_wire(request)?)?.to_wire())
    }

    pub fn get_stats(&self, request: api::GetStatsRequest) -> Result<api::Stats> {
        Ok(self.store(None, Read)?.stats(field("largest", request.largest)?)?.to_wire())
    }

    pub fn vacuum(&self, (): ()) -> Result<()> {
        self.store(None, Write)?.vacuum()
    }
}
