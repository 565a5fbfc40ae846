//! Room that is kept on the disk, since deleting has to write before it can free anything.
//!
//! The file is empty, and the room is allocated past its end, so no copy carries it. A file system
//! that cannot do that has no reserve.
//!
//! It is 256 KiB, plus twice the journal, plus the tables' first 512 KiB and a 64th of all of them,
//! up to 256 MiB. A deletion on a full disk spends it, and takes it back afterwards.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use super::presence::Presence;
use super::privacy;
use crate::system::lock::Mutex;

/// Enough to open a store, and to commit and flush a little.
const MIN_BYTES: u64 = 256 << 10;
/// Tables up to this size can all be rewritten, as an erasure in a small store must.
const REWRITTEN_BYTES: u64 = 512 << 10;
const FOR_TABLES_MAX_BYTES: u64 = 256 << 20;

pub(super) struct Reserve {
    path: PathBuf,
    presence: Arc<Presence>,
    /// How many deletions are using the room.
    spenders: Mutex<usize>,
}

impl Reserve {
    pub fn new(path: PathBuf, presence: Arc<Presence>) -> Self {
        Self { path, presence, spenders: Mutex::new(0) }
    }

    pub fn bytes(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.blocks() * 512)
    }

    /// Follows the size of the store. It leaves half of what is free to the writes under way.
    pub fn fit(&self, table_bytes: u64, journal_bytes: u64) {
        let spenders = self.spenders.lock();
        if *spenders == 0 {
            self.resize(
                wanted(table_bytes, journal_bytes).min(self.bytes() + self.free_bytes() / 2),
            );
        }
    }

    pub fn spend(&self) -> bool {
        let mut spenders = self.spenders.lock();
        let is_short = *spenders > 0 || self.free_bytes() < self.bytes();
        if is_short {
            *spenders += 1;
            self.resize(0);
        }
        is_short
    }

    pub fn is_spent(&self) -> bool {
        *self.spenders.lock() > 0
    }

    pub fn restore(&self, table_bytes: u64) {
        let mut spenders = self.spenders.lock();
        *spenders -= 1;
        if *spenders == 0 {
            self.resize(wanted(table_bytes, 0).min(self.free_bytes()));
        }
    }

    fn free_bytes(&self) -> u64 {
        let disk = self.path.parent().and_then(|folder| rustix::fs::statvfs(folder).ok());
        disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    fn resize(&self, bytes: u64) {
        if self.presence.check().is_err() {
            return;
        }
        let held = self.bytes();
        let resize = || {
            if held > 2 * bytes {
                fs::remove_file(&self.path)?;
            } else if held >= bytes {
                return Ok(());
            }
            allocate(&privacy::file().append(true).create(true).open(&self.path)?, bytes)
        };
        if let Err(error) = resize() {
            tracing::debug!(%error, "no room was put aside for deleting on a full disk");
        }
    }
}

/// After a failed write, what the journal holds must be flushed before anything can be deleted.
fn wanted(table_bytes: u64, journal_bytes: u64) -> u64 {
    let for_tables = table_bytes.min(REWRITTEN_BYTES) + table_bytes / 64;
    MIN_BYTES + for_tables.min(FOR_TABLES_MAX_BYTES) + 2 * journal_bytes
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, bytes: u64) -> std::io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    if bytes == 0 { Ok(()) } else { Ok(fallocate(file, FallocateFlags::KEEP_SIZE, 0, bytes)?) }
}

#[cfg(not(target_os = "linux"))]
fn allocate(_: &File, _: u64) -> std::io::Result<()> {
    Ok(())
}
