//! Events to and from the messages of a provider or a framework.
//!
//! A message is stored as it was given, and goes back to its own kind of reader unchanged. For
//! another kind, or once it is redacted, it is written anew from its [`Gist`].

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Value, json};

use super::json::{Object, is_among, readable};
use super::part::Part;
use super::{is_a_frameworks, parts};
use crate::types::checkpoint::Step;
use crate::types::error::{Error, Result};
use crate::types::event::{Event, Seq, TokenUsage};
use crate::types::json::Json;
use crate::types::limits;

/// The author of the events that an adapter writes for itself.
pub(super) const BOOKKEEPER: &str = "longlog";

/// The tool of each call that has no result yet, by the call's id. A result's event has that tool as its author.
pub(crate) type Tools = HashMap<String, String>;

/// Reads and writes one kind of message.
pub(crate) trait Translator: Sync {
    /// Each message is JSON text, which may have Python's `NaN`.
    fn events(&self, messages: &[&str], tools: &mut Tools) -> Result<Vec<Event>>;

    /// The messages that an event holds, if they are of this kind.
    fn stored<'a>(&self, event: &'a Event) -> Option<Vec<Cow<'a, str>>>;

    fn write(&self, gist: &Gist) -> Vec<Value>;

    /// What is left of a message without the thinking that a provider binds to all that came before.
    /// It is `None` if the message has no such thinking.
    fn without_thinking(&self, _message: &str) -> Option<Vec<String>> {
        None
    }

    /// Makes the messages that were written anew agree with the stored ones around them.
    fn reconcile(&self, _: &mut Vec<Message>) {}

    /// Messages in sending order, as the provider accepts them.
    fn arrange(&self, messages: Vec<Message>) -> Vec<Message> {
        messages
    }

    /// A tool, as this kind of request declares it.
    fn declare(&self, name: &str, description: &str, parameters: Value) -> Value {
        json!({"name": name, "description": description, "parameters": parameters})
    }
}

/// One message, in the form of a provider or a framework.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The position of the event that it comes from, or 0 for a summary or a stand-in.
    pub seq: Seq,
    /// Its JSON. One that Python stored may have `NaN` in it.
    pub json: String,
}

/// A session's messages, from [`Session::history`](crate::Session::history).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct History {
    /// Where the log ended when they were read.
    pub last_seq: Seq,
    /// The oldest first.
    pub messages: Vec<Message>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    User,
    Assistant,
    System,
}

impl Role {
    /// A tool's result is on the user's side.
    pub fn of(event: &Event) -> Self {
        match event.author.as_str() {
            _ if !event.calls.is_empty() => Self::Assistant,
            _ if !event.results.is_empty() => Self::User,
            "system" | "developer" => Self::System,
            "user" | "" | BOOKKEEPER => Self::User,
            _ => Self::Assistant,
        }
    }
}

/// What every provider can be told of an event.
#[derive(Default)]
pub(crate) struct Gist<'a> {
    /// `None` for a summary, a bridge or a stand-in.
    pub event: Option<&'a Event>,
    /// The id of the event's session.
    pub session: &'a str,
    pub role: Role,
    pub text: String,
    pub calls: Vec<ToolCall<'a>>,
    /// Each call's id, and its result as text.
    pub results: Vec<(&'a str, String)>,
}

pub(crate) struct ToolCall<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    /// The JSON of an object, unless the model wrote something else.
    pub arguments: String,
}

impl ToolCall<'_> {
    /// For a provider that takes only an object.
    pub fn arguments_object(&self) -> Value {
        match serde_json::from_str(&self.arguments) {
            Ok(object @ Value::Object(_)) => object,
            other => json!({"input": other.unwrap_or_else(|_| json!(self.arguments))}),
        }
    }
}

impl<'a> Gist<'a> {
    /// The header says who spoke and what is called, and the payload gives the words.
    pub fn of(event: &'a Event) -> Self {
        let mut given = HashMap::<_, _>::from_iter(event.calls.iter().map(|it| (&*it.id, None)));
        let mut values = HashMap::<_, _>::from_iter(event.results.iter().map(|it| (&*it.id, None)));
        let mut words = Vec::new();
        for part in parts(event) {
            match part {
                Part::Call { id, arguments, .. } if given.contains_key(&*id) => {
                    given.get_mut(&*id).into_iter().for_each(|it| *it = Some(arguments.clone()))
                }
                Part::Result { call, value, .. } if values.contains_key(&*call) => {
                    values.get_mut(&*call).into_iter().for_each(|it| *it = Some(value.clone()))
                }
                other => words.extend(Some(other.told()).filter(|text| !text.is_empty())),
            }
        }
        let is_bookkeeping = event.author == BOOKKEEPER && event.results.is_empty();
        let mut text = if is_bookkeeping { String::new() } else { words.join("\n") };
        // Without a framework, the whole payload is the result.
        let is_result = !event.results.is_empty() && !is_a_frameworks(event);
        let whole = is_result.then(|| std::mem::take(&mut text));
        let results = event.results.iter().map(|result| {
            (
                &*result.id,
                whole.clone().or_else(|| values.get(&*result.id)?.clone()).unwrap_or_default(),
            )
        });
        let calls = event.calls.iter().map(|call| ToolCall {
            id: &call.id,
            tool: if call.name.is_empty() { "tool" } else { &call.name },
            arguments: (given.get(&*call.id).cloned().flatten())
                .filter(|arguments| !arguments.is_empty())
                .unwrap_or_else(|| "{}".to_owned()),
        });
        let role = Role::of(event);
        let (calls, results) = (calls.collect(), results.collect());
        Self { event: Some(event), session: "", role, text, calls, results }
    }

    /// The role for a provider that takes no system message in mid-conversation.
    pub fn side(&self) -> &'static str {
        if self.role == Role::Assistant { "assistant" } else { "user" }
    }

    /// As [`Gist::side`], but a system's or a developer's message of this content type keeps its role.
    pub fn role_in(&self, content_type: &str) -> &str {
        let own =
            self.event.filter(|it| self.role == Role::System && it.content_type == content_type);
        own.map_or(self.side(), |event| &event.author)
    }

    pub fn steps(self) -> Vec<Step> {
        let finished = (self.results.into_iter())
            .map(|(call, text)| Step::CallFinished { call: call.to_owned(), result: text.into() });
        let started = self.calls.into_iter().map(|call| Step::CallStarted {
            call: call.id.to_owned(),
            tool: call.tool.to_owned(),
            arguments: Json::parse(&call.arguments).unwrap_or_else(|_| call.arguments.into()),
        });
        finished.chain(started).collect()
    }
}

/// Whether a model wrote the event.
pub(crate) fn is_response(event: &Event) -> bool {
    let is_said = |part: &Part| !matches!(part, Part::Aside(_));
    Role::of(event) == Role::Assistant
        && (event.usage.is_some() || parts(event).iter().any(is_said))
}

/// The model's words, if the event is a message of the model's that calls no tool.
pub(crate) fn reply(event: &Event) -> Option<String> {
    let is_reply = event.calls.is_empty()
        && Role::of(event) == Role::Assistant
        && !event.dialect().is_paused(event);
    let texts = is_reply.then(|| parts(event))?.into_iter().filter_map(|part| match part {
        Part::Text(text) => Some(text),
        _ => None,
    });
    Some(Vec::from_iter(texts).join("\n"))
}

/// A system's or a developer's message stands in the prompt, under a key that only its repeat shares.
pub(super) fn standing_keys(event: &Event) -> Vec<String> {
    let stands = Role::of(event) == Role::System;
    Vec::from_iter(stands.then(|| format!("system:{}", blake3::hash(&event.payload))))
}

/// Gives `read` the members of a message.
pub(super) fn reading<T>(message: &str, read: impl FnOnce(Object) -> Result<T>) -> Result<T> {
    read(
        Object::parse(readable(message).as_bytes())
            .ok_or_else(|| lacking("the form of an object"))?,
    )
}

pub(super) fn lacking(what: &str) -> Error {
    Error::invalid(format!("that is no message in this chat's shape: it lacks {what}"))
}

/// The one message that an event of this content type holds.
pub(super) fn whole<'a>(event: &'a Event, content_type: &str) -> Option<Vec<Cow<'a, str>>> {
    let text =
        (event.content_type == content_type).then(|| str::from_utf8(&event.payload).ok())??;
    Some(vec![text.into()])
}

/// A header only describes its message, so a name in it gives way to the store's limit.
pub(super) fn name(mut text: String) -> String {
    let fits = |end: &usize| text.is_char_boundary(*end);
    text.truncate((0..=limits::NAME_MAX_BYTES.min(text.len())).rfind(fits).unwrap_or(0));
    text
}

/// The sum of the `inputs` and the `output` among some counts. A server that has not counted says -1.
pub(super) fn usage(
    counts: &Object,
    inputs: &[&str],
    output: &str,
    model: Option<String>,
) -> Option<TokenUsage> {
    let count = |name: &str| counts.text(name)?.parse::<f64>().ok().filter(|count| *count >= 0.0);
    let input_tokens = inputs.iter().filter_map(|name| count(name)).reduce(|a, b| a + b)? as u64;
    let output_tokens = count(output).unwrap_or(0.0) as u64;
    Some(TokenUsage { input_tokens, output_tokens, model: model.map(name) })
}

/// An object's JSON, with its members as they were written.
pub(super) fn written(members: &Object) -> String {
    let members = members.0.iter().map(|(name, value)| format!("{}:{value}", Json::from(&**name)));
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

/// An object's JSON with one member set, or removed. The others keep their order and their text.
pub(super) fn replaced(members: &Object, name: &str, mut json: Option<&str>) -> String {
    let (folded, mut written) = (name.replace('_', ""), Vec::new());
    for (each, value) in &members.0 {
        let value = if is_among(each, &[&folded]) { json.take() } else { Some(value.get()) };
        written.extend(value.map(|value| format!("{}:{value}", Json::from(&**each))));
    }
    written.extend(json.map(|value| format!("{}:{value}", Json::from(name))));
    format!("{{{}}}", written.join(","))
}

/// The JSON of a list, from that of its items.
pub(super) fn listed(items: impl IntoIterator<Item: std::fmt::Display>) -> String {
    format!("[{}]", itertools::join(items, ","))
}
