//! JSON that is kept as it was written.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use super::error::{Error, Result};
use super::limits;

/// A JSON value held as text, so that big integers, `1.0` and key order all survive.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(String);

impl Json {
    /// Checks JSON text and keeps it, less any whitespace around it.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it is not JSON; [`Error::LimitExceeded`] if it is too large or deep.
    pub fn parse(text: &str) -> Result<Self> {
        let raw: &RawValue = serde_json::from_str(text)
            .map_err(|error| Error::invalid(format!("not valid JSON: {error}")))?;
        Self::bounded(raw.get().to_owned())
    }

    /// Serializes a value.
    ///
    /// # Errors
    /// As [`Json::parse`], if the value has no JSON form or is past a limit.
    pub fn encode(value: &impl Serialize) -> Result<Self> {
        Self::bounded(serde_json::to_string(value).map_err(Error::invalid)?)
    }

    /// Deserializes the value.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it is not a `T`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(Error::invalid)
    }

    /// JSON's `null`.
    pub fn null() -> Self {
        Self("null".to_owned())
    }

    /// The text, as written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The same value on one line, with no whitespace between its tokens.
    pub fn minified(&self) -> Self {
        let kept = with_quoting(&self.0).filter(|(c, quoted)| *quoted || !c.is_ascii_whitespace());
        Self(kept.map(|(c, _)| c).collect())
    }

    /// For text that was checked before it was stored.
    pub(crate) fn trusted(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn into_string(self) -> String {
        self.0
    }

    fn bounded(text: String) -> Result<Self> {
        limits::check_bytes("a JSON value", text.len(), limits::PAYLOAD_MAX_BYTES)?;
        limits::check("the depth of a JSON value", depth(&text), limits::JSON_MAX_DEPTH)?;
        Ok(Self(text))
    }
}

/// Each character of valid JSON, and whether it stands inside a string.
fn with_quoting(text: &str) -> impl Iterator<Item = (char, bool)> {
    let (mut quoted, mut escaped) = (false, false);
    text.chars().map(move |c| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        (c, quoted)
    })
}

fn depth(text: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    for (c, quoted) in with_quoting(text) {
        match c {
            '[' | '{' if !quoted => depth += 1,
            ']' | '}' if !quoted => depth = depth.saturating_sub(1),
            _ => continue,
        }
        deepest = deepest.max(depth);
    }
    deepest
}

macro_rules! from_scalar {
    ($($scalar:ty),*) => {$(
        impl From<$scalar> for Json {
            fn from(value: $scalar) -> Self {
                Self(serde_json::Value::from(value).to_string())
            }
        }
    )*};
}
from_scalar!(&str, String, bool, i32, i64, u32, u64, usize, f64);

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(&self.0).map_err(ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Self::bounded(raw.into()).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minifying_leaves_strings_alone() {
        let json = Json::parse("{ \"a \\\" b\\\\\" :\r\n [1.0, \" [ \"] }").unwrap();
        assert_eq!(json.minified().as_str(), r#"{"a \" b\\":[1.0," [ "]}"#);
    }

    #[test]
    fn depth_is_limited_and_brackets_in_strings_do_not_count() {
        let nested = |n| format!("{}\"[[[\"{}", "[".repeat(n), "]".repeat(n));
        assert!(Json::parse(&nested(limits::JSON_MAX_DEPTH)).is_ok());
        let refused = Json::parse(&nested(1_000_000)).unwrap_err();
        assert!(matches!(refused, Error::LimitExceeded { limit: 256, actual: 1_000_000, .. }));
    }
}
