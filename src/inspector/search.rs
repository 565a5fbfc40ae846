//! Finding events by their words: in one session, in a user's, or in the newest.

use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};

use super::address::{self, Address, Timeline};
use super::html::layout::{self, Frame};
use super::html::text;
use super::reply;
use super::visit::Visit;
use crate::api::session::Session;
use crate::render::speaker;
use crate::rules::recall::hit::Hit;
use crate::rules::recall::request::Search;
use crate::types::error::{Error, Result};
use crate::types::session::{SessionInfo, SessionKey};

const HITS: usize = 50;
/// No index spans users, so a wider search asks this many sessions, each for a few hits.
const NEWEST_SESSIONS: usize = 20;
const HITS_OF_EACH: usize = 3;

pub(super) fn page(visit: &Visit, session: &Session, address: address::Search) -> Result<Response> {
    let (key, words) = (session.key(), address.q.as_deref());
    let hits = words.map(|words| session.search(&Search::new(words).limit(HITS))).transpose()?;
    let body = html! {
        main #main .page {
            (layout::crumbs(key))
            h1 { "Search" }
            (form(key, words))
            @match hits {
                Some(hits) => (list(hits.into_iter().map(|hit| (key.clone(), hit)).collect())),
                None => p.note { "Give some words, an identifier, or a phrase in quotes." },
            }
        }
    };
    Ok(reply::html(StatusCode::OK, Frame::new(Some(visit), "Search").around(body)))
}

pub(super) fn form(key: &SessionKey, words: Option<&str>) -> Markup {
    html! {
        form.filters role="search" action=(address::Search::PATH) {
            input type="hidden" name="app" value=(key.app);
            input type="hidden" name="user" value=(key.user);
            input type="hidden" name="id" value=(key.id);
            input.wide type="search" name="q" value=[words] data-key="/"
                placeholder="Search this session" aria-label="Search this session";
        }
    }
}

pub(super) fn of_user(visit: &Visit, app: &str, user: &str, words: &str) -> Result<Markup> {
    let hits = visit.search(app, user, &Search::new(words).limit(HITS))?;
    let hits = hits.into_iter().map(|hit| ((app, user, &hit.session).into(), hit));
    Ok(html! { h2 { "In this user's events" } (list(hits.collect())) })
}

pub(super) fn of_newest(
    visit: &Visit,
    mut sessions: impl Iterator<Item = Result<SessionInfo>>,
    words: &str,
) -> Result<Markup> {
    let (search, mut hits) = (Search::new(words).limit(HITS_OF_EACH), Vec::new());
    for info in sessions.by_ref().take(NEWEST_SESSIONS) {
        let key = info?.key;
        match visit.session(&key).and_then(|session| session.search(&search)) {
            Err(Error::SessionNotFound { .. }) => {}
            found => hits.extend(found?.into_iter().map(|hit| (key.clone(), hit))),
        }
    }
    Ok(html! {
        h2 { "In events" }
        @if sessions.next().is_some() {
            p.note {
                "Only the newest " (NEWEST_SESSIONS)
                " sessions were searched. Name an app and a user to search all of theirs."
            }
        }
        (list(hits))
    })
}

fn list(hits: Vec<(SessionKey, Hit)>) -> Markup {
    if hits.is_empty() {
        let advice = html! {
            p { "Try other words, or fewer quotes. Thoughts and state are not searched." }
        };
        return layout::blank("No event matches", advice);
    }
    html! {
        ol.card.hits {
            @for (key, hit) in &hits {
                li { a data-stop href=(Timeline::at(hit.seq).link_in(key)) {
                    span.meta {
                        b { (speaker(&hit.event)) }
                        span { (key) }
                        span { (text::span(hit.summary_from.unwrap_or(hit.seq), hit.seq)) }
                        (text::timestamp(hit.event.timestamp))
                    }
                    span.prose { (hit.snippet) }
                } }
            }
        }
    }
}
