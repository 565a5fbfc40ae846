//! Which sessions a search looks into.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::key::{KeyRange, Partition, Space};
use crate::format::record::Head;
use crate::rules::session::target::Target;
use crate::types::event::Seq;
use crate::types::policy::Policy;
use crate::types::session::SessionKey;

/// Adapters put the sessions of different people under this user, unless they are given another.
const SHARED_USERS: [&str; 2] = ["default", ""];

pub(crate) enum Scope {
    Session(Target),
    /// A session, and those of its user's others that its agents may look into.
    Around(Target, Others),
    User {
        app: String,
        user: String,
        /// Set for an agent that has no session of its own.
        others: Option<Others>,
    },
    /// Without any, the whole store.
    Apps(BTreeSet<String>),
}

/// The user's other sessions, as one agent may see them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Others {
    pub is_limited: bool,
    /// If it is limited: by a session's id, the last position that may be shown of it.
    pub through: BTreeMap<String, Seq>,
}

impl Others {
    /// Whether the agents of a session look into any other.
    pub fn are_open_to(own: &SessionKey, policy: &Policy) -> bool {
        policy.recall && policy.recall_across_sessions && Self::are_one_persons(&own.user)
    }

    pub fn are_one_persons(user: &str) -> bool {
        !SHARED_USERS.contains(&user)
    }

    /// The last position that may be shown of another session. One that hides its history from its
    /// own agents hides it from all.
    pub fn reach(&self, id: &str, policy: &Policy) -> Option<Seq> {
        let through = if self.is_limited { *self.through.get(id)? } else { Seq(u64::MAX) };
        policy.recall.then_some(through)
    }
}

impl Scope {
    /// The session that must exist.
    pub fn own(&self) -> Option<&Target> {
        match self {
            Self::Session(own) | Self::Around(own, _) => Some(own),
            _ => None,
        }
    }

    /// Where the heads of its sessions lie, among others.
    pub fn heads(&self) -> KeyRange {
        match self {
            Self::Session(own) => own.head_key().range(),
            Self::Around(Target { key: SessionKey { app, user, .. }, .. }, _)
            | Self::User { app, user, .. } => Partition::of_user(app, user).user_range(Space::Head),
            Self::Apps(_) => Space::Head.range(),
        }
    }

    /// The last position that is searched of a session, if any is.
    pub fn reach(&self, head: &Head) -> Option<u64> {
        let is_of = |app: &str, user: &str| head.app == app && head.user == user;
        let of_other = |others: &Others| {
            let policy = head.policy_with(Default::default());
            others.reach(&head.id, &policy).map(|seq| seq.0.min(head.last_seq))
        };
        let is_whole = match self {
            Self::Around(own, others)
                if is_of(&own.key.app, &own.key.user) && head.id != own.key.id =>
            {
                return of_other(others);
            }
            Self::User { app, user, others: Some(others) } if is_of(app, user) => {
                return of_other(others);
            }
            Self::Session(own) | Self::Around(own, _) => head.is_named(&own.key),
            Self::User { app, user, .. } => is_of(app, user),
            Self::Apps(apps) => apps.is_empty() || apps.contains(&head.app),
        };
        is_whole.then_some(head.last_seq)
    }
}

/// A session that is searched.
pub(crate) struct Searched {
    pub partition: Partition,
    pub head: Head,
    /// Nothing past this position is shown.
    pub through: u64,
}
