//! Which prompt belongs to a moment: the record of a request if there is one, and else a rebuilt one.

use maud::{Markup, html};

use super::Moment;
use crate::dialect::message::is_response;
use crate::inspector::address::Address;
use crate::inspector::html::text;
use crate::inspector::session::exchange::told;
use crate::inspector::session::stretch::{Bound, Stretch};
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};

/// How far from an event another is looked for.
const NEAR_EVENTS: u64 = 200;
/// At each end of a prompt that is too long to show whole.
const END_ITEMS: usize = 100;

impl Moment<'_> {
    pub(super) fn prompt(&self) -> Result<Markup> {
        let at = self.at.unwrap_or(self.info.last_seq);
        let before = self.said_near(Bound::To(at))?;
        let last = before.first().filter(|it| self.at.is_none_or(|at| it.seq == at));
        let recorded = match last {
            Some(last) if self.at.is_none() || is_response(last) => (before.iter())
                .take_while(|it| it.invocation_id == last.invocation_id)
                // A response may be stored as several events, of which the first has the record.
                .take_while(|it| self.at.is_none() || is_response(it))
                .find(|it| has_record(it))
                .cloned(),
            _ => (self.said_near(Bound::From(at))?.into_iter())
                .find(|it| it.seq > at && is_response(it))
                .filter(has_record),
        };
        match recorded.map(|response| self.sent(&response)) {
            // Under `lean`, a record goes with the events that it names.
            None | Some(Err(Error::Pruned { .. })) => {}
            Some(shown) => return shown,
        }
        match self.at {
            Some(Seq(at)) if last.is_some_and(|event| is_response(event)) => {
                self.rebuilt(Some(Seq(at - 1)), "No record has what was sent for this response")
            }
            Some(at) => self.rebuilt(Some(at), "The prompt after this event"),
            None => self.rebuilt(None, "The next prompt"),
        }
    }

    /// The response before one, of those that have a record.
    pub(super) fn recorded_before(&self, response: &LoggedEvent) -> Result<Option<Seq>> {
        let before = self.said_near(Bound::To(Seq(response.seq.0 - 1)))?;
        Ok(before.iter().find(|it| has_record(it)).map(|it| it.seq))
    }

    /// The events that are no bookkeeping, the nearest first. They are on this moment's side of any rewind.
    fn said_near(&self, bound: Bound) -> Result<Vec<LoggedEvent>> {
        let mut events = Stretch::read(self.session, bound, NEAR_EVENTS)?.events;
        let is_undone = self.event.is_some_and(|event| event.rewound);
        if is_undone && matches!(bound, Bound::From(_)) {
            events.truncate(
                events.iter().take_while(|it| it.rewound && it.rewinds_to.is_none()).count(),
            );
        }
        events.retain(|event| is_undone || event.is_live());
        events.retain(|event| is_response(event) || has_record(event) || !told(event).is_empty());
        if matches!(bound, Bound::To(_)) {
            events.reverse();
        }
        Ok(events)
    }

    /// The link from an item of a prompt to its event.
    pub(super) fn position(&self, seq: Seq) -> Markup {
        html! { a.seq href=(self.address.moved_to(seq).link_in(self.session.key())) { (seq) } }
    }
}

fn has_record(event: &LoggedEvent) -> bool {
    !event.sent.is_empty()
}

/// A prompt's items, without the middle of a long one. `command` prints them all.
pub(super) fn ends<T>(items: &[T], command: &str, show: impl Fn(&T) -> Markup) -> Markup {
    let (head, rest) = items.split_at(items.len().min(END_ITEMS));
    let (middle, tail) = rest.split_at(rest.len().saturating_sub(END_ITEMS));
    html! {
        @for item in head { (show(item)) }
        @if !middle.is_empty() {
            li.pruned { (text::count(middle.len() as u64, "more item")) ", which " code { (command) } " prints" }
        }
        @for item in tail { (show(item)) }
    }
}

/// A prompt's size, against a limit that has a name.
pub(super) fn tokens(count: u64, is_estimated: bool, limit: Option<(u64, &str)>) -> Markup {
    let limit = limit.filter(|(limit, _)| *limit > 0);
    html! {
        p {
            b { @if is_estimated { "About " } (text::count(count, "token")) }
            @if !is_estimated { " by the model's count" }
            @if let Some((limit, name)) = limit { ", of a " (name) " of " (text::number(limit)) }
        }
        @if let Some((limit, name)) = limit {
            meter max=(limit) value=(count) aria-label={ "Share of the " (name) } {}
        }
    }
}
