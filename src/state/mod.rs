//! State: JSON values under keys, in the scopes of a session, a user and an app.

mod delta;
pub(crate) mod replay;
pub(crate) mod scope;

pub use delta::StateDelta;

/// Values by key, in key order. Shared keys have their `user:` or `app:` prefix.
pub type State = std::collections::BTreeMap<String, crate::Json>;
