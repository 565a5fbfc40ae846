//! A method's messages as bytes: in protobuf's binary form, or in its JSON form.

use std::sync::LazyLock;

use bytes::Bytes;
use prost::Message;
use prost_reflect::{
    DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor, ReflectMessage, Value,
};

use crate::types::error::{Error, Result};
use crate::wire::api;

/// Ten thousand years. A longer span has no JSON form.
const SPAN_MAX_SECONDS: i64 = 315_576_000_000;

static SCHEMA: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(api::DESCRIPTORS).expect("the build wrote them"));

pub(super) fn methods() -> impl Iterator<Item = MethodDescriptor> {
    SCHEMA.services().flat_map(|service| Vec::from_iter(service.methods()))
}

pub(super) fn error_type() -> MessageDescriptor {
    SCHEMA.get_message_by_name("longlog.api.v1.Error").expect("the .proto has it")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Binary,
    Json,
}

/// How one call's request is read, and its answer written.
#[derive(Clone)]
pub(super) struct Codec {
    pub method: MethodDescriptor,
    pub encoding: Encoding,
    /// Whether the answer must be a single message, whatever its size.
    pub is_whole: bool,
}

impl Codec {
    pub fn binary(method: &MethodDescriptor) -> Self {
        Self { method: method.clone(), encoding: Encoding::Binary, is_whole: false }
    }

    /// A JSON field that the method lacks is refused: a misspelt condition would be none at all.
    pub fn decode<M: Message + Default>(&self, request: Bytes) -> Result<M> {
        if self.encoding == Encoding::Binary || request.is_empty() {
            return M::decode(request).map_err(malformed);
        }
        let mut json = serde_json::Deserializer::from_slice(&request);
        let message = DynamicMessage::deserialize(self.method.input(), &mut json);
        let message = message.and_then(|it| json.end().map(|()| it)).map_err(malformed)?;
        message.transcode_to().map_err(malformed)
    }

    pub fn encode(&self, answer: &impl Message) -> Result<Bytes> {
        let binary = Bytes::from(answer.encode_to_vec());
        if self.encoding == Encoding::Binary {
            return Ok(binary);
        }
        let mut message =
            DynamicMessage::decode(self.method.output(), binary).expect("both are of one .proto");
        shorten_spans(&mut message);
        let json = serde_json::to_vec(&message).map(Bytes::from);
        json.map_err(|error| Error::invalid(format!("the answer has no JSON form: {error}")))
    }
}

pub(super) fn malformed(error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the request: {error}"))
}

/// Or one session that is to live for ever would spoil every listing that it is in.
fn shorten_spans(message: &mut DynamicMessage) {
    let is_span = message.descriptor().full_name() == "google.protobuf.Duration";
    for (_, value) in message.fields_mut() {
        match value {
            Value::I64(seconds) if is_span => *seconds = (*seconds).min(SPAN_MAX_SECONDS),
            Value::Message(inner) => shorten_spans(inner),
            Value::List(items) => {
                items.iter_mut().filter_map(Value::as_message_mut).for_each(shorten_spans)
            }
            _ => {}
        }
    }
}
