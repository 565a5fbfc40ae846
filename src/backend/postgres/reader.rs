//! Reads. Each is one statement and one round trip.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::take;

use bytes::Bytes;
use tokio_postgres::types::ToSql;

use super::connection::Connection;
use super::failure::{Failure, refusal};
use super::pool::{Loan, Pool};
use super::sql;
use crate::backend::{Reader, Scan};
use crate::format::Row;
use crate::format::key::Key;
use crate::types::error::{Error, Result};

type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];
type Rows = Vec<tokio_postgres::Row>;

/// Where a reader's statements run.
trait Source {
    fn query(&self, query: &'static str, parameters: Parameters) -> Result<Rows>;
}

/// Holds no connection between reads.
pub(super) struct Latest<'a>(pub &'a Pool);

impl Source for Latest<'_> {
    fn query(&self, query: &'static str, parameters: Parameters) -> Result<Rows> {
        run(&mut *self.0.lend()?, query, parameters, false)
    }
}

/// An upgrade can only come before a transaction's first read, which takes a lock that holds it off.
fn run(
    connection: &mut Connection,
    query: &'static str,
    parameters: Parameters,
    begins: bool,
) -> Result<Rows> {
    let mut is_first_attempt = true;
    loop {
        let statement = connection.prepared(query)?;
        let rows = connection.run(async |client| {
            let rows = client.query(&statement, parameters);
            if !begins {
                return rows.await;
            }
            Ok(tokio::try_join!(biased; client.batch_execute(sql::BEGIN_SNAPSHOT), rows)?.1)
        });
        match rows {
            Err(failure) if take(&mut is_first_attempt) && connection.meets_upgrade(&failure) => {}
            rows => return rows.map_err(refusal),
        }
    }
}

/// A transaction, which begins in the round trip of its first read.
pub(super) struct Snapshot<'a> {
    connection: RefCell<Loan<'a>>,
    has_begun: Cell<bool>,
    /// What aborted the transaction. To later reads the server would only say that it is aborted.
    failure: OnceCell<Error>,
}

impl<'a> Snapshot<'a> {
    pub fn new(connection: Loan<'a>) -> Self {
        Self {
            connection: RefCell::new(connection),
            has_begun: Cell::new(false),
            failure: OnceCell::new(),
        }
    }
}

impl Source for Snapshot<'_> {
    fn query(&self, query: &'static str, parameters: Parameters) -> Result<Rows> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let mut connection = self.connection.borrow_mut();
        connection.pool.check_open()?;
        let rows = run(&mut connection, query, parameters, !self.has_begun.replace(true));
        rows.map_err(|error| self.failure.get_or_init(|| error).clone())
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        if self.has_begun.get() {
            self.connection.get_mut().roll_back();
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
        let rows = self.query(sql::GET, &[&keys])?;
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
        let rows = self.query(
            queries[usize::from(scan.backward)],
            &[&space, &from_partition, &from_rest, &to_partition, &to_rest, &max_rows, &max_bytes],
        )?;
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
