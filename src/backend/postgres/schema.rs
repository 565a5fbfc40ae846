//! Making the tables, and checking and raising their format.

use std::sync::atomic::Ordering;

use bytes::Bytes;

use super::failure::refusal;
use super::pool::Pool;
use super::transaction::{Transaction, value};
use super::{routines, sql};
use crate::format::FORMAT_VERSION;
use crate::format::encryption::place_of_key;
use crate::types::error::{Error, Result};

/// Returns the format of the tables.
pub(super) fn establish(pool: &Pool, create: bool, new_key: Option<&Bytes>) -> Result<u32> {
    if !value::<bool>(pool, sql::HAS_TABLES)? {
        if !create {
            return Err(Error::StoreNotFound { location: pool.address().location() });
        }
        // Of processes that start at once, one makes the tables. The catalog's unique indexes hold
        // the others until it has committed, and then fail them.
        if let Err(error) = create_tables(pool, new_key)
            && !value::<bool>(pool, sql::HAS_TABLES)?
        {
            return Err(error);
        }
        make_routines(pool);
    }
    format(pool)
}

pub(super) fn format(pool: &Pool) -> Result<u32> {
    match value::<Option<i64>>(pool, sql::FORMAT)?.map(u32::try_from) {
        Some(Ok(found @ 1..=FORMAT_VERSION)) => Ok(found),
        Some(Ok(found)) if found > FORMAT_VERSION => {
            Err(Error::NewerFormat { found, supported: FORMAT_VERSION })
        }
        _ => Err(Error::corrupt("the table longlog_format holds no known version")),
    }
}

pub(super) fn upgrade(pool: &Pool) -> Result<()> {
    if !value::<bool>(pool, sql::MAY_UPGRADE)? {
        let reason = format!(
            "a write needs format {FORMAT_VERSION}, and only the tables' owner can upgrade them; stop \
             the older builds of longlog, and have the owner run this in their schema: {}",
            sql::UPGRADE
        );
        return Err(Error::Denied { reason });
    }
    execute(pool, [sql::UPGRADE])?;
    tracing::info!(format = FORMAT_VERSION, "the store was upgraded");
    format(pool).map(drop)
}

pub(super) fn find_routines(pool: &Pool) {
    let found = value(pool, &routines::presence()).unwrap_or(false);
    pool.has_routines.store(found, Ordering::Relaxed);
}

/// A failure costs only speed. It is usual among processes that start at once, of which one succeeds.
pub(super) fn make_routines(pool: &Pool) {
    let has_them = || pool.has_routines.load(Ordering::Relaxed);
    if has_them() {
        return;
    }
    let made = value(pool, sql::IS_OWNER).and_then(|is_owner| {
        if is_owner { execute(pool, routines::definitions()) } else { Ok(()) }
    });
    find_routines(pool);
    if !has_them() {
        let cause =
            made.err().map_or("only the tables' owner makes them".to_owned(), |it| it.to_string());
        tracing::info!(
            cause,
            "PostgreSQL lacks longlog's functions, and so plans each statement anew"
        );
    }
}

fn create_tables(pool: &Pool, wrapped_key: Option<&Bytes>) -> Result<()> {
    // `IF NOT EXISTS` would ask for the right to make schemas even where this one is there.
    let mut schema = None;
    if let Some(name) = &pool.address().schema
        && !value::<bool>(pool, sql::HAS_SCHEMA)?
    {
        schema = Some(format!("CREATE SCHEMA {}", sql::quoted(name)));
    }
    let key = wrapped_key.map(|key| sql::insert(&place_of_key(), key));
    execute(pool, schema.as_deref().into_iter().chain(sql::CREATE_TABLES).chain(key.as_deref()))
}

fn execute<'a>(pool: &Pool, statements: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let statements = Vec::from_iter(statements.into_iter().map(|text| (text, &[][..])));
    Transaction::new(pool.lend()?, sql::BEGIN_WRITE).finish(&statements).map(drop).map_err(refusal)
}
