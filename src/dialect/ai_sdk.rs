//! The model messages of Vercel's AI SDK. A user's message may also have the id and the metadata that
//! a page gave it.

use std::borrow::Cow;
use std::collections::HashMap;

use itertools::Itertools;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Dialect;
use super::json::{self, Object, plain};
use super::message::{
    self, BOOKKEEPER, Gist, Message, Tools, Translator, lacking, listed, name, replaced,
};
use super::part::{Data, File, Part, join};
use super::provider::BLANK;
use crate::types::error::Result;
use crate::types::event::{Call, Event};
use crate::types::json::Json;

const CONTENT_TYPE: &str = "application/vnd.ai-sdk.message+json";

pub(crate) struct AiSdk;

impl Dialect for AiSdk {
    fn reads(&self, content_type: &str) -> bool {
        content_type == CONTENT_TYPE
    }

    fn parts<'a>(&self, event: &'a Event) -> Option<Vec<Part<'a>>> {
        let mut message = Object::parse(&event.payload)?.without(&["role", "id"]);
        let content = message.take(&["content"])?;
        let said = json::list(content).map(|parts| parts.into_iter().flat_map(read).collect());
        let said = said.unwrap_or_else(|| vec![Part::Text(plain(content))]);
        Some(said.into_iter().chain(Part::hidden(message)).collect())
    }

    fn standing_keys(&self, event: &Event) -> Vec<String> {
        message::standing_keys(event)
    }
}

fn read(json: &RawValue) -> Vec<Part<'_>> {
    let part = Object::of(json);
    let text = |name| part.text(name).unwrap_or_default();
    match text("type").as_str() {
        "text" => vec![Part::Text(text("text"))],
        "reasoning" => vec![Part::Thought(text("text"))],
        "tool-call" => {
            vec![Part::Call {
                id: text("toolcallid"),
                tool: text("toolname"),
                arguments: text("input"),
            }]
        }
        "tool-result" => {
            let output = part.member("output").unwrap_or_default();
            let inner = match output.text("type").unwrap_or_default().as_str() {
                "content" => output.list("value").into_iter().flat_map(read).collect(),
                "execution-denied" => vec![Part::Text(join(
                    ["[denied]".to_owned()].into_iter().chain(output.text("reason")),
                ))],
                _ => Vec::from_iter(output.text("value").map(Part::Text)),
            };
            let (files, words): (Vec<_>, Vec<_>) =
                inner.into_iter().partition(|it| matches!(it, Part::File(_)));
            let (call, tool) = (text("toolcallid"), part.text("toolname"));
            let value = join(words.into_iter().map(Part::told));
            [Part::Result { call, tool, value }].into_iter().chain(files).collect()
        }
        _ if is_approval(&part) => vec![Part::Hidden(json)],
        _ => vec![file(&part).map_or_else(|| Part::Note(plain(json)), Part::File)],
    }
}

/// Its bytes or its address are a member of the part, or of one object within it.
fn file<'a>(part: &Object<'a>) -> Option<File<'a>> {
    let held = |it: &Object<'a>| ["data", "image", "url"].into_iter().find_map(|name| it.get(name));
    let outer = held(part)?;
    let text =
        held(&Object::of(outer)).unwrap_or(outer).get().strip_prefix('"')?.strip_suffix('"')?;
    let (mut name, mut media_type) = (part.text("filename"), part.text("mediatype"));
    let data = match text.strip_prefix("data:").and_then(|url| url.split_once(";base64,")) {
        Some((kind, base64)) => {
            media_type = Some(kind.to_owned());
            Data::Base64(base64)
        }
        None if text.contains(':') => {
            name = Some(join(name.into_iter().chain([text.to_owned()])));
            Data::Elsewhere
        }
        None => Data::Base64(text),
    };
    Some(File { name, media_type: media_type.unwrap_or_else(|| "image/*".to_owned()), data })
}

impl Translator for AiSdk {
    /// Each result gets an event of its own, so that each can be shortened or redacted alone.
    fn events(&self, messages: &[&str], _: &mut Tools) -> Result<Vec<Event>> {
        let each = |json: &str, message: Object| {
            let role = message.string(&["role"]).ok_or_else(|| lacking("a role"))?;
            if role != "tool" {
                return Ok(vec![said(json, &message).author(name(role))]);
            }
            Ok(message.list("content").into_iter().map(|part| answer(&message, part)).collect())
        };
        messages
            .iter()
            .map(|json| message::reading(json, |it| each(json, it)))
            .flatten_ok()
            .collect()
    }

    fn stored<'a>(&self, event: &'a Event) -> Option<Vec<Cow<'a, str>>> {
        message::whole(event, CONTENT_TYPE)
    }

    fn write(&self, gist: &Gist) -> Vec<Value> {
        let tool = gist.event.map_or("tool", |event| &event.author);
        let results = gist.results.iter().map(|(id, text)| {
            let output = json!({"type": "text", "value": text});
            let part = json!({"type": "tool-result", "toolCallId": id, "toolName": tool, "output": output});
            json!({"role": "tool", "content": [part]})
        });
        let text = (!gist.text.is_empty()).then(|| json!({"type": "text", "text": gist.text}));
        let calls = gist.calls.iter().map(|call| {
            json!({"type": "tool-call", "toolCallId": call.id, "toolName": call.tool, "input": call.arguments_object()})
        });
        let content = Vec::from_iter(text.into_iter().chain(calls));
        let said = (!content.is_empty()).then(|| json!({"role": gist.side(), "content": content}));
        results.chain(said).collect()
    }

    /// Only Claude's reasoning has a signature that binds it to what came before.
    fn without_thinking(&self, message: &str) -> Option<Vec<String>> {
        let members =
            message.contains("\"reasoning\"").then(|| Object::parse(message.as_bytes()))??;
        let is_bound = |part: &&RawValue| {
            let (part, claudes) = (Object::of(part), ["anthropic", "bedrock", "amazonbedrock"]);
            let options = part.member("provideroptions").unwrap_or_default();
            part.is("reasoning") && claudes.iter().any(|name| options.has(name))
        };
        let (bound, kept): (Vec<_>, Vec<_>) =
            members.list("content").into_iter().partition(is_bound);
        let rest = (!kept.is_empty()).then(|| replaced(&members, "content", Some(&listed(kept))));
        (!bound.is_empty()).then(|| Vec::from_iter(rest))
    }

    /// A result that was written anew takes its tool's name from its call.
    fn reconcile(&self, messages: &mut Vec<Message>) {
        let mut tools = HashMap::new();
        for message in messages {
            let members = Object::parse(message.json.as_bytes()).unwrap_or_default();
            let parts = Vec::from_iter(members.list("content").into_iter().map(Object::of));
            let calls = parts.iter().filter(|part| part.is("tool-call"));
            tools.extend(calls.map(|call| (call.text("toolcallid"), call.text("toolname"))));
            if let [result] = &parts[..]
                && let Some(Some(tool)) = tools.get(&result.text("toolcallid"))
                && result.text("toolname").is_some_and(|given| given != *tool)
            {
                let result = replaced(result, "toolName", Some(Json::from(&**tool).as_str()));
                message.json = replaced(&members, "content", Some(&listed([result])));
            }
        }
    }

    /// A page's id, metadata and approvals are not for a model, and Anthropic refuses a blank message.
    fn arrange(&self, mut messages: Vec<Message>) -> Vec<Message> {
        let is_ours = |part: Object| is_approval(&part) && !part.is_true("providerexecuted");
        messages.retain(|message| {
            let members = Object::parse(message.json.as_bytes()).unwrap_or_default();
            !matches!(members.list("content")[..], [part] if is_ours(Object::of(part)))
        });
        for message in &mut messages {
            let members = Object::parse(message.json.as_bytes()).unwrap_or_default();
            if members.text("role").is_some_and(|role| role == "user") {
                let is_blank = |text: Option<String>| text.is_some_and(|it| it.trim().is_empty());
                let says_nothing = match members.get("content").and_then(json::list) {
                    Some(parts) => {
                        parts.into_iter().all(|it| is_blank(Object::of(it).text("text")))
                    }
                    None => is_blank(members.text("content")),
                };
                let members = members.without(&["id", "metadata"]);
                message.json = match says_nothing {
                    true => replaced(&members, "content", Some(Json::from(BLANK).as_str())),
                    false => message::written(&members),
                };
            }
        }
        messages
    }
}

/// A call that the provider runs itself has its result in the same message, and so opens nothing.
fn said(json: &str, message: &Object) -> Event {
    let parts = message.list("content").into_iter().map(Object::of);
    let calls = parts.filter(|part| part.is("tool-call") && !part.is_true("providerexecuted")).map(
        |call| {
            Call::new(
                call.text("toolcallid").unwrap_or_default(),
                name(call.text("toolname").unwrap_or_default()),
            )
        },
    );
    // A page names the message again when it is edited, or when its answer is to be made anew.
    let key = message.string(&["id"]).map(|id| name(format!("{id} ").replace('\0', "")));
    Event { calls: calls.collect(), key, ..Event::new(CONTENT_TYPE, json.to_owned()) }
}

/// A request for an approval, or the answer to one.
fn is_approval(part: &Object) -> bool {
    part.text("type").is_some_and(|kind| kind.starts_with("tool-approval"))
}

fn answer(message: &Object, part: &RawValue) -> Event {
    let event = Event::new(CONTENT_TYPE, replaced(message, "content", Some(&listed([part]))));
    let part = Object::of(part);
    if is_approval(&part) {
        return event.author(BOOKKEEPER);
    }
    let event = event.author(name(part.text("toolname").unwrap_or_else(|| "user".to_owned())));
    Event { results: part.string(&["toolcallid"]).into_iter().map(Into::into).collect(), ..event }
}
