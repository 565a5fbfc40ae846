//! Summaries, and the chain of those that are live.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::SystemTime;

use crate::format::frame::unframe;
use crate::format::key::{Key, Space};
use crate::format::{Row, record};
use crate::ledger::Ledger;
use crate::render::day;
use crate::rules::context::past;
use crate::rules::state;
use crate::types::clock::from_micros;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::state::State;

/// What stands in for a range of events.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The first position that it covers.
    pub first_seq: Seq,
    /// The last.
    pub last_seq: Seq,
    /// What the summarizer wrote.
    pub text: String,
    /// Where agents ran side by side: the text again, by the branch that may read each part. The
    /// empty name is the part that all may read. Otherwise there are none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub branches: BTreeMap<String, String>,
    /// The end of the previous window, which the summarizer was also given. It is kept for
    /// audit, and is not for the agent's model.
    pub overlap: Vec<LoggedEvent>,
    /// The session's own state as of `last_seq`.
    #[serde(skip)]
    pub state: State,
    /// When it was committed, by the store's clock.
    #[serde(skip)]
    pub created_at: SystemTime,
    /// The timestamp of the first event that it covers. A summary from format 1 or 2 has none.
    #[serde(skip)]
    pub first_timestamp: Option<f64>,
    /// That of the last.
    #[serde(skip)]
    pub last_timestamp: Option<f64>,
}

impl Summary {
    /// The text, by the branch that may read each part. The empty name stands for all branches.
    pub fn by_branch(&self) -> BTreeMap<String, String> {
        match self.branches.is_empty() {
            true => [(String::new(), self.text.clone())].into(),
            false => self.branches.clone(),
        }
    }

    /// The line that opens a summary for an agent with recall, which can then ask for its events.
    pub fn heading(&self) -> String {
        let times = [self.first_timestamp, self.last_timestamp];
        heading(self.first_seq.0, self.last_seq.0, times)
    }

    pub(crate) fn from_record(record: record::Summary) -> Self {
        Self {
            first_seq: Seq(record.first_seq),
            last_seq: Seq(record.last_seq),
            text: record.text,
            branches: record.branches,
            overlap: record.overlap.into_iter().map(LoggedEvent::from).collect(),
            state: state::replay::snapshot(record.state),
            created_at: from_micros(record.created_at),
            first_timestamp: record.first_timestamp,
            last_timestamp: record.last_timestamp,
        }
    }
}

impl record::Summary {
    pub(crate) fn heading(&self) -> String {
        heading(self.first_seq, self.last_seq, [self.first_timestamp, self.last_timestamp])
    }
}

pub(crate) fn heading(first_seq: u64, last_seq: u64, times: [Option<f64>; 2]) -> String {
    let days = match times.map(|time| time.and_then(day)) {
        [Some(first), Some(last)] if first == last => format!(" [on {last}]"),
        [Some(first), Some(last)] => format!(" [from {first} to {last}]"),
        [None, Some(last)] => format!(" [up to {last}]"),
        _ => String::new(),
    };
    format!("{}{days}\n", positions(first_seq, last_seq))
}

fn positions(first_seq: u64, last_seq: u64) -> String {
    format!("[Summary of positions {first_seq} to {last_seq}]")
}

/// The heading of a summary as a prompt has it, which may be empty, and its own text.
pub(crate) fn split_heading(text: &str, first_seq: Seq, last_seq: Seq) -> (&str, &str) {
    let end = text.find('\n').filter(|_| text.starts_with(&positions(first_seq.0, last_seq.0)));
    text.split_at(end.map_or(0, |at| at + 1))
}

/// A large field of a summary. Since format 2 each is a record of its own, so that a turn reads none
/// that it does not need.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Attachment {
    Overlap = 1,
    State = 2,
    Carry = 3,
    Openers = 4,
}

impl Attachment {
    pub const ALL: [Self; 4] = [Self::Overlap, Self::State, Self::Carry, Self::Openers];

    pub fn key(self, ledger: &Ledger, summary: &record::Summary) -> Key {
        ledger.keys.at(Space::Attachment, summary.last_seq).number(self as u64)
    }

    fn move_field(self, from: &mut record::Summary, to: &mut record::Summary) {
        match self {
            Self::Overlap => to.overlap = take(&mut from.overlap),
            Self::State => to.state = take(&mut from.state),
            Self::Carry => to.carry = take(&mut from.carry),
            Self::Openers => to.openers = take(&mut from.openers),
        }
    }

    /// Moves this field out of a summary, and into a record of its own.
    pub(super) fn put(self, ledger: &mut Ledger, summary: &mut record::Summary) {
        let mut attached = record::Summary::default();
        self.move_field(summary, &mut attached);
        ledger.view.put(self.key(ledger, summary), &attached);
    }
}

/// A summary with some of its large fields filled in.
pub(crate) fn with(
    ledger: &Ledger,
    mut summary: record::Summary,
    wanted: &[Attachment],
) -> Result<record::Summary> {
    for (attachment, (key, value)) in wanted.iter().zip(attached_rows(ledger, &summary, wanted)?) {
        attachment.move_field(&mut unframe(&key, &value)?, &mut summary);
    }
    Ok(summary)
}

/// Changes some of a summary's large fields, wherever they are stored.
pub(crate) fn amend(
    ledger: &mut Ledger,
    stored: record::Summary,
    fields: &[Attachment],
    change: impl FnOnce(&mut record::Summary),
) -> Result<()> {
    let before = with(ledger, stored, fields)?;
    let mut summary = before.clone();
    change(&mut summary);
    if summary != before && summary.has_attachments {
        fields.iter().for_each(|field| field.put(ledger, &mut summary));
    } else if summary != before {
        ledger.view.put(ledger.keys.at(Space::Summary, summary.last_seq), &summary);
    }
    Ok(())
}

/// A summary as callers get it, with its overlap and its state.
pub(crate) fn whole(ledger: &Ledger, summary: record::Summary) -> Result<Summary> {
    with(ledger, summary, &[Attachment::Overlap, Attachment::State]).map(Summary::from_record)
}

pub(super) fn attached_rows(
    ledger: &Ledger,
    summary: &record::Summary,
    wanted: &[Attachment],
) -> Result<Vec<Row>> {
    let wanted = wanted.iter().filter(|_| summary.has_attachments);
    let keys = Vec::from_iter(wanted.map(|attachment| attachment.key(ledger, summary)));
    let (end, session) = (summary.last_seq, || ledger.head.key());
    let missing = || {
        Error::corrupt(format!(
            "a part of the summary of {} that ends at {end} is missing",
            session()
        ))
    };
    let values = ledger.view.get_many_raw(&keys)?;
    keys.into_iter().zip(values).map(|(key, value)| Ok((key, value.ok_or_else(missing)?))).collect()
}

/// Whether a summary still has its state and its carry. Every live one does.
pub(crate) fn has_snapshot(ledger: &Ledger, summary: &record::Summary) -> Result<bool> {
    Ok(!summary.has_attachments
        || ledger.view.get_raw(&Attachment::Carry.key(ledger, summary))?.is_some())
}

/// The newest summary up to a position that has its state and its carry, with one of them filled in.
pub(crate) fn nearest_with_snapshot(
    ledger: &Ledger,
    seq: u64,
    wanted: Attachment,
) -> Result<Option<record::Summary>> {
    let rows = ledger.view.rows(ledger.keys.span(Space::Summary, 0..=seq));
    for found in rows.backward(true).expecting(1).decoded() {
        let (_, summary) = found?;
        if has_snapshot(ledger, &summary)? {
            return with(ledger, summary, &[wanted]).map(Some);
        }
    }
    Ok(None)
}

/// All that the covered events leave open.
pub(crate) fn carry(ledger: &Ledger, newest: Option<&record::Summary>) -> Result<record::Carry> {
    let newest = newest.map(|summary| with(ledger, summary.clone(), &[Attachment::Carry]));
    Ok(newest.transpose()?.and_then(|summary| summary.carry).unwrap_or_default())
}

/// The summary that ends at a position which the head or another summary names; none at 0.
fn ending_at(ledger: &Ledger, last_seq: u64) -> Result<Option<record::Summary>> {
    if last_seq == 0 {
        return Ok(None);
    }
    match ledger.view.get::<record::Summary>(&ledger.keys.at(Space::Summary, last_seq))? {
        Some(summary) if (1..=last_seq).contains(&summary.first_seq) => Ok(Some(summary)),
        _ => Err(Error::corrupt(format!(
            "the summary of {} that ends at {last_seq} is missing",
            ledger.head.key()
        ))),
    }
}

pub(crate) fn newest(ledger: &Ledger) -> Result<Option<record::Summary>> {
    ending_at(ledger, ledger.progress().covered)
}

/// Oldest first. Together they cover the log from position 1 on, without gap or overlap.
pub(crate) fn live(ledger: &Ledger) -> Result<Vec<record::Summary>> {
    let (mut chain, mut end) = (Vec::new(), ledger.progress().covered);
    while let Some(summary) = ending_at(ledger, end)? {
        end = summary.first_seq - 1;
        chain.push(summary);
    }
    chain.reverse();
    Ok(chain)
}

/// Removes the summaries that reach `target`. Any that they had absorbed are live again.
pub(crate) fn drop_from(ledger: &mut Ledger, target: u64) -> Result<()> {
    let covered = ledger.progress().covered;
    if covered < target {
        return Ok(());
    }
    let earlier = ledger.view.rows(ledger.keys.span(Space::Summary, 0..=target - 1));
    let newest = earlier.backward(true).expecting(1).next().transpose()?;
    let after = record::Progress {
        covered: newest.map_or(0, |(key, _)| key.position()),
        // What they covered before the target is a backlog again.
        draining: true,
        ..ledger.progress()
    };
    past::forget(ledger, target..=covered, after)?;
    ledger.head.progress = Some(after);
    delete(ledger, target..=covered)
}

/// Removes the summaries that end at some positions.
pub(super) fn delete(ledger: &mut Ledger, ends: std::ops::RangeInclusive<u64>) -> Result<()> {
    let found = ledger.view.records(ledger.keys.span(Space::Summary, ends));
    for (key, summary) in found.collect::<Result<Vec<(Key, record::Summary)>>>()? {
        ledger.view.delete(key);
        for attachment in Attachment::ALL.into_iter().filter(|_| summary.has_attachments) {
            ledger.view.delete(attachment.key(ledger, &summary));
        }
    }
    Ok(())
}
