//! Events, appends and reads.

use bytes::Bytes;

use super::Wire;
use super::api::event::Payload;
use super::api::{self, entry, point};
use crate::dialect::message::{History, Message};
use crate::dialect::shape::Shape;
use crate::rules::log::read::{Page, Read};
use crate::rules::session::target::Target;
use crate::types::append::{Append, Appended, Entry, Position};
use crate::types::error::{Error, Result};
use crate::types::event::{Call, CallResult, Event, LoggedEvent, Point, TokenUsage};
use crate::types::json::Json;

message! {
    Event = api::Event {
        id, invocation_id, author, timestamp, content_type, payload, state_delta, calls, results,
        usage, scope, anchors, standing, key, rewind,
    }
}
message!(LoggedEvent = api::LoggedEvent { seq, event, rewound, rewinds_to, redacted, sent });
message!(Call = api::Call { id, name, long_running });
message!(CallResult = api::CallResult { id, interim });
message!(TokenUsage = api::TokenUsage { input_tokens, output_tokens, model });
choice!(Point = api::Point, point { Seq, Event, Invocation });

scalar!(Shape = String, |shape| shape.name().to_owned(), |name| name.parse());
message!(Message = api::Message { seq, json });
message!(History = api::History { last_seq, messages });

impl Wire<api::Entry> for Entry {
    fn to_wire(&self) -> api::Entry {
        let kind = match self {
            Self::Event(event) => entry::Kind::Event(event.to_wire()),
            Self::Checkpoint(checkpoint) => entry::Kind::Checkpoint(checkpoint.to_wire()),
        };
        api::Entry { kind: Some(kind) }
    }

    fn from_wire(wire: api::Entry) -> Result<Self> {
        match wire.kind {
            Some(entry::Kind::Event(event)) => Wire::from_wire(event).map(Self::Event),
            Some(entry::Kind::Checkpoint(checkpoint)) => {
                Wire::from_wire(checkpoint).map(Self::Checkpoint)
            }
            Some(entry::Kind::Messages(_)) | None => Err(Error::invalid("its kind is missing")),
        }
    }
}

/// The entries of an append, with each batch of messages as the events that it makes.
pub(super) fn with_messages_as_events(entries: Vec<api::Entry>) -> Result<Vec<api::Entry>> {
    let (mut expanded, mut tools) = (Vec::with_capacity(entries.len()), Default::default());
    for entry in entries {
        let Some(entry::Kind::Messages(api::Messages { shape, json, id, invocation_id, usage })) =
            &entry.kind
        else {
            expanded.push(entry);
            continue;
        };
        let messages = Vec::from_iter(json.iter().map(String::as_str));
        for message in &messages {
            Json::parse(message)?;
        }
        for (number, mut event) in
            shape.parse::<Shape>()?.events(&messages, &mut tools)?.into_iter().enumerate()
        {
            if event.id.is_empty() && !id.is_empty() {
                event.id = format!("{id}-{number}");
            }
            event.invocation_id.clone_from(invocation_id);
            if number == 0 && usage.is_some() {
                event.usage = Wire::from_wire(usage.clone())?;
            }
            expanded.push(Entry::Event(event).to_wire());
        }
    }
    Ok(expanded)
}

message! {
    Append = api::AppendRequest { entries, expected as expected_last_seq, lease, discard_steps, policy, sent }
}
message!(Appended = api::AppendResponse { positions, last_seq, lease });
message!(Position = api::Position { id, seq, retried });

message! {
    Read = api::ReadRequest {
        from as from_seq, to as to_seq, tail, backward, limit, skip_pruned, with_state, only,
        at as at_seqs, key_prefix, past_key,
    }
}

/// The next read names its session, so that a client can send it as it is.
impl Wire<api::ReadResponse> for Page {
    fn to_wire(&self) -> api::ReadResponse {
        let Self { session, events, state, next } = self;
        let mut wire = fill!(api::ReadResponse { session, events, state, next });
        if let Some(next) = &mut wire.next {
            next.session = Target::published(&session.key, Some(session.incarnation.0)).to_wire();
        }
        wire
    }

    fn from_wire(wire: api::ReadResponse) -> Result<Self> {
        let (session, events) = (take!(wire.session), take!(wire.events));
        Ok(Self { session, events, state: take!(wire.state), next: take!(wire.next) })
    }
}

/// Text goes as text, so that people can read it in protobuf's JSON form.
impl Wire<Option<Payload>> for Bytes {
    fn to_wire(&self) -> Option<Payload> {
        Some(match str::from_utf8(self) {
            Ok(text) => Payload::Text(text.to_owned()),
            Err(_) => Payload::Data(self.clone()),
        })
    }

    fn from_wire(wire: Option<Payload>) -> Result<Self> {
        Ok(match wire {
            Some(Payload::Text(text)) => text.into(),
            Some(Payload::Data(data)) => data,
            None => Self::new(),
        })
    }
}
