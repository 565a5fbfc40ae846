//! Text, numbers and times for people.

use std::time::SystemTime;

use jiff::Timestamp;
use maud::{Markup, html};

use crate::render::clip;
use crate::rules::recall::hit::matches;
use crate::types::event::Seq;

/// Longer text is folded.
const OPEN_MAX_BYTES: usize = 700;
const OPEN_MAX_LINES: usize = 10;
const PREVIEW_CHARS: usize = 240;
/// A payload may have 64 MiB, and a page shows a hundred.
pub const SHOWN_MAX_BYTES: usize = 20_000;

/// Stored text of any length, with its line breaks.
pub fn prose(text: &str) -> Markup {
    if text.len() <= OPEN_MAX_BYTES && text.lines().count() <= OPEN_MAX_LINES {
        return html! { div.prose { (text) } };
    }
    folded(text, html! { div.prose { (start(text)) (rest(text)) } })
}

/// A text with the words of a query marked in it.
pub fn marked(text: &str, query: &str) -> Markup {
    let matches = matches(text, query);
    let ends = [0].into_iter().chain(matches.iter().map(|found| found.end));
    html! {
        @for (end, found) in ends.zip(&matches) { (text[end..found.start]) mark { (text[found.clone()]) } }
        (text[matches.last().map_or(0, |found| found.end)..])
    }
}

/// The first words of a text, which open into all of it.
pub fn folded(text: &str, whole: Markup) -> Markup {
    html! { details.folded { summary { span { (clip(start(text), PREVIEW_CHARS)) } } (whole) } }
}

/// As much of a text as a page shows.
pub fn start(text: &str) -> &str {
    &text[..(0..=SHOWN_MAX_BYTES).rfind(|at| text.is_char_boundary(*at)).unwrap_or(0)]
}

/// Says what [`start`] leaves out, if anything.
pub fn rest(text: &str) -> Markup {
    let left = text.len() - start(text).len();
    html! { @if left > 0 { span.cut { "… and " (count(left as u64, "more byte")) ". An event's Text tab has all of it." } } }
}

/// "1,200".
pub fn number(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

/// "1 event", "1,200 events".
pub fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// "event 3", "events 3–7".
pub fn span(Seq(first): Seq, Seq(last): Seq) -> String {
    match first == last {
        true => format!("event {}", number(first)),
        false => format!("events {}–{}", number(first), number(last)),
    }
}

/// Timestamps are the caller's data, so the time between two may be none that makes sense.
pub fn duration(seconds: f64) -> Option<String> {
    let whole = seconds as u64;
    Some(match seconds {
        0.0..0.001 => "under 1 ms".to_owned(),
        0.0..0.9995 => format!("{:.0} ms", seconds * 1000.0),
        0.0..60.0 => format!("{seconds:.1} s"),
        0.0..3600.0 => format!("{} min {} s", whole / 60, whole % 60),
        0.0..86_400.0 => format!("{} h {} min", whole / 3600, whole / 60 % 60),
        0.0..1e9 => format!("{} d {} h", whole / 86_400, whole / 3600 % 24),
        _ => return None,
    })
}

/// A time of the store's clock. The script says how long ago that was.
pub fn age(time: SystemTime) -> Markup {
    html! { @if let Ok(time) = Timestamp::try_from(time) { (stamp(time, "age")) } }
}

/// An event's timestamp, if it is a date at all. The script puts it in the visitor's zone.
pub fn timestamp(seconds: Option<f64>) -> Markup {
    html! { @if let Some(time) = seconds.and_then(time) { (stamp(time, "clock")) } }
}

/// To the millisecond.
pub fn time(seconds: f64) -> Option<Timestamp> {
    Timestamp::from_millisecond((seconds * 1e3).floor() as i64).ok()
}

fn stamp(time: Timestamp, style: &str) -> Markup {
    html! {
        time class=(style) datetime=(format!("{time:.3}")) {
            (time.strftime("%Y-%m-%d %H:%M:%S UTC"))
        }
    }
}
