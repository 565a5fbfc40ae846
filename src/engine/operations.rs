//! Each operation of a store, as the rule that decides it.

use super::feed::LocalFeed;
use super::{Engine, maintenance};
use crate::format::Row;
use crate::format::key::Space;
use crate::rules::compaction::commit::{self, Compacted};
use crate::rules::compaction::plan::{self, Plan};
use crate::rules::compaction::retention;
use crate::rules::compaction::ticket::Ticket;
use crate::rules::context::prompt::{self, Context};
use crate::rules::context::working_set::{self, WorkingSet};
use crate::rules::invocation::listing::{InvocationPage, InvocationQuery};
use crate::rules::invocation::replay::Replay;
use crate::rules::invocation::{self, ownership};
use crate::rules::log::append::Prepared;
use crate::rules::log::read::{self, Page, Read};
use crate::rules::log::rewind;
use crate::rules::session::head;
use crate::rules::session::listing::{self, SessionPage, SessionQuery};
use crate::rules::session::target::Target;
use crate::rules::state;
use crate::service::Service;
use crate::service::feed::Feed;
use crate::service::lifecycle::{Expired, Expiry, Publication, Stats};
use crate::service::report::{Progress, Verification};
use crate::types::append::{Append, Appended, Position};
use crate::types::error::Result;
use crate::types::event::{Point, Seq};
use crate::types::lease::{Claim, Lease};
use crate::types::meter::Tokens;
use crate::types::policy::CompactionPolicy;
use crate::types::session::{Edit, NewSession, SessionInfo, SessionKey};
use crate::types::state::{State, StateDelta};

impl Service for Engine {
    fn create(&self, key: &SessionKey, new: &NewSession, token: u64) -> Result<SessionInfo> {
        self.establish(&Target::published(key, Some(token)), new)
    }

    fn info(&self, target: &Target) -> Result<SessionInfo> {
        self.inspect(target, |ledger| Ok(ledger.head.info()))
    }

    fn edit(&self, target: &Target, edit: &Edit) -> Result<SessionInfo> {
        let mut info =
            self.update(target, |ledger| head::edit(ledger, edit).map(|()| ledger.head.info()))?;
        info.imported.iter_mut().for_each(|imported| imported.changed = true);
        Ok(info)
    }

    fn sessions(&self, query: &SessionQuery) -> Result<SessionPage> {
        self.view(|view| listing::page(view, query))
    }

    fn append(&self, target: &Target, append: &Append) -> Result<Appended> {
        let prepared = Prepared::new(append, &*self.ids)?;
        self.update_prefetching(
            target,
            |keys| prepared.lookups(keys),
            |ledger| prepared.apply(ledger),
        )
    }

    fn read(&self, target: &Target, read: &Read) -> Result<Page> {
        self.inspect(target, |ledger| read::page(ledger, read))
    }

    fn subscribe(&self, target: &Target, from: Option<Seq>) -> Result<Box<dyn Feed>> {
        Ok(Box::new(LocalFeed::open(self, target, from)?))
    }

    fn rewind(&self, target: &Target, before: &Point, marker: &str) -> Result<Position> {
        self.update(target, |ledger| rewind::rewind(ledger, before, marker))
    }

    fn state(&self, target: &Target) -> Result<State> {
        self.inspect(target, state::scope::merged)
    }

    fn state_at(&self, target: &Target, seq: Seq) -> Result<State> {
        self.inspect(target, |ledger| state::replay::state_at(ledger, seq.0))
    }

    fn shared_state(&self, app: &str, user: Option<&str>) -> Result<State> {
        self.view(|view| state::scope::shared(view, app, user))
    }

    fn seed_shared_state(&self, app: &str, user: &str, state: &StateDelta) -> Result<Vec<String>> {
        state.check()?;
        let mut skipped = Vec::new();
        for seed in state.to_record().into_iter().filter(|seed| seed.value.is_some()) {
            let Some(key) = state::scope::shared_key(app, user, &seed.key) else { continue };
            if !self.transact(&key, |view| state::scope::seed(view, &key, &seed))? {
                skipped.push(seed.key);
            }
        }
        Ok(skipped)
    }

    fn context(&self, target: &Target, filter_keep: usize) -> Result<(Context, Tokens)> {
        self.inspect(target, |ledger| prompt::context(ledger, filter_keep))
    }

    fn working_set(&self, target: &Target) -> Result<WorkingSet> {
        self.inspect(target, working_set::working_set)
    }

    fn plan(&self, target: &Target, policy: &CompactionPolicy) -> Result<Option<Plan>> {
        self.inspect(target, |ledger| plan::plan(ledger, policy, self.token()))
    }

    fn commit_summary(&self, target: &Target, ticket: &Ticket, text: &str) -> Result<Compacted> {
        self.update(target, |ledger| commit::commit(ledger, ticket, text))
    }

    fn prune(&self, target: &Target) -> Result<u64> {
        let mut total = 0;
        loop {
            let (pruned, is_done) = self.update(target, |ledger| {
                Ok((retention::prune(ledger)?, retention::is_caught_up(ledger)))
            })?;
            total += pruned;
            if is_done {
                return Ok(total);
            }
        }
    }

    fn invocations(&self, query: &InvocationQuery) -> Result<InvocationPage> {
        self.view(|view| invocation::listing::page(view, query, self.present()))
    }

    fn replay(&self, target: &Target, id: &str) -> Result<Replay> {
        self.inspect(target, |ledger| invocation::replay::replay(ledger, id))
    }

    fn claim(&self, target: &Target, claim: &Claim) -> Result<Lease> {
        self.update(target, |ledger| ownership::claim(ledger, claim))
    }

    fn renew(&self, target: &Target, lease: &Lease, hold: bool) -> Result<()> {
        self.update(target, |ledger| ownership::renew(ledger, lease, hold))
    }

    fn abandon(&self, target: &Target, id: &str) -> Result<()> {
        self.update(target, |ledger| {
            ownership::abandon(ledger, id)?;
            retention::enforce(ledger, 0).map(drop)
        })
    }

    fn fork(
        &self,
        target: &Target,
        before: Option<&Point>,
        child: &SessionKey,
        token: u64,
    ) -> Result<SessionInfo> {
        self.fork_session(target, before, child, token)
    }

    fn draft(&self, key: &SessionKey, new: &NewSession, token: u64) -> Result<SessionInfo> {
        self.establish(&Target::draft(key, token), new)
    }

    fn publish(&self, draft: &Target, publication: &Publication) -> Result<SessionInfo> {
        self.publish_draft(draft, publication)
    }

    fn delete(&self, target: &Target) -> Result<bool> {
        self.delete_target(target)
    }

    fn erase(&self, app: &str, user: &str, session: Option<&str>) -> Result<u64> {
        self.erase_subject(app, user, session)
    }

    fn expire(&self, expiry: &Expiry) -> Result<Expired> {
        self.expire_sessions(expiry)
    }

    fn stats(&self, largest: usize) -> Result<Stats> {
        self.count(largest)
    }

    fn dump(&self, sink: &mut dyn FnMut(Vec<Row>) -> Result<()>) -> Result<()> {
        maintenance::load::each_page(self.backend(), sink)
    }

    fn verify(&self, progress: &mut dyn FnMut(Progress) -> Result<()>) -> Result<Verification> {
        maintenance::verify::verify(self.backend(), progress)
    }

    fn vacuum(&self) -> Result<()> {
        self.backend.scrub(&Space::ALL.map(Space::range))
    }

    fn health(&self) -> Result<()> {
        self.backend.health()
    }

    fn close(&self) -> Result<()> {
        self.backend.close()
    }
}
