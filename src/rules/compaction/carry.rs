//! What covered events leave open: calls, tasks, anchors and invocations.
//!
//! Each summary stores this as of its end, so nothing ever looks behind the newest summary.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::iter::repeat;
use std::ops::RangeInclusive;

use crate::format::record::{CarriedCalls, Carry, Invocation, Task};
use crate::ledger::Ledger;
use crate::rules::invocation;
use crate::rules::log::answer;
use crate::types::error::Result;
use crate::types::event::{Call, Event, LoggedEvent};

/// A prompt shows this many covered events with an unanswered call. An older one comes back with its answer.
const SHOWN_CALLS_MAX: usize = 16;

/// Works out the next summary's [`Carry`] from the last one's and the events between the two.
pub(super) struct Fold {
    calls: Vec<CarriedCalls>,
    /// The place in `calls` of each open call that the window names. Old ones may be many.
    callers: HashMap<String, usize>,
    anchors: BTreeMap<String, u64>,
    tasks: BTreeMap<String, Task>,
    invocations: BTreeSet<String>,
    overlap: VecDeque<u64>,
    overlap_size: u64,
}

impl Fold {
    /// `window` gives the events that it will take.
    pub fn new(
        carry: Carry,
        window: impl Iterator<Item = Result<LoggedEvent>>,
        overlap_size: u64,
    ) -> Result<Self> {
        let mut named = BTreeSet::new();
        for event in window.take(if carry.calls.is_empty() { 0 } else { usize::MAX }) {
            let Event { calls, results, .. } = event?.event;
            named.extend(
                calls.into_iter().map(|it| it.id).chain(results.into_iter().map(|it| it.id)),
            );
        }
        let open =
            carry.calls.iter().enumerate().flat_map(|(at, each)| each.open.iter().zip(repeat(at)));
        let callers = open.filter(|(call, _)| named.contains(&call.id));
        Ok(Self {
            callers: callers.map(|(call, at)| (call.id.clone(), at)).collect(),
            calls: carry.calls,
            anchors: carry.anchors,
            tasks: carry.tasks,
            invocations: carry.invocations.into_iter().collect(),
            overlap: VecDeque::new(),
            overlap_size,
        })
    }

    /// Takes the next live event.
    pub fn take(&mut self, event: &LoggedEvent) {
        let seq = event.seq.0;
        match &event.scope {
            Some(scope) => {
                let task = self
                    .tasks
                    .entry(scope.clone())
                    .or_insert(Task { first_seq: seq, ..Task::default() });
                (task.last_seq, task.invocation_id) = (seq, event.invocation_id.clone());
            }
            None => self.overlap.push_back(seq),
        }
        if self.overlap.len() as u64 > self.overlap_size {
            self.overlap.pop_front();
        }
        self.anchors.extend(event.anchors.iter().map(|key| (key.clone(), seq)));
        self.invocations.extend(event.invocation_id.clone());
        self.answer(event);
        self.open(event);
    }

    fn answer(&mut self, event: &LoggedEvent) {
        for result in &event.results {
            let caller = self.callers.get(&result.id).map(|at| &mut self.calls[*at]);
            let waiting_author = caller.as_ref().and_then(|it| it.waiting_author(&result.id));
            let is_final = answer::is_final(result, event, waiting_author);
            if let Some(caller) = caller {
                caller.answers.insert(result.id.clone(), event.seq.0);
                caller.open.retain(|call| call.id != result.id || !is_final);
            }
            if is_final {
                self.callers.remove(&result.id);
                self.tasks.remove(&result.id);
            }
        }
    }

    fn open(&mut self, event: &LoggedEvent) {
        if event.calls.is_empty() {
            return;
        }
        for call in &event.calls {
            // An earlier call with this id can no longer be answered.
            let earlier = self.callers.insert(call.id.clone(), self.calls.len());
            if let Some(earlier) = earlier.and_then(|at| self.calls.get_mut(at)) {
                earlier.open.retain(|open| open.id != call.id);
            }
        }
        let carried = CarriedCalls {
            seq: event.seq.0,
            invocation_id: event.invocation_id.clone(),
            author: event.author.clone(),
            scope: event.scope.clone(),
            open: event.calls.iter().map(Call::to_record).collect(),
            answers: event.calls.iter().map(|call| (call.id.clone(), 0)).collect(),
        };
        self.calls.push(carried);
    }

    /// The carry of the summary of a window. It drops only what no rewind can bring back.
    pub fn finish(self, ledger: &Ledger, window: RangeInclusive<u64>) -> Result<Carry> {
        let mut carry = Carry {
            calls: self.calls.into_iter().filter(|each| !each.open.is_empty()).collect(),
            anchors: self.anchors,
            tasks: self.tasks,
            next_overlap: self.overlap.into(),
            invocations: Vec::new(),
        };
        let (mut active, last_seq) = (self.invocations, *window.end());
        let goes_on =
            |run: &Invocation| run.is_unfinished() || (run.is_begun() && run.last_seq > last_seq);
        carry.invocations.extend(picked(ledger, &active, goes_on)?);
        // Old owners may be many. One without an event here has ended only if a checkpoint here says so.
        if carry.owners().any(|id| !active.contains(id)) {
            for found in invocation::stored::checkpoints_at(
                ledger,
                window.start().saturating_sub(1)..=last_seq,
            ) {
                active.insert(found?.1.invocation_id);
            }
        }
        let owners = carry.owners().filter(|id| active.contains(*id));
        let over = picked(ledger, owners, |run| run.is_given_up() && run.last_seq <= last_seq)?;
        Ok(carry.without(&over))
    }
}

/// Those of some invocations that pass a test, read in one round trip.
fn picked<'a>(
    ledger: &Ledger,
    ids: impl IntoIterator<Item = &'a String>,
    test: impl Fn(&Invocation) -> bool,
) -> Result<BTreeSet<String>> {
    let runs = invocation::stored::many(ledger, BTreeSet::from_iter(ids))?;
    Ok(runs.into_iter().filter(test).map(|run| run.id).collect())
}

impl CarriedCalls {
    fn waiting_author(&self, call: &str) -> Option<&str> {
        self.open.iter().any(|open| open.id == call && open.long_running).then_some(&self.author)
    }
}

impl Carry {
    /// The part that every turn reads, whose size does not grow with age: the next overlap, and
    /// the newest calls with the tasks that they are in.
    pub fn for_a_turn(&self) -> Self {
        let calls = self.calls[self.calls.len().saturating_sub(SHOWN_CALLS_MAX)..].to_vec();
        let scopes = calls.iter().filter_map(|each| self.tasks.get_key_value(each.scope.as_ref()?));
        let tasks = scopes.map(|(scope, task)| (scope.clone(), task.clone())).collect();
        Self { calls, tasks, next_overlap: self.next_overlap.clone(), ..Self::default() }
    }

    /// The carry without the calls and tasks of invocations that have failed or been abandoned
    /// since its summary was written.
    pub fn in_force(self, ledger: &Ledger) -> Result<Self> {
        let over = picked(ledger, self.owners(), Invocation::is_given_up)?;
        Ok(self.without(&over))
    }

    fn owners(&self) -> impl Iterator<Item = &String> {
        let calls = self.calls.iter().map(|each| &each.invocation_id);
        calls.chain(self.tasks.values().map(|task| &task.invocation_id)).flatten()
    }

    fn without(mut self, over: &BTreeSet<String>) -> Self {
        let goes_on = |id: &Option<String>| id.as_ref().is_none_or(|id| !over.contains(id));
        self.tasks.retain(|_, task| goes_on(&task.invocation_id));
        self.calls.retain(|each| {
            let is_in_open =
                |scope| self.tasks.get(scope).is_some_and(|task| task.first_seq <= each.seq);
            goes_on(&each.invocation_id) && each.scope.as_ref().is_none_or(is_in_open)
        });
        self
    }

    /// The carried calls, each with the latest answers to it and to the calls made beside it.
    pub fn call_events(&self) -> BTreeSet<u64> {
        let events = self.calls.iter().flat_map(|each| each.answers.values().chain([&each.seq]));
        events.copied().filter(|seq| *seq > 0).collect()
    }
}
