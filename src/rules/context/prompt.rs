//! The context: the live summaries, the carried calls and the uncovered events.

use std::collections::HashSet;

use crate::ledger::Ledger;
use crate::rules::compaction::summary::{self, Summary};
use crate::rules::invocation;
use crate::rules::log::stored;
use crate::rules::log::undone::Undone;
use crate::types::error::Result;
use crate::types::event::LoggedEvent;
use crate::types::meter::{Usage, estimate_tokens};
use crate::types::session::SessionInfo;

/// What a model is shown of a session.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Context {
    /// The session when this was read.
    pub session: SessionInfo,
    /// The live summaries, oldest first.
    pub summaries: Vec<Summary>,
    /// The carried calls, then the uncovered events. No result is here without its call.
    pub events: Vec<LoggedEvent>,
    /// How many events are neither here nor under a summary: those that the filter left out, and
    /// results whose call is gone.
    pub left_out: u64,
    /// How much of the model's window is used.
    pub usage: Usage,
}

pub(crate) fn context(ledger: &Ledger, filter_keep: usize) -> Result<Context> {
    let mut summaries = summary::live(ledger)?;
    let carry = summaries.last_mut().and_then(|newest| newest.carry.take()).unwrap_or_default();
    let mut events = Vec::new();
    for seq in carry.in_force(ledger)?.call_events() {
        events.extend(stored::get(ledger, seq)?);
    }
    events.extend(recent(ledger, filter_keep)?.into_iter().rev());
    drop_orphans(&mut events);

    let first = *ledger.uncovered().start();
    let live = (ledger.head.last_seq + 1 - first)
        .saturating_sub(Undone::load(ledger, first)?.count_from(first));
    let shown = events.iter().filter(|event| event.seq.0 >= first).count() as u64;
    let context = Context {
        session: ledger.head.info(),
        summaries: summaries.into_iter().map(Summary::from_record).collect(),
        events,
        left_out: live.saturating_sub(shown),
        usage: Usage::default(),
    };
    Ok(Context { usage: usage(&context), ..context })
}

/// The uncovered events of the last `keep` invocations, and the calls that they answer, newest
/// first. It reads no further back than those reach.
fn recent(ledger: &Ledger, keep: usize) -> Result<Vec<LoggedEvent>> {
    let (mut events, mut invocations, mut unmatched) = (Vec::new(), HashSet::new(), HashSet::new());
    // Set at the first event of an invocation too many: where the kept ones begin.
    let mut floor = None;
    for event in stored::newest_live(ledger)? {
        let event = event?;
        let id = event.invocation_id.as_ref().filter(|id| !id.is_empty());
        if let Some(id) = id.filter(|id| floor.is_none() && keep > 0 && !invocations.contains(*id))
        {
            if invocations.len() < keep {
                invocations.insert(id.clone());
            } else {
                floor = Some(first_position(ledger, &invocations)?);
            }
        }
        if unmatched.is_empty() && floor.is_some_and(|floor| event.seq.0 < floor) {
            break;
        }
        let matched = event.calls.iter().filter(|call| unmatched.remove(&call.id)).count();
        if floor.is_none() || matched > 0 || id.is_some_and(|id| invocations.contains(id)) {
            unmatched.extend(event.results.iter().map(|result| result.id.clone()));
            events.push(event);
        }
    }
    Ok(events)
}

fn first_position(ledger: &Ledger, invocations: &HashSet<String>) -> Result<u64> {
    invocations.iter().try_fold(u64::MAX, |first, id| {
        Ok(invocation::stored::get(ledger, id)?.map_or(first, |each| first.min(each.first_seq)))
    })
}

/// Models' providers refuse a prompt that has a result without its call. An event that also opens
/// or answers another call must stay, or that call's events would go with it, and so on for ever.
fn drop_orphans(events: &mut Vec<LoggedEvent>) {
    let mut calls = HashSet::new();
    events.retain_mut(|LoggedEvent { event, .. }| {
        let answered = event.results.len();
        let scope = event.scope.as_ref();
        event.results.retain(|result| calls.contains(&result.id) || scope == Some(&result.id));
        calls.extend(event.calls.iter().map(|call| call.id.clone()));
        answered == 0 || !event.results.is_empty() || !event.calls.is_empty()
    });
}

fn usage(context: &Context) -> Usage {
    let uncovered =
        context.events.iter().rev().take_while(|event| event.seq > context.session.covered_seq);
    uncovered.filter_map(|event| event.usage.as_ref()).map(Usage::from).next().unwrap_or_else(
        || {
            let summaries = context.summaries.iter().map(|summary| summary.text.as_bytes());
            let texts = summaries.chain(context.events.iter().map(|event| &event.payload[..]));
            Usage { tokens: texts.map(estimate_tokens).sum(), estimated: true, ..Usage::default() }
        },
    )
}
