//! An event on one line, for people.

use console::{Alignment, Style, measure_text_width, pad_str, style};
use longlog::{LoggedEvent, Seq};

use super::text::fit;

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
        let start = self.start(prefix, event, detail);
        let tone = if event.rewound { Style::new().dim() } else { Style::new() };
        format!("{start}{}", tone.apply_to(self.after(&start, &gist(event))))
    }

    /// The line up to what happened.
    pub fn start(&self, prefix: &str, event: &LoggedEvent, detail: &str) -> String {
        let seq = style(format!("{:>1$}", event.seq.0, self.seq_columns)).dim();
        let author = fit(&event.author, self.width.and(Some(AUTHOR_COLUMNS)));
        let author = pad_str(&author, AUTHOR_COLUMNS, Alignment::Left, None);
        let colour =
            if event.author == "user" { Style::new().green() } else { Style::new().cyan() };
        format!("{prefix}{seq}  {}{} ", style(detail).dim(), colour.apply_to(author))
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
    notes.push(event.describe());
    notes.join(" ").trim_end().to_owned()
}
