//! Writing ADK's events to a draft, with the checkpoints that would have been written at the time.
//!
//! ADK does not record where an invocation ends. So each is closed, as it then stands, whenever
//! the log turns to another, and is taken up again if the log returns to it. A rewind or a fork
//! at any point therefore finds the invocations as they were.

use std::collections::{BTreeSet, HashMap};

use crate::adk::Run;
use crate::adk::shape::Shape;
use crate::{Append, Checkpoint, Draft, Entry, Error, Event, Result, Step};

const BATCH_ENTRIES: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

pub(super) struct History<'a> {
    draft: &'a Draft,
    writes_checkpoints: bool,
    batch: Append,
    batch_bytes: usize,
    /// The invocation of the latest event.
    current: Option<(String, Run)>,
    /// The other invocations that are unfinished.
    waiting: HashMap<String, Run>,
    /// The waiting invocation that made the latest call with each id.
    callers: HashMap<String, String>,
    /// Every invocation that has ever been waiting, as a rewind may make it again.
    interleaved: BTreeSet<String>,
}

impl<'a> History<'a> {
    pub fn new(draft: &'a Draft, writes_checkpoints: bool) -> Self {
        let (batch, current, waiting, callers, interleaved) = Default::default();
        let batch_bytes = 0;
        Self {
            draft,
            writes_checkpoints,
            batch,
            batch_bytes,
            current,
            waiting,
            callers,
            interleaved,
        }
    }

    pub fn push(&mut self, event: Event) -> Result<()> {
        self.batch_bytes += event.check()?;
        if !self.writes_checkpoints {
            self.batch.entries.push(Entry::Event(event));
        } else if event.rewind.is_some() {
            self.rewind(event)?;
        } else if let Some(id) = event.invocation_id.clone()
            && !is_summary(&event)?
        {
            self.take(&id, event)?;
        } else {
            self.batch.entries.push(Entry::Event(event));
        }
        if self.batch.entries.len() >= BATCH_ENTRIES || self.batch_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Returns how many events the draft holds.
    pub fn finish(mut self) -> Result<u64> {
        self.turn_away();
        self.flush()
    }

    fn take(&mut self, id: &str, event: Event) -> Result<()> {
        if self.current.as_ref().is_none_or(|(current, _)| current != id) {
            self.turn_away();
            // In a draft, this also resumes an invocation that has begun before.
            self.checkpoint(id, Step::Began);
        }
        let (_, run) = self
            .current
            .get_or_insert_with(|| (id.to_owned(), self.waiting.remove(id).unwrap_or_default()));
        let steps = run.take(&event)?;
        self.batch.entries.push(Entry::Event(event.clone()));
        for step in steps {
            match &step {
                Step::CallStarted { call, .. } => drop(self.callers.remove(call)),
                Step::CallFinished { call, .. } if self.answer_elsewhere(call, &step, &event) => {
                    continue;
                }
                _ => {}
            }
            self.checkpoint(id, step);
        }
        Ok(())
    }

    /// Where an app is not resumable, a late answer starts an invocation of its own, and the one
    /// that made the call never goes on. Returns whether this is such an answer.
    fn answer_elsewhere(&mut self, call: &str, answer: &Step, event: &Event) -> bool {
        let caller = self.callers.remove(call).and_then(|id| self.waiting.remove_entry(&id));
        let Some((id, mut run)) = caller else { return false };
        if run.take_answer(answer, event) {
            self.checkpoint(&id, answer.clone());
        }
        self.close(id, run);
        true
    }

    fn turn_away(&mut self) {
        if let Some((id, run)) = self.current.take() {
            self.close(id, run);
        }
    }

    fn close(&mut self, id: String, run: Run) {
        let ending = run.ending();
        if matches!(ending, None | Some(Step::Paused { .. })) {
            self.set_aside(&id, run);
        }
        if let Some(step) = ending {
            self.checkpoint(&id, step);
        }
    }

    fn set_aside(&mut self, id: &str, run: Run) {
        for call in run.open_calls() {
            self.callers.insert(call.to_owned(), id.to_owned());
        }
        self.waiting.insert(id.to_owned(), run);
        self.interleaved.insert(id.to_owned());
    }

    /// The store undoes the checkpoints itself, and so is asked what is left waiting.
    fn rewind(&mut self, marker: Event) -> Result<()> {
        self.turn_away();
        self.batch.entries.push(Entry::Event(marker));
        self.flush()?;
        self.waiting.clear();
        self.callers.clear();
        for id in self.interleaved.clone() {
            match self.draft.session().replay(&id) {
                Ok(replay) if replay.invocation.status.is_unfinished() => {
                    self.set_aside(&id, Run::replayed(&replay)?);
                }
                Ok(_) => {}
                Err(Error::InvocationNotFound { .. }) => drop(self.interleaved.remove(&id)),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn checkpoint(&mut self, invocation: &str, step: Step) {
        self.batch.entries.push(Entry::Checkpoint(Checkpoint::new(invocation, step)));
    }

    fn flush(&mut self) -> Result<u64> {
        self.batch_bytes = 0;
        Ok(self.draft.append(std::mem::take(&mut self.batch))?.last_seq.0)
    }
}

/// ADK gives each of its summaries an invocation id of its own, though nothing ran.
fn is_summary(event: &Event) -> Result<bool> {
    Ok(Shape::of(event)?.is_some_and(|shape| shape.actions.compaction.is_some()))
}
