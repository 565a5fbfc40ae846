//! A transaction, which brings its own schema and settings. It begins in the round trip of its
//! first statement, and commits in that of its last.

use std::mem::replace;
use std::sync::atomic::Ordering;

use futures_util::future::{OptionFuture, join_all};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};

use super::failure::{Failure, refusal};
use super::pool::{Loan, Pool};
use super::{routines, sql};
use crate::types::error::{Error, Result};

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);
pub(super) type Statement<'a> = (&'a str, &'a [Parameter<'a>]);

pub(super) struct Transaction<'a> {
    connection: Loan<'a>,
    /// Its `BEGIN` and its settings.
    opening: String,
    is_open: bool,
}

impl<'a> Transaction<'a> {
    /// `begin` is one of the scripts in [`sql`] that begin a transaction.
    pub fn new(connection: Loan<'a>, begin: &str) -> Self {
        let schema = connection.pool.address().schema.as_deref().map(sql::quoted);
        let opening = match schema {
            Some(schema) => format!("{begin}; SET LOCAL search_path = {schema}"),
            None => begin.to_owned(),
        };
        Self { connection, opening, is_open: false }
    }

    pub fn pool(&self) -> &'a Pool {
        self.connection.pool
    }

    /// Runs a statement, and stays open.
    pub fn query(&mut self, statement: Statement) -> Result<Vec<Row>, Failure> {
        self.exchange(&[statement], false)
    }

    /// Runs statements and commits. Returns the rows of the first.
    pub fn finish(mut self, statements: &[Statement]) -> Result<Vec<Row>, Failure> {
        self.exchange(statements, true)
    }

    /// One round trip.
    fn exchange(&mut self, statements: &[Statement], commits: bool) -> Result<Vec<Row>, Failure> {
        let has_routines = &self.pool().has_routines;
        let by_routines = has_routines.load(Ordering::Relaxed);
        let text = |statement| if by_routines { routines::call_for(statement) } else { statement };
        let opening = (!replace(&mut self.is_open, !commits)).then_some(&*self.opening);
        let outcome = self.connection.run(async |client| {
            let script =
                |script: Option<_>| OptionFuture::from(script.map(|it| client.batch_execute(it)));
            let (begun, results, committed) = tokio::join!(
                biased;
                script(opening),
                join_all(statements.iter().map(|(statement, values)| client.query_typed(text(statement), values))),
                script(commits.then_some("COMMIT")),
            );
            begun.transpose()?;
            let results = results.into_iter().collect::<Result<Vec<_>, _>>()?;
            committed.transpose()?;
            Ok(results.into_iter().next().unwrap_or_default())
        });
        // They were dropped, or this is another server. Only this one call fails for that.
        if outcome.as_ref().is_err_and(|it| it.code() == Some(&SqlState::UNDEFINED_FUNCTION)) {
            has_routines.store(false, Ordering::Relaxed);
        }
        outcome
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.connection.roll_back();
        }
    }
}

/// The one value of a query about the store's tables.
pub(super) fn value<T: FromSqlOwned>(pool: &Pool, query: &str) -> Result<T> {
    let rows = Transaction::new(pool.lend()?, sql::BEGIN_READ).finish(&[(query, &[])]);
    let rows = rows.map_err(refusal)?;
    let row = rows.first().ok_or_else(|| Error::corrupt("the store's tables are gone"))?;
    row.try_get(0).map_err(refusal)
}
