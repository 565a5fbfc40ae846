//! Taking invocations back to how they stood before a position.

use std::collections::BTreeSet;

use super::stored;
use crate::format::record::{self, Invocation, Phase};
use crate::ledger::Ledger;
use crate::rules::log;
use crate::types::error::Result;

pub(crate) fn undo_from(ledger: &mut Ledger, target: u64) -> Result<()> {
    let undone = target..=ledger.head.last_seq;
    let mut affected = BTreeSet::new();
    for event in log::stored::forward(ledger, undone.clone())? {
        affected.extend(
            Some(event?).filter(|event| !event.rewound).and_then(|event| event.event.invocation_id),
        );
    }
    let mut checkpoints = Vec::new();
    for found in stored::checkpoints_at(ledger, undone) {
        let (key, checkpoint) = found?;
        affected.insert(checkpoint.invocation_id);
        checkpoints.push(key);
    }
    checkpoints.into_iter().for_each(|key| ledger.view.delete(key));

    for id in affected {
        if let Some(mut invocation) = stored::get(ledger, &id)? {
            undo(ledger, &mut invocation, target)?;
            stored::put(ledger, &invocation);
        }
    }
    Ok(())
}

fn undo(ledger: &mut Ledger, invocation: &mut Invocation, target: u64) -> Result<()> {
    let loses_first_event = invocation.first_seq >= target && !invocation.undone;
    invocation.undone |= loses_first_event;
    if !invocation.is_begun() || (invocation.last_seq < target && !loses_first_event) {
        return Ok(());
    }
    let remaining: Vec<_> = stored::checkpoints(ledger, invocation).collect::<Result<_>>()?;
    if loses_first_event || invocation.began_after >= target {
        // The checkpoints that led up to its first event go with it.
        remaining.into_iter().for_each(|(key, _)| ledger.view.delete(key));
        stored::enter(ledger, invocation, Phase::None, "");
    } else if remaining.first().is_some_and(|(_, first)| first.step() == record::Step::Began) {
        // Without its beginning, retention has let it go, and it stays ended.
        let mut steps = remaining.iter().rev().map(|(_, checkpoint)| checkpoint);
        if let Some((phase, reason)) = steps.find_map(|step| Some((step.phase()?, &step.label))) {
            stored::enter(ledger, invocation, phase, reason);
        }
    }
    // Whoever was running it knows things that are no longer so.
    invocation.epoch += 1;
    (invocation.lease_until, invocation.claim, invocation.resumed) = (0, 0, false);
    invocation.last_seq = invocation.last_seq.min(target - 1);
    invocation.updated_at = ledger.present.now;
    Ok(())
}
