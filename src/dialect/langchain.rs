//! LangChain's messages, as the fields of their classes.

use std::borrow::Cow;
use std::collections::HashMap;

use itertools::Itertools;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::blocks::Reader;
use super::json::Object;
use super::message::{
    self, Gist, Message, Role, Tools, Translator, lacking, listed, name, replaced,
};
use super::part::Part;
use super::provider::{BLANK, ShownIds};
use super::{Dialect, blank};
use crate::types::error::Result;
use crate::types::event::{Call, Event};
use crate::types::json::Json;

const CONTENT_TYPE: &str = "application/vnd.langchain.message+json";
/// The fields that LangChain sends to no model. `serialized` is the whole of a message of another class.
const UNSENT: &[&str] = &["additionalkwargs", "artifact", "toolcallchunks", "serialized"];
/// What providers put into `response_metadata` about a response.
const ABOUT_A_RESPONSE: &[&str] = &[
    "id",
    "created",
    "createdat",
    "model",
    "modelname",
    "systemfingerprint",
    "tokenusage",
    "usage",
];

pub(crate) struct LangChain;

impl Dialect for LangChain {
    fn reads(&self, content_type: &str) -> bool {
        content_type == CONTENT_TYPE
    }

    fn parts<'a>(&self, event: &'a Event) -> Option<Vec<Part<'a>>> {
        let mut message =
            Object::parse(&event.payload)?.without(&["usagemetadata", "chunkposition"]);
        if is_removal(&message) {
            return Some(vec![Part::Aside("[removes a message]".to_owned())]);
        }
        let metadata = message.take(&["responsemetadata"]).map(Object::of).unwrap_or_default();
        let hidden = [message.clone().only(UNSENT), metadata.without(ABOUT_A_RESPONSE)];
        let parts = Reader::of_message(message.without(UNSENT));
        Some(parts.into_iter().chain(hidden.into_iter().flat_map(Part::hidden)).collect())
    }

    fn redact(&self, event: &mut Event, _: Option<&str>) -> Result<()> {
        if !removes(event) {
            blank(event);
        }
        Ok(())
    }
}

pub(super) fn removes(event: &Event) -> bool {
    event.content_type == CONTENT_TYPE
        && Object::parse(&event.payload).is_some_and(|it| is_removal(&it))
}

/// A `RemoveMessage` holds only the id of another.
fn is_removal(message: &Object) -> bool {
    message.text("type").is_some_and(|kind| kind == "remove")
}

impl Translator for LangChain {
    fn events(&self, messages: &[&str], _: &mut Tools) -> Result<Vec<Event>> {
        messages.iter().map(|json| message::reading(json, |fields| event(json, &fields))).collect()
    }

    fn stored<'a>(&self, event: &'a Event) -> Option<Vec<Cow<'a, str>>> {
        message::whole(event, CONTENT_TYPE)
    }

    fn write(&self, gist: &Gist) -> Vec<Value> {
        let id = gist.event.map(|event| event.anchors.first().unwrap_or(&event.id));
        let results = gist.results.iter().map(|(call, text)| {
            json!({"type": "tool", "id": id.filter(|_| gist.results.len() == 1), "tool_call_id": call, "content": text})
        });
        let calls = Vec::from_iter(gist.calls.iter().map(
            |call| json!({"id": call.id, "name": call.tool, "args": call.arguments_object()}),
        ));
        let said = (!gist.text.is_empty() || !calls.is_empty()).then(|| match gist.role {
            Role::User => json!({"type": "human", "id": id, "content": gist.text}),
            Role::System => json!({"type": "system", "id": id, "content": gist.text}),
            Role::Assistant => {
                json!({"type": "ai", "id": id, "content": gist.text, "tool_calls": calls})
            }
        });
        results.chain(said).collect()
    }

    /// LangChain keeps Claude's thinking as that wrote it, or as reasoning with a signature.
    fn without_thinking(&self, message: &str) -> Option<Vec<String>> {
        let may_have = message.contains("\"signature\"") || message.contains("redacted_thinking");
        let members =
            may_have.then(|| Object::parse(message.as_bytes()))??.without(&["serialized"]);
        let origin = members.member("responsemetadata").and_then(|it| it.text("modelprovider"));
        let is_thinking = |block: &&RawValue| {
            let block = Object::of(block);
            ["thinking", "redacted_thinking", "reasoning", "reasoning_content"]
                .iter()
                .any(|it| block.is(it))
        };
        let (bound, kept): (Vec<_>, Vec<_>) =
            members.list("content").into_iter().partition(is_thinking);
        (!bound.is_empty() && origin.is_none_or(|it| !it.contains("google")))
            .then(|| vec![replaced(&members, "content", Some(&listed(kept)))])
    }

    /// Anthropic refuses a blank message, and two calls with one id.
    fn arrange(&self, mut messages: Vec<Message>) -> Vec<Message> {
        let mut ids = ShownIds::default();
        for message in &mut messages {
            let members = Object::parse(message.json.as_bytes()).unwrap_or_default();
            if members.is("human") && members.text("content").is_none_or(|it| it.trim().is_empty())
            {
                message.json = replaced(&members, "content", Some(Json::from(BLANK).as_str()));
            } else if let Some(renamed) = with_shown_ids(members, &mut ids) {
                message.json = renamed;
            }
        }
        messages
    }
}

/// `None` if the ids of its calls, or of the call that it answers, are shown as they are stored.
fn with_shown_ids(message: Object, ids: &mut ShownIds) -> Option<String> {
    let message = message.without(&["serialized"]);
    if let Some(answered) = message.string(&["toolcallid"]) {
        let id = ids.changed(&answered, false)?;
        return Some(replaced(&message, "tool_call_id", Some(id.as_str())));
    }
    let stored = message.list("toolcalls").into_iter().filter_map(|it| Object::of(it).text("id"));
    let changed: HashMap<_, _> =
        stored.filter_map(|id| Some((id.clone(), ids.changed(&id, true)?))).collect();
    // A provider's own blocks repeat the calls, and Responses' have the call's id in `call_id`.
    let rename = |raw: &RawValue| {
        let call = Object::of(raw);
        let (name, id) =
            call.text("callid").map_or(("id", call.text("id")), |it| ("call_id", Some(it)));
        let shown = id.and_then(|id| changed.get(&id));
        shown.map_or(raw.get().to_owned(), |id| replaced(&call, name, Some(id.as_str())))
    };
    let renamed = |message: &Object, name: &str, member: &str| {
        let items = message.list(name).into_iter().map(rename).join(",");
        (!items.is_empty()).then(|| replaced(message, member, Some(&format!("[{items}]"))))
    };
    let json = (!changed.is_empty()).then(|| renamed(&message, "toolcalls", "tool_calls"))??;
    renamed(&Object::parse(json.as_bytes())?, "content", "content").or(Some(json))
}

fn event(json: &str, fields: &Object) -> Result<Event> {
    let answered = fields.string(&["toolcallid"]);
    let author = match fields.string(&["type"]).ok_or_else(|| lacking("a type"))?.as_str() {
        "human" => "user".to_owned(),
        "ai" | "AIMessageChunk" => "assistant".to_owned(),
        kind => answered.as_ref().and(fields.string(&["name"])).unwrap_or_else(|| kind.to_owned()),
    };
    // A call whose arguments do not parse goes back to its provider too, and so needs its result.
    let unparsed = fields.list("invalidtoolcalls").into_iter().map(Object::of);
    let unparsed = unparsed.filter(|call| call.text("id").is_some());
    let calls = fields.list("toolcalls").into_iter().map(Object::of).chain(unparsed).map(|call| {
        Call::new(call.text("id").unwrap_or_default(), name(call.text("name").unwrap_or_default()))
    });
    let model = fields.member("responsemetadata").and_then(|it| it.string(&["modelname"]));
    let counts = fields.member("usagemetadata").unwrap_or_default();
    Ok(Event {
        calls: calls.collect(),
        results: answered.into_iter().map(Into::into).collect(),
        // A redaction leaves the header, and later writes may name the message by its id.
        anchors: fields.string(&["id"]).into_iter().map(name).collect(),
        usage: message::usage(&counts, &["inputtokens"], "outputtokens", model),
        ..Event::new(CONTENT_TYPE, json.to_owned()).author(name(author))
    })
}
