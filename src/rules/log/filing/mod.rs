//! The index of events' keys. It has an entry for each stored event with a key, undone or not.
//!
//! In a plain store each entry is a record's key. An encrypted one keeps them in a [`tree`].

mod tree;

use itertools::{Either, Itertools};

use super::undone::Undone;
use crate::format::key::{Key, KeyRange, Space};
use crate::format::record::Mark;
use crate::ledger::view::View;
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

pub(crate) fn add(view: &mut View, keys: Keys, entry: Key) -> Result<()> {
    match keys.naming.is_secret() {
        true => tree::insert(view, keys, &within(keys, &entry))?,
        false => view.put(entry, &Mark {}),
    }
    Ok(())
}

pub(crate) fn remove(view: &mut View, keys: Keys, entry: Key) -> Result<()> {
    match keys.naming.is_secret() {
        true => tree::remove(view, keys, &within(keys, &entry))?,
        false => view.delete(entry),
    }
    Ok(())
}

pub(crate) fn has(view: &View, keys: Keys, entry: Key) -> Result<bool> {
    match keys.naming.is_secret() {
        true => Ok(entries(view, keys, entry.clone()..entry.successor(), false, 1)
            .next()
            .transpose()?
            .is_some()),
        false => Ok(view.get_raw(&entry)?.is_some()),
    }
}

pub(crate) fn all<'a>(view: &'a View, keys: Keys) -> impl Iterator<Item = Result<Key>> + use<'a> {
    entries(view, keys, keys.all(Space::Filed), false, usize::MAX)
}

/// `expected` is how many the caller will probably take.
fn entries<'a>(
    view: &'a View,
    keys: Keys,
    range: KeyRange,
    backward: bool,
    expected: usize,
) -> impl Iterator<Item = Result<Key>> + use<'a> {
    if !keys.naming.is_secret() || range.is_empty() {
        let rows = view.rows(range).backward(backward).expecting(expected);
        return Either::Left(rows.map_ok(|(entry, _)| entry));
    }
    let found =
        tree::entries(view, keys, within(keys, &range.start)..within(keys, &range.end), backward);
    Either::Right(found.map_ok(move |entry| keys.prefix(Space::Filed).bytes(&entry)))
}

/// What follows the incarnation in a key. That is nothing for the end of its range too.
fn within(keys: Keys, key: &Key) -> Vec<u8> {
    key.as_bytes().strip_prefix(keys.prefix(Space::Filed).as_bytes()).unwrap_or_default().to_vec()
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
    entries(ledger.view, ledger.keys, range, backward, count + 1).process_results(|entries| {
        let live = entries.filter(|entry| undone.is_live(position(entry)));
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
    let rows = entries(ledger.view, ledger.keys, range, true, 4).map_ok(move |entry| {
        let key = entry.as_bytes().get(skipped..).and_then(|it| it.split(|byte| *byte == 0).next());
        (String::from_utf8_lossy(key.unwrap_or_default()).into_owned(), position(&entry))
    });
    Ok(rows.filter_ok(move |(_, seq)| undone.is_live(*seq)))
}
