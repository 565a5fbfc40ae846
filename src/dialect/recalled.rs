//! Telling the calls and answers of the recall tools from those of a user's tools of the same name.

use serde_json::value::RawValue;

use super::json::Object;

pub(crate) const SEARCH: &str = "search_history";
pub(crate) const READ: &str = "read_history";
/// ADK's own tool, which asks the memory service.
const LOAD_MEMORY: &str = "load_memory";
const PARAMETERS: &[&str] =
    &["query", "since", "until", "page", "session", "firstseq", "lastseq", "offset"];

pub(crate) fn is_call(tool: &str, arguments: &str) -> bool {
    let others = || Object::parse(arguments.as_bytes()).unwrap_or_default().without(PARAMETERS);
    [SEARCH, READ, LOAD_MEMORY].contains(&tool) && others().0.is_empty()
}

/// Whether a result only repeats other events.
pub(crate) fn is_answer(tool: Option<&str>, value: &str) -> bool {
    let may_be_ours = tool.is_none_or(|tool| [SEARCH, READ].contains(&tool));
    (may_be_ours && !quoted(value).is_empty())
        || (tool == Some(LOAD_MEMORY) && value.contains("\"memories\""))
}

/// An event that an answer repeats.
pub(crate) struct Quoted {
    /// The id of its session, unless that is the answer's own.
    pub session: Option<String>,
    pub seq: u64,
}

/// What a result quotes, if it has the form of a recall tool's answer.
pub(crate) fn quoted(value: &str) -> Vec<Quoted> {
    let answer = value.contains("\"seq\"").then(|| Object::parse(value.as_bytes())).flatten();
    let Some(answer) = answer else { return Vec::new() };
    let entries = [answer.list("hits"), answer.list("events")].concat();
    let with_neighbours = entries.into_iter().flat_map(|entry| {
        let members = Object::of(entry);
        let session = members.text("session").or_else(|| answer.text("session"));
        let quoted =
            [Some(entry), members.get("before"), members.get("after")].into_iter().flatten();
        quoted.map(move |entry| Some(Quoted { session: session.clone(), seq: position(entry)? }))
    });
    with_neighbours.collect::<Option<_>>().unwrap_or_default()
}

fn position(entry: &RawValue) -> Option<u64> {
    let entry = Object::of(entry);
    entry.text("seq").filter(|_| entry.has("author") && entry.has("text"))?.parse().ok()
}
