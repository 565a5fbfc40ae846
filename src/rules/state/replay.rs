//! A session's own state at any position: the nearest snapshot, then the deltas after it.
//!
//! Undone events take part, because a rewind's marker carries the delta that takes them back.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::scope;
use crate::format::key::Space;
use crate::format::record::{self, Baseline};
use crate::ledger::Ledger;
use crate::rules::compaction::summary::{self, Attachment};
use crate::rules::log::stored;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::json::Json;
use crate::types::state::{Scope, State, StateDelta};

pub(crate) fn state_at(ledger: &Ledger, seq: u64) -> Result<State> {
    if seq > ledger.head.last_seq {
        return Err(stored::past_the_end(ledger, seq));
    }
    let (mut state, first) = match summary::nearest_with_snapshot(ledger, seq, Attachment::State)? {
        Some(summary) => (snapshot(summary.state), summary.last_seq + 1),
        None => (State::new(), 0),
    };
    advance(ledger, &mut state, first..=seq).map_err(|error| match error {
        Error::Pruned { .. } => {
            Error::Pruned { requested: Seq(seq), oldest: Seq(ledger.progress().covered) }
        }
        error => error,
    })?;
    Ok(state)
}

/// Applies what happened at some positions. Position 0 holds the initial state.
pub(crate) fn advance(ledger: &Ledger, state: &mut State, span: RangeInclusive<u64>) -> Result<()> {
    each_delta(ledger, span, |delta| apply(state, delta))
}

/// The last change of each of the session's own keys at some positions.
pub(crate) fn changes(
    ledger: &Ledger,
    span: RangeInclusive<u64>,
) -> Result<BTreeMap<String, Option<String>>> {
    let mut changes = BTreeMap::new();
    each_delta(ledger, span, |delta| {
        changes.extend(
            own(delta).map(|(key, value)| (key.to_owned(), value.map(|it| it.as_str().to_owned()))),
        );
    })?;
    Ok(changes)
}

fn each_delta(
    ledger: &Ledger,
    span: RangeInclusive<u64>,
    mut take: impl FnMut(&StateDelta),
) -> Result<()> {
    let mut next = (*span.start()).max(1);
    let baselines = ledger.view.records(ledger.keys.span(Space::Baseline, span.clone()));
    let stops = baselines.map_ok(|(key, Baseline { delta })| (key.position(), delta));
    for stop in stops.chain([Ok((*span.end(), Vec::new()))]) {
        let (last, baseline) = stop?;
        for event in stored::unbroken(ledger, next..=last)? {
            take(&event?.state_delta);
        }
        take(&StateDelta::from_record(baseline));
        next = last + 1;
    }
    Ok(())
}

fn own(delta: &StateDelta) -> impl Iterator<Item = (&str, Option<&Json>)> {
    delta.iter().filter(|(key, _)| Scope::of(key) == Scope::Session)
}

pub(crate) fn snapshot(assignments: Vec<record::Assignment>) -> State {
    let mut state = State::new();
    apply(&mut state, &StateDelta::from_record(assignments));
    state
}

fn apply(state: &mut State, delta: &StateDelta) {
    for (key, value) in own(delta) {
        match value {
            Some(value) => state.insert(key.to_owned(), value.clone()),
            None => state.remove(key),
        };
    }
}

/// Changes the state without an event, and logs the change at a position so that replay finds it.
pub(crate) fn add_baseline(ledger: &mut Ledger, position: u64, delta: &StateDelta) -> Result<()> {
    let mut delta = delta.to_record();
    scope::apply(ledger, &delta);
    delta.retain(|assignment| Scope::of(&assignment.key) == Scope::Session);
    if !delta.is_empty() {
        let key = ledger.keys.at(Space::Baseline, position);
        let mut baseline: Baseline = ledger.view.get(&key)?.unwrap_or_default();
        baseline.delta.extend(delta);
        ledger.view.put(key, &baseline);
    }
    Ok(())
}
