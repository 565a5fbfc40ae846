//! A store's directory: its layout, its lock, and its creation.
//!
//! ```text
//! FORMAT       "longlog format N"; the store exists from the moment that this file does
//! GUARD        how many commits were acknowledged
//! RESERVE      room for deleting on a full disk
//! DAMAGED      only once a compaction has met a bad block: what it said
//! journal/     the commits that may not be in the tables yet
//! sharing/     while processes share it: their locks, and the owner's socket
//! db/          RocksDB's files
//! damaged-N/   what a repair kept aside
//! ```

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::io_error;
use super::reserve::Reserve;
use super::threads::Threads;
use crate::format::FORMAT_VERSION;
use crate::types::error::{Error, Result};

const FORMAT: &str = "FORMAT";
/// `FORMAT` while the store is being made. Whatever lies beside it holds no commit.
const FORMAT_PENDING: &str = "FORMAT.new";
const FORMAT_PREFIX: &str = "longlog format ";
const GUARD: &str = "GUARD";
const JOURNAL: &str = "journal";
const RESERVE: &str = "RESERVE";
const DAMAGED: &str = "DAMAGED";
const DATABASE: &str = "db";
pub(super) const SHARING: &str = "sharing";
const REHEARSAL: &str = "rehearsal";

/// The sole right to a directory, which ends with this value or its process.
pub(super) struct Directory {
    path: PathBuf,
    /// The lock is on the directory itself, so that a refusal leaves no file behind.
    _lock: Lock,
    pub reserve: Arc<Reserve>,
    /// No database outlives its directory.
    _threads: Threads,
}

impl Directory {
    pub fn lock(path: &Path, create: bool) -> Result<Self> {
        let _threads = Threads::claim()?;
        let location = path.display().to_string();
        let path = find(path, create)?;
        let lock = File::open(&path).map_err(io_error(&path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                reserve: Arc::new(Reserve::new(path.join(RESERVE))),
                path,
                _lock: Lock(lock),
                _threads,
            }),
            Err(TryLockError::WouldBlock) => Err(Error::StoreInUse { location }),
            Err(TryLockError::Error(error)) => Err(io_error(&path)(error)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    pub fn journal(&self) -> PathBuf {
        self.path.join(JOURNAL)
    }

    pub fn guard(&self) -> PathBuf {
        self.path.join(GUARD)
    }

    pub fn damage_note(&self) -> PathBuf {
        self.path.join(DAMAGED)
    }

    /// Where a change to damaged files is tried first.
    pub fn rehearsal(&self) -> PathBuf {
        self.path.join(REHEARSAL)
    }

    pub fn format(&self) -> PathBuf {
        self.path.join(FORMAT)
    }

    /// The format of the store that is here, if one is. One that this build cannot read is an error.
    pub fn stored_format(&self) -> Result<Option<u32>> {
        let path = self.format();
        let is_ours = || self.guard().exists() && self.database().exists();
        let text = match fs::read(&path) {
            Ok(text) => text,
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(io_error(&path)(error));
            }
            Err(_) if self.path.join(FORMAT_PENDING).exists() => return Ok(None),
            Err(_) => Vec::new(),
        };
        let text = String::from_utf8_lossy(&text);
        let line = text.trim_start_matches('\u{feff}').trim();
        match line.strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()) {
            Some(found @ 1..=FORMAT_VERSION) => Ok(Some(found)),
            Some(found @ 1..) => Err(Error::NewerFormat { found, supported: FORMAT_VERSION }),
            _ if is_ours() => Err(Error::corrupt(format!(
                "{} is missing or unreadable; if this release wrote the store, \
                 put the line \"{FORMAT_PREFIX}{FORMAT_VERSION}\" in it",
                path.display()
            ))),
            _ => Ok(None),
        }
    }

    /// Makes a store, whose other files `fill` writes. After a crash it begins again.
    pub fn create_store<T>(&self, fill: impl FnOnce() -> Result<T>) -> Result<T> {
        let pending = self.path.join(FORMAT_PENDING);
        if pending.exists() {
            remove_directory(&self.database())?;
        } else if !files(&self.path)?
            .iter()
            .all(|file| file.ends_with("lost+found") || file.ends_with(SHARING))
        {
            return Err(Error::invalid(format!(
                "{} holds other files and no longlog store; name a new or an empty directory",
                self.path.display()
            )));
        }
        write_durably(&pending, format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n").as_bytes())?;
        sync(&self.path)?;
        let filled = fill()?;
        sync(&self.path)?;
        fs::rename(&pending, self.format()).map_err(io_error(&pending))?;
        sync(&self.path)?;
        Ok(filled)
    }

    pub fn upgrade(&self) -> Result<()> {
        replace_durably(&self.format(), format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n").as_bytes())
    }

    /// Succeeds if the disk can take and sync this much, and a little more.
    pub fn probe(&self, bytes: u64) -> Result<()> {
        const SPARE_BYTES: u64 = 128 << 10;
        let written = tempfile::tempfile_in(&self.path).and_then(|mut file| {
            // The first round finds a disk that is still failing, at little cost.
            [1, bytes + SPARE_BYTES].into_iter().try_for_each(|bytes| {
                io::copy(&mut io::repeat(0).take(bytes), &mut file)?;
                file.sync_data()
            })
        });
        written.map_err(io_error(&self.path))
    }
}

/// A file that is locked.
pub(super) struct Lock(pub File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a forked child has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

/// A store's directory by its absolute path, since the process may change its working directory.
pub(super) fn find(given: &Path, create: bool) -> Result<PathBuf> {
    let (location, path) = (given.display(), std::path::absolute(given).map_err(io_error(given))?);
    match fs::metadata(&path) {
        Ok(found) if found.is_dir() => {}
        Ok(_) => return Err(Error::invalid(format!("{location} is not a directory"))),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(io_error(&path)(error)),
        Err(_) if create => create_durably(&path)?,
        Err(_) => return Err(Error::StoreNotFound { location: location.to_string() }),
    }
    Ok(path)
}

/// What a directory holds, in order of name.
pub(super) fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let list = || fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect();
    let listed: io::Result<Vec<_>> = list();
    let mut files = listed.map_err(io_error(directory))?;
    files.sort();
    Ok(files)
}

/// Syncs a file, or the names in a directory.
pub(super) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(io_error(path))
}

pub(super) fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = File::create(path).map_err(io_error(path))?;
    file.write_all(bytes).and_then(|()| file.sync_all()).map_err(io_error(path))
}

/// One rename, so that a power cut leaves the old contents or the new.
pub(super) fn replace_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let next = path.with_extension("next");
    write_durably(&next, bytes)?;
    fs::rename(&next, path).map_err(io_error(&next))?;
    path.parent().map_or(Ok(()), sync)
}

pub(super) fn create_durably(directory: &Path) -> Result<()> {
    let missing = directory.ancestors().take_while(|path| !path.exists()).count();
    // Sessions are people's conversations, so only the store's owner may read them.
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(directory);
    made.map_err(io_error(directory))?;
    directory.ancestors().skip(1).take(missing).try_for_each(sync)
}

pub(super) fn remove_directory(directory: &Path) -> Result<()> {
    removed(directory, fs::remove_dir_all(directory))
}

pub(super) fn remove_file(file: &Path) -> Result<()> {
    removed(file, fs::remove_file(file))
}

fn removed(path: &Path, outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(io_error(path)(error)),
        _ => Ok(()),
    }
}
