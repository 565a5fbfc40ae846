//! Counts the items in a request's lists and maps, without keeping any of them.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::codec::malformed;
use crate::types::error::Result;

/// No request's type contains itself, so the depth of a count is the schema's and not the sender's.
#[derive(Default)]
pub(super) struct Count {
    pub items: usize,
    /// Those of the items that are an append's entries.
    pub entries: usize,
}

impl Count {
    pub fn of_binary(message: &MessageDescriptor, bytes: &[u8]) -> Result<Self> {
        let mut count = Self::default();
        count.add_binary(message, bytes).map_err(malformed)?;
        Ok(count)
    }

    pub fn of_json(message: &MessageDescriptor, json: &[u8]) -> Result<Self> {
        let mut count = Self::default();
        if !json.is_empty() {
            let walk = Walk { shape: Shape::Message(message.clone()), count: &mut count };
            walk.deserialize(&mut serde_json::Deserializer::from_slice(json)).map_err(malformed)?;
        }
        Ok(count)
    }

    fn add_item(&mut self, kind: &Kind) {
        self.items += 1;
        self.entries += usize::from(kind.as_message().is_some_and(|it| it.name() == "Entry"));
    }

    fn add_binary(
        &mut self,
        message: &MessageDescriptor,
        mut bytes: &[u8],
    ) -> Result<(), prost::DecodeError> {
        while !bytes.is_empty() {
            let (number, wire_type) = decode_key(&mut bytes)?;
            let from_value = bytes;
            skip_field(wire_type, number, &mut bytes, DecodeContext::default())?;
            let Some(field) = message.get_field(number) else { continue };
            let kind = field.kind();
            if field.cardinality() == Cardinality::Repeated {
                self.add_item(&kind);
            }
            if let (Kind::Message(inner), WireType::LengthDelimited) = (kind, wire_type) {
                let mut value = &from_value[..from_value.len() - bytes.len()];
                let _length = decode_varint(&mut value)?;
                self.add_binary(&inner, value)?;
            }
        }
        Ok(())
    }
}

/// What the schema expects of a JSON value.
enum Shape {
    Message(MessageDescriptor),
    List(Kind),
    /// All of the API's maps hold strings.
    Map,
    /// Also what the schema does not know, which the decoder refuses.
    Scalar,
}

impl Shape {
    fn of_field(field: FieldDescriptor) -> Self {
        match field.kind() {
            _ if field.is_map() => Self::Map,
            kind if field.is_list() => Self::List(kind),
            kind => Self::of_one(&kind),
        }
    }

    fn of_one(kind: &Kind) -> Self {
        // Times and spans are strings in JSON.
        let message = kind.as_message().filter(|it| it.package_name() != "google.protobuf");
        message.cloned().map_or(Self::Scalar, Self::Message)
    }
}

struct Walk<'a> {
    shape: Shape,
    count: &'a mut Count,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        match self.shape {
            Shape::Scalar => json.deserialize_ignored_any(IgnoredAny).map(drop),
            _ => json.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if matches!(self.shape, Shape::List(_)) { "an array" } else { "an object" })
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Shape::List(kind) = &self.shape else {
            return Err(serde::de::Error::invalid_type(serde::de::Unexpected::Seq, &self));
        };
        let count = self.count;
        while items.next_element_seed(Walk { shape: Shape::of_one(kind), count })?.is_some() {
            count.add_item(kind);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            let field = match &self.shape {
                Shape::Message(it) => {
                    it.get_field_by_json_name(&name).or_else(|| it.get_field_by_name(&name))
                }
                _ => {
                    self.count.items += 1;
                    None
                }
            };
            let shape = field.map_or(Shape::Scalar, Shape::of_field);
            members.next_value_seed(Walk { shape, count: self.count })?;
        }
        Ok(())
    }
}
