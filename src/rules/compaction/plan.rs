//! Planning: whether a compaction is due, and the next window to summarize.

use super::cut;
use super::summary::{self, Summary};
use super::ticket::{Terms, Ticket};
use crate::format::record;
use crate::ledger::Ledger;
use crate::rules::log::stored;
use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Seq};
use crate::types::limits;
use crate::types::meter::estimate_tokens;
use crate::types::policy::CompactionPolicy;

/// Everything that a summarizer is given for one window.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The first position that the summary will cover, those it absorbs included.
    pub first_seq: Seq,
    /// The last.
    pub last_seq: Seq,
    /// Earlier summaries that the new one replaces, oldest first. What it omits of them is lost.
    pub absorbs: Vec<Summary>,
    /// The end of the previous window, for context.
    pub overlap: Vec<LoggedEvent>,
    /// The window, without its undone and its scoped events. It is never empty.
    pub events: Vec<LoggedEvent>,
    /// To give to [`Session::commit_compaction`](crate::Session::commit_compaction).
    #[serde(skip)]
    pub ticket: Ticket,
}

impl Plan {
    /// Whether another window will be due once this one is committed.
    pub fn has_more(&self) -> bool {
        self.ticket.0.has_more
    }
}

pub(crate) fn plan(ledger: &Ledger, policy: &CompactionPolicy, token: u64) -> Result<Option<Plan>> {
    if !is_due(ledger, policy)? {
        return Ok(None);
    }
    let backlog_end = backlog_end(ledger, policy.event_retention_size)?;
    let Some(window) = Window::read(ledger, backlog_end, policy.event_retention_size)? else {
        return Ok(None);
    };

    let live = summary::live(ledger)?;
    let overlap_size = policy.overlap_size as u64;
    let terms = Terms {
        plan: token,
        incarnation: ledger.head.incarnation,
        first_seq: *ledger.uncovered().start(),
        last_seq: window.last_seq,
        last_rewind: ledger.head.last_rewind,
        overlap_size,
        new_invocations: ledger.progress().new_invocations,
        absorbs: live.len() >= policy.max_summaries,
        has_more: window.last_seq < backlog_end,
    };
    Ok(Some(Plan {
        first_seq: Seq(if terms.absorbs { 1 } else { terms.first_seq }),
        last_seq: Seq(terms.last_seq),
        overlap: overlap(ledger, live.last(), overlap_size)?,
        absorbs: live.into_iter().filter(|_| terms.absorbs).map(Summary::from_record).collect(),
        events: window.events,
        ticket: Ticket(terms),
    }))
}

/// The last `size` events of the previous window, of those that its commit set aside.
pub(super) fn overlap(
    ledger: &Ledger,
    previous: Option<&record::Summary>,
    size: u64,
) -> Result<Vec<LoggedEvent>> {
    let set_aside = previous
        .and_then(|summary| summary.carry.as_ref())
        .map_or(&[][..], |carry| &carry.next_overlap);
    let wanted = &set_aside[(set_aside.len() as u64).saturating_sub(size) as usize..];
    wanted.iter().filter_map(|seq| stored::get(ledger, *seq).transpose()).collect()
}

fn is_due(ledger: &Ledger, policy: &CompactionPolicy) -> Result<bool> {
    let progress = ledger.progress();
    if progress.draining || progress.new_invocations >= policy.compaction_interval as u64 {
        return Ok(true);
    }
    policy.token_threshold.map_or(Ok(false), |threshold| reaches(ledger, threshold))
}

/// Whether the next prompt has this many tokens: the model's last count, and an estimate of what
/// came after. A count from before the last compaction describes a prompt that is gone.
fn reaches(ledger: &Ledger, threshold: u64) -> Result<bool> {
    let mut tokens = 0;
    for event in stored::newest_live(ledger)? {
        let event = event?;
        match &event.usage {
            _ if event.scope.is_some() => {}
            Some(usage) if event.seq.0 > ledger.progress().compacted_at => {
                return Ok(usage.total().saturating_add(tokens) >= threshold);
            }
            _ => tokens += estimate_tokens(&event.payload),
        }
        if tokens >= threshold {
            return Ok(true);
        }
    }
    let summaries = summary::live(ledger)?;
    Ok(tokens + summaries.iter().map(|each| estimate_tokens(each.text.as_bytes())).sum::<u64>()
        >= threshold)
}

/// The last position before the retained tail.
fn backlog_end(ledger: &Ledger, retention: usize) -> Result<u64> {
    let newest = stored::newest_live(ledger)?.take(retention.saturating_mul(2));
    let mut newest: Vec<_> =
        newest.map(|event| event.map(without_payload)).collect::<Result<_>>()?;
    newest.reverse();
    let cut = cut::choose(&newest, 0, newest.len().saturating_sub(retention));
    Ok(newest.get(cut).map_or(ledger.head.last_seq, |first_retained| first_retained.seq.0 - 1))
}

fn without_payload(mut event: LoggedEvent) -> LoggedEvent {
    event.event.payload = bytes::Bytes::new();
    event
}

struct Window {
    events: Vec<LoggedEvent>,
    last_seq: u64,
}

impl Window {
    /// As much of the backlog as one summary may take, or `None` if it has nothing to summarize.
    fn read(ledger: &Ledger, backlog_end: u64, reach: usize) -> Result<Option<Self>> {
        let backlog = *ledger.uncovered().start()..=backlog_end;
        let backlog = stored::events(ledger, backlog, false, limits::WINDOW_MAX_EVENTS)?;
        let mut backlog =
            backlog.filter(|event| event.as_ref().map_or(true, LoggedEvent::is_summarizable));

        let (mut events, mut bytes) = (Vec::new(), 0);
        while let Some(event) = backlog.next().transpose()? {
            bytes += event.payload.len();
            let fitted = events.len();
            events.push(event);
            if fitted == limits::WINDOW_MAX_EVENTS
                || (fitted > 0 && bytes > limits::WINDOW_MAX_BYTES)
            {
                for later in backlog.take(reach.min(limits::WINDOW_MAX_EVENTS)) {
                    events.push(without_payload(later?));
                }
                let cut = cut::choose(&events, fitted.saturating_sub(reach).max(1), fitted);
                let last_seq = events[cut].seq.0 - 1;
                events.truncate(cut);
                return Ok(Some(Self { events, last_seq }));
            }
        }
        Ok((!events.is_empty()).then_some(Self { events, last_seq: backlog_end }))
    }
}
