//! The summary of a path's start. A path may fork, so its summaries are events of its session.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Dialect;
use super::message::BOOKKEEPER;
use super::part::Part;
use crate::types::error::Result;
use crate::types::event::Event;
use crate::types::json::Json;

const CONTENT_TYPE: &str = "application/vnd.longlog.summary+json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PathSummary {
    pub text: String,
    /// How many of the path's positions it covers, together with the earlier summaries.
    pub end: usize,
    /// Of those positions. It serves every path that begins with them.
    pub digest: u64,
    /// The positions of the earlier summaries, the oldest first.
    pub earlier: Vec<u64>,
    /// The least and the greatest position that it covers itself, and the same of their timestamps.
    pub seqs: (u64, u64),
    pub times: (f64, f64),
    /// The least and the greatest timestamp of all that its summarizer was given.
    pub given_times: (f64, f64),
    /// The positions of the system messages so far, which stay in the prompt.
    pub standing: Vec<u64>,
    /// That of the user's last message so far.
    pub opener: Option<u64>,
    /// Whether its window ended before the backlog did.
    pub has_more: bool,
}

impl PathSummary {
    /// `None` for any other event, and for one that has been redacted.
    pub fn of(event: &Event) -> Option<Self> {
        (event.content_type == CONTENT_TYPE).then(|| serde_json::from_slice(&event.payload).ok())?
    }

    pub fn event(&self) -> Result<Event> {
        Ok(Event::new(CONTENT_TYPE, Json::encode(self)?.to_string()).author(BOOKKEEPER))
    }
}

pub(super) struct Summaries;

impl Dialect for Summaries {
    fn reads(&self, content_type: &str) -> bool {
        content_type == CONTENT_TYPE
    }

    /// Its text is an aside, so that no search shows it to an agent on another path.
    fn parts<'a>(&self, event: &'a Event) -> Option<Vec<Part<'a>>> {
        let PathSummary { text, seqs: (first, last), .. } = PathSummary::of(event)?;
        Some(vec![Part::Aside(format!("[summary of {first} to {last}]")), Part::Aside(text)])
    }

    fn summarized_times(&self, event: &Event) -> Option<RangeInclusive<f64>> {
        // Reading a float from JSON may be off by its last digit.
        const MARGIN: f64 = 1e-3;
        PathSummary::of(event).map(|it| it.given_times.0 - MARGIN..=it.given_times.1 + MARGIN)
    }
}
