//! A change as one round trip.
//!
//! Commits cannot deadlock on shared keys, because all lock them in one pass, in key order. So a
//! shared key that is to go is first put, with an empty value that no record has, and a second
//! statement of the same transaction deletes it. A guarded key goes the same way.

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::failure::{Failure, commit_failure, is_contention};
use super::pool::Pool;
use super::sql;
use super::transaction::{Parameter, Transaction};
use crate::backend::{Change, Outcome};
use crate::types::error::{Error, Result};

/// Only a stranger's transaction, or a distributed database, makes a second one necessary.
const ATTEMPTS: usize = 5;

#[derive(Default)]
struct Writes<'a> {
    put_keys: Vec<&'a [u8]>,
    put_values: Vec<&'a [u8]>,
    deleted: Vec<&'a [u8]>,
    emptied: Vec<&'a [u8]>,
    /// The guarded key's new value.
    guarded: &'a [u8],
}

impl<'a> Writes<'a> {
    fn of(change: &'a Change) -> Self {
        let mut writes = Self::default();
        for (key, value) in &change.writes {
            let is_guarded = change.guard.as_ref().is_some_and(|guard| guard.key == *key);
            if value.is_none() {
                if !is_guarded && !key.is_shared() {
                    writes.deleted.push(key.as_bytes());
                    continue;
                }
                writes.emptied.push(key.as_bytes());
            }
            let value = value.as_deref().unwrap_or_default();
            if is_guarded {
                writes.guarded = value;
            } else {
                writes.put_keys.push(key.as_bytes());
                writes.put_values.push(value);
            }
        }
        writes
    }
}

pub(super) fn commit(pool: &Pool, change: &Change) -> Result<Outcome> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        match send(Transaction::new(pool.lend()?, sql::BEGIN_WRITE), change) {
            Err(failure) if is_contention(&failure) && attempts.next().is_some() => {
                tracing::warn!(
                    code = failure.code().map(|code| code.code()),
                    "PostgreSQL rolled a commit back; repeating it"
                );
            }
            sent => return outcome(pool, sent),
        }
    }
}

/// Ends a transaction with a change. Gives a row if the guard held.
pub(super) fn send(transaction: Transaction, change: &Change) -> Result<Vec<Row>, Failure> {
    let writes = Writes::of(change);
    let guard =
        change.guard.as_ref().map(|guard| (guard.key.as_bytes(), guard.expected.as_deref()));
    let lists = [&writes.put_keys, &writes.put_values, &writes.deleted];
    let mut parameters = Vec::<Parameter>::from(lists.map(|list| (list as _, Type::BYTEA_ARRAY)));
    let (query, guarded) = match &guard {
        None => (sql::COMMIT, vec![]),
        Some((key, None)) => (sql::COMMIT_CREATING, vec![key, &writes.guarded]),
        Some((key, Some(expected))) => {
            (sql::COMMIT_REPLACING, vec![key, &writes.guarded, expected])
        }
    };
    parameters.extend(guarded.into_iter().map(|bytes| (bytes as _, Type::BYTEA)));
    let emptied: [Parameter; 1] = [(&writes.emptied, Type::BYTEA_ARRAY)];
    let statements = [(query, &*parameters), (sql::DELETE_EMPTIED, &emptied)];
    transaction.finish(&statements[..if writes.emptied.is_empty() { 1 } else { 2 }])
}

pub(super) fn outcome(pool: &Pool, sent: Result<Vec<Row>, Failure>) -> Result<Outcome> {
    let Some(held) = sent.map_err(commit_failure)?.pop() else { return Ok(Outcome::Outraced) };
    // Behind a pooler, this may not be the server that was checked on connecting.
    if held.try_get(0).map_err(commit_failure)? || pool.address().allows_fsync_off {
        return Ok(Outcome::Committed);
    }
    pool.disconnect();
    Err(Error::OutcomeUnknown { cause: pool.dialer.unsynced() })
}
