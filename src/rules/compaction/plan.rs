//! Planning: whether a compaction is due, and the next window to summarize.

use super::summary::{self, Summary};
use super::ticket::{Terms, Ticket};
use super::{attempts, cut};
use crate::dialect::message::Role;
use crate::format::record;
use crate::ledger::Ledger;
use crate::render::passage::{self, Passage, Purpose};
use crate::render::{shorten, tokens};
use crate::rules::log::stored;
use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Seq};
use crate::types::limits;
use crate::types::policy::CompactionPolicy;

/// A summarizer reads at least this much of a result.
const RESULT_MIN_TOKENS: u64 = 500;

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
    /// The same as text for a model: every kind of content in full, files by name and type, and no
    /// thoughts.
    ///
    /// It renders the absorbed summaries, the overlap and the window: text, speech transcripts,
    /// code and its results, calls and results, and hosted tools' output and errors. A member of a
    /// message that longlog does not know appears as text. Credentials do not appear. Where the
    /// budget made the summary due and history is kept, an eighth of a large result appears, and at
    /// least 500 tokens.
    pub text: String,
    /// To give to [`Session::commit_compaction`](crate::Session::commit_compaction).
    #[serde(skip)]
    pub ticket: Ticket,
}

impl Plan {
    /// Whether another window will be due once this one is committed.
    pub fn has_more(&self) -> bool {
        self.ticket.0.has_more
    }

    /// An event as the summarizer reads it. Where the results have crowded the prompt, and the log keeps
    /// them, it reads an eighth of each large one.
    pub(crate) fn passage(&self, event: &LoggedEvent, purpose: Purpose) -> Option<Passage> {
        let mut passage = Passage::of_event(event, purpose)?;
        if self.ticket.0.shortens && !event.results.is_empty() {
            let limit = RESULT_MIN_TOKENS.max(tokens::cautious(passage.text.as_bytes()) / 8);
            let part = shorten::in_part(&passage.text, limit, true, |_| String::new());
            passage.text = part.unwrap_or(passage.text);
        }
        Some(passage)
    }

    /// Renders the text, which the rule leaves to whoever will read it.
    pub(crate) fn with_text(self) -> Self {
        let mut passages =
            Vec::from_iter(self.absorbs.iter().map(|summary| Passage::of_summary(&summary.text)));
        for (events, purpose) in [(&self.overlap, Purpose::Context), (&self.events, Purpose::Event)]
        {
            passages.extend(events.iter().filter_map(|event| self.passage(event, purpose)));
        }
        Self { text: passage::text_of(&passages), ..self }
    }
}

pub(crate) fn plan(ledger: &Ledger, policy: &CompactionPolicy, nonce: u64) -> Result<Option<Plan>> {
    if ledger.head.verbatim
        || (!is_due_by_count(&ledger.head, policy) && !is_due_by_size(ledger, policy)?)
    {
        return Ok(None);
    }
    let backlog_end =
        backlog_end(ledger, retention(ledger, policy, stored::newest_live(ledger)?)?)?;
    let first_seq = *ledger.uncovered().start();
    let backlog =
        stored::events(ledger, first_seq..=backlog_end, false, limits::WINDOW_MAX_EVENTS)?;
    let backlog = backlog.filter(|event| event.as_ref().map_or(true, LoggedEvent::is_summarizable));
    let (events, next) = window(backlog, policy)?;
    if events.is_empty() {
        return Ok(None);
    }

    let live = summary::live(ledger)?;
    let summary_tokens = live.iter().map(|summary| tokens::of_text(&summary.text)).sum();
    let absorbs = absorbs(ledger, policy, live.len(), summary_tokens);
    let overlap = overlap(ledger, live.last(), policy.overlap_size as u64)?;
    let absorbed = live.into_iter().filter(|_| absorbs).map(|each| summary::whole(ledger, each));
    let absorbed: Vec<_> = absorbed.collect::<Result<_>>()?;
    let texts = absorbed.iter().map(|summary| tokens::of_text(&summary.text));
    let last_seq = next.map_or(backlog_end, |next| next.0 - 1);
    let terms = Terms {
        tokens: texts.chain(events.iter().map(|event| tokens::of_event(event))).sum(),
        first_seq,
        last_seq,
        absorbs,
        has_more: last_seq < backlog_end,
        ..Terms::of(ledger, policy, nonce)
    };
    Ok(Some(Plan {
        first_seq: Seq(if absorbs { 1 } else { first_seq }),
        last_seq: Seq(last_seq),
        overlap,
        absorbs: absorbed,
        text: String::new(),
        events,
        ticket: Ticket(terms),
    }))
}

/// Whether the next summary replaces the live ones, of which there are so many with so many tokens.
pub(crate) fn absorbs(
    ledger: &Ledger,
    policy: &CompactionPolicy,
    count: usize,
    tokens: u64,
) -> bool {
    let room = ledger.head.crowded_tokens;
    (count >= policy.max_summaries || (room > 0 && tokens > room / 4))
        && !attempts::get(ledger).roll_up_refused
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

/// Whether the last request was short of room, or the next would pass the threshold.
pub(super) fn is_due_by_size(ledger: &Ledger, policy: &CompactionPolicy) -> Result<bool> {
    let reaches = |threshold| next_prompt(ledger, threshold).map(|size| size >= threshold);
    Ok(ledger.head.crowded_tokens > 0 || policy.token_threshold.map_or(Ok(false), reaches)?)
}

/// How many events stay. In a crowded prompt they get a fifth of the room, but the last response and
/// what follows it always stay, since the model has yet to read that.
pub(crate) fn retention(
    ledger: &Ledger,
    policy: &CompactionPolicy,
    newest_first: impl Iterator<Item = Result<LoggedEvent>>,
) -> Result<usize> {
    let (room, mut size, mut has_response) = (ledger.head.crowded_tokens, 0, false);
    if room == 0 {
        return Ok(policy.event_retention_size);
    }
    let mut count = 0;
    for event in newest_first {
        let event = event?;
        size += tokens::cautious_of_event(&event);
        if has_response && (size > room / 5 || count >= policy.event_retention_size) {
            break;
        }
        has_response |= Role::of(&event) == Role::Assistant;
        count += 1;
    }
    Ok(count)
}

fn is_due_by_count(head: &record::Head, policy: &CompactionPolicy) -> bool {
    let progress = head.progress.unwrap_or_default();
    progress.draining || progress.new_invocations >= policy.compaction_interval as u64
}

/// Whether a compaction is due and not done, as far as the head alone can tell. One that only the
/// token threshold makes due shows once an attempt at it has failed.
#[cfg(feature = "server")]
pub(crate) fn is_overdue(head: &record::Head) -> bool {
    let policy = &head.policy_with(Default::default()).compaction;
    let uncovered = head.last_seq.saturating_sub(head.progress.unwrap_or_default().covered);
    let has_failed = head.attempts.is_some_and(|attempts| attempts.failures > 0);
    !head.verbatim
        && (is_due_by_count(head, policy) || has_failed || head.crowded_tokens > 0)
        && uncovered > policy.event_retention_size as u64
}

/// Whether a plan is worth a call. Where the prompt would still be over the threshold afterwards,
/// every new event makes another due, so it waits until the window is half of what would remain.
pub(super) fn is_worthwhile(
    ledger: &Ledger,
    policy: &CompactionPolicy,
    plan: &Plan,
    urgent_only: bool,
) -> Result<bool> {
    let threshold = policy.token_threshold.filter(|_| ledger.head.crowded_tokens == 0);
    let Some(threshold) = threshold else { return Ok(true) };
    if plan.has_more() || (!urgent_only && is_due_by_count(&ledger.head, policy)) {
        return Ok(true);
    }
    let freed: u64 = plan.events.iter().map(|event| tokens::of_event(event)).sum();
    let remaining = next_prompt(ledger, u64::MAX)?.saturating_sub(freed);
    Ok(remaining < threshold || freed >= remaining / 2)
}

/// The tokens of the next prompt: the model's last count, and an estimate of what came after. A
/// count from before the last compaction describes a prompt that is gone. It stops at `enough`.
fn next_prompt(ledger: &Ledger, enough: u64) -> Result<u64> {
    let mut size = 0;
    for event in stored::newest_live(ledger)? {
        let event = event?;
        match &event.usage {
            _ if event.scope.is_some() => {}
            Some(usage) if event.seq.0 > ledger.progress().compacted_at => {
                return Ok(usage.total().saturating_add(size));
            }
            _ => size += tokens::of_event(&event),
        }
        if size >= enough {
            return Ok(size);
        }
    }
    Ok(size + summary::live(ledger)?.iter().map(|each| tokens::of_text(&each.text)).sum::<u64>())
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

/// As much of a backlog as one summary may take, and the position of the first event that it leaves.
pub(crate) fn window(
    mut backlog: impl Iterator<Item = Result<LoggedEvent>>,
    policy: &CompactionPolicy,
) -> Result<(Vec<LoggedEvent>, Option<Seq>)> {
    let (mut events, mut bytes, mut size, reach) = (Vec::new(), 0, 0, policy.event_retention_size);
    while let Some(event) = backlog.next().transpose()? {
        bytes += event.payload.len();
        size += policy.window_tokens.map_or(0, |_| tokens::of_event(&event));
        let is_too_large = bytes > limits::WINDOW_MAX_BYTES
            || policy.window_tokens.is_some_and(|bound| size > bound);
        let fitted = events.len();
        events.push(event);
        if fitted == limits::WINDOW_MAX_EVENTS || (fitted > 0 && is_too_large) {
            for later in backlog.take(reach.min(limits::WINDOW_MAX_EVENTS)) {
                events.push(without_payload(later?));
            }
            let cut = cut::choose(&events, fitted.saturating_sub(reach).max(1), fitted);
            let next = events[cut].seq;
            events.truncate(cut);
            return Ok((events, Some(next)));
        }
    }
    Ok((events, None))
}
