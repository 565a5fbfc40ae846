//! A session's search index: pieces that never change, each for a run of positions.
//!
//! What no piece has is scanned, so any piece may be dropped at any time. That is how pruning,
//! redaction and forks keep the index true. No piece reaches back to a pruned position.

use std::ops::RangeInclusive;
use std::time::Duration;

use itertools::Itertools;

use super::pieces::{PIECE_MAX_POSITIONS, gaps, to_merge};
use super::postings::Postings;
use super::query::Query;
use super::terms::Terms;
use crate::format::Row;
use crate::format::frame::{frame, unframe};
use crate::format::key::{Key, Space};
use crate::format::record::{Bucket, Catalog, Piece};
use crate::ledger::Ledger;
use crate::rules::log::stored;
use crate::types::clock::micros;
use crate::types::error::{Error, Result};

/// Fewer events than this are quicker to scan than to index, while their session is in use.
const WORTHWHILE_EVENTS: u64 = 32;
const IN_USE: Duration = Duration::from_secs(600);
/// A piece is written in one commit, and built in memory.
const PIECE_MAX_BYTES: u64 = 8 << 20;

/// Raise this with any change to the terms that an event gives, in `dialect`, `render`, `words` or `terms`.
const TERMS_REVISION: u8 = 3;

/// Names all that the terms depend on, including the versions of Unicode's tables.
fn version() -> u32 {
    let narrow = |(major, minor, _): (u64, u64, u64)| [major as u8, minor as u8];
    let (major, minor, _) = char::UNICODE_VERSION;
    let (normal_major, normal_minor, _) = unicode_normalization::UNICODE_VERSION;
    let parts = [
        [TERMS_REVISION, 0],
        [major, minor],
        [normal_major, normal_minor],
        narrow(unicode_segmentation::UNICODE_VERSION),
        narrow(caseless::UNICODE_VERSION),
    ];
    crc32fast::hash(parts.as_flattened())
}

fn catalog(ledger: &Ledger) -> Result<Option<Catalog>> {
    let read = |key| ledger.view.get(&key)?.ok_or_else(|| damaged(ledger));
    catalog_key(ledger).map(read).transpose()
}

fn put_catalog(ledger: &mut Ledger, pieces: Vec<Piece>) {
    ledger.view.put(ledger.keys.at(Space::Search, 0), &Catalog { pieces, version: version() });
}

/// Whether other code built the index. Such an index is never read, and goes at the next change.
pub(crate) fn is_outdated(ledger: &Ledger) -> Result<bool> {
    Ok(catalog(ledger)?.is_some_and(|catalog| catalog.version != version()))
}

pub(crate) fn pieces(ledger: &Ledger) -> Result<Vec<Piece>> {
    let current = catalog(ledger)?.filter(|catalog| catalog.version == version());
    let pieces = current.map(|catalog| catalog.pieces).unwrap_or_default();
    let is_sane = |piece: &Piece| {
        piece.is_within(ledger.head.last_seq) && u64::from(piece.buckets) < PIECE_MAX_BYTES / 16
    };
    if pieces.iter().all(is_sane) { Ok(pieces) } else { Err(damaged(ledger)) }
}

fn damaged(ledger: &Ledger) -> Error {
    let session = ledger.head.key();
    Error::corrupt(format!(
        "the search index of {session} is not whole; `longlog reindex` mends it"
    ))
}

/// A bucket's number follows from its terms, so an encrypted store hides it. The piece's size is
/// hidden with it, or pieces of different sizes would give each other's numbers away.
fn key(ledger: &Ledger, piece: &Piece, record: u64) -> Key {
    let place =
        u128::from(piece.bytes) << 64 | u128::from(piece.buckets) << 32 | u128::from(record);
    let place = ledger.keys.naming.hide(place.to_be_bytes());
    ledger.keys.at(Space::Search, piece.first_seq).bytes(&place)
}

pub(super) fn catalog_key(ledger: &Ledger) -> Option<Key> {
    ledger.head.indexed.then(|| ledger.keys.at(Space::Search, 0))
}

/// The records that a search may read of the small pieces.
pub(super) fn small_records(ledger: &Ledger, query: &Query) -> Result<Vec<Key>> {
    let small = pieces(ledger)?.into_iter().filter(|piece| piece.buckets <= 8);
    let records = |piece: Piece| {
        let exact = query.exact.iter().flat_map(|it| it.terms.iter().copied());
        let buckets =
            query.terms_in(piece.languages).chain(exact).map(|term| piece.bucket_of(term));
        let lengths = (!query.words.is_empty()).then_some(0);
        buckets.chain(lengths).sorted().dedup().map(move |at| key(ledger, &piece, at))
    };
    Ok(small.flat_map(records).collect())
}

/// Some records of some pieces, in one round trip.
pub(super) fn read<'a>(
    ledger: &Ledger,
    records: impl Iterator<Item = (&'a Piece, u64)>,
) -> Result<Vec<Bucket>> {
    let keys = Vec::from_iter(records.map(|(piece, record)| key(ledger, piece, record)));
    let values = keys.iter().zip(ledger.view.get_many_raw(&keys)?);
    values.map(|(key, value)| unframe(key, &value.ok_or_else(|| damaged(ledger))?)).collect()
}

fn read_whole(ledger: &Ledger, piece: &Piece) -> Result<Vec<Bucket>> {
    read(ledger, (0..=piece.buckets.into()).map(|record| (piece, record)))
}

/// Indexes the stored events of a span in memory, as many of them at a time as a piece may have.
pub(super) fn scan(
    ledger: &Ledger,
    span: RangeInclusive<u64>,
) -> Result<impl Iterator<Item = Result<Postings>>> {
    let (mut events, mut terms) = (stored::forward(ledger, span)?.peekable(), Terms::new());
    let mut next = move || {
        let Some(first) = events.next().transpose()? else { return Ok(None) };
        let (mut postings, end) = (Postings::new(first.seq.0), first.seq.0 + PIECE_MAX_POSITIONS);
        postings.add(&first, &mut terms);
        while postings.piece().bytes < PIECE_MAX_BYTES
            && let Some(event) = events.next_if(|it| it.as_ref().map_or(true, |it| it.seq.0 < end))
        {
            postings.add(&event?, &mut terms);
        }
        Ok(Some(postings))
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

/// The first run of positions that is worth indexing now, or with `all` that is not indexed.
pub(crate) fn due(ledger: &Ledger, all: bool) -> Result<Option<RangeInclusive<u64>>> {
    let (head, first) = (&ledger.head, ledger.progress().last_pruned + 1);
    let is_in_use = ledger.present.now.saturating_sub(head.updated_at) < micros(IN_USE);
    let may_grow = |gap: &RangeInclusive<u64>| is_in_use && *gap.end() == head.last_seq;
    let is_small = |gap: &RangeInclusive<u64>| gap.end() - gap.start() + 1 < WORTHWHILE_EVENTS;
    let mut gaps = gaps(&pieces(ledger)?, first, head.last_seq).into_iter();
    Ok(gaps.find(|gap| all || !(may_grow(gap) && is_small(gap))))
}

/// A new piece. It is worked out on a snapshot, so that no append waits for it.
pub(crate) struct Growth {
    piece: Piece,
    rows: Vec<Row>,
    /// What must still hold when it is stored.
    pub incarnation: u64,
    before: Vec<Piece>,
    redactions: u64,
}

/// Indexes the start of a gap, together with the small pieces before it.
pub(crate) fn grow(ledger: &Ledger, gap: RangeInclusive<u64>) -> Result<Option<Growth>> {
    let Some(mut postings) = scan(ledger, gap)?.next().transpose()? else { return Ok(None) };
    let before = pieces(ledger)?;
    let merged = to_merge(&before, &postings.piece(), PIECE_MAX_BYTES);
    if let Some(oldest) = merged.first() {
        let newest = std::mem::replace(&mut postings, Postings::new(oldest.first_seq));
        for piece in merged {
            postings.append(piece, read_whole(ledger, piece)?);
        }
        postings.append(&newest.piece(), newest.records());
    }
    let piece = postings.piece();
    let rows = postings.records().into_iter().zip(0..).map(|(record, number)| {
        let key = key(ledger, &piece, number);
        let value = frame(&key, &record);
        (key, value)
    });
    let (incarnation, redactions) = (ledger.head.incarnation, ledger.head.redactions);
    Ok(Some(Growth { piece, rows: rows.collect(), incarnation, before, redactions }))
}

/// Stores a new piece, unless it has been overtaken. Says whether it did.
pub(crate) fn install(ledger: &mut Ledger, growth: &Growth) -> Result<bool> {
    let Growth { piece, rows, before, redactions, .. } = growth;
    if pieces(ledger)? != *before
        || ledger.head.redactions != *redactions
        || ledger.progress().last_pruned >= piece.first_seq
    {
        return Ok(false);
    }
    let mut pieces = forget(ledger, piece.first_seq..=piece.last_seq)?;
    pieces.insert(pieces.partition_point(|it| it.first_seq < piece.first_seq), *piece);
    rows.iter().for_each(|row| ledger.view.put_raw(row.clone()));
    put_catalog(ledger, pieces);
    (ledger.head.indexed, ledger.is_housekeeping) = (true, true);
    Ok(true)
}

/// Drops the pieces that have any of some positions, and returns the others.
pub(crate) fn forget(ledger: &mut Ledger, span: RangeInclusive<u64>) -> Result<Vec<Piece>> {
    if is_outdated(ledger)? {
        delete_records(ledger)?;
    }
    let (dropped, pieces): (Vec<_>, Vec<_>) =
        pieces(ledger)?.into_iter().partition(|piece| piece.overlaps(&span));
    for piece in &dropped {
        (0..=piece.buckets)
            .for_each(|record| ledger.view.delete(key(ledger, piece, record.into())));
    }
    if !dropped.is_empty() {
        put_catalog(ledger, pieces.clone());
    }
    Ok(pieces)
}

/// Drops the whole index, without trusting its catalog.
pub(crate) fn clear(ledger: &mut Ledger) -> Result<()> {
    ledger.is_housekeeping = true;
    delete_records(ledger)
}

fn delete_records(ledger: &mut Ledger) -> Result<()> {
    let rows = ledger.view.rows(ledger.keys.all(Space::Search));
    let keys: Vec<_> = rows.map(|row| Ok(row?.0)).collect::<Result<_>>()?;
    keys.into_iter().for_each(|key| ledger.view.delete(key));
    ledger.head.indexed = false;
    Ok(())
}

pub(crate) fn equals_the_log(ledger: &Ledger, piece: &Piece) -> Result<bool> {
    let (mut postings, mut terms) = (Postings::new(piece.first_seq), Terms::new());
    for event in stored::forward(ledger, piece.first_seq..=piece.last_seq)? {
        postings.add(&event?, &mut terms);
    }
    Ok(piece.first_seq > ledger.progress().last_pruned
        && postings.piece() == *piece
        && postings.records() == read_whole(ledger, piece)?)
}
