//! An event as JSON, the form that the command line prints and a summarizer command reads.

use std::ops::Not;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};

use crate::{Event, Json, LoggedEvent, Seq, StateDelta, TokenUsage};

#[derive(Serialize)]
struct Line<'a> {
    seq: Seq,
    id: &'a str,
    invocation_id: Option<&'a str>,
    author: &'a str,
    timestamp: Option<f64>,
    content: Option<Json>,
    #[serde(serialize_with = "replacements")]
    state_delta: &'a StateDelta,
    calls: Vec<&'a str>,
    results: Vec<&'a str>,

    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_base64: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    state_remove: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<&'a TokenUsage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    anchors: &'a [String],
    #[serde(skip_serializing_if = "Not::not")]
    rewound: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    rewinds_to: Option<Seq>,
}

fn replacements<S: Serializer>(delta: &StateDelta, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(delta.iter().filter_map(|(key, value)| Some((key, value?.minified()))))
}

impl Event {
    /// The payload as JSON, if its content type is JSON or text and its bytes agree.
    pub fn content(&self) -> Option<Json> {
        let text = str::from_utf8(&self.payload).ok()?;
        match self.content_type.split(';').next()?.trim() {
            kind if kind == Self::JSON || kind.ends_with("+json") => Json::parse(text).ok(),
            kind if kind.starts_with("text/") => Some(text.into()),
            _ => None,
        }
    }
}

impl Serialize for LoggedEvent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let content = self.content().map(|content| content.minified());
        let is_opaque = content.is_none() && !self.payload.is_empty();
        let removed = self.state_delta.iter().filter(|(_, value)| value.is_none());
        let line = Line {
            seq: self.seq,
            id: &self.id,
            invocation_id: self.invocation_id.as_deref(),
            author: &self.author,
            timestamp: self.timestamp,
            content,
            state_delta: &self.state_delta,
            calls: self.calls.iter().map(|call| call.id.as_str()).collect(),
            results: self.results.iter().map(|result| result.id.as_str()).collect(),
            content_type: Some(&*self.content_type)
                .filter(|kind| !["", Event::JSON].contains(kind)),
            content_base64: is_opaque.then(|| BASE64_STANDARD.encode(&self.payload)),
            state_remove: removed.map(|(key, _)| key).collect(),
            usage: self.usage.as_ref(),
            scope: self.scope.as_deref(),
            anchors: &self.anchors,
            rewound: self.rewound,
            rewinds_to: self.rewinds_to,
        };
        line.serialize(serializer)
    }
}
