//! A change as one round trip.
//!
//! Commits cannot deadlock on shared keys, because all lock them in one pass, in key order. So a
//! shared key that is to go is first put, with an empty value that no record has, and a second
//! statement of the same transaction deletes it. A guarded key goes the same way.

use tokio_postgres::types::ToSql;

use super::failure::{commit_failure, is_contention};
use super::pool::Pool;
use super::sql;
use crate::backend::{Change, Outcome};
use crate::types::error::Result;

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
    let writes = Writes::of(change);
    let guard =
        change.guard.as_ref().map(|guard| (guard.key.as_bytes(), guard.expected.as_deref()));
    let mut parameters: Vec<&(dyn ToSql + Sync)> =
        vec![&writes.put_keys, &writes.put_values, &writes.deleted];
    let query = match &guard {
        None => sql::COMMIT,
        Some((key, None)) => {
            parameters.extend_from_slice(&[key, &writes.guarded]);
            sql::COMMIT_CREATING
        }
        Some((key, Some(expected))) => {
            parameters.extend_from_slice(&[key, &writes.guarded, expected]);
            sql::COMMIT_REPLACING
        }
    };

    let mut attempts = 1..ATTEMPTS;
    loop {
        let mut connection = pool.lend()?;
        let statement = connection.prepared(query)?;
        // `query` reads on to the end of the transaction, so its success means that it is durable.
        let held = if writes.emptied.is_empty() {
            connection.run(async |client| client.query(&statement, &parameters).await)
        } else {
            let delete = connection.prepared(sql::DELETE_EMPTIED)?;
            connection.run(async |client| {
                let ((), held, _, ()) = tokio::try_join!(
                    biased;
                    client.batch_execute("BEGIN"),
                    client.query(&statement, &parameters),
                    client.execute_raw(&delete, [&writes.emptied]),
                    client.batch_execute("COMMIT"),
                )?;
                Ok(held)
            })
        };
        match held {
            Ok(held) => {
                return Ok(if held.is_empty() { Outcome::Outraced } else { Outcome::Committed });
            }
            Err(failure) if connection.meets_upgrade(&failure) && attempts.next().is_some() => {}
            Err(failure) if is_contention(&failure) && attempts.next().is_some() => {
                tracing::warn!(
                    code = failure.code().map(|code| code.code()),
                    "PostgreSQL rolled a commit back; repeating it"
                );
            }
            Err(failure) => return Err(commit_failure(failure)),
        }
    }
}
