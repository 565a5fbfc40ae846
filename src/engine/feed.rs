//! Subscriptions: each reads the log at its own pace, and sleeps until a commit wakes it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::Engine;
use super::operations::Perform;
use crate::format::key::Partition;
use crate::rules::log::read::Read;
use crate::rules::session::target::Target;
use crate::service::feed::{Feed, Update};
use crate::service::operations::GetSession;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;

/// How soon a subscriber notices another process's commit, or that the store has closed.
const POLL: Duration = Duration::from_millis(200);

/// The bells of each session's subscribers, by a token of the subscriber's.
#[derive(Default)]
pub(super) struct Watchers(RwLock<HashMap<Partition, HashMap<u64, SyncSender<()>>>>);

impl Watchers {
    pub fn wake(&self, session: Partition) {
        for bell in self.0.read().get(&session).into_iter().flat_map(HashMap::values) {
            // A full channel means that it has been rung already.
            bell.try_send(()).ok();
        }
    }
}

pub(super) struct LocalFeed {
    engine: Arc<Engine>,
    target: Target,
    token: u64,
    bell: Receiver<()>,
    next_seq: Seq,
    page: VecDeque<Update>,
    is_live: bool,
}

impl LocalFeed {
    pub fn open(engine: &Engine, target: &Target, from: Option<Seq>) -> Result<Self> {
        let info = GetSession.perform(engine, target)?;
        let engine = engine.this.upgrade().ok_or(Error::Closed)?;
        let (token, (ringer, bell)) = (engine.token(), sync_channel(1));
        engine
            .watchers
            .0
            .write()
            .entry(Partition::of(&info.key))
            .or_default()
            .insert(token, ringer);
        let target = Target::published(&info.key, Some(info.incarnation.0));
        let next_seq = from.unwrap_or(info.unbroken_from);
        Ok(Self { engine, target, token, bell, next_seq, page: VecDeque::new(), is_live: false })
    }

    fn fill(&mut self) -> Result<()> {
        let page = Read::from_seq(self.next_seq).perform(&self.engine, &self.target)?;
        if let Some(last) = page.events.last() {
            self.next_seq = Seq(last.seq.0 + 1);
        }
        self.page.extend(page.events.into_iter().map(Update::Event));
        if page.next.is_none() && !std::mem::replace(&mut self.is_live, true) {
            self.page.push_back(Update::CaughtUp(page.session.last_seq));
        }
        Ok(())
    }
}

impl Feed for LocalFeed {
    fn next(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let started = Instant::now();
        while self.page.is_empty() {
            self.fill()?;
            let left = timeout.saturating_sub(started.elapsed());
            if !self.page.is_empty() || left.is_zero() {
                break;
            }
            self.bell.recv_timeout(left.min(POLL)).ok();
        }
        Ok(self.page.pop_front())
    }
}

impl Drop for LocalFeed {
    fn drop(&mut self) {
        let (session, mut watchers) =
            (Partition::of(&self.target.key), self.engine.watchers.0.write());
        let bells = watchers.entry(session).or_default();
        bells.remove(&self.token);
        if bells.is_empty() {
            watchers.remove(&session);
        }
    }
}
