//! Giving events their vectors: a plan names some texts, an embedder works, and a commit stores them.

use std::ops::RangeInclusive;

use super::super::pieces::{gaps, to_merge};
use super::super::request::check_vector;
use super::super::words::words;
use super::sheet::{Facts, Sheet};
use super::{PIECE_MAX_BYTES, catalog, chunks, day_of, read_sheet, row, rows_of, shelf, store};
use crate::format::Row;
use crate::format::record::{Piece, Shelf, VectorCatalog};
use crate::ledger::Ledger;
use crate::render::{clip, recall, speaker};
use crate::rules::log::stored;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::limits;

/// A process that is closing waits only a few seconds, in which a plan must be done.
const PLAN_CHUNKS: usize = 64;
const PLAN_MAX_POSITIONS: u64 = 1000;
const WORDS_COUNTED: usize = 64;
const AUTHOR_CHARS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EmbeddingPlan {
    pub ticket: EmbeddingTicket,
    pub texts: Vec<String>,
    pub log_end: Seq,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct EmbeddingTicket {
    pub first_seq: Seq,
    pub last_seq: Seq,
    /// Of the texts, so that the vector of one that has been redacted meanwhile is never stored.
    pub digest: u64,
}

/// The next texts that have no vectors of a model.
pub(crate) fn plan(ledger: &Ledger, model: &str) -> Result<Option<EmbeddingPlan>> {
    let pieces = shelf(ledger, model)?.unwrap_or_default().pieces;
    let gaps = gaps(&pieces, ledger.progress().last_pruned + 1, ledger.head.last_seq);
    let Some(gap) = gaps.into_iter().next() else { return Ok(None) };
    let read = Reading::of(ledger, gap)?;
    Ok(Some(EmbeddingPlan {
        ticket: read.ticket(),
        texts: read.texts,
        log_end: Seq(ledger.head.last_seq),
    }))
}

/// The start of a span, as much as one plan takes.
struct Reading {
    first_seq: u64,
    /// For each position, with its author's name.
    facts: Vec<(Facts, String)>,
    texts: Vec<String>,
}

impl Reading {
    fn of(ledger: &Ledger, span: RangeInclusive<u64>) -> Result<Self> {
        let (first_seq, last_seq) = span.into_inner();
        let span = first_seq..=last_seq.min(first_seq + PLAN_MAX_POSITIONS - 1);
        let (mut read, mut bytes) = (Self { first_seq, facts: Vec::new(), texts: Vec::new() }, 0);
        let mut events = stored::events(ledger, span, false, PLAN_CHUNKS)?;
        while read.texts.len() < PLAN_CHUNKS
            && bytes < limits::PAGE_MAX_BYTES
            && let Some(event) = events.next().transpose()?
        {
            bytes += event.payload.len();
            read.add(&event);
        }
        Ok(read)
    }

    /// A vector has only what every agent may be shown of its event.
    fn add(&mut self, event: &LoggedEvent) {
        let shown = event.is_live().then(|| recall::searchable(&event.dialect().shown(event)));
        let (text, author) = (shown.unwrap_or_default(), clip(speaker(event), AUTHOR_CHARS));
        let chunks = Vec::from_iter(chunks::of(&text).map(|chunk| &text[chunk]));
        let facts = Facts {
            chunks: chunks.len() as u8,
            words: chunks.iter().flat_map(|chunk| words(chunk)).take(WORDS_COUNTED).count() as u8,
            author: 0,
            day: day_of(event.timestamp.unwrap_or_default()),
        };
        self.texts.extend(chunks.iter().map(|chunk| format!("{author}: {chunk}")));
        self.facts.push((facts, author));
    }

    fn ticket(&self) -> EmbeddingTicket {
        let digest =
            crate::format::key::digest(&Vec::from_iter(self.texts.iter().map(String::as_str)));
        EmbeddingTicket {
            first_seq: Seq(self.first_seq),
            last_seq: Seq(self.first_seq + self.facts.len() as u64 - 1),
            digest: u128::from_be_bytes(digest) as u64,
        }
    }
}

/// A new piece. It is worked out on a snapshot, so that no append waits for it.
pub(crate) struct Growth {
    shelf: Shelf,
    piece: Piece,
    rows: Vec<Row>,
    /// What must still hold when it is stored.
    pub incarnation: u64,
    before: VectorCatalog,
    redactions: u64,
}

/// Makes a piece of a plan's vectors, together with the small pieces before it. `None` if the plan
/// has been overtaken.
pub(crate) fn grow(
    ledger: &Ledger,
    model: &str,
    ticket: &EmbeddingTicket,
    values: &[f32],
) -> Result<Option<Growth>> {
    let (before, span) = (catalog(ledger)?, ticket.first_seq.0..=ticket.last_seq.0);
    let number = before.shelves.iter().map(|it| it.number).max().unwrap_or(0) + 1;
    let new = || Shelf { model: model.to_owned(), number, ..Shelf::default() };
    let mut shelf = shelf(ledger, model)?.unwrap_or_else(new);
    let stored =
        [ledger.progress().last_pruned + 1, *span.start(), *span.end(), ledger.head.last_seq];
    if !stored.is_sorted() || shelf.pieces.iter().any(|piece| piece.overlaps(&span)) {
        return Ok(None);
    }
    let read = Reading::of(ledger, span)?;
    if read.ticket() != *ticket {
        return Ok(None);
    }
    let mut sheet = sheet_of(read, values, &mut shelf)?;
    let merged = to_merge(&shelf.pieces, &sheet.piece(), PIECE_MAX_BYTES);
    if let Some(oldest) = merged.first() {
        let empty = Sheet::new(oldest.first_seq, sheet.dimensions);
        let newest = std::mem::replace(&mut sheet, empty);
        for piece in merged {
            sheet.append(read_sheet(ledger, &shelf, piece)?);
        }
        sheet.append(newest);
    }
    let (piece, rows) = (sheet.piece(), rows_of(ledger, &shelf, &sheet));
    let (incarnation, redactions) = (ledger.head.incarnation, ledger.head.redactions);
    Ok(Some(Growth { shelf, piece, rows, incarnation, before, redactions }))
}

/// Gives the shelf the authors that it lacks, and its dimensions if it has no row yet.
fn sheet_of(read: Reading, values: &[f32], shelf: &mut Shelf) -> Result<Sheet> {
    let dimensions = values.len().checked_div(read.texts.len()).unwrap_or(0);
    if dimensions * read.texts.len() != values.len() || (dimensions == 0 && !read.texts.is_empty())
    {
        return Err(Error::invalid("each text needs one vector, and all must be of one length"));
    }
    if shelf.dimensions == 0 {
        shelf.dimensions = dimensions as u32;
    } else if dimensions > 0 && dimensions != shelf.dimensions as usize {
        return Err(Error::invalid(format!(
            "the model {:?} has given vectors of {dimensions} numbers, and earlier of {}; \
             another model needs another name",
            shelf.model, shelf.dimensions
        )));
    }
    let mut sheet = Sheet::new(read.first_seq, shelf.dimensions as usize);
    for vector in values.chunks(dimensions.max(1)) {
        check_vector(vector)?;
        sheet.rows.extend(row::encode(&row::unit(vector)));
    }
    for (facts, author) in read.facts {
        if facts.chunks > 0
            && !shelf.authors.contains(&author)
            && shelf.authors.len() < u8::MAX.into()
        {
            shelf.authors.push(author.clone());
        }
        let place = shelf.authors.iter().position(|known| *known == author);
        sheet.facts.push(Facts { author: place.map_or(0, |at| at as u8 + 1), ..facts });
    }
    Ok(sheet)
}

/// Stores a new piece, unless it has been overtaken. The next plan then has its texts again.
pub(crate) fn install(ledger: &mut Ledger, growth: &Growth) -> Result<()> {
    let Growth { shelf, piece, rows, before, redactions, .. } = growth;
    if catalog(ledger)? != *before
        || ledger.head.redactions != *redactions
        || ledger.progress().last_pruned >= piece.first_seq
    {
        return Ok(());
    }
    let (mut catalog, mut shelf) = (before.clone(), shelf.clone());
    super::replace(ledger, &mut shelf, &(piece.first_seq..=piece.last_seq), Some((*piece, rows)));
    catalog.shelves.retain(|other| other.model != shelf.model);
    catalog.shelves.push(shelf);
    store(ledger, &catalog);
    ledger.is_housekeeping = true;
    Ok(())
}
