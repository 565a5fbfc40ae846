//! The files of large values, which RocksDB calls blob files.
//!
//! Each is a header, a value and a footer, which is `magic (4) | counts (24) | masked CRC32C (4)`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rocksdb::DB;

use super::settings::Family;
use super::{directory, io_error, masked_checksum, storage_error};
use crate::types::error::Result;

const HEADER_BYTES: u64 = 30;
const FOOTER_BYTES: usize = 32;
const MAGIC: [u8; 4] = 0x0024_8f37_u32.to_le_bytes();

/// Those that the tables point to.
pub(super) fn live(db: &DB) -> Result<Vec<PathBuf>> {
    let mut live = Vec::new();
    for family in Family::ALL {
        // The C API lists blob files nowhere but in this text.
        let text =
            db.property_value_cf(family.of(db), "rocksdb.sstables").map_err(storage_error)?;
        let entries = text.iter().flat_map(|text| text.split("blob_file_number: ").skip(1));
        let numbers = entries.filter_map(|entry| entry.split(' ').next());
        live.extend(numbers.map(|number| db.path().join(format!("{number:0>6}.blob"))));
    }
    Ok(live)
}

/// Removes a blob file that a crash or a full disk has left without its footer. RocksDB never
/// does, since it takes such a file for one that is still being written. Those that really are
/// have numbers from `first_in_progress` on.
pub(super) fn remove_if_torn(file: &Path, first_in_progress: u64) -> Result<()> {
    if number(file).is_none_or(|number| number >= first_in_progress) {
        return Ok(());
    }
    match has_footer(file) {
        Ok(false) => directory::remove_file(file),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(io_error(file)(error)),
        _ => Ok(()),
    }
}

fn number(file: &Path) -> Option<u64> {
    file.file_name()?.to_str()?.strip_suffix(".blob")?.parse().ok()
}

fn has_footer(file: &Path) -> io::Result<bool> {
    let (file, mut footer) = (File::open(file)?, [0; FOOTER_BYTES]);
    let start = file.metadata()?.len().saturating_sub(FOOTER_BYTES as u64);
    if start < HEADER_BYTES {
        return Ok(false);
    }
    file.read_exact_at(&mut footer, start)?;
    let (covered, checksum) = footer.split_at(FOOTER_BYTES - size_of::<u32>());
    Ok(covered.starts_with(&MAGIC) && checksum == masked_checksum(covered).to_le_bytes())
}
