//! The prompt as the store would make it, for a moment of which there is no record.

use std::iter::repeat;

use maud::{Markup, html};

use super::Moment;
use super::prompt::{ends, tokens};
use crate::inspector::html::{layout, text};
use crate::inspector::session::content;
use crate::inspector::session::exchange::told;
use crate::render::speaker;
use crate::rules::compaction::summary::Summary;
use crate::types::error::Result;
use crate::types::event::Seq;
use crate::types::prompt::PromptItem;

impl Moment<'_> {
    /// As it stood after a position, or else as it is now. `why` says what it stands in for.
    pub(super) fn rebuilt(&self, after: Option<Seq>, why: &str) -> Result<Markup> {
        if let Some(question) = self.ask_first()? {
            return Ok(question);
        }
        // A verbatim session's framework picks what to send, so no window applies.
        let context = self.session.context_with(self.info.verbatim.then_some(0), after)?;
        // A prompt begins with its summaries, in their order.
        let summaries = context.summaries.iter().map(Some).chain(repeat(None));
        let items = context.prompt.iter().zip(summaries);
        let items = Vec::from_iter(items.filter(|(item, _)| !is_silent(item)));
        if items.is_empty() {
            let advice = html! { p { "It fills with the session's first message." } };
            return Ok(layout::blank("The prompt is empty", advice));
        }
        let usage = &context.usage;
        Ok(html! {
            div.usage {
                h3 { span.tag.paused { "Rebuilt" } " " (why) }
                @if self.info.verbatim {
                    p.note { "These are all the messages stored by then. The framework picks which to send." }
                } @else {
                    (tokens(usage.tokens, usage.estimated, usage.window.map(|it| (it, "window"))))
                    p.note {
                        "The store made this from the log. It lacks the instructions and the tools, "
                        "and a framework may send something else."
                    }
                }
            }
            ol.prompt { (ends(&items, "longlog context", |(item, summary)| self.item(item, *summary))) }
        })
    }

    fn item(&self, item: &PromptItem, summary: Option<&Summary>) -> Markup {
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
                PromptItem::Event { event } => li .user[event.author == "user"] id={ "p" (event.seq) } {
                    div.meta { b.author { (speaker(event)) } (self.position(event.seq)) }
                    (content::as_sent(Some((self.session.key(), event.seq)), &told(event)))
                },
            }
        }
    }
}

fn is_silent(item: &PromptItem) -> bool {
    matches!(item, PromptItem::Event { event } if told(event).is_empty())
}
