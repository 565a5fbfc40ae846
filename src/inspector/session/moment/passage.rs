//! An event's text from any place on, so that all of a long one can be read and a hit opens at its match.

use maud::{Markup, html};

use super::Moment;
use crate::inspector::address::{Address, Timeline};
use crate::inspector::html::{layout, text};
use crate::render::recall;
use crate::types::error::Result;

const PASSAGE_CHARS: usize = 10_000;

impl Moment<'_> {
    pub(super) fn passage(&self) -> Result<Markup> {
        let Some(whole) = self.text()? else { return Ok(self.no_event()) };
        if whole.is_empty() {
            return Ok(layout::blank("No text", html! { p { "Its JSON has all that it holds." } }));
        }
        let length = whole.chars().count();
        let start = self.address.offset.unwrap_or(0).min(length - 1);
        let end = length.min(start + PASSAGE_CHARS);
        let passage = String::from_iter(whole.chars().skip(start).take(PASSAGE_CHARS));
        let from = |offset| {
            Timeline { offset: Some(offset), ..self.address.clone() }.link_in(self.session.key())
        };
        Ok(html! {
            @if end - start < length {
                p.meta {
                    span {
                        "Characters " (text::number(start as u64 + 1)) "–" (text::number(end as u64))
                        " of " (text::number(length as u64))
                    }
                    @if start > 0 { a href=(from(start.saturating_sub(PASSAGE_CHARS))) { "Earlier text" } }
                    @if end < length { a href=(from(end)) { "Later text" } }
                }
            }
            div.prose.passage { (text::marked(&passage, self.address.q.as_deref().unwrap_or_default())) }
        })
    }

    /// The very text that a hit's offset counts in, if the event has any that is searched.
    fn text(&self) -> Result<Option<String>> {
        if let Some(at) = self.at.filter(|_| self.address.summary == Some(true)) {
            let mut summaries = self.session.summaries(at, at, super::SUMMARIES_MAX)?.into_iter();
            return Ok(summaries.find(|it| it.summary.last_seq == at).map(|it| it.summary.text));
        }
        Ok(self.event.map(|event| match recall::searchable(event) {
            text if text.is_empty() => event.describe(),
            text => text,
        }))
    }
}
