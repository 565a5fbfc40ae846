//! Arguments that several commands share.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use longlog::SessionKey;

use crate::terminal;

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
