//! Arbitrary bytes in a stored record. Under its old checksum the change must never be served.
//! Under a fresh one it reaches the decoder and the rules, which must not panic or run away.

#![no_main]

use arbitrary::Arbitrary;
use longlog::{Error, Read, Search, SessionQuery, Store};
use longlog_fuzz::driver::{Driver, ITEM_BYTES, items};
use longlog_fuzz::model::Mismatch;

const CRC_BYTES: usize = 4;

/// Replaces some bytes of one record's message.
#[derive(Arbitrary, Debug)]
struct Splice<'a> {
    record: u16,
    reseal: bool,
    at: u16,
    removed: u8,
    inserted: &'a [u8],
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(splice) = items::<Splice>(input).next() else { return };
    let ops: Vec<_> = items(input.get(ITEM_BYTES..).unwrap_or_default()).collect();
    let (before, after) = ops.split_at(ops.len() * 3 / 4);
    let mut driver = Driver::new(input);
    let store = driver.open("memory:").unwrap();
    for op in before {
        let command = driver.prepare(op);
        driver.run(&command, &store).unwrap();
    }

    let is_changed = splice.apply(&store);
    let is_sound = store.verify(|_| {}).is_ok_and(|report| report.is_sound());
    assert!(splice.reseal || is_sound != is_changed, "{splice:?}: verify is wrong");
    match driver.model.check(&store) {
        Ok(()) | Err(Mismatch::Failed(Error::Corrupt { .. })) => {}
        Err(mismatch) => assert!(splice.reseal, "{splice:?}: {mismatch}"),
    }
    read_everything(&store);
    for op in after {
        let _ = driver.prepare(op).run(&store);
    }
});

impl Splice<'_> {
    /// Returns whether any byte changed.
    fn apply(&self, store: &Store) -> bool {
        let records = store.raw_records().unwrap();
        let Some((key, old)) = records.get(usize::from(self.record) % records.len().max(1)) else {
            return false;
        };
        let mut value = old.to_vec();
        let start = CRC_BYTES + usize::from(self.at) % (value.len() - CRC_BYTES + 1);
        let end = value.len().min(start + usize::from(self.removed % 16));
        value.splice(start..end, self.inserted.iter().copied());
        if self.reseal {
            let crc = crc32fast::hash(&[key, &value[CRC_BYTES..]].concat());
            value[..CRC_BYTES].copy_from_slice(&crc.to_le_bytes());
        }
        let is_changed = value != *old;
        store.put_raw_record(key, value).unwrap();
        is_changed
    }
}

/// The model's comparison stops at its first difference, and this does not.
fn read_everything(store: &Store) {
    let by_meaning = longlog_fuzz::model::with_embedder(store).unwrap();
    let _ = (store.stats(3), store.invocations(Default::default()).count());
    for info in store.sessions(SessionQuery::default()).flatten() {
        let session = store.attach(info.key, None);
        let _ = (session.state(), session.state_at(info.last_seq), session.context());
        let _ =
            (session.search(&Search::new("agent e1 \"e2\"")), session.context_at(info.covered_seq));
        let _ = by_meaning.attach(session.key().clone(), None).search(&Search::new("agent"));
        let _ = (session.working_set(), session.events(Read::all().backward()).count());
    }
}
