//! Writing a request: its messages within their budget, and the record from which they can be rebuilt.

use std::borrow::Cow;
use std::collections::HashMap;

use itertools::Itertools;
use prost::Message as _;

use super::budget::Budget;
use super::entries::{self, Entry, Known};
use super::runs::Gathered;
use super::{Request, fit};
use crate::dialect::message::{Message, Role};
use crate::dialect::recalled::READ;
use crate::format::record::{self, PendingSent, Run};
use crate::render::shorten::Cut;
use crate::render::tokens::cautious;
use crate::rules::context::prompt::Prompt;
use crate::types::error::Result;
use crate::types::event::{Event, Seq};
use crate::types::json::Json;
use crate::types::prompt::PromptItem;

pub(crate) struct Composed {
    pub messages: Vec<Message>,
    pub record: PendingSent,
    /// The ids of the calls that the request and the prompt have.
    pub call_ids: Vec<String>,
}

/// `earlier` is the prompt that a framework made its messages from, if a summary may have come since.
pub(crate) fn compose(
    request: &Request,
    prompt: &Prompt,
    earlier: Option<&Prompt>,
    mut budget: Budget,
) -> Result<Composed> {
    let (session, mut known) = (&prompt.session, Known::default());
    let earlier = earlier.filter(|it| it.session.redactions == session.redactions);
    earlier.into_iter().chain([prompt]).for_each(|prompt| known.add(prompt));
    let entries = match &request.messages {
        Some(messages) => entries::of_messages(request.shape, messages, &known)?,
        None => entries::of_items(&prompt.items),
    };
    let (system, tools) = (request.system.as_ref(), request.tools.as_ref());
    budget.has_recall &= tools.is_none_or(|tools| tools.as_str().contains(READ));
    let overhead = system.into_iter().chain(tools).map(|it| cautious(it.as_str().as_bytes())).sum();
    let fit = fit::fit(&entries, budget, overhead, session.covered_seq);

    let is_excerpt = |item: &PromptItem| matches!(item, PromptItem::Bridge { text } if text != PromptItem::OPENING);
    let mut writer = Writer {
        gathered: Gathered::new(request.shape, budget.has_recall, system, tools),
        known: &known,
        uses: entries.iter().map(|entry| entry.event.seq).counts(),
        runs: Vec::new(),
        texts: Texts::default(),
        is_untouched: !prompt.items.iter().any(is_excerpt),
        drops_thinking: false,
        follows_response: false,
    };
    for (at, entry) in entries.iter().enumerate() {
        match fit.cuts[at] {
            Some(cut) => writer.write(entry, cut),
            None => writer.is_untouched = false,
        }
        if let Some((_, note)) = fit.note.as_ref().filter(|(after, _)| *after == at) {
            writer.write(&Entry::unlogged(Event::text("user", note)), Cut::Whole);
        }
    }

    let Writer { gathered, runs, mut texts, .. } = writer;
    let mut number = |json: Option<&Json>| json.map_or(0, |it| texts.number(it.as_str(), false));
    let sent = record::Sent {
        shape: request.shape.number(),
        is_given: request.messages.is_some(),
        has_recall: budget.has_recall,
        checksum: Some(gathered.checksum()),
        tokens: fit.tokens,
        budget: budget.tokens,
        system: number(system),
        tools: number(tools),
        runs,
    };
    let events = entries.iter().map(|entry| &*entry.event).chain(known.events.values().copied());
    Ok(Composed {
        messages: gathered.finish(sent.is_given),
        call_ids: events.flat_map(|event| &event.calls).map(|call| call.id.clone()).collect(),
        record: PendingSent {
            sent: Some(sent),
            texts: texts.all,
            agent: request.agent.clone(),
            redactions: session.redactions,
            covered: session.covered_seq.0,
            crowded_tokens: fit.crowded_tokens,
            corrected_tokens: fit.corrected_tokens,
            lowered_budget: 0,
            model: request.model.clone(),
        },
    })
}

struct Writer<'a> {
    gathered: Gathered,
    known: &'a Known<'a>,
    /// How many entries each event is parted into.
    uses: HashMap<Seq, usize>,
    runs: Vec<Run>,
    texts: Texts,
    /// Whether all so far is as it was when it was new, as far as longlog has had a hand in it.
    is_untouched: bool,
    /// What was decided for the last response that had thinking.
    drops_thinking: bool,
    follows_response: bool,
}

impl Writer<'_> {
    fn write(&mut self, entry: &Entry, cut: Cut) {
        let (event, shortened) = (&*entry.event, self.gathered.shortened(&entry.event, cut));
        self.is_untouched &= shortened.is_none() && !event.redacted;
        let whole = || {
            entry.given.map_or_else(|| self.gathered.shape.of_event(event), |it| vec![it.into()])
        };
        let messages = shortened.unwrap_or_else(whole);
        let messages = self.with_valid_thinking(entry, messages);
        let seq = if self.uses.get(&event.seq) == Some(&1) { event.seq } else { Seq(0) };
        if seq.0 > 0 {
            self.note_event(seq, cut);
        }
        for message in messages {
            if seq.0 == 0 {
                self.note_text(&message);
            }
            self.gathered.push(seq, message);
        }
    }

    /// Thinking stays only behind the very request that it answered. Where that is not on record, it
    /// stays only if longlog has changed nothing before it.
    fn with_valid_thinking<'a>(
        &mut self,
        entry: &Entry,
        messages: Vec<Cow<'a, str>>,
    ) -> Vec<Cow<'a, str>> {
        let is_response = Role::of(&entry.event) == Role::Assistant;
        let follows_response = std::mem::replace(&mut self.follows_response, is_response);
        let Some(without) =
            is_response.then(|| self.gathered.without_thinking(&messages)).flatten()
        else {
            return messages;
        };
        self.drops_thinking = match record::Sent::decode(&*entry.event.sent) {
            Ok(sent) if !entry.event.sent.is_empty() => {
                sent.checksum != Some(self.gathered.checksum())
            }
            // A stream may store one response as several events, of which the first has the record.
            _ => !self.is_untouched || (follows_response && self.drops_thinking),
        };
        self.is_untouched &= !self.drops_thinking;
        if self.drops_thinking { without } else { messages }
    }

    fn note_event(&mut self, Seq(seq): Seq, cut: Cut) {
        let (cut, without_thinking) = (cut.number(), self.drops_thinking);
        let (known, shape) = (self.known, self.gathered.shape);
        let is_silent =
            |seq| known.events.get(&Seq(seq)).is_some_and(|it| shape.of_event(it).is_empty());
        match self.runs.last_mut() {
            Some(run)
                if (run.text, run.cut, run.without_thinking) == (0, cut, without_thinking)
                    && run.seq + run.count <= seq
                    && (run.seq + run.count..seq).all(is_silent) =>
            {
                run.count = seq + 1 - run.seq;
            }
            _ => self.runs.push(Run { seq, count: 1, cut, without_thinking, ..Run::default() }),
        }
    }

    fn note_text(&mut self, message: &str) {
        let summaries = self.runs.last_mut().filter(|run| run.text > 0 && run.count > 0);
        let next = Seq(summaries.as_ref().map_or(0, |run| run.seq + 1));
        let Some(holder) = self.known.summary_in(message, next) else {
            let text = self.texts.number(message, true);
            return self.runs.push(Run { text, ..Run::default() });
        };
        self.is_untouched = false;
        let (text, with_headings) =
            (self.texts.number(&holder.template, false), holder.has_heading);
        let seq = holder.last_seq.0;
        match summaries.filter(|run| (run.text, run.with_headings) == (text, with_headings)) {
            Some(run) if holder.first_seq == next => (run.seq, run.count) = (seq, run.count + 1),
            _ => self.runs.push(Run { seq, count: 1, text, with_headings, ..Run::default() }),
        }
    }
}

/// A request's distinct texts, numbered from 1.
#[derive(Default)]
struct Texts {
    all: Vec<record::Text>,
    numbers: HashMap<String, u64>,
}

impl Texts {
    fn number(&mut self, json: &str, is_message: bool) -> u64 {
        *self.numbers.entry(json.to_owned()).or_insert_with(|| {
            self.all.push(record::Text { json: json.to_owned(), is_message, seq: 0 });
            self.all.len() as u64
        })
    }
}
