//! An event on one line, for people.

use std::collections::BTreeMap;

use console::{Alignment, Style, measure_text_width, pad_str, style};
use longlog::{Json, LoggedEvent, Seq, adk};

use super::text::{fit, size};

const AUTHOR_COLUMNS: usize = 12;
/// However narrow the terminal, an event says this much.
const GIST_MIN_COLUMNS: usize = 20;

/// Lays events out in columns: position, author, and what happened.
pub struct EventLines {
    seq_columns: usize,
    width: Option<usize>,
}

impl EventLines {
    /// Lines are cut to `width`, if one is given.
    pub fn new(last_seq: Seq, width: Option<usize>) -> Self {
        Self { seq_columns: last_seq.to_string().len(), width }
    }

    /// `prefix` and `detail` are printed as they are, before and after the position.
    pub fn line(&self, prefix: &str, event: &LoggedEvent, detail: &str) -> String {
        let seq = style(format!("{:>1$}", event.seq.0, self.seq_columns)).dim();
        let author = fit(&event.author, self.width.and(Some(AUTHOR_COLUMNS)));
        let author = pad_str(&author, AUTHOR_COLUMNS, Alignment::Left, None);
        let colour =
            if event.author == "user" { Style::new().green() } else { Style::new().cyan() };
        let start = format!("{prefix}{seq}  {}{} ", style(detail).dim(), colour.apply_to(author));
        let tone = if event.rewound { Style::new().dim() } else { Style::new() };
        format!("{start}{}", tone.apply_to(self.after(&start, &gist(event))))
    }

    /// As much of a text as fits on a line that begins with `start`.
    pub fn after(&self, start: &str, text: &str) -> String {
        let room =
            |width: usize| width.saturating_sub(measure_text_width(start)).max(GIST_MIN_COLUMNS);
        fit(text, self.width.map(room))
    }
}

/// What happened, not yet escaped. Content is last, so that cutting the line hides nothing else.
fn gist(event: &LoggedEvent) -> String {
    let mut notes = Vec::new();
    notes.extend(event.rewound.then(|| "[undone]".to_owned()));
    notes.extend(event.rewinds_to.map(|seq| format!("[rewind to before {seq}]")));
    notes.extend(event.scope.as_ref().map(|scope| format!("[task {scope}]")));
    if !event.state_delta.is_empty() {
        let keys: Vec<_> = event.state_delta.iter().map(|(key, _)| key).collect();
        notes.push(format!("[state: {}]", keys.join(", ")));
    }
    match event.content() {
        Some(content) if event.content_type == adk::CONTENT_TYPE => {
            notes.extend(adk_gist(&content))
        }
        content => {
            notes.extend(event.results.iter().map(|result| format!("← {}", result.id)));
            let tools = event
                .calls
                .iter()
                .map(|call| if call.name.is_empty() { &call.id } else { &call.name });
            notes.extend(tools.map(|tool| format!("→ {tool}")));
            let opaque =
                || format!("[{}, {}]", event.content_type, size(event.payload.len() as u64));
            notes.extend(
                content.as_ref().map(plain).or_else(|| (!event.payload.is_empty()).then(opaque)),
            );
        }
    }
    notes.join(" ")
}

/// A string without its quotes, or else JSON on one line.
pub fn plain(value: &Json) -> String {
    value.decode().unwrap_or_else(|_| value.minified().to_string())
}

fn adk_gist(event: &Json) -> Vec<String> {
    let event = Object::of(event);
    let actions = event.object("actions");
    let mut notes = Vec::new();
    notes.extend(event.text("errorcode").map(|code| format!("[error {code}]")));
    notes.extend(actions.text("transfertoagent").map(|agent| format!("[transfer to {agent}]")));
    notes.extend(actions.text("agentstate").map(|state| format!("[saved {state}]")));
    notes.extend(
        actions.text("endofagent").filter(|end| end == "true").map(|_| "[finished]".to_owned()),
    );
    notes.extend(actions.text("compaction").map(|_| "[ADK summary]".to_owned()));
    for message in
        [event.object("content"), actions.object("compaction").object("compactedcontent")]
    {
        let parts = message.0.get("parts").and_then(|parts| parts.decode::<Vec<Json>>().ok());
        notes.extend(parts.iter().flatten().map(part_gist));
    }
    notes.extend(event.text("output").into_iter().chain(event.text("errormessage")));
    notes
}

fn part_gist(json: &Json) -> String {
    let part = Object::of(json);
    let function = |kind, arrow, value| {
        let function = part.object(kind);
        Some(format!(
            "{arrow} {} {}",
            function.text("name")?,
            function.text(value).unwrap_or_default()
        ))
    };
    part.text("text")
        .or_else(|| function("functioncall", "→", "args"))
        .or_else(|| function("functionresponse", "←", "response"))
        .or_else(|| Some(format!("[{}]", part.object("inlinedata").text("mimetype")?)))
        .unwrap_or_else(|| plain(json))
}

/// An object of ADK's, with its names folded so that both casings read alike.
#[derive(Default)]
struct Object(BTreeMap<String, Json>);

impl Object {
    fn of(json: &Json) -> Self {
        let members = json.decode::<BTreeMap<String, Option<Json>>>().unwrap_or_default();
        let folded =
            |(name, value): (String, _)| Some((name.replace('_', "").to_lowercase(), value?));
        Self(members.into_iter().filter_map(folded).collect())
    }

    fn object(&self, name: &str) -> Self {
        self.0.get(name).map(Self::of).unwrap_or_default()
    }

    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(plain)
    }
}
