//! Planning and committing the summaries of a path. A turn is counted by its user's message.

use itertools::Itertools;

use super::prompt::is_users;
use super::summaries::{self, Live};
use super::{Path, events};
use crate::dialect::message::Role;
use crate::dialect::summary::PathSummary;
use crate::format::record;
use crate::ledger::Ledger;
use crate::render::tokens;
use crate::rules::compaction::attempts;
use crate::rules::compaction::commit::{self, Compacted};
use crate::rules::compaction::plan::{self, Plan};
use crate::rules::compaction::summary::Summary;
use crate::rules::compaction::ticket::{Terms, Ticket};
use crate::rules::log::append::Prepared;
use crate::types::append::Append;
use crate::types::clock::IdSource;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::json::Json;
use crate::types::policy::CompactionPolicy;

/// Past so many system messages, the oldest give way.
const STANDING_MAX: usize = 32;

/// With `urgent_only`, nothing but the prompt's size makes it due.
pub(crate) fn plan(
    ledger: &Ledger,
    policy: &CompactionPolicy,
    path: &Path,
    nonce: u64,
    urgent_only: bool,
) -> Result<Option<Plan>> {
    path.check(ledger)?;
    let live = Live::of(ledger, path)?;
    let (covered, tail) = path.0.split_at(live.end());
    if !(is_due_by_size(ledger, policy, &live, tail)?
        || (!urgent_only && is_due_by_count(ledger, policy, &live, tail)?))
    {
        return Ok(None);
    }
    let newest_first = || events(ledger, tail.iter().rev().copied());
    let backlog = &tail[..tail.len() - retained(ledger, policy, newest_first)?];
    let (mut window, mut next) = plan::window(events(ledger, backlog.iter().copied()), policy)?;
    if next.is_some() {
        // No call is carried past a summary, so its results go with it.
        let rest = events(ledger, backlog[window.len()..].iter().copied());
        rest.process_results(|rest| window.extend(rest.take_while(|it| !it.results.is_empty())))?;
        next = backlog.get(window.len()).copied().map(Seq);
    }
    if window.is_empty() {
        return Ok(None);
    }

    let sizes = live.summaries.iter().map(|(_, it)| tokens::of_text(&it.text));
    let absorbs = plan::absorbs(ledger, policy, live.summaries.len(), sizes.clone().sum());
    let overlap = &covered[covered.len().saturating_sub(policy.overlap_size)..];
    let overlap: Vec<_> = events(ledger, overlap.iter().copied()).try_collect()?;
    let end = covered.len() + window.len();
    let draft = PathSummary {
        end,
        digest: summaries::digests(path)[end],
        has_more: next.is_some(),
        ..draft(&live, absorbs, &overlap, &window)
    };
    let absorbed = live.summaries.iter().map(|(_, it)| it).filter(|_| absorbs);
    let terms = Terms {
        tokens: sizes.filter(|_| absorbs).chain(window.iter().map(|it| tokens::of_event(it))).sum(),
        first_seq: draft.seqs.0,
        last_seq: draft.seqs.1,
        absorbs,
        has_more: draft.has_more,
        longest_absorbed: absorbed.clone().map(|it| it.text.len() as u64).max().unwrap_or(0),
        of_path: Json::encode(&draft)?.to_string(),
        ..Terms::of(ledger, policy, nonce)
    };
    Ok(Some(Plan {
        first_seq: Seq(terms.first_seq),
        last_seq: Seq(terms.last_seq),
        absorbs: absorbed.map(as_summary).collect(),
        overlap,
        events: window,
        text: String::new(),
        ticket: Ticket(terms),
    }))
}

fn is_due_by_count(
    ledger: &Ledger,
    policy: &CompactionPolicy,
    live: &Live,
    tail: &[u64],
) -> Result<bool> {
    // An app that trims its list loses its summaries in each turn, and must not pay for one in each.
    let new = events(ledger, tail.iter().copied().filter(|seq| *seq > live.written_at));
    let interval = policy.compaction_interval;
    Ok(live.newest().is_some_and(|it| it.has_more)
        || new.process_results(|new| new.filter(is_users).take(interval).count() == interval)?)
}

/// Past the threshold it waits until the tail has twice what is retained, or each message would make
/// another summary due.
fn is_due_by_size(
    ledger: &Ledger,
    policy: &CompactionPolicy,
    live: &Live,
    tail: &[u64],
) -> Result<bool> {
    let threshold =
        policy.token_threshold.filter(|_| tail.len() > policy.event_retention_size * 3 / 2);
    let Some(threshold) = threshold.filter(|_| ledger.head.crowded_tokens == 0) else {
        return Ok(ledger.head.crowded_tokens > 0);
    };
    let mut size: u64 = live.summaries.iter().map(|(_, it)| tokens::of_text(&it.text)).sum();
    events(ledger, tail.iter().copied()).process_results(|mut tail| {
        tail.any(|event| {
            size += tokens::of_event(&event);
            size >= threshold
        })
    })
}

/// How many of the newest messages stay. They begin with no result, which would lack its call.
fn retained<I: Iterator<Item = Result<LoggedEvent>>>(
    ledger: &Ledger,
    policy: &CompactionPolicy,
    newest_first: impl Fn() -> I,
) -> Result<usize> {
    let wanted = plan::retention(ledger, policy, newest_first())?;
    newest_first().process_results(|events| {
        let mut count = 0;
        let kept = events.take_while_inclusive(|event| {
            count += 1;
            count < wanted || !event.results.is_empty()
        });
        kept.count()
    })
}

/// All of the next summary that follows from what its summarizer is given.
fn draft(
    live: &Live,
    absorbs: bool,
    overlap: &[LoggedEvent],
    window: &[LoggedEvent],
) -> PathSummary {
    let absorbed = || live.summaries.iter().map(|(_, it)| it).filter(|_| absorbs);
    let time = |event: &LoggedEvent| event.timestamp.unwrap_or_default();
    let seqs =
        absorbed().flat_map(|it| [it.seqs.0, it.seqs.1]).chain(window.iter().map(|it| it.seq.0));
    let times =
        || absorbed().flat_map(|it| [it.times.0, it.times.1]).chain(window.iter().map(time));
    let before = live.newest().cloned().unwrap_or_default();
    let system = window.iter().filter(|it| Role::of(it) == Role::System).map(|it| it.seq.0);
    PathSummary {
        earlier: live.summaries.iter().map(|(seq, _)| *seq).filter(|_| !absorbs).collect(),
        seqs: seqs.minmax().into_option().unwrap_or_default(),
        times: times().minmax().into_option().unwrap_or_default(),
        given_times: times()
            .chain(overlap.iter().map(time))
            .minmax()
            .into_option()
            .unwrap_or_default(),
        standing: before.standing.into_iter().chain(system).tail(STANDING_MAX).collect(),
        opener: window.iter().rfind(|it| is_users(it)).map(|it| it.seq.0).or(before.opener),
        ..PathSummary::default()
    }
}

fn as_summary(summary: &PathSummary) -> Summary {
    let ((first_seq, last_seq), text) = (summary.seqs, summary.text.clone());
    Summary::from_record(record::Summary { first_seq, last_seq, text, ..Default::default() })
}

/// The text must have passed [`commit::refusal`]. A rival's summary of the same positions does no harm.
pub(crate) fn commit(
    ledger: &mut Ledger,
    Ticket(terms): &Ticket,
    text: &str,
    ids: &(dyn IdSource + 'static),
) -> Result<Compacted> {
    let draft: PathSummary = serde_json::from_str(&terms.of_path)
        .map_err(|_| Error::invalid("that is not a compaction plan's ticket"))?;
    if !commit::holds(ledger, terms) {
        return Err(Error::StalePlan);
    }
    let key = summaries::key(draft.end, draft.digest);
    let event = PathSummary { text: text.to_owned(), ..draft }.event()?;
    let append = Append::from(event.id(format!("summary-{:016x}", terms.plan)).key(key));
    Prepared::new(&append, ids).apply(ledger)?;
    attempts::succeed(ledger);
    if !terms.has_more {
        ledger.head.crowded_tokens = 0;
    }
    let (first_seq, last_seq) = (Seq(terms.first_seq), Seq(terms.last_seq));
    Ok(Compacted { first_seq, last_seq, absorbed_summaries: 0, pruned_events: 0 })
}
