//! An event as text to search, and to read back.

use super::part::{Part, parts};
use super::{adk, chat, join, shown};
use crate::types::event::{Event, LoggedEvent};

/// The tools by which an agent looks into its history, ADK's own included.
const TOOLS: [&str; 3] = ["search_history", "read_history", "load_memory"];

/// What a model may be shown of an event, with no escape left in its JSON. Calls and answers of the
/// recall tools are left out, since they would be found in place of what they quote.
pub(crate) fn text(event: &LoggedEvent) -> String {
    if event.redacted || event.rewinds_to.is_some() {
        return String::new();
    }
    let mut parts = parts(event);
    let is_only_recall =
        |part: &Part| tool_of(part, event).is_none_or(|tool| TOOLS.contains(&tool));
    // Unless a framework's payload ties each value to its call, they stand or fall together.
    let is_untied = event.content_type != adk::CONTENT_TYPE && !chat::is_chat(event);
    if is_untied
        && parts.iter().any(|part| is_recall(part, event))
        && parts.iter().all(is_only_recall)
    {
        return String::new();
    }
    parts.retain(|part| !is_recall(part, event));
    join(parts.into_iter().map(|part| match part {
        Part::Text(text) => unescaped(text),
        Part::Call { tool, arguments } => join([format!("{tool} →"), unescaped(arguments)]),
        Part::Result { tool, value, .. } => {
            join([tool.map(|tool| format!("{tool} ←")).unwrap_or_default(), unescaped(value)])
        }
        other => shown(vec![other]),
    }))
}

/// The positions of the events that it quotes, if it is an answer of a recall tool.
pub(crate) fn quoted(event: &Event) -> Vec<u64> {
    let parts = if event.results.is_empty() { Vec::new() } else { parts(event) };
    if !parts.iter().any(|part| is_recall(part, event)) {
        return Vec::new();
    }
    let number = |text: &str| text.split([',', '}']).next()?.trim().parse().ok();
    let answers = parts.into_iter().filter_map(|part| match part {
        Part::Result { value: json, .. } | Part::Text(json) => Some(unescaped(json)),
        _ => None,
    });
    join(answers).split("\"seq\":").skip(1).filter_map(number).collect()
}

/// The tools that an event calls or answers. Where only the call names it, the author stands in.
pub(crate) fn tools(event: &Event) -> Vec<String> {
    if event.calls.is_empty() && event.results.is_empty() {
        return Vec::new();
    }
    parts(event).iter().filter_map(|part| tool_of(part, event)).map(str::to_owned).collect()
}

fn is_recall(part: &Part, event: &Event) -> bool {
    tool_of(part, event).is_some_and(|tool| TOOLS.contains(&tool))
}

fn tool_of<'a>(part: &'a Part, event: &'a Event) -> Option<&'a str> {
    match part {
        Part::Call { tool, .. } | Part::Result { tool: Some(tool), .. } => Some(tool),
        Part::Result { tool: None, .. } => Some(&event.author),
        _ => None,
    }
}

/// JSON with its strings decoded, or `\n` would run into the next word and `\u4e2d` be none.
pub(crate) fn unescaped(json: String) -> String {
    fn decode(json: &str, levels: u8, into: &mut String) {
        let mut rest = json;
        while levels > 0
            && json.starts_with(['{', '['])
            && let Some(at) = rest.find('"')
        {
            let mut strings = serde_json::Deserializer::from_str(&rest[at..]).into_iter::<String>();
            let Some(Ok(string)) = strings.next() else { break };
            into.push_str(&rest[..=at]);
            // Arguments and results often come as JSON within a string.
            decode(&string, levels - 1, into);
            into.push('"');
            rest = &rest[at + strings.byte_offset()..];
        }
        into.push_str(rest);
    }
    if !json.contains('\\') {
        return json;
    }
    let mut text = String::with_capacity(json.len());
    decode(&json, 3, &mut text);
    text
}
