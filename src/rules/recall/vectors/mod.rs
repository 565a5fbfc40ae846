//! A session's vectors: for each model, a shelf of pieces that never change.
//!
//! A vector costs time or money, so none is made twice. Merging, pruning, redacting and forking all
//! write a new piece from the rows of the old. No piece reaches back to a pruned position.

pub(super) mod chunks;
pub(crate) mod embedding;
mod row;
mod sheet;
pub(super) mod similarity;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use bytes::Bytes;

use self::sheet::{OUTLINED_MIN_ROWS, ROWS_PER_RECORD, Sheet};
use crate::format::Row;
use crate::format::frame::{frame, unframe};
use crate::format::key::{Key, Space, digest};
use crate::format::record::{Head, Outline, Piece, Rows, Shelf, VectorCatalog};
use crate::ledger::Ledger;
use crate::rules::log::stored;
use crate::types::error::{Error, Result};
use crate::types::limits;

/// An append may have to wait for the commit of a piece.
const PIECE_MAX_BYTES: u64 = 2 << 20;

pub(super) fn day_of(timestamp: f64) -> i32 {
    (timestamp / 86_400.0).floor() as i32
}

/// It is never 0, which in a head stands for no model.
fn id_of(model: &str) -> u64 {
    (u128::from_be_bytes(digest(&[model])) >> 64) as u64 | 1
}

impl Head {
    /// How many events have no vector yet, of the model that worked on the session last.
    pub(crate) fn unembedded(&self) -> u64 {
        let last_pruned = self.progress.unwrap_or_default().last_pruned;
        self.last_seq.saturating_sub(last_pruned).saturating_sub(self.embedded)
    }

    /// Whether a model may have work to do on the session.
    pub(crate) fn awaits(&self, model: &str) -> bool {
        self.unembedded() > 0 || (self.embedded > 0 && self.embedded_by != id_of(model))
    }
}

pub(super) fn catalog_key(ledger: &Ledger) -> Option<Key> {
    (ledger.head.embedded_by != 0).then(|| ledger.keys.at(Space::Vectors, 0))
}

fn key(ledger: &Ledger, shelf: &Shelf, piece: &Piece, record: u32) -> Key {
    ledger.keys.at(Space::Vectors, shelf.number).number(piece.first_seq).number(record.into())
}

fn keys(ledger: &Ledger, shelf: &Shelf, piece: &Piece) -> Vec<Key> {
    (0..=piece.buckets).map(|record| key(ledger, shelf, piece, record)).collect()
}

fn damaged(ledger: &Ledger) -> Error {
    let session = ledger.head.key();
    Error::corrupt(format!("the vectors of {session} are not whole; `longlog reindex` mends them"))
}

fn catalog(ledger: &Ledger) -> Result<VectorCatalog> {
    let Some(key) = catalog_key(ledger) else { return Ok(VectorCatalog::default()) };
    let catalog: VectorCatalog = ledger.view.get(&key)?.ok_or_else(|| damaged(ledger))?;
    let is_sane = |shelf: &Shelf| {
        let fits = |it: &Piece| it.is_within(ledger.head.last_seq) && it.buckets < 1 << 16;
        shelf.dimensions as usize <= limits::DIMENSIONS_MAX
            && (1..u64::MAX).contains(&shelf.number)
            && shelf.pieces.iter().all(fits)
            && shelf.pieces.is_sorted_by(|a, b| a.last_seq < b.first_seq)
    };
    if catalog.shelves.iter().all(is_sane) { Ok(catalog) } else { Err(damaged(ledger)) }
}

/// The shelf that was added to last is the one that the head tells of.
fn store(ledger: &mut Ledger, catalog: &VectorCatalog) {
    (ledger.head.embedded_by, ledger.head.embedded) = in_head(catalog);
    let key = ledger.keys.at(Space::Vectors, 0);
    if catalog.shelves.is_empty() { ledger.view.delete(key) } else { ledger.view.put(key, catalog) }
}

fn in_head(catalog: &VectorCatalog) -> (u64, u64) {
    let of = |it: &Shelf| (id_of(&it.model), it.pieces.iter().map(Piece::positions).sum());
    catalog.shelves.last().map(of).unwrap_or_default()
}

pub(crate) fn shelf(ledger: &Ledger, model: &str) -> Result<Option<Shelf>> {
    Ok(catalog(ledger)?.shelves.into_iter().find(|shelf| shelf.model == model))
}

/// The records of the pieces that are so small that a search reads all of them.
pub(super) fn small_records(ledger: &Ledger, model: &str) -> Result<Vec<Key>> {
    let shelf = shelf(ledger, model)?.unwrap_or_default();
    let is_small = |it: &&Piece| it.buckets as usize <= OUTLINED_MIN_ROWS / ROWS_PER_RECORD;
    Ok(shelf.pieces.iter().filter(is_small).flat_map(|piece| keys(ledger, &shelf, piece)).collect())
}

fn read_outline(ledger: &Ledger, shelf: &Shelf, piece: &Piece) -> Result<Outline> {
    let outline = ledger.view.get::<Outline>(&key(ledger, shelf, piece, 0))?;
    outline.filter(|it| it.fits(piece, shelf.dimensions as usize)).ok_or_else(|| damaged(ledger))
}

/// Some records of rows, numbered from 0 in each piece, in one round trip.
fn read_rows<'a>(
    ledger: &Ledger,
    shelf: &Shelf,
    records: impl Iterator<Item = (&'a Piece, u32)>,
) -> Result<Vec<Bytes>> {
    let full = (ROWS_PER_RECORD * row::size(shelf.dimensions as usize)) as u64;
    let (keys, sizes): (Vec<_>, Vec<_>) = records
        .map(|(piece, at)| {
            let size = piece.bytes.saturating_sub(full * u64::from(at)).min(full);
            (key(ledger, shelf, piece, at + 1), size)
        })
        .unzip();
    let values = keys.iter().zip(ledger.view.get_many_raw(&keys)?).zip(sizes);
    let rows = values.map(|((key, value), size)| {
        let record = value.map(|value| unframe::<Rows>(key, &value)).transpose()?;
        record.map(|it| it.rows).filter(|it| it.len() as u64 == size).ok_or_else(|| damaged(ledger))
    });
    rows.collect()
}

fn read_sheet(ledger: &Ledger, shelf: &Shelf, piece: &Piece) -> Result<Sheet> {
    let facts = read_outline(ledger, shelf, piece)?.facts().collect();
    let rows = read_rows(ledger, shelf, (0..piece.buckets).map(|record| (piece, record)))?.concat();
    Ok(Sheet { first_seq: piece.first_seq, dimensions: shelf.dimensions as usize, facts, rows })
}

fn rows_of(ledger: &Ledger, shelf: &Shelf, sheet: &Sheet) -> Vec<Row> {
    let (keys, (outline, rows)) = (keys(ledger, shelf, &sheet.piece()), sheet.records());
    let values = keys[1..].iter().zip(rows).map(|(key, rows)| frame(key, &rows));
    keys.iter().cloned().zip([frame(&keys[0], &outline)].into_iter().chain(values)).collect()
}

/// Puts a piece with its records, or none, in the place of those that have any of some positions.
fn replace(
    ledger: &mut Ledger,
    shelf: &mut Shelf,
    span: &RangeInclusive<u64>,
    new: Option<(Piece, &Vec<Row>)>,
) {
    for old in shelf.pieces.iter().filter(|piece| piece.overlaps(span)) {
        keys(ledger, shelf, old).into_iter().for_each(|key| ledger.view.delete(key));
    }
    shelf.pieces.retain(|piece| !piece.overlaps(span));
    if let Some((piece, rows)) = new {
        shelf
            .pieces
            .insert(shelf.pieces.partition_point(|it| it.first_seq < piece.first_seq), piece);
        rows.iter().for_each(|row| ledger.view.put_raw(row.clone()));
    }
}

/// Removes the positions outside a span.
pub(crate) fn keep_only(ledger: &mut Ledger, span: RangeInclusive<u64>) -> Result<()> {
    remove(ledger, &span, &BTreeSet::new())
}

/// Removes the vectors of events that no longer say anything.
pub(crate) fn wipe(ledger: &mut Ledger, seqs: &BTreeSet<u64>) -> Result<()> {
    remove(ledger, &(0..=u64::MAX), seqs)
}

fn remove(ledger: &mut Ledger, kept: &RangeInclusive<u64>, gone: &BTreeSet<u64>) -> Result<()> {
    // Damage to vectors must not stand in the way of a redaction, so they go instead.
    let Some(before) = sound(catalog(ledger))? else { return tidy(ledger, None) };
    let mut after = before.clone();
    let mut is_changed = false;
    for (old, shelf) in before.shelves.iter().zip(&mut after.shelves) {
        for piece in &old.pieces {
            let span = piece.first_seq..=piece.last_seq;
            let is_inside = kept.contains(span.start()) && kept.contains(span.end());
            if !is_inside || gone.range(span.clone()).next().is_some() {
                let sheet = piece.overlaps(kept).then(|| sound(read_sheet(ledger, old, piece)));
                let sheet = sheet.transpose()?.flatten();
                let rest = sheet.and_then(|sheet| sheet.within(kept, |seq| gone.contains(&seq)));
                let new = rest.map(|sheet| (sheet.piece(), rows_of(ledger, old, &sheet)));
                replace(ledger, shelf, &span, new.as_ref().map(|(piece, rows)| (*piece, rows)));
                is_changed = true;
            }
        }
    }
    if is_changed {
        store(ledger, &after);
    }
    Ok(())
}

/// `None` in place of damage.
fn sound<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(Error::Corrupt { .. }) => Ok(None),
        read => read.map(Some),
    }
}

/// Drops whatever is damaged, and with a model the vectors of all others.
pub(crate) fn tidy(ledger: &mut Ledger, model: Option<&str>) -> Result<()> {
    let before = sound(catalog(ledger))?;
    let mut after = before.clone().unwrap_or_default();
    after.shelves.retain(|shelf| model.is_none_or(|model| shelf.model == model));
    let mut kept = BTreeSet::from_iter(catalog_key(ledger));
    for shelf in &mut after.shelves {
        for piece in std::mem::take(&mut shelf.pieces) {
            if sound(equals_the_log(ledger, shelf, &piece))? == Some(true) {
                kept.extend(keys(ledger, shelf, &piece));
                shelf.pieces.push(piece);
            }
        }
    }
    let stray = ledger.view.rows(ledger.keys.all(Space::Vectors)).map(|row| Ok(row?.0));
    let stray = stray.filter(|key| !key.as_ref().is_ok_and(|key| kept.contains(key)));
    stray.collect::<Result<Vec<_>>>()?.into_iter().for_each(|key| ledger.view.delete(key));
    if before.as_ref() != Some(&after)
        || (ledger.head.embedded_by, ledger.head.embedded) != in_head(&after)
    {
        store(ledger, &after);
    }
    ledger.is_housekeeping = true;
    Ok(())
}

/// Another processor or provider would not give the same numbers, so this cannot compare those. It
/// checks that the piece is whole, and that no event has a vector which must not.
fn equals_the_log(ledger: &Ledger, shelf: &Shelf, piece: &Piece) -> Result<bool> {
    let sheet = read_sheet(ledger, shelf, piece)?;
    let mut is_sound = piece.first_seq > ledger.progress().last_pruned
        && sheet.records().0.signs == read_outline(ledger, shelf, piece)?.signs;
    for (event, facts) in
        stored::forward(ledger, piece.first_seq..=piece.last_seq)?.zip(sheet.facts)
    {
        let event = event?;
        is_sound &= facts.day == day_of(event.timestamp.unwrap_or_default())
            && !(event.redacted && facts.chunks > 0);
    }
    Ok(is_sound)
}

/// How many records the vectors should have. `pulse` is called for each piece.
///
/// # Errors
/// [`Error::Corrupt`] if they are not as the log and the head say.
pub(crate) fn audit(ledger: &Ledger, pulse: impl Fn() -> Result<()>) -> Result<u64> {
    let catalog = catalog(ledger)?;
    let mut is_sound = (ledger.head.embedded_by, ledger.head.embedded) == in_head(&catalog);
    let mut records = u64::from(!catalog.shelves.is_empty());
    for shelf in &catalog.shelves {
        for piece in &shelf.pieces {
            is_sound &= equals_the_log(ledger, shelf, piece)?;
            records += u64::from(piece.buckets) + 1;
            pulse()?;
        }
    }
    if is_sound { Ok(records) } else { Err(damaged(ledger)) }
}
