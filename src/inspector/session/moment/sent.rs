//! What the model was sent for a response, from its record, beside the request before.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use maud::{Markup, html};
use serde_json::Value;

use super::Moment;
use super::prompt::{ends, tokens};
use crate::dialect::message::{Message, Role};
use crate::dialect::shape::Shape;
use crate::inspector::html::{json, text};
use crate::inspector::session::exchange::{pieces, told};
use crate::inspector::session::{SHOWN_MAX, content};
use crate::rules::request::Sent;
use crate::rules::request::rebuild::Header;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::json::Json;

impl Moment<'_> {
    pub(super) fn sent(&self, response: &LoggedEvent) -> Result<Markup> {
        let sent = self.session.sent(response.seq)?.unwrap_or_default();
        let header =
            Header::of(response).ok_or_else(|| Error::corrupt("a record is unreadable"))?;
        let counted = response.usage.as_ref().map(|it| it.input_tokens).filter(|it| *it > 0);
        let earlier = self.sent_before(response)?;
        let change = earlier.as_ref().map(|(seq, earlier)| Change::of(*seq, earlier, &sent));
        let is_new = |at: usize| change.as_ref().is_some_and(|it| it.new.contains(&at));
        let (instructions, tools) = (instructions(&sent), tool_names(&sent));
        Ok(html! {
            div.usage {
                h3 { span.tag.completed { "Recorded" } " Sent for the response at " (self.position(response.seq)) }
                (tokens(counted.unwrap_or(header.tokens), counted.is_none(), Some((header.budget, "budget"))))
                @if self.info.redactions > 0 { p.note { "What has been redacted since is not shown as it was sent." } }
                @if !sent.shortened.is_empty() { p.note { "Shortened to fit: " (self.positions(&sent.shortened)) } }
            }
            @if let Some(change) = &change { (self.change(change)) }
            ol.prompt {
                @if !instructions.is_empty() {
                    li #instructions .given { div.meta { b { "Instructions" } } (json::text(&instructions)) }
                }
                @if let Some(declared) = sent.tools.as_ref().filter(|_| !tools.is_empty()) {
                    li #tools .given {
                        (content::quiet(&text::count(tools.len() as u64, "tool"), &tools.join(", "), json::block(declared.as_str())))
                    }
                }
                (ends(&Vec::from_iter(sent.messages.iter().enumerate()), "longlog sent", |&(at, message)| {
                    self.message(header.shape, message, is_new(at), sent.shortened.contains(&message.seq))
                }))
            }
        })
    }

    /// A request that can no longer be known is as none.
    fn sent_before(&self, response: &LoggedEvent) -> Result<Option<(Seq, Sent)>> {
        let Some(seq) = self.recorded_before(response)? else { return Ok(None) };
        match self.session.sent(seq) {
            Err(Error::Pruned { .. } | Error::Invalid { .. }) => Ok(None),
            sent => Ok(sent?.map(|sent| (seq, sent))),
        }
    }

    fn message(&self, shape: Shape, message: &Message, is_new: bool, is_shortened: bool) -> Markup {
        let events = shape.events(&[&message.json], &mut HashMap::new()).unwrap_or_default();
        let side = match events.first() {
            Some(event) if !event.results.is_empty() => "tool",
            Some(event) if Role::of(event) == Role::Assistant => "assistant",
            Some(event) if Role::of(event) == Role::System => "system",
            Some(_) => "user",
            None => "message",
        };
        // A thought is shown too, since this one was sent.
        let pieces = Vec::from_iter(events.iter().flat_map(pieces));
        let is_readable = events.iter().any(|event| !told(event).is_empty());
        html! {
            li .user[side == "user" && message.seq.0 > 0] .bridge[message.seq.0 == 0 && side == "user"] {
                div.meta {
                    span {
                        b.author { (side) }
                        @if is_new { " " span.tag.completed { "new" } }
                        @if is_shortened { " " span.tag.paused { "shortened" } }
                    }
                    @if message.seq.0 > 0 { (self.position(message.seq)) }
                }
                @if is_readable { (content::as_sent(None, &pieces)) } @else { (json::value(&message.json)) }
            }
        }
    }

    fn change(&self, change: &Change) -> Markup {
        let Change { since, same_start, new, gone, gone_events, lines, tools } = change;
        let messages = |count: usize| text::count(count as u64, "message");
        html! {
            div.since {
                h3 { "Since the request for " (self.position(*since)) }
                ul {
                    li { "The same start: " (messages(*same_start)) }
                    li { "New: " (messages(new.len())) }
                    @if *gone > 0 {
                        li {
                            "No longer sent as they were: " (messages(*gone))
                            @if !gone_events.is_empty() { ", from " (self.positions(gone_events)) }
                        }
                    }
                    @for (name, difference) in [("instructions", lines), ("tools", tools)] {
                        @if let Some(difference) = difference { li { "The " (name) " changed" (difference.render()) } }
                    }
                }
            }
        }
    }

    fn positions(&self, seqs: &[Seq]) -> Markup {
        const LINKED_MAX: usize = 12;
        html! {
            @if seqs.len() == 1 { "event" } @else { "events" }
            @for (at, seq) in seqs.iter().take(LINKED_MAX).enumerate() {
                @if at == 0 { " " } @else { ", " }
                (self.position(*seq))
            }
            @if seqs.len() > LINKED_MAX { " and " (text::number((seqs.len() - LINKED_MAX) as u64)) " more" }
        }
    }
}

/// How a request differs from the one before.
struct Change {
    since: Seq,
    /// How many messages both begin with. A provider's cache can serve no more than those.
    same_start: usize,
    /// The places of the messages that the earlier one lacks.
    new: HashSet<usize>,
    gone: usize,
    gone_events: Vec<Seq>,
    lines: Option<Difference>,
    tools: Option<Difference>,
}

impl Change {
    fn of(since: Seq, earlier: &Sent, later: &Sent) -> Self {
        let (old, new) = (&earlier.messages, &later.messages);
        let gone = lacking(old, new);
        let lines = |sent: &Sent| Vec::from_iter(instructions(sent).lines().map(str::to_owned));
        Self {
            since,
            same_start: old.iter().zip(new).take_while(|(old, new)| old.json == new.json).count(),
            new: lacking(new, old).into_iter().collect(),
            gone: gone.len(),
            gone_events: gone
                .iter()
                .map(|at| old[*at].seq)
                .filter(|seq| seq.0 > 0)
                .dedup()
                .collect(),
            lines: (earlier.system != later.system)
                .then(|| Difference::of(lines(earlier), lines(later))),
            tools: (earlier.tools != later.tools)
                .then(|| Difference::of(tool_names(earlier), tool_names(later))),
        }
    }
}

/// The places of the messages that some others have no match for. Each of those matches once.
fn lacking<'a>(messages: &'a [Message], others: &'a [Message]) -> Vec<usize> {
    let mut unmatched = others.iter().map(|it| (it.seq, &it.json)).counts();
    let has_no_match = |it: &'a Message| {
        let left = unmatched.get_mut(&(it.seq, &it.json)).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_none()
    };
    messages.iter().positions(has_no_match).collect()
}

struct Difference {
    removed: Vec<String>,
    added: Vec<String>,
}

impl Difference {
    fn of(earlier: Vec<String>, later: Vec<String>) -> Self {
        let only_in = |some: &[String], others: &[String]| {
            let others = HashSet::<_>::from_iter(others);
            some.iter().filter(|it| !others.contains(it)).take(SHOWN_MAX).cloned().collect()
        };
        Self { removed: only_in(&earlier, &later), added: only_in(&later, &earlier) }
    }

    fn render(&self) -> Markup {
        html! {
            @for line in &self.removed { del { (text::start(line)) } }
            @for line in &self.added { ins { (text::start(line)) } }
        }
    }
}

fn instructions(sent: &Sent) -> String {
    let text = |json: &Json| json.decode().unwrap_or_else(|_| json.as_str().to_owned());
    sent.system.as_ref().map(text).unwrap_or_default()
}

/// Providers nest their declarations differently, and all give a tool a `name`, or else a `type`.
fn tool_names(sent: &Sent) -> Vec<String> {
    fn within(value: &Value) -> Vec<String> {
        match value {
            Value::Array(items) => items.iter().flat_map(within).collect(),
            Value::Object(members) => {
                let member = |name: &str| Some(vec![members.get(name)?.as_str()?.to_owned()]);
                let nested = || Some(Vec::from_iter(members.values().flat_map(within)));
                (member("name").or_else(|| nested().filter(|names| !names.is_empty())))
                    .or_else(|| member("type"))
                    .unwrap_or_else(|| members.keys().cloned().collect())
            }
            _ => Vec::new(),
        }
    }
    within(&sent.tools.as_ref().and_then(|json| json.decode().ok()).unwrap_or_default())
}
