//! The kinds of message that events can be made from, and be read as.

use std::borrow::Cow;
use std::collections::HashMap;
use std::str::FromStr;

use super::adk::contents::Contents;
use super::message::{Gist, Message, Translator};
use super::{ai_sdk, anthropic, claude, langchain, openai_chat, openai_items, openai_items_js};
use crate::types::error::{Error, Result};
use crate::types::event::{Event, LoggedEvent, Seq};
use crate::types::json::Json;
use crate::types::prompt::PromptItem;

/// A record of what was sent names its shape by its place here, so a new one goes last.
const SHAPES: [Shape; 9] = [
    Shape("openai", &openai_chat::Chat),
    Shape("anthropic", &anthropic::Anthropic),
    Shape("openai-items", &openai_items::PYTHON),
    Shape("openai-items-js", &openai_items_js::JAVASCRIPT),
    Shape("claude-transcript", &claude::Transcript),
    Shape("langchain", &langchain::LangChain),
    Shape("adk", &Contents { has_own_ids: false }),
    Shape("adk-with-ids", &Contents { has_own_ids: true }),
    Shape("ai-sdk", &ai_sdk::AiSdk),
];

/// A provider's or a framework's way of writing messages.
///
/// It is parsed from its name: `openai` for chat completions, `anthropic`, `openai-items` and
/// `openai-items-js` for the two Agents SDKs, `claude-transcript`, `langchain`, `ai-sdk`, or `adk` for the
/// contents of ADK's requests, which is `adk-with-ids` where ADK leaves its own call ids in.
#[derive(Clone, Copy)]
pub struct Shape(&'static str, &'static dyn Translator);

impl Shape {
    /// Its name.
    pub fn name(self) -> &'static str {
        self.0
    }

    /// Events that hold these messages as they are, with their calls, results and token counts in
    /// the header. Each message is JSON text, and may be a model's whole response.
    ///
    /// `tools` has the tool of each call that awaits its result, by the call's id, and is kept up to
    /// date. A chat's call that lacks an id, or has that of such a call, is given one. The calls of a
    /// response that was cut off or refused are left out.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a message of another shape.
    pub fn events(
        self,
        messages: &[&str],
        tools: &mut HashMap<String, String>,
    ) -> Result<Vec<Event>> {
        self.1.events(messages, tools)
    }

    /// The messages of some events of a session with this id. Those that were stored in this shape
    /// come back unchanged. Any other, or one that was redacted, is written anew so that calls still pair.
    pub fn messages(self, session: &str, events: &[LoggedEvent]) -> Vec<Message> {
        self.translate(session, events.iter().map(Ok))
    }

    /// A prompt as the messages of a request that the provider accepts.
    pub fn request(self, prompt: &[PromptItem]) -> Vec<Message> {
        let sources = prompt.iter().map(|item| match item {
            PromptItem::Event { event } => Ok(event),
            PromptItem::Summary { text } | PromptItem::Bridge { text } => {
                Err(Gist { text: text.clone(), ..Gist::default() })
            }
            PromptItem::NoResult { call, text } => {
                Err(Gist { results: vec![(call, text.clone())], ..Gist::default() })
            }
        });
        self.1.arrange(self.translate("", sources))
    }

    /// The message that answers a call with a text. `call` is the message that makes it, or else its id
    /// as a JSON string.
    ///
    /// # Errors
    /// [`Error::Invalid`] if that is neither.
    pub fn answer(self, call: &str, text: &str) -> Result<Json> {
        let (stored, id) = match serde_json::from_str::<String>(call) {
            Ok(id) => (Vec::new(), Some(id)),
            Err(_) => {
                let id = self
                    .events(&[call], &mut HashMap::new())?
                    .pop()
                    .and_then(|mut it| it.calls.pop());
                (vec![Message { seq: Seq(1), json: call.to_owned() }], id.map(|call| call.id))
            }
        };
        let id = id.ok_or_else(|| Error::invalid("that message makes no call"))?;
        let mut messages = stored;
        messages.extend(
            self.written(
                Seq(1),
                &Gist { results: vec![(&id, text.to_owned())], ..Gist::default() },
            ),
        );
        self.1.reconcile(&mut messages);
        Ok(messages.pop().map_or_else(Json::null, |answer| Json::trusted(answer.json)))
    }

    pub(crate) fn declare(
        self,
        name: &str,
        description: &str,
        parameters: serde_json::Value,
    ) -> Json {
        Json::trusted(self.1.declare(name, description, parameters).to_string())
    }

    /// Its place among the shapes.
    pub(crate) fn number(self) -> u32 {
        SHAPES.iter().take_while(|shape| shape.0 != self.0).count() as u32
    }

    pub(crate) fn numbered(number: u32) -> Option<Self> {
        SHAPES.get(number as usize).copied()
    }

    /// The messages of one event, which [`Shape::finish`] makes agree with those around them.
    pub(crate) fn of_event(self, event: &Event) -> Vec<Cow<'_, str>> {
        self.1.stored(event).unwrap_or_else(|| self.of_gist(&Gist::of(event)))
    }

    pub(crate) fn of_gist(self, gist: &Gist) -> Vec<Cow<'static, str>> {
        self.1.write(gist).iter().map(|json| json.to_string().into()).collect()
    }

    /// As [`Translator::without_thinking`].
    pub(crate) fn without_thinking(self, message: &str) -> Option<Vec<String>> {
        self.1.without_thinking(message)
    }

    /// The messages of several events, as a request that the provider accepts.
    pub(crate) fn finish(self, mut messages: Vec<Message>) -> Vec<Message> {
        self.1.reconcile(&mut messages);
        self.1.arrange(messages)
    }

    /// Each source is an event, or else the gist of something that is none.
    fn translate<'a>(
        self,
        session: &str,
        sources: impl Iterator<Item = Result<&'a LoggedEvent, Gist<'a>>>,
    ) -> Vec<Message> {
        let (mut messages, mut are_calls_stored) = (Vec::new(), true);
        for source in sources {
            let (seq, gist) = match source.map(|event| (event, self.1.stored(event))) {
                Ok((event, Some(stored))) => {
                    let seq = event.seq;
                    messages.extend(stored.into_iter().map(|it| Message { seq, json: it.into() }));
                    continue;
                }
                Ok((event, None)) => (event.seq, Gist { session, ..Gist::of(event) }),
                Err(gist) => (Seq(0), gist),
            };
            are_calls_stored &= gist.calls.is_empty() && gist.results.is_empty();
            messages.extend(self.written(seq, &gist));
        }
        if !are_calls_stored {
            self.1.reconcile(&mut messages);
        }
        messages
    }

    fn written(self, seq: Seq, gist: &Gist) -> impl Iterator<Item = Message> + use<> {
        self.1.write(gist).into_iter().map(move |json| Message { seq, json: json.to_string() })
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        SHAPES.into_iter().find(|shape| shape.0 == name).ok_or_else(|| {
            Error::invalid(format!(
                "shape must be one of {:?}, and not {name:?}",
                SHAPES.map(|it| it.0)
            ))
        })
    }
}

impl std::fmt::Debug for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}
