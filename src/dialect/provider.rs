//! What models' providers do that no message's shape tells: how they refuse, stop and name calls.

use std::collections::{HashMap, HashSet};

use super::message::BOOKKEEPER;
use crate::types::event::Event;
use crate::types::json::Json;

/// How providers and the servers that imitate them say that a prompt is too long, in lower case.
const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "contextwindowexceeded",
    "contextoverflow",
    "maximum context length",
    "maximum prompt length",
    "exceeds the context window",
    "exceeds the available context size",
    "exceed context limit",
    "exceeds the maximum number of tokens",
    "longer than the maximum model length",
    "prompt is too long",
    "input is too long",
    "request_too_large",
];
/// A response with one of these stop reasons ran out of room.
const CUT_OFF: &[&str] =
    &["length", "max_tokens", "model_context_window_exceeded", "schema_enforcement_failed"];
const REFUSED: &[&str] = &["content_filter", "refusal"];

/// What a provider is sent for a user's message that has only white space.
pub(super) const BLANK: &str = "(The message was empty.)";
const NOT_RUN: &str = "(Your last response was cut off, so none of its tool calls ran.)";

/// The chat message that a model is given after a response that was cut off in its calls.
pub(super) fn not_run(content_type: &str) -> Event {
    let notice = serde_json::json!({"role": "user", "content": NOT_RUN}).to_string();
    Event::new(content_type, notice).author(BOOKKEEPER)
}

/// Whether a provider's error, as its client prints it, says that the prompt was too long.
pub(crate) fn is_too_long(error: &str) -> bool {
    let error = error.to_lowercase();
    TOO_LONG.iter().any(|words| error.contains(words))
}

/// How a response ended. Only the calls of a whole one may run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Whole,
    CutOff,
    Refused,
}

impl Stop {
    pub fn of(reason: Option<&str>) -> Self {
        match reason {
            Some(reason) if CUT_OFF.contains(&reason) => Self::CutOff,
            Some(reason) if REFUSED.contains(&reason) => Self::Refused,
            _ => Self::Whole,
        }
    }
}

/// The ids that calls have been given. Some providers give several calls one id, or none.
#[derive(Default)]
pub(crate) struct CallIds(HashSet<String>);

impl CallIds {
    pub fn extend(&mut self, ids: impl IntoIterator<Item = String>) {
        self.0.extend(ids);
    }

    /// The provider's id for a call, unless that is empty or another call has it.
    pub fn give(&mut self, wanted: &str) -> String {
        let (base, mut number) = (if wanted.is_empty() { "call" } else { wanted }, self.0.len());
        let mut id = wanted.to_owned();
        while id.is_empty() || !self.0.insert(id.clone()) {
            id = format!("{base}_{number}");
            number += 1;
        }
        id
    }
}

/// The ids that one request shows for its calls and results, taken in their order. A result belongs to
/// the latest call that was stored with its id.
#[derive(Default)]
pub(super) struct ShownIds {
    ids: CallIds,
    latest: HashMap<String, String>,
}

impl ShownIds {
    /// The id to show in place of a stored one, if that is another.
    pub fn changed(&mut self, stored: &str, is_call: bool) -> Option<Json> {
        if is_call {
            self.latest.insert(stored.to_owned(), self.ids.give(stored));
        }
        self.latest.get(stored).filter(|id| *id != stored).map(|id| Json::from(&**id))
    }
}
