//! The context's size over a run of the log, with the compactions that cut it down.
//!
//! It is a page of its own, which the script sets into the session's, so no event waits for it.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use maud::{Markup, html};

use super::stretch::{Bound, Stretch, backlog};
use crate::api::session::Session;
use crate::inspector::address::{Address, Chart, Timeline};
use crate::inspector::html::layout::{self, Frame};
use crate::inspector::html::text;
use crate::inspector::visit::Visit;
use crate::inspector::{READ_MAX_EVENTS, reply};
use crate::rules::compaction::history::LoggedSummary;
use crate::rules::request::rebuild::Header;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::session::{SessionInfo, SessionKey};

const CHART_EVENTS: u64 = 400;
const SUMMARIES_MAX: usize = 40;
/// Each estimate is one past prompt to read. These are spread evenly, and each compaction adds two.
const ESTIMATES_MAX: u64 = 24;

/// `address` has the positions that the timeline shows. The chart ends with them.
pub fn page(visit: &Visit, session: &Session, address: Chart) -> Result<Response> {
    let info = session.info()?;
    let last = Seq(address.to).min(info.last_seq);
    let stretch = Stretch::read(session, Bound::To(last), CHART_EVENTS)?;
    let first = stretch.events.first().map_or(last, |event| event.seq);
    let summaries = session.summaries(Seq(0), last, SUMMARIES_MAX)?;
    // Where several were committed at once, the newest stands for them all.
    let compactions = summaries.iter().rev().filter_map(|it| Some((it.committed_after?, it)));
    let compactions = compactions.filter(|(seq, _)| (first..=last).contains(seq)).collect();

    let counts = stretch.events.iter().filter_map(|it| Some((it.seq, it.usage.as_ref()?.total())));
    let mut plot = Plot { first, last, compactions, tokens: counts.collect(), is_estimated: false };
    if plot.tokens.len() < 2 {
        let recorded =
            stretch.events.iter().filter_map(|it| Some((it.seq, Header::of(it)?.tokens)));
        (plot.tokens, plot.is_estimated) = (recorded.collect(), true);
    }
    // A verbatim session's framework picks what to send, so the log's own size says nothing.
    if plot.tokens.len() < 2 && !info.verbatim {
        plot.tokens = plot.estimates(session, &info, &summaries)?;
    }
    let drawn = match plot.tokens.len() {
        ..2 => nothing(&info),
        _ => plot.draw(session.key(), &stretch.events, Seq(address.from)),
    };
    let body = html! {
        main #main .page { (layout::crumbs(session.key())) figure #chart .card { (drawn) } }
    };
    Ok(reply::html(StatusCode::OK, Frame::new(Some(visit), "Context tokens").around(body)))
}

fn nothing(info: &SessionInfo) -> Markup {
    html! {
        p.note {
            @if !info.verbatim && info.last_seq.0.saturating_sub(info.covered_seq.0) > READ_MAX_EVENTS {
                "No chart: these events have no token counts, and too many are unsummarized to "
                "estimate any. Store the model's "
                code { "usage" } " with its events."
            } @else {
                "No chart: the context's size is known at fewer than two of these events."
            }
        }
    }
}

struct Plot<'a> {
    first: Seq,
    last: Seq,
    /// By the position after which each was committed.
    compactions: BTreeMap<Seq, &'a LoggedSummary>,
    tokens: BTreeMap<Seq, u64>,
    is_estimated: bool,
}

impl Plot<'_> {
    /// The store's own estimates, so that the chart agrees with the prompt beside it.
    fn estimates(
        &self,
        session: &Session,
        info: &SessionInfo,
        summaries: &[LoggedSummary],
    ) -> Result<BTreeMap<Seq, u64>> {
        let cost = |at| backlog(info, summaries, at);
        let steps = (READ_MAX_EVENTS / cost(self.last).max(1)).clamp(1, ESTIMATES_MAX);
        // Without history, only the time since the last compaction can be known.
        let newest = self.compactions.keys().next_back().filter(|_| !info.keep_history);
        let start = newest.map_or(self.first, |seq| Seq(seq.0 + 1).min(self.last)).0;
        let even = (0..=steps).map(|step| start + (self.last.0 - start) * step / steps);
        let edges = self.compactions.keys().flat_map(|seq| [seq.0, seq.0 + 1]);
        let places = even.chain(edges).filter(|at| (start..=self.last.0).contains(at)).map(Seq);

        let (mut tokens, mut budget) = (BTreeMap::new(), 3 * READ_MAX_EVENTS);
        for at in
            BTreeSet::from_iter(places).into_iter().rev().filter(|at| cost(*at) <= READ_MAX_EVENTS)
        {
            let Some(left) = budget.checked_sub(cost(at)) else { break };
            budget = left;
            match session.context_with(None, Some(at)) {
                Ok(context) => drop(tokens.insert(at, context.usage.tokens)),
                Err(Error::Pruned { .. } | Error::Invalid { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(tokens)
    }

    /// Places are percentages, so that the drawing takes any width and its text keeps its shape.
    fn draw(&self, key: &SessionKey, events: &[LoggedEvent], shown_from: Seq) -> Markup {
        let peak = self.tokens.values().copied().max().unwrap_or_default();
        let x = |seq: Seq| {
            let span = (self.last.0 - self.first.0).max(1);
            (seq.0.saturating_sub(self.first.0) as f64 / span as f64 * 100.0).min(100.0)
        };
        let y = |tokens: u64| 100.0 - tokens as f64 / peak.max(1) as f64 * 88.0;
        let percent = |place: f64| format!("{place:.2}%");
        let line = self
            .tokens
            .iter()
            .map(|(seq, tokens)| format!("{:.2},{:.2}", x(*seq), y(*tokens)))
            .join(" ");
        let (left, right) =
            self.tokens.keys().map(|seq| x(*seq)).minmax().into_option().unwrap_or_default();
        let end = |event: Option<&LoggedEvent>| {
            html! {
                @if let Some(event) = event {
                    span {
                        (text::span(event.seq, event.seq)) " · " (text::timestamp(event.timestamp))
                    }
                }
            }
        };
        html! {
            figcaption.meta {
                b { "Context tokens" }
                span {
                    @if self.is_estimated { "estimated" } @else { "counted by the model" } ", peak "
                    (text::number(peak))
                }
                @if !self.compactions.is_empty() { span.legend { "compaction" } }
            }
            svg role="group" aria-label={ "Tokens over " (text::span(self.first, self.last)) } {
                @if shown_from > self.first {
                    @let edge = x(shown_from);
                    rect.shown x=(percent(edge)) width=(percent(100.0 - edge)) height="100%" {
                        title { "The events in the timeline" }
                    }
                }
                svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                    polygon.area points=(format!("{left:.2},100 {line} {right:.2},100")) {}
                    polyline.line points=(line) {}
                }
                @for (seq, tokens) in &self.tokens {
                    a.reading href=(Timeline::at(*seq).link_in(key)) tabindex="-1" {
                        title { (text::count(*tokens, "token")) " after " (text::span(*seq, *seq)) }
                        circle cx=(percent(x(*seq))) cy=(percent(y(*tokens))) r="3" {}
                    }
                }
                @for (seq, LoggedSummary { summary, .. }) in &self.compactions {
                    a.compaction href=(Timeline::at(summary.last_seq).link_in(key)) {
                        title {
                            "After " (text::span(*seq, *seq)) ", a summary took the place of "
                            (text::span(summary.first_seq, summary.last_seq))
                        }
                        line x1=(percent(x(*seq))) x2=(percent(x(*seq))) y1="4" y2="100%" {}
                        circle cx=(percent(x(*seq))) cy="4" r="4" {}
                    }
                }
            }
            div.axis { (end(events.first())) (end(events.last())) }
        }
    }
}
