//! A summarizer that needs no model.

use serde_json::Value;

use super::{Summarizer, SummarizerError};
use crate::rules::compaction::plan::Plan;
use crate::types::event::LoggedEvent;

const LINES_MAX: usize = 32;
const LINE_MAX_CHARS: usize = 160;

/// Quotes the beginnings of up to 32 events, spread evenly over the window and what it absorbs.
///
/// It is deterministic and bounded, and says in its first line that it is extractive. It
/// understands nothing, so use a model wherever the details of old turns matter.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExtractiveSummarizer;

impl Summarizer for ExtractiveSummarizer {
    fn summarize(&self, plan: &Plan) -> Result<String, SummarizerError> {
        let absorbed = plan.absorbs.iter().flat_map(|summary| summary.text.lines());
        let absorbed =
            absorbed.filter(|line| !line.starts_with(HEADING) && !line.trim().is_empty());
        let sources: Vec<_> =
            absorbed.map(Source::Line).chain(plan.events.iter().map(Source::Event)).collect();

        let (first, last) = (plan.first_seq, plan.last_seq);
        let mut lines = vec![format!(
            "{HEADING} of events {first} to {last}: extractive, written by no model."
        )];
        lines.extend(spread(&sources).map(|source| match source {
            Source::Line(line) => clip(line),
            Source::Event(event) => clip(&describe(event)),
        }));
        Ok(lines.join("\n"))
    }
}

const HEADING: &str = "Excerpts";

enum Source<'a> {
    Line(&'a str),
    Event(&'a LoggedEvent),
}

/// Evenly spaced items, the first and the last among them.
fn spread<T>(items: &[T]) -> impl Iterator<Item = &T> {
    let count = items.len().min(LINES_MAX);
    (0..count).map(move |index| &items[index * (items.len() - 1) / (count - 1).max(1)])
}

fn describe(event: &LoggedEvent) -> String {
    let mut line = format!("- {}:", if event.author.is_empty() { "event" } else { &event.author });
    for call in &event.calls {
        line += &format!(" [calls {}]", if call.name.is_empty() { &call.id } else { &call.name });
    }
    let Some(content) = event.content() else { return line };
    match content.decode::<Value>() {
        Ok(value) => format!("{line} {}", gist(&value)),
        Err(_) => format!("{line} {content}"),
    }
}

/// What a person would read of a message: its text, where the common shapes keep that.
fn gist(value: &Value) -> String {
    const TELLING: [&str; 9] = [
        "text",
        "content",
        "parts",
        "function_call",
        "functionCall",
        "function_response",
        "functionResponse",
        "args",
        "response",
    ];
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(gist).collect::<Vec<_>>().join(" "),
        _ => TELLING.iter().find_map(|key| value.get(key)).map_or_else(|| value.to_string(), gist),
    }
}

/// On one line, and no longer than the limit.
fn clip(text: &str) -> String {
    let mut chars =
        text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(LINE_MAX_CHARS).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}
