//! All the sessions of an app or a user with their state, in one list.
//!
//! Pages of a listing would miss a session that moves between two of them, so this is one snapshot.
//! A user's sessions lie together, so it takes a few scans for each user, and none for a session.

use std::collections::{BTreeSet, HashMap};

use super::places;
use crate::format::key::{Key, Partition, Space};
use crate::format::record::{Assignment, Head, Mark};
use crate::ledger::view::View;
use crate::rules::state::scope;
use crate::types::error::Result;
use crate::types::json::Json;
use crate::types::session::SessionInfo;
use crate::types::state::State;

/// A complete list of sessions, with their state.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SessionsWithState {
    /// The sessions, in no order.
    pub sessions: Vec<SessionInfo>,
    /// The merged state of each session, in the same order.
    pub states: Vec<State>,
}

pub(crate) fn list(view: &View, app: &str, user: Option<&str>) -> Result<SessionsWithState> {
    let (mut roster, of_app) = (SessionsWithState::default(), scope::shared(view, app, None)?);
    for neighbourhood in neighbourhoods(view, app, user)? {
        let (mut own, mut of_users) = (HashMap::<_, State>::new(), HashMap::new());
        for found in view.records::<Assignment>(neighbourhood.user_range(Space::State)) {
            let (key, Assignment { key: name, value }) = found?;
            let state = own.entry((key.partition(), key.incarnation())).or_default();
            state.extend(value.map(|value| (name, Json::trusted(value))));
        }
        for found in view.records::<Head>(neighbourhood.user_range(Space::Head)) {
            let (key, head) = found?;
            if head.app != app || user.is_some_and(|user| head.user != user) {
                continue;
            }
            if !of_users.contains_key(&head.user) {
                let keys = view.naming.user(app, &head.user).range(Space::UserState);
                of_users.insert(head.user.clone(), scope::read(view, keys)?);
            }
            let mut state = own.remove(&(key.partition(), head.incarnation)).unwrap_or_default();
            state.extend(of_app.clone().into_iter().chain(of_users[&head.user].clone()));
            roster.sessions.push(head.info());
            roster.states.push(state);
        }
    }
    Ok(roster)
}

/// What the partitions of each user's sessions begin with.
fn neighbourhoods(view: &View, app: &str, user: Option<&str>) -> Result<BTreeSet<Partition>> {
    if let Some(user) = user {
        return Ok([view.naming.user(app, user)].into());
    }
    let entries = view.records::<Mark>(places::of_app(view.naming, app, None).range());
    let of_entry = |(entry, _): (Key, _)| Partition(entry.suffix()).user_part();
    entries.map(|found| found.map(of_entry)).collect()
}
