//! Bringing back a store whose write-ahead log or guard file is damaged.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rocksdb::DB;

use super::directory::{self, Directory};
use super::guard::GuardFile;
use super::settings::{Access, Family, FileKind, Settings};
use super::{database, io_error, storage_error, tally};
use crate::{Error, Options, Result, Store};

/// What [`Store::repair`] did. A commit is one atomic write, such as an append or a summary.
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

impl Store {
    /// Makes an embedded store open again after it has lost acknowledged writes, by going back to
    /// the last commit before the damage. The store must be closed. It reads every table.
    ///
    /// # Errors
    /// [`Error::Corrupt`] if the damage is to a table or the manifest, which leaves no whole
    /// prefix of the commits: nothing is changed, and a backup is the remedy.
    /// [`Error::StoreInUse`]; [`Error::StoreNotFound`]; [`Error::NewerFormat`].
    pub fn repair(path: impl AsRef<Path>) -> Result<Repair> {
        let directory = Directory::lock(path.as_ref(), false)?;
        if !directory.holds_store()? {
            return Err(Error::StoreNotFound { location: path.as_ref().display().to_string() });
        }
        let settings = Settings::new(&Options::default())?;
        repair(&directory, &settings).map_err(|error| match error {
            Error::Corrupt { detail } => {
                Error::corrupt(format!("{detail}. A repair cannot mend this; restore a backup"))
            }
            other => other,
        })
    }
}

/// Each step can be repeated after a crash, and the store refuses to open until the last.
fn repair(directory: &Directory, settings: &Settings) -> Result<Repair> {
    match database::inspect(directory, settings) {
        Ok(db) => {
            let commits_kept = read_through(&db)?;
            return Ok(Repair { damaged_files: None, commits_kept, commits_lost: Some(0) });
        }
        Err(Error::Corrupt { .. }) if directory.database().is_dir() => {}
        Err(error) => return Err(error),
    }
    rehearse(directory, settings)?;
    let acknowledged = GuardFile::read(&directory.guard()).ok();
    let kept = keep_aside(directory)?;

    end_logs_at_gaps(&directory.database())?;
    let commits_kept = tally::read(&settings.open(&directory.database(), Access::Write)?)?;
    GuardFile::reset(&directory.guard(), commits_kept)?;
    directory::sync(directory.path())?;
    let commits_lost = acknowledged.map(|commits| commits.saturating_sub(commits_kept));
    Ok(Repair { damaged_files: Some(kept), commits_kept, commits_lost })
}

/// Tries the repair on a copy, so that one that cannot succeed changes nothing.
fn rehearse(directory: &Directory, settings: &Settings) -> Result<()> {
    let copy = directory.path().join("rehearsal");
    directory::remove_directory(&copy)?;
    let tried = copy_files(&directory::files(&directory.database())?, &copy).and_then(|()| {
        end_logs_at_gaps(&copy)?;
        read_through(&settings.open(&copy, Access::Read)?)
    });
    directory::remove_directory(&copy)?;
    tried.map(drop)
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
    let mut names = (1_u64..).map(|number| directory.path().join(format!("damaged-{number}")));
    let kept = names.find(|path| !path.exists()).expect("the numbers do not run out");
    let own = [directory.format(), directory.guard()].into_iter().filter(|file| file.exists());
    copy_files(&own.collect::<Vec<_>>(), &kept)?;
    copy_files(&directory::files(&directory.database())?, &kept.join("db"))?;
    Ok(kept)
}

fn copy_files(files: &[PathBuf], into: &Path) -> Result<()> {
    directory::create_durably(into)?;
    for file in files {
        let copy = into.join(file.file_name().unwrap_or_default());
        // Tables never change, so a link is as good as a copy.
        if !(FileKind::Table.matches(file) && fs::hard_link(file, &copy).is_ok()) {
            fs::copy(file, &copy).map_err(io_error(file))?;
            directory::sync(&copy)?;
        }
    }
    directory::sync(into)
}

/// Leaves logs on which RocksDB's own recovery yields a prefix. It stops at a bad checksum by
/// itself, but takes a zeroed header for padding and reads on, and it insists on having a log.
fn end_logs_at_gaps(database: &Path) -> Result<()> {
    let files = directory::files(database)?;
    let logs: Vec<_> = files.iter().filter(|file| FileKind::Log.matches(file)).collect();
    if logs.is_empty() {
        let number =
            |file: &PathBuf| file.file_stem()?.to_str()?.rsplit('-').next()?.parse::<u64>().ok();
        let unused = files.iter().filter_map(number).max().unwrap_or(0) + 1;
        return directory::write_durably(&database.join(format!("{unused:06}.log")), &[]);
    }
    for log in logs {
        if let Some(gap) = first_gap(&fs::read(log).map_err(io_error(log))?) {
            let file = File::options().write(true).open(log).map_err(io_error(log))?;
            file.set_len(gap as u64).and_then(|()| file.sync_all()).map_err(io_error(log))?;
        }
    }
    Ok(())
}

/// A log is blocks of records, each `CRC (4) | length (2, little-endian) | type (1) | data`.
fn first_gap(log: &[u8]) -> Option<usize> {
    const BLOCK_BYTES: usize = 32 << 10;
    const HEADER_BYTES: usize = 7;
    log.chunks(BLOCK_BYTES).enumerate().find_map(|(number, block)| {
        let mut at = 0;
        loop {
            match *block.get(at..)?.first_chunk::<HEADER_BYTES>()? {
                [.., 0, 0, 0] => return Some(number * BLOCK_BYTES + at),
                [.., low, high, _] => {
                    at += HEADER_BYTES + usize::from(u16::from_le_bytes([low, high]))
                }
            }
        }
    })
}
