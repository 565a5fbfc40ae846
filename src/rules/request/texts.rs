//! Storing a request's record with its response, and the texts that such records share.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use itertools::Itertools;
use prost::Message;
use serde_json::Value;

use super::budget;
use crate::dialect::json::has;
use crate::dialect::message::is_response;
use crate::dialect::part::Part;
use crate::dialect::{JSON_MARKER, parts};
use crate::format::key::{Key, Space, digest};
use crate::format::record::{self, PendingSent, RecentTexts, Text};
use crate::ledger::{Keys, Ledger};
use crate::types::error::{Error, Result};
use crate::types::event::{Event, LoggedEvent};
use crate::types::limits;

/// A session knows so many of its texts again, beside those of its last request.
const RECENT_MAX: usize = 256;
/// A shorter text is in instructions by chance.
const QUOTED_MIN_BYTES: usize = 4;

impl PendingSent {
    /// `None` for an append that has no record.
    pub(crate) fn parse(bytes: &Bytes) -> Result<Option<Self>> {
        let pending = (!bytes.is_empty()).then(|| Self::decode(&**bytes)).transpose();
        let pending = pending.map_err(|_| Error::invalid("that is not the record of a request"))?;
        pending.iter().try_for_each(|it| limits::check_name("a model's name", &it.model))?;
        Ok(pending)
    }

    pub(crate) fn is_answered_by(&self, event: &Event) -> bool {
        (self.agent.is_empty() || self.agent == event.author) && is_response(event)
    }
}

impl record::Sent {
    fn texts_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        let runs = self.runs.iter_mut().map(|run| &mut run.text);
        [&mut self.system, &mut self.tools].into_iter().chain(runs).filter(|number| **number > 0)
    }
}

pub(crate) fn recent_key(keys: Keys) -> Key {
    keys.at(Space::Text, 0)
}

/// Stores the texts that are new, and gives the record for the event that is appended next.
pub(crate) fn store(ledger: &mut Ledger, pending: PendingSent) -> Result<Bytes> {
    if pending.lowered_budget > 0 {
        budget::learn(&mut ledger.head, &pending.model, pending.lowered_budget);
    }
    let is_current = pending.covered == ledger.progress().covered;
    ledger.head.crowded_tokens = if is_current { pending.crowded_tokens } else { 0 };
    // The texts of a request from before a redaction may hold what that removed.
    let Some(mut sent) = pending.sent.filter(|_| pending.redactions == ledger.head.redactions)
    else {
        return Ok(Bytes::new());
    };
    let numbers = number(ledger, pending.texts)?;
    for text in sent.texts_mut() {
        let place = usize::try_from(*text - 1).ok().and_then(|at| numbers.get(at));
        *text = *place.ok_or_else(|| Error::invalid("the record of a request lacks a text"))?;
    }
    Ok(sent.encode_to_vec().into())
}

fn number(ledger: &mut Ledger, texts: Vec<Text>) -> Result<Vec<u64>> {
    let key = recent_key(ledger.keys);
    let RecentTexts { hashes, numbers } = ledger.view.get(&key)?.unwrap_or_default();
    let recent = Vec::from_iter(hashes.into_iter().zip(numbers));
    let (known, count) =
        (HashMap::<_, _>::from_iter(recent.iter().copied()), ledger.head.text_count);
    let used = Vec::from_iter(texts.into_iter().map(|text| {
        let hash = u128::from_be_bytes(digest(&[&text.json])) as u64;
        let number = known.get(&hash).copied().unwrap_or_else(|| {
            ledger.head.text_count += 1;
            let (number, seq) = (ledger.head.text_count, ledger.head.last_seq + 1);
            ledger.view.put(ledger.keys.at(Space::Text, number), &Text { seq, ..text });
            number
        });
        (hash, number)
    }));
    if ledger.head.text_count > count {
        let kept = used.iter().copied().chain(recent).unique().take(used.len() + RECENT_MAX);
        let (hashes, numbers) = kept.unzip();
        ledger.view.put(key, &RecentTexts { hashes, numbers });
    }
    Ok(used.into_iter().map(|(_, number)| number).collect())
}

/// In the order in which they were first sent.
fn all(ledger: &Ledger) -> impl Iterator<Item = Result<(Key, Text)>> {
    ledger.view.records(ledger.keys.span(Space::Text, 1..=u64::MAX))
}

/// Removes the texts that were first sent before the newest pruned event. A later request stores its own.
pub(crate) fn prune(ledger: &mut Ledger) -> Result<()> {
    if ledger.head.text_count == 0 {
        return Ok(());
    }
    let end = ledger.progress().last_pruned;
    let old = all(ledger).take_while(|it| it.as_ref().map_or(true, |(_, text)| text.seq <= end));
    for (key, _) in old.collect::<Result<Vec<_>>>()? {
        ledger.view.delete(key);
        ledger.view.delete(recent_key(ledger.keys));
    }
    Ok(())
}

/// Wipes the texts that may repeat some events or a secret, and the checksums that would let either be
/// guessed. Returns how many texts had the secret.
///
/// A message that came after a redacted event may be an excerpt of it, so it always goes. Instructions
/// and tools go only if they quote it.
pub(crate) fn redact(
    ledger: &mut Ledger,
    events: &BTreeMap<u64, LoggedEvent>,
    secret: Option<&str>,
) -> Result<u64> {
    let mut first = events.keys().next().copied().unwrap_or(u64::MAX);
    let quotes = Vec::from_iter(events.values().flat_map(|event| quotable(event)));
    let (mut wiped, mut with_secret) = (BTreeMap::new(), 0);
    for found in all(ledger) {
        let (key, text) = found?;
        let has_secret = secret.is_some_and(|secret| has(&text.json, secret));
        let is_quoting = || text.seq >= first && quotes.iter().any(|quote| has(&text.json, quote));
        if has_secret || (text.is_message && text.seq > first) || is_quoting() {
            with_secret += u64::from(has_secret);
            wiped.insert(key, Text { json: JSON_MARKER.to_owned(), ..text });
        }
    }
    for (key, text) in &wiped {
        first = first.min(text.seq);
        ledger.view.put(key.clone(), text);
        ledger.view.delete(recent_key(ledger.keys));
    }
    remove_checksums(ledger, first, events, &wiped.keys().map(Key::position).collect())?;
    Ok(with_secret)
}

/// An event's words and state values.
fn quotable(event: &Event) -> impl Iterator<Item = String> {
    let words = parts(event).into_iter().filter_map(|part| match part {
        Part::Text(text) | Part::Result { value: text, .. } => Some(text),
        _ => None,
    });
    let values = event.state_delta.iter().filter_map(|(_, value)| value);
    let values = values.flat_map(|json| leaves(json.decode().unwrap_or_default()));
    words.chain(values).filter(|text| text.len() >= QUOTED_MIN_BYTES)
}

/// A framework writes a structured value into instructions in its own way, but not its strings and numbers.
fn leaves(value: Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.into_iter().flat_map(leaves).collect(),
        Value::Object(members) => members.into_values().flat_map(leaves).collect(),
        Value::Null | Value::Bool(_) => Vec::new(),
    }
}

fn remove_checksums(
    ledger: &mut Ledger,
    first: u64,
    events: &BTreeMap<u64, LoggedEvent>,
    texts: &BTreeSet<u64>,
) -> Result<()> {
    let mut changed = Vec::new();
    for found in
        ledger.view.records::<record::Event>(ledger.keys.span(Space::Event, first..=u64::MAX))
    {
        let (key, event) = found?;
        let mut sent = record::Sent::decode(&*event.sent).map_err(Error::corrupt)?;
        let has_event = |run: &record::Run| {
            run.text == 0
                && events.range(run.seq..run.seq.saturating_add(run.count)).next().is_some()
        };
        let is_touched =
            sent.runs.iter().any(has_event) || sent.texts_mut().any(|it| texts.contains(it));
        if is_touched && sent.checksum.take().is_some() {
            changed.push((key, record::Event { sent: sent.encode_to_vec().into(), ..event }));
        }
    }
    changed.into_iter().for_each(|(key, event)| ledger.view.put(key, &event));
    Ok(())
}
