//! JSON for people. It is laid out by its tokens, so numbers and the order of keys stay as written.

use maud::{Markup, html};
use serde::de::IgnoredAny;

use super::text;

/// Longer JSON is folded.
const LINE_MAX_BYTES: usize = 200;
/// Past this, indentation would be most of the page.
const INDENT_MAX_DEPTH: usize = 16;

/// Arguments, a result or a state's value, whether or not it is JSON.
pub fn value(value: &str) -> Markup {
    match value.len() {
        _ if !is_json(value) => text::prose(value),
        ..=LINE_MAX_BYTES => html! { code.json { (laid_out(value, false)) } },
        _ => text::folded(value, block(value)),
    }
}

/// Text as it was written, unless it is a JSON object or array.
pub fn text(words: &str) -> Markup {
    if is_structure(words) { value(words) } else { text::prose(words) }
}

/// Valid JSON, with a line for each member.
pub fn block(json: &str) -> Markup {
    html! { pre.json { (laid_out(text::start(json), true)) (text::rest(json)) } }
}

/// Whether a text is a JSON object or array.
pub fn is_structure(text: &str) -> bool {
    text.starts_with(['{', '[']) && is_json(text)
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn laid_out(json: &str, on_lines: bool) -> Markup {
    let (tokens, mut depth) = (Vec::from_iter(tokens(json)), 0_usize);
    let mut gap_between = |token, next| {
        let (opens, closes) = (matches!(token, "{" | "["), matches!(next, "}" | "]"));
        depth = (depth + usize::from(opens)).saturating_sub(usize::from(closes));
        match token {
            _ if on_lines && (token == "," || opens != closes) => {
                format!("\n{}", "  ".repeat(depth.min(INDENT_MAX_DEPTH)))
            }
            ":" | "," => " ".to_owned(),
            _ => String::new(),
        }
    };
    html! {
        @for (at, &token) in tokens.iter().enumerate() {
            @let next = tokens.get(at + 1).copied().unwrap_or_default();
            @match token {
                "{" | "}" | "[" | "]" | ":" | "," => (token),
                _ if next == ":" => span.key { (token) },
                _ if token.starts_with('"') => span.string { (token) },
                _ => span.literal { (token) },
            }
            (gap_between(token, next))
        }
    }
}

/// The JSON may be cut off anywhere.
fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    const MARKS: [char; 6] = ['{', '}', '[', ']', ':', ','];
    std::iter::from_fn(move || {
        json = json.trim_start();
        let mut is_escaped = false;
        let ends_string = |c| {
            let ends = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            ends
        };
        let end = match json.chars().next()? {
            '"' => json[1..].find(ends_string).map(|at| at + 2),
            mark if MARKS.contains(&mark) => Some(1),
            _ => json.find(|c: char| MARKS.contains(&c) || c.is_whitespace()),
        };
        let token;
        (token, json) = json.split_at(end.unwrap_or(json.len()));
        Some(token)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without_tags(markup: Markup) -> String {
        markup.0.split(['<', '>']).step_by(2).collect::<String>().replace("&quot;", "\"")
    }

    #[test]
    fn layout_keeps_every_token_as_written() {
        let json = r#"{"z":1.0, "a\"]":[12345678901234567890123,{},"é\\"]}"#;
        let lines = r#"{
  "z": 1.0,
  "a\"]": [
    12345678901234567890123,
    {},
    "é\\"
  ]
}"#;
        assert_eq!(without_tags(block(json)), lines);
        for (end, _) in json.char_indices() {
            assert_eq!(String::from_iter(tokens(&json[..end])), json[..end].replace(' ', ""));
        }
    }
}
