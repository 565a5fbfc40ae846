//! What is left of a redacted event.

use serde_json::{Map, Value, json};

use super::{JSON_MARKER, MARKER};
use crate::format::record;
use crate::render::adk;
use crate::types::event::Event;

/// The fields by which ADK orders, routes and resumes, with their names folded. None holds content.
const ADK_FIELDS: [&str; 9] = [
    "id",
    "invocationid",
    "author",
    "timestamp",
    "branch",
    "isolationscope",
    "nodeinfo",
    "longrunningtoolids",
    "errorcode",
];
const ADK_ACTIONS: [&str; 6] = [
    "transfertoagent",
    "escalate",
    "endofagent",
    "skipsummarization",
    "artifactdelta",
    "rewindbeforeinvocationid",
];

pub(super) fn wipe(event: &mut record::Event) {
    for value in event.state_delta.iter_mut().filter_map(|change| change.value.as_mut()) {
        JSON_MARKER.clone_into(value);
    }
    event.redacted = true;
    if !wipe_adk(event) && !event.payload.is_empty() {
        (event.content_type, event.payload) = (Event::JSON.to_owned(), JSON_MARKER.into());
    }
}

/// Keeps an event of ADK's one that ADK reads, with the state delta of its header. Says whether it is one.
pub(super) fn wipe_adk(event: &mut record::Event) -> bool {
    let is_adks = event.content_type == adk::CONTENT_TYPE;
    let Some(old) = is_adks.then(|| serde_json::from_slice::<Value>(&event.payload).ok()).flatten()
    else {
        return false;
    };
    let mut actions = keeping(&old["actions"], &ADK_ACTIONS);
    let delta = event.state_delta.iter().map(|change| {
        let value = change.value.as_deref().and_then(|json| serde_json::from_str(json).ok());
        (change.key.clone(), value.unwrap_or(Value::Null))
    });
    actions.insert("state_delta".to_owned(), delta.collect());
    let mut new = keeping(&old, &ADK_FIELDS);
    new.insert("actions".to_owned(), actions.into());
    if let Some(parts) = old["content"]["parts"].as_array() {
        let mut parts = Vec::from_iter(parts.iter().map(part));
        parts.dedup_by(|a, b| a == b && a["text"] == MARKER);
        new.insert("content".to_owned(), json!({"role": old["content"]["role"], "parts": parts}));
    }
    event.payload = Value::from(new).to_string().into();
    true
}

/// A call stays a call and an answer an answer, so that the two still pair.
fn part(old: &Value) -> Value {
    for (kind, folded, value) in [
        ("function_call", "functioncall", "args"),
        ("function_response", "functionresponse", "response"),
    ] {
        if let Some(function) = keeping(old, &[folded]).values().next() {
            let mut function = keeping(function, &["id", "name"]);
            function.insert(value.to_owned(), json!({MARKER: true}));
            return json!({kind: function});
        }
    }
    json!({"text": MARKER})
}

fn keeping(object: &Value, names: &[&str]) -> Map<String, Value> {
    let members = object.as_object().into_iter().flatten().filter(|(name, value)| {
        !value.is_null() && names.contains(&name.replace('_', "").to_lowercase().as_str())
    });
    members.map(|(name, value)| (name.clone(), value.clone())).collect()
}
