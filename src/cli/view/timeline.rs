//! A context drawn as a timeline: summaries, their overlap, the raw events, and the usage bar.

use std::io;

use console::{Style, style};
use indicatif::HumanCount;
use longlog::{Context, LoggedEvent, PromptItem, Summary, Usage};

use super::event::EventLines;
use super::text::{count, escape, span};
use crate::cli::terminal::Output;

const SUMMARY_LINES: usize = 4;
const BAR_CELLS: usize = 30;

/// With a `width`, lines are cut to it and summaries to their first lines.
pub fn draw(
    out: &mut Output,
    context: &Context,
    keep: usize,
    retention: usize,
    width: Option<usize>,
) -> io::Result<()> {
    let session = &context.session;
    let mut facts = vec![count(session.last_seq.0, "event")];
    if session.covered_seq.0 > 0 {
        facts.push(format!("{} summarized", HumanCount(session.covered_seq.0)));
        facts.push(format!("{} pruned", HumanCount(session.pruned_events)));
    }
    out.line(format!(
        "{}  {}\n",
        style(escape(&session.key)).bold(),
        style(facts.join(", ")).dim()
    ))?;

    let lines = EventLines::new(session.last_seq, width);
    let mut timeline =
        Timeline { out, lines, rail: style("│ ").dim().to_string(), is_cut: width.is_some() };
    context.summaries.iter().try_for_each(|summary| timeline.summary(summary))?;

    let covered = context.events.partition_point(|event| event.seq <= session.covered_seq);
    let (carried, raw) = context.events.split_at(covered);
    let (older, tail) = raw.split_at(raw.len().saturating_sub(retention));
    let is_extra = |event: &LoggedEvent| {
        context.events.binary_search_by_key(&event.seq, |shown| shown.seq).is_err()
    };
    let standing = context.prompt.iter().filter_map(|item| match item {
        PromptItem::Event { event } if is_extra(event) => Some(event.clone()),
        _ => None,
    });
    timeline.events("standing", "shown word for word, however old", &Vec::from_iter(standing))?;
    timeline.events("carried calls", "summarized, but still waiting for an answer", carried)?;
    if context.left_out > 0 {
        let left_out = format!("┆ {} left out", count(context.left_out, "event"));
        let why = style(why_left_out(keep)).dim();
        timeline.out.line(format!("{}  {why}", style(left_out).yellow()))?;
        timeline.text(context.bridge.as_deref().unwrap_or_default())?;
    }
    timeline.events("not summarized yet", "the next compaction takes these", older)?;
    timeline.events("retained tail", "too new to summarize", tail)?;
    out.line(usage_bar(&context.usage))
}

fn why_left_out(keep: usize) -> String {
    const ORPHANS: &str = "results without their call, which models refuse";
    match keep {
        0 => ORPHANS.to_owned(),
        _ => format!(
            "before the last {} (--keep 0 shows those), or {ORPHANS}",
            count(keep, "invocation")
        ),
    }
}

struct Timeline<'a> {
    out: &'a mut Output,
    lines: EventLines,
    rail: String,
    is_cut: bool,
}

impl Timeline<'_> {
    fn summary(&mut self, summary: &Summary) -> io::Result<()> {
        let title = format!("◆ summary of {}", span(summary.first_seq, summary.last_seq));
        self.out.line(style(title).magenta().bold())?;
        let prefix = format!("{}{} ", self.rail, style("overlap").magenta());
        for event in &summary.overlap {
            self.out.line(self.lines.line(&prefix, event, ""))?;
        }
        self.text(&summary.text)
    }

    fn text(&mut self, text: &str) -> io::Result<()> {
        let mut text = text.lines();
        for line in text.by_ref().take(if self.is_cut { SUMMARY_LINES } else { usize::MAX }) {
            self.out.line(format!("{}{}", self.rail, self.lines.after(&self.rail, line)))?;
        }
        if let more @ 1.. = text.count() {
            let hint = format!("… {} (--full shows them)", count(more, "more line"));
            self.out.line(format!("{}{}", self.rail, style(hint).dim()))?;
        }
        self.out.line(style("│").dim())
    }

    fn events(&mut self, title: &str, meaning: &str, events: &[LoggedEvent]) -> io::Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        let meaning = format!("{}, {meaning}", count(events.len(), "event"));
        self.out.line(format!(
            "{}  {}",
            style(format!("● {title}")).bold(),
            style(meaning).dim()
        ))?;
        for event in events {
            self.out.line(self.lines.line(&self.rail, event, ""))?;
        }
        self.out.line(style("│").dim())
    }
}

fn usage_bar(usage: &Usage) -> String {
    let (tokens, about) = (HumanCount(usage.tokens), if usage.estimated { "about " } else { "" });
    let source = match &usage.model {
        _ if usage.estimated => "estimated".to_owned(),
        Some(model) => format!("counted by {}", escape(model)),
        None => "counted by the model".to_owned(),
    };
    let Some((window, percent)) = usage.window.zip(usage.percent) else {
        let hint = format!("{source}; CONTEXT_WINDOW_DEFAULT gives the window's size");
        return format!("{} {about}{tokens} tokens  {}", style("└").dim(), style(hint).dim());
    };
    let filled = ((percent / 100.0 * BAR_CELLS as f64).ceil() as usize).min(BAR_CELLS);
    let colour = match percent {
        90.0.. => Style::new().red(),
        70.0.. => Style::new().yellow(),
        _ => Style::new().green(),
    };
    let (used, free) =
        (colour.apply_to("█".repeat(filled)), style("░".repeat(BAR_CELLS - filled)).dim());
    let figures = format!("{percent:.1}%  {about}{tokens} of {} tokens", HumanCount(window));
    format!("{} {used}{free} {figures}  {}", style("└").dim(), style(source).dim())
}
