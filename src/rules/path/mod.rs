//! A path: the conversation of a verbatim session, as the positions of its messages in their order.
//!
//! Such a session's log has every message of every branch. Its framework says which of them an agent
//! is on, and then no prompt, summary or hit shows any other.

pub(crate) mod compaction;
pub(crate) mod prompt;
mod summaries;

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::log::undone::Undone;
use super::log::{filing, stored};
use crate::dialect::{self, Log};
use crate::ledger::Ledger;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};

/// Few enough that little is fetched in vain.
const BATCH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Path(pub Arc<[u64]>);

impl Path {
    pub fn of(positions: impl IntoIterator<Item = Seq>) -> Self {
        Self(positions.into_iter().map(|seq| seq.0).collect())
    }

    /// The one that the session's framework has stored last, if it stores any.
    pub fn stored(ledger: &Ledger) -> Result<Option<Self>> {
        let found = ledger.head.verbatim.then(|| dialect::stored_path(ledger)).transpose()?;
        Ok(found.flatten().map(|positions| Self(positions.into())))
    }

    fn check(&self, ledger: &Ledger) -> Result<()> {
        match self.0.iter().find(|seq| !(1..=ledger.head.last_seq).contains(seq)) {
            _ if !ledger.head.verbatim => Err(Error::invalid("only a verbatim session has paths")),
            Some(outside) => Err(stored::past_the_end(ledger, *outside)),
            None => Ok(()),
        }
    }
}

/// The events at some positions, in that order. In place of an alias comes what it stands for.
pub(crate) fn events<'a>(
    ledger: &'a Ledger,
    positions: impl IntoIterator<Item = u64, IntoIter: 'a>,
) -> impl Iterator<Item = Result<LoggedEvent>> + 'a {
    let mut positions = positions.into_iter();
    let batches = std::iter::from_fn(move || {
        Some(Vec::from_iter(positions.by_ref().take(BATCH))).filter(|batch| !batch.is_empty())
    });
    let read = move |batch: Vec<u64>| -> Result<Vec<LoggedEvent>> {
        let events = ledger.at(&batch)?;
        let originals = Vec::from_iter(events.iter().filter_map(|it| dialect::aliased(it)));
        let mut originals = ledger.at(&originals)?.into_iter();
        let resolved =
            |it: LoggedEvent| dialect::aliased(&it).and_then(|_| originals.next()).unwrap_or(it);
        Ok(events.into_iter().map(resolved).collect())
    };
    batches.map(read).flatten_ok()
}

impl Log for Ledger<'_, '_> {
    fn at(&self, positions: &[u64]) -> Result<Vec<LoggedEvent>> {
        if positions.is_empty() {
            return Ok(Vec::new());
        }
        // What is on a path counts, whatever a rewind has undone.
        let found = stored::many(self, positions, &Undone::default())?.into_iter().zip(positions);
        found.map(|(event, seq)| event.ok_or_else(|| stored::missing(self, *seq))).collect()
    }

    fn filed_backward(
        &self,
        prefix: &str,
    ) -> Result<Box<dyn Iterator<Item = Result<LoggedEvent>> + '_>> {
        let entries = filing::backward(self, prefix, None)?.dedup_by(|a, b| match (a, b) {
            (Ok(a), Ok(b)) => a.0 == b.0,
            _ => false,
        });
        Ok(Box::new(entries.map(|entry| Ok(self.at(&[entry?.1])?.remove(0)))))
    }
}

/// A path that can say what is on it.
#[derive(Debug)]
pub(crate) struct Places {
    positions: Arc<[u64]>,
    places: HashMap<u64, usize>,
}

impl Places {
    pub fn of(Path(positions): &Path) -> Self {
        Self { places: positions.iter().copied().zip(0..).collect(), positions: positions.clone() }
    }

    /// Those of the stored path, up to the last response whose request is on record, if any is. What
    /// follows that may be something that no model is meant to see. It reads all of its events.
    pub fn stored(ledger: &Ledger) -> Result<Option<Self>> {
        let Some(Path(positions)) = Path::stored(ledger)? else { return Ok(None) };
        let found = events(ledger, positions.iter().copied());
        let mut found: Vec<_> = found.map_ok(|it| (it.seq, !it.sent.is_empty())).try_collect()?;
        if let Some(last) = found.iter().rposition(|(_, is_on_record)| *is_on_record) {
            found.truncate(last + 1);
        }
        Ok(Some(Self::of(&Path::of(found.into_iter().map(|(seq, _)| seq)))))
    }

    pub fn has(&self, seq: u64) -> bool {
        self.places.contains_key(&seq)
    }

    /// The positions before one that it has, the nearest first, and those after it.
    pub fn around(&self, seq: u64, count: usize) -> impl Iterator<Item = u64> {
        let sides =
            self.places.get(&seq).map(|at| (&self.positions[..*at], &self.positions[at + 1..]));
        let (before, after) = sides.unwrap_or_default();
        before.iter().rev().take(count).chain(after.iter().take(count)).copied()
    }
}
