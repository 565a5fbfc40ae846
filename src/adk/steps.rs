//! The checkpoints that ADK's events imply. ADK has no checkpoints of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use super::shape::{Shape, named};
use crate::rules::invocation::replay::Start;
use crate::rules::log::answer;
use crate::types::checkpoint::Step;
use crate::types::error::Result;
use crate::types::event::{Event, Seq};
use crate::types::json::Json;
use crate::types::session::Incarnation;

/// The steps that one ADK event implies, to commit after it. Any other event implies none.
///
/// An agent is named by its node's path, or else by the event's author, as ADK does on resuming.
/// One event cannot show that a response is only a long-running tool's interim answer; a [`Run`]
/// remembers enough to leave those out.
///
/// # Errors
/// [`Error::Invalid`](crate::Error::Invalid) if the payload is not what its content type says;
/// [`Error::LimitExceeded`](crate::Error::LimitExceeded) for a value that is nested too deeply.
pub fn steps(event: &Event) -> Result<Vec<Step>> {
    Shape::of(event)?.map_or(Ok(Vec::new()), |shape| implied(&shape))
}

/// The key that a [`Replay`](crate::Replay) gives for a call of the event at `position`, where
/// that was committed with its [`steps`].
pub fn idempotency_key(
    session: Incarnation,
    invocation: &str,
    position: Seq,
    call: &str,
) -> String {
    Start { session, invocation, position, call, earlier: 0 }.idempotency_key()
}

fn implied(shape: &Shape) -> Result<Vec<Step>> {
    let json = |value: Option<&RawValue>| Json::parse(value.map_or("null", RawValue::get));
    let mut steps = Vec::new();
    for (id, response) in shape.responses().filter(|(id, _)| !shape.defers(id)) {
        steps.push(Step::CallFinished { call: id.to_owned(), result: json(response.value)? });
    }
    for (id, call) in shape.calls() {
        let (tool, arguments) = (call.name().to_owned(), json(call.value)?);
        steps.push(Step::CallStarted { call: id.to_owned(), tool, arguments });
    }
    let agent = || named(&shape.node_info.path).unwrap_or(shape.author()).to_owned();
    if shape.ends_agent() {
        steps.push(Step::AgentFinished { agent: agent() });
    } else if shape.actions.agent_state.is_some() {
        steps.push(Step::AgentSaved { agent: agent(), state: json(shape.actions.agent_state)? });
    }
    Ok(steps)
}

/// Follows the events of one invocation, to tell what it has left open.
#[derive(Clone, Debug, Default)]
pub struct Run {
    calls: BTreeMap<String, OpenCall>,
    /// Those that saved a state and have not finished.
    agents: BTreeSet<String>,
    aborted: bool,
}

#[derive(Clone, Debug)]
struct OpenCall {
    tool: String,
    /// For a long-running call, who made it: a response by that author is interim.
    waiting_author: Option<String>,
}

impl Run {
    /// Takes the invocation's next event, and returns its [`steps`] less any interim answers.
    ///
    /// # Errors
    /// As [`steps`].
    pub fn take(&mut self, event: &Event) -> Result<Vec<Step>> {
        let Some(shape) = Shape::of(event)? else { return Ok(Vec::new()) };
        self.aborted |= shape.is_abort();
        let mut steps = implied(&shape)?;
        steps.retain(|step| self.follow(step, event));
        Ok(steps)
    }

    /// The step that closes the invocation if it goes no further: [`Step::Paused`] while a
    /// long-running call waits, or [`Step::Completed`] if nothing is open. With another call open,
    /// or an agent that saved a state and never finished, there is none: it was interrupted.
    pub fn ending(&self) -> Option<Step> {
        let mut waiting = self.calls.values().filter(|call| call.waiting_author.is_some());
        match waiting.next() {
            _ if self.aborted => Some(Step::Abandoned),
            Some(call) => Some(Step::Paused { reason: call.tool.clone() }),
            None => (self.calls.is_empty() && self.agents.is_empty()).then_some(Step::Completed),
        }
    }

    pub(super) fn open_calls(&self) -> impl Iterator<Item = &str> {
        self.calls.keys().map(String::as_str)
    }

    /// Takes a step of this invocation, or an answer that came under another's id. Returns whether
    /// it holds, as an interim answer does not.
    pub(super) fn follow(&mut self, step: &Step, event: &Event) -> bool {
        match step {
            Step::CallStarted { call, tool, .. } => {
                let waits = event.calls.iter().any(|each| each.id == *call && each.long_running);
                let waiting_author = waits.then(|| event.author.clone());
                self.calls.insert(call.clone(), OpenCall { tool: tool.clone(), waiting_author });
            }
            Step::CallFinished { call, .. } => {
                let caller = self.calls.get(call).and_then(|open| open.waiting_author.as_deref());
                if !answer::is_final(&call.into(), event, caller) {
                    return false;
                }
                self.calls.remove(call);
            }
            Step::AgentSaved { agent, .. } => drop(self.agents.insert(agent.clone())),
            Step::AgentFinished { agent } => drop(self.agents.remove(agent)),
            _ => {}
        }
        true
    }
}
