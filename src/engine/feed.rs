//! Subscriptions: each reads the log at its own pace, and sleeps until a commit wakes it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::Engine;
use super::operations::Perform;
use crate::rules::log::read::Read;
use crate::rules::session::target::Target;
use crate::service::feed::{Feed, Update};
use crate::service::operations::GetSession;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;

pub(super) struct LocalFeed {
    engine: Arc<Engine>,
    target: Target,
    nonce: u64,
    bell: Receiver<()>,
    next_seq: Seq,
    page: VecDeque<Update>,
    is_live: bool,
    /// Whether the log may hold more than has been read.
    is_behind: bool,
}

impl LocalFeed {
    pub fn open(engine: &Engine, target: &Target, from: Option<Seq>) -> Result<Self> {
        let info = GetSession.perform(engine, target)?;
        let engine = engine.this.upgrade().ok_or(Error::Closed)?;
        let target = Target::published(&info.key, Some(info.incarnation.0));
        let nonce = engine.nonce();
        let bell = engine.watchers.watch(&target.head_key(engine.naming()), nonce);
        let next_seq = from.unwrap_or(info.unbroken_from);
        Ok(Self {
            engine,
            target,
            nonce,
            bell,
            next_seq,
            page: VecDeque::new(),
            is_live: false,
            is_behind: true,
        })
    }

    fn fill(&mut self) -> Result<()> {
        let page = Read::from_seq(self.next_seq).perform(&self.engine, &self.target)?;
        if let Some(last) = page.events.last() {
            self.next_seq = Seq(last.seq.0 + 1);
        }
        self.page.extend(page.events.into_iter().map(Update::Event));
        self.is_behind = page.next.is_some();
        if !self.is_behind && !std::mem::replace(&mut self.is_live, true) {
            self.page.push_back(Update::CaughtUp(page.session.last_seq));
        }
        Ok(())
    }
}

impl Feed for LocalFeed {
    fn next(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let started = Instant::now();
        while self.page.is_empty() {
            if self.is_behind {
                self.fill()?;
                continue;
            }
            let until_poll = self.engine.watchers.poll(self.engine.backend());
            let left = timeout.saturating_sub(started.elapsed());
            self.is_behind = self.bell.recv_timeout(left.min(until_poll)).is_ok();
            if !self.is_behind && left <= until_poll {
                break;
            }
        }
        Ok(self.page.pop_front())
    }
}

impl Drop for LocalFeed {
    fn drop(&mut self) {
        self.engine.watchers.unwatch(self.engine.naming().session(&self.target.key), self.nonce);
    }
}
