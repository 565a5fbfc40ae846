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

/// The key and the position of each live event whose key has a prefix and comes before `past`. The
/// greatest key is the first, and under one key the newest event.
pub(crate) fn backward<'a>(
    ledger: &'a Ledger,
    prefix: &str,
    past: Option<&str>,
) -> Result<impl Iterator<Item = Result<(String, u64)>> + use<'a>> {
    let (start, undone) = (ledger.keys.prefix(Space::Filed), Undone::load(ledger, 1)?);
    let (skipped, mut range) = (start.as_bytes().len(), start.bytes(prefix.as_bytes()).range());
    if let Some(past) = past {
        range.end = range.end.min(all_under(ledger.keys, past));
    }
    let rows = ledger.view.rows(range).backward(true).expecting(4).map_ok(move |(entry, _)| {
        let key = entry.as_bytes().get(skipped..).and_then(|it| it.split(|byte| *byte == 0).next());
        (String::from_utf8_lossy(key.unwrap_or_default()).into_owned(), position(&entry))
    });
    Ok(rows.filter_ok(move |(_, seq)| undone.is_live(*seq)))
}
