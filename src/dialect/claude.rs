//! The entries of the Claude Agent SDK's transcripts.
//!
//! An entry is an envelope, with one of Anthropic's messages or with a record of the agent's own.
//! The format is not documented, so an entry that does not fit it is stored all the same.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::anthropic::{self, Anthropic};
use super::blocks::Reader;
use super::json::{Object, readable};
use super::message::{self, Gist, Role, Tools, Translator};
use super::part::{Part, join};
use super::{Dialect, MARKER, blank};
use crate::types::error::Result;
use crate::types::event::Event;

const CONTENT_TYPE: &str = "application/vnd.anthropic.transcript+json";
/// The members by which the agent links, orders and filters entries. None holds content.
const ENVELOPE: &[&str] = &[
    "type",
    "subtype",
    "uuid",
    "parentuuid",
    "logicalparentuuid",
    "leafuuid",
    "sessionid",
    "agentid",
    "messageid",
    "promptid",
    "turnpromptid",
    "requestid",
    "requestref",
    "sourcetoolassistantuuid",
    "tooluseid",
    "parenttooluseid",
    "timestamp",
    "sentatms",
    "version",
    "usertype",
    "ismeta",
    "issidechain",
    "iscompactsummary",
    "isvisibleintranscriptonly",
];
/// The members of a model's response that are about it, and no part of it.
const ABOUT_A_RESPONSE: &[&str] = &["model", "usage", "stopreason", "stopsequence", "container"];
/// The types of entry that have no message, and that a message may still name as its parent.
const LINKS: [&str; 3] = ["attachment", "progress", "system"];
/// Before format 3 a redaction left only the header, which had the entry's parent in this anchor.
const PARENT_ANCHOR: &str = "parent:";

pub(crate) struct Transcript;

impl Dialect for Transcript {
    fn reads(&self, content_type: &str) -> bool {
        content_type == CONTENT_TYPE
    }

    fn parts<'a>(&self, event: &'a Event) -> Option<Vec<Part<'a>>> {
        let entry = Object::parse(&event.payload)?;
        let kind = entry.text("type").unwrap_or_default();
        let (mut entry, mut reader) = (entry.without(ENVELOPE), Reader::default());
        if let Some(message) = entry.take(&["message"]) {
            match Object::parse(message.get().as_bytes()) {
                Some(message) => reader.message(message.without(ABOUT_A_RESPONSE)),
                None => reader.content(message),
            }
        } else if let Some(mut attachment) = entry.take(&["attachment"]).map(Object::of) {
            // What the user types in mid-turn reaches the model as an attachment's prompt.
            let kind = attachment.take_text(&["type"]).unwrap_or_default();
            attachment.take(&["prompt"]).into_iter().for_each(|prompt| reader.content(prompt));
            reader.parts.push(Part::Note(join([format!("[{kind}]"), join(attachment.lines())])));
        } else if let Some(summary) = entry.take_text(&["summary"]) {
            reader.parts.push(Part::Note(format!("[summary] {summary}")));
        } else {
            return Some(vec![Part::Aside(join([format!("[{kind}]"), join(entry.lines())]))]);
        }
        Some(reader.parts.into_iter().chain(Part::hidden(entry)).collect())
    }

    fn redact(&self, event: &mut Event, _: Option<&str>) -> Result<()> {
        let text = String::from_utf8_lossy(&event.payload);
        let redacted =
            Object::parse(readable(&text).as_bytes()).map(|entry| redacted(event, entry));
        match redacted {
            Some(entry) => event.payload = Value::from(entry).to_string().into(),
            None => blank(event),
        }
        Ok(())
    }
}

fn redacted(event: &Event, entry: Object) -> Map<String, Value> {
    let mut kept = entry.clone().only(ENVELOPE).to_map();
    let kind = entry.text("type").unwrap_or_default();
    if entry.has("uuid") {
        kept.entry("parentUuid").or_insert(Value::Null);
    }
    if let Some(old) = entry.member("message") {
        let mut header = event.clone();
        blank(&mut header);
        let role = if kind == "assistant" { Role::Assistant } else { Role::User };
        let id = old.string(&["id"]).unwrap_or_else(|| event.id.clone());
        kept.insert("message".to_owned(), message(&Gist { role, ..Gist::of(&header) }, &id));
    } else if LINKS.contains(&kind.as_str()) {
        link(&mut kept);
    } else {
        // A title or a tag stays one. A record that needs more than a text becomes one of no known type.
        for (name, value) in entry.without(ENVELOPE).0 {
            match value.get().starts_with('"') {
                true => kept.insert(name.into_owned(), MARKER.into()),
                false => kept.insert("type".to_owned(), "redacted".into()),
            };
        }
    }
    kept
}

/// Makes an entry one that only keeps its place in the chain of parents.
fn link(entry: &mut Map<String, Value>) {
    entry.insert("type".to_owned(), "system".into());
    entry.insert("content".to_owned(), MARKER.into());
    // The agent loads nothing from before the boundary of its own compaction.
    if entry.get("subtype").is_none_or(|subtype| subtype != "compact_boundary") {
        entry.insert("subtype".to_owned(), "informational".into());
    }
}

/// The agent joins the entries of one response by their message's id.
fn message(gist: &Gist, id: &str) -> Value {
    let mut message = Anthropic.write(gist).into_iter().next().unwrap_or_default();
    if gist.role == Role::Assistant {
        if message["content"].is_string() {
            message["content"] = json!([{"type": "text", "text": message["content"]}]);
        }
        (message["id"], message["type"]) = (id.into(), "message".into());
    }
    message
}

impl Translator for Transcript {
    /// An event has its entry's `uuid` as its id, and its entry's time.
    fn events(&self, entries: &[&str], tools: &mut Tools) -> Result<Vec<Event>> {
        let events = entries.iter().map(|json| {
            message::reading(json, |entry| {
                let message = entry.member("message").unwrap_or_default();
                let time =
                    entry.string(&["timestamp"]).and_then(|it| it.parse::<jiff::Timestamp>().ok());
                Ok(Event {
                    id: entry.string(&["uuid"]).unwrap_or_default(),
                    timestamp: time.map(|time| time.as_microsecond() as f64 / 1e6),
                    content_type: CONTENT_TYPE.to_owned(),
                    payload: (*json).to_owned().into(),
                    ..anthropic::header(&message, entry.text("type").unwrap_or_default(), tools)
                })
            })
        });
        events.collect()
    }

    fn stored<'a>(&self, event: &'a Event) -> Option<Vec<Cow<'a, str>>> {
        message::whole(event, CONTENT_TYPE)
    }

    /// Only an entry that others may name as their parent is written anew.
    fn write(&self, gist: &Gist) -> Vec<Value> {
        let Some(event) = gist.event else { return Vec::new() };
        let parent = event.anchors.iter().find_map(|anchor| anchor.strip_prefix(PARENT_ANCHOR));
        let is_message =
            ["user", "assistant"].contains(&&*event.author) || !event.results.is_empty();
        let Some(parent) = parent.filter(|_| is_message || LINKS.contains(&&*event.author)) else {
            return Vec::new();
        };
        let time = jiff::Timestamp::from_microsecond(
            (event.timestamp.unwrap_or(0.0) * 1e6).round() as i64,
        );
        let mut entry = json!({
            "type": gist.side(),
            "uuid": event.id,
            "parentUuid": Some(parent).filter(|parent| !parent.is_empty()),
            "sessionId": gist.session.split('/').next(),
            "timestamp": format!("{:.6}", time.unwrap_or_default().display_with_offset(jiff::tz::Offset::UTC)),
        });
        match entry.as_object_mut() {
            Some(entry) if !is_message => link(entry),
            _ => entry["message"] = message(gist, &event.id),
        }
        vec![entry]
    }
}
