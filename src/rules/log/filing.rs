//! The index of events' keys. It has an entry for each stored event with a key, undone or not.

use itertools::Itertools;

use super::undone::Undone;
use crate::format::key::{Key, Space};
use crate::ledger::{Keys, Ledger};
use crate::types::error::Result;

/// No key holds a zero, so entries sort by their keys and then by their positions.
pub(crate) fn entry(keys: Keys, key: &str, seq: u64) -> Key {
    all_under(keys, key).number(seq)
}

pub(crate) fn position(entry: &Key) -> u64 {
    u64::from_be_bytes(entry.suffix())
}

fn all_under(keys: Keys, key: &str) -> Key {
    keys.prefix(Space::Filed).bytes(key.as_bytes()).bytes(&[0])
}

/// The position of the newest live event under each key with a prefix, in the order of the keys.
pub(super) fn newest(
    ledger: &Ledger,
    (prefix, past): (&str, Option<&str>),
    backward: bool,
    undone: &Undone,
    count: usize,
) -> Result<Vec<u64>> {
    let mut range = ledger.keys.prefix(Space::Filed).bytes(prefix.as_bytes()).range();
    match past.map(|key| all_under(ledger.keys, key).range()) {
        Some(past) if backward => range.end = range.end.min(past.start),
        Some(past) => range.start = range.start.max(past.end),
        None => {}
    }
    let rows = ledger.view.rows(range).backward(backward).expecting(count + 1);
    rows.process_results(|rows| {
        let live = rows.map(|(entry, _)| entry).filter(|entry| undone.is_live(position(entry)));
        let by_key = live.chunk_by(|entry| entry.without_last(size_of::<u64>()));
        let newest = by_key.into_iter().map(|(_, entries)| entries.map(|it| position(&it)).max());
        newest.flatten().take(count).collect()
    })
}
