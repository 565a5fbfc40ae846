//! Redaction: an event keeps its place and its header, and loses what it said wherever that was copied.

mod checkpoints;
mod payload;
mod text;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::values::Trail;
use crate::dialect::json::unescaped;
use crate::dialect::{JSON_MARKER, MARKER};
use crate::format::key::Space;
use crate::format::record::{self, Receipt};
use crate::ledger::Ledger;
use crate::render::{for_model, recall};
use crate::rules::compaction::snapshot;
use crate::rules::compaction::summary::{self, Attachment};
use crate::rules::log::stored;
use crate::rules::log::undone::Undone;
use crate::rules::recall::{index, vectors};
use crate::rules::request::texts;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::limits;

/// Where a summary keeps copies of events.
const COPIES: &[Attachment] = &[Attachment::Overlap, Attachment::Openers];

/// What to redact.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Redaction {
    /// Events, by their positions.
    pub events: Vec<Seq>,
    /// Summaries, by their last positions.
    pub summaries: Vec<Seq>,
    /// Every event, summary, checkpoint and state value that has exactly this text in it.
    pub containing: Option<String>,
}

impl Redaction {
    /// Of the events at some positions.
    pub fn of(events: impl IntoIterator<Item = Seq>) -> Self {
        Self { events: events.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        /// A shorter text is in so much that it is likely a mistake.
        const TEXT_MIN_CHARS: usize = 4;
        let count = self.events.len() + self.summaries.len();
        limits::check("the number of positions to redact", count, limits::PAGE_MAX_ENTRIES)?;
        match &self.containing {
            None if count == 0 => {
                Err(Error::invalid("name an event, a summary or a text to redact"))
            }
            Some(text) if text.trim().chars().count() < TEXT_MIN_CHARS => Err(Error::invalid(
                format!("a text to redact must have at least {TEXT_MIN_CHARS} characters"),
            )),
            text => limits::check_bytes(
                "a text to redact",
                text.as_ref().map_or(0, String::len),
                limits::QUERY_MAX_BYTES,
            ),
        }
    }
}

/// What a redaction did, and what it could not do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Redacted {
    /// The events that it changed: those meant, answers of the recall tools that quote them, and
    /// a framework's own summaries of them. One that was pruned, or redacted before, is not here.
    pub events: Vec<Seq>,
    /// Whether summaries were withdrawn. The next compaction writes them again.
    pub withdrew_summaries: bool,
    /// The last position of each summary that was given one of the events and cannot be written
    /// again, since its history is gone. Read them, and redact those that repeat the secret.
    pub remaining_summaries: Vec<Seq>,
    /// In how many other places it found the text: summaries, checkpoints, reasons, state values,
    /// the title, what was sent to a model, and answers of the recall tools in the user's other sessions.
    pub other_places: u64,
}

/// Events by their positions, as they were.
type Originals = BTreeMap<u64, LoggedEvent>;

pub(crate) fn redact(ledger: &mut Ledger, redaction: &Redaction) -> Result<Redacted> {
    let Redaction { events, summaries, containing } = redaction;
    let mut seqs = BTreeSet::from_iter(events.iter().map(|seq| seq.0));
    if let Some(outside) = seqs.iter().find(|seq| !(1..=ledger.head.last_seq).contains(seq)) {
        return Err(stored::past_the_end(ledger, *outside));
    }
    if let Some(secret) = containing {
        seqs.extend(text::events_with(ledger, secret, &seqs)?);
    }
    // An event that is named loses all that it says, and any other what has the text.
    let named = BTreeSet::from_iter(events.iter().map(|seq| seq.0));
    let only = |seq: u64| containing.as_deref().filter(|_| !named.contains(&seq));
    let mut originals = originals(ledger, &seqs)?;
    originals.retain(|seq, event| payload::has_more(event, only(*seq)));
    add_quotations(ledger, &mut originals)?;
    seqs.extend(originals.keys());

    let mut done = Redacted::default();
    let trail = Trail::follow(ledger, &originals)?;
    trail.wipe(ledger)?;
    let checkpoints = checkpoints::wipe(ledger, &originals, containing.as_deref())?;
    wipe_receipts(ledger, &seqs.iter().chain(&trail.markers).copied().collect(), &checkpoints)?;
    for seq in originals.keys() {
        done.events.extend(
            rewrite(ledger, *seq, |event| payload::wipe(*seq, event, only(*seq)))?
                .then_some(Seq(*seq)),
        );
        index::forget(ledger, *seq..=*seq)?;
    }
    vectors::wipe(ledger, &originals.keys().copied().collect())?;
    done.withdrew_summaries = withdraw(ledger, &originals)?;
    summaries.iter().try_for_each(|end| wipe_summary(ledger, end.0))?;
    wipe_copies(ledger, &originals)?;
    let sent_texts = texts::redact(ledger, &originals, containing.as_deref())?;
    if let Some(secret) = containing {
        done.other_places =
            checkpoints.with_text + sent_texts + text::wipe_the_rest(ledger, secret)?;
    }
    done.remaining_summaries = remaining(ledger, &seqs, summaries)?;

    ledger.head.redactions += 1;
    Ok(done)
}

/// An event that was pruned may live on as a copy in a summary.
fn originals(ledger: &Ledger, seqs: &BTreeSet<u64>) -> Result<Originals> {
    let mut found = Originals::new();
    for seq in seqs {
        found.extend(stored::get(ledger, *seq)?.map(|event| (*seq, event)));
    }
    for summary in summaries_from(ledger, seqs.first())? {
        for copy in copies_in(ledger, summary)?.filter(|it| seqs.contains(&it.seq)) {
            found.entry(copy.seq).or_insert(copy.into());
        }
    }
    Ok(found)
}

/// Adds the later events that the store knows to repeat them.
fn add_quotations(ledger: &Ledger, originals: &mut Originals) -> Result<()> {
    let Some(first) = originals.keys().next().copied() else { return Ok(()) };
    for event in stored::forward(ledger, first + 1..=ledger.head.last_seq)? {
        let event = event?;
        let (quoted, summarized) =
            (recall::quoted(&event), event.dialect().summarized_times(&event));
        let is_summarized = |it: &LoggedEvent| {
            summarized.as_ref().zip(it.timestamp).is_some_and(|(times, time)| times.contains(&time))
        };
        let mut earlier = originals.range(..event.seq.0).map(|(_, it)| it);
        if quoted.iter().any(|it| it.session.is_none() && originals.contains_key(&it.seq))
            || (summarized.is_some() && earlier.any(is_summarized))
        {
            originals.insert(event.seq.0, event);
        }
    }
    Ok(())
}

/// An answer of a recall tool that quotes another session.
pub(crate) struct Quotation {
    pub answer: Seq,
    /// The positions in that session.
    pub quoted: Vec<u64>,
    /// What it quotes may have been pruned since, and so cannot tell.
    pub has_secret: bool,
}

pub(crate) fn quotations_of(
    ledger: &Ledger,
    other: &str,
    secret: Option<&str>,
) -> Result<Vec<Quotation>> {
    let mut found = Vec::new();
    for event in stored::forward(ledger, 1..=ledger.head.last_seq)? {
        let event = event?;
        let quoted = recall::quoted(&event).into_iter();
        let quoted = quoted.filter(|it| it.session.as_deref() == Some(other));
        let quoted = Vec::from_iter(quoted.map(|it| it.seq));
        if !quoted.is_empty() {
            let has_secret = secret.is_some_and(|it| unescaped(for_model(&event)).contains(it));
            found.push(Quotation { answer: event.seq, quoted, has_secret });
        }
    }
    Ok(found)
}

/// Says whether the event is stored.
fn rewrite(
    ledger: &mut Ledger,
    seq: u64,
    change: impl FnOnce(&mut record::Event) -> Result<()>,
) -> Result<bool> {
    let key = ledger.keys.at(Space::Event, seq);
    let Some(mut event) = ledger.view.get::<record::Event>(&key)? else { return Ok(false) };
    let others = ledger.head.payload_bytes.saturating_sub(event.payload.len() as u64);
    change(&mut event)?;
    ledger.head.payload_bytes = others + event.payload.len() as u64;
    ledger.view.put(key, &event);
    Ok(true)
}

/// A receipt without its hash takes any content for a retry, so none brings the original back.
fn wipe_receipts(ledger: &mut Ledger, seqs: &BTreeSet<u64>, of: &checkpoints::Wiped) -> Result<()> {
    let is_wiped = |receipt: &Receipt| seqs.contains(&receipt.seq) || of.has(receipt);
    let receipts = ledger.view.records::<Receipt>(ledger.keys.all(Space::Receipt));
    let receipts = receipts.filter(|found| found.as_ref().map_or(true, |(_, it)| is_wiped(it)));
    for (key, receipt) in receipts.collect::<Result<Vec<_>>>()? {
        if of.is_named_after_content(&key) {
            ledger.view.delete(key);
        } else {
            ledger.view.put(key, &Receipt { fingerprint: Default::default(), ..receipt });
        }
    }
    Ok(())
}

fn summaries_from(ledger: &Ledger, first: Option<&u64>) -> Result<Vec<record::Summary>> {
    let Some(first) = first else { return Ok(Vec::new()) };
    let found = ledger.view.records(ledger.keys.span(Space::Summary, *first..=u64::MAX));
    found.map(|found| Ok(found?.1)).collect()
}

/// Where history is kept, drops the first summary that was given one of the events. The later ones
/// go with it, since each builds on those before.
fn withdraw(ledger: &mut Ledger, originals: &Originals) -> Result<bool> {
    let kept = ledger.head.kept_from..=ledger.progress().covered;
    let mut given = originals.range(kept.start()..).filter(|(_, event)| event.is_summarizable());
    match given.next().filter(|(seq, _)| ledger.head.keep_history && kept.contains(seq)) {
        Some((seq, _)) => summary::drop_from(ledger, *seq)?,
        None => return Ok(false),
    }
    snapshot::restore_live(ledger).map(|()| true)
}

fn wipe_summary(ledger: &mut Ledger, last_seq: u64) -> Result<()> {
    let key = ledger.keys.at(Space::Summary, last_seq);
    let summary: record::Summary = ledger
        .view
        .get(&key)?
        .ok_or_else(|| Error::invalid(format!("no summary ends at position {last_seq}")))?;
    ledger
        .view
        .put(key, &record::Summary { text: MARKER.into(), branches: BTreeMap::new(), ..summary });
    Ok(())
}

fn copies_in(
    ledger: &Ledger,
    stored: record::Summary,
) -> Result<impl Iterator<Item = record::NumberedEvent>> {
    let summary = summary::with(ledger, stored, COPIES)?;
    Ok(summary.overlap.into_iter().chain(summary.openers))
}

fn wipe_copies(ledger: &mut Ledger, originals: &Originals) -> Result<()> {
    for stored in summaries_from(ledger, originals.keys().next())? {
        let mut wiped = Ok(());
        summary::amend(ledger, stored, COPIES, |summary| {
            let copies = summary.overlap.iter_mut().chain(&mut summary.openers);
            let copies = copies.filter(|copy| originals.contains_key(&copy.seq));
            wiped = (copies.filter_map(|copy| Some((copy.seq, copy.event.as_mut()?))))
                .try_for_each(|(seq, event)| payload::wipe(seq, event, None));
        })?;
        wiped?;
    }
    Ok(())
}

/// The summaries that were given one of the events, or one of the summaries, and still have their text.
fn remaining(ledger: &Ledger, events: &BTreeSet<u64>, summaries: &[Seq]) -> Result<Vec<Seq>> {
    let undone = Undone::load(ledger, 1)?;
    let is_rewritable = |seq: u64| ledger.head.keep_history && seq >= ledger.head.kept_from;
    let lost = events.iter().copied().filter(|seq| undone.is_live(*seq) && !is_rewritable(*seq));
    let seqs = BTreeSet::from_iter(lost.chain(summaries.iter().map(|end| end.0)));
    let mut remaining = Vec::new();
    for summary in summaries_from(ledger, seqs.first())? {
        let summary = summary::with(ledger, summary, &[Attachment::Overlap])?;
        let was_given =
            seqs.range(summary.first_seq.min(summary.last_seq)..=summary.last_seq).next().is_some()
                || summary.overlap.iter().any(|copy| events.contains(&copy.seq));
        remaining.extend((was_given && summary.text != MARKER).then_some(Seq(summary.last_seq)));
    }
    Ok(remaining)
}
