//! Which events a read or a search is to give.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use super::stored;
use crate::dialect::is_private;
use crate::ledger::Ledger;
use crate::render::recall;
use crate::types::error::Result;
use crate::types::event::LoggedEvent;

/// Conditions on an event, all of which must hold. The default has none.
///
/// A search tries them on each match in turn, so conditions that few matches pass make it slower.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// By this author.
    pub author: Option<String>,
    /// A call of this tool, or an answer to one from within 256 positions.
    pub tool: Option<String>,
    /// Of this invocation.
    pub invocation: Option<String>,
    /// With this timestamp or a later one.
    pub since: Option<SystemTime>,
    /// With a timestamp before this.
    pub until: Option<SystemTime>,
    /// Neither undone nor a rewind's marker.
    pub live: bool,
    /// Only the live events that one agent may see, and of those only what it may be shown.
    pub viewer: Option<Viewer>,
}

/// An agent, by where it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Viewer {
    /// It sees the events of this branch and of those above it, or without one those of all that
    /// do not run inside a tool.
    pub branch: Option<String>,
    /// It sees the events of this isolated task alone, or without one those of none.
    pub scope: Option<String>,
}

impl Viewer {
    /// Whether it may be shown what belongs to a branch.
    pub fn sees_branch(&self, branch: &str) -> bool {
        let own = self.branch.as_deref().unwrap_or_default();
        let is_below =
            own.strip_prefix(branch).is_some_and(|it| it.is_empty() || it.starts_with('.'));
        (own.is_empty() && !is_private(branch)) || branch.is_empty() || is_below
    }
}

impl Selection {
    pub(crate) fn is_everything(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it may well pass over most events.
    pub(crate) fn is_narrow(&self) -> bool {
        *self != Self { live: self.live, ..Self::default() }
    }

    pub(crate) fn shows(&self, event: &LoggedEvent) -> bool {
        self.viewer.as_ref().is_none_or(|viewer| {
            event.is_live()
                && viewer.scope == event.scope
                && viewer.sees_branch(&event.dialect().branch(event))
        })
    }

    /// An event without what no agent is shown, if the reader is one.
    pub(crate) fn trim(&self, event: LoggedEvent) -> LoggedEvent {
        if self.viewer.is_some() { event.dialect().shown(&event).into_owned() } else { event }
    }

    /// The timestamps that it admits.
    pub(crate) fn times(&self) -> Range<f64> {
        self.since.map_or(f64::NEG_INFINITY, seconds)..self.until.map_or(f64::INFINITY, seconds)
    }

    pub(crate) fn admits(&self, ledger: &Ledger, event: &LoggedEvent) -> Result<bool> {
        Ok(self.author.as_ref().is_none_or(|author| *author == event.author)
            && (self.invocation.is_none() || self.invocation == event.invocation_id)
            && self.times().contains(&event.timestamp.unwrap_or_default())
            && (!self.live || event.is_live())
            && self.shows(event)
            && self.tool.as_ref().map_or(Ok(true), |tool| uses(ledger, event, tool))?)
    }
}

fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH)
        .map_or_else(|it| -it.duration().as_secs_f64(), |it| it.as_secs_f64())
}

fn uses(ledger: &Ledger, event: &LoggedEvent, tool: &String) -> Result<bool> {
    if recall::tools(event).contains(tool) {
        return Ok(true);
    }
    let callers = stored::callers(ledger, event, event.seq.0)?;
    let mut calls = callers.iter().flat_map(|caller| &caller.calls);
    Ok(calls.any(|call| call.name == *tool && event.results.iter().any(|it| it.id == call.id)))
}
