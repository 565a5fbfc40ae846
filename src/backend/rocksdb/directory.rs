//! A store's directory: its layout, its lock, and its creation.
//!
//! ```text
//! FORMAT       "longlog format N"; the store exists from the moment that this file does
//! KEY          only if the store is encrypted: its data key, under its user's key
//! ENCRYPTED    empty; by it, a store that has lost KEY is not taken for a plain one
//! LOCK         a random name for the present opening, whose process holds a lock on this file
//! GUARD        how many commits were acknowledged
//! RESERVE      room for deleting on a full disk
//! DAMAGED      only once a compaction has met a bad block: what it said
//! journal/     the commits that may not be in the tables yet
//! sharing/     while processes share it: their locks, and the owner's socket
//! db/          RocksDB's files
//! damaged-N/   what a repair kept aside
//! ```
//!
//! In `db/`, a value of 256 KiB or more lies in a blob file, from format 3 on. A small memory
//! budget lowers that size. Format 1 has RocksDB's own log in place of the journal.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::anchor::{Anchor, named};
use super::lock::{self, LOCK, Lock};
use super::presence::Presence;
use super::reserve::Reserve;
use super::threads::Threads;
use super::{io_error, key_file, mount, privacy};
use crate::format::FORMAT_VERSION;
use crate::types::clock::{IdSource, System};
use crate::types::error::{Error, Result};

const FORMAT: &str = "FORMAT";
/// `FORMAT` while the store is being made. Whatever lies beside it holds no commit.
const FORMAT_PENDING: &str = "FORMAT.new";
const FORMAT_PREFIX: &str = "longlog format ";
pub(super) const KEY: &str = "KEY";
pub(super) const ENCRYPTED: &str = "ENCRYPTED";
const GUARD: &str = "GUARD";
const JOURNAL: &str = "journal";
const RESERVE: &str = "RESERVE";
const DAMAGED: &str = "DAMAGED";
pub(super) const DATABASE: &str = "db";
pub(super) const SHARING: &str = "sharing";
const REHEARSAL: &str = "rehearsal";
pub(super) const KEPT_ASIDE_PREFIX: &str = "damaged-";

/// The sole right to a directory, which ends with this value or its process. The paths that it
/// gives are valid until then, and do not lead to another store that takes this one's name.
pub(super) struct Directory {
    /// Where it was when it was locked, without links.
    name: PathBuf,
    root: Anchor,
    /// Held by itself, since a restore may replace all that is in the directory.
    database: Option<Anchor>,
    user: u32,
    pub presence: Arc<Presence>,
    pub reserve: Arc<Reserve>,
    _locks: [Lock; 2],
    /// No database outlives its directory.
    _threads: Threads,
}

impl Directory {
    /// Changes nothing in a directory that neither holds a store nor can become one.
    pub fn lock(given: &Path, create: bool) -> Result<Self> {
        let _threads = Threads::claim()?;
        let (location, failed) = (given.display().to_string(), io_error(given));
        let in_use = || Error::StoreInUse { location: location.clone() };
        let name = find(given, create)?.canonicalize().map_err(&failed)?;
        let root = Anchor::at(&name).map_err(&failed)?;
        if let Some(mount) = mount::with_local_locks(&root.handle) {
            return Err(Error::invalid(format!(
                "{location} is on {mount}, where no lock keeps a second machine from damaging the \
                 store; use a local disk, a mount whose locks reach its server, or PostgreSQL"
            )));
        }
        let take = |file| Lock::of_store(file, &root.path).map_err(&failed)?.ok_or_else(in_use);
        let on_directory = take(File::open(&root.path).map_err(&failed)?)?;
        if stored_format(&root.path)?.is_none() {
            if !create {
                return Err(Error::StoreNotFound { location });
            }
            check_is_vacant(&root.path)?;
        }

        let path = root.path.join(LOCK);
        let (on_file, held) = match privacy::file().create(true).open(&path) {
            Ok(file) => (take(file)?, LOCK),
            Err(error) if lock::is_unwritable(&error) && root.path.join(FORMAT).exists() => {
                if lock::is_owned(&root.path) {
                    return Err(in_use());
                }
                (Lock::on(File::open(root.path.join(FORMAT)).map_err(&failed)?), FORMAT)
            }
            Err(error) => return Err(io_error(&path)(error)),
        };
        let database = root.path.join(DATABASE);
        if lock::is_database_open(&database) {
            return Err(in_use());
        }
        if held == LOCK {
            // No copy from an earlier opening has this content. A full disk must not stop a read.
            let _ = on_file.file.write_all_at(&System.next_id().to_le_bytes(), 0);
        }
        let presence = Arc::new(Presence::of(&name, held, &on_file.file).map_err(&failed)?);
        let user = privacy::user_of(&root.path, &database);
        privacy::tighten(&root.handle, user, is_ours);
        if database.exists() && !privacy::is_private(&database) && !privacy::is_private(&name) {
            tracing::warn!(
                "{location} cannot be made private, so other users may be able to read it"
            );
        }
        Ok(Self {
            reserve: Arc::new(Reserve::new(name.join(RESERVE), Arc::clone(&presence))),
            database: match Anchor::at(&database) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                anchor => Some(anchor.map_err(io_error(&database))?),
            },
            name,
            root,
            user,
            presence,
            _locks: [on_file, on_directory],
            _threads,
        })
    }

    pub fn name(&self) -> &Path {
        &self.name
    }

    pub fn path(&self) -> &Path {
        &self.root.path
    }

    pub fn database(&self) -> PathBuf {
        self.database.as_ref().map_or_else(|| self.path().join(DATABASE), |it| it.path.clone())
    }

    pub fn journal(&self) -> PathBuf {
        self.path().join(JOURNAL)
    }

    pub fn guard(&self) -> PathBuf {
        self.path().join(GUARD)
    }

    /// By name, since it is looked for even after the close.
    pub fn damage_note(&self) -> PathBuf {
        self.name.join(DAMAGED)
    }

    /// Where a change to damaged files is tried first.
    pub fn rehearsal(&self) -> PathBuf {
        self.path().join(REHEARSAL)
    }

    pub fn format(&self) -> PathBuf {
        self.path().join(FORMAT)
    }

    pub fn stored_format(&self) -> Result<Option<u32>> {
        stored_format(self.path())
    }

    /// Makes a store, whose other files `fill` writes. After a crash it begins again.
    pub fn create_store<T>(
        &mut self,
        wrapped_key: Option<&[u8]>,
        fill: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let (pending, database) = (self.path().join(FORMAT_PENDING), self.path().join(DATABASE));
        if pending.exists() {
            remove_directory(&database)?;
        }
        write_durably(&pending, format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n").as_bytes())?;
        sync(self.path())?;
        key_file::create(self.path(), wrapped_key)?;
        privacy::folder().create(&database).map_err(io_error(&database))?;
        self.database = Some(Anchor::at(&database).map_err(io_error(&database))?);
        self.user = privacy::user_of(self.path(), &database);
        let filled = fill(self)?;
        sync(self.path())?;
        fs::rename(&pending, self.format()).map_err(io_error(&pending))?;
        sync(self.path())?;
        Ok(filled)
    }

    pub fn upgrade(&self) -> Result<()> {
        self.presence.check()?;
        replace_durably(&self.format(), format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n").as_bytes())
    }

    /// Succeeds if the disk can take and sync this much, and a little more.
    pub fn probe(&self, bytes: u64) -> Result<()> {
        const SPARE_BYTES: u64 = 128 << 10;
        let written = tempfile::tempfile_in(self.path()).and_then(|mut file| {
            // The first round finds a disk that is still failing, at little cost.
            [1, bytes + SPARE_BYTES].into_iter().try_for_each(|bytes| {
                io::copy(&mut io::repeat(0).take(bytes), &mut file)?;
                file.sync_data()
            })
        });
        written.map_err(io_error(self.path()))
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        if self.presence.check().is_ok() {
            privacy::tighten(&self.root.handle, self.user, is_ours);
        }
        self.presence.release();
    }
}

/// A user may keep other files beside these.
fn is_ours(name: &str) -> bool {
    [
        FORMAT,
        FORMAT_PENDING,
        KEY,
        ENCRYPTED,
        LOCK,
        GUARD,
        JOURNAL,
        RESERVE,
        DAMAGED,
        DATABASE,
        REHEARSAL,
    ]
    .contains(&name)
        || name.starts_with(KEPT_ASIDE_PREFIX)
}

/// The format of the store that is here, if one is. One that this build cannot read is an error.
pub(super) fn stored_format(directory: &Path) -> Result<Option<u32>> {
    let path = directory.join(FORMAT);
    let is_store = || directory.join(GUARD).exists() && directory.join(DATABASE).exists();
    let text = match fs::read(&path) {
        Ok(text) => text,
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(io_error(&path)(error)),
        Err(_) if directory.join(FORMAT_PENDING).exists() => return Ok(None),
        Err(_) => Vec::new(),
    };
    let text = String::from_utf8_lossy(&text);
    let line = text.trim_start_matches('\u{feff}').trim();
    match line.strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()) {
        Some(found @ 1..=FORMAT_VERSION) => Ok(Some(found)),
        Some(found @ 1..) => Err(Error::NewerFormat { found, supported: FORMAT_VERSION }),
        _ if is_store() => Err(Error::corrupt(format!(
            "{} is missing or unreadable; if this release wrote the store, \
             put the line \"{FORMAT_PREFIX}{FORMAT_VERSION}\" in it",
            named(path.display())
        ))),
        _ => Ok(None),
    }
}

/// Succeeds if a store can be made in a directory that has none.
fn check_is_vacant(directory: &Path) -> Result<()> {
    let is_harmless =
        |file: &PathBuf| ["lost+found", SHARING, LOCK].iter().any(|name| file.ends_with(name));
    if directory.join(FORMAT_PENDING).exists() || files(directory)?.iter().all(is_harmless) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} holds other files and no longlog store; name a new or an empty directory",
        named(directory.display())
    )))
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
    let mut file =
        privacy::file().create(true).truncate(true).open(path).map_err(io_error(path))?;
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
    privacy::folder().recursive(true).create(directory).map_err(io_error(directory))?;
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
