//! Compacting a session: the calls, and the one loop that every front end drives.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::api::session::Session;
use crate::models::summarizers::pieces::Pieces;
use crate::models::summarizers::{Summarizer, SummarizerError};
use crate::render::passage::{self, Passage};
use crate::rules::compaction::attempts::ReleaseReason;
use crate::rules::compaction::commit::Compacted;
use crate::rules::compaction::plan::Plan;
use crate::rules::compaction::refusal::Refusal;
use crate::rules::compaction::ticket::Ticket;
use crate::service::operations as op;
use crate::types::error::{Error, Result};
use crate::types::policy::{CompactionPolicy, Overrides};

/// Compaction.
impl Session {
    /// Compacts by [the session's policy](Session::options) if that is due: plans, summarizes and
    /// commits, window by window, until the backlog is gone. Appends go on meanwhile. Returns what
    /// each window did.
    ///
    /// # Errors
    /// [`Error::Summarizer`] if the summarizer fails or its answer is refused. The windows committed
    /// before that stay.
    pub fn compact(&self, summarizer: &dyn Summarizer) -> Result<Vec<Compacted>> {
        let mut compaction = self.compaction(When::Asked, summarizer.is_model());
        compaction.run(summarizer).map(|()| compaction.done)
    }

    /// As [`Session::compact`], by another policy.
    pub fn compact_with(
        &self,
        policy: &CompactionPolicy,
        summarizer: &dyn Summarizer,
    ) -> Result<Vec<Compacted>> {
        let mut compaction =
            self.compaction(When::Asked, summarizer.is_model()).with_policy(policy);
        compaction.run(summarizer).map(|()| compaction.done)
    }

    /// A compaction to drive step by step, as for a summarizer that is async. `is_for_model` is as
    /// [`Summarizer::is_model`].
    pub fn compaction(&self, when: When, is_for_model: bool) -> Compaction {
        Compaction {
            session: self.clone(),
            policy: self.store.options().overrides(),
            when,
            is_for_model,
            window: None,
            narrowed: None,
            is_over: false,
            is_deferred: false,
            follows_unfinished: false,
            done: Vec::new(),
        }
    }

    /// The next window to summarize, if a compaction is due. It changes and locks nothing.
    ///
    /// The window runs from the first uncovered event to the last before the retained tail, in
    /// which undone events do not count. The cut moves earlier, by at most `event_retention_size`
    /// events, rather than part a call from its result. A backlog drains in windows of at most 256
    /// events, 1 MiB and `window_tokens`.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a policy that makes no sense.
    pub fn plan_compaction(&self, policy: &CompactionPolicy) -> Result<Option<Plan>> {
        let path = self.path.clone();
        let plan =
            self.run(op::PlanCompaction { policy: policy.into(), with_text: false, path })?;
        Ok(plan.map(Plan::with_text))
    }

    /// Stores a plan's summary. A session that keeps no history loses what that covers, in the same
    /// commit.
    ///
    /// The text is one part that every branch of agents may read. It is checked as a
    /// [`Summarizer`]'s answer is.
    ///
    /// # Errors
    /// [`Error::StalePlan`]; [`Error::Summarizer`] if the text is empty, far longer than what it
    /// summarizes, or far shorter than a summary that it would replace.
    pub fn commit_compaction(&self, ticket: &Ticket, text: &str) -> Result<Compacted> {
        self.commit_summary(ticket, text.to_owned(), BTreeMap::new())
    }

    fn commit_summary(
        &self,
        ticket: &Ticket,
        text: String,
        branches: BTreeMap<String, String>,
    ) -> Result<Compacted> {
        let keep_history = Some(self.store.options().keep_history);
        self.run(op::CommitCompaction { ticket: ticket.clone(), text, branches, keep_history })
    }

    /// Stops keeping history, and removes the covered events that nothing needs. Returns how many.
    ///
    /// It works in batches, and the next call goes on after a crash.
    ///
    /// These covered events are spared, here and by every compaction of a session that keeps no
    /// history:
    ///
    /// - The next summary's overlap stays until that summary is written.
    /// - An unfinished invocation's events and checkpoints stay until it fails or is abandoned, or
    ///   until it completes and its end is covered. Before that, a rewind can reopen it.
    /// - A call with no final answer stays, with the latest answers to it and to the calls beside
    ///   it. It is *carried*: it stays in the context, and never holds a compaction up. It goes
    ///   once its final answer is covered, its id is used again, or its invocation fails or is
    ///   abandoned.
    /// - The newest event under each anchor key or standing key stays until a newer one is covered.
    /// - Events with a scope belong to an isolated task, and are given to no summary. They stay
    ///   until a final result whose id is that scope is covered, or the task's invocation fails or
    ///   is abandoned.
    ///
    /// An answer is final unless it is marked interim, or comes from the author of a long-running
    /// call and reports no error.
    pub fn prune(&self) -> Result<u64> {
        self.run(op::Prune)
    }
}

/// The occasion of a compaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum When {
    /// Someone asked for it, so nothing holds it back.
    Asked,
    /// A turn has ended. Only one worker gets each window, and workers back off after failures.
    AfterTurn,
    /// As after a turn, but only the prompt's size makes it due.
    BeforePrompt,
}

/// The loop of [`Session::compact`], for a caller who drives it: call [`Compaction::next_plan`],
/// summarize, and [`Compaction::conclude`], until there is no plan.
///
/// Unless a caller asked for it, a compaction keeps its progress in the session, for all workers to
/// see:
///
/// - One worker at a time claims a session's next window, for up to two minutes.
/// - From the second failure in a row, each failure makes the next window and its pieces smaller,
///   so that a model with a small context still drains a backlog. Each success lets them grow by
///   half.
/// - From the third, it pauses for 2 invocations or 2 seconds, whichever comes first. Each further
///   pause is twice as long, up to 16 invocations or two minutes.
/// - Where the retained tail alone is over `token_threshold`, it waits until a window is half of
///   what would remain.
///
/// None of this holds back [`Session::compact`].
pub struct Compaction {
    session: Session,
    policy: Overrides,
    when: When,
    is_for_model: bool,
    /// The window that is being summarized.
    window: Option<(Plan, Pieces)>,
    /// The part of that window that one branch of agents may read.
    narrowed: Option<Plan>,
    is_over: bool,
    is_deferred: bool,
    follows_unfinished: bool,
    done: Vec<Compacted>,
}

impl Compaction {
    /// Has it go by another policy than the session's.
    pub fn with_policy(self, policy: &CompactionPolicy) -> Self {
        Self { policy: policy.into(), ..self }
    }

    /// What each window did so far.
    pub fn done(&self) -> &[Compacted] {
        &self.done
    }

    /// Whether it ended early because of another worker, a rewind or earlier failures.
    pub fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    /// Whether the plan in hand is to be summarized beside the next turn, as
    /// [`Options::background`](crate::Options::background) asks.
    ///
    /// It is not if the last worker ended before its summary did. A program that runs one turn and
    /// exits would otherwise never finish one.
    pub fn belongs_in_background(&self) -> bool {
        self.when == When::AfterTurn
            && self.session.store.options().background
            && !self.follows_unfinished
    }

    /// Drives the rest of the loop with a summarizer that blocks.
    pub(crate) fn run(&mut self, summarizer: &dyn Summarizer) -> Result<()> {
        self.run_until(summarizer, || false)
    }

    pub(crate) fn run_until(
        &mut self,
        summarizer: &dyn Summarizer,
        is_stopped: impl Fn() -> bool,
    ) -> Result<()> {
        let is_asked = self.when == When::Asked;
        while let Some(plan) = self.next_plan()? {
            if is_stopped() {
                self.cancel();
                break;
            }
            let answer = match is_asked {
                true => summarizer.summarize(plan),
                // Nobody waits for a worker, so its panic must count as a failure and free the claim.
                false => catch_unwind(AssertUnwindSafe(|| summarizer.summarize(plan)))
                    .unwrap_or_else(|_| Err("it panicked".into())),
            };
            self.conclude(answer)?;
        }
        Ok(())
    }

    /// What to summarize next. It gives the same plan until that is concluded. A model gets one
    /// window several times, each with another piece as its text.
    pub fn next_plan(&mut self) -> Result<Option<&Plan>> {
        loop {
            match self.window.take() {
                Some((plan, pieces)) if pieces.current().is_none() => self.commit(plan, pieces)?,
                Some((mut plan, pieces)) => {
                    match pieces.current().filter(|_| self.is_for_model) {
                        Some(piece) => plan.text = passage::text_of(piece),
                        None if plan.text.is_empty() => plan = plan.with_text(),
                        None => {}
                    }
                    self.narrowed = pieces.narrowed(&plan);
                    let (plan, _) = self.window.insert((plan, pieces));
                    return Ok(Some(self.narrowed.as_ref().unwrap_or(plan)));
                }
                None if self.is_over => return Ok(None),
                None => {
                    let plan = self.plan()?;
                    self.is_over = plan.is_none();
                    let pieces = if self.is_for_model { Pieces::of } else { Pieces::whole };
                    if let Some(plan) = plan {
                        let pieces = pieces(&plan);
                        self.window = Some((plan, pieces));
                    }
                }
            }
        }
    }

    /// For a model in another process, which has claimed a plan and gives all of its answers so far:
    /// the text of the next piece, or `None` once the summary has been committed or overtaken.
    #[cfg(feature = "server")]
    pub(super) fn replay(mut self, plan: Plan, answers: Vec<String>) -> Result<Option<String>> {
        let pieces = Pieces::of(&plan);
        self.window = Some((plan, pieces));
        for answer in answers {
            if self.passages().is_empty() {
                return Err(Error::invalid("there are more answers than pieces"));
            }
            self.conclude(Ok(answer))?;
        }
        match self.window.take() {
            Some((plan, pieces)) if pieces.current().is_none() => {
                self.commit(plan, pieces).map(|()| None)
            }
            window => Ok(window.and_then(|(_, pieces)| pieces.current().map(passage::text_of))),
        }
    }

    /// What the text of a model's plan is made of.
    pub fn passages(&self) -> &[Passage] {
        self.window.as_ref().and_then(|(_, pieces)| pieces.current()).unwrap_or_default()
    }

    /// Takes the summarizer's answer to the plan.
    ///
    /// # Errors
    /// [`Error::Summarizer`] for a failure or an answer that is refused, which ends the compaction.
    pub fn conclude(&mut self, answer: Result<String, SummarizerError>) -> Result<()> {
        let Some((_, pieces)) = &mut self.window else { return Err(Error::StalePlan) };
        let taken = answer
            .map_err(|error| Refusal::failed(error.to_string()))
            .and_then(|text| pieces.answer(text));
        taken.map_err(|Refusal { release, reason }| {
            self.give_up(release);
            Error::Summarizer { reason }
        })
    }

    /// Ends the compaction between a plan and its answer, with no blame on the summarizer.
    pub fn cancel(&mut self) {
        self.give_up(ReleaseReason::Dropped);
    }

    fn give_up(&mut self, reason: ReleaseReason) {
        self.is_over = true;
        if let Some((plan, _)) = self.window.take() {
            self.release(plan.ticket, reason);
        }
    }

    fn plan(&mut self) -> Result<Option<Plan>> {
        let (policy, with_text, path) = (self.policy, false, self.session.path.clone());
        if self.when == When::Asked {
            return self.session.run(op::PlanCompaction { policy, with_text, path });
        }
        let (nonce, urgent_only) = (self.session.store.nonce(), self.when == When::BeforePrompt);
        let claimed = self.session.run(op::ClaimCompaction {
            policy,
            nonce,
            urgent_only,
            with_text,
            path,
        })?;
        (self.is_deferred, self.follows_unfinished) =
            (claimed.is_deferred, claimed.follows_unfinished);
        Ok(claimed.plan)
    }

    fn commit(&mut self, plan: Plan, pieces: Pieces) -> Result<()> {
        let (text, branches) = pieces.finish();
        match self.session.commit_summary(&plan.ticket, text, branches) {
            Ok(compacted) => {
                self.done.push(compacted);
                // Turns that ended meanwhile found this worker busy, and left their part to it.
                self.is_over = !plan.has_more() && self.when != When::AfterTurn;
            }
            // A rival or a rewind has overtaken it. A caller starts afresh, and a worker later.
            Err(Error::StalePlan) => {
                self.release(plan.ticket, ReleaseReason::Dropped);
                self.is_deferred = self.when != When::Asked;
                self.is_over = self.is_deferred;
            }
            Err(error) => {
                self.release(plan.ticket, ReleaseReason::Failed);
                return Err(error);
            }
        }
        Ok(())
    }

    /// A failure here must not hide the one that led to it, and a claim runs out by itself.
    fn release(&self, ticket: Ticket, reason: ReleaseReason) {
        if (self.when != When::Asked || reason == ReleaseReason::RollUpRefused)
            && let Err(error) = self.session.run(op::ReleaseCompaction { ticket, reason })
        {
            tracing::debug!(%error, "a compaction's claim was not released");
        }
    }
}
