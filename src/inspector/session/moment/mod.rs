//! One moment of a session: the prompt and the state as they were then.

use std::iter::repeat;

use maud::{Markup, html};

use super::exchange::{Piece, pieces};
use super::stretch::{Stretch, backlog};
use super::{SHOWN_MAX, content, download};
use crate::api::session::Session;
use crate::dialect::part::Part;
use crate::inspector::address::{Address, RawEvent, Timeline, View};
use crate::inspector::html::command::Command;
use crate::inspector::html::{json, layout, text};
use crate::inspector::visit::Visit;
use crate::inspector::{READ_MAX_EVENTS, failure};
use crate::render::speaker;
use crate::rules::compaction::summary::Summary;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::meter::Usage;
use crate::types::prompt::PromptItem;
use crate::types::session::SessionInfo;

const VIEWS: [(View, &str); 4] = [
    (View::Prompt, "Prompt"),
    (View::State, "State"),
    (View::Json, "JSON"),
    (View::Commands, "Commands"),
];
/// At each end of a prompt that is too long to show whole.
const END_ITEMS: usize = 100;
const KEYS_MAX: usize = 500;
/// Enough to reach past those that were written later than the events that they cover.
const SUMMARIES_MAX: usize = 16;

pub fn render(
    visit: &Visit,
    session: &Session,
    info: &SessionInfo,
    stretch: &Stretch,
    address: &Timeline,
) -> Result<Markup> {
    let (key, at, view) = (session.key(), address.at.map(Seq), address.view.unwrap_or_default());
    let event = at.and_then(|at| stretch.between(at, at).first());
    let moment = Moment { visit, session, info, address, at, event };
    let shown = match view {
        View::Prompt => moment.prompt(),
        View::State => moment.state(),
        View::Json => moment.json(),
        View::Commands => Ok(moment.commands()),
    };
    let shown = shown.or_else(|error| moment.unknowable(error))?;
    let now = Timeline { view: address.view, ..Timeline::default() };
    Ok(html! {
        aside #moment aria-labelledby="when" {
            header {
                h2 #when { @if let Some(at) = at { "After " (text::span(at, at)) } @else { "Now" } }
                @if at.is_some() {
                    a href=(now.link_in(key)) data-key="n" { "Back to now" }
                } @else {
                    span.note { "Choose an event to go back to it" }
                }
                nav.tabs aria-label="Views" {
                    @for ((each, name), number) in VIEWS.into_iter().zip(1..) {
                        a href=(address.viewing(each).link_in(key)) data-key=(number)
                            aria-current=[layout::current(each == view)] { (name) }
                    }
                }
            }
            div #view tabindex="0" { (shown) }
        }
    })
}

struct Moment<'a> {
    visit: &'a Visit,
    session: &'a Session,
    info: &'a SessionInfo,
    address: &'a Timeline,
    /// Absent for the present.
    at: Option<Seq>,
    event: Option<&'a LoggedEvent>,
}

impl Moment<'_> {
    fn prompt(&self) -> Result<Markup> {
        if let Some(question) = self.ask_first()? {
            return Ok(question);
        }
        // A verbatim session's framework picks what to send, so no window applies.
        let context = self.session.context_with(self.info.verbatim.then_some(0), self.at)?;
        // A prompt begins with its summaries, in their order.
        let summaries = context.summaries.iter().map(Some).chain(repeat(None));
        let items = context.prompt.iter().zip(summaries);
        let items = Vec::from_iter(items.filter(|(item, _)| !is_silent(item)));
        if items.is_empty() {
            let advice = html! { p { "It fills with the session's first message." } };
            return Ok(layout::blank("The prompt is empty", advice));
        }
        let (head, rest) = items.split_at(items.len().min(END_ITEMS));
        let (middle, tail) = rest.split_at(rest.len().saturating_sub(END_ITEMS));
        Ok(html! {
            @if self.info.verbatim {
                p.note { "Every message stored by then. Its framework picks which the model is sent." }
            } @else {
                (meter(&context.usage))
            }
            ol.prompt {
                @for (item, summary) in head { (self.item(item, *summary)) }
                @if !middle.is_empty() {
                    li.pruned {
                        (text::count(middle.len() as u64, "more item")) ", which "
                        code { "longlog context" } " prints"
                    }
                }
                @for (item, summary) in tail { (self.item(item, *summary)) }
            }
        })
    }

    fn item(&self, item: &PromptItem, summary: Option<&Summary>) -> Markup {
        let key = self.session.key();
        let made_up = |kind: &str, name: &str, words: &str| {
            html! { li class=(kind) { div.meta { b { (name) } } (text::prose(words)) } }
        };
        html! {
            @match item {
                PromptItem::Summary { text } => {
                    @let span = summary.map(|it| text::span(it.first_seq, it.last_seq));
                    (made_up("summary", &format!("Summary of {}", span.unwrap_or_default()), text))
                }
                PromptItem::Bridge { text } => (made_up("bridge", "Bridge", text)),
                PromptItem::NoResult { text, .. } => (made_up("stand-in", "Stand-in result", text)),
                PromptItem::Event { event } => li .user[event.author == "user"] {
                    div.meta {
                        b.author { (speaker(event)) }
                        a.seq href=(self.address.moved_to(event.seq).link_in(key)) { (event.seq) }
                    }
                    @let sent = sent(event);
                    @for piece in sent.iter().take(SHOWN_MAX) {
                        (content::piece(key, event, piece))
                    }
                    (content::overflow(sent.len(), "more part"))
                },
            }
        }
    }

    fn state(&self) -> Result<Markup> {
        let state = match self.at {
            None => self.session.state()?,
            Some(at) => match self.ask_first()? {
                Some(question) => return Ok(question),
                None => self.session.state_at(at)?,
            },
        };
        let is_changed = |name: &str| {
            self.event.is_some_and(|event| event.state_delta.iter().any(|(key, _)| key == name))
        };
        Ok(html! {
            @if state.is_empty() {
                (layout::blank("No state", html! {
                    p { "An event sets keys by its " code { "state_delta" } "." }
                    @if self.info.verbatim { p { "A graph's state is in its checkpoints' events." } }
                }))
            }
            dl.state {
                @for (name, value) in state.iter().take(KEYS_MAX) {
                    div {
                        dt {
                            code.name { (name) }
                            @if is_changed(name) { span.tag.completed { "set here" } }
                        }
                        dd { (json::value(value.as_str())) }
                    }
                }
            }
            @if state.len() > KEYS_MAX {
                p.note {
                    (text::count((state.len() - KEYS_MAX) as u64, "more key")) ", which "
                    code { "longlog state" } " prints."
                }
            }
            @if self.at.is_some() {
                p.note {
                    "Shared " code { "user:" } " and " code { "app:" }
                    " keys have no history, and show only under Now."
                }
            }
        })
    }

    fn json(&self) -> Result<Markup> {
        let Some(event) = self.event else { return Ok(self.no_event()) };
        Ok(html! {
            (json::block(&download::as_json(event)?))
            a.button href=(RawEvent { seq: event.seq.0 }.link_in(self.session.key())) {
                "Open the whole JSON"
            }
        })
    }

    fn commands(&self) -> Markup {
        let command = |verb| Command::new(self.visit, verb, self.session.key());
        html! {
            p.note {
                "The inspector only reads. These do the rest, from a shell"
                @if self.visit.location.is_none() { " that has " code { "LONGLOG_STORE" } }
                @else if self.visit.token.is_some() { " that has " code { "LONGLOG_TOKEN" } }
                "."
            }
            @match self.event {
                Some(event) => {
                    @if event.is_live() {
                        (command("fork").flag("--before", event.seq)
                            .offer("Fork", "Copies all before this event into a new session."))
                        (command("rewind").flag("--before", event.seq)
                            .offer("Rewind", "Undoes this event, and all after it."))
                    }
                    // A framework may be unable to read its session without its own records.
                    @if !(self.info.verbatim && event.key.is_some() && sent(event).is_empty()) {
                        (command("redact").of(event.seq)
                            .offer("Redact", "Removes what this event said, for good."))
                    }
                }
                None => {
                    (command("fork").offer("Fork", "Copies the whole session into a new one."))
                    p.note { "Choose an event to rewind to it, fork before it or redact it." }
                }
            }
        }
    }

    fn no_event(&self) -> Markup {
        match self.at {
            None => layout::blank(
                "No event is chosen",
                html! { p { "Choose one in the timeline, or press " kbd { "k" } "." } },
            ),
            Some(_) => layout::blank(
                "This event was pruned",
                html! { p { "Its summary is all that is left of it." } },
            ),
        }
    }

    /// What to show in place of a view that would take long to read.
    fn ask_first(&self) -> Result<Option<Markup>> {
        let unsummarized = match self.at {
            _ if self.address.anyway == Some(true) => 0,
            None => self.info.last_seq.0.saturating_sub(self.info.covered_seq.0),
            Some(at) => backlog(self.info, &self.session.summaries(Seq(0), at, SUMMARIES_MAX)?, at),
        };
        let anyway = Timeline { anyway: Some(true), ..*self.address };
        Ok((unsummarized > READ_MAX_EVENTS).then(|| {
            layout::blank(
                "This may take a while",
                html! {
                    p {
                        "No summary covers the " (text::count(unsummarized, "event"))
                        " up to here, so all of them may have to be read."
                    }
                    a.button href=(anyway.link_in(self.session.key())) { "Read them" }
                },
            )
        }))
    }

    /// A past that cannot be known is no failure of the page.
    fn unknowable(&self, error: Error) -> Result<Markup> {
        let key = self.session.key();
        let advice = match error {
            Error::Pruned { oldest, .. } if oldest <= self.info.last_seq => html! {
                p {
                    "Compaction has deleted the events of that time. "
                    "The earliest that can be shown is "
                    a href=(self.address.moved_to(oldest).link_in(key)) {
                        (text::span(oldest, oldest))
                    }
                    "."
                }
            },
            Error::Pruned { .. } | Error::Invalid { .. } => {
                html! { p { (failure::sentence(&error)) } }
            }
            error => return Err(error),
        };
        Ok(html! {
            (layout::blank("This moment is gone", advice))
            @if !self.info.keep_history {
                (Command::new(self.visit, "edit", key).switch("--keep-history")
                    .offer("Keep history", "From now on, no moment of this session is lost."))
            }
        })
    }
}

/// What a model gets of an event: neither thoughts nor a framework's bookkeeping.
fn sent(event: &LoggedEvent) -> Vec<Piece<'_>> {
    let mut pieces = pieces(event);
    pieces.retain(|piece| !matches!(piece, Piece::Part(_, Part::Thought(_) | Part::Aside(_))));
    pieces
}

fn is_silent(item: &PromptItem) -> bool {
    matches!(item, PromptItem::Event { event } if sent(event).is_empty())
}

fn meter(usage: &Usage) -> Markup {
    html! {
        div.usage {
            p {
                b { @if usage.estimated { "About " } (text::count(usage.tokens, "token")) }
                @if let Some((window, percent)) = usage.window.zip(usage.percent) {
                    ", " (format!("{percent:.1}")) "% of " (text::number(window))
                }
                @if let Some(model) = usage.model.as_ref().filter(|model| !model.is_empty()) {
                    ", counted by " bdi { (model) }
                }
            }
            @if let Some(percent) = usage.percent {
                meter max="100" high="80" optimum="0" value=(percent) aria-label="Window used" {}
            }
            p.note { "What the model is sent next, in this order." }
        }
    }
}
