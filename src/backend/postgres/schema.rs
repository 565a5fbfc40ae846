//! Making the tables, and checking and raising their format.

use super::address::Address;
use super::connection::Connection;
use super::failure::refusal;
use super::sql;
use crate::format::{FIRST_FORMAT, FORMAT_VERSION};
use crate::types::error::{Error, Result};

pub(super) fn establish(
    connection: &mut Connection,
    address: &Address,
    create: bool,
) -> Result<()> {
    if !connection.value::<bool>(sql::HAS_TABLES)? {
        if !create {
            return Err(Error::StoreNotFound { location: address.location() });
        }
        // Of processes that start at once, one makes the tables. The catalog's unique indexes hold
        // the others until it has committed, and then fail them.
        if let Err(error) = create_tables(connection, address)
            && !connection.value::<bool>(sql::HAS_TABLES)?
        {
            return Err(error);
        }
    }
    format(connection).map(drop)
}

pub(super) fn format(connection: &mut Connection) -> Result<u32> {
    match connection.value::<Option<i64>>(sql::FORMAT)?.map(u32::try_from) {
        Some(Ok(FIRST_FORMAT)) => Ok(FIRST_FORMAT),
        Some(Ok(FORMAT_VERSION)) => {
            connection.note_upgrade();
            Ok(FORMAT_VERSION)
        }
        Some(Ok(found)) if found > FORMAT_VERSION => {
            Err(Error::NewerFormat { found, supported: FORMAT_VERSION })
        }
        _ => Err(Error::corrupt("the table longlog_format holds no known version")),
    }
}

pub(super) fn upgrade(connection: &mut Connection) -> Result<()> {
    if !connection.value::<bool>(sql::MAY_UPGRADE)? {
        let reason = format!(
            "this needs format {FORMAT_VERSION}, and only the tables' owner can upgrade them; stop \
             the older builds of longlog, and have the owner run this in their schema: {}",
            sql::UPGRADE
        );
        return Err(Error::Denied { reason });
    }
    connection.run(async |client| client.batch_execute(sql::UPGRADE).await).map_err(refusal)?;
    format(connection).map(drop)
}

fn create_tables(connection: &mut Connection, address: &Address) -> Result<()> {
    let mut script =
        format!("{}; INSERT INTO longlog_format VALUES ({FIRST_FORMAT})", sql::CREATE_TABLES);
    // `IF NOT EXISTS` would ask for the right to make schemas even where this one is there.
    if let Some(schema) = &address.schema
        && !connection.value::<bool>(sql::HAS_SCHEMA)?
    {
        script.insert_str(0, &format!("CREATE SCHEMA \"{}\";", schema.replace('"', "\"\"")));
    }
    connection.run(async |client| client.batch_execute(&script).await).map_err(refusal)
}
