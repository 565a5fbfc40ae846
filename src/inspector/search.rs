//! Finding events by their words or their meaning, in one session or in all that a visitor may see.

use std::collections::HashMap;
use std::time::SystemTime;

use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, html};

use super::address::{self, Address, Timeline, View};
use super::html::layout::{self, Frame};
use super::html::text;
use super::paging::{self, Page};
use super::visit::Visit;
use super::{filters, reply};
use crate::render::speaker;
use crate::rules::recall::hit::Hit;
use crate::rules::recall::request::Search;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::limits::PAGE_MAX_ENTRIES as HITS_MAX;
use crate::types::session::SessionKey;

pub(super) fn page(visit: &Visit, address: address::Search) -> Result<Response> {
    let address::Search { q, app, user, label, .. } = &address;
    let hits = q.as_ref().map(|_| results(visit, &address)).transpose()?;
    let body = html! {
        main #main .page {
            @if let Some(key) = &address.session() {
                (layout::crumbs(key))
                h1 { "Search" }
                (form(key, q.as_deref()))
            } @else {
                h1 { "Search" }
                (filters::form(address::Search::PATH, html! {
                    (filters::words(q, "Words that were said"))
                    (filters::owner(visit, app, user)?)
                    (filters::label(label))
                }))
            }
            @match hits {
                Some(hits) => (hits),
                None => p.note { "Give some words, an identifier, or a phrase in quotes." },
            }
        }
    };
    Ok(reply::html(StatusCode::OK, Frame::new(Some(visit), "Search").around(body)))
}

pub(super) fn form(key: &SessionKey, words: Option<&str>) -> Markup {
    html! {
        form.filters role="search" action=(address::Search::PATH) autocomplete="off" {
            input type="hidden" name="app" value=(key.app);
            input type="hidden" name="user" value=(key.user);
            input type="hidden" name="id" value=(key.id);
            input.wide type="search" name="q" value=[words] data-key="/"
                placeholder="Search this session" aria-label="Search this session";
        }
    }
}

/// One page of hits, and the ways to all the others.
pub(super) fn results(visit: &Visit, address: &address::Search) -> Result<Markup> {
    // A label only filters the hits, so it needs all that there are.
    let reach = address.label.as_ref().map_or(paging::reach(address.skip), |_| HITS_MAX);
    let search = search(address)?.limit(reach.min(HITS_MAX));
    let hits = match address.session() {
        Some(key) => visit.session(&key)?.search(&search)?,
        None => visit.search(address.app.as_deref(), address.user.as_deref(), &search)?,
    };
    let halves = (hits.len() == HITS_MAX).then(|| halves(address, &hits));
    let page = Page::of(labelled(visit, address, hits)?.into_iter().map(Ok), address.skip)?;
    Ok(html! {
        @if *address != address.widened() {
            p.note { "This is a part of the hits. " a href=(address.widened().link()) { "Search all" } }
        }
        @if page.is_of_nothing() {
            (layout::blank("No event matches", html! {
                p { "Try other words, or fewer quotes. Thoughts and state are not searched." }
            }))
        } @else if !page.entries.is_empty() {
            ol.card.hits { @for hit in &page.entries { li { (entry(hit, &search.query)) } } }
        }
        @if let Some([earlier, later]) = halves.filter(|_| !page.has_more) {
            p.note {
                "A search ends after its best " (text::number(HITS_MAX as u64))
                " hits. For the rest, search only " a href=(earlier.link()) { "the earlier events" }
                " or " a href=(later.link()) { "the later ones" } "."
            }
        }
        (page.pager(["Better", "More"], |skip| address::Search { skip, ..address.clone() }.link()))
    })
}

fn search(address: &address::Search) -> Result<Search> {
    let time = |milliseconds: Option<i64>| {
        let time = milliseconds.map(|it| SystemTime::try_from(Timestamp::from_millisecond(it)?));
        time.transpose().map_err(Error::invalid)
    };
    let mut search = Search::new(address.q.as_deref().unwrap_or_default());
    (search.from, search.to) = (address.from.map(Seq), address.to.map(Seq));
    (search.only.since, search.only.until) = (time(address.since)?, time(address.until)?);
    Ok(search)
}

/// Two searches that have all the hits of one between them, and each fewer. They part at a time, or
/// at a position if the hits were stored at once.
fn halves(address: &address::Search, hits: &[Hit]) -> [address::Search; 2] {
    fn middle<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
        let mut values = Vec::from_iter(values.sorted().dedup());
        (values.len() > 1).then(|| values.swap_remove(values.len() / 2))
    }
    let times =
        hits.iter().filter_map(|hit| Some(text::time(hit.event.timestamp?)?.as_millisecond()));
    let whole = address::Search { skip: None, ..address.clone() };
    let (mut earlier, mut later) = (whole.clone(), whole);
    if let Some(time) = middle(times) {
        (earlier.until, later.since) = (Some(time), Some(time));
    } else if let Some(Seq(seq)) = middle(hits.iter().map(|hit| hit.seq)) {
        (earlier.to, later.from) = (Some(seq - 1), Some(seq));
    }
    [earlier, later]
}

fn labelled(visit: &Visit, address: &address::Search, mut hits: Vec<Hit>) -> Result<Vec<Hit>> {
    let Some((name, value)) = filters::parse_label(&address.label)? else { return Ok(hits) };
    let mut has_label = HashMap::new();
    for key in hits.iter().map(Hit::key).unique() {
        let labels = match visit.session(&key).and_then(|session| session.info()) {
            Err(Error::SessionNotFound { .. }) => Default::default(),
            info => info?.labels,
        };
        has_label.insert(key, labels.get(name).is_some_and(|it| it == value));
    }
    hits.retain(|hit| has_label[&hit.key()]);
    Ok(hits)
}

fn entry(hit: &Hit, query: &str) -> Markup {
    let address = Timeline {
        view: Some(View::Text),
        offset: (hit.offset > 0).then_some(hit.offset),
        summary: hit.summary_from.map(|_| true),
        q: Some(query.to_owned()),
        ..Timeline::at(hit.seq)
    };
    html! {
        a data-stop href=(address.link_in(&hit.key())) {
            span.meta {
                b { (speaker(&hit.event)) }
                span { (hit.key()) }
                span { (text::span(hit.summary_from.unwrap_or(hit.seq), hit.seq)) }
                (text::timestamp(hit.event.timestamp))
                @if hit.by_meaning { span.tag { "by meaning" } }
            }
            span.prose { (text::marked(&hit.snippet, query)) }
        }
    }
}
