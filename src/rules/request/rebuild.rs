//! Rebuilding a request from its response's record. It is exact, but for what has been redacted since.

use prost::Message as _;

use super::Sent;
use super::entries::{HOLE, escaped};
use super::runs::Gathered;
use crate::dialect::shape::Shape;
use crate::dialect::{JSON_MARKER, MARKER};
use crate::format::key::Space;
use crate::format::record::{self, Run};
use crate::ledger::Ledger;
use crate::render::shorten::Cut;
use crate::rules::log::stored;
use crate::types::error::{Error, Result};
use crate::types::event::{Event, Seq};
use crate::types::json::Json;
use crate::types::limits;

/// What stands for summaries that a redaction or a rewind has removed.
const WITHDRAWN: &str = "[withdrawn summary]";

/// What a record says by itself, without the events and the texts that it names.
#[cfg(feature = "server")]
pub(crate) struct Header {
    pub shape: Shape,
    /// The store's estimate.
    pub tokens: u64,
    pub budget: u64,
}

#[cfg(feature = "server")]
impl Header {
    pub fn of(response: &crate::types::event::LoggedEvent) -> Option<Self> {
        let record =
            (!response.sent.is_empty()).then(|| record::Sent::decode(&*response.sent))?.ok()?;
        Some(Self {
            shape: Shape::numbered(record.shape)?,
            tokens: record.tokens,
            budget: record.budget,
        })
    }
}

/// `None` if the event has no record.
pub(crate) fn sent(ledger: &Ledger, seq: u64) -> Result<Option<Sent>> {
    if !(1..=ledger.head.last_seq).contains(&seq) {
        return Err(stored::past_the_end(ledger, seq));
    }
    let response = stored::get(ledger, seq)?.ok_or_else(|| stored::pruned(ledger, seq))?;
    if response.sent.is_empty() {
        return Ok(None);
    }
    let record = record::Sent::decode(&*response.sent).map_err(Error::corrupt)?;
    let unknown =
        |why| Error::invalid(format!("what was sent for event {seq} cannot be known: {why}"));
    let shape =
        Shape::numbered(record.shape).ok_or_else(|| unknown("its shape is a newer longlog's"))?;
    let json = |number| (number > 0).then(|| Json::parse(&text(ledger, number, seq)?)).transpose();
    let (system, tools) = (json(record.system)?, json(record.tools)?);
    let gathered = Gathered::new(shape, record.has_recall, system.as_ref(), tools.as_ref());
    let mut request = Rebuilding {
        ledger,
        response: seq,
        gathered,
        shortened: Vec::new(),
        bytes: 0,
        is_exact: true,
    };
    for run in &record.runs {
        match (run.text, run.count) {
            (0, _) => request.events(run)?,
            (number, 0) => request.message(text(ledger, number, seq)?)?,
            _ => request.summaries(run)?,
        }
    }
    let Rebuilding { gathered, shortened, is_exact, .. } = request;
    if is_exact && record.checksum.is_some_and(|checksum| checksum != gathered.checksum()) {
        return Err(unknown("its messages do not come out as they were"));
    }
    Ok(Some(Sent { system, tools, messages: gathered.finish(record.is_given), shortened }))
}

fn text(ledger: &Ledger, number: u64, response: u64) -> Result<String> {
    match ledger.view.get::<record::Text>(&ledger.keys.at(Space::Text, number))? {
        Some(text) => Ok(text.json),
        None if ledger.progress().last_pruned > 0 => Err(stored::pruned(ledger, response)),
        None => {
            Err(Error::corrupt(format!("a text that was sent for event {response} is missing")))
        }
    }
}

struct Rebuilding<'a, 'r> {
    ledger: &'a Ledger<'a, 'r>,
    response: u64,
    gathered: Gathered,
    shortened: Vec<Seq>,
    bytes: usize,
    /// Whether every summary was there as it had been sent.
    is_exact: bool,
}

impl Rebuilding<'_, '_> {
    fn events(&mut self, run: &Run) -> Result<()> {
        let last = run.seq.saturating_add(run.count).min(self.response).saturating_sub(1);
        for event in stored::unbroken(self.ledger, run.seq.max(1)..=last)? {
            let (event, gathered) = (event?, &self.gathered);
            let shortened = gathered.shortened(&event, Cut::numbered(run.cut));
            self.shortened.extend(shortened.is_some().then_some(event.seq));
            let messages = shortened.unwrap_or_else(|| gathered.shape.of_event(&event));
            let without = run.without_thinking.then(|| gathered.without_thinking(&messages));
            for message in without.flatten().unwrap_or(messages) {
                self.push(event.seq, message.into_owned())?;
            }
        }
        Ok(())
    }

    /// A text that was redacted is no message, so one is made that says so.
    fn message(&mut self, json: String) -> Result<()> {
        if json != JSON_MARKER {
            return self.push(Seq(0), json);
        }
        let marker = Event::text("user", MARKER);
        let messages = self.gathered.shape.of_event(&marker);
        messages.into_iter().try_for_each(|json| self.push(Seq(0), json.into_owned()))
    }

    fn summaries(&mut self, run: &Run) -> Result<()> {
        let (ledger, mut texts, mut end) = (self.ledger, Vec::new(), run.seq);
        while (texts.len() as u64) < run.count && end > 0 {
            // A summary that was written again after the response is not the one that was sent.
            let was_there = |it: &record::Summary| {
                it.committed.is_none_or(|it| it.compacted_at < self.response)
            };
            let Some(summary) =
                ledger.view.get(&ledger.keys.at(Space::Summary, end))?.filter(was_there)
            else {
                if !ledger.head.keep_history {
                    return Err(stored::pruned(ledger, end));
                }
                self.is_exact = false;
                texts.push(WITHDRAWN.to_owned());
                break;
            };
            self.is_exact &= summary.text != MARKER;
            let heading = run.with_headings.then(|| summary.heading());
            texts.push(heading.unwrap_or_default() + &summary.text);
            end = summary.first_seq.min(end).saturating_sub(1);
        }
        let template = text(ledger, run.text, self.response)?;
        texts
            .iter()
            .rev()
            .try_for_each(|text| self.message(template.replacen(HOLE, &escaped(text), 1)))
    }

    fn push(&mut self, seq: Seq, json: String) -> Result<()> {
        self.bytes += json.len();
        limits::check_bytes("a request", self.bytes, limits::BATCH_MAX_BYTES)?;
        self.gathered.push(seq, json.into());
        Ok(())
    }
}
