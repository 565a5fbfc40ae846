//! A session's search index and its vectors, against its log.

use super::Audit;
use crate::format::key::Space;
use crate::rules::recall::{index, vectors};
use crate::types::error::Result;

impl Audit<'_, '_> {
    pub(super) fn search_index(&self) -> Result<()> {
        let ledger = self.ledger;
        if index::is_outdated(ledger)? {
            return Ok(());
        }
        let (mut records, mut next) = (u64::from(ledger.head.indexed), 1);
        for piece in index::pieces(ledger)? {
            let (first, last) = (piece.first_seq, piece.last_seq);
            let is_in_place = [next, first, last, ledger.head.last_seq].is_sorted();
            if !(is_in_place && index::equals_the_log(ledger, &piece)?) {
                self.report(format_args!(
                    "the search index of events {first} to {last} differs from the log; \
                     `longlog reindex` makes it anew"
                ));
            }
            (records, next) = (records + u64::from(piece.buckets) + 1, last.saturating_add(1));
            (self.pulse)()?;
        }
        self.count_records("the records of its search index", Space::Search, records)
    }

    pub(super) fn vectors(&self) -> Result<()> {
        let records = vectors::audit(self.ledger, self.pulse)?;
        self.count_records("the records of its vectors", Space::Vectors, records)
    }

    fn count_records(&self, what: &str, space: Space, expected: u64) -> Result<()> {
        let mut rows = self.ledger.view.rows(self.ledger.keys.all(space));
        self.counter(what, expected, rows.try_fold(0, |count, row| row.map(|_| count + 1))?);
        Ok(())
    }
}
