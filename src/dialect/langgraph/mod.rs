//! What the LangGraph saver stores beside messages: values, and the records that refer to them.
//!
//! A value is all content. A record is structure, except for a checkpoint's metadata and for the
//! small numbers that stand in a record in place of a reference.

pub(super) mod path;
mod value;

use std::fmt::Write;

use serde_json::{Value, json};

use super::json::Object;
use super::part::Part;
use super::{Dialect, MARKER, blank, json::has};
use crate::types::error::{Error, Result};
use crate::types::event::Event;

const PREFIX: &str = "application/vnd.langgraph.";
const RECORDS: [&str; 4] = ["checkpoint+json", "writes+json", "chunk+json", "alias+json"];
/// An item of LangGraph's long-term store.
const ITEM: &str = "item+json";
/// The types of LangGraph's own serializer, which all keep a string's bytes as they are.
const READABLE: [&str; 6] = ["null", "bytes", "bytearray", "json", "msgpack", "pickle"];
/// The keys of a checkpoint's metadata that LangGraph itself goes by.
const OWN_METADATA: [&str; 8] = [
    "source",
    "step",
    "parents",
    "run_id",
    "counters_since_delta_snapshot",
    "checkpoint_id",
    "checkpoint_ns",
    "checkpoint_map",
];

pub(super) struct LangGraph;

impl Dialect for LangGraph {
    fn reads(&self, content_type: &str) -> bool {
        content_type.starts_with(PREFIX)
    }

    fn parts<'a>(&self, event: &'a Event) -> Option<Vec<Part<'a>>> {
        if kind(event) == ITEM {
            // The rest is its vectors, its key and its time.
            return Some(vec![Part::Text(Object::parse(&event.payload)?.text("value")?)]);
        }
        let kind = kind(event).split(['+', ';']).next().unwrap_or_default();
        Some(vec![Part::Aside(format!("[LangGraph {kind}]"))])
    }

    fn says(&self, event: &Event, text: &str) -> bool {
        if kind(event) == ITEM {
            return self.parts(event).into_iter().flatten().any(|part| part.says(text));
        } else if !is_record(kind(event)) {
            return super::has(event, text)
                || value::without(kind(event), &event.payload, text).is_some();
        }
        let record = super::has(event, text).then(|| record(event)).flatten();
        record.is_some_and(|record| redacted(record.clone(), Some(text)) != record)
    }

    /// The saver has encrypted the payload, or has had a user's own serializer encode it.
    fn is_opaque(&self, event: &Event) -> bool {
        let serialized = kind(event).strip_prefix("value; type=");
        kind(event).starts_with("encrypted") || serialized.is_some_and(|it| !READABLE.contains(&it))
    }

    fn redact(&self, event: &mut Event, only: Option<&str>) -> Result<()> {
        if kind(event) == ITEM {
            blank(event);
        } else if let Some(record) = record(event) {
            event.payload = redacted(record, only).to_string().into();
        } else if kind(event)
            .split_once(&format!("; of={PREFIX}"))
            .is_some_and(|(_, it)| is_record(it))
        {
            return Err(Error::invalid(
                "it is an encrypted record that its thread cannot be read without; \
                 redact the thread's messages and values, or erase the session",
            ));
        } else if !is_record(kind(event)) {
            let rest = only.and_then(|secret| {
                let rest = value::without(kind(event), &event.payload, secret)?;
                (!has(&String::from_utf8_lossy(&rest), secret)).then_some(rest)
            });
            match rest {
                Some(rest) => event.payload = rest.into(),
                // What an earlier redaction has spared has nothing more to lose.
                None if only.is_some_and(|secret| !super::has(event, secret)) => {}
                None => blank(event),
            }
        }
        Ok(())
    }
}

fn kind(event: &Event) -> &str {
    event.content_type.strip_prefix(PREFIX).unwrap_or_default()
}

fn is_record(kind: &str) -> bool {
    RECORDS.contains(&kind)
}

/// A checkpoint, or one task's writes.
fn record(event: &Event) -> Option<Value> {
    RECORDS[..2].contains(&kind(event)).then(|| serde_json::from_slice(&event.payload).ok())?
}

fn redacted(mut record: Value, only: Option<&str>) -> Value {
    let is_secret = |text: &str| only.is_none_or(|secret| has(text, secret));
    let is_secret_key = |key: &str| only.is_some_and(|secret| has(key, secret));
    let zero = |shape: &mut Value| zero(shape, &is_secret, &is_secret_key);
    match record.get_mut("values") {
        Some(Value::Object(channels)) => channels.values_mut().for_each(zero),
        Some(writes) => zero(writes),
        None => {}
    }
    match record.get_mut("metadata") {
        Some(Value::Object(metadata)) => {
            metadata.retain(|key, _| !(is_users(key) && is_secret_key(key)));
            let said = metadata.iter_mut().filter(|(key, _)| is_users(key));
            said.filter(|(_, it)| is_secret(&it.to_string()))
                .for_each(|(_, it)| *it = MARKER.into());
        }
        Some(serialized) if is_secret(serialized[1].as_str().unwrap_or_default()) => {
            *serialized = redacted_msgpack(serialized, &is_secret)
                .unwrap_or_else(|| json!({"source": "update", "step": 0, "parents": {}}));
        }
        _ => {}
    }
    record
}

fn is_users(key: &str) -> bool {
    !OWN_METADATA.contains(&key) && !key.starts_with("langgraph_")
}

/// A number stays a number, so that its channel's reducer goes on.
fn zero(shape: &mut Value, is_secret: &dyn Fn(&str) -> bool, is_secret_key: &dyn Fn(&str) -> bool) {
    let zero = |shape: &mut Value| zero(shape, is_secret, is_secret_key);
    match shape {
        Value::Number(number) if is_secret(&number.to_string()) => *shape = 0.into(),
        Value::Array(items) => items.iter_mut().for_each(zero),
        Value::Object(members) => {
            for (kind, inner) in members {
                match (kind.as_str(), inner) {
                    ("dict", Value::Object(dict)) => {
                        dict.retain(|key, _| !is_secret_key(key));
                        dict.values_mut().for_each(zero)
                    }
                    ("send" | "snapshot", inner) => zero(inner),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

/// Metadata that JSON cannot hold exactly is the serializer's type and its bytes, in which a backslash
/// and each byte that is no UTF-8 are written as `\xNN`.
fn redacted_msgpack(serialized: &Value, is_secret: &dyn Fn(&str) -> bool) -> Option<Value> {
    let mut pieces = serialized[1].as_str().filter(|_| serialized[0] == "msgpack")?.split("\\x");
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    let encoded = |value: &rmpv::Value| {
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, value).ok().map(|()| bytes)
    };
    let rmpv::Value::Map(mut metadata) = rmpv::decode::read_value(&mut &bytes[..]).ok()? else {
        return None;
    };
    let mut is_changed = false;
    for (_, value) in metadata.iter_mut().filter(|(key, _)| key.as_str().is_none_or(is_users)) {
        if is_secret(&String::from_utf8_lossy(&encoded(value)?)) {
            (*value, is_changed) = (MARKER.into(), true);
        }
    }
    let mut text = String::new();
    for chunk in encoded(&rmpv::Value::Map(metadata))?.utf8_chunks() {
        text += &chunk.valid().replace('\\', "\\x5c");
        chunk.invalid().iter().try_for_each(|byte| write!(text, "\\x{byte:02x}")).ok()?;
    }
    Some(if is_changed { json!(["msgpack", text]) } else { serialized.clone() })
}
