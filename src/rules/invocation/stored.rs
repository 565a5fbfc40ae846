//! The records of an invocation: its own, its entry in the index of the unfinished, its checkpoints.

use std::ops::RangeInclusive;

use itertools::Itertools;

use crate::format::frame::unframe;
use crate::format::key::{Key, Space};
use crate::format::record::{self, Invocation, Mark, Phase};
use crate::ledger::Ledger;
use crate::rules::log;
use crate::types::clock::Present;
use crate::types::error::{Error, Result};
use crate::types::event::LoggedEvent;
use crate::types::lease::{Epoch, Status};

impl Invocation {
    pub fn is_begun(&self) -> bool {
        self.phase() != Phase::None
    }

    pub fn is_unfinished(&self) -> bool {
        matches!(self.phase(), Phase::Active | Phase::Paused)
    }

    /// Whether it has ended so that nobody waits for its calls or its tasks.
    pub fn is_given_up(&self) -> bool {
        matches!(self.phase(), Phase::Failed | Phase::Abandoned)
    }

    /// Of one that has begun.
    pub fn status(&self, present: Present) -> Status {
        match self.phase() {
            Phase::Active if self.lease_until > present.now && present.is_open(self.lease_host) => {
                Status::Running
            }
            Phase::Active | Phase::None => Status::Interrupted,
            Phase::Paused => Status::Paused,
            Phase::Completed => Status::Completed,
            Phase::Failed => Status::Failed,
            Phase::Abandoned => Status::Abandoned,
        }
    }

    /// The error for an operation that its status rules out.
    pub fn refusal(&self, present: Present) -> Error {
        let (id, status, epoch) = (self.id.clone(), self.status(present), Epoch(self.epoch));
        Error::InvocationStatus { id, status, epoch }
    }

    pub fn fenced(&self) -> Error {
        Error::Fenced { id: self.id.clone(), current: Epoch(self.epoch) }
    }

    /// Where its events lie, up to a position.
    pub fn event_span(&self, up_to: u64) -> RangeInclusive<u64> {
        self.first_seq.max(1)..=if self.first_seq == 0 { 0 } else { self.last_seq.min(up_to) }
    }

    /// Where its checkpoints lie.
    pub fn run(&self) -> RangeInclusive<u64> {
        self.began_after..=self.last_seq
    }
}

pub(crate) fn get(ledger: &Ledger, id: &str) -> Result<Option<Invocation>> {
    ledger.view.get(&ledger.keys.named(Space::Invocation, id))
}

/// Those that exist, in one round trip.
pub(crate) fn many<'a>(
    ledger: &Ledger,
    ids: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<Invocation>> {
    let keys = Vec::from_iter(ids.into_iter().map(|id| ledger.keys.named(Space::Invocation, id)));
    let found = keys.iter().zip(ledger.view.get_many_raw(&keys)?);
    found.filter_map(|(key, value)| Some(unframe(key, &value?))).collect()
}

pub(super) fn begun(ledger: &Ledger, id: &str) -> Result<Invocation> {
    let begun = get(ledger, id)?.filter(Invocation::is_begun);
    begun.ok_or_else(|| Error::InvocationNotFound { id: id.to_owned() })
}

pub(super) fn put(ledger: &mut Ledger, invocation: &Invocation) {
    ledger.view.put(ledger.keys.named(Space::Invocation, &invocation.id), invocation);
}

/// Every change of phase goes through here, to keep the index and the head's count in step.
pub(super) fn enter(ledger: &mut Ledger, invocation: &mut Invocation, phase: Phase, reason: &str) {
    let was_unfinished = invocation.is_unfinished();
    invocation.set_phase(phase);
    reason.clone_into(&mut invocation.reason);
    let (entry, count) =
        (ledger.keys.named(Space::Unfinished, &invocation.id), &mut ledger.head.unfinished_count);
    match (was_unfinished, invocation.is_unfinished()) {
        (false, true) => {
            *count += 1;
            ledger.view.put(entry, &Mark {});
        }
        (true, false) => {
            *count = count.saturating_sub(1);
            ledger.view.delete(entry);
        }
        _ => {}
    }
}

/// Stores a checkpoint at the end of the log, and the invocation as that leaves it.
pub(super) fn push(
    ledger: &mut Ledger,
    invocation: &mut Invocation,
    checkpoint: &record::Checkpoint,
) {
    let head = &mut ledger.head;
    head.checkpoint_count += 1;
    let key = ledger.keys.at(Space::Checkpoint, head.last_seq).number(head.checkpoint_count);
    ledger.view.put(key, checkpoint);

    (invocation.last_seq, invocation.updated_at) = (head.last_seq, ledger.present.now);
    if let Some(phase) = checkpoint.phase() {
        enter(ledger, invocation, phase, &checkpoint.label);
    }
    put(ledger, invocation);
}

/// The checkpoints of all invocations at some positions, in order.
pub(crate) fn checkpoints_at(
    ledger: &Ledger,
    span: RangeInclusive<u64>,
) -> impl Iterator<Item = Result<(Key, record::Checkpoint)>> {
    ledger.view.records(ledger.keys.span(Space::Checkpoint, span))
}

/// The stored checkpoints of one invocation, in order.
pub(crate) fn checkpoints(
    ledger: &Ledger,
    invocation: &Invocation,
) -> impl Iterator<Item = Result<(Key, record::Checkpoint)>> {
    checkpoints_at(ledger, invocation.run()).filter(|found| {
        found.as_ref().map_or(true, |(_, each)| each.invocation_id == invocation.id)
    })
}

/// The stored, live events of an invocation's run, up to a position.
pub(crate) fn events(
    ledger: &Ledger,
    invocation: &Invocation,
    up_to: u64,
) -> Result<impl Iterator<Item = Result<LoggedEvent>>> {
    let is_its = |event: &LoggedEvent| {
        event.is_live() && event.invocation_id.as_ref() == Some(&invocation.id)
    };
    let events = log::stored::forward(ledger, invocation.event_span(up_to))?;
    Ok(events.filter(move |event| event.as_ref().map_or(true, is_its)))
}

/// Whether retention has left it its first checkpoint.
pub(super) fn has_beginning(ledger: &Ledger, invocation: &Invocation) -> Result<bool> {
    let first = checkpoints(ledger, invocation).next().transpose()?;
    Ok(first.is_some_and(|(_, first)| first.step() == record::Step::Began))
}

/// Leaves an invocation that has ended only the checkpoints that changed its status.
pub(crate) fn discard_steps(ledger: &mut Ledger, id: &str) -> Result<()> {
    let Some(ended) = get(ledger, id)?.filter(|it| it.is_begun() && !it.is_unfinished()) else {
        return Ok(());
    };
    let steps =
        checkpoints(ledger, &ended).filter_map_ok(|(key, it)| it.phase().is_none().then_some(key));
    steps.collect::<Result<Vec<_>>>()?.into_iter().for_each(|key| ledger.view.delete(key));
    Ok(())
}
