//! Receipts: how a retry is told from a new write, even after its event was pruned.

use std::collections::HashMap;

use bytes::Bytes;
use prost::Message;

use super::undone::Undone;
use crate::format::key::{Key, Space, digest};
use crate::format::record::{self, Receipt};
use crate::ledger::{Keys, Ledger};
use crate::rules::invocation;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;

/// A write's id, and a hash of the content that its caller gave. The same id with the same hash is
/// a retry, and with another hash a mistake.
pub(super) struct Identity {
    pub id: String,
    name: [u8; 16],
    fingerprint: Bytes,
}

impl Identity {
    pub fn of_event(event: &record::Event) -> Self {
        let fingerprint = match event.standing[..] {
            [] => fingerprint(event),
            _ => fingerprint(&record::Event { standing: Vec::new(), ..event.clone() }),
        };
        Self { id: event.id.clone(), name: digest(&[&event.id]), fingerprint }
    }

    /// A checkpoint without an id borrows one from the event that it is committed with.
    pub fn of_checkpoint(
        id: &str,
        event: Option<&str>,
        record: &record::Checkpoint,
        borrowed: &mut Borrowed,
    ) -> Option<Self> {
        let fingerprint = fingerprint(record);
        let name = match id {
            "" => borrowed.name(event?, &fingerprint),
            id => digest(&["checkpoint", id]),
        };
        Some(Self { id: id.to_owned(), name, fingerprint })
    }

    pub fn key(&self, keys: Keys) -> Key {
        keys.prefix(Space::Receipt).bytes(&keys.naming.hide(self.name))
    }

    /// The receipt of an earlier write that this one repeats.
    pub fn earlier(&self, ledger: &Ledger) -> Result<Option<Receipt>> {
        let receipt = ledger.view.get(&self.key(ledger.keys))?;
        receipt.map(|receipt| self.as_retry_of(receipt)).transpose()
    }

    fn as_retry_of(&self, receipt: Receipt) -> Result<Receipt> {
        if receipt.is_for_other(&self.fingerprint) {
            return Err(Error::IdReused { id: self.id.clone(), seq: Seq(receipt.seq) });
        }
        Ok(receipt)
    }

    /// As [`Identity::earlier`], unless a rewind removed it: its id is then free, for any content.
    pub fn earlier_checkpoint(&self, ledger: &Ledger, of: &str) -> Result<Option<Receipt>> {
        let Some(receipt) = ledger.view.get::<Receipt>(&self.key(ledger.keys))? else {
            return Ok(None);
        };
        if receipt.is_for_other(&self.fingerprint) && was_rewound(ledger, &receipt)? {
            return Ok(None);
        }
        let receipt = self.as_retry_of(receipt)?;
        let is_in_run = invocation::stored::get(ledger, of)?
            .is_some_and(|run| run.is_begun() && run.began_after <= receipt.seq);
        let stands = is_in_run && !Undone::load(ledger, receipt.seq)?.contains(receipt.seq);
        Ok(stands.then_some(receipt))
    }

    /// Records the write at the end of the log: a checkpoint with its epoch, an event with 0.
    pub fn record(&self, ledger: &mut Ledger, epoch: u64) {
        let (seq, fingerprint) = (ledger.head.last_seq, self.fingerprint.clone());
        ledger.view.put(self.key(ledger.keys), &Receipt { seq, fingerprint, epoch });
    }
}

/// Whether a rewind removed the checkpoint that a receipt is for. A rewind also removes those that
/// led up to an invocation's first event, which lie before its target. So it is enough that the
/// checkpoint is gone, and that a rewind came after it.
fn was_rewound(ledger: &Ledger, receipt: &Receipt) -> Result<bool> {
    let mut is_stored = false;
    for found in invocation::stored::checkpoints_at(ledger, receipt.seq..=receipt.seq) {
        is_stored |= fingerprint(&found?.1) == receipt.fingerprint;
    }
    Ok(!is_stored && ledger.head.last_rewind > receipt.seq)
}

/// How many checkpoints of one append have borrowed each name.
#[derive(Default)]
pub(super) struct Borrowed(HashMap<[u8; 16], u64>);

impl Borrowed {
    /// Equal checkpoints beside one event are steps of their own, and not retries of the first.
    fn name(&mut self, event: &str, fingerprint: &[u8]) -> [u8; 16] {
        let content = blake3::hash(fingerprint).to_hex();
        let name = digest(&["checkpoint", event, &content]);
        match self.0.entry(name).and_modify(|earlier| *earlier += 1).or_default() {
            0 => name,
            earlier => digest(&["checkpoint", event, &content, &earlier.to_string()]),
        }
    }
}

/// The names that a checkpoint, and a few equal ones before it, borrow from an event.
pub(crate) fn borrowed_names(event: &str, checkpoint: &record::Checkpoint) -> [[u8; 16]; 8] {
    let (mut borrowed, fingerprint) = (Borrowed::default(), fingerprint(checkpoint));
    [(); 8].map(|()| borrowed.name(event, &fingerprint))
}

impl Receipt {
    /// One that was redacted cannot tell, and takes any content for its own.
    fn is_for_other(&self, fingerprint: &Bytes) -> bool {
        self.fingerprint != *fingerprint && !self.is_redacted()
    }

    pub fn is_redacted(&self) -> bool {
        self.fingerprint.is_empty()
    }
}

/// The position of the event with an id.
pub(super) fn position_of(ledger: &Ledger, id: &str) -> Result<Option<u64>> {
    let receipt = ledger.view.get::<Receipt>(&ledger.keys.named(Space::Receipt, id))?;
    Ok(receipt.map(|receipt| receipt.seq))
}

/// Stable across releases: these messages have no maps, and a field added later is absent unless set.
pub(crate) fn fingerprint(record: &impl Message) -> Bytes {
    Bytes::copy_from_slice(&blake3::hash(&record.encode_to_vec()).as_bytes()[..16])
}

/// Replaces the receipts that damage took, with ones that take any content for a retry. Those of
/// pruned events only keep the count, since their ids are gone.
pub(crate) fn replace_lost(ledger: &mut Ledger) -> Result<()> {
    let mut lost = Vec::new();
    for found in ledger.view.records::<record::Event>(ledger.keys.all(Space::Event)) {
        let (key, event) = found?;
        if position_of(ledger, &event.id)?.is_none() {
            lost.push((ledger.keys.named(Space::Receipt, &event.id), key.position()));
        }
    }
    let mut accounted = lost.len() as u64;
    for found in ledger.view.records::<Receipt>(ledger.keys.all(Space::Receipt)) {
        accounted += u64::from(found?.1.epoch == 0);
    }
    let nameless = |number: u64| {
        let name = digest(&["lost", &ledger.head.version.to_string(), &number.to_string()]);
        (ledger.keys.prefix(Space::Receipt).bytes(&ledger.keys.naming.hide(name)), 0)
    };
    lost.extend(
        (accounted..ledger.head.last_seq)
            .take(ledger.progress().pruned_count as usize)
            .map(nameless),
    );
    ledger.head.version += 1;
    for (key, seq) in lost {
        ledger.view.put(key, &Receipt { seq, ..Receipt::default() });
    }
    Ok(())
}
