//! Reads. Each is one statement and one round trip.

use std::cell::{OnceCell, RefCell};

use bytes::Bytes;
use tokio_postgres::types::Type;

use super::failure::{Failure, is_contention, refusal};
use super::pool::Pool;
use super::transaction::{Statement, Transaction};
use super::{commit, sql};
use crate::backend::{Change, Outcome, Reader, Scan, Turn};
use crate::format::Row;
use crate::format::key::Key;
use crate::types::error::{Error, Result};

type Rows = Vec<tokio_postgres::Row>;

/// Where a reader's statements run.
trait Source {
    fn query(&self, statement: Statement) -> Result<Rows>;
}

/// Holds no connection between reads.
pub(super) struct Latest<'a>(pub &'a Pool);

impl Source for Latest<'_> {
    fn query(&self, statement: Statement) -> Result<Rows> {
        Transaction::new(self.0.lend()?, sql::BEGIN_READ).finish(&[statement]).map_err(refusal)
    }
}

/// Reads within one transaction: a snapshot, or a writer's turn.
pub(super) struct Within<'a> {
    transaction: RefCell<Transaction<'a>>,
    /// What aborted the transaction. To later reads the server would only say that it is aborted.
    failure: OnceCell<Error>,
}

impl<'a> Within<'a> {
    pub fn new(transaction: Transaction<'a>) -> Self {
        Self { transaction: RefCell::new(transaction), failure: OnceCell::new() }
    }

    /// Waits until no other transaction can change a record.
    pub fn holding(pool: &'a Pool, key: &Key) -> Result<Self> {
        let turn = Self::new(Transaction::new(pool.lend()?, sql::BEGIN_TURN));
        let queue = key.partition().0.first_chunk().copied().map(i64::from_le_bytes);
        turn.query((sql::QUEUE, &[(&queue, Type::INT8)]))?;
        turn.query((sql::LOCK, &[(&key.as_bytes(), Type::BYTEA)]))?;
        Ok(turn)
    }
}

impl Source for Within<'_> {
    fn query(&self, statement: Statement) -> Result<Rows> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let mut transaction = self.transaction.borrow_mut();
        transaction.pool().check_open()?;
        transaction.query(statement).map_err(|it| self.failure.get_or_init(|| refusal(it)).clone())
    }
}

impl Turn for Within<'_> {
    fn commit(self: Box<Self>, change: Change) -> Result<Outcome> {
        let transaction = self.transaction.into_inner();
        let pool = transaction.pool();
        match commit::send(transaction, &change) {
            Err(failure) if is_contention(&failure) => Ok(Outcome::Outraced),
            sent => commit::outcome(pool, sent),
        }
    }
}

impl<S: Source> Reader for S {
    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        Ok(self.get_many(std::slice::from_ref(key))?.pop().flatten())
    }

    fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let keys = Vec::from_iter(keys.iter().map(Key::as_bytes));
        let rows = self.query((sql::GET, &[(&keys, Type::BYTEA_ARRAY)]))?;
        decode(rows, |row| Ok(row.try_get::<_, Option<Vec<u8>>>(0)?.map(Bytes::from)))
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Row>> {
        /// Longer than any partition, and above all.
        const LAST: &[u8] = &[u8::MAX; 17];
        let [space, from_partition, from_rest] = columns(&scan.range.start);
        let [end_space, to_partition, to_rest] = columns(&scan.range.end);
        let to_partition = if end_space == space { to_partition } else { LAST };
        let queries =
            if from_partition == to_partition { sql::SCAN_WITHIN } else { sql::SCAN_ACROSS };
        let [max_rows, max_bytes] = [scan.max_rows, scan.max_bytes.max(1)]
            .map(|limit| i64::try_from(limit).unwrap_or(i64::MAX));
        let bounds = [space, from_partition, from_rest, to_partition, to_rest];
        let mut parameters = Vec::from_iter(bounds.iter().map(|it| (it as _, Type::BYTEA)));
        parameters.extend([(&max_rows as _, Type::INT8), (&max_bytes as _, Type::INT8)]);
        let rows = self.query((queries[usize::from(scan.backward)], &parameters))?;
        decode(rows, |row| {
            Ok((
                Key::from_bytes(row.try_get::<_, Vec<u8>>(0)?),
                row.try_get::<_, Vec<u8>>(1)?.into(),
            ))
        })
    }
}

/// A bound of a range may be shorter than a key. Cut like one, it still sorts as its bytes do.
fn columns(bound: &Key) -> [&[u8]; 3] {
    let (start, rest) = bound.as_bytes().split_at(bound.as_bytes().len() - bound.rest().len());
    let (space, partition) = start.split_at(start.len().min(1));
    [space, partition, rest]
}

fn decode<T>(
    rows: Rows,
    each: impl Fn(tokio_postgres::Row) -> Result<T, Failure>,
) -> Result<Vec<T>> {
    rows.into_iter().map(each).collect::<Result<_, _>>().map_err(refusal)
}
