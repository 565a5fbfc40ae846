//! What a session shows to a model.

use super::session::Session;
use crate::rules::context::prompt::{Context, Prompt};
use crate::rules::context::working_set::WorkingSet;
use crate::rules::request::budget::Budget;
use crate::rules::request::{Sent, items};
use crate::service::operations as op;
use crate::types::error::Result;
use crate::types::event::{Seq, TokenUsage};
use crate::types::meter::Usage;
use crate::types::options::Options;
use crate::types::policy::{Overrides, Policy};
use crate::types::prompt::PromptItem;
use crate::types::session::{Incarnation, SessionInfo};

/// The prompt and the context.
impl Session {
    /// The options that this handle reads and compacts by: the store's, with the policy that the
    /// session stores wherever those [name no setting](Options).
    pub fn options(&self) -> Result<Options> {
        let stored = self.info()?.policy.unwrap_or_default().over(Policy::default());
        Ok(self.store.options().with_policy(self.store.options().overrides().over(stored)))
    }

    /// What to send to a model, in sending order and within the budget. Unlike [`Session::context`],
    /// it reads nothing that the model is not shown.
    pub fn prompt(&self) -> Result<Prompt> {
        let policy = self.store.options().overrides();
        self.read_prompt(op::GetPrompt {
            policy,
            for_invocation: None,
            whole: false,
            path: self.path.clone(),
        })
    }

    pub(crate) fn read_prompt(&self, get: op::GetPrompt) -> Result<Prompt> {
        let (named, whole) = (get.policy, get.whole);
        let mut prompt = self.run(op::GetPrompt { whole: true, ..get })?;
        if !whole {
            self.fit(&mut prompt.items, &mut prompt.usage, &prompt.session, named);
        }
        Ok(Prompt { usage: self.measure(prompt.usage, prompt.session.incarnation), ..prompt })
    }

    fn fit(
        &self,
        prompt: &mut Vec<PromptItem>,
        usage: &mut Usage,
        session: &SessionInfo,
        named: Overrides,
    ) {
        let budget = Budget::of(session, prompt, named, &self.store.options().meter, "");
        items::fit(prompt, usage, budget);
    }

    /// What the model was sent for its response at a position, exactly, but for what has been redacted
    /// since. It is `None` if the event has no record, as one from outside [`Turn::prepare`](crate::Turn::prepare).
    ///
    /// Under ADK, it is the request after the last callback, before ADK translates it for a
    /// provider. A summary that a redaction or a rewind has removed reads `[withdrawn summary]`.
    ///
    /// The record is committed with the response. It names events and summaries by position, and
    /// stores any other text once. A response has none if a bare append stored it, if something was
    /// redacted during its framework's run, or if the OpenAI adapter restored it after a kill. A
    /// response that a handoff's filter keeps out of the session takes its record with it.
    ///
    /// # Errors
    /// [`Error::Pruned`](crate::Error::Pruned) if some of it has been deleted.
    pub fn sent(&self, response: Seq) -> Result<Option<Sent>> {
        self.run(op::GetSent { seq: response })
    }

    /// The prompt and all that it is made from, trimmed by `context_filter_keep`.
    pub fn context(&self) -> Result<Context> {
        self.context_with(None, None)
    }

    /// The context, with the raw events of the last `invocations` invocations; 0 means all.
    pub fn context_keeping(&self, invocations: usize) -> Result<Context> {
        self.context_with(Some(invocations), None)
    }

    /// The context as it stood right after the event at a position, with the summaries of that time.
    /// It is trimmed by the session's present policy, and has no text that has been redacted since.
    ///
    /// It refuses a position:
    ///
    /// - before the last compaction, unless history is kept, and names the oldest position that
    ///   works;
    /// - at which a summary was live that a rewind or a redaction has since removed;
    /// - between summaries written in format 1, which did not note when they were committed.
    ///
    /// # Errors
    /// [`Error::Pruned`](crate::Error::Pruned) if that history was not kept;
    /// [`Error::Invalid`](crate::Error::Invalid) says why else it cannot be known.
    pub fn context_at(&self, seq: Seq) -> Result<Context> {
        self.context_with(None, Some(seq))
    }

    /// [`Session::context_keeping`] and [`Session::context_at`] in one.
    pub fn context_with(&self, invocations: Option<usize>, at: Option<Seq>) -> Result<Context> {
        let mut policy = self.store.options().overrides();
        if invocations.is_some() {
            (policy.filter_keep, policy.filter_waits) = (invocations, Some(false));
        }
        self.read_context(op::GetContext { policy, at, with_prompt: true, whole: false })
    }

    pub(crate) fn read_context(&self, get: op::GetContext) -> Result<Context> {
        let (named, with_prompt, whole) = (get.policy, get.with_prompt, get.whole);
        let mut context = self.run(op::GetContext { whole: true, ..get })?;
        context.prompt.retain(|_| with_prompt);
        if !whole {
            self.fit(&mut context.prompt, &mut context.usage, &context.session, named);
        }
        Ok(Context { usage: self.measure(context.usage, context.session.incarnation), ..context })
    }

    /// Measures a model's own count against its window, and warns as a context read would.
    pub fn observe(&self, usage: &TokenUsage) -> Usage {
        self.measure(usage.into(), self.incarnation().unwrap_or(Incarnation(0)))
    }

    fn measure(&self, count: Usage, incarnation: Incarnation) -> Usage {
        let meter = &self.store.options().meter;
        let usage = meter.measure(count);
        if meter.is_alarming(&usage) && self.store.is_first_warning(incarnation) {
            let (session, percent) = (self.key().to_string(), usage.percent);
            tracing::warn!(?session, percent, "the context is filling the model's window");
        }
        usage
    }

    /// The summaries, and every event that is uncovered or pinned, untrimmed: what an agent
    /// framework needs in order to build a prompt of its own.
    pub fn working_set(&self) -> Result<WorkingSet> {
        self.run(op::GetWorkingSet)
    }

    /// As much of the working set as one turn needs, which does not grow with age: no overlap, no
    /// state but the newest summary's, and of old pins only the newest of each kind.
    pub fn lean_working_set(&self) -> Result<WorkingSet> {
        self.run(op::GetLeanWorkingSet)
    }
}
