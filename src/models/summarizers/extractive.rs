//! A summarizer that needs no model.

use super::{Summarizer, SummarizerError};
use crate::render::{clip, gist, speaker};
use crate::rules::compaction::plan::Plan;

const LINES_MAX: usize = 32;
const LINE_MAX_CHARS: usize = 160;

/// Quotes the beginnings of up to 32 events, spread evenly over the window and what it absorbs.
///
/// It is deterministic and bounded, and says in its first line that it is extractive. It
/// understands nothing, so use a model wherever the details of old turns matter.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExtractiveSummarizer;

impl Summarizer for ExtractiveSummarizer {
    fn summarize(&self, plan: &Plan) -> Result<String, SummarizerError> {
        let absorbed = plan.absorbs.iter().flat_map(|summary| summary.text.lines());
        let absorbed =
            absorbed.filter(|line| !line.starts_with(HEADING) && !line.trim().is_empty());
        let said = plan
            .events
            .iter()
            .map(|event| (speaker(event), gist(event)))
            .filter(|(_, said)| !said.is_empty());
        let said =
            said.map(|(speaker, said)| clip(&format!("- {speaker}: {said}"), LINE_MAX_CHARS));
        let excerpts = Vec::from_iter(absorbed.map(|line| clip(line, LINE_MAX_CHARS)).chain(said));

        let (first, last) = (plan.first_seq, plan.last_seq);
        let mut lines = vec![format!(
            "{HEADING} of events {first} to {last}: extractive, written by no model."
        )];
        lines.extend(spread(&excerpts).cloned());
        Ok(lines.join("\n"))
    }
}

const HEADING: &str = "Excerpts";

/// Evenly spaced items, the first and the last among them.
fn spread<T>(items: &[T]) -> impl Iterator<Item = &T> {
    let count = items.len().min(LINES_MAX);
    (0..count).map(move |index| &items[index * (items.len() - 1) / (count - 1).max(1)])
}
