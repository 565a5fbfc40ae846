//! Committing a summary.

use super::carry::Fold;
use super::ticket::{Terms, Ticket};
use super::{plan, retention, summary};
use crate::format::key::Space;
use crate::format::record::{self, NumberedEvent};
use crate::ledger::Ledger;
use crate::rules::log::stored;
use crate::rules::state;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::limits;
use crate::types::state::StateDelta;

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

pub(crate) fn commit(ledger: &mut Ledger, ticket: &Ticket, text: &str) -> Result<Compacted> {
    let terms = &ticket.0;
    limits::check_bytes("a summary", text.len(), limits::PAYLOAD_MAX_BYTES)?;
    if text.trim().is_empty() {
        return Err(Error::Summarizer { reason: "its answer was empty".to_owned() });
    }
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

    let summary =
        record::Summary { first_seq, text: text.to_owned(), ..next_summary(ledger, terms)? };
    if terms.absorbs {
        let absorbed = summary::live(ledger)?;
        done.absorbed_summaries = absorbed.len() as u64;
        // With history they stay, for a rewind to bring back.
        for each in absorbed.iter().filter(|_| !ledger.head.keep_history) {
            ledger.view.delete(ledger.keys.at(Space::Summary, each.last_seq));
        }
    }
    ledger.view.put(key, &summary);

    let log_end = ledger.head.last_seq;
    let progress = ledger.progress_mut();
    (progress.covered, progress.draining, progress.compacted_at) =
        (last_seq, terms.has_more, log_end);
    progress.new_invocations = progress.new_invocations.saturating_sub(terms.new_invocations);
    done.pruned_events = retention::enforce(ledger, last_seq - terms.first_seq + 1)?;
    Ok(done)
}

/// Whether no rival summary, rewind or deletion has come since the plan.
fn holds(ledger: &Ledger, terms: &Terms) -> bool {
    terms.incarnation == ledger.head.incarnation
        && terms.last_rewind == ledger.head.last_rewind
        && terms.first_seq == *ledger.uncovered().start()
        && terms.last_seq <= ledger.head.last_seq
}

/// All of the summary that follows from the log: its overlap, its snapshot, and what it carries.
fn next_summary(ledger: &Ledger, terms: &Terms) -> Result<record::Summary> {
    let previous = summary::newest(ledger)?;
    let overlap = plan::overlap(ledger, previous.as_ref(), terms.overlap_size)?;
    let replay_from = previous.as_ref().map_or(0, |_| terms.first_seq);
    let previous = previous.unwrap_or_default();

    let mut state = state::replay::snapshot(previous.state);
    state::replay::advance(ledger, &mut state, replay_from..=terms.last_seq)?;
    let mut fold = Fold::new(previous.carry.unwrap_or_default(), terms.overlap_size);
    for event in stored::unbroken(ledger, terms.first_seq..=terms.last_seq)? {
        Some(event?).iter().filter(|event| event.is_live()).for_each(|event| fold.take(event));
    }
    Ok(record::Summary {
        last_seq: terms.last_seq,
        overlap: overlap
            .iter()
            .map(|each| NumberedEvent { seq: each.seq.0, event: Some(each.to_record()) })
            .collect(),
        state: StateDelta::from(state).to_record(),
        carry: Some(fold.finish(ledger, terms.last_seq)?),
        created_at: ledger.present.now,
        plan: terms.plan,
        ..record::Summary::default()
    })
}
