//! The present state: one record for each key, in the scope that its prefix names.

use crate::format::key::{Key, KeyRange, Space};
use crate::format::naming::Naming;
use crate::format::record::Assignment;
use crate::ledger::Ledger;
use crate::ledger::view::View;
use crate::types::error::Result;
use crate::types::json::Json;
use crate::types::state::{Scope, State};

/// Where a key is stored, if it is a shared one.
pub(crate) fn shared_key(naming: Naming, app: &str, user: &str, key: &str) -> Option<Key> {
    let owner = match Scope::of(key) {
        Scope::App => Key::new(Space::AppState, naming.app(app)),
        Scope::User => Key::new(Space::UserState, naming.user(app, user)),
        Scope::Session | Scope::Temporary => return None,
    };
    Some(owner.bytes(&naming.of(&[key])))
}

/// Applies a delta at the cost of the delta. A draft leaves shared keys alone: it may never be
/// published, and its history is older than their present values.
pub(crate) fn apply(ledger: &mut Ledger, delta: &[Assignment]) {
    let head = &ledger.head;
    for assignment in delta {
        let key = match shared_key(ledger.keys.naming, &head.app, &head.user, &assignment.key) {
            Some(_) if !head.is_published() => continue,
            Some(shared) => shared,
            None => ledger.keys.named(Space::State, &assignment.key),
        };
        match assignment.value {
            Some(_) => ledger.view.put(key, assignment),
            None => ledger.view.delete(key),
        }
    }
}

/// Sets a shared key unless it exists. Returns whether it has the seed's value now.
pub(crate) fn seed(view: &mut View, key: &Key, seed: &Assignment) -> Result<bool> {
    let value = |each: &Assignment| each.value.clone().map(|value| Json::trusted(value).minified());
    match view.get(key)? {
        Some(present) => return Ok(value(&present) == value(seed)),
        None => view.put(key.clone(), seed),
    }
    Ok(true)
}

/// The session's own keys.
pub(crate) fn own(ledger: &Ledger) -> Result<State> {
    read(ledger.view, ledger.keys.all(Space::State))
}

pub(crate) fn shared(view: &View, app: &str, user: Option<&str>) -> Result<State> {
    let mut state = read(view, view.naming.app(app).range(Space::AppState))?;
    if let Some(user) = user {
        state.extend(read(view, view.naming.user(app, user).range(Space::UserState))?);
    }
    Ok(state)
}

/// The session's keys with its user's and its app's.
pub(crate) fn merged(ledger: &Ledger) -> Result<State> {
    let mut state = own(ledger)?;
    state.extend(shared(ledger.view, &ledger.head.app, Some(&ledger.head.user))?);
    Ok(state)
}

pub(crate) fn read(view: &View, range: KeyRange) -> Result<State> {
    let mut state = State::new();
    for record in view.records(range) {
        let (_, Assignment { key, value }) = record?;
        state.extend(value.map(|value| (key, Json::trusted(value))));
    }
    Ok(state)
}
