//! An event as text, for a person or for a model.
//!
//! A dialect reads the payload as a list of [`Part`]s, and all here works on those.

pub(crate) mod passage;
pub(crate) mod recall;
pub(crate) mod shorten;
pub(crate) mod tokens;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::dialect::part::{Part, join};
use crate::dialect::plain::Reading;
use crate::dialect::{parts, parts_with};
use crate::types::event::Event;

impl Event {
    /// What it says and does, for a person: its text, calls and results, with files by name and
    /// type. The text is not escaped, and its form may change.
    pub fn describe(&self) -> String {
        let words = parts_with(self, Reading::Whole).into_iter().map(|part| match part {
            Part::Text(text) | Part::Thought(text) | Part::Note(text) | Part::Aside(text) => text,
            Part::Hidden(_) => String::new(),
            Part::Call { tool, arguments, .. } => join(["→", &tool, &arguments]),
            Part::Result { call, tool, value } => join(["←", &tool.unwrap_or(call), &value]),
            Part::File(file) => file.to_string(),
        });
        join(words)
    }
}

/// All of an event that a model may be shown. Its thoughts and a framework's bookkeeping are not.
pub(crate) fn for_model(event: &Event) -> String {
    shown(parts(event))
}

/// As [`for_model`], for an excerpt: it leaves out the fields around a message's words.
pub(crate) fn gist(event: &Event) -> String {
    shown(parts_with(event, Reading::Words))
}

fn shown(parts: Vec<Part>) -> String {
    join(parts.into_iter().map(Part::told))
}

/// Who a model is told that an event came from.
pub(crate) fn speaker(event: &Event) -> &str {
    if event.author.is_empty() { "event" } else { &event.author }
}

/// A timestamp to the second, unless it is of no time that a calendar has.
pub(crate) fn time(timestamp: f64) -> Option<Timestamp> {
    Timestamp::from_second(timestamp.floor() as i64).ok()
}

/// Its day in UTC.
pub(crate) fn day(timestamp: f64) -> Option<Date> {
    Some(Offset::UTC.to_datetime(time(timestamp)?).date())
}

/// The start of a text, on one line of at most so many characters.
pub(crate) fn clip(text: &str, max_chars: usize) -> String {
    let words = text.split_whitespace();
    let mut chars = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}
