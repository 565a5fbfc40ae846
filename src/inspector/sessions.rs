//! The list of sessions, with its filters and its search.

use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use maud::{Markup, html};

use super::address::{Address, Search, Sessions, Timeline};
use super::html::layout::{self, Frame};
use super::html::text;
use super::paging::{self, Page};
use super::visit::Visit;
use super::{filters, reply, search};
use crate::rules::session::listing::SessionQuery;
use crate::types::error::Result;
use crate::types::limits::PAGE_MAX_ENTRIES;
use crate::types::session::SessionInfo;

pub(super) fn page(visit: &Visit, address: Sessions) -> Result<Response> {
    let Sessions { q, app, user, label, skip } = address.clone();
    let words = q.as_deref().map(str::to_lowercase);
    // A search of the names may go through every session, so it ends with its visitor.
    let found = (newest_first(visit, &address)?.take_while(|_| visit.is_wanted()))
        .filter_ok(|info| words.as_ref().is_none_or(|words| is_named(info, words)));
    let page = Page::of(found, skip)?;
    let search = Search { q, app, user, label, ..Search::default() };
    let hits =
        (words.is_some() && page.skip == 0).then(|| search::results(visit, &search)).transpose()?;
    let body = html! {
        main #main .page {
            h1 { "Sessions" }
            (filters::form(Sessions::PATH, html! {
                (filters::words(&address.q, "A session's name, or words that were said"))
                (filters::owner(visit, &address.app, &address.user)?)
                (filters::label(&address.label))
            }))
            @if !page.entries.is_empty() {
                (table(&page.entries, &address))
            } @else if hits.is_none() && page.is_of_nothing() {
                (nothing(visit, &address))
            }
            (page.pager(["Newer", "Older"], |skip| Sessions { skip, ..address.clone() }.link()))
            @if let Some(hits) = hits { h2 { "In events" } (hits) }
        }
    };
    let frame = Frame::new(Some(visit), "Sessions").section(Sessions::PATH);
    Ok(reply::html(StatusCode::OK, frame.around(body)))
}

/// The store lists each app by itself, so their listings are merged.
fn newest_first(
    visit: &Visit,
    address: &Sessions,
) -> Result<impl Iterator<Item = Result<SessionInfo>>> {
    let apps =
        address.app.clone().map_or_else(|| visit.apps(usize::MAX), |app| Ok([app].into()))?;
    let share = paging::reach(address.skip).div_ceil(apps.len().max(1)).clamp(4, PAGE_MAX_ENTRIES);
    let mut query =
        SessionQuery { user: address.user.clone(), ..SessionQuery::default() }.page_size(share);
    if let Some((name, value)) = filters::parse_label(&address.label)? {
        query = query.label(name, value);
    }
    let listings: Vec<_> =
        apps.iter().map(|app| visit.sessions(app, query.clone())).try_collect()?;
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

fn table(sessions: &[SessionInfo], address: &Sessions) -> Markup {
    html! {
        table.card.list {
            thead {
                tr {
                    th { "Session" } th { "App" } th { "User" } th.number { "Events" }
                    th.number { "Written" }
                }
            }
            tbody { @for info in sessions { (row(info, address)) } }
        }
    }
}

/// Its links narrow the list, and keep the filters that it has.
fn row(info: &SessionInfo, address: &Sessions) -> Markup {
    let list = Sessions { skip: None, ..address.clone() };
    let of_app = Sessions { app: Some(info.key.app.clone()), ..list.clone() };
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
                (labels(info, &list))
            }
            td { a href=(of_app.link()) { (info.key.app) } }
            td { a href=(of_user.link()) { (info.key.user) } }
            td.number data-unit="events" { (text::number(info.last_seq.0)) }
            td.number { (text::age(info.updated_at)) }
        }
    }
}

/// Each leads to the sessions of a list that have it.
pub(super) fn labels(info: &SessionInfo, list: &Sessions) -> Markup {
    html! {
        @for (name, value) in &info.labels {
            @let label = format!("{name}={value}");
            a.tag href=(Sessions { label: Some(label.clone()), ..list.clone() }.link()) {
                (label)
            }
        }
    }
}

fn nothing(visit: &Visit, address: &Sessions) -> Markup {
    if *address != Sessions::default() {
        let advice =
            html! { p { "An app, a user and a label must match exactly. Try with fewer." } };
        return layout::blank("No session matches", advice);
    }
    let advice = html! {
        p { "Point an agent at this store, and then reload." }
        @if let Some(location) = &visit.location { p { code { (location) } } }
    };
    layout::blank("No sessions yet", advice)
}
