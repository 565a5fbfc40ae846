//! The invocations that have not ended, across the store, and what each waits for.

use std::cmp::Reverse;

use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};

use super::address::{Address, Invocation, Timeline, Unfinished};
use super::html::layout::{self, Frame};
use super::html::text;
use super::visit::Visit;
use super::{invocation, reply};
use crate::rules::invocation::listing::{InvocationInfo, InvocationQuery};
use crate::rules::invocation::replay::PendingCall;
use crate::types::error::Result;

const PAGE_INVOCATIONS: usize = 50;
/// A page of the store's may hold only other apps' invocations.
const TRIES_MAX: usize = 100;

pub(super) fn page(visit: &Visit, address: Unfinished) -> Result<Response> {
    let after = address.after.as_deref().map(str::parse).transpose()?;
    let mut query =
        InvocationQuery { after, page_size: PAGE_INVOCATIONS, ..InvocationQuery::unfinished() };
    let mut found = Vec::new();
    for _ in 0..TRIES_MAX {
        let page = visit.invocations(&query)?;
        found.extend(page.invocations);
        query.after = page.next;
        if query.after.is_none() || found.len() >= PAGE_INVOCATIONS {
            break;
        }
    }
    found.sort_by_key(|info| Reverse(info.updated_at));

    let next = query.after.map(|next| Unfinished { after: Some(next.to_string()) }.link());
    let body = html! {
        main #main .page {
            h1 { "Unfinished invocations" }
            @if !found.is_empty() {
                table.card.list {
                    thead {
                        tr {
                            th { "Invocation" } th { "Session" } th { "Waits for" }
                            th.number { "Last active" }
                        }
                    }
                    tbody {
                        @for info in &found { (row(info, pending_calls(visit, info).as_deref())) }
                    }
                }
            } @else if next.is_none() {
                (layout::blank("Nothing is unfinished", html! {
                    p {
                        "An invocation is listed here while it runs, is paused, or has lost its "
                        "owner."
                    }
                    a.button href="/" { "All sessions" }
                }))
            }
            (layout::pager(
                address.after.is_some().then(|| (Unfinished::default().link(), "First page")),
                next.map(|link| (link, "More")),
            ))
        }
    };
    let frame = Frame::new(Some(visit), "Unfinished invocations").section(Unfinished::PATH);
    Ok(reply::html(StatusCode::OK, frame.around(body)))
}

/// `None` where they cannot be told cheaply. The invocation's own page says why.
fn pending_calls(visit: &Visit, info: &InvocationInfo) -> Option<Vec<PendingCall>> {
    let session = visit.session(&info.session).ok()?;
    session.checkpoints(&info.id, None, 1).ok().filter(invocation::is_short)?;
    Some(session.replay(&info.id).ok()?.pending_calls)
}

fn row(info: &InvocationInfo, pending: Option<&[PendingCall]>) -> Markup {
    html! {
        tr {
            td.lead {
                a.name data-stop href=(Invocation::named(&info.id).link_in(&info.session)) {
                    (info.id)
                }
                (layout::status(info.status))
            }
            td { a href=(Timeline::default().link_in(&info.session)) { (info.session) } }
            td.waits { (invocation::waits_for(info, pending)) }
            td.number { (text::age(info.updated_at)) }
        }
    }
}
