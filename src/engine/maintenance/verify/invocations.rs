//! A session's invocations, against its checkpoints and the index of the unfinished.

use super::Audit;
use crate::format::key::Space;
use crate::format::record::{Checkpoint, Invocation, Mark, Step};
use crate::rules::invocation::stored;
use crate::types::error::Result;

impl Audit<'_, '_> {
    pub(super) fn invocations(&self) -> Result<()> {
        let (ledger, mut unfinished) = (self.ledger, 0);
        for found in ledger.view.records::<Invocation>(ledger.keys.all(Space::Invocation)) {
            let (key, invocation) = found?;
            let id = &invocation.id;
            if invocation.first_seq > ledger.head.last_seq {
                self.report(format_args!("invocation {id:?} starts past the end of the log"));
            }
            if invocation.is_unfinished() {
                unfinished += 1;
                if ledger.view.get_raw(&key.in_space(Space::Unfinished))?.is_none() {
                    self.report(format_args!(
                        "invocation {id:?} is missing from the index of the unfinished"
                    ));
                }
                self.resumable(&invocation)?;
            }
        }
        for found in ledger.view.records::<Mark>(ledger.keys.all(Space::Unfinished)) {
            let (key, _) = found?;
            let invocation = ledger.view.get::<Invocation>(&key.in_space(Space::Invocation))?;
            if !invocation.is_some_and(|invocation| invocation.is_unfinished()) {
                self.report(format_args!("index entry {key:?} matches no unfinished invocation"));
            }
        }
        self.counter("the unfinished invocations", ledger.head.unfinished_count, unfinished);
        Ok(())
    }

    /// Retention keeps all of an unfinished invocation's checkpoints.
    fn resumable(&self, invocation: &Invocation) -> Result<()> {
        let (mut first, mut phase) = (None, None);
        for found in stored::checkpoints(self.ledger, invocation) {
            let (_, checkpoint) = found?;
            first.get_or_insert(checkpoint.step());
            phase = checkpoint.phase().or(phase);
        }
        if (first, phase) != (Some(Step::Began), Some(invocation.phase())) {
            self.report(format_args!(
                "the checkpoints of invocation {:?} do not lead from its beginning to its status",
                invocation.id
            ));
        }
        Ok(())
    }

    pub(super) fn checkpoints(&self) -> Result<()> {
        let (ledger, head) = (self.ledger, &self.ledger.head);
        let mut last_checked = None;
        for found in ledger.view.records::<Checkpoint>(ledger.keys.all(Space::Checkpoint)) {
            let (key, Checkpoint { invocation_id: id, .. }) = found?;
            if key.position() > head.last_seq
                || u64::from_be_bytes(key.suffix()) > head.checkpoint_count
            {
                self.report(format_args!(
                    "checkpoint {key:?} lies past those that its head counts"
                ));
            }
            if last_checked.as_ref() != Some(&id) && stored::get(ledger, &id)?.is_none() {
                self.report(format_args!("the record of invocation {id:?} is missing"));
            }
            last_checked = Some(id);
        }
        Ok(())
    }
}
