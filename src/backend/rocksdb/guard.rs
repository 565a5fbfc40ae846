//! The guard file: `commits acknowledged (8, little-endian) | CRC32 of that (4)`.
//!
//! To RocksDB, a log that was cut short looks like one that a power cut tore. This file tells them
//! apart. It is written after the commits are synced, so it may lag but never overstates.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::io_error;
use crate::types::error::{Error, Result};

/// Half of the second that is promised, which leaves the other half for the sync itself.
const SYNC_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct GuardFile {
    shared: Arc<Shared>,
    syncer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    file: File,
    unsynced: AtomicBool,
}

impl GuardFile {
    pub fn read(path: &Path) -> Result<u64> {
        let damaged = |how| Error::corrupt(format!("{} {how}", path.display()));
        match fs::read(path) {
            Ok(bytes) => decode(&bytes).ok_or_else(|| damaged("fails its checksum")),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(damaged("is missing")),
            Err(error) => Err(io_error(path)(error)),
        }
    }

    /// Makes the file anew, and syncs it.
    pub fn reset(path: &Path, commits: u64) -> Result<()> {
        super::directory::write_durably(path, &encode(commits))
    }

    pub fn open(path: &Path, commits: u64) -> Result<Self> {
        let file = File::options().write(true).open(path).map_err(io_error(path))?;
        file.write_all_at(&encode(commits), 0).map_err(io_error(path))?;
        let shared = Arc::new(Shared { file, unsynced: AtomicBool::new(true) });
        let (stop, stopped) = mpsc::channel();
        let theirs = Arc::clone(&shared);
        let syncer = thread::Builder::new().name("longlog-guard".to_owned()).spawn(move || {
            while stopped.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = theirs.sync() {
                    tracing::debug!(%error, "the guard file was not synced");
                }
            }
        });
        Ok(Self { shared, syncer: Some((stop, syncer.map_err(io_error(path))?)) })
    }

    /// One overwrite within a sector, which a power cut leaves old or new, but whole.
    pub fn advance(&self, commits: u64) -> io::Result<()> {
        self.shared.file.write_all_at(&encode(commits), 0)?;
        self.shared.unsynced.store(true, Ordering::Release);
        Ok(())
    }

    pub fn close(mut self) -> io::Result<()> {
        self.stop();
        self.shared.sync()
    }

    fn stop(&mut self) {
        if let Some((stop, syncer)) = self.syncer.take() {
            drop(stop);
            let _ = syncer.join();
        }
    }
}

impl Drop for GuardFile {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn sync(&self) -> io::Result<()> {
        if !self.unsynced.swap(false, Ordering::AcqRel) {
            return Ok(());
        }
        self.file.sync_data().inspect_err(|_| self.unsynced.store(true, Ordering::Release))
    }
}

fn encode(commits: u64) -> [u8; 12] {
    let (mut bytes, count) = ([0; 12], commits.to_le_bytes());
    bytes[..8].copy_from_slice(&count);
    bytes[8..].copy_from_slice(&crc32fast::hash(&count).to_le_bytes());
    bytes
}

fn decode(bytes: &[u8]) -> Option<u64> {
    let commits = u64::from_le_bytes(*bytes.first_chunk()?);
    (bytes == encode(commits)).then_some(commits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_fixed() {
        assert_eq!(encode(1), [1, 0, 0, 0, 0, 0, 0, 0, 0xf7, 0xdf, 0x88, 0xa9]);
        assert_eq!(decode(&encode(1)), Some(1));
    }

    #[test]
    fn zeros_flipped_bits_and_other_lengths_are_refused() {
        assert_eq!(decode(&[0; 12]), None);
        assert_eq!(decode(&encode(7)[..11]), None);
        for bit in 0..96 {
            let mut bytes = encode(7);
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode(&bytes), None);
        }
    }
}
