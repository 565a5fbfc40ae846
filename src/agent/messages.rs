//! A session's history as a framework's own store would give it.

use crate::api::session::Session;
use crate::dialect::message::{History, Message};
use crate::dialect::shape::Shape;
use crate::render::tokens;
use crate::rules::log::read::Read;
use crate::rules::log::selection::Viewer;
use crate::rules::request::budget::Budget;
use crate::service::operations as op;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::policy::Overrides;

/// Messages.
impl Session {
    /// The messages of the session's live events at one moment, whether or not a summary covers them.
    /// If covered events were deleted, their summaries stand in for them.
    ///
    /// With `newest`, it gives only the newest events that hold at least so many messages.
    pub fn history(&self, shape: Shape, newest: Option<usize>) -> Result<History> {
        let Some(count) = newest else { return self.whole_history(shape) };
        let mut limit = count as u64;
        loop {
            let (last_seq, mut events) =
                self.live_events(Read { backward: true, ..Read::all().limit(limit) })?;
            events.reverse();
            let messages = shape.messages(&self.key().id, &events);
            if (messages.len() >= count && !lacks_a_call(&events)) || (events.len() as u64) < limit
            {
                return Ok(History { last_seq, messages: ending_with(messages, count) });
            }
            limit = limit.saturating_mul(2);
        }
    }

    /// Whether the conversation has more tokens than a prompt may while nothing bounds its prompts, so
    /// that a framework which sends all of it will soon be refused. It reads a prompt's worth at most.
    pub fn exceeds_budget(&self) -> Result<bool> {
        let (info, options, mut read) =
            (self.info()?, self.store.options(), Read::all().backward());
        let budget = Budget::of(&info, &[], options.overrides(), &options.meter, "").tokens;
        read.only.viewer = Some(Viewer::default());
        let mut size = 0;
        // No token is smaller than a byte.
        for event in
            self.events(read).take(if info.payload_bytes > budget { usize::MAX } else { 0 })
        {
            let event = event?;
            size += tokens::of_event(&event);
            let is_bounded =
                !event.sent.is_empty() || event.dialect().summarized_times(&event).is_some();
            if is_bounded || size > budget {
                return Ok(!is_bounded);
            }
        }
        Ok(false)
    }

    fn whole_history(&self, shape: Shape) -> Result<History> {
        match self.live_events(Read::from_seq(Seq(1))) {
            Ok((last_seq, events)) => {
                Ok(History { last_seq, messages: shape.messages(&self.key().id, &events) })
            }
            Err(Error::Pruned { .. }) => {
                let policy = Overrides { filter_keep: Some(0), ..self.store.options().overrides() };
                let prompt = self.read_prompt(op::GetPrompt {
                    policy,
                    for_invocation: None,
                    whole: true,
                    path: None,
                })?;
                Ok(History {
                    last_seq: prompt.session.last_seq,
                    messages: shape.request(&prompt.items),
                })
            }
            Err(error) => Err(error),
        }
    }

    /// Also where the log ended.
    fn live_events(&self, mut read: Read) -> Result<(Seq, Vec<LoggedEvent>)> {
        read.only.live = true;
        loop {
            let page = self.read(&read)?;
            let (last_seq, mut events) = (page.session.last_seq, page.events);
            let Some(rest) = page.next else { return Ok((last_seq, events)) };
            let same = self.store.attach(self.key(), page.session.incarnation);
            for event in same.events(rest) {
                events.push(event?);
            }
            // Each page is read from its own snapshot, and a rewind between two would mix two histories.
            let later =
                same.events(Read { skip_pruned: true, ..Read::from_seq(Seq(last_seq.0 + 1)) });
            if later.collect::<Result<Vec<_>>>()?.iter().all(|event| event.rewinds_to.is_none()) {
                return Ok((last_seq, events));
            }
        }
    }
}

/// A redacted result takes its form from its call, which may lie further back.
fn lacks_a_call(events: &[LoggedEvent]) -> bool {
    let is_made =
        |id: &String| events.iter().flat_map(|event| &event.calls).any(|call| call.id == *id);
    events
        .iter()
        .filter(|event| event.redacted)
        .flat_map(|event| &event.results)
        .any(|it| !is_made(&it.id))
}

/// The newest `count` messages, and the rest of the event that holds the first of them.
fn ending_with(mut messages: Vec<Message>, count: usize) -> Vec<Message> {
    let first = messages.get(messages.len().saturating_sub(count)).map(|message| message.seq);
    messages.retain(|message| first.is_some_and(|first| message.seq >= first));
    messages
}
