//! Arguments that several commands share.

use std::time::{Duration, SystemTime};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};
use longlog::{Selection, SessionKey};

use crate::cli::terminal;

#[derive(clap::Args)]
pub struct SessionName {
    /// The application
    app: String,
    /// The user
    user: String,
    /// The session's id
    session: String,
}

impl From<&SessionName> for SessionKey {
    fn from(name: &SessionName) -> Self {
        (&name.app, &name.user, &name.session).into()
    }
}

#[derive(clap::Args)]
pub struct Width {
    /// Do not cut text to fit the terminal
    #[arg(long)]
    full: bool,
}

impl Width {
    pub fn columns(&self) -> Option<usize> {
        terminal::width().filter(|_| !self.full)
    }
}

#[derive(clap::Args)]
pub struct Only {
    /// Only events by this author
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    /// Only the calls of this tool, and their results
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only the events of this invocation
    #[arg(long, value_name = "ID")]
    invocation: Option<String>,
    /// Only events from this time on, such as 2026-03-01, "2026-03-01 14:30" or 2h (ago)
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<SystemTime>,
    /// Only events before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<SystemTime>,
}

impl From<Only> for Selection {
    fn from(only: Only) -> Self {
        let mut selection = Self::default();
        (selection.author, selection.tool) = (only.author, only.tool);
        (selection.invocation, selection.since, selection.until) =
            (only.invocation, only.since, only.until);
        selection
    }
}

/// A time without an offset is in the local zone, as the commands print them.
fn time(text: &str) -> Result<SystemTime, &'static str> {
    let seconds = || {
        Timestamp::from_microsecond(
            (text.parse::<f64>().ok().filter(|it| it.is_finite())? * 1e6) as i64,
        )
        .ok()
    };
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = || Timestamp::now().checked_sub(duration(text).ok()?).ok();
    // `20260301` is a date, and not some seconds in 1970.
    let time = text.parse::<Timestamp>().ok().or_else(local).or_else(seconds).or_else(ago);
    time.and_then(|time| time.try_into().ok()).ok_or(
        "expected a date or a time such as 2026-03-01T14:30, seconds since 1970, or an age such as 2h",
    )
}

/// Such as `90s`, `12h`, `30d` or `2w`. Months and years have no fixed length.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<Span>().ok();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    signed
        .and_then(|signed| Duration::try_from(signed).ok())
        .ok_or("expected a duration in units up to weeks, such as 90s, 15m, 12h, 30d or 2w")
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
