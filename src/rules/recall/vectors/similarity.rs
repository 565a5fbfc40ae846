//! How near the events of a session are to a query: first roughly for all, and then exactly for a few.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use itertools::Itertools;

use super::sheet::{Facts, ROWS_PER_RECORD};
use super::{read_outline, read_rows, row};
use crate::format::record::{Outline, Piece, Shelf};
use crate::ledger::Ledger;
use crate::types::error::Result;

/// Eight numbers of a unit vector sum to less than 3.
const STEP: f32 = 3.0 / i16::MAX as f32;

/// A query's unit vector.
pub(in super::super) struct Probe {
    vector: Vec<f32>,
    /// For each eight dimensions and each byte of signs, their product with the vector, in steps. As
    /// floats they would not fit a processor's nearest cache.
    products: Vec<[i16; 256]>,
}

impl Probe {
    pub fn new(vector: &[f32]) -> Self {
        let vector = row::unit(vector);
        let products = vector.chunks(8).map(|eight| {
            let signed = |byte: usize, bit: usize| {
                if byte >> bit & 1 == 1 { eight[bit] } else { -eight[bit] }
            };
            std::array::from_fn(|byte| {
                ((0..eight.len()).map(|bit| signed(byte, bit)).sum::<f32>() / STEP).round() as i16
            })
        });
        Self { products: products.collect(), vector }
    }

    fn cosines(&self, rows: &[u8]) -> Vec<f32> {
        let mut vector = vec![0.0; self.vector.len()];
        let cosines = rows.chunks(row::size(vector.len())).map(|row| {
            row::decode(row, &mut vector);
            row::dot(&self.vector, &vector)
        });
        cosines.collect()
    }

    /// Takes each dimension of each row to lie at the usual distance from the mean.
    fn estimates(&self, outline: &Outline) -> Vec<f32> {
        let with_mean = self.cosines(&outline.mean).first().copied().unwrap_or(0.0);
        let spread = Some(outline.spread).filter(|it| it.abs() <= 1.0).unwrap_or(0.0);
        let estimates = outline.signs.chunks(self.products.len()).map(|signs| {
            let (eights, rest) = signs.as_chunks::<8>();
            let (tables, other_tables) = self.products.as_chunks::<8>();
            let sum = |bytes: &[u8], tables: &[[i16; 256]]| -> i32 {
                bytes
                    .iter()
                    .zip(tables)
                    .map(|(byte, table)| i32::from(table[usize::from(*byte)]))
                    .sum()
            };
            let most: i32 =
                eights.iter().zip(tables).map(|(bytes, tables)| sum(bytes, tables)).sum();
            with_mean + spread * STEP * (most + sum(rest, other_tables)) as f32
        });
        estimates.collect()
    }
}

/// For each position from the first that has a vector.
#[derive(Default)]
pub(in super::super) struct Similarities {
    first_seq: u64,
    /// The cosine of its nearest chunk, or NaN if it has none or is not shown.
    pub values: Vec<f32>,
    pub facts: Vec<Facts>,
    /// The number of its first row in its piece.
    first_rows: Vec<u32>,
    has_estimates: bool,
}

impl Similarities {
    pub fn estimate(
        ledger: &Ledger,
        shelf: &Shelf,
        span: &RangeInclusive<u64>,
        is_shown: impl Fn(u64) -> bool,
        probe: &Probe,
    ) -> Result<Self> {
        let pieces = Vec::from_iter(shelf.pieces.iter().filter(|piece| piece.overlaps(span)));
        let first_seq = pieces.first().map_or(0, |piece| piece.first_seq);
        let mut all = Self { first_seq, ..Self::default() };
        for piece in pieces {
            let outline = read_outline(ledger, shelf, piece)?;
            let cosines = match outline.signs.is_empty() {
                true => probe.cosines(
                    &read_rows(ledger, shelf, (0..piece.buckets).map(|it| (piece, it)))?.concat(),
                ),
                false => probe.estimates(&outline),
            };
            all.has_estimates |= !outline.signs.is_empty();
            let before = (piece.first_seq - first_seq) as usize;
            all.values.resize(before, f32::NAN);
            all.facts.resize(before, Facts::default());
            all.first_rows.resize(before, 0);
            let mut row = 0;
            for (seq, facts) in (piece.first_seq..).zip(outline.facts()) {
                let own = &cosines[row..row + usize::from(facts.chunks)];
                all.values.push(if is_shown(seq) {
                    nearest(own.iter().copied())
                } else {
                    f32::NAN
                });
                all.facts.push(facts);
                all.first_rows.push(row as u32);
                row += own.len();
            }
        }
        Ok(all)
    }

    pub fn has_estimates(&self) -> bool {
        self.has_estimates
    }

    pub fn seq(&self, at: usize) -> u64 {
        self.first_seq + at as u64
    }

    /// The values that are numbers, with their places.
    pub fn known(&self) -> impl Iterator<Item = (usize, f32)> {
        self.values.iter().copied().enumerate().filter(|(_, value)| !value.is_nan())
    }

    /// Measures some positions by their rows.
    pub fn refine(
        &mut self,
        ledger: &Ledger,
        shelf: &Shelf,
        seqs: impl Iterator<Item = u64>,
        probe: &Probe,
    ) -> Result<()> {
        for (at, cosines) in self.measure(ledger, shelf, seqs, probe)? {
            self.values[at] = nearest(cosines.into_iter());
        }
        Ok(())
    }

    pub fn best_chunk(
        &self,
        ledger: &Ledger,
        shelf: &Shelf,
        seq: u64,
        probe: &Probe,
    ) -> Result<Option<usize>> {
        let cosines = self.measure(ledger, shelf, [seq].into_iter(), probe)?.pop();
        Ok(cosines.and_then(|(_, cosines)| cosines.into_iter().position_max_by(f32::total_cmp)))
    }

    /// The cosines of the chunks of those positions that have a value, in one round trip.
    fn measure(
        &self,
        ledger: &Ledger,
        shelf: &Shelf,
        seqs: impl Iterator<Item = u64>,
        probe: &Probe,
    ) -> Result<Vec<(usize, Vec<f32>)>> {
        let wanted =
            Vec::from_iter(seqs.sorted().dedup().filter_map(|seq| self.locate(shelf, seq)));
        let record_of = |row: usize| (row / ROWS_PER_RECORD) as u32;
        let records = wanted
            .iter()
            .flat_map(|(_, piece, rows)| rows.clone().map(|row| (*piece, record_of(row))));
        let records = Vec::from_iter(records.dedup());
        let names = records.iter().map(|(piece, record)| (piece.first_seq, *record));
        let read =
            BTreeMap::from_iter(names.zip(read_rows(ledger, shelf, records.iter().copied())?));
        let size = row::size(shelf.dimensions as usize);
        let cosines = wanted.into_iter().map(|(at, piece, rows)| {
            let row = |row: usize| {
                &read[&(piece.first_seq, record_of(row))][row % ROWS_PER_RECORD * size..][..size]
            };
            (at, rows.flat_map(|number| probe.cosines(row(number))).collect())
        });
        Ok(cosines.collect())
    }

    /// A position's place here, its piece, and its rows in that.
    fn locate<'a>(&self, shelf: &'a Shelf, seq: u64) -> Option<(usize, &'a Piece, Range<usize>)> {
        let at = seq.checked_sub(self.first_seq)? as usize;
        self.values.get(at).filter(|value| !value.is_nan())?;
        let piece = shelf.pieces.get(shelf.pieces.partition_point(|piece| piece.last_seq < seq))?;
        let first = self.first_rows[at] as usize;
        Some((at, piece, first..first + usize::from(self.facts[at].chunks)))
    }
}

/// NaN if there is none.
fn nearest(cosines: impl Iterator<Item = f32>) -> f32 {
    cosines.fold(f32::NAN, f32::max)
}
