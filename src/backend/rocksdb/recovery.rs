//! Opening an existing store, unless that would lose an acknowledged commit.
//!
//! Every opening, even for a command that only reads, first opens the database read-only and checks
//! the guard's count and the tables' own. Damage to the journal, the manifest or the guard, and a
//! missing or short table, are found then. Damage inside a table, or to a large value's file, is
//! found when it is read.

use std::path::Path;

use rocksdb::DB;

use super::anchor::named;
use super::directory::{self, Directory};
use super::guard::GuardFile;
use super::journal::{self, Tail};
use super::settings::{Access, Settings};
use super::{salvage, storage_error, tables, tally};
use crate::types::error::{Error, Result};

/// Opens the tables with every commit in them, and says how many that is.
pub(super) fn recover(directory: &Directory, settings: &Settings) -> Result<(DB, u64)> {
    // Opening for writing deletes what RocksDB takes for obsolete, so the look for damage comes first.
    let inspected = inspect(directory, settings).map(|(_, tail)| tail);
    let recovered =
        inspected.and_then(|tail| Ok((replay(directory, settings, &tail)?, tail.total)));
    let (db, total) = recovered.map_err(|error| match error {
        Error::Corrupt { detail } => Error::corrupt(format!(
            "{detail}. Restore a backup, or run `longlog repair` to keep what precedes the damage"
        )),
        other => other,
    })?;
    // A crash can leave this copy behind, where no erasure would reach it.
    directory::remove_directory(&directory.rehearsal())?;
    // The process that made or upgraded the store may have died before its last sync.
    directory::sync(directory.path())?;
    Ok((db, total))
}

/// Moves a journal's tail into the tables, removes the journal, and has the guard count the result.
/// Each step can be repeated after a crash.
pub(super) fn replay(directory: &Directory, settings: &Settings, tail: &Tail) -> Result<DB> {
    let db = settings.open(&directory.database(), Access::Write)?;
    tail.groups.iter().try_for_each(|group| tables::apply(&db, group))?;
    tables::flush(&db)?;
    // A torn frame's count of commits will be given out again, so none of it may stay.
    journal::remove(&journal::files(&directory.journal())?)?;
    if GuardFile::read(&directory.guard()).ok() != Some(tail.total) {
        GuardFile::reset(&directory.guard(), settings.format, tail.total)?;
    }
    Ok(db)
}

/// Opens the tables for reading, unless the journal has a commit that may not be durable.
pub(super) fn acknowledged_only(directory: &Directory, settings: &Settings) -> Option<(DB, Tail)> {
    let acknowledged = GuardFile::read(&directory.guard()).ok()?;
    let (db, tail) = open_whole(directory, &directory.database(), settings, acknowledged).ok()?;
    (tail.total == acknowledged).then_some((db, tail))
}

/// Opens the tables for reading and reads the journal, if they are whole. Otherwise no file is changed.
pub(super) fn inspect(directory: &Directory, settings: &Settings) -> Result<(DB, Tail)> {
    let acknowledged = GuardFile::read(&directory.guard())?;
    let database = directory.database();
    let open = |database: &Path| open_whole(directory, database, settings, acknowledged);
    match open(&database) {
        // RocksDB refuses a manifest whose last entry a power cut has torn. If every commit is
        // there without that entry, it was of a flush or a compaction that can be done again.
        Err(damage @ Error::Corrupt { .. }) if salvage::is_manifest_torn(&database) => {
            let trim_and_open = |database: &Path| {
                salvage::trim_manifest(database)?;
                open(database)
            };
            match salvage::rehearse(directory, |copy| trim_and_open(copy).map(drop)) {
                Ok(()) => trim_and_open(&database),
                Err(Error::Corrupt { .. }) => Err(damage),
                Err(error) => Err(error),
            }
        }
        opened => opened,
    }
}

fn open_whole(
    directory: &Directory,
    database: &Path,
    settings: &Settings,
    acknowledged: u64,
) -> Result<(DB, Tail)> {
    let db = open_tables(database, settings)?;
    let tail = journal::read(&directory.journal(), tally::read(&db)?)?;
    let written = acknowledged.max(tail.stranded.unwrap_or(0));
    if tail.total < written {
        return Err(Error::corrupt(format!(
            "{written} commits were acknowledged, but its files hold only the first {}",
            tail.total
        )));
    }
    Ok((db, tail))
}

/// Opens a database for reading, if it has all its tables.
pub(super) fn open_tables(database: &Path, settings: &Settings) -> Result<DB> {
    if let Some(file) = salvage::endless_file(database) {
        return Err(Error::corrupt(format!("{} has a damaged record", named(file.display()))));
    }
    let db = settings.open(database, Access::Read)?;
    // Most tables are opened on first use, which would be too late to miss one.
    for table in db.live_files().map_err(storage_error)? {
        let path = database.join(table.name.trim_start_matches('/'));
        if path.metadata().map(|file| file.len()).ok() != Some(table.size as u64) {
            return Err(Error::corrupt(format!(
                "{} is missing or cut short",
                named(path.display())
            )));
        }
    }
    Ok(db)
}
