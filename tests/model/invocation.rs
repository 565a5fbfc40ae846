//! The model of invocations: a list of steps each, and who may add to it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use longlog::{Checkpoint, Epoch, Error, Lease, Result, Status, Step};

use super::command::invalid;
use super::session::{Record, Session};

const LEASE: Duration = Duration::from_secs(30);

/// All that is known under one invocation id. Without steps, it has not begun.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// The position of its first event, which a rewind may have undone.
    pub first: Option<u64>,
    pub steps: Vec<Saved>,
    /// Whether retention has taken its beginning, so that it can never be replayed or reopened.
    pub forgotten: bool,
    pub epoch: u64,
    pub taken_over: bool,
    pub lease_until: Option<SystemTime>,
    pub updated_at: SystemTime,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    /// Where the log ended.
    pub at: u64,
    pub step: Step,
    /// The id under which a retry finds it, and the epoch that it was written in.
    receipt: Option<(String, u64)>,
    /// Whether a rewind has removed it from a forgotten run, which stays as the step left it.
    is_undone: bool,
}

impl Saved {
    fn new(at: u64, step: Step) -> Self {
        Self { at, step, receipt: None, is_undone: false }
    }
}

impl Run {
    const NEW: Self = Self {
        first: None,
        steps: Vec::new(),
        forgotten: false,
        epoch: 0,
        taken_over: false,
        lease_until: None,
        updated_at: UNIX_EPOCH,
    };

    /// The last step that said how it stands.
    pub fn standing(&self) -> Option<&Step> {
        use Step::{AgentFinished, AgentSaved, CallFinished, CallStarted};
        self.steps.iter().map(|saved| &saved.step).rfind(|step| {
            !matches!(
                step,
                AgentSaved { .. } | AgentFinished { .. } | CallStarted { .. } | CallFinished { .. }
            )
        })
    }

    pub fn status(&self, now: SystemTime) -> Option<Status> {
        Some(match self.standing()? {
            Step::Paused { .. } => Status::Paused,
            Step::Completed => Status::Completed,
            Step::Failed { .. } => Status::Failed,
            Step::Abandoned => Status::Abandoned,
            _ if self.lease_until > Some(now) => Status::Running,
            _ => Status::Interrupted,
        })
    }

    pub fn is_unfinished(&self) -> bool {
        matches!(self.standing(), Some(Step::Began | Step::Resumed | Step::Paused { .. }))
    }

    pub fn is_given_up(&self) -> bool {
        matches!(self.standing(), Some(Step::Failed { .. } | Step::Abandoned))
    }

    /// Whether an event that names it is part of it, and did not come after its end.
    pub fn includes(&self, record: &Record) -> bool {
        self.is_unfinished() || self.steps.last().is_some_and(|end| record.seq <= end.at)
    }

    /// Makes it a fork's, whose log ends at `end`. Nobody has written to it there, or runs it.
    pub fn survives_fork(&mut self, end: u64) -> bool {
        self.steps.iter_mut().for_each(|saved| saved.receipt = None);
        (self.first, self.lease_until) = (self.first.filter(|first| *first <= end), None);
        self.first.is_some() || !self.steps.is_empty()
    }

    fn renew(&mut self, now: SystemTime) {
        (self.lease_until, self.updated_at) = (Some(now + LEASE), now);
    }

    fn refusal(&self, id: &str, now: SystemTime) -> Error {
        let status = self.status(now).expect("it has begun");
        Error::InvocationStatus { id: id.to_owned(), status, epoch: Epoch(self.epoch) }
    }

    fn fenced(&self, id: &str) -> Error {
        Error::Fenced { id: id.to_owned(), current: Epoch(self.epoch) }
    }
}

fn not_found(id: &str) -> Error {
    Error::InvocationNotFound { id: id.to_owned() }
}

/// Writing.
impl Session {
    /// Turns the leases that a writer has shown into invocations that it owns.
    pub fn admit(
        &mut self,
        shown: &mut Vec<Lease>,
        owned: &mut Vec<String>,
        now: SystemTime,
    ) -> Result<()> {
        while let Some(lease) = shown.pop() {
            let run = self.leased(&lease)?;
            if !run.is_unfinished() {
                return Err(run.refusal(&lease.invocation, now));
            }
            run.renew(now);
            owned.push(lease.invocation);
        }
        Ok(())
    }

    /// Accounts for the newest event. One without a lease is fenced only while a successor runs.
    pub fn count_event(&mut self, owned: &[String], now: SystemTime) -> Result<()> {
        let seq = self.last_seq();
        let Some(id) = self.at(seq).given.invocation_id.clone() else { return Ok(()) };
        let is_new = self.first_event(&id).is_none();
        let run = self.runs.entry(id.clone()).or_insert(Run::NEW);
        if run.taken_over && run.status(now) == Some(Status::Running) && !owned.contains(&id) {
            return Err(run.fenced(&id));
        }
        if is_new {
            run.first = Some(seq);
            self.progress.new_invocations += 1;
        }
        if run.is_unfinished() {
            run.updated_at = now;
        }
        Ok(())
    }

    /// For a checkpoint that is there already: the lease that it was granted, if it began a run.
    pub fn repeated(&self, checkpoint: &Checkpoint) -> Option<Option<Lease>> {
        let steps = &self.runs.get(&checkpoint.invocation_id)?.steps;
        let mut receipts = steps.iter().filter_map(|saved| saved.receipt.as_ref());
        let (_, epoch) = receipts.find(|(id, _)| *id == checkpoint.id)?;
        let lease = Lease::new(&checkpoint.invocation_id, Epoch(*epoch));
        Some((checkpoint.step == Step::Began).then_some(lease))
    }

    /// Whether the owner only repeats how its invocation ended.
    pub fn ends_again(&self, checkpoint: &Checkpoint, shown: &[Lease]) -> bool {
        let id = &checkpoint.invocation_id;
        self.runs.get(id).is_some_and(|run| {
            !run.is_unfinished()
                && run.standing() == Some(&checkpoint.step)
                && shown.contains(&Lease::new(id, Epoch(run.epoch)))
        })
    }

    pub fn checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
        owned: &mut Vec<String>,
        now: SystemTime,
    ) -> Result<Option<Lease>> {
        let (at, id, begins) =
            (self.last_seq(), &checkpoint.invocation_id, checkpoint.step == Step::Began);
        let run = self.runs.entry(id.clone()).or_insert(Run::NEW);
        match (begins, run.steps.is_empty()) {
            (true, true) => {
                (run.epoch, run.taken_over) = (run.epoch + 1, false);
                owned.push(id.clone());
            }
            (false, true) => return Err(not_found(id)),
            _ if begins || !run.is_unfinished() => return Err(run.refusal(id, now)),
            _ if !owned.contains(id) => return Err(invalid()),
            _ => {}
        }
        run.renew(now);
        let receipt = Some((checkpoint.id.clone(), run.epoch));
        run.steps.push(Saved { receipt, ..Saved::new(at, checkpoint.step.clone()) });
        Ok(begins.then(|| Lease::new(id, Epoch(run.epoch))))
    }
}

/// Changing hands.
impl Session {
    pub fn claim(&mut self, id: &str, from: Option<Epoch>, now: SystemTime) -> Result<Lease> {
        let (at, run) = (self.last_seq(), self.begun(id)?);
        if from.is_some_and(|epoch| epoch.0 != run.epoch) {
            return Err(run.fenced(id));
        }
        if !run.is_unfinished() || (from.is_none() && run.status(now) == Some(Status::Running)) {
            return Err(run.refusal(id, now));
        }
        (run.epoch, run.taken_over) = (run.epoch + 1, true);
        run.renew(now);
        run.steps.push(Saved::new(at, Step::Resumed));
        Ok(Lease::new(id, Epoch(run.epoch)))
    }

    pub fn hold(&mut self, lease: &Lease, renew: bool, now: SystemTime) -> Result<()> {
        let run = self.leased(lease)?;
        if matches!(run.status(now), Some(Status::Running | Status::Interrupted)) {
            (run.lease_until, run.updated_at) = (renew.then_some(now + LEASE), now);
        }
        Ok(())
    }

    pub fn abandon(&mut self, id: &str, now: SystemTime) -> Result<()> {
        let (at, run) = (self.last_seq(), self.begun(id)?);
        if run.status(now).is_some_and(Status::is_resumable) {
            (run.epoch, run.updated_at) = (run.epoch + 1, now);
            run.steps.push(Saved::new(at, Step::Abandoned));
        } else if run.status(now) != Some(Status::Abandoned) {
            return Err(run.refusal(id, now));
        }
        self.prune();
        Ok(())
    }

    fn begun(&mut self, id: &str) -> Result<&mut Run> {
        self.runs.get_mut(id).filter(|run| !run.steps.is_empty()).ok_or_else(|| not_found(id))
    }

    fn leased(&mut self, lease: &Lease) -> Result<&mut Run> {
        let id = &lease.invocation;
        let run = self.runs.get_mut(id).filter(|run| run.epoch > 0).ok_or_else(|| not_found(id))?;
        if run.epoch != lease.epoch.0 || run.steps.is_empty() {
            return Err(run.fenced(id));
        }
        Ok(run)
    }
}

impl Session {
    /// The position of an invocation's first event, unless that was undone.
    pub fn first_event(&self, id: &str) -> Option<u64> {
        self.runs.get(id)?.first.filter(|first| !self.at(*first).undone)
    }

    /// Takes back what came from `target` on, and fences out whoever knew of it.
    pub fn undo_runs(&mut self, target: u64, now: SystemTime) {
        for (id, mut run) in self.runs.clone().into_iter().filter(|(_, run)| !run.steps.is_empty())
        {
            let vanishes = self.first_event(&id) >= Some(target) || run.steps[0].at >= target;
            let mut undone = self.log[target as usize - 1..].iter().filter(|record| !record.undone);
            let is_touched = undone.any(|record| record.is_of(&id) && run.includes(record))
                || run.steps.iter().any(|saved| saved.at >= target && !saved.is_undone);
            if vanishes {
                (run.steps, run.forgotten) = (Vec::new(), false);
            } else if !is_touched {
                continue;
            } else if run.forgotten {
                for saved in run.steps.iter_mut().filter(|saved| saved.at >= target) {
                    (saved.at, saved.receipt, saved.is_undone) = (target - 1, None, true);
                }
            } else {
                run.steps.retain(|saved| saved.at < target);
            }
            let (epoch, updated_at) = (run.epoch + 1, now);
            self.runs
                .insert(id, Run { epoch, updated_at, taken_over: false, lease_until: None, ..run });
        }
    }
}
