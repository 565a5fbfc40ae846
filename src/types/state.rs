//! State: JSON values under keys, whose prefixes say who shares them, and changes to it.

use std::collections::{BTreeMap, HashSet};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::error::Result;
use super::json::Json;
use super::limits;

/// Values by key, in key order. Shared keys have their `user:` or `app:` prefix.
pub type State = BTreeMap<String, Json>;

/// Whose a state key is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Session,
    User,
    App,
    /// Never stored.
    Temporary,
}

impl Scope {
    pub fn of(key: &str) -> Self {
        match key.split_once(':') {
            Some(("user", _)) => Self::User,
            Some(("app", _)) => Self::App,
            Some(("temp", _)) => Self::Temporary,
            _ => Self::Session,
        }
    }
}

/// Replacements and removals of top-level keys, in the order given. `null` is a value.
///
/// It deserializes from a JSON object, whose members are all replacements.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StateDelta(Vec<(String, Option<Json>)>);

impl StateDelta {
    /// A delta that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces a key's value.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<Json>) -> Self {
        self.0.push((key.into(), Some(value.into())));
        self
    }

    /// Removes a key.
    pub fn remove(mut self, key: impl Into<String>) -> Self {
        self.0.push((key.into(), None));
        self
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each key with its new value, or `None` for a removal.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<&Json>)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_ref()))
    }

    /// The same effect with each key once: only its last change.
    pub fn net(&self) -> Self {
        let mut seen = HashSet::new();
        let last = Vec::from_iter(self.0.iter().rev().filter(|(key, _)| seen.insert(key)));
        last.into_iter().rev().cloned().collect()
    }

    /// What turns `from` into `to`.
    pub(crate) fn between(from: &State, to: &State) -> Self {
        let removed =
            from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), None));
        let changed = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
        removed.chain(changed.map(|(key, value)| (key.clone(), Some(value.clone())))).collect()
    }

    /// Checks it against the limits, and returns its size.
    pub(crate) fn check(&self) -> Result<usize> {
        let sizes = self.iter().map(|(key, value)| {
            let bytes = value.map_or(0, |value| value.as_str().len());
            limits::check_name("a state key", key)?;
            limits::check_bytes("a state value", bytes, limits::PAYLOAD_MAX_BYTES)?;
            Ok(key.len() + bytes)
        });
        sizes.sum()
    }
}

impl FromIterator<(String, Option<Json>)> for StateDelta {
    fn from_iter<I: IntoIterator<Item = (String, Option<Json>)>>(changes: I) -> Self {
        Self(changes.into_iter().collect())
    }
}

impl From<State> for StateDelta {
    fn from(state: State) -> Self {
        state.into_iter().map(|(key, value)| (key, Some(value))).collect()
    }
}

impl<'de> Deserialize<'de> for StateDelta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = StateDelta;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object of state keys")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<StateDelta, A::Error> {
                let mut delta = StateDelta::new();
                while let Some((key, value)) = map.next_entry::<String, Json>()? {
                    delta = delta.set(key, value);
                }
                Ok(delta)
            }
        }

        deserializer.deserialize_map(Members)
    }
}
