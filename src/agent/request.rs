//! A turn's requests to its model: each within the budget, and recorded with its response.

use std::collections::HashMap;
use std::sync::Arc;

use prost::Message as _;

use super::turn::Turn;
use crate::api::session::Session;
use crate::dialect::message::Message;
use crate::dialect::provider::{self, CallIds};
use crate::format::record::PendingSent;
use crate::rules::context::prompt::Prompt;
use crate::rules::request::Request;
use crate::rules::request::budget::{self, Budget};
use crate::rules::request::compose::{Composed, compose};
use crate::types::append::{Append, Entry};
use crate::types::error::Result;

/// What a turn remembers between a request and its response.
#[derive(Default)]
pub(super) struct Requests {
    /// The records that await their responses, by the agent.
    awaiting: HashMap<String, PendingSent>,
    /// The prompt that a framework last read, and still makes its messages from.
    read: Option<Arc<Prompt>>,
    /// The session's count of redactions when a framework first read it. Its messages may still have
    /// what a later one removed.
    redactions: Option<u64>,
    call_ids: CallIds,
    is_crowded: bool,
}

impl Requests {
    /// Gives an append the record that one of its events answers. Returns that record's agent.
    pub fn attach(&self, append: &mut Append) -> Option<String> {
        let record = append.entries.iter().find_map(|entry| match entry {
            Entry::Event(event) => self.awaiting.values().find(|it| it.is_answered_by(event)),
            Entry::Checkpoint(_) => None,
        })?;
        append.sent = record.encode_to_vec().into();
        Some(record.agent.clone())
    }

    pub fn answered(&mut self, agent: &str) {
        self.awaiting.remove(agent);
    }
}

/// Requests to the model.
impl Turn {
    /// The messages to send: within the budget, in a form that the provider accepts, and with only the
    /// thinking that is still valid. The turn records the request with the next response that it stores.
    ///
    /// The last message is this turn's, even if other turns ran while it was paused.
    ///
    /// # The budget
    ///
    /// The instructions and the tools count against the budget, but the messages always get at
    /// least a tenth of it. Four letters are estimated as one token, and digits, punctuation and
    /// other scripts count more. Each response's own count then corrects the estimate, by a factor
    /// of up to three.
    ///
    /// When the conversation does not fit, these steps are taken in order. None changes the log.
    ///
    /// 1. Old results are shortened, oldest first, until a third of the room is used, so that the
    ///    prompt's start seldom moves. A result keeps its first 300 characters or so, its size, and
    ///    the `read_history` call that gives all of it. A file keeps its name and type, and a
    ///    user's old message keeps about 2,000 tokens.
    /// 2. A summary is due once the shortened conversation takes three quarters of the room, or the
    ///    whole one takes four times the room. The retained events then get a fifth of the room.
    /// 3. One huge result, many parallel ones or a pasted book share half of the room. Each keeps
    ///    its start and its end, with the call that reads on. Of results that are images, the
    ///    newest stay. A message that is cut loses all its files.
    /// 4. If there is no summarizer, or it fails or is not yet done, the oldest steps are left out,
    ///    and a note gives their positions. The newest step goes only if it has too many calls to
    ///    name.
    ///
    /// The running turn's request, the summaries, standing events and the newest results stay whole
    /// for as long as they fit. Without recall, the notes name no tool. With no summarizer, each
    /// request reads all of a long turn's events, so it takes longer as the turn grows.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if a message that is given is not in the request's shape.
    pub fn prepare(&self, request: &Request) -> Result<Vec<Message>> {
        self.compose(request, None).map(|composed| self.await_response(composed))
    }

    /// Shorter messages for a request that has failed, if the provider's `error` says that it was too
    /// long and it can be made shorter. Once the model answers, the session keeps the lower budget.
    /// Either way, the request that failed is recorded with no response.
    pub fn prepare_again(&self, request: &Request, error: &str) -> Result<Option<Vec<Message>>> {
        let refused = self.requests().awaiting.remove(&request.agent).map(|it| it.corrected_tokens);
        let Some(refused) = refused.filter(|_| provider::is_too_long(error)) else {
            return Ok(None);
        };
        let Some(lowered) = budget::lowered(refused) else { return Ok(None) };
        let composed = self.compose(request, Some(lowered))?;
        Ok((composed.record.corrected_tokens < refused).then(|| self.await_response(composed)))
    }

    /// As [`Turn::prompt`], with nothing shortened: for a framework that makes its own messages from it,
    /// and then gives those to [`Turn::prepare`].
    pub fn whole_prompt(&self) -> Result<Prompt> {
        let prompt = self.session().agents_prompt(self.id(), true)?;
        let requests = &mut self.requests();
        requests.redactions.get_or_insert(prompt.session.redactions);
        requests.read = Some(Arc::new(prompt.clone()));
        Ok(prompt)
    }

    /// For a framework that stores a response by itself: the append, with the record of the request
    /// that its first response answers.
    pub fn with_record(&self, mut append: Append) -> Append {
        self.requests().attach(&mut append);
        append
    }

    /// Whether [`Session::compact_before_prompt`] may have work to do. It does not call the store.
    pub fn may_need_summary(&self) -> bool {
        self.requests().is_crowded
            || self.session().store.options().compaction.token_threshold.is_some()
    }

    /// Ids for a response's calls, for a framework that pairs results with calls by id alone. Each is
    /// the provider's own, unless that is empty or an earlier call has it.
    pub fn distinct_ids(&self, given: &[String]) -> Vec<String> {
        let ids = &mut self.requests().call_ids;
        given.iter().map(|id| ids.give(id)).collect()
    }

    fn compose(&self, request: &Request, lowered: Option<u64>) -> Result<Composed> {
        let (session, read) = (self.session(), self.requests().read.clone());
        let prompt = session.agents_prompt(self.id(), true)?;
        let mut composed = session.compose(request, &prompt, read.as_deref(), lowered)?;
        if request.messages.is_some() {
            let record = &mut composed.record;
            record.redactions = *self.requests().redactions.get_or_insert(record.redactions);
        }
        Ok(composed)
    }

    fn await_response(&self, Composed { messages, record, call_ids }: Composed) -> Vec<Message> {
        let requests = &mut self.requests();
        requests.call_ids.extend(call_ids);
        requests.is_crowded = record.crowded_tokens > 0;
        requests.awaiting.insert(record.agent.clone(), record);
        messages
    }
}

impl Session {
    pub(super) fn compose(
        &self,
        request: &Request,
        prompt: &Prompt,
        earlier: Option<&Prompt>,
        lowered: Option<u64>,
    ) -> Result<Composed> {
        let options = self.store.options();
        let usual = Budget::of(
            &prompt.session,
            &prompt.items,
            options.overrides(),
            &options.meter,
            &request.model,
        );
        let budget = Budget { tokens: lowered.unwrap_or(u64::MAX).min(usual.tokens), ..usual };
        let mut composed = compose(request, prompt, earlier, budget)?;
        composed.record.lowered_budget = lowered.unwrap_or(0);
        Ok(composed)
    }
}
