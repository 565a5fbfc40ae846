//! What happened: events as a conversation, each summary over the events that it covers.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use maud::{Markup, html};

use super::exchange::{Answer, Exchange, Exchanges, Piece, pieces};
use super::stretch::{Bound, Stretch};
use super::{SHOWN_MAX, content};
use crate::api::session::Session;
use crate::dialect::part::Part;
use crate::inspector::address::{Address, Invocation, Timeline, View};
use crate::inspector::html::{json, layout, markdown, text};
use crate::render::speaker;
use crate::rules::compaction::history::LoggedSummary;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::lease::Status;
use crate::types::session::{SessionInfo, SessionKey};

/// How far past either end of the page the other half of a call is looked for.
const MARGIN_EVENTS: u64 = 50;
const SUMMARIES_MAX: usize = 200;

pub fn render(
    session: &Session,
    info: &SessionInfo,
    stretch: &Stretch,
    address: &Timeline,
) -> Result<Markup> {
    let (key, first, last) = (session.key(), stretch.first, stretch.last);
    let before = Stretch::read(session, Bound::To(Seq(first.0 - 1)), MARGIN_EVENTS)?;
    let after = Stretch::read(session, Bound::From(Seq(last.0 + 1)), MARGIN_EVENTS)?;
    let mut summaries = session.summaries(first, last, SUMMARIES_MAX)?;
    summaries.reverse();

    let exchanges =
        Exchanges::among([&before, stretch, &after].into_iter().flat_map(|it| &it.events));
    let overlap = summaries.iter().flat_map(|it| &it.summary.overlap).map(|event| event.seq);
    let rows = Rows {
        key,
        address,
        stretch,
        rowless: rowless(stretch, &exchanges),
        folded: if info.verbatim { folded(stretch, address.at) } else { HashMap::new() },
        begun: begun(session, stretch)?,
        exchanges,
        overlap: overlap.collect(),
        sees_the_end: after.last >= info.last_seq,
    };
    let uncovered = summaries.last().map_or(first, |it| Seq(it.summary.last_seq.0 + 1));
    let starts = summaries.iter().map(|it| Seq(it.summary.last_seq.0 + 1));
    let page =
        |from, to| Timeline { from, to, view: address.view, ..Timeline::default() }.link_in(key);
    Ok(html! {
        section #timeline aria-label="Timeline" data-first=(first) data-grows-to=(first.0 + super::GROWN_EVENTS - 1) {
            @if first.0 > 1 {
                nav #earlier .pager aria-label="Earlier events" {
                    a.button href=(page(Some(1), None)) { "Start" }
                    a.button href=(page(None, Some(first.0 - 1))) data-key="[" { "Earlier events" }
                }
            }
            @for (start, logged) in [first].into_iter().chain(starts).zip(&summaries) {
                section.chapter.covered id={ "s" (logged.summary.last_seq) } {
                    (summary(logged))
                    (rows.between(start, logged.summary.last_seq.min(last)))
                }
            }
            @if uncovered <= last {
                section #uncovered .chapter {
                    @if info.covered_seq.0 > 0 { h2 { "Not summarized yet" } }
                    (rows.between(uncovered, last))
                }
            }
            @if last < info.last_seq {
                nav #later .pager aria-label="Later events" {
                    a.button href=(page(Some(last.0 + 1), None)) data-key="]" { "Later events" }
                    a.button href=(page(None, None)) { "Newest" }
                }
            } @else if last.0 == 0 {
                (layout::blank("No events yet", html! {
                    p { "Run the agent. Its events appear here as they are stored." }
                }))
            }
            div #end {}
        }
    })
}

fn begun<'a>(session: &Session, stretch: &'a Stretch) -> Result<HashMap<&'a str, Status>> {
    let ids = stretch.events.iter().filter_map(|event| event.invocation_id.as_deref()).unique();
    let found = ids.filter_map(|id| match session.checkpoints(id, None, 1) {
        Err(Error::InvocationNotFound { .. }) => None,
        trail => Some(trail.map(|trail| (id, trail.invocation.status))),
    });
    found.collect()
}

fn summary(LoggedSummary { summary, window_from, absorbed, .. }: &LoggedSummary) -> Markup {
    html! {
        header.summary {
            div.meta {
                h2 { "Summary of " (text::span(summary.first_seq, summary.last_seq)) }
                (text::age(summary.created_at))
                @if *window_from > summary.first_seq {
                    span.tag {
                        "rolls up the summaries before event " (text::number(window_from.0))
                    }
                }
                @if *absorbed { span.tag { "since rolled up" } }
            }
            (markdown::message(&summary.text))
            @if let (Some(first), Some(last)) = (summary.overlap.first(), summary.overlap.last()) {
                @let span = text::span(first.seq, last.seq);
                (content::quiet("Overlap", &format!("written with {span} in view"), html! {
                    @for event in summary.overlap.iter().take(SHOWN_MAX) {
                        p.meta {
                            span.id { (event.seq) } b { (speaker(event)) }
                            span { (content::glimpse(&event.describe())) }
                        }
                    }
                }))
            }
        }
    }
}

/// The events that need no row: each has only results, which the row before shows with their calls.
/// Bookkeeping may stand between the two.
fn rowless<'a>(stretch: &'a Stretch, exchanges: &Exchanges<'a>) -> HashSet<Seq> {
    let (mut rowless, mut previous_row) = (HashSet::new(), None);
    for event in &stretch.events {
        let is_shown_above = |call: &str| {
            exchanges.answered_by(event, call).is_some_and(|it| Some(it.caller.seq) == previous_row)
        };
        let pieces = pieces(event);
        let needs_no_row = event.results.first().is_some_and(|first| is_shown_above(&first.id))
            && event.state_delta.is_empty()
            && !event.redacted
            && (pieces.iter())
                .all(|piece| matches!(piece, Piece::Result { call, .. } if is_shown_above(call)));
        if needs_no_row {
            rowless.insert(event.seq);
        } else if !is_bookkeeping(event, &pieces) {
            previous_row = Some(event.seq);
        }
    }
    rowless
}

/// A framework's records outnumber its messages, so each run of them is one line until an event in
/// it is chosen. This gives each such event the ends of its run.
fn folded(stretch: &Stretch, chosen: Option<u64>) -> HashMap<Seq, (Seq, Seq)> {
    let is_record = |event: &LoggedEvent| is_bookkeeping(event, &pieces(event));
    let runs = stretch.events.chunk_by(|a, b| is_record(a) && is_record(b));
    runs.filter(|run| run.iter().all(|event| is_record(event) && Some(event.seq.0) != chosen))
        .flat_map(|run| run.iter().map(|event| (event.seq, (run[0].seq, run[run.len() - 1].seq))))
        .collect()
}

struct Rows<'a> {
    key: &'a SessionKey,
    address: &'a Timeline,
    stretch: &'a Stretch,
    exchanges: Exchanges<'a>,
    rowless: HashSet<Seq>,
    folded: HashMap<Seq, (Seq, Seq)>,
    /// The invocations that have checkpoints, and so a page.
    begun: HashMap<&'a str, Status>,
    /// The events that a later summary was also given.
    overlap: HashSet<Seq>,
    /// Whether a call without a result here has none at all.
    sees_the_end: bool,
}

impl<'a> Rows<'a> {
    fn between(&self, first: Seq, last: Seq) -> Markup {
        let events = self.stretch.between(first, last);
        let earlier = [None].into_iter().chain(events.iter().map(Some));
        let after = |event: Option<&LoggedEvent>| event.map_or(first.0, |event| event.seq.0 + 1);
        html! {
            ol {
                @for (previous, event) in earlier.zip(events) {
                    (self.pruned(after(previous), event.seq.0 - 1))
                    @if !self.rowless.contains(&event.seq) {
                        @if let Some(id) = new_invocation(previous, event) {
                            @let link = self.begun.get(id).map(|_| Invocation::named(id).link_in(self.key));
                            li.invocation id={ "i" (event.seq) } {
                                @if let Some(link) = link {
                                    a href=(link) title="Its checkpoints" { (id) }
                                } @else {
                                    span { (id) }
                                }
                            }
                        }
                        @match self.folded.get(&event.seq) {
                            None => (self.row(event)),
                            Some(&(first, last)) if first == event.seq => li.pruned {
                                a href=(self.address.moved_to(first).link_in(self.key)) {
                                    "Bookkeeping: " (text::span(first, last))
                                }
                            },
                            Some(_) => {}
                        }
                    }
                }
                (self.pruned(after(events.last()), last.0))
            }
        }
    }

    fn pruned(&self, first: u64, last: u64) -> Markup {
        let has_chosen = self.address.at.is_some_and(|at| (first..=last).contains(&at));
        html! {
            @if first <= last {
                li.pruned aria-current=[layout::current(has_chosen)] {
                    "Pruned: " (text::span(Seq(first), Seq(last)))
                }
            }
        }
    }

    fn row(&self, event: &'a LoggedEvent) -> Markup {
        let pieces = pieces(event);
        let is_quiet = is_bookkeeping(event, &pieces);
        let body = html! {
            @for piece in pieces.iter().take(SHOWN_MAX) {
                @match piece {
                    Piece::Part(_, Part::Aside(words)) if is_quiet => (json::value(words)),
                    _ => (self.piece(event, piece)),
                }
            }
            (content::overflow(pieces.len(), "more part"))
            (content::state_changes(event))
        };
        html! {
            li.event.point .user[event.author == "user"] .bookkeeping[is_quiet]
                .undone[event.rewound] id={ "e" (event.seq) } aria-current=[self.current(event)]
            {
                (self.position(event, true))
                div.body {
                    @if is_quiet {
                        (content::quiet(speaker(event), &one_line(event), body))
                    } @else {
                        (self.byline(event))
                        @if let Some(target) = event.rewinds_to { (self.rewind(target, event.seq)) }
                        (body)
                    }
                }
                (self.raw(event))
            }
        }
    }

    fn byline(&self, event: &LoggedEvent) -> Markup {
        html! {
            div.meta {
                b.author { (speaker(event)) }
                (text::timestamp(event.timestamp))
                @if let Some(usage) = &event.usage {
                    span title=[&usage.model] {
                        (text::number(usage.input_tokens)) " in, "
                        (text::number(usage.output_tokens)) " out"
                    }
                }
                @if event.rewound { span.tag.failed { "undone" } }
                @if event.redacted { span.tag.failed { "redacted" } }
                @if let Some(scope) = &event.scope { span.tag { "task " (scope) } }
                @if !event.standing.is_empty() {
                    span.tag title="It stays in the prompt word for word" { "standing" }
                }
                @if self.overlap.contains(&event.seq) {
                    span.tag.overlap title="The next summary was also given it" { "overlap" }
                }
            }
        }
    }

    fn rewind(&self, target: Seq, marker: Seq) -> Markup {
        html! {
            p.rewind {
                @if target < marker {
                    "Rewind: undoes "
                    a href=(self.address.moved_to(target).link_in(self.key)) {
                        (text::span(target, Seq(marker.0 - 1)))
                    }
                } @else {
                    "Rewind: there was nothing to undo"
                }
            }
        }
    }

    fn piece(&self, event: &'a LoggedEvent, piece: &Piece<'a>) -> Markup {
        let paired = match piece {
            Piece::Call { id, tool, arguments } => (id
                .and_then(|id| self.exchanges.made_by(event, id)))
            .map(|exchange| self.call(exchange, tool, arguments)),
            Piece::Result { call, value, .. } => (self.exchanges.answered_by(event, call))
                .map(|exchange| self.late_result(exchange, event, value)),
            Piece::Part(..) => None,
        };
        paired.unwrap_or_else(|| content::as_said(self.key, event, piece))
    }

    fn call(&self, exchange: &Exchange, tool: &str, arguments: &str) -> Markup {
        let last = exchange.answers.iter().rfind(|answer| answer.is_final);
        let invocation =
            exchange.caller.invocation_id.as_deref().filter(|_| !exchange.caller.rewound);
        let status = invocation.and_then(|id| self.begun.get(id));
        html! {
            div.call .open[last.is_none() && self.sees_the_end] {
                div.head {
                    b { (tool) }
                    span.id { (exchange.call.id) }
                    span.outcome {
                        @match last {
                            Some(answer) => (took(exchange, answer.event)),
                            None if !self.sees_the_end => "no result nearby",
                            None if status == Some(&Status::Running) => "running",
                            None if status == Some(&Status::Paused) || exchange.call.long_running => "awaited",
                            None => "no result",
                        }
                    }
                }
                (content::side("Arguments", arguments))
                @for answer in &exchange.answers { (self.answer(exchange, answer)) }
            }
        }
    }

    fn answer(&self, exchange: &Exchange, Answer { event, value, is_final }: &Answer) -> Markup {
        // Of an event's several results, the first stands for it.
        let is_first = event.results.first().is_some_and(|result| result.id == exchange.call.id);
        let is_point = is_first && self.rowless.contains(&event.seq);
        let id = is_point.then(|| format!("e{}", event.seq));
        html! {
            div.side .point[is_point] id=[id] aria-current=[self.current(event)] {
                span.label { @if *is_final { "Result" } @else { "Interim" } }
                (json::value(value))
                (self.raw(event))
                (self.position(event, is_point))
            }
        }
    }

    /// A result in its own row. If its call is on the page, that has its value.
    fn late_result(&self, exchange: &Exchange, event: &LoggedEvent, value: &str) -> Markup {
        let (caller, call) = (exchange.caller.seq, exchange.call);
        let is_final = exchange.answers.iter().any(|it| it.event.seq == event.seq && it.is_final);
        html! {
            div.call {
                div.head {
                    b { (if call.name.is_empty() { &call.id } else { &call.name }) }
                    a.id href=(self.address.moved_to(caller).link_in(self.key)) {
                        "answers " (text::span(caller, caller))
                    }
                    span.outcome { @if is_final { (took(exchange, event)) } @else { "interim result" } }
                }
                @if caller < self.stretch.first { (content::side("Result", value)) }
            }
        }
    }

    /// The link that chooses an event. The keys that move down the timeline stop at one for each.
    fn position(&self, event: &LoggedEvent, is_stop: bool) -> Markup {
        html! {
            a.seq data-stop[is_stop] href=(self.address.moved_to(event.seq).link_in(self.key))
                aria-label={ "Event " (event.seq) } { (event.seq) }
        }
    }

    fn raw(&self, event: &LoggedEvent) -> Markup {
        let address = self.address.moved_to(event.seq).viewing(View::Json);
        html! { a.raw href=(address.link_in(self.key)) tabindex="-1" { "JSON" } }
    }

    fn current(&self, event: &LoggedEvent) -> Option<&'static str> {
        layout::current(self.address.at == Some(event.seq.0))
    }
}

fn new_invocation<'a>(previous: Option<&LoggedEvent>, event: &'a LoggedEvent) -> Option<&'a str> {
    let goes_on = previous.is_some_and(|previous| previous.invocation_id == event.invocation_id);
    event.invocation_id.as_deref().filter(|id| !goes_on && !id.is_empty())
}

/// The log does not know how long a tool ran: the time may include an approval, a restart, or other calls.
fn took(exchange: &Exchange, answer: &LoggedEvent) -> String {
    let time = exchange.time_until(answer).and_then(text::duration);
    time.map(|time| format!("result after {time}")).unwrap_or_default()
}

/// Whether it says nothing to anyone.
fn is_bookkeeping(event: &LoggedEvent, pieces: &[Piece]) -> bool {
    let is_aside = |piece: &Piece| matches!(piece, Piece::Part(_, Part::Aside(_)));
    pieces.iter().all(is_aside) && event.rewinds_to.is_none()
}

fn one_line(event: &LoggedEvent) -> String {
    let keys = Vec::from_iter(event.state_delta.iter().take(SHOWN_MAX).map(|(key, _)| key));
    match (event.describe(), keys.join(", ")) {
        (words, keys) if keys.is_empty() => words,
        (words, keys) => format!("changes {keys} {words}"),
    }
}
