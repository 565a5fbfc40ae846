//! The invocations that have not ended, across the store, and what each waits for.

use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use maud::{Markup, html};

use super::address::{Address, Invocation, Timeline, Unfinished};
use super::html::layout::{self, Frame};
use super::html::text;
use super::paging::{self, Page};
use super::visit::Visit;
use super::{filters, invocation, reply};
use crate::rules::invocation::listing::{InvocationInfo, InvocationQuery};
use crate::rules::invocation::replay::PendingCall;
use crate::types::error::Result;
use crate::types::limits::PAGE_MAX_ENTRIES;

pub(super) fn page(visit: &Visit, address: Unfinished) -> Result<Response> {
    let Unfinished { app, user, skip } = address.clone();
    let query =
        InvocationQuery { app, user, page_size: PAGE_MAX_ENTRIES, ..InvocationQuery::unfinished() };
    // The store has them in no order, so all are read to find the newest.
    let newest = visit.invocations(query)?.process_results(|all| {
        all.k_largest_by(paging::reach(skip), |a, b| {
            (a.updated_at, a.incarnation.0, &a.id).cmp(&(b.updated_at, b.incarnation.0, &b.id))
        })
    })?;
    let page = Page::of(newest.map(Ok), skip)?;
    let body = html! {
        main #main .page {
            h1 { "Unfinished invocations" }
            (filters::form(Unfinished::PATH, filters::owner(visit, &address.app, &address.user)?))
            @if !page.entries.is_empty() {
                table.card.list {
                    thead {
                        tr {
                            th { "Invocation" } th { "Session" } th { "Waits for" }
                            th.number { "Last active" }
                        }
                    }
                    tbody {
                        @for info in &page.entries { (row(info, pending_calls(visit, info).as_deref())) }
                    }
                }
            } @else if page.is_of_nothing() {
                (layout::blank(if address == Unfinished::default() { "Nothing is unfinished" } else { "Nothing of theirs is unfinished" }, html! {
                    p {
                        "An invocation is listed here while it runs, is paused, or has lost its "
                        "owner."
                    }
                    a.button href="/" { "All sessions" }
                }))
            }
            (page.pager(["Newer", "Older"], |skip| Unfinished { skip, ..address.clone() }.link()))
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
