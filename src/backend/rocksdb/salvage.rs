//! Cutting RocksDB's manifest, and format 1's write-ahead logs, back to where they are sound.
//!
//! Both are blocks of records, each `masked CRC32C (4) | length (2) | type (1) | data`, with
//! little-endian numbers. The checksum covers the type and the data.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::directory::{self, Directory};
use super::io_error;
use super::settings::FileKind;
use crate::types::error::Result;

const BLOCK_BYTES: usize = 32 << 10;
const HEADER_BYTES: usize = 7;

/// Runs `attempt` on a copy of the database, so that what cannot succeed changes nothing.
pub(super) fn rehearse<T>(
    directory: &Directory,
    attempt: impl FnOnce(&Path) -> Result<T>,
) -> Result<T> {
    let copy = directory.rehearsal();
    directory::remove_directory(&copy)?;
    let files = directory::files(&directory.database())?;
    let outcome = copy_files(&files, &copy).and_then(|()| attempt(&copy));
    directory::remove_directory(&copy)?;
    outcome
}

pub(super) fn copy_files(files: &[PathBuf], into: &Path) -> Result<()> {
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

pub(super) fn trim_manifest(database: &Path) -> Result<()> {
    current_manifest(database).map_or(Ok(()), |manifest| trim(&manifest))
}

/// Whether [`trim_manifest`] would cut anything off.
pub(super) fn is_manifest_torn(database: &Path) -> bool {
    let bytes = current_manifest(database).and_then(|manifest| fs::read(manifest).ok());
    bytes.is_some_and(|bytes| sound_length(&bytes) < bytes.len())
}

/// The manifest or log, if any, that RocksDB would read for ever. It does not step past a damaged
/// header whose type happens to be that of a recycled log's record.
pub(super) fn endless_file(database: &Path) -> Option<PathBuf> {
    let is_endless = |block: &[u8]| {
        matches!(block.get(sound_length(block) + HEADER_BYTES - 1), Some(5..=8 | 11 | 131))
    };
    let logs = directory::files(database).ok()?.into_iter().filter(|it| FileKind::Log.matches(it));
    logs.chain(current_manifest(database))
        .find(|file| fs::read(file).is_ok_and(|bytes| bytes.chunks(BLOCK_BYTES).any(is_endless)))
}

fn current_manifest(database: &Path) -> Option<PathBuf> {
    let name = fs::read_to_string(database.join("CURRENT")).ok()?;
    let number: u64 = name.trim_end().strip_prefix("MANIFEST-")?.parse().ok()?;
    Some(database.join(format!("MANIFEST-{number:06}"))).filter(|manifest| manifest.exists())
}

/// Leaves logs from which RocksDB recovers a prefix. By itself it would take a zeroed header for
/// padding and read on, and it insists on having a log.
pub(super) fn trim_logs(database: &Path) -> Result<()> {
    let files = directory::files(database)?;
    if files.iter().any(|file| FileKind::Log.matches(file)) {
        return files
            .iter()
            .filter(|file| FileKind::Log.matches(file))
            .try_for_each(|log| trim(log));
    }
    let number = |file: &PathBuf| file.file_stem()?.to_str()?.rsplit('-').next()?.parse().ok();
    let unused: u64 = files.iter().filter_map(number).max().unwrap_or(0_u64).saturating_add(1);
    directory::write_durably(&database.join(format!("{unused:06}.log")), &[])
}

fn trim(path: &Path) -> Result<()> {
    let length = sound_length(&fs::read(path).map_err(io_error(path))?);
    let file = File::options().write(true).open(path).map_err(io_error(path))?;
    file.set_len(length as u64).and_then(|()| file.sync_all()).map_err(io_error(path))
}

/// Where the first record begins that is incomplete or fails its checksum.
fn sound_length(file: &[u8]) -> usize {
    let mut at = 0;
    while at < file.len() {
        let block_end = (at + 1).next_multiple_of(BLOCK_BYTES);
        if block_end - at < HEADER_BYTES {
            at = block_end;
        } else if let Some(length) = record_length(&file[at..block_end.min(file.len())]) {
            at += length;
        } else {
            break;
        }
    }
    at.min(file.len())
}

fn record_length(bytes: &[u8]) -> Option<usize> {
    let (stored, rest) = bytes.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let length = usize::from(u16::from_le_bytes(*length));
    let masked = crc32c::crc32c(rest.get(..=length)?).rotate_right(15).wrapping_add(0xa282_ead8);
    (masked == u32::from_le_bytes(*stored)).then_some(HEADER_BYTES + length)
}
