//! What a model is shown: the context, and the prompt, which is the same in sending order.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::filter;
use super::order;
use super::{bridge, opener, standing};
use crate::format::record::{self, Carry};
use crate::ledger::Ledger;
use crate::render::tokens;
use crate::rules::compaction::summary::{self, Summary};
use crate::rules::invocation::stored as invocations;
use crate::rules::log::stored;
use crate::rules::log::undone::Undone;
use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Seq};
use crate::types::meter::Usage;
use crate::types::policy::Policy;
use crate::types::prompt::PromptItem;
use crate::types::session::SessionInfo;

/// What a model is shown of a session.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Context {
    /// The session when this was read.
    pub session: SessionInfo,
    /// The live summaries, oldest first.
    pub summaries: Vec<Summary>,
    /// Excerpts of the events that are left out, if any are.
    ///
    /// They take about 2,000 tokens at most, put the user's words first, and end with a count of
    /// what did not fit. Only the newest 400 hidden events are read for them.
    pub bridge: Option<String>,
    /// The carried calls, then the uncovered events. No result is here without its call.
    pub events: Vec<LoggedEvent>,
    /// How many events are neither here nor under a summary: those that the filter left out, and
    /// results whose call is gone.
    pub left_out: u64,
    /// As [`Prompt::items`].
    pub prompt: Vec<PromptItem>,
    /// How much of the model's window is used.
    pub usage: Usage,
}

/// What to send to a model. It is read without anything that it does not show.
///
/// Beside the uncovered events, it has these covered ones word for word:
///
/// - The request that opened the running invocation. That is the first event that says anything,
///   and the user's that follow at once, within eight positions. A request over 64 KiB stays only
///   while checkpoints or tool calls show that the invocation goes on.
/// - Each standing event, with the call that it answers.
/// - The newest 16 calls with no final answer. An older one comes back with its answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prompt {
    /// The session when this was read.
    pub session: SessionInfo,
    /// In sending order: the summaries, the bridge, and the events with each result after its call.
    pub items: Vec<PromptItem>,
    /// How much of the model's window is used.
    pub usage: Usage,
    /// Where agents run side by side: the bridge again, by the branch that may read each part.
    pub bridges: BTreeMap<String, String>,
    /// The last position of each summary.
    pub(crate) summary_ends: Vec<Seq>,
}

pub(crate) fn context(ledger: &Ledger, policy: &Policy) -> Result<Context> {
    let (summaries, recent) = (summary::live(ledger)?, filter::recent(ledger, policy)?);
    let (prompt, bridge) = assemble(ledger, policy, &summaries, &recent)?;

    let mut events = Vec::from_iter(recent.into_iter().rev());
    let carried = summary::carry(ledger, summaries.last())?.in_force(ledger)?.call_events();
    events.splice(..0, fetch(ledger, &carried | &own_calls(ledger, &events)?)?);
    filter::drop_orphans(&mut events);
    Ok(Context {
        session: prompt.session,
        summaries: summaries
            .into_iter()
            .map(|each| summary::whole(ledger, each))
            .collect::<Result<_>>()?,
        bridge,
        left_out: left_out(ledger, events.iter())?,
        events,
        prompt: prompt.items,
        usage: prompt.usage,
    })
}

pub(crate) fn prompt(ledger: &Ledger, policy: &Policy) -> Result<Prompt> {
    let (summaries, recent) = (summary::live(ledger)?, filter::recent(ledger, policy)?);
    Ok(assemble(ledger, policy, &summaries, &recent)?.0)
}

/// The prompt for an agent's next request. It ends with the agent's own invocation, even if others
/// ran while that was paused. With recall, each summary says which positions to ask for.
pub(crate) fn for_agent(ledger: &Ledger, policy: &Policy, invocation: &str) -> Result<Prompt> {
    let (mut summaries, recent) = (summary::live(ledger)?, filter::recent(ledger, policy)?);
    for summary in summaries.iter_mut().filter(|_| policy.recall) {
        summary.text.insert_str(0, &summary.heading());
    }
    let (prompt, _) = assemble(ledger, policy, &summaries, &recent)?;
    Ok(Prompt { items: order::ending_with(prompt.items, invocation), ..prompt })
}

/// The prompt, and its bridge. `recent` is newest first.
fn assemble(
    ledger: &Ledger,
    policy: &Policy,
    summaries: &[record::Summary],
    recent: &[LoggedEvent],
) -> Result<(Prompt, Option<String>)> {
    let mut events = Vec::from_iter(recent.iter().rev().cloned());
    if let Some(newest) = summaries.last() {
        let carried = carried(ledger, newest, &events)?;
        events.splice(..0, fetch(ledger, &carried | &own_calls(ledger, &events)?)?);
    }
    filter::drop_orphans(&mut events);
    let mut shown = BTreeMap::from_iter(events.into_iter().map(|event| (event.seq, event)));
    add_standing(ledger, policy, &mut shown)?;
    if let Some(newest) = summaries.last() {
        let openers = opener::to_show(ledger, newest, recent.first(), policy.filter_waits)?;
        shown.extend(openers.into_iter().map(|event| (event.seq, event)));
    }

    let bridge = bridge::build(ledger, &shown, left_out(ledger, shown.values())?)?;
    let events = Vec::from_iter(shown.into_values());
    let texts = summaries.iter().map(|summary| &summary.text);
    let given_up = given_up(ledger, &events)?;
    let items = order::arrange(texts.clone().cloned(), bridge.text.clone(), &events, |event| {
        !given_up.contains(&event.seq)
    });
    let usage = usage(ledger.progress().compacted_at, texts.chain(&bridge.text), &events);
    let summary_ends = summaries.iter().map(|summary| Seq(summary.last_seq)).collect();
    Ok((
        Prompt {
            session: ledger.head.info(),
            items,
            usage,
            bridges: bridge.branches,
            summary_ends,
        },
        bridge.text,
    ))
}

/// The newest carried calls, and any older one that an uncovered event answers, with their answers.
fn carried(
    ledger: &Ledger,
    newest: &record::Summary,
    uncovered: &[LoggedEvent],
) -> Result<BTreeSet<u64>> {
    let (mut made, mut late) = (HashSet::new(), HashSet::new());
    for event in uncovered {
        late.extend(event.results.iter().map(|result| &result.id).filter(|id| !made.contains(id)));
        made.extend(event.calls.iter().map(|call| &call.id));
    }
    let mut carry = newest.carry.as_ref().map(Carry::for_a_turn).unwrap_or_default();
    if !late.is_empty() {
        let first_shown = carry.calls.first().map_or(0, |each| each.seq);
        carry = summary::carry(ledger, Some(newest))?;
        carry.calls.retain(|each| {
            each.seq >= first_shown || each.answers.keys().any(|id| late.contains(id))
        });
    }
    Ok(carry.in_force(ledger)?.call_events())
}

/// The covered calls that their own invocation has answered since, with the results beside them. A
/// summary stops carrying a call once a later one has its id, which some providers give every time.
fn own_calls(ledger: &Ledger, uncovered: &[LoggedEvent]) -> Result<BTreeSet<u64>> {
    let (mut made, mut late) = (HashSet::new(), BTreeMap::<_, HashSet<_>>::new());
    for event in uncovered {
        let Some(invocation) = &event.invocation_id else { continue };
        for result in event.results.iter().filter(|it| !made.contains(&(invocation, &it.id))) {
            late.entry(invocation).or_default().insert(&result.id);
        }
        made.extend(event.calls.iter().map(|call| (invocation, &call.id)));
    }
    let mut found = BTreeSet::new();
    for (invocation, ids) in late {
        let Some(run) = invocations::get(ledger, invocation)?.filter(|run| run.is_begun()) else {
            continue;
        };
        // The newest of its responses that made such a call, the ids of all its calls, and their results.
        let (mut step, mut calls, mut is_open) = (Vec::new(), HashSet::new(), false);
        for event in invocations::events(ledger, &run, ledger.progress().covered)? {
            let event = event?;
            if event.calls.iter().any(|call| ids.contains(&call.id)) {
                calls = event.calls.iter().map(|call| call.id.clone()).collect();
                (step, is_open) = (vec![event.seq.0], true);
            } else if event.results.iter().any(|result| calls.contains(&result.id)) {
                is_open &= !event.results.iter().any(|result| ids.contains(&result.id));
                step.push(event.seq.0);
            }
        }
        found.extend(step.into_iter().filter(|_| is_open));
    }
    Ok(found)
}

/// Under a waiting filter, those that stood at the last summary stay until the next, so that the
/// prompt's start does not change.
fn add_standing(
    ledger: &Ledger,
    policy: &Policy,
    shown: &mut BTreeMap<Seq, LoggedEvent>,
) -> Result<()> {
    let mut seqs = standing::as_of(ledger, ledger.head.last_seq);
    if policy.filter_waits {
        seqs.extend(standing::as_of(ledger, ledger.progress().covered));
    }
    seqs.retain(|seq| !shown.contains_key(&Seq(*seq)));
    let events = fetch(ledger, seqs)?;
    let answers = events.iter().chain(shown.values()).flat_map(|event| &event.results);
    let answered: HashSet<_> = answers.map(|result| result.id.clone()).collect();
    for mut event in events {
        // Its other calls may have had answers that are not shown, so they get no stand-in.
        event.event.calls.retain(|call| answered.contains(&call.id));
        shown.insert(event.seq, event);
    }
    Ok(())
}

/// The events with a long-running call whose invocation has failed or been abandoned.
fn given_up(ledger: &Ledger, events: &[LoggedEvent]) -> Result<HashSet<Seq>> {
    let mut found = HashSet::new();
    for event in events.iter().filter(|event| event.calls.iter().any(|call| call.long_running)) {
        let run =
            event.invocation_id.as_ref().map(|id| invocations::get(ledger, id)).transpose()?;
        found.extend(run.flatten().filter(record::Invocation::is_given_up).map(|_| event.seq));
    }
    Ok(found)
}

fn fetch(ledger: &Ledger, seqs: BTreeSet<u64>) -> Result<Vec<LoggedEvent>> {
    let Some(first) = seqs.first() else { return Ok(Vec::new()) };
    let undone = Undone::load(ledger, *first)?;
    Ok(stored::many(ledger, &Vec::from_iter(seqs), &undone)?.into_iter().flatten().collect())
}

fn left_out<'a>(ledger: &Ledger, shown: impl Iterator<Item = &'a LoggedEvent>) -> Result<u64> {
    let uncovered = shown.filter(|event| event.seq.0 > ledger.progress().covered);
    Ok(filter::live_count(ledger)?.saturating_sub(uncovered.count() as u64))
}

/// A count from before the last compaction describes a prompt that is gone.
pub(crate) fn usage<'a>(
    compacted_at: u64,
    texts: impl Iterator<Item = &'a String>,
    events: &[LoggedEvent],
) -> Usage {
    let since = events.iter().rev().take_while(|event| event.seq.0 > compacted_at);
    since.filter_map(|event| event.usage.as_ref()).map(Usage::from).next().unwrap_or_else(|| {
        let sizes = texts
            .map(|text| tokens::of_text(text))
            .chain(events.iter().map(|event| tokens::of_event(event)));
        Usage { tokens: sizes.sum(), estimated: true, ..Usage::default() }
    })
}
