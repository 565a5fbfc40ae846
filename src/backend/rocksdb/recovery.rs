//! Opening an existing database, unless that would lose an acknowledged commit.

use std::path::Path;

use rocksdb::DB;

use super::directory::{self, Directory};
use super::guard::GuardFile;
use super::settings::{Access, Settings};
use super::{salvage, storage_error, tally};
use crate::types::error::{Error, Result};

pub(super) fn recover(directory: &Directory, settings: &Settings) -> Result<DB> {
    // RocksDB's recovery deletes the log that it has read, so the look for damage comes first.
    let inspected = inspect(directory, settings).map(drop);
    let recovered = inspected.and_then(|()| settings.open(&directory.database(), Access::Write));
    let db = recovered.map_err(|error| match error {
        Error::Corrupt { detail } => Error::corrupt(format!(
            "{detail}. Restore a backup, or run `longlog repair` to keep what precedes the damage"
        )),
        other => other,
    })?;
    // A crash can leave this copy behind, where no erasure would reach it.
    directory::remove_directory(&directory.rehearsal())?;
    // The process that made the store may have died before its last sync.
    directory::sync(directory.path())?;
    Ok(db)
}

/// Opens the database for reading, unless that would show a commit that may not be durable.
pub(super) fn acknowledged_only(directory: &Directory, settings: &Settings) -> Option<DB> {
    let acknowledged = GuardFile::read(&directory.guard()).ok()?;
    let db = open_whole(&directory.database(), settings, acknowledged).ok()?;
    (tally::read(&db).ok()? == acknowledged).then_some(db)
}

/// Opens the database for reading, if it is whole. Otherwise no file is changed.
pub(super) fn inspect(directory: &Directory, settings: &Settings) -> Result<DB> {
    let acknowledged = GuardFile::read(&directory.guard())?;
    let database = directory.database();
    match open_whole(&database, settings, acknowledged) {
        // RocksDB refuses a manifest whose last entry a power cut has torn. If every commit is
        // there without that entry, it was of a flush or a compaction that can be done again.
        Err(damage @ Error::Corrupt { .. }) if salvage::is_manifest_torn(&database) => {
            let trim_and_open = |database: &Path| {
                salvage::trim_manifest(database)?;
                open_whole(database, settings, acknowledged)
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

/// Opens a database for reading, if it has all its tables and its first `commits` commits.
pub(super) fn open_whole(database: &Path, settings: &Settings, commits: u64) -> Result<DB> {
    let db = settings.open(database, Access::Read)?;
    // Tables are opened on first use, which would be too late to miss one.
    for table in db.live_files().map_err(storage_error)? {
        let path = database.join(table.name.trim_start_matches('/'));
        if path.metadata().map(|file| file.len()).ok() != Some(table.size as u64) {
            return Err(Error::corrupt(format!("{} is missing or cut short", path.display())));
        }
    }
    let found = tally::read(&db)?;
    if found < commits {
        return Err(Error::corrupt(format!(
            "{commits} commits were acknowledged, but its files hold only the first {found}"
        )));
    }
    Ok(db)
}
