//! What a summarizer reads: earlier summaries and events, as passages of text.

use jiff::civil::Date;

use super::{day, for_model, speaker};
use crate::types::event::{LoggedEvent, Seq};

const CONTINUED: &str = " (continued)";

/// Why a summarizer is shown a passage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// The new summary replaces this one.
    Summary,
    /// It only helps to understand the rest.
    Context,
    /// The new summary replaces this event.
    Event,
}

/// An earlier summary or an event, or a part of one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Passage {
    /// Why it is shown.
    pub purpose: Purpose,
    /// The event that it is, unless it is only a part of one.
    pub seq: Option<Seq>,
    /// The event's author, or `summary`.
    pub speaker: String,
    /// What it says, as a model is told it.
    pub text: String,
    /// The event's day in UTC.
    pub(crate) day: Option<Date>,
}

impl Passage {
    pub(crate) fn of_summary(text: &str) -> Self {
        Self {
            purpose: Purpose::Summary,
            seq: None,
            speaker: "summary".to_owned(),
            text: text.to_owned(),
            day: None,
        }
    }

    /// `None` for an event that says nothing, such as a bare change of state.
    pub(crate) fn of_event(event: &LoggedEvent, purpose: Purpose) -> Option<Self> {
        let (speaker, text) = (speaker(event).to_owned(), for_model(event));
        let (seq, day) = (Some(event.seq), event.timestamp.and_then(day));
        (!text.is_empty()).then_some(Self { purpose, seq, speaker, text, day })
    }

    /// Itself, or parts of at most about `room` bytes that end between words where they can.
    pub(crate) fn divide(self, room: usize) -> Vec<Self> {
        if self.size() <= room {
            return vec![self];
        }
        let (mut parts, mut rest, mut speaker) =
            (Vec::new(), self.text.as_str(), self.speaker.clone());
        let room = room.saturating_sub(self.speaker.len() + CONTINUED.len()).max(room / 2);
        while !rest.is_empty() {
            let end =
                (0..=room.min(rest.len())).rfind(|at| rest.is_char_boundary(*at)).unwrap_or(0);
            let gap = rest[..end].rfind([' ', '\n']).filter(|at| end < rest.len() && *at > end / 2);
            let text;
            (text, rest) = rest.split_at(gap.unwrap_or(end));
            parts.push(Self { seq: None, speaker, text: text.to_owned(), ..self });
            speaker = format!("{}{CONTINUED}", self.speaker);
        }
        parts
    }

    /// The bytes of its line.
    pub(crate) fn size(&self) -> usize {
        self.speaker.len() + self.text.len() + ": \n".len()
    }
}

/// One passage after another, under headings that say what each is for, and on which day it was.
pub(crate) fn text_of(passages: &[Passage]) -> String {
    let sections = passages.chunk_by(|a, b| a.purpose == b.purpose).map(|section| {
        let heading = match section[0].purpose {
            Purpose::Summary => "Earlier summaries, which the new one replaces:",
            Purpose::Context => "For context only:",
            Purpose::Event => "Events to summarize:",
        };
        let lines = section.chunk_by(|a, b| a.day == b.day).flat_map(|of_a_day| {
            let lines = of_a_day.iter().map(|it| format!("\n{}: {}", it.speaker, it.text));
            of_a_day[0].day.map(|day| format!("\n[{day}]")).into_iter().chain(lines)
        });
        lines.fold(heading.to_owned(), |text, line| text + &line)
    });
    Vec::from_iter(sections).join("\n\n")
}
