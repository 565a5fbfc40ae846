//! The guard file, which counts the commits that were acknowledged.
//!
//! A journal that was cut short looks like one that a power cut tore. This file tells them apart.
//! It is written after the commits are synced, so it may lag but never overstates.
//!
//! A slot is `commits (8, little-endian) | CRC32 of that (4)`. There are two, in blocks of their
//! own, and only one is written between two syncs: a power cut that garbles it leaves the other.
//! Format 1 has one slot, and no padding.
//!
//! The slots are at offsets 0 and 4,096. The file is synced twice a second and on close. So damage
//! to the newest frames goes unnoticed if a power cut has also lost the count of them, or if the
//! newer slot is damaged too.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::anchor::named;
use super::{directory, io_error};
use crate::format::{FIRST_FORMAT, FORMAT_VERSION};
use crate::system::lock::Mutex;
use crate::types::error::{Error, Result};

/// Half of the second that is promised, which leaves the other half for the sync itself.
const SYNC_INTERVAL: Duration = Duration::from_millis(500);
const SLOT_BYTES: usize = 12;
const SECOND_SLOT_AT: usize = 4096;

pub(super) struct GuardFile {
    slots: Arc<Mutex<Slots>>,
    syncer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Slots {
    file: File,
    commits: [u64; 2],
    /// The one that may be written.
    active: usize,
    is_synced: bool,
}

impl GuardFile {
    pub fn read(path: &Path) -> Result<u64> {
        let damaged = |how| Error::corrupt(format!("{} {how}", named(path.display())));
        match fs::read(path) {
            Ok(bytes) => decode(&bytes).ok_or_else(|| damaged("fails its checksum")),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(damaged("is missing")),
            Err(error) => Err(io_error(path)(error)),
        }
    }

    /// Leaves the file durable and at this count, with nothing to do if it is so already.
    pub fn reset(path: &Path, format: u32, commits: u64) -> Result<()> {
        let bytes = encode(format, commits);
        if fs::read(path).is_ok_and(|found| found == bytes) {
            return directory::sync(path);
        }
        directory::replace_durably(path, &bytes)
    }

    pub fn open(path: &Path, commits: u64) -> Result<Self> {
        Self::reset(path, FORMAT_VERSION, commits)?;
        let file = File::options().write(true).open(path).map_err(io_error(path))?;
        let slots = Slots { file, commits: [commits; 2], active: 0, is_synced: true };
        let slots = Arc::new(Mutex::new(slots));
        let (stop, stopped) = mpsc::channel();
        let theirs = Arc::clone(&slots);
        let syncer = thread::Builder::new().name("longlog-guard".to_owned()).spawn(move || {
            while stopped.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = theirs.lock().sync() {
                    tracing::debug!(%error, "the guard file was not synced");
                }
            }
        });
        Ok(Self { slots, syncer: Some((stop, syncer.map_err(io_error(path))?)) })
    }

    pub fn advance(&self, commits: u64) -> io::Result<()> {
        self.slots.lock().write(commits)
    }

    pub fn close(self) -> io::Result<()> {
        let mut slots = self.slots.lock();
        // Once for each slot.
        slots.sync().and_then(|()| slots.sync())
    }
}

impl Drop for GuardFile {
    fn drop(&mut self) {
        if let Some((stop, syncer)) = self.syncer.take() {
            drop(stop);
            let _ = syncer.join();
        }
    }
}

impl Slots {
    fn write(&mut self, commits: u64) -> io::Result<()> {
        (self.commits[self.active], self.is_synced) = (commits, false);
        self.file.write_all_at(&slot(commits), (self.active * SECOND_SLOT_AT) as u64)
    }

    /// Makes the active slot durable, and then brings the other up to it.
    fn sync(&mut self) -> io::Result<()> {
        if self.is_synced {
            return Ok(());
        }
        self.file.sync_data()?;
        let commits = self.commits[self.active];
        (self.active, self.is_synced) = (1 - self.active, true);
        if self.commits[self.active] < commits { self.write(commits) } else { Ok(()) }
    }
}

fn slot(commits: u64) -> [u8; SLOT_BYTES] {
    let (mut bytes, count) = ([0; SLOT_BYTES], commits.to_le_bytes());
    bytes[..8].copy_from_slice(&count);
    bytes[8..].copy_from_slice(&crc32fast::hash(&count).to_le_bytes());
    bytes
}

fn encode(format: u32, commits: u64) -> Vec<u8> {
    let mut bytes = slot(commits).to_vec();
    if format > FIRST_FORMAT {
        bytes.resize(SECOND_SLOT_AT, 0);
        bytes.extend(slot(commits));
    }
    bytes
}

fn decode(bytes: &[u8]) -> Option<u64> {
    let count = |block: &[u8]| {
        let commits = u64::from_le_bytes(*block.first_chunk()?);
        block.starts_with(&slot(commits)).then_some(commits)
    };
    let is_whole = [SLOT_BYTES, SECOND_SLOT_AT + SLOT_BYTES].contains(&bytes.len());
    bytes.chunks(SECOND_SLOT_AT).filter_map(count).max().filter(|_| is_whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_fixed() {
        let one = [1, 0, 0, 0, 0, 0, 0, 0, 0xf7, 0xdf, 0x88, 0xa9];
        assert_eq!(encode(1, 1), one);
        assert_eq!(encode(2, 1), [&one[..], &[0; 4084], &one].concat());
        assert_eq!([decode(&encode(1, 1)), decode(&encode(2, 1))], [Some(1); 2]);
    }

    #[test]
    fn zeros_flipped_bits_and_other_lengths_are_refused() {
        assert_eq!(decode(&[0; 12]), None);
        assert_eq!(decode(&encode(1, 7)[..11]), None);
        assert_eq!(decode(&encode(2, 7)[..4096]), None);
        for bit in 0..96 {
            let mut bytes = encode(1, 7);
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode(&bytes), None);
        }
    }

    #[test]
    fn the_higher_of_the_sound_slots_counts() {
        let file = |first: [u8; 12], second: [u8; 12]| [&first[..], &[0; 4084], &second].concat();
        assert_eq!(decode(&file(slot(7), slot(9))), Some(9));
        assert_eq!(decode(&file(slot(9), slot(7))), Some(9));
        assert_eq!(decode(&file([0xff; 12], slot(7))), Some(7));
        assert_eq!(decode(&file([0xff; 12], [0; 12])), None);
    }
}
