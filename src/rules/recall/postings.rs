//! The index of some positions in memory, and its layout in records.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use itertools::Itertools;
use prost::encoding::{decode_varint, encode_varint};

use super::terms::{Languages, Term, Terms};
use super::words::words;
use crate::format::record::{Bucket, Piece};
use crate::render::recall;
use crate::types::event::LoggedEvent;

/// A search reads one bucket of each piece for each term.
const BUCKET_BYTES: u64 = 3500;
/// About what a term takes beside its postings.
const TERM_BYTES: u64 = 5;

/// Which events of a piece have each term.
pub(super) struct Postings {
    first_seq: u64,
    lengths: Vec<u8>,
    lists: HashMap<Term, List>,
    documents: u64,
    words: u64,
    list_bytes: u64,
    languages: Languages,
    earliest: f64,
    latest: f64,
}

#[derive(Default)]
struct List {
    bytes: Vec<u8>,
    last_offset: u64,
}

impl List {
    fn push(&mut self, offset: u64, count: u64) {
        let gap = offset.wrapping_sub(std::mem::replace(&mut self.last_offset, offset));
        encode_varint(gap << 1 | u64::from(count > 1), &mut self.bytes);
        if count > 1 {
            encode_varint(count, &mut self.bytes);
        }
    }
}

/// An event's author counts among its words, so that "What did Ada say" prefers her events.
pub(super) fn document(event: &LoggedEvent) -> String {
    let text = recall::searchable(event);
    if text.is_empty() { text } else { format!("{}\n{text}", event.author) }
}

impl Postings {
    pub fn new(first_seq: u64) -> Self {
        let (lengths, lists, documents, words, list_bytes, languages) = Default::default();
        let (earliest, latest) = (f64::INFINITY, f64::NEG_INFINITY);
        Self {
            first_seq,
            lengths,
            lists,
            documents,
            words,
            list_bytes,
            languages,
            earliest,
            latest,
        }
    }

    /// Takes an event that lies after all those that it has.
    pub fn add(&mut self, event: &LoggedEvent, terms: &mut Terms) {
        let (text, offset) = (document(event), event.seq.0 - self.first_seq);
        let words = words(&text);
        let (found, languages) = terms.of_document(&words, event.author.len());
        let mut found = Vec::from_iter(found.into_iter().map(|(term, _)| term));
        found.sort_unstable();
        for same in found.chunk_by(|a, b| a == b) {
            self.push(same[0], offset, same.len() as u64);
        }
        self.lengths.resize(offset as usize, 0);
        self.lengths.push(shorten(words.len() as u32));
        self.documents += u64::from(!words.is_empty());
        self.words += words.len() as u64;
        self.languages |= languages;
        let time = event.timestamp.unwrap_or_default();
        (self.earliest, self.latest) = (self.earliest.min(time), self.latest.max(time));
    }

    /// Takes the piece that follows it.
    pub fn append(&mut self, piece: &Piece, records: impl IntoIterator<Item = Bucket>) {
        let base = self.lengths.len() as u64;
        for record in records {
            self.lengths.extend(&record.lengths);
            for (term, list) in record.lists() {
                entries(&list)
                    .for_each(|(at, count)| self.push(term, base.wrapping_add(at), count));
            }
        }
        self.documents = self.documents.saturating_add(piece.documents);
        self.words = self.words.saturating_add(piece.words);
        self.languages |= piece.languages;
        self.earliest = self.earliest.min(piece.earliest);
        self.latest = self.latest.max(piece.latest);
    }

    fn push(&mut self, term: Term, offset: u64, count: u64) {
        let list = self.lists.entry(term).or_default();
        let before = list.bytes.len();
        list.push(offset, count);
        self.list_bytes += (list.bytes.len() - before) as u64;
    }

    pub fn piece(&self) -> Piece {
        let bytes = self.list_bytes + TERM_BYTES * self.lists.len() as u64;
        Piece {
            first_seq: self.first_seq,
            last_seq: self.first_seq + self.lengths.len() as u64 - 1,
            buckets: bytes.div_ceil(BUCKET_BYTES).max(1) as u32,
            bytes,
            documents: self.documents,
            words: self.words,
            languages: self.languages,
            earliest: self.earliest,
            latest: self.latest,
        }
    }

    pub fn list(&self, term: Term) -> Option<Bytes> {
        self.lists.get(&term).map(|list| list.bytes.clone().into())
    }

    pub fn lengths(&self) -> Bytes {
        self.lengths.clone().into()
    }

    /// Its records in order: the lengths, and then the buckets.
    pub fn records(&self) -> Vec<Bucket> {
        let piece = self.piece();
        let mut lists = Vec::from_iter(&self.lists);
        lists.sort_unstable_by_key(|(term, _)| **term);
        let mut records = vec![Bucket::default(); piece.buckets as usize + 1];
        records[0].lengths = self.lengths();
        for same in lists.chunk_by(|a, b| piece.bucket_of(*a.0) == piece.bucket_of(*b.0)) {
            let (record, mut sizes) =
                (&mut records[piece.bucket_of(*same[0].0) as usize], Vec::new());
            same.iter().for_each(|(_, list)| encode_varint(list.bytes.len() as u64, &mut sizes));
            record.sizes = sizes.into();
            record.terms = same.iter().flat_map(|(term, _)| term.to_be_bytes()).collect();
            record.postings = same.iter().flat_map(|(_, list)| &list.bytes).copied().collect();
        }
        records
    }
}

impl Piece {
    pub(super) fn bucket_of(&self, term: Term) -> u64 {
        1 + ((u64::from(term) * u64::from(self.buckets)) >> 32)
    }
}

impl Bucket {
    /// The lists that it has of some terms, which must be in order.
    pub(super) fn lists_of(&self, wanted: &[Term]) -> impl Iterator<Item = (Term, Bytes)> {
        let (terms, mut places, mut passed) = (self.terms.as_chunks().0, self.places(), 0);
        wanted.iter().filter_map(move |term| {
            let at = terms.binary_search_by_key(term, |it| Term::from_be_bytes(*it)).ok()?;
            let place = places.nth(at.checked_sub(std::mem::replace(&mut passed, at + 1))?)?;
            Some((*term, self.postings.slice(place)))
        })
    }

    fn lists(&self) -> impl Iterator<Item = (Term, Bytes)> {
        let terms = self.terms.as_chunks().0.iter().map(|it| Term::from_be_bytes(*it));
        terms.zip(self.places().map(|place| self.postings.slice(place)))
    }

    /// Where each term's postings lie.
    fn places(&self) -> impl Iterator<Item = Range<usize>> {
        let (mut sizes, mut end) = (&self.sizes[..], 0_usize);
        std::iter::from_fn(move || {
            // Nearly every size is one byte, and a search of many sessions passes millions of them.
            let size = match sizes.split_first()? {
                (size @ ..0x80, rest) => {
                    sizes = rest;
                    usize::from(*size)
                }
                _ => decode_varint(&mut sizes).ok()? as usize,
            };
            let start = end;
            end = self.postings.len().min(end.saturating_add(size));
            Some(start..end)
        })
    }
}

/// The events of a list, by their distance from its piece's start, and how often each has the term.
pub(super) fn entries(mut list: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    let mut offset = 0_u64;
    std::iter::from_fn(move || {
        let gap = (!list.is_empty()).then(|| decode_varint(&mut list))?.ok()?;
        offset = offset.checked_add(gap >> 1)?;
        Some((offset, if gap & 1 == 1 { decode_varint(&mut list).ok()? } else { 1 }))
    })
}

/// One list for several forms of a word. Of an event that has more than one, the most frequent counts.
pub(super) fn unite(mut lists: Vec<Bytes>) -> Bytes {
    if lists.len() <= 1 {
        return lists.pop().unwrap_or_default();
    }
    let all = lists.iter().map(|list| entries(list)).kmerge();
    let each_once = all.coalesce(|a, b| if a.0 == b.0 { Ok(b) } else { Err((a, b)) });
    let mut united = List::default();
    each_once.for_each(|(offset, count)| united.push(offset, count));
    united.bytes.into()
}

fn shorten(words: u32) -> u8 {
    let dropped_bits = (words | 8).ilog2() - 3;
    (dropped_bits * 8 + (words >> dropped_bits)) as u8
}

/// About the number of words that a byte of `lengths` stands for.
pub(super) fn lengthen(byte: u8) -> f32 {
    let dropped_bits = (byte / 8).saturating_sub(1);
    (u64::from(byte - dropped_bits * 8) << dropped_bits) as f32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::types::event::Event;

    #[test]
    fn the_layout_is_fixed() {
        let (mut postings, mut terms) = (Postings::new(5), Terms::new());
        for (seq, text) in [(5, "2"), (7, "2 2 2 1")] {
            postings
                .add(&LoggedEvent::from_record(seq, Event::text("", text).to_record()), &mut terms);
        }
        let (x, y) = (0x1ad5_be0d, 0x83dc_efb7);
        let lengths = Bucket { lengths: vec![1, 0, 4].into(), ..Bucket::default() };
        let bucket = Bucket {
            terms: [x, y].map(Term::to_be_bytes).concat().into(),
            sizes: vec![3, 1].into(),
            postings: vec![0, 5, 3, 4].into(),
            ..Bucket::default()
        };
        let both = unite(bucket.lists_of(&[1, x, y]).map(|(_, list)| list).collect());
        assert_eq!(Vec::from_iter(entries(&both)), [(0, 1), (2, 3)]);
        assert_eq!(postings.records(), [lengths, bucket]);
    }

    proptest! {
        #[test]
        fn a_length_loses_an_eighth_at_most(bits in 0..32, words: u32) {
            let words = words >> bits;
            let kept = lengthen(shorten(words));
            prop_assert!(kept <= words as f32 && kept >= words as f32 * 0.875);
        }
    }
}
