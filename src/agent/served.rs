//! A turn's requests and calls for an owner in another process, of which the server remembers nothing.

use prost::Message;

use super::calls::Calls;
use super::compaction::When;
use crate::api::session::Session;
use crate::dialect::provider;
use crate::format::record::PendingSent;
use crate::models::summarizers::INSTRUCTIONS;
use crate::rules::invocation::replay::Start;
use crate::rules::request::{Request, budget};
use crate::service::operations::{
    GetPrompt, NextPiece, Prepare, Prepared, StartCall, Started, Summarize,
};
use crate::types::append::Append;
use crate::types::checkpoint::Step;
use crate::types::error::{Error, Result};

impl Session {
    pub(crate) fn prepare(&self, prepare: Prepare) -> Result<Prepared> {
        let Prepare { invocation, shape, model, system, tools, refused, error } = prepare;
        if error.is_some_and(|error| !provider::is_too_long(&error)) {
            return Err(Error::invalid("the request was not refused for its length"));
        }
        let too_short = || Error::invalid("the request cannot be made shorter");
        let refused = PendingSent::parse(&refused)?.map(|it| it.corrected_tokens);
        let lowered = refused.map(|tokens| budget::lowered(tokens).ok_or_else(too_short));
        let (policy, for_invocation) = (self.store.options().overrides(), Some(invocation));
        let prompt =
            self.read_prompt(GetPrompt { policy, for_invocation, whole: true, path: None })?;
        let request = Request { model, system, tools, ..Request::new(shape) };
        let composed = self.compose(&request, &prompt, None, lowered.transpose()?)?;
        if refused.is_some_and(|tokens| composed.record.corrected_tokens >= tokens) {
            return Err(too_short());
        }
        Ok(Prepared { messages: composed.messages, sent: composed.record.encode_to_vec().into() })
    }

    pub(crate) fn summarize(&self, Summarize { plan, answers }: Summarize) -> Result<NextPiece> {
        let text = self.compaction(When::AfterTurn, true).replay(plan, answers)?;
        Ok(NextPiece { instructions: INSTRUCTIONS.to_owned(), text })
    }

    /// A repeat finds the call pending, and so changes nothing more.
    pub(crate) fn start_call(
        &self,
        StartCall { lease, call, tool, arguments }: StartCall,
    ) -> Result<Started> {
        let (mut calls, session) = match self.replay(&lease.invocation) {
            Ok(replay) => (Calls::of(&replay), replay.keyed_by),
            Err(Error::ResumabilityOff) => (Calls::default(), self.info()?.incarnation),
            Err(error) => return Err(error),
        };
        if let Some(result) = calls.results.remove(&call) {
            return Ok(Started { idempotency_key: None, result: Some(result) });
        }
        let key = match calls.pending_call(&call) {
            // An empty append shows that the caller still owns the invocation.
            Some(pending) => {
                self.append(Append::under(&lease)).map(|_| pending.idempotency_key.clone())?
            }
            None => {
                let started = Step::CallStarted { call: call.clone(), tool, arguments };
                let position = self.append(Append::under(&lease).step(started))?.last_seq;
                Start { session, invocation: &lease.invocation, position, call: &call, earlier: 0 }
                    .idempotency_key()
            }
        };
        Ok(Started { idempotency_key: Some(key), result: None })
    }
}
