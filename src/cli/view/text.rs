//! Text, numbers and times for people. Stored text passes through [`escape`] or [`fit`].

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use indicatif::{HumanBytes, HumanCount};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use longlog::{Seq, escaped};

/// Text on one line, with nothing in it that a terminal would obey.
pub fn escape(text: impl Display) -> String {
    escaped(&text.to_string()).collect()
}

/// As [`escape`], for each line of a text.
pub fn escape_lines(text: &str) -> String {
    text.lines().map(escape).collect::<Vec<_>>().join("\n")
}

/// As [`escape`], cut to a number of columns if one is given.
pub fn fit(text: &str, columns: Option<usize>) -> String {
    let Some(columns) = columns else { return escape(text) };
    // Enough characters to fill the line even if most of them are combining marks.
    let start: String = escaped(text).take(columns * 8 + 1).collect();
    console::truncate_str(&start, columns, "…").into_owned()
}

/// A message without the credentials of any URL or connection string that it quotes.
pub fn redact(message: &str) -> String {
    message.lines().map(redact_line).collect::<Vec<_>>().join("\n")
}

fn redact_line(line: &str) -> String {
    // A mistyped URL has a password too, and may hold any character in it.
    let mut line = line.to_owned();
    if let Some((scheme, at)) = line.find(":/").zip(line.rfind('@')).filter(|(s, at)| s < at) {
        let slashes = if line[scheme..].starts_with("://") { "://" } else { ":/" };
        line.replace_range(scheme + slashes.len()..at, "***");
    }
    let mut pieces = line.split("password=");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |line, rest| {
        let end = rest.find(['&', ' ']).unwrap_or(rest.len());
        line + "password=***" + &rest[end..]
    })
}

/// "1 event", "1,200 events", "2 summaries".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match (number.try_into().unwrap_or(u64::MAX), noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (number, Some(stem)) => format!("{} {stem}ries", HumanCount(number)),
        (number, None) => format!("{} {noun}s", HumanCount(number)),
    }
}

/// "event 3", "events 3–7".
pub fn span(first: Seq, last: Seq) -> String {
    if first == last { format!("event {first}") } else { format!("events {first}–{last}") }
}

pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

pub fn duration(duration: Duration) -> String {
    let signed = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    match duration.as_secs() {
        seconds if seconds > 0 && seconds % 86_400 == 0 => format!("{}d", seconds / 86_400),
        _ => format!("{signed:#}"),
    }
}

/// A time of the store's clock, in the local zone.
pub fn time(time: SystemTime) -> String {
    Timestamp::try_from(time).map_or_else(|_| "?".to_owned(), local)
}

/// An event's timestamp, in the local zone. It is the caller's data, so it may be no date at all.
pub fn timestamp(seconds: f64) -> String {
    Timestamp::from_second(seconds.floor() as i64).map_or_else(|_| format!("{seconds:e}"), local)
}

fn local(time: Timestamp) -> String {
    TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
