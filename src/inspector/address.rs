//! The address of every view, for reading a request and for writing a link.
//!
//! Names stand in the query, since a browser would rewrite a path that has `..` or an empty name.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::session::SessionKey;

pub(super) trait Address: Serialize + DeserializeOwned {
    const PATH: &str;

    fn link(&self) -> String {
        join(Self::PATH, [encode(self)])
    }

    /// For a view of one session.
    fn link_in(&self, SessionKey { app, user, id }: &SessionKey) -> String {
        join(Self::PATH, [encode([("app", app), ("user", user), ("id", id)]), encode(self)])
    }
}

/// Declares the parameters of the view at a path.
macro_rules! addresses {
    ($($path:literal => $(#[$about:meta])* $name:ident { $($fields:tt)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
        pub(super) struct $name { $($fields)* }

        impl Address for $name {
            const PATH: &str = $path;
        }
    )*};
}

addresses! {
    "/" => Sessions {
        pub q: Option<String>,
        pub app: Option<String>,
        pub user: Option<String>,
        /// `NAME=VALUE`.
        pub label: Option<String>,
        pub skip: Option<usize>,
    }
    "/unfinished" => Unfinished { pub app: Option<String>, pub user: Option<String>, pub skip: Option<usize> }
    "/search" => Search {
        pub q: Option<String>,
        pub app: Option<String>,
        pub user: Option<String>,
        /// With it, only that session is searched.
        pub id: Option<String>,
        pub label: Option<String>,
        /// In milliseconds since 1970.
        pub since: Option<i64>,
        pub until: Option<i64>,
        pub from: Option<u64>,
        pub to: Option<u64>,
        pub skip: Option<usize>,
    }
    "/session" => Timeline {
        /// The first position to show, the last, or both. Without either, the events around `at`.
        pub from: Option<u64>,
        pub to: Option<u64>,
        /// The event that is looked at. Without one, the session as it is now.
        pub at: Option<u64>,
        pub view: Option<View>,
        /// Whether to read however many events that takes.
        pub anyway: Option<bool>,
        /// For [`View::Text`]: its first character, the words to mark, and whether the text is that
        /// of the summary which ends at `at`.
        pub offset: Option<usize>,
        pub q: Option<String>,
        pub summary: Option<bool>,
    }
    "/session/chart" => Chart { pub from: u64, pub to: u64 }
    "/session/changes" => Changes { pub seen: String, pub state: Option<bool> }
    "/session/event" => RawEvent { pub seq: u64 }
    "/session/file" => File { pub seq: u64, pub part: usize }
    "/session/invocation" => Invocation {
        pub invocation: String,
        pub skip: Option<usize>,
        pub anyway: Option<bool>,
    }
}

/// What is shown beside the timeline.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum View {
    #[default]
    Prompt,
    Text,
    State,
    Json,
    Commands,
}

impl Timeline {
    pub fn at(seq: Seq) -> Self {
        Self { at: Some(seq.0), ..Self::default() }
    }

    /// Another event, with the same events around it and the same view beside them.
    pub fn moved_to(&self, seq: Seq) -> Self {
        Self { from: self.from, to: self.to, view: self.view, ..Self::at(seq) }
    }

    pub fn viewing(&self, view: View) -> Self {
        Self { view: (view != View::default()).then_some(view), ..self.clone() }
    }
}

impl Search {
    /// A form sends an empty app or user as none, and either may be a session's.
    pub fn session(&self) -> Option<SessionKey> {
        let name = |name: &Option<String>| name.clone().unwrap_or_default();
        Some(SessionKey { id: self.id.clone()?, app: name(&self.app), user: name(&self.user) })
    }

    /// The same search, at any time and any position.
    pub fn widened(&self) -> Self {
        let is_part = self.since.or(self.until).is_some() || self.from.or(self.to).is_some();
        let skip = self.skip.filter(|_| !is_part);
        Self { since: None, until: None, from: None, to: None, skip, ..self.clone() }
    }
}

impl Invocation {
    pub fn named(id: &str) -> Self {
        Self { invocation: id.to_owned(), ..Self::default() }
    }
}

/// A form sends its empty fields too, and those count as absent.
pub(super) fn parse<T: DeserializeOwned>(query: &str) -> Result<T> {
    let has_value = |pair: &&str| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty());
    let given = Vec::from_iter(query.split('&').filter(has_value));
    serde_urlencoded::from_str(&given.join("&")).map_err(mistyped)
}

pub(super) fn session(query: &str) -> Result<SessionKey> {
    #[derive(Deserialize)]
    struct Name {
        app: String,
        user: String,
        id: String,
    }
    let Name { app, user, id } = serde_urlencoded::from_str(query).map_err(mistyped)?;
    Ok(SessionKey { app, user, id })
}

fn mistyped(error: serde_urlencoded::de::Error) -> Error {
    Error::invalid(format!("this address cannot be read: {error}"))
}

fn encode(fields: impl Serialize) -> String {
    serde_urlencoded::to_string(fields).expect("an address has only plain fields")
}

fn join(path: &str, queries: impl IntoIterator<Item = String>) -> String {
    let query = Vec::from_iter(queries.into_iter().filter(|query| !query.is_empty())).join("&");
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}
