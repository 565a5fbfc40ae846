//! The model of one session: its log and its state.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use longlog::{
    Append, Edit, Entry, Error, Event, Expiry, NewSession, Point, Read, Result, Seq, State,
    StateDelta,
};

use super::command::{Reply, invalid, reply};
use super::compaction::{Progress, Summary};
use super::invocation::Run;

/// The author of the markers that the store writes. Their ids and deltas are its own affair.
pub const STORE: &str = "longlog";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    /// Tells it from another of the same name.
    pub serial: u64,
    /// Since the Unix epoch.
    pub created_at: Duration,
    pub updated_at: Duration,
    pub title: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub ttl: Option<Duration>,
    pub keep_history: bool,
    pub kept_from: Option<u64>,
    /// `None` unless it was imported.
    pub changed_since_import: Option<bool>,
    pub initial_state: State,
    /// Every event that it ever had.
    pub log: Vec<Record>,
    pub runs: BTreeMap<String, Run>,
    /// Oldest first. Absorbed ones stay while history is kept.
    pub summaries: Vec<Summary>,
    pub progress: Progress,
    pub redactions: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub seq: u64,
    /// As the caller gave it, less its `temp:` keys.
    pub given: Event,
    pub timestamp: f64,
    /// The session's own keys after it.
    pub state: State,
    pub rewinds_to: Option<u64>,
    pub undone: bool,
    pub pruned: bool,
    pub was_summarized: bool,
    pub redacted: bool,
}

impl Record {
    pub fn is_live(&self) -> bool {
        !self.undone && self.rewinds_to.is_none()
    }

    pub fn is_of(&self, invocation: &str) -> bool {
        self.given.invocation_id.as_deref() == Some(invocation)
    }
}

pub fn assign(state: &mut State, delta: &StateDelta, is_ours: impl Fn(&str) -> bool) {
    for (key, value) in delta.iter().filter(|(key, _)| is_ours(key)) {
        match value {
            Some(value) => state.insert(key.to_owned(), value.clone()),
            None => state.remove(key),
        };
    }
}

fn changed(state: &State, delta: &StateDelta) -> State {
    let mut state = state.clone();
    assign(&mut state, delta, |key| !key.contains(':'));
    state
}

fn without_temporary_keys(event: &Event) -> Event {
    let kept = event.state_delta.iter().filter(|(key, _)| !key.starts_with("temp:"));
    let mut stored = event.clone();
    stored.state_delta = kept.map(|(key, value)| (key.to_owned(), value.cloned())).collect();
    stored
}

pub fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl Session {
    pub fn new(new: &NewSession, serial: u64, now: SystemTime) -> Self {
        let mut session = Self {
            serial,
            created_at: since_epoch(now),
            keep_history: new.keep_history == Some(true),
            initial_state: changed(&State::new(), &new.state),
            ..Self::default()
        };
        session.edit(&new.details, now);
        session
    }

    pub fn edit(&mut self, edit: &Edit, now: SystemTime) {
        self.title = edit.title.clone().unwrap_or(self.title.take());
        if edit.keep_history && !self.keep_history {
            (self.keep_history, self.kept_from) = (true, Some(self.covered() + 1));
        }
        self.ttl = edit.ttl.unwrap_or(self.ttl);
        for (name, value) in edit.labels.clone() {
            self.labels.remove(&name);
            self.labels.extend(value.map(|value| (name, value)));
        }
        self.updated_at = since_epoch(now);
    }

    pub fn has_outlived(&self, expiry: &Expiry, now: SystemTime) -> bool {
        self.ttl.or(expiry.default_ttl).is_some_and(|ttl| self.updated_at + ttl <= since_epoch(now))
    }

    pub fn last_seq(&self) -> u64 {
        self.log.len() as u64
    }

    pub fn at(&self, seq: u64) -> &Record {
        &self.log[seq as usize - 1]
    }

    pub fn unbroken_from(&self) -> u64 {
        self.log.iter().rfind(|record| record.pruned).map_or(0, |record| record.seq) + 1
    }

    pub fn state_after(&self, seq: u64) -> &State {
        if seq == 0 { &self.initial_state } else { &self.at(seq).state }
    }

    /// Replay needs a snapshot, or the start, and every event from there.
    pub fn state_at(&self, seq: u64) -> Result<State> {
        let snapshots = self.summaries.iter().map(|summary| summary.window.last);
        let snapshot = snapshots.filter(|end| *end <= seq).max().unwrap_or(0);
        if (snapshot + 1..=seq).any(|seq| self.at(seq).pruned) {
            return Err(Error::Pruned { requested: Seq(seq), oldest: Seq(self.covered()) });
        }
        Ok(self.state_after(seq).clone())
    }

    /// Gives an import its final state. Keys that the log lacks were there from the start.
    pub fn end_with(&mut self, wanted: &State) {
        let folded = self.state_after(self.last_seq()).clone();
        let missing = wanted.clone().into_iter().filter(|(key, _)| !folded.contains_key(key));
        self.initial_state.extend(missing);
        let mut state = self.initial_state.clone();
        for record in &mut self.log {
            state = changed(&state, &record.given.state_delta);
            record.state = state.clone();
        }
        self.log.last_mut().expect("imports have events").state = wanted.clone();
    }

    pub fn read(&self, read: &Read) -> Result<Vec<u64>> {
        let mut seqs: Vec<u64> = (1..=self.last_seq()).collect();
        seqs.retain(|seq| read.tail.is_none_or(|tail| seq + tail > self.last_seq()));
        let (low, high) = if read.backward { (read.to, read.from) } else { (read.from, read.to) };
        seqs.retain(|seq| {
            low.is_none_or(|low| low.0 <= *seq) && high.is_none_or(|high| *seq <= high.0)
        });
        seqs.retain(|seq| read.from.is_some() || !self.at(*seq).pruned);
        if read.backward {
            seqs.reverse();
        }
        seqs.truncate(read.limit.unwrap_or(u64::MAX) as usize);
        match seqs.iter().find(|seq| self.at(**seq).pruned) {
            Some(gone) => {
                Err(Error::Pruned { requested: Seq(*gone), oldest: Seq(self.unbroken_from()) })
            }
            None => Ok(seqs),
        }
    }
}

/// Appending.
impl Session {
    pub fn append(&mut self, append: &Append, now: SystemTime) -> Result<Reply> {
        self.check_expected(append)?;
        let (mut positions, mut granted) = (Vec::new(), None);
        // Leases are looked at when the first new entry needs them: a retry applies nothing.
        let (mut shown, mut owned) = (Vec::from_iter(append.lease.clone()), Vec::new());
        for entry in &append.entries {
            match entry {
                Entry::Event(event) => {
                    if let Some(first) = self.first_copy(event)? {
                        if first.undone {
                            return Err(Error::Rewound { seq: Seq(first.seq) });
                        }
                        positions.push((first.seq, true));
                        continue;
                    }
                    self.admit(&mut shown, &mut owned, now)?;
                    let rewinds_to =
                        event.rewind.as_ref().map(|to| self.obey(to, now)).transpose()?;
                    let state = changed(self.state_after(self.last_seq()), &event.state_delta);
                    positions.push((self.push(event, state, rewinds_to, now), false));
                    self.count_event(&owned, now)?;
                }
                Entry::Checkpoint(checkpoint) => match self.repeated(checkpoint) {
                    Some(lease) => {
                        shown.extend(lease.clone());
                        granted = lease.or(granted);
                    }
                    None if self.ends_again(checkpoint, &shown) => {}
                    None => {
                        self.admit(&mut shown, &mut owned, now)?;
                        granted = self.checkpoint(checkpoint, &mut owned, now)?.or(granted);
                        self.updated_at = since_epoch(now);
                    }
                },
                _ => unreachable!("the script writes no other entry"),
            }
        }
        Ok(reply((positions, self.last_seq(), granted)))
    }

    /// A conflict takes something new to write, and an event that the caller has not seen.
    fn check_expected(&self, append: &Append) -> Result<()> {
        let actual = Seq(self.last_seq());
        let Some(expected) = append.expected.filter(|it| *it != actual) else { return Ok(()) };
        let (mut own, mut has_news) = (Vec::new(), false);
        for entry in &append.entries {
            has_news |= match entry {
                Entry::Event(event) => self.first_copy(event)?.map(|it| own.push(it.seq)).is_none(),
                Entry::Checkpoint(checkpoint) => self.repeated(checkpoint).is_none(),
                _ => unreachable!("the script writes no other entry"),
            };
        }
        let has_rival = (expected.0 + 1..=actual.0).any(|seq| !own.contains(&seq));
        if has_news && (has_rival || expected > actual) {
            return Err(Error::Conflict { expected, actual });
        }
        Ok(())
    }

    fn first_copy(&self, event: &Event) -> Result<Option<&Record>> {
        match self.log.iter().find(|record| record.given.id == event.id) {
            Some(first) if !first.redacted && first.given != without_temporary_keys(event) => {
                Err(Error::IdReused { id: event.id.clone(), seq: Seq(first.seq) })
            }
            first => Ok(first),
        }
    }

    fn push(
        &mut self,
        event: &Event,
        state: State,
        rewinds_to: Option<u64>,
        now: SystemTime,
    ) -> u64 {
        self.updated_at = since_epoch(now);
        self.log.push(Record {
            seq: self.last_seq() + 1,
            given: without_temporary_keys(event),
            timestamp: event.timestamp.unwrap_or(self.updated_at.as_secs_f64()),
            state,
            rewinds_to,
            ..Record::default()
        });
        self.last_seq()
    }
}

/// Going back.
impl Session {
    pub fn rewind(&mut self, before: &Point, now: SystemTime) -> Result<u64> {
        let target = self.live_target(before)?;
        self.undo(target, now);
        let mut marker = Event::default().author(STORE);
        marker.rewind = Some(before.clone());
        Ok(self.push(&marker, self.state_after(target - 1).clone(), Some(target), now))
    }

    pub fn fork(&self, before: Option<&Point>, serial: u64, now: SystemTime) -> Result<Self> {
        let (created_at, updated_at) = (since_epoch(now), since_epoch(now));
        let mut child =
            Self { serial, created_at, updated_at, changed_since_import: None, ..self.clone() };
        if let Some(before) = before {
            let target = self.live_target(before)?;
            child.undo(target, now);
            child.log.truncate(target as usize - 1);
        }
        let end = child.last_seq();
        child.progress.compacted_at = child.progress.compacted_at.min(end);
        child.runs.retain(|_, run| run.survives_fork(end));
        Ok(child)
    }

    /// A framework's marker may name a point that is unknown, or undone already.
    fn obey(&mut self, before: &Point, now: SystemTime) -> Result<u64> {
        let Some(target) = self.locate(before)? else { return Ok(self.last_seq() + 1) };
        self.undo(target, now);
        Ok(target)
    }

    fn live_target(&self, before: &Point) -> Result<u64> {
        match (self.locate(before)?, before) {
            (Some(target), _) if self.at(target).is_live() => Ok(target),
            (Some(target), _) => Err(Error::Rewound { seq: Seq(target) }),
            (None, Point::Event(id)) => Err(Error::EventNotFound { id: id.clone() }),
            (None, Point::Invocation(id)) => Err(Error::InvocationNotFound { id: id.clone() }),
            (None, _) => Err(invalid()),
        }
    }

    fn locate(&self, point: &Point) -> Result<Option<u64>> {
        let found = self.log.iter().find(|record| match point {
            Point::Seq(seq) => record.seq == seq.0,
            Point::Event(id) => record.given.id == *id,
            Point::Invocation(id) => {
                self.runs.get(id).is_some_and(|it| it.first == Some(record.seq))
            }
            _ => unreachable!("the script names no other point"),
        });
        let oldest =
            if self.keep_history { self.kept_from.unwrap_or(1) } else { self.covered() + 1 };
        match found.map(|record| record.seq) {
            Some(seq) if seq < oldest => {
                Err(Error::Pruned { requested: Seq(seq), oldest: Seq(oldest) })
            }
            found => Ok(found),
        }
    }

    fn undo(&mut self, target: u64, now: SystemTime) {
        self.undo_runs(target, now);
        self.progress.draining |= self.covered() >= target;
        self.summaries.retain(|summary| summary.window.last < target);
        self.log[target as usize - 1..].iter_mut().for_each(|record| record.undone = true);
    }
}
