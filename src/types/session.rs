//! What names and describes a session.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use super::error::Result;
use super::event::Seq;
use super::limits;
use super::policy::Overrides;
use super::state::StateDelta;

/// A session's name. Each part may hold any text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionKey {
    /// The application, whose sessions share the `app:` state.
    pub app: String,
    /// The user, whose sessions in one app share the `user:` state.
    pub user: String,
    /// Unique within the app and user.
    pub id: String,
}

impl SessionKey {
    pub(crate) fn check(&self) -> Result<()> {
        limits::check_name("the app's name", &self.app)?;
        limits::check_name("the user's name", &self.user)?;
        limits::check_name("the session's id", &self.id)
    }
}

impl<A: Into<String>, U: Into<String>, I: Into<String>> From<(A, U, I)> for SessionKey {
    fn from((app, user, id): (A, U, I)) -> Self {
        Self { app: app.into(), user: user.into(), id: id.into() }
    }
}

impl From<&SessionKey> for SessionKey {
    fn from(key: &SessionKey) -> Self {
        key.clone()
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.app, self.user, self.id)
    }
}

/// Tells a session from an earlier or later one of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Incarnation(pub u64);

/// How a session starts.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NewSession {
    /// The initial state, in any scope.
    pub state: StateDelta,
    /// Whether covered events stay on disk. Unset, the store's options decide.
    pub keep_history: Option<bool>,
    /// Never prunes it, for a log whose events refer to each other. It is summarized only along the
    /// messages that [`Session::along`](crate::Session::along) names, and its writer removes events
    /// with [`Session::replace`](crate::Session::replace).
    pub verbatim: bool,
    /// Its title, labels and time to live.
    pub details: Edit,
    /// The store fills this in from its options.
    pub(crate) policy: Option<Overrides>,
}

impl NewSession {
    /// Sets the initial state.
    pub fn state(mut self, state: StateDelta) -> Self {
        self.state = state;
        self
    }

    /// Keeps covered events on disk, or not, whatever the store's options say.
    pub fn keep_history(mut self, keep: bool) -> Self {
        self.keep_history = Some(keep);
        self
    }

    /// Sets the title, labels and time to live.
    pub fn details(mut self, details: Edit) -> Self {
        self.details = details;
        self
    }
}

/// A change to a session's title, labels, time to live or history. What it does not name stays.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edit {
    /// The new title; `Some(None)` removes it.
    pub title: Option<Option<String>>,
    /// Labels to set; `None` removes one.
    pub labels: BTreeMap<String, Option<String>>,
    /// The new time to live; `Some(None)` removes it.
    pub ttl: Option<Option<Duration>>,
    /// Whether to keep history from now on. Only [`Session::prune`](crate::Session::prune) ends that.
    pub keep_history: bool,
}

impl Edit {
    /// Sets the title.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = Some(Some(title.into()));
        self
    }

    /// Sets a label.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), Some(value.into()));
        self
    }

    /// Removes a label.
    pub fn unlabel(mut self, name: impl Into<String>) -> Self {
        self.labels.insert(name.into(), None);
        self
    }

    /// Keeps every event that is still there, and all later ones.
    pub fn keep_history(mut self) -> Self {
        self.keep_history = true;
        self
    }

    /// Sets or removes the time to live, which counts from the session's last write.
    pub fn ttl(mut self, ttl: impl Into<Option<Duration>>) -> Self {
        self.ttl = Some(ttl.into());
        self
    }
}

/// A session at one moment, without its events or state.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SessionInfo {
    /// Its name.
    pub key: SessionKey,
    /// Its incarnation.
    pub incarnation: Incarnation,
    /// When it was made, by the store's clock.
    pub created_at: SystemTime,
    /// When it was last appended to or edited, by the store's clock.
    pub updated_at: SystemTime,
    /// The position of its newest event, or 0.
    pub last_seq: Seq,
    /// The timestamp of that event.
    pub last_timestamp: Option<f64>,
    /// The last position under a summary, or 0.
    pub covered_seq: Seq,
    /// The position from which the log has no gaps.
    pub unbroken_from: Seq,
    /// How many events retention has removed.
    pub pruned_events: u64,
    /// The payload bytes of the events that are stored.
    pub payload_bytes: u64,
    /// How many of its invocations have begun and not ended.
    pub unfinished_invocations: u64,
    /// Whether covered events stay on disk.
    pub keep_history: bool,
    /// If it began to keep its history after it was made: the first position of what it keeps whole.
    pub kept_from: Option<Seq>,
    /// Its title.
    pub title: Option<String>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its own time to live.
    pub ttl: Option<Duration>,
    /// Set if it came from an import.
    pub imported: Option<Imported>,
    /// How many redactions have changed it. A cache of its events holds only while this stays.
    pub redactions: u64,
    /// Whether it is [verbatim](NewSession::verbatim), and so never pruned.
    pub verbatim: bool,
    /// A session from format 1 or 2 has none until its next write.
    pub(crate) policy: Option<Overrides>,
    /// The budgets that refusals have taught it, by the model's name.
    pub(crate) budgets: BTreeMap<String, u64>,
}

impl SessionInfo {
    /// The first position that a rewind or a fork can go back to.
    pub(crate) fn reach(&self) -> Seq {
        if self.keep_history {
            self.kept_from.unwrap_or(Seq(1))
        } else {
            Seq(self.covered_seq.0 + 1)
        }
    }
}

/// Where an imported session came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Imported {
    /// What the importer gave as [`Publication::source`](crate::Publication::source).
    pub source: String,
    /// Whether anything has been written to the session since.
    pub changed: bool,
}
