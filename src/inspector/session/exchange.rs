//! Tool calls, paired with their results.

use std::collections::HashMap;

use super::SHOWN_MAX;
use crate::dialect::part::Part;
use crate::dialect::parts;
use crate::inspector::html::json;
use crate::rules::log::answer::is_final;
use crate::types::event::{Call, Event, LoggedEvent, Seq};

/// What an event says, in the pieces that a conversation shows.
pub enum Piece<'a> {
    /// With its place among the event's parts, by which a file is fetched.
    Part(usize, Part<'a>),
    Call {
        id: Option<&'a str>,
        tool: String,
        arguments: String,
    },
    Result {
        call: String,
        tool: Option<String>,
        value: String,
    },
}

pub fn pieces(event: &Event) -> Vec<Piece<'_>> {
    let mut calls = Vec::from_iter(&event.calls);
    let piece = |(place, part)| match part {
        Part::Call { id, tool, arguments } => {
            let at = calls.iter().position(|call| call.id == id);
            Piece::Call { id: at.map(|at| &*calls.remove(at).id), tool, arguments }
        }
        Part::Result { call, tool, value } => Piece::Result { call, tool, value },
        part => Piece::Part(place, part),
    };
    let mut pieces = Vec::from_iter(parts(event).into_iter().enumerate().map(piece));
    // Whatever the payload has, a call must be shown for its result to be shown with it.
    pieces.extend(calls.into_iter().map(|Call { id, name, .. }| Piece::Call {
        id: Some(id),
        tool: name.clone(),
        arguments: String::new(),
    }));
    // An event of no framework's names its call in the header, and has the rest as its payload.
    let payload_belongs = match &mut pieces[..] {
        [Piece::Result { value, .. }, Piece::Part(_, Part::Text(text))] => Some((value, text)),
        [Piece::Call { arguments, .. }, Piece::Part(_, Part::Text(text))] => {
            json::is_structure(text).then_some((arguments, text))
        }
        _ => None,
    };
    if let Some((place, payload)) = payload_belongs.filter(|(place, _)| place.is_empty()) {
        std::mem::swap(place, payload);
        pieces.pop();
    }
    pieces
}

/// What a model gets of an event: neither thoughts nor a framework's bookkeeping.
pub fn told(event: &Event) -> Vec<Piece<'_>> {
    let mut pieces = pieces(event);
    pieces.retain(|piece| !matches!(piece, Piece::Part(_, Part::Thought(_) | Part::Aside(_))));
    pieces
}

/// A call, and the results that it has had.
pub struct Exchange<'a> {
    pub caller: &'a LoggedEvent,
    pub call: &'a Call,
    pub answers: Vec<Answer<'a>>,
}

pub struct Answer<'a> {
    pub event: &'a LoggedEvent,
    pub value: String,
    pub is_final: bool,
}

impl Exchange<'_> {
    /// In seconds. It is unknown for a call and a result that were stored together, since one commit
    /// gives its events one time.
    pub fn time_until(&self, answer: &LoggedEvent) -> Option<f64> {
        Some(answer.timestamp? - self.caller.timestamp?).filter(|seconds| *seconds > 0.0)
    }
}

/// The exchanges among some events.
#[derive(Default)]
pub struct Exchanges<'a> {
    all: Vec<Exchange<'a>>,
    /// Indexes into `all`, by an event's position and a call's id.
    made: HashMap<(Seq, &'a str), usize>,
    answered: HashMap<(Seq, String), usize>,
}

impl<'a> Exchanges<'a> {
    /// A result belongs to the latest earlier call with its id, on its own side of any rewind.
    pub fn among(events: impl Iterator<Item = &'a LoggedEvent>) -> Self {
        let (mut found, mut latest) = (Self::default(), HashMap::<_, usize>::new());
        for event in events {
            let mut values = values(event);
            for result in &event.results {
                let Some(&at) = latest.get(&(&result.id, event.rewound)) else { continue };
                let Exchange { caller, call, answers } = &mut found.all[at];
                let is_final = is_final(result, event, call.long_running.then_some(&caller.author));
                let value = values.remove(&result.id).unwrap_or_default();
                answers.push(Answer { event, value, is_final });
                found.answered.insert((event.seq, result.id.clone()), at);
            }
            // A call that is not shown cannot show its result.
            let is_shown = event.calls.is_empty() || pieces(event).len() <= SHOWN_MAX;
            for call in &event.calls {
                if !is_shown {
                    latest.remove(&(&call.id, event.rewound));
                    continue;
                }
                latest.insert((&call.id, event.rewound), found.all.len());
                found.made.insert((event.seq, &call.id), found.all.len());
                found.all.push(Exchange { caller: event, call, answers: Vec::new() });
            }
        }
        found
    }

    pub fn made_by(&self, event: &LoggedEvent, call: &'a str) -> Option<&Exchange<'a>> {
        self.made.get(&(event.seq, call)).map(|at| &self.all[*at])
    }

    pub fn answered_by(&self, event: &LoggedEvent, call: &str) -> Option<&Exchange<'a>> {
        self.answered.get(&(event.seq, call.to_owned())).map(|at| &self.all[*at])
    }
}

/// Its results, by their calls' ids.
fn values(event: &LoggedEvent) -> HashMap<String, String> {
    let pieces = if event.results.is_empty() { Vec::new() } else { pieces(event) };
    let results = pieces.into_iter().filter_map(|piece| match piece {
        Piece::Result { call, value, .. } => Some((call, value)),
        _ => None,
    });
    results.collect()
}
