//! The working set: everything that a framework needs in order to build its own prompt.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::record::Carry;
use crate::ledger::Ledger;
use crate::rules::compaction::summary::{self, Summary};
use crate::rules::invocation::stored as invocations;
use crate::rules::log::stored;
use crate::rules::state;
use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Seq};
use crate::types::session::SessionInfo;
use crate::types::state::State;

/// A session's summaries, events and state, from one snapshot. Its size does not grow with age.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WorkingSet {
    /// The session when this was read.
    pub session: SessionInfo,
    /// The merged state.
    pub state: State,
    /// The live summaries, oldest first.
    pub summaries: Vec<Summary>,
    /// The covered events that an open call or task, an anchor or an unfinished invocation needs.
    pub pinned: Vec<LoggedEvent>,
    /// Every uncovered event, undone ones and rewind markers included.
    pub events: Vec<LoggedEvent>,
    /// The invocations that have an event here, and whose first event is covered.
    pub covered_invocations: BTreeSet<String>,
}

pub(crate) fn working_set(ledger: &Ledger) -> Result<WorkingSet> {
    let mut summaries = summary::live(ledger)?;
    let carry = summaries.last_mut().and_then(|newest| newest.carry.take()).unwrap_or_default();
    let pinned: Vec<_> = pinned(ledger, &carry.in_force(ledger)?)?.into_values().collect();
    let events: Vec<_> = stored::forward(ledger, ledger.uncovered())?.collect::<Result<_>>()?;
    Ok(WorkingSet {
        session: ledger.head.info(),
        state: state::scope::merged(ledger)?,
        summaries: summaries.into_iter().map(Summary::from_record).collect(),
        covered_invocations: covered_invocations(ledger, pinned.iter().chain(&events))?,
        pinned,
        events,
    })
}

fn covered_invocations<'a>(
    ledger: &Ledger,
    events: impl Iterator<Item = &'a LoggedEvent>,
) -> Result<BTreeSet<String>> {
    let covered = 1..=ledger.progress().covered;
    let mut found = BTreeSet::new();
    for id in events.filter_map(|event| event.invocation_id.as_ref()).collect::<BTreeSet<_>>() {
        if invocations::get(ledger, id)?.is_some_and(|run| covered.contains(&run.first_seq)) {
            found.insert(id.clone());
        }
    }
    Ok(found)
}

fn pinned(ledger: &Ledger, carry: &Carry) -> Result<BTreeMap<Seq, LoggedEvent>> {
    let mut events = Vec::new();
    for seq in carry.call_events().iter().chain(carry.anchors.values()) {
        events.extend(stored::get(ledger, *seq)?);
    }
    for (scope, task) in &carry.tasks {
        for event in stored::forward(ledger, task.first_seq..=task.last_seq)? {
            events.extend(
                Some(event?).filter(|event| event.is_live() && event.scope.as_ref() == Some(scope)),
            );
        }
    }
    for id in &carry.invocations {
        let Some(run) = invocations::get(ledger, id)?.filter(|run| run.is_unfinished()) else {
            continue;
        };
        for event in invocations::events(ledger, &run, ledger.progress().covered)? {
            events.push(event?);
        }
    }
    Ok(events.into_iter().map(|event| (event.seq, event)).collect())
}
