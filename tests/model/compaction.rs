//! The model of compaction. What is carried and what is pinned is worked out from the whole log.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use longlog::limits::WINDOW_MAX_EVENTS;
use longlog::{Call, CompactionPolicy, Error, Result, Step};

use super::invocation::Run;
use super::session::{Record, Session};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub new_invocations: usize,
    pub draining: bool,
    /// Where the log ended at the last commit.
    pub compacted_at: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// 1 if it absorbs the earlier summaries.
    pub first: u64,
    pub last: u64,
    pub absorbs: usize,
    pub overlap: Vec<u64>,
    pub events: Vec<u64>,
    pub text: String,
    pub has_more: bool,
    overlap_size: usize,
    new_invocations: usize,
    /// The session, the covered position, the newest marker and the redactions that it was planned on.
    basis: (u64, u64, Option<u64>, u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub window: Window,
    /// Which plan wrote it, if that may be committed again.
    plan: u64,
}

/// Always short enough for any roll-up to be taken.
pub fn summary_text(range: (u64, u64), absorbs: &[u64], overlap: &[u64], events: &[u64]) -> String {
    let events = match events.len() {
        ..=40 => format!("{events:?}"),
        many => format!(
            "{many} events, {:x}",
            BuildHasherDefault::<DefaultHasher>::new().hash_one(events)
        ),
    };
    format!("{range:?} {absorbs:?} {overlap:?} {events}")
}

pub fn estimate(bytes: &[u8]) -> u64 {
    bytes.len().div_ceil(4) as u64
}

fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}

fn opens(record: &Record, id: &str) -> bool {
    record.given.calls.iter().any(|call| call.id == id)
}

/// The index of the latest call with an id among some events.
pub fn caller(events: &[&Record], id: &str) -> Option<usize> {
    events.iter().rposition(|record| opens(record, id))
}

/// How many events to put before a cut: as many as may be, parting as few pairs as may be.
fn cut(events: &[&Record], fewest: usize, most: usize) -> usize {
    let parted = |cut: usize| {
        let results = (cut..events.len())
            .flat_map(|at| events[at].given.results.iter().map(move |it| (at, it)));
        results
            .filter(|(at, it)| caller(&events[..*at], &it.id).is_some_and(|call| call < cut))
            .count()
    };
    (fewest..=most).rev().min_by_key(|cut| parted(*cut)).unwrap_or(most)
}

/// Planning and committing.
impl Session {
    pub fn covered(&self) -> u64 {
        self.summaries.last().map_or(0, |summary| summary.window.last)
    }

    pub fn live_summaries(&self) -> &[Summary] {
        &self.summaries[self.summaries.iter().rposition(|it| it.window.first == 1).unwrap_or(0)..]
    }

    pub fn uncovered_live(&self) -> Vec<&Record> {
        self.log[self.covered() as usize..].iter().filter(|record| record.is_live()).collect()
    }

    pub fn plan(&self, policy: &CompactionPolicy) -> Option<Window> {
        let is_due = self.progress.draining
            || self.progress.new_invocations >= policy.compaction_interval
            || policy.token_threshold.is_some_and(|threshold| self.next_prompt() >= threshold);
        if !is_due {
            return None;
        }
        let (mut backlog, retention) = (self.uncovered_live(), policy.event_retention_size);
        let reach = last(&backlog, 2 * retention);
        let first_retained = reach.get(cut(reach, 0, reach.len().saturating_sub(retention)));
        let mut end = first_retained.map_or(self.last_seq(), |record| record.seq - 1);
        backlog.retain(|record| record.seq <= end && record.given.scope.is_none());

        let has_more = backlog.len() > WINDOW_MAX_EVENTS;
        if has_more {
            backlog.truncate(WINDOW_MAX_EVENTS + 1 + retention);
            let count = cut(&backlog, WINDOW_MAX_EVENTS - retention, WINDOW_MAX_EVENTS);
            end = backlog[count].seq - 1;
            backlog.truncate(count);
        }
        let events: Vec<_> = backlog.iter().map(|record| record.seq).collect();
        let live = self.live_summaries();
        let worded = Vec::from_iter(events.iter().copied().filter(|seq| !self.at(*seq).redacted));
        let absorbed = live.iter().filter(|_| live.len() >= policy.max_summaries);
        let absorbed: Vec<_> = absorbed.map(|summary| summary.window.last).collect();
        let first = if absorbed.is_empty() { self.covered() + 1 } else { 1 };
        let overlap = last(self.next_overlap(), policy.overlap_size).to_vec();
        (!events.is_empty()).then(|| Window {
            text: summary_text((first, end), &absorbed, &overlap, &worded),
            first,
            last: end,
            absorbs: absorbed.len(),
            overlap,
            events,
            has_more,
            overlap_size: policy.overlap_size,
            new_invocations: self.progress.new_invocations,
            basis: self.basis(),
        })
    }

    pub fn compact(&mut self, policy: &CompactionPolicy) -> Vec<[u64; 4]> {
        let mut done = Vec::new();
        while let Some(window) = self.plan(policy) {
            done.push(self.summarize(&window, 0));
            if !window.has_more {
                break;
            }
        }
        done
    }

    pub fn commit(&mut self, window: &Window, plan: u64) -> Result<[u64; 4]> {
        if window.basis == self.basis() {
            Ok(self.summarize(window, plan))
        } else if self.summaries.iter().any(|summary| summary.plan == plan) {
            Ok([window.first, window.last, 0, 0])
        } else {
            Err(Error::StalePlan)
        }
    }

    pub fn summarize(&mut self, window: &Window, plan: u64) -> [u64; 4] {
        window.events.iter().for_each(|seq| self.log[*seq as usize - 1].was_summarized = true);
        self.summaries.push(Summary { window: window.clone(), plan });
        self.progress = Progress {
            new_invocations: self.progress.new_invocations.saturating_sub(window.new_invocations),
            draining: window.has_more,
            compacted_at: self.last_seq(),
        };
        [window.first, window.last, window.absorbs as u64, self.prune()]
    }

    fn basis(&self) -> (u64, u64, Option<u64>, u64) {
        let marker = self.log.iter().rfind(|record| record.rewinds_to.is_some());
        (self.serial, self.covered(), marker.map(|record| record.seq), self.redactions)
    }

    /// The model's last count since the last compaction and what followed it, or else an estimate.
    fn next_prompt(&self) -> u64 {
        let texts = self.live_summaries().iter().map(|it| estimate(it.window.text.as_bytes()));
        let events = self.uncovered_live().into_iter().filter(|it| it.given.scope.is_none());
        events.fold(texts.sum(), |tokens, record| match &record.given.usage {
            Some(usage) if record.seq > self.progress.compacted_at => {
                usage.input_tokens + usage.output_tokens
            }
            _ => tokens + estimate(&record.given.payload),
        })
    }
}

/// Retention.
impl Session {
    pub fn stop_keeping_history(&mut self) -> u64 {
        (self.keep_history, self.kept_from) = (false, None);
        self.prune()
    }

    /// Removes every covered event that nothing needs, and returns how many.
    pub fn prune(&mut self) -> u64 {
        if self.keep_history || self.summaries.is_empty() {
            return 0;
        }
        self.summaries = self.live_summaries().to_vec();
        let covered = self.covered();
        // A rewind can reopen a completed invocation until its end is covered.
        let is_needed = |run: &Run| {
            let may_reopen =
                run.steps.last().is_some_and(|it| it.step == Step::Completed && it.at > covered);
            run.is_unfinished() || may_reopen
        };
        let mut pinned = self.held();
        pinned.extend(self.next_overlap());
        pinned.extend(
            self.covered_live()
                .iter()
                .filter(|it| self.run_of(it).is_some_and(is_needed))
                .map(|it| it.seq),
        );

        for run in self.runs.values_mut() {
            run.forgotten |=
                !is_needed(run) && run.steps.first().is_some_and(|it| it.at <= covered);
        }
        let doomed = self.log[..covered as usize]
            .iter_mut()
            .filter(|it| !it.pruned && !pinned.contains(&it.seq));
        doomed.map(|record| record.pruned = true).count() as u64
    }

    /// The covered events that an open call, an open task, an anchor or a standing key holds.
    pub fn held(&self) -> BTreeSet<u64> {
        let (events, mut held) = (self.covered_live(), self.carried());
        held.extend(self.open_task_events());
        for key in events.iter().flat_map(|record| &record.given.anchors).collect::<BTreeSet<_>>() {
            held.extend(events.iter().rfind(|it| it.given.anchors.contains(key)).map(|it| it.seq));
        }
        held.extend(standing(&events));
        if self.keep_history {
            // A rewind reaches no further back than where the history began to be kept.
            let kept_from = self.kept_from.unwrap_or(1);
            let (fixed, kept) = events.split_at(events.partition_point(|it| it.seq < kept_from));
            held.extend(standing(fixed));
            held.extend(kept.iter().filter(|it| !it.given.standing.is_empty()).map(|it| it.seq));
        }
        held
    }

    /// Each covered event with a call that is still waited for, and its calls' latest answers.
    pub fn carried(&self) -> BTreeSet<u64> {
        let (events, in_tasks) = (self.covered_live(), self.open_task_events());
        let mut carried = BTreeSet::new();
        for (at, record) in events.iter().enumerate() {
            let later = &events[at + 1..];
            let is_open = |call: &Call| closing(record, &call.id, later).is_none();
            if record.given.calls.iter().any(is_open)
                && !self.run_of(record).is_some_and(Run::is_given_up)
                && (record.given.scope.is_none() || in_tasks.contains(&record.seq))
            {
                carried.insert(record.seq);
                for Call { id, .. } in &record.given.calls {
                    let until = closing(record, id, later).map_or(later.len(), |it| it + 1);
                    let answer = later[..until]
                        .iter()
                        .rfind(|it| it.given.results.iter().any(|it| it.id == *id));
                    carried.extend(answer.map(|record| record.seq));
                }
            }
        }
        carried
    }

    /// The covered events of tasks that have no covered result, and whose invocation goes on.
    fn open_task_events(&self) -> BTreeSet<u64> {
        let (events, mut open) = (self.covered_live(), Vec::new());
        for (at, record) in events.iter().enumerate() {
            open.extend(record.given.scope.as_ref().map(|scope| (scope, *record)));
            for result in &record.given.results {
                let is_open = |call: &usize| {
                    closing(events[*call], &result.id, &events[call + 1..at]).is_none()
                };
                let call =
                    caller(&events[..at], &result.id).filter(is_open).map(|call| events[call]);
                if settles(record, &result.id, call) {
                    open.retain(|(scope, _)| **scope != result.id);
                }
            }
        }
        open.retain(|(_, record)| !self.run_of(record).is_some_and(Run::is_given_up));
        open.into_iter().map(|(_, record)| record.seq).collect()
    }

    fn next_overlap(&self) -> &[u64] {
        self.summaries.last().map_or(&[], |it| last(&it.window.events, it.window.overlap_size))
    }

    fn covered_live(&self) -> Vec<&Record> {
        self.log[..self.covered() as usize].iter().filter(|record| record.is_live()).collect()
    }

    pub fn run_of(&self, record: &Record) -> Option<&Run> {
        self.runs.get(record.given.invocation_id.as_ref()?)
    }
}

/// The newest of some events under each standing key.
pub fn standing(events: &[&Record]) -> BTreeSet<u64> {
    let keyed = events.iter().flat_map(|it| it.given.standing.iter().map(|key| (key, it.seq)));
    BTreeMap::from_iter(keyed).into_values().collect()
}

/// The index of the later event that closes a call, by a final answer or by using its id again.
fn closing(call: &Record, id: &str, later: &[&Record]) -> Option<usize> {
    later.iter().position(|record| settles(record, id, Some(call)) || opens(record, id))
}

/// Whether an event gives a call its final answer. A long-running tool's own answer is not that.
fn settles(answer: &Record, id: &str, call: Option<&Record>) -> bool {
    let only_acknowledges = call.is_some_and(|call| {
        call.given.author == answer.given.author
            && call.given.calls.iter().any(|call| call.id == id && call.long_running)
    });
    answer.given.results.iter().any(|result| result.id == id && !result.interim)
        && !only_acknowledges
}
