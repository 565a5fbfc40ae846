//! Which sessions a search looks into.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::format::key::{KeyRange, Partition, Space};
use crate::format::naming::Naming;
use crate::format::record::Head;
use crate::ledger::Ledger;
use crate::rules::log::selection::Selection;
use crate::rules::path::{Path, Places};
use crate::rules::session::target::Target;
use crate::types::error::Result;
use crate::types::event::Seq;
use crate::types::policy::Policy;
use crate::types::session::SessionKey;

/// Adapters put the sessions of different people under this user, unless they are given another.
const SHARED_USERS: [&str; 2] = ["default", ""];

/// An adapter labels a session so if it has a message that a filter has kept from its agent.
const FILTERED_LABEL: &str = "longlog.filtered";

pub(crate) enum Scope {
    /// With the path that its agent is on, if the agent says.
    Session(Target, Option<Path>),
    /// A session, and those of its user's others that its agents may look into.
    Around(Target, Option<Path>, Others),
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
    pub fn reach(
        &self,
        id: &str,
        policy: &Policy,
        labels: &BTreeMap<String, String>,
    ) -> Option<Seq> {
        let through = if self.is_limited { *self.through.get(id)? } else { Seq(u64::MAX) };
        (policy.recall && !labels.contains_key(FILTERED_LABEL)).then_some(through)
    }
}

impl Scope {
    /// The session that must exist.
    pub fn own(&self) -> Option<&Target> {
        match self {
            Self::Session(own, _) | Self::Around(own, ..) => Some(own),
            _ => None,
        }
    }

    pub fn searched(&self, partition: Partition, head: Head) -> Option<Searched> {
        let path = match self {
            Self::Session(own, Some(path)) | Self::Around(own, Some(path), _)
                if head.is_named(&own.key) =>
            {
                OnceCell::from(Some(Places::of(path)))
            }
            _ => OnceCell::new(),
        };
        self.reach(&head).map(|through| Searched { partition, head, through, path })
    }

    /// Where the heads of its sessions lie, among others.
    pub fn heads(&self, naming: Naming) -> KeyRange {
        match self {
            Self::Session(own, _) => own.head_key(naming).range(),
            Self::Around(Target { key: SessionKey { app, user, .. }, .. }, ..)
            | Self::User { app, user, .. } => naming.user(app, user).user_range(Space::Head),
            Self::Apps(_) => Space::Head.range(),
        }
    }

    /// The last position that is searched of a session, if any is.
    fn reach(&self, head: &Head) -> Option<u64> {
        let is_of = |app: &str, user: &str| head.app == app && head.user == user;
        let of_other = |others: &Others| {
            let policy = head.policy_with(Default::default());
            others.reach(&head.id, &policy, &head.labels).map(|seq| seq.0.min(head.last_seq))
        };
        let is_whole = match self {
            Self::Around(own, _, others)
                if is_of(&own.key.app, &own.key.user) && head.id != own.key.id =>
            {
                return of_other(others);
            }
            Self::User { app, user, others: Some(others) } if is_of(app, user) => {
                return of_other(others);
            }
            Self::Session(own, _) | Self::Around(own, ..) => head.is_named(&own.key),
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
    path: OnceCell<Option<Places>>,
}

impl Searched {
    /// The path that a search keeps to. An agent is shown nothing beside it, and a person all.
    pub fn path(&self, ledger: &Ledger, only: &Selection) -> Result<Option<&Places>> {
        if self.path.get().is_none() && only.viewer.is_some() {
            self.path.set(Places::stored(ledger)?).ok();
        }
        Ok(self.path.get().and_then(Option::as_ref))
    }
}
