//! A session as ADK's session JSON.

use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use super::event_to_json;
use crate::api::session::Session;
use crate::rules::log::read::Read;
use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Point, Seq};
use crate::types::json::Json;
use crate::types::session::SessionInfo;
use crate::types::state::State;

/// Writes a session's state and stored events as the JSON of an ADK `Session`, an event a line
/// and a page at a time. Returns the session as it was when the export began, which tells
/// whether retention has removed any events.
///
/// Each event is written as [`event_to_json`] gives it. ADK can only rewind to an invocation, so
/// if the session was ever rewound to another point, its undone events are left out.
///
/// # Errors
/// Those of `out`, and those of the store as an [`io::Error`] around an [`Error`](crate::Error).
pub fn export(session: &Session, mut out: impl Write) -> io::Result<SessionInfo> {
    let start = session.read(&Read::all().limit(1).with_state()).map_err(io::Error::other)?;
    let (info, state) = (start.session, start.state.unwrap_or_default());
    let state: State = state.into_iter().map(|(key, value)| (key, value.minified())).collect();
    let [id, app, user] =
        [&info.key.id, &info.key.app, &info.key.user].map(|name| Json::from(&**name));
    write!(out, r#"{{"id":{id},"appName":{app},"userId":{user},"state":"#)?;
    serde_json::to_writer(&mut out, &state)?;

    write!(out, r#","events":["#)?;
    for (index, json) in events(session, info.last_seq).enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(out, "{separator}\n{}", json.map_err(io::Error::other)?)?;
    }

    let created = info.created_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let updated = Json::from(info.last_timestamp.unwrap_or(created));
    writeln!(out, "\n],\"lastUpdateTime\":{updated}}}")?;
    Ok(info)
}

fn events(session: &Session, last: Seq) -> impl Iterator<Item = Result<Json>> {
    // Few sessions have an undone event, so the log is searched only on meeting one.
    let mut omits_undone = None;
    let mut exported = move |event: LoggedEvent| {
        if event.rewound && omits_undone.is_none() {
            omits_undone = Some(has_rewind_unknown_to_adk(session, event.seq, last)?);
        }
        let is_omitted = event.rewound && omits_undone == Some(true);
        (!is_omitted).then(|| event_to_json(&event)).transpose()
    };
    let stored = session.events(Read::all().to(last));
    stored.filter_map(move |event| event.and_then(&mut exported).transpose())
}

fn has_rewind_unknown_to_adk(session: &Session, first: Seq, last: Seq) -> Result<bool> {
    for event in session.events(Read { skip_pruned: true, ..Read::from_seq(first).to(last) }) {
        if !matches!(event?.rewind, None | Some(Point::Invocation(_))) {
            return Ok(true);
        }
    }
    Ok(false)
}
