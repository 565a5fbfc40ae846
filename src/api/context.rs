//! What a session shows to a model.

use std::collections::BTreeMap;

use super::session::Session;
use crate::rules::compaction::summary::Summary;
use crate::rules::context::filter::Filter;
use crate::rules::context::order;
use crate::rules::context::prompt::{Context, Prompt};
use crate::rules::context::working_set::WorkingSet;
use crate::service::operations as op;
use crate::types::error::Result;
use crate::types::event::{Seq, TokenUsage};
use crate::types::meter::Usage;
use crate::types::session::Incarnation;

/// The prompt and the context.
impl Session {
    /// What to send to a model, in sending order. Unlike [`Session::context`], it reads nothing
    /// that the model is not shown.
    ///
    /// # Errors
    /// Only those of any call.
    pub fn prompt(&self) -> Result<Prompt> {
        self.prompt_by(Filter::of(self.store.options()))
    }

    pub(crate) fn prompt_by(&self, filter: Filter) -> Result<Prompt> {
        let get = op::GetPrompt(filter);
        if !self.store.service()?.knows(&get) {
            let Context { session, prompt, usage, .. } = self.context_by(get.0, None)?;
            return Ok(Prompt { session, items: prompt, usage, bridges: BTreeMap::new() });
        }
        let prompt = self.run(get)?;
        Ok(Prompt { usage: self.measure(prompt.usage, prompt.session.incarnation), ..prompt })
    }

    /// The prompt and all that it is made from, trimmed by the store's `context_filter_keep`.
    ///
    /// # Errors
    /// Only those of any call.
    pub fn context(&self) -> Result<Context> {
        self.sealed_context(None, None)?.unsealed()
    }

    /// The context, with the raw events of the last `invocations` invocations; 0 means all.
    ///
    /// # Errors
    /// Only those of any call.
    pub fn context_keeping(&self, invocations: usize) -> Result<Context> {
        self.sealed_context(Some(invocations), None)?.unsealed()
    }

    /// The context as it stood right after the event at a position, with the summaries of that time.
    /// It is trimmed by today's settings, and has no text that has been redacted since.
    ///
    /// # Errors
    /// [`Error::Pruned`](crate::Error::Pruned) if that history was not kept;
    /// [`Error::Invalid`](crate::Error::Invalid) says why else it cannot be known.
    pub fn context_at(&self, seq: Seq) -> Result<Context> {
        self.sealed_context(None, Some(seq))?.unsealed()
    }

    /// For the Python package, which decodes a summary's overlap and state only when asked.
    #[doc(hidden)]
    #[allow(clippy::missing_errors_doc, reason = "no part of the API")]
    pub fn sealed_context(&self, keep: Option<usize>, at: Option<Seq>) -> Result<Context> {
        let filter = Filter::of(self.store.options());
        let filter = match keep {
            Some(keep) => Filter { keep, waits: false, ..filter },
            None => filter,
        };
        self.context_by(filter, at)
    }

    pub(crate) fn context_by(&self, filter: Filter, at: Option<Seq>) -> Result<Context> {
        let mut context = self.run(op::GetContext { filter, with_prompt: true, at })?;
        if context.prompt.is_empty() {
            // An older server sends none.
            let summaries = context.summaries.iter().map(|summary| summary.text.clone());
            context.prompt = order::arrange(summaries, None, &context.events, |_| true);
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
    ///
    /// # Errors
    /// Only those of any call.
    pub fn working_set(&self) -> Result<WorkingSet> {
        let mut set = self.run(op::GetWorkingSet)?;
        set.summaries.iter_mut().try_for_each(Summary::unseal)?;
        Ok(set)
    }

    /// For the adapters: only as much of the working set as a turn needs.
    #[doc(hidden)]
    #[allow(clippy::missing_errors_doc, reason = "no part of the API")]
    pub fn lean_working_set(&self) -> Result<WorkingSet> {
        if self.store.service()?.knows(&op::GetLeanWorkingSet) {
            self.run(op::GetLeanWorkingSet)
        } else {
            self.working_set()
        }
    }
}
