//! The filter: which uncovered events are shown as they are.

use std::collections::HashSet;

use crate::ledger::Ledger;
use crate::rules::invocation;
use crate::rules::log::stored;
use crate::rules::log::undone::Undone;
use crate::types::error::Result;
use crate::types::event::LoggedEvent;
use crate::types::policy::Policy;

/// 0 means all. Once a waiting filter hides anything, this count grows by one with each invocation
/// and falls back after `filter_keep` of them, so that the first one shown stays the same meanwhile.
fn invocations_to_keep(ledger: &Ledger, policy: &Policy) -> Result<usize> {
    if !policy.filter_waits || policy.filter_keep == 0 {
        return Ok(policy.filter_keep);
    }
    let (progress, step) = (ledger.progress(), policy.filter_keep as u64);
    let due = (policy.compaction.compaction_interval as u64).div_ceil(step).saturating_mul(step);
    let is_overdue = progress.draining || progress.new_invocations >= due.saturating_add(step);
    // The retained tail waits for no summary, however many invocations it spans.
    let has_backlog =
        live_count(ledger)? > step.saturating_add(policy.compaction.event_retention_size as u64);
    let keep = due.saturating_add(progress.new_invocations % step);
    Ok(if is_overdue && has_backlog { keep.try_into().unwrap_or(usize::MAX) } else { 0 })
}

/// How many uncovered events are neither undone nor a rewind's marker.
pub(super) fn live_count(ledger: &Ledger) -> Result<u64> {
    let first = *ledger.uncovered().start();
    Ok((ledger.head.last_seq + 1 - first)
        .saturating_sub(Undone::load(ledger, first)?.count_from(first)))
}

/// The uncovered events of the invocations that the filter keeps, and the calls that they answer, newest
/// first. It reads no further back than those reach.
pub(super) fn recent(ledger: &Ledger, policy: &Policy) -> Result<Vec<LoggedEvent>> {
    let keep = invocations_to_keep(ledger, policy)?;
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
pub(crate) fn drop_orphans(events: &mut Vec<LoggedEvent>) {
    let mut calls = HashSet::new();
    events.retain_mut(|LoggedEvent { event, .. }| {
        let answered = event.results.len();
        let scope = event.scope.as_ref();
        event.results.retain(|result| calls.contains(&result.id) || scope == Some(&result.id));
        calls.extend(event.calls.iter().map(|call| call.id.clone()));
        answered == 0 || !event.results.is_empty() || !event.calls.is_empty()
    });
}
