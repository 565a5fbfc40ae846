//! What each framework's events say. No layer above this one reads a framework's payload.
//!
//! A [`Dialect`] knows one content type. A new framework needs one file here, named in
//! [`DIALECTS`] and, if its messages are to be written too, in [`shape`].

pub(crate) mod adk;
mod ai_sdk;
mod anthropic;
mod blocks;
mod claude;
pub(crate) mod json;
mod langchain;
mod langgraph;
pub(crate) mod message;
mod openai_chat;
pub(crate) mod openai_items;
mod openai_items_js;
pub(crate) mod part;
pub(crate) mod plain;
pub(crate) mod provider;
pub(crate) mod recalled;
pub(crate) mod shape;
pub(crate) mod summary;

use std::borrow::Cow;
use std::ops::RangeInclusive;

use self::part::Part;
use crate::types::checkpoint::Step;
use crate::types::error::Result;
use crate::types::event::{Event, LoggedEvent};

/// What stands in place of whatever was redacted.
pub(crate) const MARKER: &str = "[redacted]";
pub(crate) const JSON_MARKER: &str = "\"[redacted]\"";

const DIALECTS: [&dyn Dialect; 9] = [
    &adk::Adk,
    &openai_items::Items,
    &openai_chat::Chat,
    &anthropic::Anthropic,
    &claude::Transcript,
    &langchain::LangChain,
    &langgraph::LangGraph,
    &ai_sdk::AiSdk,
    &summary::Summaries,
];

/// One kind of payload. The defaults suit a kind whose header holds all of its structure.
pub(crate) trait Dialect: Sync {
    fn reads(&self, content_type: &str) -> bool;

    /// All that the event says, or `None` if the payload is not what its content type promises.
    /// Whatever is in no part is structure: ids, times, counts and signatures.
    fn parts<'a>(&self, event: &'a Event) -> Option<Vec<Part<'a>>>;

    /// Whether the payload says a text, rather than having it by chance in an id or an image.
    fn says(&self, event: &Event, text: &str) -> bool {
        has(event, text)
            && self.parts(event).is_none_or(|parts| parts.iter().any(|part| part.says(text)))
    }

    /// Whether the payload is encrypted or encoded, so that no text can be looked for in it.
    fn is_opaque(&self, _: &Event) -> bool {
        false
    }

    /// Takes what was said out of the payload. With `only`, a dialect may spare what lacks that text.
    /// The state values have been redacted already.
    fn redact(&self, event: &mut Event, _only: Option<&str>) -> Result<()> {
        blank(event);
        Ok(())
    }

    /// Whether the payload repeats the header's state changes, and so must be redacted with them.
    fn repeats_state(&self) -> bool {
        false
    }

    /// The checkpoints that the event implies, to commit after it.
    fn steps(&self, event: &Event) -> Result<Vec<Step>> {
        Ok(message::Gist::of(event).steps())
    }

    /// Whether the event is a response that the model has paused, and must be sent back to go on.
    fn is_paused(&self, _: &Event) -> bool {
        false
    }

    /// Whether the framework wrote the event to report a failure.
    fn is_error(&self, _: &Event) -> bool {
        false
    }

    /// The timestamps that the event covers, if it is one of the framework's own summaries.
    fn summarized_times(&self, _: &Event) -> Option<RangeInclusive<f64>> {
        None
    }

    /// The keys under which the payload asks to stay in the prompt.
    fn standing_keys(&self, _: &Event) -> Vec<String> {
        Vec::new()
    }

    /// The branch of agents that may be shown the event. It is empty if all may.
    fn branch(&self, _: &Event) -> String {
        String::new()
    }

    /// Whether the event has something for the app alone, which [`Dialect::shown`] leaves out.
    fn has_unshown(&self, _: &Event) -> bool {
        false
    }

    /// The event as the agents of its branch may be shown it.
    fn shown<'a>(&self, event: &'a LoggedEvent) -> Cow<'a, LoggedEvent> {
        Cow::Borrowed(event)
    }
}

impl Event {
    pub(crate) fn dialect(&self) -> &'static dyn Dialect {
        framework_of(self).unwrap_or(&plain::Plain)
    }
}

fn framework_of(event: &Event) -> Option<&'static dyn Dialect> {
    DIALECTS.into_iter().find(|dialect| dialect.reads(&event.content_type))
}

/// The parts that somebody may be shown.
pub(crate) fn parts(event: &Event) -> Vec<Part<'_>> {
    parts_with(event, plain::Reading::Message)
}

/// `reading` applies where no framework wrote the payload.
pub(crate) fn parts_with(event: &Event, reading: plain::Reading) -> Vec<Part<'_>> {
    let known = framework_of(event).and_then(|dialect| dialect.parts(event));
    let mut parts = known.unwrap_or_else(|| plain::parts(event, reading));
    parts.retain(|part| !matches!(part, Part::Hidden(_)));
    parts
}

/// Whether a framework wrote the payload, which then ties each value to its call.
pub(crate) fn is_a_frameworks(event: &Event) -> bool {
    framework_of(event).is_some()
}

/// Whether an adapter wrote the event for itself, or for the model alone.
pub(crate) fn is_bookkeeping(event: &Event) -> bool {
    event.author == message::BOOKKEEPER
}

/// A session's events, for a framework whose records refer to one another.
pub(crate) trait Log {
    /// Those at some positions, in that order.
    fn at(&self, positions: &[u64]) -> Result<Vec<LoggedEvent>>;

    /// The newest live event under each key with a prefix, the greatest key first.
    fn filed_backward(
        &self,
        prefix: &str,
    ) -> Result<Box<dyn Iterator<Item = Result<LoggedEvent>> + '_>>;
}

/// Whether a text is anywhere in an event's payload.
fn has(event: &Event, text: &str) -> bool {
    json::has(&String::from_utf8_lossy(&event.payload), text)
}

/// Leaves only the marker. A translator makes a message of its own kind from that and the header.
fn blank(event: &mut Event) {
    if !event.payload.is_empty() {
        (event.content_type, event.payload) = (Event::JSON.to_owned(), JSON_MARKER.into());
    }
}

/// The branch of what is shown to no agent. No agent can have this name.
pub(crate) const NO_AGENT: &str = "(no agent)";

pub(crate) use adk::audience::is_private;
pub(crate) use langgraph::path::{aliased, newest as stored_path};
