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
    "/unfinished" => Unfinished { pub after: Option<String> }
    "/session" => Timeline {
        /// The first position to show, or the last. Without either, the events around `at`.
        pub from: Option<u64>,
        pub to: Option<u64>,
        /// The event that is looked at. Without one, the session as it is now.
        pub at: Option<u64>,
        pub view: Option<View>,
        /// Whether to read however many events that takes.
        pub anyway: Option<bool>,
    }
    "/session/chart" => Chart { pub from: u64, pub to: u64 }
    "/session/changes" => Changes { pub seen: String }
    "/session/event" => RawEvent { pub seq: u64 }
    "/session/file" => File { pub seq: u64, pub part: usize }
    "/session/search" => Search { pub q: Option<String> }
    "/session/invocation" => Invocation {
        pub invocation: String,
        pub after: Option<String>,
        pub anyway: Option<bool>,
    }
}

/// What is shown beside the timeline.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum View {
    #[default]
    Prompt,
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
        Self { at: Some(seq.0), anyway: None, ..*self }
    }

    pub fn viewing(&self, view: View) -> Self {
        Self { view: (view != View::default()).then_some(view), ..*self }
    }
}

impl Invocation {
    pub fn named(id: &str) -> Self {
        Self { invocation: id.to_owned(), ..Self::default() }
    }
}

/// A form sends its empty fields too, and those count as absent.
pub(super) fn parse<T: DeserializeOwned>(query: &str) -> Result<T> {
    let given = Vec::from_iter(query.split('&').filter(|pair| !pair.ends_with('=')));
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
