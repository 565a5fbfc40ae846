//! One record as one line. `longlog export --help` has the layout.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::format::Row;
use crate::format::frame::{frame, unframe};
use crate::format::key::{Key, Space};
use crate::format::record::{self, DESCRIPTORS};
use crate::ledger::Keys;
use crate::system::escape::is_obeyed;
use crate::types::content::Form;
use crate::types::error::{Error, Result};
use crate::types::json::Json;
use crate::types::session::SessionKey;

/// Each kind of line that holds a record, with the record's space and its message.
const KINDS: [(&str, Space, &str); 14] = [
    (SESSION, Space::Head, "Head"),
    ("event", Space::Event, "Event"),
    ("initial_state", Space::Baseline, "Baseline"),
    ("state", Space::State, "Assignment"),
    ("rewind", Space::Rewind, "Rewind"),
    ("summary", Space::Summary, "Summary"),
    ("summary_part", Space::Attachment, "Summary"),
    ("pins", Space::Pins, "Pins"),
    ("sent_text", Space::Text, "Text"),
    ("invocation", Space::Invocation, "Invocation"),
    ("unfinished", Space::Unfinished, "Mark"),
    ("checkpoint", Space::Checkpoint, "Checkpoint"),
    ("receipt", Space::Receipt, "Receipt"),
    ("event_key", Space::Filed, "Mark"),
];
pub(super) const SESSION: &str = "session";
pub(super) const END: &str = "end";
pub(super) const SHARED_STATE: &str = "shared_state";
/// The members that are for a reader of the file alone. An import ignores them.
const DERIVED: [&str; 2] = ["says", "rewound"];

static RECORDS: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("the build script wrote them"));

fn descriptor(message: &str) -> MessageDescriptor {
    RECORDS.get_message_by_name(&format!("longlog.record.v1.{message}")).expect("the .proto has it")
}

/// A line that is being written. Its kind comes first, by which a file is recognized.
pub(super) struct Writing(String);

impl Writing {
    pub fn new(kind: &str, app: &str, user: Option<&str>, session: Option<&str>) -> Self {
        let mut line = Self(format!(r#"{{"kind":"{kind}""#));
        for (name, value) in [("app", Some(app)), ("user", user), ("session", session)] {
            value.into_iter().for_each(|value| line.put(name, Json::from(value)));
        }
        line
    }

    pub fn of_session(kind: &str, key: &SessionKey) -> Self {
        Self::new(kind, &key.app, Some(&key.user), Some(&key.id))
    }

    pub fn of_record(session: &SessionKey, (key, value): &Row) -> Result<Self> {
        let found = KINDS.iter().find(|(_, space, _)| key.space() == Some(*space));
        let (kind, space, message) =
            found.ok_or_else(|| Error::corrupt(format!("{key:?} is of no known kind")))?;
        let mut line = Self::of_session(kind, session);
        let bytes = match space {
            Space::Event => {
                let mut event: record::Event = unframe(key, value)?;
                line.put("seq", key.position());
                if let Some((name, json)) = readable_payload(&event) {
                    line.put(name, json);
                    event.payload.clear();
                }
                event.encode_to_vec().into()
            }
            _ => {
                unframe::<record::Mark>(key, value)?;
                let place = key.rest().get(size_of::<u64>()..).filter(|place| !place.is_empty());
                place
                    .into_iter()
                    .for_each(|it| line.put("place", Json::from(BASE64_STANDARD.encode(it))));
                value.slice(size_of::<u32>()..)
            }
        };
        let options =
            SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false);
        let record = DynamicMessage::decode(descriptor(message), bytes).map_err(Error::corrupt)?;
        let members = record
            .serialize_with_options(serde_json::value::Serializer, &options)
            .map_err(Error::corrupt)?;
        let is_named_already =
            |name: &str| *space == Space::Head && ["app", "user", "id"].contains(&name);
        for (name, value) in
            members.as_object().into_iter().flatten().filter(|it| !is_named_already(it.0))
        {
            line.put(name, value);
        }
        Ok(line)
    }

    pub fn put(&mut self, name: &str, json: impl std::fmt::Display) {
        self.0 += &format!(r#","{name}":{json}"#);
    }

    pub fn finish(self) -> String {
        self.0 + "}\n"
    }
}

/// JSON stands in the line as it is, where every reader takes it and no byte of it would change.
/// Other text is a string. Bytes stay in the record's own field, in base64.
fn readable_payload(event: &record::Event) -> Option<(&'static str, String)> {
    let text = str::from_utf8(&event.payload).ok().filter(|text| !text.is_empty())?;
    let stands = matches!(Form::of(&event.content_type), Form::Json)
        && text.trim() == text
        && !text.contains(is_obeyed)
        && serde_json::from_str::<Value>(text).is_ok();
    Some(if stands {
        ("content", text.to_owned())
    } else {
        ("text", Json::from(text).into_string())
    })
}

/// A line that has been read, less the members that have been taken from it.
pub(super) struct Reading<'a> {
    pub kind: String,
    members: BTreeMap<String, &'a RawValue>,
}

impl<'a> Reading<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self> {
        let members = serde_json::from_slice(line).map_err(|error| {
            Error::invalid(format!(
                "it is no JSON object: {}",
                error.to_string().replace("line 1 ", "")
            ))
        })?;
        let mut line = Self { kind: String::new(), members };
        line.kind = line.need("kind")?;
        Ok(line)
    }

    pub fn take<T: serde::de::DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let parse = |json: &RawValue| serde_json::from_str(json.get());
        self.members
            .remove(name)
            .map(parse)
            .transpose()
            .map_err(|it| Error::invalid(format!("{name}: {it}")))
    }

    pub fn need<T: serde::de::DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.take(name)?.ok_or_else(|| Error::invalid(format!("it lacks {name:?}")))
    }

    pub fn session(&mut self) -> Result<SessionKey> {
        Ok(SessionKey {
            app: self.need("app")?,
            user: self.need("user")?,
            id: self.need("session")?,
        })
    }

    /// The head that a line of the kind [`SESSION`] holds.
    pub fn head(self) -> Result<record::Head> {
        self.record("Head")?.transcode_to().map_err(Error::invalid)
    }

    /// Any other record, under the keys of the session that it was exported from.
    pub fn row(mut self, keys: Keys) -> Result<(Space, Row)> {
        let found = KINDS[1..].iter().find(|(kind, ..)| *kind == self.kind);
        let (_, space, message) =
            found.ok_or_else(|| Error::invalid(format!("{:?} is no kind of line", self.kind)))?;
        if *space == Space::Event {
            let key = keys.at(*space, self.need("seq")?);
            let content = self.members.remove("content").map(|json| json.get().to_owned());
            let text = content.or(self.take("text")?);
            let mut event: record::Event =
                self.record(message)?.transcode_to().map_err(Error::invalid)?;
            event.payload = text.map_or(event.payload, Bytes::from);
            return Ok((*space, framed(key, &event)));
        }
        let place = BASE64_STANDARD.decode(self.take::<String>("place")?.unwrap_or_default());
        let key = keys
            .prefix(*space)
            .bytes(&place.map_err(|error| Error::invalid(format!("place: {error}")))?);
        Ok((*space, framed(key, &self.record(message)?)))
    }

    fn record(self, message: &str) -> Result<DynamicMessage> {
        let members =
            self.members.into_iter().filter(|(name, _)| !DERIVED.contains(&name.as_str()));
        let members = members.map(|(name, json)| Ok((name, serde_json::from_str(json.get())?)));
        let members: Map<_, _> =
            members.collect::<serde_json::Result<_>>().map_err(Error::invalid)?;
        DynamicMessage::deserialize(descriptor(message), Value::Object(members))
            .map_err(Error::invalid)
    }
}

pub(super) fn framed(key: Key, record: &impl Message) -> Row {
    let value = frame(&key, record);
    (key, value)
}
