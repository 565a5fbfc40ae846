//! Bringing back a store whose journal or guard file is damaged.
//!
//! A repair is tried on a copy, of which every table is read. It then keeps all the files as they
//! were in `damaged-N/`, the tables as hard links, and cuts the journal at the damage.

use std::path::{Path, PathBuf};

use rocksdb::DB;

use super::directory::{self, Directory, KEPT_ASIDE_PREFIX};
use super::guard::GuardFile;
use super::lock::LOCK;
use super::settings::{Family, Settings};
use super::{journal, recovery, salvage, storage_error, tally};
use crate::backend::SALVAGE;
use crate::format::FIRST_FORMAT;
use crate::types::error::{Error, Result};
use crate::types::options::Options;

/// What [`Store::repair`](crate::Store::repair) did. A commit is one atomic write, such as an append or a summary.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repair {
    /// Where the store's files are kept as they were found. `None` if nothing was wrong, in which
    /// case nothing was changed. No erasure reaches this copy, so delete it when you are done.
    pub damaged_files: Option<PathBuf>,
    /// The store now holds exactly its first so many commits.
    pub commits_kept: u64,
    /// How many acknowledged commits came after those, and are gone. After a power cut, those of
    /// the last second may be left out of the count. `None` if the count itself was damaged.
    pub commits_lost: Option<u64>,
}

pub(crate) fn repair(path: &Path) -> Result<Repair> {
    let directory = Directory::lock(path, false)?;
    // Nothing can make up for the key.
    super::key_file::read(directory.path())?;
    let Some(format) = directory.stored_format()? else {
        return Err(Error::StoreNotFound { location: path.display().to_string() });
    };
    let settings = Settings::new(&directory, &Options::default(), format)?;
    let inspected = recovery::inspect(&directory, &settings);
    // Only a store that opens can be salvaged.
    let or_salvage = if inspected.is_ok() { format!(", or {SALVAGE}") } else { String::new() };
    let repaired = match inspected {
        Ok((db, tail)) => read_through(&db).map(|_| Repair {
            damaged_files: None,
            commits_kept: tail.total,
            commits_lost: Some(0),
        }),
        Err(Error::Corrupt { .. }) if directory.database().is_dir() => {
            bring_back(&directory, &settings)
        }
        Err(error) => Err(error),
    };
    repaired.map_err(|error| match error {
        Error::Corrupt { detail } => Error::corrupt(format!(
            "{detail}. A repair cannot mend this; restore a backup{or_salvage}"
        )),
        other => other,
    })
}

/// Each step can be repeated after a crash, and the store refuses to open until the last.
fn bring_back(directory: &Directory, settings: &Settings) -> Result<Repair> {
    let acknowledged = GuardFile::read(&directory.guard()).ok();
    let mend = |database: &Path| {
        salvage::trim_manifest(database)?;
        if settings.format == FIRST_FORMAT { salvage::trim_logs(database) } else { Ok(()) }
    };
    let flushed = salvage::rehearse(directory, |copy| {
        mend(copy)?;
        read_through(&recovery::open_tables(copy, settings)?)
    })?;
    let tail = journal::read(&directory.journal(), flushed)?;
    let kept = keep_aside(directory)?;

    mend(&directory.database())?;
    recovery::replay(directory, settings, &tail)?;
    let written = acknowledged.map(|commits| commits.max(tail.stranded.unwrap_or(0)));
    let commits_lost = written.map(|commits| commits.saturating_sub(tail.total));
    Ok(Repair { damaged_files: Some(kept), commits_kept: tail.total, commits_lost })
}

/// Checks every block's checksum, and returns the number of commits.
fn read_through(db: &DB) -> Result<u64> {
    for family in Family::ALL {
        let mut cursor = db.raw_iterator_cf(family.of(db));
        cursor.seek_to_first();
        while cursor.valid() {
            cursor.next();
        }
        cursor.status().map_err(storage_error)?;
    }
    tally::read(db)
}

fn keep_aside(directory: &Directory) -> Result<PathBuf> {
    let mut names = (1_u64..).map(|number| format!("{KEPT_ASIDE_PREFIX}{number}"));
    let is_free = |name: &String| !directory.path().join(name).exists();
    let name = names.find(is_free).expect("the numbers do not run out");
    let kept = directory.path().join(&name);
    // SMB lets nobody read a file that is locked.
    let is_copied = |file: &PathBuf| file.is_file() && !file.ends_with(LOCK);
    let own = directory::files(directory.path())?.into_iter().filter(is_copied);
    salvage::copy_files(&own.collect::<Vec<_>>(), &kept)?;
    salvage::copy_files(&directory::files(&directory.database())?, &kept.join("db"))?;
    salvage::copy_files(&journal::files(&directory.journal())?, &kept.join("journal"))?;
    Ok(directory.name().join(name))
}
