//! Reading the log, forward, backward or by its tail, a page at a time.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::selection::Selection;
use super::undone::Undone;
use super::{filing, stored};
use crate::ledger::Ledger;
use crate::rules::path::Places;
use crate::rules::state;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::limits;
use crate::types::session::SessionInfo;
use crate::types::state::State;

/// Which events to read. The default is all that are stored, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Read {
    /// The first position to read: in a backward read, the newest.
    pub from: Option<Seq>,
    /// The last position to read.
    pub to: Option<Seq>,
    /// Only this many of the log's newest positions.
    pub tail: Option<u64>,
    /// Newest first.
    pub backward: bool,
    /// At most this many events, over all pages.
    pub limit: Option<u64>,
    /// Pass over pruned positions, as a read without `from` always does.
    pub skip_pruned: bool,
    /// Also return the merged state, from the same snapshot as the first page.
    pub with_state: bool,
    /// Which events to give. A page may then be empty before the last.
    pub only: Selection,
    /// If there are any, reads these positions in place of a range: at most 1,000, in the log's
    /// order. One that holds no event is passed over.
    pub at: Vec<Seq>,
    /// Reads by [key](crate::Event::key) in place of a range: for each key that begins with this,
    /// in the order of the keys, its newest live event.
    pub key_prefix: Option<String>,
    /// With `key_prefix`, only the keys that come after this one in the read's direction.
    pub past_key: Option<String>,
}

impl Read {
    /// Every stored event.
    pub fn all() -> Self {
        Self::default()
    }

    /// From a position on. Meeting a pruned position is then an error.
    pub fn from_seq(seq: Seq) -> Self {
        Self { from: Some(seq), ..Self::default() }
    }

    /// The newest events, oldest first.
    pub fn tail(count: u64) -> Self {
        Self { tail: Some(count), ..Self::default() }
    }

    /// The events at some positions.
    pub fn at(positions: impl IntoIterator<Item = Seq>) -> Self {
        let at = Vec::from_iter(positions);
        Self { limit: at.is_empty().then_some(0), at, ..Self::default() }
    }

    /// The newest live event under each key that has a prefix.
    pub fn keys(prefix: impl Into<String>) -> Self {
        Self { key_prefix: Some(prefix.into()), ..Self::default() }
    }

    /// Up to and including a position.
    pub fn to(mut self, seq: Seq) -> Self {
        self.to = Some(seq);
        self
    }

    /// Newest first.
    pub fn backward(mut self) -> Self {
        self.backward = true;
        self
    }

    /// At most this many events.
    pub fn limit(mut self, count: u64) -> Self {
        self.limit = Some(count);
        self
    }

    /// Also returns the merged state.
    pub fn with_state(mut self) -> Self {
        self.with_state = true;
        self
    }

    /// Whether it names its events, by position or by key.
    pub(crate) fn is_pick(&self) -> bool {
        !self.at.is_empty() || self.key_prefix.is_some()
    }

    pub(crate) fn check(&self) -> Result<()> {
        limits::check("the number of positions to read", self.at.len(), limits::PAGE_MAX_ENTRIES)?;
        self.key_prefix
            .iter()
            .chain(&self.past_key)
            .try_for_each(|it| limits::check_name("a key", it))?;
        let is_range = self.from.or(self.to).is_some() || self.tail.is_some();
        if [is_range, !self.at.is_empty(), self.key_prefix.is_some()]
            .into_iter()
            .filter(|it| *it)
            .count()
            > 1
        {
            return Err(Error::invalid(
                "a read takes a range, positions or keys, but only one of them",
            ));
        }
        if self.past_key.is_some() && self.key_prefix.is_none() {
            return Err(Error::invalid("past_key needs a key_prefix, which may be empty"));
        }
        Ok(())
    }

    fn page_size(&self) -> usize {
        self.limit.unwrap_or(u64::MAX).min(limits::PAGE_MAX_ENTRIES as u64) as usize
    }

    /// Its first so many positions and the rest, if it gives all between its two ends.
    pub(crate) fn split(&self, positions: u64) -> Option<(Self, Self)> {
        let (Seq(from), Seq(to)) = (self.from?, self.to?);
        let step = |by| Some(Seq(if self.backward { from - by } else { from + by }));
        (self.limit.is_none()
            && self.only.is_everything()
            && (1..=from.abs_diff(to)).contains(&positions))
        .then(|| {
            let near = Self { to: step(positions - 1), ..self.clone() };
            (near, Self { from: step(positions), ..self.clone() })
        })
    }

    fn span(&self, last_seq: u64) -> RangeInclusive<u64> {
        let (low, high) = if self.backward { (self.to, self.from) } else { (self.from, self.to) };
        let floor = self.tail.map_or(0, |tail| last_seq.saturating_sub(tail)) + 1;
        low.map_or(floor, |seq| seq.0.max(floor))..=high.map_or(last_seq, |seq| seq.0.min(last_seq))
    }
}

/// One page of a read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// The session when the page was read.
    pub session: SessionInfo,
    /// The events, undone ones and rewind markers included.
    pub events: Vec<LoggedEvent>,
    /// The merged state, if the read asked for it.
    pub state: Option<State>,
    /// The read that gives the rest, if there is more.
    pub next: Option<Read>,
}

pub(crate) fn page(ledger: &Ledger, read: &Read) -> Result<Page> {
    let (mut events, rest) = if read.is_pick() { pick(ledger, read)? } else { scan(ledger, read)? };
    if read.only.viewer.is_some()
        && let Some(path) = Places::stored(ledger)?
    {
        events.retain(|event| path.has(event.seq.0));
    }
    let limit = read.limit.map(|limit| limit - events.len() as u64);
    let next = rest.filter(|_| limit != Some(0)).map(|rest| Read {
        limit,
        backward: read.backward,
        only: read.only.clone(),
        ..rest
    });
    let state = read.with_state.then(|| state::scope::merged(ledger)).transpose()?;
    Ok(Page { session: ledger.head.info(), events, state, next })
}

/// A page of a range, and what is left of that.
fn scan(ledger: &Ledger, read: &Read) -> Result<(Vec<LoggedEvent>, Option<Read>)> {
    let (backward, size) = (read.backward, read.page_size());
    let skip_pruned = read.skip_pruned || read.from.is_none();
    let mut span = read.span(ledger.head.last_seq);
    if read.only.live {
        span = Undone::load(ledger, *span.start())?.trim(span);
    }
    let (mut low, mut high) = span.into_inner();
    let expected = if read.only.is_narrow() { limits::PAGE_MAX_ENTRIES } else { size };
    let mut stored = stored::events(ledger, low..=high, backward, expected)?;
    let (mut events, mut bytes) = (Vec::new(), 0);
    while low <= high && events.len() < size && bytes < limits::PAGE_MAX_BYTES {
        let due = if backward { high } else { low };
        match stored.next().transpose()? {
            Some(event) if skip_pruned || event.seq.0 == due => {
                if backward {
                    high = event.seq.0 - 1
                } else {
                    low = event.seq.0 + 1
                }
                bytes += event.size();
                events.extend(read.only.admits(ledger, &event)?.then_some(event));
            }
            None if skip_pruned => low = high + 1,
            _ if bytes == 0 => return Err(stored::pruned(ledger, due)),
            // The next page reports the gap.
            _ => break,
        }
    }

    let (from, to) = if backward { (high, low) } else { (low, high) };
    let rest = Read { skip_pruned, ..Read::from_seq(Seq(from)).to(Seq(to)) };
    Ok((events, (low <= high).then_some(rest)))
}

/// A page of the events that a read names, and what is left of them.
fn pick(ledger: &Ledger, read: &Read) -> Result<(Vec<LoggedEvent>, Option<Read>)> {
    /// Few enough that little is fetched in vain when a page fills up.
    const BATCH: usize = 256;
    let (undone, size) = (Undone::load(ledger, 1)?, read.page_size());
    let mut positions = Vec::from_iter(read.at.iter().map(|seq| seq.0).sorted().dedup());
    if let Some(prefix) = &read.key_prefix {
        let keys = (prefix.as_str(), read.past_key.as_deref());
        positions = filing::newest(ledger, keys, read.backward, &undone, size)?;
    } else if read.backward {
        positions.reverse();
    }

    let batches = positions.chunks(BATCH).map(|batch| stored::many(ledger, batch, &undone));
    let mut stored = batches.flatten_ok();
    let (mut events, mut bytes, mut done, mut past_key) = (Vec::new(), 0, 0, None);
    while events.len() < size
        && bytes < limits::PAGE_MAX_BYTES
        && let Some(found) = stored.next().transpose()?
    {
        done += 1;
        match found {
            Some(event) => {
                (bytes, past_key) = (bytes + event.size(), event.key.clone());
                events.extend(read.only.admits(ledger, &event)?.then_some(event));
            }
            None if read.key_prefix.is_some() => {
                return Err(stored::missing(ledger, positions[done - 1]));
            }
            None => {}
        }
    }
    let rest = match &read.key_prefix {
        Some(prefix) => (done < positions.len() || done == size)
            .then(|| Read { past_key, ..Read::keys(prefix) }),
        None => {
            (done < positions.len()).then(|| Read::at(positions[done..].iter().copied().map(Seq)))
        }
    };
    Ok((events, rest))
}
