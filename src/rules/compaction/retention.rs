//! Retention: removing covered events and checkpoints, unless something still needs them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::summary;
use crate::format::key::{Key, Space};
use crate::format::record::{Carry, Invocation, Phase, Pins, Task};
use crate::ledger::Ledger;
use crate::rules::context::standing;
use crate::rules::invocation::stored as invocations;
use crate::rules::log::{filing, stored};
use crate::rules::recall::{index, vectors};
use crate::rules::request::texts;
use crate::types::error::Result;
use crate::types::event::LoggedEvent;

/// How far one commit catches up on a history that is no longer kept.
const CATCH_UP_POSITIONS: u64 = 4096;

/// Keeps whatever is covered from now on, and ends the choice to delete it.
pub(crate) fn keep_history(ledger: &mut Ledger) {
    if !std::mem::replace(&mut ledger.head.keep_history, true) {
        (ledger.head.kept_from, ledger.head.lean) = (*ledger.uncovered().start(), false);
    }
}

/// Formats 1 and 2 deleted by default, so a session of theirs that keeps no history may never have
/// been meant to lose any. It takes the choice of whoever compacts it next.
pub(crate) fn choose_if_unchosen(ledger: &mut Ledger, keeps_history: bool) {
    match (ledger.head.keep_history || ledger.head.lean, keeps_history) {
        (true, _) => {}
        (false, true) => keep_history(ledger),
        (false, false) => ledger.head.lean = true,
    }
}

/// Stops keeping history, and removes one batch of it. Returns how many events went.
pub(crate) fn prune(ledger: &mut Ledger) -> Result<u64> {
    if ledger.head.verbatim {
        return Ok(0);
    }
    (ledger.head.kept_from, ledger.head.lean) = (0, true);
    if std::mem::take(&mut ledger.head.keep_history)
        && let Some(oldest) = summary::live(ledger)?.first()
    {
        summary::delete(ledger, 0..=oldest.last_seq - 1)?;
    }
    standing::forget_superseded(ledger);
    enforce(ledger, 0)
}

/// Whether every covered position has been judged.
pub(crate) fn is_caught_up(ledger: &Ledger) -> bool {
    ledger.progress().judged >= ledger.progress().covered
}

/// Judges what has just been covered, and again what a pin has let go. Returns how many events went.
pub(crate) fn enforce(ledger: &mut Ledger, newly_covered: u64) -> Result<u64> {
    if ledger.head.keep_history || !ledger.head.lean {
        return Ok(0);
    }
    let Some(newest) = summary::newest(ledger)? else { return Ok(0) };
    let pins_key = ledger.keys.prefix(Space::Pins);
    let earlier: Pins = ledger.view.get(&pins_key)?.unwrap_or_default();
    let judged = ledger.progress().judged;
    let up_to = newest.last_seq.min(judged + newly_covered + CATCH_UP_POSITIONS);

    let mut judge = Judge::new(ledger, summary::carry(ledger, Some(&newest))?.in_force(ledger)?);
    judge.revisit(&earlier, judged)?;
    judge.events(stored::forward(ledger, judged + 1..=up_to)?)?;
    // A checkpoint can be written at a position after that was judged.
    for found in invocations::checkpoints_at(ledger, judged..=up_to) {
        let (key, checkpoint) = found?;
        if !judge.is_needed(&checkpoint.invocation_id)? {
            judge.doomed_checkpoints.push(key);
        }
    }

    let (pins, events, checkpoints) = judge.verdict();
    checkpoints.into_iter().for_each(|key| ledger.view.delete(key));
    for (seq, (payload_bytes, key)) in &events {
        if let Some(key) = key {
            filing::remove(ledger.view, ledger.keys, filing::entry(ledger.keys, key, *seq))?;
        }
        ledger.view.delete(ledger.keys.at(Space::Event, *seq));
        ledger.head.payload_bytes = ledger.head.payload_bytes.saturating_sub(*payload_bytes);
    }
    if pins != earlier {
        ledger.view.put(pins_key, &pins);
    }
    let progress = ledger.progress_mut();
    progress.judged = up_to;
    progress.pruned_count += events.len() as u64;
    progress.last_pruned = events.keys().copied().fold(progress.last_pruned, u64::max);
    let last_pruned = progress.last_pruned;
    index::forget(ledger, 0..=last_pruned)?;
    vectors::keep_only(ledger, last_pruned + 1..=u64::MAX)?;
    texts::prune(ledger)?;
    Ok(events.len() as u64)
}

/// Whether an invocation needs its covered records. A completed one does until its end is
/// covered too, because until then a rewind can reopen it.
fn needs_its_records(invocation: &Invocation, covered: u64) -> bool {
    invocation.is_unfinished()
        || (invocation.phase() == Phase::Completed && invocation.last_seq > covered)
}

/// Events by their positions, each with the size of its payload, and its key.
type Doomed = BTreeMap<u64, (u64, Option<String>)>;

struct Judge<'a, 'r> {
    ledger: &'a Ledger<'a, 'r>,
    /// The next overlap, the carried calls, the anchors and the standing events.
    single_events: BTreeSet<u64>,
    tasks: BTreeMap<String, Task>,
    /// Whether each invocation met so far needs its records.
    invocations: BTreeMap<String, bool>,
    doomed_events: Doomed,
    doomed_checkpoints: Vec<Key>,
}

impl<'a, 'r> Judge<'a, 'r> {
    fn new(ledger: &'a Ledger<'a, 'r>, carry: Carry) -> Self {
        let mut single_events = carry.call_events();
        single_events.extend(carry.anchors.values().chain(&carry.next_overlap));
        single_events.extend(standing::pinned(ledger));
        let (invocations, doomed_events, doomed_checkpoints) = Default::default();
        Self {
            ledger,
            single_events,
            tasks: carry.tasks,
            invocations,
            doomed_events,
            doomed_checkpoints,
        }
    }

    fn is_needed(&mut self, id: &str) -> Result<bool> {
        if let Some(known) = self.invocations.get(id) {
            return Ok(*known);
        }
        let covered = self.ledger.progress().covered;
        let needs =
            invocations::get(self.ledger, id)?.is_some_and(|run| needs_its_records(&run, covered));
        self.invocations.insert(id.to_owned(), needs);
        Ok(needs)
    }

    /// A pin holds its own events only, so one forgotten approval cannot stop all pruning.
    fn is_pinned(&mut self, event: &LoggedEvent) -> Result<bool> {
        let task = event.scope.as_ref().and_then(|scope| self.tasks.get(scope));
        Ok(event.is_live()
            && (self.single_events.contains(&event.seq.0)
                || task.is_some_and(|task| task.first_seq <= event.seq.0)
                || event.invocation_id.as_ref().map_or(Ok(false), |id| self.is_needed(id))?))
    }

    fn events(&mut self, events: impl Iterator<Item = Result<LoggedEvent>>) -> Result<()> {
        for event in events {
            let event = event?;
            if !self.is_pinned(&event)? {
                self.doomed_events
                    .insert(event.seq.0, (event.payload.len() as u64, event.event.key));
            }
        }
        Ok(())
    }

    /// Judges again, up to a position, only what was held by a pin that is gone.
    fn revisit(&mut self, earlier: &Pins, up_to: u64) -> Result<()> {
        let ledger = self.ledger;
        for seq in earlier.events.iter().filter(|seq| **seq <= up_to) {
            if !self.single_events.contains(seq) {
                self.events(stored::get(ledger, *seq).transpose().into_iter())?;
            }
        }
        for (scope, task) in &earlier.tasks {
            if self.tasks.get(scope).is_none_or(|open| open.first_seq != task.first_seq) {
                self.events(stored::forward(ledger, task.first_seq..=task.last_seq.min(up_to))?)?;
            }
        }
        let mut released = BTreeMap::new();
        for id in &earlier.invocations {
            if let Some(run) = invocations::get(ledger, id)?
                && !self.is_needed(id)?
            {
                released.insert(id, run);
            }
        }
        // Their runs overlap, so what they cover together is read once.
        let run_of = |id: Option<&String>| released.get(id?);
        for span in joined(released.values().map(|run| run.event_span(up_to))) {
            let is_released = |event: &LoggedEvent| {
                let run = run_of(event.invocation_id.as_ref());
                event.is_live()
                    && run.is_some_and(|run| run.event_span(up_to).contains(&event.seq.0))
            };
            self.events(stored::forward(ledger, span)?.filter_ok(is_released))?;
        }
        for span in joined(released.values().map(|run| run.began_after..=run.last_seq.min(up_to))) {
            for found in invocations::checkpoints_at(ledger, span) {
                let (key, checkpoint) = found?;
                if run_of(Some(&checkpoint.invocation_id))
                    .is_some_and(|run| run.run().contains(&key.position()))
                {
                    self.doomed_checkpoints.push(key);
                }
            }
        }
        Ok(())
    }

    fn verdict(self) -> (Pins, Doomed, Vec<Key>) {
        let invocations =
            self.invocations.into_iter().filter_map(|(id, needs)| needs.then_some(id));
        let pins = Pins {
            events: self.single_events.into_iter().collect(),
            invocations: invocations.collect(),
            tasks: self.tasks,
        };
        (pins, self.doomed_events, self.doomed_checkpoints)
    }
}

/// The same positions, in spans that do not overlap.
fn joined(
    spans: impl Iterator<Item = RangeInclusive<u64>>,
) -> impl Iterator<Item = RangeInclusive<u64>> {
    let sorted = spans.filter(|span| !span.is_empty()).sorted_by_key(|span| *span.start());
    sorted.coalesce(|a, b| match b.start() <= a.end() {
        true => Ok(*a.start()..=*a.end().max(b.end())),
        false => Err((a, b)),
    })
}
