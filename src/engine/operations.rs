//! How the engine does each operation: mostly by one rule, on a snapshot or in a commit.

use super::Engine;
use super::feed::LocalFeed;
use crate::format::key::Space;
use crate::ledger::Ledger;
use crate::rules::compaction::attempts::{self, Claimed};
use crate::rules::compaction::commit::{self, Compacted};
use crate::rules::compaction::history::{self, LoggedSummary};
use crate::rules::compaction::plan::{self, Plan};
use crate::rules::compaction::retention;
use crate::rules::context::past;
use crate::rules::context::prompt::{self, Context, Prompt};
use crate::rules::context::working_set::{self, WorkingSet};
use crate::rules::invocation::listing::{InvocationPage, InvocationQuery};
use crate::rules::invocation::replay::Replay;
use crate::rules::invocation::trail::{self, CheckpointPage};
use crate::rules::invocation::{self, ownership};
use crate::rules::log::append::Prepared;
use crate::rules::log::conversation::{self, Conversation, ConversationQuery};
use crate::rules::log::read::{self, Page, Read};
use crate::rules::log::rewind;
use crate::rules::recall::hit::Hit;
use crate::rules::recall::index;
use crate::rules::recall::scope::Scope;
use crate::rules::recall::vectors;
use crate::rules::recall::vectors::embedding::{self, EmbeddingPlan};
use crate::rules::redaction::{Redacted, Redaction};
use crate::rules::request::{Sent, rebuild};
use crate::rules::session::head;
use crate::rules::session::listing::{self, SessionPage, SessionQuery};
use crate::rules::session::target::Target;
use crate::rules::session::with_state::{self, SessionsWithState};
use crate::rules::{path, state};
use crate::service::feed::Feed;
use crate::service::lifecycle::{Expired, Expiry, Publication, Stats};
use crate::service::{App, Operation, Unpublished, Visible, WholeStore, operations as op};
use crate::types::append::{Append, Appended, Position};
use crate::types::error::{Error, Result};
use crate::types::lease::{Claim, Lease};
use crate::types::session::{Edit, SessionInfo, SessionKey};
use crate::types::state::State;

pub(crate) trait Perform: Operation {
    fn perform(&self, engine: &Engine, subject: &Self::Subject) -> Result<Self::Answer>;
}

impl Perform for op::CreateSession {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<SessionInfo> {
        engine.establish(&Target::published(&target.key, Some(self.nonce)), &self.new)
    }
}

impl Perform for op::GetSession {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<SessionInfo> {
        engine.inspect(target, |ledger| Ok(ledger.head.info()))
    }
}

impl Perform for Edit {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<SessionInfo> {
        let mut info = engine
            .update(target, |ledger| head::edit(ledger, self).map(|()| ledger.head.info()))?;
        info.imported.iter_mut().for_each(|imported| imported.changed = true);
        Ok(info)
    }
}

impl Perform for SessionQuery {
    fn perform(&self, engine: &Engine, _: &Visible) -> Result<SessionPage> {
        engine.view(|view| listing::page(view, self))
    }
}

impl Perform for op::GetRoster {
    fn perform(&self, engine: &Engine, App(app): &App) -> Result<SessionsWithState> {
        engine.view(|view| with_state::list(view, app, self.user.as_deref()))
    }
}

impl Perform for op::DeleteSession {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<bool> {
        engine.delete(target)
    }
}

impl Perform for op::Fork {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<SessionInfo> {
        let child = SessionKey { id: self.id.clone(), ..target.key.clone() };
        engine.fork(target, self.before.as_ref(), &child, self.nonce)
    }
}

impl Perform for Append {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Appended> {
        let prepared = Prepared::new(self, &*engine.ids);
        engine.update_prefetching(
            target,
            |keys| prepared.lookups(keys),
            |ledger| prepared.apply(ledger),
        )
    }
}

impl Perform for Read {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Page> {
        engine.inspect(target, |ledger| read::page(ledger, self))
    }
}

impl Perform for ConversationQuery {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Conversation> {
        engine.inspect(target, |ledger| conversation::page(ledger, self))
    }
}

impl Perform for op::Subscribe {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Box<dyn Feed>> {
        Ok(Box::new(LocalFeed::open(engine, target, self.from)?))
    }
}

impl Perform for op::Rewind {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Position> {
        engine.update(target, |ledger| rewind::rewind(ledger, &self.before, &self.marker))
    }
}

impl Perform for op::GetState {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<State> {
        engine.inspect(target, |ledger| match self.at {
            Some(seq) => state::replay::state_at(ledger, seq.0),
            None => state::scope::merged(ledger),
        })
    }
}

impl Perform for op::GetSharedState {
    fn perform(&self, engine: &Engine, App(app): &App) -> Result<State> {
        engine.view(|view| state::scope::shared(view, app, self.user.as_deref()))
    }
}

impl Perform for op::SeedSharedState {
    fn perform(&self, engine: &Engine, App(app): &App) -> Result<Vec<String>> {
        self.state.check()?;
        let mut skipped = Vec::new();
        for seed in self.state.to_record().into_iter().filter(|seed| seed.value.is_some()) {
            let Some(key) = state::scope::shared_key(engine.naming(), app, &self.user, &seed.key)
            else {
                continue;
            };
            if !engine.transact(&key, |view| state::scope::seed(view, &key, &seed))? {
                skipped.push(seed.key);
            }
        }
        Ok(skipped)
    }
}

impl Perform for op::GetContext {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Context> {
        engine.view(|view| {
            let mut ledger = engine.ledger(view, target)?;
            self.at.iter().try_for_each(|at| past::go_back(&mut ledger, at.0))?;
            prompt::context(&ledger, &ledger.head.policy_with(self.policy))
        })
    }
}

impl Perform for op::GetPrompt {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Prompt> {
        engine.inspect(target, |ledger| {
            let policy = ledger.head.policy_with(self.policy);
            match (&self.path, &self.for_invocation) {
                (Some(path), _) => path::prompt::prompt(ledger, &policy, path),
                (None, Some(invocation)) => prompt::for_agent(ledger, &policy, invocation),
                (None, None) => prompt::prompt(ledger, &policy),
            }
        })
    }
}

impl Perform for op::GetSent {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Option<Sent>> {
        engine.inspect(target, |ledger| rebuild::sent(ledger, self.seq.0))
    }
}

impl Perform for op::GetLeanWorkingSet {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<WorkingSet> {
        engine.inspect(target, working_set::lean)
    }
}

impl Perform for op::GetWorkingSet {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<WorkingSet> {
        engine.inspect(target, working_set::working_set)
    }
}

impl Perform for op::ListSummaries {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Vec<LoggedSummary>> {
        engine.inspect(target, |ledger| history::list(ledger, self.from, self.to, self.limit))
    }
}

impl Perform for op::PlanCompaction {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Option<Plan>> {
        engine.inspect(target, |ledger| {
            let policy = ledger.head.policy_with(self.policy).compaction;
            match &self.path {
                Some(path) => path::compaction::plan(ledger, &policy, path, engine.nonce(), false),
                None => plan::plan(ledger, &policy, engine.nonce()),
            }
        })
    }
}

impl Perform for op::ClaimCompaction {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Claimed> {
        engine.update(target, |ledger| {
            let policy = ledger.head.policy_with(self.policy).compaction;
            attempts::claim(ledger, &policy, self.path.as_ref(), self.nonce, self.urgent_only)
        })
    }
}

impl Perform for op::ReleaseCompaction {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<()> {
        engine.update(target, |ledger| {
            attempts::release(ledger, &self.ticket, self.reason);
            Ok(())
        })
    }
}

impl Perform for op::CommitCompaction {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Compacted> {
        engine.update(target, |ledger| {
            // A refusal is committed too, since the next plan must differ from this one.
            if let Some(refusal) = commit::refusal(ledger, &self.ticket, &self.text)? {
                attempts::release(ledger, &self.ticket, refusal.release);
                return Ok(Err(Error::Summarizer { reason: refusal.reason }));
            }
            if self.ticket.0.is_of_path() {
                return path::compaction::commit(ledger, &self.ticket, &self.text, &*engine.ids)
                    .map(Ok);
            }
            retention::choose_if_unchosen(ledger, self.keep_history.unwrap_or(true));
            commit::commit(ledger, &self.ticket, &self.text, &self.branches).map(Ok)
        })?
    }
}

impl Perform for op::Prune {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<u64> {
        let mut total = 0;
        loop {
            let (pruned, is_done) = engine.update(target, |ledger| {
                Ok((retention::prune(ledger)?, retention::is_caught_up(ledger)))
            })?;
            total += pruned;
            if is_done {
                return Ok(total);
            }
        }
    }
}

impl Perform for op::Find {
    fn perform(&self, engine: &Engine, App(app): &App) -> Result<Vec<Hit>> {
        engine.search(&self.scope(app), &self.asked)
    }
}

impl Perform for op::FindAll {
    fn perform(&self, engine: &Engine, _: &Visible) -> Result<Vec<Hit>> {
        engine.search(&Scope::Apps(self.apps.clone()), &self.asked)
    }
}

impl Perform for op::PlanSearch {
    fn perform(&self, engine: &Engine, App(app): &App) -> Result<op::SearchPlan> {
        engine.plan_search(&self.find.scope(app), &self.find.asked.search, &self.model)
    }
}

impl Perform for op::PlanEmbedding {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Option<EmbeddingPlan>> {
        if self.tidy {
            engine.update(target, |ledger| vectors::tidy(ledger, Some(&self.model)))?;
        }
        engine.inspect(target, |ledger| embedding::plan(ledger, &self.model))
    }
}

impl Perform for op::CommitEmbedding {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<()> {
        let grow =
            |ledger: &Ledger| embedding::grow(ledger, &self.model, &self.ticket, &self.values);
        let Some(growth) = engine.inspect(target, grow)? else { return Ok(()) };
        let same = Target::published(&target.key, Some(growth.incarnation));
        engine.update(&same, |ledger| embedding::install(ledger, &growth))
    }
}

impl Perform for op::Index {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<()> {
        if self.anew {
            engine
                .update(target, |ledger| index::clear(ledger).and(vectors::tidy(ledger, None)))?;
        }
        engine.index(target, self.anew)
    }
}

impl Perform for Redaction {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Redacted> {
        engine.redact(target, self)
    }
}

impl Perform for InvocationQuery {
    fn perform(&self, engine: &Engine, _: &Visible) -> Result<InvocationPage> {
        engine.view(|view| invocation::listing::page(view, self, engine.present()))
    }
}

impl Perform for op::ReplayInvocation {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Replay> {
        engine.inspect(target, |ledger| invocation::replay::replay(ledger, &self.invocation))
    }
}

impl Perform for op::ListCheckpoints {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<CheckpointPage> {
        engine.inspect(target, |ledger| {
            trail::page(ledger, &self.invocation, self.after.as_ref(), self.page_size)
        })
    }
}

impl Perform for Claim {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<Lease> {
        engine.update(target, |ledger| ownership::claim(ledger, self))
    }
}

impl Perform for op::AbandonInvocation {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<()> {
        engine.update(target, |ledger| {
            ownership::abandon(ledger, &self.invocation)?;
            retention::enforce(ledger, 0).map(drop)
        })
    }
}

impl Perform for op::RenewLease {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<()> {
        engine.update(target, |ledger| ownership::renew(ledger, &self.lease, true))
    }
}

impl Perform for op::ReleaseLease {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<()> {
        engine.update(target, |ledger| ownership::renew(ledger, &self.lease, false))
    }
}

impl Perform for op::CreateDraft {
    fn perform(&self, engine: &Engine, target: &Target) -> Result<SessionInfo> {
        engine.establish(&Target::draft(&target.key, self.0.nonce), &self.0.new)
    }
}

impl Perform for op::LoadDraft {
    fn perform(&self, engine: &Engine, Unpublished(draft): &Unpublished) -> Result<()> {
        engine.load_draft(draft, &self.rows)
    }
}

impl Perform for Publication {
    fn perform(&self, engine: &Engine, Unpublished(draft): &Unpublished) -> Result<SessionInfo> {
        engine.publish(draft, self)
    }
}

impl Perform for op::DiscardDraft {
    fn perform(&self, engine: &Engine, Unpublished(draft): &Unpublished) -> Result<bool> {
        engine.delete(draft)
    }
}

impl Perform for op::Erase {
    fn perform(&self, engine: &Engine, App(app): &App) -> Result<u64> {
        engine.erase(app, &self.user, self.session.as_deref())
    }
}

impl Perform for Expiry {
    fn perform(&self, engine: &Engine, _: &WholeStore) -> Result<Expired> {
        engine.expire(self)
    }
}

impl Perform for op::GetStats {
    fn perform(&self, engine: &Engine, _: &WholeStore) -> Result<Stats> {
        engine.stats(self.largest)
    }
}

impl Perform for op::Vacuum {
    fn perform(&self, engine: &Engine, _: &WholeStore) -> Result<()> {
        engine.backend.scrub(&Space::ALL.map(Space::range))
    }
}

impl Perform for op::CheckHealth {
    fn perform(&self, engine: &Engine, _: &Visible) -> Result<()> {
        engine.backend.health()
    }
}
