//! An event as text to search, and to read back.

use crate::dialect::json::{unescaped, without_colours};
use crate::dialect::part::{Part, join};
use crate::dialect::{is_a_frameworks, parts, recalled};
use crate::types::event::{Event, LoggedEvent};

/// What a model may be shown of an event, with no escape left in its JSON. Calls and answers of the
/// recall tools are left out, since they would be found in place of what they quote.
pub(crate) fn text(event: &LoggedEvent) -> String {
    if event.redacted || event.rewinds_to.is_some() {
        return String::new();
    }
    let mut parts = parts(event);
    // Without a framework, the payload holds the arguments of the header's calls.
    let calls_only_recall = event.calls.iter().all(|call| recalled::is_call(&call.name, ""));
    if !is_a_frameworks(event) && !event.calls.is_empty() && calls_only_recall {
        return String::new();
    }
    parts.retain(|part| match part {
        Part::Call { tool, arguments, .. } => !recalled::is_call(tool, arguments),
        Part::Result { tool, value, .. } => !recalled::is_answer(tool.as_deref(), value),
        Part::Text(text) => event.results.is_empty() || !recalled::is_answer(None, text),
        _ => true,
    });
    join(parts.into_iter().map(|part| match part {
        Part::Call { tool, arguments, .. } => join([format!("{tool} →"), unescaped(arguments)]),
        Part::Result { tool, value, .. } => {
            join([tool.map(|tool| format!("{tool} ←")).unwrap_or_default(), unescaped(value)])
        }
        other => unescaped(other.told()),
    }))
}

/// The same text, as it is indexed.
pub(crate) fn searchable(event: &LoggedEvent) -> String {
    without_colours(text(event))
}

/// The events that it quotes, if it is an answer of a recall tool.
pub(crate) fn quoted(event: &Event) -> Vec<recalled::Quoted> {
    let parts = if event.results.is_empty() { Vec::new() } else { parts(event) };
    let answers = parts.into_iter().flat_map(|part| match part {
        Part::Result { value: json, .. } | Part::Text(json) => recalled::quoted(&json),
        _ => Vec::new(),
    });
    answers.collect()
}

/// The tools that an event calls or answers. Where only the call names it, the author stands in.
pub(crate) fn tools(event: &Event) -> Vec<String> {
    if event.calls.is_empty() && event.results.is_empty() {
        return Vec::new();
    }
    let tools = parts(event).into_iter().filter_map(|part| match part {
        Part::Call { tool, .. } | Part::Result { tool: Some(tool), .. } => Some(tool),
        Part::Result { tool: None, .. } => Some(event.author.clone()),
        _ => None,
    });
    tools.collect()
}
