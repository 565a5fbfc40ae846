//! A run of a session's log, read within bounds that do not depend on the session's length.

use crate::api::session::Session;
use crate::rules::compaction::history::LoggedSummary;
use crate::rules::log::read::Read;
use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Seq};
use crate::types::session::SessionInfo;

/// Each has about a megabyte.
const PAGES_MAX: usize = 8;

/// The end of a stretch that is known before it is read.
#[derive(Clone, Copy)]
pub enum Bound {
    From(Seq),
    To(Seq),
}

/// The stored events of some positions, oldest first. The other positions were pruned.
pub struct Stretch {
    pub first: Seq,
    pub last: Seq,
    pub events: Vec<LoggedEvent>,
}

impl Stretch {
    pub fn read(session: &Session, bound: Bound, limit: u64) -> Result<Self> {
        let read = match bound {
            Bound::From(seq) => Read::from_seq(seq),
            Bound::To(seq) => Read::from_seq(seq).backward(),
        };
        let mut next = Some(Read { skip_pruned: true, ..read.limit(limit) });
        let (mut events, mut log_end) = (Vec::new(), Seq(0));
        for _ in 0..PAGES_MAX {
            let Some(read) = &next else { break };
            let page = session.read(read)?;
            events.extend(page.events);
            (next, log_end) = (page.next, page.session.last_seq);
        }
        let is_cut = next.is_some() || events.len() as u64 == limit;
        let reached = events.last().filter(|_| is_cut).map(|event| event.seq);
        Ok(match bound {
            Bound::From(first) => Self { first, last: reached.unwrap_or(log_end), events },
            Bound::To(last) => {
                events.reverse();
                Self { first: reached.unwrap_or(Seq(1)), last, events }
            }
        })
    }

    /// The events at those of some positions that are stored.
    pub fn between(&self, first: Seq, last: Seq) -> &[LoggedEvent] {
        let events = &self.events[self.events.partition_point(|event| event.seq < first)..];
        &events[..events.partition_point(|event| event.seq <= last)]
    }
}

/// How many events no summary covered right after a position. The store reads them all to tell the
/// prompt of that time. `summaries` are those up to the position, newest first.
pub fn backlog(info: &SessionInfo, summaries: &[LoggedSummary], at: Seq) -> u64 {
    let was_there = |it: &&LoggedSummary| it.committed_after.unwrap_or(it.summary.last_seq) < at;
    let covered = match info.keep_history {
        true => summaries.iter().find(was_there).map_or(Seq(0), |it| it.summary.last_seq),
        // An earlier time is refused unread.
        false => info.covered_seq,
    };
    at.0.saturating_sub(covered.0)
}
