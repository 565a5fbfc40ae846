//! The parts of an event, and how a payload of no framework's is read as parts.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;
use serde_json::value::RawValue;

use super::{adk, chat};
use crate::types::event::Event;
use crate::types::json::Json;
use crate::types::line::Form;

pub(crate) enum Part<'a> {
    /// Words, a transcript, or JSON of no known shape.
    Text(String),
    Thought(String),
    /// Something else that happened, such as an error, or code that was run.
    Note(String),
    /// A framework's own bookkeeping, which means nothing to a model.
    Aside(String),
    Call {
        tool: String,
        arguments: String,
    },
    Result {
        call: String,
        tool: Option<String>,
        value: String,
    },
    File(File<'a>),
}

/// An image, a recording or a document.
pub(crate) struct File<'a> {
    pub name: Option<String>,
    pub media_type: String,
    pub data: Data<'a>,
}

pub(crate) enum Data<'a> {
    Bytes(&'a [u8]),
    Base64(&'a str),
    /// The event holds only the file's address.
    Elsewhere,
}

impl Data<'_> {
    /// The part of the payload that it takes up.
    pub fn stored(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Base64(text) => text.as_bytes(),
            Self::Elsewhere => &[],
        }
    }

    pub fn size(&self) -> Option<usize> {
        match self {
            Self::Bytes(bytes) => Some(bytes.len()),
            Self::Base64(text) => Some(text.trim_end_matches('=').len() * 3 / 4),
            Self::Elsewhere => None,
        }
    }
}

impl fmt::Display for File<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.data.size().map(|bytes| match bytes {
            ..1024 => format!("{bytes} B"),
            _ => format!("{} KiB", bytes / 1024),
        });
        let facts = [self.name.clone(), Some(self.media_type.clone()), size].into_iter().flatten();
        write!(f, "[{}]", Vec::from_iter(facts.filter(|fact| !fact.is_empty())).join(", "))
    }
}

pub(crate) fn parts(event: &Event) -> Vec<Part<'_>> {
    parts_with(event, message)
}

/// `read_json` is for JSON that no framework wrote.
pub(super) fn parts_with(
    event: &Event,
    read_json: fn(&RawValue) -> Vec<Part<'_>>,
) -> Vec<Part<'_>> {
    if let Some(parts) = adk::parts(event).or_else(|| chat::parts(event)) {
        return parts;
    }
    let results = event.results.iter().map(|result| Part::Result {
        call: result.id.clone(),
        tool: None,
        value: String::new(),
    });
    let calls = event.calls.iter().map(|call| Part::Call {
        tool: if call.name.is_empty() { &call.id } else { &call.name }.clone(),
        arguments: String::new(),
    });
    results.chain(calls).chain(payload(event, read_json)).collect()
}

fn payload(event: &Event, read_json: fn(&RawValue) -> Vec<Part<'_>>) -> Vec<Part<'_>> {
    if event.payload.is_empty() {
        return Vec::new();
    }
    match (Form::of(&event.content_type), str::from_utf8(&event.payload)) {
        (Form::Json, Ok(text)) => {
            serde_json::from_str(text).map_or_else(|_| vec![Part::Text(text.to_owned())], read_json)
        }
        (Form::Text, Ok(text)) => vec![Part::Text(text.to_owned())],
        _ => {
            let (media_type, data) = (event.content_type.clone(), Data::Bytes(&event.payload));
            vec![Part::File(File { name: None, media_type, data })]
        }
    }
}

/// JSON is taken apart only where it is plainly a message, so that no field goes unshown.
fn message(json: &RawValue) -> Vec<Part<'_>> {
    let mut members = exact_members(json);
    let is_role = |role: &RawValue| ["user", "model", "assistant"].contains(&plain(role).as_str());
    let is_message = members.remove("role").is_none_or(is_role);
    match Vec::from_iter(members.iter().map(|(name, value)| (name.as_str(), *value)))[..] {
        [("parts", parts)] if is_message && are_known_parts(parts) => {
            adk::message_parts(&Object::of(json))
        }
        [("text" | "content", words)] if is_message && words.get().starts_with('"') => {
            vec![Part::Text(plain(words))]
        }
        _ => vec![Part::Text(plain(json))],
    }
}

fn are_known_parts(list: &RawValue) -> bool {
    const KNOWN: [&str; 6] =
        ["text", "thought", "inline_data", "inlineData", "file_data", "fileData"];
    let parts: Vec<&RawValue> = serde_json::from_str(list.get()).unwrap_or_default();
    let is_known = |part: &&RawValue| {
        let members = exact_members(part);
        !members.is_empty() && members.keys().all(|name| KNOWN.contains(&name.as_str()))
    };
    !parts.is_empty() && parts.iter().all(is_known)
}

fn exact_members(json: &RawValue) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(json.get()).unwrap_or_default()
}

/// All of the JSON, as it is.
pub(super) fn whole(json: &RawValue) -> Vec<Part<'_>> {
    vec![Part::Text(plain(json))]
}

/// Only a message's words, where the common shapes keep them.
pub(super) fn words(json: &RawValue) -> Vec<Part<'_>> {
    fn dig(value: &Value) -> String {
        const TELLING: [&str; 9] = [
            "text",
            "content",
            "parts",
            "function_call",
            "functionCall",
            "function_response",
            "functionResponse",
            "args",
            "response",
        ];
        match value {
            Value::String(text) => text.clone(),
            Value::Array(items) => Vec::from_iter(items.iter().map(dig)).join(" "),
            _ if value["thought"] == true => String::new(),
            _ => TELLING
                .iter()
                .find_map(|name| value.get(name))
                .map_or_else(|| value.to_string(), dig),
        }
    }
    serde_json::from_str(json.get())
        .map_or_else(|_| whole(json), |value| vec![Part::Text(dig(&value))])
}

/// A string without its quotes, or else JSON on one line.
pub(super) fn plain(json: &RawValue) -> String {
    serde_json::from_str(json.get())
        .unwrap_or_else(|_| Json::trusted(json.get().to_owned()).minified().into_string())
}

/// An object's members that are not null, with their names folded so that `callId` and `call_id`
/// both read as `callid`. Anything but an object has none.
#[derive(Default)]
pub(super) struct Object<'a>(pub BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn of(json: &'a RawValue) -> Self {
        Self::parse(json.get().as_bytes()).unwrap_or_default()
    }

    pub fn parse(json: &'a [u8]) -> Option<Self> {
        let members: BTreeMap<String, Option<&RawValue>> = serde_json::from_slice(json).ok()?;
        let folded =
            |(name, value): (String, _)| Some((name.replace('_', "").to_lowercase(), value?));
        Some(Self(members.into_iter().filter_map(folded).collect()))
    }

    pub fn member(&self, name: &str) -> Option<Self> {
        self.0.get(name).copied().map(Self::of)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).copied().map(plain)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| value.get() == "true")
    }

    pub fn list(&self, name: &str) -> Vec<&'a RawValue> {
        let list = self.0.get(name).and_then(|list| serde_json::from_str(list.get()).ok());
        list.unwrap_or_default()
    }
}
