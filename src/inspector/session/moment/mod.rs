//! One moment of a session: the prompt and the state as they were then.

mod commands;
mod passage;
mod prompt;
mod rebuilt;
mod sent;

use maud::{Markup, html};

use super::download;
use super::stretch::{Stretch, backlog};
use crate::api::session::Session;
use crate::inspector::address::{Address, RawEvent, Timeline, View};
use crate::inspector::html::command::Command;
use crate::inspector::html::{json, layout, text};
use crate::inspector::visit::Visit;
use crate::inspector::{READ_MAX_EVENTS, failure};
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::session::SessionInfo;

const VIEWS: [(View, &str); 5] = [
    (View::Prompt, "Prompt"),
    (View::Text, "Text"),
    (View::State, "State"),
    (View::Json, "JSON"),
    (View::Commands, "Commands"),
];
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
        View::Text => moment.passage(),
        View::State => moment.state(),
        View::Json => moment.json(),
        View::Commands => Ok(moment.commands()),
    };
    let shown = shown.or_else(|error| moment.unknowable(error))?;
    let now = Timeline { view: address.view, ..Timeline::default() };
    Ok(html! {
        aside #moment aria-labelledby="when" {
            header {
                h2 #when { @if let Some(at) = at { "Event " (text::number(at.0)) } @else { "Now" } }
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
                    "These are the session's own keys right after the event. Shared " code { "user:" } " and " code { "app:" }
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
        let anyway = Timeline { anyway: Some(true), ..self.address.clone() };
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
