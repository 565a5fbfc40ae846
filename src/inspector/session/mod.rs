//! A session's page: what happened, beside what the model was shown.

pub(super) mod changes;
pub(super) mod chart;
mod content;
pub(super) mod download;
mod exchange;
mod moment;
mod stretch;
mod timeline;

use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};

use self::changes::Standing;
use self::stretch::{Bound, Stretch};
use super::address::{Address, Chart, Invocation, Sessions, Timeline, View};
use super::html::layout::{self, Frame};
use super::html::text;
use super::visit::Visit;
use super::{reply, search, sessions};
use crate::api::session::Session;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;

const PAGE_EVENTS: u64 = 100;
/// A live page keeps its first event while someone reads it, and grows up to this.
const GROWN_EVENTS: u64 = 500;
/// Of one event's pieces or state keys.
const SHOWN_MAX: usize = 50;

pub(super) fn page(visit: &Visit, session: &Session, mut address: Timeline) -> Result<Response> {
    // Read first, so that whatever the rest of the page misses counts as a change.
    let shows_shared = address.at.is_none() && address.view == Some(View::State);
    let standing = Standing::read(visit, session, shows_shared)?;
    let (info, key, version) = (&standing.info, session.key(), standing.version());
    if let Some(at) = address.at.filter(|at| !(1..=info.last_seq.0).contains(at)) {
        let end = info.last_seq;
        return Err(Error::invalid(format!("there is no event {at}: the log ends at {end}")));
    }
    let stretch = settle(session, &mut address, info.last_seq)?;
    let chart = Chart { from: stretch.first.0, to: stretch.last.0 }.link_in(key);

    let body = html! {
        main #main .session .chosen[address.at.is_some()]
            data-changes=(standing.link()) data-incarnation=(info.incarnation.0)
        {
            (heading(&standing))
            div.columns {
                div.happened {
                    @if info.last_seq.0 > 0 {
                        figure #chart data-source=(chart) data-version=(version) {
                            p.note.loading { a href=(chart) { "Drawing the context's size…" } }
                        }
                    }
                    (timeline::render(session, info, &stretch, &address)?)
                }
                (moment::render(visit, session, info, &stretch, &address)?)
            }
        }
    };
    let title = info.title.as_ref().unwrap_or(&key.id);
    Ok(reply::html(StatusCode::OK, Frame::new(Some(visit), title).around(body)))
}

/// The events to show. The address is made to say which they are, so that its links keep them.
fn settle(session: &Session, address: &mut Timeline, last_seq: Seq) -> Result<Stretch> {
    let read = |address: &Timeline| {
        let bound = match (address.from, address.to) {
            (Some(from), _) => Bound::From(Seq(from.min(last_seq.0).max(1))),
            (None, to) => Bound::To(to.map_or(last_seq, |to| Seq(to.max(1)).min(last_seq))),
        };
        let span = address
            .from
            .zip(address.to)
            .map(|(from, to)| to.saturating_sub(from).saturating_add(1));
        Stretch::read(session, bound, span.map_or(PAGE_EVENTS, |span| span.min(GROWN_EVENTS)))
    };
    let mut stretch = read(address)?;
    let Some(at) = address.at else { return Ok(stretch) };
    // Large events can end a stretch before it reaches the one that is wanted.
    for from in [at.saturating_sub(PAGE_EVENTS / 2).max(1), at] {
        if !(stretch.first..=stretch.last).contains(&Seq(at)) {
            (address.from, address.to) = (Some(from), None);
            stretch = read(address)?;
        }
    }
    Ok(stretch)
}

fn heading(Standing { info, unfinished, .. }: &Standing) -> Markup {
    html! {
        header.heading {
            div {
                (layout::crumbs(&info.key))
                h1 { span { (info.title.as_ref().unwrap_or(&info.key.id)) } (layout::liveness()) }
                p.meta {
                    span { (text::count(info.last_seq.0, "event")) }
                    @if info.covered_seq.0 > 0 {
                        span { (text::number(info.covered_seq.0)) " summarized" }
                    }
                    @if info.pruned_events > 0 {
                        span { (text::number(info.pruned_events)) " pruned" }
                    }
                    @if info.keep_history { span { "history kept" } }
                    span { "written " (text::age(info.updated_at)) }
                    (sessions::labels(info, &Sessions::default()))
                    @for run in unfinished {
                        @let link = Invocation::named(&run.id).link_in(&info.key);
                        a class={ "tag status " (run.status) } href=(link) {
                            bdi { (run.id) } " is " (run.status)
                        }
                    }
                }
            }
            (search::form(&info.key, None))
        }
    }
}
