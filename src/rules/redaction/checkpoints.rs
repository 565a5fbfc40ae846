//! The checkpoints that repeat an event: the arguments of its calls, its results, and a state saved with it.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::{JSON_MARKER, MARKER, Originals};
use crate::dialect::json::has;
use crate::format::key::Key;
use crate::format::record::{Checkpoint, Receipt, Step};
use crate::ledger::Ledger;
use crate::rules::invocation::stored as invocations;
use crate::rules::log::{receipt, stored};
use crate::types::error::Result;
use crate::types::event::LoggedEvent;

/// How the receipts of wiped checkpoints are known.
#[derive(Default)]
pub(super) struct Wiped {
    fingerprints: HashSet<Bytes>,
    /// A checkpoint without an id borrows a name that is a hash of its content.
    borrowed: HashSet<[u8; 16]>,
    /// How many of the checkpoints had the text that was asked for.
    pub with_text: u64,
}

impl Wiped {
    pub fn has(&self, receipt: &Receipt) -> bool {
        self.fingerprints.contains(&receipt.fingerprint)
    }

    pub fn is_named_after_content(&self, receipt: &Key) -> bool {
        self.borrowed.contains(&receipt.suffix())
    }
}

pub(super) fn wipe(
    ledger: &mut Ledger,
    originals: &Originals,
    secret: Option<&str>,
) -> Result<Wiped> {
    let has_secret = |text: &str| secret.is_some_and(|secret| has(text, secret));
    let is_in_reason = |it: &Checkpoint| it.phase().is_some() && has_secret(&it.label);
    let mut doomed = BTreeMap::new();
    for found in invocations::checkpoints_at(ledger, 0..=u64::MAX).take_while(|_| secret.is_some())
    {
        doomed.extend(Some(found?).filter(|(_, it)| has_secret(&it.value) || is_in_reason(it)));
    }
    let mut wiped = Wiped { with_text: doomed.len() as u64, ..Wiped::default() };
    for (seq, event) in originals {
        let run =
            event.invocation_id.as_ref().map(|id| invocations::get(ledger, id)).transpose()?;
        let run = run.flatten().filter(|run| run.is_begun());
        let of_run = run.iter().flat_map(|run| invocations::checkpoints(ledger, run));
        for found in invocations::checkpoints_at(ledger, *seq..=*seq).chain(of_run) {
            doomed.extend(Some(found?).filter(|(key, it)| repeats(it, key.position(), event)));
        }
    }
    for (key, checkpoint) in doomed {
        // A checkpoint without an id has a receipt that is named after an event of its append: the
        // one before it, or the first one if the checkpoint came before them all.
        for lender in [key.position(), key.position() + 1] {
            let lender = if (1..=ledger.head.last_seq).contains(&lender) {
                stored::get(ledger, lender)?
            } else {
                None
            };
            wiped.borrowed.extend(
                lender
                    .iter()
                    .flat_map(|it| receipt::borrowed_names(&it.id, &checkpoint))
                    .map(|name| ledger.keys.naming.hide(name)),
            );
        }
        wiped.fingerprints.insert(receipt::fingerprint(&checkpoint));
        let checkpoint = match checkpoint.phase() {
            Some(_) => Checkpoint { label: MARKER.to_owned(), ..checkpoint },
            None => Checkpoint { value: JSON_MARKER.to_owned(), ..checkpoint },
        };
        ledger.view.put(key, &checkpoint);
    }
    Ok(wiped)
}

fn repeats(checkpoint: &Checkpoint, position: u64, event: &LoggedEvent) -> bool {
    let (call, is_beside) = (&checkpoint.subject, position == event.seq.0);
    match checkpoint.step() {
        Step::AgentSaved => is_beside,
        Step::CallStarted | Step::CallFinished
            if event.calls.is_empty() && event.results.is_empty() =>
        {
            is_beside
        }
        Step::CallStarted => event.calls.iter().any(|it| it.id == *call),
        Step::CallFinished => event.results.iter().any(|it| it.id == *call),
        _ => false,
    }
}
