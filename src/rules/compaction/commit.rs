//! Committing a summary.

use std::collections::BTreeMap;

use super::refusal::{self, Refusal};
use super::snapshot::{self, Snapshot};
use super::summary::{self, Attachment};
use super::ticket::{Terms, Ticket};
use super::{attempts, plan, retention};
use crate::format::key::Space;
use crate::format::record::{self, NumberedEvent};
use crate::ledger::Ledger;
use crate::render::tokens::BYTES_PER_TOKEN;
use crate::rules::context::{opener, standing};
use crate::rules::log::stored;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::limits;

/// What the commit of one window did.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Compacted {
    /// The first position that the new summary covers, those it absorbed included.
    pub first_seq: Seq,
    /// The last.
    pub last_seq: Seq,
    /// How many earlier summaries it absorbed; 0 if the commit was a repeat.
    pub absorbed_summaries: u64,
    /// How many events were removed; 0 if the commit was a repeat.
    pub pruned_events: u64,
}

/// Why a text may not become the plan's summary, if it may not. Every client's summary passes here.
pub(crate) fn refusal(
    ledger: &Ledger,
    Ticket(terms): &Ticket,
    text: &str,
) -> Result<Option<Refusal>> {
    limits::check_bytes("a summary", text.len(), limits::PAYLOAD_MAX_BYTES)?;
    let is_roll_up = terms.absorbs && holds(ledger, terms);
    let absorbed = if is_roll_up { summary::live(ledger)? } else { Vec::new() };
    let longest_absorbed = absorbed.iter().map(|summary| summary.text.len()).max();
    let longest_absorbed = longest_absorbed.unwrap_or(terms.longest_absorbed as usize);
    // The plan's count is an estimate, and leaves out the overlap and the speakers' names.
    let input_bytes =
        usize::try_from(terms.tokens).unwrap_or(usize::MAX).saturating_mul(2 * BYTES_PER_TOKEN);
    Ok(refusal::check_not_empty(text)
        .and_then(|()| refusal::check_not_runaway(text, input_bytes))
        .and_then(|()| refusal::check_roll_up(text, longest_absorbed))
        .err())
}

/// The text must have passed [`refusal`].
pub(crate) fn commit(
    ledger: &mut Ledger,
    ticket: &Ticket,
    text: &str,
    branches: &BTreeMap<String, String>,
) -> Result<Compacted> {
    let terms = &ticket.0;
    let branch_bytes = branches.iter().map(|(name, text)| name.len() + text.len()).sum();
    limits::check_bytes("a summary's branches", branch_bytes, limits::PAYLOAD_MAX_BYTES)?;
    let (first_seq, last_seq) = (if terms.absorbs { 1 } else { terms.first_seq }, terms.last_seq);
    let key = ledger.keys.at(Space::Summary, last_seq);
    let mut done = Compacted {
        first_seq: Seq(first_seq),
        last_seq: Seq(last_seq),
        absorbed_summaries: 0,
        pruned_events: 0,
    };
    if !holds(ledger, terms) {
        let stored = ledger.view.get::<record::Summary>(&key)?;
        let is_repeat =
            stored.is_some_and(|stored| stored.plan == terms.plan && stored.text == text);
        return if is_repeat { Ok(done) } else { Err(Error::StalePlan) };
    }

    let (text, branches) = (text.to_owned(), branches.clone());
    let (next, snapshot) = next_summary(ledger, terms)?;
    let mut summary = record::Summary { first_seq, text, branches, has_attachments: true, ..next };
    if terms.absorbs {
        let absorbed = summary::live(ledger)?;
        done.absorbed_summaries = absorbed.len() as u64;
        if let Some(oldest) = absorbed.first() {
            summary.first_timestamp = oldest.first_timestamp.or(timestamp(ledger, first_seq)?);
        }
        if ledger.head.keep_history {
            // They stay, for a rewind to bring back.
            absorbed.iter().for_each(|each| snapshot::thin(ledger, each));
        } else {
            summary::delete(ledger, 0..=terms.first_seq - 1)?;
        }
    }
    [Attachment::Overlap, Attachment::Openers]
        .into_iter()
        .for_each(|it| it.put(ledger, &mut summary));
    snapshot.attach(ledger, &mut summary);
    attempts::succeed(ledger);

    if !terms.has_more {
        ledger.head.crowded_tokens = 0;
    }
    let log_end = ledger.head.last_seq;
    let progress = ledger.progress_mut();
    (progress.covered, progress.draining, progress.compacted_at) =
        (last_seq, terms.has_more, log_end);
    progress.new_invocations = progress.new_invocations.saturating_sub(terms.new_invocations);
    summary.committed = Some(*progress);
    ledger.view.put(key, &summary);
    standing::forget_superseded(ledger);
    done.pruned_events = retention::enforce(ledger, last_seq - terms.first_seq + 1)?;
    Ok(done)
}

/// Whether no rival summary, rewind, redaction or deletion has come since the plan.
pub(crate) fn holds(ledger: &Ledger, terms: &Terms) -> bool {
    ledger.head.verbatim == terms.is_of_path()
        && terms.incarnation == ledger.head.incarnation
        && terms.last_rewind == ledger.head.last_rewind
        && terms.redactions == ledger.head.redactions
        && (terms.is_of_path() || terms.first_seq == *ledger.uncovered().start())
        && terms.last_seq <= ledger.head.last_seq
}

/// All of the summary that follows from the log: its overlap, its openers and its snapshot.
fn next_summary(ledger: &Ledger, terms: &Terms) -> Result<(record::Summary, Snapshot)> {
    let wanted = [Attachment::Carry, Attachment::Openers];
    let previous = summary::newest(ledger)?.map(|newest| summary::with(ledger, newest, &wanted));
    let previous = previous.transpose()?;
    let overlap = plan::overlap(ledger, previous.as_ref(), terms.overlap_size)?;
    let openers = opener::to_keep(ledger, previous.as_ref(), terms.last_seq)?;
    let summary = record::Summary {
        window_from: terms.first_seq,
        last_seq: terms.last_seq,
        overlap: overlap.iter().map(NumberedEvent::from).collect(),
        overlap_size: terms.overlap_size,
        opener_seqs: openers.iter().map(|opener| opener.seq).collect(),
        openers,
        created_at: ledger.present.now,
        plan: terms.plan,
        first_timestamp: timestamp(ledger, terms.first_seq)?,
        last_timestamp: timestamp(ledger, terms.last_seq)?,
        ..record::Summary::default()
    };
    let mut snapshot = Snapshot::of(ledger, previous)?;
    snapshot.advance(ledger, &summary)?;
    Ok((summary, snapshot))
}

fn timestamp(ledger: &Ledger, seq: u64) -> Result<Option<f64>> {
    Ok(stored::get(ledger, seq)?.and_then(|event| event.timestamp))
}
