//! The list of sessions, with its filters and its search.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use maud::{Markup, html};

use super::address::{Address, Sessions, Timeline};
use super::html::layout::{self, Frame};
use super::html::{command, text};
use super::visit::Visit;
use super::{reply, search};
use crate::rules::session::listing::SessionQuery;
use crate::types::error::{Error, Result};
use crate::types::session::SessionInfo;

const PAGE_SESSIONS: usize = 50;
/// How far down the listings a page goes, to skip or to compare names.
const SCANNED_MAX: usize = 10_000;
/// Each has a listing of its own to read.
const APPS_MAX: usize = 100;

pub(super) fn page(visit: &Visit, address: Sessions) -> Result<Response> {
    let apps = visit.apps(APPS_MAX)?;
    let (skip, words) = (address.skip.unwrap_or(0), address.q.as_deref().map(str::to_lowercase));
    let mut scanned = 0;
    let mut found: Vec<_> = newest_first(visit, &address, &apps)?
        .take(SCANNED_MAX)
        .inspect(|_| scanned += 1)
        .filter_ok(|info| words.as_ref().is_none_or(|words| is_named(info, words)))
        .process_results(|found| found.skip(skip).take(PAGE_SESSIONS + 1).collect())?;
    let has_older = found.len() > PAGE_SESSIONS;
    found.truncate(PAGE_SESSIONS);

    let events = match (address.q.as_deref().filter(|_| skip == 0), &address) {
        (None, _) => None,
        (Some(words), Sessions { app: Some(app), user: Some(user), label: None, .. }) => {
            Some(search::of_user(visit, app, user, words)?)
        }
        (Some(words), _) => {
            Some(search::of_newest(visit, newest_first(visit, &address, &apps)?, words)?)
        }
    };
    let skipping = |skip| Sessions { skip: (skip > 0).then_some(skip), ..address.clone() }.link();
    let body = html! {
        main #main .page {
            h1 { "Sessions" }
            (filters(&address, &apps))
            @if !found.is_empty() {
                (table(&found))
            } @else if events.is_none() {
                (nothing(&address))
            }
            @if scanned == SCANNED_MAX {
                p.note {
                    "This list ends after the newest " (text::number(SCANNED_MAX as u64))
                    " sessions. Name a user or a label to find older ones."
                }
            }
            @if apps.len() == APPS_MAX && address.app.is_none() {
                p.note {
                    "Only " (APPS_MAX) " apps are listed together. Name one to see any other."
                }
            }
            (layout::pager(
                (skip > 0).then(|| (skipping(skip.saturating_sub(PAGE_SESSIONS)), "Newer")),
                has_older.then(|| (skipping(skip + PAGE_SESSIONS), "Older")),
            ))
            @if let Some(events) = events { (events) }
        }
    };
    let frame = Frame::new(Some(visit), "Sessions").section(Sessions::PATH);
    Ok(reply::html(StatusCode::OK, frame.around(body)))
}

/// The store lists each app by itself, so their listings are merged.
fn newest_first(
    visit: &Visit,
    address: &Sessions,
    apps: &BTreeSet<String>,
) -> Result<impl Iterator<Item = Result<SessionInfo>>> {
    let mut query = SessionQuery { user: address.user.clone(), ..SessionQuery::default() };
    if let Some(label) = &address.label {
        let wrong = || Error::invalid(format!("write the label {label:?} as NAME=VALUE"));
        let (name, value) = label.split_once('=').ok_or_else(wrong)?;
        query = query.label(name, value);
    }
    let apps = address.app.as_ref().map_or_else(|| Vec::from_iter(apps), |app| vec![app]);
    let listings: Vec<_> =
        apps.into_iter().map(|app| visit.sessions(app, query.clone())).try_collect()?;
    Ok(listings.into_iter().kmerge_by(|a: &Result<SessionInfo>, b: &Result<SessionInfo>| {
        match (a, b) {
            (Ok(a), Ok(b)) => a.updated_at > b.updated_at,
            _ => a.is_err(),
        }
    }))
}

fn is_named(info: &SessionInfo, lowercase: &str) -> bool {
    let mut names = [&info.key.id, &info.key.user].into_iter().chain(&info.title);
    names.any(|name| name.to_lowercase().contains(lowercase))
}

fn filters(address: &Sessions, apps: &BTreeSet<String>) -> Markup {
    html! {
        form.filters role="search" action=(Sessions::PATH) {
            label.wide {
                "Search"
                input type="search" name="q" value=[&address.q] data-key="/"
                    placeholder="A session's name, or words that were said";
            }
            label { "App" input name="app" value=[&address.app] list="apps" placeholder="Any"; }
            datalist #apps { @for app in apps { option value=(app) {} } }
            label { "User" input name="user" value=[&address.user] placeholder="Any"; }
            label {
                "Label"
                input name="label" value=[&address.label] placeholder="name=value" pattern=".*=.*"
                    title="name=value";
            }
            button.primary { "Find" }
            @if *address != Sessions::default() { a.button href=(Sessions::PATH) { "Clear" } }
        }
    }
}

fn table(sessions: &[SessionInfo]) -> Markup {
    html! {
        table.card.list {
            thead {
                tr {
                    th { "Session" } th { "App" } th { "User" } th.number { "Events" }
                    th.number { "Written" }
                }
            }
            tbody { @for info in sessions { (row(info)) } }
        }
    }
}

fn row(info: &SessionInfo) -> Markup {
    let of_app = Sessions { app: Some(info.key.app.clone()), ..Sessions::default() };
    let of_user = Sessions { user: Some(info.key.user.clone()), ..of_app.clone() };
    html! {
        tr {
            td.lead {
                a.name data-stop href=(Timeline::default().link_in(&info.key)) {
                    (info.title.as_ref().unwrap_or(&info.key.id))
                }
                @if info.title.is_some() { span.id { (info.key.id) } }
                @if info.unfinished_invocations > 0 {
                    span.tag.paused { (text::number(info.unfinished_invocations)) " unfinished" }
                }
                (labels(info))
            }
            td { a href=(of_app.link()) { (info.key.app) } }
            td { a href=(of_user.link()) { (info.key.user) } }
            td.number data-unit="events" { (text::number(info.last_seq.0)) }
            td.number { (text::age(info.updated_at)) }
        }
    }
}

/// Each leads to the sessions that have it.
pub(super) fn labels(info: &SessionInfo) -> Markup {
    html! {
        @for (name, value) in &info.labels {
            @let label = format!("{name}={value}");
            a.tag href=(Sessions { label: Some(label.clone()), ..Sessions::default() }.link()) {
                (label)
            }
        }
    }
}

fn nothing(address: &Sessions) -> Markup {
    const FIRST: &str =
        r#"echo '{"author": "user", "content": "Hello"}' | longlog append shop ada chat-1"#;
    if *address != Sessions::default() {
        let advice =
            html! { p { "An app, a user and a label must match exactly. Try with fewer." } };
        return layout::blank("No session matches", advice);
    }
    let advice = html! {
        p {
            "Point an agent at this store, or set " code { "LONGLOG_STORE" }
            " and write a first event. Then reload."
        }
        (command::copyable(FIRST))
    };
    layout::blank("No sessions yet", advice)
}
